//! One order in which a job's matched operations can run, with each rank's own order and grouping kept.
//!
//! A rank issues a *batch*, which is a call or a group of calls, and goes on when all of it has finished. An operation
//! finishes once all of its participants have issued it. Run by these rules, a schedule cannot deadlock.

mod execution;
mod operations;
mod parts;

use ranklens_model::units::counted;
use ranklens_model::{Job, ProcessId, Rank, Source};

use self::operations::Operations;
pub use self::parts::{Arguments, Faulty, Operation, Participant, ScheduledRank, Skip, Step};
use crate::alignment::Alignment;
use crate::membership;

/// The operations of a job that can be run again.
#[derive(Debug)]
pub struct Schedule {
    /// The ranks that left a record, in rank order.
    pub ranks: Vec<ScheduledRank>,
    /// The operations, in an order in which they can finish.
    pub operations: Vec<Operation>,
    /// The operations that are left out: the faulty ones first.
    pub skips: Vec<Skip>,
    /// How many they are. Beyond a limit, `skips` does not describe them all.
    pub skipped: usize,
    /// How many recorded groups are left out. A group counts once, however many ranks made it.
    pub groups_skipped: usize,
    /// What had to be assumed, in sentences.
    pub assumptions: Vec<String>,
    participants: Vec<Participant>,
}

impl Schedule {
    /// The one assumption that only a replay must make. A simulation can let those members take part.
    pub const WITHOUT_UNSEEN_MEMBERS: &str = operations::WITHOUT_UNSEEN_MEMBERS;

    /// Schedules the calls that `source` recorded. Where the records leave open who is where in which communicator,
    /// this first settles it in `job`.
    pub fn new(job: &mut Job, source: Source, faulty: Faulty) -> Self {
        let mut assumptions = membership::infer(job, source);
        let mut ranks = ranks(job, source, &mut assumptions);
        let alignment = Alignment::new(job, source);
        let mut operations = Operations::gather(job, &alignment, &ranks, faulty);
        let execution = execution::run(job, &mut operations, &ranks, faulty);
        assumptions.extend(operations.assumptions());
        if execution.fusions > 0 {
            assumptions.push(format!(
                "One after the other, some calls would wait for each other for ever, so they must have been issued \
                 together. Groups assumed, over all ranks: {}.",
                execution.fusions
            ));
        }
        ranks.iter_mut().zip(execution.steps).for_each(|(rank, steps)| rank.steps = steps);
        let (skips, skipped, groups_skipped) = operations.skips(job, &alignment, &ranks);
        let scheduled = execution.order.iter().map(|&index| operations.list[index as usize].operation).collect();
        Self {
            ranks,
            operations: scheduled,
            skips,
            skipped,
            groups_skipped,
            assumptions,
            participants: operations.participants,
        }
    }

    /// The participants of a collective, in the order of the communicator's `members`, or the sender and then the
    /// receiver of a message. A faulty operation may lack some.
    pub fn participants(&self, operation: &Operation) -> &[Participant] {
        operation.participants(&self.participants)
    }
}

fn ranks(job: &Job, source: Source, assumptions: &mut Vec<String>) -> Vec<ScheduledRank> {
    let mut is_member = vec![false; job.processes.len()];
    let communicators = job.communicators.iter().filter(|communicator| communicator.source == source);
    communicators.flat_map(|communicator| &communicator.members).for_each(|member| is_member[member.process] = true);
    let mut free = (0..).map(Rank).filter(|&rank| job.process_of(rank).is_none());
    let scheduled = |process: ProcessId| {
        let rank = job.processes[process].rank.or_else(|| free.next())?;
        Some(ScheduledRank { process, rank, steps: Vec::new() })
    };
    let mut ranks: Vec<ScheduledRank> =
        ProcessId::all(is_member.len()).filter(|&process| is_member[process]).filter_map(scheduled).collect();
    ranks.sort_by_key(|scheduled| scheduled.rank);
    let unranked = ranks.iter().filter(|rank| job.processes[rank.process].rank.is_none()).count();
    if unranked > 0 {
        let processes = counted(unranked, "process");
        assumptions
            .push(format!("The records do not show the rank of {processes}; they are numbered by host, GPU and pid."));
    }
    ranks
}
