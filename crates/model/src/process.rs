//! One participant of a job.

use std::sync::Arc;

use crate::{Evidence, Op, Position, Rank, Source, Track};

/// What is known of one rank. An operating-system process that drives several ranks is several of these with one pid.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Process {
    /// Its number in the job.
    pub rank: Option<Rank>,
    /// The host's name.
    pub host: Option<Arc<str>>,
    /// The process id.
    pub pid: Option<u32>,
    /// The index of its GPU.
    pub device: Option<u32>,
    /// The number that a launcher put before its lines or into its file's name. It is the rank only if no other process has it.
    pub task: Option<u32>,
    /// The size of the job, where a file states it.
    pub world_size: Option<u32>,
    /// A number of ranks that its records show the job to reach, though it may have more.
    pub least_world_size: Option<u32>,
    /// Its first record in a log.
    pub first_record: Option<Evidence>,
    /// How it set up the library.
    pub setup: Setup,
    /// How long each of its communicators took to start.
    pub timings: Vec<InitTiming>,
    /// The algorithms that the library chose for its calls.
    pub choices: Vec<AlgorithmChoice>,
    /// Its calls; at most one track per source.
    pub tracks: Vec<Track>,
}

impl Process {
    /// Its calls as `source` recorded them.
    pub fn track(&self, source: Source) -> Option<&Track> {
        self.tracks.iter().find(|track| track.source == source)
    }

    /// Its calls as `source` recorded them, to be changed.
    pub fn track_mut(&mut self, source: Source) -> Option<&mut Track> {
        self.tracks.iter_mut().find(|track| track.source == source)
    }

    /// The best name that there is for it in a sentence: `rank 5`, else `process 4100 on node01`.
    pub fn name(&self) -> String {
        match (self.rank, self.pid, &self.host) {
            (Some(rank), ..) => format!("rank {rank}"),
            (None, Some(pid), Some(host)) => format!("process {pid} on {host}"),
            (None, Some(pid), None) => format!("process {pid}"),
            (None, None, Some(host)) => format!("a process on {host}"),
            (None, None, None) => "a process".to_owned(),
        }
    }
}

/// What a process said while it set up the library. These facts tell most when hosts are compared.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Setup {
    /// Whether a record was seen that a process writes once, as it starts.
    pub seen_starting: bool,
    /// The library's version, such as `2.22.3`.
    pub version: Option<Stated>,
    /// The network in use, such as `IB` or `Socket`.
    pub network: Option<Stated>,
    /// The interfaces that it offers to its peers.
    pub interfaces: Vec<Interface>,
    /// Whether a channel goes straight from GPU to GPU.
    pub uses_peer_access: bool,
    /// Whether its InfiniBand devices run over Ethernet.
    pub uses_roce: bool,
}

/// A value with the record that states it.
#[derive(Debug, Clone, PartialEq)]
pub struct Stated {
    /// The value.
    pub value: String,
    /// The record.
    pub evidence: Evidence,
}

/// A network interface of a host.
#[derive(Debug, Clone, PartialEq)]
pub struct Interface {
    /// Its name, such as `eth0`.
    pub name: String,
    /// Its address.
    pub address: Stated,
}

/// How long one rank took to start one communicator.
#[derive(Debug, Clone, PartialEq)]
pub struct InitTiming {
    /// The communicator's index among the handles of the process's log, where the log shows it.
    pub handle: Option<u16>,
    /// The rank's position in the communicator.
    pub position: Position,
    /// The size of the communicator.
    pub size: u32,
    /// The whole time, in nanoseconds.
    pub total: u64,
    /// Each phase by the library's name for it, in nanoseconds.
    pub phases: Vec<(String, u64)>,
    /// The parts of the bootstrap phase, `total` among them, which are measured more finely.
    pub bootstrap: Vec<(String, u64)>,
    /// The record.
    pub evidence: Evidence,
}

/// What the library chose for calls of one kind and size.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AlgorithmChoice {
    /// The kind of call, which older versions do not name.
    pub op: Option<Op>,
    /// The size.
    pub bytes: u64,
    /// The algorithm, such as `RING`.
    pub algorithm: String,
    /// The protocol, such as `LL128`.
    pub protocol: String,
}
