//! The result of a diagnosis.

use std::sync::Arc;

use ranklens_model::Job;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::case::{self, Case};
use crate::causes::{self, Disposition};
use crate::course::{self, Moment, StackGroup, Stall};
use crate::fault_detail::{FaultDetail, Party, Role};
use crate::finding::Finding;
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::states::State;
use crate::status::{self, Note, Outcome, Status};
use crate::who::{Who, distinct};
use crate::{doubts, rules};

/// What became of a job.
#[derive(Debug)]
pub struct Verdict<'a> {
    /// The job.
    pub job: &'a Job,
    /// Which attempt it is, from 1.
    pub attempt: usize,
    /// How many the input holds.
    pub attempts: usize,
    /// Whether it is known to have failed.
    pub has_failed: bool,
    /// What can be said in all.
    pub outcome: Outcome,
    /// Every hypothesis, with what became of it.
    pub hypotheses: Vec<(Finding<'a>, Disposition)>,
    /// How each process ended.
    pub states: Vec<State<'a>>,
    /// When progress stopped.
    pub stall: Option<Stall>,
    /// The events that tell the incident, the earliest first as far as that is known.
    pub timeline: Vec<Moment<'a>>,
    /// The ranks' stacks, with equal ones folded; the rarest first.
    pub stacks: Vec<StackGroup<'a>>,
    /// Harmless warnings and the limits of the input.
    pub notes: Vec<Note<'a>>,
}

impl<'a> Verdict<'a> {
    pub(crate) fn new(job: &'a Job, attempt: usize, attempts: usize) -> Self {
        let alignments = case::align(job);
        let case = Case::new(job, &alignments);
        let mut all = rules::propose(&case);
        let dispositions = causes::resolve(&mut all);
        let roots = all
            .iter()
            .zip(&dispositions)
            .filter(|(one, disposition)| **disposition == Disposition::Root && one.kind.is_some())
            .count();
        let finish = |(mut one, disposition): (Hypothesis<'a>, Disposition)| {
            if disposition == Disposition::Root && roots <= 1 {
                add_victims(&case, &mut one);
            }
            (Finding::new(&case, one), disposition)
        };
        let hypotheses: Vec<_> = all.into_iter().zip(dispositions).map(finish).collect();
        let outcome = status::outcome(&case, &hypotheses);
        Self {
            job,
            attempt,
            attempts,
            has_failed: outcome.status() == Status::Fault || case.states.has_failed,
            stall: course::stall(&case),
            timeline: course::timeline(&case),
            stacks: course::stacks(&case),
            notes: status::notes(&case, outcome.status()),
            states: case.states.of,
            outcome,
            hypotheses,
        }
    }

    /// The root causes, the likeliest first. There are none unless the status is a fault.
    pub fn findings(&self) -> Vec<&Finding<'a>> {
        let roots =
            self.hypotheses.iter().filter(|(one, disposition)| *disposition == Disposition::Root && one.kind.is_some());
        let mut findings: Vec<_> = roots.map(|(one, _)| one).collect();
        findings.retain(|_| self.outcome == Outcome::Fault);
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.confidence));
        findings
    }
}

/// Adds the ranks that complain or are seen to wait and are not yet in a hypothesis, folded by what they did and where.
fn add_victims<'a>(case: &Case<'a, '_>, one: &mut Hypothesis<'a>) {
    let known: FxHashSet<Who> = one.waiting.iter().chain(&one.affected).copied().collect();
    let (mut places, first) = (FxHashMap::default(), one.parties.len());
    for (process, _) in case.job.each_process().filter(|(process, _)| !known.contains(&Who::Process(*process))) {
        let seen = if case.states.is_seen_waiting(process) { case.states.sightings[process] } else { None };
        let Some(event) = case.states.complaint(process).or(seen) else { continue };
        let key = (
            event.is_lost_peer(),
            event.task(),
            event.stack.as_ref().and_then(|stack| stack.site()).map(|site| site.to_string()),
        );
        let place = *places.entry(key).or_insert(one.parties.len());
        if place == one.parties.len() {
            one.parties.push(Party::saying(Role::Waiting, Vec::new(), event));
            one.citations.push(event.into());
        }
        one.parties[place].members.push(Who::Process(process));
    }
    one.waiting.extend(one.parties[first..].iter().flat_map(|party| &party.members));
}

impl<'a> Finding<'a> {
    fn new(case: &Case<'a, '_>, mut one: Hypothesis<'a>) -> Self {
        let job = case.job;
        // Broken lines still show what failed, but not whose words those are.
        if case.is_text_doubtful() && one.detail.is_stated_failure() {
            let nameless = Hypothesis::new(one.kind, one.depth, Support::Circumstantial, one.detail);
            one = Hypothesis { rule: one.rule, count: one.count, citations: one.citations, ..nameless };
        }
        let is_absence = matches!(one.detail, FaultDetail::Absent(_)) && one.depth <= Depth::Absence;
        let sighting = one.culprits.first().and_then(|who| case.sighting(*who));
        if doubts::may_be_innocent(case, &one) {
            one.support = Support::Circumstantial;
        }
        // A stack shows better where a rank is stuck than its last call does.
        for party in one.parties.iter_mut().filter(|party| party.role == Role::Culprit) {
            let seen = party.members.first().and_then(|who| case.sighting(*who));
            match seen.and_then(|seen| seen.stack.as_ref()?.site()) {
                Some(site) if is_absence || party.site.is_none() => party.site = Some(site),
                _ => {}
            }
        }
        let hosts = distinct(one.culprits.iter().filter_map(|who| who.host(job)).chain(one.hosts));
        // What an operator drains is the machine, and not the pod on it.
        let machine = |host: &Arc<str>| {
            let mut pods =
                job.events.iter().map(|event| &event.subject.names).filter(|names| names.host.as_ref() == Some(host));
            pods.find_map(|names| names.node.clone()).unwrap_or(host.clone())
        };
        let mut seen = FxHashSet::default();
        one.citations.retain(|citation| seen.insert((citation.evidence.clone(), citation.who)));
        one.citations.truncate(POLICY.most_evidence);
        one.waiting.retain(|who| one.affected.binary_search(who).is_err());
        Self {
            rule: one.rule,
            kind: one.kind,
            confidence: one.support.confidence(),
            detail: one.detail,
            stops_job: one.stops_job,
            count: one.count,
            is_widespread: one.is_widespread,
            drain: if one.drains { distinct(hosts.iter().take(1024).map(machine)) } else { Vec::new() },
            hosts,
            waiting: distinct(one.waiting),
            sighting,
            culprits: one.culprits,
            affected: one.affected,
            parties: one.parties,
            citations: one.citations,
        }
    }
}
