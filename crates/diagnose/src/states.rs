//! How each process ended, and which events bear on that.
//!
//! An error that its process survived, or that came after the work was done or after the job was being ended, changes
//! no state.

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_model::{
    Activity, Afterwards, Class, End, Event, Failure, Job, ProcessId, Scope, Severity, Stage, Task, What,
};
use rustc_hash::FxHashSet;

use crate::order::{self, Extent};
use crate::policy::POLICY;

const SIGKILL: i32 = -9;

/// How a process ended, with the event that shows it.
#[derive(Debug, Clone, Copy)]
pub enum State<'a> {
    /// It finished its work.
    Finished,
    /// It was seen to go on.
    Running,
    /// It waited for others, or lost them.
    Waiting(&'a Event),
    /// It failed of something of its own.
    Failed(&'a Event),
    /// It exited or was killed, and nothing of its own says why.
    Died(&'a Event),
    /// Its launcher or the scheduler ended it.
    Ended(&'a Event),
    /// Nothing shows.
    Unknown,
}

/// The events of a job, sorted by what they mean.
#[derive(Default)]
pub(crate) struct States<'a> {
    /// The state of each process.
    pub(crate) of: Vec<State<'a>>,
    /// For each process, the last look at it that still holds.
    pub(crate) sightings: Vec<Option<&'a Event>>,
    /// The failures that may be causes: one for each process, and all those of unknown processes, hosts and the job.
    pub(crate) failures: Vec<&'a Event>,
    /// The events in which anyone says that it waited for others or lost them.
    pub(crate) complaints: Vec<&'a Event>,
    /// The exits that nothing of the process's own explains.
    pub(crate) deaths: Vec<&'a Event>,
    /// The events by which the job was ended from outside.
    pub(crate) ends: Vec<&'a Event>,
    /// Warnings that nothing followed, and that say too little to be failures.
    pub(crate) hints: Vec<&'a Event>,
    /// Errors and warnings that the job seems to have got over.
    pub(crate) survived: Vec<&'a Event>,
    /// Lines of a kernel that are from another time or host.
    pub(crate) unrelated: Vec<&'a Event>,
    /// The hosts of the job.
    pub(crate) hosts: BTreeSet<&'a Arc<str>>,
    /// Whether one of the complaints is a time-out.
    pub(crate) has_timed_out: bool,
    /// Whether one says that calls differ.
    pub(crate) has_stated_mismatch: bool,
    /// Whether a process complained or exited with an error.
    pub(crate) has_broken: bool,
    /// Whether the job did not end well, for that or any other reason.
    pub(crate) has_failed: bool,
}

/// What shows that a job went on.
struct SignsOfWork<'a> {
    progress: Extent<'a>,
    starts: Extent<'a>,
    finishes: Extent<'a>,
    vouched: Extent<'a>,
    has_bad_exit: bool,
}

impl SignsOfWork<'_> {
    fn survived(&self, event: &Event, has_failed: bool) -> bool {
        match event.severity {
            _ if event.afterwards == Afterwards::Success => true,
            Severity::Notice => true,
            // Buffered output comes after a traceback, and a script says "done" anyway. But a batch script may run
            // another program before the job.
            Severity::Fatal => {
                let is_nobody_s = event.subject.process.is_none() && event.subject.scope == Scope::Process;
                let went_on = self.starts.follows(event) && self.progress.follows(event);
                is_nobody_s && (went_on || (self.vouched.follows(event) && !self.has_bad_exit))
            }
            Severity::Warning | Severity::Error => {
                let is_teardown = self.finishes.precedes(event) || event.afterwards == Afterwards::Calls;
                self.progress.follows(event) || (!has_failed && (is_teardown || self.finishes.follows(event)))
            }
        }
    }
}

/// Whether an event shows that its subject waited for others or lost them, which makes it a victim and not a cause.
fn is_complaint(event: &Event) -> bool {
    let says_so = match &event.what {
        What::GaveUp(_) | What::LostPeer(_) => true,
        What::Waiting(wait) => {
            wait.counters.as_ref().is_some_and(|counters| counters.progress.enqueued > counters.progress.completed)
        }
        What::Failed(failure) => {
            matches!(failure.class, Class::CallsDiffer | Class::SizesDiffer) || event.subject.scope == Scope::Peer
        }
        _ => false,
    };
    // NCCL also warns of closed connections while a healthy job shuts down.
    says_so && event.severity >= Severity::Error
}

