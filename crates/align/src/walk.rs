//! Walks down the columns of a lane, row by row, and regains step after a call that was skipped or lost.

use ranklens_model::{Basis, Call, Job, Numbering, Signature, Source, State, Track};

use crate::difference::Difference;
use crate::lane::{Cell, Column, Fault, FaultKind, Lane, LaneKind, Run, take_sides};
use crate::lanes::Unmatched;

/// How many later calls must agree, as far as there are any, for a shift to be believed.
const LOOKAHEAD: usize = 96;

/// The most calls in a row that are found to be skipped.
const LONGEST_SKIP: usize = 8;

/// Columns that disagree this often do not belong together, and searching for their step would take long.
const MOST_SEARCHES: usize = 2000;

/// So many calls of the first column stay in the cache while the others are compared with them.
const LONGEST_STRETCH: usize = 4096;

/// One column, with how far the walk has come in it.
struct Cursor<'a> {
    track: &'a Track,
    column: &'a mut Column,
    next: usize,
    /// Added to its numbers: after a skip, each later call has taken the number of the one before.
    shift: u32,
    /// Why it has no call in the current row.
    sits_out: Option<Cell>,
    /// How many rows were put down to its damaged or lost records.
    lost: usize,
}

impl<'a> Cursor<'a> {
    fn remaining(&self) -> usize {
        self.column.calls.len() - self.next
    }

    #[inline]
    fn index(&self, ahead: usize) -> usize {
        self.column.calls[self.next + ahead] as usize
    }

    #[inline]
    fn call(&self) -> &'a Call {
        &self.track.calls[self.index(0)]
    }

    #[inline]
    fn signature(&self, ahead: usize) -> &'a Signature {
        self.track.signature(self.index(ahead))
    }

    /// Whether one of its damaged records so far is not yet accounted for.
    fn may_have_lost_a_call(&self) -> bool {
        self.track.gaps.damage.partition_point(|at| *at as usize <= self.index(0)) > self.lost
    }

    /// Whether its `opCount` has jumped over a value.
    fn has_jumped(&self) -> bool {
        let last = self.next.checked_sub(1).map(|last| self.track.calls[self.column.calls[last] as usize].number);
        self.call().number > last.map_or(0, |last| last.saturating_add(1))
    }

    fn reaches(&self, number: u32) -> bool {
        self.column.calls[self.next..]
            .binary_search_by_key(&number, |index| self.track.calls[*index as usize].number)
            .is_ok()
    }

    #[inline]
    fn advance(&mut self, row: usize) {
        match (self.sits_out.take(), self.column.runs.last_mut()) {
            (Some(cell), Some(run)) => run.then = cell,
            (Some(cell), None) => self.column.before = cell,
            (None, _) => self.take_rows(row, 1),
        }
    }

    /// Puts its next calls into the `length` rows from `row`.
    #[inline]
    fn take_rows(&mut self, row: usize, length: usize) {
        match self.column.runs.last_mut() {
            Some(run) if run.row + run.length == row => run.length += length,
            _ => self.column.runs.push(Run { row, first: self.next, length, then: Cell::Unknown }),
        }
        self.next += length;
    }

    /// How many of its next calls, up to `most`, are the very same as those of `other`.
    fn same_calls(&self, other: &Self, most: usize, compares_numbers: bool) -> usize {
        // Each track numbers its own signatures, so the last few pairs that were found equal are kept.
        let mut equal = [u64::MAX; 16];
        let indices = self.column.calls[self.next..][..most].iter().zip(&other.column.calls[other.next..]);
        let calls = indices.map(|(own, others)| (self.track.calls[*own as usize], other.track.calls[*others as usize]));
        let is_same = |(own, others): &(Call, Call)| {
            let pair = u64::from(own.signature) << 32 | u64::from(others.signature);
            let known = std::mem::replace(&mut equal[own.signature as usize % 16], pair) == pair;
            (own.number == others.number || !compares_numbers)
                && (known
                    || self.track.signatures[own.signature as usize]
                        == other.track.signatures[others.signature as usize])
        };
        calls.take_while(is_same).count()
    }
}

/// What decides which columns have a call in a row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// All of them do.
    Order,
    /// All of them, except those whose `opCount` shows that records were lost.
    Launches,
    /// Those whose next call has the lowest number.
    Sequence,
    /// The start of the tracks is gone, so finished messages are paired backwards from the first pending ones.
    FromPending,
}

