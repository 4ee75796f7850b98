//! Ranks time out in different calls of one group. A lone rank ahead of an agreeing majority is the one that differs.

use ranklens_model::Source;

use crate::Kind;
use crate::calls::{CallState, Calls, Operation, Wait};
use crate::case::Case;
use crate::fault_detail::{Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::Support;
use crate::who::{Who, processes};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    case.calls
        .iter()
        .filter(|calls| calls.source() == Source::Message)
        .filter_map(|calls| hypothesis(case, calls))
        .collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>, calls: &Calls<'_>) -> Option<Hypothesis<'a>> {
    let graph = &calls.graph;
    let mut waits: Vec<&Wait> = graph.open_waits().map(|(_, wait)| wait).take(3).collect();
    waits.sort_by_key(|wait| wait.waiters.len());
    let [unmatched, many] = waits[..] else { return None };
    let (Operation::Call { lane, row }, Operation::Call { lane: other_lane, row: other_row }) =
        (unmatched.operation, many.operation)
    else {
        return None;
    };
    let call_of = |wait: &Wait| match graph.call_states[wait.waiters[0]] {
        CallState::Waiting(_, call) => graph.name_call(wait.waiters[0], call?),
        _ => None,
    };
    let (odd, usual) = (call_of(unmatched)?, call_of(many)?);
    if lane != other_lane
        || row < other_row
        || unmatched.waiters.len() > 1
        || many.waiters.len() < 2
        || !many.absent.is_empty()
    {
        return None;
    }
    // A rank can finish a call that its peers do not, where a link fails in the middle of it.
    let support = Support::Inferred(odd.number? > usual.number? + 1 && case.quiet_ranks().is_empty());
    let (odd, usual, others) =
        (Doing::WaitsIn(odd, 1), Doing::WaitsIn(usual, 1), processes(many.waiters.iter().copied()));
    let detail = FaultDetail::OtherCall { odd: odd.clone(), usual: usual.clone(), others: others.clone() };
    let one = Hypothesis::new(Kind::OpMismatch, Depth::Absence, support, detail).since(case.first_complaint);
    let mut one =
        Hypothesis { evidence_source: EvidenceSource::Calls(Source::Message), waiting: others.clone(), ..one }
            .blaming([Who::Process(unmatched.waiters[0])]);
    one.parties = vec![
        Party::new(Role::Culprit, one.culprits.clone(), odd, None),
        Party::new(Role::Waiting, others, usual, None),
    ];
    one.citations
        .extend([unmatched, many].into_iter().filter_map(|wait| graph.last_exhibit(&case.states, wait.waiters[0])));
    Some(one)
}
