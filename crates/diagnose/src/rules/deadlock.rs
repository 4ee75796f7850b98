//! Ranks wait for one another. The one that left the common order is to blame, and of two that are symmetric, both.

use ranklens_model::State;

use crate::Kind;
use crate::calls::{Calls, Cycle};
use crate::case::Case;
use crate::fault_detail::{Doing, FaultDetail, Party, Role, TieBreak};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::who::{Who, processes};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    case.calls.iter().flat_map(|calls| calls.cycles.iter().map(move |cycle| hypothesis(case, calls, cycle))).collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>, calls: &Calls<'_>, cycle: &Cycle) -> Hypothesis<'a> {
    let graph = &calls.graph;
    let members: Vec<_> = cycle.members.iter().map(|member| member.0).collect();
    let heads = || {
        cycle
            .members
            .iter()
            .filter_map(|&(process, call, wait)| Some((process, graph.track(process)?, call, &graph.waits[wait])))
    };
    let odd = if cycle.odd.is_empty() && members.len() == 2 { &members } else { &cycle.odd };
    let is_exchange =
        members.len() == 2 && heads().all(|(_, track, call, _)| track.signature(call).op.is_point_to_point());
    let stopped_there =
        heads().all(|(_, track, call, _)| track.calls[call].state != State::Issued || call + 1 == track.calls.len());
    let is_plain = cycle.tie_break == TieBreak::History || heads().all(|(.., wait)| !wait.absent.is_empty());
    let kind = if is_exchange { Kind::P2pMismatch } else { Kind::DeadlockCycle };
    let support = Support::Inferred((stopped_there || case.has_complaints()) && is_plain);
    let one = Hypothesis::new(
        kind,
        Depth::Absence,
        support,
        FaultDetail::Deadlock(processes(members.iter().copied()), cycle.tie_break),
    );
    let mut one = Hypothesis { evidence_source: EvidenceSource::Calls(calls.source()), ..one }
        .since(case.first_complaint)
        .blaming(processes(odd.iter().copied()));
    for (process, track, call, wait) in
        heads().filter(|(process, ..)| odd.binary_search(process).is_ok()).take(POLICY.culprits_apart)
    {
        let doing = graph.name_call(process, call).map_or(Doing::InNoCall, |call| Doing::WaitsIn(call, 1));
        let party = Party::new(Role::Culprit, vec![Who::Process(process)], doing, track.site(call));
        one.parties.push(Party { waits_for: processes(wait.awaited()), ..party });
        one.citations.extend(graph.last_exhibit(&case.states, process));
    }
    graph.add_victims(&case.states, &mut one, &graph.upstream(if odd.is_empty() { &members } else { odd }, &[]));
    one
}
