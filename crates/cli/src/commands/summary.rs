//! `ranklens summary`.

use std::path::PathBuf;

use ranklens_align::summary::Summary;

use crate::Outcome;
use crate::console::Console;
use crate::load::{self, Input};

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
        let loaded = self.input.load(console)?;
        if let Some(path) = &self.csv {
            ranklens_render::summary::write_calls(path, loaded.iter())?;
        }
        let summary = Summary::new(loaded.iter());
        console.result(&summary, || ranklens_render::summary::text(&summary, console.verbose))?;
        Ok(Outcome::Fine)
    }
}
