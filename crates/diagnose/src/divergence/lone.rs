//! A wrong argument whose other parties left no record. A message of the wrong size can kill its innocent receiver
//! before it dumps, and then only the sender's own history or its sibling groups show what the call should have been.

use ranklens_align::{Alignment, Difference, Lane};
use ranklens_model::{Sign, Source};

use super::odd_one::{Misdeed, sibling_call};
use super::{Divergence, wording};
use crate::case::Case;
use crate::history;
use crate::verdict::{Confidence, Draft, Party, Role, Who, introduce};

/// The most lanes that are looked at. Where more lack a member, the input is too partial for this.
const MOST_LANES: usize = 64;

pub(super) fn find(case: &Case<'_>, alignment: &Alignment) -> Option<Divergence> {
    let is_lone = |(_, lane): &(usize, &Lane)| lane.unseen > 0 && lane.columns.len() == 1 && lane.rows > 0;
    let lanes = alignment.lanes.iter().enumerate().filter(|_| alignment.source == Source::Dump).filter(is_lone);
    let mut found = lanes.take(MOST_LANES).filter_map(|(index, lane)| {
        Some(Divergence { lane: index, row: lane.rows - 1, hangs: true, draft: draft(case, alignment, lane)? })
    });
    found.next().filter(|_| found.next().is_none())
}

fn draft(case: &Case<'_>, alignment: &Alignment, lane: &Lane) -> Option<Draft> {
    let (job, row) = (case.job, lane.rows - 1);
    let (member, call) = lane.calls(row).next().filter(|(member, call)| call + 1 == job.track(member).calls.len())?;
    let (track, report) = (job.track(member), case.symptoms(|sign| *sign == Sign::SizesDiffer).next());
    let by_history = history::steady_precedent(track, call)
        .filter(|usual| track.site(*usual) == track.site(call) && track.handle(*usual) == track.handle(call));
    let usual = by_history.map(|usual| *track.signature(usual)).or_else(|| sibling_call(job, alignment, lane, row))?;
    let (made, culprit) = (track.signature(call), [Who::Process(member.process)]);
    // Sibling groups may differ in their sizes by design.
    let difference = Difference::between(&usual, made)
        .filter(|difference| *difference != Difference::Count || by_history.is_some() || report.is_some())?;
    let witness = if by_history.is_some() { "its earlier steps" } else { "sibling groups" };
    let place = format!("#{} on {}", lane.number(row), job.label(&job.communicators[lane.communicator]));
    let summary = format!(
        "{} called {made} as {place}, where {witness} have {usual}. Its peers there left no dump.",
        introduce(job, &culprit)
    );
    let kind = wording::kind(lane, Misdeed::WrongCall, Some(difference));
    let evidence = track.evidence(call, &made.to_string());
    let mut draft = Draft::new(kind, Confidence::likely_if(report.is_some()), culprit.to_vec(), summary);
    draft.parties.push(Party::new(job, Role::Culprit, &culprit, format!("called {made}"), track.site(call)));
    Some(draft.with_evidence([&evidence].into_iter().chain(report.map(|report| &report.evidence))))
}
