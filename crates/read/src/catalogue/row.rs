//! A row of the catalogue, and the event that it makes of a message.

use ranklens_model::{
    Activity, Class, End, Failure, Names, Position, Rank, SECOND, Severity, Sighting, Stage, Start, Task, Wait, What,
};

use super::pattern::{Field, Found};
use crate::words;

/// The most bytes of an error's own words that are kept.
const LONGEST_WORDS: usize = 400;

/// The most bytes of a message before its match that count among those words.
const LONGEST_LEAD: usize = 120;

/// The rows of one piece of software.
pub(crate) struct Producer {
    pub(crate) name: &'static str,
    /// Of two rows that fit a message, the first is taken.
    pub(crate) rows: &'static [Row],
}

/// One family of messages.
pub(crate) struct Row {
    pub(crate) pattern: &'static str,
    pub(crate) says: Says,
    pub(crate) severity: Severity,
    pub(crate) about: About,
    pub(crate) applies: Applies,
    /// Rows for the lines that follow such a message. They need no trigger.
    pub(crate) then: &'static [Row],
    pub(crate) explains: bool,
    hint: Option<&'static str>,
    details: Option<Details>,
    /// The upstream file that prints it, after the repository where that is not the producer's own.
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the maintainer, and a test demands it"))]
    pub(crate) source: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test runs it"))]
    pub(crate) example: &'static str,
}

/// Reads from a message what a pattern cannot. It may change the event, or return `None` to let a later row try.
pub(crate) type Details = fn(&str, &Found<'_>, &mut What, &mut Severity) -> Option<()>;

/// What a row's message says.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Says {
    /// Something started, with `{world}` ranks if that is given.
    Started(Stage),
    /// The job made progress. Only the last such line before any other event is looked for.
    Progress,
    /// A launcher or a framework vouches that the work is done.
    Finished,
    /// The program says that it is done.
    Done,
    /// It is waiting, and has not given up.
    Waiting,
    /// A wait for other ranks ran out of time.
    GaveUp,
    /// A wait for other ranks to join ran out of time.
    GaveUpStarting,
    /// It lost a peer, or fails only because another process has.
    LostPeer,
    /// It failed.
    Failed(Class),
    /// It exited with `{status}` or of `{signal}`; without either it is just gone.
    Exited,
    /// It was ended.
    Ended(End),
    /// It is busy with a task.
    Busy(fn() -> Task),
    /// It does not answer.
    Unresponsive,
    /// Nothing by itself. Its names are kept for later rows that are [`About::Listed`].
    Lists,
    /// The traceback that follows is the subject's, and has this row's severity.
    Heads,
    /// As [`Says::Heads`], but the frames follow with no "Traceback" line.
    Relays,
    /// The next line quotes the reason for the error before.
    Quotes,
    /// Nothing, and no later row or general rule should take it for an error.
    Nothing,
}

/// Whom a row's message is about. The pattern's fields add to the names.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum About {
    /// The process that wrote it.
    Writer,
    /// Another process on the writer's host, as in a launcher's report.
    Worker,
    /// Likewise, where the line's tag of a rank is that process's local rank.
    TaggedWorker,
    /// A process anywhere, known only by the pattern's fields.
    Named,
    /// The process that earlier lines have listed.
    Listed,
    /// Some other process than the writer, which the message does not name.
    Peer,
    /// A host or a pod: the one in the pattern, else the one listed, else the writer's.
    Host,
    /// The whole job.
    Job,
}

/// Which lines a row is tried on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Applies {
    /// Any that holds its trigger.
    Anywhere,
    /// Only the text of an exception. Programs print the same words about errors that they get over.
    Raised,
    /// Only a warning of NCCL or RCCL, or PyTorch's quotation of one.
    NcclWarning,
    /// Only the first lines of a file. Its words are too common to look for in all.
    Opening,
}

