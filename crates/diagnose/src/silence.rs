//! The last resort: ranks that say nothing while the others complain, and hangs in which everyone took part.

use std::collections::BTreeSet;

use ranklens_align::Column;
use ranklens_model::{Basis, Member, Rank, Roster, Sign, Source, Symptom};

use crate::Kind;
use crate::case::Case;
use crate::verdict::{Confidence, Draft, Party, Role, Who, agreeing, capitalised, introduce, name, processes};
use crate::waits::graph::{Graph, Place, Stand, Wait};
use crate::waits::parties::and_the_waiting;

pub(crate) fn find<'a>(case: &Case<'a>, graphs: &[Graph<'a>], notes: &mut Vec<String>) -> Option<Draft> {
    let job = case.job;
    if case.was_ended_before_timing_out() {
        return None;
    }
    let is_busy = |process: usize| {
        graphs.iter().any(|graph| matches!(graph.stands[process], Stand::Waiting(..) | Stand::Unsure | Stand::Stuck(_)))
    };
    let is_quiet = |who: &Who| !case.is_victim(*who) && !matches!(who, Who::Process(process) if is_busy(*process));
    let quiet: Vec<Who> =
        (0..job.world_size.unwrap_or(0)).map(|rank| Who::of(job, Rank(rank))).filter(is_quiet).collect();
    never_joined(case, graphs, &quiet)
        .or_else(|| everyone_entered(case, graphs, &quiet))
        .or_else(|| silent_ranks(case, graphs, quiet, notes))
}

fn open_waits<'g>(graph: &'g Graph<'_>) -> impl Iterator<Item = (usize, &'g Wait)> {
    graph.waits.iter().enumerate().filter(|(_, wait)| !wait.waiters.is_empty())
}

/// Adds everyone who waits or complains to a draft, from the source that shows most.
fn add_all_victims<'a>(case: &Case<'a>, graphs: &[Graph<'a>], draft: &mut Draft) {
    if let Some(graph) = graphs.iter().find(|graph| open_waits(graph).next().is_some()) {
        let mut waits: Vec<(usize, &Wait)> = open_waits(graph).collect();
        waits.sort_by_key(|(_, wait)| wait.awaited().next().is_some());
        graph.add_unsure(draft);
        graph.add_victims(case, draft, &waits.iter().map(|(index, _)| *index).collect::<Vec<_>>());
    }
    add_complainers(case, draft);
}

/// Adds the ranks that complain and are not yet in a draft, folded by the line that they were at.
pub(crate) fn add_complainers(case: &Case<'_>, draft: &mut Draft) {
    let known: BTreeSet<Who> = draft.waiting.iter().chain(&draft.culprits).copied().collect();
    let mut folds: Vec<(&Symptom, Vec<Who>)> = Vec::new();
    let manner = |complaint: &'_ Symptom| {
        (complaint.sign.is_peer_gone(), complaint.traceback.as_ref().and_then(|traceback| traceback.site.clone()))
    };
    for (process, complaint) in case
        .complaints
        .iter()
        .enumerate()
        .filter_map(|(process, complaint)| Some((Who::Process(process), (*complaint)?)))
    {
        match folds.iter_mut().find(|(first, _)| manner(first) == manner(complaint)) {
            _ if known.contains(&process) => {}
            Some((_, alike)) => alike.push(process),
            None => folds.push((complaint, vec![process])),
        }
    }
    for (complaint, alike) in folds {
        let (has_lost_peer, site) = manner(complaint);
        let doing = if has_lost_peer {
            "lost a connection"
        } else if complaint.sign == Sign::SizesDiffer {
            "got a message of another size"
        } else {
            "timed out"
        };
        draft.parties.push(Party::new(case.job, Role::Waiting, &alike, doing.to_owned(), site.as_ref()));
        draft.evidence.push(complaint.evidence.clone());
        draft.waiting.extend(alike);
    }
}

