//! `ranklens bench`: the flags and the table of nccl-tests.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::value_parser;
use ranklens_comm::{Backend, World, WorldOptions};
use ranklens_model::units::parse_bytes;
use ranklens_model::{Collective, DataType, ReduceOp};
use ranklens_render::bench as table;
use ranklens_replay::bench::{self, Average, Blocking, Row, Settings, Step};
use serde::Serialize;

use super::world::{BackendFlags, Init, fail, parse_timeout, refuse};
use crate::Outcome;
use crate::console::Console;

/// Time one collective over a range of sizes, with the flags and the table of nccl-tests
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens bench all_reduce --ranks 4 -b 1K -e 1M -f 2
  mpirun -np 16 ranklens bench all_gather -b 8 -e 128M -f 2 -d bfloat16
  ranklens bench all_to_all --backend nccl -g 8 -b 1M -e 1G -f 2")]
pub(crate) struct Args {
    /// all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or send_recv
    collective: Collective,
    /// The ranks of all processes together [default: -g in each process; without -g, 2 on the local back end]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// The ranks of each process [default: 1]
    #[arg(short = 'g', long = "gpus-per-rank", alias = "ngpus", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    gpus_per_rank: Option<u32>,
    /// The first size [default: 32M, or -e if that is less]
    #[arg(short = 'b', long = "minbytes", value_name = "SIZE", value_parser = parse_bytes)]
    smallest: Option<u64>,
    /// The last size [default: 32M, or -b if that is more]
    #[arg(short = 'e', long = "maxbytes", value_name = "SIZE", value_parser = parse_bytes)]
    largest: Option<u64>,
    /// Add this from one size to the next
    #[arg(short = 'i', long = "stepbytes", value_name = "SIZE", default_value = "1M", value_parser = parse_bytes)]
    increment: u64,
    /// Multiply by this instead, if it is above 1
    #[arg(short = 'f', long = "stepfactor", value_name = "N", default_value_t = 1, hide_default_value = true)]
    factor: u64,
    /// Timed iterations
    #[arg(short = 'n', long = "iters", value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    iterations: u32,
    /// Untimed iterations before them
    #[arg(short = 'w', long = "warmup_iters", value_name = "N", default_value_t = 1)]
    warm_ups: u32,
    /// Operations grouped in one iteration
    #[arg(short = 'm', long = "agg_iters", value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    aggregated: u16,
    /// The type of the elements, or all
    #[arg(short = 'd', long = "dtype", alias = "datatype", value_name = "TYPE", default_value = "float")]
    data_type: OneOrAll<DataType>,
    /// sum, prod, max, min, avg or all
    #[arg(short = 'o', long, value_name = "REDUCTION", default_value = "sum")]
    op: OneOrAll<ReduceOp>,
    /// The root, or all
    #[arg(short = 'r', long, value_name = "RANK", default_value = "0")]
    root: OneOrAll<usize>,
    /// Checked iterations, apart from the timed ones
    #[arg(short = 'c', long = "check", value_name = "N", default_value_t = 1)]
    checks: u32,
    /// Repeats of the sweep; 0 never stops
    #[arg(short = 'N', long = "run_cycles", value_name = "N", default_value_t = 1)]
    cycles: u32,
    /// The time to report: 0 rank zero's, 1 the mean, 2 the least, 3 the greatest
    #[arg(short = 'a', long, value_name = "0-3", default_value_t = 1, value_parser = value_parser!(u8).range(..=3))]
    average: u8,
    /// After each iteration: 0 go on, 1 wait and pass a barrier, 2 wait, 3 as 1 with the barrier untimed
    #[arg(short = 'z', long, value_name = "0-3", default_value_t = 0, value_parser = value_parser!(u8).range(..=3))]
    blocking: u8,
    /// Accepted for scripts written for nccl-tests; it has no effect
    #[arg(short = 'I', value_name = "N")]
    per_iteration: Option<u64>,
    /// Accepted likewise
    #[arg(short = 'u', long, value_name = "N")]
    unalign: Option<u64>,
    /// Accepted likewise
    #[arg(short = 'C', long = "report_cputime", value_name = "N")]
    cpu_time: Option<u64>,
    /// Give up when the iterations of one size take this long
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    backend: BackendFlags,
}

/// A value, or `None` for the word `all`.
#[derive(Clone, Copy)]
struct OneOrAll<T>(Option<T>);

impl<T: FromStr> FromStr for OneOrAll<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (text != "all").then(|| text.parse()).transpose().map(Self)
    }
}

