//! Every rank's stack shows it in a collective, and a minority is in another one than the rest.

use ranklens_model::{Activity, Event, Task};

use crate::Kind;
use crate::case::Case;
use crate::course;
use crate::fault_detail::{Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let groups = course::stacks(case);
    let [odd, usual] = &groups[..] else { return Vec::new() };
    let waits = |event: &Event| {
        let is_still = event.sighting().is_none_or(|seen| {
            seen.waits != Some(false) && !matches!(seen.activity, Activity::Working | Activity::Advancing)
        });
        is_still
            && event.end().is_none()
            && event.failure().is_none()
            && matches!(event.task(), Some(Task::Collective(_) | Task::Backward))
    };
    // Ranks wait in different groups for one that is absent, so all must be accounted for.
    let is_whole = Some((odd.members.len() + usual.members.len()) as u32) >= case.job.world_size;
    if !is_whole || !waits(odd.event) || !waits(usual.event) || odd.members.len() == usual.members.len() {
        return Vec::new();
    }
    // Ranks that only lost a peer were wherever that found them.
    let support = Support::Inferred(odd.event.task() != usual.event.task() && !usual.event.is_lost_peer());
    let detail = FaultDetail::OtherCall {
        odd: Doing::Logged(odd.event),
        usual: Doing::Logged(usual.event),
        others: usual.members.clone(),
    };
    let mut one = Hypothesis::new(Kind::OpMismatch, Depth::Silence, support, detail)
        .since(case.first_complaint.or(Some(odd.event)))
        .blaming(odd.members.clone());
    one.parties = vec![
        Party::saying(Role::Culprit, odd.members.clone(), odd.event),
        Party::saying(Role::Waiting, usual.members.clone(), usual.event),
    ];
    one.waiting = usual.members.clone();
    vec![one.citing([odd.event, usual.event])]
}
