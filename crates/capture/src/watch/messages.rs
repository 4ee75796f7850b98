//! What the nodes tell each other through the folder. No message holds a time of day, as clocks differ.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::look;
use crate::process::procfs::Stat;

/// One copy of `run`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    /// The host and the namespace in which `pid` means something.
    place: String,
    pid: i32,
    born: u64,
    /// The launch that started it, and its task there.
    launch: Option<(String, String)>,
}

impl Identity {
    pub(super) fn own(launch: Option<(String, String)>) -> Self {
        let (pid, namespace) = (std::process::id() as i32, fs::read_link("/proc/self/ns/pid").unwrap_or_default());
        let place = format!("{} {}", look::host(), namespace.display());
        Self { place, pid, born: Stat::of(pid).map_or(0, |stat| stat.born), launch }
    }

    /// Whether `other` is known to run no more. Of another host nothing is known.
    pub(super) fn has_outlived(&self, other: &Self) -> bool {
        self.place == other.place && Stat::of(other.pid).is_none_or(|stat| stat.born != other.born)
    }

    pub(super) fn is_sibling_of(&self, other: &Self) -> bool {
        matches!((&self.launch, &other.launch), (Some(own), Some(its)) if own.0 == its.0 && own.1 != its.1)
    }
}

/// A node's heartbeat.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub(super) identity: Identity,
    /// Grows with each beat.
    pub(super) serial: u64,
    pub(super) has_ended: bool,
    /// Whether the node has stood still for long enough to count towards a stall.
    pub(super) is_still: bool,
    pub(super) node: NodeState,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct NodeState {
    pub(super) world_size: u32,
    /// How often its ranks have been started anew.
    pub(super) attempt: u32,
    /// How long none of its counters has moved.
    pub(super) still_s: f64,
    /// The stall for which its look and dumps are in the folder.
    pub(super) looked: Option<u64>,
    pub(super) ranks: Vec<RankState>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RankState {
    pub(super) rank: u32,
    pub(super) joined: bool,
    /// In how many ticks it has issued calls.
    pub(super) issued: u64,
    pub(super) condition: Condition,
    pub(super) waits: bool,
    /// How much of each of its last windows of time it spent waiting.
    pub(super) waiting_percents: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Condition {
    /// It has worked within `--hang-after`.
    #[default]
    Active,
    /// It has not.
    Overdue,
    Stopped,
    Dead,
    Finished,
}

/// What the judge tells all nodes. It is also all that a successor needs in order to say nothing twice.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Orders {
    /// Grows with each judge.
    pub(super) term: u64,
    /// The term of this run's first judge.
    pub(super) run: u64,
    /// Grows with each writing.
    pub(super) serial: u64,
    pub(super) judge: Identity,
    pub(super) has_resigned: bool,
    pub(super) nodes: usize,
    pub(super) record: Record,
}

/// What has been decided and said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// Stillness that is usual in this job, and so is not worth a message.
    pub(super) usual_s: f64,
    pub(super) stalls: u64,
    pub(super) stall: Option<Stall>,
    pub(super) slow_ranks: Vec<u32>,
    pub(super) stop: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stall {
    pub(super) id: u64,
    pub(super) said: Announced,
    /// The ranks that were named.
    pub(super) ranks: Vec<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Announced {
    #[default]
    Nothing,
    Waiting,
    Hang,
}