/// A row: its pattern, what it says, the upstream file that prints it, and an example.
pub(crate) const fn row(pattern: &'static str, says: Says, source: &'static str, example: &'static str) -> Row {
    let severity = match says {
        Says::Failed(_) | Says::GaveUp | Says::GaveUpStarting | Says::LostPeer => Severity::Error,
        Says::Exited | Says::Ended(_) | Says::Heads | Says::Relays => Severity::Fatal,
        Says::Waiting | Says::Unresponsive => Severity::Warning,
        _ => Severity::Notice,
    };
    let (about, applies) = (About::Writer, Applies::Anywhere);
    Row {
        pattern,
        says,
        severity,
        about,
        applies,
        then: &[],
        explains: false,
        hint: None,
        details: None,
        source,
        example,
    }
}

impl Row {
    pub(super) fn is_progress(&self) -> bool {
        matches!(self.says, Says::Progress)
    }

    pub(crate) fn is_only_raised(&self) -> bool {
        self.applies == Applies::Raised
    }

    /// The process cannot go on after it.
    pub(crate) const fn fatal(self) -> Self {
        Self { severity: Severity::Fatal, ..self }
    }

    /// The program may get over it. That is the default of failures and waits.
    pub(crate) const fn error(self) -> Self {
        Self { severity: Severity::Error, ..self }
    }

    /// It matters only in a job that failed.
    pub(crate) const fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// Healthy jobs print it too.
    pub(crate) const fn notice(self) -> Self {
        Self { severity: Severity::Notice, ..self }
    }

    pub(crate) const fn about(self, about: About) -> Self {
        Self { about, ..self }
    }

    pub(crate) const fn raised(self) -> Self {
        Self { applies: Applies::Raised, ..self }
    }

    pub(crate) const fn nccl_warning(self) -> Self {
        Self { applies: Applies::NcclWarning, ..self }
    }

    pub(crate) const fn opening(self) -> Self {
        Self { applies: Applies::Opening, ..self }
    }

    pub(crate) const fn then(self, then: &'static [Row]) -> Self {
        Self { then, ..self }
    }

    /// It gives the reason for a vague error that its writer printed just before, and takes that error's place.
    pub(crate) const fn explains(self) -> Self {
        Self { explains: true, ..self }
    }

    /// The cure of this very failure, which takes the place of its kind's advice. `{host}` stands for the hosts.
    pub(crate) const fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub(crate) const fn details(self, details: Details) -> Self {
        Self { details: Some(details), ..self }
    }

    /// What happened; `None` for the rows that only steer the reading. The outer `None` refuses the message.
    pub(super) fn what(&self, text: &str, found: &Found<'_>) -> Option<(Option<What>, Severity)> {
        let world_size = found.number(Field::World).filter(|size| (1..=Rank::LIMIT).contains(size));
        let sighting = |activity, task| What::At(Box::new(Sighting { activity, task, ..Sighting::default() }));
        let mut what = match self.says {
            Says::Started(stage) => What::Started(Start { stage, world_size }),
            Says::Progress => What::Progress,
            Says::Finished | Says::Done => What::Finished { is_vouched: matches!(self.says, Says::Finished) },
            Says::Waiting => What::Waiting(wait(found, world_size, false)),
            Says::GaveUp => What::GaveUp(wait(found, world_size, false)),
            Says::GaveUpStarting => What::GaveUp(wait(found, world_size, true)),
            Says::LostPeer => What::LostPeer(found.text(Field::Peer).and_then(words::host)),
            Says::Failed(class) => What::Failed(Box::new(self.failure(class, text, found))),
            Says::Exited => What::Ended(exit(found)?),
            Says::Ended(end) => What::Ended(end),
            Says::Busy(task) => sighting(Activity::Unknown, Some(task())),
            Says::Unresponsive => sighting(Activity::Unresponsive, None),
            Says::Lists | Says::Heads | Says::Relays | Says::Quotes | Says::Nothing => {
                return Some((None, self.severity));
            }
        };
        let mut severity = self.severity;
        if let Some(details) = self.details {
            details(text, found, &mut what, &mut severity)?;
        }
        Some((Some(what), severity))
    }

