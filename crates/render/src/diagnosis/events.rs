//! What an event says of its subject, to follow the subject's name.

use ranklens_diagnose::fault_detail::{Doing, Setting};
use ranklens_model::{Activity, Class, End, Event, Failure, Job, Scope, Sighting, Stage, Task, What};

use super::words::{duration, name_call, name_groups, quote};

/// The most characters of an error that are quoted in a sentence, and in a row of a table.
pub(super) const IN_SENTENCE: usize = 220;
pub(super) const IN_ROW: usize = 56;

/// What a party was doing. `awaited` is ` for rank 5`, or empty.
pub(super) fn doing(job: &Job, doing: &Doing<'_>, is_plural: bool, awaited: &str) -> String {
    let (is, waits) = if is_plural { ("are", "wait") } else { ("is", "waits") };
    match doing {
        Doing::Logged(event) => said(event, is_plural, IN_ROW),
        Doing::Called(signature) => format!("called {signature}"),
        Doing::LastFinished(call) => format!("last finished {}", name_call(job, call, 1)),
        Doing::LastIssued(call) => format!("last issued {}", name_call(job, call, 1)),
        Doing::StuckIn(call) => format!("{is} in {}, which others have finished", name_call(job, call, 1)),
        Doing::WaitsIn(call, groups) => format!("{waits}{awaited} in {}", name_call(job, call, *groups)),
        Doing::WaitsToStart(first, groups) => {
            format!("{waits}{awaited} in the start-up of {}", name_groups(job, *first, *groups))
        }
        Doing::InNoCall => format!("{is} in no call"),
        Doing::Has(setting, value) => format!("{} {}", having(*setting), quote(value, IN_ROW)),
        Doing::NoDump => "left no dump and no error".to_owned(),
        Doing::NoError => "logged no error".to_owned(),
    }
}

