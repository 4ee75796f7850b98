//! The one table of facts about each collective: its buffers, its bandwidth rule and its right result.

use std::str::FromStr;

use crate::{UnknownName, same_name, shown_by_name};

/// A communication pattern over all members of a group.
///
/// Buffers are counted in *blocks* of `count` elements, where `count` is the argument that NCCL takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Collective {
    /// Every rank gets the reduction of all inputs.
    AllReduce,
    /// Every rank gets all inputs, in rank order.
    AllGather,
    /// Rank `r` gets the reduction of every rank's block `r`.
    ReduceScatter,
    /// Rank `r` gets every rank's block `r`.
    AllToAll,
    /// Every rank gets the root's input.
    Broadcast,
    /// The root gets the reduction of all inputs.
    Reduce,
    /// The root gets all inputs, in rank order.
    Gather,
    /// Rank `r` gets the root's block `r`.
    Scatter,
    /// Every rank sends to the next one and receives from the one before, as in nccl-tests.
    SendRecv,
}

/// Where one block of a collective's result comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A copy of one block of one member's input.
    Copy {
        /// The member's position in the group.
        from: usize,
        /// The block of its input.
        block: usize,
    },
    /// The reduction of one block over the inputs of all members.
    Reduction {
        /// The block of each input.
        block: usize,
    },
}

/// How many blocks a buffer holds, and on which ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    One,
    PerRank,
    OneAtRoot,
    PerRankAtRoot,
}

impl Extent {
    #[inline]
    fn blocks(self, ranks: usize, is_root: bool) -> usize {
        match self {
            Self::OneAtRoot | Self::PerRankAtRoot if !is_root => 0,
            Self::One | Self::OneAtRoot => 1,
            Self::PerRank | Self::PerRankAtRoot => ranks,
        }
    }
}

struct Facts {
    name: &'static str,
    input: Extent,
    output: Extent,
    reduces: bool,
    /// How often `(n - 1) / n` of the size crosses each rank's link; `None` where the whole size does.
    passes: Option<f64>,
}

impl Collective {
    /// Every collective.
    pub const ALL: [Self; 9] = [
        Self::AllReduce,
        Self::AllGather,
        Self::ReduceScatter,
        Self::AllToAll,
        Self::Broadcast,
        Self::Reduce,
        Self::Gather,
        Self::Scatter,
        Self::SendRecv,
    ];

    #[inline]
    fn facts(self) -> Facts {
        use Extent::{One, OneAtRoot, PerRank, PerRankAtRoot};
        let (name, input, output, reduces, passes) = match self {
            Self::AllReduce => ("all_reduce", One, One, true, Some(2.0)),
            Self::AllGather => ("all_gather", One, PerRank, false, Some(1.0)),
            Self::ReduceScatter => ("reduce_scatter", PerRank, One, true, Some(1.0)),
            Self::AllToAll => ("all_to_all", PerRank, PerRank, false, Some(1.0)),
            Self::Broadcast => ("broadcast", OneAtRoot, One, false, None),
            Self::Reduce => ("reduce", One, OneAtRoot, true, None),
            Self::Gather => ("gather", One, PerRankAtRoot, false, Some(1.0)),
            Self::Scatter => ("scatter", PerRankAtRoot, One, false, Some(1.0)),
            Self::SendRecv => ("send_recv", One, One, false, None),
        };
        Facts { name, input, output, reduces, passes }
    }

