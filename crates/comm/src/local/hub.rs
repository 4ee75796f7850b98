//! Where the threads of one group meet, and leave messages for each other.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::transport::{Action, Transfer};
use crate::wait::{Stop, Wait};
use crate::{Error, Result, lock};

/// What the threads of a process share for each group, for as long as one of them holds it.
pub(crate) struct Registry<T>(Mutex<HashMap<u64, Weak<T>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Registry<T> {
    pub(crate) fn get(&self, id: u64, make: impl FnOnce() -> T) -> Arc<T> {
        let mut known = lock(&self.0);
        if known.len() == known.capacity() {
            known.retain(|_, shared| shared.strong_count() > 0);
        }
        known.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let shared = Arc::new(make());
            known.insert(id, Arc::downgrade(&shared));
            shared
        })
    }
}

/// A promise to one thread, kept by another.
pub(crate) struct Ticket<T> {
    outcome: OnceLock<Result<T>>,
    holder: Thread,
}

impl<T: Clone> Ticket<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self { outcome: OnceLock::new(), holder: thread::current() })
    }

    fn keep(&self, outcome: Result<T>) {
        self.outcome.get_or_init(|| outcome);
        self.holder.unpark();
    }

    pub(crate) fn wait(&self, wait: &Wait, explain: impl FnOnce(Stop) -> Error) -> Result<T> {
        // A partner is usually a moment away, and yielding to it is much quicker than being woken.
        let mut yields = 16;
        loop {
            match (self.outcome.get(), wait.stop()) {
                (Some(outcome), _) => return outcome.clone(),
                (None, Some(stop)) => return Err(explain(stop)),
                (None, None) if yields == 0 => thread::park_timeout(wait.remaining().min(Duration::from_millis(250))),
                (None, None) => {
                    yields -= 1;
                    thread::yield_now();
                }
            }
        }
    }
}

type Waiting<T> = (Transfer, Arc<Ticket<T>>);

/// The members of one group that are in this process.
pub(crate) struct Hub {
    /// The world rank in each seat.
    ranks: Vec<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seats: Vec<Option<Waiting<Arc<[Transfer]>>>>,
    taken: usize,
    /// By sender and receiver: either sends that wait for their receives, or the reverse.
    messages: HashMap<(usize, usize), VecDeque<Waiting<()>>>,
    broken: Option<Error>,
}

impl Hub {
    pub(crate) fn new(ranks: Vec<usize>) -> Self {
        Self { state: Mutex::new(State { seats: vec![None; ranks.len()], ..State::default() }), ranks }
    }

    /// Waits until every seat is taken. The last to come checks that the transfers agree and does the `work`, and then
    /// all get the transfers, by seat.
    pub(crate) fn meet(
        &self,
        seat: usize,
        transfer: &Transfer,
        wait: &Wait,
        work: impl FnOnce(&[Transfer]) -> Result<()>,
    ) -> Result<Arc<[Transfer]>> {
        let ticket = Ticket::new();
        let mut state = lock(&self.state);
        if let Some(cause) = &state.broken {
            return Err(cause.clone());
        }
        state.seats[seat] = Some((transfer.clone(), ticket.clone()));
        state.taken += 1;
        if state.taken < self.ranks.len() {
            drop(state);
            return ticket.wait(wait, |stop| self.leave(|missing| wait.error(stop, transfer, missing)));
        }
        state.taken = 0;
        let (all, tickets): (Vec<_>, Vec<_>) = state.seats.iter_mut().filter_map(Option::take).unzip();
        drop(state);
        let shape = |transfer: &Transfer| (transfer.action, transfer.data_type, transfer.count);
        let outcome = match all.iter().find(|other| shape(other) != shape(&all[0])) {
            Some(odd) => Err(all[0].mismatch(odd)),
            None => work(&all).map(|()| Arc::from(all)),
        };
        tickets.iter().for_each(|ticket| ticket.keep(outcome.clone()));
        outcome
    }

    /// Gives up on a meeting. Those who wait in it too get the same error, since they wait for the same ranks.
    fn leave(&self, explain: impl FnOnce(Vec<usize>) -> Error) -> Error {
        let mut state = lock(&self.state);
        let empty = self.ranks.iter().zip(&state.seats).filter(|(_, seat)| state.taken > 0 && seat.is_none());
        let error = explain(empty.map(|(&rank, _)| rank).collect());
        state.break_up(&error).clone()
    }

    /// Posts a send or a receive. Whichever of the two comes second does the copying.
    pub(crate) fn post(&self, transfer: &Transfer) -> Arc<Ticket<()>> {
        let is_send = |transfer: &Transfer| matches!(transfer.action, Action::Send { .. });
        let (ticket, own, peer) = (Ticket::new(), transfer.group.rank(), transfer.peer().unwrap_or_default());
        let mut state = lock(&self.state);
        if let Some(cause) = &state.broken {
            ticket.keep(Err(cause.clone()));
            return ticket;
        }
        let queue = state.messages.entry(if is_send(transfer) { (own, peer) } else { (peer, own) }).or_default();
        let answers = queue.front().is_some_and(|(other, _)| is_send(other) != is_send(transfer));
        let Some((other, other_ticket)) = answers.then(|| queue.pop_front()).flatten() else {
            queue.push_back((transfer.clone(), ticket.clone()));
            return ticket;
        };
        drop(state);
        let (send, receive) = if is_send(transfer) { (transfer, &other) } else { (&other, transfer) };
        let outcome = if send.input.bytes() == receive.output.bytes() {
            // SAFETY: both ranks keep off their buffers until their tickets are kept, or else lose them.
            unsafe { receive.output.copy_from(&send.input) };
            Ok(())
        } else {
            Err(send.mismatch(receive))
        };
        other_ticket.keep(outcome.clone());
        ticket.keep(outcome);
        ticket
    }

    /// Ends every wait here, now and later, with `cause`.
    pub(crate) fn break_up(&self, cause: &Error) {
        lock(&self.state).break_up(cause);
    }
}

impl State {
    /// Returns the first cause.
    fn break_up(&mut self, cause: &Error) -> &Error {
        let cause = self.broken.get_or_insert_with(|| cause.clone());
        self.seats.iter_mut().filter_map(Option::take).for_each(|(_, ticket)| ticket.keep(Err(cause.clone())));
        self.messages.drain().flat_map(|(_, queue)| queue).for_each(|(_, ticket)| ticket.keep(Err(cause.clone())));
        cause
    }
}
