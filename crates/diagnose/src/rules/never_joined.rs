//! Ranks left no record of a start-up that the others began, or not everyone came to a rendezvous.

use crate::Kind;
use crate::calls::Operation;
use crate::case::Case;
use crate::fault_detail::{Absence, Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, Hypothesis};
use crate::order;
use crate::policy::Support;
use crate::who::Who;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let time_outs =
        || case.states.complaints.iter().copied().filter(|event| event.wait().is_some_and(|wait| wait.is_start_up));
    let counted = time_outs().find(|event| event.wait().is_some_and(|wait| wait.joined.is_some()));
    let (first, joined) = (order::earliest(time_outs()), counted.and_then(|event| event.wait()?.joined));
    let mut culprits = lacking(case);
    if culprits.is_empty() && first.is_some() {
        let quiet = case.quiet_ranks();
        let named = case.states.complaints.iter().filter(|event| event.subject.process.is_some());
        let is_accounted_for = match joined {
            Some((came, expected)) => {
                expected.saturating_sub(came) as usize == quiet.len() && case.job.world_size == Some(expected)
            }
            None => quiet.len() == 1 && named.count() > 1 && time_outs().all(|event| event.subject.process.is_some()),
        };
        culprits = if is_accounted_for { quiet } else { Vec::new() };
    }
    let (depth, detail) = match (culprits.is_empty(), first) {
        (true, None) => return Vec::new(),
        (true, Some(_)) => (Depth::Transport, FaultDetail::StartUpTimedOut(joined)),
        (false, _) => (Depth::Suspicion, FaultDetail::Absent(Absence::NeverJoined)),
    };
    let one = Hypothesis::new(Kind::MissingRank, depth, Support::Inferred(case.has_complaints()), detail);
    let mut one = one.since(first.or(case.first_complaint)).citing(counted.or(first)).blaming(culprits);
    if !one.culprits.is_empty() {
        one.parties.push(Party::new(Role::Culprit, one.culprits.clone(), Doing::NoError, None));
    }
    case.add_waiters(&mut one);
    vec![one]
}

/// The members that a start-up lacks, if they are few. Otherwise the input more likely lacks their files.
fn lacking(case: &Case<'_, '_>) -> Vec<Who> {
    let waits = case.calls.iter().flat_map(|calls| calls.graph.open_waits()).map(|(_, wait)| wait);
    let lacking = waits.filter(|wait| {
        let are_few = wait.unknown.len() == 1 || wait.unknown.len() < wait.waiters.len();
        matches!(wait.operation, Operation::StartUp { .. })
            && are_few
            && !wait.unknown.iter().any(|who| case.is_damaged(*who))
    });
    lacking.flat_map(|wait| wait.unknown.iter().copied()).filter(|who| case.complaint(*who).is_none()).collect()
}
