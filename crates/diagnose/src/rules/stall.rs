//! Ranks wait, across any number of communicators, for ranks that wait for nobody.

use ranklens_align::{Cell, LaneKind};
use ranklens_model::{ProcessId, Source, State, Track};

use crate::Kind;
use crate::calls::{self, CallState, Calls, Graph, Operation, history};
use crate::case::Case;
use crate::fault_detail::{Absence, CallName, Doing, FaultDetail, Party, Role};
use crate::hypothesis::{Depth, EvidenceSource, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::who::{distinct, processes};

/// How many of a waiter's later calls are searched for one that a culprit has made too.
const LOOKAHEAD: usize = 64;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let mut all = Vec::new();
    for calls in case.calls.iter().filter(|calls| !calls.roots.are_most) {
        let roots = &calls.roots.stalled;
        let size = if roots.len() <= POLICY.culprits_apart { 1 } else { roots.len() };
        all.extend(roots.chunks(size).map(|roots| hypothesis(case, calls, roots)));
    }
    all
}

fn hypothesis<'a>(case: &Case<'a, '_>, calls: &Calls<'_>, roots: &[ProcessId]) -> Hypothesis<'a> {
    let (graph, first) = (&calls.graph, roots[0]);
    let (waits, track) = (graph.upstream(roots, &[]), graph.track(first));
    let is_start_up =
        graph.awaited_in[first].iter().any(|wait| matches!(graph.waits[*wait].operation, Operation::StartUp { .. }));
    let stuck = if let CallState::Stuck(call) = graph.call_states[first] { Some(call) } else { None };
    let (kind, absence) = match passed_by(graph, first) {
        _ if stuck.is_some() => (Kind::StalledRank, Absence::Stuck),
        _ if is_start_up => (Kind::MissingRank, Absence::NeverJoined),
        Some(call) if roots.len() == 1 => (Kind::SkippedCollective, Absence::WentOn(call)),
        _ => (Kind::StalledRank, Absence::Stalled),
    };
    let last = stuck.or(track.and_then(|track| track.calls.len().checked_sub(1)));
    let doing = match last.and_then(|call| graph.name_call(first, call)) {
        Some(call) if stuck.is_some() => Doing::StuckIn(call),
        Some(call) if calls.source() == Source::Dump => Doing::LastFinished(call),
        Some(call) => Doing::LastIssued(call),
        None => Doing::InNoCall,
    };
    let one = Hypothesis::new(kind, Depth::Absence, support(case, calls, roots, &waits), FaultDetail::Absent(absence));
    let mut one = Hypothesis { evidence_source: EvidenceSource::Calls(calls.source()), ..one }
        .since(case.first_complaint)
        .blaming(processes(roots.iter().copied()));
    one.citations
        .extend(roots.iter().take(POLICY.culprits_apart).filter_map(|root| graph.last_exhibit(&case.states, *root)));
    one.parties.push(Party::new(Role::Culprit, one.culprits.clone(), doing, last.and_then(|call| track?.site(call))));
    graph.add_victims(&case.states, &mut one, &waits);
    one
}

/// The awaited collective that a rank has left behind it: it shut down, or made a call that a waiter made later.
fn passed_by(graph: &Graph<'_>, root: ProcessId) -> Option<CallName> {
    let handles = &graph.track(root)?.handles;
    let has_finished = !handles.is_empty() && handles.iter().all(|handle| handle.destroyed);
    graph.awaited_in[root].iter().take(POLICY.culprits_apart).find_map(|wait| {
        let waiter = *graph.waits[*wait].waiters.first()?;
        let CallState::Waiting(_, Some(call)) = graph.call_states[waiter] else { return None };
        let track = graph.track(waiter).filter(|track| !track.signature(call).op.is_point_to_point())?;
        let made_too = |later: usize| {
            graph.alignment.locate(graph.job, waiter, later).is_some_and(|cell_index| {
                let lane = &graph.alignment.lanes[cell_index.lane];
                lane.kind == LaneKind::Collectives
                    && lane
                        .row(cell_index.row)
                        .any(|(member, cell)| member.process == root && matches!(cell, Cell::Call(_)))
            })
        };
        if has_finished || (call + 1..track.calls.len()).take(LOOKAHEAD).any(made_too) {
            graph.name_call(waiter, call)
        } else {
            None
        }
    })
}

/// A short log alone may be a cut one. It is borne out by a time-out, or where every other rank is blocked and some
/// wait for ranks that are themselves held up, which no single cut explains.
fn support(case: &Case<'_, '_>, calls: &Calls<'_>, roots: &[ProcessId], waits: &[usize]) -> Support {
    let (graph, is_alone) = (&calls.graph, calls.roots.stalled.len() == 1);
    let hides_messages = roots.iter().filter_map(|root| graph.track(*root)).any(|track| track.gaps.point_to_point);
    let mut verdicts = rustc_hash::FxHashMap::default();
    let is_foreseen = |track: &Track| {
        track.calls.last().is_none_or(|call| call.state != State::Retired)
            || history::steady_precedent(track, track.calls.len()).is_some()
    };
    let is_plainly_due = |root: &ProcessId| {
        calls::is_due(graph, *root, &mut verdicts)
            && ((is_alone && !graph.has_blind_spots) || graph.track(*root).is_some_and(is_foreseen))
    };
    // Ranks that wait in different calls of one group were dumped at different moments.
    let is_of_one_moment = |root: &ProcessId| {
        let lane = |wait: &usize| {
            if let Operation::Call { lane, .. } = graph.waits[*wait].operation { Some(lane) } else { None }
        };
        let lanes = graph.awaited_in[*root].iter().filter_map(lane);
        distinct(lanes.clone()).len() == lanes.count()
    };
    let is_cascade = || waits.iter().any(|wait| graph.waits[*wait].absent.iter().any(|process| *process != roots[0]));
    let blocked: usize = waits.iter().map(|wait| graph.waits[*wait].waiters.len()).sum();
    let is_everyone_blocked = Some((blocked + roots.len()) as u32) == case.job.world_size;
    Support::Inferred(match calls.source() {
        Source::Dump => {
            case.states.has_timed_out
                || (roots.iter().all(is_of_one_moment)
                    && (case.has_complaints() || (!hides_messages && roots.iter().all(is_plainly_due))))
        }
        Source::Message => is_alone,
        Source::Log | Source::Trace => {
            case.has_complaints() || (is_alone && is_cascade() && is_everyone_blocked && case.job.damaged_records == 0)
        }
    })
}
