//! Causes that show only when hosts are compared: their networks, versions, sizes and addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use ranklens_model::{Evidence, Interface, Process, Sign, Source, Symptom};

use super::{host_of, name_hosts, processes_on};
use crate::Kind;
use crate::case::Case;
use crate::verdict::{Confidence, Draft, Party, Role, Who, introduce};

/// Interfaces that end inside their host.
const LOCAL_INTERFACES: [&str; 7] = ["docker", "br-", "virbr", "veth", "cni", "lxc", "podman"];

/// The processes that state one value, with the record of the first.
struct Camp<'a> {
    value: String,
    members: Vec<Who>,
    evidence: &'a Evidence,
}

/// The camps of processes by a value of theirs, the largest first. Empty where they all agree.
fn camps<'a>(case: &Case<'a>, stated: impl Fn(&'a Process) -> Option<(String, &'a Evidence)>) -> Vec<Camp<'a>> {
    let mut camps: BTreeMap<String, Camp<'a>> = BTreeMap::new();
    for (index, (value, evidence)) in
        case.job.processes.iter().enumerate().filter_map(|(index, process)| Some((index, stated(process)?)))
    {
        camps
            .entry(value.clone())
            .or_insert(Camp { value, members: Vec::new(), evidence })
            .members
            .push(Who::Process(index));
    }
    let mut camps: Vec<Camp<'a>> = camps.into_values().collect();
    camps.sort_by_key(|camp| std::cmp::Reverse(camp.members.len()));
    if camps.len() > 1 { camps } else { Vec::new() }
}

/// Blames all but the largest camp, if there is a largest. `verb` leads from the ranks to their value.
fn blame_minority(case: &Case<'_>, camps: &[Camp<'_>], verb: &str, draft: &mut Draft) {
    let [largest, second, ..] = camps else { return };
    let is_decided = largest.members.len() > second.members.len() || second.value == "Socket";
    for (index, camp) in camps.iter().enumerate().take(4).rev() {
        let role = if index > 0 && is_decided { Role::Culprit } else { Role::Involved };
        draft.parties.push(Party::new(case.job, role, &camp.members, format!("{verb} {}", camp.value), None));
        draft.evidence.push(camp.evidence.clone());
    }
    if is_decided {
        draft.culprits = camps[1..].iter().flat_map(|camp| camp.members.iter().copied()).collect();
        draft.summary = format!(
            "{} {verb} {}, and the others {}.",
            introduce(case.job, &second.members),
            second.value,
            largest.value
        );
    }
}

pub(super) fn blame_odd_version(case: &Case<'_>, draft: &mut Draft) {
    let camps =
        camps(case, |process| process.setup.version.as_ref().map(|version| (version.value.clone(), &version.evidence)));
    blame_minority(case, &camps, "ran version", draft);
}

pub(super) fn blame_odd_size(case: &Case<'_>, draft: &mut Draft) {
    let camps = camps(case, |process| {
        let starting = process.track(Source::Log)?.handles.first().filter(|handle| !handle.ready)?;
        Some((starting.size?.to_string(), starting.started.as_ref()?))
    });
    blame_minority(case, &camps, "expected a world size of", draft);
}

/// Hosts on different networks cannot talk at all, so in a job that failed this is the cause.
pub(crate) fn differing_networks(case: &Case<'_>) -> Option<Draft> {
    let mut camps =
        camps(case, |process| process.setup.network.as_ref().map(|network| (network.value.clone(), &network.evidence)));
    let tracks = || case.job.processes.iter().filter_map(|process| process.track(Source::Log));
    let has_ever_worked =
        tracks().any(|track| track.handles.iter().any(|handle| handle.destroyed) || track.calls.len() > 1000);
    if camps.is_empty() || has_ever_worked {
        return None;
    }
    // Sockets are what is left when the fast network is not found, however many hosts that happened to.
    camps.sort_by_key(|camp| camp.value == "Socket");
    let mut draft = Draft::new(
        Kind::TransportMismatch,
        Confidence::Likely,
        Vec::new(),
        "The hosts use different networks.".to_owned(),
    );
    blame_minority(case, &camps, "used network", &mut draft);
    Some(draft.with_evidence(case.symptoms(|sign| *sign == Sign::StrayConnection).map(|symptom| &symptom.evidence)))
}