/// PyTorch's desync report and its monitored barrier name positions. They are ranks where the group is the world, and
/// a desync report can also be read where only one other group timed out.
pub(crate) fn named_by_pytorch<'a>(case: &Case<'a>, graphs: &[Graph<'a>]) -> Option<Draft> {
    let job = case.job;
    let reports: Vec<&Symptom> = case.symptoms(|sign| matches!(sign, Sign::Lagging(_))).collect();
    let Sign::Lagging(positions) = &reports.first()?.sign else { return None };
    let groups = || job.communicators.iter().filter(|communicator| communicator.source == Source::Message);
    let is_world = groups().flat_map(|group| &group.members).all(|member| {
        member.position.map(|position| position.0) == job.processes[member.process].rank.map(|rank| rank.0)
    });
    let has_failed_in = |member: &Member| job.track(member).calls.iter().any(|call| call.handle == member.handle);
    let failed: Vec<_> = groups().filter(|group| group.members.iter().any(has_failed_in)).collect();
    let roster = match failed[..] {
        _ if is_world => &Roster::Strided { first: 0, stride: 1 },
        [only] if reports[0].traceback.is_none() => &only.roster,
        _ => return None,
    };
    let has_timed_out = |who: &Who| matches!(who, Who::Process(process) if case.complaints[*process].is_some_and(|complaint| matches!(complaint.sign, Sign::TimedOut(_))));
    let culprits: Vec<Who> = (positions.iter().filter_map(|position| roster.rank_at(*position)))
        .map(|rank| Who::of(job, rank))
        .filter(|who| !has_timed_out(who))
        .collect();
    // A member of a smaller group may itself be waiting in another.
    let mut draft = Draft::new(Kind::StalledRank, Confidence::likely_if(is_world), culprits, String::new())
        .with_evidence(reports.iter().map(|report| &report.evidence));
    add_all_victims(case, graphs, &mut draft);
    draft.summary = format!("{} did not join a collective{}", introduce(job, &draft.culprits), and_the_waiting(&draft));
    (!draft.culprits.is_empty()).then_some(draft)
}

/// Whether the unseen are few enough to be suspects. Otherwise the input more likely lacks their files.
fn are_few(count: usize, of: usize) -> bool {
    count == 1 || count * 2 < of
}

/// Ranks that left no record of a start-up that the others began, and rendezvous that not everyone came to.
fn never_joined<'a>(case: &Case<'a>, graphs: &[Graph<'a>], quiet: &[Who]) -> Option<Draft> {
    let job = case.job;
    let start_ups = graphs
        .iter()
        .flat_map(open_waits)
        .map(|(_, wait)| wait)
        .filter(|wait| matches!(wait.place, Place::StartUp { .. }));
    let is_cut = |who: &Who| matches!(who, Who::Process(process) if job.processes[*process].tracks.iter().any(|track| track.gaps.tail));
    let lacking = start_ups.filter(|wait| {
        are_few(wait.unknown.len(), wait.unknown.len() + wait.waiters.len()) && !wait.unknown.iter().any(is_cut)
    });
    let mut culprits: Vec<Who> = lacking
        .flat_map(|wait| wait.unknown.iter().copied())
        .filter(|who| !case.is_victim(*who))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let rendezvous =
        case.symptoms(|sign| matches!(sign, Sign::RendezvousTimedOut { .. } | Sign::IdNotPublished)).next();
    let joined = case
        .job
        .symptoms
        .iter()
        .find_map(|symptom| if let Sign::RendezvousTimedOut { joined } = symptom.sign { joined } else { None });
    if culprits.is_empty() {
        rendezvous?;
        let is_accounted_for = joined.map_or(quiet.len() == 1 && case.victims().len() > 1, |(came, expected)| {
            expected.saturating_sub(came) as usize == quiet.len() && job.world_size == Some(expected)
        });
        culprits.extend(quiet.iter().filter(|_| is_accounted_for));
    }
    let mut draft = Draft::new(Kind::MissingRank, Confidence::likely_if(case.has_complaints), culprits, String::new())
        .with_evidence(rendezvous.map(|symptom| &symptom.evidence));
    add_all_victims(case, graphs, &mut draft);
    draft.summary = match joined {
        _ if !draft.culprits.is_empty() => {
            format!("{} never joined the start-up{}", introduce(job, &draft.culprits), and_the_waiting(&draft))
        }
        Some((came, expected)) => {
            format!("Only {came} of {expected} came to the rendezvous. The logs do not show who stayed away.")
        }
        None => "The start-up timed out waiting for another rank. The logs do not show which.".to_owned(),
    };
    Some(draft)
}

