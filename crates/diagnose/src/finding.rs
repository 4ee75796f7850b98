//! One cause, with whom it blames and on what evidence.

use std::sync::Arc;

use ranklens_model::Event;

use crate::fault_detail::{Citation, FaultDetail, Party};
use crate::kind::Kind;
use crate::policy::Confidence;
use crate::who::Who;

/// A cause, or a candidate for one.
#[derive(Debug)]
pub struct Finding<'a> {
    /// The rule that found it.
    pub rule: &'static str,
    /// What went wrong; `None` for what is no fault, such as Ctrl-C.
    pub kind: Option<Kind>,
    /// How much the evidence bears.
    pub confidence: Confidence,
    /// What happened.
    pub detail: FaultDetail<'a>,
    /// Whether it stops the job.
    pub stops_job: bool,
    /// Those to blame; there may be none.
    pub culprits: Vec<Who>,
    /// Those whom it befell, to blame or not.
    pub affected: Vec<Who>,
    /// How many processes it befell, also those that its records do not name.
    pub count: usize,
    /// Whether it befell most of the job, and so blames nobody.
    pub is_widespread: bool,
    /// Where it happened.
    pub hosts: Vec<Arc<str>>,
    /// The machines whose hardware or system is at fault.
    pub drain: Vec<Arc<str>>,
    /// The victims.
    pub waiting: Vec<Who>,
    /// The last look at the first culprit.
    pub sighting: Option<&'a Event>,
    /// Who was doing what.
    pub parties: Vec<Party<'a>>,
    /// The records that show it, the most telling first.
    pub citations: Vec<Citation>,
}
