//! Ranks that ended of something of their own: an exception, a lack of memory, a GPU's error or a signal.

mod wording;

use std::collections::{BTreeMap, BTreeSet};

use ranklens_model::{Job, Sequel, Sign, Source, Symptom};
use rustc_hash::FxHashMap;

use self::wording::draft;
use crate::case::Case;
use crate::verdict::{Confidence, Draft, Who, introduce};

/// Xids that end only the program that caused them, so that they count only with its pid.
const PROGRAM_XIDS: [u32; 3] = [13, 31, 43];

/// Xids that leave a GPU unusable. The others are reported by working GPUs too.
const FATAL_XIDS: [u32; 12] = [48, 62, 64, 74, 79, 94, 95, 109, 119, 120, 140, 154];

const SIGKILL: i32 = -9;

/// The manners of death, the most telling first: of two that one process shows, the first is its cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Manner {
    Xid,
    HostMemory,
    GpuMemory,
    GpuError,
    /// It touched the memory of a GPU that had failed.
    PeerGpu,
    Exception,
    Crash,
    Kill,
    NodeFailure,
    /// It only ended, or failed inside the library, as victims do too.
    Exit,
}

fn manner(case: &Case<'_>, symptom: &Symptom) -> Option<Manner> {
    let traceback = symptom.traceback.as_ref();
    let was_survived = symptom.sequel == Sequel::Success
        || (!case.has_failed && (symptom.sequel == Sequel::Calls || traceback.is_some()));
    let manner = match symptom.sign {
        Sign::Xid { code, .. }
            if FATAL_XIDS.contains(&code) || (PROGRAM_XIDS.contains(&code) && symptom.process.is_some()) =>
        {
            Manner::Xid
        }
        Sign::HostOutOfMemory => Manner::HostMemory,
        Sign::GpuOutOfMemory => Manner::GpuMemory,
        Sign::GpuError => Manner::GpuError,
        Sign::PeerGpuError => Manner::PeerGpu,
        // Launchers and drivers raise exceptions of their own when a rank fails.
        Sign::Exception if symptom.process.is_none() => Manner::Exit,
        Sign::Exception if traceback.is_some_and(|traceback| traceback.library_call.is_some()) => Manner::Exit,
        Sign::Exception if traceback.is_some_and(|traceback| traceback.uncaught) || !case.has_complaints => {
            Manner::Exception
        }
        Sign::Exited(SIGKILL | 137) => Manner::Kill,
        Sign::Exited(-4 | -7 | -8 | -11 | 139) => Manner::Crash,
        Sign::Exited(status) if !matches!(status, 0 | -15 | 143 | -2) => Manner::Exit,
        Sign::NodeFailed => Manner::NodeFailure,
        _ => return None,
    };
    (!was_survived).then_some(manner)
}

/// The deaths that are causes, and those that count only where nothing else explains the failure.
/// `is_troubled` says that the calls show a hang, even if no message does.
pub(crate) fn find(case: &Case<'_>, is_troubled: bool) -> (Vec<Draft>, Vec<Draft>) {
    let mut first_by_process: BTreeMap<Result<usize, Manner>, (Manner, Vec<&Symptom>)> = BTreeMap::new();
    let aftermath = Aftermath::new(case);
    for symptom in &case.job.symptoms {
        let Some(manner) = manner(case, symptom).filter(|manner| !aftermath.holds(case, symptom, *manner)) else {
            continue;
        };
        let process = symptom.process.or_else(|| user_of_gpu(case.job, symptom));
        // A kernel's log reaches back to other jobs.
        let is_kernel_s = manner == Manner::Xid || (manner == Manner::HostMemory && symptom.speaker.pid.is_some());
        let is_foreign_host =
            symptom.speaker.host.as_ref().is_some_and(|host| !case.hosts.is_empty() && !case.hosts.contains(host));
        if is_kernel_s && (is_foreign_host || !(case.has_failed || is_troubled || case.job.processes.is_empty())) {
            continue;
        }
        let (known, symptoms) = first_by_process.entry(process.ok_or(manner)).or_insert((manner, Vec::new()));
        symptoms.insert(if manner < *known { 0 } else { symptoms.len() }, symptom);
        *known = manner.min(*known);
    }
    let mut manners = BTreeMap::<_, (Vec<Who>, Vec<&Symptom>)>::new();
    for (process, (manner, symptoms)) in first_by_process {
        let site = symptoms[0]
            .traceback
            .as_ref()
            .and_then(|traceback| traceback.site.as_ref())
            .filter(|_| manner == Manner::Exception);
        let (dead, all) = manners.entry((manner, site.map(ToString::to_string))).or_default();
        dead.extend(process.ok().map(Who::Process));
        all.extend(symptoms);
    }
    let mut drafts: Vec<(Manner, Draft)> = manners
        .into_iter()
        .map(|((manner, _), (dead, symptoms))| (manner, draft(case, manner, dead, &symptoms)))
        .collect();
    explain_kills(&mut drafts);
    name_the_untagged(case, &mut drafts);
    if drafts.iter().any(|(manner, _)| matches!(manner, Manner::Xid | Manner::GpuError)) {
        drafts.retain(|(manner, _)| *manner != Manner::PeerGpu);
    }
    // A dying process says much that is not tagged with its rank.
    let has_named = drafts.iter().any(|(manner, draft)| *manner != Manner::Exit && !draft.culprits.is_empty());
    let is_echo = |manner: Manner| matches!(manner, Manner::GpuMemory | Manner::GpuError | Manner::Crash);
    drafts.retain(|(manner, draft)| {
        !(has_named && is_echo(*manner) && draft.culprits.is_empty() && draft.parties.is_empty())
    });
    let (weak, strong): (Vec<_>, Vec<_>) = drafts.into_iter().partition(|(manner, _)| *manner == Manner::Exit);
    (strong.into_iter().map(|(_, draft)| draft).collect(), weak.into_iter().map(|(_, draft)| draft).collect())
}

