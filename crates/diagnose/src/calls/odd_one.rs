//! Who is the odd one out: by majority, else by the ranks' own earlier steps, else by the other groups of their kind.

use ranklens_align::{Alignment, Cell, Difference, FaultKind, Lane, Side};
use ranklens_model::{Job, Numbering, ProcessId, Track};
use rustc_hash::FxHashMap;

use super::history::{self, Habit};
use crate::fault_detail::{Deviation, TieBreak};

/// The most other groups of the kind that are asked.
const MOST_OTHER_GROUPS: usize = 64;

pub(crate) struct Disagreement {
    /// The calls of the row and, for those who skipped it, their next; the odd side last.
    pub(crate) sides: Vec<Side>,
    /// Each party's process and call.
    pub(crate) parties: Vec<(ProcessId, usize)>,
    /// Those of them who are to blame.
    pub(crate) odd: Option<Vec<(ProcessId, usize)>>,
    pub(crate) deviation: Deviation,
    pub(crate) tie_break: TieBreak,
    /// Whether a running `opCount` shows that no record is missing here.
    pub(crate) is_counted: bool,
}

fn first_call<'a>(job: &'a Job, lane: &Lane, side: &Side) -> (&'a Track, usize) {
    (job.track(&lane.columns[side.calls[0].0].member), side.calls[0].1)
}

pub(super) fn judge(job: &Job, alignment: &Alignment, lane: &Lane, row: usize) -> Disagreement {
    let mut sides = if lane.fault(row).is_some() { lane.sides(job, row) } else { sides_by_site(job, lane, row) };
    let is_gap = lane.fault(row).is_some_and(|fault| fault.kind == FaultKind::Skip);
    if is_gap {
        sides.extend(skippers(job, lane, row));
    }
    let (right, tie_break) = right_side(job, alignment, lane, row, &sides);
    let deviation = match right {
        Some(0) if is_gap => Deviation::Skip,
        Some(_) if is_gap => Deviation::ExtraCall,
        Some(right) if sides.len() == 2 && skipped(job, lane, &sides[1 - right], &sides[right]) => Deviation::Skip,
        None if is_gap => Deviation::Skip,
        _ => Deviation::WrongCall,
    };
    sides.swap(0, right.unwrap_or(0));
    let parties = |sides: &[Side]| {
        sides
            .iter()
            .flat_map(|side| &side.calls)
            .map(|(column, call)| (lane.columns[*column].member.process, *call))
            .collect()
    };
    let numbers: Vec<u32> =
        sides.iter().map(|side| first_call(job, lane, side)).map(|(track, call)| track.calls[call].number).collect();
    let is_counted = first_call(job, lane, &sides[0]).0.numbering == Numbering::Launches
        && numbers.iter().all(|number| *number == numbers[0] && *number > 0);
    Disagreement {
        parties: parties(&sides),
        odd: right.map(|_| parties(&sides[1..])),
        sides,
        deviation,
        tie_break,
        is_counted,
    }
}

/// Those who left a row out, with the calls that they made next.
fn skippers(job: &Job, lane: &Lane, row: usize) -> Option<Side> {
    let next_call = |column| {
        (row..lane.rows)
            .find_map(|row| if let Cell::Call(call) = lane.cell(row, column) { Some((column, call)) } else { None })
    };
    let calls: Vec<(usize, usize)> = (0..lane.columns.len())
        .filter(|column| lane.cell(row, *column) == Cell::Skipped)
        .filter_map(next_call)
        .collect();
    let &(column, call) = calls.first()?;
    Some(Side { signature: *job.track(&lane.columns[column].member).signature(call), calls })
}

