//! Attempts among Flight Recorder dumps. A dump is overwritten in place, so one that was not stays from an earlier run.

use std::cmp::Reverse;

use ranklens_model::{Identity, Process, Rank, Source, State, Track, name_ranks};
use rustc_hash::FxHashMap;

/// No job waits this long for a rank without timing out, and no two clocks of a cluster differ by this much.
const LONGEST_SILENCE_NS: i64 = 3 * 3600 * 1_000_000_000;

/// The dumps of one attempt.
#[derive(Default)]
struct Run {
    processes: Vec<Process>,
    /// The time of its earliest entry.
    began: Option<i64>,
    /// When each rank's dump begins.
    ranks: FxHashMap<Rank, i64>,
    reached: FxHashMap<Identity, Reached>,
}

/// The highest numbers of a group's collectives.
#[derive(Clone, Copy, Default)]
struct Reached {
    issued: u32,
    /// Of a call that cannot finish before all members have entered it.
    finished: u32,
}

fn period(process: &Process) -> Option<(i64, i64)> {
    let times = &process.track(Source::Dump)?.times;
    Some((times.first()?.start, times.last()?.start)).filter(|(first, _)| *first > 0)
}

fn reached(track: &Track) -> impl Iterator<Item = (Identity, Reached)> {
    let mut all = vec![Reached::default(); track.handles.len()];
    for (index, call) in
        track.calls.iter().enumerate().filter(|(index, _)| !track.signature(*index).op.is_point_to_point())
    {
        let reached = &mut all[usize::from(call.handle)];
        // Whatever its state, a call that is followed by another of its group was not the one that failed.
        let finished = if call.state == State::Completed {
            call.number
        } else if call.state == State::Retired {
            reached.issued
        } else {
            0
        };
        reached.finished = reached.finished.max(if track.signature(index).op.needs_everyone() { finished } else { 0 });
        reached.issued = call.number;
    }
    let named = track.handles.iter().map(|handle| handle.identity.clone()).zip(all);
    named.filter(|(identity, reached)| matches!(identity, Identity::Named(_)) && reached.issued > 0)
}

impl Run {
    /// A dump is from another run if it ended before this one's began and, as clocks may differ, cannot be in step with them.
    fn admits(&self, process: &Process) -> bool {
        let (Some((_, ended)), Some(began), Some(track)) = (period(process), self.began, process.track(Source::Dump))
        else {
            return true;
        };
        if let Some(&own) = process.rank.and_then(|rank| self.ranks.get(&rank)) {
            return ended >= own.min(began);
        }
        let is_out_of_step = |(group, own): (Identity, Reached)| {
            self.reached.get(&group).is_some_and(|others| own.issued < others.finished || own.finished > others.issued)
        };
        ended >= began || (began - ended < LONGEST_SILENCE_NS && !reached(track).any(is_out_of_step))
    }

    fn take_in(&mut self, process: Process) {
        if let Some(((first, _), track)) = period(&process).zip(process.track(Source::Dump)) {
            self.began = Some(self.began.map_or(first, |began| began.min(first)));
            self.ranks.extend(process.rank.map(|rank| (rank, first)));
            for (group, own) in reached(track) {
                let all = self.reached.entry(group).or_default();
                *all = Reached { issued: all.issued.max(own.issued), finished: all.finished.max(own.finished) };
            }
        }
        self.processes.push(process);
    }
}

/// The dumps of each attempt, the earliest first, and a note on ranks whose only dump is from an earlier one.
pub(super) fn separate(mut processes: Vec<Process>) -> (Vec<Vec<Process>>, Option<String>) {
    processes.sort_by_key(|process| Reverse(period(process).map(|(_, ended)| ended)));
    let mut runs: Vec<Run> = Vec::new();
    for process in processes {
        let index = runs.iter().position(|run| run.admits(&process)).unwrap_or(runs.len());
        runs.resize_with(runs.len().max(index + 1), Run::default);
        runs[index].take_in(process);
    }
    let earlier = runs.iter().skip(1).flat_map(|run| run.ranks.keys().copied());
    let stale: Vec<Rank> = earlier.filter(|rank| !runs[0].ranks.contains_key(rank)).collect();
    let note =
        (!stale.is_empty()).then(|| format!("The only dump of {} is left from an earlier attempt.", name_ranks(stale)));
    (runs.into_iter().rev().map(|run| run.processes).collect(), note)
}
