//! The ranks that others wait for and that wait for nobody.

use ranklens_align::{Cell, Column, Lane, LaneKind};
use ranklens_model::{Source, State, Symptom, Track};
use rustc_hash::FxHashMap;

use super::Reading;
use super::graph::{Graph, Place, Stand};
use super::parties::and_the_waiting;
use crate::Kind;
use crate::case::Case;
use crate::history;
use crate::verdict::{Confidence, Draft, Party, Role, Who, agreeing, capitalised, introduce, name, processes};

/// Up to this many culprits get a finding each. More share one.
const MOST_APART: usize = 3;

/// How many of a waiter's later calls are searched for one that a culprit has made too.
const LOOKAHEAD: usize = 64;

pub(super) fn find<'a>(case: &Case<'a>, graph: &Graph<'a>, reading: &mut Reading) {
    let is_root = |process: &usize| match graph.stands[*process] {
        Stand::Stuck(_) => true,
        Stand::Idle => !graph.awaited_in[*process].is_empty(),
        _ => false,
    };
    let (complainers, roots): (Vec<usize>, Vec<usize>) = (0..graph.stands.len())
        .filter(is_root)
        .partition(|&process| graph.stands[process] == Stand::Idle && was_waiting_unseen(case, graph, process));
    let roots = without_cut_logs(case, graph, roots, reading);
    let (roots, bystanders) = without_bystanders(graph, roots);
    let seen = graph.stands.iter().filter(|stand| **stand != Stand::Unknown).count();
    if roots.is_empty() {
        reading.drafts.extend(unmatched_messages(case, graph, &complainers));
        reading.notes.extend(dead_end(case, graph, &complainers));
    } else if roots.len() > 1 && roots.len() * 2 > seen {
        match lone_caller(case, graph, &roots) {
            Some(draft) => reading.drafts.push(draft),
            None => reading.notes.push(format!(
                "{} stopped short of the others. That is most of the job, so its records were probably cut off or written at different moments.",
                capitalised(&name(graph.job, &processes(roots)))
            )),
        }
    } else {
        let is_alone = roots.len() == 1;
        reading.drafts.extend(
            roots
                .chunks(if roots.len() <= MOST_APART { 1 } else { roots.len() })
                .map(|roots| draft(case, graph, roots, is_alone)),
        );
        if !bystanders.is_empty() {
            let names = capitalised(&name(graph.job, &processes(bystanders)));
            reading.notes.push(format!(
                "{names} stopped too, probably in a send or receive, which this back end does not record."
            ));
        }
    }
}

/// Whether a rank that looks idle was itself waiting, in something that its track does not show. A rank that merely
/// finds its peers gone may be the one that came too late.
fn was_waiting_unseen(case: &Case<'_>, graph: &Graph<'_>, process: usize) -> bool {
    let Some(track) = graph.track(process) else { return false };
    let Some(complaint) = case.complaints[process] else {
        return track.gaps.point_to_point && !case.has_complaints && graph.has_blind_spots();
    };
    let last = track.calls.len().checked_sub(1).filter(|last| track.calls[*last].state != State::Completed);
    let spot = last.and_then(|last| graph.alignment.locate(graph.job, process, last));
    let may_have_failed_in_it = spot
        .map(|spot| (&graph.alignment.lanes[spot.lane], spot.row))
        .is_some_and(|(lane, row)| lane.columns.len() + lane.unseen > 1 && graph.nobody_went_beyond(lane, row));
    !complaint.sign.is_peer_gone()
        || track.source != Source::Dump
        || may_have_failed_in_it
        || message_call(complaint).is_some()
}

/// The send or receive that a rank was in when it complained.
fn message_call(complaint: &Symptom) -> Option<&str> {
    complaint.traceback.as_ref()?.library_call.as_deref().filter(|call| call.contains("send") || call.contains("recv"))
}

