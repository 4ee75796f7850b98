//! The parties of a call disagree. The odd one out is to blame.

use ranklens_align::{Difference, Lane, LaneKind, Side};
use ranklens_model::{Basis, Class, Op, Source};

use crate::Kind;
use crate::calls::{Calls, Detail, Disagreement, Divergence, UnmatchedCall};
use crate::case::{Case, of_class};
use crate::fault_detail::{CallName, Deviation, Doing, FaultDetail, Party, Role, TieBreak};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::Support;
use crate::who::{Who, processes};

/// The most sides that are shown.
const MOST_SIDES: usize = 4;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let mut all = Vec::new();
    for calls in &case.calls {
        let graph = &calls.graph;
        for (index, divergence) in calls.divergences.iter().enumerate() {
            let mut one = match &divergence.detail {
                Detail::Sides(disagreement) => of_sides(case, calls, divergence, disagreement),
                Detail::UnmatchedCall(unmatched) => of_unmatched(case, calls, divergence, unmatched),
            };
            let held_up: Vec<usize> =
                (0..graph.waits.len()).filter(|wait| graph.waits[*wait].divergence == Some(index)).collect();
            let stuck: Vec<_> = if divergence.hangs {
                one.culprits.iter().filter_map(|who| who.process()).collect()
            } else {
                Vec::new()
            };
            graph.add_victims(&case.states, &mut one, &graph.upstream(&stuck, &held_up));
            all.push(
                Hypothesis {
                    evidence_source: EvidenceSource::Calls(calls.source()),
                    stops_job: divergence.hangs,
                    ..one
                }
                .since(case.first_complaint),
            );
        }
    }
    all
}

fn name(lane: &Lane, row: usize, op: Op) -> CallName {
    CallName { op, number: Some(lane.number(row)), communicator: Some(lane.communicator) }
}

fn of_sides<'a>(
    case: &Case<'a, '_>,
    calls: &Calls<'_>,
    divergence: &Divergence,
    disagreement: &Disagreement,
) -> Hypothesis<'a> {
    let (lane, sides) = (&calls.graph.alignment.lanes[divergence.lane], &disagreement.sides);
    let members = |side: &Side| processes(side.calls.iter().map(|(column, _)| lane.columns[*column].member.process));
    let difference = sides.get(1).and_then(|odd| Difference::between(&sides[0].signature, &odd.signature));
    let detail = FaultDetail::Divergence {
        call: name(lane, divergence.row, sides[0].signature.op),
        odd: sides[sides.len() - 1].signature,
        deviation: disagreement.deviation,
        difference,
        tie_break: disagreement.tie_break,
        others: if disagreement.odd.is_some() {
            members(&sides[0])
        } else {
            processes(disagreement.parties.iter().map(|party| party.0))
        },
    };
    let support = support(case, lane, disagreement, divergence.hangs);
    let one = Hypothesis::new(kind(lane, disagreement.deviation, difference), Depth::Disagreement, support, detail);
    let mut one = one.blaming(disagreement.odd.iter().flatten().map(|(process, _)| Who::Process(*process)));
    for (index, side) in sides.iter().enumerate().take(MOST_SIDES).rev() {
        let (member, call) = (&lane.columns[side.calls[0].0].member, side.calls[0].1);
        let role = if index > 0 && disagreement.odd.is_some() { Role::Culprit } else { Role::Involved };
        one.parties.push(Party::new(
            role,
            members(side),
            Doing::Called(side.signature),
            case.job.track(member).site(call),
        ));
        one.citations.extend(calls.graph.citation(&case.states, member.process, call, ""));
    }
    if divergence.hangs && disagreement.odd.is_some() {
        one.waiting = members(&sides[0]);
    }
    one
}

fn of_unmatched<'a>(
    case: &Case<'a, '_>,
    calls: &Calls<'_>,
    divergence: &Divergence,
    unmatched: &UnmatchedCall,
) -> Hypothesis<'a> {
    let (lane, track) = (&calls.graph.alignment.lanes[divergence.lane], case.job.track(&unmatched.member));
    let (made, culprit) = (*track.signature(unmatched.call), Who::Process(unmatched.member.process));
    let reports = of_class(&case.states.complaints, &[Class::SizesDiffer]);
    let detail = FaultDetail::UnmatchedArgument {
        call: name(lane, divergence.row, made.op),
        made,
        usual: unmatched.usual,
        tie_break: unmatched.tie_break,
    };
    let kind = kind(lane, Deviation::WrongCall, Some(unmatched.difference));
    let mut one =
        Hypothesis::new(kind, Depth::Disagreement, Support::Inferred(!reports.is_empty()), detail).blaming([culprit]);
    one.parties.push(Party::new(Role::Culprit, vec![culprit], Doing::Called(made), track.site(unmatched.call)));
    one.citations.extend(calls.graph.citation(&case.states, unmatched.member.process, unmatched.call, ""));
    one.citing(reports)
}

fn kind(lane: &Lane, deviation: Deviation, difference: Option<Difference>) -> Kind {
    match (lane.kind, deviation, difference) {
        (LaneKind::Messages { .. }, ..) => Kind::P2pMismatch,
        (_, Deviation::Skip, _) => Kind::SkippedCollective,
        (_, Deviation::ExtraCall, _) | (_, _, Some(Difference::Op) | None) => Kind::OpMismatch,
        (_, _, Some(Difference::Count)) => Kind::SizeMismatch,
        (_, _, Some(Difference::DataType)) => Kind::DtypeMismatch,
        (_, _, Some(Difference::Root)) => Kind::RootMismatch,
        (_, _, Some(Difference::Reduction)) => Kind::ReduceOpMismatch,
    }
}

/// Two records of a log can be spliced into one that looks whole, so a log alone is never certain.
fn support(case: &Case<'_, '_>, lane: &Lane, disagreement: &Disagreement, hangs: bool) -> Support {
    let communicator = &case.job.communicators[lane.communicator];
    let is_borne_out = communicator.source != Source::Log || (case.has_complaints() && hangs);
    let is_clear = disagreement.tie_break == TieBreak::Majority && communicator.basis != Basis::Assumed;
    let is_whole = case.job.damaged_records == 0 && (hangs || disagreement.is_counted);
    // The members that left no record might have outvoted either side.
    let has_unheard = lane.unseen > 0 || disagreement.parties.len() < lane.columns.len();
    match disagreement.deviation {
        _ if has_unheard && disagreement.tie_break == TieBreak::History => Support::Inferred(false),
        Deviation::WrongCall if is_borne_out && is_clear => Support::Stated(true),
        Deviation::WrongCall => Support::Inferred(is_borne_out || is_whole),
        Deviation::Skip | Deviation::ExtraCall => Support::Inferred(is_borne_out || disagreement.is_counted),
    }
}
