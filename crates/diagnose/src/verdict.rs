//! The result of a diagnosis, and the drafts that rules make of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_model::{Evidence, Job, Rank, Sign, name_ranks};
use serde::Serialize;

use crate::Kind;

/// What became of a job.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// Whether a cause was found.
    pub status: Status,
    /// The number of ranks.
    pub world_size: Option<u32>,
    /// How many attempts the input holds.
    pub attempts: usize,
    /// The one that was diagnosed, from 1.
    pub attempt: usize,
    /// The verdict in a sentence or two.
    pub summary: String,
    /// The root causes, the likeliest first. Empty unless the status is a fault.
    pub findings: Vec<Finding>,
    /// What to do where there is no finding.
    pub next_steps: Vec<String>,
    /// Consequences, harmless warnings and the limits of the input.
    pub notes: Vec<String>,
}

/// Whether a cause was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Nothing is wrong.
    Ok,
    /// There is at least one finding.
    Fault,
    /// The evidence is too damaged or partial to say.
    Inconclusive,
}

/// How much the evidence bears.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// It rests on absence or on a guess, and a cut log or an outside kill could look the same.
    Possible,
    /// Several records agree, and another cause is conceivable.
    Likely,
    /// Records state it.
    Certain,
}

impl Confidence {
    /// The spelling used in results.
    pub fn name(self) -> &'static str {
        ["possible", "likely", "certain"][self as usize]
    }

    /// `Likely` if something bears a finding out, else `Possible`.
    pub(crate) fn likely_if(is_borne_out: bool) -> Self {
        if is_borne_out { Self::Likely } else { Self::Possible }
    }
}

/// One root cause.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What went wrong.
    pub kind: Kind,
    /// How much the evidence bears.
    pub confidence: Confidence,
    /// The ranks to blame; there may be none.
    pub ranks: Vec<Rank>,
    /// The hosts to blame.
    pub hosts: Vec<Arc<str>>,
    /// The victims.
    pub waiting: Vec<Rank>,
    /// The finding in a sentence or two.
    pub summary: String,
    /// Who was doing what, with ranks that did the same folded together.
    pub parties: Vec<Party>,
    /// The records that show it, the most telling first.
    pub evidence: Vec<Evidence>,
    /// What to do.
    pub next_steps: Vec<String>,
}

/// Ranks that were doing the same thing.
#[derive(Debug, Clone, Serialize)]
pub struct Party {
    /// Their part in the failure.
    pub role: Role,
    /// Their name in a sentence, such as `ranks 0-3`.
    pub name: String,
    /// Those of their ranks that are known.
    pub ranks: Vec<Rank>,
    /// What they were doing, to follow their name.
    pub doing: String,
    /// Whom they wait for.
    pub waits_for: Vec<Rank>,
    /// The line of the user's program that they were at.
    pub site: Option<String>,
}

/// A party's part in a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It is to blame.
    Culprit,
    /// It waits for others.
    Waiting,
    /// It took part, and is not known to be at fault.
    Involved,
}

/// A participant: a process that left a trace, or a rank that left none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Who {
    Process(usize),
    Unseen(Rank),
}

impl Who {
    pub(crate) fn of(job: &Job, rank: Rank) -> Self {
        job.process_of(rank).map_or(Self::Unseen(rank), Self::Process)
    }

    pub(crate) fn rank(self, job: &Job) -> Option<Rank> {
        match self {
            Self::Process(index) => job.processes[index].rank,
            Self::Unseen(rank) => Some(rank),
        }
    }

    /// Its host: the one that it states, else the one of the ranks on either side of it.
    pub(crate) fn host(self, job: &Job) -> Option<Arc<str>> {
        let stated = |index: usize| job.processes[index].host.clone();
        let between = || {
            let rank = self.rank(job)?.0;
            let [below, above] = [rank.checked_sub(1)?, rank + 1].map(|rank| stated(job.process_of(Rank(rank))?));
            below.filter(|below| Some(below) == above.as_ref())
        };
        if let Self::Process(index) = self { stated(index).or_else(between) } else { between() }
    }
}

pub(crate) fn processes(indices: impl IntoIterator<Item = usize>) -> Vec<Who> {
    indices.into_iter().map(Who::Process).collect()
}

