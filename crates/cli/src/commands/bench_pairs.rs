//! `ranklens bench --pairs`: the first process prints each round as it ends, so that a sweep that is cut short is not lost.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, process, thread};

use anyhow::{anyhow, ensure};
use ranklens_comm::{World, WorldOptions};
use ranklens_model::Collective;
use ranklens_render::pairs::{self as render, Table};
use ranklens_replay::Start;
use ranklens_replay::bench::Settings;
use ranklens_replay::pairs::{Event, Hosts, Pairing, Record, Sweep};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::world::{fail, refuse};
use crate::console::{Console, complain};
use crate::outcome::Outcome;

const NO_START: &str = "\nMPI needs some links to start at all. Put it on another network than the one under test, or \
                        start nccl-tests once for each pair.";

/// Which pairs of hosts to measure.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Pairs {
    /// Every pair, in one round fewer than there are hosts
    All,
    /// Two rounds, which find a bad host but no bad link
    Quick,
}

/// What `bench` has settled before the world is opened.
pub(super) struct Request {
    pub(super) pairs: Pairs,
    pub(super) options: WorldOptions,
    pub(super) ranks_per_process: usize,
    pub(super) start: Start,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Report {
    collective: Collective,
    backend: &'static str,
    library: String,
    hosts: Vec<String>,
    rounds: usize,
    pairs: Vec<Record>,
    left_out: Vec<String>,
    error: Option<String>,
}

/// The output, which the watchdog and a signal may have to end from threads of their own.
struct Output {
    console: Console,
    table: Table,
    /// The first process has it until it is printed.
    report: Option<Report>,
    /// The pair that this process is measuring.
    busy: Option<Record>,
}

type Shared = Arc<Mutex<Option<Output>>>;

impl Request {
    pub(super) fn run(
        self,
        console: &Console,
        settings: impl FnOnce(&World) -> anyhow::Result<Settings>,
    ) -> anyhow::Result<Outcome> {
        // A slow pair may use its time-out several times over, while the others wait for the next round.
        let patience = self.start.timeout.saturating_mul(10).max(Duration::from_secs(30));
        let (output, pairing) =
            (Shared::default(), if matches!(self.pairs, Pairs::All) { Pairing::All } else { Pairing::Quick });
        let watchdog = output.clone();
        let world =
            World::open(self.options.start_timeout(patience).on_hang(move |cause| report_hang(&watchdog, cause)))?;
        let hosts = Hosts::of(&world);
        let settings = match settings(&world).and_then(|settings| check(settings, &hosts)) {
            Ok(settings) => Settings { start: self.start, ..settings },
            Err(error) => return Ok(refuse(world, &error)),
        };
        *lock(&output) = Some(Output::start(console, &world, &hosts, settings.collective, pairing)?);
        let report = |event| {
            if let Some(output) = lock(&output).as_mut() {
                output.hear(event);
            }
        };
        let sweep = Sweep {
            world: &world,
            hosts: &hosts,
            ranks_per_process: self.ranks_per_process,
            settings: &settings,
            report: &report,
        };
        if !world.is_first_process() {
            if let Err(error) = sweep.follow() {
                // The first process has waited for less long, and knows more.
                thread::sleep(patience);
                fail(&world, &error.into());
            }
            return Ok(Outcome::Fine);
        }
        end_on_signal(output.clone())?;
        let outcome = sweep.lead(pairing);
        match end(&output, outcome.as_ref().err().map(ToString::to_string)).and_then(|()| Ok(outcome?)) {
            Ok(()) => sweep.release()?,
            // A pair that failed may have left calls behind that no orderly shutdown can finish.
            Err(error) => fail(&world, &error),
        }
        Ok(Outcome::Fine)
    }
}

fn check(settings: Settings, hosts: &Hosts) -> anyhow::Result<Settings> {
    ensure!(
        hosts.names().len() > 1,
        "--pairs needs two hosts or more, but all ranks are on {}; start it on several with mpirun or srun",
        hosts.names().concat()
    );
    ensure!(settings.split.is_none(), "--pairs makes its own groups; unset NCCL_TESTS_SPLIT");
    ensure!(settings.cycles > 0, "-N 0 never ends, so the first round would be the last");
    let ranks = 2 * hosts.fewest_ranks();
    ensure!(settings.root.is_none_or(|root| root < ranks), "-r must be below the ranks of a pair, which are {ranks}");
    Ok(settings)
}

impl Output {
    fn start(
        console: &Console,
        world: &World,
        hosts: &Hosts,
        collective: Collective,
        pairing: Pairing,
    ) -> anyhow::Result<Self> {
        let (hosts, backend, library) = (hosts.names().to_vec(), world.backend().name(), world.library());
        let (table, rounds) = (Table::new(collective, &hosts), pairing.rounds(hosts.len()));
        if world.is_first_process() && !console.json {
            console.print(&table.header(hosts.len(), rounds, backend, &library))?;
        }
        let report = Report {
            collective,
            backend,
            library,
            hosts,
            rounds,
            pairs: Vec::new(),
            left_out: Vec::new(),
            error: None,
        };
        Ok(Self { console: console.clone(), table, report: world.is_first_process().then_some(report), busy: None })
    }

    fn hear(&mut self, event: Event) {
        let lines = match event {
            Event::Busy(pair) => {
                self.busy = pair;
                return;
            }
            Event::Measured(records) => {
                let lines = records.iter().map(|record| self.table.line(record)).collect();
                self.report.iter_mut().for_each(|report| report.pairs.extend_from_slice(&records));
                lines
            }
            Event::LeftOut(host) => {
                self.report.iter_mut().for_each(|report| report.left_out.push(host.clone()));
                render::left_out(&host)
            }
        };
        if !self.console.json {
            // If standard output is broken, printing the footer will say so.
            let _ = self.console.print(&lines);
        }
    }
}

fn lock(output: &Shared) -> MutexGuard<'_, Option<Output>> {
    output.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prints the footer or the JSON, once. It is an error if any pair failed.
fn end(output: &Shared, error: Option<String>) -> anyhow::Result<()> {
    let mut output = lock(output);
    let Some(Output { console, report: Some(report), .. }) = output.take() else { return Ok(()) };
    let report = Report { error, ..report };
    let pairs = || report.pairs.chunk_by(|left, right| (left.round, &left.hosts) == (right.round, &right.hosts));
    let (tried, failed) = (pairs().count(), pairs().filter(|records| records.iter().any(Record::is_failure)).count());
    console.result(&report, || render::footer(tried, failed, report.error.as_deref()))?;
    ensure!(failed == 0 || report.error.is_some(), "{failed} of {tried} pairs failed");
    Ok(())
}

/// The watchdog is about to end every process, so this one records its pair itself.
fn report_hang(output: &Shared, cause: &ranklens_comm::Error) {
    let advice = if lock(output).is_some() { "" } else { NO_START };
    if let Some(output) = lock(output).as_mut()
        && let Some(pair) = output.busy.take()
    {
        output.hear(Event::Measured(vec![pair.failed(cause.to_string())]));
    }
    let _ = end(output, Some(cause.to_string()));
    complain(&mut io::stderr(), &anyhow!("{cause}{advice}"));
}

/// A launcher ends the others when a process dies, and a scheduler all at the time limit.
fn end_on_signal(output: Shared) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let listen = move || {
        let signal = signals.forever().next().unwrap_or(SIGTERM);
        let _ = end(&output, Some("it was told to end, as happens when a process dies".to_owned()));
        let _ = signal_hook::low_level::emulate_default_handler(signal);
        process::abort()
    };
    thread::Builder::new().spawn(listen).map(drop)
}
