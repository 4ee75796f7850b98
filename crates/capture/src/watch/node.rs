//! The ranks of this node: which process is which, and how long all have stood still.

use std::collections::BTreeMap;
use std::time::Instant;

use super::messages::NodeState;
use super::rank::Rank;
use crate::look::{self, Look};
use crate::notice::say;
use crate::policy::{LONG_STALL_S, LOOKING_SHARE, SAMPLE_AFTER_S, STACKS_AT_START_AFTER_S, STALL_S};
use crate::process::procfs::Table;
use crate::shim::{Listener, Reporter, Status};

/// The range of the time between samples in a long stall.
const RARE_SAMPLES_S: (f64, f64) = (2.0, 10.0);

/// A process that reports and is not a rank, or not yet: a spawned loader worker, or a helper with a group of its own.
struct HelperProcess {
    reporter: Reporter,
    status: Option<Status>,
}

pub(super) struct Node {
    listener: Option<Listener>,
    hang_after_s: f64,
    pub(super) ranks: BTreeMap<u32, Rank>,
    helper_processes: Vec<HelperProcess>,
    pub(super) attempt: u32,
    moved_at: f64,
    sample_at: f64,
    /// The time of the last sample, to which all that is said of the processes refers.
    sampled_at: f64,
    has_said_unreadable: bool,
}

impl Node {
    pub(super) fn new(listener: Option<Listener>, hang_after_s: f64) -> Self {
        let (ranks, helper_processes) = (BTreeMap::new(), Vec::new());
        Self {
            listener,
            hang_after_s,
            ranks,
            helper_processes,
            attempt: 0,
            moved_at: 0.0,
            sample_at: 0.0,
            sampled_at: 0.0,
            has_said_unreadable: false,
        }
    }

    pub(super) fn still_s(&self, now: f64) -> f64 {
        now - self.moved_at
    }

    /// Hears the shims, and looks at the processes if they have been still for a while.
    pub(super) fn follow(&mut self, now: f64) {
        let has_moved = self.ranks.values_mut().fold(false, |any, rank| rank.follow() | any) | self.admit();
        // A rank that was stopped may be continued at any moment.
        if !has_moved && (now >= self.sample_at || self.ranks.values().any(Rank::is_stopped)) {
            self.sample(now);
        }
        if has_moved || self.ranks.is_empty() || self.ranks.values().any(Rank::is_continued) {
            (self.moved_at, self.sample_at) = (now, now + SAMPLE_AFTER_S);
            self.ranks.values_mut().for_each(Rank::rest);
        }
    }

    /// Gives each new claim to a rank one hearing, and says whether anything has moved.
    fn admit(&mut self) -> bool {
        // A process that has joined another group under another number starts over.
        let renumbered: Vec<u32> = self
            .ranks
            .iter()
            .filter(|(number, rank)| rank.status.rank != **number)
            .map(|(number, _)| *number)
            .collect();
        let arrivals = renumbered.iter().filter_map(|number| self.ranks.remove(number)).map(|rank| rank.reporter);
        let arrivals = arrivals.chain(self.listener.iter().flat_map(Listener::arrivals));
        self.helper_processes.extend(arrivals.map(|reporter| HelperProcess { reporter, status: None }));
        let mut has_moved = false;
        for HelperProcess { reporter, status: before } in std::mem::take(&mut self.helper_processes) {
            let (status, is_closed) = {
                let inbox = reporter.inbox();
                (inbox.status.clone(), inbox.is_closed)
            };
            let claim = |status: &Option<Status>| status.as_ref().map(|status| (status.rank, status.joined));
            let counters =
                |status: &Option<Status>| status.as_ref().filter(|it| it.joined).map(|it| (it.issued, it.completed));
            has_moved |= counters(&status) != counters(&before);
            match status {
                Some(ref new) if claim(&status) != claim(&before) && self.makes_room_for(new) => {
                    self.ranks.insert(new.rank, Rank::new(reporter, new.clone()));
                    has_moved = true;
                }
                _ if is_closed => {}
                _ => self.helper_processes.push(HelperProcess { reporter, status }),
            }
        }
        has_moved
    }

    fn makes_room_for(&mut self, new: &Status) -> bool {
        let is_closed = |rank: &Rank| rank.reporter.inbox().is_closed;
        let other_world = self.ranks.values().find(|rank| rank.status.world_size != new.world_size);
        let is_valid = new.rank < new.world_size && new.world_size <= ranklens_model::Rank::LIMIT;
        match self.ranks.get(&new.rank).or(other_world) {
            _ if !is_valid => false,
            None => true,
            Some(rival) if is_closed(rival) => {
                self.ranks.retain(|_, rank| !is_closed(rank));
                self.attempt += 1;
                true
            }
            // PyTorch's word counts for more than inherited variables.
            Some(rival) => new.joined && !rival.status.joined,
        }
    }

    fn sample(&mut self, now: f64) {
        let (began, table) = (Instant::now(), Table::read());
        self.ranks.values_mut().for_each(|rank| rank.measure(now, &table));
        // The first reading of a process's stacks costs as much as a minute of watching, so it is put off for longer.
        let is_starting = self.ranks.values().any(|rank| !rank.status.joined);
        let failures: Vec<_> = if self.still_s(now) >= if is_starting { STACKS_AT_START_AFTER_S } else { STALL_S } {
            self.ranks.values_mut().filter_map(|rank| rank.read_stacks(now)).collect()
        } else {
            Vec::new()
        };
        if let Some(reason) = failures.first()
            && !std::mem::replace(&mut self.has_said_unreadable, true)
        {
            say(&format!("stacks come from the ranks themselves, as far as they can answer, because {reason}"));
        }
        self.sampled_at = now;
        if self.still_s(now) > LONG_STALL_S {
            self.sample_at =
                now + (began.elapsed().as_secs_f64() / LOOKING_SHARE).clamp(RARE_SAMPLES_S.0, RARE_SAMPLES_S.1);
        }
    }

    fn world_size(&self) -> Option<u32> {
        self.ranks.values().map(|rank| rank.status.world_size).max()
    }

    pub(super) fn state(&self, now: f64) -> NodeState {
        NodeState {
            world_size: self.world_size().unwrap_or(0),
            attempt: self.attempt,
            still_s: self.still_s(now),
            looked: None,
            ranks: self.ranks.values().map(|rank| rank.state(self.sampled_at, self.hang_after_s)).collect(),
        }
    }

    /// A look at the processes as they were last seen.
    pub(super) fn look(&self, now: f64) -> Look {
        self.look_with(self.still_s(now), |rank| rank.describe(self.sampled_at))
    }

    pub(super) fn look_with(&self, stalled_s: f64, describe: impl Fn(&Rank) -> look::Process) -> Look {
        let mut look = Look::now(self.ranks.values().map(describe).collect());
        look.world_size = self.world_size();
        look.attempt = self.attempt;
        look.backend = self.ranks.values().filter_map(|rank| rank.status.backend).max();
        (look.stalled_s, look.hang_after_s) = (Some((stalled_s * 10.0).round() / 10.0), Some(self.hang_after_s));
        look
    }
}
