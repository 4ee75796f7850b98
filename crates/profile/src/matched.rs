//! Takes from the alignment the calls whose durations can be compared.

use ranklens_align::{Alignment, Lane, LaneKind};
use ranklens_model::{Job, Source};

use crate::ranks::{CallId, Ranks};

/// For each of the job's communicators, its operations: each as its calls, in the order of rank.
pub(crate) fn calls(job: &Job, ranks: &Ranks<'_>) -> Vec<Vec<Vec<CallId>>> {
    let mut operations = vec![Vec::new(); job.communicators.len()];
    for lane in &Alignment::new(job, Source::Trace).lanes {
        let mut rows: Vec<Vec<CallId>> = (0..lane.rows).map(|row| agreeing(lane, row, ranks)).collect();
        if lane.kind != LaneKind::Collectives {
            keep_balanced_steps(&mut rows, ranks);
        }
        operations[lane.communicator].extend(rows.into_iter().filter(|calls| !calls.is_empty()));
    }
    operations
}

fn agreeing(lane: &Lane, row: usize, ranks: &Ranks<'_>) -> Vec<CallId> {
    let calls = lane.calls(row).filter(|_| lane.fault(row).is_none());
    let mut calls: Vec<CallId> =
        calls.filter_map(|(member, call)| Some(CallId { rank: ranks.of_process[member.process]?, call })).collect();
    calls.sort_unstable();
    calls.dedup_by_key(|call| call.rank);
    calls
}

/// Messages pair up by order alone, so one that lies outside a capture shifts all that follow. That shows as a message
/// without a partner in its own step, and no pair of such a step is trusted.
fn keep_balanced_steps(rows: &mut Vec<Vec<CallId>>, ranks: &Ranks<'_>) {
    let step = |call: &CallId| ranks.detail(*call).step;
    let odd = rows.iter().filter(|calls| !matches!(&calls[..], [send, receive] if step(send) == step(receive)));
    let unbalanced: std::collections::BTreeSet<Option<u32>> = odd.flatten().map(step).collect();
    rows.retain(|calls| !calls.iter().any(|call| unbalanced.contains(&step(call))));
}
