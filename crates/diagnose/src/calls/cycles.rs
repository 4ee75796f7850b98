//! Ranks that wait for one another.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use ranklens_model::{ProcessId, Source};
use rustc_hash::FxHashSet;

use super::graph::{CallState, Graph};
use super::history;
use crate::fault_detail::TieBreak;
use crate::states::States;

/// The most cycles that are kept.
const MOST_CYCLES: usize = 4;

pub(crate) struct Cycle {
    /// Each member with the call that it waits in and the index of that wait.
    pub(crate) members: Vec<(ProcessId, usize, usize)>,
    /// The members that left the common order.
    pub(crate) odd: Vec<ProcessId>,
    pub(crate) tie_break: TieBreak,
}

/// The cycles from which no wait leads to a root. With `needs_departure`, only those in which a rank left its habit.
pub(super) fn find(states: &States<'_>, graph: &Graph<'_>, needs_departure: bool) -> Vec<Cycle> {
    // Processes are the first nodes and waits the rest, which keeps the edges as few as the processes.
    let count = graph.call_states.len();
    let mut edges: Vec<(u32, u32)> = Vec::new();
    for (index, wait) in graph.waits.iter().enumerate() {
        let node = (count + index) as u32;
        edges.extend(wait.waiters.iter().map(|waiter| (waiter.index() as u32, node)));
        edges.extend(wait.awaited().map(|process| (node, process.index() as u32)));
    }
    let has_root = graph.call_states.iter().any(|state| matches!(state, CallState::Idle | CallState::Stuck(_)));
    let network = DiGraph::<(), ()>::from_edges(edges);
    let closed = kosaraju_scc(&network).into_iter().filter(|nodes| nodes.len() > 2).filter_map(|nodes| {
        let inside: FxHashSet<_> = nodes.iter().copied().collect();
        let is_closed = nodes.iter().all(|node| network.neighbors(*node).all(|next| inside.contains(&next)));
        let member = |process: ProcessId| match graph.call_states[process] {
            CallState::Waiting(wait, Some(call)) => Some((process, call, wait)),
            _ => None,
        };
        let processes = nodes.iter().map(|node| node.index()).filter(|index| *index < count).map(ProcessId::new);
        let mut members: Vec<_> = processes.map(member).collect::<Option<_>>()?;
        members.sort_unstable();
        let is_plain = members.iter().all(|(.., wait)| graph.waits[*wait].behind.is_empty());
        // A message does not show whether a rank that waits in one group has issued its call in another. Waits that
        // lead out only to ranks without a record do not undo a cycle in which calls are plainly absent.
        let is_proven = if is_closed {
            is_plain || graph.alignment.source != Source::Message
        } else {
            is_plain && !has_root && graph.has_blind_spots
        };
        is_proven.then_some(members)
    });
    let went_on = |members: &[(ProcessId, usize, usize)]| {
        let ran_on = |&(process, call, _): &(ProcessId, usize, usize)| {
            graph.track(process).is_some_and(|track| history::ran_on(track, call))
        };
        graph.alignment.source == Source::Log && states.complaints.is_empty() && members.iter().take(8).any(ran_on)
    };
    let cycles = closed.filter(|members| !went_on(members)).map(|members| judge(graph, members));
    cycles.filter(|cycle| !needs_departure || cycle.tie_break == TieBreak::History).take(MOST_CYCLES).collect()
}

/// The rank that departs from its own earlier order is the odd one, else one that is alone against a group.
fn judge(graph: &Graph<'_>, members: Vec<(ProcessId, usize, usize)>) -> Cycle {
    let minority = |test: &dyn Fn(ProcessId, usize, usize) -> bool| {
        let odd: Vec<ProcessId> = members
            .iter()
            .filter(|(process, call, wait)| test(*process, *call, *wait))
            .map(|member| member.0)
            .collect();
        (!odd.is_empty() && odd.len() * 2 <= members.len()).then_some(odd)
    };
    let is_sole_absentee = |process: ProcessId| {
        let awaits_it_alone =
            |wait: &usize| graph.waits[*wait].waiters.len() > 1 && graph.waits[*wait].awaited().nth(1).is_none();
        graph.awaited_in[process].iter().any(awaits_it_alone)
    };
    let by_history = minority(&|process, call, _| {
        graph.track(process).is_some_and(|track| history::has_lately_departed(track, call))
    });
    let by_majority = || {
        minority(&|process, _, wait| {
            graph.waits[wait].waiters.len() == 1 && graph.waits[wait].absent.len() > 1 && is_sole_absentee(process)
        })
    };
    let (odd, tie_break) = (by_history.map(|odd| (odd, TieBreak::History)))
        .or_else(|| by_majority().map(|odd| (odd, TieBreak::Majority)))
        .unwrap_or((Vec::new(), TieBreak::Undecided));
    Cycle { members, odd, tie_break }
}
