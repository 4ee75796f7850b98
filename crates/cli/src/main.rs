//! The `ranklens` program: flags into checked settings, wiring, progress bars and exit codes.

mod commands;
mod console;
mod load;
mod outcome;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::console::Console;
use crate::outcome::Outcome;

/// Finds the rank to blame when a distributed training job hangs, and explains, replays and simulates its communication.
#[derive(Parser)]
#[command(name = "ranklens", version, max_term_width = 110)]
#[command(after_help = "Examples:
  ranklens diagnose slurm-4211.out dumps/
  ranklens report slurm-4211.out dumps/ -o report.html
  ranklens profile traces/ --tp 8 --dp 4")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    console: Console,
}

fn main() -> ExitCode {
    match run() {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) => {
            console::complain(&mut io::stderr(), &error);
            ExitCode::from(2)
        }
    }
}

fn run() -> anyhow::Result<Outcome> {
    let mut program = Cli::command();
    let matches = program.get_matches_mut();
    let mut cli = Cli::from_arg_matches(&matches)?;
    if let Some((name, flags)) = matches.subcommand()
        && let Some(command) = program.find_subcommand(name)
    {
        cli.console.make_way(command, flags)?;
    }
    cli.command.run(&cli.console)
}
