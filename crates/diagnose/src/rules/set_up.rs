//! The library could not be set up. A failure that every host has is the job's, and one that only some have is theirs.

use ranklens_model::{Class, Event};

use super::group;
use crate::Kind;
use crate::case::{Case, of_class};
use crate::fault_detail::{FaultDetail, Party, Role};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;

/// Each class with its kind, and whether it is a fault of the hardware or the system where only some hosts have it.
const KINDS: [(Class, Kind, bool); 9] = [
    (Class::InvalidCommId, Kind::InvalidCommId, false),
    (Class::NoInterface, Kind::NoInterface, false),
    (Class::NoNetwork, Kind::NoInterface, true),
    (Class::Driver, Kind::DriverError, true),
    (Class::SharedMemory, Kind::ShmExhausted, false),
    (Class::MemoryLock, Kind::MemlockLimit, false),
    (Class::Ipc, Kind::IpcFailure, false),
    (Class::Nvls, Kind::NvlsFailure, true),
    (Class::IbDevice, Kind::IbError, true),
];

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let trails = of_class(&case.states.hints, &[Class::ErrorTrail, Class::SocketErrorTrail]);
    let gave_up: rustc_hash::FxHashSet<_> = trails.iter().map(|trail| trail.subject.process).collect();
    let hypothesis = |(class, kind, drains): (Class, Kind, bool)| {
        // Devices warn all the time, and the error code that is passed up shows that this one mattered.
        let warnings =
            of_class(&case.states.hints, &[class]).into_iter().filter(|event| gave_up.contains(&event.subject.process));
        let events: Vec<&Event> = case.failures(&[class]).into_iter().chain(warnings).collect();
        let mut one = group::of(case, kind, Depth::Failure, &events)?;
        let has_given_up =
            case.states.has_broken || events.iter().any(|event| gave_up.contains(&event.subject.process));
        let is_fatal = events.iter().any(|event| event.severity == ranklens_model::Severity::Fatal);
        one.support = match class {
            Class::IbDevice if !is_fatal => Support::Inferred(has_given_up),
            _ if is_fatal || has_given_up || case.states.has_failed => Support::Stated(true),
            _ => Support::Circumstantial,
        };
        Some(blame(case, one, &events, class, drains))
    };
    KINDS.into_iter().filter_map(hypothesis).collect()
}

fn blame<'a>(
    case: &Case<'a, '_>,
    mut one: Hypothesis<'a>,
    events: &[&Event],
    class: Class,
    drains: bool,
) -> Hypothesis<'a> {
    let hosts = case.hosts_of(events);
    let is_host_s = !hosts.is_empty() && hosts.len() < case.states.hosts.len();
    // Each rank has a GPU and an adapter of its own, and shares the rest with its host.
    let is_device_s = matches!(class, Class::Driver | Class::IbDevice);
    let is_rank_s = (hosts.is_empty() || is_device_s) && 2 * one.count <= case.job.world_size.unwrap_or(0) as usize;
    if !is_host_s && !is_rank_s {
        one.is_widespread = one.count > 1;
        return one;
    }
    // The other ranks of those hosts may only have been slower to get there.
    let is_shared = case.processes_on(&hosts).len() <= one.affected.len();
    if !is_shared {
        one.support = Support::Inferred(is_device_s && one.is_firm());
    }
    if let (FaultDetail::Failed(first), false) = (&one.detail, one.affected.is_empty()) {
        one.parties.push(Party::saying(Role::Culprit, one.affected.clone(), first));
    }
    let culprits = one.affected.clone();
    Hypothesis { hosts, drains: drains && is_host_s, is_widespread: false, ..one }.blaming(culprits)
}
