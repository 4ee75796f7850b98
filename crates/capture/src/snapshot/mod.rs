//! One look at a job that was started without ranklens.

mod error;
mod find;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use self::error::SnapshotError;
use self::find::Candidate;
use crate::folder::Folder;
use crate::look::{self, Activity, Backend, Look};
use crate::process::Observer;
use crate::process::procfs::{Stat, Table};
use crate::process::stacks::{Reader, Unreadable};

/// How long the ranks are watched, unless all are seen to advance sooner.
const WATCH: Duration = Duration::from_millis(2400);
/// When the answer is due. Reading a process that is stuck in the kernel can take for ever.
const DEADLINE: Duration = Duration::from_millis(4200);
const BETWEEN_STACKS: Duration = Duration::from_millis(25);
const BETWEEN_MEASURES: Duration = Duration::from_millis(750);
/// A process must exceed the usual rates by this many seconds' worth, as one clock tick is already over 1%.
const BURST_S: f64 = 0.5;

/// Looks at the ranks at and below `pid`, else at this user's, and saves that in `folder`.
/// Gives the file, and what the user should know of its limits.
pub fn snapshot(pid: Option<i32>, folder: &Path) -> Result<(PathBuf, Vec<String>), SnapshotError> {
    let began = Instant::now();
    let table = Table::read();
    let mut processes = table.below(pid.unwrap_or(0));
    let parents = processes.iter().map(|stat| (stat.pid, stat.parent)).collect();
    match pid {
        Some(pid) => processes.push(Stat::of(pid).ok_or(SnapshotError::NoProcess(pid))?),
        None => processes.retain(is_users),
    }
    let mut candidates: Vec<Candidate> = processes.into_iter().filter_map(Candidate::of).collect();
    // Under `srun --overlap --jobid N`, that job is meant.
    if let (None, Ok(job)) = (pid, env::var("SLURM_JOB_ID")) {
        candidates.retain(|candidate| candidate.variables.get("SLURM_JOB_ID") == Some(&job));
    }
    let ranks = find::ranks(&candidates, &parents)?;

    let mut warnings = Vec::new();
    let observations = observe_all(&ranks.processes, began);
    if let Some(reason) = observations.iter().find_map(|observation| observation.unreadable.as_ref()) {
        warnings.push(format!("stacks cannot be read, so little more than a stopped rank can be named: {reason}"));
    }
    if ranks.is_by_start {
        warnings
            .push("no launcher has numbered the ranks, so they are numbered in the order in which they started".into());
    }
    let mut look = Look::now(observations.into_iter().map(|observation| observation.process).collect());
    (look.world_size, look.backend) = (ranks.world_size, ranks.backend);
    for process in &mut look.processes {
        process.spins &= ranks.backend == Some(Backend::Nccl);
    }
    // The name is the same each time, so a later snapshot replaces an earlier one.
    let place = Folder::new(folder, &format!("from-{}", look.processes[0].rank));
    let file = place.look_of(place.node());
    let written = place.mark().and_then(|()| place.write(&file, &look));
    written.map_err(|cause| SnapshotError::Write { folder: folder.to_owned(), cause })?;
    Ok((file, warnings))
}

/// Under `sudo`, the user is the one who called it.
fn is_users(stat: &Stat) -> bool {
    let Ok(owner) = fs::metadata(format!("/proc/{}", stat.pid)).map(|folder| folder.uid()) else { return false };
    owner == rustix::process::getuid().as_raw() || env::var("SUDO_UID").is_ok_and(|user| user == owner.to_string())
}

#[derive(Default)]
struct Observation {
    process: look::Process,
    unreadable: Option<Unreadable>,
}

/// Watches all ranks at the same time. Each thread keeps its result up to date, so one that is late still leaves one.
fn observe_all(ranks: &[(u32, Stat)], began: Instant) -> Vec<Observation> {
    let start = |&(rank, stat): &(u32, Stat)| {
        let observation = Arc::new(Mutex::new(Observation::default()));
        let shared = Arc::clone(&observation);
        let keep = move |observation| *shared.lock().unwrap_or_else(PoisonError::into_inner) = observation;
        (rank, stat.pid, observation, thread::Builder::new().spawn(move || observe(stat, began, keep)).ok())
    };
    let observers: Vec<_> = ranks.iter().map(start).collect();
    while began.elapsed() < DEADLINE
        && observers.iter().any(|(.., thread)| thread.as_ref().is_some_and(|it| !it.is_finished()))
    {
        thread::sleep(BETWEEN_STACKS);
    }
    let result = |(rank, pid, observation, _): (u32, i32, Arc<Mutex<Observation>>, _)| {
        let mut observation = std::mem::take(&mut *observation.lock().unwrap_or_else(PoisonError::into_inner));
        (observation.process.rank, observation.process.pid) = (rank, pid);
        observation
    };
    observers.into_iter().map(result).collect()
}

fn observe(first: Stat, began: Instant, keep: impl Fn(Observation)) {
    let pid = first.pid;
    let now = || began.elapsed().as_secs_f64();
    let mut observer = Observer::new(pid, now(), BURST_S);
    observer.measure(now(), first, &Table::read(), None);
    let (mut measured_at, mut reader) = (Instant::now(), Reader::attach(pid));
    let (mut has_communicated, mut stacks_read) = (false, 0);
    loop {
        if let Some(stacks) = reader.as_mut().ok().and_then(Reader::read) {
            observer.see(now(), stacks);
            has_communicated |= observer.may_communicate();
            stacks_read += 1;
        }
        let is_advancing = has_communicated && observer.has_moved();
        if !is_advancing && measured_at.elapsed() < BETWEEN_MEASURES {
            thread::sleep(BETWEEN_STACKS);
            continue;
        }
        let Some(stat) = Stat::of(pid).filter(|stat| stat.born == first.born) else {
            return keep(Observation::default());
        };
        observer.measure(now(), stat, &Table::read(), None);
        measured_at = Instant::now();
        let describe = |with_children: bool| {
            let mut process = observer.describe(now(), f64::INFINITY, false);
            let is_blocked = stacks_read > 1 && !observer.has_moved() && process.activity != Activity::Stopped;
            if is_advancing {
                process.activity = Activity::Advancing;
            } else if is_blocked
                && (observer.has_waited(now(), 0.0) || observer.may_communicate() && process.activity == Activity::Idle)
            {
                process.waits = Some(true);
            }
            process.children =
                observer.children(with_children && reader.is_ok() && !is_advancing && process.waits.is_none());
            Observation { process, unreadable: reader.as_ref().err().cloned() }
        };
        keep(describe(false));
        if is_advancing || began.elapsed() >= WATCH - BETWEEN_MEASURES / 2 && stacks_read != 1 {
            return keep(describe(true));
        }
    }
}
