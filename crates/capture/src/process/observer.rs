//! Follows one rank over several samples, to tell whether it works and where it is.

use std::collections::HashMap;

use super::procfs::{self, Stat, Table};
use super::stacks::{self, Reader, Stacks};
use super::work::Meter;
use crate::look::{self, Activity};
use crate::policy::{SPINNING_CORES, WORKING_BYTES_PER_S, WORKING_CORES};

/// Loader workers are alike, so a few of their stacks say it all.
const MOST_CHILDREN: usize = 8;

/// Processor time, and input and output, against their thresholds.
#[derive(Clone, Copy)]
struct Usage {
    cpu: Meter,
    bytes: Meter,
}

impl Usage {
    fn new(burst_s: f64) -> Self {
        Self { cpu: Meter::new(WORKING_CORES, burst_s), bytes: Meter::new(WORKING_BYTES_PER_S, burst_s) }
    }

    fn shows_work(&mut self, now: f64, cpu_s: f64, bytes: f64) -> bool {
        self.cpu.shows_work(now, cpu_s) | self.bytes.shows_work(now, bytes)
    }
}

pub(crate) struct Observer {
    pid: i32,
    began: f64,
    own_cpu: Meter,
    /// The input and output of the rank, and all effort of what is below it.
    rest: Usage,
    children: Vec<(Stat, Usage, Activity)>,
    /// The main thread's state at the last two samples, the later one last.
    states: [char; 2],
    computed_at: Option<f64>,
    /// When it last showed any sign of work other than its own processor time.
    worked_at: Option<f64>,
    stacks: Stacks,
    held_gil_before: bool,
    /// Since when the main stack is the same.
    stayed_since: f64,
    has_moved: bool,
    /// Whether that stack waits for other ranks.
    is_in_collective: bool,
}

impl Observer {
    /// Work is what exceeds the usual rates by `burst_s` seconds' worth.
    pub(crate) fn new(pid: i32, now: f64, burst_s: f64) -> Self {
        Self {
            pid,
            began: now,
            own_cpu: Meter::new(WORKING_CORES, burst_s),
            rest: Usage::new(burst_s),
            children: Vec::new(),
            states: ['S'; 2],
            computed_at: None,
            worked_at: None,
            stacks: Stacks::default(),
            held_gil_before: false,
            stayed_since: now,
            has_moved: false,
            is_in_collective: false,
        }
    }

    /// Takes a sample of the kernel's counters. What `shim_thread` does is not the rank's work.
    pub(crate) fn measure(&mut self, now: f64, stat: Stat, table: &Table, shim_thread: Option<i32>) {
        let shim_s = shim_thread.and_then(|thread| Stat::of_thread(self.pid, thread)).map_or(0.0, |shim| shim.cpu_s);
        self.states = [self.states[1], stat.state];
        // On a crowded host a rank may want the processor and hardly get it.
        if self.own_cpu.shows_work(now, stat.cpu_s - shim_s) || self.states == ['R'; 2] {
            self.computed_at = Some(now);
        }
        let known: HashMap<i32, Usage> =
            self.children.drain(..).map(|(child, effort, _)| (child.pid, effort)).collect();
        let (mut cpu_s, mut bytes) = (stat.reaped_cpu_s, procfs::bytes_moved(self.pid));
        for child in table.below(self.pid) {
            let (its_cpu_s, its_bytes) = (child.cpu_s + child.reaped_cpu_s, procfs::bytes_moved(child.pid));
            (cpu_s, bytes) = (cpu_s + its_cpu_s, bytes + its_bytes);
            let mut effort = known.get(&child.pid).copied().unwrap_or(Usage::new(0.0));
            let activity = match effort.shows_work(now, its_cpu_s, its_bytes) {
                _ if child.state == 'T' => Activity::Stopped,
                true => Activity::Working,
                false if known.contains_key(&child.pid) => Activity::Idle,
                false => Activity::Unknown,
            };
            self.children.push((child, effort, activity));
        }
        // Someone at a debugger's prompt is at work too.
        if self.rest.shows_work(now, cpu_s, bytes) || stat.state == 't' || stacks::is_in_debugger(self.stacks.main()) {
            self.worked_at = Some(now);
        }
    }

    /// Takes a sample of the stacks.
    pub(crate) fn see(&mut self, now: f64, stacks: Stacks) {
        if stacks.main() != self.stacks.main() {
            if !self.stacks.main().is_empty() {
                (self.worked_at, self.has_moved) = (Some(now), true);
            }
            self.stayed_since = now;
            self.is_in_collective = stacks::waits_for_peers(self.pid, stacks.main());
        }
        self.held_gil_before = std::mem::replace(&mut self.stacks, stacks).holds_gil;
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.states == ['T'; 2]
    }

