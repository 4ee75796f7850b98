//! `ranklens health`.

use std::path::PathBuf;

use ranklens_health::Status;
use ranklens_plot::Format;
use ranklens_render::text::printable;

use super::pictures::save;
use crate::console::Console;
use crate::load::{self, Bar};
use crate::outcome::Outcome;

/// Name the slow hosts, failed pairs, bad paths and islands of a cluster, from benchmark runs
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no fault, 1 a fault was found, 2 no usable input, 3 nothing can be compared.

Examples:
  ranklens health nccl-tests-results/ -o hosts.png
  srun -N 64 --ntasks-per-node 8 ranklens bench --pairs > pairs.txt; ranklens health pairs.txt
  sbatch --exclude=\"$(ranklens health pairs.txt --print drain)\" train.sbatch")]
pub(crate) struct Args {
    /// Text or JSON results of nccl-tests, rccl-tests or bench; also folders, archives, or -
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print only this list
    #[arg(long, value_name = "LIST", conflicts_with = "json")]
    print: Option<List>,
    /// Draw the matrix of hosts, as .png or .svg
    #[arg(short, long, value_name = "PICTURE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum List {
    /// The slow and the failing hosts, for `sbatch --exclude`
    Drain,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        self.output.as_deref().map(Format::of).transpose()?;
        load::keep_inputs(&self.paths, &self.output)?;
        let health = ranklens_api::health(&self.paths, &Bar::new(console))?;
        if let Some(path) = &self.output {
            match ranklens_plot::matrix(&health) {
                Some(picture) => save(&picture, path)?,
                None => console
                    .warn(&format!("{} is not written, as no runs of one or two hosts were compared", path.display())),
            }
        }
        match self.print {
            Some(List::Drain) if health.drain.is_empty() => {}
            Some(List::Drain) => console.print(&(printable(&health.drain.join(",")) + "\n"))?,
            None => console.result(&health, || ranklens_render::health::text(&health, console.verbose))?,
        }
        Ok(match health.status {
            Status::Ok => Outcome::Fine,
            Status::Fault => Outcome::Fault,
            Status::Inconclusive => Outcome::Inconclusive,
        })
    }
}
