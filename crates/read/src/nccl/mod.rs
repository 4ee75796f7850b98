//! The debug logs of NCCL and RCCL, and the text form of RCCL's recorder.

mod authors;
mod call;
mod calls;
mod digits;
mod event;
mod masks;
mod process;
mod ranks;
pub(crate) mod record;
pub(crate) mod recorder;
mod repeats;

use std::sync::Arc;

use ranklens_model::units::counted;
use ranklens_model::{Class, Evidence, Facts, Failure, Severity, What};

use self::authors::Authors;
use self::event::Event;
use self::process::ProcessLog;
use self::record::{Author, Body, Level, Record};
pub(crate) use self::repeats::CallLine;
use self::repeats::Repeats;
use crate::text::events::Cursor;
use crate::text::prefix;
use crate::{catalogue, file_name};

/// NCCL's records in one file, sorted out by process.
pub(crate) struct Log {
    file: Arc<str>,
    authors: Authors,
    repeats: Repeats,
    /// For each author, the index of its latest process.
    current: Vec<usize>,
    processes: Vec<ProcessLog>,
    last_writer: Option<usize>,
    /// Whether the last record was understood, and so reached its end.
    is_last_whole: bool,
    banner: Option<String>,
    damaged_records: u64,
}

impl Log {
    pub(crate) fn new(file: Arc<str>) -> Self {
        Self {
            file,
            authors: Authors::default(),
            repeats: Repeats::default(),
            current: Vec::new(),
            processes: Vec::new(),
            last_writer: None,
            is_last_whole: false,
            banner: None,
            damaged_records: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn take_call_line(&mut self, line: &CallLine<'_>, cursor: &Cursor) {
        if let Some((process, call)) = self.repeats.recall(line)
            && self.processes[*process].repeat_call(call, line.launches, line.count, cursor.line)
        {
            (self.is_last_whole, self.last_writer) = (true, Some(*process));
        } else {
            self.parse_call_line(line, cursor);
        }
    }

    #[cold]
    fn parse_call_line(&mut self, line: &CallLine<'_>, cursor: &Cursor) {
        record::split(line.text, |record| {
            self.take(&record, cursor);
            if let (Some(author), Body::Call(call), Some(process)) = (&record.author, &record.body, self.last_writer)
                && self.authors.is_settled(author)
                && let Some(call) = self.processes[process].calls.repeatable(call)
            {
                self.repeats.remember(line, process, call);
            }
        });
    }

    pub(crate) fn take(&mut self, record: &Record<'_>, cursor: &Cursor) {
        let line = cursor.line;
        self.is_last_whole = matches!(record.body, Body::Call(_));
        let Some(author) = &record.author else {
            self.damaged_records += 1;
            return;
        };
        match &record.body {
            Body::Call(call) => self.writer(record, author, line, None).take_call(call, author.device, line),
            Body::Damaged => {
                self.damaged_records += 1;
                self.writer(record, author, line, None).calls.note_damage();
            }
            Body::Other(level, message) => {
                self.take_other(record, author, cursor, *level, &String::from_utf8_lossy(message))
            }
        }
    }

    fn take_other(&mut self, record: &Record<'_>, author: &Author<'_>, cursor: &Cursor, level: Level, message: &str) {
        let line = cursor.line;
        let event = match level {
            Level::Info => event::parse_info(message),
            Level::Call | Level::Trace => event::parse_traced(message),
            Level::Warn => None,
        };
        self.is_last_whole = event.is_some();
        let evidence = || Evidence::at_line(&cursor.file, line, &String::from_utf8_lossy(record.text));
        let process = self.writer(record, author, line, event.as_ref());
        let (what, severity) = match event {
            Some(Event::ErrorTrail { is_socket_failure }) => {
                let class = if is_socket_failure { Class::SocketErrorTrail } else { Class::ErrorTrail };
                (What::Failed(Box::new(Failure::new(class, catalogue::own_words(message)))), Severity::Warning)
            }
            Some(event) => return process.take_event(event, author.thread, line, evidence),
            None if level == Level::Warn => catalogue::nccl_warning(&String::from_utf8_lossy(record.text)),
            None => return,
        };
        let time = prefix::split(&String::from_utf8_lossy(record.before)).0.time;
        let text = String::from_utf8_lossy(record.text);
        let evidence = cursor.evidence(&text, text.len().saturating_sub(message.len()));
        process.take_warning(what, severity, cursor.when(time), evidence);
    }

    /// Takes a line that has no prefix: the version banner, or the tail of a call record whose head was lost.
    pub(crate) fn take_unprefixed(&mut self, text: &str) {
        if text.contains("[nranks=") {
            self.damaged_records += 1;
        } else if let Some(version) = event::version(text) {
            self.banner = Some(version.to_owned());
        }
    }

    #[inline(always)]
    fn writer(
        &mut self,
        record: &Record<'_>,
        author: &Author<'_>,
        line: u64,
        event: Option<&Event<'_>>,
    ) -> &mut ProcessLog {
        let greeting = if let Some(Event::Starting(greeting)) = event { Some(greeting) } else { None };
        let index = self.authors.identify(author, || greeting.is_some());
        let is_outlived =
            |&process: &usize| greeting.is_some_and(|greeting| self.processes[process].is_outlived_by(greeting));
        if self.current.get(index).is_none_or(is_outlived) {
            self.add_process(record, author, line, index);
        }
        self.last_writer = Some(self.current[index]);
        &mut self.processes[self.current[index]]
    }

    #[cold]
    fn add_process(&mut self, record: &Record<'_>, author: &Author<'_>, line: u64, index: usize) {
        let before = String::from_utf8_lossy(record.before);
        let names = prefix::split(&before).0.names;
        let task = names.rank.map(|rank| rank.0).or(names.task).or(file_name::log_rank(&self.file).map(|rank| rank.0));
        let first_record = Evidence::at_line(&self.file, line, &String::from_utf8_lossy(record.text));
        if let Some(&outlived) = self.current.get(index) {
            self.processes[outlived].calls.end_repeats();
        }
        self.current.resize(self.current.len().max(index + 1), 0);
        self.current[index] = self.processes.len();
        self.processes.push(ProcessLog::new(index, first_record, task, author.device));
    }

    /// `is_cut` says that the rest of the file is unreadable, and `ends_in_record` that its last line has no end.
    pub(crate) fn finish(self, is_cut: bool, ends_in_record: bool) -> Facts {
        let ends_in_record = ends_in_record && !self.is_last_whole;
        let mut facts = Facts { damaged_records: self.damaged_records, ..Facts::default() };
        facts.processes.reserve(self.processes.len());
        for (index, mut process) in self.processes.into_iter().enumerate() {
            if process.calls.track.gaps.tail {
                facts.notes.push(format!("{}: a process has more calls or communicators than are read.", self.file));
            }
            process.calls.track.gaps.tail |= is_cut || (ends_in_record && self.last_writer == Some(index));
            let author = &self.authors.known[process.author];
            process.finish(
                String::from_utf8_lossy(&author.host).into(),
                author.pid,
                self.banner.as_deref(),
                &mut facts,
            );
        }
        if self.damaged_records > 0 {
            facts.notes.push(format!(
                "{}: {} passed over.",
                self.file,
                counted(self.damaged_records as usize, "damaged record")
            ));
        } else if ends_in_record {
            facts.notes.push(format!("{}: ends in the middle of a line, so later records may be lost.", self.file));
        }
        facts
    }
}
