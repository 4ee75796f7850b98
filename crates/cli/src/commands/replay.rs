//! `ranklens replay`. Only the first process reads the input and prints.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::value_parser;
use ranklens_align::schedule::Faulty;
use ranklens_comm::{Backend, World, WorldOptions};
use ranklens_model::units::counted;
use ranklens_render::replay::{text, write_timings};
use ranklens_replay::{Plan, Program, RankResult, Report, Selection, distribute, play};

use super::replay_failure::FailureReporter;
use super::world::{BackendFlags, Init, fail, parse_timeout, refuse};
use crate::console::Console;
use crate::load::{self, Input};
use crate::outcome::Outcome;

/// Run a job's communication again without the model, on generated data, and check every result
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens replay examples/pipeline.calls
  ranklens replay logs/ --scale 0.01 --csv operations.csv
  ranklens replay logs/ --include-faulty --timeout 5s
  srun -N 4 --ntasks-per-node 1 ranklens replay logs/ --gpus-per-rank 8")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// The recorded ranks that each process plays [default: 1, or all of them in a lone process]
    #[arg(short = 'g', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    gpus_per_rank: Option<u32>,
    /// Multiply element counts by this, keeping at least 1
    #[arg(long, value_name = "F", default_value = "1", value_parser = parse_scale)]
    scale: f64,
    /// Run only these operations, such as 100-200, 100- or 57; --csv lists their numbers
    #[arg(long, value_name = "RANGE", value_parser = parse_range)]
    operations: Option<Range<usize>>,
    /// Run the operations this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// Issue faulty operations as they were recorded, to reproduce the hang
    #[arg(long)]
    include_faulty: bool,
    /// Only validate: run nothing
    #[arg(long)]
    dry_run: bool,
    /// Give up when a rank waits this long for one operation
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_timeout)]
    timeout: Duration,
    /// Write each operation's time and bus bandwidth to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    backend: BackendFlags,
}

fn parse_scale(text: &str) -> anyhow::Result<f64> {
    text.parse()
        .ok()
        .filter(|scale: &f64| scale.is_normal() && *scale > 0.0)
        .ok_or_else(|| anyhow!("give a number above 0, such as 0.01"))
}

