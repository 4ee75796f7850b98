//! Which process each message is from.

use ranklens_model::{Job, Position, Process, Rank, Sign, Speaker, Symptom};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most processes that one host is taken to have.
const MOST_LOCAL_RANKS: u32 = 256;

/// Fills in the rank of each speaker from whatever else it gives away.
pub(crate) fn complete(symptoms: &mut [Symptom], processes: &[Process], notes: &mut Vec<String>) {
    let speakers = || symptoms.iter().map(|symptom| &symptom.speaker);
    let pairs = speakers()
        .map(|speaker| (speaker.task, speaker.rank))
        .chain(processes.iter().map(|process| (process.task, process.rank)));
    // Under torchrun or DeepSpeed, a task of `srun` is a whole host.
    let has_inner_launcher = symptoms.iter().any(|symptom| {
        symptom.speaker.local_rank.is_some()
            || matches!(symptom.sign, Sign::Launched(_))
            || (symptom.sign == Sign::Terminated && symptom.speaker.pid.is_some())
    });
    let tasks_are_ranks = !has_inner_launcher
        && pairs.into_iter().all(|(task, rank)| task.zip(rank).is_none_or(|(task, rank)| task == rank.0));
    let mut by_pid: FxHashMap<u32, Vec<_>> = FxHashMap::default();
    let named =
        speakers().map(|speaker| (speaker.pid, &speaker.host, speaker.rank)).filter(|(_, _, rank)| rank.is_some());
    for (pid, host, rank) in named.chain(processes.iter().map(|process| (process.pid, &process.host, process.rank))) {
        let known = pid.map(|pid| by_pid.entry(pid).or_default());
        if let Some(known) = known.filter(|known| !known.contains(&(host.clone(), rank))) {
            known.push((host.clone(), rank));
        }
    }
    let hosts: FxHashSet<_> = processes.iter().filter_map(|process| process.host.clone()).collect();
    let last_rank =
        speakers().filter_map(|speaker| speaker.rank).chain(processes.iter().filter_map(|process| process.rank)).max();
    let last_local = speakers().filter_map(|speaker| speaker.local_rank).max();
    let starts_at_zero = processes.iter().any(|process| process.rank == Some(Rank(0)));
    let is_one_task = speakers().all(|speaker| speaker.task.unwrap_or(0) == 0);
    let is_one_host = (hosts.len() == 1 && starts_at_zero)
        || (hosts.is_empty() && is_one_task && last_rank.is_some() && last_rank.map(|rank| rank.0) <= last_local);
    for symptom in symptoms.iter_mut().filter(|symptom| symptom.speaker.rank.is_none()) {
        let speaker = &symptom.speaker;
        let namesakes = speaker.pid.and_then(|pid| by_pid.get(&pid)).map_or(&[][..], Vec::as_slice);
        let mut fitting = namesakes
            .iter()
            .filter(|(host, _)| speaker.host.is_none() || host.is_none() || *host == speaker.host)
            .map(|(_, rank)| *rank);
        let by_pid = fitting.next().filter(|first| fitting.all(|rank| rank == *first)).flatten();
        let by_number = speaker.task.filter(|_| tasks_are_ranks).or(speaker.local_rank.filter(|_| is_one_host));
        symptom.speaker.rank = by_pid.or(by_number.map(Rank));
    }
    take_positions_for_ranks(symptoms, notes);
}

/// The position that a message gives for its own speaker.
fn own_position(sign: &Sign) -> Option<Position> {
    match sign {
        Sign::TimedOut(call) => call.as_ref()?.position,
        Sign::CallsDiffer(calls) => calls.first()?.position,
        Sign::Progress { group, .. } => group.position,
        _ => None,
    }
}

