//! `ranklens summary`.

use std::path::PathBuf;

use crate::console::Console;
use crate::load::{self, Bar, Input};
use crate::outcome::Outcome;

/// Show what a job called, and every operation whose ranks do not match
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens summary logs/
  ranklens summary slurm-4211.out --csv calls.csv")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// Write every call to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        load::keep_inputs(&self.input.paths, &self.csv)?;
        let (summary, attempts) = ranklens_api::summary(&self.input.settings(), &Bar::new(console))?;
        if let Some(path) = &self.csv {
            ranklens_render::summary::write_calls(path, attempts.iter())?;
        }
        console.result(&summary, || ranklens_render::summary::text(&summary, console.verbose))?;
        Ok(Outcome::Fine)
    }
}