    /// The spelling used in flags and results, such as `all_reduce`.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// Finds a collective by any spelling that differs only in case and punctuation.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|collective| same_name(collective.name(), name))
    }

    /// Whether it takes a reduction.
    #[inline]
    pub fn reduces(self) -> bool {
        self.facts().reduces
    }

    /// Whether it takes a root.
    #[inline]
    pub fn has_root(self) -> bool {
        self.input_blocks(1, false) == 0 || self.output_blocks(1, false) == 0
    }

    /// Blocks that a rank gives, in a group of `ranks`.
    #[inline]
    pub fn input_blocks(self, ranks: usize, is_root: bool) -> usize {
        self.facts().input.blocks(ranks, is_root)
    }

    /// Blocks that a rank gets, in a group of `ranks`.
    #[inline]
    pub fn output_blocks(self, ranks: usize, is_root: bool) -> usize {
        self.facts().output.blocks(ranks, is_root)
    }

    /// Blocks in the largest buffer. Their bytes are what nccl-tests calls `size`.
    pub fn size_blocks(self, ranks: usize) -> usize {
        self.input_blocks(ranks, true).max(self.output_blocks(ranks, true))
    }

    /// The factor that turns `algbw` (size over time) into `busbw`, by the rules of nccl-tests.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let ranks = ranks.max(1) as f64;
        self.facts().passes.map_or(1.0, |passes| passes * (ranks - 1.0) / ranks)
    }

    /// The definition of the result: where `block` of the output at `position` comes from.
    pub fn origin(self, ranks: usize, root: usize, position: usize, block: usize) -> Origin {
        match self {
            Self::AllReduce | Self::Reduce => Origin::Reduction { block: 0 },
            Self::ReduceScatter => Origin::Reduction { block: position },
            Self::AllGather | Self::Gather => Origin::Copy { from: block, block: 0 },
            Self::AllToAll => Origin::Copy { from: block, block: position },
            Self::Broadcast => Origin::Copy { from: root, block: 0 },
            Self::Scatter => Origin::Copy { from: root, block: position },
            Self::SendRecv => Origin::Copy { from: (position + ranks - 1) % ranks, block: 0 },
        }
    }
}

shown_by_name!(Collective);

impl FromStr for Collective {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Self::from_name(name).ok_or_else(|| UnknownName::new("collective", name, Self::ALL.map(Self::name)))
    }
}

/// How a reducing collective combines elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ReduceOp {
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// The largest.
    Max,
    /// The smallest.
    Min,
    /// The sum divided by the number of ranks.
    Avg,
}

impl ReduceOp {
    /// Every built-in reduction, in the order of NCCL's codes.
    pub const ALL: [Self; 5] = [Self::Sum, Self::Prod, Self::Max, Self::Min, Self::Avg];

    /// The spelling used in flags and results.
    pub fn name(self) -> &'static str {
        ["sum", "prod", "max", "min", "avg"][self as usize]
    }

    /// The value of `ncclRedOp_t`.
    pub fn nccl_code(self) -> u8 {
        self as u8
    }

    /// The reduction with this value of `ncclRedOp_t`; `None` for one that the user made.
    #[inline]
    pub fn from_nccl_code(code: u64) -> Option<Self> {
        Self::ALL.get(usize::try_from(code).ok()?).copied()
    }
}

shown_by_name!(ReduceOp);

impl FromStr for ReduceOp {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let found = Self::ALL.into_iter().find(|op| same_name(op.name(), name));
        found.ok_or_else(|| UnknownName::new("reduction", name, Self::ALL.map(Self::name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_block_comes_from_an_input_that_exists() {
        for collective in Collective::ALL {
            for (ranks, root) in [(1, 0), (2, 1), (5, 3)] {
                for position in 0..ranks {
                    for index in 0..collective.output_blocks(ranks, position == root) {
                        let (givers, block) = match collective.origin(ranks, root, position, index) {
                            Origin::Copy { from, block } => (from..from + 1, block),
                            Origin::Reduction { block } => (0..ranks, block),
                        };
                        for giver in givers {
                            assert!(giver < ranks && block < collective.input_blocks(ranks, giver == root));
                        }
                    }
                }
            }
        }
    }

    #[test]
    fn bus_factors_are_those_of_nccl_tests() {
        let factors = Collective::ALL.map(|collective| collective.bus_factor(8));
        assert_eq!(factors, [1.75, 0.875, 0.875, 0.875, 1.0, 1.0, 0.875, 0.875, 1.0]);
    }

    #[test]
    fn names_are_found_in_every_spelling() {
        for name in ["AlltoAll", "AllToAll", "ALLTOALL", "all-to-all"] {
            assert_eq!(name.parse(), Ok(Collective::AllToAll));
        }
        assert!("allreduc".parse::<Collective>().unwrap_err().to_string().contains("all_reduce, all_gather"));
    }
}
