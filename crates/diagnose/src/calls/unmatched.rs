//! A wrong argument whose other parties left no record. A message of the wrong size can kill its innocent receiver
//! before it dumps, and then only the sender's own history or the other groups of its kind show what was meant.

use ranklens_align::{Alignment, Difference, Lane};
use ranklens_model::{Class, Job, Member, Signature, Source};

use super::history;
use super::odd_one::call_of_other_groups;
use crate::fault_detail::TieBreak;
use crate::states::States;

/// The most lanes that are looked at. Where more lack a member, the input is too partial for this.
const MOST_LANES: usize = 64;

pub(crate) struct UnmatchedCall {
    pub(crate) member: Member,
    pub(crate) call: usize,
    pub(crate) usual: Signature,
    pub(crate) difference: Difference,
    pub(crate) tie_break: TieBreak,
}

/// The one such call, with its lane.
pub(super) fn find(job: &Job, states: &States<'_>, alignment: &Alignment) -> Option<(usize, UnmatchedCall)> {
    if alignment.source != Source::Dump {
        return None;
    }
    let is_reported = states
        .complaints
        .iter()
        .any(|event| event.failure().is_some_and(|failure| failure.class == Class::SizesDiffer));
    let is_lone = |(_, lane): &(usize, &Lane)| lane.unseen > 0 && lane.columns.len() == 1 && lane.rows > 0;
    let lanes = alignment.lanes.iter().enumerate().filter(is_lone).take(MOST_LANES);
    let mut found = lanes.filter_map(|(index, lane)| Some((index, last_call(job, alignment, lane, is_reported)?)));
    found.next().filter(|_| found.next().is_none())
}

fn last_call(job: &Job, alignment: &Alignment, lane: &Lane, is_reported: bool) -> Option<UnmatchedCall> {
    let row = lane.rows - 1;
    let (member, call) = lane.calls(row).next().filter(|(member, call)| call + 1 == job.track(member).calls.len())?;
    let track = job.track(member);
    let by_history = history::steady_precedent(track, call)
        .filter(|usual| track.site(*usual) == track.site(call) && track.handle(*usual) == track.handle(call));
    let usual =
        by_history.map(|usual| *track.signature(usual)).or_else(|| call_of_other_groups(job, alignment, lane, row))?;
    // Groups of one kind may differ in their sizes by design.
    let difference = Difference::between(&usual, track.signature(call))
        .filter(|difference| *difference != Difference::Count || by_history.is_some() || is_reported)?;
    let tie_break = if by_history.is_some() { TieBreak::History } else { TieBreak::OtherGroups };
    Some(UnmatchedCall { member: *member, call, usual, difference, tie_break })
}
