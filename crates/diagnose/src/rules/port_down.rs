//! A port went down in a job that then failed. NCCL calls that non-fatal, and the transfers over it just never end.

use ranklens_model::Class;

use super::group;
use crate::Kind;
use crate::case::{Case, of_class};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let events = of_class(&case.states.hints, &[Class::PortDown]);
    if !case.has_complaints() {
        return Vec::new();
    }
    let hypothesis = |one| {
        let hosts = case.hosts_of(&events);
        Hypothesis {
            support: Support::Circumstantial,
            drains: hosts.len() == 1,
            hosts,
            affected: Vec::new(),
            is_widespread: false,
            ..one
        }
    };
    group::of(case, Kind::IbError, Depth::Suspicion, &events).map(hypothesis).into_iter().collect()
}
