//! What NCCL adds to a machine: the `nccl` key of a topology file.
//!
//! Choosing is kept apart from timing. [`tuner`] chooses as NCCL does, from NCCL's own constants. The engine then
//! times that choice with the costs in this file, which may be fitted to measurements.

mod correction;
mod file;
mod tuner;

use ranklens_model::{Collective, UnknownName};
use serde::Serialize;

pub(crate) use self::correction::Correction;
pub(crate) use self::tuner::Selection;
use crate::engine::{Carriage, Costs};
use crate::program::Problem;
use crate::time;
use crate::topology::{Shape, Topology};

/// NCCL on one machine.
#[derive(Debug, Clone)]
pub(crate) struct Nccl {
    pub(crate) generation: Generation,
    /// How many channels a large message uses.
    pub(crate) channels: u32,
    /// How fast a rank in a ring copies its own block, which takes no time if this is not given.
    pub(crate) copy_bandwidth: Option<f64>,
    /// How long the host needs to issue a call. Calls are queued, so this is not added, but none takes less.
    pub(crate) issue_time: Option<f64>,
    /// How long a rank in an all-to-all needs for each peer on another node, whatever the size.
    pub(crate) peer_time: Option<f64>,
    /// In the order of [`Protocol::ALL`].
    pub(crate) protocols: [ProtocolCosts; 3],
    pub(crate) has_ll128: bool,
    pub(crate) nvls: Option<InSwitch>,
    pub(crate) measured: Option<Measured>,
    pub(crate) corrections: Vec<Correction>,
}

/// A GPU architecture, which sets NCCL's constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    Volta,
    Ampere,
    Hopper,
    Blackwell,
}

impl Generation {
    pub(crate) const ALL: [Self; 4] = [Self::Volta, Self::Ampere, Self::Hopper, Self::Blackwell];

    pub(crate) fn name(self) -> &'static str {
        ["volta", "ampere", "hopper", "blackwell"][self as usize]
    }
}

/// How NCCL frames the data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// A flag beside every 4 bytes: the lowest latency, at half of the bandwidth.
    Ll,
    /// A flag in every 128 bytes.
    Ll128,
    /// The bare data, with explicit synchronisation.
    Simple,
}

impl Protocol {
    pub(crate) const ALL: [Self; 3] = [Self::Ll, Self::Ll128, Self::Simple];

    /// The name in flags, files and JSON.
    pub fn name(self) -> &'static str {
        ["ll", "ll128", "simple"][self as usize]
    }
}

impl std::str::FromStr for Protocol {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let found = Self::ALL.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| UnknownName::new("protocol", name, Self::ALL.map(Self::name)))
    }
}

/// One of NCCL's algorithms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Scheme {
    Ring,
    Tree,
    InSwitch,
    PointToPoint,
}

impl Scheme {
    pub(crate) const ALL: [Self; 4] = [Self::Ring, Self::Tree, Self::InSwitch, Self::PointToPoint];
}

/// What a protocol costs, beyond the links' latency and the device's launch. Times are in seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProtocolCosts {
    pub(crate) launch: f64,
    pub(crate) inside_node: HopCosts,
    pub(crate) between_nodes: HopCosts,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct HopCosts {
    /// The share of a link's bandwidth that the payload gets.
    pub(crate) efficiency: f64,
    pub(crate) latency: f64,
}

/// What reduction in the switch costs, in place of the Simple protocol's launch and efficiency inside a node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct InSwitch {
    pub(crate) launch: f64,
    pub(crate) efficiency: f64,
}

/// The extent of the runs that a file was fitted to.
#[derive(Debug, Clone)]
pub(crate) struct Measured {
    pub(crate) ranks: u32,
    pub(crate) nodes: u32,
    pub(crate) smallest: u64,
    pub(crate) largest: u64,
    pub(crate) collectives: Vec<Collective>,
}

/// How a group lies on the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Layout {
    pub(crate) ranks: u32,
    pub(crate) nodes: u32,
    /// The rails that every node of the group can use.
    pub(crate) rails: u32,
    pub(crate) can_reduce_in_switch: bool,
}

impl Layout {
    pub(crate) fn of(problem: &Problem<'_>) -> Self {
        let (topology, nodes) = (problem.topology, problem.nodes());
        let rails = |node: &Vec<u32>| {
            let Some(network) = topology.network() else { return 1 };
            let port = |position: &u32| network.port_for(problem.members[*position as usize] % network.inner);
            node.chunk_by(|one, other| port(one) == port(other)).count() as u32
        };
        let can_reduce_in_switch = matches!(topology.innermost().fabric.shape, Shape::Switch)
            && !topology.any_link_down()
            && nodes.iter().all(|node| node.len() == nodes[0].len());
        let rails = nodes.iter().map(rails).min().unwrap_or(1);
        Self { ranks: problem.size(), nodes: nodes.len() as u32, rails, can_reduce_in_switch }
    }

