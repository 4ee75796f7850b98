//! The library returned an error that has no kind of its own. Victims get such errors too, so it blames nobody.

use ranklens_model::{Afterwards, Class, Event, ProcessId, Severity, Source};
use rustc_hash::FxHashSet;

use super::group;
use crate::Kind;
use crate::case::{Case, of_class};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let printed = case.failures(&[Class::Library]);
    let (trails, warnings) = last_words(case);
    let is_socket_s = warnings.is_empty()
        && trails.first().and_then(|trail| trail.failure()).is_some_and(|trail| trail.class == Class::SocketErrorTrail);
    let (kind, events) = match (&printed[..], &trails[..]) {
        ([], []) => return Vec::new(),
        ([], _) if is_socket_s => (Kind::ConnectFailed, &trails),
        ([], _) if warnings.is_empty() => (Kind::LibraryError, &trails),
        ([], _) => (Kind::LibraryError, &warnings),
        _ => (Kind::LibraryError, &printed),
    };
    let support = Support::Inferred(!printed.is_empty());
    let hypothesis = |one: Hypothesis<'a>| {
        let is_fatal = events.iter().any(|event| event.severity == Severity::Fatal) || case.states.has_broken;
        Hypothesis { support: if is_fatal { support } else { Support::Circumstantial }, is_widespread: false, ..one }
            .citing(warnings.iter().chain(&trails).copied())
    };
    group::of(case, kind, Depth::Exit, events).map(hypothesis).into_iter().collect()
}

/// Healthy jobs pass error codes around too. One counts only if it ended a process's start-up, or followed a warning
/// that nothing came after. Returns those, and such warnings.
fn last_words<'a>(case: &Case<'a, '_>) -> (Vec<&'a Event>, Vec<&'a Event>) {
    let last = |classes: &[Class]| {
        Vec::from_iter(
            of_class(&case.states.hints, classes).into_iter().filter(|event| event.afterwards == Afterwards::Nothing),
        )
    };
    let (trails, warnings) =
        (last(&[Class::ErrorTrail, Class::SocketErrorTrail]), last(&[Class::LibraryWarning, Class::StrayConnection]));
    let warned: FxHashSet<_> = warnings.iter().filter_map(|event| event.subject.process).collect();
    let is_excuse = |event: &&Event| {
        event.afterwards == Afterwards::Nothing
            && (event.is_lost_peer() || (event.severity == Severity::Notice && event.failure().is_some()))
    };
    let excused: FxHashSet<_> =
        case.job.events.iter().filter(is_excuse).filter_map(|event| event.subject.process).collect();
    let is_starting = |process: ProcessId| {
        case.job.processes[process]
            .track(Source::Log)
            .is_some_and(|track| track.handles.last().is_none_or(|handle| !handle.ready))
    };
    let counts =
        |process: ProcessId| !excused.contains(&process) && (warned.contains(&process) || is_starting(process));
    (trails.into_iter().filter(|trail| trail.subject.process.is_some_and(counts)).collect(), warnings)
}
