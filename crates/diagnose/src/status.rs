//! What to say where no cause was found, and the notes that go with any verdict.

use ranklens_model::units::counted;
use ranklens_model::{Sequel, Sign, Source, name_ranks};

use crate::case::Case;
use crate::{Status, unexplained};

const COLLECT_ALL: &str = "Give ranklens the files of every host, with the job's standard error.";
const LOG_MORE: &str = "For the next run, set NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,BOOTSTRAP,ENV,COLL \
                        NCCL_DEBUG_FILE=nccl.%h.%p.log or, with PyTorch, TORCH_FR_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1.";
const SEPARATE_FILES: &str = "Give each process a log of its own with NCCL_DEBUG_FILE=nccl.%h.%p.log.";

/// The status, the sentence that explains it, and the next steps.
pub(crate) fn without_finding(case: &Case<'_>, has_loose_ends: bool) -> (Status, String, Vec<String>) {
    let job = case.job;
    let tracks = || job.processes.iter().flat_map(|process| &process.tracks);
    let unseen = job.unseen_ranks().count();
    if let Some((summary, step)) = unexplained::describe(case).filter(|_| !case.are_logs_garbled()) {
        let usual = if unseen > 0 { COLLECT_ALL } else { LOG_MORE };
        return (Status::Inconclusive, summary, vec![step.unwrap_or_else(|| usual.to_owned())]);
    }
    let doubt = if case.are_logs_garbled() {
        Some(("Too many records are damaged to compare the ranks' calls.".to_owned(), SEPARATE_FILES))
    } else if case.unfinished_starts().next().is_some()
        || (job.communicators.is_empty() && job.processes.iter().any(|process| process.setup.seen_starting))
    {
        Some((
            "The logs end during start-up and show no error. A rank may never have come, or the logs are cut short."
                .to_owned(),
            COLLECT_ALL,
        ))
    } else if job.communicators.is_empty() {
        Some((
            "Nothing here shows a failure, nor that the job worked: there is no record of a communicator or a call."
                .to_owned(),
            LOG_MORE,
        ))
    } else if has_loose_ends {
        let step = if job.damaged_records > 0 { SEPARATE_FILES } else { COLLECT_ALL };
        Some((
            "Some calls are unfinished or unmatched, but the records are too partial to blame anyone.".to_owned(),
            step,
        ))
    } else if unseen > 0 || tracks().any(|track| track.gaps.tail) {
        let has_all =
            job.processes.len() as u32 >= job.world_size.unwrap_or(0) && !tracks().any(|track| track.gaps.tail);
        (!has_all).then(|| ("Nothing is wrong with what is here, but it is not the whole job.".to_owned(), COLLECT_ALL))
    } else {
        None
    };
    if let Some((summary, step)) = doubt {
        return (Status::Inconclusive, summary, vec![step.to_owned()]);
    }
    let ranks = counted(job.world_size.map_or(job.processes.len(), |size| size as usize), "rank");
    let source = job.fullest_source();
    let calls: usize = tracks().filter(|track| Some(track.source) == source).map(|track| track.calls.len()).sum();
    let summary = match calls {
        0 => format!("No fault found: {ranks} started, and none reports an error."),
        _ => format!("No fault found: the {} of {ranks} all match, and none reports an error.", counted(calls, "call")),
    };
    (Status::Ok, summary, Vec::new())
}

pub(crate) fn notes(case: &Case<'_>, status: Status) -> Vec<String> {
    let (job, mut notes) = (case.job, Vec::new());
    if status == Status::Inconclusive {
        let first = case
            .job
            .symptoms
            .iter()
            .find(|symptom| symptom.sign.marks_victim() || matches!(symptom.sign, Sign::Exited(_) | Sign::Cancelled))
            .or_else(|| case.job.symptoms.iter().find(|symptom| symptom.traceback.is_some()));
        notes.extend(
            first.map(|symptom| {
                format!("The first sign of trouble is at {}: {}", symptom.evidence, symptom.evidence.text)
            }),
        );
    }
    let is_ranked = job.processes.iter().all(|process| process.rank.is_some());
    if status != Status::Fault && is_ranked && job.unseen_ranks().next().is_some() {
        notes.push(format!("The input holds nothing of {}.", name_ranks(job.unseen_ranks())));
    }
    let is_harmless = |symptom: &&ranklens_model::Symptom| {
        let is_warning = symptom.speaker.host.is_some()
            && !matches!(
                symptom.sign,
                Sign::ErrorTrail { .. } | Sign::Exited(_) | Sign::Terminated | Sign::Launched(_)
            );
        symptom.sign == Sign::Routine || (is_warning && (symptom.sequel != Sequel::Nothing || status == Status::Ok))
    };
    let warnings: Vec<_> = job.symptoms.iter().filter(is_harmless).collect();
    if let Some(first) = warnings
        .iter()
        .find(|symptom| symptom.sign != Sign::Routine)
        .or(warnings.first())
        .filter(|_| status != Status::Fault)
    {
        let count: usize = warnings.iter().map(|symptom| symptom.repeats as usize).sum();
        notes.push(format!(
            "{} did not stop the job, such as the one at {}.",
            counted(count, "warning"),
            first.evidence
        ));
    }
    let logs_calls = job
        .processes
        .iter()
        .flat_map(|process| &process.tracks)
        .any(|track| track.source == Source::Dump || !track.calls.is_empty());
    if status == Status::Ok && !logs_calls {
        notes.push("No calls are logged, so a hang would not show. Add COLL to NCCL_DEBUG_SUBSYS, or keep Flight Recorder dumps.".to_owned());
    }
    notes
}
