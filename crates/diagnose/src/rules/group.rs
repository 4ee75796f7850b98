//! Like failures of several processes as one hypothesis. Several rules build on this.

use ranklens_model::{End, Event, Names, Scope, Severity};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Kind;
use crate::case::Case;
use crate::fault_detail::{FaultDetail, Party, Role};
use crate::hypothesis::{Depth, Hypothesis};
use crate::order;
use crate::policy::{POLICY, Support};
use crate::who::{Who, distinct};

/// A hypothesis that befell the subjects of `events`, and blames nobody yet. `None` without any event.
pub(super) fn of<'a>(case: &Case<'a, '_>, kind: Kind, depth: Depth, events: &[&'a Event]) -> Option<Hypothesis<'a>> {
    let named = || events.iter().copied().filter(|event| event.subject.process.is_some());
    let (since, affected) =
        (order::earliest(events.iter().copied())?, distinct(named().filter_map(|event| event.subject.process)));
    let first = most_telling(events)?;
    let is_stated = first.subject.process.is_some() && !first.subject.is_rank_assumed;
    let is_fatal = events.iter().any(|event| event.severity == Severity::Fatal);
    let support = match (is_fatal, case.states.has_broken) {
        (true, has_broken) => Support::Stated(has_broken && is_stated),
        (false, has_broken) => Support::Inferred(has_broken),
    };
    let count = affected.len().max(count_unnamed(events, !affected.is_empty()));
    let hypothesis = Hypothesis {
        affected: affected.into_iter().map(Who::Process).collect(),
        count,
        is_widespread: POLICY.is_most(count, size(case)),
        ..Hypothesis::new(kind, depth, support, FaultDetail::Failed(first))
    };
    Some(hypothesis.since(Some(since)).citing([first].into_iter().chain(events.iter().copied())))
}

/// Blames those whom a failure befell, unless they are most of the job.
pub(super) fn blame<'a>(case: &Case<'a, '_>, mut hypothesis: Hypothesis<'a>, events: &[&'a Event]) -> Hypothesis<'a> {
    let FaultDetail::Failed(first) = hypothesis.detail else { return hypothesis };
    let role = if hypothesis.is_widespread { Role::Involved } else { Role::Culprit };
    // A crash's stack can come with no name, and the name with no stack.
    let site = [first].iter().chain(events).find_map(|event| event.stack.as_ref()?.site());
    if !hypothesis.affected.is_empty() || site.is_some() {
        hypothesis.parties.push(Party { site, ..Party::saying(role, hypothesis.affected.clone(), first) });
    }
    if hypothesis.is_widespread {
        return hypothesis;
    }
    let unnamed: Vec<&Event> = events.iter().copied().filter(|event| event.subject.process.is_none()).collect();
    hypothesis.hosts = if hypothesis.affected.is_empty() { case.hosts_of(&unnamed) } else { Vec::new() };
    let culprits = hypothesis.affected.clone();
    hypothesis.blaming(culprits)
}

/// The event to quote: the earliest of those that name their process, in the words that most of them have.
fn most_telling<'a>(events: &[&'a Event]) -> Option<&'a Event> {
    let mut votes: FxHashMap<String, u32> = FxHashMap::default();
    events.iter().for_each(|event| *votes.entry(shape(event)).or_default() += 1);
    let worth = |event: &Event| (event.subject.process.is_some(), votes[&shape(event)], event.stack.is_some());
    let best = events.iter().map(|event| worth(event)).max()?;
    order::earliest(events.iter().copied().filter(|event| worth(event) == best))
}

/// The start of a failure's words without their numbers, which the ranks that fail alike have in common.
pub(super) fn shape(event: &Event) -> String {
    let words = event.failure().map_or("", |failure| &failure.words);
    words.chars().filter(|letter| !letter.is_ascii_digit()).take(64).collect()
}

/// How many processes without a rank some events are about. One process can print its error twice, and into two files.
fn count_unnamed(events: &[&Event], has_named: bool) -> usize {
    let unnamed =
        events.iter().filter(|event| event.subject.process.is_none() && event.subject.scope == Scope::Process);
    let (mut known, mut copies) = (FxHashSet::default(), FxHashMap::<_, usize>::default());
    let mut paths = FxHashMap::<_, usize>::default();
    // Only the first line of a C++ message has its rank's tag, so beside tagged ones only tracebacks count.
    for event in unnamed.filter(|event| !has_named || event.stack.is_some()) {
        let Names { pid, local_rank, device, position, host, task, .. } = &event.subject.names;
        if pid.is_some() || local_rank.is_some() || (!event.reporter.is_subject && device.is_some()) {
            known.insert((host, task, pid.or(*local_rank).or(*device), position));
        } else if event.reporter.is_subject {
            let form = if event.stack.is_some() { String::new() } else { shape(event) };
            *copies.entry((event.when.stream, event.severity, form)).or_default() += event.repeats as usize;
            // A copy that was logged on the way up has fewer frames.
            if let Some(stack) = &event.stack {
                *paths.entry((event.when.stream, stack.path(), stack.frames.len())).or_default() += 1;
            }
        }
    }
    copies.into_values().chain(paths.into_values()).chain([known.len()]).max().unwrap_or(0)
}

/// The number of ranks against which a failure is counted. One host's log shows only that host's.
fn size(case: &Case<'_, '_>) -> usize {
    let job = case.job;
    if job.world_size_stated || case.has_complaints() {
        return job.world_size.unwrap_or(0) as usize;
    }
    let ended = job.events.iter().filter(|event| {
        matches!(event.end(), Some(End::CleanUp | End::Exit(_))) && event.subject.scope == Scope::Process
    });
    let names: FxHashSet<_> =
        ended.map(|event| &event.subject.names).filter_map(|names| names.pid.or(names.task)).collect();
    let highest = job.processes.iter().filter_map(|process| process.rank).max().map_or(0, |rank| rank.index() + 1);
    names.len().max(job.processes.len()).max(if names.is_empty() { highest } else { 0 })
}
