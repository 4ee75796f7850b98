//! One node's part in a job of many: its heartbeat, the judge's orders, and its turn as the judge.
//!
//! Whichever node first creates the file for a term is the judge, until it ends or falls silent. The rates at which
//! nodes write and read fall as the job grows, except for one burst at each stall.

use std::fs;
use std::time::SystemTime;

use super::events::Event;
use super::judge::{Judge, VerdictSource, stall_after_s};
use super::messages::{Heartbeat, Identity, NodeState, Orders, Record};
use super::survey::Peers;
use crate::folder::Folder;
use crate::policy::{BEAT_S, BEATS_PER_S, LEASE_S, LONG_STALL_S, Limits, URGENT_BEATS_PER_S, beat_period_s};

const ORDERS: &str = "orders";
/// The age at which a heartbeat that is found at the start is taken for an earlier run's.
const STALE_BEAT_S: f64 = 60.0;
/// How many terms' files are kept, for a node that claims one late.
const KEPT_TERMS: u64 = 16;

pub(super) struct Member {
    limits: Limits,
    beat: Heartbeat,
    beat_at: f64,
    orders: Orders,
    read_at: f64,
    /// When the orders were last seen to change, or were written.
    changed_at: f64,
    office: Option<(Judge, Peers)>,
}

impl Member {
    /// Joins the job that uses the folder, or starts a new one in it.
    pub(super) fn join(folder: &Folder, identity: Identity, limits: Limits) -> Self {
        let beat = Heartbeat { identity, serial: 0, has_ended: false, is_still: false, node: NodeState::default() };
        let orders = folder.load::<Orders>(&folder.private(ORDERS));
        let mut member =
            Self { limits, beat, beat_at: 0.0, orders: Orders::default(), read_at: 0.0, changed_at: 0.0, office: None };
        member.publish(folder, 0.0);
        // Ages are on the file server's clock, which the heartbeat has just read.
        let modified = |path| fs::metadata(path).and_then(|file| file.modified()).ok();
        let now = modified(folder.beat_of(folder.node())).unwrap_or_else(SystemTime::now);
        let age_s =
            |path| modified(path).and_then(|time| now.duration_since(time).ok()).map_or(0.0, |age| age.as_secs_f64());
        let own = member.beat.identity.clone();
        let is_over = |orders: &Orders| {
            let has_ended = (orders.has_resigned || orders.record.stop) && !own.is_sibling_of(&orders.judge);
            has_ended
                || age_s(folder.private(ORDERS)) > LEASE_S
                || own.has_outlived(&orders.judge) && !orders.has_resigned
        };
        match orders {
            Some(orders) if !is_over(&orders) => member.orders = orders,
            _ => {
                let term = orders.map_or(0, |orders| orders.term);
                member.orders = Orders { term, run: term + 1, ..Orders::default() };
                member.stand(folder, 0.0);
            }
        }
        if member.is_judge() {
            let is_earlier = |node: &String| {
                folder.load::<Heartbeat>(&folder.beat_of(node)).is_some_and(|beat| {
                    let is_gone = beat.has_ended
                        || own.has_outlived(&beat.identity)
                        || age_s(folder.beat_of(node)) > STALE_BEAT_S;
                    is_gone && !own.is_sibling_of(&beat.identity)
                })
            };
            let earlier: Vec<String> = folder.nodes().into_iter().filter(is_earlier).collect();
            if !earlier.is_empty() {
                folder.retire_run(&earlier);
            }
            folder.tolerate(folder.mark());
        }
        member
    }

    pub(super) fn is_judge(&self) -> bool {
        self.office.is_some()
    }

    pub(super) fn record(&self) -> &Record {
        &self.orders.record
    }

    /// Whether this node is the first of its run to ask.
    pub(super) fn claim_verdict(&self, folder: &Folder) -> bool {
        folder.claim(&format!("verdict-{}", self.orders.run))
    }

