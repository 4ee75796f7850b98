//! Attempts in NCCL's logs. Processes that share a communicator ran together, and two that had one pid or GPU did not.

use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use ranklens_model::{Handle, Identity, Process, Source};
use rustc_hash::{FxHashMap, FxHashSet};

/// Something that only one process of an attempt can have.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Resource {
    Pid(Option<Arc<str>>, u32),
    Gpu(Option<Arc<str>>, u64),
    /// A position in the largest communicator, where communicators have no ids.
    Position(u32),
    /// A device's index. Each process may see its GPU as number 0, so this counts only once an attempt is full.
    Device(Option<Arc<str>>, Option<u32>),
}

/// Processes that are known, or taken, to have run together.
#[derive(Default)]
struct ProcessSet {
    processes: Vec<usize>,
    resources: FxHashSet<Resource>,
    tasks: FxHashSet<u32>,
    largest: usize,
    /// Whether a communicator with an id ties several ranks together.
    is_tied: bool,
}

impl ProcessSet {
    fn admits(&self, other: &Self) -> bool {
        let is_full = self.largest > 0 && self.processes.len() >= self.largest;
        let clashes = |resource: &Resource| {
            self.resources.contains(resource) && (is_full || !matches!(resource, Resource::Device(..)))
        };
        // The communicators of a job connect all its ranks, unless a launcher's numbers show that there is more to it.
        let are_numbered_apart =
            !self.tasks.is_empty() && !other.tasks.is_empty() && self.tasks.is_disjoint(&other.tasks);
        !other.resources.iter().any(clashes) && (!(self.is_tied && other.is_tied) || are_numbered_apart)
    }

    fn absorb(&mut self, other: Self) {
        self.processes.extend(other.processes);
        self.resources.extend(other.resources);
        self.tasks.extend(other.tasks);
        self.largest = self.largest.max(other.largest);
        self.is_tied |= other.is_tied;
    }
}

fn handles(process: &Process) -> &[Handle] {
    process.track(Source::Log).map_or(&[], |track| &track.handles)
}

pub(super) fn separate(processes: Vec<Process>) -> Vec<Vec<Process>> {
    let mut together = ties(&processes);
    // That is the usual case, and comparing the resources of 100,000 ranks would take a tenth of the time.
    if !processes.is_empty() && (1..processes.len()).all(|index| together.find_mut(index) == together.find_mut(0)) {
        return vec![processes];
    }
    let mut attempts: Vec<ProcessSet> = Vec::new();
    let mut latest_in_file: FxHashMap<Arc<str>, usize> = FxHashMap::default();
    for set in tied_sets(&processes, together) {
        // A file is written in order, so what starts later in it cannot belong to an earlier attempt.
        let file = processes[set.processes[0]].first_record.as_ref().map(|record| record.file.clone());
        let earliest = file.as_ref().and_then(|file| latest_in_file.get(file)).copied().unwrap_or(0);
        let index = (earliest..attempts.len()).find(|&index| attempts[index].admits(&set)).unwrap_or(attempts.len());
        attempts.resize_with(attempts.len().max(index + 1), ProcessSet::default);
        attempts[index].absorb(set);
        latest_in_file.extend(file.map(|file| (file, index)));
    }
    let mut slots: Vec<Option<Process>> = processes.into_iter().map(Some).collect();
    attempts.iter().map(|attempt| attempt.processes.iter().filter_map(|&index| slots[index].take()).collect()).collect()
}

/// Which processes the ids of communicators tie together.
fn ties(processes: &[Process]) -> UnionFind<usize> {
    let mut together = UnionFind::new(processes.len());
    let (mut uses, mut first_users) = (FxHashMap::default(), FxHashMap::default());
    for (index, process) in processes.iter().enumerate() {
        for handle in handles(process) {
            let Identity::Id(id) = handle.identity else { continue };
            // With `NCCL_COMM_ID` set, every run has the same id.
            let nth: &mut usize = uses.entry((id, handle.size, handle.position)).or_default();
            together.union(*first_users.entry((id, handle.size, *nth)).or_insert(index), index);
            if !handle.ready {
                // Ranks that disagree about the size still tried to start together.
                together.union(*first_users.entry((id, None, *nth)).or_insert(index), index);
            }
            *nth += 1;
        }
        // The ranks of one process stand side by side, with the same first record.
        if index > 0
            && process.first_record == processes[index - 1].first_record
            && process.pid == processes[index - 1].pid
        {
            together.union(index - 1, index);
        }
    }
    together
}

/// In the order of their first records.
fn tied_sets(processes: &[Process], mut together: UnionFind<usize>) -> Vec<ProcessSet> {
    let largest = processes.iter().flat_map(handles).filter_map(|handle| handle.size).max();
    let (mut sets, mut by_root) = (Vec::<ProcessSet>::new(), FxHashMap::default());
    for (index, process) in processes.iter().enumerate() {
        let place = *by_root.entry(together.find_mut(index)).or_insert(sets.len());
        sets.resize_with(sets.len().max(place + 1), ProcessSet::default);
        sets[place].absorb(alone(index, process, largest));
    }
    sets
}

fn alone(index: usize, process: &Process, largest_of_all: Option<u32>) -> ProcessSet {
    let handles = handles(process);
    let is_tied = handles.iter().any(|handle| matches!(handle.identity, Identity::Id(_)) && handle.size > Some(1));
    // Without Init records, the largest communicator in sight may be one of many of its size.
    let is_largest = |handle: &&Handle| handle.size == largest_of_all && handle.bus_id.is_some();
    let in_largest = if is_tied || process.task.is_some() { None } else { handles.iter().find(is_largest) };
    let resources = [
        process.pid.map(|pid| Resource::Pid(process.host.clone(), pid)),
        handles.iter().find_map(|handle| handle.bus_id).map(|bus_id| Resource::Gpu(process.host.clone(), bus_id)),
        in_largest.and_then(|handle| handle.position).map(|position| Resource::Position(position.0)),
        Some(Resource::Device(process.host.clone(), process.device)),
    ];
    ProcessSet {
        processes: vec![index],
        resources: resources.into_iter().flatten().collect(),
        tasks: process.task.into_iter().collect(),
        largest: handles.iter().filter_map(|handle| handle.size).max().unwrap_or(0) as usize,
        is_tied,
    }
}
