//! `ranklens bench`: the flags and the table of nccl-tests.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::builder::ArgPredicate::IsPresent;
use clap::value_parser;
use ranklens_comm::{Backend, World, WorldOptions};
use ranklens_model::units::parse_bytes;
use ranklens_model::{Collective, DataType, ReduceOp};
use ranklens_render::bench as table;
use ranklens_replay::bench::{self, Average, Blocking, Row, Settings, Step};
use serde::Serialize;

use super::bench_pairs::{Pairs, Request};
use super::nccl_tests::{self, IgnoredFlags, Split};
use super::world::{BackendFlags, Init, fail, parse_timeout, refuse};
use crate::console::Console;
use crate::outcome::Outcome;

/// Time one collective over a range of sizes, with the flags and the table of nccl-tests
#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(after_help = "Examples:
  ranklens bench all_reduce --ranks 4 -b 1K -e 1M -f 2
  mpirun -np 16 ranklens bench all_gather -b 8 -e 128M -f 2 -d bfloat16
  ranklens bench all_to_all --backend nccl -g 8 -b 1M -e 1G -f 2
  srun -N 64 --ntasks-per-node 8 ranklens bench --pairs -b 1G > pairs.txt")]
pub(crate) struct Args {
    /// all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or send_recv
    #[arg(required = false, required_unless_present = "pairs", default_value_if("pairs", IsPresent, "all_reduce"))]
    collective: Collective,
    /// Measure pairs of hosts, for `ranklens health`. The collective is then all_reduce and --timeout 60s by default
    #[arg(long, value_name = "WHICH", num_args = 0..=1, default_missing_value = "all")]
    pairs: Option<Pairs>,
    /// The ranks of all processes together [default: -g in each process; without -g, 2 on the local back end]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// The ranks of each process, times -t [default: 1]
    #[arg(short = 'g', long = "gpus-per-rank", alias = "ngpus", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    gpus_per_rank: Option<u32>,
    /// Multiplies -g. Every rank has a thread of its own in any case
    #[arg(short = 't', long = "nthreads", value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    threads: u16,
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
    /// Untimed iterations at each doubling of the size, before the sweep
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
    /// The root; all or -1 for each
    #[arg(short = 'r', long, allow_negative_numbers = true, value_name = "RANK", default_value = "0")]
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
    /// Give up when the iterations of one size take this long; a bare number is seconds, and 0 never
    #[arg(short = 'T', long, value_name = "TIME", default_value = "10m", value_parser = parse_time_limit)]
    #[arg(default_value_if("pairs", IsPresent, "60s"))]
    timeout: Duration,
    #[command(flatten)]
    backend: BackendFlags,
    #[command(flatten)]
    ignored: IgnoredFlags,
}

fn parse_time_limit(text: &str) -> anyhow::Result<Duration> {
    match text.parse() {
        Ok(0) => Ok(Duration::MAX),
        Ok(seconds) => Ok(Duration::from_secs(seconds)),
        Err(_) => parse_timeout(text),
    }
}

/// A value, or `None` for the word `all`.
#[derive(Clone, Copy)]
struct OneOrAll<T>(Option<T>);

impl<T: FromStr> FromStr for OneOrAll<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        if matches!(text, "all" | "-1") { Ok(Self(None)) } else { text.parse().map(Some).map(Self) }
    }
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Report<'a> {
    collective: Collective,
    backend: &'static str,
    library: String,
    ranks: usize,
    nodes: usize,
    hosts: BTreeSet<String>,
    groups: usize,
    results: &'a [Row],
    error: Option<String>,
}

