//! `ranklens simulate`: collectives on topologies, as a sweep.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use ranklens_model::{Collective, DataType, units};
use ranklens_plot::{Annotations, Results};
use ranklens_render::{csv, simulate as render};
use ranklens_sim::topology::presets;
use ranklens_sim::{Choice, Protocol, Run, Study, Sweep, algorithms};
use serde_json::json;

use super::pictures::{AnnotationFlags, charts, diagram, save_all};
use super::topologies::load_topologies;
use crate::Outcome;
use crate::console::Console;
use crate::load;

/// Simulate collectives on any topology, check them with real data, and compare the times
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens simulate --topology h100-cluster --ranks 64 --collective all_reduce --sizes 1KiB,1MiB,1GiB
  ranklens simulate --topology six-chips-torus --set levels.sip.count=9 --collective all_reduce --sizes 96KiB --verify
  ranklens simulate --config examples/six-chips/study.yaml --out study")]
pub(crate) struct Args {
    /// Topology files, or names of presets
    #[arg(long, num_args = 1.., value_name = "FILE")]
    topology: Vec<PathBuf>,
    /// all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or send_recv; or a list
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    collective: Vec<Collective>,
    /// Algorithms to compare; --list names them [default: auto]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    algorithm: Vec<Choice>,
    /// Sizes as nccl-tests counts them, such as 16,64KiB,1GiB
    #[arg(long, value_delimiter = ',', value_name = "SIZE", value_parser = units::parse_bytes)]
    sizes: Vec<u64>,
    /// Resize each topology for so many ranks, filling whole nodes first; or a list
    #[arg(long, value_delimiter = ',', value_name = "N")]
    ranks: Vec<u32>,
    /// Use only so many ranks of each node
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<u32>,
    /// The type of the elements [default: float32]
    #[arg(long, value_name = "TYPE")]
    dtype: Option<DataType>,
    /// The root of broadcast, reduce, gather and scatter [default: 0]
    #[arg(long, value_name = "RANK")]
    root: Option<u32>,
    /// Use this NCCL protocol instead of NCCL's choice: ll, ll128 or simple
    #[arg(long, value_name = "NAME")]
    protocol: Option<Protocol>,
    /// Override a value of the topologies, such as levels.sip.count=9 or device.slots=4
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Take settings from a YAML file; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also run the programs on real numbers, and check every rank's result (up to 2 GiB over all ranks)
    #[arg(long)]
    verify: bool,
    /// Write the timeline of a single run, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write summary.csv, the overview, a plot for each topology and the diagram into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    annotations: AnnotationFlags,
    /// List the presets and the algorithms; with --json, also each preset's file
    #[arg(long)]
    list: bool,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        load::keep_inputs(&[&self.topology, self.config.as_slice()].concat(), &self.trace)?;
        if self.list {
            let all = json!({"presets": presets(), "algorithms": algorithms()});
            console.result(&all, || render::catalogue(presets(), algorithms()))?;
            return Ok(Outcome::Fine);
        }
        let (sweep, annotations) = self.settings()?;
        if let Some(path) = &self.trace {
            render::write_trace(&sweep.timeline()?, path)?;
        }
        let progress = console.progress("Simulating", "{pos}/{len}", sweep.runs() as u64);
        let simulation = sweep.run(|| progress.inc(1))?;
        drop(progress);
        simulation.warnings.iter().for_each(|warning| console.warn(warning));
        if let Some(folder) = &self.out {
            write_folder(folder, &sweep, &simulation.results, annotations)?;
        }
        console.result(&simulation, || render::results(&simulation, console.verbose))?;
        let is_wrong = simulation.results.iter().any(|run| run.verified == Some(false));
        Ok(if is_wrong { Outcome::Fault } else { Outcome::Fine })
    }

    /// The flags over the settings file.
    fn settings(&self) -> anyhow::Result<(Sweep, Annotations)> {
        fn either<T: Clone>(flag: &[T], file: Vec<T>) -> Vec<T> {
            if flag.is_empty() { file } else { flag.to_vec() }
        }
        let study = self.config.as_deref().map(Study::load).transpose()?.unwrap_or_default();
        let overrides = [study.set, self.set.clone()].concat();
        let sweep = Sweep {
            topologies: load_topologies(&either(&self.topology, study.topology), &overrides)?,
            collectives: either(&self.collective, study.collective),
            algorithms: either(&either(&self.algorithm, study.algorithm), vec![Choice::Auto]),
            ranks: either(&self.ranks, study.ranks),
            ranks_per_node: self.ranks_per_node.or(study.ranks_per_node),
            sizes: either(&self.sizes, study.sizes),
            data_type: self.dtype.or(study.dtype).unwrap_or(DataType::Float32),
            root: self.root.or(study.root).unwrap_or(0),
            protocol: self.protocol.or(study.protocol),
            verify: self.verify || study.verify,
        };
        ensure!(
            !sweep.topologies.is_empty(),
            "no topology was given; add --topology with a file, or a preset from --list"
        );
        ensure!(!sweep.collectives.is_empty(), "no collective was given; add for example --collective all_reduce");
        ensure!(!sweep.sizes.is_empty(), "no size was given; add for example --sizes 1KiB,1MiB,1GiB");
        let AnnotationFlags { mark, reference } = self.annotations;
        if self.out.is_none() && (mark.is_some() || reference.is_some()) {
            bail!("--mark and --reference annotate the overview; add --out DIR to write it");
        }
        let annotations = Annotations { mark: mark.or(study.mark), reference: reference.or(study.reference) };
        if self.out.is_some() {
            annotations.check(sweep.sizes.iter().copied())?;
        }
        Ok((sweep, annotations))
    }
}

fn write_folder(folder: &Path, sweep: &Sweep, runs: &[Run], annotations: Annotations) -> anyhow::Result<()> {
    csv::write(&folder.join("summary.csv"), &Run::COLUMNS, runs.iter().map(Run::cells))?;
    let mut pictures = charts(&Results::of(runs)?, annotations)?;
    pictures.push(diagram(&sweep.machines()?));
    save_all(&pictures, folder).map(drop)
}
