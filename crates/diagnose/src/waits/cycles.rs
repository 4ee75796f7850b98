//! Ranks that wait for one another.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use ranklens_model::{Source, State};
use rustc_hash::FxHashSet;

use super::graph::{Graph, Stand};
use crate::Kind;
use crate::case::Case;
use crate::history;
use crate::verdict::{
    Confidence, Draft, Party, Role, Who, agreeing, capitalised, introduce, name, processes, ranks_of,
};

/// The most cycles that are reported.
const MOST_CYCLES: usize = 4;

/// The cycles from which no wait leads to a rank that is to blame. With `needs_departure`, only those in which a rank has left its habit.
pub(super) fn find<'a>(case: &Case<'a>, graph: &Graph<'a>, needs_departure: bool) -> Vec<Draft> {
    // Processes are the first nodes and waits the rest, which keeps the edges as few as the processes.
    let count = graph.stands.len();
    let mut edges: Vec<(u32, u32)> = Vec::new();
    for (index, wait) in graph.waits.iter().enumerate() {
        let node = (count + index) as u32;
        edges.extend(wait.waiters.iter().map(|waiter| (*waiter as u32, node)));
        edges.extend(wait.awaited().map(|process| (node, process as u32)));
    }
    let has_root = (0..count).any(|process| matches!(graph.stands[process], Stand::Idle | Stand::Stuck(_)));
    let network = DiGraph::<(), ()>::from_edges(edges);
    let closed = kosaraju_scc(&network).into_iter().filter(|nodes| nodes.len() > 2).filter_map(|nodes| {
        let inside: FxHashSet<_> = nodes.iter().copied().collect();
        let is_closed = nodes.iter().all(|node| network.neighbors(*node).all(|next| inside.contains(&next)));
        let mut members: Vec<usize> = nodes.iter().map(|node| node.index()).filter(|index| *index < count).collect();
        members.sort_unstable();
        // Waits that lead out only to ranks without a record do not undo a cycle in which calls are plainly absent.
        let is_plain = || members.iter().all(|member| matches!(graph.stands[*member], Stand::Waiting(wait, _) if graph.waits[wait].behind.is_empty()));
        (is_closed || (!has_root && graph.has_blind_spots() && is_plain())).then_some(members)
    });
    closed.filter_map(|members| draft(case, graph, &members, needs_departure)).take(MOST_CYCLES).collect()
}

fn draft<'a>(case: &Case<'a>, graph: &Graph<'a>, members: &[usize], needs_departure: bool) -> Option<Draft> {
    let job = graph.job;
    let head = |process: usize| {
        if let Stand::Waiting(wait, call) = graph.stands[process] {
            Some((graph.track(process)?, call?, &graph.waits[wait]))
        } else {
            None
        }
    };
    let heads: Vec<_> = members.iter().map(|member| head(*member)).collect::<Option<_>>()?;
    let is_log = graph.alignment.source == Source::Log;
    // A message does not show whether a rank that waits in one group has issued its call in another.
    let is_proven =
        graph.alignment.source != Source::Message || heads.iter().all(|(_, _, wait)| wait.behind.is_empty());
    if !is_proven
        || (is_log
            && !case.has_complaints
            && heads.iter().take(8).any(|(track, call, _)| history::ran_on(track, *call)))
    {
        return None;
    }
    let is_minority = |odd: &Vec<usize>| !odd.is_empty() && odd.len() * 2 <= members.len();
    let pick = |test: &dyn Fn(usize) -> bool| {
        Some((0..members.len()).filter(|index| test(*index)).map(|index| members[index]).collect()).filter(is_minority)
    };
    let by_history = pick(&|index| history::has_lately_departed(heads[index].0, heads[index].1));
    let is_sole_absentee = |index: usize| {
        graph.awaited_in[members[index]]
            .iter()
            .any(|wait| graph.waits[*wait].waiters.len() > 1 && graph.waits[*wait].awaited().count() == 1)
    };
    let by_majority = || {
        pick(&|index| heads[index].2.waiters.len() == 1 && heads[index].2.absent.len() > 1 && is_sole_absentee(index))
    };
    let is_decided = by_history.is_some();
    if needs_departure && !is_decided {
        return None;
    }
    let odd = by_history.or_else(by_majority).or((members.len() == 2).then(|| members.to_vec())).unwrap_or_default();

    let culprits = processes(odd.iter().copied());
    let is_exchange =
        members.len() == 2 && heads.iter().all(|(track, call, _)| track.signature(*call).op.is_point_to_point());
    let stopped_there =
        heads.iter().all(|(track, call, _)| track.calls[*call].state != State::Issued || call + 1 == track.calls.len());
    let confidence = Confidence::likely_if(
        (stopped_there || case.has_complaints)
            && (is_decided || heads.iter().all(|(_, _, wait)| !wait.absent.is_empty())),
    );
    let all = name(job, &processes(members.iter().copied()));
    let summary = match odd.len() {
        0 => format!("{} wait for one another, and nothing shows which left the common order.", capitalised(&all)),
        count if count == members.len() => {
            format!("{} wait for each other, and nothing shows which is out of order.", introduce(job, &culprits))
        }
        _ => {
            let order = if is_decided {
                agreeing(&odd, "the order of its earlier steps", "the order of their earlier steps")
            } else {
                "the order of the others"
            };
            format!(
                "{} left {order} by skipping or moving a call, and {all} now wait for one another.",
                introduce(job, &culprits)
            )
        }
    };
    let mut draft =
        Draft::new(if is_exchange { Kind::P2pMismatch } else { Kind::DeadlockCycle }, confidence, culprits, summary);
    for &process in odd.iter().take(MOST_CYCLES) {
        let (track, call, wait) = head(process)?;
        let awaited = processes(wait.awaited());
        let doing = format!("waits for {} in {}", name(job, &awaited), graph.describe_call(process, call));
        let party = Party::new(job, Role::Culprit, &[Who::Process(process)], doing, track.site(call));
        draft.parties.push(Party { waits_for: ranks_of(job, &awaited), ..party });
        draft.evidence.extend(graph.evidence_of(process));
    }
    graph.add_victims(case, &mut draft, &graph.upstream(if odd.is_empty() { members } else { &odd }, &[]));
    Some(draft)
}
