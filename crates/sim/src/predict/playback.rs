//! Plays the ranks' scripts against the clock.
//!
//! A task starts when all of its ranks have issued it. Those that run at one time and are joined by shared links form
//! a *crowd*, and advance at the speeds that they have in the engine together, until one of them is left alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::contention::Contention;
use super::workload::Workload;
use crate::error::Error;
use crate::time::{END_OF_TIME, Picoseconds};

/// When everything happened.
pub(super) struct Played {
    pub(super) end: Picoseconds,
    /// The start and the end of each task.
    pub(super) spans: Vec<(Picoseconds, Picoseconds)>,
    /// For each task, the time from being issued to its start, summed over its ranks.
    pub(super) waits: Vec<Picoseconds>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A task ends, unless its speed has changed since.
    End(u32),
    /// A rank has worked through the gap before its next line.
    Resume(u32),
}

struct Running {
    /// The time that it would still take alone, as of `since`.
    left: f64,
    since: Picoseconds,
    speed: f64,
    end: Picoseconds,
    crowd: Option<u64>,
    /// The latest search for a crowd that came by.
    visit: u64,
}

struct Playback<'a, 'b> {
    workload: &'a Workload,
    contention: &'a mut Contention<'b>,
    now: Picoseconds,
    events: BinaryHeap<Reverse<(Picoseconds, Event)>>,
    /// Each rank's next line, and whether it has worked through the gap before it.
    cursors: Vec<(usize, bool)>,
    /// For each task, how many prerequisites are missing, and whether it is done.
    progress: Vec<(u32, bool)>,
    /// The ranks that wait for each task that is not done.
    waiters: FxHashMap<u32, Vec<u32>>,
    starting: Vec<u32>,
    running: FxHashMap<u32, Running>,
    /// The running tasks on each link, and the latest search that came by.
    users: Vec<(Vec<u32>, u64)>,
    crowds: FxHashMap<u64, Vec<u32>>,
    searches: u64,
    played: Played,
    /// For each task, how often it has been issued.
    issued: Vec<u32>,
}

pub(super) fn play(workload: &Workload, contention: &mut Contention<'_>, links: usize) -> Result<Played, Error> {
    let (tasks, ranks) = (workload.tasks.len(), workload.scripts.len() as u32);
    let mut playback = Playback {
        workload,
        contention,
        now: 0,
        events: (0..ranks).map(|rank| Reverse((0, Event::Resume(rank)))).collect(),
        cursors: vec![(0, false); ranks as usize],
        progress: workload.tasks.iter().map(|task| (task.prerequisites, false)).collect(),
        waiters: FxHashMap::default(),
        starting: Vec::new(),
        running: FxHashMap::default(),
        users: vec![(Vec::new(), 0); links],
        crowds: FxHashMap::default(),
        searches: 0,
        played: Played { end: 0, spans: vec![(0, 0); tasks], waits: vec![0; tasks] },
        issued: vec![0; tasks],
    };
    while let Some(Reverse((time, event))) = playback.events.pop() {
        playback.now = time;
        match event {
            Event::Resume(rank) => playback.resume(rank),
            Event::End(task) => playback.end(task),
        }
        // What starts at one moment is looked at together.
        if playback.events.peek().is_none_or(|next| next.0.0 > time) {
            playback.start_all()?;
        }
    }
    match playback.progress.iter().position(|(_, is_done)| !is_done) {
        Some(stuck) => Err(Error::Program(format!("the ranks wait for each other at operation {}", stuck + 1))),
        None if playback.played.end >= END_OF_TIME => Err(Error::too_long()),
        None => Ok(playback.played),
    }
}

impl Playback<'_, '_> {
    fn resume(&mut self, rank: u32) {
        let script = &self.workload.scripts[rank as usize];
        loop {
            let (next, has_worked) = &mut self.cursors[rank as usize];
            let Some(line) = script.lines.get(*next) else {
                self.played.end = self.played.end.max(self.now.saturating_add(script.tail));
                return;
            };
            if line.gap > 0 && !*has_worked {
                *has_worked = true;
                return self.events.push(Reverse((self.now.saturating_add(line.gap), Event::Resume(rank))));
            }
            (*next, *has_worked) = (*next + 1, false);
            if !line.is_wait {
                self.count_waiting(line.task);
                self.issued[line.task as usize] += 1;
                self.satisfy(line.task);
            } else if !self.progress[line.task as usize].1 {
                return self.waiters.entry(line.task).or_default().push(rank);
            }
        }
    }

