//! The cause graph: which hypotheses are one, which explain which, and which are left as roots.

use std::cmp::Reverse;

use ranklens_model::{Class, End, Event, Scope, Source};

use crate::fault_detail::{FaultDetail, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::order;
use crate::policy::Support;
use crate::states::{is_crash, is_kill};

/// What became of a hypothesis. Others are known by their places in the list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    /// Nothing explains it.
    Root,
    /// It is about the same rank as that one, and is now part of it.
    Merged(usize),
    /// That one explains it.
    Explained(usize, Reason),
}

/// Why one hypothesis explains another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// It came first.
    Earlier,
    /// It is nearer to a root cause.
    Deeper,
    /// Its evidence is firmer.
    Firmer,
    /// The other's ranks were waiting in it.
    Victim,
    /// Its source shows more.
    BetterSource,
    /// It befell most of the job.
    Widespread,
}

/// One of a pair explains the other.
#[derive(Clone, Copy)]
enum Edge {
    Forward(Reason),
    Backward(Reason),
}

impl Edge {
    fn from(is_forward: bool, reason: Reason) -> Self {
        if is_forward { Self::Forward(reason) } else { Self::Backward(reason) }
    }
}

/// Sorts the hypotheses, the deepest first, and says what becomes of each.
pub(crate) fn resolve(all: &mut [Hypothesis<'_>]) -> Vec<Disposition> {
    all.sort_by_cached_key(|one| {
        (
            Reverse(one.depth),
            one.evidence_source,
            Reverse(weight(one)),
            Reverse(one.support.confidence()),
            one.kind,
            one.culprits.clone(),
        )
    });
    let mut dispositions = vec![Disposition::Root; all.len()];
    let count = all.len();
    let pairs = || (0..count).flat_map(|first| (first + 1..count).map(move |second| (first, second)));
    for (first, second) in pairs() {
        if dispositions[first] == Disposition::Root
            && dispositions[second] == Disposition::Root
            && are_one(&all[first], &all[second])
        {
            let (leader, follower) = if leads(&all[first], &all[second]) { (first, second) } else { (second, first) };
            merge(all, &mut dispositions, leader, follower);
        }
    }
    for nameless in 0..count {
        if let Some(named) = only_bearer(all, &dispositions, nameless) {
            let culprits = all[named].culprits.clone();
            all[nameless] = Hypothesis { support: Support::Inferred(true), ..all[nameless].clone() }.blaming(culprits);
            merge(all, &mut dispositions, nameless, named);
        }
    }
    let live: Vec<bool> = dispositions.iter().map(|disposition| *disposition == Disposition::Root).collect();
    for (first, second) in pairs().filter(|(first, second)| live[*first] && live[*second]) {
        let (cause, effect, reason) = match edge(&all[first], &all[second]) {
            Some(Edge::Forward(reason)) => (first, second, reason),
            Some(Edge::Backward(reason)) => (second, first, reason),
            None => continue,
        };
        // An edge that would close a circle is left out, so that there is always a root.
        if dispositions[effect] == Disposition::Root && root_of(&dispositions, cause) != effect {
            dispositions[effect] = Disposition::Explained(cause, reason);
        }
    }
    dispositions
}

fn root_of(dispositions: &[Disposition], mut index: usize) -> usize {
    while let Disposition::Merged(next) | Disposition::Explained(next, _) = dispositions[index] {
        index = next;
    }
    index
}

fn stated<'a>(one: &Hypothesis<'a>) -> Option<&'a Event> {
    match one.detail {
        FaultDetail::Failed(event) | FaultDetail::PeerFailed(event) | FaultDetail::Connection { event, .. } => {
            Some(event)
        }
        _ => None,
    }
}

/// How much a failure says of itself, among those that are equally deep.
fn weight(one: &Hypothesis<'_>) -> u8 {
    let Some(event) = stated(one) else { return 2 };
    match event.failure().map(|failure| failure.class) {
        Some(Class::GpuHardware | Class::HostDown) => 4,
        // A peer that has died answers no transfer either.
        Some(Class::IbRetry | Class::IbTransfer) => 0,
        Some(class) if class.is_vague() || class == Class::GpuError => 1,
        Some(_) => 3,
        None if event.end().is_some_and(is_crash) => 1,
        None => 2,
    }
}

fn are_one(first: &Hypothesis<'_>, second: &Hypothesis<'_>) -> bool {
    // Where a rank only reports on others, that it has failed is another matter.
    let are_findings = first.kind.is_some() && second.kind.is_some() && first.depth.min(second.depth) > Depth::Aside;
    let are_two_calls = first.depth == Depth::Disagreement
        && second.depth == first.depth
        && first.evidence_source == second.evidence_source;
    are_findings && !are_two_calls && first.stops_job == second.stops_job && first.overlaps(second)
}

