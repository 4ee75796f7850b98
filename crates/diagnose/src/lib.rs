//! Finds the cause of a failed job, and explains a slow start-up. This is the only crate that judges.
//!
//! Rules propose findings: [`failures`] from error messages, [`divergence`] from calls that disagree, [`waits`] from
//! who waits for whom, and [`silence`] from who said nothing. [`causes`] keeps those that are not consequences.
//!
//! This crate is internal: its interface may change in any release.

mod case;
mod causes;
mod divergence;
mod failures;
mod history;
mod kind;
mod silence;
pub mod startup;
mod status;
mod unexplained;
mod verdict;
mod waits;

use ranklens_model::Job;

use crate::case::Case;
pub use crate::kind::Kind;
pub use crate::verdict::{Confidence, Diagnosis, Finding, Party, Role, Status};

/// Diagnoses the last attempt that failed, else the last of all. Each job comes with its number among `attempts`.
/// `None` without any job.
pub fn diagnose<'a>(jobs: impl DoubleEndedIterator<Item = (usize, &'a Job)>, attempts: usize) -> Option<Diagnosis> {
    let mut chosen: Option<(Diagnosis, bool)> = None;
    for (attempt, job) in jobs.rev() {
        let (diagnosis, has_failed) = diagnose_attempt(job, attempt, attempts);
        if chosen.is_none() || has_failed {
            chosen = Some((diagnosis, has_failed));
        }
        if has_failed {
            break;
        }
    }
    let (mut diagnosis, has_failed) = chosen?;
    if attempts > 1 {
        let which = if has_failed && diagnosis.attempt < attempts { ", which failed" } else { "" };
        let note =
            format!("This is attempt {} of {attempts}{which}. Choose another with --attempt.", diagnosis.attempt);
        diagnosis.notes.insert(0, note);
    }
    Some(diagnosis)
}

/// The diagnosis, and whether the attempt is known to have failed.
fn diagnose_attempt(job: &Job, attempt: usize, attempts: usize) -> (Diagnosis, bool) {
    let case = Case::new(job);
    let outcome = causes::find(&case);
    let findings: Vec<Finding> = outcome.drafts.into_iter().map(|draft| draft.finish(job)).collect();
    let (status, summary, next_steps) = match findings.first() {
        Some(first) => (Status::Fault, first.summary.clone(), Vec::new()),
        None => status::without_finding(&case, outcome.has_loose_ends),
    };
    let notes = [outcome.notes, status::notes(&case, status), job.notes.clone()].concat();
    let has_failed = status == Status::Fault || case.has_failed;
    (
        Diagnosis { status, world_size: job.world_size, attempts, attempt, summary, findings, next_steps, notes },
        has_failed,
    )
}
