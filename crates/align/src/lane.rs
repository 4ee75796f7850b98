//! The table of the calls that must agree.

use ranklens_model::{CommunicatorId, Job, Member, Op, Position, Progress, Signature};

use crate::difference::Difference;

/// Which calls of a communicator a lane holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LaneKind {
    /// Those that all members make. The columns are the communicator's members, in their order.
    Collectives,
    /// The sends of one member to another, and the receives that match them. The sender's column comes first. An end
    /// that has no track has no column.
    Messages {
        /// The sender.
        from: Position,
        /// The receiver.
        to: Position,
    },
}

impl LaneKind {
    /// The lane of a call by the member at `own`. `None` for a message of which one end has no known position.
    pub(crate) fn of(op: Op, own: Option<Position>, peer: Option<Position>) -> Option<Self> {
        Some(match op {
            Op::Send => Self::Messages { from: own?, to: peer? },
            Op::Recv => Self::Messages { from: peer?, to: own? },
            _ => Self::Collectives,
        })
    }
}

/// Calls that must agree: a column per party and a row per operation.
#[derive(Debug)]
pub struct Lane {
    /// Index into the job's communicators.
    pub communicator: CommunicatorId,
    /// Which of its calls these are.
    pub kind: LaneKind,
    /// The parties that have a track.
    pub columns: Vec<Column>,
    /// How many parties have none.
    pub unseen: usize,
    /// The number of operations.
    pub rows: usize,
    /// The rows in which the parties disagree, in order. In all others, those who made a call agree.
    pub faults: Vec<Fault>,
    /// Whether the columns may be out of step or not belong together, so that nothing should be concluded from them.
    pub is_doubtful: bool,
    /// The library's number of each row; empty where calls match by order alone.
    pub(crate) numbers: Vec<u32>,
}

/// A row in which the parties disagree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fault {
    /// The row.
    pub row: usize,
    /// How they disagree.
    pub kind: FaultKind,
    /// Whether lost records could have made it look so.
    pub is_doubtful: bool,
}

/// How the parties of a row disagree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// Their arguments differ.
    Conflict(Difference),
    /// Some made a call that the others left out, and they agree again afterwards.
    Skip,
}

/// One party's part in one operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// It made the call with this index in its track.
    Call(usize),
    /// It left the call out and went on.
    Skipped,
    /// It had not come this far.
    NotReached,
    /// The call is not in its track, but it made later ones.
    Passed,
    /// The call is not in its track, but its counters show that it finished.
    Finished,
    /// Its track cannot tell.
    Unknown,
}

/// The parties of a row that made the same call.
#[derive(Debug, Clone)]
pub struct Side {
    /// The call of the first of them.
    pub signature: Signature,
    /// Each party's column, and the index of its call.
    pub calls: Vec<(usize, usize)>,
}

/// One party's calls in a lane.
#[derive(Debug)]
pub struct Column {
    /// The party.
    pub member: Member,
    /// The indices of its calls in its track, ascending.
    pub(crate) calls: Vec<u32>,
    /// Stretches of rows in which it has calls.
    pub(crate) runs: Vec<Run>,
    /// What stands in the rows before the first run.
    pub(crate) before: Cell,
    /// What stands in the rows after the last run.
    pub(crate) after: Cell,
    /// Its counters, where they count this lane's calls.
    pub(crate) progress: Option<Progress>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    pub(crate) row: usize,
    /// Index into the column's calls.
    pub(crate) first: usize,
    pub(crate) length: usize,
    /// What stands between it and the next run.
    pub(crate) then: Cell,
}

impl Column {
    /// The row of the call with this index in the track.
    pub(crate) fn row_of(&self, call: usize) -> Option<usize> {
        let index = self.calls.binary_search(&(call as u32)).ok()?;
        let run = self.runs[self.runs.partition_point(|run| run.first <= index).checked_sub(1)?];
        Some(run.row + index - run.first)
    }

    /// One past the last row in which it has a call.
    pub fn end(&self) -> usize {
        self.runs.last().map_or(0, |run| run.row + run.length)
    }

