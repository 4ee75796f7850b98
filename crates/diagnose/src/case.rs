//! What every rule needs to know about a job before it starts.

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_model::{Evidence, Job, Sequel, Sign, Source, Symptom};

use crate::verdict::Who;

pub(crate) struct Case<'a> {
    pub(crate) job: &'a Job,
    /// For each process, the first message in which it says that it waited for others or lost them.
    pub(crate) complaints: Vec<Option<&'a Symptom>>,
    /// Whether anyone says so.
    pub(crate) has_complaints: bool,
    /// Whether a message shows that the job did not end well.
    pub(crate) has_failed: bool,
    /// The hosts whose names are known.
    pub(crate) hosts: BTreeSet<&'a Arc<str>>,
}

impl<'a> Case<'a> {
    pub(crate) fn new(job: &'a Job) -> Self {
        let mut complaints = vec![None; job.processes.len()];
        for symptom in job.symptoms.iter().filter(|symptom| is_complaint(symptom)) {
            if let Some(process) = symptom.process {
                complaints[process].get_or_insert(symptom);
            }
        }
        let has_complaints = job.symptoms.iter().any(is_complaint);
        let hosts = job.processes.iter().filter_map(|process| process.host.as_ref()).collect();
        Self {
            job,
            complaints,
            has_complaints,
            has_failed: has_complaints || job.symptoms.iter().any(shows_failure),
            hosts,
        }
    }

    pub(crate) fn symptoms(&self, test: impl Fn(&Sign) -> bool) -> impl Iterator<Item = &'a Symptom> {
        self.job.symptoms.iter().filter(move |symptom| test(&symptom.sign))
    }

    pub(crate) fn is_victim(&self, who: Who) -> bool {
        matches!(who, Who::Process(process) if self.complaints[process].is_some())
    }

    pub(crate) fn victims(&self) -> Vec<Who> {
        (0..self.complaints.len()).map(Who::Process).filter(|who| self.is_victim(*who)).collect()
    }

    /// Whether the job was being ended before anyone timed out, so that ranks waited for others who had already left.
    pub(crate) fn was_ended_before_timing_out(&self) -> bool {
        let first = |test: fn(&Sign) -> bool| self.symptoms(test).next().map(|symptom| &symptom.evidence);
        let ended = first(|sign| *sign == Sign::Cancelled);
        ended.zip(first(|sign| matches!(sign, Sign::TimedOut(_)))).is_some_and(|(ended, late)| ended.precedes(late))
    }

    /// The records of start-ups that began and did not finish.
    pub(crate) fn unfinished_starts(&self) -> impl Iterator<Item = &'a Evidence> {
        let handles =
            self.job.processes.iter().filter_map(|process| process.track(Source::Log)).flat_map(|track| &track.handles);
        let is_unfinished = |communicator: usize| {
            self.job.communicators[communicator].members.iter().all(|member| !self.job.handle(member).ready)
        };
        let unfinished: BTreeSet<usize> =
            (0..self.job.communicators.len()).filter(|index| is_unfinished(*index)).collect();
        handles
            .filter(move |handle| handle.communicator.is_some_and(|index| unfinished.contains(&index)))
            .filter_map(|handle| handle.started.as_ref())
    }

    /// Whether so many records are damaged that the calls which remain prove nothing.
    pub(crate) fn are_logs_garbled(&self) -> bool {
        let tracks = self.job.processes.iter().filter_map(|process| process.track(Source::Log));
        let calls: usize = tracks.map(|track| track.calls.len()).sum();
        calls > 0 && self.job.damaged_records >= 8 && self.job.damaged_records * 200 > calls as u64
    }
}

/// NCCL also reports closed connections while a healthy job shuts down, so only a loss that something else printed
/// counts by itself.
fn is_complaint(symptom: &Symptom) -> bool {
    let is_library_s_own = symptom.sign.is_peer_gone() && symptom.speaker.host.is_some() && symptom.traceback.is_none();
    let is_held_up = match symptom.sign {
        Sign::SizesDiffer | Sign::Lagging(_) => true,
        Sign::Progress { progress, .. } => progress.enqueued > progress.completed,
        _ => symptom.sign.marks_victim(),
    };
    is_held_up && symptom.sequel != Sequel::Success && !is_library_s_own
}

fn shows_failure(symptom: &Symptom) -> bool {
    match symptom.sign {
        Sign::Exited(status) => status != 0,
        Sign::LibraryError | Sign::CallsDiffer(_) | Sign::Lagging(_) | Sign::WatchdogStuck | Sign::Progress { .. } => {
            true
        }
        Sign::Restart | Sign::TimeLimit | Sign::Cancelled | Sign::NodeFailed => true,
        _ => symptom.traceback.as_ref().is_some_and(|traceback| traceback.uncaught),
    }
}
