//! A few ranks left no dump and no word, while the others complained or stopped unevenly. A damaged file accuses nobody.

use ranklens_model::{Activity, End, Event, Scope, Source};
use rustc_hash::FxHashSet;

use crate::Kind;
use crate::calls::{CallState, Wait};
use crate::case::Case;
use crate::fault_detail::{Absence, Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::states::State;
use crate::who::{Who, distinct};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    hypothesis(case).into_iter().collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>) -> Option<Hypothesis<'a>> {
    let (job, complaints) = (case.job, &case.states.complaints);
    let dumps = case.calls.iter().find(|calls| calls.source() == Source::Dump).map(|calls| &calls.graph);
    let waits: Vec<&Wait> = dumps.into_iter().flat_map(|graph| graph.open_waits()).map(|(_, wait)| wait).collect();
    if complaints.is_empty() && waits.is_empty() {
        return None;
    }
    let is_idle = |who: &Who| {
        who.process().zip(dumps).is_some_and(|(process, dumps)| dumps.call_states[process] == CallState::Idle)
    };
    let is_uneven = waits.len() > 1 || waits.iter().any(|wait| !wait.absent.is_empty());
    let quiet = case.quiet_ranks();
    if quiet.is_empty() || !(case.has_complaints() || is_uneven || quiet.iter().all(is_idle)) {
        return None;
    }
    let quiet = narrowed(case, quiet);
    let mut one = Hypothesis::new(None, Depth::Silence, Support::Circumstantial, FaultDetail::Absent(Absence::Silent))
        .since(case.first_complaint)
        .blaming(quiet.clone());
    case.add_waiters(&mut one);
    let named = complaints.iter().filter_map(|event| event.subject.process).map(Who::Process);
    let witnesses = distinct(one.waiting.iter().copied().chain(named)).len();
    let signalled =
        job.events.iter().filter(|event| event.end() == Some(End::CleanUp) && event.subject.scope == Scope::Process);
    let is_world_known = job.world_size_stated || signalled.clone().next().is_some();
    // A message that names nobody, or that stands for several, may be theirs.
    let may_have_spoken = complaints.iter().any(|event| {
        event.is_abridged || (event.subject.process.is_none() && event.stack.is_some() && event.is_time_out())
    });
    let has_witnesses = witnesses > 1 || (is_world_known && witnesses == 1);
    if may_have_spoken
        || quiet.iter().any(|who| case.is_damaged(*who))
        || !has_witnesses
        || !POLICY.are_few(quiet.len(), witnesses)
    {
        return None;
    }
    let have_all_lost_it = case.has_complaints() && complaints.iter().all(|event| event.is_lost_peer());
    // A process that its launcher had to end was still there.
    let was_alive = |who: &Who| {
        who.process()
            .is_some_and(|process| matches!(case.states.of[process], State::Ended(_)) || case.sighting(*who).is_some())
    };
    if have_all_lost_it
        && (quiet.iter().any(was_alive) || signalled.clone().any(|event| event.subject.process.is_none()))
    {
        return None;
    }
    let has_own_file = |who: &Who| who.process().is_some_and(|process| job.processes[process].first_record.is_some());
    one.support = Support::Inferred(
        quiet.len() == 1 && case.has_complaints() && (is_world_known || quiet.iter().all(has_own_file)),
    );
    (one.kind, one.detail) = if have_all_lost_it {
        (Some(Kind::DeadRank), FaultDetail::Absent(Absence::Vanished))
    } else {
        (Some(Kind::StalledRank), one.detail)
    };
    let doing = match dumps {
        Some(_) if quiet.iter().all(is_idle) => Doing::InNoCall,
        Some(_) => Doing::NoDump,
        None => case.sighting(quiet[0]).map_or(Doing::NoError, Doing::Logged),
    };
    one.parties.insert(0, Party::new(Role::Culprit, quiet, doing, None));
    Some(one.citing(case.first_complaint))
}

/// Of several quiet ranks, those that are known not to answer, or that a wait lacks, are the suspects.
fn narrowed(case: &Case<'_, '_>, mut quiet: Vec<Who>) -> Vec<Who> {
    let is_unresponsive = |event: &Event| {
        event.sighting().is_some_and(|seen| matches!(seen.activity, Activity::Unresponsive | Activity::Stopped))
    };
    let unresponsive: FxHashSet<Who> =
        quiet.iter().copied().filter(|who| case.sighting(*who).is_some_and(is_unresponsive)).collect();
    let waits = case
        .calls
        .iter()
        .flat_map(|calls| calls.graph.open_waits())
        .filter(|(_, wait)| wait.awaited().next().is_none());
    for suspects in [unresponsive, waits.flat_map(|(_, wait)| wait.unknown.iter().copied()).collect()] {
        if quiet.iter().any(|who| suspects.contains(who)) {
            quiet.retain(|who| suspects.contains(who));
        }
    }
    quiet
}
