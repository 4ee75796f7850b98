//! The discrete-event engine, which runs the programs of one or more operations on one machine.
//!
//! An *actor* is one lane of one position. It runs ahead on its own clock for as long as it only receives, and
//! waits for the engine's clock before it touches anything shared: a link or the reducer. So a transfer over one
//! link costs one event. The functions on that path are `inline(always)`: left as calls, they cost a tenth more time.

mod actor;
mod deadlock;
mod mailbox;
mod queue;
mod transport;

use std::ops::Range;

use self::actor::Actor;
use self::mailbox::{Mail, MessageId};
use self::queue::Queue;
use self::transport::Transport;
use crate::error::Error;
use crate::program::{Landing, Problem, Program, Span};
use crate::time::{END_OF_TIME, Picoseconds};
use crate::topology::{LinkId, Topology};

/// One collective call, ready to run.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub(crate) problem: Problem<'a>,
    pub(crate) program: &'a dyn Program,
    pub(crate) costs: Costs,
}

/// What the software adds to the hardware's times.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Costs {
    pub(crate) launch: Picoseconds,
    /// Copying within each rank, before its first step.
    pub(crate) copy: Picoseconds,
    /// No operation takes less. What it adds counts as latency.
    pub(crate) least: Picoseconds,
    pub(crate) inside_node: Carriage,
    pub(crate) between_nodes: Carriage,
}

/// What a protocol adds to each message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Carriage {
    /// Time on a link, over that of the bare payload.
    pub(crate) stretch: f64,
    pub(crate) latency: Picoseconds,
}

impl Default for Carriage {
    fn default() -> Self {
        Self { stretch: 1.0, latency: 0 }
    }
}

/// What the longest chain of events up to some moment was spent on. The rest of that time was queueing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Path {
    pub(crate) latency: Picoseconds,
    pub(crate) transfer: Picoseconds,
    pub(crate) reduction: Picoseconds,
}

/// How one operation went.
#[derive(Debug, Clone, Default)]
pub(crate) struct Timing {
    pub(crate) end: Picoseconds,
    pub(crate) path: Path,
    /// When the last receive of each phase was done; zero for a phase without any.
    pub(crate) phase_ends: Vec<Picoseconds>,
}

/// How a run went.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    pub(crate) operations: Vec<Timing>,
    pub(crate) transfers: u64,
    /// Whether any transfer waited for a link.
    pub(crate) contended: bool,
    /// How long each link that was used was busy, in the order of the links.
    pub(crate) busy: Vec<(LinkId, Picoseconds)>,
}

/// Who acts: a position of the run's only operation, and one of its lanes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) position: u32,
    pub(crate) lane: u16,
}

/// A message as its receiver has finished with it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Receipt {
    pub(crate) message: MessageId,
    pub(crate) from: u32,
    pub(crate) to: Seat,
    pub(crate) phase: u8,
    pub(crate) landing: Landing,
    pub(crate) span: Span,
    /// When it was sent, and when its last byte arrived.
    pub(crate) flight: (Picoseconds, Picoseconds),
    /// When the receiver turned to it, and when it was done.
    pub(crate) handling: (Picoseconds, Picoseconds),
}

/// Watches the messages of a run, in the order in which each lane sends and receives them.
pub(crate) trait Observer {
    fn sent(&mut self, _message: MessageId, _from: u32, _span: Span) {}
    fn received(&mut self, _receipt: &Receipt) {}
}

impl Observer for () {}

/// When to give up on a run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) events: u64,
    pub(crate) time: Picoseconds,
}

impl Limits {
    const NONE: Self = Self { events: u64::MAX, time: u64::MAX };
}

#[derive(Debug, Clone, Copy)]
enum Event {
    /// An actor's clock has been reached.
    Wake(u32),
    /// The head of a piece has reached its next link.
    Hop(u32),
    /// A connection may post its next piece.
    Post(u32),
    /// A piece has arrived, and its slot is free.
    Slot(u32),
}

