//! One module per command, with its flags and the wiring of the crates that do the work, and a few that commands share.

mod bench;
mod bench_pairs;
mod calibrate;
mod diagnose;
mod health;
mod nccl_tests;
mod pictures;
mod plot;
mod predict;
mod probe;
mod probe_child;
mod profile;
mod replay;
mod replay_failure;
mod report;
mod run;
#[cfg(all(test, feature = "schema"))]
mod schemas;
mod shell;
mod simulate;
mod snapshot;
mod startup;
mod summary;
mod world;

use crate::console::Console;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Diagnose(diagnose::Args),
    Run(run::Args),
    #[command(hide = true)]
    RunRelay(run::Relay),
    Snapshot(snapshot::Args),
    Summary(summary::Args),
    Startup(startup::Args),
    Profile(profile::Args),
    Report(report::Args),
    Health(health::Args),
    Probe(probe::Args),
    #[command(hide = true)]
    ProbeChild(probe_child::Args),
    Replay(replay::Args),
    Bench(bench::Args),
    Simulate(Box<simulate::Args>),
    Calibrate(calibrate::Args),
    Predict(predict::Args),
    Plot(plot::Args),
    Completions(shell::Completions),
    Man(shell::Manual),
}

impl Command {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        match self {
            Self::Diagnose(command) => command.run(console),
            Self::Run(command) => command.run(console),
            Self::RunRelay(command) => command.run(),
            Self::Snapshot(command) => command.run(console),
            Self::Startup(command) => command.run(console),
            Self::Summary(command) => command.run(console),
            Self::Profile(command) => command.run(console),
            Self::Probe(command) => command.run(console),
            Self::ProbeChild(command) => command.run(console),
            Self::Report(command) => command.run(console),
            Self::Health(command) => command.run(console),
            Self::Replay(command) => command.run(console),
            Self::Bench(command) => command.run(console),
            Self::Simulate(command) => command.run(console),
            Self::Calibrate(command) => command.run(console),
            Self::Predict(command) => command.run(console),
            Self::Plot(command) => command.run(console),
            Self::Completions(command) => command.run(console),
            Self::Man(command) => command.run(console),
        }
    }
}
