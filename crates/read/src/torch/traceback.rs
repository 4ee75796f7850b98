//! Python tracebacks, and which frame of a stack is the user's.

use ranklens_model::{Site, Traceback};

use crate::words::{after, between, leading, number_after};

pub(super) const OPENING: &str = "Traceback (most recent call last)";
pub(super) const FRAME: &str = "File \"";

/// How good a frame is for showing where the program was: the user's own, another library's, or PyTorch's or Python's.
pub(crate) fn ownership(file: &str) -> u8 {
    let is_installed = file.contains("site-packages") || file.contains("dist-packages");
    let is_runtime = file.contains("/torch/") || file.starts_with("torch/") || file.starts_with('<') || file.is_empty();
    if is_runtime || (file.contains("/lib/python") && !is_installed) { 0 } else { 2 - u8::from(is_installed) }
}

pub(super) enum Line {
    /// A frame, or the source text under one.
    Inside,
    /// The last line, which names the exception.
    Exception,
    /// Other output that landed in between.
    Unrelated,
}

pub(super) struct OpenTraceback {
    /// Where its first line began. A prefix that is not understood is taken to keep its width.
    column: usize,
    site: Option<Site>,
    library_call: Option<String>,
    /// Whether a launcher prints it for a process that died of it.
    is_relayed: bool,
}

impl OpenTraceback {
    pub(super) fn new(column: usize, is_relayed: bool) -> Self {
        Self { column, site: None, library_call: None, is_relayed }
    }

    /// A script that does not compile gets no opening line, and one frame that names no function.
    pub(super) fn of_syntax_error(text: &str) -> Option<Self> {
        let line = after(text.strip_prefix("  ")?.strip_prefix(FRAME)?, "\", line ")?;
        line.parse::<u32>().is_ok().then(|| Self::new(0, false))
    }

    pub(super) fn take(&mut self, text: &str) -> Line {
        if let Some((file, line)) = between(text, FRAME, "\"").zip(number_after(text, "\", line ")) {
            let function = after(text, ", in ").unwrap_or("<module>");
            if ownership(file) > 0 && self.site.as_ref().is_none_or(|site| ownership(file) >= ownership(&site.file)) {
                self.site = Some(Site { file: file.into(), line, function: function.into(), stack: 0 });
            }
            self.library_call = file.ends_with("distributed_c10d.py").then(|| function.to_owned());
            return Line::Inside;
        }
        let own = text.get(self.column..).unwrap_or_default();
        // Ray goes on with the frames and the exception of the task that failed.
        self.is_relayed |= own.starts_with("ray.exceptions.RayTaskError(");
        match own {
            _ if own.starts_with("  ") && !own.contains("what():") => Line::Inside,
            _ if names_exception(own) || names_exception(text) => Line::Exception,
            _ => Line::Unrelated,
        }
    }

    /// PyTorch tags a traceback with the rank only when its exception is not caught, or when a logger prints it after a
    /// prefix of its own.
    pub(super) fn close(self, is_tagged: bool) -> Traceback {
        let uncaught = (is_tagged || self.is_relayed) && self.column == 0;
        Traceback { site: self.site, library_call: self.library_call, uncaught }
    }
}

/// `ValueError: text`, `my.module.BadBatch: text` or `StopIteration`, but not `INFO: text` or `step: 5`.
pub(super) fn names_exception(text: &str) -> bool {
    let path = leading(text, |letter| letter.is_alphanumeric() || "._<>".contains(letter));
    let class = path.rsplit('.').next().unwrap_or_default();
    let is_class = class.trim_start_matches('_').starts_with(char::is_uppercase) && class.contains(char::is_lowercase);
    let is_qualified = path.contains('.') && class.starts_with(char::is_alphabetic);
    (is_class || is_qualified) && (matches!(&text[path.len()..], "" | ":") || text[path.len()..].starts_with(": "))
}
