//! A message names those who did not come: a desync report, a monitored barrier, the store, JAX's barriers.

use ranklens_model::{Event, Member, Roster, Source};

use crate::Kind;
use crate::case::Case;
use crate::fault_detail::{Absence, Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, Hypothesis};
use crate::order;
use crate::policy::{POLICY, Support};
use crate::who::{Who, distinct};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    hypothesis(case).into_iter().collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>) -> Option<Hypothesis<'a>> {
    let job = case.job;
    let names_any =
        |event: &&Event| event.wait().is_some_and(|wait| !wait.absent.is_empty() || !wait.absent_ranks.is_empty());
    let reports: Vec<&Event> = case.states.complaints.iter().copied().filter(names_any).collect();
    let first = order::earliest(reports.iter().copied())?;
    let (wait, waits) = (first.wait()?, || reports.iter().filter_map(|event| event.wait()));
    let (culprits, is_sure) = if wait.absent.is_empty() {
        (distinct(waits().flat_map(|wait| &wait.absent_ranks).map(|rank| Who::of(job, *rank))), true)
    } else {
        let (roster, is_world) = roster(case, &reports)?;
        let named = wait.absent.iter().filter_map(|position| roster.rank_at(*position)).map(|rank| Who::of(job, rank));
        // One that timed out itself was waiting in another group, and so may any be while others are silent.
        let culprits = distinct(named.filter(|who| !case.complaint(*who).is_some_and(Event::is_time_out)));
        let is_only_suspect = !wait.is_start_up || case.quiet_ranks().len() <= culprits.len();
        (culprits, is_world && is_only_suspect)
    };
    if culprits.is_empty() {
        return None;
    }
    let (kind, absence) =
        if wait.is_start_up { (Kind::MissingRank, Absence::NeverJoined) } else { (Kind::StalledRank, Absence::Named) };
    let is_widespread = POLICY.is_most(culprits.len(), job.world_size.unwrap_or(0) as usize);
    let one = Hypothesis::new(
        kind,
        Depth::Absence,
        Support::Inferred(is_sure && !is_widespread),
        FaultDetail::Absent(absence),
    );
    let mut one = one.since(Some(first)).citing([first].into_iter().chain(reports)).blaming(culprits);
    one.parties.push(Party::new(Role::Culprit, one.culprits.clone(), Doing::InNoCall, None));
    case.add_waiters(&mut one);
    Some(one)
}

/// Positions are ranks where the group is the world. A desync report can also be read where only one other timed out.
fn roster<'a>(case: &Case<'a, '_>, reports: &[&Event]) -> Option<(&'a Roster, bool)> {
    let job = case.job;
    let groups = || job.communicators.iter().filter(|communicator| communicator.source == Source::Message);
    let members =
        groups().flat_map(|group| &group.members).map(|member| (member.position, job.processes[member.process].rank));
    let reporters = reports
        .iter()
        .map(|event| (event.subject.names.position, event.subject.names.rank))
        .filter(|(position, _)| position.is_some());
    if members.chain(reporters).all(|(position, rank)| position.map(|position| position.0) == rank.map(|rank| rank.0)) {
        return Some((&Roster::Strided { first: 0, stride: 1 }, true));
    }
    let has_failed_in = |member: &Member| job.track(member).calls.iter().any(|call| call.handle == member.handle);
    let mut failed = groups().filter(|group| group.members.iter().any(has_failed_in));
    match (failed.next(), failed.next()) {
        (Some(only), None) if reports[0].stack.is_none() => Some((&only.roster, false)),
        _ => None,
    }
}
