//! What one writer is in the middle of saying. Lines of many writers are mixed, so each has a state of its own.

use ranklens_model::{Class, Clock, Event, Failure, Names, Scope, Severity, Sighting, Subject, What};

use super::chain;
use super::events::Events;
use super::line::{Heading, Line};
use super::stack_dump::{self, Dump};
use super::traceback::{self, Link, Traceback};
use crate::catalogue::{self, About, Context, Entry, Match, Says, frames, own_words};

/// For how many of a writer's lines a message can be continued, explained or followed by its traceback.
const MEMORY: u8 = 16;

#[derive(Default)]
pub(super) struct WriterState {
    /// Its last error or stack, which later lines may still add to.
    error: Option<Event>,
    /// How the next exception is tied to that error.
    link: Option<Link>,
    lines_since_error: u8,
    /// Whether the next line quotes the reason for that error.
    quotes: bool,
    heading: Option<Heading>,
    traceback: Option<(Traceback, Heading)>,
    /// How many more tracebacks were opened than closed. Unlabelled ranks print theirs into one another.
    unclosed: u32,
    dump: Option<(Dump, Event)>,
    /// The last row that has rows for its next lines, and for how many more.
    continued: Option<(&'static Entry, u8)>,
    listed: Names,
}

impl WriterState {
    /// Whether it has nothing to remember.
    pub(super) fn is_idle(&self) -> bool {
        let is_reading = self.traceback.is_some() || self.dump.is_some() || self.continued.is_some();
        !is_reading && self.error.is_none() && self.heading.is_none() && !self.quotes && self.listed == Names::default()
    }

    /// Whether its last error may go on in lines that lack its tag.
    pub(super) fn awaits_reason(&self, looks_like_one: bool) -> bool {
        self.error.is_some()
            && self.traceback.is_none()
            && (self.quotes || (looks_like_one && self.lines_since_error < 3))
    }

    /// Returns whether the line was understood.
    pub(super) fn take(&mut self, line: &Line<'_>, events: &mut Events) -> bool {
        self.lines_since_error = self.lines_since_error.saturating_add(1);
        self.continued = self.continued.and_then(|(entry, left)| Some((entry, left.checked_sub(1)?)));
        if std::mem::take(&mut self.quotes) && self.take_quotation(line, events) {
            return true;
        }
        self.take_dump(line, events) || self.take_traceback(line, events) || self.take_message(line, events)
    }

    pub(super) fn finish(&mut self, events: &mut Events) {
        self.close_dump(events);
        self.close_error(events);
    }

    fn close_error(&mut self, events: &mut Events) {
        if let Some(error) = self.error.take() {
            events.push(error);
        }
    }

    fn take_quotation(&mut self, line: &Line<'_>, events: &mut Events) -> bool {
        // The quotation may be empty, and then this line is something else.
        if line.text.starts_with("Exception raised from")
            || line.text.contains(traceback::OPENING)
            || line.prefix.is_logged
        {
            return false;
        }
        let (what, severity) = catalogue::nccl_warning(line.text);
        let reason = line.event(line.writer(), true, "NCCL", what, severity, 0);
        self.explain(reason, events);
        true
    }

    fn explain(&mut self, reason: Event, events: &mut Events) {
        let error = self.error.as_mut().filter(|_| self.lines_since_error < MEMORY);
        if let Some(unused) = match error {
            Some(error) => chain::explain(error, reason),
            None => Some(reason),
        } {
            events.push(unused);
        }
    }

    fn take_dump(&mut self, line: &Line<'_>, events: &mut Events) -> bool {
        let kind = stack_dump::kind(line.text);
        match kind {
            stack_dump::Line::Other => return self.dump.as_mut().is_some_and(|(dump, _)| dump.take(line.text)),
            stack_dump::Line::Thread if self.dump.as_ref().is_some_and(|(dump, _)| !dump.is_ended_by(line.text)) => {}
            _ => {
                self.close_dump(events);
                let what = What::At(Box::<Sighting>::default());
                self.dump =
                    Some((Dump::default(), line.event(line.writer(), true, "Python", what, Severity::Notice, 0)));
            }
        }
        match (kind, &mut self.dump) {
            (stack_dump::Line::Process(pid), Some((dump, _))) => dump.pid = Some(pid),
            (_, Some((dump, _))) => dump.open_thread(line.text),
            (_, None) => {}
        }
        true
    }

