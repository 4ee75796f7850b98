//! Which process each event is about.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use ranklens_model::{Coordinates, End, Event, Job, Names, Process, ProcessId, Rank, Scope, Source, Stage};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most processes that one host is taken to have.
const MOST_LOCAL_RANKS: u32 = 256;

/// A table that forgets a key once it is given two values.
struct Unique<K, V>(FxHashMap<K, Option<V>>);

impl<K: Hash + Eq, V: Copy + PartialEq> Unique<K, V> {
    fn new(pairs: impl Iterator<Item = (K, V)>) -> Self {
        let mut table = FxHashMap::default();
        for (key, value) in pairs {
            let known = table.entry(key).or_insert(Some(value));
            known.take_if(|known| *known != value);
        }
        Self(table)
    }

    fn get(&self, key: &K) -> Option<V> {
        *self.0.get(key)?
    }
}

fn all_names<'a>(events: &'a [Event]) -> std::iter::Map<std::slice::Iter<'a, Event>, fn(&'a Event) -> &'a Names> {
    events.iter().map(|event| &event.subject.names)
}

/// Gives a rank to each subject that lacks one and for which `find` has one. Returns whether there was any.
fn fill(events: &mut [Event], is_assumed: bool, find: impl Fn(&Event) -> Option<Rank>) -> bool {
    let mut has_filled = false;
    for event in events.iter_mut().filter(|event| event.subject.names.rank.is_none()) {
        if let Some(rank) = find(event).filter(|rank| rank.0 < Rank::LIMIT) {
            (event.subject.names.rank, event.subject.is_rank_assumed, has_filled) = (Some(rank), is_assumed, true);
        }
    }
    has_filled
}

/// Fills in the rank of each subject from whatever else it gives away, the surest means first.
pub(crate) fn complete(events: &mut [Event], processes: &[Process], notes: &mut Vec<String>) {
    by_pid(events, processes);
    by_coordinates(events);
    by_task(events, processes);
    if by_position(events) {
        notes.push(
            "Messages give only positions in a group. They are taken for ranks, as only one group is in evidence."
                .to_owned(),
        );
    }
    by_first_rank_of_host(events);
    by_local_rank(events, processes);
    by_pid(events, processes);
}

/// A launcher may call a host by its address, and NCCL by its name.
fn is_alias(host: &str) -> bool {
    host == "localhost" || host.parse::<std::net::Ipv4Addr>().is_ok()
}

fn by_pid(events: &mut [Event], processes: &[Process]) {
    if all_names(events).all(|names| names.pid.is_none() || names.rank.is_some()) {
        return;
    }
    let named = all_names(events).map(|names| (&names.host, names.pid, names.rank));
    let known: Vec<(Option<Arc<str>>, u32, Rank)> = (named
        .chain(processes.iter().map(|all| (&all.host, all.pid, all.rank))))
    .filter_map(|(host, pid, rank)| Some((host.clone().filter(|host| !is_alias(host)), pid?, rank?)))
    .collect();
    let on_host = Unique::new(known.iter().map(|(host, pid, rank)| ((host.clone(), *pid), *rank)));
    let anywhere = Unique::new(known.iter().map(|(_, pid, rank)| (*pid, *rank)));
    // Pids repeat from pod to pod, but not under one launcher.
    let key = |event: &Event| Some((event.when.stream, event.reporter.id, event.subject.names.pid?));
    let by_writer = Unique::new(events.iter().filter_map(|event| key(event).zip(event.subject.names.rank)));
    fill(events, false, |event| {
        let (host, pid) = (event.subject.names.host.clone().filter(|host| !is_alias(host)), event.subject.names.pid?);
        let by_name =
            if host.is_some() { on_host.get(&(host, pid)).or(on_host.get(&(None, pid))) } else { anywhere.get(&pid) };
        by_name.or_else(|| by_writer.get(&key(event)?))
    });
}

/// An inference server numbers its workers with the tensor-parallel dimension fastest.
fn by_coordinates(events: &mut [Event]) {
    let places: FxHashSet<Coordinates> = all_names(events).filter_map(|names| names.coordinates).collect();
    let size = |along: fn(&Coordinates) -> u16| places.iter().map(along).max().map_or(1, |last| u32::from(last) + 1);
    let (pp, tp) = (size(|place| place.pp), size(|place| place.tp));
    // Where one of them subdivides the other, a worker's DP is at most its TP.
    let divides = places.iter().all(|place| place.dp_may_divide_tp && place.dp <= place.tp);
    let is_one_axis = places.iter().all(|place| place.pp == 0 && (divides || place.dp == 0));
    fill(events, !is_one_axis, |event| {
        let place = event.subject.names.coordinates?;
        let replica = if divides { 0 } else { u32::from(place.dp) };
        let stage = replica.checked_mul(pp)?.checked_add(place.pp.into())?;
        stage.checked_mul(tp)?.checked_add(place.tp.into()).map(Rank)
    });
}

