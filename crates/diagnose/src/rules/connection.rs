//! Connections or transfers failed. Where they all led to or from one host, that host is to blame.

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_model::{Class, Event};
use rustc_hash::FxHashMap;

use super::group;
use crate::Kind;
use crate::case::{Case, of_class};
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::{POLICY, Support};

const KINDS: [(Class, Kind, Depth); 4] = [
    (Class::IbRetry, Kind::IbRetryExceeded, Depth::Failure),
    (Class::IbTransfer, Kind::IbError, Depth::Failure),
    (Class::IbFlush, Kind::IbError, Depth::Connection),
    (Class::Connect, Kind::ConnectFailed, Depth::Connection),
];

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let job = case.job;
    let has_trail = !of_class(&case.states.hints, &[Class::ErrorTrail, Class::SocketErrorTrail]).is_empty();
    let hypothesis = |(class, kind, depth): (Class, Kind, Depth)| {
        let events = case.failures(&[class]);
        let one = group::of(case, kind, depth, &events)?;
        let FaultDetail::Failed(event) = one.detail else { return None };
        let common_host = common_host(case, &events);
        let is_first_on_roce = class == Class::IbRetry
            && job.processes.iter().any(|process| process.setup.uses_roce)
            && job
                .processes
                .iter()
                .flat_map(|process| &process.tracks)
                .all(|track| track.calls.len() < POLICY.first_calls);
        let support = match common_host {
            Some(_) => Support::Inferred(true),
            None if class != Class::Connect || has_trail || case.states.has_failed => Support::Stated(true),
            None => Support::Circumstantial,
        };
        let hosts: Vec<_> = common_host.iter().filter(|host| case.states.hosts.contains(host)).cloned().collect();
        // Those who report it are only the near ends.
        let one =
            Hypothesis { affected: Vec::new(), waiting: one.affected.clone(), is_widespread: false, support, ..one }
                .blaming(case.processes_on(&hosts));
        Some(Hypothesis {
            detail: FaultDetail::Connection { event, common_host, is_first_on_roce },
            hosts,
            drains: class != Class::Connect,
            ..one
        })
    };
    KINDS.into_iter().filter_map(hypothesis).collect()
}

/// The one host that is at an end of each of several failed paths.
fn common_host(case: &Case<'_, '_>, events: &[&Event]) -> Option<Arc<str>> {
    let interfaces = case.job.processes.iter().flat_map(|process| {
        process
            .setup
            .interfaces
            .iter()
            .filter_map(move |interface| Some((&*interface.address.value, process.host.as_ref()?)))
    });
    let owners: FxHashMap<&str, &Arc<str>> = interfaces.collect();
    let ends = |event: &&Event| {
        let peer = event.failure()?.peer.as_ref()?;
        Some(BTreeSet::from([case.host_of(event)?, owners.get(&**peer).copied().unwrap_or(peer).clone()]))
    };
    let paths: BTreeSet<BTreeSet<Arc<str>>> = events.iter().filter_map(ends).collect();
    let common = paths.iter().cloned().reduce(|common, path| &common & &path)?;
    if common.len() == 1 && paths.len() > 1 { common.into_iter().next() } else { None }
}
