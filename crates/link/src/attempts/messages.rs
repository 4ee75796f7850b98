//! Which attempt each message belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;

use ranklens_model::{Process, Rank, Sign, Symptom};
use rustc_hash::{FxHashMap, FxHashSet};

/// The messages of each attempt, the earliest first. There are at least as many as `logs` has attempts, if any at all.
pub(super) fn separate(symptoms: Vec<Symptom>, logs: &[Vec<Process>]) -> Vec<Vec<Symptom>> {
    let mut starts: FxHashMap<&Arc<str>, BTreeMap<Option<u64>, usize>> = FxHashMap::default();
    let mut by_pid: FxHashMap<u32, Option<usize>> = FxHashMap::default();
    for (attempt, process) in
        logs.iter().enumerate().flat_map(|(attempt, all)| all.iter().map(move |process| (attempt, process)))
    {
        if let Some(record) = &process.first_record {
            starts.entry(&record.file).or_default().insert(record.line, attempt);
        }
        if let Some(pid) = process.pid {
            by_pid
                .entry(pid)
                .and_modify(|known| *known = known.filter(|known| *known == attempt))
                .or_insert(Some(attempt));
        }
    }
    let mut attempts: Vec<Vec<Symptom>> = vec![Vec::new(); logs.len()];
    // The rest is keyed by the run that its path names, and then by how many restarts follow it in its file.
    let mut loose: BTreeMap<_, Vec<Symptom>> = BTreeMap::new();
    for file in symptoms.chunk_by(|left, right| left.evidence.file == right.evidence.file) {
        if let Some(starts) = starts.get(&file[0].evidence.file) {
            for symptom in file {
                let latest = starts.range(..=symptom.evidence.line).next_back().or(starts.first_key_value());
                attempts[latest.map_or(0, |(_, attempt)| *attempt)].push(symptom.clone());
            }
            continue;
        }
        for (age, part) in cut_at_restarts(file).into_iter().rev().enumerate() {
            let known = part.iter().find_map(|symptom| *by_pid.get(&symptom.speaker.pid?)?);
            match known {
                Some(attempt) => attempts[attempt].extend_from_slice(part),
                None => loose
                    .entry((run_of(&file[0].evidence.file), std::cmp::Reverse(age)))
                    .or_default()
                    .extend_from_slice(part),
            }
        }
    }
    line_up(attempts, loose.into_iter().map(|((run, age), part)| (run.is_none() && age.0 == 0, part)).collect())
}

/// Adds `loose` from the last attempt backwards. A part marked as current names no run, and joins the last attempt.
fn line_up(mut attempts: Vec<Vec<Symptom>>, loose: Vec<(bool, Vec<Symptom>)>) -> Vec<Vec<Symptom>> {
    let (current, mut ordered): (Vec<_>, Vec<_>) = loose.into_iter().partition(|(is_current, _)| *is_current);
    let names_runs = ordered.iter().any(|(_, part)| run_of(&part[0].evidence.file).is_some());
    for part in current {
        match ordered.last_mut().filter(|_| names_runs) {
            Some((_, last)) => last.extend(part.1),
            None => ordered.push(part),
        }
    }
    attempts.splice(..0, vec![Vec::new(); ordered.len().saturating_sub(attempts.len())]);
    for (attempt, (_, part)) in attempts.iter_mut().rev().zip(ordered.into_iter().rev()) {
        attempt.extend(part);
    }
    attempts
}

/// Slurm's job number and torchrun's attempt, where a path such as `slurm-7.out` or `attempt_1/0/stderr.log` has them.
fn run_of(path: &str) -> Option<(u64, u64)> {
    let number = |key| path.rsplit_once(key)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok();
    let (job, attempt) = (number("slurm-"), number("attempt_"));
    job.or(attempt).map(|_| (job.unwrap_or(0), attempt.unwrap_or(0)))
}

fn is_launcher_s(symptom: &Symptom) -> bool {
    matches!(
        symptom.sign,
        Sign::Exited(_) | Sign::Terminated | Sign::Restart | Sign::Cancelled | Sign::TimeLimit | Sign::NodeFailed
    )
}

/// What tells one fatal message of a rank from another. A process dies only once, though it may say so several times.
fn fatal_mark(symptom: &Symptom) -> Option<(Rank, Option<u64>)> {
    let mark = match &symptom.sign {
        Sign::TimedOut(Some(call)) => call.waited_ms,
        Sign::Exited(_) => return None,
        _ => symptom.traceback.as_ref().filter(|traceback| traceback.uncaught).and(symptom.evidence.line),
    };
    Some((symptom.speaker.rank?, Some(mark?)))
}

/// Cuts the messages of one file after a launcher's report, if it announces a restart or a rank then dies a second time,
/// and where a launcher that has reported starts anew.
fn cut_at_restarts(file: &[Symptom]) -> Vec<&[Symptom]> {
    let (mut parts, mut start, mut after_report, mut is_restarting) = (Vec::new(), 0, 0, false);
    let mut deaths: FxHashMap<Rank, Vec<(usize, Option<u64>)>> = FxHashMap::default();
    let mut launchers = FxHashSet::default();
    for (index, symptom) in file.iter().enumerate() {
        if matches!(symptom.sign, Sign::Launched(_)) {
            // The launcher of one host may start only after that of another has failed.
            if !launchers.insert(&symptom.speaker) && after_report > start {
                parts.push(&file[start..index]);
                (start, after_report, is_restarting) = (index, index, false);
            }
            continue;
        }
        if is_launcher_s(symptom) {
            after_report = index + 1;
            is_restarting |= symptom.sign == Sign::Restart;
            continue;
        }
        let dies_again = fatal_mark(symptom).is_some_and(|(rank, mark)| {
            let earlier = deaths.entry(rank).or_default();
            let is_repeat = earlier.iter().any(|&(at, other)| at >= start && other == mark);
            earlier.push((index, mark));
            !is_repeat && earlier.iter().any(|(at, _)| (start..after_report).contains(at))
        });
        if is_restarting || dies_again {
            parts.push(&file[start..after_report]);
            (start, is_restarting) = (after_report, false);
        }
    }
    parts.push(&file[start..]);
    parts
}
