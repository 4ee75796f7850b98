//! The judge's picture of the whole job, from the heartbeats of all nodes.

use std::collections::BTreeMap;
use std::fs;

use super::messages::{Condition, Heartbeat, RankState};
use crate::folder::Folder;
use crate::notice::say;
use crate::policy::{DELAY_S, beat_period_s};

/// The job at one moment. A rank whose node does not answer is not in it.
#[derive(Debug, Clone, Default)]
pub(super) struct Survey {
    pub(super) world_size: u32,
    pub(super) attempt: u32,
    /// How long no counter of any node has moved, or 0 where that is not yet long.
    pub(super) still_s: f64,
    /// The same for the judge's own node, however short.
    pub(super) own_still_s: f64,
    /// Whether the evidence of every node on the present stall is in the folder.
    pub(super) has_evidence: bool,
    pub(super) ranks: BTreeMap<u32, RankState>,
    /// The most ranks on one node.
    pub(super) node_size: usize,
}

impl Survey {
    pub(super) fn those(&self, test: impl Fn(&RankState) -> bool) -> Vec<u32> {
        self.ranks.values().filter(|rank| test(rank)).map(|rank| rank.rank).collect()
    }

    pub(super) fn anyone_waits(&self) -> bool {
        self.ranks.values().any(|rank| rank.waits)
    }

    /// The stopped ranks, unless all are, as after Ctrl-Z.
    pub(super) fn stopped(&self) -> Vec<u32> {
        let anyone_runs =
            self.ranks.values().any(|rank| matches!(rank.condition, Condition::Active | Condition::Overdue));
        self.those(|rank| anyone_runs && rank.condition == Condition::Stopped)
    }

    /// The ranks that do not wait, or are not seen.
    pub(super) fn not_waiting(&self) -> Vec<u32> {
        (0..self.world_size).filter(|rank| self.ranks.get(rank).is_none_or(|rank| !rank.waits)).collect()
    }
}

struct Peer {
    beat: Option<Heartbeat>,
    /// When its beat was last seen to change, on the judge's clock.
    heard_at: f64,
    is_lost: bool,
}

/// The other nodes. A few are read in each tick, in turn.
#[derive(Default)]
pub(super) struct Peers {
    peers: BTreeMap<String, Peer>,
    last_read: String,
    list_at: f64,
}

impl Peers {
    pub(super) fn nodes(&self) -> usize {
        self.peers.len() + 1
    }

    /// Reads at most `budget` heartbeats.
    pub(super) fn listen(&mut self, folder: &Folder, now: f64, budget: usize) {
        if now >= self.list_at {
            for node in folder.nodes().into_iter().filter(|node| node != folder.node()) {
                self.peers.entry(node).or_insert(Peer { beat: None, heard_at: now, is_lost: false });
            }
            self.list_at = now + beat_period_s(self.nodes());
        }
        let (earlier, later): (Vec<_>, Vec<_>) = self.peers.iter_mut().partition(|(node, _)| **node <= self.last_read);
        let silence_s = 2.0 * beat_period_s(earlier.len() + later.len()) + DELAY_S;
        let mut lost = Vec::new();
        for (node, peer) in later.into_iter().chain(earlier).take(budget) {
            self.last_read.clone_from(node);
            let beat: Option<Heartbeat> = folder.load(&folder.beat_of(node));
            let serial = |beat: &Option<Heartbeat>| beat.as_ref().map(|beat| beat.serial);
            if beat.is_some() && serial(&beat) != serial(&peer.beat) {
                *peer = Peer { beat, heard_at: now, is_lost: false };
            } else if now - peer.heard_at > silence_s && !peer.is_lost && !peer.has_ended() {
                peer.is_lost = true;
                lost.push(node.clone());
                // A look that shows it advancing would outlast the truth.
                if peer.beat.as_ref().is_some_and(|beat| beat.node.looked.is_none()) {
                    let _ = fs::remove_file(folder.look_of(node));
                }
            }
        }
        if let [first, others @ ..] = &lost[..] {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            say(&format!(
                "no word from {first}{others} for {silence_s:.0} s. Either the node or only its watcher has gone."
            ));
        }
    }

    /// `own` is the judge's heartbeat, and `stall` the stall that is open.
    pub(super) fn survey(&mut self, folder: &Folder, now: f64, own: &Heartbeat, stall: Option<u64>) -> Survey {
        let mut survey = Survey { own_still_s: own.node.still_s, has_evidence: true, ..Survey::default() };
        let mut still_s = f64::INFINITY;
        let running = self.peers.values().filter(|peer| !peer.is_lost && !peer.has_ended());
        for (beat, heard_at) in running.map(|peer| (peer.beat.as_ref(), peer.heard_at)).chain([(Some(own), now)]) {
            let Some(Heartbeat { node, is_still, .. }) = beat else {
                still_s = 0.0;
                continue;
            };
            if !node.ranks.is_empty() {
                still_s = still_s.min(if *is_still { node.still_s + now - heard_at } else { 0.0 });
                survey.has_evidence &= node.looked == stall;
                survey.world_size = survey.world_size.max(node.world_size);
                survey.attempt = survey.attempt.max(node.attempt);
                survey.node_size = survey.node_size.max(node.ranks.len());
                survey.ranks.extend(node.ranks.iter().map(|rank| (rank.rank, rank.clone())));
            }
        }
        survey.still_s = if still_s.is_finite() { still_s } else { 0.0 };
        // A node that has gone, and whose ranks run elsewhere now, belongs to an earlier attempt.
        self.peers.retain(|name, peer| {
            let first = peer.beat.as_ref().and_then(|beat| beat.node.ranks.first()).map(|rank| rank.rank);
            let is_gone = peer.is_lost || peer.has_ended();
            let Some(rank) = first.filter(|rank| is_gone && survey.ranks.contains_key(rank)) else { return true };
            folder.retire(name, &format!("node-of-rank-{rank}"));
            false
        });
        for beat in self.peers.values().filter_map(|peer| peer.beat.as_ref()).filter(|beat| beat.has_ended) {
            survey.ranks.extend(beat.node.ranks.iter().map(|rank| (rank.rank, rank.clone())));
        }
        survey
    }
}

impl Peer {
    fn has_ended(&self) -> bool {
        self.beat.as_ref().is_some_and(|beat| beat.has_ended)
    }
}