/// A call that every member entered with the same arguments is held up by the transport or a GPU, and by no rank.
fn everyone_entered<'a>(case: &Case<'a>, graphs: &[Graph<'a>], quiet: &[Who]) -> Option<Draft> {
    let job = case.job;
    let is_closed = |graph: &Graph<'_>, wait: &Wait| {
        let Place::Operation { lane, row } = wait.place else {
            return !wait.is_open && wait.absent.is_empty() && case.has_complaints;
        };
        let lane = &graph.alignment.lanes[lane];
        let is_whole_job = Some(wait.waiters.len() as u32) == job.world_size && wait.waiters.len() > 1;
        let is_known_whole = !wait.is_open
            && (job.communicators[lane.communicator].basis == Basis::Stated
                || (quiet.is_empty() && job.world_size_stated));
        // Most ranks do not time out themselves, but state their counters when another does.
        let has_enqueued = |column: &Column| {
            job.handle(&column.member).progress.is_some_and(|progress| {
                u64::from(progress.completed) + 1 == lane.number(row) && progress.enqueued > progress.completed
            })
        };
        let is_counted = graph.alignment.source == Source::Message
            && Some(lane.columns.len() as u32) == job.world_size
            && lane.columns.len() > 1
            && lane.columns.iter().all(has_enqueued);
        lane.fault(row).is_none()
            && (is_counted || (wait.waiters.len() == lane.columns.len() && (is_known_whole || is_whole_job)))
    };
    // Calls without a recorded outcome show no wait if everyone issued them. Then only the time-outs say that they hung.
    let have_all_ended_alike = |graph: &&Graph<'_>| {
        let has_calls = graph.alignment.lanes.iter().any(|lane| lane.rows > 0)
            && graph.alignment.lanes.iter().all(|lane| lane.faults.is_empty() && lane.unseen == 0);
        has_calls
            && graph.stands.iter().all(|stand| *stand == Stand::Idle)
            && graph.alignment.source == Source::Log
            && case.symptoms(|sign| matches!(sign, Sign::TimedOut(_))).next().is_some()
    };
    let closed = graphs
        .iter()
        .find_map(|graph| open_waits(graph).find(|(_, wait)| is_closed(graph, wait)).map(|(_, wait)| wait));
    let entered = closed
        .map(|wait| processes(wait.waiters.iter().copied()))
        .or_else(|| graphs.iter().find(have_all_ended_alike).map(|graph| processes(0..graph.stands.len())))?;
    let has_timed_out = case.symptoms(|sign| matches!(sign, Sign::TimedOut(_))).next().is_some();
    let summary = format!(
        "{} waited in a call that all its {}members had entered with equal arguments. No rank is to blame.",
        capitalised(&name(job, &entered)),
        if job.world_size_stated { "" } else { "known " }
    );
    let mut draft = Draft::new(
        Kind::TransportHang,
        Confidence::likely_if(has_timed_out && job.world_size_stated),
        Vec::new(),
        summary,
    );
    add_all_victims(case, graphs, &mut draft);
    draft.evidence.extend(case.symptoms(Sign::marks_victim).take(1).map(|symptom| symptom.evidence.clone()));
    let is_first_call =
        case.symptoms(|sign| matches!(sign, Sign::TimedOut(Some(call)) if call.number <= 1)).next().is_some();
    if is_first_call && job.processes.iter().any(|process| process.setup.uses_peer_access) {
        draft.advice = Some("The very first call hung, on channels that go straight from GPU to GPU: suspect PCIe ACS or the IOMMU. If NCCL_P2P_DISABLE=1 cures it, turn ACS off or boot with iommu=pt.".to_owned());
    } else if !job.world_size_stated {
        draft.advice = Some(format!(
            "Make sure with --world-size that the job has no further, silent ranks. {}",
            Kind::TransportHang.advice()
        ));
    }
    Some(draft)
}

