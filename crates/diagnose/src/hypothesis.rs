//! What a rule proposes.

use std::sync::Arc;

use ranklens_model::{Event, Source};

use crate::fault_detail::{Citation, FaultDetail, Party};
use crate::policy::{POLICY, Support};
use crate::{Kind, Who};

/// What happened, to whom, from when, on what evidence, and what it would explain.
#[derive(Debug, Clone)]
pub(crate) struct Hypothesis<'a> {
    /// The rule that made it.
    pub(crate) rule: &'static str,
    /// `None` where it explains other things and is no finding itself, as Ctrl-C.
    pub(crate) kind: Option<Kind>,
    pub(crate) detail: FaultDetail<'a>,
    pub(crate) depth: Depth,
    pub(crate) support: Support,
    pub(crate) evidence_source: EvidenceSource,
    /// The first event that shows it.
    pub(crate) since: Option<&'a Event>,
    /// Whether it stops the job. A wrong reduction does not.
    pub(crate) stops_job: bool,
    /// Those to blame, sorted.
    pub(crate) culprits: Vec<Who>,
    /// Those whom it befell, to blame or not; sorted.
    pub(crate) affected: Vec<Who>,
    /// How many processes it befell, also those that its records do not name.
    pub(crate) count: usize,
    /// Whether it befell most of the job, and so blames nobody.
    pub(crate) is_widespread: bool,
    /// Hosts where it happened, beyond those of the culprits.
    pub(crate) hosts: Vec<Arc<str>>,
    /// Whether the hardware or the system of those hosts and the culprits' is at fault.
    pub(crate) drains: bool,
    pub(crate) waiting: Vec<Who>,
    pub(crate) parties: Vec<Party<'a>>,
    pub(crate) citations: Vec<Citation>,
}

/// How near to a root cause a hypothesis gets. Each would explain those that stand before it here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// An error that the job seems to have got over.
    Aside,
    /// That the job failed, and no more.
    Symptom,
    /// That ranks say nothing, or are elsewhere than the rest.
    Silence,
    /// That no rank holds up a call, so something below them does.
    Transport,
    /// Something in the system that may have nothing to do with the job.
    Suspicion,
    /// That a process exited or the library returned an error, as they also do for victims.
    Exit,
    /// That something broke between ranks, as it also does when one of them fails.
    Connection,
    /// That ranks wait for others, which wait for nobody.
    Absence,
    /// That calls disagree.
    Disagreement,
    /// That something failed by itself.
    Failure,
    /// That the job was ended from outside. Only the order tells what that explains.
    Outside,
    /// That the job went well, which explains whatever rests on a lack of records.
    Success,
}

/// What a hypothesis is seen from. The earlier here shows more of a hang.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EvidenceSource {
    /// A look at the living processes.
    Live,
    /// The calls of one source.
    Calls(Source),
    /// Messages and stacks.
    Output,
}

impl<'a> Hypothesis<'a> {
    pub(crate) fn new(kind: impl Into<Option<Kind>>, depth: Depth, support: Support, detail: FaultDetail<'a>) -> Self {
        Self {
            rule: "",
            kind: kind.into(),
            detail,
            depth,
            support,
            evidence_source: EvidenceSource::Output,
            since: None,
            stops_job: true,
            culprits: Vec::new(),
            affected: Vec::new(),
            count: 0,
            is_widespread: false,
            hosts: Vec::new(),
            drains: false,
            waiting: Vec::new(),
            parties: Vec::new(),
            citations: Vec::new(),
        }
    }

    pub(crate) fn blaming(self, culprits: impl IntoIterator<Item = Who>) -> Self {
        let culprits = crate::who::distinct(culprits);
        let affected = crate::who::distinct(self.affected.iter().chain(&culprits).copied());
        Self { count: self.count.max(affected.len()), affected, culprits, ..self }
    }

    pub(crate) fn since(self, since: Option<&'a Event>) -> Self {
        Self { since, ..self }
    }

    /// Adds events as evidence.
    pub(crate) fn citing<'e>(mut self, events: impl IntoIterator<Item = &'e Event>) -> Self {
        self.citations.extend(events.into_iter().take(POLICY.most_evidence).map(Citation::from));
        self
    }

    pub(crate) fn is_firm(&self) -> bool {
        self.support.is_firm()
    }

    /// Whether the two befell one rank.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.affected.iter().any(|who| self.affected.binary_search(who).is_ok())
    }
}