/// Drops the ranks whose peers went on as if they had come: their records are short, and they did not stop.
fn without_cut_logs(case: &Case<'_>, graph: &Graph<'_>, roots: Vec<usize>, reading: &mut Reading) -> Vec<usize> {
    let went_on = |lane: &Lane, row: usize| {
        lane.calls(row).take(4).any(|(member, call)| {
            let track = graph.job.track(member);
            match track.calls[call].state {
                State::Issued => !case.has_complaints && history::ran_on(track, call),
                State::Completed => track.signature(call).op.needs_everyone(),
                State::Retired => track.signature(call).op.needs_everyone() && call + 2 < track.calls.len(),
                State::Pending => false,
            }
        })
    };
    let mut verdicts = FxHashMap::default();
    let is_cut = |root: &usize| {
        graph.awaited_in[*root].iter().any(|wait| {
            let Place::Operation { lane: index, .. } = graph.waits[*wait].place else { return false };
            let lane = &graph.alignment.lanes[index];
            let column = lane.columns.iter().position(|column| column.member.process == *root);
            let lacked = column.and_then(|column| {
                (lane.columns[column].end()..lane.rows).find(|row| lane.cell(*row, column) == Cell::NotReached)
            });
            lacked.is_some_and(|row| *verdicts.entry((index, row)).or_insert_with(|| went_on(lane, row)))
        })
    };
    let (cut, roots): (Vec<usize>, Vec<usize>) = roots.into_iter().partition(is_cut);
    if !cut.is_empty() {
        reading.notes.push(format!(
            "The records of {} end early, but the others went on, so they were cut off.",
            name(graph.job, &processes(cut))
        ));
    }
    roots
}

/// Where sends and receives are not recorded, a rank that waits in one looks idle. The trouble began with a rank that
/// is due: by its own history its next call is one that others wait in, and it did not stop along with its whole group.
fn is_due(graph: &Graph<'_>, root: usize) -> bool {
    let Some(track) =
        graph.track(root).filter(|track| track.calls.last().is_some_and(|call| call.state == State::Retired))
    else {
        return true;
    };
    let last = graph
        .alignment
        .locate(graph.job, root, track.calls.len() - 1)
        .map(|spot| (&graph.alignment.lanes[spot.lane], spot.row));
    let is_idle = |column: &Column| graph.stands[column.member.process] == Stand::Idle;
    let stopped_together = last.is_some_and(|(lane, row)| {
        lane.columns.len() > 1 && graph.nobody_went_beyond(lane, row) && lane.columns.iter().all(is_idle)
    });
    let next = history::precedent(track, track.calls.len()).map(|next| track.handle(next).communicator);
    let is_there = |wait: &usize| match graph.waits[*wait].place {
        Place::Operation { lane, .. } => next.is_none_or(|next| next == Some(graph.alignment.lanes[lane].communicator)),
        Place::StartUp { .. } => false,
    };
    let may_be_awaited_unseen = next.flatten().is_some_and(|next| graph.job.communicators[next].unseen_members() > 0);
    !stopped_together && (may_be_awaited_unseen || graph.awaited_in[root].iter().any(is_there))
}

/// The roots to blame, and the bystanders. Ranks that are not due are blamed only if nobody else can be.
fn without_bystanders(graph: &Graph<'_>, roots: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
    let (due, others): (Vec<usize>, Vec<usize>) = roots.into_iter().partition(|root| is_due(graph, *root));
    if due.is_empty() && !graph.has_blind_spots() { (others, due) } else { (due, others) }
}