fn parse_range(text: &str) -> anyhow::Result<Range<usize>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let bound = |text: &str, open: usize| if text.is_empty() { Some(open) } else { text.parse().ok() };
    match bound(first, 1).zip(bound(last, usize::MAX)) {
        Some((first, last)) if (1..=last).contains(&first) => Ok(first - 1..last),
        _ => bail!("operations are numbered from 1; give a range like 100-200, 100- or 57"),
    }
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        load::keep_inputs(&self.input.paths, &self.csv)?;
        self.refuse_bare_gpu_count()?;
        let (backend, processes) = (self.backend.choose(console)?, World::launched_processes().unwrap_or(1));
        // A lone process plays every rank, so it must read before it knows its size.
        let early_plan = (processes <= 1).then(|| self.plan(console)).transpose()?;
        if self.dry_run
            && let Some(plan) = &early_plan
        {
            return self.print(console, plan, &plan.report(backend, None, true), &[]);
        }
        let asked = if backend == Backend::Local { None } else { self.gpus_per_rank.map(|ranks| ranks as usize) };
        let each = asked.or(early_plan.as_ref().map(Plan::ranks)).unwrap_or(1);

        let reporter = FailureReporter::new(console);
        let watchdog = reporter.clone();
        let options =
            WorldOptions::from_env(backend)?.ranks_per_process(each).on_hang(move |cause| watchdog.report_hang(cause));
        let world = World::open(options)?;
        let checked =
            |plan: Plan| check_size(&plan, processes, each).and_then(|()| Ok(plan.check(&world)?)).map(|()| plan);
        let plan =
            world.is_first_process().then(|| early_plan.map_or_else(|| self.plan(console), Ok).and_then(checked));
        let runnable = match &plan {
            Some(Ok(plan)) if !self.dry_run => Some(plan),
            _ => None,
        };
        let programs = distribute(&world, runnable, each).unwrap_or_else(|error| fail(&world, &error.into()));
        let plan = match plan.transpose() {
            Ok(plan) => plan,
            Err(error) => return Ok(refuse(world, &error)),
        };
        let report = plan
            .as_ref()
            .map(|plan| reporter.report.get_or_init(|| plan.report(backend, Some(world.library()), self.dry_run)));
        let rank_results = match programs {
            Some(programs) => self.play(&world, programs, &reporter, processes)?,
            None => Vec::new(),
        };
        // The launcher passes on the first process's exit status.
        let Some((plan, mut report)) = plan.zip(report.cloned()) else { return Ok(Outcome::Fine) };
        reporter.has_printed.store(true, Ordering::Relaxed);
        if !self.dry_run {
            plan.complete(&mut report, &rank_results);
        }
        Ok(self.print(console, &plan, &report, &rank_results).unwrap_or_else(|error| refuse(world, &error)))
    }

    /// RCCL's replayer takes the GPUs of each process as a second argument.
    fn refuse_bare_gpu_count(&self) -> anyhow::Result<()> {
        let absent = self.input.paths.iter().skip(1).filter(|path| !path.exists());
        match absent.filter_map(|path| path.to_str()?.parse::<u32>().ok()).next() {
            Some(count) => {
                bail!("there is no file {count}; for the GPUs of each process, give --gpus-per-rank {count}")
            }
            None => Ok(()),
        }
    }

    /// Of several attempts, the last that made calls.
    fn plan(&self, console: &Console) -> anyhow::Result<Plan> {
        let job = self.input.load(console)?.last_with_calls();
        let selection = Selection {
            faulty: if self.include_faulty { Faulty::Keep } else { Faulty::Skip },
            scale: self.scale,
            operations: self.operations.clone().unwrap_or(0..usize::MAX),
            repeats: self.repeat,
            is_timed: self.csv.is_some(),
        };
        Ok(Plan::new(job, selection)?)
    }

    fn play(
        &self,
        world: &World,
        programs: Vec<Program>,
        reporter: &FailureReporter,
        processes: usize,
    ) -> anyhow::Result<Vec<RankResult>> {
        if processes > 1 {
            reporter.clone().report_termination()?;
        }
        let bar = world.is_first_process().then(|| reporter.console.progress("Replaying", "{percent}%", 0));
        let progress =
            |done, all| bar.iter().for_each(|bar| bar.update(|state| _ = (state.set_len(all), state.set_pos(done))));
        let start = match self.csv {
            Some(_) => self.backend.timed_start(world, Init::Eager, self.timeout, &reporter.console),
            None => self.backend.start(Init::Eager, self.timeout),
        };
        let outcome = play(world, programs, start, &reporter.current_calls, progress);
        drop(bar);
        outcome.or_else(|failure| {
            let error = failure.into();
            reporter.print_failure(&error);
            fail(world, &error)
        })
    }

    fn print(
        &self,
        console: &Console,
        plan: &Plan,
        report: &Report,
        rank_results: &[RankResult],
    ) -> anyhow::Result<Outcome> {
        // The result of a long run is printed even if the file cannot be written.
        console.result(report, || text(report, console.verbose))?;
        if let Some(path) = &self.csv {
            write_timings(path, plan.timings(rank_results))?;
        }
        Ok(if report.wrong == Some(0) { Outcome::Fine } else { Outcome::Fault })
    }
}

/// The last process may have ranks to spare, but no process may be idle.
fn check_size(plan: &Plan, processes: usize, each: usize) -> anyhow::Result<()> {
    let (ranks, needed) = (plan.ranks(), plan.ranks().div_ceil(each));
    if needed == processes {
        return Ok(());
    }
    let fitting = ranks.div_ceil(processes);
    let other = (ranks.div_ceil(fitting) == processes).then(|| format!(", or give --gpus-per-rank {fitting}"));
    bail!(
        "the job has {}, but {} with {each} each would play {}; start {needed} with mpirun or srun{}",
        counted(ranks, "recorded rank"),
        counted(processes, "process"),
        processes * each,
        other.unwrap_or_default()
    )
}
