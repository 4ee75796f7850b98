//! The messages of one file: who wrote each line, and what the output between them shows.

use ranklens_model::{Activity, Event, Names, Scope, Severity, Sighting, Subject, What};
use rustc_hash::FxHashMap;

use super::events::{Cursor, Events};
use super::line::Line;
use super::prefix::{self, Prefix};
use super::writer::WriterState;
use crate::catalogue::{self, Match};
use crate::file_name;

#[derive(Default)]
pub(super) struct Messages {
    writers: FxHashMap<Names, WriterState>,
    /// The writer of the last line that had a rank. Only the first line of a C++ message is tagged.
    last_tagged: Option<Names>,
    events: Events,
    /// The last sign of progress, and the last other line with a time, since the last event.
    progress: Option<Event>,
    sign_of_life: Option<Event>,
}

impl Messages {
    pub(super) fn take(&mut self, text: &str, cursor: &mut Cursor) {
        let (outer, _) = prefix::split(text);
        // The messages of several ranks can land on one line, and after any prefix.
        let is_tag =
            |at: &usize| text[at + 5..].trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with("]:");
        let cuts = text.match_indices("[rank").map(|(at, _)| at).filter(is_tag).chain([text.len()]);
        let mut start = 0;
        for end in cuts {
            let (mut own, body) = prefix::split(&text[std::mem::replace(&mut start, end)..end]);
            own.names = Names { rank: own.names.rank, ..outer.names.clone() };
            own.time = if text.starts_with("[rank") { own.time.or(outer.time) } else { outer.time.or(own.time) };
            if !body.trim().is_empty() {
                self.take_line(&Line { prefix: &own, text: body.trim_end(), cursor });
                cursor.pass(own.time, body);
            }
        }
    }

    fn take_line(&mut self, line: &Line<'_>) {
        let names = self.writer(line);
        let mut state = self.writers.remove(&names).unwrap_or_default();
        if state.take(line, &mut self.events) {
            self.note_progress();
        } else {
            self.take_other(line.prefix, line.text, line.cursor);
        }
        if !state.is_idle() {
            self.writers.insert(names, state);
        }
    }

    fn writer(&mut self, line: &Line<'_>) -> Names {
        let names = &line.prefix.names;
        if names.rank.is_some() {
            self.last_tagged = Some(names.clone());
        }
        let goes_on = |tagged: &&Names| {
            let is_reason = line.text.starts_with("nccl") || line.text.starts_with("Last error");
            let has_place = *names == Names { rank: None, ..(*tagged).clone() };
            has_place && self.writers.get(*tagged).is_some_and(|state| state.awaits_reason(is_reason))
        };
        self.last_tagged.as_ref().filter(goes_on).unwrap_or(names).clone()
    }

    /// Takes a line of the program's own output.
    pub(super) fn take_output(&mut self, text: &str, cursor: &mut Cursor) {
        let (prefix, body) = prefix::split(text);
        if let Some(event) = catalogue::opening(body.as_bytes()).and_then(|found| of_job(&prefix, body, cursor, found))
        {
            self.events.push(event);
        }
        self.take_other(&prefix, body, cursor);
        cursor.pass(prefix.time, body);
    }

    fn take_other(&mut self, prefix: &Prefix, text: &str, cursor: &Cursor) {
        // Source text under a lost frame is indented, and speaks of steps and losses too.
        let progress = if text.starts_with("    ") && !text.contains(['|', '%']) {
            None
        } else {
            catalogue::progress(text.as_bytes())
        };
        if let Some(event) = progress.and_then(|found| of_job(prefix, text, cursor, found)) {
            self.progress = Some(event);
        }
        if prefix.time.is_some() {
            let what = What::At(Box::new(Sighting { activity: Activity::Working, ..Sighting::default() }));
            self.sign_of_life =
                Some(Line { prefix, text, cursor }.event(job(), false, "program", what, Severity::Notice, 0));
        }
    }

    /// Keeps the last sign of progress, because another event follows.
    pub(super) fn note_progress(&mut self) {
        if let Some(progress) = self.progress.take() {
            self.events.push(progress);
        }
    }

    /// Adds what only the whole file shows: whose it is.
    pub(super) fn finish(mut self, file: &str) -> Vec<Event> {
        self.note_progress();
        self.writers.values_mut().for_each(|state| state.finish(&mut self.events));
        if let Some(last) = self.sign_of_life.filter(|_| !self.events.is_empty()) {
            self.events.push(last);
        }
        let mut events = self.events.into_vec();
        let is_dump = events.first().is_some_and(|event| event.sighting().is_some() && event.stack.is_some());
        let rank = file_name::log_rank(file).or_else(|| file_name::stack_rank(file).filter(|_| is_dump));
        let mut ranks =
            events.iter().filter(|event| event.reporter.is_subject).filter_map(|event| event.subject.names.rank);
        let owner = Names {
            rank: rank.filter(|owner| ranks.all(|rank| rank == *owner)),
            local_rank: file_name::local_rank(file),
            ..Names::default()
        };
        for event in events.iter_mut().filter(|event| event.reporter.is_subject) {
            event.subject.names = std::mem::take(&mut event.subject.names).or(&owner);
        }
        events
    }
}

fn job() -> Subject {
    Subject { scope: Scope::Job, ..Subject::default() }
}

/// Ranks advance together, so the progress of one is the job's.
fn of_job(prefix: &Prefix, text: &str, cursor: &Cursor, found: Match) -> Option<Event> {
    Some(Line { prefix, text, cursor }.event(
        job(),
        false,
        found.entry.producer,
        found.what?,
        found.severity,
        found.start,
    ))
}
