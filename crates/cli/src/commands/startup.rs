//! `ranklens startup`.

use std::path::PathBuf;

use crate::console::Console;
use crate::load::{Bar, Input};
use crate::outcome::Outcome;

/// Show how long communicators take to start, in which phase, and for whom the others wait
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens startup slurm-4211.out
  ranklens startup logs/ --csv timings/")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// Write init_timings_raw.csv and init_timings_summary.csv into this folder
    #[arg(long, value_name = "DIR")]
    csv: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let (startup, warnings) = ranklens_api::startup(&self.input.settings(), &Bar::new(console))?;
        warnings.iter().for_each(|warning| console.warn(warning));
        if let Some(folder) = &self.csv {
            ranklens_render::startup::write_tables(folder, &startup)?;
        }
        console.result(&startup, || ranklens_render::startup::text(&startup, console.verbose))?;
        Ok(Outcome::Fine)
    }
}
