//! What can be said where no cause was found, and the notes that go with any verdict.

use ranklens_model::{Basis, Event, Job, Op, ProcessId, Scope, Severity, Source, What};
use rustc_hash::FxHashMap;

use crate::case::{self, Case};
use crate::causes::Disposition;
use crate::fault_detail::FaultDetail;
use crate::finding::Finding;
use crate::who::{Who, processes};

/// Whether a cause was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Nothing is wrong.
    Ok,
    /// There is at least one finding.
    Fault,
    /// The evidence is too damaged or partial to say.
    Inconclusive,
}

/// What can be said of a job in all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// There are findings.
    Fault,
    /// It went well, as the hypothesis at this place says.
    Well(usize),
    /// Its ranks started, and this many calls all match.
    CallsMatch(usize),
    /// It ended badly or may have, as the hypothesis at this place says, which is no finding.
    Unexplained(usize),
    /// It ended badly, and nothing says more.
    Failed,
    /// The text of a log could not be restored for sure.
    Doubtful,
    /// Too many records are damaged.
    Garbled,
    /// The logs end during start-up.
    Starting,
    /// The output ends while the job makes progress.
    Cut,
    /// Nothing shows a failure, nor that the job worked.
    Blank,
    /// Some calls are unfinished or unmatched.
    LooseEnds,
    /// Nothing is wrong with the part of the job that is here.
    Partial,
}

impl Outcome {
    /// The status that it amounts to.
    pub fn status(self) -> Status {
        match self {
            Self::Fault => Status::Fault,
            Self::Well(_) | Self::CallsMatch(_) => Status::Ok,
            _ => Status::Inconclusive,
        }
    }
}

