//! What to do about a finding.

use ranklens_diagnose::fault_detail::{Absence, FaultDetail};
use ranklens_diagnose::{Finding, Kind, Verdict, Who};
use ranklens_model::{Activity, Class, End, Event, Job, Source, Task};

use super::words::name_hosts;

const SNAPSHOT: &str = "While a job hangs, `ranklens snapshot` shows where; `ranklens run` does so by itself.";

/// Whether the job's collectives ran on Gloo, for which NCCL's variables and tests are no help.
pub(super) fn is_on_gloo(job: &Job) -> bool {
    let mut tracks = job.processes.iter().flat_map(|process| &process.tracks);
    let has_gloo = job.events.iter().any(|event| event.reporter.producer == "Gloo")
        || tracks.clone().any(|track| track.gaps.point_to_point);
    let has_nccl = tracks.any(|track| {
        track.source != Source::Trace && !track.gaps.point_to_point && !track.calls.is_empty()
            || track.source == Source::Log
    });
    has_gloo && !has_nccl
}

pub(super) fn next_step(verdict: &Verdict<'_>, finding: &Finding<'_>, kind: Kind) -> String {
    let job = verdict.job;
    let hint = match finding.detail {
        FaultDetail::Failed(event) | FaultDetail::PeerFailed(event) | FaultDetail::Connection { event, .. } => {
            event.failure().and_then(|failure| failure.hint)
        }
        _ => None,
    };
    let on_gloo = if is_on_gloo(job) { for_gloo(kind) } else { None };
    let mut advice = hint.or_else(|| for_case(finding)).or(on_gloo).unwrap_or(for_kind(kind)).to_owned();
    match finding.detail {
        FaultDetail::StatedMismatch(_) => {
            advice.insert_str(0, "Flight Recorder dumps of the next run will name the rank. ")
        }
        FaultDetail::TransportHang { .. } if !job.world_size_stated => {
            advice.insert_str(0, "Make sure with --world-size that the job has no further, silent ranks. ")
        }
        FaultDetail::Absent(Absence::Stalled | Absence::Silent | Absence::Named) if finding.sighting.is_none() => {
            advice += &format!(" {SNAPSHOT}")
        }
        _ => {}
    }
    let seen_on = if let FaultDetail::Failed(event) = finding.detail {
        event.subject.names.host.clone().filter(|_| finding.count <= 1)
    } else {
        None
    };
    let host = match (&finding.hosts[..], seen_on) {
        ([], Some(host)) => host.to_string(),
        ([], None) if finding.culprits.len() == 1 || finding.count == 1 => "its host".to_owned(),
        ([], None) => "the hosts".to_owned(),
        (hosts, _) if hosts.len() > 2 => "those hosts".to_owned(),
        (hosts, _) => name_hosts(hosts),
    };
    let pid = if let [Who::Process(only)] = finding.culprits[..] { job.processes[only].pid } else { None };
    advice.replace("{pid}", &pid.map(|pid| format!(" --pid {pid}")).unwrap_or_default()).replace("{host}", &host)
}

