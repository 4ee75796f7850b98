//! What a schedule is made of.

use ranklens_model::{CommunicatorId, DataType, Evidence, Op, ProcessId, Rank, ReduceOp};
use serde::Serialize;

/// What becomes of the operations that the ranks disagree about, or would deadlock in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Faulty {
    /// They are left out, with their whole group.
    Skip,
    /// They stay, with the participants that issued them. Such a schedule may hang, as the job did.
    Keep,
}

/// A rank that left a record.
#[derive(Debug)]
pub struct ScheduledRank {
    /// Index into the job's processes.
    pub process: ProcessId,
    /// Its rank; where the records show none, one that no other process has.
    pub rank: Rank,
    /// What it issues, in order. Within a batch the steps are in the order of the operations.
    pub steps: Vec<Step>,
}

impl ScheduledRank {
    /// Its steps, a batch at a time.
    pub fn batches(&self) -> impl Iterator<Item = &[Step]> {
        self.steps.chunk_by(|_, next| next.joins_batch)
    }
}

/// One call of a rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    /// Index into the schedule's operations.
    pub operation: u32,
    /// The index of the call in the rank's track, which has its own arguments and its time.
    pub call: u32,
    /// Whether it is issued together with the step before it.
    pub joins_batch: bool,
}

/// A collective, a barrier, or a send with its receive.
#[derive(Debug, Clone, Copy)]
pub struct Operation {
    /// Index into the job's communicators.
    pub communicator: CommunicatorId,
    /// What is called.
    pub arguments: Arguments,
    /// The recorded group that it is in, as a number that the other operations of that group share.
    pub group: Option<u32>,
    /// Whether it is faulty, and here only because of [`Faulty::Keep`].
    pub is_faulty: bool,
    pub(super) first_participant: usize,
    pub(super) participant_count: u32,
}

/// The arguments of an operation, with defaults for what was not recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Arguments {
    /// A collective, a barrier, or `Send` for a message.
    pub op: Op,
    /// NCCL's `count`: the elements of one block. Where the participants' blocks differ, the largest.
    pub count: u64,
    /// Their type.
    pub dtype: DataType,
    /// The reduction; the sum where there is none.
    pub reduction: ReduceOp,
    /// The root, as an index into the communicator's `members`; 0 where there is none.
    pub root: u32,
}

/// One rank's part in an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Participant {
    /// Index into the schedule's `ranks`.
    pub rank_index: u32,
    /// The index of the call in its track.
    pub call: u32,
}

/// An operation that is left out, or several in a row that are for one reason.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Skip {
    /// Why.
    pub reason: String,
    /// The communicator's label.
    pub communicator: String,
    /// The kind of the first.
    pub op: Op,
    /// Its number among the communicator's collectives, or among the messages between its two ends.
    pub number: u64,
    /// How many operations this stands for.
    pub operations: usize,
    /// Whether the job is at fault, rather than its records being too poor.
    pub faulty: bool,
    /// A record of the first.
    pub evidence: Evidence,
}

impl Operation {
    pub(super) fn participants<'a>(&self, all: &'a [Participant]) -> &'a [Participant] {
        &all[self.first_participant..][..self.participant_count as usize]
    }
}