    /// Reads the orders if it is time, and takes over from a judge that has gone.
    pub(super) fn listen(&mut self, folder: &Folder, now: f64) {
        let period_s = beat_period_s(self.orders.nodes);
        let expects_orders = self.beat.is_still && self.beat.node.looked.is_none() && self.is_stall_young();
        let gap_s = match self.orders.record.stall {
            _ if expects_orders || self.is_judge() => 0.0,
            Some(_) => period_s / 4.0,
            None => period_s,
        };
        if now - self.read_at < gap_s {
            return;
        }
        self.read_orders(folder, now);
        if !self.is_judge() && (self.orders.has_resigned || now - self.changed_at > LEASE_S) {
            self.stand(folder, now);
        }
    }

    pub(super) fn read_orders(&mut self, folder: &Folder, now: f64) {
        self.read_at = now;
        if let Some(orders) = folder.load::<Orders>(&folder.private(ORDERS))
            && (orders.term, orders.serial) > (self.orders.term, self.orders.serial)
        {
            (self.orders, self.changed_at, self.office) = (orders, now, None);
        }
    }

    fn stand(&mut self, folder: &Folder, now: f64) {
        let term = self.orders.term + 1;
        self.orders = Orders { term, serial: 0, has_resigned: false, ..self.orders.clone() };
        self.changed_at = now;
        if folder.claim(&format!("term-{term}")) {
            self.orders.judge = self.beat.identity.clone();
            self.office = Some((Judge::new(self.limits), Peers::default()));
            self.write_orders(folder, now);
            for name in ["term", "verdict"] {
                let _ = fs::remove_file(folder.private(&format!("{name}-{}", term.saturating_sub(KEPT_TERMS))));
            }
        }
    }

    /// Writes a heartbeat if there is news, or if it is this node's turn.
    pub(super) fn report(&mut self, folder: &Folder, now: f64, node: NodeState) {
        let is_still = !node.ranks.is_empty() && node.still_s >= stall_after_s(self.record(), self.limits);
        let before = &self.beat.node;
        let is_news =
            is_still != self.beat.is_still || is_still && (node.looked != before.looked || node.ranks != before.ranks);
        (self.beat.is_still, self.beat.node) = (is_still, node);
        if is_news || now - self.beat_at >= beat_period_s(self.orders.nodes) {
            self.publish(folder, now);
        }
    }

    /// Does the judge's work, if this node is the judge. While `is_muted` it only keeps its office.
    pub(super) fn judge(
        &mut self,
        folder: &Folder,
        now: f64,
        verdicts: &mut dyn VerdictSource,
        is_muted: bool,
    ) -> Vec<Event> {
        let is_urgent = self.beat.is_still && self.is_stall_young();
        let Some((judge, peers)) = &mut self.office else { return Vec::new() };
        peers.listen(folder, now, if is_urgent { URGENT_BEATS_PER_S } else { BEATS_PER_S });
        let before = self.orders.record.clone();
        let survey = peers.survey(folder, now, &self.beat, before.stall.as_ref().map(|stall| stall.id));
        let events = if is_muted { Vec::new() } else { judge.step(now, &survey, &mut self.orders.record, verdicts) };
        self.orders.nodes = peers.nodes();
        if self.orders.record != before || now - self.changed_at >= BEAT_S {
            self.write_orders(folder, now);
        }
        events
    }

    pub(super) fn leave(&mut self, folder: &Folder, now: f64, node: NodeState) {
        (self.beat.has_ended, self.beat.node) = (true, node);
        self.publish(folder, now);
        if self.is_judge() {
            self.orders.has_resigned = true;
            self.write_orders(folder, now);
        }
    }

    /// Whether the stall has yet to become a hang, if it is going to become one at once.
    fn is_stall_young(&self) -> bool {
        self.beat.node.still_s < self.limits.hang_after.as_secs_f64().min(LONG_STALL_S) + LONG_STALL_S
    }

    fn publish(&mut self, folder: &Folder, now: f64) {
        (self.beat.serial, self.beat_at) = (self.beat.serial + 1, now);
        folder.tolerate(folder.store(&folder.beat_of(folder.node()), &self.beat));
    }

    fn write_orders(&mut self, folder: &Folder, now: f64) {
        (self.orders.serial, self.changed_at) = (self.orders.serial + 1, now);
        folder.tolerate(folder.store(&folder.private(ORDERS), &self.orders));
    }
}
