//! Python's tracebacks, line by line.

use std::sync::Arc;

use ranklens_model::{Frame, Stack};

use crate::catalogue::frames;
use crate::words::{after, between, leading, number_after};

/// The last line of a traceback can say anything, so this many lines are kept after each frame and at a block's start.
pub(super) const LINES_AFTER_LEAD: usize = 48;

pub(super) const OPENING: &str = "Traceback (most recent call last)";
const FRAME: &str = "File \"";
const LINE: &str = "\", line ";
const HANDLING: &str = "During handling of the above exception";
const CAUSE: &str = "The above exception was the direct cause";

/// What precedes the text of a C++ exception that ends its process.
const THROWN: [&str; 2] = ["what():  ", "thread terminated with exception: "];

/// Words after which the next lines matter, whatever they say. The last two are Rich's, which draws a box.
pub(super) const LEADS: [&str; 7] = [OPENING, LINE, HANDLING, CAUSE, THROWN[0], "│ ❱ ", "╰──────"];

/// Words of exceptions that matter even where their tracebacks are lost.
pub(super) const TRIGGERS: [&str; 3] = [THROWN[1], "OutOfMemoryError: ", "RuntimeError: "];

/// How an exception is tied to the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// It was raised from it, so the two describe one failure.
    Cause,
    /// It was raised while that was handled, and may be a failure of its own.
    Handling,
    /// It is the original, which the one before only carried out of a worker.
    Original,
}

pub(super) fn link(text: &str) -> Option<Link> {
    [(CAUSE, Link::Cause), (HANDLING, Link::Handling)]
        .into_iter()
        .find(|(words, _)| text.contains(words))
        .map(|(_, link)| link)
}

/// The text of an uncaught C++ exception.
pub(super) fn thrown(text: &str) -> Option<&str> {
    THROWN.iter().rev().find_map(|words| after(text, words))
}

pub(super) enum Line<'a> {
    /// A frame, or the source text under one.
    Inside,
    /// The last line, from the name of the exception on.
    Exception(&'a str),
    /// Other output that landed in between.
    Unrelated,
}

/// A traceback whose last line has not come.
#[derive(Default)]
pub(super) struct Traceback {
    /// The outermost first.
    frames: Vec<Frame>,
    /// Where its last line will begin. A prefix that is not understood is taken to keep its width.
    column: usize,
    lines_since_frame: usize,
}

impl Traceback {
    /// A script that does not compile gets no opening line, and one frame that names no function.
    pub(super) fn of_syntax_error(text: &str) -> Option<Self> {
        after(text.strip_prefix("  ")?.strip_prefix(FRAME)?, LINE)?.parse::<u32>().ok().map(|_| Self::default())
    }

    /// Whether its last line is lost.
    pub(super) fn is_stale(&self) -> bool {
        self.lines_since_frame > LINES_AFTER_LEAD
    }

    /// A line that `is_tagged` with a rank is no other writer's.
    pub(super) fn take<'a>(&mut self, text: &'a str, is_tagged: bool) -> Line<'a> {
        if let Some((frame, column)) = frame(text) {
            if self.frames.len() >= 2 * frames::MOST_FRAMES {
                self.frames.drain(1..frames::MOST_FRAMES);
            }
            self.frames.push(frame);
            (self.column, self.lines_since_frame) = (column, 0);
            return Line::Inside;
        }
        let own = text.get(self.column..).unwrap_or_default();
        if text.starts_with(['│', '╰']) || (own.starts_with("  ") && !own.contains("  : ") && thrown(own).is_none())
        {
            self.lines_since_frame = self.lines_since_frame.min(1);
            return Line::Inside;
        }
        self.lines_since_frame += 1;
        // Right after a frame any class of several words will do. Other output, such as `Note: `, must not pass for one.
        let is_next = self.lines_since_frame == 1 && !self.frames.is_empty();
        let is_exception = |text: &&str| {
            exception_class(text).is_some_and(|class| {
                is_usual(class) || (is_next && (is_tagged || is_compound(class) || !text.starts_with(class)))
            })
        };
        [own, text].into_iter().find(is_exception).map_or(Line::Unrelated, Line::Exception)
    }

    /// Whether it reaches the top of the program, so that nothing there caught the exception.
    pub(super) fn is_from_top(&self) -> bool {
        self.frames.first().is_some_and(|frame| ["<module>", "_run_module_as_main"].contains(&&*frame.function))
    }

    pub(super) fn into_stack(mut self) -> Option<Arc<Stack>> {
        self.frames.reverse();
        (!self.frames.is_empty()).then(|| frames::stack(self.frames))
    }
}

/// A frame as Python or Rich prints it, with the column of its traceback.
fn frame(text: &str) -> Option<(Frame, usize)> {
    if let Some((place, function)) = text.strip_prefix("│ ").and_then(|text| text.split_once(" in ")) {
        let (file, line) = place.rsplit_once(':').filter(|(file, _)| file.ends_with(".py"))?;
        return Some((frames::frame(file, line.parse().ok()?, function.trim_end_matches([' ', '│'])), 0));
    }
    let column = text.find(FRAME)?.saturating_sub(2);
    let function = after(text, ", in ").map_or("<module>", |function| leading(function, |letter| letter != ' '));
    Some((frames::frame(between(text, FRAME, "\"")?, number_after(text, LINE)?, function), column))
}

/// The class in `ValueError: text`, `my.module.BadBatch: text` or `StopIteration`, but not in `INFO: text` or `step: 5`.
pub(super) fn exception_class(text: &str) -> Option<&str> {
    let path = leading(text, |letter| letter.is_alphanumeric() || "._<>".contains(letter));
    let class = path.rsplit('.').next().unwrap_or_default();
    let is_class = class.trim_start_matches('_').starts_with(char::is_uppercase) && class.contains(char::is_lowercase);
    let is_qualified = path.contains('.') && class.starts_with(char::is_alphabetic) && !["py", "sh"].contains(&class);
    let rest = &text[path.len()..];
    let ends_name = matches!(rest, "" | ":")
        || rest.starts_with(": ")
        || (is_qualified && is_usual(class) && rest.starts_with('('));
    ((is_class || is_qualified) && ends_name).then_some(class)
}

fn is_compound(class: &str) -> bool {
    class.chars().filter(|letter| letter.is_uppercase()).count() > 1
}

fn is_usual(class: &str) -> bool {
    [
        "Error",
        "Exception",
        "Interrupt",
        "Exit",
        "StopIteration",
        "Empty",
        "Failed",
        "Failure",
        "Timeout",
        "Found",
        "error",
    ]
    .iter()
    .any(|end| class.ends_with(end))
}
