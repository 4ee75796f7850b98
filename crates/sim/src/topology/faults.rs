//! Single links that are slow or down: the `links` key of a topology file.

use ranklens_model::{Rank, name_ranks};

use super::links::Exit;
use super::{Level, MOST_RANKS, Place, Shape, Topology, Wire};
use crate::error::{Error, Source};
use crate::yaml::Node;

/// A link that differs from the others of its level, in both directions.
#[derive(Debug, Clone)]
pub struct Fault {
    /// The index of its level.
    pub depth: usize,
    /// The rank at one end, or under the leaf whose uplink it is.
    pub rank: u32,
    end: End,
    /// Whether it carries nothing at all.
    pub down: bool,
    bandwidth: Option<f64>,
    latency: Option<f64>,
    at: Source,
}

#[derive(Debug, Clone, Copy)]
enum End {
    Rank(u32),
    Switch,
    Spine,
}

impl Fault {
    pub(super) fn read(node: &Node, levels: &[Level]) -> Result<Self, Error> {
        node.allow_only("a link", &["between", "port", "uplink", "level", "bandwidth", "latency", "down"])?;
        let number = |node: &Node| node.whole(0..=MOST_RANKS);
        let (rank, end) = match (node.get("between").map(Node::items), node.get("port"), node.get("uplink")) {
            (Some([one, other]), None, None) => (number(one)?, End::Rank(number(other)?)),
            (None, Some(rank), None) => (number(rank)?, End::Switch),
            (None, None, Some(rank)) => (number(rank)?, End::Spine),
            _ => return Err(node.at.error("name the link with one of `between: [3, 4]`, `port: 3` and `uplink: 3`")),
        };
        let fault = Self {
            depth: level_of(node, levels, rank, end)?,
            rank,
            end,
            down: node.optional("down", Node::flag)?.unwrap_or(false),
            bandwidth: node.optional("bandwidth", Node::bandwidth)?,
            latency: node.optional("latency", Node::delay)?,
            at: node.at.clone(),
        };
        if node.get("down").is_none() && fault.bandwidth.is_none() && fault.latency.is_none() {
            return Err(node.at.error("say what differs with `bandwidth`, `latency` or `down: true`"));
        }
        Ok(fault)
    }

    /// The rank at the other end, unless a switch is there.
    pub fn peer(&self) -> Option<u32> {
        if let End::Rank(rank) = self.end { Some(rank) } else { None }
    }

    /// Whether it is the uplink of a leaf.
    pub fn is_uplink(&self) -> bool {
        matches!(self.end, End::Spine)
    }
}

fn level_of(node: &Node, levels: &[Level], rank: u32, end: End) -> Result<usize, Error> {
    let name = node.optional("level", Node::text)?;
    let could_be = |level: &Level| match (end, &level.fabric.shape) {
        _ if name.is_some_and(|name| name != level.name) => false,
        (End::Rank(peer), _) => level.member_of(rank) != level.member_of(peer),
        (End::Switch, Shape::Switch) | (End::Switch | End::Spine, Shape::FatTree { .. }) => true,
        _ => false,
    };
    let names = || levels.iter().map(|level| level.name.as_str()).collect::<Vec<_>>().join(", ");
    let mut candidates = levels.iter().enumerate().filter(|(_, level)| could_be(level)).map(|(depth, _)| depth);
    match (candidates.next(), candidates.next(), end) {
        (Some(depth), None, _) | (Some(depth), _, End::Rank(_)) => Ok(depth),
        (Some(_), ..) => Err(node.at.error(format!("say which level is meant: add `level` with one of {}", names()))),
        (None, ..) => Err(node.at.error(format!(
            "there is no such link; `between` needs two ranks, `port` a switch or fat_tree, `uplink` a fat_tree, \
             and `level` one of {}",
            names()
        ))),
    }
}

impl Topology {
    pub(super) fn apply_faults(&mut self) -> Result<(), Error> {
        self.changed.clear();
        for fault in &self.faults {
            let [out, back] = self.both_ways(fault)?;
            // The latency of a port is charged once, on the way out of the switch.
            let latency_out = fault.latency.filter(|_| !matches!(fault.end, End::Switch));
            for (exit, latency) in [(out, latency_out), (back, fault.latency)] {
                let bandwidth = fault.bandwidth.unwrap_or(exit.wire.bandwidth);
                let wire = Wire { bandwidth, latency: latency.unwrap_or(exit.wire.latency) };
                if self.changed.insert(exit.link, (!fault.down).then_some(wire)).is_some() {
                    return Err(fault.at.error("this link is listed twice; keep one entry"));
                }
            }
        }
        let Some(last_down) = self.faults.iter().rfind(|fault| fault.down) else { return Ok(()) };
        let reached = self.explore(0, None);
        let (joined, apart): (Vec<u32>, Vec<u32>) =
            (0..self.ranks()).partition(|rank| reached.contains_key(&Place::rank(*rank)));
        if apart.is_empty() {
            return Ok(());
        }
        let fewer = name_ranks(std::cmp::min_by_key(apart, joined, Vec::len).into_iter().map(Rank));
        Err(last_down.at.error(format!("the links that are down leave {fewer} disconnected; bring one back up")))
    }

    fn both_ways(&self, fault: &Fault) -> Result<[Exit; 2], Error> {
        if fault.rank.max(fault.peer().unwrap_or(0)) >= self.ranks() {
            return Err(fault.at.error(format!("there is no such rank; the last is {}", self.ranks() - 1)));
        }
        let exits = |place| {
            let mut exits = Vec::new();
            self.sound_exits(fault.depth, place, |exit| exits.push(exit));
            exits
        };
        let mut start = Place::rank(fault.rank);
        let own = exits(start);
        let out = match (fault.end, own.first()) {
            (End::Rank(peer), _) => own.iter().copied().find(|exit| exit.to == Place::rank(peer)),
            (End::Spine, Some(port)) => {
                start = port.to;
                exits(start).first().copied()
            }
            (_, port) => port.copied(),
        };
        let pair = out.and_then(|out| Some([out, exits(out.to).into_iter().find(|exit| exit.to == start)?]));
        pair.ok_or_else(|| {
            let (rank, level) = (fault.rank, &self.levels[fault.depth].name);
            let neighbours: Vec<Rank> =
                own.iter().filter(|exit| exit.to.is_rank()).map(|exit| Rank(exit.to.rank)).collect();
            fault.at.error(match (own.is_empty(), neighbours.is_empty()) {
                (true, _) => format!("rank {rank} has no link on the level `{level}`; name the gateway's rank"),
                (_, true) => format!("rank {rank} is joined to a switch on the level `{level}`; write `port: {rank}`"),
                _ => {
                    format!("there is no such link; on `{level}`, rank {rank} is joined to {}", name_ranks(neighbours))
                }
            })
        })
    }
}
