//! The timeline of one run.

use crate::engine::{self, Observer, Receipt};
use crate::error::Error;
use crate::plan::Plan;
use crate::time::to_microseconds;

/// The most transfers in a timeline. That many make a file of about 200 MB.
const MOST_TRACED_TRANSFERS: u64 = 1 << 20;

/// Every message of one run.
pub struct Timeline {
    /// The name of each position.
    names: Vec<String>,
    phases: Vec<String>,
    element_bytes: u64,
    correction: f64,
    receipts: Vec<Receipt>,
}

impl Observer for Timeline {
    fn received(&mut self, receipt: &Receipt) {
        if receipt.from != receipt.to.position {
            self.receipts.push(*receipt);
        }
    }
}

impl Timeline {
    pub(crate) fn record(plan: &Plan<'_>, transfers: u64) -> Result<Self, Error> {
        if transfers > MOST_TRACED_TRANSFERS {
            return Err(Error::Request(format!(
                "this run has {transfers} transfers, more than the limit of {MOST_TRACED_TRANSFERS} for --trace; \
                 trace fewer ranks"
            )));
        }
        let members = plan.problem.members;
        let switches = plan.program.switches().into_iter().map(|at| format!("switch of rank {}", members[at as usize]));
        let mut timeline = Self {
            names: members.iter().map(|rank| format!("rank {rank}")).chain(switches).collect(),
            phases: plan.program.phases(),
            element_bytes: plan.problem.element_bytes,
            correction: plan.correction.unwrap_or(1.0),
            receipts: Vec::new(),
        };
        engine::run(&[plan.operation()], &mut timeline)?;
        Ok(timeline)
    }

    /// The name of each position: the ranks, then the switches that reduce.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Every message, in the order of arrival.
    pub fn messages(&self) -> impl Iterator<Item = TimedMessage<'_>> {
        let micros = |time| (to_microseconds(time) * self.correction * 1e6).round() / 1e6;
        self.receipts.iter().map(move |receipt| {
            let Receipt { flight: (sent, arrived), handling: (begun, done), to, .. } = *receipt;
            let until_done = |start| (micros(start), micros(done - start));
            TimedMessage {
                phase: &self.phases[usize::from(receipt.phase)],
                from: &self.names[receipt.from as usize],
                to: to.position as usize,
                lane: to.lane as usize,
                bytes: receipt.span.length * self.element_bytes,
                sent_us: micros(sent),
                arrived_us: micros(arrived),
                handling_us: until_done(begun.max(sent)),
                reduction_us: (done > arrived.max(begun)).then(|| until_done(arrived.max(begun))),
            }
        })
    }
}

/// One message of a [`Timeline`].
pub struct TimedMessage<'a> {
    /// The phase of the algorithm that it belongs to.
    pub phase: &'a str,
    /// The name of the sender.
    pub from: &'a str,
    /// The position of the receiver.
    pub to: usize,
    /// The receiver's lane that takes it.
    pub lane: usize,
    /// Its size.
    pub bytes: u64,
    /// When it left.
    pub sent_us: f64,
    /// When it arrived.
    pub arrived_us: f64,
    /// When the lane turned to it, and how long it was busy with it.
    pub handling_us: (f64, f64),
    /// When its reduction began, and how long that took.
    pub reduction_us: Option<(f64, f64)>,
}
