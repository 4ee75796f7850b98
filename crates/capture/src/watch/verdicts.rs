//! Diagnoses a stall on a thread of its own, so that the heartbeat goes on.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::judge::VerdictSource;
use crate::folder::Folder;
use crate::verdict::{Diagnoser, Verdict};

/// A small job's verdict comes within this, and so in the same tick.
const BRIEF: Duration = Duration::from_millis(700);

pub(super) struct Background {
    diagnoser: Arc<dyn Diagnoser>,
    ranks: PathBuf,
    whole: PathBuf,
    pending: Option<mpsc::Receiver<Verdict>>,
}

impl Background {
    pub(super) fn new(diagnoser: Arc<dyn Diagnoser>, folder: &Folder) -> Self {
        Self { diagnoser, ranks: folder.ranks(), whole: folder.root().to_owned(), pending: None }
    }
}

impl VerdictSource for Background {
    fn ask(&mut self, with_output: bool) {
        let (diagnoser, ranks, whole) = (Arc::clone(&self.diagnoser), self.ranks.clone(), self.whole.clone());
        let (done, pending) = mpsc::channel();
        self.pending = Some(pending);
        let _ = thread::Builder::new().name("diagnose".into()).spawn(move || {
            let present = diagnoser.diagnose(&ranks).unwrap_or_default();
            // The output may say why a rank is late, but an error that the job has survived must not change who.
            let agrees = |fuller: &Verdict| {
                let is_named = |rank| present.ranks.is_empty() || present.ranks.binary_search(rank).is_ok();
                !fuller.ranks.is_empty()
                    && fuller.ranks.iter().all(is_named)
                    && fuller.ranks.len() >= present.ranks.len()
            };
            let fuller = if with_output { diagnoser.diagnose(&whole).filter(agrees) } else { None };
            let cannot_match = present.cannot_match;
            let _ = done.send(Verdict { cannot_match, ..fuller.unwrap_or(present) });
        });
    }

    fn answer(&mut self) -> Option<Verdict> {
        match self.pending.as_ref()?.recv_timeout(BRIEF) {
            Ok(verdict) => Some(verdict),
            Err(mpsc::RecvTimeoutError::Timeout) => None,
            // The stall is still worth an event.
            Err(mpsc::RecvTimeoutError::Disconnected) => Some(Verdict::default()),
        }
    }
}