#[derive(Serialize)]
struct Report<'a> {
    collective: Collective,
    backend: &'static str,
    library: String,
    ranks: usize,
    nodes: usize,
    results: &'a [Row],
    error: Option<String>,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let backend = self.backend.backend();
        let ranks_per_process = self.ranks_per_process(backend)?;
        let world = World::open(WorldOptions::from_env(backend)?.ranks_per_process(ranks_per_process))?;
        let settings = match self.settings(&world, console) {
            Ok(settings) => settings,
            Err(error) => return Ok(refuse(world, &error)),
        };
        let (speaks, collective) = (world.is_first_process(), self.collective);
        if speaks && !console.json {
            console.print(&table::header(&world, &settings, ranks_per_process))?;
        }
        let rows = Mutex::new(Vec::new());
        let outcome = bench::run(&world, &settings, |row| {
            if !console.json {
                // If standard output is broken, printing the footer will say so.
                let _ = console.print(&table::row(collective, &row));
            }
            rows.lock().expect("only rank 0 has the rows").push(row);
        });
        if speaks {
            let (results, ranks) = (&rows.into_inner()?, world.places().len());
            let nodes = world.places().iter().map(|place| &place.host).collect::<BTreeSet<_>>().len();
            let error = outcome.as_ref().err().map(ToString::to_string);
            let report =
                Report { collective, backend: backend.name(), library: world.library(), ranks, nodes, results, error };
            console
                .result(&report, || if outcome.is_ok() { table::footer(collective, results) } else { String::new() })?;
        }
        match outcome {
            Ok(all_right) => Ok(if all_right { Outcome::Fine } else { Outcome::Fault }),
            Err(error) => fail(&world, &error.into()),
        }
    }

    fn ranks_per_process(&self, backend: Backend) -> anyhow::Result<usize> {
        let processes = World::launched_processes().unwrap_or(1).max(1);
        let (ranks, each) = (self.ranks.map(|ranks| ranks as usize), self.gpus_per_rank.map(|each| each as usize));
        match (ranks, each) {
            (None, None) => Ok(if backend == Backend::Local { 2 } else { 1 }),
            (None, Some(each)) => Ok(each),
            (Some(ranks), None) if ranks % processes == 0 => Ok(ranks / processes),
            (Some(ranks), Some(each)) if ranks == each * processes => Ok(each),
            (Some(ranks), Some(each)) => {
                bail!("--ranks {ranks} is not {processes} x -g {each}; give only one of the two")
            }
            (Some(ranks), None) => bail!("--ranks {ranks} cannot be shared evenly among {processes} processes"),
        }
    }

    fn settings(&self, world: &World, console: &Console) -> anyhow::Result<Settings> {
        const DEFAULT_SIZE: u64 = 32 << 20;
        let smallest = self.smallest.unwrap_or(DEFAULT_SIZE.min(self.largest.unwrap_or(u64::MAX)));
        let (largest, ranks) = (self.largest.unwrap_or(DEFAULT_SIZE.max(smallest)), world.places().len());
        ensure!(smallest <= largest, "-b {smallest} is larger than -e {largest}");
        ensure!(self.factor > 1 || self.increment > 0, "the size must grow: give -i above 0, or -f above 1");
        ensure!(self.root.0.is_none_or(|root| root < ranks), "-r must be below the number of ranks, which is {ranks}");
        ensure!(self.cycles > 0 || !console.json, "-N 0 never ends, so it cannot give --json");
        for (flag, value) in [("-I", self.per_iteration), ("-u", self.unalign), ("-C", self.cpu_time)] {
            if value.is_some_and(|value| value > 0) && world.is_first_process() {
                console.warn(&format!("{flag} is accepted, but has no effect"));
            }
        }
        let settings = Settings {
            collective: self.collective,
            smallest,
            largest,
            step: if self.factor > 1 { Step::Multiply(self.factor) } else { Step::Add(self.increment) },
            data_types: self.data_type.0.map_or(DataType::ALL.into(), |one| vec![one]),
            ops: self.op.0.map_or(ReduceOp::ALL.into(), |one| vec![one]),
            root: self.root.0,
            warm_ups: self.warm_ups as usize,
            iterations: self.iterations as usize,
            aggregated: self.aggregated.into(),
            checks: self.checks as usize,
            cycles: self.cycles as usize,
            average: [Average::First, Average::Mean, Average::Least, Average::Greatest][usize::from(self.average)],
            blocking: [Blocking::Queue, Blocking::WaitAndBarrier, Blocking::Wait, Blocking::UntimedBarrier]
                [usize::from(self.blocking)],
            start: self.backend.start(Init::Lazy, self.timeout),
        };
        match settings.shortfall(world) {
            Some(shortfall) => bail!("{shortfall}; lower -e or -m"),
            None => Ok(settings),
        }
    }
}
