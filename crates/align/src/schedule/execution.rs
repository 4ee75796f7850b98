//! Runs the ranks' calls in the abstract, to find an order and to see where they would stick.

use std::collections::VecDeque;

use ranklens_model::{Job, Op, Source, State, Track};
use rustc_hash::FxHashSet;

use super::operations::{Operations, SkipReason, track};
use super::parts::{Faulty, ScheduledRank, Step};

pub(super) struct Execution {
    /// Indices into the list of operations, as they finish.
    pub(super) order: Vec<u32>,
    /// For each rank.
    pub(super) steps: Vec<Vec<Step>>,
    /// How many batches were assumed.
    pub(super) fusions: usize,
}

/// How far a rank has come.
struct Cursor<'a> {
    track: &'a Track,
    /// Until the end, their `operation` is an index into the list of operations.
    steps: Vec<Step>,
    /// The start of the batch that it is in.
    batch: usize,
    /// The first step that it has not issued.
    next: usize,
    /// The issued steps that have not finished.
    open: usize,
    /// The last batch that was enlarged.
    fused: Option<usize>,
}

struct Executor<'a> {
    operations: &'a mut Operations,
    cursors: Vec<Cursor<'a>>,
    /// For each operation, the participants that have yet to issue it; 0 once it is over.
    absent: Vec<u32>,
    free: VecDeque<usize>,
    order: Vec<u32>,
    fusions: usize,
}

pub(super) fn run(job: &Job, operations: &mut Operations, ranks: &[ScheduledRank], faulty: Faulty) -> Execution {
    let cursor = |(index, rank)| {
        let track = track(job, operations.source, rank);
        Cursor { track, steps: steps(track, operations, index), batch: 0, next: 0, open: 0, fused: None }
    };
    let cursors = ranks.iter().enumerate().map(cursor).collect();
    let absent = operations.list.iter().map(|candidate| candidate.operation.participant_count).collect();
    let mut executor =
        Executor { operations, cursors, absent, free: (0..ranks.len()).collect(), order: Vec::new(), fusions: 0 };
    for rank in 0..ranks.len() {
        executor.advance();
        while executor.cursors[rank].open > 0 {
            executor.resolve(rank, faulty);
            executor.advance();
        }
    }
    executor.finish()
}

/// A rank's calls that are to run, in their recorded groups.
fn steps(track: &Track, operations: &Operations, rank: usize) -> Vec<Step> {
    let (mut steps, mut joins_batch) = (Vec::new(), false);
    for ((recorded, &operation), call) in track.calls.iter().zip(&operations.of_call[rank]).zip(0..) {
        joins_batch &= recorded.grouped;
        if operations.list.get(operation as usize).is_some_and(|candidate| candidate.skip_reason.is_none()) {
            steps.push(Step { operation, call, joins_batch });
            joins_batch = true;
        }
    }
    steps
}

impl Cursor<'_> {
    fn is_message(&self, step: &Step) -> bool {
        self.track.signature(step.call as usize).op.is_point_to_point()
    }

    /// Where the sends and receives that follow its batch end. An exchange has each peer once in each direction, so a
    /// repeat belongs to the next.
    fn end_of_exchange(&self) -> usize {
        let key = |step: &Step| {
            let signature = self.track.signature(step.call as usize);
            (self.track.calls[step.call as usize].handle, signature.op == Op::Send, signature.root)
        };
        let mut seen: FxHashSet<_> = self.steps[self.batch..self.next].iter().map(key).collect();
        let further = self.steps[self.next..].iter().take_while(|step| self.is_message(step) && seen.insert(key(step)));
        self.next + further.count()
    }
}

