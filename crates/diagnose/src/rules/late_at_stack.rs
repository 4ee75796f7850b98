//! Stacks or looks show some ranks waiting in a call, and others elsewhere.

use ranklens_model::{Activity, Event, ProcessId};
use rustc_hash::FxHashMap;

use crate::Kind;
use crate::case::Case;
use crate::fault_detail::{Absence, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::order;
use crate::policy::{POLICY, Support};
use crate::states::State;
use crate::who::Who;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    hypothesis(case).into_iter().collect()
}

fn activity(event: &Event) -> Activity {
    event.sighting().map_or(Activity::Unknown, |seen| seen.activity)
}

fn hypothesis<'a>(case: &Case<'a, '_>) -> Option<Hypothesis<'a>> {
    let states = &case.states;
    let (mut waiting, mut late) = (0, Vec::<(ProcessId, &Event)>::new());
    for (process, _) in case.job.each_process() {
        match (states.of[process], states.sightings[process]) {
            (State::Running, _) => return None,
            (State::Waiting(_), _) => waiting += 1,
            (State::Failed(_) | State::Finished, _) | (_, None) => {}
            _ if states.is_seen_waiting(process) => waiting += 1,
            (_, Some(seen)) if seen.stack.is_some() || matches!(activity(seen), Activity::Idle | Activity::Working) => {
                late.push((process, seen))
            }
            _ => {}
        }
    }
    let is_live = late.iter().all(|(_, seen)| activity(seen) != Activity::Unknown);
    let mut is_plain = waiting > 0;
    if !is_live && late.len() > waiting {
        // On NCCL a rank waits for its GPU at whatever line first needs a result, and most do so at the same one.
        let path = |seen: &Event| seen.stack.as_ref().filter(|stack| stack.task.is_none()).map(|stack| stack.path());
        let mut counts = FxHashMap::<_, usize>::default();
        late.iter().filter_map(|(_, seen)| path(seen)).for_each(|path| *counts.entry(path).or_default() += 1);
        let (common, count) =
            counts.into_iter().max_by_key(|(path, count)| (*count, *path)).filter(|(_, count)| *count > 1)?;
        late.retain(|(_, seen)| path(seen) != Some(common));
        (waiting, is_plain) = (waiting + count, late.iter().all(|(_, seen)| seen.task().is_some()));
    }
    if late.is_empty() || waiting == 0 || (!is_live && late.len() > waiting) {
        return None;
    }
    // Where some of the late ranks work, the trouble is with those that do not.
    if late.iter().any(|(_, seen)| activity(seen) == Activity::Idle) {
        late.retain(|(_, seen)| activity(seen) == Activity::Idle);
    }
    let is_few = !POLICY.is_most(late.len(), late.len() + waiting);
    let one = Hypothesis::new(
        Kind::StalledRank,
        Depth::Absence,
        Support::Inferred(is_plain && is_few),
        FaultDetail::Absent(Absence::Stalled),
    );
    let first_stack = order::earliest(late.iter().map(|(_, seen)| *seen)).filter(|_| !is_live);
    let one =
        Hypothesis { evidence_source: if is_live { EvidenceSource::Live } else { EvidenceSource::Output }, ..one }
            .since(case.first_complaint.or(first_stack));
    let mut one =
        one.citing(late.iter().map(|(_, seen)| *seen)).blaming(late.iter().map(|(process, _)| Who::Process(*process)));
    let mut places = FxHashMap::default();
    for (process, seen) in late {
        let place = *places.entry(seen.stack.as_ref().map(|stack| stack.path())).or_insert(one.parties.len());
        if place == one.parties.len() {
            one.parties.push(Party::saying(Role::Culprit, Vec::new(), seen));
        }
        one.parties[place].members.push(Who::Process(process));
    }
    Some(one)
}
