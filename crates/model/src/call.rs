//! One call of the communication library by one rank.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{Collective, DataType, Position, ReduceOp, shown_by_name};

/// A recorded call. Jobs have many millions, so it is 16 bytes and points into the tables of its [`crate::Track`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// Index into the track's signatures.
    pub signature: u32,
    /// The line of a log, or the entry of a dump or trace.
    pub place: u32,
    /// The library's own counter. The track's [`crate::Numbering`] says what it is good for.
    pub number: u32,
    /// Index into the track's handles.
    pub handle: u16,
    /// What is known of its outcome.
    pub state: State,
    /// Whether it is known to be in one group call with the track's previous call.
    pub grouped: bool,
}

/// What a record says about the outcome of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// It was issued. A log shows no more.
    Issued,
    /// It had not finished when the record was written.
    Pending,
    /// The back end stopped tracking it, which Gloo does after a failure too.
    Retired,
    /// It finished.
    Completed,
}

/// The kind of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    /// A call that all members make.
    Collective(Collective),
    /// A barrier, which all members make too.
    Barrier,
    /// A message to one peer.
    Send,
    /// A message from one peer.
    Recv,
    /// A call that all members make, of a kind that has no row in the table.
    Other,
}

impl Op {
    /// The spelling used in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Collective(collective) => collective.name(),
            Self::Barrier => "barrier",
            Self::Send => "send",
            Self::Recv => "recv",
            Self::Other => "other",
        }
    }

    /// Finds the kind in a name as NCCL, RCCL or PyTorch spell it: `AllGather`, `_all_gather_base`, `mscclFuncAllGather`.
    pub fn from_name(name: &str) -> Option<Self> {
        use Collective::{AllGather, AllReduce, AllToAll, Broadcast, Gather, Reduce, ReduceScatter, Scatter};
        // Longer names come before the names that they contain.
        const NAMES: [(&str, Op); 14] = [
            ("barrier", Op::Barrier),
            ("sparse", Op::Other),
            ("allreduce", Op::Collective(AllReduce)),
            ("allgather", Op::Collective(AllGather)),
            ("reducescatter", Op::Collective(ReduceScatter)),
            ("alltoall", Op::Collective(AllToAll)),
            ("broadcast", Op::Collective(Broadcast)),
            ("bcast", Op::Collective(Broadcast)),
            ("reduce", Op::Collective(Reduce)),
            ("gather", Op::Collective(Gather)),
            ("scatter", Op::Collective(Scatter)),
            ("send", Op::Send),
            ("recv", Op::Recv),
            ("receive", Op::Recv),
        ];
        let letters: String = name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
        NAMES.iter().find(|(part, _)| letters.contains(part)).map(|&(_, op)| op)
    }

    /// Whether it is a send or a receive.
    pub fn is_point_to_point(self) -> bool {
        matches!(self, Self::Send | Self::Recv)
    }

    /// The collective, if it is one of the table.
    pub fn collective(self) -> Option<Collective> {
        match self {
            Self::Collective(collective) => Some(collective),
            _ => None,
        }
    }

    /// Whether no member can finish it before every member has entered it.
    pub fn needs_everyone(self) -> bool {
        self == Self::Barrier || self.collective().is_some_and(|collective| !collective.has_root())
    }
}

shown_by_name!(Op);

/// How many elements a call moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Count {
    /// Not recorded.
    Unknown,
    /// NCCL's `count`: the elements of one block, on which all parties must agree.
    Exact(u64),
    /// This rank's block, where ranks may differ.
    Own(u64),
    /// This rank's whole input to an all-to-all, whose splits are not recorded and may be uneven.
    Total(u64),
}

impl Count {
    /// The number as it was recorded.
    pub fn recorded(self) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Exact(count) | Self::Own(count) | Self::Total(count) => Some(count),
        }
    }

    /// The elements of one block in a group of `ranks`; the average, for a total.
    pub fn per_block(self, ranks: usize) -> Option<u64> {
        match self {
            Self::Total(total) => Some(total.div_ceil(ranks.max(1) as u64)),
            other => other.recorded(),
        }
    }
}

/// A recorded reduction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Reduction {
    /// One of NCCL's own.
    BuiltIn(ReduceOp),
    /// A pre-multiplied sum. Its code differs between the ranks of a correct job, so all count as one.
    UserMade,
}

impl Reduction {
    /// The spelling used in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIn(op) => op.name(),
            Self::UserMade => "premul_sum",
        }
    }
}

/// The arguments of a call. What was not recorded, or does not apply, is `None`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    /// The kind.
    pub op: Op,
    /// The elements.
    pub count: Count,
    /// Their type.
    pub dtype: Option<DataType>,
    /// The reduction.
    pub reduction: Option<Reduction>,
    /// The root of a collective, or the peer of a send or receive.
    pub root: Option<Position>,
}

/// Every call of a log is looked up by this hash, so it is two words instead of ten.
impl Hash for Signature {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let kind = self.op.collective().map_or(0x10 | u64::from(self.op == Op::Send), |collective| collective as u64);
        let dtype = self.dtype.map_or(0xff, |dtype| dtype as u64);
        hasher.write_u64(self.count.recorded().unwrap_or(u64::MAX));
        hasher.write_u64(kind | dtype << 8 | u64::from(self.root.map_or(0, |root| root.0)) << 16);
    }
}

impl Signature {
    /// A call of which only the kind is known.
    pub fn of(op: Op) -> Self {
        Self { op, count: Count::Unknown, dtype: None, reduction: None, root: None }
    }

    /// The size in bytes as nccl-tests counts it, in a group of `ranks`.
    pub fn bytes(&self, ranks: usize) -> Option<u64> {
        let blocks = match (self.count, self.op) {
            (Count::Exact(_) | Count::Own(_), Op::Collective(collective)) => collective.size_blocks(ranks),
            _ => 1,
        };
        self.count.recorded()?.checked_mul(blocks as u64)?.checked_mul(self.dtype?.size() as u64)
    }
}

/// Shows `all_reduce(256 x float32, sum)`.
impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elements = match (self.count.recorded(), self.dtype) {
            (Some(count), Some(dtype)) => Some(format!("{count} x {dtype}")),
            (Some(count), None) => Some(crate::units::counted(count as usize, "element")),
            (None, dtype) => dtype.map(|dtype| dtype.to_string()),
        };
        let role = if self.op.is_point_to_point() { "peer" } else { "root" };
        let reduction = self.reduction.map(|reduction| reduction.name().to_owned());
        let parts: Vec<String> =
            [elements, reduction, self.root.map(|root| format!("{role} {root}"))].into_iter().flatten().collect();
        if parts.is_empty() {
            write!(formatter, "{}", self.op)
        } else {
            write!(formatter, "{}({})", self.op, parts.join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_sixteen_bytes() {
        assert_eq!(size_of::<Call>(), 16);
    }

    #[test]
    fn kinds_are_found_in_every_library_s_spelling() {
        let names = [
            "_reduce_scatter_base",
            "mscclFuncAllReduce",
            "ALLTOALL_BASE",
            "all_reduce_barrier",
            "Reduce",
            "PutSignal",
        ];
        let found = names.map(|name| Op::from_name(name).map_or("none", Op::name));
        assert_eq!(found, ["reduce_scatter", "all_reduce", "all_to_all", "barrier", "reduce", "none"]);
    }
}