fn draft<'a>(case: &Case<'a>, graph: &Graph<'a>, roots: &[usize], is_alone: bool) -> Draft {
    let (job, first) = (graph.job, roots[0]);
    let (culprits, waits) = (processes(roots.iter().copied()), graph.upstream(roots, &[]));
    let mut draft = Draft::new(
        Kind::StalledRank,
        confidence(case, graph, roots, &waits, is_alone),
        culprits.clone(),
        String::new(),
    );
    draft.evidence.extend(roots.iter().filter_map(|root| graph.evidence_of(*root)));
    let track = graph.track(first);
    let call = if let Stand::Stuck(call) = graph.stands[first] {
        Some(call)
    } else {
        track.and_then(|track| track.calls.len().checked_sub(1))
    };
    let doing = match (graph.stands[first], call.map(|call| (graph.describe_call(first, call), graph.alignment.source)))
    {
        (Stand::Stuck(_), Some((call, _))) => {
            format!("{} in {call}, which others have finished", agreeing(roots, "is", "are"))
        }
        (_, Some((call, Source::Dump))) => format!("last finished {call}"),
        (_, Some((call, _))) => format!("last issued {call}"),
        (_, None) => format!("{} in no call", agreeing(roots, "is", "are")),
    };
    let doing =
        if roots.len() > 1 && call.is_some() { format!("{doing} ({})", job.processes[first].name()) } else { doing };
    draft.parties.push(Party::new(job, Role::Culprit, &culprits, doing, call.and_then(|call| track?.site(call))));
    graph.add_victims(case, &mut draft, &waits);
    let is_start_up =
        graph.awaited_in[first].iter().any(|wait| matches!(graph.waits[*wait].place, Place::StartUp { .. }));
    let verb = match graph.stands[first] {
        Stand::Stuck(_) => {
            draft.advice = Some("Its peers finished a call that it did not, so suspect its GPU or its link: look for Xid lines in `dmesg -T` on {host}, and run `dcgmi diag -r 2`.".to_owned());
            "got stuck".to_owned()
        }
        _ if is_start_up => {
            draft.kind = Kind::MissingRank;
            "never joined the start-up".to_owned()
        }
        _ => match passed_by(graph, first).filter(|_| roots.len() == 1) {
            Some(call) => {
                draft.kind = Kind::SkippedCollective;
                format!("went on without {call}")
            }
            None => "stopped".to_owned(),
        },
    };
    draft.summary = format!("{} {verb}{}", introduce(job, &culprits), and_the_waiting(&draft));
    draft
}

/// The awaited collective that a rank has left behind it: it shut down, or made a call that a waiter made later.
fn passed_by(graph: &Graph<'_>, root: usize) -> Option<String> {
    let has_finished = graph.track(root)?.handles.iter().any(|handle| handle.destroyed)
        && graph.track(root)?.handles.iter().all(|handle| handle.destroyed);
    graph.awaited_in[root].iter().take(MOST_APART).find_map(|wait| {
        let waiter = *graph.waits[*wait].waiters.first()?;
        let Stand::Waiting(_, Some(call)) = graph.stands[waiter] else { return None };
        let track = graph.track(waiter).filter(|track| !track.signature(call).op.is_point_to_point())?;
        let made_too = |later: usize| {
            graph.alignment.locate(graph.job, waiter, later).is_some_and(|spot| {
                let lane = &graph.alignment.lanes[spot.lane];
                lane.kind == LaneKind::Collectives
                    && lane.row(spot.row).any(|(member, cell)| member.process == root && matches!(cell, Cell::Call(_)))
            })
        };
        (has_finished || (call + 1..track.calls.len()).take(LOOKAHEAD).any(made_too))
            .then(|| graph.describe_call(waiter, call))
    })
}

/// A short log alone may be a cut one. It is borne out by a time-out, or where every other rank is blocked and some
/// wait for ranks that are themselves held up, which no single cut explains.
fn confidence(case: &Case<'_>, graph: &Graph<'_>, roots: &[usize], waits: &[usize], is_alone: bool) -> Confidence {
    let hides_messages = roots.iter().filter_map(|root| graph.track(*root)).any(|track| track.gaps.point_to_point);
    let is_plainly_due = |root: &usize| {
        let is_foreseen = |track: &Track| {
            track.calls.last().is_none_or(|call| call.state != State::Retired)
                || history::steady_precedent(track, track.calls.len()).is_some()
        };
        is_due(graph, *root) && ((is_alone && !graph.has_blind_spots()) || graph.track(*root).is_some_and(is_foreseen))
    };
    let is_cascade = waits.iter().any(|wait| graph.waits[*wait].absent.iter().any(|process| !roots.contains(process)));
    let blocked: usize = waits.iter().map(|wait| graph.waits[*wait].waiters.len()).sum();
    let is_everyone_blocked = Some((blocked + roots.len()) as u32) == graph.job.world_size;
    Confidence::likely_if(match graph.alignment.source {
        Source::Dump => case.has_complaints || (!hides_messages && roots.iter().all(is_plainly_due)),
        Source::Message => is_alone,
        Source::Log | Source::Trace => {
            case.has_complaints || (is_alone && is_cascade && is_everyone_blocked && case.job.damaged_records == 0)
        }
    })
}

