//! The queue of future events, and the pool that holds what they refer to.

use std::ops::{Index, IndexMut};

use crate::time::Picoseconds;

/// A radix heap: time never goes back, so events are filed by the highest bit in which their time differs from the
/// present. Events at one time leave in the order in which they came, which makes a run deterministic.
pub(super) struct Queue<T> {
    now: Picoseconds,
    due: Vec<T>,
    next_due: usize,
    later: [Vec<(Picoseconds, T)>; 64],
    /// One bit for each bucket of `later` that holds something.
    occupied: u64,
}

/// A bucket that has grown past this gives its memory back when it is emptied.
const KEPT_CAPACITY: usize = 4096;

impl<T: Copy> Queue<T> {
    pub(super) fn new() -> Self {
        Self { now: 0, due: Vec::new(), next_due: 0, later: std::array::from_fn(|_| Vec::new()), occupied: 0 }
    }

    #[inline]
    pub(super) fn now(&self) -> Picoseconds {
        self.now
    }

    /// Adds an event; one in the past happens now.
    #[inline]
    pub(super) fn push(&mut self, time: Picoseconds, event: T) {
        if time <= self.now {
            return self.due.push(event);
        }
        let bucket = (time ^ self.now).ilog2() as usize;
        self.later[bucket].push((time, event));
        self.occupied |= 1 << bucket;
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        if self.next_due == self.due.len() {
            self.advance()?;
        } else if self.next_due > KEPT_CAPACITY.max(self.due.len() / 2) {
            self.due.drain(..self.next_due);
            self.next_due = 0;
        }
        self.next_due += 1;
        Some(self.due[self.next_due - 1])
    }

    fn advance(&mut self) -> Option<()> {
        let bucket = self.occupied.trailing_zeros() as usize;
        let mut events = std::mem::take(self.later.get_mut(bucket)?);
        self.occupied &= !(1 << bucket);
        self.now = events.iter().map(|(time, _)| *time).min()?;
        self.due.clear();
        self.next_due = 0;
        events.drain(..).for_each(|(time, event)| self.push(time, event));
        if events.capacity() <= KEPT_CAPACITY {
            self.later[bucket] = events;
        }
        Some(())
    }
}

/// Values under small numbers that are used again, so that memory follows what is alive.
pub(super) struct Pool<T> {
    values: Vec<T>,
    free: Vec<u32>,
}

impl<T> Pool<T> {
    pub(super) fn new() -> Self {
        Self { values: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub(super) fn add(&mut self, value: T) -> u32 {
        if let Some(id) = self.free.pop() {
            self.values[id as usize] = value;
            return id;
        }
        self.values.push(value);
        self.values.len() as u32 - 1
    }

    #[inline]
    pub(super) fn release(&mut self, id: u32) {
        self.free.push(id);
    }

    pub(super) fn any_alive(&self) -> Option<&T> {
        if self.free.len() == self.values.len() {
            return None;
        }
        let mut alive = vec![true; self.values.len()];
        self.free.iter().for_each(|id| alive[*id as usize] = false);
        self.values.iter().zip(alive).find_map(|(value, alive)| alive.then_some(value))
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.values[id as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.values[id as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn events_leave_by_time_and_then_in_order_of_arrival(times in prop::collection::vec(0..300u64, 0..200)) {
            let mut queue = Queue::new();
            times.iter().enumerate().for_each(|(index, time)| queue.push(*time, index));
            let mut expected: Vec<usize> = (0..times.len()).collect();
            expected.sort_by_key(|index| times[*index]);
            prop_assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), expected);
        }
    }
}
