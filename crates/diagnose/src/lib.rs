//! Finds the cause of a failed job, and explains a slow start-up. This is the only crate that judges.
//!
//! ```text
//! events ─▶ order ─▶ states ─▶ rules ─▶ hypotheses ─▶ causes ─▶ verdict
//!                    calls ──┘
//! ```
//!
//! A verdict is structured. Its sentences are made in `ranklens-render`.
//!
//! This crate is internal: its interface may change in any release.

mod calls;
mod case;
mod causes;
mod course;
mod doubts;
pub mod fault_detail;
mod finding;
mod hypothesis;
mod kind;
mod order;
mod policy;
mod rules;
pub mod startup;
mod states;
mod status;
mod verdict;
mod who;

use ranklens_model::Job;

pub use crate::causes::{Disposition, Reason};
pub use crate::course::{Moment, StackGroup, Stall};
pub use crate::finding::Finding;
pub use crate::kind::Kind;
pub use crate::policy::Confidence;
pub use crate::states::State;
pub use crate::status::{Note, Outcome, Status};
pub use crate::verdict::Verdict;
pub use crate::who::Who;

/// Diagnoses the last attempt that failed, else the last of all. Each job comes with its number among `attempts`.
/// `None` without any job.
pub fn diagnose<'a>(jobs: impl DoubleEndedIterator<Item = (usize, &'a Job)>, attempts: usize) -> Option<Verdict<'a>> {
    let mut verdicts = jobs.rev().map(|(attempt, job)| Verdict::new(job, attempt, attempts));
    let last = verdicts.next()?;
    Some(if last.has_failed { last } else { verdicts.find(|verdict| verdict.has_failed).unwrap_or(last) })
}
