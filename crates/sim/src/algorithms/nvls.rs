//! In-switch reduction. A node's switch adds up its ranks' chunks and gives each rank a slice. Between nodes, the
//! slices are reduced over binary trees. The switch then multicasts them.

use ranklens_model::Collective;

use super::trees::{Family, seats};
use super::{Algorithm, Built, pipeline_chunks};
use crate::program::{Landing, Parts, Problem, Program, Span, Step, phase_names};
use crate::topology::Shape;

pub(super) const ALGORITHM: Algorithm = Algorithm {
    name: "nvls",
    summary: "reduction and multicast in each node's switch, with binary trees between nodes",
    collectives: &[Collective::AllReduce],
    build,
};

/// The four lanes of each of the two trees.
const FEED: u16 = 0;
const REDUCE: u16 = 1;
const BROADCAST: u16 = 2;
const COLLECT: u16 = 3;

fn build(problem: &Problem<'_>) -> Built {
    let (topology, nodes) = (problem.topology, problem.nodes());
    let level = topology.innermost();
    let misfit = match () {
        () if !matches!(level.fabric.shape, Shape::Switch) => Some("its innermost level to be a switch"),
        () if topology.nccl.as_ref().is_none_or(|nccl| nccl.nvls.is_none()) => {
            Some("a switch that can reduce, which `nvls: true` under `nccl` declares")
        }
        () if topology.any_link_down() => Some("every link to be up"),
        () if nodes.iter().any(|node| node.len() != nodes[0].len()) => Some("equally many ranks on every node"),
        () => None,
    };
    if let Some(need) = misfit {
        return Err(level.at.error(format!("nvls needs {need}; change that, or use nccl_ring or nccl_tree")));
    }
    let seats = seats(&nodes);
    let chunks = pipeline_chunks(problem.bytes() / (2 * nodes[0].len() as u64), nodes.len().ilog2());
    Ok(Box::new(InSwitch { nodes, seats, halves: problem.whole().cut(2), chunks }))
}

struct InSwitch {
    nodes: Vec<Vec<u32>>,
    /// The node of each position, and its index there.
    seats: Vec<(u32, u32)>,
    halves: Parts,
    chunks: u32,
}

impl InSwitch {
    fn rank_step(&self, position: u32, chunk: Span, step: &mut Step) {
        let (node, seat) = self.seats[position as usize];
        let switch = self.seats.len() as u32 + node;
        let slice = chunk.cut(self.nodes[0].len() as u32).part(seat);
        let family = Family::in_binary_tree(node, self.nodes.len() as u32, step.lane > COLLECT)
            .map(|other| self.nodes[other as usize][seat as usize]);
        match step.lane % 4 {
            FEED => step.send(switch, chunk),
            REDUCE => {
                step.receive(switch, Landing::Store, slice);
                family.reduce(position, slice, step);
            }
            BROADCAST => {
                family.broadcast(position, slice, step);
                step.send(switch, slice);
            }
            _ => step.receive(switch, Landing::Store, chunk),
        }
    }

    fn switch_step(&self, ranks: &[u32], chunk: Span, step: &mut Step) {
        let slices = chunk.cut(ranks.len() as u32);
        let seated = || (0..).zip(ranks.iter().copied());
        match step.lane % 4 {
            FEED => {
                for (seat, rank) in seated() {
                    step.receive(rank, if seat == 0 { Landing::Store } else { Landing::Reduce }, chunk);
                }
                seated().for_each(|(seat, rank)| step.send_to_lane(rank, step.lane + 1, slices.part(seat)));
            }
            BROADCAST => {
                seated().for_each(|(seat, rank)| step.receive(rank, Landing::Store, slices.part(seat)));
                seated().for_each(|(_, rank)| step.send_to_lane(rank, step.lane + 1, chunk));
            }
            _ => {}
        }
    }
}

impl Program for InSwitch {
    fn phases(&self) -> Vec<String> {
        phase_names(&["reduce in the switch", "reduce slices", "broadcast slices", "multicast"])
    }

    fn lanes(&self) -> u16 {
        8
    }

    fn switches(&self) -> Vec<u32> {
        self.nodes.iter().map(|node| node[0]).collect()
    }

    fn step(&self, position: u32, index: u32, step: &mut Step) -> bool {
        let chunk = self.halves.part((step.lane / 4).into()).cut(self.chunks).part(index);
        step.phase = (step.lane % 4) as u8;
        match (position as usize).checked_sub(self.seats.len()) {
            None => self.rank_step(position, chunk, step),
            Some(node) => self.switch_step(&self.nodes[node], chunk, step),
        }
        index < self.chunks
    }
}
