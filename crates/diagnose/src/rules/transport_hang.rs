//! A call that every member entered with the same arguments is held up by the transport or a GPU, and by no rank.

use ranklens_align::Column;
use ranklens_model::{Basis, Source};

use crate::Kind;
use crate::calls::{CallState, Graph, Operation, Wait};
use crate::case::Case;
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;
use crate::who::processes;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let (job, graphs) = (case.job, || case.calls.iter().map(|calls| &calls.graph));
    let is_all_heard = job.world_size_stated && !case.calls.is_empty() && case.quiet_ranks().is_empty();
    let closed =
        graphs().find_map(|graph| graph.open_waits().find(|(_, wait)| is_closed(case, graph, wait, is_all_heard)));
    let entered = match (closed, graphs().find(|graph| have_all_ended_alike(graph))) {
        (Some((_, wait)), _) => processes(wait.waiters.iter().copied()),
        (None, Some(graph)) if case.states.has_timed_out => processes(graph.processes()),
        (None, _) => return Vec::new(),
    };
    let is_first_call = case
        .states
        .complaints
        .iter()
        .any(|event| event.wait().and_then(|wait| wait.call.as_ref()).is_some_and(|call| call.number <= 1));
    let is_first_over_peer_access = is_first_call && job.processes.iter().any(|process| process.setup.uses_peer_access);
    let support = Support::Inferred(case.states.has_timed_out && job.world_size_stated);
    let mut one = Hypothesis::new(
        Kind::TransportHang,
        Depth::Transport,
        support,
        FaultDetail::TransportHang { entered, is_first_over_peer_access },
    );
    case.add_waiters(&mut one);
    vec![one.since(case.first_complaint).citing(case.first_complaint)]
}

fn is_closed(case: &Case<'_, '_>, graph: &Graph<'_>, wait: &Wait, is_all_heard: bool) -> bool {
    let job = case.job;
    let Operation::Call { lane, row } = wait.operation else {
        return !wait.is_open && wait.absent.is_empty() && case.has_complaints();
    };
    let lane = &graph.alignment.lanes[lane];
    let is_whole_job = Some(wait.waiters.len() as u32) == job.world_size && wait.waiters.len() > 1;
    let is_known_whole = !wait.is_open && (job.communicators[lane.communicator].basis == Basis::Stated || is_all_heard);
    // Most ranks do not time out themselves, but state their counters when another does.
    let has_enqueued = |column: &Column| {
        job.handle(&column.member).progress.is_some_and(|progress| {
            u64::from(progress.completed) + 1 == lane.number(row) && progress.enqueued > progress.completed
        })
    };
    let is_counted = graph.alignment.source == Source::Message
        && Some(lane.columns.len() as u32) == job.world_size
        && lane.columns.len() > 1
        && lane.columns.iter().all(has_enqueued);
    lane.fault(row).is_none()
        && (is_counted || (wait.waiters.len() == lane.columns.len() && (is_known_whole || is_whole_job)))
}

/// Calls without a recorded outcome show no wait if everyone issued them. Then only the time-outs say that they hung.
fn have_all_ended_alike(graph: &Graph<'_>) -> bool {
    let lanes = &graph.alignment.lanes;
    graph.alignment.source == Source::Log
        && lanes.iter().any(|lane| lane.rows > 0)
        && lanes.iter().all(|lane| lane.faults.is_empty() && lane.unseen == 0)
        && graph.call_states.iter().all(|state| *state == CallState::Idle)
}