/// Advice for this very case, which takes the place of its kind's.
fn for_case(finding: &Finding<'_>) -> Option<&'static str> {
    Some(match &finding.detail {
        FaultDetail::Failed(event) => return for_failure(finding, event),
        FaultDetail::Absent(Absence::Stuck) => {
            "Its peers finished a call that it did not, so suspect its GPU or its link: look for Xid lines in `dmesg -T` on \
             {host}, and run `dcgmi diag -r 2`."
        }
        FaultDetail::Absent(Absence::Stalled | Absence::Silent | Absence::Named) => {
            return for_sighting(finding.sighting?);
        }
        FaultDetail::Connection { is_first_on_roce: true, common_host: None, .. } => {
            "On RoCE, a failure at the first transfer usually means the wrong GID: pick the RoCE v2 entry with a routable \
             address from `show_gids`, and set NCCL_IB_GID_INDEX. Otherwise test the path with `ib_write_bw`."
        }
        FaultDetail::TransportHang { is_first_over_peer_access: true, .. } => {
            "The very first call hung, on channels that go straight from GPU to GPU: suspect PCIe ACS or the IOMMU. If \
             NCCL_P2P_DISABLE=1 cures it, turn ACS off or boot with iommu=pt."
        }
        FaultDetail::Ended { silence: Some(_), .. } => {
            "If it hung, more time would not help. Start it under `ranklens run`, which names the rank within a minute of \
             the next hang."
        }
        FaultDetail::PeerFailed(_) => {
            "Look with `nvidia-smi` on {host} for another process on that GPU, such as one that an earlier run left."
        }
        _ => return None,
    })
}

fn for_failure(finding: &Finding<'_>, event: &Event) -> Option<&'static str> {
    Some(match (event.failure().map(|failure| failure.class), event.end()) {
        (Some(Class::Exception | Class::Installation | Class::Interruption), _)
            if finding.kind == Some(Kind::DeadRank) =>
        {
            "Mend what the exception names. It comes from the program or its data, unless it follows one host from run to run."
        }
        (Some(Class::HostMemory), _) => {
            "Ask for more host memory or use fewer data loader workers; `dmesg -T` on {host} shows what was using it."
        }
        (Some(Class::GpuHardware), _) => {
            "Drain {host}, and have its GPU reset and tested: `nvidia-smi -q -d ECC`, `dcgmi diag -r 2`."
        }
        (Some(Class::Crash), _) | (_, Some(End::Exit(-4 | -6 | -7 | -8 | -11))) => {
            "Run with PYTHONFAULTHANDLER=1 and `ulimit -c unlimited` to see where it crashed, and check `dmesg -T` on {host}. \
             A bus error often means a full /dev/shm."
        }
        (_, Some(End::Exit(1..))) => {
            "Its own output should say why, and is not here: give ranklens that rank's standard error too."
        }
        (Some(Class::HostDown), _) => "Ask Slurm why with `scontrol show node`, and keep {host} out of the next run.",
        _ => return None,
    })
}

fn for_sighting(event: &Event) -> Option<&'static str> {
    Some(match (event.sighting()?.activity, event.task()) {
        (Activity::Stopped, _) => {
            "Find what stopped it, such as a debugger or job control. SIGCONT on {host} lets the job go on."
        }
        (Activity::Unresponsive | Activity::Behind(_), _) => return None,
        (_, Some(Task::LoadingData)) => {
            "Look at its data loader: the file system that it reads, and its workers, which `py-spy dump{pid} --subprocesses` \
             on {host} shows. A lock that was held at the fork hangs a worker."
        }
        (_, Some(Task::Compiling)) => {
            "Warm up or fill the compiler's cache on all ranks before the first collective, or raise the time-out."
        }
        (_, Some(Task::Checkpointing)) => {
            "Check the file system that it writes to. If it is only slow, save asynchronously or raise the time-out."
        }
        (_, Some(Task::Locked)) => {
            "Find who holds the lock. A killed job can leave a lock file, as in ~/.cache/torch_extensions on {host}."
        }
        (Activity::Working, _) => {
            "It is working, so this may end by itself. If it does not, look for an endless loop at that line."
        }
        _ if event.stack.is_some() => {
            "Look at what that line waits for or computes, and why only this rank is held up there."
        }
        _ => return None,
    })
}

fn for_gloo(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::LoopbackAddress => {
            "Set GLOO_SOCKET_IFNAME to the interface that connects the hosts, or mend /etc/hosts so that each host's name, \
             and MASTER_ADDR, resolve to a real address."
        }
        Kind::ConnectFailed => {
            "Check that the process at that address was still running, and that routes and firewalls let the hosts reach \
             each other on all ports. If the address is on the wrong network, set GLOO_SOCKET_IFNAME."
        }
        Kind::TransportHang => {
            "The calls agree as far as dumps record them, so compare their roots, and test the TCP connections between the hosts."
        }
        _ => return None,
    })
}