/// A lone rank that all waits lead to, and that gave up in an unrecorded send or receive, may have left a call out or
/// have been left waiting by its peer. It is not blamed, but it is where to start.
fn dead_end(case: &Case<'_>, graph: &Graph<'_>, complainers: &[usize]) -> Option<String> {
    let (&[process], Source::Dump, false) = (complainers, graph.alignment.source, graph.has_blind_spots()) else {
        return None;
    };
    let complaint = case.complaints[process]?;
    let (call, site) = (message_call(complaint)?, complaint.traceback.as_ref()?.site.as_ref());
    Some(format!(
        "The waits lead to {}, which itself gave up in {call}{}. Its dump does not record that call, so either it \
         left out a collective or its peer never answered.",
        graph.job.processes[process].name(),
        site.map(|site| format!(" at {site}")).unwrap_or_default()
    ))
}

/// Ranks that look idle but timed out in a send or a receive, with nobody else to wait for, wait for each other.
fn unmatched_messages<'a>(case: &Case<'a>, graph: &Graph<'a>, complainers: &[usize]) -> Option<Draft> {
    let call_of = |process: usize| {
        let complaint = case.complaints[process]?;
        Some((message_call(complaint)?, complaint.traceback.as_ref()?.site.as_ref(), &complaint.evidence))
    };
    let calls: Vec<_> = complainers.iter().map(|process| call_of(*process)).collect::<Option<_>>()?;
    let is_anyone_silent = (0..graph.stands.len())
        .any(|process| !matches!(graph.stands[process], Stand::Waiting(..)) && !case.is_victim(Who::Process(process)));
    let has_timed_out =
        |process: &usize| case.complaints[*process].is_some_and(|complaint| !complaint.sign.is_peer_gone());
    if calls.len() < 2 || is_anyone_silent || graph.has_blind_spots() || !complainers.iter().any(has_timed_out) {
        return None;
    }
    let culprits = processes(complainers.iter().copied());
    let mut draft =
        Draft::new(Kind::P2pMismatch, Confidence::likely_if(calls.len() == 2), culprits.clone(), String::new());
    for (who, (call, site, evidence)) in culprits.iter().zip(calls).take(2 * MOST_APART) {
        draft.parties.push(Party::new(graph.job, Role::Culprit, &[*who], format!("gave up in {call}"), site));
        draft.evidence.push(evidence.clone());
    }
    graph.add_victims(case, &mut draft, &graph.upstream(complainers, &[]));
    draft.summary = format!(
        "{} are in sends or receives that nobody answers{}",
        introduce(graph.job, &culprits),
        and_the_waiting(&draft)
    );
    Some(draft)
}

/// Where one rank times out in a collective that no other made and that it never made there before, it is the odd one.
fn lone_caller(case: &Case<'_>, graph: &Graph<'_>, roots: &[usize]) -> Option<Draft> {
    let mut waits = graph.waits.iter().filter(|wait| !wait.waiters.is_empty());
    let (&[caller], None) = (&waits.next()?.waiters[..], waits.next()) else { return None };
    let (Stand::Waiting(_, Some(call)), track) = (graph.stands[caller], graph.track(caller)?) else { return None };
    let culprit = [Who::Process(caller)];
    if !case.is_victim(culprit[0]) && track.calls[call].state != State::Pending {
        return None;
    }
    let habit = history::habit(track, call);
    let ran_longer = habit == history::Habit::Kept;
    if ran_longer && !case.has_complaints {
        return None;
    }
    let others = processes(roots.iter().copied());
    let why = if ran_longer { " It may have had more batches than they." } else { "" };
    let summary = format!(
        "{} called {}, which {} never did.{why}",
        introduce(graph.job, &culprit),
        graph.describe_call(caller, call),
        name(graph.job, &others)
    );
    let mut draft =
        Draft::new(Kind::OpMismatch, Confidence::likely_if(habit.is_departure()), culprit.to_vec(), summary);
    draft.parties.push(Party::new(
        graph.job,
        Role::Culprit,
        &culprit,
        format!("waits in {}", track.signature(call)),
        track.site(call),
    ));
    draft.parties.push(Party::new(graph.job, Role::Involved, &others, "are in no call".to_owned(), None));
    draft.evidence.extend([caller, roots[0]].into_iter().filter_map(|process| graph.evidence_of(process)));
    Some(draft)
}