fn by_task(events: &mut [Event], processes: &[Process]) {
    // Under torchrun or DeepSpeed, a task of `srun` is a whole host.
    let has_inner_launcher = events.iter().any(|event| {
        event.subject.names.local_rank.is_some()
            || event.start().is_some_and(|start| start.stage == Stage::Launch)
            || (event.end() == Some(End::CleanUp) && event.subject.names.pid.is_some())
    });
    let pairs = || {
        all_names(events).map(|names| (names.task, names.rank)).chain(processes.iter().map(|all| (all.task, all.rank)))
    };
    // So may be the only task.
    let has_several = pairs().any(|(task, _)| task > Some(0));
    if has_several
        && !has_inner_launcher
        && pairs().all(|(task, rank)| task.zip(rank).is_none_or(|(task, rank)| task == rank.0))
    {
        fill(events, false, |event| event.subject.names.task.map(Rank));
    }
}

/// Old releases tag messages only with `[Rank r]`, a position. It is the rank where a single group is in evidence.
fn by_position(events: &mut [Event]) -> bool {
    let position = |event: &Event| {
        let quoted = event
            .wait()
            .and_then(|wait| wait.call.as_ref())
            .or(event.failure().and_then(|failure| failure.calls.first()));
        quoted.and_then(|call| call.position).or(event.subject.names.position)
    };
    let mut waits = FxHashMap::default();
    let is_one_group = events.iter().all(|event| {
        let is_unique = event.wait().is_none_or(|wait| match (&wait.call, &wait.counters) {
            (Some(call), _) => *waits.entry((call.position, call.number)).or_insert(wait.lasted) == wait.lasted,
            (_, Some(counters)) => counters.local_id.is_none_or(|id| id == 0),
            (None, None) => true,
        });
        is_unique && position(event).zip(event.subject.names.rank).is_none_or(|(position, rank)| position.0 == rank.0)
    });
    is_one_group && fill(events, true, |event| position(event).map(|position| Rank(position.0)))
}

/// Where a file or a task shows the start of one later host's ranks, its local ranks count from the first of those.
fn by_first_rank_of_host(events: &mut [Event]) {
    let output = |event: &Event| (event.when.stream, event.subject.names.task);
    let mut started: FxHashMap<_, BTreeSet<u32>> = FxHashMap::default();
    for event in events.iter().filter(|event| event.start().is_some_and(|start| start.stage == Stage::Process)) {
        started.entry(output(event)).or_default().extend(event.subject.names.rank.map(|rank| rank.0));
    }
    fill(events, true, |event| {
        let (ranks, local_rank) = (started.get(&output(event))?, event.subject.names.local_rank?);
        let (first, count) = (*ranks.first()?, ranks.len() as u32);
        // Hosts have equally many ranks, so any other run of numbers lacks some.
        let is_whole_host = first > 0 && first % count == 0 && ranks.last() == Some(&(first + count - 1));
        (is_whole_host && local_rank < count).then_some(Rank(first + local_rank))
    });
}

/// A local rank is the rank where nothing shows a second host. So is a GPU's index, where several are in use.
fn by_local_rank(events: &mut [Event], processes: &[Process]) {
    let key = |names: &Names| Some((names.task, names.host.clone(), names.local_rank?));
    let paired = Unique::new(all_names(events).filter_map(|names| key(names).zip(names.rank)));
    let names = all_names(events);
    let hosts: FxHashSet<_> =
        (names.clone().map(|names| &names.host).chain(processes.iter().map(|process| &process.host)))
            .filter_map(|host| host.as_deref().filter(|host| !is_alias(host)))
            .collect();
    let ranks = names.clone().filter_map(|names| names.rank).chain(processes.iter().filter_map(|process| process.rank));
    let last_local = names.clone().filter_map(|names| names.local_rank).max();
    let is_first_host =
        ranks.clone().min().is_none_or(|first| first.0 == 0) || ranks.clone().max().map(|last| last.0) <= last_local;
    let launches = events.iter().filter(|event| event.start().is_some_and(|start| start.stage == Stage::Launch));
    let is_one_host = hosts.len() <= 1
        && is_first_host
        && launches.count() <= 1
        && names.clone().all(|names| {
            names.task.unwrap_or(0) == 0 && names.rank.zip(names.local_rank).is_none_or(|(rank, local)| rank.0 == local)
        });
    // One process can drive several GPUs, and each process may see its own as number 0.
    let size = stated_world_size(events).max(least_world_size(events)).max(ranks.max().map(|last| last.0 + 1));
    let devices_are_ranks = names.clone().any(|names| names.device > Some(0))
        && names.clone().all(|names| {
            names.device.is_none_or(|device| Some(device) < size && names.rank.is_none_or(|rank| rank.0 == device))
        });
    fill(events, false, |event| paired.get(&key(&event.subject.names)?).filter(|_| event.subject.names.task.is_some()));
    if is_one_host {
        fill(events, true, |event| {
            let is_own_gpu = devices_are_ranks && event.reporter.is_subject;
            event.subject.names.local_rank.or(event.subject.names.device.filter(|_| is_own_gpu)).map(Rank)
        });
    }
}