pub(crate) fn walk(job: &Job, Unmatched { mut lane, has_messages }: Unmatched) -> Lane {
    let tracks: Vec<&Track> = lane.columns.iter().map(|column| job.track(&column.member)).collect();
    let starts_late = tracks.iter().any(|track| track.gaps.head);
    let first_pace = match (tracks[0].numbering, lane.kind) {
        (Numbering::Sequence, LaneKind::Collectives) => Pace::Sequence,
        (Numbering::Sequence, LaneKind::Messages { .. }) if starts_late => Pace::FromPending,
        (Numbering::Launches, LaneKind::Collectives) if !has_messages => Pace::Launches,
        _ => Pace::Order,
    };
    let cursors = lane.columns.iter_mut().zip(&tracks).map(|(column, track)| Cursor {
        track,
        column,
        next: 0,
        shift: 0,
        sits_out: None,
        lost: 0,
    });
    let mut cursors: Vec<Cursor<'_>> = cursors.collect();
    let (mut pace, mut losses, mut searches) = (first_pace, Vec::new(), 0);
    loop {
        cursors.retain(|cursor| {
            losses.extend((cursor.remaining() == 0 && cursor.lost > 0).then_some((cursor.column.member, cursor.lost)));
            cursor.remaining() > 0
        });
        if cursors.is_empty() {
            break;
        }
        if matches!(pace, Pace::Order | Pace::Launches) {
            lane.rows += pass_equal_rows(&mut cursors, lane.rows, pace);
        }
        pace = choose_parties(&mut cursors, pace, &mut lane.numbers);
        if let Some(difference) = disagreement(&cursors) {
            searches += 1;
            lane.faults.extend(settle(&mut cursors, lane.rows, difference, pace, searches <= MOST_SEARCHES));
        }
        cursors.iter_mut().for_each(|cursor| cursor.advance(lane.rows));
        lane.rows += 1;
    }
    for (column, track) in lane.columns.iter_mut().zip(&tracks) {
        let lost = losses.iter().find(|(member, _)| *member == column.member).map_or(0, |(_, lost)| *lost);
        let is_lost_in_damage = lane.rows - column.end() <= track.gaps.damage.len().saturating_sub(lost);
        let is_out_of_view = first_pace == Pace::Sequence && track.gaps.head && column.calls.is_empty();
        if is_lost_in_damage || is_out_of_view {
            column.after = Cell::Unknown;
        }
        let last = column.calls.last().map(|index| track.calls[*index as usize].number);
        let counts_these = |progress: &ranklens_model::Progress| {
            track.source == Source::Message || last.is_none_or(|last| last == progress.enqueued)
        };
        column.progress = job
            .handle(&column.member)
            .progress
            .filter(|progress| first_pace == Pace::Sequence && !has_messages && counts_these(progress));
    }
    lane.is_doubtful = (starts_late && pace == Pace::Order) || is_wrongly_joined(job, &lane, &tracks);
    lane
}

/// Handles that were joined on an assumption and disagree from the start are probably not one communicator.
fn is_wrongly_joined(job: &Job, lane: &Lane, tracks: &[&Track]) -> bool {
    let is_assumed =
        job.communicators[lane.communicator].basis == Basis::Assumed && tracks[0].source != Source::Message;
    let is_ambiguous = lane.faults.len() > 2 || tracks.iter().any(|track| track.handles.len() > 1);
    is_assumed && is_ambiguous && lane.faults.first().is_some_and(|fault| fault.row < 3)
}