    fn close_dump(&mut self, events: &mut Events) {
        let Some((dump, mut event)) = self.dump.take() else { return };
        let is_crash = |error: &&mut Event| {
            error.stack.is_none() && error.failure().is_some_and(|failure| failure.class == Class::Crash)
        };
        if let Some(crash) = self.error.as_mut().filter(is_crash) {
            crash.stack = dump.into_stack(true);
            return;
        }
        let (pid, parent) = (dump.pid, dump.parent);
        let Some(stack) = dump.into_stack(false) else { return };
        // A loader's worker is part of its rank. The ranks themselves are children too, of their launcher.
        let is_worker = frames::is_loader_worker(&stack);
        let parent_s =
            self.error.as_mut().filter(|last| is_worker && parent.is_none_or(|_| last.subject.names.pid == parent));
        if let Some(What::At(sighting)) = parent_s.map(|last| &mut last.what) {
            return sighting.children.push(stack);
        } else if is_worker {
            return;
        }
        event.evidence.text = frames::innermost(&stack);
        (event.subject.names.pid, event.stack) = (pid.or(event.subject.names.pid), Some(stack));
        self.close_error(events);
        self.error = Some(event);
    }

    fn take_traceback(&mut self, line: &Line<'_>, events: &mut Events) -> bool {
        if let Some(link) = traceback::link(line.text) {
            // Ray goes on with the frames, and no opening line.
            let error = self.error.as_ref();
            let heading = error.map(|error| Heading {
                subject: error.subject.clone(),
                is_own: error.reporter.is_subject,
                severity: None,
                time: error.when.time,
            });
            (self.link, self.traceback) = (Some(link), heading.map(|heading| (Traceback::default(), heading)));
            return true;
        }
        if line.text.contains(traceback::OPENING) {
            self.open_traceback(line, events);
            return true;
        }
        self.traceback.take_if(|(traceback, _)| traceback.is_stale());
        if self.traceback.is_none() {
            let heading = Heading { severity: Some(Severity::Error), ..line.heading() };
            self.traceback = Traceback::of_syntax_error(line.text).map(|traceback| (traceback, heading));
        }
        match self.traceback.as_mut().map(|(traceback, _)| traceback.take(line.text, line.prefix.names.rank.is_some()))
        {
            Some(traceback::Line::Inside) => true,
            Some(traceback::Line::Exception(text)) => {
                self.close_traceback(line, text, events);
                true
            }
            _ => false,
        }
    }

    fn open_traceback(&mut self, line: &Line<'_>, events: &mut Events) {
        self.close_dump(events);
        let is_original = line.text.starts_with("Original ") && self.error.is_some();
        if let Some(found) = catalogue::find(line.text, Context::Line).filter(|found| found.heads()) {
            self.head(line, &found);
        }
        // An exception's own text can hold a traceback, when it passes on that of another process.
        if let (Some(_), Some(_)) = (traceback::exception_class(line.text), &self.traceback) {
            self.close_traceback(line, line.text.split(traceback::OPENING).next().unwrap_or_default(), events);
            self.link = Some(Link::Original);
        }
        self.link = if is_original { Some(Link::Original) } else { self.link };
        let is_spliced = self.traceback.is_some() && self.link.is_none() && self.heading.is_none();
        let opened = line.text.matches(traceback::OPENING).count() as u32;
        self.unclosed = if is_spliced { self.unclosed + opened } else { opened - 1 };
        let continued = self.traceback.take().filter(|_| self.link.is_some()).map(|(_, heading)| heading);
        self.traceback =
            Some((Traceback::default(), self.heading.take().or(continued).unwrap_or_else(|| line.heading())));
    }

    fn head(&mut self, line: &Line<'_>, found: &Match) {
        let (subject, is_own) = self.subject(line, found);
        self.heading = Some(Heading { subject, is_own, severity: Some(found.severity), time: line.prefix.time });
        (self.lines_since_error, self.unclosed) = (0, 0);
    }

    fn close_traceback(&mut self, line: &Line<'_>, text: &str, events: &mut Events) {
        let Some((traceback, heading)) = self.traceback.take() else { return };
        let link = self.link.take();
        let found = catalogue::find(text, Context::Exception);
        let is_fatal = traceback.is_from_top() && !line.prefix.is_logged;
        let severity = heading.severity.unwrap_or(if is_fatal { Severity::Fatal } else { Severity::Error });
        let (stack, time) = (traceback.into_stack(), heading.time);
        let mut event = match found {
            Some(found) if found.what.is_none() || ![About::Writer, About::Peer].contains(&found.entry.row.about) => {
                return self.apply(line, found, events);
            }
            found => self.exception(line, text, found, heading, severity),
        };
        (event.stack, event.when.time) = (stack, event.when.time.or(time));
        // The rest of spliced tracebacks is garbled, but they are most likely alike.
        event.repeats += std::mem::take(&mut self.unclosed);
        match (link, &mut self.error) {
            (Some(link), Some(first)) if event.end().is_none() && first.sighting().is_none() => {
                chain::join(first, event, link)
            }
            _ => self.begin_error(event, events),
        }
        self.lines_since_error = 0;
    }

