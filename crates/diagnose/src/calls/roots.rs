//! The ranks that others wait for and that wait for nobody.

use std::sync::Arc;

use ranklens_align::{Cell, Column, Lane};
use ranklens_model::{Event, ProcessId, Source, State, Task};
use rustc_hash::FxHashMap;

use super::graph::{CallState, Graph, Operation};
use super::history;
use crate::policy::POLICY;
use crate::states::States;

pub(crate) struct Roots {
    /// Those with which the trouble began.
    pub(crate) stalled: Vec<ProcessId>,
    /// Whether they are most of the job, so that its records were more likely written at different moments.
    pub(crate) are_most: bool,
    /// Those that look idle, and were themselves waiting in something that their tracks do not show.
    pub(crate) waiting_unseen: Vec<ProcessId>,
    /// Those whose peers went on as if they had come: their records are short, and they did not stop.
    pub(crate) cut_short: Vec<ProcessId>,
    /// Those that stopped too, but whose next call is not one that others wait in.
    pub(crate) bystanders: Vec<ProcessId>,
}

pub(super) fn find(states: &States<'_>, graph: &Graph<'_>) -> Roots {
    let is_root = |process: &ProcessId| match graph.call_states[*process] {
        CallState::Stuck(_) => true,
        CallState::Idle => !graph.awaited_in[*process].is_empty(),
        _ => false,
    };
    let (waiting_unseen, roots): (Vec<_>, Vec<_>) = (graph.processes().filter(is_root)).partition(|&process| {
        graph.call_states[process] == CallState::Idle && was_waiting_unseen(states, graph, process)
    });
    let (cut_short, roots) = cut_logs(states, graph, roots);
    // Ranks that are not due are blamed only if nobody else can be.
    let mut verdicts = FxHashMap::default();
    let (due, others): (Vec<_>, Vec<_>) = roots.into_iter().partition(|root| is_due(graph, *root, &mut verdicts));
    let (stalled, bystanders) = if due.is_empty() && !graph.has_blind_spots { (others, due) } else { (due, others) };
    let seen = graph.call_states.iter().filter(|state| **state != CallState::Unknown).count();
    Roots { are_most: POLICY.is_most(stalled.len(), seen), stalled, waiting_unseen, cut_short, bystanders }
}

/// A rank that merely finds its peers gone may be the one that came too late, unless a mismatch ended them.
fn was_waiting_unseen(states: &States<'_>, graph: &Graph<'_>, process: ProcessId) -> bool {
    let Some(track) = graph.track(process) else { return false };
    let Some(complaint) = states.complaint(process) else {
        return match states.sightings[process] {
            Some(seen) if seen.stack.is_some() => track.gaps.point_to_point && states.is_seen_waiting(process),
            _ => track.gaps.point_to_point && states.complaints.is_empty() && graph.has_blind_spots,
        };
    };
    let may_have_failed_in_last_call = || {
        let last = track.calls.len().checked_sub(1).filter(|last| track.calls[*last].state != State::Completed);
        let cell_index = last.and_then(|last| graph.alignment.locate(graph.job, process, last));
        cell_index
            .map(|cell_index| (&graph.alignment.lanes[cell_index.lane], cell_index.row))
            .is_some_and(|(lane, row)| lane.columns.len() + lane.unseen > 1 && graph.nobody_went_beyond(lane, row))
    };
    !complaint.is_lost_peer()
        || (states.has_stated_mismatch && !states.has_timed_out)
        || track.source != Source::Dump
        || message_call(complaint).is_some()
        || may_have_failed_in_last_call()
}

/// The send or receive that a rank was in.
pub(crate) fn message_call(event: &Event) -> Option<&Arc<str>> {
    if let Some(Task::Message(name)) = event.task() { Some(name) } else { None }
}

/// The roots whose records are merely short, and the rest.
fn cut_logs(states: &States<'_>, graph: &Graph<'_>, roots: Vec<ProcessId>) -> (Vec<ProcessId>, Vec<ProcessId>) {
    let went_on = |lane: &Lane, row: usize| {
        lane.calls(row).take(4).any(|(member, call)| {
            let track = graph.job.track(member);
            match track.calls[call].state {
                State::Issued => states.complaints.is_empty() && history::ran_on(track, call),
                State::Completed => track.signature(call).op.needs_everyone(),
                State::Retired => track.signature(call).op.needs_everyone() && call + 2 < track.calls.len(),
                State::Pending => false,
            }
        })
    };
    let (mut verdicts, mut columns) =
        (FxHashMap::default(), FxHashMap::<usize, FxHashMap<ProcessId, usize>>::default());
    roots.into_iter().partition(|root| {
        graph.awaited_in[*root].iter().any(|wait| {
            let Operation::Call { lane: index, .. } = graph.waits[*wait].operation else { return false };
            let lane = &graph.alignment.lanes[index];
            let by_process =
                || lane.columns.iter().enumerate().map(|(index, column)| (column.member.process, index)).collect();
            let lacked = columns.entry(index).or_insert_with(by_process).get(root).and_then(|&column| {
                (lane.columns[column].end()..lane.rows).find(|row| lane.cell(*row, column) == Cell::NotReached)
            });
            lacked.is_some_and(|row| *verdicts.entry((index, row)).or_insert_with(|| went_on(lane, row)))
        })
    })
}

/// Where sends and receives are not recorded, a rank that waits in one looks idle. The trouble began with a rank that
/// is due: by its own history its next call is one that others wait in, and it did not stop along with its whole group.
/// `verdicts` remembers, for each last operation, whether all its parties stopped there.
pub(crate) fn is_due(graph: &Graph<'_>, root: ProcessId, verdicts: &mut FxHashMap<(usize, usize), bool>) -> bool {
    let Some(track) =
        graph.track(root).filter(|track| track.calls.last().is_some_and(|call| call.state == State::Retired))
    else {
        return true;
    };
    let is_idle = |column: &Column| graph.call_states[column.member.process] == CallState::Idle;
    let stopped_together = graph.alignment.locate(graph.job, root, track.calls.len() - 1).is_some_and(|cell_index| {
        let lane = &graph.alignment.lanes[cell_index.lane];
        *verdicts.entry((cell_index.lane, cell_index.row)).or_insert_with(|| {
            lane.columns.len() > 1 && graph.nobody_went_beyond(lane, cell_index.row) && lane.columns.iter().all(is_idle)
        })
    });
    let next = history::precedent(track, track.calls.len()).map(|next| track.handle(next).communicator);
    let is_there = |wait: &usize| match graph.waits[*wait].operation {
        Operation::Call { lane, .. } => next.is_none_or(|next| next == Some(graph.alignment.lanes[lane].communicator)),
        Operation::StartUp { .. } => false,
    };
    let may_be_awaited_unseen = next.flatten().is_some_and(|next| graph.job.communicators[next].unseen_members() > 0);
    !stopped_together && (may_be_awaited_unseen || graph.awaited_in[root].iter().any(is_there))
}
