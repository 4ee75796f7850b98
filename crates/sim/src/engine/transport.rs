//! How a message crosses the machine.
//!
//! Links serve first come, first served, and cut through: the head of a piece moves on as soon as it has its turn on
//! a link, which it then holds for its bytes over that link's bandwidth. Its tail cannot pass a link before it has
//! passed the one before. So on an idle path a piece takes the latencies plus its bytes over the narrowest bandwidth.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::actor::State;
use super::mailbox::MessageId;
use super::queue::Pool;
use super::{Carriage, Engine, Event, Observer};
use crate::time::{self, Picoseconds};
use crate::topology::{Cursor, Hop, LinkId, Router, Topology};

const NOBODY: u32 = u32::MAX;

pub(super) struct Transport<'a> {
    router: Router<'a>,
    /// When each link is next free, and how long it has been busy.
    links: Vec<(Picoseconds, Picoseconds)>,
    pub(super) contended: bool,
    /// The way that each actor last sent, since most send the same way again.
    last_ways: Vec<Option<Way>>,
    /// In an ideal run, each actor's own wires to its latest peers, the most recent first.
    private_wires: Vec<[PrivateWire; 3]>,
    pieces: Pool<Piece>,
    slot_size: u64,
    slots: u32,
    connections: Pool<Connection>,
    connection_between: FxHashMap<(u32, u32), u32>,
}

/// The start of the route to one receiver.
#[derive(Debug, Clone, Copy)]
struct Way {
    receiver: u32,
    rank: u32,
    first: Hop,
    carriage: Carriage,
}

#[derive(Debug, Clone, Copy)]
struct PrivateWire {
    receiver: u32,
    pace: f64,
    latency: Picoseconds,
    free: Picoseconds,
}

/// Part of a message, or all of it, on its way.
#[derive(Debug, Clone, Copy)]
struct Piece {
    message: MessageId,
    connection: u32,
    rank: u32,
    cursor: Cursor,
    bytes: u64,
    carriage: Carriage,
    /// When its last byte reaches the next link.
    tail: Picoseconds,
    /// The sum of the latencies, and the slowest pace, of the links so far.
    latency: Picoseconds,
    pace: f64,
    /// Its time on the slowest of them.
    duration: Picoseconds,
}

impl Piece {
    #[inline]
    fn new(message: MessageId, bytes: u64, way: &Way, connection: u32) -> Self {
        let (rank, carriage) = (way.rank, way.carriage);
        Self {
            message,
            connection,
            rank,
            cursor: Cursor::Arrived,
            bytes,
            carriage,
            tail: 0,
            latency: 0,
            pace: 0.0,
            duration: 0,
        }
    }
}

/// The slots from one rank to another.
struct Connection {
    ends: (u32, u32),
    /// Each message that is not all posted: its sender, its way, and the bytes left.
    waiting: VecDeque<(MessageId, u32, Way, u64)>,
    in_flight: u32,
    /// Whether the last piece posted has yet to get its turn on the first link.
    is_held_up: bool,
}

impl<'a> Transport<'a> {
    pub(super) fn new(topology: &'a Topology, is_ideal: bool, actors: usize) -> Self {
        let unused = PrivateWire { receiver: NOBODY, pace: 0.0, latency: 0, free: 0 };
        Self {
            router: Router::new(topology),
            links: vec![(0, 0); if is_ideal { 0 } else { topology.link_count() }],
            contended: false,
            last_ways: vec![None; if is_ideal { 0 } else { actors }],
            private_wires: vec![[unused; 3]; if is_ideal { actors } else { 0 }],
            pieces: Pool::new(),
            slot_size: topology.device.slot_size.unwrap_or(u64::MAX),
            slots: topology.device.slots.unwrap_or(u32::MAX),
            connections: Pool::new(),
            connection_between: FxHashMap::default(),
        }
    }