    fn exception(
        &mut self,
        line: &Line<'_>,
        text: &str,
        found: Option<Match>,
        heading: Heading,
        severity: Severity,
    ) -> Event {
        let Heading { mut subject, is_own, .. } = heading;
        let Some(Match { entry, what: Some(what), names, .. }) = found else {
            let what = What::Failed(Box::new(Failure::new(Class::Exception, own_words(text))));
            return line.event(subject, is_own, "Python", what, severity, 0);
        };
        self.remember(entry);
        let is_always_fatal = entry.row.severity == Severity::Fatal && entry.row.is_only_raised();
        let severity = if is_always_fatal && severity == Severity::Error { Severity::Fatal } else { severity };
        subject.names = names.or(&subject.names);
        if entry.row.about == About::Peer {
            subject.scope = Scope::Peer;
        }
        line.event(subject, is_own, entry.producer, what, severity, 0)
    }

    fn begin_error(&mut self, event: Event, events: &mut Events) {
        self.close_error(events);
        (self.error, self.lines_since_error, self.link) = (Some(event), 0, None);
    }

    fn remember(&mut self, entry: &'static Entry) {
        if !entry.row.then.is_empty() {
            self.continued = Some((entry, 2 * MEMORY));
        }
    }

    fn take_message(&mut self, line: &Line<'_>, events: &mut Events) -> bool {
        if self.lines_since_error > MEMORY {
            self.heading = None;
        }
        if let Some(text) = traceback::thrown(line.text) {
            self.close_dump(events);
            let found = catalogue::find(text, Context::Exception);
            let event = self.exception(line, text, found, line.heading(), Severity::Fatal);
            self.begin_error(event, events);
            return true;
        }
        let continuation = self.continued.and_then(|(entry, _)| entry.continued_by(line.text));
        if let Some((_, left)) = self.continued.as_mut().filter(|_| continuation.is_some()) {
            *left = 2 * MEMORY;
        }
        let is_raised = traceback::exception_class(line.text).is_some_and(|class| class.ends_with("Error"));
        let context = if is_raised { Context::Exception } else { Context::Line };
        let Some(found) = continuation.or_else(|| catalogue::find(line.text, context)) else { return false };
        self.close_dump(events);
        self.apply(line, found, events);
        true
    }

    fn apply(&mut self, line: &Line<'_>, found: Match, events: &mut Events) {
        let (entry, row) = (found.entry, found.entry.row);
        self.remember(entry);
        match row.says {
            // A host's name opens each entry.
            Says::Lists if found.names.host.is_some() => self.listed = found.names.clone(),
            Says::Lists => self.listed = found.names.clone().or(&self.listed),
            Says::Quotes => self.quotes = true,
            Says::Heads => self.head(line, &found),
            Says::Relays => {
                self.head(line, &found);
                self.traceback = self.heading.take().map(|heading| (Traceback::default(), heading));
            }
            _ => {}
        }
        let (subject, is_own) = self.subject(line, &found);
        let Some(what) = found.what else { return };
        let mut event = line.event(subject, is_own, entry.producer, what, found.severity, found.start);
        if let Some(time) = event.when.time.as_mut().filter(|time| time.clock == Clock::Job && entry.has_system_clock())
        {
            time.clock = Clock::System;
        }
        for task in &found.tasks {
            event.subject.names.task = Some(*task);
            events.push(event.clone());
        }
        let is_error = is_own && matches!(event.what, What::Failed(_) | What::LostPeer(_));
        match () {
            () if !found.tasks.is_empty() => {}
            () if row.explains => self.explain(event, events),
            () if is_error => self.begin_error(event, events),
            () => events.push(event),
        }
    }

    /// Whom a message is about, and whether that is its writer.
    fn subject(&self, line: &Line<'_>, found: &Match) -> (Subject, bool) {
        let (names, writer) = (found.names.clone(), line.writer().names);
        let host = Names { host: writer.host.clone(), ..Names::default() };
        let (scope, names) = match found.entry.row.about {
            About::Writer => (Scope::Process, names.or(&writer)),
            About::Worker => (Scope::Process, names.or(&host)),
            About::TaggedWorker => {
                let tagged = Names { local_rank: writer.rank.map(|rank| rank.0), task: writer.task, ..host };
                (Scope::Process, names.or(&tagged))
            }
            About::Named => (Scope::Process, names),
            About::Listed => (Scope::Process, names.or(&self.listed)),
            About::Peer => (Scope::Peer, writer),
            About::Host => (Scope::Host, names.or(&self.listed).or(&host)),
            About::Job => (Scope::Job, Names::default()),
        };
        (Subject { scope, names, ..Subject::default() }, found.entry.row.about == About::Writer)
    }
}
