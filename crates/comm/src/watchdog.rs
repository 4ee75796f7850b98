//! The thread that ends the process when a blocking call outlives its deadline.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::options::Hook;
use crate::peers::Peers;
use crate::{Error, Result, lock};

type Explain = Box<dyn FnOnce() -> Error + Send>;

struct Watched {
    /// `None` where the time-out reaches beyond what the clock can count.
    deadline: Option<Instant>,
    explain: Explain,
}

/// A handle on the watchdog. Its thread ends soon after the last handle is dropped.
#[derive(Clone)]
pub(crate) struct Watchdog(Arc<Shared>);

struct Shared {
    calls: Mutex<Vec<Option<Watched>>>,
    report: Hook<Error>,
    peers: OnceLock<Weak<dyn Peers>>,
}

/// Ends the watch when it is dropped.
#[must_use]
pub(crate) struct Guard {
    watchdog: Watchdog,
    slot: usize,
}

impl Watchdog {
    pub(crate) fn start(report: Hook<Error>) -> Result<Self> {
        let shared = Arc::new(Shared { calls: Mutex::default(), report, peers: OnceLock::new() });
        let weak = Arc::downgrade(&shared);
        let patrol = move || {
            while weak.upgrade().map(|shared| shared.patrol()).is_some() {
                thread::sleep(Duration::from_millis(100));
            }
        };
        thread::Builder::new().name("watchdog".to_owned()).spawn(patrol).map_err(no_thread)?;
        Ok(Self(shared))
    }

    /// From now on a hang takes the other processes down too.
    pub(crate) fn end_with(&self, peers: &Arc<dyn Peers>) {
        self.0.peers.get_or_init(|| Arc::downgrade(peers));
    }

    pub(crate) fn watch(&self, deadline: Option<Instant>, explain: Explain) -> Guard {
        let mut calls = lock(&self.0.calls);
        let slot = calls.iter().position(Option::is_none).unwrap_or_else(|| {
            calls.push(None);
            calls.len() - 1
        });
        calls[slot] = Some(Watched { deadline, explain });
        Guard { watchdog: self.clone(), slot }
    }
}

impl Shared {
    fn patrol(&self) {
        let now = Instant::now();
        // The lock is kept to the end, so that a call that returns just too late goes no further.
        let mut calls = lock(&self.calls);
        let overdue = |call: &mut Watched| call.deadline.is_some_and(|deadline| deadline < now);
        if let Some(Watched { explain, .. }) = calls.iter_mut().find_map(|call| call.take_if(overdue)) {
            (self.report)(&explain());
            end_process(self.peers.get().and_then(Weak::upgrade).as_deref(), 1);
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _finished = lock(&self.watchdog.0.calls)[self.slot].take();
    }
}

/// Ends this process, and its peers if it has any, without running exit handlers: those of CUDA and MPI wait for the
/// very calls that hang.
pub(crate) fn end_process(peers: Option<&dyn Peers>, status: u8) -> ! {
    // SAFETY: `_exit` may be called at any time.
    let exit = move || unsafe { libc::_exit(status.into()) };
    if let Some(peers) = peers {
        // The library's own abort may need a lock that a hanging call holds.
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(Duration::from_secs(5));
            exit()
        });
        peers.abort(status);
    }
    exit()
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    Error::Unavailable(format!("cannot start a thread: {cause}; raise `ulimit -u`, or use fewer ranks per process"))
}
