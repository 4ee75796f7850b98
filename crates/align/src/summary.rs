//! What a job called, and which of its operations do not match.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ranklens_model::{Basis, Communicator, Evidence, Job, Member, Op, Rank, Source};
use serde::Serialize;

use crate::alignment::Alignment;
use crate::lane::{Cell, FaultKind, Lane, LaneKind, Side};
use crate::membership;

/// The most faulty operations that are described one by one. The rest are only counted.
const MOST_DESCRIBED: usize = 10_000;

/// What all the attempts in the input called.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Summary {
    /// The ranks of the largest attempt.
    pub world_size: Option<u32>,
    /// How many attempts there are.
    pub attempts: usize,
    /// Operating-system processes.
    pub processes: usize,
    /// Hosts whose names are known.
    pub hosts: usize,
    /// The calls of all ranks.
    pub calls: usize,
    /// Matched operations: one per collective, and one per send with its receive.
    pub operations: usize,
    /// Group calls with more than one call in them, counted on each rank.
    pub grouped_calls: usize,
    /// Records that could not be read.
    pub damaged_records: u64,
    /// The communicators, by attempt.
    pub communicators: Vec<CommunicatorUse>,
    /// The calls of each kind.
    pub collectives: Vec<OpUse>,
    /// The calls of each kind and size.
    pub sizes: Vec<SizeUse>,
    /// How many operations are faulty.
    pub faulty_operations: usize,
    /// The faulty operations. A stretch that some ranks never reached is one entry.
    pub faults: Vec<FaultyOperation>,
    /// What the user should know about the input.
    pub notes: Vec<String>,
}

/// One communicator.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CommunicatorUse {
    /// The attempt, from 1.
    pub attempt: usize,
    /// Its name in a sentence.
    pub label: String,
    /// The label that it shares with the other groups of its kind.
    pub description: Option<Arc<str>>,
    /// What recorded it.
    pub source: Source,
    /// Its members, seen or not.
    pub size: Option<u32>,
    /// The ranks that are known, by position.
    pub ranks: Vec<Rank>,
    /// The calls of all its members.
    pub calls: usize,
    /// Whether no record says that these ranks belong together.
    pub assumed: bool,
}

/// One kind of call.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OpUse {
    /// The kind.
    pub op: Op,
    /// The calls of all ranks.
    pub calls: usize,
    /// The sum of their sizes, where all are known.
    pub bytes: Option<u64>,
}

/// One kind of call at one size.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SizeUse {
    /// The kind.
    pub op: Op,
    /// The size as nccl-tests counts it.
    pub bytes: Option<u64>,
    /// The calls of all ranks.
    pub calls: usize,
    /// The algorithms and protocols that the library says it chose, such as `RING/LL`.
    pub algorithms: Vec<String>,
}

/// An operation whose ranks do not match.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FaultyOperation {
    /// The attempt, from 1.
    pub attempt: usize,
    /// The communicator's label.
    pub communicator: String,
    /// The kind of call that most ranks made.
    pub op: Op,
    /// Its number in the communicator, or among the messages of its pair.
    pub number: u64,
    /// How many operations from there on the entry stands for.
    pub operations: usize,
    /// How many calls its group call has; 1 where it is in none.
    pub group_size: usize,
    /// What is wrong.
    pub reason: String,
    /// Whether lost records, or a wrong guess at the members, could have made it look so.
    pub doubtful: bool,
    /// A call of each side.
    pub evidence: Vec<Evidence>,
}

