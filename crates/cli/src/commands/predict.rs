//! `ranklens predict`: a recorded job on other topologies.

use std::path::PathBuf;

use anyhow::bail;
use ranklens_api::PredictOptions;
use ranklens_render::predict as render;
use ranklens_sim::Choice;
use ranklens_sim::predict::Placement;

use crate::console::Console;
use crate::load::{Bar, Input};
use crate::outcome::Outcome;

/// Simulate a recorded job on other topologies, and compare the times
#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
#[command(override_usage = "ranklens predict [OPTIONS] <PATH>... --topology <FILE>...")]
#[command(after_help = "Examples:
  ranklens predict logs/ --topology cluster.yaml
  ranklens predict examples/slow-rank --topology a100-node h100-node
  ranklens predict traces/ --topology cluster.yaml --set levels.node.bandwidth=800Gb/s")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// Topology files, or names of presets
    #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
    topology: Vec<PathBuf>,
    /// Also try each topology with this value changed, such as levels.node.bandwidth=800Gb/s
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// The algorithm for every collective that it can do: a name from `simulate --list`, or an MSCCL XML file
    #[arg(long, value_name = "NAME", default_value = "auto")]
    algorithm: String,
    /// Where the ranks run: block, cyclic, hosts (as recorded), a list such as 0-3,8-11, or a file with such a list
    #[arg(long, value_name = "WHERE", default_value = "block")]
    placement: String,
}

impl Args {
    pub(crate) fn run(mut self, console: &Console) -> anyhow::Result<Outcome> {
        // `--topology` takes all the words after it, so a path that comes last is among them.
        if self.input.paths.is_empty() {
            if self.topology.len() < 2 {
                bail!("no job is given; name its files, as in `ranklens predict logs/ --topology cluster.yaml`");
            }
            self.input.paths.extend(self.topology.pop());
        }
        let options = PredictOptions {
            topologies: self.topology,
            overrides: self.set,
            algorithm: Choice::find(&self.algorithm, "".as_ref())?,
            placement: Placement::parse(&self.placement)?,
        };
        let simulating = Bar::counting(console, "Simulating", "{pos} kinds of operation");
        let prediction = ranklens_api::predict(&self.input.settings(), options, Bar::new(console), &simulating)?;
        drop(simulating);
        prediction.warnings.iter().for_each(|warning| console.warn(warning));
        console.result(&prediction, || render::prediction(&prediction, console.verbose))?;
        Ok(Outcome::Fine)
    }
}