    pub(crate) fn is_continued(&self) -> bool {
        self.states[0] == 'T' && self.states[1] != 'T'
    }

    /// Whether the main thread has stayed in one collective for this long.
    pub(crate) fn has_waited(&self, now: f64, seconds: f64) -> bool {
        self.is_in_collective && now - self.stayed_since >= seconds
    }

    /// Whether the main thread is where it may be communicating.
    pub(crate) fn may_communicate(&self) -> bool {
        self.is_in_collective || stacks::is_in_backward(self.stacks.main())
    }

    pub(crate) fn has_moved(&self) -> bool {
        self.has_moved
    }

    /// CUDA spins while it waits, so the processor time of a rank that `waits_on_gpu` is no work.
    fn last_work(&self, waits_on_gpu: bool) -> Option<f64> {
        let computed_at = if waits_on_gpu { None } else { self.computed_at };
        computed_at.into_iter().chain(self.worked_at).reduce(f64::max)
    }

    pub(crate) fn idle_s(&self, now: f64, waits_on_gpu: bool) -> f64 {
        now - self.last_work(waits_on_gpu).unwrap_or(self.began)
    }

    /// The rank is working if it has worked in the last `memory_s` seconds.
    pub(crate) fn describe(&self, now: f64, memory_s: f64, waits_on_gpu: bool) -> look::Process {
        let is_working = self.last_work(waits_on_gpu).is_some_and(|time| now - time <= memory_s);
        let holds_gil = self.stacks.holds_gil && self.held_gil_before;
        let has_stayed = !self.stacks.main().is_empty() && self.worked_at.is_none_or(|time| now - time > memory_s);
        look::Process {
            pid: self.pid,
            activity: match is_working {
                _ if self.is_stopped() => Activity::Stopped,
                true => Activity::Working,
                false => Activity::Idle,
            },
            idle_s: Some((self.idle_s(now, waits_on_gpu) * 10.0).round() / 10.0),
            holds_gil,
            spins: has_stayed && !self.stacks.holds_gil && self.own_cpu.speed > SPINNING_CORES,
            threads: self.stacks.threads.clone(),
            ..look::Process::default()
        }
    }

    /// The processes below the rank, those that are stopped or busy first. Reading their stacks is slow.
    pub(crate) fn children(&self, with_stacks: bool) -> Vec<look::Child> {
        let mut children: Vec<_> = self.children.iter().map(|(stat, _, activity)| (stat.pid, *activity)).collect();
        children.sort_by_key(|(_, activity)| *activity == Activity::Idle);
        let describe = |(pid, activity)| {
            let is_wanted = with_stacks && procfs::is_python(pid);
            let stacks = if is_wanted { Reader::attach(pid).ok().and_then(|mut reader| reader.read()) } else { None };
            look::Child { pid, activity, threads: stacks.unwrap_or_default().threads }
        };
        children.into_iter().take(MOST_CHILDREN).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::look::{Frame, Thread};
    use crate::policy::BURST_S;

    /// Thirty seconds of a made-up process that uses `cores`, with its main thread at the given file and line.
    fn observe(cores: f64, place: impl Fn(u32) -> (&'static str, u32)) -> Observer {
        let (pid, table) = (i32::MAX, Table::read());
        let mut observer = Observer::new(pid, 0.0, BURST_S);
        for second in 0..=30 {
            let (now, (file, line)) = (f64::from(second), place(second));
            let frames = vec![Frame { function: "step".into(), file: file.into(), line }];
            observer.see(now, Stacks { threads: vec![Thread { name: None, main: true, frames }], holds_gil: false });
            let stat = Stat { pid, parent: 1, state: 'S', born: 1, cpu_s: cores * now, reaped_cpu_s: 0.0 };
            observer.measure(now, stat, &table, None);
        }
        observer
    }

    #[test]
    fn spinning_is_work_only_for_a_rank_with_nothing_unfinished() {
        let spinning = observe(1.0, |_| ("train.py", 7));
        let [waiting, evaluating] = [true, false].map(|waits| spinning.describe(30.0, 5.0, waits));
        assert_eq!((waiting.activity, waiting.idle_s, waiting.spins), (Activity::Idle, Some(30.0), true));
        assert_eq!((evaluating.activity, evaluating.idle_s), (Activity::Working, Some(0.0)));
    }

    #[test]
    fn a_stack_that_moves_and_a_debugger_are_work() {
        assert_eq!(observe(0.0, |_| ("train.py", 7)).idle_s(30.0, false), 30.0);
        assert_eq!(observe(0.0, |second| ("train.py", second / 12)).idle_s(30.0, true), 6.0);
        assert_eq!(observe(0.0, |_| ("/lib/python3.12/pdb.py", 7)).idle_s(30.0, false), 0.0);
    }
}
