//! `ranklens startup`.

use std::path::PathBuf;

use anyhow::ensure;
use ranklens_diagnose::startup::Startup;

use crate::Outcome;
use crate::console::Console;
use crate::load::Input;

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
        let loaded = self.input.load_without_profiles(console)?;
        let startup = Startup::new(loaded.iter().map(|(_, job)| job));
        ensure!(
            !startup.samples.is_empty(),
            "found no `Init timings` record. NCCL and RCCL write one from version 2.22, after a start-up that succeeds, \
             with NCCL_DEBUG=INFO and INIT in NCCL_DEBUG_SUBSYS. For one that failed, use `ranklens diagnose`."
        );
        loaded.iter().last().into_iter().flat_map(|(_, job)| &job.notes).for_each(|note| console.warn(note));
        if let Some(folder) = &self.csv {
            ranklens_render::startup::write_tables(folder, &startup)?;
        }
        console.result(&startup, || ranklens_render::startup::text(&startup, console.verbose))?;
        Ok(Outcome::Fine)
    }
}
