//! A process, a host or the job failed of something that its message names: memory, a GPU, a disk, a port.

use ranklens_model::{Class, Event, Scope, Severity};

use super::group;
use crate::Kind;
use crate::case::Case;
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;

const KINDS: [(Class, Kind, Depth); 9] = [
    (Class::GpuMemory, Kind::OutOfMemory, Depth::Failure),
    (Class::HostMemory, Kind::OutOfMemory, Depth::Failure),
    (Class::GpuError, Kind::GpuError, Depth::Failure),
    (Class::GpuHardware, Kind::GpuError, Depth::Failure),
    (Class::PeerGpu, Kind::GpuError, Depth::Connection),
    (Class::HostDown, Kind::DeadRank, Depth::Failure),
    (Class::DiskFull, Kind::DiskFull, Depth::Failure),
    (Class::PortInUse, Kind::PortInUse, Depth::Failure),
    (Class::WrongResult, Kind::WrongResult, Depth::Failure),
];

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let mut all = Vec::new();
    // A kernel's log is given beside healthy jobs too.
    let is_troubled = case.states.has_failed || case.has_loose_ends() || case.job.processes.is_empty();
    for (class, kind, depth) in KINDS {
        let is_kernel_s = |event: &Event| event.subject.scope == Scope::Host && event.severity < Severity::Fatal;
        let events = case.failures(&[class]).into_iter().filter(|event| is_troubled || !is_kernel_s(event));
        let (untied, events): (Vec<_>, Vec<_>) = events.partition(|event| {
            is_kernel_s(event)
                && (event.subject.process.is_none()
                    || (event.severity < Severity::Error && !is_tied_by_pid(case, event)))
        });
        all.extend(hypothesis(case, class, kind, depth, &events));
        // It fits no process of the job. A program's own faults always name theirs.
        let untied: Vec<_> = untied.into_iter().filter(|event| event.severity == Severity::Error).collect();
        all.extend(hypothesis(case, class, kind, Depth::Suspicion, &untied).map(|one| {
            let is_job_s_host = one.hosts.iter().any(|host| case.states.hosts.contains(host));
            Hypothesis { support: Support::Inferred(class == Class::GpuHardware && is_job_s_host), ..one }
        }));
    }
    all
}

fn hypothesis<'a>(
    case: &Case<'a, '_>,
    class: Class,
    kind: Kind,
    depth: Depth,
    events: &[&'a Event],
) -> Option<Hypothesis<'a>> {
    let mut one = group::of(case, kind, depth, events)?;
    match class {
        _ if events.iter().any(|event| is_tied_by_pid(case, event)) => {
            one.support = Support::Stated(case.states.has_broken)
        }
        Class::HostDown => (one.affected, one.is_widespread) = (case.processes_on(&case.hosts_of(events)), false),
        // The rank that touched it is not the one whose GPU failed.
        Class::PeerGpu => one.support = Support::Circumstantial,
        _ => {}
    }
    // The kernel can show that the GPU contained an ECC error.
    let is_in_kernel = |class| {
        case.failures(&[class])
            .iter()
            .any(|event| event.subject.scope == Scope::Host && event.severity == Severity::Error)
    };
    let is_contained = is_in_kernel(Class::GpuError) && !is_in_kernel(Class::GpuHardware);
    one.drains = class == Class::HostDown || (class == Class::GpuHardware && !is_contained);
    let mut one = group::blame(case, one, events);
    if one.drains && (one.hosts.is_empty() && case.hosts_of(events).len() <= 2) {
        one.hosts = case.hosts_of(events);
    }
    Some(one)
}

/// Whether a host's line gives the pid of one of the job's processes, and not just its GPU.
fn is_tied_by_pid(case: &Case<'_, '_>, event: &Event) -> bool {
    let own = event.subject.process.and_then(|process| case.job.processes[process].pid);
    event.subject.scope == Scope::Host && own.is_some() && own == event.subject.names.pid
}