impl<'a> Report<'a> {
    /// Like the rows, it describes rank 0's group.
    fn new(world: &World, settings: &Settings, results: &'a [Row], error: Option<&ranklens_comm::Error>) -> Self {
        let (places, members) = (world.places(), settings.group_of(0, world.places().len()));
        let hosts: BTreeSet<String> = members.iter().map(|&rank| places[rank].host.clone()).collect();
        Self {
            collective: settings.collective,
            backend: world.backend().name(),
            library: world.library(),
            ranks: members.len(),
            nodes: hosts.len(),
            hosts,
            groups: settings.group_sizes(places.len()).len(),
            results,
            error: error.map(ToString::to_string),
        }
    }
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let backend = self.backend.choose(console)?;
        let (ranks_per_process, least_bandwidth) = (self.ranks_per_process(backend)?, nccl_tests::least_bandwidth()?);
        let mut options = WorldOptions::from_env(backend)?.ranks_per_process(ranks_per_process);
        if let Some(first) = nccl_tests::first_device()? {
            options = options.devices((first..first + ranks_per_process).collect());
        }
        if let Some(pairs) = self.pairs {
            let request =
                Request { pairs, options, ranks_per_process, start: self.backend.start(Init::Lazy, self.timeout) };
            return request.run(console, |world| self.settings(world, ranks_per_process, console));
        }
        let world = World::open(options)?;
        let settings = match self.settings(&world, ranks_per_process, console) {
            Ok(settings) => settings,
            Err(error) => return Ok(refuse(world, &error)),
        };
        if world.is_first_process() && !console.json {
            let threads = usize::from(self.threads);
            console.print(&table::header(&world, &settings, threads, ranks_per_process / threads))?;
        }
        let rows = Mutex::new(Vec::new());
        let outcome = bench::run(&world, &settings, |row| {
            // If standard output has failed, printing the footer will say so.
            if !console.json && !console.print_if_read(&table::row(self.collective, &row)) {
                return ControlFlow::Break(());
            }
            // A run without an end has no footer.
            if self.cycles > 0 {
                rows.lock().expect("only rank 0 has the rows").push(row);
            }
            ControlFlow::Continue(())
        });
        let mut is_fast_enough = None;
        if world.is_first_process() {
            let results = &rows.into_inner()?;
            if !results.is_empty() {
                is_fast_enough = least_bandwidth.map(|least| bench::mean_busbw(results) >= least);
            }
            let report = Report::new(&world, &settings, results, outcome.as_ref().err());
            let footer = || {
                if outcome.is_ok() { table::footer(self.collective, results, is_fast_enough) } else { String::new() }
            };
            console.result(&report, footer)?;
        }
        match outcome {
            Ok(all_right) => {
                Ok(if all_right && is_fast_enough != Some(false) { Outcome::Fine } else { Outcome::Fault })
            }
            Err(error) => fail(&world, &error.into()),
        }
    }

    fn ranks_per_process(&self, backend: Backend) -> anyhow::Result<usize> {
        let (processes, threads) = (World::launched_processes().unwrap_or(1).max(1), usize::from(self.threads));
        match (self.ranks.map(|ranks| ranks as usize), self.asked_per_process()) {
            (None, None) => Ok(if backend == Backend::Local { 2 } else { 1 }),
            (None, Some(each)) => Ok(each),
            (Some(ranks), None) if ranks % processes == 0 => Ok(ranks / processes),
            (Some(ranks), Some(each)) if ranks == each * processes => Ok(each),
            (Some(ranks), Some(each)) => {
                bail!(
                    "--ranks {ranks} is not {processes} x -t {threads} x -g {}; give only one of the two",
                    each / threads
                )
            }
            (Some(ranks), None) => bail!("--ranks {ranks} cannot be shared evenly among {processes} processes"),
        }
    }

    /// The ranks of each process, if `-g` or `-t` says.
    fn asked_per_process(&self) -> Option<usize> {
        match (self.gpus_per_rank, usize::from(self.threads)) {
            (None, 1) => None,
            (gpus, threads) => Some(gpus.unwrap_or(1) as usize * threads),
        }
    }

    /// The group of each rank. nccl-tests splits processes; the `--ranks` of a lone process each stand for one.
    fn split(&self, ranks: usize, ranks_per_process: usize) -> anyhow::Result<Option<Vec<u32>>> {
        let Some(split) = Split::from_env()? else { return Ok(None) };
        let each = if ranks == ranks_per_process { self.asked_per_process().unwrap_or(1) } else { ranks_per_process };
        Ok(Some((0..ranks).map(|rank| split.group_of((rank / each) as u32)).collect()))
    }

    /// The data types and reductions to sweep. `all` means those that the library and the GPUs have.
    fn reductions(&self, world: &World, warnings: &mut Vec<String>) -> anyhow::Result<(Vec<DataType>, Vec<ReduceOp>)> {
        let mut has = |flag: &str, data_type, op| {
            let lack = world.check_reduction(data_type, op).err();
            warnings.extend(lack.as_ref().map(|lack| format!("left out of {flag} all: {lack}")));
            lack.is_none()
        };
        let data_types = match self.data_type.0 {
            Some(one) => vec![one],
            None => DataType::ALL.into_iter().filter(|&data_type| has("-d", data_type, ReduceOp::Sum)).collect(),
        };
        let ops = match self.op.0 {
            Some(one) => vec![one],
            None => ReduceOp::ALL.into_iter().filter(|&op| has("-o", DataType::Float32, op)).collect(),
        };
        if self.collective.reduces() {
            world.check_reduction(data_types[0], ops[0])?;
        }
        Ok((data_types, ops))
    }

    fn settings(&self, world: &World, ranks_per_process: usize, console: &Console) -> anyhow::Result<Settings> {
        const DEFAULT_SIZE: u64 = 32 << 20;
        let smallest = self.smallest.unwrap_or(DEFAULT_SIZE.min(self.largest.unwrap_or(u64::MAX)));
        let (largest, ranks) = (self.largest.unwrap_or(DEFAULT_SIZE.max(smallest)), world.places().len());
        ensure!(smallest <= largest, "-b {smallest} is larger than -e {largest}");
        ensure!(self.factor > 1 || self.increment > 0, "the size must grow: give -i above 0, or -f above 1");
        ensure!(self.cycles > 0 || !console.json, "-N 0 never ends, so it cannot give --json");
        let mut warnings = self.ignored.warnings()?;
        let (data_types, ops) = self.reductions(world, &mut warnings)?;
        let settings = Settings {
            collective: self.collective,
            smallest,
            largest,
            step: if self.factor > 1 { Step::Multiply(self.factor) } else { Step::Add(self.increment) },
            data_types,
            ops,
            root: self.root.0,
            split: self.split(ranks, ranks_per_process)?,
            warm_ups: self.warm_ups as usize,
            iterations: self.iterations as usize,
            aggregated: self.aggregated.into(),
            checks: self.checks as usize,
            cycles: self.cycles as usize,
            average: [Average::First, Average::Mean, Average::Least, Average::Greatest][usize::from(self.average)],
            blocking: [Blocking::Queue, Blocking::WaitAndBarrier, Blocking::Wait, Blocking::UntimedBarrier]
                [usize::from(self.blocking)],
            start: self.backend.timed_start(world, Init::Lazy, self.timeout, console),
        };
        let roots = settings.group_sizes(ranks).into_iter().min().unwrap_or(1);
        ensure!(self.root.0.is_none_or(|root| root < roots), "-r must be below the number of ranks, which is {roots}");
        if let Some(shortfall) = settings.shortfall(world) {
            bail!("{shortfall}; lower -e or -m");
        }
        if world.is_first_process() {
            warnings.iter().for_each(|warning| console.warn(warning));
        }
        Ok(settings)
    }
}