fn is_hint(class: Class) -> bool {
    use Class::*;
    matches!(class, PortDown | StrayConnection | LoopbackFallback | LibraryWarning | ErrorTrail | SocketErrorTrail)
}

/// Whether an exit is by a signal that asks a process to end: SIGHUP, SIGINT, SIGQUIT or SIGTERM. `timeout` and
/// `run` exit with 124 when they have sent one.
fn is_request(end: End) -> bool {
    matches!(end, End::Exit(-3..=-1 | -15 | 124))
}

/// Whether an exit is by a signal that a process brings on itself, other than by giving up.
pub(crate) fn is_crash(end: End) -> bool {
    matches!(end, End::Exit(-4 | -7 | -8 | -11))
}

pub(crate) fn is_kill(end: End) -> bool {
    end == End::Exit(SIGKILL)
}

fn is_bad_exit(event: &Event) -> bool {
    event
        .end()
        .is_some_and(|end| matches!(end, End::Exit(_) | End::Vanished) && end != End::Exit(0) && !is_request(end))
}

impl<'a> States<'a> {
    pub(crate) fn new(job: &'a Job) -> Self {
        let those = |test: fn(&Event) -> bool| job.events.iter().filter(move |event| test(event));
        let life = SignsOfWork {
            progress: Extent::new(those(|event| event.what == What::Progress)),
            starts: Extent::new(those(|event| event.start().is_some_and(|start| start.stage != Stage::Settings))),
            finishes: Extent::new(those(|event| matches!(event.what, What::Finished { .. }))),
            vouched: Extent::new(those(|event| event.what == What::Finished { is_vouched: true })),
            has_bad_exit: those(is_bad_exit).next().is_some(),
        };
        let stated_hosts = those(|event| event.subject.scope == Scope::Process).map(|event| &event.subject.names.host);
        let mut states = Self {
            of: vec![State::Unknown; job.processes.len()],
            sightings: vec![None; job.processes.len()],
            hosts: job.processes.iter().map(|process| &process.host).chain(stated_hosts).flatten().collect(),
            ..Self::default()
        };
        states.complaints = those(is_complaint).filter(|event| !life.survived(event, life.has_bad_exit)).collect();
        states.has_timed_out = states.complaints.iter().any(|event| event.is_time_out());
        let is_mismatch = |failure: &Failure| matches!(failure.class, Class::CallsDiffer | Class::SizesDiffer);
        states.has_stated_mismatch = states.complaints.iter().any(|event| event.failure().is_some_and(is_mismatch));
        states.has_broken = life.has_bad_exit || !states.complaints.is_empty();
        let is_fatal = |event: &&Event| {
            event.severity == Severity::Fatal && event.end() != Some(End::Exit(0)) && !life.survived(event, true)
        };
        states.has_failed = states.has_broken || job.events.iter().any(|event| is_fatal(&event));
        for &complaint in &states.complaints {
            if let Some(process) = complaint.subject.process.filter(|process| states.complaint(*process).is_none()) {
                states.of[process] = State::Waiting(complaint);
            }
        }
        states.take_ends(job);
        let causes =
            those(|event| is_bad_exit(event) || (event.failure().is_some() && event.severity == Severity::Fatal));
        let causes = Extent::new(causes);
        // An end that follows a failure is only its clean-up.
        let ended = Extent::new(states.ends.iter().copied().filter(|end| !causes.precedes(end)));
        let timed_out = Extent::new(states.complaints.iter().copied().filter(|event| event.is_time_out()));
        states.take_failures(job, &life, &ended, &timed_out);
        states.take_exits(job, &ended, &timed_out);
        states.take_sightings(job, &life);
        states
    }