/// A rank that left no dump or no word is blamed only if the others complained or stopped unevenly, and never for a
/// damaged file.
fn silent_ranks<'a>(
    case: &Case<'a>,
    graphs: &[Graph<'a>],
    mut quiet: Vec<Who>,
    notes: &mut Vec<String>,
) -> Option<Draft> {
    let job = case.job;
    let dumps = graphs.iter().find(|graph| graph.alignment.source == Source::Dump);
    let is_idle = |who: &Who| matches!((who, dumps), (Who::Process(process), Some(dumps)) if dumps.stands[*process] == Stand::Idle);
    let waits: Vec<&Wait> = dumps.into_iter().flat_map(open_waits).map(|(_, wait)| wait).collect();
    let is_uneven = waits.len() > 1 || waits.iter().any(|wait| !wait.absent.is_empty());
    let has_idle_suspect = !waits.is_empty() && quiet.iter().all(is_idle);
    if quiet.is_empty() || !(case.has_complaints || is_uneven || has_idle_suspect) {
        return None;
    }
    let stuck: Vec<Who> = case
        .symptoms(|sign| *sign == Sign::WatchdogStuck)
        .filter_map(|symptom| symptom.process)
        .map(Who::Process)
        .collect();
    let awaited: BTreeSet<Who> = graphs
        .iter()
        .flat_map(open_waits)
        .filter(|(_, wait)| wait.awaited().next().is_none())
        .flat_map(|(_, wait)| wait.unknown.iter().copied())
        .collect();
    for narrower in [stuck.into_iter().collect(), awaited] {
        if quiet.iter().any(|who| narrower.contains(who)) {
            quiet.retain(|who| narrower.contains(who));
        }
    }
    let mut draft = Draft::new(Kind::StalledRank, Confidence::Possible, quiet.clone(), String::new());
    add_all_victims(case, graphs, &mut draft);
    let is_damaged = |who: &Who| matches!(who, Who::Process(process) if job.processes[*process].tracks.iter().any(|track| track.gaps.tail));
    let is_world_known = job.world_size_stated || case.symptoms(|sign| *sign == Sign::Terminated).next().is_some();
    let has_witnesses = draft.waiting.len() > 1 || (is_world_known && !draft.waiting.is_empty());
    let is_abridged = case.symptoms(|sign| *sign == Sign::Abridged).next().is_some();
    if is_abridged
        || quiet.iter().any(is_damaged)
        || !has_witnesses
        || !(quiet.len() == 1 || quiet.len() * 3 <= draft.waiting.len())
    {
        notes.push(format!(
            "Nothing shows what {} {} doing. The cause may be there, or the records may be missing.",
            name(job, &quiet),
            agreeing(&quiet, "was", "were")
        ));
        return None;
    }
    let has_own_file =
        |who: &Who| matches!(who, Who::Process(process) if job.processes[*process].first_record.is_some());
    draft.confidence = Confidence::likely_if(
        quiet.len() == 1 && case.has_complaints && (is_world_known || quiet.iter().all(has_own_file)),
    );
    let have_all_lost_it =
        case.has_complaints && case.symptoms(Sign::marks_victim).all(|symptom| symptom.sign.is_peer_gone());
    let verb = if have_all_lost_it { "vanished" } else { "fell silent" };
    draft.kind = if have_all_lost_it { Kind::DeadRank } else { Kind::StalledRank };
    let trace = match dumps {
        Some(_) if quiet.iter().all(is_idle) => format!("{} in no call", agreeing(&quiet, "is", "are")),
        Some(_) => "left no dump and no error".to_owned(),
        None => "logged no error".to_owned(),
    };
    draft.parties.insert(0, Party::new(job, Role::Culprit, &quiet, trace, None));
    draft.summary = format!("{} {verb}{}", introduce(job, &quiet), and_the_waiting(&draft));
    Some(draft)
}