/// Runs `operations`, all from time zero.
pub(crate) fn run(operations: &[Operation<'_>], observer: &mut impl Observer) -> Result<Outcome, Error> {
    let mut engine = Engine::new(operations, false, observer);
    engine.run(Limits::NONE);
    engine.outcome()
}

/// How a run under limits ended.
pub(crate) enum Ending {
    Finished(Outcome),
    TooManyEvents,
    TooLate,
}

/// Runs one operation until it ends or passes a limit.
pub(crate) fn run_within(operation: Operation<'_>, limits: Limits) -> Result<Ending, Error> {
    let (operations, mut nobody) = ([operation], ());
    let mut engine = Engine::new(&operations, false, &mut nobody);
    match engine.run(limits) {
        true => engine.outcome().map(Ending::Finished),
        false if engine.queue.now() > limits.time => Ok(Ending::TooLate),
        false => Ok(Ending::TooManyEvents),
    }
}

/// The time of an operation if every lane had a wire of its own to each peer, and devices cost nothing.
pub(crate) fn ideal_time(operation: Operation<'_>) -> Result<Picoseconds, Error> {
    let (operations, mut nobody) = ([Operation { costs: Costs::default(), ..operation }], ());
    let mut engine = Engine::new(&operations, true, &mut nobody);
    engine.run(Limits::NONE);
    Ok(engine.outcome()?.operations[0].end)
}

struct Engine<'a, O> {
    topology: &'a Topology,
    operations: &'a [Operation<'a>],
    /// The actors of each operation, lane fastest.
    casts: Vec<Cast>,
    actors: Vec<Actor>,
    /// Actors that can go on at once.
    ready: Vec<u32>,
    queue: Queue<Event>,
    mail: Mail,
    transport: Transport<'a>,
    /// Picoseconds for each byte reduced.
    reduce_pace: Option<f64>,
    /// When each rank's reducer is free.
    reducers: Vec<Picoseconds>,
    /// In an ideal run nothing is shared, so the engine's clock stands still and actors just take turns.
    is_ideal: bool,
    transfers: u64,
    observer: &'a mut O,
}

struct Cast {
    actors: Range<u32>,
    lanes: u32,
    timing: Timing,
}

impl<'a, O: Observer> Engine<'a, O> {
    fn new(operations: &'a [Operation<'a>], is_ideal: bool, observer: &'a mut O) -> Self {
        let topology = operations[0].problem.topology;
        let (mut actors, mut casts, mut queue) = (Vec::new(), Vec::new(), Queue::new());
        for (index, Operation { problem, program, costs }) in (0..).zip(operations) {
            let first = actors.len() as u32;
            let switches = program.switches().into_iter().map(|position| (problem.members[position as usize], true));
            for (position, (rank, is_switch)) in
                (0..).zip(problem.members.iter().map(|rank| (*rank, false)).chain(switches))
            {
                for lane in 0..program.lanes() {
                    queue.push(0, Event::Wake(actors.len() as u32));
                    actors.push(Actor::new(index, Seat { position, lane }, rank, is_switch, costs));
                }
            }
            let timing = Timing { phase_ends: vec![0; program.phases().len()], ..Timing::default() };
            casts.push(Cast { actors: first..actors.len() as u32, lanes: program.lanes().into(), timing });
        }
        let reduce_pace = topology.device.reduce_bandwidth.filter(|_| !is_ideal).map(|bandwidth| 1e12 / bandwidth);
        Self {
            topology,
            operations,
            casts,
            transport: Transport::new(topology, is_ideal, actors.len()),
            actors,
            ready: Vec::new(),
            queue,
            mail: Mail::new(),
            reduce_pace,
            reducers: vec![0; if reduce_pace.is_some() { topology.ranks() as usize } else { 0 }],
            is_ideal,
            transfers: 0,
            observer,
        }
    }

    /// Returns whether the events ran out within the limits.
    fn run(&mut self, limits: Limits) -> bool {
        let mut events = 0;
        while let Some(event) = self.queue.pop() {
            events += 1;
            if events + self.transfers > limits.events || self.queue.now() > limits.time {
                return false;
            }
            match event {
                Event::Wake(actor) => self.act(actor),
                Event::Hop(piece) => self.resume_piece(piece),
                Event::Post(connection) => self.resume_connection(connection),
                Event::Slot(connection) => self.free_slot(connection),
            }
            while let Some(actor) = self.ready.pop() {
                self.act(actor);
            }
        }
        true
    }

    fn outcome(mut self) -> Result<Outcome, Error> {
        self.check_finished()?;
        for (cast, operation) in self.casts.iter_mut().zip(self.operations) {
            let actors = &self.actors[cast.actors.start as usize..cast.actors.end as usize];
            if let Some(last) = actors.iter().max_by_key(|actor| actor.clock) {
                (cast.timing.end, cast.timing.path) = (last.clock, last.path);
            }
            cast.timing.path.latency += operation.costs.least.saturating_sub(cast.timing.end);
            cast.timing.end = cast.timing.end.max(operation.costs.least);
            if cast.timing.end >= END_OF_TIME {
                return Err(Error::too_long());
            }
        }
        Ok(Outcome {
            operations: self.casts.into_iter().map(|cast| cast.timing).collect(),
            transfers: self.transfers,
            contended: self.transport.contended,
            busy: self.transport.busy_links(),
        })
    }
}