    fn failure(&self, class: Class, text: &str, found: &Found<'_>) -> Failure {
        let from = if found.start > LONGEST_LEAD { words::start_of_word(text, found.start) } else { 0 };
        let words = found.text(Field::Words).or(words::after(text, " NCCL WARN ")).unwrap_or(&text[from..]);
        let positions = [Field::Position, Field::Other].into_iter().filter_map(|field| found.text(field));
        Failure {
            peer: found.text(Field::Peer).map(Into::into),
            positions: positions.flat_map(words::numbers).map(Position).collect(),
            value: found.text(Field::Value).map(own_words),
            hint: self.hint,
            ..Failure::new(class, own_words(words))
        }
    }
}

/// An error's text, within bounds.
pub(crate) fn own_words(text: &str) -> String {
    words::at_most(text.trim(), LONGEST_WORDS).to_owned()
}

/// The names among a message's fields.
pub(super) fn names(found: &Found<'_>) -> Names {
    let rank = |field| words::rank(found.text(field)?);
    // NCCL packs domain, bus, device and function into one number, and the kernel leaves out the function.
    let bus_id = found.text(Field::Bus).map(|address| address.trim_start_matches("PCI:").replace(':', "") + "0");
    Names {
        rank: rank(Field::Rank),
        local_rank: rank(Field::Local).map(|rank| rank.0),
        task: rank(Field::Task).map(|rank| rank.0),
        position: rank(Field::Position).map(|rank| Position(rank.0)),
        coordinates: None,
        host: found.text(Field::Host).and_then(words::host),
        node: found.text(Field::Node).and_then(words::host),
        pid: found.number(Field::Pid).filter(|pid| *pid > 0),
        device: found.number(Field::Device),
        bus_id: bus_id.and_then(|address| u64::from_str_radix(&address, 16).ok()),
    }
}

fn wait(found: &Found<'_>, world_size: Option<u32>, is_start_up: bool) -> Box<Wait> {
    let list = |field| found.text(field).into_iter().flat_map(words::numbers);
    let duration = |field, unit: i64| found.number::<i64>(field)?.checked_mul(unit).filter(|lasted| *lasted > 0);
    Box::new(Wait {
        is_start_up,
        absent: list(Field::Absent).map(Position).collect(),
        absent_ranks: list(Field::AbsentRanks).map(Rank).collect(),
        joined: found.number(Field::Joined).zip(world_size),
        lasted: duration(Field::Seconds, SECOND).or(duration(Field::Milliseconds, SECOND / 1000)),
        ..Wait::default()
    })
}

fn exit(found: &Found<'_>) -> Option<End> {
    const SIGNALS: [(i32, &str, &str); 10] = [
        (1, "SIGHUP", "Hangup"),
        (2, "SIGINT", "Interrupt"),
        (3, "SIGQUIT", "Quit"),
        (4, "SIGILL", "Illegal instruction"),
        (6, "SIGABRT", "Aborted"),
        (7, "SIGBUS", "Bus error"),
        (8, "SIGFPE", "Floating"),
        (9, "SIGKILL", "Killed"),
        (11, "SIGSEGV", "Segmentation fault"),
        (15, "SIGTERM", "Terminated"),
    ];
    let Some(text) = found.text(Field::Signal) else {
        // A shell reports a signal as 128 more than its number, and Python's `sys.exit(-9)` as 256 less.
        return Some(match found.number(Field::Status) {
            Some(status @ 129..=143) => End::Exit(128 - status),
            Some(status @ (241 | 245 | 247 | 250)) => End::Exit(status - 256),
            Some(status) => End::Exit(status),
            None => End::Vanished,
        });
    };
    let named = SIGNALS.iter().find(|(_, name, words)| text.starts_with(name) || text.starts_with(words));
    let signal = named.map(|(signal, ..)| *signal).or(words::number(text.trim_start_matches('-')))?;
    Some(End::Exit(-signal))
}
