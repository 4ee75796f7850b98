//! `ranklens simulate`: collectives on topologies, as a sweep.

use std::path::{Path, PathBuf};

use anyhow::bail;
use ranklens_model::{Collective, DataType, units};
use ranklens_plot::{Annotations, Results};
use ranklens_render::{csv, simulate as render};
use ranklens_sim::topology::presets;
use ranklens_sim::{Choice, Protocol, Run, Study, Sweep, algorithms};
use serde::Serialize;

use super::pictures::{AnnotationFlags, charts, diagram, save_all};
use crate::console::Console;
use crate::load;
use crate::outcome::Outcome;

/// Simulate collectives on any topology, check them with real data, and compare the times
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens simulate --topology h100-cluster --ranks 64 --collective all_reduce --sizes 1KiB,1MiB,1GiB
  ranklens simulate --topology six-chips-torus --set levels.sip.count=9 --collective all_reduce --sizes 96KiB --verify
  ranklens simulate --topology h100-node --algorithm examples/msccl/all-pairs.xml,ring --sizes 1KiB,1MiB --verify
  ranklens simulate --config examples/six-chips/study.yaml --out study")]
pub(crate) struct Args {
    /// Topology files, or names of presets
    #[arg(long, num_args = 1.., value_name = "FILE")]
    topology: Vec<PathBuf>,
    /// all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or send_recv; or a list
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    collective: Vec<Collective>,
    /// Algorithms to compare; --list names them, and each may be an MSCCL XML file [default: auto]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    algorithm: Vec<String>,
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
    /// Check every rank's result: with real numbers (up to 2 GiB over all ranks), or chunk by chunk for an MSCCL file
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

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Catalogue {
    presets: &'static [ranklens_sim::topology::Preset],
    algorithms: &'static [ranklens_sim::Algorithm],
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        if self.list {
            let all = Catalogue { presets: presets(), algorithms: algorithms() };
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
        let AnnotationFlags { mark, reference } = self.annotations;
        if self.out.is_none() && (mark.is_some() || reference.is_some()) {
            bail!("--mark and --reference annotate the overview; add --out DIR to write it");
        }
        let flags = Study {
            topology: self.topology.clone(),
            set: self.set.clone(),
            collective: self.collective.clone(),
            algorithm: self.algorithm.iter().map(|name| Choice::find(name, "".as_ref())).collect::<Result<_, _>>()?,
            sizes: self.sizes.clone(),
            ranks: self.ranks.clone(),
            ranks_per_node: self.ranks_per_node,
            dtype: self.dtype,
            root: self.root,
            protocol: self.protocol,
            verify: self.verify,
            mark,
            reference,
        };
        load::keep_inputs(self.config.as_slice(), &self.trace)?;
        let settings = flags.over(self.config.as_deref().map(Study::load).transpose()?.unwrap_or_default());
        let algorithms = settings.algorithm.iter().filter_map(Choice::file).map(|file| &file.path);
        let inputs: Vec<PathBuf> = settings.topology.iter().chain(algorithms).cloned().collect();
        load::keep_inputs(&inputs, &self.trace)?;
        let annotations = Annotations { mark: settings.mark, reference: settings.reference };
        let sweep = ranklens_api::sweep(settings)?;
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