    pub(crate) fn per_node(&self) -> u32 {
        self.ranks.div_ceil(self.nodes)
    }

    /// Channels that take the same links are simulated as one lane: so one for each rail in use.
    pub(crate) fn lanes(&self, channels: u32) -> u32 {
        if self.nodes == 1 { 1 } else { self.rails.min(channels) }
    }
}

/// The bandwidths that NCCL's choice depends on, in bytes per second.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bandwidths {
    pub(crate) inside_node: f64,
    pub(crate) rail: f64,
}

impl Bandwidths {
    pub(crate) fn of(topology: &Topology) -> Self {
        let inside_node = topology.innermost().fabric.wire.bandwidth;
        Self { inside_node, rail: topology.network().map_or(inside_node, |level| level.fabric.wire.bandwidth) }
    }
}

impl Nccl {
    /// NCCL with the costs that its own tuning constants give a ring.
    pub(crate) fn new(generation: Generation) -> Self {
        let protocols = Protocol::ALL.map(|protocol| {
            let beyond_ll = |times: [f64; 3]| (times[protocol as usize] - times[0]) * 1e-6;
            let efficiency = tuner::PAYLOAD_SHARE[protocol as usize];
            ProtocolCosts {
                launch: beyond_ll(tuner::RING.base),
                inside_node: HopCosts { efficiency, latency: beyond_ll(tuner::RING.inside_node) },
                between_nodes: HopCosts { efficiency, latency: beyond_ll(tuner::RING.between_nodes) },
            }
        });
        let channels = [12, 24, 24, 32][generation as usize];
        Self {
            generation,
            channels,
            copy_bandwidth: None,
            issue_time: None,
            peer_time: None,
            protocols,
            has_ll128: true,
            nvls: None,
            measured: None,
            corrections: Vec::new(),
        }
    }

    /// The launch, and the latency inside and between nodes, that NCCL's constants give LL.
    pub(crate) fn usual_latencies() -> (f64, f64, f64) {
        (tuner::RING.base[0] * 1e-6, tuner::RING.inside_node[0] * 1e-6, tuner::RING.between_nodes[0] * 1e-6)
    }

    /// In-switch reduction with the costs that NCCL's constants give it.
    pub(crate) fn usual_nvls(&self) -> InSwitch {
        let launch = (tuner::IN_SWITCH_LATENCY - tuner::RING.base[0]) * 1e-6;
        InSwitch { launch, efficiency: tuner::in_switch_share(self.generation) }
    }

    /// The seconds that each rank spends on copying its own block, which is why small rings get less of the bandwidth.
    pub(crate) fn copy_time(&self, scheme: Scheme, (collective, bytes): (Collective, u64), ranks: u32) -> f64 {
        let bandwidth = self.copy_bandwidth.filter(|_| scheme == Scheme::Ring && !collective.has_root());
        bandwidth.map_or(0.0, |bandwidth| bytes as f64 / f64::from(ranks) / bandwidth)
    }

    /// The seconds that each rank spends on its peers, which is why a small all-to-all grows with the group.
    pub(crate) fn peers_time(&self, collective: Collective, layout: Layout) -> f64 {
        let each = self.peer_time.filter(|_| collective == Collective::AllToAll);
        each.map_or(0.0, |each| each * f64::from(layout.ranks - layout.per_node()))
    }

    /// The costs of a selection. Inside a node, each channel is good for its share of the bandwidth.
    pub(crate) fn costs_of(&self, selection: Selection) -> ProtocolCosts {
        let mut costs = self.protocols[selection.protocol as usize];
        if let Some(nvls) = self.nvls.filter(|_| selection.scheme == Scheme::InSwitch) {
            (costs.launch, costs.inside_node.efficiency) = (nvls.launch, nvls.efficiency);
        }
        costs.inside_node.efficiency *= f64::from(selection.channels) / f64::from(self.channels);
        costs
    }

    /// All costs of a selection as the engine takes them.
    pub(crate) fn engine_costs(&self, selection: Selection, problem: &Problem<'_>) -> Costs {
        let costs = self.costs_of(selection);
        let copy = self.copy_time(selection.scheme, (problem.collective, problem.bytes()), problem.size());
        let peers = self.peers_time(problem.collective, Layout::of(problem));
        let carriage =
            |hop: HopCosts| Carriage { stretch: 1.0 / hop.efficiency, latency: time::from_seconds(hop.latency) };
        Costs {
            launch: time::from_seconds(problem.topology.device.launch + costs.launch + peers),
            copy: time::from_seconds(copy),
            least: time::from_seconds(self.issue_time.unwrap_or(0.0)),
            inside_node: carriage(costs.inside_node),
            between_nodes: carriage(costs.between_nodes),
        }
    }
}