fn right_side(job: &Job, alignment: &Alignment, lane: &Lane, row: usize, sides: &[Side]) -> (Option<usize>, TieBreak) {
    let most = sides.iter().map(|side| side.calls.len()).max().unwrap_or(0);
    let tied: Vec<usize> = (0..sides.len()).filter(|side| sides[*side].calls.len() == most).collect();
    let only = |fits: &dyn Fn(&Side) -> bool| {
        let mut fitting = tied.iter().take(MOST_OTHER_GROUPS).copied().filter(|side| fits(&sides[*side]));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    if let [majority] = tied[..] {
        return (Some(majority), TieBreak::Majority);
    }
    let keeps_habit = |side: &Side| {
        let (track, call) = first_call(job, lane, side);
        history::habit(track, call) == Habit::Kept && !history::has_lately_departed(track, call)
    };
    let of_other_groups = call_of_other_groups(job, alignment, lane, row);
    let by_other_groups =
        of_other_groups.and_then(|usual| only(&|side| Difference::between(&usual, &side.signature).is_none()));
    // When the program moves on to something new, the rank that keeps its habit is the odd one. Other groups show that.
    match (by_other_groups, only(&keeps_habit)) {
        (Some(side), _) => (Some(side), TieBreak::OtherGroups),
        (None, Some(side)) => (Some(side), TieBreak::History),
        (None, None) => (None, TieBreak::Undecided),
    }
}

/// The call that all other groups of the kind made at this number, if they agreed with this lane in the row before.
pub(super) fn call_of_other_groups(
    job: &Job,
    alignment: &Alignment,
    lane: &Lane,
    row: usize,
) -> Option<ranklens_model::Signature> {
    let family = job.communicators[lane.communicator].family;
    let call_at =
        |lane: &Lane, row: usize| lane.calls(row).next().map(|(member, call)| *job.track(member).signature(call));
    let vote = |other_lane: &Lane| {
        let there = other_lane.row_numbered(lane.number(row)).filter(|there| other_lane.fault(*there).is_none())?;
        let before = |lane, row: usize| call_at(lane, row.checked_sub(1)?);
        let was_alike = before(lane, row)
            .zip(before(other_lane, there))
            .is_none_or(|(own, other)| Difference::between(&own, &other).is_none());
        call_at(other_lane, there).filter(|_| was_alike)
    };
    let is_of_its_kind = |other: &&Lane| {
        other.kind == lane.kind
            && other.communicator != lane.communicator
            && job.communicators[other.communicator].family == family
    };
    let votes: Vec<_> =
        alignment.lanes.iter().filter(is_of_its_kind).take(MOST_OTHER_GROUPS).filter_map(vote).collect();
    votes.first().copied().filter(|first| votes.iter().all(|vote| Difference::between(first, vote).is_none()))
}

/// The side, of two, that its own history shows to have skipped the other's call.
pub(super) fn skipping_side(job: &Job, lane: &Lane, sides: &[Side]) -> Option<usize> {
    (0..2).rev().find(|side| sides.len() == 2 && skipped(job, lane, &sides[*side], &sides[1 - side]))
}

/// Whether `odd` left out the call that `right` made: in its own history, that call came just before the one that it made.
fn skipped(job: &Job, lane: &Lane, odd: &Side, right: &Side) -> bool {
    let ((track, call), (other_track, other_call)) = (first_call(job, lane, odd), first_call(job, lane, right));
    let stacks = track.site(call).zip(other_track.site(other_call)).map(|(own, other)| (own.stack, other.stack));
    let is_missed_call = |earlier: usize| {
        track.calls[earlier].handle == track.calls[call].handle
            && Difference::between(track.signature(earlier), &right.signature).is_none()
    };
    // It may have made calls on other communicators since it left one out.
    let earlier = history::last_departure(track, call).filter(|_| history::has_lately_departed(track, call));
    let own = history::habit(track, call);
    match earlier.filter(|_| own == Habit::Kept).map_or(own, |earlier| history::habit(track, earlier)) {
        Habit::Skipped { usual, resumed } => (usual..resumed).any(is_missed_call),
        // With too little history for a habit, one earlier pair of the two calls will do. In the very first step, a
        // wrong argument would come from the same line.
        Habit::Unknown => {
            let is_from_elsewhere =
                odd.signature.op == right.signature.op && stacks.is_some_and(|(own, other)| own != other);
            let came_after_it =
                |earlier: usize| track.signature(earlier) == &odd.signature && is_missed_call(earlier - 1);
            (is_from_elsewhere && track.source == ranklens_model::Source::Dump)
                || (stacks.is_none() && (1..call).any(came_after_it))
        }
        Habit::Kept | Habit::Broken => false,
    }
}

/// The parties of a row by the stack that they called from, the largest side first.
pub(super) fn sides_by_site(job: &Job, lane: &Lane, row: usize) -> Vec<Side> {
    let (mut sides, mut places) = (Vec::<Side>::new(), FxHashMap::default());
    for (column, (member, cell)) in lane.row(row).enumerate() {
        let (track, Cell::Call(call)) = (job.track(member), cell) else { continue };
        let Some(site) = track.site(call) else { continue };
        let place = *places.entry(site.stack).or_insert(sides.len());
        sides.extend((place == sides.len()).then(|| Side { signature: *track.signature(call), calls: Vec::new() }));
        sides[place].calls.push((column, call));
    }
    sides.sort_by_key(|side| std::cmp::Reverse(side.calls.len()));
    sides
}
