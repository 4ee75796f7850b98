//! The calls of one process as one source recorded them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Call, CommunicatorId, Evidence, Position, Rank, Signature, Site, Span, Timeline, shown_by_name};

/// The kind of record that a track comes from. Sources number the same calls differently, so they are never mixed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    /// A Flight Recorder dump.
    Dump,
    /// A log of every call: NCCL's, or RCCL's recorder's.
    Log,
    /// A profiler's trace.
    Trace,
    /// The few calls that PyTorch's error messages quote.
    Message,
}

impl Source {
    /// Every source.
    pub const ALL: [Self; 4] = [Self::Dump, Self::Log, Self::Trace, Self::Message];

    /// The spelling used in results.
    pub fn name(self) -> &'static str {
        ["dump", "log", "trace", "message"][self as usize]
    }
}

shown_by_name!(Source);

/// What [`Call::number`] means in a track.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// Nothing: calls match by their order alone.
    None,
    /// NCCL's `opCount`. Calls match by order; the counter can only show that records were lost.
    Launches,
    /// A collective's number in its group, equal on all members. The track may start late and have holes.
    Sequence,
}

/// The calls of one process from one source, in the order in which it made them.
#[derive(Debug, Clone, PartialEq)]
pub struct Track {
    /// What recorded the calls.
    pub source: Source,
    /// What their numbers mean.
    pub numbering: Numbering,
    /// Each file with the index of the first call that it holds. There is at least one.
    pub files: Vec<(usize, Arc<str>)>,
    /// The communicators as this process knows them, oldest first. At most [`Track::HANDLE_LIMIT`].
    pub handles: Vec<Handle>,
    /// The distinct arguments.
    pub signatures: Vec<Signature>,
    /// The calls.
    pub calls: Vec<Call>,
    /// One time per call, or none at all.
    pub times: Vec<Span>,
    /// What a profile shows beside the calls.
    pub timeline: Option<Box<Timeline>>,
    /// The distinct call sites.
    pub sites: Vec<Site>,
    /// One index into `sites` per call, or none at all. An index past the end stands for no site.
    pub site_indices: Vec<u32>,
    /// What the track does not show.
    pub gaps: Gaps,
}

/// The ways in which a track can be less than the whole truth. A call that may lie in a gap is unknown, not missing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Gaps {
    /// Earlier or finished calls are left out: a wrapped buffer, or a dump of active entries only.
    pub head: bool,
    /// The file is cut off or unreadable, so later calls may have been made.
    pub tail: bool,
    /// For each damaged record, the index of the call that follows it.
    pub damage: Vec<u32>,
    /// The back end does not record sends and receives.
    pub point_to_point: bool,
}

impl Track {
    /// The most communicators of one process that are read.
    pub const HANDLE_LIMIT: usize = 1 << 16;

    /// A track without calls.
    pub fn new(source: Source, numbering: Numbering, file: Arc<str>) -> Self {
        Self {
            source,
            numbering,
            files: vec![(0, file)],
            handles: Vec::new(),
            signatures: Vec::new(),
            calls: Vec::new(),
            times: Vec::new(),
            timeline: None,
            sites: Vec::new(),
            site_indices: Vec::new(),
            gaps: Gaps::default(),
        }
    }

    /// Adds a handle and returns its index; `None` past the limit.
    pub fn add_handle(&mut self, handle: Handle) -> Option<u16> {
        let index = u16::try_from(self.handles.len()).ok()?;
        if index == 0 {
            // A handle is large, and many processes have only one.
            self.handles.reserve_exact(1);
        }
        self.handles.push(handle);
        Some(index)
    }

    /// The arguments of the call at `index`.
    #[inline]
    pub fn signature(&self, index: usize) -> &Signature {
        &self.signatures[self.calls[index].signature as usize]
    }

    /// The handle that the call at `index` was made on.
    pub fn handle(&self, index: usize) -> &Handle {
        &self.handles[usize::from(self.calls[index].handle)]
    }

    /// The line of the user's program that made the call at `index`.
    pub fn site(&self, index: usize) -> Option<&Site> {
        self.sites.get(*self.site_indices.get(index)? as usize)
    }

    /// The file that holds the call at `index`.
    pub fn file(&self, index: usize) -> &Arc<str> {
        &self.files[self.files.partition_point(|(first, _)| *first <= index).saturating_sub(1)].1
    }

    /// The record of the call at `index`, shown as `text`.
    pub fn evidence(&self, index: usize, text: &str) -> Evidence {
        let (place, whole) = (Some(u64::from(self.calls[index].place)), Evidence::in_file(self.file(index), text));
        match self.source {
            Source::Log | Source::Message => Evidence { line: place, ..whole },
            Source::Dump | Source::Trace => Evidence { entry: place, ..whole },
        }
    }
}

/// Gives equal signatures one index while a track is built.
#[derive(Debug, Default)]
pub struct SignatureIndex(FxHashMap<Signature, u32>);

impl SignatureIndex {
    /// The index of a track that already has signatures.
    pub fn of(track: &Track) -> Self {
        Self(track.signatures.iter().copied().zip(0..).collect())
    }

    /// The index of `signature` in `track`, to which it is added if it is new.
    #[inline]
    pub fn intern(&mut self, track: &mut Track, signature: Signature) -> u32 {
        if let Some(index) = self.0.get(&signature) {
            return *index;
        }
        let index = track.signatures.len() as u32;
        track.signatures.push(signature);
        self.0.insert(signature, index);
        index
    }
}

/// One process's view of a communicator. What its records do not say is `None`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Handle {
    /// What ties it to the handles of other processes.
    pub identity: Identity,
    /// Its name inside the process: NCCL's pointer, or PyTorch's `pg_id`.
    pub local_id: Option<u64>,
    /// This process's position in it.
    pub position: Option<Position>,
    /// How many members it has.
    pub size: Option<u32>,
    /// Its members, by position.
    pub members: Option<Arc<[Rank]>>,
    /// The label that all groups of its kind share, such as `tp`.
    pub description: Option<Arc<str>>,
    /// The index of the GPU.
    pub device: Option<u32>,
    /// The PCI address of the GPU, as NCCL packs it.
    pub bus_id: Option<u64>,
    /// The record that shows its start-up beginning.
    pub started: Option<Evidence>,
    /// Whether that record is written before the members meet, so that a member without one has not come.
    pub starts_before_meeting: bool,
    /// Whether its start-up finished.
    pub ready: bool,
    /// Whether it was shut down in order.
    pub destroyed: bool,
    /// PyTorch's counters of its work.
    pub progress: Option<Progress>,
    /// The communicator, set by linking. `None` for counters that belong to no known group.
    pub communicator: Option<CommunicatorId>,
}

/// What a handle has in common with the other handles of its communicator.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Identity {
    /// Nothing but its size and its place in the order of creation.
    #[default]
    Anonymous,
    /// NCCL's `commId`.
    Id(u64),
    /// It was split from another.
    Child {
        /// The parent's index among the track's handles.
        parent: u16,
        /// Which split of the parent this was.
        count: Option<u32>,
        /// The colour that its members passed.
        color: i64,
    },
    /// PyTorch's name of the group.
    Named(Arc<str>),
    /// What stands in for a group that a profile does not record, such as a stream. Several groups may share it.
    StandIn(Arc<str>),
    /// Counters with only a `local_id`, which no entry ties to a name.
    Counters,
}

/// How far a group's work has come on one rank. Sends and receives can take over these counters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// The number of the last call that was issued; 0 before the first.
    pub enqueued: u32,
    /// The number of the last call that finished; 0 before the first.
    pub completed: u32,
}