/// Something that a reader of the verdict should know.
#[derive(Debug, Clone)]
pub enum Note<'a> {
    /// This many warnings and errors did not stop the job, such as this one.
    Survived(usize, &'a Event),
    /// A kernel's line is from another time or host.
    Unrelated(&'a Event),
    /// The input holds nothing of some ranks.
    UnseenRanks,
    /// Nothing shows what these ranks were doing.
    Quiet(Vec<Who>),
    /// No calls are logged, so a hang would not show.
    NoCalls,
    /// The records of these ranks end early, but the others went on.
    CutShort(Vec<Who>),
    /// These ranks, most of the job, stopped short of the others.
    MostStopped(Vec<Who>),
    /// These ranks stopped too, probably in a send or receive that is not recorded.
    InUnrecordedCall(Vec<Who>),
    /// The waits lead to a rank that itself gave up in an unrecorded send or receive.
    DeadEnd(ProcessId, &'a Event),
}

pub(crate) fn outcome(case: &Case<'_, '_>, hypotheses: &[(Finding<'_>, Disposition)]) -> Outcome {
    let job = case.job;
    let roots = || {
        hypotheses
            .iter()
            .enumerate()
            .filter(|(_, (_, disposition))| *disposition == Disposition::Root)
            .map(|(index, (one, _))| (index, one))
    };
    let tracks = || job.processes.iter().flat_map(|process| &process.tracks);
    let is_whole = job.processes.len() as u32 >= job.world_size.unwrap_or(0) && !tracks().any(|track| track.gaps.tail);
    match roots().find(|(_, one)| one.kind.is_some()).or(roots().next()) {
        _ if case.is_text_doubtful() && !roots().all(|(_, one)| one.detail.is_stated_failure()) => Outcome::Doubtful,
        None if case.is_text_doubtful() => Outcome::Doubtful,
        Some((_, one)) if one.kind.is_some() => Outcome::Fault,
        Some((index, Finding { detail: FaultDetail::Well(_), .. })) => Outcome::Well(index),
        Some((index, _)) => Outcome::Unexplained(index),
        None if case::are_logs_garbled(job) => Outcome::Garbled,
        None if case.states.has_failed => Outcome::Failed,
        None if is_starting(job) => Outcome::Starting,
        None if job.communicators.is_empty() && job.events.iter().any(|event| event.what == What::Progress) => {
            Outcome::Cut
        }
        None if job.communicators.is_empty() => Outcome::Blank,
        None if case.has_loose_ends() || !do_counts_add_up(job) => Outcome::LooseEnds,
        None if !is_whole => Outcome::Partial,
        None => {
            let source = job.fullest_source();
            Outcome::CallsMatch(
                tracks().filter(|track| Some(track.source) == source).map(|track| track.calls.len()).sum(),
            )
        }
    }
}

fn is_starting(job: &Job) -> bool {
    let is_unfinished = |communicator: &ranklens_model::Communicator| {
        let handles = || communicator.members.iter().map(|member| job.handle(member));
        handles().all(|handle| !handle.ready) && handles().any(|handle| handle.started.is_some())
    };
    job.communicators.iter().any(is_unfinished)
        || (job.communicators.is_empty() && job.processes.iter().any(|process| process.setup.seen_starting))
}

/// Calls that cannot be matched can still be counted: sends equal receives, and each member makes each collective.
fn do_counts_add_up(job: &Job) -> bool {
    let mut counts: FxHashMap<(u32, Option<Op>), i64> = FxHashMap::default();
    let is_unmatched = |one: &&ranklens_model::Communicator| one.source == Source::Log && one.basis == Basis::Assumed;
    let members = job.communicators.iter().filter(is_unmatched).flat_map(|communicator| &communicator.members);
    let mut wanted: Vec<_> = members.map(|member| (member.process, member.handle)).collect();
    wanted.sort_unstable();
    for own in wanted.chunk_by(|left, right| left.0 == right.0) {
        let Some(track) = job.processes[own[0].0].track(Source::Log) else { continue };
        for (index, call) in
            track.calls.iter().enumerate().filter(|(_, call)| own.binary_search(&(own[0].0, call.handle)).is_ok())
        {
            let (op, size) = (track.signature(index).op, track.handles[usize::from(call.handle)].size.unwrap_or(1));
            *counts.entry((size, (!op.is_point_to_point()).then_some(op))).or_default() +=
                if op == Op::Recv { -1 } else { 1 };
        }
    }
    counts.iter().all(|((size, op), count)| if op.is_some() { count % i64::from(*size) == 0 } else { *count == 0 })
}

pub(crate) fn notes<'a>(case: &Case<'a, '_>, status: Status) -> Vec<Note<'a>> {
    let (job, states, mut notes) = (case.job, &case.states, Vec::new());
    notes.extend(states.unrelated.first().map(|event| Note::Unrelated(event)));
    if let Some(roots) = case.calls.first().filter(|calls| !calls.hangs()).map(|calls| &calls.roots) {
        let lists = [(&roots.cut_short, Note::CutShort as fn(_) -> _), (&roots.bystanders, Note::InUnrecordedCall)];
        notes.extend(
            lists
                .into_iter()
                .filter(|(list, _)| !list.is_empty())
                .map(|(list, note)| note(processes(list.iter().copied()))),
        );
        if status != Status::Fault && roots.are_most {
            notes.push(Note::MostStopped(processes(roots.stalled.iter().copied())));
        }
        if let ([], &[process], true) = (&roots.stalled[..], &roots.waiting_unseen[..], status != Status::Fault) {
            let complaint = states.complaint(process).filter(|event| crate::calls::message_call(event).is_some());
            notes.extend(complaint.map(|event| Note::DeadEnd(process, event)));
        }
    }
    if status == Status::Fault {
        return notes;
    }
    let quiet = if case.has_complaints() { case.quiet_ranks() } else { Vec::new() };
    if !quiet.is_empty() {
        notes.push(Note::Quiet(quiet));
    } else if !job.processes.is_empty()
        && job.processes.iter().all(|process| process.rank.is_some())
        && job.unseen_ranks().next().is_some()
    {
        notes.push(Note::UnseenRanks);
    }
    let harmless = || {
        let hints = states.hints.iter().filter(|_| status == Status::Ok);
        states.survived.iter().chain(hints).filter(|event| event.subject.scope == Scope::Process)
    };
    if let Some(first) = harmless().find(|event| event.severity > Severity::Notice).or(harmless().next()) {
        notes.push(Note::Survived(harmless().map(|event| event.repeats as usize).sum(), first));
    }
    let tracks = || job.processes.iter().flat_map(|process| &process.tracks);
    let has_finished = job.events.iter().any(|event| {
        matches!(event.what, What::Finished { .. }) || event.sighting().is_some() && event.subject.process.is_some()
    });
    if status == Status::Ok
        && !has_finished
        && !tracks().any(|track| track.source == Source::Dump || !track.calls.is_empty())
    {
        notes.push(Note::NoCalls);
    }
    notes
}