    fn cell(&self, row: usize) -> Cell {
        if row >= self.end() {
            return self.after;
        }
        match self.runs[..self.runs.partition_point(|run| run.row <= row)].last() {
            Some(run) if row < run.row + run.length => Cell::Call(self.calls[run.first + row - run.row] as usize),
            Some(run) => run.then,
            None => self.before,
        }
    }
}

impl Lane {
    /// One party's part in one operation.
    pub fn cell(&self, row: usize, column: usize) -> Cell {
        let column = &self.columns[column];
        match (column.cell(row), column.progress.zip(self.numbers.get(row))) {
            (cell @ (Cell::Call(_) | Cell::Skipped), _) | (cell, None) => cell,
            (_, Some((progress, &number))) if number <= progress.completed => Cell::Finished,
            (_, Some((progress, &number))) if number > progress.enqueued => Cell::NotReached,
            _ => Cell::Unknown,
        }
    }

    /// Every party's part in one operation, in the order of the columns.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (&Member, Cell)> {
        self.columns.iter().enumerate().map(move |(index, column)| (&column.member, self.cell(row, index)))
    }

    /// The calls that were made in one operation: each party, and the index of the call in its track.
    pub fn calls(&self, row: usize) -> impl Iterator<Item = (&Member, usize)> {
        self.row(row).filter_map(|(member, cell)| if let Cell::Call(call) = cell { Some((member, call)) } else { None })
    }

    /// The number that people know an operation by: the library's where it has one, else its place in the lane from 1.
    pub fn number(&self, row: usize) -> u64 {
        self.numbers.get(row).map_or(row as u64 + 1, |number| u64::from(*number))
    }

    /// The row of the operation with this [`Lane::number`].
    pub fn row_numbered(&self, number: u64) -> Option<usize> {
        let row = if self.numbers.is_empty() {
            number.checked_sub(1)? as usize
        } else {
            self.numbers.partition_point(|known| u64::from(*known) < number)
        };
        (row < self.rows && self.number(row) == number).then_some(row)
    }

    /// The fault in a row.
    pub fn fault(&self, row: usize) -> Option<&Fault> {
        self.faults.binary_search_by_key(&row, |fault| fault.row).ok().map(|index| &self.faults[index])
    }

    /// The first row that some party had not reached. Every later row lacks that party too.
    pub fn first_unreached_row(&self) -> Option<usize> {
        let first = |(index, column): (usize, &Column)| {
            let can_be_unreached = column.after == Cell::NotReached || column.progress.is_some();
            (column.end()..self.rows)
                .take_while(|_| can_be_unreached)
                .find(|&row| self.cell(row, index) == Cell::NotReached)
        };
        self.columns.iter().enumerate().filter_map(first).min()
    }

    /// The parties of a row, by the call that they made; the largest side first.
    pub fn sides(&self, job: &Job, row: usize) -> Vec<Side> {
        let calls = (0..self.columns.len()).filter_map(|column| {
            if let Cell::Call(call) = self.cell(row, column) { Some((column, call)) } else { None }
        });
        take_sides(calls.map(|(column, call)| (column, call, job.track(&self.columns[column].member).signature(call))))
    }
}

/// Sorts calls, each with its column and index, into those that agree; the largest side first.
pub(crate) fn take_sides<'a>(calls: impl Iterator<Item = (usize, usize, &'a Signature)>) -> Vec<Side> {
    /// Where everyone differs there is no majority to find, and comparing each with each would be quadratic.
    const MOST_COMPARED: usize = 32;
    let mut sides: Vec<Side> = Vec::new();
    for (column, call, signature) in calls {
        match sides
            .iter_mut()
            .take(MOST_COMPARED)
            .find(|side| Difference::between(&side.signature, signature).is_none())
        {
            Some(side) => side.calls.push((column, call)),
            None => sides.push(Side { signature: *signature, calls: vec![(column, call)] }),
        }
    }
    sides.sort_by_key(|side| std::cmp::Reverse(side.calls.len()));
    sides
}
