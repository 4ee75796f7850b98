//! A diagnosis as `--json` prints it.

use std::sync::Arc;

use ranklens_model::{Evidence, Rank};
use serde::Serialize;

/// What became of a job.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    /// When progress stopped, where the records show it.
    pub stall: Option<Stall>,
    /// How the ranks ended, by their own messages and their launchers'.
    pub states: Vec<RanksInState>,
    /// The incident, the earliest event first as far as that is known.
    pub timeline: Vec<Moment>,
    /// The ranks' stacks, with equal ones folded; the rarest first.
    pub stacks: Vec<StackGroup>,
    /// Every hypothesis, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hypotheses: Option<Vec<Hypothesis>>,
}

/// Whether a cause was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// It rests on absence or on a guess.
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
}

/// One root cause.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Finding {
    /// What went wrong, such as `stalled_rank`.
    pub kind: &'static str,
    /// How much the evidence bears.
    pub confidence: Confidence,
    /// The ranks to blame; there may be none.
    pub ranks: Vec<Rank>,
    /// The hosts where they ran, or where it happened.
    pub hosts: Vec<Arc<str>>,
    /// The hosts whose hardware or system is at fault.
    pub drain: Vec<Arc<str>>,
    /// The victims.
    pub waiting: Vec<Rank>,
    /// The finding in a sentence or two.
    pub summary: String,
    /// Who was doing what, with ranks that did the same folded together.
    pub parties: Vec<Party>,
    /// The records that show it, the most telling first.
    pub evidence: Vec<Citation>,
    /// What to do.
    pub next_steps: Vec<String>,
}

/// A record that bears out a finding.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Citation {
    /// Its place and its text.
    #[serde(flatten)]
    pub record: Evidence,
    /// The rank that it is about.
    pub rank: Option<Rank>,
}

/// Ranks that were doing the same thing.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It is to blame.
    Culprit,
    /// It waits for others.
    Waiting,
    /// It took part, and is not known to be at fault.
    Involved,
}

/// When progress stopped.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Stall {
    /// The time as the job's clock had it, with what the log gives of the date.
    pub since: Option<String>,
    /// For how long the ranks then waited.
    pub seconds: f64,
}

/// How a rank ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RankState {
    /// It finished its work.
    Finished,
    /// It was seen to go on.
    Running,
    /// It waited for others, or lost them.
    Waiting,
    /// It raised an error, crashed or was killed.
    Failed,
    /// Its launcher or the scheduler ended it.
    Ended,
    /// The input holds nothing of it.
    Absent,
    /// Its records do not tell.
    Unknown,
}

/// The ranks that ended in one way.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RanksInState {
    /// How.
    pub state: RankState,
    /// The ranks.
    pub ranks: Vec<Rank>,
}

/// Like events of several ranks.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Moment {
    /// The time of the first, as its log gives it.
    pub time: Option<String>,
    /// The ranks, as far as they are known.
    pub ranks: Vec<Rank>,
    /// What happened.
    pub summary: String,
    /// The record of the first.
    pub evidence: Evidence,
}

/// Ranks that are at one place in the program.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StackGroup {
    /// Their name in a sentence.
    pub name: String,
    /// Those of their ranks that are known.
    pub ranks: Vec<Rank>,
    /// What they were doing, to follow their name.
    pub doing: String,
    /// The line of the user's program that they were at.
    pub site: Option<String>,
    /// The first one's frames, the innermost first.
    pub frames: Vec<String>,
}

/// A candidate for the cause.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hypothesis {
    /// The rule that proposed it.
    pub rule: &'static str,
    /// Its kind, where it would be a finding.
    pub kind: Option<&'static str>,
    /// How much its evidence bears.
    pub confidence: Confidence,
    /// The ranks that it would blame.
    pub ranks: Vec<Rank>,
    /// What it says.
    pub summary: String,
    /// Whether it was kept.
    pub kept: bool,
    /// Why it was kept or dropped. Others are known by their places in the list, from 1.
    pub reason: String,
}