/// `{host}` stands for the hosts to look at, and `{pid}` for py-spy's flag where the pid is known.
fn for_kind(kind: Kind) -> &'static str {
    match kind {
        Kind::StalledRank => {
            "It is in no collective, so look at its own work: run `py-spy dump{pid}` on {host} while the job hangs, and check \
             its data loader, its file system and any code that only some ranks run."
        }
        Kind::DeadRank => {
            "Read that rank's own output before its end, and `dmesg -T` on {host}: a kill is most often for lack of \
             host memory."
        }
        Kind::MissingRank => {
            "Check that the launcher started every rank on {host}, that each got as far as creating the communicator, and \
             that all have the same world size and root address."
        }
        Kind::OutOfMemory => {
            "Lower the batch size or sequence length, or shard more. If only some ranks run out, look for another process \
             on their GPU with `nvidia-smi` on {host}, or for an unusually large sample."
        }
        Kind::OpMismatch => {
            "Every member of a group must make the same collectives in the same order. Look for a branch that depends on \
             the rank or on its data; TORCH_DISTRIBUTED_DEBUG=DETAIL stops at the first such call."
        }
        Kind::SizeMismatch => {
            "Every rank must pass as many elements. Look for a shape that depends on the rank's data, such as a last \
             batch or a sequence length, and pad it or exchange the sizes first."
        }
        Kind::DtypeMismatch => {
            "Cast the tensor to one type on all ranks before the call. Look for autocast, or a default such as \
             `torch.tensor(0)` against `torch.tensor(0.0)`, on some ranks only."
        }
        Kind::RootMismatch => {
            "Every rank must name the same root. Check whether a global rank was passed where the position in the group \
             is meant, or the reverse."
        }
        Kind::ReduceOpMismatch => {
            "Pass the same reduction on every rank. Such a call may finish, but its result is wrong."
        }
        Kind::SkippedCollective => {
            "Find the branch that let it pass that call by: an early `continue` or `break`, a caught exception, an empty \
             batch or an unused parameter. Decide such things for all ranks together."
        }
        Kind::P2pMismatch => {
            "Each send needs a receive of the same size and type on its peer, in the same order. Compare the two ranks' \
             schedules, and batch exchanges that go both ways with `batch_isend_irecv`."
        }
        Kind::DeadlockCycle => {
            "Ranks that share several groups must use them in one order. Look for a call that it left out or moved: a \
             branch on the rank, iteration over a set, or calls from two threads."
        }
        Kind::InvalidCommId => {
            "Set NCCL_COMM_ID to `host:port` or `[ipv6]:port` with a name that resolves, or unset it."
        }
        Kind::DuplicateGpu => {
            "Give each rank a GPU of its own: call `torch.cuda.set_device(local_rank)` before the first collective, and \
             start no more ranks per host than CUDA_VISIBLE_DEVICES lists."
        }
        Kind::WorldSizeMismatch => {
            "Give every host the same WORLD_SIZE (or --nnodes and --nproc-per-node) and each process its own RANK, and \
             make sure that no process of an earlier run still uses the same address."
        }
        Kind::VersionMismatch => {
            "Run the same NCCL everywhere: compare the container image, the Python environment and LD_LIBRARY_PATH of \
             {host} with the others."
        }
        Kind::DriverError => {
            "Run `nvidia-smi` (or `rocm-smi`) on {host}, inside the container too. The driver must be loaded, and at least \
             as new as the runtime needs; NVSwitch systems also need Fabric Manager running."
        }
        Kind::ShmExhausted => {
            "Enlarge /dev/shm on {host}: `docker run --shm-size=8g` or `--ipc=host`, or in Kubernetes an emptyDir with \
             `medium: Memory`. Remove any /dev/shm/nccl-* files that killed jobs left."
        }
        Kind::MemlockLimit => {
            "Make `ulimit -l` unlimited for the launched processes on {host}: `docker run --ulimit memlock=-1`, or \
             LimitMEMLOCK=infinity for slurmd with PropagateResourceLimitsExcept=MEMLOCK."
        }
        Kind::IpcFailure => {
            "Let the ranks of a host share GPU memory: run them in one container or with `--ipc=host --pid=host`, and on \
             ROCm try HSA_ENABLE_IPC_MODE_LEGACY=0. NCCL_P2P_DISABLE=1 works round it, slowly."
        }
        Kind::NvlsFailure => {
            "On {host}, stop Fabric Manager, reset the GPUs with `nvidia-smi -r` and start it again. NCCL_NVLS_ENABLE=0 \
             works round it."
        }
        Kind::NoInterface => {
            "Compare NCCL_SOCKET_IFNAME with `ip -br addr` on {host}: it must name an interface that is up there. If \
             NCCL_NET is set, that network or its plugin must be present too."
        }
        Kind::WrongInterface => {
            "Set NCCL_SOCKET_IFNAME to the interface that connects the hosts, or rule out the others with \
             NCCL_SOCKET_IFNAME=^lo,docker,br-,virbr,veth."
        }
        Kind::LoopbackAddress => {
            "Set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME to the interface that connects the hosts, or mend /etc/hosts so \
             that each host's name, and MASTER_ADDR, resolve to a real address."
        }
        Kind::ConnectFailed => {
            "Check that the process at that address was still running, and that routes and firewalls let the hosts reach \
             each other on all ports. If the address is on the wrong network, set NCCL_SOCKET_IFNAME."
        }
        Kind::TransportMismatch => {
            "Run `ibstat` on {host}, inside the container too: its ports must be active and /dev/infiniband present. \
             NCCL_IB_DISABLE=1 on all hosts works round it, slowly."
        }
        Kind::IbRetryExceeded => {
            "Check the ports of {host} with `ibstat` and `perfquery`, and test the path with `ib_write_bw`. On a large or \
             busy fabric, raise NCCL_IB_TIMEOUT."
        }
        Kind::IbError => {
            "Check `ibstat` and `ibv_devinfo` on {host}, and test the path with `ib_write_bw`. Choose the adapters with \
             NCCL_IB_HCA and, on RoCE, a GID from `show_gids` with NCCL_IB_GID_INDEX."
        }
        Kind::TransportHang => {
            "The calls agree, so test what carries them: run `ranklens bench --pairs` on the same hosts and `ranklens health` on its output, and look for \
             Xid lines in `dmesg`. Dumps record no root or reduction; a log with NCCL_DEBUG_SUBSYS=INIT,COLL does."
        }
        Kind::GpuError => {
            "Look for Xid lines in `dmesg -T` on {host} and run `dcgmi diag -r 2`. An illegal access or an assert is more \
             often the program's own: find it with CUDA_LAUNCH_BLOCKING=1."
        }
        Kind::TimeLimit => {
            "Ask for more time, or checkpoint before the limit with `sbatch --signal`. No host needs draining."
        }
        Kind::LibraryError => {
            "Read the lines before the evidence. If there are none, run again with NCCL_DEBUG=INFO. `invalid usage` at \
             start-up usually means that one GPU was given to two ranks."
        }
        Kind::ProgramError => "Mend the program or its input at the line shown. No host needs draining.",
        Kind::PortInUse => {
            "Find who listens there with `ss -ltnp` on {host}, and end what an earlier run left behind, or choose another port (--master-port)."
        }
        Kind::DiskFull => {
            "Free space or quota where the job writes (`df -h`, `quota`, `lfs quota`), and keep fewer checkpoints. The one that was being written is incomplete."
        }
        Kind::WrongResult => {
            "Data is corrupted on the way. Halve the set of hosts until the test passes, and try NCCL_P2P_DISABLE=1, NCCL_NVLS_ENABLE=0 and NCCL_PROTO=Simple to find the path."
        }
        Kind::Preempted => {
            "Start it again from its last checkpoint. If nobody meant to end it, ask the scheduler why (`sacct -j`, `kubectl describe pod`), or look for a closed terminal (SIGHUP)."
        }
    }
}
