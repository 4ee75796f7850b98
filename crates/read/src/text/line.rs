//! One message of a log: who wrote it, and the event that it becomes.

use std::hash::BuildHasher;

use ranklens_model::{Event, Reporter, Severity, Subject, Time, What};
use rustc_hash::FxBuildHasher;

use super::events::Cursor;
use super::prefix::Prefix;
use super::traceback;
use crate::words::{number_after, position_after};

/// Ray prints this in place of the like messages of other ranks.
const ABRIDGED: &str = "x across cluster]";

/// One message, without its prefixes.
pub(super) struct Line<'a> {
    pub(super) prefix: &'a Prefix,
    pub(super) text: &'a str,
    pub(super) cursor: &'a Cursor,
}

/// Whose a traceback is, and what it means for them.
#[derive(Clone)]
pub(super) struct Heading {
    pub(super) subject: Subject,
    pub(super) is_own: bool,
    /// `None` where the traceback's own shape must tell.
    pub(super) severity: Option<Severity>,
    /// A logger gives a time only to a traceback's first line.
    pub(super) time: Option<Time>,
}

impl Line<'_> {
    pub(super) fn writer(&self) -> Subject {
        let mut names = self.prefix.first_line.clone().or(&self.prefix.names);
        // PyTorch's process groups open their messages with `[Rank 3]` or `[PG 1 Rank 3]`.
        let tag = self
            .text
            .trim_start()
            .trim_start_matches("what():  ")
            .strip_prefix('[')
            .and_then(|text| text.split_once(']'));
        names.position = tag.and_then(|(tag, _)| position_after(tag, "Rank "));
        Subject { names, ..Subject::default() }
    }

    /// PyTorch tags a traceback with the rank only when its exception is not caught, or when a logger prints it.
    pub(super) fn heading(&self) -> Heading {
        let is_tagged =
            self.prefix.names.rank.is_some() && !self.prefix.is_logged && self.text.starts_with(traceback::OPENING);
        let severity = is_tagged.then_some(Severity::Fatal);
        Heading { subject: self.writer(), is_own: true, severity, time: self.prefix.time }
    }

    pub(super) fn event(
        &self,
        subject: Subject,
        is_subject: bool,
        producer: &'static str,
        what: What,
        severity: Severity,
        start: usize,
    ) -> Event {
        let reporter = Reporter {
            producer,
            id: FxBuildHasher.hash_one(&self.prefix.names),
            thread: self.prefix.thread,
            is_subject,
        };
        let (when, evidence) = (self.cursor.when(self.prefix.time), self.cursor.evidence(self.text, start));
        let mut event = Event::new(subject, reporter, when, what, severity, evidence);
        if self.text.ends_with(ABRIDGED) {
            event.is_abridged = true;
            event.repeats += number_after::<u32>(self.text, "[repeated ").unwrap_or(0).min(1 << 20).saturating_sub(1);
        }
        event
    }
}
