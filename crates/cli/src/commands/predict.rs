//! `ranklens predict`: a recorded job on other topologies.

use std::path::PathBuf;

use anyhow::bail;
use ranklens_align::schedule::{Faulty, Schedule};
use ranklens_model::{Dimension, Job, Source};
use ranklens_render::predict as render;
use ranklens_sim::predict::{Placement, Recording, Scenario, predict};
use ranklens_sim::{Choice, Topology};

use super::topologies::load_topologies;
use crate::Outcome;
use crate::console::Console;
use crate::load::Input;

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
    /// The algorithm for every collective that it can do
    #[arg(long, value_name = "NAME", default_value = "auto")]
    algorithm: Choice,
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
        let scenario = Scenario {
            topologies: self.topologies()?,
            headline: usize::from(!self.set.is_empty()),
            placement: Placement::parse(&self.placement)?,
            algorithm: self.algorithm,
        };
        let mut job = self.input.load(console)?.last_with_calls();
        let (source, schedule) = schedule(&mut job)?;
        let recording = Recording { dimensions: dimensions(&job, source), job: &job, source, schedule: &schedule };
        let progress = console.progress("Simulating", "{pos} kinds of operation", 0);
        let prediction = predict(&recording, &scenario, &|| progress.inc(1))?;
        drop(progress);
        prediction.warnings.iter().for_each(|warning| console.warn(warning));
        console.result(&prediction, || render::prediction(&prediction, console.verbose))?;
        Ok(Outcome::Fine)
    }

    /// Each topology as it is, followed by itself with the overrides if there are any.
    fn topologies(&self) -> anyhow::Result<Vec<Topology>> {
        let plain = load_topologies(&self.topology, &[])?;
        if self.set.is_empty() {
            return Ok(plain);
        }
        let pair = |(plain, mut changed): (Topology, Topology)| {
            changed.name = format!("{} with --set", plain.name);
            [plain, changed]
        };
        Ok(plain.into_iter().zip(load_topologies(&self.topology, &self.set)?).flat_map(pair).collect())
    }
}

/// The operations of the job's profile, which knows the computation too, or else those of its fullest source.
fn schedule(job: &mut Job) -> anyhow::Result<(Source, Schedule)> {
    let is_profiled = job.communicators.iter().any(|communicator| communicator.source == Source::Trace);
    let mut reason = None;
    for source in is_profiled.then_some(Source::Trace).into_iter().chain(job.fullest_source()) {
        let schedule = Schedule::new(job, source, Faulty::Skip);
        if !schedule.operations.is_empty() {
            return Ok((source, schedule));
        }
        reason = schedule.skips.into_iter().next().map(|skip| skip.reason).or(reason);
    }
    let why = reason
        .map_or("the input records no calls".to_owned(), |reason| format!("the first is left out because: {reason}"));
    bail!(
        "no operation can be simulated; {why}\nFor the next run, set NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL, \
         or take a profile with record_shapes=True."
    )
}

/// The dimension of each communicator, as `profile` tells it.
fn dimensions(job: &Job, source: Source) -> Vec<Option<Dimension>> {
    let profile = (source == Source::Trace).then(|| ranklens_profile::analyse(job, &Default::default()).ok()).flatten();
    let mut groups = profile.into_iter().flat_map(|profile| profile.groups);
    let traced = job.communicators.iter().map(|communicator| communicator.source == Source::Trace);
    traced.map(|is_traced| is_traced.then(|| groups.next()).flatten().map(|group| group.dimension)).collect()
}
