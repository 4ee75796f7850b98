//! The one entry from paths and options to results: it chooses sources and attempts, and calls the analyses.
//!
//! Each command is a module with one function, which takes an [`Input`] and a [`Meter`] for progress; `&()` is the meter
//! that shows nothing. Nothing here knows of flags or terminals, and nothing is printed or written.
//!
//! This crate is internal: its interface may change in any release.

mod calibrate;
mod diagnose;
mod error;
mod health;
mod input;
mod predict;
mod profile;
mod report;
mod simulate;
mod startup;
mod summary;
mod topologies;
mod usable;

pub use ranklens_read::{Meter, ProfileOptions};

pub use crate::calibrate::calibrate;
pub use crate::diagnose::{diagnose, diagnose_bytes, explain};
pub use crate::error::{Error, Wanted};
pub use crate::health::health;
pub use crate::input::{Attempts, Input, keep_inputs};
pub use crate::predict::{PredictOptions, predict};
pub use crate::profile::{profile, profile_as_mindspeed};
pub use crate::report::{Incident, report};
pub use crate::simulate::sweep;
pub use crate::startup::startup;
pub use crate::summary::summary;
pub use crate::topologies::unused_name;
