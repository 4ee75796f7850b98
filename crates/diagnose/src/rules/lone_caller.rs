//! One rank waits in a collective that no other made. It is the odd one, and not the many that it waits for.

use ranklens_model::State;

use crate::Kind;
use crate::calls::history::{self, Habit};
use crate::calls::{CallState, Calls};
use crate::case::Case;
use crate::fault_detail::{Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::Support;
use crate::who::{Who, processes};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    case.calls.iter().filter(|calls| calls.roots.are_most).filter_map(|calls| hypothesis(case, calls)).collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>, calls: &Calls<'_>) -> Option<Hypothesis<'a>> {
    let (graph, roots) = (&calls.graph, &calls.roots.stalled);
    let mut waits = graph.open_waits();
    let (&[caller], None) = (&waits.next()?.1.waiters[..], waits.next()) else { return None };
    let (CallState::Waiting(_, Some(call)), track) = (graph.call_states[caller], graph.track(caller)?) else {
        return None;
    };
    // A call that it always makes there may only be ahead of the others' records, or one of an extra batch.
    let habit = history::habit(track, call);
    let has_waited = case.states.complaint(caller).is_some() || track.calls[call].state == State::Pending;
    if !has_waited || (habit == Habit::Kept && !case.has_complaints()) {
        return None;
    }
    let (odd, others) = (Doing::WaitsIn(graph.name_call(caller, call)?, 1), processes(roots.iter().copied()));
    let detail = FaultDetail::OtherCall { odd: odd.clone(), usual: Doing::InNoCall, others: others.clone() };
    let one = Hypothesis::new(Kind::OpMismatch, Depth::Absence, Support::Inferred(habit.is_departure()), detail);
    let mut one = Hypothesis { evidence_source: EvidenceSource::Calls(calls.source()), ..one }
        .since(case.first_complaint)
        .blaming([Who::Process(caller)]);
    one.parties.push(Party::new(Role::Culprit, one.culprits.clone(), odd, track.site(call)));
    one.parties.push(Party::new(Role::Involved, others, Doing::InNoCall, None));
    one.citations
        .extend([caller, roots[0]].into_iter().filter_map(|process| graph.last_exhibit(&case.states, process)));
    Some(one)
}