pub(super) fn having(setting: Setting<'_>) -> &'static str {
    match setting {
        Setting::Version => "ran version",
        Setting::WorldSize => "expected a world size of",
        Setting::Network => "used network",
        Setting::Stated(_) => "had",
    }
}

pub(super) fn said(event: &Event, is_plural: bool, longest: usize) -> String {
    let (is, was) = if is_plural { ("are", "were") } else { ("is", "was") };
    let place = event.task().and_then(waiting_in).map(|place| format!(" in {place}")).unwrap_or_default();
    match &event.what {
        What::Started(start) if start.stage == Stage::Restart => format!("{was} started again"),
        What::Started(_) => "started".to_owned(),
        What::Progress => "last showed progress".to_owned(),
        What::Finished { .. } => "finished".to_owned(),
        What::Waiting(_) => format!("{was} waiting{place}"),
        What::GaveUp(wait) => match &wait.call {
            Some(call) if call.signature.op != ranklens_model::Op::Other => {
                format!("timed out in {} #{}", call.signature.op, call.number)
            }
            _ if wait.is_start_up => "timed out waiting for the others to join".to_owned(),
            _ => format!("timed out{place}"),
        },
        What::LostPeer(Some(host)) => format!("lost the connection to {host}"),
        What::LostPeer(None) => format!("lost a peer{place}"),
        What::Failed(_) if event.subject.scope == Scope::Peer => "found a peer short of memory".to_owned(),
        What::Failed(failure) => failed(failure, longest),
        What::Ended(end) => ended(*end, was),
        What::At(seen) => format!("{is} {}", seen_as(event, seen)),
    }
}

fn failed(failure: &Failure, longest: usize) -> String {
    let words = quote(&failure.words, longest);
    let verb = match failure.class {
        Class::Exception | Class::Installation | Class::Interruption => return format!("raised {words}"),
        Class::Crash => "crashed",
        Class::GpuMemory => "ran out of GPU memory",
        Class::HostMemory => "ran out of host memory",
        Class::GpuError | Class::PeerGpu => "hit a GPU error",
        Class::GpuHardware => "had a GPU fault",
        Class::HostDown => "went down",
        Class::DiskFull => "could not write, for lack of disk space",
        Class::PortInUse => "could not listen on a port that is in use",
        Class::WrongResult => "gave wrong results",
        Class::Driver => "found no working GPU driver",
        Class::InvalidCommId => "had an NCCL_COMM_ID that is no address",
        Class::NoInterface => "found no network interface to use",
        Class::NoNetwork => "found no network to use",
        Class::SharedMemory => "ran out of shared memory (/dev/shm)",
        Class::MemoryLock => "could not pin memory",
        Class::Ipc => "could not share GPU memory with other processes",
        Class::Nvls => "could not set up NVLink SHARP",
        Class::IbDevice => "had an InfiniBand call or device fail",
        Class::IbTransfer | Class::IbFlush => "had a transfer fail",
        Class::IbRetry => "got no answer over InfiniBand",
        Class::PortDown => "saw a port go down",
        Class::Connect | Class::SocketErrorTrail => "could not connect",
        Class::WorldSize => "found that the ranks disagree about their number",
        Class::Version => "found that the ranks run different versions",
        Class::DuplicateGpu => "shared a GPU with another rank",
        Class::CallsDiffer => "found that the ranks' calls differ",
        Class::SizesDiffer => "found that the ranks' sizes differ",
        Class::StrayConnection
        | Class::LoopbackFallback
        | Class::Library
        | Class::LibraryWarning
        | Class::ErrorTrail => "got an error from the communication library",
    };
    if longest <= IN_ROW { verb.to_owned() } else { format!("{verb}: {words}") }
}

fn ended(end: End, was: &str) -> String {
    const SIGNALS: [(i32, &str); 10] = [
        (1, "SIGHUP"),
        (2, "SIGINT"),
        (3, "SIGQUIT"),
        (4, "SIGILL"),
        (6, "SIGABRT"),
        (7, "SIGBUS"),
        (8, "SIGFPE"),
        (9, "SIGKILL"),
        (11, "SIGSEGV"),
        (15, "SIGTERM"),
    ];
    match end {
        End::Exit(status @ ..0) => {
            let (signal, number) = (SIGNALS.iter().find(|(signal, _)| -signal == status), status.unsigned_abs());
            let verb = if matches!(number, 4 | 6 | 7 | 8 | 11) {
                "crashed with".to_owned()
            } else {
                format!("{was} killed by")
            };
            signal.map_or(format!("{verb} signal {number}"), |(_, name)| format!("{verb} {name} (signal {number})"))
        }
        End::Exit(status) => format!("exited with status {status}"),
        End::Vanished => "died or dropped off the network".to_owned(),
        End::CleanUp => format!("{was} ended by the launcher"),
        End::Interrupt => format!("{was} interrupted by Ctrl-C"),
        End::Cancel => format!("{was} cancelled, or sent a signal from outside"),
        End::TimeLimit => format!("{was} ended by the scheduler at its time limit"),
        End::Preemption => format!("{was} preempted"),
    }
}

fn waiting_in(task: &Task) -> Option<&str> {
    match task {
        Task::Collective(name) | Task::Message(name) => Some(name),
        Task::Backward => Some("the backward pass"),
        Task::Synchronizing => Some("a wait for the GPU"),
        Task::Joining => Some("the start-up of a group"),
        Task::LoadingData | Task::Compiling | Task::Checkpointing | Task::Locked => None,
    }
}

/// What a process was seen to do, to follow "is".
pub(super) fn seen_as(event: &Event, seen: &Sighting) -> String {
    match (seen.activity, event.task()) {
        (Activity::Stopped, _) => "stopped (as by SIGSTOP)".to_owned(),
        (Activity::Unresponsive, _) => "not answering".to_owned(),
        (Activity::Behind(count), _) => format!("behind, at call {count}"),
        (Activity::Advancing, _) => "making progress".to_owned(),
        (Activity::Idle, Some(Task::LoadingData)) => "blocked loading data".to_owned(),
        (_, Some(Task::LoadingData)) => "loading data".to_owned(),
        (_, Some(Task::Compiling)) => "compiling".to_owned(),
        (_, Some(Task::Checkpointing)) => "saving or loading a checkpoint".to_owned(),
        (_, Some(Task::Locked)) => "waiting on a lock".to_owned(),
        (_, Some(task)) => format!("in {}", waiting_in(task).unwrap_or_default()),
        _ if seen.waits == Some(true) => "waiting".to_owned(),
        (Activity::Idle, None) => "blocked".to_owned(),
        (Activity::Working, None) => "busy".to_owned(),
        (Activity::Unknown, None) => "outside any collective".to_owned(),
    }
}

/// `Progress stopped at 04:21:07, 10 min before the time-out.`
pub(super) fn stall(stall: &ranklens_diagnose::Stall) -> String {
    match stall.since {
        Some(time) => {
            format!("Progress stopped at {}, and the ranks waited {}.", time.time_of_day(), duration(stall.lasted))
        }
        None => format!("The ranks waited {}.", duration(stall.lasted)),
    }
}
