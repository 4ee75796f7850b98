//! A start-up: on the rank's own thread, or in non-blocking mode on another.

use std::cell::{Cell, OnceCell};

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::log::Log;
use crate::peers::{Note, Roll};
use crate::transport::{Link, Membership};
use crate::wait::{Pace, Stop, Wait};
use crate::watchdog::{Guard, no_thread};
use crate::world::Process;
use crate::{Error, Rank, Result};

/// What is to be started.
#[derive(Clone)]
pub(crate) enum Target {
    /// A group, by its members alone.
    Fresh(Arc<Membership>),
    /// A split, by all members of the parent. An outsider has no `child`.
    Split { id: u64, parent: Arc<Membership>, link: Link, child: Option<Arc<Membership>> },
}

impl Target {
    /// The group that this rank ends up in.
    pub(crate) fn group(&self) -> Option<&Arc<Membership>> {
        match self {
            Self::Fresh(group) => Some(group),
            Self::Split { child, .. } => child.as_ref(),
        }
    }

    /// The identity of the start-up, and the group whose members must all come to it.
    fn attendance(&self) -> (u64, &Arc<Membership>) {
        match self {
            Self::Fresh(group) => (group.id, group),
            Self::Split { id, parent, .. } => (*id, parent),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Fresh(group) => format!("the start-up of group {}", group.name),
            Self::Split { parent, child: Some(child), .. } => {
                format!("the split of group {} from group {}", child.name, parent.name)
            }
            Self::Split { parent, child: None, .. } => format!("a split of group {}", parent.name),
        }
    }
}

/// A start-up under way, as a back end sees it.
pub(crate) struct Joining {
    pub(crate) target: Target,
    pub(crate) wait: Wait,
    roll: Arc<dyn Roll>,
    log: Log,
    phases: Vec<(&'static str, Duration)>,
    phase_began: Instant,
}

impl Joining {
    /// The world rank that takes part.
    pub(crate) fn rank(&self) -> usize {
        self.target.attendance().1.rank()
    }

    fn is_first(&self) -> bool {
        self.target.attendance().1.position == 0
    }

    /// Ends a phase of the timing record. The names are those of NCCL's phases.
    pub(crate) fn end_phase(&mut self, name: &'static str) {
        let began = std::mem::replace(&mut self.phase_began, Instant::now());
        self.phases.push((name, self.phase_began - began));
    }

    /// Returns once every rank has come. A back end calls either this or [`Self::hand_out`], once.
    pub(crate) fn wait_for_everyone(&mut self) -> Result<()> {
        self.hand_out(|| self.until(|| self.roll.is_full()).map(|()| [0; 128]))?;
        self.end_phase("bootstrap");
        Ok(())
    }

    /// Gives every rank the note that the first one makes, without waiting for the rest.
    pub(crate) fn hand_out(&self, make: impl FnOnce() -> Result<Note>) -> Result<Note> {
        if self.is_first() {
            let note = make()?;
            return self.roll.announce(note).map(|()| note);
        }
        let mut note = [0; 128];
        self.until(|| Ok(self.roll.note()?.map(|arrived| note = arrived).is_some()))?;
        Ok(note)
    }

    /// Polls until `done`, within the start-up's deadline.
    pub(crate) fn until(&self, done: impl FnMut() -> Result<bool>) -> Result<()> {
        let explain = |stop: Stop| self.wait.error(stop, self.target.describe(), self.roll.missing());
        self.wait.until(Pace::Idle, done, explain)
    }

    /// Watches a blocking call, within the start-up's deadline.
    pub(crate) fn guard(&self) -> Guard {
        let (roll, log, awaited) = (self.roll.clone(), self.log.clone(), self.target.describe());
        let size = self.target.attendance().1.ranks.len();
        self.wait.guard_with(move |after| {
            let error = Error::Timeout { awaited, after, missing: roll.missing() };
            log.failed_start(size, &error);
            error
        })
    }
}

/// A start-up that has been begun.
pub(crate) struct Startup {
    thread: Cell<Option<JoinHandle<Result<Option<Link>>>>>,
    outcome: OnceCell<Result<Option<Link>>>,
    cancelled: Arc<AtomicBool>,
}

impl Startup {
    /// Begins it. Only `in_background` does this return before it is over.
    pub(crate) fn begin(rank: &Rank, target: Target, timeout: Option<Duration>, in_background: bool) -> Self {
        let startup = Self { thread: Cell::new(None), outcome: OnceCell::new(), cancelled: Arc::default() };
        let (process, log, began) = (rank.process().clone(), rank.log().clone(), Instant::now());
        let wait = rank.wait(timeout.unwrap_or(process.options.start_timeout)).cancelled_by(startup.cancelled.clone());
        let work = move || join(&process, target, wait, log, began);
        if !in_background {
            startup.outcome.get_or_init(work);
        } else {
            match thread::Builder::new().name(format!("start-up {}", rank.index())).spawn(work) {
                Ok(thread) => startup.thread.set(Some(thread)),
                Err(cause) => _ = startup.outcome.set(Err(no_thread(cause))),
            }
        }
        startup
    }

    /// Waits until it is over, which its own deadline sees to.
    pub(crate) fn finish(&self) -> Result<Option<Link>> {
        let join = || {
            let outcome = self.thread.take().and_then(|thread| thread.join().ok());
            outcome.unwrap_or_else(|| Err(Error::Unavailable("the start-up thread panicked".to_owned())))
        };
        self.outcome.get_or_init(join).clone()
    }

    /// Stops it, unless it is over already.
    pub(crate) fn cancel(&self) -> Option<Link> {
        self.cancelled.store(true, Ordering::Relaxed);
        self.finish().ok().flatten()
    }
}

fn join(process: &Process, target: Target, wait: Wait, log: Log, began: Instant) -> Result<Option<Link>> {
    let logged = target.group().filter(|_| !process.transport.logs_start_up()).cloned();
    logged.iter().for_each(|group| log.init(group, "START"));

    let (id, attendees) = target.attendance();
    // Across processes only the first rank can tell who is missing.
    let wait = if attendees.position > 0 && process.peers.processes() > 1 { wait.deferring() } else { wait };
    let (roll, size) = (process.peers.answer(id, &attendees.ranks, attendees.position)?, attendees.ranks.len());
    let mut joining = Joining { target, wait, roll, log, phases: Vec::new(), phase_began: began };
    let link = process.transport.connect(&mut joining);
    let link = link.and_then(|link| joining.until(|| joining.roll.is_settled()).map(|()| link));
    let link = link.inspect_err(|error| joining.log.failed_start(size, error))?;
    joining.end_phase("rest");

    if let Some(group) = logged {
        joining.log.init(&group, "COMPLETE");
        joining.log.timings(&group, &joining.phases);
    }
    Ok(link)
}