/// Old releases tag messages only with `[Rank r]`, a position. It is the rank where a single group is in evidence.
fn take_positions_for_ranks(symptoms: &mut [Symptom], notes: &mut Vec<String>) {
    let mut waits = FxHashMap::default();
    let is_one_group = symptoms.iter().all(|symptom| {
        let position = own_position(&symptom.sign);
        let is_unique = match &symptom.sign {
            Sign::TimedOut(Some(call)) => {
                *waits.entry((position, call.number)).or_insert(call.waited_ms) == call.waited_ms
            }
            Sign::Progress { group, .. } => group.local_id.is_none_or(|id| id == 0),
            _ => true,
        };
        is_unique && position.zip(symptom.speaker.rank).is_none_or(|(position, rank)| position.0 == rank.0)
    });
    let mut was_assumed = false;
    for symptom in symptoms.iter_mut().filter(|symptom| is_one_group && symptom.speaker.rank.is_none()) {
        symptom.speaker.rank = own_position(&symptom.sign).map(|position| Rank(position.0));
        was_assumed |= symptom.speaker.rank.is_some();
    }
    if was_assumed {
        notes.push(
            "Messages give only positions in a group. They are taken for ranks, as only one group is in evidence."
                .to_owned(),
        );
    }
}

/// A process for each rank that speaks, and for the ranks that a local rank shows to share its host.
pub(crate) fn processes(symptoms: &[Symptom]) -> Vec<Process> {
    let mut seen = FxHashSet::default();
    let speakers = symptoms
        .iter()
        .map(|symptom| &symptom.speaker)
        .filter(|speaker| speaker.rank.is_some() && seen.insert(*speaker));
    let (mut named, mut neighbours) = (Vec::new(), Vec::new());
    for Speaker { rank, local_rank, host, pid, .. } in speakers {
        named.push(Process { rank: *rank, host: host.clone(), pid: *pid, ..Process::default() });
        if let (Some(rank), Some(local_rank @ ..MOST_LOCAL_RANKS), Some(_)) = (rank, local_rank, host) {
            let earlier = rank.0.saturating_sub(*local_rank)..rank.0;
            neighbours.extend(earlier.map(|rank| Process {
                rank: Some(Rank(rank)),
                host: host.clone(),
                ..Process::default()
            }));
        }
    }
    named.extend(neighbours);
    named
}

/// Points each message at its process.
pub(crate) fn attach(symptoms: &mut [Symptom], job: &Job) {
    let by_name: FxHashMap<_, usize> = job
        .processes
        .iter()
        .enumerate()
        .rev()
        .filter_map(|(index, process)| Some(((process.host.clone()?, process.pid?), index)))
        .collect();
    for symptom in symptoms {
        let by_name = || by_name.get(&symptom.speaker.host.clone().zip(symptom.speaker.pid)?).copied();
        symptom.process = symptom.speaker.rank.and_then(|rank| job.process_of(rank)).or_else(by_name);
    }
}

/// PyTorch quotes the library's last warning without its source file, and only that tells a failure of NVLS from any
/// other error of a GPU. So a quotation takes the sign of its original.
pub(crate) fn follow_quotations(symptoms: &mut [Symptom]) {
    let originals: Vec<String> = symptoms
        .iter()
        .filter(|symptom| symptom.sign == Sign::Nvls)
        .take(8)
        .map(|symptom| symptom.evidence.text.clone())
        .collect();
    for symptom in symptoms.iter_mut().filter(|symptom| symptom.traceback.is_none()) {
        if originals.iter().any(|text| text.ends_with(&symptom.evidence.text)) {
            symptom.sign = Sign::Nvls;
        }
    }
}

/// The number of ranks that the launchers say they started, if they agree.
pub(crate) fn launched_world_size(symptoms: &[Symptom]) -> Option<u32> {
    let mut sizes =
        symptoms.iter().filter_map(|symptom| if let Sign::Launched(size) = symptom.sign { size } else { None });
    sizes.next().filter(|first| sizes.all(|size| size == *first))
}

/// A launcher names each of its processes as it ends them, the silent ones too.
pub(crate) fn least_world_size(symptoms: &[Symptom]) -> Option<u32> {
    let ended = symptoms.iter().filter(|symptom| matches!(symptom.sign, Sign::Terminated | Sign::Exited(_)));
    let pids: FxHashSet<u32> = ended.filter_map(|symptom| symptom.speaker.pid).collect();
    // Several failures with pids may be several attempts on one host.
    let failures = symptoms.iter().filter(|symptom| {
        matches!(symptom.sign, Sign::Exited(_)) && symptom.speaker.host.is_none() && symptom.speaker.pid.is_some()
    });
    (!pids.is_empty() && failures.count() <= 1).then_some(pids.len() as u32)
}
