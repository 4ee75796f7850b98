//! Ranks say that one of their peers is short of memory. It is the one that does not say so.

use ranklens_model::Scope;

use crate::Kind;
use crate::case::Case;
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::order;
use crate::policy::{POLICY, Support};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let reports: Vec<_> =
        case.states.complaints.iter().copied().filter(|event| event.subject.scope == Scope::Peer).collect();
    let Some(first) = order::earliest(reports.iter().copied()) else { return Vec::new() };
    let quiet = case.quiet_ranks();
    let culprits = if POLICY.are_few(quiet.len(), reports.len()) { quiet } else { Vec::new() };
    let one =
        Hypothesis::new(Kind::OutOfMemory, Depth::Failure, Support::Inferred(true), FaultDetail::PeerFailed(first));
    vec![one.since(Some(first)).citing(reports).blaming(culprits)]
}
