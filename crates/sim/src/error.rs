//! What can go wrong, each with its cause and the next step.

use std::fmt;

/// Why a simulation could not be set up or did not finish.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A mistake in a topology or settings file, or an algorithm that does not fit what the file describes.
    #[error("{at}: {problem}")]
    File {
        /// Where the mistake is.
        at: Source,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// A request that cannot be met as it stands.
    #[error("{0}")]
    Request(String),
    /// Programs that do not work together: a deadlock, or a message that nobody receives.
    #[error("{0}")]
    Program(String),
}

impl Error {
    pub(crate) fn too_long() -> Self {
        Self::Request("this would take over 50 days; check the sizes and the bandwidths".to_owned())
    }
}

/// The line of a file, or the `--set` flag, that a value came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    pub(crate) file: std::sync::Arc<str>,
    /// `None` where `file` is a flag.
    pub(crate) line: Option<u64>,
}

impl Source {
    pub(crate) fn error(&self, problem: impl Into<String>) -> Error {
        Error::File { at: self.clone(), problem: problem.into() }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}, line {line}", self.file),
            None => formatter.write_str(&self.file),
        }
    }
}
