//! `ranklens snapshot`.

use std::path::PathBuf;

use anyhow::Context;
use ranklens_api::Input;

use crate::console::Console;
use crate::outcome::Outcome;

/// Look at a job that is hanging now, and name the rank that the others wait for
#[derive(clap::Args)]
#[command(after_help = "The job is neither paused nor sent a signal.

Exit status: 0 no fault, 1 a fault was found, 2 no rank was found, 3 inconclusive.

Examples:
  ranklens snapshot
  ranklens snapshot --pid 4242 --json
  srun --overlap --jobid 4211 --ntasks-per-node 1 ranklens snapshot -o now; ranklens diagnose now")]
pub(crate) struct Args {
    /// Look at the ranks below this process, such as torchrun, instead of all of yours on this host
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Save the evidence here. `diagnose DIR` joins that of several hosts
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let scratch;
        let folder = match &self.output {
            Some(folder) => folder,
            None => {
                scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR or give -o")?;
                scratch.path()
            }
        };
        let (look, warnings) = ranklens_capture::snapshot(self.pid, folder)?;
        warnings.iter().for_each(|warning| console.warn(warning));
        // Other hosts may be writing beside it, so the verdict is on this host's look alone.
        let diagnosis = match self.output {
            Some(_) => ranklens_api::diagnose(&Input::new([look]), &())?,
            // The file is about to go, so the evidence must not point at it.
            None => ranklens_api::diagnose_bytes("snapshot", &std::fs::read(&look).context("cannot read the look")?)?,
        };
        console.result(&diagnosis, || ranklens_render::diagnosis::text(&diagnosis, console.verbose))?;
        Ok(super::diagnose::outcome(diagnosis.status))
    }
}
