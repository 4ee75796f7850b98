//! Calls that disagree: the first divergence of each lane, and not the thousand that follow from it.

use ranklens_align::{Alignment, FaultKind, Lane};
use ranklens_model::{Job, ProcessId, Source, State};
use rustc_hash::FxHashMap;

use super::history;
use super::odd_one::{self, Disagreement, sides_by_site};
use super::unmatched::{self, UnmatchedCall};
use crate::fault_detail::Deviation;
use crate::states::States;

/// How many rows before a fault are searched for a skip that only the call sites show.
const SITE_LOOKBACK: usize = 256;

/// The most divergences that are judged. More than a few can only be consequences.
const MOST_JUDGED: usize = 64;

/// The first row of a lane in which its parties part ways.
pub(crate) struct Divergence {
    pub(crate) lane: usize,
    pub(crate) row: usize,
    /// Whether the job stopped there. Otherwise the call finished, with a wrong result.
    pub(crate) hangs: bool,
    pub(crate) detail: Detail,
}

pub(crate) enum Detail {
    /// The parties' calls can be compared.
    Sides(Disagreement),
    /// Only one party left a record.
    UnmatchedCall(UnmatchedCall),
}

/// The divergences that no other explains, and whether there are further ones that lost records could have caused.
pub(super) fn find(job: &Job, states: &States<'_>, alignment: &Alignment) -> (Vec<Divergence>, bool) {
    let mut has_doubts = alignment.lanes.iter().any(|lane| !lane.faults.is_empty());
    let starts = alignment
        .lanes
        .iter()
        .enumerate()
        .filter(|(_, lane)| !lane.is_doubtful)
        .flat_map(|(index, lane)| starts(job, lane).map(move |row| (index, row)));
    let mut starts: Vec<(usize, usize)> = starts.collect();
    // How far into its parties' tracks a row lies is the nearest thing to a time that a log has.
    starts.sort_by_cached_key(|&(lane, row)| alignment.lanes[lane].calls(row).map(|(_, call)| call).min());
    let mut found: Vec<Divergence> = Vec::new();
    // For each process, its first call in a divergence, and whether it is to blame for it or hangs in it.
    let mut tainted: FxHashMap<ProcessId, usize> = FxHashMap::default();
    for (index, row) in starts.into_iter().take(MOST_JUDGED) {
        let lane = &alignment.lanes[index];
        let disagreement = odd_one::judge(job, alignment, lane, row);
        let hangs = hangs(job, lane, row);
        if alignment.source == Source::Log
            && states.complaints.is_empty()
            && looks_lost(lane, row, &disagreement, hangs)
        {
            continue;
        }
        let suspects = disagreement.odd.as_ref().unwrap_or(&disagreement.parties);
        let follows_earlier =
            suspects.iter().any(|(process, call)| tainted.get(process).is_some_and(|earlier| earlier <= call));
        for (process, call) in if hangs { &disagreement.parties } else { suspects } {
            tainted.entry(*process).or_insert(*call);
        }
        if !follows_earlier {
            found.push(Divergence { lane: index, row, hangs, detail: Detail::Sides(disagreement) });
        }
        has_doubts = false;
    }
    if found.is_empty() {
        let divergence = |(lane, unmatched): (usize, UnmatchedCall)| Divergence {
            lane,
            row: alignment.lanes[lane].rows - 1,
            hangs: true,
            detail: Detail::UnmatchedCall(unmatched),
        };
        found.extend(unmatched::find(job, states, alignment).map(divergence));
    }
    (found, has_doubts)
}

/// The rows at which a lane's trouble may start: its first fault, and the one that it hangs in if that comes later.
fn starts(job: &Job, lane: &Lane) -> impl Iterator<Item = usize> {
    let first = lane.faults.first().filter(|fault| !fault.is_doubtful).map(|fault| fault.row);
    let is_pending =
        |row: usize| lane.calls(row).any(|(member, call)| job.track(member).calls[call].state == State::Pending);
    let stuck = lane
        .faults
        .iter()
        .skip(1)
        .filter(|fault| !fault.is_doubtful)
        .map(|fault| fault.row)
        .find(|row| is_pending(*row));
    let by_site = first.or(lane.first_unreached_row()).and_then(|row| skip_by_site(job, lane, row));
    by_site.or(first).into_iter().chain(stuck.filter(|_| first.is_some_and(|row| !is_pending(row))))
}

/// A skipped call whose successor has the same arguments shows only in the call sites of the rows before `row`.
fn skip_by_site(job: &Job, lane: &Lane, row: usize) -> Option<usize> {
    let differs = |row: &usize| sides_by_site(job, lane, *row).len() > 1;
    let first = (0..row)
        .rev()
        .take(SITE_LOOKBACK)
        .take_while(differs)
        .last()
        .filter(|_| lane.kind == ranklens_align::LaneKind::Collectives)?;
    odd_one::skipping_side(job, lane, &sides_by_site(job, lane, first)).map(|_| first)
}

fn hangs(job: &Job, lane: &Lane, row: usize) -> bool {
    let is_stopped = |(member, call): (&ranklens_model::Member, usize)| {
        let track = job.track(member);
        match track.calls[call].state {
            State::Pending => true,
            State::Issued => !history::ran_on(track, call),
            State::Retired => call + 1 == track.calls.len(),
            State::Completed => false,
        }
    };
    let leaves_a_tail = lane.fault(row).is_none_or(|fault| fault.kind == FaultKind::Skip)
        && job.communicators[lane.communicator].source == Source::Dump;
    leaves_a_tail || lane.calls(row).take(8).any(is_stopped)
}

/// A call that is missing from a log which then goes on as if nothing had happened was lost, not skipped.
fn looks_lost(lane: &Lane, row: usize, disagreement: &Disagreement, hangs: bool) -> bool {
    let is_absence = disagreement.deviation != Deviation::WrongCall;
    let is_one_of_many = lane.faults.iter().any(|fault| fault.is_doubtful && fault.row > row) && !hangs;
    is_one_of_many || (is_absence && !hangs && !disagreement.is_counted)
}
