//! The course of an incident: when progress stopped, what followed, and where each rank was.

use std::mem::discriminant;

use ranklens_model::{End, Event, Scope, Severity, Stage, Time, What};
use rustc_hash::FxHashMap;

use crate::case::Case;
use crate::order;
use crate::states::State;
use crate::who::{Who, distinct};

/// The most moments of a time line.
const MOST_MOMENTS: usize = 24;

/// When progress stopped.
#[derive(Debug, Clone, Copy)]
pub struct Stall {
    /// The time, where clocks show it.
    pub since: Option<Time>,
    /// For how long the ranks then waited, in nanoseconds.
    pub lasted: i64,
}

/// Like events of several ranks.
#[derive(Debug)]
pub struct Moment<'a> {
    /// The earliest of them.
    pub event: &'a Event,
    /// Whom they are about.
    pub members: Vec<Who>,
}

/// Ranks that are at one place in the program.
#[derive(Debug)]
pub struct StackGroup<'a> {
    /// The event with the first one's stack.
    pub event: &'a Event,
    /// The ranks.
    pub members: Vec<Who>,
}

pub(crate) fn stall(case: &Case<'_, '_>) -> Option<Stall> {
    let waits =
        case.states.complaints.iter().copied().filter(|event| event.wait().is_some_and(|wait| wait.lasted.is_some()));
    if let Some(first) = order::earliest(waits) {
        return Some(Stall { since: order::start_of_wait(first), lasted: first.wait()?.lasted? });
    }
    let looks =
        case.states.sightings.iter().flatten().filter_map(|event| Some((event, event.sighting()?.stalled_for?)));
    let (event, lasted) = looks.max_by_key(|(_, lasted)| *lasted).filter(|(_, lasted)| *lasted > 0)?;
    Some(Stall { since: event.when.time.map(|time| time.earlier_by(lasted)), lasted })
}

pub(crate) fn timeline<'a>(case: &Case<'a, '_>) -> Vec<Moment<'a>> {
    let (states, events) = (&case.states, &case.job.events);
    let launch = events.iter().find(|event| event.start().is_some_and(|start| start.stage == Stage::Launch));
    let latest = |test: fn(&What) -> bool| {
        let those = events.iter().filter(move |event| test(&event.what));
        those.reduce(|last, next| if order::before(next, last) == Some(true) { last } else { next })
    };
    let milestones =
        [launch, latest(|what| *what == What::Progress), latest(|what| matches!(what, What::Finished { .. }))];
    let clean_ups =
        events.iter().filter(|event| event.end() == Some(End::CleanUp) && event.subject.scope == Scope::Process);
    let complaints = states.complaints.iter().filter(|event| {
        event
            .subject
            .process
            .is_none_or(|process| states.complaint(process).is_some_and(|first| std::ptr::eq(first, **event)))
    });
    let trouble =
        states.failures.iter().chain(complaints).chain(&states.deaths).chain(&states.ends).copied().chain(clean_ups);
    let is_in_stall = |event: &&Event| event.sighting().is_some_and(|seen| seen.stalled_for > Some(0));
    let looks = states.sightings.iter().flatten().copied().filter(is_in_stall);
    let mut alike: FxHashMap<_, Vec<&Event>> = FxHashMap::default();
    for event in milestones.into_iter().flatten().chain(looks).chain(trouble) {
        let seen = event.sighting().map(|seen| (discriminant(&seen.activity), seen.waits, event.task()));
        let key = (discriminant(&event.what), event.failure().map(|failure| failure.class), event.end(), seen);
        alike.entry(key).or_default().push(event);
    }
    let moment = |events: Vec<&'a Event>| {
        let members = distinct(events.iter().filter_map(|event| event.subject.process).map(Who::Process));
        Some(Moment { event: order::earliest(events)?, members })
    };
    let mut moments: Vec<Moment<'_>> = alike.into_values().filter_map(moment).collect();
    // The order is partial, so they are sorted by how many others are known to come before each.
    let firsts: Vec<&Event> = moments.iter().map(|moment| moment.event).collect();
    let is_look = |event: &Event| event.sighting().is_some();
    moments.sort_by_cached_key(|Moment { event, members }| {
        // Where no clock tells, a process was seen alive before it failed or ended.
        let was_seen = |other: &Event| {
            is_look(other)
                && (event.end().is_some() || event.severity >= Severity::Error)
                && other.subject.process.is_some_and(|process| members.contains(&Who::Process(process)))
        };
        let is_earlier = |other: &&&Event| order::before(other, event).unwrap_or_else(|| was_seen(other));
        (firsts.iter().filter(is_earlier).count(), !is_look(event), event.evidence.text.clone())
    });
    moments.truncate(MOST_MOMENTS);
    moments
}

/// The event that shows where a process was last.
pub(crate) fn last_stack<'a>(case: &Case<'a, '_>, process: ranklens_model::ProcessId) -> Option<&'a Event> {
    let at_end = match case.states.of[process] {
        State::Waiting(event) | State::Failed(event) | State::Ended(event) => Some(event),
        _ => None,
    };
    [at_end, case.states.sightings[process]].into_iter().flatten().find(|event| event.stack.is_some())
}

pub(crate) fn stacks<'a>(case: &Case<'a, '_>) -> Vec<StackGroup<'a>> {
    let (mut groups, mut places) = (Vec::<StackGroup<'_>>::new(), FxHashMap::default());
    for (process, _) in case.job.each_process() {
        let Some(event) = last_stack(case, process) else { continue };
        let place =
            *places.entry((event.stack.as_ref().map(|stack| stack.path()), event.task())).or_insert(groups.len());
        if place == groups.len() {
            groups.push(StackGroup { event, members: Vec::new() });
        }
        groups[place].members.push(Who::Process(process));
    }
    groups.sort_by_key(|group| group.members.len());
    groups
}
