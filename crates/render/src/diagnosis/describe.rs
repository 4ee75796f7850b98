//! From a verdict to a diagnosis in words.

use std::collections::BTreeMap;

use ranklens_diagnose::fault_detail::{self, FaultDetail};
use ranklens_diagnose::{Disposition, Kind, Outcome, Reason, State, Verdict};
use ranklens_model::{Rank, Scope};

use super::events::{self, IN_ROW, IN_SENTENCE};
use super::notes::{self, located};
use super::result::{
    Citation, Confidence, Diagnosis, Finding, Hypothesis, Moment, Party, RankState, RanksInState, Role, StackGroup,
    Stall, Status,
};
use super::words::{capitalised, name, ranks_of};
use super::{advice, summaries};

/// The most consequences that get a note, and the most stacks that are listed.
const MOST_CONSEQUENCES: usize = 3;
const MOST_STACKS: usize = 32;

/// Puts a verdict into words.
pub fn describe(verdict: &Verdict<'_>) -> Diagnosis {
    let job = verdict.job;
    let findings: Vec<Finding> =
        verdict.findings().into_iter().filter_map(|one| Some(finding(verdict, one, one.kind?))).collect();
    let (summary, next_steps) =
        findings.first().map_or_else(|| notes::without_finding(verdict), |first| (first.summary.clone(), Vec::new()));
    let status = match verdict.outcome.status() {
        ranklens_diagnose::Status::Ok => Status::Ok,
        ranklens_diagnose::Status::Fault => Status::Fault,
        ranklens_diagnose::Status::Inconclusive => Status::Inconclusive,
    };
    let stall = verdict
        .stall
        .map(|stall| Stall { since: stall.since.map(|time| time.to_string()), seconds: stall.lasted as f64 / 1e9 });
    Diagnosis {
        status,
        world_size: job.world_size,
        attempts: verdict.attempts,
        attempt: verdict.attempt,
        summary,
        next_steps,
        notes: all_notes(verdict),
        stall,
        states: states(verdict),
        timeline: timeline(verdict),
        stacks: stacks(verdict),
        findings,
        hypotheses: None,
    }
}

/// Every hypothesis of a verdict, and why it was kept or dropped.
pub fn explain(verdict: &Verdict<'_>) -> Vec<Hypothesis> {
    let hypothesis = |(one, disposition): &(ranklens_diagnose::Finding<'_>, Disposition)| {
        let reason = match *disposition {
            Disposition::Root if verdict.outcome == Outcome::Doubtful => {
                "dropped: the text of a log is in doubt".to_owned()
            }
            Disposition::Root => "kept: nothing explains it".to_owned(),
            Disposition::Merged(other) => format!("merged into {}, which is about the same rank", other + 1),
            Disposition::Explained(other, reason) => {
                let why = match reason {
                    Reason::Earlier => "came first",
                    Reason::Deeper => "would bring this about",
                    Reason::Firmer => "has firmer evidence",
                    Reason::Victim => "held these ranks up",
                    Reason::BetterSource => "is from a source that shows more",
                    Reason::Widespread => "befell most of the job",
                };
                format!("dropped: {} {why}", other + 1)
            }
        };
        Hypothesis {
            rule: one.rule,
            kind: one.kind.map(Kind::name),
            confidence: confidence(one),
            ranks: ranks_of(verdict.job, &one.culprits),
            summary: summaries::summary(verdict, one),
            kept: reason.starts_with("kept"),
            reason,
        }
    };
    verdict.hypotheses.iter().map(hypothesis).collect()
}

fn confidence(one: &ranklens_diagnose::Finding<'_>) -> Confidence {
    match one.confidence {
        ranklens_diagnose::Confidence::Possible => Confidence::Possible,
        ranklens_diagnose::Confidence::Likely => Confidence::Likely,
        ranklens_diagnose::Confidence::Certain => Confidence::Certain,
    }
}

fn finding(verdict: &Verdict<'_>, one: &ranklens_diagnose::Finding<'_>, kind: Kind) -> Finding {
    let job = verdict.job;
    let party = |party: &fault_detail::Party<'_>| {
        let awaited =
            if party.waits_for.is_empty() { String::new() } else { format!(" for {}", name(job, &party.waits_for)) };
        let is_plural = party.members.len() > 1 || (party.members.is_empty() && one.count > 1);
        Party {
            role: match party.role {
                fault_detail::Role::Culprit => Role::Culprit,
                fault_detail::Role::Waiting => Role::Waiting,
                fault_detail::Role::Involved => Role::Involved,
            },
            name: if party.members.is_empty() && is_plural {
                format!("{} processes", one.count)
            } else {
                name(job, &party.members)
            },
            ranks: ranks_of(job, &party.members),
            doing: events::doing(job, &party.doing, is_plural, &awaited),
            waits_for: ranks_of(job, &party.waits_for),
            site: party.site.as_ref().map(ToString::to_string),
        }
    };
    let citation = |citation: &fault_detail::Citation| Citation {
        record: located(job, &citation.evidence),
        rank: citation.who.and_then(|who| who.rank(job)),
    };
    let mut summary = summaries::summary(verdict, one);
    // A look's own sentence has the time, and after a failure the waiting is only a consequence.
    let is_hang = one.stops_job
        && one.sighting.is_none_or(|event| event.sighting().is_some_and(|seen| seen.stalled_for.is_none()))
        && !matches!(one.detail, FaultDetail::Failed(_) | FaultDetail::Ended { .. } | FaultDetail::Connection { .. });
    if let (Some(stall), true) = (&verdict.stall, is_hang) {
        summary = format!("{summary} {}", events::stall(stall));
    }
    Finding {
        kind: kind.name(),
        confidence: confidence(one),
        ranks: ranks_of(job, &one.culprits),
        hosts: one.hosts.clone(),
        drain: one.drain.clone(),
        waiting: ranks_of(job, &one.waiting),
        summary,
        parties: one.parties.iter().map(party).collect(),
        evidence: one.citations.iter().map(citation).collect(),
        next_steps: vec![advice::next_step(verdict, one, kind)],
    }
}

