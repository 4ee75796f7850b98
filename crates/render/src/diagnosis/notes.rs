//! What is said where there is no finding, and the notes that go with any verdict.

use ranklens_diagnose::fault_detail::FaultDetail;
use ranklens_diagnose::{Note, Outcome, Verdict};
use ranklens_model::units::counted;
use ranklens_model::{Event, Evidence, Job, What, name_ranks};

use super::events::{IN_ROW, said};
use super::words::{agreeing, capitalised, name};
use super::{advice, summaries};

const COLLECT_ALL: &str = "Give ranklens the files of every host, with the job's standard error.";
const SEPARATE_FILES: &str = "Give each process a log of its own with NCCL_DEBUG_FILE=nccl.%h.%p.log.";
const RUN: &str = "Start the next run with `ranklens run -- COMMAND`, which keeps better evidence and names the rank while the job hangs.";
const LOG_MORE: &str = "Or set NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,BOOTSTRAP,ENV,COLL NCCL_DEBUG_FILE=nccl.%h.%p.log and, with \
                        PyTorch, TORCH_FR_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1.";

/// A record at the file and line where a person finds it.
pub(super) fn located(job: &Job, evidence: &Evidence) -> Evidence {
    let mut evidence = evidence.clone();
    job.origins.restore(&mut evidence);
    evidence
}

/// The summary and the next steps of a verdict without a finding.
pub(super) fn without_finding(verdict: &Verdict<'_>) -> (String, Vec<String>) {
    let job = verdict.job;
    let more = match job.unseen_ranks().next() {
        Some(_) => COLLECT_ALL.to_owned(),
        None if advice::is_on_gloo(job) => RUN.to_owned(),
        None => format!("{RUN} {LOG_MORE}"),
    };
    let (summary, step) = match verdict.outcome {
        Outcome::Fault => ("", ""),
        Outcome::Well(index) => return (summaries::summary(verdict, &verdict.hypotheses[index].0), Vec::new()),
        Outcome::CallsMatch(calls) => {
            let ranks = counted(job.world_size.map_or(job.processes.len(), |size| size as usize), "rank");
            let what = if calls == 0 {
                format!("{ranks} started")
            } else {
                format!("the {} of {ranks} all match", counted(calls, "call"))
            };
            return (format!("No fault found: {what}, and none reports an error."), Vec::new());
        }
        Outcome::Unexplained(index) => {
            let one = &verdict.hypotheses[index].0;
            let step = match one.detail {
                FaultDetail::Ended { .. } => {
                    "If it was interrupted because it hung, take `ranklens snapshot` first next time.".to_owned()
                }
                FaultDetail::Unexplained(Event { what: What::LostPeer(Some(host)), .. }) => {
                    format!("Give ranklens the standard error of the ranks on {host}, and its `dmesg -T`.")
                }
                _ => more,
            };
            return (summaries::summary(verdict, one), vec![step]);
        }
        Outcome::Failed => ("The job failed or was ended, but nothing here shows why.", &*more),
        Outcome::Doubtful => (
            "The lines of a log cannot be restored for sure, so nobody is named.",
            "Give ranklens the file as the job wrote it.",
        ),
        Outcome::Garbled => ("Too many records are damaged to compare the ranks' calls.", SEPARATE_FILES),
        Outcome::Starting => (
            "The logs end during start-up and show no error. A rank may never have come, or the logs are cut short.",
            COLLECT_ALL,
        ),
        Outcome::Cut => (
            "The output ends while the job makes progress, and shows no fault. It may still run, or the log is cut short.",
            "If it is running and seems to hang, `ranklens snapshot` on its hosts shows where.",
        ),
        Outcome::Blank => ("Nothing here shows a failure, nor that the job worked.", &*more),
        Outcome::LooseEnds => (
            "Some calls are unfinished or unmatched, but the records are too partial to blame anyone.",
            if job.damaged_records > 0 { SEPARATE_FILES } else { &*more },
        ),
        Outcome::Partial => ("Nothing is wrong with what is here, but it is not the whole job.", COLLECT_ALL),
    };
    (summary.to_owned(), vec![step.to_owned()])
}

pub(super) fn note(job: &Job, note: &Note<'_>) -> String {
    let place = |event: &Event| located(job, &event.evidence);
    match note {
        Note::Survived(count, event) => format!("{} did not stop the job, such as the one at {}.", counted(*count, "warning"), place(event)),
        Note::Unrelated(event) => format!("The kernel's line at {} is from another time or host.", place(event)),
        Note::UnseenRanks => format!("The input holds nothing of {}.", name_ranks(job.unseen_ranks())),
        Note::Quiet(who) => format!(
            "Nothing shows what {} {} doing. The cause may be there, or the records may be missing.",
            name(job, who),
            agreeing(who, "was", "were")
        ),
        Note::NoCalls => "No calls are logged, so a hang would not show. Add COLL to NCCL_DEBUG_SUBSYS, or keep Flight Recorder dumps.".to_owned(),
        Note::CutShort(who) => format!("The records of {} end early, but the others went on, so they were cut off.", name(job, who)),
        Note::MostStopped(who) => format!(
            "{} stopped short of the others. That is most of the job, so its records were probably cut off or written at different moments.",
            capitalised(&name(job, who))
        ),
        Note::InUnrecordedCall(who) => {
            format!("{} stopped too, probably in a send or receive, which this back end does not record.", capitalised(&name(job, who)))
        }
        Note::DeadEnd(process, event) => format!(
            "The waits lead to {}, which itself {}. Its dump does not record that call, so either it left out a collective or its peer never answered.",
            job.processes[*process].name(),
            said(event, false, IN_ROW)
        ),
    }
}
