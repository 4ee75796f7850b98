//! Keeps the runs and restarts of a job apart. Each source has its own way of showing them.

mod dumps;
mod events;
mod logs;

use ranklens_model::{Event, Process, Source, append};

/// The facts of one attempt.
#[derive(Default)]
pub(crate) struct Attempt {
    pub(crate) processes: Vec<Process>,
    pub(crate) events: Vec<Event>,
    pub(crate) notes: Vec<String>,
}

/// Nothing ties the attempts of two sources together, so they are lined up from the last one backwards.
pub(crate) fn separate(mut logged: Vec<Process>, events: Vec<Event>) -> Vec<Attempt> {
    let rest = logged.extract_if(.., |process| process.track(Source::Log).is_none());
    let (dumped, rest): (Vec<_>, Vec<_>) = rest.partition(|process| process.track(Source::Dump).is_some());
    let mut logs = logs::separate(logged);
    let (dumps, stale) = dumps::separate(dumped);
    let (messages, later) = events::separate(events, &logs);
    logs.resize_with(logs.len() + later, Vec::new);
    let count = logs.len().max(dumps.len()).max(messages.len()).max(usize::from(!rest.is_empty()));
    let mut attempts: Vec<Attempt> = (0..count).map(|_| Attempt::default()).collect();
    for parts in [logs, dumps] {
        for (attempt, processes) in attempts.iter_mut().rev().zip(parts.into_iter().rev()) {
            append(&mut attempt.processes, processes);
        }
    }
    for (attempt, events) in attempts.iter_mut().rev().zip(messages.into_iter().rev()) {
        attempt.events = events;
    }
    if let Some(last) = attempts.last_mut() {
        last.processes.extend(rest);
        last.notes.extend(stale);
    }
    attempts
}