    /// Adds the waiting of those who have issued a task, up to now. Until it starts, its start is how far that goes.
    fn count_waiting(&mut self, task: u32) {
        let (task, Played { spans, waits, .. }) = (task as usize, &mut self.played);
        waits[task] = waits[task].saturating_add((self.now - spans[task].0).saturating_mul(self.issued[task].into()));
        spans[task].0 = self.now;
    }

    fn satisfy(&mut self, task: u32) {
        let (missing, _) = &mut self.progress[task as usize];
        *missing -= 1;
        if *missing == 0 {
            self.starting.push(task);
        }
    }

    fn kind(&self, task: u32) -> u32 {
        self.workload.tasks[task as usize].kind
    }

    fn start_all(&mut self) -> Result<(), Error> {
        let starting = std::mem::take(&mut self.starting);
        for &task in &starting {
            self.count_waiting(task);
            let solo = &self.contention.solos[self.kind(task) as usize];
            solo.links.iter().for_each(|(link, _)| self.users[*link as usize].0.push(task));
            let running =
                Running { left: solo.time as f64, since: self.now, speed: 1.0, end: 0, crowd: None, visit: 0 };
            self.running.insert(task, running);
        }
        let first_search = self.searches + 1;
        for task in starting {
            if self.running[&task].visit < first_search {
                let crowd = self.crowd_around(task);
                self.set_speeds(crowd)?;
            }
        }
        Ok(())
    }

    /// The running tasks that are joined to `task` by shared links, in the order of their kinds.
    fn crowd_around(&mut self, task: u32) -> Vec<u32> {
        self.searches += 1;
        let (mut crowd, mut pending) = (Vec::new(), vec![task]);
        while let Some(task) = pending.pop() {
            let kind = self.kind(task);
            let Some(running) = self.running.get_mut(&task).filter(|running| running.visit != self.searches) else {
                continue;
            };
            running.visit = self.searches;
            crowd.push(task);
            for (link, _) in &self.contention.solos[kind as usize].links {
                let (users, visit) = &mut self.users[*link as usize];
                if users.len() > 1 && std::mem::replace(visit, self.searches) != self.searches {
                    pending.extend(users.iter());
                }
            }
        }
        crowd.sort_unstable_by_key(|task| (self.kind(*task), *task));
        crowd
    }

    fn set_speeds(&mut self, crowd: Vec<u32>) -> Result<(), Error> {
        if let [alone] = crowd[..] {
            self.set_speed(alone, 1.0, None);
            return Ok(());
        }
        crowd.iter().for_each(|task| self.leave_crowd(*task));
        let kinds: Vec<u32> = crowd.iter().map(|task| self.kind(*task)).collect();
        for (task, speed) in crowd.iter().zip(self.contention.speeds(&kinds)?.to_vec()) {
            self.set_speed(*task, speed, Some(self.searches));
        }
        self.crowds.insert(self.searches, crowd);
        Ok(())
    }

    fn set_speed(&mut self, task: u32, speed: f64, crowd: Option<u64>) {
        let Some(running) = self.running.get_mut(&task) else { return };
        running.left = (running.left - (self.now - running.since) as f64 * running.speed).max(0.0);
        (running.since, running.speed, running.crowd) = (self.now, speed, crowd);
        running.end = self.now.saturating_add((running.left / speed).round() as u64);
        self.events.push(Reverse((running.end, Event::End(task))));
    }

    fn leave_crowd(&mut self, task: u32) {
        let Some(id) = self.running.get_mut(&task).and_then(|running| running.crowd.take()) else { return };
        let crowd = self.crowds.entry(id).or_default();
        crowd.retain(|other| *other != task);
        if let [last] = crowd[..] {
            self.crowds.remove(&id);
            self.set_speed(last, 1.0, None);
        }
    }

    fn end(&mut self, task: u32) {
        if self.running.get(&task).is_none_or(|running| running.end != self.now) {
            return;
        }
        self.leave_crowd(task);
        self.running.remove(&task);
        for (link, _) in &self.contention.solos[self.kind(task) as usize].links {
            self.users[*link as usize].0.retain(|other| *other != task);
        }
        self.progress[task as usize].1 = true;
        self.played.spans[task as usize].1 = self.now;
        self.workload.tasks[task as usize].successor.into_iter().for_each(|next| self.satisfy(next));
        self.waiters.remove(&task).into_iter().flatten().for_each(|rank| self.resume(rank));
    }
}
