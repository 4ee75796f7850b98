//! What the commands that run on a back end share: their flags, and how several processes end together.

use std::io;
use std::thread;
use std::time::Duration;

use anyhow::anyhow;
use ranklens_comm::{Backend, World};
use ranklens_model::units::parse_seconds;
use ranklens_replay::Start;

use crate::Outcome;
use crate::console::complain;

#[derive(clap::Args)]
#[command(next_help_heading = "Back end")]
pub(super) struct BackendFlags {
    /// local, mpi or nccl (which is RCCL on AMD GPUs) [default: local; under a launcher, nccl where there is a GPU, else mpi]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// Start each communicator when it is made, or at its first call [default: eager for replay, else lazy]
    #[arg(long, value_enum, value_name = "WHEN")]
    init: Option<Init>,
    /// Non-blocking mode [default: TORCH_NCCL_USE_COMM_NONBLOCKING, else on if eager]
    #[arg(long, value_enum, value_name = "STATE")]
    nonblocking: Option<Switch>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Init {
    Eager,
    Lazy,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

impl BackendFlags {
    pub(super) fn backend(&self) -> Backend {
        self.backend_or(Backend::detect)
    }

    pub(super) fn backend_or(&self, otherwise: impl FnOnce() -> Backend) -> Backend {
        self.backend.unwrap_or_else(otherwise)
    }

    /// The flags that give a child process the same mode.
    pub(super) fn mode_flags(&self) -> Vec<String> {
        let init = self.init.map(|init| if init == Init::Eager { "--init=eager" } else { "--init=lazy" });
        let mode =
            self.nonblocking.map(|switch| if switch == Switch::On { "--nonblocking=on" } else { "--nonblocking=off" });
        init.into_iter().chain(mode).map(str::to_owned).collect()
    }

    pub(super) fn start(&self, otherwise: Init, timeout: Duration) -> Start {
        let nonblocking = self.nonblocking.map(|switch| switch == Switch::On);
        Start { eager: self.init.unwrap_or(otherwise) == Init::Eager, nonblocking, timeout }
    }
}

pub(super) fn parse_timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = Duration::try_from_secs_f64(parse_seconds(text)?).ok().filter(|timeout| !timeout.is_zero());
    timeout.ok_or_else(|| anyhow!("a time-out must be above zero, and within reason"))
}

/// Ends a run that every process has decided against. Only the first says why, and none exits before it has.
pub(super) fn refuse(world: World, error: &anyhow::Error) -> Outcome {
    if world.is_first_process() {
        complain(&mut io::stderr(), error);
    }
    Outcome::Refused
}

/// Reports a run that failed on this process, and ends the others, which may be waiting for it.
pub(super) fn fail(world: &World, error: &anyhow::Error) -> ! {
    complain(&mut io::stderr(), error);
    let_the_first_report(world.is_first_process());
    world.abort(Outcome::Fault as u8)
}

/// The first process, which prints the result, is probably about to fail for the same reason.
pub(super) fn let_the_first_report(is_first_process: bool) {
    if !is_first_process {
        thread::sleep(Duration::from_secs(2));
    }
}