pub(crate) fn ranks_of(job: &Job, all: &[Who]) -> Vec<Rank> {
    all.iter().filter_map(|who| who.rank(job)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Names participants in a sentence.
pub(crate) fn name(job: &Job, all: &[Who]) -> String {
    match all.iter().map(|who| who.rank(job)).collect::<Option<Vec<Rank>>>() {
        Some(ranks) => name_ranks(ranks),
        None => job.name_processes(
            all.iter().filter_map(|who| if let Who::Process(index) = who { Some(*index) } else { None }),
        ),
    }
}

/// Names participants at the start of a sentence, with their place where they have one: `Rank 5 (node02, GPU 1)`.
pub(crate) fn introduce(job: &Job, all: &[Who]) -> String {
    let hosts: BTreeSet<Option<Arc<str>>> =
        all.iter().map(|who| who.host(job).filter(|_| who.rank(job).is_some())).collect();
    let host = hosts.first().cloned().flatten().filter(|_| hosts.len() == 1).map(|host| host.to_string());
    let device = if let [Who::Process(only)] = all {
        job.processes[*only].device.map(|device| format!("GPU {device}"))
    } else {
        None
    };
    let place: Vec<String> = host.into_iter().chain(device).collect();
    let name = capitalised(&name(job, all));
    if place.is_empty() { name } else { format!("{name} ({})", place.join(", ")) }
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// The word for one participant, or the one for several.
pub(crate) fn agreeing<'a, T>(all: &[T], one: &'a str, several: &'a str) -> &'a str {
    if all.len() == 1 { one } else { several }
}

impl Party {
    pub(crate) fn new(job: &Job, role: Role, all: &[Who], doing: String, site: Option<&ranklens_model::Site>) -> Self {
        Self {
            role,
            name: name(job, all),
            ranks: ranks_of(job, all),
            doing,
            waits_for: Vec::new(),
            site: site.map(ToString::to_string),
        }
    }
}

/// A finding that a rule proposes.
pub(crate) struct Draft {
    pub(crate) kind: Kind,
    pub(crate) confidence: Confidence,
    pub(crate) culprits: Vec<Who>,
    /// Hosts to blame beyond those of the culprits.
    pub(crate) hosts: Vec<Arc<str>>,
    pub(crate) waiting: Vec<Who>,
    pub(crate) summary: String,
    pub(crate) parties: Vec<Party>,
    pub(crate) evidence: Vec<Evidence>,
    /// Advice for this very case, which takes the place of the kind's.
    pub(crate) advice: Option<String>,
}

impl Draft {
    /// The most records that a finding lists.
    const MOST_EVIDENCE: usize = 32;

    pub(crate) fn new(kind: Kind, confidence: Confidence, culprits: Vec<Who>, summary: String) -> Self {
        Self {
            kind,
            confidence,
            culprits,
            hosts: Vec::new(),
            waiting: Vec::new(),
            summary,
            parties: Vec::new(),
            evidence: Vec::new(),
            advice: None,
        }
    }

    pub(crate) fn with_evidence<'a>(mut self, evidence: impl IntoIterator<Item = &'a Evidence>) -> Self {
        self.evidence.extend(evidence.into_iter().take(Self::MOST_EVIDENCE).cloned());
        self
    }

    pub(crate) fn shares_culprit(&self, other: &Self) -> bool {
        let own: BTreeSet<&Who> = self.culprits.iter().collect();
        other.culprits.iter().any(|who| own.contains(who))
    }

    pub(crate) fn finish(self, job: &Job) -> Finding {
        let hosts: BTreeSet<Arc<str>> =
            self.culprits.iter().filter_map(|who| who.host(job)).chain(self.hosts).collect();
        let ranks = ranks_of(job, &self.culprits);
        let waiting =
            ranks_of(job, &self.waiting).into_iter().filter(|rank| ranks.binary_search(rank).is_err()).collect();
        let place = match (hosts.first(), hosts.len()) {
            (Some(host), 1) => host.to_string(),
            (Some(_), _) => "those hosts".to_owned(),
            (None, _) => if self.culprits.len() == 1 || self.kind == Kind::DeadRank { "its host" } else { "the hosts" }
                .to_owned(),
        };
        let advice = self.advice.as_deref().unwrap_or(self.kind.advice()).replace("{host}", &place);
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct =
            self.evidence.iter().filter(|evidence| seen.insert((&evidence.file, evidence.line, evidence.entry)));
        // A call that a message quotes is shown as that message.
        let quoted = |evidence: &Evidence| {
            let mut messages =
                job.symptoms.iter().filter(|symptom| matches!(symptom.sign, Sign::TimedOut(_) | Sign::CallsDiffer(_)));
            let message = messages
                .find(|message| message.evidence.line == evidence.line && message.evidence.file == evidence.file);
            message.map_or(evidence, |message| &message.evidence).clone()
        };
        let evidence = distinct.take(Self::MOST_EVIDENCE).map(quoted).collect();
        let (kind, confidence, summary, parties) = (self.kind, self.confidence, self.summary, self.parties);
        Finding {
            kind,
            confidence,
            ranks,
            hosts: hosts.into_iter().collect(),
            waiting,
            summary,
            parties,
            evidence,
            next_steps: vec![advice],
        }
    }
}
