//! Failures of set-up and of the network that the library's own messages state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ranklens_model::{Job, Sequel, Sign, Source, Symptom};

use super::{host_of, hosts, name_hosts, processes_on, speakers, whereabouts};
use crate::Kind;
use crate::case::Case;
use crate::verdict::{Confidence, Draft, Who, introduce};

/// The status of an InfiniBand work request that got no answer.
const RETRY_EXCEEDED: u32 = 12;

/// The status of one that was dropped because an earlier one failed.
const FLUSHED: u32 = 5;

/// The kind that a sign stands for, whether the library cannot go on after it, and what it means.
fn signature(sign: &Sign) -> Option<(Kind, bool, &'static str)> {
    Some(match sign {
        Sign::InvalidCommId => (Kind::InvalidCommId, true, "NCCL_COMM_ID is not a usable address"),
        Sign::NoInterface => (Kind::NoInterface, true, "NCCL found no network interface to use"),
        Sign::NoNetwork => (Kind::NoInterface, true, "NCCL found no network to use"),
        Sign::RanksDisagree => {
            (Kind::WorldSizeMismatch, true, "The ranks disagree about their number or about who is who")
        }
        Sign::DuplicateGpu(_) => (Kind::DuplicateGpu, true, "Several ranks use one GPU"),
        Sign::VersionsDiffer => (Kind::VersionMismatch, true, "The ranks run different versions of NCCL"),
        Sign::Driver => (Kind::DriverError, false, "The GPU driver is missing, too old or not ready"),
        Sign::SharedMemory => (Kind::ShmExhausted, false, "Shared memory (/dev/shm) ran out"),
        Sign::MemoryLock => (Kind::MemlockLimit, false, "InfiniBand could not pin memory"),
        Sign::Ipc => (Kind::IpcFailure, false, "GPU memory could not be shared between processes"),
        Sign::Nvls => (Kind::NvlsFailure, false, "NVLink SHARP could not be set up"),
        Sign::IbCompletion { status: Some(RETRY_EXCEEDED), .. } => {
            (Kind::IbRetryExceeded, true, "InfiniBand transfers got no answer")
        }
        Sign::IbCompletion { .. } => (Kind::IbError, true, "An InfiniBand transfer failed"),
        Sign::IbFailure => (Kind::IbError, false, "An InfiniBand call or device failed"),
        Sign::ConnectFailed(_) => (Kind::ConnectFailed, false, "A connection could not be made"),
        _ => return None,
    })
}

/// One draft per kind of failure that the job did not recover from.
pub(crate) fn find(case: &Case<'_>) -> Vec<Draft> {
    let gave_up: BTreeSet<Option<usize>> = case
        .symptoms(|sign| matches!(sign, Sign::ErrorTrail { .. }))
        .filter(|trail| trail.sequel != Sequel::Success)
        .map(|trail| trail.process)
        .collect();
    let mut kinds: BTreeMap<Kind, Vec<&Symptom>> = BTreeMap::new();
    for symptom in &case.job.symptoms {
        let Some((kind, is_fatal, _)) = signature(&symptom.sign) else { continue };
        let counts = match symptom.sequel {
            Sequel::Success => false,
            Sequel::Calls => is_fatal || case.has_failed,
            // Devices report events all the time.
            Sequel::Nothing => symptom.sign != Sign::IbFailure || case.has_failed || gave_up.contains(&symptom.process),
        };
        if counts {
            kinds.entry(kind).or_default().push(symptom);
        }
    }
    let are_all_flushes = |symptoms: &Vec<&Symptom>| {
        symptoms.iter().all(|symptom| matches!(symptom.sign, Sign::IbCompletion { status: Some(FLUSHED), .. }))
    };
    if kinds.len() > 1 && kinds.get(&Kind::IbError).is_some_and(are_all_flushes) {
        kinds.remove(&Kind::IbError);
    }
    let draft = |(kind, symptoms): (Kind, Vec<&Symptom>)| {
        let (_, is_fatal, meaning) = signature(&symptoms[0].sign)?;
        let has_given_up = case.has_failed || symptoms.iter().any(|symptom| gave_up.contains(&symptom.process));
        let confidence = if is_fatal || (has_given_up && symptoms[0].sign != Sign::IbFailure) {
            Confidence::Certain
        } else {
            Confidence::likely_if(has_given_up)
        };
        let is_about_others = matches!(kind, Kind::WorldSizeMismatch | Kind::VersionMismatch | Kind::ConnectFailed);
        let place = whereabouts(case.job, &symptoms);
        let summary =
            format!("{meaning}{}{place}.", if is_about_others && !place.is_empty() { ", as noticed" } else { "" });
        let mut draft = Draft::new(kind, confidence, Vec::new(), summary)
            .with_evidence(symptoms.iter().map(|symptom| &symptom.evidence));
        assign_blame(case, &symptoms, &mut draft);
        let hosts: BTreeSet<Arc<str>> = symptoms.iter().filter_map(|symptom| host_of(case.job, symptom)).collect();
        if draft.culprits.is_empty() && (1..=2).contains(&hosts.len()) {
            draft.advice.get_or_insert_with(|| draft.kind.advice().replace("{host}", &name_hosts(&hosts)));
        }
        Some(draft)
    };
    kinds.into_iter().filter_map(draft).collect()
}

