//! Ranks waited or lost a peer. That is no finding, but it keeps whatever came later from being taken for the cause.

use ranklens_model::{Event, What};

use crate::case::Case;
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::order::{self, Extent};
use crate::policy::Support;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let time_outs = case.states.complaints.iter().copied().filter(|event| event.is_time_out());
    let first = order::earliest(time_outs).or(case.first_complaint).or_else(|| still_waiting(case));
    let hypothesis = |event| {
        Hypothesis::new(None, Depth::Symptom, Support::Circumstantial, FaultDetail::Unexplained(event))
            .since(Some(event))
            .citing([event])
    };
    first.map(hypothesis).into_iter().collect()
}

/// A warning of a long wait that no progress follows.
fn still_waiting<'a>(case: &Case<'a, '_>) -> Option<&'a Event> {
    let life = Extent::new(
        case.job.events.iter().filter(|event| matches!(event.what, What::Progress | What::Finished { .. })),
    );
    let waits = case.job.events.iter().filter(|event| matches!(event.what, What::Waiting(_)) && !life.follows(event));
    order::earliest(waits).filter(|_| case.states.ends.is_empty())
}
