//! Runs the rules, and keeps of their drafts the causes and not the consequences.

use ranklens_align::Alignment;
use ranklens_model::{Sign, Source};

use crate::case::Case;
use crate::failures::{deaths, hosts, library};
use crate::verdict::{Confidence, Draft, Role, Who};
use crate::{Kind, divergence, silence, waits};

/// The sources that can show a hang, the most telling first. A profiler's trace is of steps that finished.
const SOURCES: [Source; 3] = [Source::Dump, Source::Log, Source::Message];

#[derive(Default)]
pub(crate) struct Outcome {
    /// The causes, the likeliest first.
    pub(crate) drafts: Vec<Draft>,
    pub(crate) notes: Vec<String>,
    /// Whether some calls are unfinished, unmatched or in disagreement.
    pub(crate) has_loose_ends: bool,
}

pub(crate) fn find(case: &Case<'_>) -> Outcome {
    let mut outcome = Outcome::default();
    let is_usable = |source: &Source| {
        case.job.communicators.iter().any(|communicator| communicator.source == *source)
            && !(*source == Source::Log && case.are_logs_garbled())
    };
    let alignments: Vec<Alignment> =
        SOURCES.into_iter().filter(is_usable).map(|source| Alignment::new(case.job, source)).collect();
    let (mut graphs, mut from_calls) = (Vec::new(), Vec::new());
    for alignment in &alignments {
        let (divergences, has_doubts) = divergence::find(case, alignment);
        let (graph, reading) = waits::read(case, alignment, divergences);
        outcome.has_loose_ends |= has_doubts || !graph.waits.is_empty();
        outcome.notes.extend(reading.notes.into_iter().filter(|_| from_calls.is_empty()));
        add_source(&mut from_calls, reading.drafts);
        graphs.push(graph);
    }
    let is_troubled = case.has_failed || outcome.has_loose_ends;
    let (dead, exited) = deaths::find(case, is_troubled);
    // A kernel's line that fits no process of the job may be about another job.
    let (hints, dead): (Vec<Draft>, Vec<Draft>) = dead.into_iter().partition(|draft| {
        draft.confidence == Confidence::Possible && draft.culprits.is_empty() && draft.kind != Kind::ProgramError
    });
    let stated = stated_failures(case, dead, is_troubled, &mut outcome.notes);
    let mut drafts = combine(stated, from_calls, &exited, &mut outcome.notes);
    if let Some(limit) = time_limit(case, &mut drafts, &mut outcome.notes) {
        drafts.push(limit);
    }
    if drafts.is_empty() {
        let logs = case.job.processes.iter().filter_map(|process| process.track(Source::Log));
        let never_started = logs.flat_map(|track| &track.handles).all(|handle| !handle.ready);
        let (exited, unnamed): (Vec<Draft>, Vec<Draft>) =
            exited.into_iter().partition(|draft| !draft.culprits.is_empty() || draft.kind == Kind::ProgramError);
        let has_exception = case.symptoms(|sign| *sign == Sign::Exception).next().is_some();
        let last_resort = divergence::stated(case)
            .or_else(|| never_started.then(|| hosts::quiet_differences(case)).flatten())
            .or_else(|| silence::named_by_pytorch(case, &graphs))
            .or_else(|| library::unexplained(case))
            .or_else(|| exited.into_iter().next())
            .or_else(|| silence::find(case, &graphs, &mut outcome.notes))
            .or_else(|| unnamed.into_iter().find(|_| has_exception));
        drafts.extend(last_resort);
    }
    if drafts.is_empty() {
        drafts = hints;
    } else {
        outcome.notes.extend(hints.iter().map(|hint| format!("Perhaps unrelated: {}", hint.summary)));
    }
    drafts.sort_by_key(|draft| std::cmp::Reverse(draft.confidence));
    if let [only] = &mut drafts[..] {
        silence::add_complainers(case, only);
    }
    outcome.drafts = drafts;
    outcome
}

fn is_absence(draft: &Draft) -> bool {
    matches!(draft.kind, Kind::StalledRank | Kind::MissingRank)
}

/// Adds what a further source shows. It can bear out a finding or add a disagreement, but where a more telling source
/// has spoken, its absences are only what that source explains.
fn add_source(known: &mut Vec<Draft>, drafts: Vec<Draft>) {
    let earlier = known.len();
    for draft in drafts {
        let is_same = |other: &&mut Draft| {
            other.shares_culprit(&draft)
                || (other.kind == draft.kind && (other.culprits.is_empty() || draft.culprits.is_empty()))
        };
        match known[..earlier].iter_mut().find(is_same) {
            Some(other) if other.culprits.is_empty() || (is_absence(other) && !is_absence(&draft)) => *other = draft,
            Some(other) => {
                other.confidence = if other.culprits == draft.culprits {
                    other.confidence.max(draft.confidence)
                } else {
                    other.confidence
                };
                other.evidence.extend(draft.evidence.into_iter().take(2));
            }
            None if earlier == 0
                || !(is_absence(&draft)
                    || draft.kind == Kind::DeadlockCycle
                    || draft.confidence == Confidence::Possible) =>
            {
                known.push(draft)
            }
            None => {}
        }
    }
}

