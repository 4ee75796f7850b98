//! One rank, on its thread.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::log::Log;
use crate::memory::Span;
use crate::transport::identity;
use crate::wait::{Alarm, Wait};
use crate::world::Process;
use crate::{DataType, GroupOptions, ProcessGroup, Result};

/// One rank of a [`World`](crate::World). It stays on its thread, as do its buffers and groups.
#[derive(Clone)]
pub struct Rank(Rc<Seat>);

struct Seat {
    process: Arc<Process>,
    index: usize,
    run: u64,
    alarm: Alarm,
    log: Log,
    world_groups: Cell<u64>,
    troubled: Cell<bool>,
    token: RefCell<Option<Span>>,
}

/// Where a rank's buffers are: its GPU, or the host. See [`GroupOptions::device`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Device(usize);

impl Rank {
    pub(crate) fn new(process: Arc<Process>, index: usize, run: u64, alarm: Alarm) -> Self {
        let log = Log::new(process.options.log.as_ref(), &process.places[index]);
        let (world_groups, troubled, token) = Default::default();
        Self(Rc::new(Seat { process, index, run, alarm, log, world_groups, troubled, token }))
    }

    /// Its number in the world.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// How many ranks the world has.
    pub fn world_size(&self) -> usize {
        self.0.process.places.len()
    }

    /// Its device.
    pub fn device(&self) -> Device {
        Device(self.0.process.places[self.0.index].device)
    }

    /// A new group of all ranks. Every rank must make these in the same order.
    pub fn world_group(&self, mut options: GroupOptions) -> Result<ProcessGroup> {
        let serial = self.0.world_groups.replace(self.0.world_groups.get() + 1);
        options.name.get_or_insert_with(|| "world".to_owned());
        let ranks = (0..self.world_size()).collect();
        ProcessGroup::new(self, identity((self.0.run, serial)), ranks, self.index(), options, None)
    }

    pub(crate) fn process(&self) -> &Arc<Process> {
        &self.0.process
    }

    pub(crate) fn log(&self) -> &Log {
        &self.0.log
    }

    /// The element that barriers reduce. It is kept, because freeing GPU memory waits for the whole device.
    pub(crate) fn token(&self) -> Result<Span> {
        let mut token = self.0.token.borrow_mut();
        match token.as_ref().filter(|token| token.check_not_lost().is_ok()) {
            Some(token) => Ok(token.clone()),
            None => Ok(token.insert(self.buffer(DataType::Int32, 1)?.span()).clone()),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn wait(&self, timeout: Duration) -> Wait {
        self.0.process.wait(timeout, &self.0.alarm)
    }

    pub(crate) fn note_trouble(&self) {
        self.0.troubled.set(true);
    }

    /// Whether something has failed here, so that the other ranks cannot be counted on for an orderly shutdown.
    pub(crate) fn is_troubled(&self) -> bool {
        self.0.troubled.get() || self.0.alarm.get().is_some() || std::thread::panicking()
    }
}