impl Summary {
    /// Sums up attempts, each given with its number. A job that has several sources is counted by its fullest.
    ///
    /// Where the records leave open who is in which communicator, this first settles it in the job, as a schedule does,
    /// so that both count the same operations.
    pub fn new<'a>(jobs: impl IntoIterator<Item = (usize, &'a mut Job)>) -> Self {
        let (mut summary, mut hosts) = (Self::default(), BTreeSet::new());
        let (mut sizes, mut choices) = (BTreeMap::new(), BTreeMap::<u64, BTreeSet<_>>::new());
        for (attempt, job) in jobs {
            let source = job.fullest_source();
            let assumptions = source.map(|source| membership::infer(job, source)).unwrap_or_default();
            summary.attempts += 1;
            summary.world_size = summary.world_size.max(job.world_size);
            summary.damaged_records = job.damaged_records;
            let pids: BTreeSet<_> =
                job.processes.iter().filter_map(|process| Some((&process.host, process.pid?))).collect();
            summary.processes += pids.len() + job.processes.iter().filter(|process| process.pid.is_none()).count();
            hosts.extend(job.processes.iter().filter_map(|process| process.host.clone()));
            job.processes
                .iter()
                .flat_map(|process| &process.choices)
                .for_each(|choice| _ = choices.entry(choice.bytes).or_default().insert(choice));
            let new_notes: Vec<String> =
                job.notes.iter().chain(&assumptions).filter(|note| !summary.notes.contains(note)).cloned().collect();
            summary.notes.extend(new_notes);
            if let Some(source) = source {
                summary.add_calls(attempt, job, source, &mut sizes);
                for lane in &Alignment::new(job, source).lanes {
                    let is_assumed = job.communicators[lane.communicator].basis == Basis::Assumed;
                    summary.add_lane(attempt, job, lane, is_assumed && !assumptions.is_empty());
                }
            }
        }
        summary.hosts = hosts.len();
        for ((op, bytes), calls) in sizes {
            let chosen = bytes
                .and_then(|bytes| choices.get(&bytes))
                .into_iter()
                .flatten()
                .filter(|choice| choice.op.is_none_or(|named| named == op));
            let algorithms = chosen.map(|choice| format!("{}/{}", choice.algorithm, choice.protocol)).collect();
            summary.sizes.push(SizeUse { op, bytes, calls, algorithms });
        }
        let total = |uses: &[SizeUse]| {
            uses.iter().try_fold(0u64, |sum, used| sum.checked_add(used.bytes?.checked_mul(used.calls as u64)?))
        };
        let of_kind = |uses: &[SizeUse]| OpUse {
            op: uses[0].op,
            calls: uses.iter().map(|used| used.calls).sum(),
            bytes: total(uses),
        };
        summary.collectives = summary.sizes.chunk_by(|left, right| left.op == right.op).map(of_kind).collect();
        summary
    }

    fn add_calls(&mut self, attempt: usize, job: &Job, source: Source, sizes: &mut BTreeMap<(Op, Option<u64>), usize>) {
        let mut calls = vec![0; job.communicators.len()];
        for track in job.processes.iter().filter_map(|process| process.track(source)) {
            let mut counts = rustc_hash::FxHashMap::default();
            track.calls.iter().for_each(|call| *counts.entry((call.handle, call.signature)).or_insert(0) += 1);
            for ((handle, signature), count) in counts {
                let (communicator, signature) =
                    (track.handles[usize::from(handle)].communicator, track.signatures[signature as usize]);
                let ranks = communicator.and_then(|index| job.communicators[index].size).unwrap_or(1);
                let bytes = if signature.op == Op::Barrier { Some(0) } else { signature.bytes(ranks as usize) };
                *sizes.entry((signature.op, bytes)).or_default() += count;
                communicator.into_iter().for_each(|index| calls[index] += count);
            }
            self.calls += track.calls.len();
            self.grouped_calls += track.calls.windows(2).filter(|pair| !pair[0].grouped && pair[1].grouped).count();
        }
        let describe = |(communicator, calls): (&Communicator, usize)| CommunicatorUse {
            attempt,
            label: job.label(communicator),
            description: communicator.description.clone(),
            source,
            size: communicator.size,
            ranks: job.ranks_in(communicator),
            calls,
            assumed: communicator.basis == Basis::Assumed,
        };
        self.communicators.extend(
            job.communicators
                .iter()
                .zip(calls)
                .filter(|(communicator, _)| communicator.source == source && !communicator.members.is_empty())
                .map(describe),
        );
    }

    fn add_lane(&mut self, attempt: usize, job: &Job, lane: &Lane, has_inferred_members: bool) {
        let unreached = lane.first_unreached_row().unwrap_or(lane.rows);
        let faults = lane.faults.iter().map(|fault| (fault.row, 1));
        let first_of_tail = (unreached..lane.rows).find(|row| lane.fault(*row).is_none());
        let tail = first_of_tail.map(|row| (row, (row..lane.rows).filter(|row| lane.fault(*row).is_none()).count()));
        self.operations += lane.rows;
        for (row, operations) in faults.chain(tail) {
            self.faulty_operations += operations;
            if self.faults.len() < MOST_DESCRIBED {
                let fault = describe(job, lane, row);
                let doubtful = fault.doubtful || has_inferred_members;
                self.faults.push(FaultyOperation { attempt, operations, doubtful, ..fault });
            }
        }
    }
}

fn describe(job: &Job, lane: &Lane, row: usize) -> FaultyOperation {
    let sides = lane.sides(job, row);
    let first = |side: &Side| (job.track(&lane.columns[side.calls[0].0].member), side.calls[0].1);
    let (track, call) = first(&sides[0]);
    let start = (0..=call).rfind(|&index| !track.calls[index].grouped).unwrap_or(0);
    FaultyOperation {
        attempt: 0,
        communicator: job.label(&job.communicators[lane.communicator]),
        op: sides[0].signature.op,
        number: lane.number(row),
        operations: 1,
        group_size: 1 + track.calls[start + 1..].iter().take_while(|call| call.grouped).count(),
        reason: reason(job, lane, row),
        doubtful: lane.is_doubtful || lane.fault(row).is_some_and(|fault| fault.is_doubtful),
        evidence: sides
            .iter()
            .take(4)
            .map(|side| job.origins.restored(first(side).0.evidence(first(side).1, &side.signature.to_string())))
            .collect(),
    }
}

/// Says in a phrase why a row is faulty or incomplete.
pub fn reason(job: &Job, lane: &Lane, row: usize) -> String {
    let without_call =
        |wanted: Cell| name_members(job, lane.row(row).filter(|(_, cell)| *cell == wanted).map(|(member, _)| member));
    match lane.fault(row).map(|fault| fault.kind) {
        Some(FaultKind::Conflict(difference)) => {
            let sides = lane.sides(job, row);
            let callers =
                |side: &Side| name_members(job, side.calls.iter().map(|(column, _)| &lane.columns[*column].member));
            let calls: Vec<String> =
                sides.iter().take(4).map(|side| format!("{} called {}", callers(side), side.signature)).collect();
            format!("the {} differs: {}", difference.name(), calls.join("; "))
        }
        Some(FaultKind::Skip) => format!("left out by {}", without_call(Cell::Skipped)),
        None if lane.kind == LaneKind::Collectives => format!("never issued by {}", without_call(Cell::NotReached)),
        None if lane.cell(row, 0) == Cell::NotReached => {
            format!("no matching send from {}", without_call(Cell::NotReached))
        }
        None => format!("no matching receive on {}", without_call(Cell::NotReached)),
    }
}

fn name_members<'a>(job: &Job, members: impl Iterator<Item = &'a Member>) -> String {
    job.name_processes(members.map(|member| member.process))
}
