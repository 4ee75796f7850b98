//! Ranks that look idle but timed out in a send or a receive, with nobody else to wait for, wait for each other.

use crate::Kind;
use crate::calls::{CallState, Calls, message_call};
use crate::case::Case;
use crate::fault_detail::{FaultDetail, Party, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::who::{Who, processes};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    case.calls.iter().filter_map(|calls| hypothesis(case, calls)).collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>, calls: &Calls<'_>) -> Option<Hypothesis<'a>> {
    let (graph, states, ranks) = (&calls.graph, &case.states, &calls.roots.waiting_unseen);
    let in_message = |process| states.complaint(process).filter(|event| message_call(event).is_some());
    let complaints: Vec<_> = ranks.iter().copied().map(in_message).collect::<Option<_>>()?;
    let is_silent =
        |process| !matches!(graph.call_states[process], CallState::Waiting(..)) && states.complaint(process).is_none();
    let has_other_suspect =
        !calls.roots.stalled.is_empty() || graph.has_blind_spots || graph.processes().any(is_silent);
    if ranks.len() < 2 || has_other_suspect || complaints.iter().all(|event| event.is_lost_peer()) {
        return None;
    }
    let one = Hypothesis::new(
        Kind::P2pMismatch,
        Depth::Absence,
        Support::Inferred(ranks.len() == 2),
        FaultDetail::Unanswered,
    );
    let mut one = Hypothesis { evidence_source: EvidenceSource::Calls(calls.source()), ..one }
        .since(case.first_complaint)
        .blaming(processes(ranks.iter().copied()));
    let shown = ranks.iter().zip(&complaints).take(2 * POLICY.culprits_apart);
    one.parties.extend(shown.map(|(process, event)| Party::saying(Role::Culprit, vec![Who::Process(*process)], event)));
    let mut one = one.citing(complaints);
    graph.add_victims(states, &mut one, &graph.upstream(ranks, &[]));
    Some(one)
}
