//! Looks at running processes, and writes what it sees as ordinary evidence files.
//!
//! [`run`] starts a job and watches it. Its main thread only supervises (`job`): it passes on signals, output and the
//! exit status, and never touches the evidence folder, so a slow disk or a panic elsewhere cannot reach the job.
//! A second thread (`watch`) hears each rank's counters from a few lines of Python in that rank (`shim`), looks at the
//! processes when the counters stand still (`process`), and joins the other nodes through the folder.
//! [`snapshot`] looks once at a job that was started without any of this.
//!
//! This crate decides when to look and when to speak. Who is to blame it asks a [`Diagnoser`].

mod folder;
mod job;
mod look;
mod notice;
mod policy;
mod process;
mod run;
mod shim;
mod snapshot;
mod verdict;
mod watch;

pub use job::relay::relay;
pub use job::{Ending, StartError};
pub use policy::Limits;
pub use run::{Settings, default_folder, run};
pub use snapshot::{SnapshotError, snapshot};
pub use verdict::{Diagnoser, Verdict};
pub use watch::events::EventLine;
