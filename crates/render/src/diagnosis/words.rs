//! Names of ranks, hosts, calls and durations inside sentences.

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_diagnose::Who;
use ranklens_diagnose::fault_detail::CallName;
use ranklens_model::units::counted;
use ranklens_model::{CommunicatorId, Job, Rank, SECOND, name_ranks};

pub(super) fn ranks_of(job: &Job, all: &[Who]) -> Vec<Rank> {
    let mut ranks: Vec<Rank> = all.iter().filter_map(|who| who.rank(job)).collect();
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}

/// `ranks 0-3`, else `process 4100 on node01`.
pub(super) fn name(job: &Job, all: &[Who]) -> String {
    match all.iter().map(|who| who.rank(job)).collect::<Option<Vec<Rank>>>() {
        _ if all.is_empty() => "a process".to_owned(),
        Some(ranks) => name_ranks(ranks),
        None => job.name_processes(all.iter().filter_map(|who| who.process())),
    }
}

/// Names participants with their place, where they have one: `rank 5 (node02, GPU 1)`.
pub(super) fn introduce(job: &Job, all: &[Who]) -> String {
    let hosts: BTreeSet<_> = all.iter().map(|who| who.rank(job).and(who.host(job))).collect();
    let host = if hosts.len() == 1 { hosts.first().cloned().flatten().map(|host| host.to_string()) } else { None };
    let device = if let [Who::Process(only)] = all { job.processes[*only].device } else { None };
    let place: Vec<String> = host.into_iter().chain(device.map(|device| format!("GPU {device}"))).collect();
    if place.is_empty() { name(job, all) } else { format!("{} ({})", name(job, all), place.join(", ")) }
}

/// `node01`, `node01 and node02`, or `12 hosts`.
pub(super) fn name_hosts(hosts: &[Arc<str>]) -> String {
    match hosts {
        [only] => only.to_string(),
        [first, second] => format!("{first} and {second}"),
        _ => format!("{} hosts", hosts.len()),
    }
}

pub(super) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// The word for one participant, or the one for several.
pub(super) fn agreeing<'a, T>(all: &[T], one: &'a str, several: &'a str) -> &'a str {
    if all.len() > 1 { several } else { one }
}

/// `all_reduce #12 on default_pg`. A call of several `groups` names their kind.
pub(super) fn name_call(job: &Job, call: &CallName, groups: usize) -> String {
    let number = call.number.map(|number| format!(" #{number}")).unwrap_or_default();
    let place = call.communicator.map(|id| format!(" on {}", name_groups(job, id, groups))).unwrap_or_default();
    format!("{}{number}{place}", call.op)
}

pub(super) fn name_groups(job: &Job, first: CommunicatorId, groups: usize) -> String {
    let communicator = &job.communicators[first];
    match (&communicator.description, communicator.size) {
        _ if groups <= 1 => job.label(communicator),
        (Some(description), _) => description.to_string(),
        (None, Some(size)) => format!("{} of {}", counted(groups, communicator.noun()), counted(size as usize, "rank")),
        (None, None) => counted(groups, communicator.noun()),
    }
}

/// `27 s`, `10 min` or `1 h 58 min`.
pub(super) fn duration(nanoseconds: i64) -> String {
    match (nanoseconds + SECOND / 2) / SECOND {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// The first `longest` characters of an error's words, without a closing full stop.
pub(super) fn quote(words: &str, longest: usize) -> String {
    let words = words.trim_end_matches(['.', ' ', ':']);
    match words.char_indices().nth(longest) {
        Some((end, _)) => format!(
            "{}...",
            words[..end]
                .rsplit_once(' ')
                .filter(|(start, _)| start.len() > end / 2)
                .map_or(&words[..end], |(start, _)| start)
        ),
        None => words.to_owned(),
    }
}