    /// The first event in which a process says that it waited for others or lost them.
    pub(crate) fn complaint(&self, process: ProcessId) -> Option<&'a Event> {
        if let State::Waiting(event) = self.of[process] { Some(event) } else { None }
    }

    /// Whether a look or a stack shows a process waiting for others.
    pub(crate) fn is_seen_waiting(&self, process: ProcessId) -> bool {
        self.sightings[process].is_some_and(|event| match event.sighting().and_then(|sighting| sighting.waits) {
            // Gloo records no sends or receives.
            Some(false) => matches!(event.task(), Some(Task::Message(_) | Task::Joining)),
            Some(true) => true,
            None => event.task().is_some_and(Task::needs_peers),
        })
    }

    /// The last line in which a process states its watchdog's counters.
    pub(crate) fn last_counters(&self, job: &'a Job, process: ProcessId) -> Option<&'a Event> {
        job.events.iter().rfind(|event| {
            event.subject.process == Some(process) && event.wait().is_some_and(|wait| wait.counters.is_some())
        })
    }

    fn take_ends(&mut self, job: &'a Job) {
        let clean_ups = Extent::new(job.events.iter().filter(|event| event.end() == Some(End::CleanUp)));
        let is_from_outside = |event: &&Event| match event.end() {
            Some(End::Interrupt | End::Cancel | End::TimeLimit | End::Preemption) => true,
            // DeepSpeed ends the others before it says what became of the first, and then names none.
            Some(end) => is_request(end) && (!clean_ups.precedes(event) || event.subject.names == Default::default()),
            None => false,
        };
        self.ends = job.events.iter().filter(is_from_outside).collect();
    }

    fn take_failures(&mut self, job: &'a Job, life: &SignsOfWork<'_>, ended: &Extent<'_>, timed_out: &Extent<'_>) {
        let lifetime = Extent::new(job.events.iter().filter(|event| event.subject.scope != Scope::Host));
        let mut own: Vec<Option<&Event>> = vec![None; job.processes.len()];
        for (event, failure) in job.events.iter().filter_map(|event| Some((event, event.failure()?))) {
            let complaint = event.subject.process.and_then(|process| self.complaint(process));
            let is_after_complaint = complaint.map(|complaint| order::before(complaint, event) == Some(true));
            let is_shortage = matches!(failure.class, Class::GpuMemory | Class::HostMemory | Class::DiskFull);
            if is_complaint(event) {
                continue;
            } else if event.subject.scope != Scope::Process {
                // A kernel's log reaches back to other jobs, and a scheduler reports late.
                let is_foreign = event
                    .subject
                    .names
                    .host
                    .as_ref()
                    .is_some_and(|host| !self.hosts.is_empty() && !self.hosts.contains(host));
                match event.severity {
                    Severity::Notice => self.survived.push(event),
                    Severity::Fatal => self.failures.push(event),
                    _ if is_foreign || lifetime.is_far_from(event, POLICY.unrelated_after) => {
                        self.unrelated.push(event)
                    }
                    _ => self.failures.push(event),
                }
            } else if life.survived(event, self.has_failed)
                // A process that goes on to wait for others had caught its exception.
                || (is_after_complaint == Some(false) && failure.class.is_vague() && event.severity < Severity::Fatal)
            {
                self.survived.push(event);
            } else if is_hint(failure.class)
                || (event.severity == Severity::Warning && (failure.class.is_vague() || !self.has_failed))
            {
                self.hints.push(event);
            } else if is_after_complaint == Some(true)
                || (ended.precedes(event) && failure.class != Class::HostMemory)
                || (event.subject.process.is_none() && !is_shortage && timed_out.precedes(event))
            {
                continue;
            } else if let Some(process) = event.subject.process {
                own[process] = Some(own[process].map_or(event, |known| more_telling(known, event)));
            } else {
                self.failures.push(event);
            }
        }
        for (process, event) in
            ProcessId::all(own.len()).zip(own).filter_map(|(process, event)| Some((process, event?)))
        {
            self.of[process] = State::Failed(event);
            self.failures.push(event);
        }
    }

    fn take_exits(&mut self, job: &'a Job, ended: &Extent<'_>, timed_out: &Extent<'_>) {
        let is_clean_up = |event: &&Event| event.end() == Some(End::CleanUp);
        let cleaning = Extent::new(
            job.events
                .iter()
                .filter(is_clean_up)
                .filter(|event| event.subject.scope == Scope::Job)
                .chain(self.ends.iter().copied()),
        );
        let signalled: FxHashSet<_> = job
            .events
            .iter()
            .filter(is_clean_up)
            .filter_map(|event| Some((event.when.stream, event.subject.names.pid?)))
            .collect();
        let unsigned = Extent::new(self.complaints.iter().copied().filter(|event| event.subject.process.is_none()));
        let complained = Extent::new(self.complaints.iter().copied());
        for event in job.events.iter().filter(|event| event.subject.scope == Scope::Process) {
            let process = event.subject.process;
            let state = match (&event.what, process.map_or(State::Unknown, |process| self.of[process])) {
                (_, State::Waiting(_) | State::Failed(_) | State::Died(_)) => continue,
                (What::Finished { is_vouched: true } | What::Ended(End::Exit(0)), _) => State::Finished,
                (What::Ended(end), _) if is_bad_exit(event) => {
                    let was_signalled =
                        event.subject.names.pid.is_some_and(|pid| signalled.contains(&(event.when.stream, pid)));
                    let was_ended = ended.precedes(event)
                        || (was_signalled && !is_crash(*end))
                        || (is_kill(*end) && cleaning.precedes(event));
                    // Victims exit too. A complaint that names nobody may be this one's.
                    let complaints = if process.is_some() { &unsigned } else { &complained };
                    let is_plain = matches!(end, End::Exit(_)) && !is_crash(*end) && !is_kill(*end);
                    let may_be_victim = (*end != End::Vanished && timed_out.precedes(event))
                        || (is_plain && complaints.precedes(event));
                    if was_ended || may_be_victim { State::Ended(event) } else { State::Died(event) }
                }
                (What::Ended(_), State::Unknown) => State::Ended(event),
                _ => continue,
            };
            self.deaths.extend(matches!(state, State::Died(_)).then_some(event));
            if let Some(process) = process {
                self.of[process] = state;
            }
        }
    }

    fn take_sightings(&mut self, job: &'a Job, life: &SignsOfWork<'_>) {
        for (event, sighting) in job.events.iter().filter_map(|event| Some((event, event.sighting()?))) {
            // A stack that was printed along the way is stale once the job has gone on, and progress once it has broken.
            let is_stale = event.stack.is_some() && event.reporter.is_subject && life.progress.follows(event);
            let is_stale = is_stale || (sighting.activity == Activity::Advancing && self.has_broken);
            let Some(process) = event.subject.process.filter(|_| !is_stale) else { continue };
            let known = &mut self.sightings[process];
            let is_better = |known: &Event| {
                let is_later = known.when.time.zip(event.when.time).map(|(known, new)| known.until(new) > 0);
                let is_later = is_later.or(order::before(known, event));
                is_later.unwrap_or(false)
                    && (event.stack.is_some()
                        || known.stack.is_none()
                        || known.reporter.producer == event.reporter.producer)
                    || (known.stack.is_none() && event.stack.is_some() && is_later.is_none())
            };
            if known.is_none_or(is_better) {
                *known = Some(event);
                if matches!(self.of[process], State::Unknown | State::Running) {
                    self.of[process] =
                        if sighting.activity == Activity::Advancing { State::Running } else { State::Unknown };
                }
            }
        }
    }
}

/// Of two failures of one process, the one that it died of: the first that says what failed, else the first fatal one.
fn more_telling<'a>(known: &'a Event, next: &'a Event) -> &'a Event {
    let worth = |event: &Event| {
        let class = event.failure().map_or(Class::Exception, |failure| failure.class);
        (
            !class.is_vague() && class != Class::IbFlush,
            event.severity == Severity::Fatal || class == Class::Library,
            event.stack.is_some(),
        )
    };
    let is_next_first = order::before(next, known) == Some(true);
    match (worth(known), worth(next)) {
        ((true, ..), (true, ..)) if !is_next_first => known,
        ((true, ..), (true, ..)) => next,
        // Programs get over earlier errors.
        ((false, false, _), (false, false, _)) if !is_next_first => next,
        (old, new) if new > old || (new == old && is_next_first) => next,
        _ => known,
    }
}
