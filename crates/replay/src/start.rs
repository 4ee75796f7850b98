//! How the groups of a run start and wait.

use std::time::Duration;

use ranklens_comm::{GroupOptions, Rank};

/// The choices that the user has about the groups of a run.
#[derive(Debug, Clone, Copy)]
pub struct Start {
    /// Whether they are bound to a device, and so start when they are made.
    pub eager: bool,
    /// Non-blocking mode, where it is set explicitly.
    pub nonblocking: Option<bool>,
    /// How long one call may take.
    pub timeout: Duration,
}

impl Start {
    /// The options for a group of `rank`.
    pub fn options(self, rank: &Rank) -> GroupOptions {
        let options = GroupOptions::new().timeout(self.timeout);
        let options = if self.eager { options.device(rank.device()) } else { options };
        match self.nonblocking {
            Some(nonblocking) => options.nonblocking(nonblocking),
            None => options,
        }
    }
}