    pub(super) fn last_piece_of(&self, bytes: u64) -> u64 {
        bytes.checked_sub(1).map_or(0, |before_last| before_last % self.slot_size + 1)
    }

    pub(super) fn busy_links(&self) -> Vec<(LinkId, Picoseconds)> {
        (0..).zip(&self.links).filter(|(_, (_, busy))| *busy > 0).map(|(link, (_, busy))| (link, *busy)).collect()
    }
}

impl<O: Observer> Engine<'_, O> {
    /// Sends a message from one actor to another.
    #[inline]
    pub(super) fn dispatch(&mut self, sender: u32, receiver: u32, message: MessageId) {
        if self.is_ideal {
            return self.dispatch_on_private_wire(sender, receiver, message);
        }
        let way = match self.transport.last_ways[sender as usize] {
            Some(way) if way.receiver == receiver => way,
            _ => {
                let way = self.way(sender, receiver);
                *self.transport.last_ways[sender as usize].insert(way)
            }
        };
        let bytes = self.mail.messages[message].bytes;
        if self.transport.slot_size < u64::MAX || self.transport.slots < u32::MAX {
            return self.enqueue(sender, way, message, bytes);
        }
        let departed = self.travel(Piece::new(message, bytes, &way, NOBODY), way.first);
        let actor = &mut self.actors[sender as usize];
        actor.departed = actor.departed.max(departed);
    }

    fn way(&mut self, sender: u32, receiver: u32) -> Way {
        let (from, to) = (&self.actors[sender as usize], &self.actors[receiver as usize]);
        let first = match (from.is_switch, to.is_switch) {
            (true, _) => self.transport.router.switch_link(to.rank, false),
            (_, true) => self.transport.router.switch_link(from.rank, true),
            _ => self.transport.router.first(from.rank, to.rank),
        };
        let (costs, node_size) = (&self.operations[from.operation as usize].costs, self.topology.node_size());
        let carriage =
            if from.rank / node_size == to.rank / node_size { costs.inside_node } else { costs.between_nodes };
        Way { receiver, rank: to.rank, first, carriage }
    }

    /// Takes a piece over `hop`, and on for as long as no time passes. Returns when it began on `hop`.
    #[inline(always)]
    fn travel(&mut self, mut piece: Piece, mut hop: Hop) -> Picoseconds {
        let now = self.queue.now();
        let mut began = None;
        loop {
            let (free, busy) = &mut self.transport.links[hop.link as usize];
            let pace = hop.pace * piece.carriage.stretch;
            let (start, duration) = (now.max(*free), time::to_carry(piece.bytes, pace));
            self.transport.contended |= start > now;
            *free = start.saturating_add(duration);
            *busy = busy.saturating_add(duration);
            piece.tail = piece.tail.max(*free).saturating_add(hop.latency);
            piece.latency = piece.latency.saturating_add(hop.latency);
            piece.pace = if pace > piece.pace { pace } else { piece.pace };
            piece.duration = piece.duration.max(duration);
            piece.cursor = hop.next;
            let began = *began.get_or_insert(start);
            let head = start.saturating_add(hop.latency);
            if head > now && hop.next != Cursor::Arrived {
                let id = self.transport.pieces.add(piece);
                self.queue.push(head, Event::Hop(id));
                return began;
            }
            let Some(next) = self.transport.router.next(hop.next, piece.rank) else {
                self.arrive(&piece);
                return began;
            };
            hop = next;
        }
    }

    pub(super) fn resume_piece(&mut self, id: u32) {
        let piece = self.transport.pieces[id];
        self.transport.pieces.release(id);
        if let Some(hop) = self.transport.router.next(piece.cursor, piece.rank) {
            self.travel(piece, hop);
        }
    }

    #[inline(always)]
    fn arrive(&mut self, piece: &Piece) {
        if piece.connection != NOBODY {
            self.queue.push(piece.tail, Event::Slot(piece.connection));
        }
        let message = &mut self.mail.messages[piece.message];
        message.arrival = piece.tail.saturating_add(piece.carriage.latency);
        message.first_arrival = message.first_arrival.min(message.arrival);
        message.bytes_to_come -= piece.bytes;
        if message.bytes_to_come == 0 {
            let path = &mut message.path;
            path.latency = path.latency.saturating_add(piece.latency).saturating_add(piece.carriage.latency);
            let whole =
                if piece.bytes == message.bytes { piece.duration } else { time::to_carry(message.bytes, piece.pace) };
            path.transfer = path.transfer.saturating_add(whole);
            self.deliver(piece.message);
        }
    }

    fn dispatch_on_private_wire(&mut self, sender: u32, receiver: u32, id: MessageId) {
        let known = self.transport.private_wires[sender as usize].iter().position(|wire| wire.receiver == receiver);
        self.transport.private_wires[sender as usize][..=known.unwrap_or(2)].rotate_right(1);
        if known.is_none() {
            let way = self.way(sender, receiver);
            let route = std::iter::successors(Some(way.first), |hop| self.transport.router.next(hop.next, way.rank));
            let (pace, latency) = route
                .fold((0.0, 0u64), |(pace, latency), hop| (hop.pace.max(pace), latency.saturating_add(hop.latency)));
            self.transport.private_wires[sender as usize][0] = PrivateWire { receiver, pace, latency, free: 0 };
        }
        let (wire, message) = (&mut self.transport.private_wires[sender as usize][0], &mut self.mail.messages[id]);
        wire.free = wire.free.max(message.sent).saturating_add(time::to_carry(message.bytes, wire.pace));
        message.arrival = wire.free.saturating_add(wire.latency);
        self.deliver(id);
    }

    fn enqueue(&mut self, sender: u32, way: Way, message: MessageId, bytes: u64) {
        let Transport { connections, connection_between, .. } = &mut self.transport;
        let end = |actor: &super::Actor| actor.rank * 2 + u32::from(actor.is_switch);
        let ends = (end(&self.actors[sender as usize]), end(&self.actors[way.receiver as usize]));
        let open = || connections.add(Connection { ends, waiting: VecDeque::new(), in_flight: 0, is_held_up: false });
        let id = *connection_between.entry(ends).or_insert_with(open);
        connections[id].waiting.push_back((message, sender, way, bytes));
        self.actors[sender as usize].unposted += 1;
        self.post(id);
    }

    pub(super) fn resume_connection(&mut self, id: u32) {
        self.transport.connections[id].is_held_up = false;
        self.post(id);
    }

    pub(super) fn free_slot(&mut self, id: u32) {
        let connection = &mut self.transport.connections[id];
        connection.in_flight -= 1;
        if connection.in_flight > 0 || !connection.waiting.is_empty() {
            return self.post(id);
        }
        self.transport.connection_between.remove(&connection.ends);
        self.transport.connections.release(id);
    }

    /// Posts pieces while there are slots, but only one ahead of the first link, so that memory stays small.
    fn post(&mut self, id: u32) {
        loop {
            let connection = &mut self.transport.connections[id];
            if connection.is_held_up || connection.in_flight == self.transport.slots {
                return;
            }
            let Some((message, sender, way, left)) = connection.waiting.pop_front() else { return };
            let bytes = left.min(self.transport.slot_size);
            if left > bytes {
                connection.waiting.push_front((message, sender, way, left - bytes));
            }
            connection.in_flight += 1;
            let departed = self.travel(Piece::new(message, bytes, &way, id), way.first);
            if departed > self.queue.now() {
                self.transport.connections[id].is_held_up = true;
                self.queue.push(departed, Event::Post(id));
            }
            let actor = &mut self.actors[sender as usize];
            actor.departed = actor.departed.max(departed);
            actor.unposted -= u32::from(left == bytes);
            if actor.unposted == 0 && actor.state == State::Posting {
                actor.state = State::Running;
                self.ready.push(sender);
            }
        }
    }
}