impl Executor<'_> {
    /// Lets every rank go on until it waits or is done.
    fn advance(&mut self) {
        while let Some(rank) = self.free.pop_front() {
            let cursor = &mut self.cursors[rank];
            if cursor.open == 0 && cursor.next < cursor.steps.len() {
                cursor.batch = cursor.next;
                let end = cursor.next + 1;
                self.issue(rank, end);
            }
        }
    }

    /// Issues a rank's steps up to `end`, and the rest of the recorded group that this ends in.
    fn issue(&mut self, rank: usize, end: usize) {
        let cursor = &mut self.cursors[rank];
        let (start, end) = (cursor.next, end + cursor.steps[end..].iter().take_while(|step| step.joins_batch).count());
        cursor.next = end;
        for index in start..end {
            let cursor = &mut self.cursors[rank];
            cursor.steps[index].joins_batch = index > cursor.batch;
            let operation = cursor.steps[index].operation;
            if self.absent[operation as usize] > 0 {
                cursor.open += 1;
                self.absent[operation as usize] -= 1;
                if self.absent[operation as usize] == 0 {
                    self.order.push(operation);
                    self.release(operation);
                }
            }
        }
        if self.cursors[rank].open == 0 {
            self.free.push_back(rank);
        }
    }

    fn has_issued(&self, rank: u32, call: u32) -> bool {
        let cursor = &self.cursors[rank as usize];
        cursor.steps.get(cursor.next).is_none_or(|step| step.call > call)
    }

    /// Ends the wait of those who have issued an operation.
    fn release(&mut self, operation: u32) {
        for participant in
            self.operations.list[operation as usize].operation.participants(&self.operations.participants)
        {
            if self.has_issued(participant.rank_index, participant.call) {
                let cursor = &mut self.cursors[participant.rank_index as usize];
                cursor.open -= 1;
                self.free.extend((cursor.open == 0).then_some(participant.rank_index as usize));
            }
        }
    }

    /// Follows the waits from a rank until they come round. Returns each rank of the cycle with the step it is in.
    fn cycle(&self, mut rank: usize) -> Vec<(usize, Step)> {
        let (mut path, mut seen) = (Vec::new(), FxHashSet::default());
        while seen.insert(rank) {
            let cursor = &self.cursors[rank];
            let mut open = cursor.steps[cursor.batch..cursor.next].iter();
            let step =
                *open.find(|step| self.absent[step.operation as usize] > 0).expect("a waiting rank is in a call");
            path.push((rank, step));
            let mut participants = self.operations.list[step.operation as usize]
                .operation
                .participants(&self.operations.participants)
                .iter();
            let late = participants.find(|participant| !self.has_issued(participant.rank_index, participant.call));
            rank = late.expect("an open operation lacks a participant").rank_index as usize;
        }
        path.split_off(path.iter().position(|(member, _)| *member == rank).unwrap_or(0))
    }

    /// Nobody can go on: breaks the cycle that `rank` waits for.
    fn resolve(&mut self, rank: usize, faulty: Faulty) {
        let cycle = self.cycle(rank);
        let in_message = |(rank, step): &&(usize, Step)| self.cursors[*rank].is_message(step);
        let exchanges = cycle.iter().filter(in_message).map(|&(rank, _)| (rank, self.cursors[rank].end_of_exchange()));
        let mut fusions: Vec<_> = exchanges.filter(|&(rank, end)| end > self.cursors[rank].next).collect();
        if fusions.is_empty() {
            // A message may be asynchronous, and so must a collective have been that is known to have finished.
            let has_finished = |(rank, step): &&(usize, Step)| {
                let track = self.cursors[*rank].track;
                track.source == Source::Trace || track.calls[step.call as usize].state == State::Completed
            };
            let overlapping = cycle.iter().find(in_message).or_else(|| cycle.iter().find(has_finished));
            fusions.extend(overlapping.map(|&(rank, _)| (rank, self.cursors[rank].next + 1)));
        }
        if fusions.is_empty() {
            cycle.iter().for_each(|(_, step)| self.give_up(step.operation, faulty));
        }
        for (rank, end) in fusions {
            let cursor = &mut self.cursors[rank];
            self.fusions += usize::from(cursor.fused.replace(cursor.batch) != Some(cursor.batch));
            self.issue(rank, end);
        }
    }

    fn give_up(&mut self, operation: u32, faulty: Faulty) {
        if std::mem::take(&mut self.absent[operation as usize]) == 0 {
            return;
        }
        let candidate = &mut self.operations.list[operation as usize];
        match faulty {
            Faulty::Skip => candidate.skip_reason = Some(SkipReason::Deadlock),
            Faulty::Keep => {
                candidate.operation.is_faulty = true;
                self.order.push(operation);
            }
        }
        self.release(operation);
    }

    /// Renumbers the steps by the order, and drops those that were given up.
    fn finish(self) -> Execution {
        let mut places = vec![None; self.absent.len()];
        self.order.iter().zip(0..).for_each(|(&operation, place)| places[operation as usize] = Some(place));
        let renumber = |cursor: Cursor<'_>| {
            let mut steps = Vec::with_capacity(cursor.steps.len());
            for batch in cursor.steps.chunk_by(|_, next| next.joins_batch) {
                let start = steps.len();
                let kept = |step: &Step| {
                    Some(Step { operation: places[step.operation as usize]?, joins_batch: true, ..*step })
                };
                steps.extend(batch.iter().filter_map(kept));
                steps[start..].sort_by_key(|step| step.operation);
                steps.get_mut(start).into_iter().for_each(|first| first.joins_batch = false);
            }
            steps
        };
        Execution { steps: self.cursors.into_iter().map(renumber).collect(), order: self.order, fusions: self.fusions }
    }
}