/// A process for each rank that is named, for the ranks that a local rank shows to share its host, and for each stack
/// that has only a pid.
pub(crate) fn processes(events: &[Event], known: &[Process]) -> Vec<Process> {
    // A bare rank adds nothing to a process that is known, and a large job has a message of each.
    let mut seen: FxHashSet<_> = known.iter().map(|process| (process.rank, None, None, None)).collect();
    let subjects = events.iter().filter(|event| {
        let Names { rank, host, pid, local_rank, .. } = &event.subject.names;
        let is_known = rank.is_some() || (pid.is_some() && event.sighting().is_some() && event.stack.is_some());
        is_known && event.subject.scope != Scope::Host && seen.insert((*rank, host.as_deref(), *pid, *local_rank))
    });
    let (mut named, mut neighbours) = (Vec::new(), Vec::new());
    for Names { rank, local_rank, host, pid, .. } in subjects.map(|event| &event.subject.names) {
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
    named.sort_by_key(|process| process.host.as_deref().is_none_or(is_alias));
    named.extend(neighbours);
    named
}

/// Points each event at its process.
pub(crate) fn attach(events: &mut [Event], job: &Job) {
    let is_unranked = |event: &&Event| event.subject.names.rank.is_none();
    let wanted = |has: fn(&Names) -> bool| {
        job.each_process().take(if events.iter().filter(is_unranked).any(|event| has(&event.subject.names)) {
            usize::MAX
        } else {
            0
        })
    };
    let by_name: FxHashMap<_, ProcessId> = wanted(|names| names.pid.is_some())
        .filter_map(|(id, process)| Some(((process.host.clone(), process.pid?), id)))
        .collect();
    let gpus = wanted(|names| names.bus_id.is_some()).filter_map(|(id, process)| {
        Some((id, &process.host, process.track(Source::Log)?.handles.iter().find_map(|handle| handle.bus_id)?))
    });
    let by_gpu = Unique::new(gpus.flat_map(|(id, host, bus_id)| [((host.clone(), bus_id), id), ((None, bus_id), id)]));
    for event in events {
        let Names { rank, host, pid, bus_id, .. } = &event.subject.names;
        event.subject.process = (rank.and_then(|rank| job.process_of(rank)))
            .or_else(|| by_name.get(&(host.clone(), (*pid)?)).copied())
            .or_else(|| by_gpu.get(&(host.clone(), (*bus_id)?)));
    }
}

/// The number of ranks that launchers and frameworks state, if they agree.
pub(crate) fn stated_world_size(events: &[Event]) -> Option<u32> {
    let stated = events.iter().filter_map(Event::start).filter(|start| start.stage != Stage::Settings);
    let mut sizes = stated.filter_map(|start| start.world_size);
    sizes.next().filter(|first| sizes.all(|size| size == *first))
}

/// A number of ranks that the job is seen to reach.
pub(crate) fn least_world_size(events: &[Event]) -> Option<u32> {
    // A launcher names each of its processes as it ends them, the silent ones too.
    let ended = events.iter().filter(|event| event.end().is_some() && event.subject.scope == Scope::Process);
    let pids: FxHashSet<u32> =
        ended.filter(|event| !event.reporter.is_subject).filter_map(|event| event.subject.names.pid).collect();
    let printed = events.iter().filter_map(|event| event.start()?.world_size);
    let expected = events.iter().filter_map(|event| Some(event.wait()?.joined?.1));
    printed.chain(expected).chain((!pids.is_empty()).then_some(pids.len() as u32)).max()
}
