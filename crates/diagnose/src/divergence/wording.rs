//! Puts a divergence into words.

use ranklens_align::{Difference, Lane, LaneKind, Side};
use ranklens_model::{Basis, Source};

use super::odd_one::{Ground, Judgement, Misdeed};
use crate::Kind;
use crate::case::Case;
use crate::verdict::{Confidence, Draft, Party, Role, Who, agreeing, capitalised, introduce, name, processes};

/// The most sides that are shown.
const MOST_SIDES: usize = 4;

pub(super) fn draft(case: &Case<'_>, lane: &Lane, row: usize, judgement: &Judgement, hangs: bool) -> Draft {
    let (job, sides) = (case.job, &judgement.sides);
    let members = |side: &Side| processes(side.calls.iter().map(|(column, _)| lane.columns[*column].member.process));
    let difference = sides.get(1).and_then(|odd| Difference::between(&sides[0].signature, &odd.signature));
    let culprits: Vec<Who> = processes(judgement.odd.iter().flatten().map(|(process, _)| *process));
    let place = format!("#{} on {}", lane.number(row), job.label(&job.communicators[lane.communicator]));
    let (subject, right, usual, odd) =
        (introduce(job, &culprits), members(&sides[0]), sides[0].signature, sides[sides.len() - 1].signature);
    let others = name(job, &right);
    let what = difference.map_or("call", Difference::name);
    let mut summary = match (judgement.ground, judgement.misdeed) {
        (Ground::Undecided, _) => {
            let all = name(job, &processes(judgement.parties.iter().map(|(process, _)| *process)));
            format!(
                "{} disagree on the {what} of {} {place}. Nothing shows which is wrong.",
                capitalised(&all),
                usual.op
            )
        }
        (_, Misdeed::Skip) => format!(
            "{subject} skipped {} {place}, and went on to {} next call.",
            usual.op,
            agreeing(&culprits, "its", "their")
        ),
        (_, Misdeed::ExtraCall) => {
            format!("{subject} made an extra {} call as {place}, which {others} did not.", odd.op)
        }
        _ if difference == Some(Difference::Op) => {
            format!("{subject} called {} as {place}, where {others} called {}.", odd.op, usual.op)
        }
        _ => format!("{subject} passed another {what} than {others} to {} {place}.", odd.op),
    };
    summary += match judgement.ground {
        Ground::History => " Its own earlier steps side with the other.",
        Ground::Siblings => " Sibling groups side with the other.",
        Ground::Majority | Ground::Undecided => "",
    };
    summary += if hangs { "" } else { " The job went on, so its results from there on may be wrong." };
    let mut draft = Draft::new(
        kind(lane, judgement.misdeed, difference),
        confidence(case, lane, judgement, hangs),
        culprits,
        summary,
    );
    for (index, side) in sides.iter().enumerate().take(MOST_SIDES).rev() {
        let (track, call) = (job.track(&lane.columns[side.calls[0].0].member), side.calls[0].1);
        let role = if index > 0 && judgement.odd.is_some() { Role::Culprit } else { Role::Involved };
        draft.parties.push(Party::new(
            job,
            role,
            &members(side),
            format!("called {}", side.signature),
            track.site(call),
        ));
        draft.evidence.push(track.evidence(call, &side.signature.to_string()));
    }
    if hangs && judgement.odd.is_some() {
        draft.waiting = right;
    }
    draft
}

pub(super) fn kind(lane: &Lane, misdeed: Misdeed, difference: Option<Difference>) -> Kind {
    match (lane.kind, misdeed, difference) {
        (LaneKind::Messages { .. }, ..) => Kind::P2pMismatch,
        (_, Misdeed::Skip, _) => Kind::SkippedCollective,
        (_, Misdeed::ExtraCall, _) | (_, _, Some(Difference::Op) | None) => Kind::OpMismatch,
        (_, _, Some(Difference::Count)) => Kind::SizeMismatch,
        (_, _, Some(Difference::DataType)) => Kind::DtypeMismatch,
        (_, _, Some(Difference::Root)) => Kind::RootMismatch,
        (_, _, Some(Difference::Reduction)) => Kind::ReduceOpMismatch,
    }
}

/// Two records of a log can be spliced into one that looks whole, so a log alone is never certain.
fn confidence(case: &Case<'_>, lane: &Lane, judgement: &Judgement, hangs: bool) -> Confidence {
    let communicator = &case.job.communicators[lane.communicator];
    let is_borne_out = communicator.source != Source::Log || (case.has_complaints && hangs);
    let is_clear = judgement.ground == Ground::Majority && communicator.basis != Basis::Assumed;
    let is_whole = case.job.damaged_records == 0 && (hangs || judgement.is_counted);
    match judgement.misdeed {
        Misdeed::WrongCall if is_borne_out && is_clear => Confidence::Certain,
        Misdeed::WrongCall => Confidence::likely_if(is_borne_out || is_whole),
        Misdeed::Skip | Misdeed::ExtraCall => Confidence::likely_if(is_borne_out || judgement.is_counted),
    }
}
