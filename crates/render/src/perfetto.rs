//! The Chrome trace format, which Perfetto opens.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::file::{self, WriteError};

/// Writes a trace, whole or not at all.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut Trace<'_>) -> io::Result<()>) -> Result<(), WriteError> {
    file::write(path, |out| {
        // The writer's name keeps a timeline that lies beside a job's traces from being read as one of them.
        out.write_all(br#"{"displayTimeUnit":"ns","otherData":{"writer":"ranklens"},"traceEvents":["#)?;
        fill(&mut Trace { out, separator: "\n" })?;
        out.write_all(b"\n]}\n")
    })
}

/// A trace that is being written. Processes are counted from 0, and shown in that order.
pub(crate) struct Trace<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

/// A line of the timeline, on which slices may nest but not otherwise overlap.
#[derive(Clone, Copy)]
pub(crate) struct Thread {
    pub(crate) process: usize,
    pub(crate) index: usize,
}

impl Trace<'_> {
    pub(crate) fn name_process(&mut self, process: usize, name: &str) -> io::Result<()> {
        self.event(&json!({"ph": "M", "name": "process_name", "pid": process + 1, "args": {"name": name}}))
    }

    pub(crate) fn name_thread(&mut self, thread: Thread, name: &str) -> io::Result<()> {
        let (pid, tid) = (thread.process + 1, thread.index);
        self.event(&json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}))
    }

    /// Times are in microseconds.
    pub(crate) fn slice(
        &mut self,
        thread: Thread,
        name: &str,
        start: f64,
        length: f64,
        arguments: Value,
    ) -> io::Result<()> {
        let (pid, tid) = (thread.process + 1, thread.index);
        self.event(
            &json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length, "args": arguments}),
        )
    }

    fn event(&mut self, event: &Value) -> io::Result<()> {
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }
}
