//! A host offers an address that ends inside it: loopback, or the bridge of its containers.

use std::net::IpAddr;

use ranklens_model::{Class, Interface, Source};

use crate::Kind;
use crate::case::{Case, of_class};
use crate::fault_detail::{Citation, FaultDetail};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;

const BRIDGES: [&str; 7] = ["docker", "br-", "virbr", "veth", "cni", "lxc", "podman"];

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    tried(case).or_else(|| offered(case)).into_iter().collect()
}

fn is_loopback(address: &str) -> bool {
    address == "localhost" || address.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn is_bridge(interface: &Interface) -> bool {
    BRIDGES.iter().any(|prefix| interface.name.starts_with(prefix))
}

fn hypothesis<'a>(address: &'a str, interface: Option<&'a Interface>, depth: Depth) -> Hypothesis<'a> {
    let kind = if is_loopback(address) { Kind::LoopbackAddress } else { Kind::WrongInterface };
    let citations = interface.map(|interface| Citation { evidence: interface.address.evidence.clone(), who: None });
    let one = Hypothesis::new(kind, depth, Support::Inferred(true), FaultDetail::Unreachable { address, interface });
    Hypothesis { citations: citations.into_iter().collect(), ..one }
}

/// A connection to such an address failed.
fn tried<'a>(case: &Case<'a, '_>) -> Option<Hypothesis<'a>> {
    let (job, failures) = (case.job, case.failures(&[Class::Connect]));
    let has_fallen_back = !of_class(&case.states.survived, &[Class::LoopbackFallback]).is_empty();
    // On one host loopback is right, and the other end has died.
    let has_several_hosts = has_fallen_back
        || case.states.hosts.len() > 1
        || (case.states.hosts.len() == 1 && job.unseen_ranks().next().is_some() && job.world_size_stated);
    let interfaces = job.processes.iter().flat_map(|process| &process.setup.interfaces);
    let bridges: rustc_hash::FxHashMap<&str, &Interface> =
        interfaces.filter(|all| is_bridge(all)).map(|bridge| (&*bridge.address.value, bridge)).collect();
    failures.iter().find_map(|&event| {
        let peer: &str = event.failure()?.peer.as_ref()?;
        let bridge = bridges.get(peer).copied();
        (bridge.is_some() || (is_loopback(peer) && has_several_hosts)).then(|| {
            let mut one = hypothesis(peer, bridge, Depth::Absence).since(Some(event)).citing(failures.iter().copied());
            one.citations.swap(0, usize::from(bridge.is_some()));
            one
        })
    })
}

/// It can also hang a start-up without a word.
fn offered<'a>(case: &Case<'a, '_>) -> Option<Hypothesis<'a>> {
    let mut handles =
        case.job.processes.iter().filter_map(|process| process.track(Source::Log)).flat_map(|track| &track.handles);
    if case.states.hosts.len() < 2 || handles.any(|handle| handle.ready) {
        return None;
    }
    let mut offered = case.job.processes.iter().filter_map(|process| process.setup.interfaces.first());
    let interface = offered.find(|interface| is_loopback(&interface.address.value) || is_bridge(interface))?;
    Some(hypothesis(&interface.address.value, Some(interface), Depth::Connection))
}
