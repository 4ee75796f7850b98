//! All the lanes of one source, and where a call stands in them.

use ranklens_model::{CommunicatorId, Job, Op, ProcessId, Source};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::lane::{Lane, LaneKind};
use crate::{lanes, walk};

/// The calls of one source, matched across the ranks of a job.
#[derive(Debug)]
pub struct Alignment {
    /// The source.
    pub source: Source,
    /// The lanes, by communicator.
    pub lanes: Vec<Lane>,
    by_key: FxHashMap<(CommunicatorId, LaneKind), usize>,
    /// For each process and handle, the index of that member in its communicator.
    member_indices: FxHashMap<(ProcessId, u16), usize>,
}

/// The place of one call in an [`Alignment`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CellIndex {
    /// Index into the lanes.
    pub lane: usize,
    /// The operation.
    pub row: usize,
    /// Index into the lane's columns.
    pub column: usize,
}

impl Alignment {
    /// Matches the calls that `source` recorded.
    pub fn new(job: &Job, source: Source) -> Self {
        let lanes: Vec<Lane> = lanes::gather(job, source).into_par_iter().map(|lane| walk::walk(job, lane)).collect();
        let by_key = lanes.iter().enumerate().map(|(index, lane)| ((lane.communicator, lane.kind), index)).collect();
        let members = job
            .communicators
            .iter()
            .filter(|communicator| communicator.source == source)
            .flat_map(|communicator| communicator.members.iter().enumerate());
        let member_indices = members.map(|(index, member)| ((member.process, member.handle), index)).collect();
        Self { source, lanes, by_key, member_indices }
    }

    /// The index of the lane of a communicator that has calls of this kind.
    fn lane_of(&self, communicator: CommunicatorId, kind: LaneKind) -> Option<usize> {
        self.by_key.get(&(communicator, kind)).copied()
    }

    /// Where a process's call stands. `None` for a send or receive of which one end has no known position.
    pub fn locate(&self, job: &Job, process: ProcessId, call: usize) -> Option<CellIndex> {
        let track = job.processes[process].track(self.source)?;
        let (handle, signature) = (track.handle(call), track.signature(call));
        let lane = self.lane_of(handle.communicator?, LaneKind::of(signature.op, handle.position, signature.root)?)?;
        let column = match signature.op {
            Op::Send => 0,
            Op::Recv => self.lanes[lane].columns.len() - 1,
            _ => *self.member_indices.get(&(process, track.calls[call].handle))?,
        };
        Some(CellIndex { lane, column, row: self.lanes[lane].columns[column].row_of(call)? })
    }
}
