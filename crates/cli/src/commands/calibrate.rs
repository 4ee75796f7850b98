//! `ranklens calibrate`: a topology file from benchmark results.

use std::path::PathBuf;

use clap::value_parser;
use ranklens_model::{Collective, Rank};
use ranklens_plot::Format;
use ranklens_render::{calibrate as render, file};
use ranklens_sim::calibrate::Hints;

use super::pictures::save;
use crate::console::Console;
use crate::load::{self, Bar};
use crate::outcome::Outcome;

const COUNTS: std::ops::RangeInclusive<i64> = 1..=Rank::LIMIT as i64;

/// Fit a topology file to the results of nccl-tests, rccl-tests or bench
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens calibrate results/ -o cluster.yaml --plot fit.png
  ranklens calibrate table-without-header.txt --ranks-per-node 8 -o cluster.yaml
  ranklens simulate --topology cluster.yaml --ranks 2048 --collective all_reduce --sizes 1GiB")]
pub(crate) struct Args {
    /// Text or JSON results, or CSV with collective,ranks,nodes,bytes,time_us; also folders, archives, or -
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The topology file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Draw measured against fitted times, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The collective of runs whose files do not show it
    #[arg(long, value_name = "NAME")]
    collective: Option<Collective>,
    /// The ranks of runs whose files do not show them
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(COUNTS))]
    ranks: Option<u32>,
    /// The nodes of runs whose files do not show them
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(COUNTS))]
    nodes: Option<u32>,
    /// The ranks in a full node, which also gives the nodes of runs whose files do not show them
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(COUNTS))]
    ranks_per_node: Option<u32>,
    /// The network adapters in a node [default: one for each rank]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(COUNTS))]
    rails: Option<u32>,
    /// Write only the physical parameters, without the correction by size
    #[arg(long)]
    no_correction: bool,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        self.plot.as_deref().map(Format::of).transpose()?;
        load::keep_inputs(&self.paths, [&self.output].into_iter().chain(&self.plot))?;
        let Self { collective, ranks, nodes, ranks_per_node, rails, no_correction: without_correction, .. } = self;
        let hints = Hints { collective, ranks, nodes, ranks_per_node, rails, without_correction };
        let fitting = Bar::counting(console, "Fitting", "{pos} simulated");
        let calibration = ranklens_api::calibrate(&self.paths, &hints, Bar::new(console), &fitting)?;
        drop(fitting);
        calibration.warnings.iter().for_each(|warning| console.warn(warning));
        file::write_bytes(&self.output, &calibration.topology)?;
        if let Some(path) = &self.plot {
            save(&ranklens_plot::fit(&calibration.runs), path)?;
        }
        console.result(&calibration, || {
            render::calibration(&calibration, &self.output.to_string_lossy(), console.verbose)
        })?;
        Ok(Outcome::Fine)
    }
}
