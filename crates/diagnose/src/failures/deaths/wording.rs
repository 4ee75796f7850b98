//! Puts the deaths of one manner into words, and weighs them.

use std::collections::BTreeSet;

use ranklens_model::units::counted;
use ranklens_model::{Sign, Symptom};

use super::Manner;
use crate::Kind;
use crate::case::Case;
use crate::failures::{host_of, processes_on, speakers, whereabouts};
use crate::verdict::{Confidence, Draft, Party, Role, Who, capitalised, introduce, name};

/// The most characters of an exception that are quoted in a sentence, and in a row of a table.
const LONGEST_IN_SENTENCE: usize = 140;
const LONGEST_IN_ROW: usize = 60;

pub(super) fn draft(case: &Case<'_>, manner: Manner, mut dead: Vec<Who>, symptoms: &[&Symptom]) -> Draft {
    // An exception tells more than the exit that followed it.
    let raised = last_exception(symptoms).filter(|_| manner == Manner::Exit);
    let (job, (first, copies)) = (case.job, raised.unwrap_or((symptoms[0], 1)));
    let hosts: BTreeSet<_> = symptoms.iter().filter_map(|symptom| host_of(job, symptom)).collect();
    if manner == Manner::NodeFailure {
        dead = processes_on(job, &hosts);
    }
    let (kind, did) = match (manner, &first.sign) {
        (Manner::Xid, Sign::Xid { code, .. }) => (Kind::GpuError, format!("had a GPU fault (Xid {code})")),
        (Manner::HostMemory, _) => (Kind::OutOfMemory, "ran out of host memory".to_owned()),
        (Manner::GpuMemory, _) => (Kind::OutOfMemory, "ran out of GPU memory".to_owned()),
        (Manner::Xid | Manner::GpuError | Manner::PeerGpu, _) => (Kind::GpuError, "hit a GPU error".to_owned()),
        (Manner::Kill, _) => (Kind::DeadRank, "died of SIGKILL, which comes from outside".to_owned()),
        (Manner::NodeFailure, _) => (Kind::DeadRank, "went down with a failed host".to_owned()),
        (_, Sign::Exited(status @ ..0)) => (Kind::DeadRank, format!("crashed with signal {}", status.unsigned_abs())),
        (_, Sign::Exited(status)) => (Kind::DeadRank, format!("exited with status {status}")),
        _ if dead.len() < copies => {
            let site = first.traceback.as_ref().and_then(|traceback| traceback.site.as_ref());
            let place = site.map(|site| format!(" at {site}")).unwrap_or_default();
            (Kind::DeadRank, format!("raised \"{}\"{place}", quote(first, LONGEST_IN_SENTENCE)))
        }
        _ => (Kind::DeadRank, "raised an exception".to_owned()),
    };
    // Tracebacks that carry no rank can only be counted, and the launcher reports just the first exit.
    let affected = dead.len().max(copies);
    let is_everyone = affected > 1
        && job.world_size.is_some_and(|size| affected * 2 > size as usize)
        && manner != Manner::NodeFailure;
    let subject = match first.speaker.local_rank {
        _ if is_everyone && copies > dead.len() => counted(copies, "process"),
        _ if is_everyone => capitalised(&name(job, &dead)),
        _ if !dead.is_empty() => introduce(job, &dead),
        Some(local_rank) => format!("Local rank {local_rank}{}", whereabouts(job, symptoms)),
        None => format!("A process{}", whereabouts(job, symptoms)),
    };
    let is_borne_out = case.has_complaints || case.symptoms(|sign| matches!(sign, Sign::Exited(_))).next().is_some();
    // A bug of the program reaches the ranks one after another, and the launcher does not wait for the rest.
    let were_ended_early = manner == Manner::Exception
        && dead.len() > 1
        && !is_everyone
        && !case.has_complaints
        && case.symptoms(|sign| *sign == Sign::Terminated).next().is_some();
    let is_stated = !speakers(symptoms).is_empty() && is_borne_out && manner != Manner::PeerGpu;
    let confidence = match manner {
        Manner::Exit if is_everyone || (dead.is_empty() && is_uncaught(first)) => Confidence::likely_if(is_borne_out),
        Manner::Exit => Confidence::likely_if(case.has_complaints && !dead.is_empty()),
        Manner::Exception if were_ended_early => Confidence::Possible,
        Manner::Xid | Manner::HostMemory if dead.is_empty() && first.speaker.pid.is_some() => Confidence::Possible,
        Manner::Exception if !is_borne_out || !is_uncaught(first) => Confidence::Possible,
        _ if is_stated => Confidence::Certain,
        _ => Confidence::likely_if(case.has_failed || !dead.is_empty() || manner == Manner::HostMemory),
    };
    let mut draft = Draft::new(kind, confidence, dead.clone(), format!("{subject} {did}."))
        .with_evidence([&first].into_iter().chain(symptoms).map(|symptom| &symptom.evidence));
    if let Some(traceback) = first.traceback.as_ref().filter(|_| dead.len() >= copies) {
        let doing = format!("raised {}", quote(first, LONGEST_IN_ROW));
        draft.parties.push(Party::new(
            job,
            if is_everyone { Role::Involved } else { Role::Culprit },
            &dead,
            doing,
            traceback.site.as_ref(),
        ));
    }
    draft.advice = advice(manner, first).map(str::to_owned);
    draft.summary +=
        if were_ended_early { " The launcher ended the others, who might have raised it too." } else { "" };
    if is_everyone {
        draft.culprits.clear();
        draft.summary += " That is most of the job, so no rank is to blame.";
        if first.sign == Sign::Exception {
            (draft.kind, draft.advice) = (Kind::ProgramError, None);
        }
    } else if matches!(manner, Manner::Xid | Manner::NodeFailure | Manner::Kill | Manner::HostMemory) {
        draft.hosts.extend(hosts);
    }
    draft
}