/// The failures that messages state. A connection that fails because its other end has failed is not one of them.
fn stated_failures(case: &Case<'_>, mut drafts: Vec<Draft>, is_troubled: bool, notes: &mut Vec<String>) -> Vec<Draft> {
    let library = library::find(case);
    let has_failed =
        is_troubled || !library.is_empty() || case.symptoms(|sign| *sign == Sign::StrayConnection).next().is_some();
    // A rank that fails to set up also raises and exits.
    drafts.retain(|dead| {
        !matches!(dead.kind, Kind::DeadRank | Kind::ProgramError)
            || !library.iter().any(|failure| failure.shares_culprit(dead) && !is_connection(failure))
    });
    drafts.extend(hosts::differing_networks(case).filter(|_| has_failed));
    let (connections, others): (Vec<Draft>, Vec<Draft>) = library.into_iter().partition(is_connection);
    drafts.extend(others);
    for connection in connections {
        if drafts.iter().any(|cause| cause.confidence > Confidence::Possible) {
            notes.push(format!("As a consequence: {}", connection.summary));
        } else {
            drafts.push(connection);
        }
    }
    drafts
}

fn is_connection(draft: &Draft) -> bool {
    matches!(draft.kind, Kind::ConnectFailed | Kind::IbRetryExceeded)
}

/// Joins what messages state with what the calls show. A rank that the others wait for and that died is one finding.
fn combine(mut stated: Vec<Draft>, from_calls: Vec<Draft>, exited: &[Draft], notes: &mut Vec<String>) -> Vec<Draft> {
    let has_firm_cause =
        stated.iter().any(|cause| cause.confidence > Confidence::Possible && cause.kind != Kind::ConnectFailed);
    let mut independent = Vec::new();
    for mut draft in from_calls {
        let is_wait = is_absence(&draft) || draft.kind == Kind::DeadlockCycle;
        let only_culprit = stated.len() == 1
            && is_absence(&draft)
            && stated[0].culprits.is_empty()
            && matches!(stated[0].kind, Kind::DeadRank | Kind::OutOfMemory | Kind::GpuError);
        match stated.iter_mut().find(|cause| cause.shares_culprit(&draft)) {
            Some(cause) if is_wait => adopt_victims(cause, draft),
            // The message says what happened, and the calls say to whom.
            None if only_culprit && draft.confidence > Confidence::Possible => {
                draft.summary = format!("{} {}", draft.summary, stated[0].summary);
                draft.evidence.splice(1..1, stated.remove(0).evidence);
                independent.push(draft);
            }
            None if is_wait && has_firm_cause => {
                notes.extend(
                    (draft.confidence > Confidence::Possible)
                        .then(|| format!("Perhaps only as a consequence: {}", draft.summary)),
                );
            }
            _ => {
                if let Some(exit) =
                    exited.iter().find(|exit| draft.kind == Kind::StalledRank && exit.culprits == draft.culprits)
                {
                    (draft.kind, draft.summary, draft.advice) =
                        (Kind::DeadRank, exit.summary.clone(), exit.advice.clone());
                    draft.evidence.splice(..0, exit.evidence.iter().cloned());
                }
                independent.push(draft);
            }
        }
    }
    // Calls that disagree can crash a rank, or make its peers give up on it.
    let disagreements: Vec<&Draft> =
        independent.iter().filter(|draft| !is_absence(draft) && draft.kind != Kind::DeadRank).collect();
    stated.retain(|cause| {
        let is_party = |who: &Who| {
            disagreements
                .iter()
                .any(|draft| draft.waiting.contains(who) || (draft.culprits.contains(who) && !draft.waiting.is_empty()))
        };
        let follows = (cause.kind == Kind::ConnectFailed && !independent.is_empty())
            || (matches!(cause.kind, Kind::DeadRank | Kind::GpuError)
                && !cause.culprits.is_empty()
                && cause.culprits.iter().all(is_party));
        notes.extend(follows.then(|| format!("As a consequence: {}", cause.summary)));
        !follows
    });
    stated.extend(independent);
    stated
}

fn adopt_victims(cause: &mut Draft, wait: Draft) {
    let has_own_row = !cause.parties.is_empty();
    cause.confidence = cause.confidence.max(wait.confidence);
    cause.parties.extend(wait.parties.into_iter().filter(|party| party.role != Role::Culprit || !has_own_row));
    cause.waiting.extend(wait.waiting);
    cause.evidence.extend(wait.evidence);
}

/// A job that is ended at its time limit stops raggedly. Unless someone had timed out, that blames nobody.
fn time_limit(case: &Case<'_>, drafts: &mut Vec<Draft>, notes: &mut Vec<String>) -> Option<Draft> {
    let limit = case.symptoms(|sign| *sign == Sign::TimeLimit).next()?;
    let has_timed_out =
        case.symptoms(|sign| matches!(sign, Sign::TimedOut(_) | Sign::RendezvousTimedOut { .. })).next().is_some();
    drafts.retain(|draft| {
        let is_ragged_end =
            !has_timed_out && (is_absence(draft) || is_connection(draft) || draft.confidence == Confidence::Possible);
        notes.extend(
            is_ragged_end.then(|| format!("If the job had hung before its limit, start here: {}", draft.summary)),
        );
        !is_ragged_end
    });
    let summary = "The scheduler ended the job at its time limit. No rank is to blame.".to_owned();
    (drafts.is_empty() && !has_timed_out)
        .then(|| Draft::new(Kind::TimeLimit, Confidence::Certain, Vec::new(), summary).with_evidence([&limit.evidence]))
}
