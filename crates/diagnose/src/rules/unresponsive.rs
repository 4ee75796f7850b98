//! An observer found a few ranks stopped, not answering, or behind the others and waiting nowhere.

use ranklens_model::{Activity, Event, ProcessId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Kind;
use crate::case::Case;
use crate::fault_detail::{Absence, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::who::Who;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let looks = || {
        case.job
            .events
            .iter()
            .filter(|event| !event.reporter.is_subject)
            .filter_map(|event| Some((event.subject.process?, event, event.sighting()?)))
    };
    // One report lists a rank once for each of its communicators, and only the last of several looks holds.
    let is_current = |process: ProcessId, event: &Event| {
        event.when.time.is_none()
            || case.states.sightings[process].is_some_and(|last| last.when.time == event.when.time)
    };
    let those = |wanted: Activity| {
        Vec::from_iter(
            looks()
                .filter(|(process, event, seen)| seen.activity == wanted && is_current(*process, event))
                .map(|(_, event, _)| event),
        )
    };
    let waiting: FxHashSet<ProcessId> =
        looks().filter(|(.., seen)| seen.waits == Some(true)).map(|(process, ..)| process).collect();
    let (mut behind, mut reports) = (Vec::new(), FxHashMap::<_, FxHashSet<u64>>::default());
    for (process, event, seen) in looks().filter(|(process, ..)| !waiting.contains(process)) {
        if let Activity::Behind(count) = seen.activity {
            behind.push(event);
            reports.entry((process, count)).or_default().insert(event.when.stream);
        }
    }
    // In a busy job some rank is always a call behind. The same lag in two reports is a stall.
    let has_stayed = reports.values().all(|streams| streams.len() > 1);
    let kinds = [
        (those(Activity::Stopped), Support::Stated(true)),
        (those(Activity::Unresponsive), Support::Inferred(true)),
        (behind, Support::Inferred(has_stayed)),
    ];
    kinds
        .into_iter()
        .find(|(events, _)| !events.is_empty())
        .and_then(|(events, support)| hypothesis(case, &events, support))
        .into_iter()
        .collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>, events: &[&'a Event], support: Support) -> Option<Hypothesis<'a>> {
    let culprits = events.iter().filter_map(|event| event.subject.process).map(Who::Process);
    let one = Hypothesis::new(Kind::StalledRank, Depth::Absence, support, FaultDetail::Absent(Absence::Stalled));
    let mut one =
        Hypothesis { evidence_source: EvidenceSource::Live, ..one }.citing(events.iter().copied()).blaming(culprits);
    one.parties.push(Party::saying(Role::Culprit, one.culprits.clone(), events[0]));
    // A job that is suspended has all its ranks stopped.
    (!POLICY.is_most(one.culprits.len(), case.job.world_size.unwrap_or(0) as usize)).then_some(one)
}