/// Differences that can hang a start-up without a word. They are suspects only where nothing else explains a failure.
pub(crate) fn quiet_differences(case: &Case<'_>) -> Option<Draft> {
    let offered = case
        .job
        .processes
        .iter()
        .filter_map(|process| Some((process.host.clone()?, process.setup.interfaces.first()?)));
    let is_local = |(_, interface): &(Arc<str>, &Interface)| {
        is_loopback(&interface.address.value) || is_local_interface(interface)
    };
    if let Some((host, interface)) = offered.into_iter().find(is_local).filter(|_| case.hosts.len() > 1) {
        let kind = if is_loopback(&interface.address.value) { Kind::LoopbackAddress } else { Kind::WrongInterface };
        let summary =
            format!("{host} offers {} ({}), which other hosts cannot reach.", interface.name, interface.address.value);
        return Some(
            Draft::new(kind, Confidence::Likely, Vec::new(), summary).with_evidence([&interface.address.evidence]),
        );
    }
    [
        (
            Kind::WorldSizeMismatch,
            blame_odd_size as fn(&Case<'_>, &mut Draft),
            "The ranks expect different world sizes.",
        ),
        (Kind::VersionMismatch, blame_odd_version, "The ranks run different versions of NCCL."),
    ]
    .into_iter()
    .find_map(|(kind, blame, summary)| {
        let mut draft = Draft::new(kind, Confidence::Possible, Vec::new(), summary.to_owned());
        blame(case, &mut draft);
        (!draft.evidence.is_empty()).then_some(draft)
    })
}

fn is_loopback(address: &str) -> bool {
    address == "localhost" || address.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn is_local_interface(interface: &Interface) -> bool {
    LOCAL_INTERFACES.iter().any(|prefix| interface.name.starts_with(prefix))
}

fn peer_of(symptom: &Symptom) -> Option<&str> {
    match &symptom.sign {
        Sign::ConnectFailed(peer) | Sign::IbCompletion { peer, .. } => peer.as_deref(),
        _ => None,
    }
}

/// Looks at where failed connections and transfers led: to an address that cannot work, or all to or from one host.
pub(super) fn blame_connection(case: &Case<'_>, symptoms: &[&Symptom], draft: &mut Draft) {
    let job = case.job;
    let interfaces = job.processes.iter().flat_map(|process| {
        process.setup.interfaces.iter().map(move |interface| (&*interface.address.value, (interface, &process.host)))
    });
    let owners: BTreeMap<&str, _> = interfaces.collect();
    let peers: Vec<&str> = symptoms.iter().filter_map(|symptom| peer_of(symptom)).collect();
    let has_fallen_back = case.symptoms(|sign| *sign == Sign::LoopbackFallback).next().is_some();
    let bridge = peers.iter().filter_map(|peer| owners.get(peer)).find(|(interface, _)| is_local_interface(interface));
    if draft.kind == Kind::ConnectFailed {
        if let Some(peer) = peers.iter().find(|peer| {
            is_loopback(peer) && (has_fallen_back || case.hosts.len() != 1 || job.unseen_ranks().next().is_some())
        }) {
            (draft.kind, draft.confidence) = (Kind::LoopbackAddress, Confidence::Likely);
            draft.summary = format!("Ranks were told to reach their peers at {peer}, which never leaves a host.");
            return;
        }
        if let Some((interface, _)) = bridge {
            (draft.kind, draft.confidence) = (Kind::WrongInterface, Confidence::Likely);
            draft.summary = format!(
                "NCCL tried to reach a peer at {}, on {}, a bridge that ends inside its host.",
                interface.address.value, interface.name
            );
            draft.evidence.insert(1, interface.address.evidence.clone());
            return;
        }
    }
    let ends = |symptom: &&Symptom| {
        let peer = peer_of(symptom)?;
        Some([
            host_of(job, symptom)?,
            owners.get(peer).and_then(|(_, host)| (*host).clone()).unwrap_or_else(|| peer.into()),
        ])
    };
    let links: BTreeSet<BTreeSet<Arc<str>>> = symptoms.iter().filter_map(ends).map(BTreeSet::from).collect();
    let common = links
        .iter()
        .cloned()
        .reduce(|common, link| &common & &link)
        .filter(|common| common.len() == 1 && links.len() > 1);
    if let Some(common) = common {
        draft.confidence = Confidence::Likely;
        draft.summary += &format!(" Every failed path has {} at one end.", name_hosts(&common));
        draft.culprits = processes_on(job, &common);
        draft.hosts.extend(common.into_iter().filter(|host| case.hosts.contains(host)));
    } else if let Some(peer) = peers.first().filter(|first| peers.iter().all(|peer| peer == *first)) {
        draft.summary += &format!(" The peer was {peer}.");
    }
    let has_made_no_progress =
        job.processes.iter().all(|process| process.tracks.iter().all(|track| track.calls.len() < 16));
    if draft.kind == Kind::IbRetryExceeded
        && draft.culprits.is_empty()
        && has_made_no_progress
        && job.processes.iter().any(|process| process.setup.uses_roce)
    {
        draft.advice = Some("On RoCE, a failure at the first transfer usually means the wrong GID: pick the RoCE v2 entry with a routable address from `show_gids`, and set NCCL_IB_GID_INDEX. Otherwise test the path with `ib_write_bw`.".to_owned());
    }
}
