//! What the commands that run on a back end share: their flags, and how several processes end together.

use std::time::Duration;
use std::{env, io, thread};

use anyhow::anyhow;
use ranklens_comm::{Backend, World};
use ranklens_model::units::parse_seconds;
use ranklens_replay::Start;

use crate::console::{Console, complain};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(next_help_heading = "Back end")]
pub(super) struct BackendFlags {
    /// local, mpi or nccl (which is RCCL on AMD GPUs) [default: local; under a launcher, nccl where there is a GPU, else mpi]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// Start each communicator when it is made, or at its first call [default: eager for replay, else lazy]
    #[arg(long, value_enum, value_name = "WHEN")]
    init: Option<Init>,
    /// Non-blocking mode [default: TORCH_NCCL_USE_COMM_NONBLOCKING, else on if eager, except before NCCL 2.27 and where NCCL is timed]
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

    /// The back end of a command that prints a result. Its library may log to standard output, which JSON cannot share.
    pub(super) fn choose(&self, console: &Console) -> anyhow::Result<Backend> {
        if console.json && self.backend != Some(Backend::Local) {
            console.reserve_standard_output()?;
        }
        Ok(self.backend())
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

    /// As [`Self::start`], for calls that are timed. In non-blocking mode NCCL starts a thread for each call, which
    /// takes longer than a small collective, so there that mode is used only if it is asked for.
    pub(super) fn timed_start(&self, world: &World, otherwise: Init, timeout: Duration, console: &Console) -> Start {
        let start = self.start(otherwise, timeout);
        if world.backend() != Backend::Nccl {
            return start;
        }
        let by_variable = env::var("TORCH_NCCL_USE_COMM_NONBLOCKING").is_ok_and(|value| value.trim() == "1");
        if !start.nonblocking.unwrap_or(by_variable) {
            return Start { nonblocking: Some(false), ..start };
        }
        if world.is_first_process() {
            console.warn("in non-blocking mode NCCL may start a thread for each call, and the times include that; compare with --nonblocking off");
        }
        start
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
