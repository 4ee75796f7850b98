//! The exit statuses.

/// How a command that ran to its end turned out. An error is exit status 2.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Fine = 0,
    /// A fault was found, or a run failed, timed out or gave wrong data.
    Fault = 1,
    /// Bad usage, which has been reported: under a launcher only one process may say so.
    Refused = 2,
    /// The evidence is too damaged or partial to say.
    Inconclusive = 3,
}