fn all_notes(verdict: &Verdict<'_>) -> Vec<String> {
    let (job, mut notes) = (verdict.job, Vec::new());
    if verdict.attempts > 1 {
        let which = if verdict.has_failed && verdict.attempt < verdict.attempts { ", which failed" } else { "" };
        notes.push(format!(
            "This is attempt {} of {}{which}. Choose another with --attempt.",
            verdict.attempt, verdict.attempts
        ));
    }
    if let Outcome::Unexplained(index) = verdict.outcome {
        let first = verdict.hypotheses[index].0.citations.first().map(|citation| located(job, &citation.evidence));
        notes.extend(first.map(|first| format!("The first sign of trouble is at {first}: {}", first.text)));
    }
    let is_worth_a_note = |(one, disposition): &&(ranklens_diagnose::Finding<'_>, Disposition)| {
        let is_stated = matches!(one.detail, FaultDetail::Failed(event) | FaultDetail::Connection { event, .. } if event.failure().is_some());
        matches!(disposition, Disposition::Explained(..))
            && verdict.outcome == Outcome::Fault
            && (is_stated || matches!(one.detail, FaultDetail::Ended { .. }) && one.kind == Some(Kind::TimeLimit))
    };
    let consequences = verdict.hypotheses.iter().filter(is_worth_a_note).take(MOST_CONSEQUENCES);
    notes.extend(consequences.map(|(one, _)| match one.detail {
        FaultDetail::Ended { .. } => "The scheduler later ended the job at its time limit.".to_owned(),
        _ => format!("Not taken for the cause: {}", summaries::summary(verdict, one)),
    }));
    notes.extend(verdict.notes.iter().map(|note| notes::note(job, note)));
    notes.extend(job.notes.iter().cloned());
    notes
}

fn states(verdict: &Verdict<'_>) -> Vec<RanksInState> {
    let mut all: BTreeMap<RankState, Vec<Rank>> = BTreeMap::new();
    for (process, state) in verdict.job.processes.iter().zip(&verdict.states) {
        let state = match state {
            State::Finished => RankState::Finished,
            State::Running => RankState::Running,
            State::Waiting(_) => RankState::Waiting,
            State::Failed(_) | State::Died(_) => RankState::Failed,
            State::Ended(_) => RankState::Ended,
            State::Unknown => RankState::Unknown,
        };
        all.entry(state).or_default().extend(process.rank);
    }
    all.entry(RankState::Absent).or_default().extend(verdict.job.unseen_ranks());
    all.into_iter().filter(|(_, ranks)| !ranks.is_empty()).map(|(state, ranks)| RanksInState { state, ranks }).collect()
}

fn timeline(verdict: &Verdict<'_>) -> Vec<Moment> {
    let job = verdict.job;
    let moment = |moment: &ranklens_diagnose::Moment<'_>| {
        let (event, members) = (moment.event, &moment.members);
        let (subject, is_plural) = match (event.subject.scope, &event.subject.names.host) {
            (Scope::Job, _) => ("The job".to_owned(), false),
            (Scope::Host, Some(host)) => (host.to_string(), false),
            _ => (capitalised(&name(job, members)), members.len() > 1),
        };
        Moment {
            time: event.when.time.map(|time| time.to_string()),
            ranks: ranks_of(job, members),
            summary: format!("{subject} {}", events::said(event, is_plural, IN_SENTENCE)),
            evidence: located(job, &event.evidence),
        }
    };
    verdict.timeline.iter().map(moment).collect()
}

fn stacks(verdict: &Verdict<'_>) -> Vec<StackGroup> {
    let group = |group: &ranklens_diagnose::StackGroup<'_>| {
        let stack = group.event.stack.as_ref()?;
        let frame = |frame: &ranklens_model::Frame| match frame.line {
            0 => format!("{} in {}", frame.file, frame.function),
            line => format!("{}:{line} in {}", frame.file, frame.function),
        };
        Some(StackGroup {
            name: name(verdict.job, &group.members),
            ranks: ranks_of(verdict.job, &group.members),
            doing: events::said(group.event, group.members.len() > 1, IN_ROW),
            site: stack.site().map(|site| site.to_string()),
            frames: stack.frames.iter().map(frame).collect(),
        })
    };
    verdict.stacks.iter().take(MOST_STACKS).filter_map(group).collect()
}
