//! Events, and their way into `events.jsonl` and to the user's command.

use std::io::{self, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::folder::Folder;
use crate::job::helper;
use crate::look;
use crate::notice::say;
use crate::verdict::Verdict;

/// How long the next event waits for the command of the one before. That command is then left to run.
pub(super) const COMMAND_TIME: Duration = Duration::from_secs(30);
const MOST_QUEUED: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "EventKind"))]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// Ranks have waited far longer than usual. A checkpoint looks the same.
    Waiting,
    /// The late rank is stopped, dead, idle, or in a call that cannot match.
    Hang,
    /// The job advances again.
    Resumed,
    /// One rank keeps arriving last.
    SlowRank,
    /// The command has ended on this node.
    Ended,
}

/// A line of `events.jsonl`.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct EventLine<'a, Diagnosis> {
    /// In Unix seconds.
    time: f64,
    event: Kind,
    /// The ranks that the others wait for, or that are slow; for `ended`, those to blame.
    ranks: &'a [u32],
    /// The event in a sentence.
    message: &'a str,
    /// Where the event was written.
    host: &'a str,
    /// Of `ended`: this node's, as a shell reports it.
    exit_status: Option<i32>,
    /// As `diagnose --json` prints it.
    diagnosis: Option<&'a Diagnosis>,
}

#[derive(Debug)]
pub(super) struct Event {
    pub(super) kind: Kind,
    pub(super) ranks: Vec<u32>,
    pub(super) message: String,
    pub(super) verdict: Option<Verdict>,
    pub(super) exit_status: Option<i32>,
}

impl Event {
    pub(super) fn new(kind: Kind, ranks: Vec<u32>, message: String) -> Self {
        Self { kind, ranks, message, verdict: None, exit_status: None }
    }
}

pub(super) struct Journal {
    command: Option<(SyncSender<String>, JoinHandle<()>)>,
}

impl Journal {
    pub(super) fn new(command: Option<String>) -> Self {
        let start = |command: String| {
            let (queue, lines) = mpsc::sync_channel::<String>(MOST_QUEUED);
            let serve = move || {
                for error in lines.into_iter().filter_map(|line| hand_over(&command, line).err()) {
                    say(&format!("the command of --on-event failed: {error}."));
                }
            };
            Some((queue, thread::Builder::new().name("on-event".into()).spawn(serve).ok()?))
        };
        Self { command: command.and_then(start) }
    }

    pub(super) fn write(&self, folder: &Folder, event: &Event) {
        let line = EventLine {
            time: look::unix_time(),
            event: event.kind,
            ranks: &event.ranks,
            message: &event.message,
            host: &look::host(),
            exit_status: event.exit_status,
            diagnosis: event.verdict.as_ref().map(|verdict| &verdict.json),
        };
        let line = format!("{}\n", serde_json::json!(line));
        // The command comes first, as a pager matters most when the folder is in trouble.
        if self.command.as_ref().is_some_and(|(queue, _)| queue.try_send(line.clone()).is_err()) {
            say("the command of --on-event is too far behind, so it misses an event.");
        }
        folder.tolerate(folder.append_event(&line));
    }

    /// The thread that ends when the command has had every event.
    pub(super) fn close(self) -> Option<JoinHandle<()>> {
        self.command.map(|(_, thread)| thread)
    }
}

fn hand_over(command: &str, line: String) -> io::Result<()> {
    // Standard output belongs to the job.
    let mut child = helper("/bin/sh").args(["-c", command]).stdin(Stdio::piped()).stdout(io::stderr()).spawn()?;
    let (input, (done, outcome)) = (child.stdin.take(), mpsc::channel());
    thread::Builder::new().spawn(move || {
        // A command need not read its input.
        let _ = input.map(|mut input| input.write_all(line.as_bytes()));
        let _ = done.send(child.wait());
    })?;
    let began = Instant::now();
    match outcome.recv_timeout(COMMAND_TIME) {
        Ok(Ok(status)) if !status.success() => Err(io::Error::other(status.to_string())),
        Ok(_) => Ok(()),
        Err(_) => Err(io::Error::other(format!("it still runs after {} s", began.elapsed().as_secs()))),
    }
}
