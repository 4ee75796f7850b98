//! What keeps the best explanation from being a firm accusation. It is asked after the causes are settled, because a
//! doubt about the culprit is no argument for another cause.

use ranklens_model::{Activity, Class, Event, Source};

use crate::case::Case;
use crate::fault_detail::{Absence, FaultDetail};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::POLICY;

pub(crate) fn may_be_innocent(case: &Case<'_, '_>, one: &Hypothesis<'_>) -> bool {
    // Without any report of an exit, the output may have been cut just before another rank's lines.
    let may_be_cut = || !case.job.events.iter().any(|event| event.end().is_some());
    let sightings = || one.culprits.iter().map(|who| case.sighting(*who));
    match one.detail {
        _ if one.culprits.is_empty() => false,
        FaultDetail::Absent(_)
            if one.depth <= Depth::Absence && sightings().all(|seen| seen.is_some_and(may_be_late)) =>
        {
            true
        }
        // A mismatch ends a job at once, and catches each rank somewhere else.
        FaultDetail::Absent(_) if case.states.has_stated_mismatch && !case.states.has_timed_out => true,
        FaultDetail::Absent(Absence::Silent | Absence::Vanished) if one.depth == Depth::Silence => {
            let is_only_in_output =
                case.calls.iter().all(|calls| calls.source() != Source::Dump) && sightings().all(|seen| seen.is_none());
            is_only_in_output && case.states.complaints.len() < POLICY.complaints_without_an_end && may_be_cut()
        }
        // The other ranks may all have raised the same.
        FaultDetail::Failed(event) => {
            event.failure().is_some_and(|failure| failure.class == Class::Exception)
                && one.waiting.is_empty()
                && !case.states.has_broken
                && may_be_cut()
        }
        _ => false,
    }
}

/// Whether a look shows that a rank works, or has not been idle for as long as the user allows.
fn may_be_late(event: &Event) -> bool {
    event.sighting().is_some_and(|seen| match seen.activity {
        Activity::Working | Activity::Advancing => true,
        Activity::Idle => seen.idle_for.zip(seen.patience).is_some_and(|(idle, patience)| idle < patience),
        _ => false,
    })
}