/// Of two hypotheses about one rank, whether the deeper says what happened.
fn leads(deeper: &Hypothesis<'_>, other: &Hypothesis<'_>) -> bool {
    let is_exit = other.depth == Depth::Exit
        && !other.culprits.is_empty()
        && stated(other).is_some_and(|event| event.end().is_some());
    match (deeper.depth, other.depth) {
        // Calls that disagree can crash a rank, but they make none raise an exception.
        (Depth::Failure, Depth::Disagreement) => {
            weight(deeper) > 1
                || stated(deeper).is_some_and(|event| {
                    event
                        .failure()
                        .is_some_and(|failure| matches!(failure.class, Class::Exception | Class::Installation))
                })
        }
        // It was seen alive while the others waited.
        (Depth::Absence, Depth::Exit) if deeper.evidence_source == EvidenceSource::Live => true,
        // The others wait for it because it is gone.
        (Depth::Absence, _) => !is_exit && (other.depth != Depth::Connection || other.culprits.is_empty()),
        _ => true,
    }
}

fn merge(all: &mut [Hypothesis<'_>], dispositions: &mut [Disposition], leader: usize, follower: usize) {
    let (part, whole) = (all[follower].clone(), &mut all[leader]);
    dispositions[follower] = Disposition::Merged(leader);
    if whole.culprits == part.culprits && part.support.confidence() > whole.support.confidence() {
        whole.support = if whole.is_firm() && part.depth < whole.depth { whole.support } else { part.support };
    }
    let has = |role| whole.parties.iter().any(|party| party.role == role);
    let (has_culprit, has_victims) = (has(Role::Culprit) || whole.is_widespread, has(Role::Waiting));
    let is_new = |role| if role == Role::Culprit { !has_culprit } else { role == Role::Waiting && !has_victims };
    whole.parties.extend(part.parties.into_iter().filter(|party| is_new(party.role)));
    (whole.depth, whole.since) = (whole.depth.max(part.depth), whole.since.or(part.since));
    whole.waiting.extend(part.waiting);
    whole.citations.extend(part.citations);
}

/// A message says what happened and not to whom. If as many ranks died, or else are missed, it happened to them.
fn only_bearer(all: &[Hypothesis<'_>], dispositions: &[Disposition], index: usize) -> Option<usize> {
    let (failure, event) = (&all[index], stated(&all[index])?);
    if dispositions[index] != Disposition::Root
        || failure.depth != Depth::Failure
        || !failure.affected.is_empty()
        || failure.is_widespread
    {
        return None;
    }
    let class = event.failure().map(|failure| failure.class);
    let fits = |other: &Hypothesis<'_>| match stated(other).map(Event::end) {
        Some(Some(end)) if class == Some(Class::HostMemory) && event.subject.scope != Scope::Process => is_kill(end),
        _ if event.subject.scope != Scope::Process || other.culprits.len() != failure.count => false,
        Some(Some(end)) if is_kill(end) => class.is_none_or(|class| class == Class::HostMemory),
        Some(Some(end)) => {
            is_crash(end) == (class == Some(Class::Crash)) || class.is_none_or(|class| !class.is_vague())
        }
        Some(None) => false,
        None => matches!(other.detail, FaultDetail::Absent(_)) && other.culprits.len() == 1,
    };
    let mut bearers = (0..all.len()).filter(|other| {
        dispositions[*other] == Disposition::Root && !all[*other].culprits.is_empty() && fits(&all[*other])
    });
    let first = bearers.next()?;
    bearers.all(|other| all[other].depth < all[first].depth).then_some(first)
}

/// The edge between two hypotheses, of which the first is at least as deep, but for what merging did.
fn edge(first: &Hypothesis<'_>, second: &Hypothesis<'_>) -> Option<Edge> {
    if first.depth < second.depth {
        return Some(match edge(second, first)? {
            Edge::Forward(reason) => Edge::Backward(reason),
            Edge::Backward(reason) => Edge::Forward(reason),
        });
    }
    match (first.depth, second.depth) {
        (Depth::Success, _) => (!second.is_firm()
            || (second.since.is_none_or(|since| since.sighting().is_some()) && second.depth <= Depth::Absence))
            .then_some(Edge::Forward(Reason::Firmer)),
        (Depth::Outside, _) => Some(from_outside(first, second)),
        _ if !first.stops_job || !second.stops_job => (first.depth == second.depth
            && first.evidence_source != second.evidence_source
            && first.kind == second.kind)
            .then_some(Edge::Forward(Reason::BetterSource)),
        _ if !first.is_firm()
            && second.is_firm()
            && second.depth >= Depth::Silence
            && second.depth != Depth::Transport =>
        {
            Some(Edge::Backward(Reason::Firmer))
        }
        // An error that names nobody may be that of the process which then exited.
        (Depth::Exit, Depth::Exit) if second.affected.is_empty() && came_before(second, first) => {
            Some(Edge::Backward(Reason::Earlier))
        }
        (Depth::Failure, Depth::Failure) => between_failures(first, second),
        (Depth::Failure, Depth::Disagreement | Depth::Absence) if is_victim(first, second) => {
            Some(Edge::Backward(Reason::Victim))
        }
        (Depth::Disagreement | Depth::Absence, Depth::Disagreement | Depth::Absence) => between_calls(first, second),
        _ => Some(Edge::Forward(Reason::Deeper)),
    }
}

fn came_before(first: &Hypothesis<'_>, second: &Hypothesis<'_>) -> bool {
    first.since.zip(second.since).is_some_and(|(first, second)| order::before(first, second) == Some(true))
}

/// Whether a failure that says little befell only ranks that were waiting in a hang.
fn is_victim(failure: &Hypothesis<'_>, hang: &Hypothesis<'_>) -> bool {
    let waiting = crate::who::distinct(hang.waiting.iter().copied());
    let is_party = failure.affected.iter().all(|who| waiting.binary_search(who).is_ok());
    let is_own = stated(failure).is_some_and(|event| event.subject.scope == Scope::Process);
    weight(failure) == 1
        && is_own
        && hang.is_firm()
        && is_party
        && (hang.depth == Depth::Disagreement || !failure.affected.is_empty())
}

fn between_failures(first: &Hypothesis<'_>, second: &Hypothesis<'_>) -> Option<Edge> {
    let events = first.since.zip(second.since);
    // A launcher or a scheduler reports what happened some time ago.
    let by_clock = events.and_then(|(first, second)| {
        order::before_by_clock(first, second)
            .filter(|is_first| if *is_first { second } else { first }.reporter.is_subject)
    });
    let prefer = |key: fn(&Hypothesis<'_>) -> u8, reason| {
        (key(first) != key(second)).then(|| Edge::from(key(first) > key(second), reason))
    };
    // What names no rank may be another program's, such as one that the batch script ran before.
    let is_named = |one: &Hypothesis<'_>| u8::from(weight(one) > 1 || !one.affected.is_empty());
    (first.is_firm() != second.is_firm())
        .then(|| Edge::from(first.is_firm(), Reason::Firmer))
        .or(prefer(is_named, Reason::Firmer).filter(|_| weight(first).min(weight(second)) > 0))
        .or(by_clock.map(|is_first| Edge::from(is_first, Reason::Earlier)))
        .or(prefer(weight, Reason::Deeper))
        .or(prefer(|one| u8::from(one.is_widespread), Reason::Widespread))
        .or(events
            .and_then(|(first, second)| order::before(first, second))
            .map(|is_first| Edge::from(is_first, Reason::Earlier)))
}

/// Where a more telling source has spoken, another adds only a disagreement of its own. A hang ends logs raggedly and
/// crashes some ranks, so within one source only a dump can show a second fault beside it.
fn between_calls(first: &Hypothesis<'_>, second: &Hypothesis<'_>) -> Option<Edge> {
    if first.evidence_source == second.evidence_source {
        let is_apart = first.evidence_source == EvidenceSource::Calls(Source::Dump)
            && second.is_firm()
            && !second.culprits.iter().any(|who| first.waiting.contains(who));
        return (first.depth != second.depth && !is_apart).then_some(Edge::Forward(Reason::Deeper));
    }
    match (first.depth, second.depth) {
        (Depth::Disagreement, Depth::Disagreement) if first.culprits.is_empty() => Some(Edge::Backward(Reason::Firmer)),
        (Depth::Disagreement, Depth::Disagreement)
            if first.kind != second.kind && second.is_firm() && !second.culprits.is_empty() =>
        {
            None
        }
        (Depth::Disagreement, Depth::Absence) => Some(Edge::Forward(Reason::Deeper)),
        _ => Some(Edge::from(first.evidence_source < second.evidence_source, Reason::BetterSource)),
    }
}

/// An end from outside explains what came after it, and is explained by what came before.
fn from_outside(outside: &Hypothesis<'_>, other: &Hypothesis<'_>) -> Edge {
    let (FaultDetail::Ended { event, silence }, Some(end)) = (&outside.detail, outside.since) else {
        return Edge::Forward(Reason::Deeper);
    };
    let has_own_reason = matches!(event.end(), Some(End::TimeLimit | End::Preemption));
    let Some(since) = other.since else {
        // A job that is ended while it works stops raggedly. People cancel the ones that hang.
        let was_sudden = has_own_reason
            && silence.is_none()
            && other.depth < Depth::Disagreement
            && other.evidence_source == EvidenceSource::Calls(Source::Log);
        return Edge::from(!other.is_firm() || was_sudden, Reason::Firmer);
    };
    let is_reported_late = other.depth == Depth::Failure && !since.reporter.is_subject;
    let is_mere_loss = since.is_lost_peer() || other.depth == Depth::Connection;
    let came_first = match order::before(since, end) {
        _ if other.depth == Depth::Aside => false,
        _ if other.depth != Depth::Symptom && !other.is_firm() && !since.is_time_out() && since.end().is_none() => {
            silence.is_some()
        }
        _ if other.evidence_source == EvidenceSource::Live || is_reported_late || order::began_before(since, end) => {
            true
        }
        // The lines of one moment reach a shared file in any order.
        Some(true) if since.is_lost_peer() && has_own_reason => {
            order::before_by_clock(since, end) == Some(true) || silence.is_some()
        }
        Some(is_before) => is_before,
        None if since.sighting().is_some() => true,
        None => !is_mere_loss && (other.depth > Depth::Connection || since.is_time_out() || !has_own_reason),
    };
    Edge::from(!came_first, Reason::Earlier)
}