fn assign_blame(case: &Case<'_>, symptoms: &[&Symptom], draft: &mut Draft) {
    match draft.kind {
        Kind::DuplicateGpu => {
            draft.culprits = sharing_a_gpu(case.job, symptoms);
            if draft.culprits.len() > 1 {
                draft.summary =
                    format!("{} do not each have a GPU of their own.", introduce(case.job, &draft.culprits));
            }
        }
        // Whoever notices these is not the one who differs.
        Kind::WorldSizeMismatch => hosts::blame_odd_size(case, draft),
        Kind::VersionMismatch => hosts::blame_odd_version(case, draft),
        Kind::ConnectFailed | Kind::IbRetryExceeded => hosts::blame_connection(case, symptoms, draft),
        _ if matches!(symptoms[0].sign, Sign::IbCompletion { .. }) => hosts::blame_connection(case, symptoms, draft),
        _ => blame_speakers(case, symptoms, draft),
    }
}

/// A failure that every host has is the job's, and blames nobody. One that only some have is theirs.
fn blame_speakers(case: &Case<'_>, symptoms: &[&Symptom], draft: &mut Draft) {
    let hosts: BTreeSet<Arc<str>> = symptoms.iter().filter_map(|symptom| host_of(case.job, symptom)).collect();
    let speakers = speakers(symptoms);
    let is_minority = if hosts.is_empty() {
        speakers.len() * 2 <= case.job.world_size.unwrap_or(0) as usize
    } else {
        hosts.len() < case.hosts.len()
    };
    if is_minority {
        // The others may only have been slower to get there.
        let is_shared = hosts.is_empty() || processes_on(case.job, &hosts).len() == speakers.len();
        draft.confidence = draft.confidence.min(if is_shared { Confidence::Certain } else { Confidence::Possible });
        draft.culprits = speakers;
        if !hosts.is_empty() {
            draft.summary = format!("{} Other hosts than {} do not report it.", draft.summary, name_hosts(&hosts));
        }
        draft.hosts.extend(hosts);
    }
}

/// Those who report it, and the members at the positions that they name.
fn sharing_a_gpu(job: &Job, symptoms: &[&Symptom]) -> Vec<Who> {
    let mut sharing = BTreeSet::new();
    for (symptom, process) in symptoms.iter().filter_map(|symptom| Some((symptom, symptom.process?))) {
        let Sign::DuplicateGpu(positions) = &symptom.sign else { continue };
        let starting = job.processes[process]
            .track(Source::Log)
            .and_then(|track| track.handles.last()?.communicator)
            .map(|index| &job.communicators[index]);
        let is_world = positions.first().zip(job.processes[process].rank).is_some_and(|(own, rank)| own.0 == rank.0);
        let rank_at = |position: &ranklens_model::Position| {
            starting.map_or(is_world.then_some(ranklens_model::Rank(position.0)), |communicator| {
                communicator.roster.rank_at(*position)
            })
        };
        sharing.extend(positions.iter().filter_map(rank_at).map(|rank| Who::of(job, rank)));
        sharing.insert(Who::Process(process));
    }
    sharing.into_iter().collect()
}

/// An error of the library that no signature describes. Healthy jobs pass error codes around too, so it counts only if
/// the program printed it, or if it ended a process's start-up or followed a warning that nothing came after.
pub(crate) fn unexplained(case: &Case<'_>) -> Option<Draft> {
    let job = case.job;
    let speakers_of = |wanted: fn(&Sign) -> bool| {
        case.symptoms(wanted)
            .filter(|symptom| symptom.sequel == Sequel::Nothing)
            .filter_map(|symptom| symptom.process)
            .collect::<BTreeSet<_>>()
    };
    let (warned, excused) = (
        speakers_of(|sign| matches!(sign, Sign::OtherWarning | Sign::StrayConnection)),
        speakers_of(|sign| matches!(sign, Sign::Routine | Sign::PeerGone(_))),
    );
    let is_starting = |process: usize| {
        job.processes[process]
            .track(Source::Log)
            .is_some_and(|track| track.handles.last().is_none_or(|handle| !handle.ready))
    };
    let is_last_word = |symptom: &&Symptom| {
        symptom.sequel == Sequel::Nothing
            && symptom.process.is_some_and(|process| {
                !excused.contains(&process) && (warned.contains(&process) || is_starting(process))
            })
    };
    let trails: Vec<&Symptom> =
        case.symptoms(|sign| matches!(sign, Sign::ErrorTrail { .. })).filter(is_last_word).collect();
    let printed: Vec<&Symptom> = case
        .symptoms(|sign| *sign == Sign::LibraryError)
        .filter(|symptom| !symptom.process.is_some_and(|process| case.is_victim(Who::Process(process))))
        .collect();
    let first = trails.first().or(printed.first())?;
    let warnings = case
        .symptoms(|sign| matches!(sign, Sign::OtherWarning | Sign::StrayConnection))
        .filter(|symptom| symptom.sequel == Sequel::Nothing);
    let (kind, what) = match first.sign {
        Sign::ErrorTrail { is_socket_failure: true } if warned.is_empty() => {
            (Kind::ConnectFailed, "A socket call failed during start-up")
        }
        _ => (Kind::LibraryError, "NCCL returned an error"),
    };
    let why = if warned.is_empty() { "and does not say why" } else { "after the warning below" };
    let summary = format!("{what}{}, {why}.", whereabouts(job, &[&trails[..], &printed[..]].concat()));
    let evidence = warnings
        .take(4)
        .chain(printed.iter().copied().take(4))
        .chain(trails.iter().copied())
        .map(|symptom| &symptom.evidence);
    Some(Draft::new(kind, Confidence::likely_if(!printed.is_empty()), Vec::new(), summary).with_evidence(evidence))
}