/// A report of a lack of host memory that names no rank, and a kill that names one, are one event.
fn explain_kills(drafts: &mut Vec<(Manner, Draft)>) {
    let find = |wanted| drafts.iter().position(|(manner, _)| *manner == wanted);
    let (Some(memory), Some(kill)) = (find(Manner::HostMemory), find(Manner::Kill)) else { return };
    let (_, kill) = drafts.remove(kill);
    let memory = &mut drafts[memory].1;
    if memory.culprits.is_empty() {
        memory.summary = format!("{} The host had run out of memory.", kill.summary);
        (memory.culprits, memory.parties, memory.confidence) = (kill.culprits, kill.parties, Confidence::Likely);
    }
    memory.evidence.extend(kill.evidence);
}

/// An error that is tagged with no rank is that of the one rank which the launcher saw fail.
fn name_the_untagged(case: &Case<'_>, drafts: &mut [(Manner, Draft)]) {
    let [(Manner::GpuMemory | Manner::GpuError | Manner::Crash, error), (Manner::Exit, exit)] = drafts else { return };
    if error.culprits.is_empty() && error.parties.is_empty() && exit.culprits.len() == 1 {
        error.summary = format!("{} {} was the first to exit.", error.summary, introduce(case.job, &exit.culprits));
        (error.culprits, error.confidence) = (exit.culprits.clone(), Confidence::Likely);
        error.evidence.extend(exit.evidence.iter().cloned());
    }
}

/// What a process suffers once the job is already being ended is no cause.
struct Aftermath<'a> {
    signalled: BTreeSet<u32>,
    /// The first line of each file at which the job is being ended, and the first at which anyone times out.
    ends: FxHashMap<&'a str, [Option<u64>; 2]>,
}

impl<'a> Aftermath<'a> {
    fn new(case: &Case<'a>) -> Self {
        let mut ends: FxHashMap<&str, [Option<u64>; 2]> = FxHashMap::default();
        for symptom in case.symptoms(|sign| matches!(sign, Sign::Cancelled | Sign::TimeLimit | Sign::TimedOut(_))) {
            let first = &mut ends.entry(&symptom.evidence.file).or_default()
                [usize::from(matches!(symptom.sign, Sign::TimedOut(_)))];
            *first = first.or(symptom.evidence.line);
        }
        Self {
            signalled: case
                .symptoms(|sign| *sign == Sign::Terminated)
                .filter_map(|symptom| symptom.speaker.pid)
                .collect(),
            ends,
        }
    }

    fn holds(&self, case: &Case<'_>, symptom: &Symptom, manner: Manner) -> bool {
        let [ended, timed_out] = self
            .ends
            .get(&*symptom.evidence.file)
            .copied()
            .unwrap_or_default()
            .map(|line| line.is_some() && line < symptom.evidence.line);
        let complaint = symptom.process.and_then(|process| case.complaints[process]);
        let is_end = matches!(symptom.sign, Sign::Exited(_));
        // A rank that times out in a collective after an exception had caught it.
        let has_lived_on =
            |complaint: &Symptom| manner == Manner::Exception && matches!(complaint.sign, Sign::TimedOut(Some(_)));
        let has_complained = complaint.is_some_and(|complaint| {
            is_end || complaint.evidence.precedes(&symptom.evidence) || has_lived_on(complaint)
        });
        let was_signalled =
            is_end && symptom.speaker.pid.is_some_and(|pid| self.signalled.contains(&pid)) && manner != Manner::Crash;
        let is_reported_late = matches!(manner, Manner::HostMemory | Manner::NodeFailure | Manner::Xid);
        !is_reported_late
            && (ended || has_complained || was_signalled || (timed_out && (is_end || symptom.process.is_none())))
    }
}

/// The only process whose GPU an Xid is about.
fn user_of_gpu(job: &Job, symptom: &Symptom) -> Option<usize> {
    let Sign::Xid { bus_id: Some(bus_id), .. } = symptom.sign else { return None };
    let mut users = job.processes.iter().enumerate().filter(|(_, process)| {
        let has_gpu = process
            .track(Source::Log)
            .is_some_and(|track| track.handles.iter().any(|handle| handle.bus_id == Some(bus_id)));
        has_gpu && (symptom.speaker.host.is_none() || symptom.speaker.host == process.host)
    });
    users.next().filter(|_| users.next().is_none()).map(|(index, _)| index)
}