fn advice(manner: Manner, first: &Symptom) -> Option<&'static str> {
    Some(match manner {
        _ if first.sign == Sign::Exception => {
            "Mend what the exception names. It comes from the program or its data, unless it follows one host from run to run."
        }
        Manner::HostMemory => {
            "Ask for more host memory or use fewer data loader workers; `dmesg -T` on {host} shows what was using it."
        }
        Manner::Crash => {
            "Run with PYTHONFAULTHANDLER=1 and `ulimit -c unlimited` to see where it crashed, and check `dmesg -T` on {host}. A bus error often means a full /dev/shm."
        }
        Manner::NodeFailure => "Ask Slurm why with `scontrol show node`, and keep {host} out of the next run.",
        _ => return None,
    })
}

/// The exception that came last, since programs get over earlier ones, and how often it was printed.
fn last_exception<'a>(symptoms: &[&'a Symptom]) -> Option<(&'a Symptom, usize)> {
    let exceptions = || symptoms.iter().copied().filter(|symptom| symptom.sign == Sign::Exception);
    // Helpers such as a loader's workers fail after their rank, and outside the user's code.
    let has_site = |symptom: &&Symptom| symptom.traceback.as_ref().is_some_and(|traceback| traceback.site.is_some());
    let fatal = exceptions().rfind(|symptom| is_uncaught(symptom));
    let last = fatal.or(exceptions().rfind(has_site)).or(exceptions().next_back())?;
    Some((last, exceptions().filter(|symptom| symptom.evidence.text == last.evidence.text).count()))
}

fn is_uncaught(symptom: &Symptom) -> bool {
    symptom.traceback.as_ref().is_some_and(|traceback| traceback.uncaught)
}

fn quote(exception: &Symptom, longest: usize) -> String {
    let text = &exception.evidence.text;
    text.char_indices().nth(longest).map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}
