//! Messages that may bear on a failure. Readers only type them; `diagnose` decides what they mean.

use std::sync::Arc;

use crate::{Evidence, Position, Progress, Rank, Signature, Site};

/// A message with its author and its place.
#[derive(Debug, Clone, PartialEq)]
pub struct Symptom {
    /// What it says.
    pub sign: Sign,
    /// Whom it is from or, for a launcher's report, about.
    pub speaker: Speaker,
    /// The message itself.
    pub evidence: Evidence,
    /// How many like messages of this speaker it stands for.
    pub repeats: u32,
    /// What the speaker's log shows after it.
    pub sequel: Sequel,
    /// The traceback, if the message is a Python exception.
    pub traceback: Option<Traceback>,
    /// Index into the job's processes, set by linking.
    pub process: Option<usize>,
}

/// What a message gives away about its author.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Speaker {
    /// The number in the job.
    pub rank: Option<Rank>,
    /// The number among the processes of its host.
    pub local_rank: Option<u32>,
    /// The task number of `srun` or `mpirun`.
    pub task: Option<u32>,
    /// The host's name.
    pub host: Option<Arc<str>>,
    /// The process id.
    pub pid: Option<u32>,
}

/// The furthest that a process is seen to get after a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sequel {
    /// Its log shows no further work.
    Nothing,
    /// It issued more calls.
    Calls,
    /// It started or shut down a communicator successfully.
    Success,
}

/// What a Python traceback adds to its exception.
#[derive(Debug, Clone, PartialEq)]
pub struct Traceback {
    /// The innermost frame outside the libraries.
    pub site: Option<Site>,
    /// The innermost function of `torch.distributed`, such as `recv`.
    pub library_call: Option<String>,
    /// Whether the exception is known to have ended the process. Programs also print those that they catch.
    pub uncaught: bool,
}

/// A call as one of PyTorch's messages describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct QuotedCall {
    /// The caller's position in the group.
    pub position: Option<Position>,
    /// The call's number in the group.
    pub number: u32,
    /// Its arguments.
    pub signature: Signature,
    /// How long it had run. A message that is printed again repeats this figure, and a new failure does not.
    pub waited_ms: Option<u64>,
}

/// The group that one of PyTorch's messages is tagged with.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupTag {
    /// The group's number inside the process.
    pub local_id: Option<u64>,
    /// Its name, on which all members agree.
    pub name: Option<Arc<str>>,
    /// Its label.
    pub description: Option<Arc<str>>,
    /// The speaker's position in it.
    pub position: Option<Position>,
}

/// What a message says.
#[derive(Debug, Clone, PartialEq)]
pub enum Sign {
    /// `NCCL_COMM_ID` is not an address.
    InvalidCommId,
    /// No network interface is usable.
    NoInterface,
    /// No network back end is usable.
    NoNetwork,
    /// Processes disagree about the number of ranks, or about who has which.
    RanksDisagree,
    /// These positions share a GPU.
    DuplicateGpu(Vec<Position>),
    /// Ranks run different versions of the library.
    VersionsDiffer,
    /// A connection to this address could not be made.
    ConnectFailed(Option<String>),
    /// A peer spoke another protocol than expected.
    StrayConnection,
    /// A peer closed its connection or went away, on this host where the message says which.
    PeerGone(Option<Arc<str>>),
    /// A message had another size than its receiver expected.
    SizesDiffer,
    /// Shared memory could not be had.
    SharedMemory,
    /// Memory could not be pinned.
    MemoryLock,
    /// GPU memory could not be shared between processes.
    Ipc,
    /// In-switch reduction could not be set up.
    Nvls,
    /// An InfiniBand transfer failed.
    IbCompletion {
        /// The status of the work request; 12 is "retry count exceeded".
        status: Option<u32>,
        /// The address of the other end.
        peer: Option<String>,
    },
    /// An InfiniBand call failed, or a device reported an event.
    IbFailure,
    /// The GPU driver is missing, too old or unreachable.
    Driver,
    /// A GPU or its runtime reported an error.
    GpuError,
    /// A GPU could not reach the memory of another.
    PeerGpuError,
    /// A GPU has no memory left.
    GpuOutOfMemory,
    /// A host or a control group has no memory left.
    HostOutOfMemory,
    /// The kernel logged an event of a GPU.
    Xid {
        /// NVIDIA's code for the event.
        code: u32,
        /// The PCI address, as NCCL packs it.
        bus_id: Option<u64>,
    },
    /// A warning that healthy jobs print too.
    Routine,
    /// A warning of the library that has no row of its own.
    OtherWarning,
    /// The library passed an error code up to its caller.
    ErrorTrail {
        /// Whether a system call on a socket failed.
        is_socket_failure: bool,
    },
    /// The program printed an error that the library returned.
    LibraryError,
    /// The host's name did not resolve, so Gloo offers the loopback address.
    LoopbackFallback,
    /// A wait for other ranks ran out of time, in this call where the message says which.
    TimedOut(Option<QuotedCall>),
    /// The watchdog's counters for a group.
    Progress {
        /// The group.
        group: GroupTag,
        /// The number of the call that failed, if the speaker has one.
        failed: Option<u32>,
        /// The counters.
        progress: Progress,
    },
    /// PyTorch compared the speaker's call, the first, with a peer's and found them to differ.
    CallsDiffer(Vec<QuotedCall>),
    /// PyTorch names these positions as the ones that did not join a collective.
    Lagging(Vec<Position>),
    /// The watchdog thread itself is stuck.
    WatchdogStuck,
    /// Not everyone came to the store or the rendezvous.
    RendezvousTimedOut {
        /// How many came, and how many should have.
        joined: Option<(u32, u32)>,
    },
    /// The speaker waited in vain for the first member of a group to publish its id.
    IdNotPublished,
    /// A Python exception that none of the other signs describes.
    Exception,
    /// A launcher saw the process end with this status, negative for a signal.
    Exited(i32),
    /// A launcher is ending the process, or the process says that it was told to end.
    Terminated,
    /// A launcher left out messages that repeat those of another rank.
    Abridged,
    /// A launcher starts a job, of this many ranks where it says so.
    Launched(Option<u32>),
    /// A launcher starts the job again.
    Restart,
    /// The scheduler ended the job at its time limit.
    TimeLimit,
    /// The scheduler or the user ended the job.
    Cancelled,
    /// The scheduler lost the speaker's host.
    NodeFailed,
}

impl Sign {
    /// Whether its speaker lost a peer.
    pub fn is_peer_gone(&self) -> bool {
        matches!(self, Self::PeerGone(_))
    }

    /// Whether it shows that its speaker waited for others or lost them, which makes it a victim and not a cause.
    pub fn marks_victim(&self) -> bool {
        matches!(self, Self::TimedOut(_) | Self::PeerGone(_) | Self::RendezvousTimedOut { .. } | Self::IdNotPublished)
    }
}