/// Passes the rows in which all columns have the very same call, and returns how many there were. Those are nearly all
/// of a job, and two columns at a time are compared far sooner than row by row. No column is brought to its end.
fn pass_equal_rows(cursors: &mut [Cursor<'_>], row: usize, pace: Pace) -> usize {
    let (mut passed, mut stretch) = (0, 1);
    // The stretch doubles, so that a lane with many faults is not compared over and over.
    loop {
        let most = cursors.iter().map(|cursor| cursor.remaining() - 1).fold(stretch, usize::min);
        let same = |most, cursor: &Cursor<'_>| cursors[0].same_calls(cursor, most, pace == Pace::Launches);
        let rows = cursors[1..].iter().fold(most, same);
        if rows > 0 {
            cursors.iter_mut().for_each(|cursor| cursor.take_rows(row + passed, rows));
        }
        passed += rows;
        if rows < stretch {
            return passed;
        }
        stretch = (2 * stretch).min(LONGEST_STRETCH);
    }
}

/// Marks the columns that have no call in this row, and returns the pace for the next.
#[inline]
fn choose_parties(cursors: &mut [Cursor<'_>], pace: Pace, numbers: &mut Vec<u32>) -> Pace {
    match pace {
        Pace::Order => {}
        Pace::Launches => {
            let first = cursors[0].call().number;
            if cursors.iter().any(|cursor| cursor.call().number != first) {
                return mark_lost_records(cursors);
            }
        }
        Pace::Sequence => {
            let number = |cursor: &Cursor<'_>| cursor.call().number.saturating_add(cursor.shift);
            let lowest = cursors.iter().map(number).min().unwrap_or(0);
            cursors
                .iter_mut()
                .filter(|cursor| number(cursor) > lowest)
                .for_each(|cursor| cursor.sits_out = Some(Cell::Passed));
            numbers.push(lowest);
        }
        Pace::FromPending => {
            let finished = |cursor: &Cursor<'_>| {
                cursor.column.calls[cursor.next..]
                    .partition_point(|index| cursor.track.calls[*index as usize].state != State::Pending)
            };
            let most = cursors.iter().map(finished).max().unwrap_or(0);
            cursors
                .iter_mut()
                .filter(|cursor| finished(cursor) < most)
                .for_each(|cursor| cursor.sits_out = Some(Cell::Passed));
        }
    }
    pace
}

/// Counters that ran level and now differ show lost records, if one jumped to a value that the other comes to later.
/// Otherwise they have drifted apart, as they may, and say nothing more.
fn mark_lost_records(cursors: &mut [Cursor<'_>]) -> Pace {
    let Some(lowest) = cursors.iter().min_by_key(|cursor| cursor.call().number) else { return Pace::Order };
    let number = lowest.call().number;
    let mut ahead = cursors.iter().filter(|cursor| cursor.call().number > number);
    if !ahead.all(|cursor| {
        cursor.has_jumped() && (lowest.reaches(cursor.call().number) || cursor.next == 0 || lowest.track.gaps.tail)
    }) {
        return Pace::Order;
    }
    for cursor in cursors.iter_mut().filter(|cursor| cursor.call().number > number) {
        (cursor.sits_out, cursor.lost) = (Some(Cell::Unknown), cursor.lost + 1);
    }
    Pace::Launches
}

#[inline]
fn disagreement(cursors: &[Cursor<'_>]) -> Option<Difference> {
    let mut signatures = cursors.iter().filter(|cursor| cursor.sits_out.is_none()).map(|cursor| cursor.signature(0));
    let first = signatures.next()?;
    // Nearly all calls are equal, and passing over those here saves a function call for each.
    signatures.filter(|other| *other != first).find_map(|other| Difference::between(first, other))
}

/// Decides whether a row is a conflict or a skip, and marks those who skipped. A call lost in damage is no fault.
fn settle(
    cursors: &mut [Cursor<'_>],
    row: usize,
    difference: Difference,
    pace: Pace,
    may_search: bool,
) -> Option<Fault> {
    let present = || cursors.iter().enumerate().filter(|(_, cursor)| cursor.sits_out.is_none());
    let sides = take_sides(present().map(|(place, cursor)| (place, 0, cursor.signature(0))));
    let is_guess = pace == Pace::FromPending && present().any(|(_, cursor)| cursor.call().state != State::Pending);
    let suspects =
        sides.iter().filter(|side| side.calls.len() < sides[0].calls.len() || sides[1].calls.len() == side.calls.len());
    let is_after_damage =
        suspects.flat_map(|side| &side.calls).any(|(place, _)| cursors[*place].may_have_lost_a_call());
    let conflict = Fault { row, kind: FaultKind::Conflict(difference), is_doubtful: is_guess || is_after_damage };
    let longest = |side: usize| {
        sides[side].calls.iter().map(|(place, _)| &cursors[*place]).max_by_key(|cursor| cursor.remaining())
    };
    let Some(skipper) = (sides.len() == 2 && may_search).then(|| who_skipped([longest(0)?, longest(1)?])).flatten()
    else {
        return Some(conflict);
    };
    let mut is_fault = false;
    for (place, _) in &sides[skipper].calls {
        let cursor = &mut cursors[*place];
        let is_lost = cursor.may_have_lost_a_call();
        cursor.sits_out = Some(if is_lost { Cell::Unknown } else { Cell::Skipped });
        cursor.lost += usize::from(is_lost);
        cursor.shift += u32::from(pace == Pace::Sequence);
        is_fault |= !is_lost;
    }
    is_fault.then_some(Fault { row, kind: FaultKind::Skip, is_doubtful: is_guess })
}

/// Which of two disagreeing columns left out a call, if their later calls agree better with that than with a wrong argument.
fn who_skipped(pair: [&Cursor<'_>; 2]) -> Option<usize> {
    // Higher is better: agreeing as far as both go, and then ending together.
    let score = |offsets: [usize; 2]| {
        let left = [0, 1].map(|side| pair[side].remaining().checked_sub(offsets[side]));
        let (first, second) = left[0].zip(left[1])?;
        let agrees = |ahead| {
            Difference::between(pair[0].signature(offsets[0] + ahead), pair[1].signature(offsets[1] + ahead)).is_none()
        };
        let is_tested = first.min(second) > 0 || offsets == [1, 1];
        (is_tested && (0..first.min(second).min(LOOKAHEAD)).all(agrees)).then_some(first == second)
    };
    let mut best = (score([1, 1]), None);
    for skipped in 1..=LONGEST_SKIP {
        for (skipper, offsets) in [(1, [skipped, 0]), (0, [0, skipped])] {
            if score(offsets) > best.0 {
                best = (score(offsets), Some(skipper));
            }
        }
    }
    best.1
}
