//! Seats the members whose communicator or position the records leave open, so that their calls fit together.
//!
//! Linking says only what the evidence bears, as a diagnosis must. To run a job again, any seating will do in which
//! the members start with the same collectives and every message has its other end.

use std::collections::BTreeMap;

use ranklens_model::units::counted;
use ranklens_model::{Basis, Communicator, Job, Member, Op, Position, Roster, Signature, Source};
use rustc_hash::FxHashMap;

/// Only the first calls are compared, because the records of a job that was killed end raggedly.
const COLLECTIVES_COMPARED: usize = 8;

/// How many seats are tried, for each member, before the search gives up.
const TRIES_PER_MEMBER: usize = 2000;

/// How a member begins to use its communicator.
#[derive(Default)]
struct Opening {
    collectives: Vec<Signature>,
    /// The first send to each position, and the first receive from each, without their kind and peer.
    messages: FxHashMap<(Op, Position), Signature>,
}

impl Opening {
    fn has_sent_what_is_received(&self, own: Position, receiver: &Self, theirs: Position) -> bool {
        self.messages.get(&(Op::Send, theirs)) == receiver.messages.get(&(Op::Recv, own))
    }
}

/// Returns what it assumed.
pub(super) fn complete(job: &mut Job, source: Source) -> Vec<String> {
    let is_lone = |communicator: &Communicator| {
        communicator.basis == Basis::Assumed && communicator.members.len() == 1 && communicator.unseen_members() > 0
    };
    let is_open = |communicator: &Communicator| {
        communicator.source == source
            && (is_lone(communicator) || communicator.members.iter().any(|member| member.position.is_none()))
    };
    let open: Vec<usize> = (0..job.communicators.len()).filter(|&index| is_open(&job.communicators[index])).collect();
    let openings = openings(job, source, &open);
    let mut pools: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for &index in open.iter().filter(|&&index| is_lone(&job.communicators[index])) {
        let communicator = &job.communicators[index];
        pools
            .entry((communicator.size, &openings[&key(&communicator.members[0])].collectives))
            .or_default()
            .push(index);
    }
    let joined: usize = pools.into_values().map(|pool| join(job, pool, &openings)).sum();
    let unseated =
        |job: &Job, index: usize| job.communicators[index].members.iter().any(|member| member.position.is_none());
    let unseated: Vec<usize> = open.into_iter().filter(|&index| unseated(job, index)).collect();
    unseated.iter().for_each(|&index| place(job, index, &openings));

    let mut assumptions = Vec::new();
    if joined > 0 {
        let communicators = counted(joined, "communicator");
        assumptions.push(format!(
            "The records do not show the members of {communicators}; ranks whose calls fit together are taken."
        ));
    }
    if !unseated.is_empty() {
        let communicators = counted(unseated.len(), "communicator");
        assumptions.push(format!(
            "The records do not show who has which position in {communicators}; it is the order of the ranks, unless \
             sends and receives show another."
        ));
    }
    assumptions
}

type Openings = FxHashMap<(usize, u16), Opening>;

fn key(member: &Member) -> (usize, u16) {
    (member.process, member.handle)
}

fn openings(job: &Job, source: Source, communicators: &[usize]) -> Openings {
    let members = communicators.iter().flat_map(|&index| &job.communicators[index].members);
    let mut openings: Openings = members.map(|member| (key(member), Opening::default())).collect();
    let tracks = job.processes.iter().enumerate().filter_map(|(index, process)| Some((index, process.track(source)?)));
    for (process, track) in tracks.take_while(|_| !communicators.is_empty()) {
        for (index, call) in track.calls.iter().enumerate() {
            let (Some(opening), signature) = (openings.get_mut(&(process, call.handle)), *track.signature(index))
            else {
                continue;
            };
            match signature.root.filter(|_| signature.op.is_point_to_point()) {
                Some(peer) => {
                    _ = opening.messages.entry((signature.op, peer)).or_insert(Signature {
                        op: Op::Send,
                        root: None,
                        ..signature
                    })
                }
                None if opening.collectives.len() < COLLECTIVES_COMPARED => opening.collectives.push(signature),
                None => {}
            }
        }
    }
    openings
}

/// Makes whole communicators out of a `pool` of lone members, and returns how many. The others are left empty.
fn join(job: &mut Job, mut pool: Vec<usize>, openings: &Openings) -> usize {
    pool.sort_by_key(|&index| key(&job.communicators[index].members[0]));
    let (size, mut joined) = (job.communicators[pool[0]].size.unwrap_or(1) as usize, 0);
    loop {
        let members: Vec<Member> = pool.iter().map(|&index| job.communicators[index].members[0]).collect();
        let Some(mut chosen) = search(&members, size, openings) else { return joined };
        let seated = chosen
            .iter()
            .zip(0..)
            .map(|(&member, position)| Member { position: Some(Position(position)), ..members[member] });
        let (seated, home) = (seated.collect(), pool[chosen[0]]);
        chosen.sort_unstable();
        chosen.iter().rev().for_each(|&member| job.communicators[pool.remove(member)].members.clear());
        settle(job, home, seated);
        joined += 1;
    }
}

/// Gives positions to the members of one communicator that lack them.
fn place(job: &mut Job, index: usize, openings: &Openings) {
    let mut members = job.communicators[index].members.clone();
    let size = job.communicators[index].size.map_or(members.len(), |size| size as usize);
    if let Some(chosen) = (size == members.len()).then(|| search(&members, size, openings)).flatten() {
        members = chosen
            .iter()
            .zip(0..)
            .map(|(&member, position)| Member { position: Some(Position(position)), ..members[member] })
            .collect();
    }
    let taken: Vec<Position> = members.iter().filter_map(|member| member.position).collect();
    let mut free = (0..).map(Position).filter(|position| !taken.contains(position));
    members.iter_mut().for_each(|member| member.position = member.position.or_else(|| free.next()));
    members.sort_by_key(|member| member.position);
    settle(job, index, members);
}

fn settle(job: &mut Job, index: usize, members: Vec<Member>) {
    for member in &members {
        let handle = &mut job.processes[member.process].tracks[member.track].handles[usize::from(member.handle)];
        (handle.communicator, handle.position) = (Some(index), member.position);
    }
    if job.communicators[index].size == Some(members.len() as u32) {
        job.communicators[index].roster = Roster::Unknown;
    }
    job.communicators[index].members = members;
}

/// Picks one of `members` for each of `size` positions, the earliest that fit, going back where none does.
fn search(members: &[Member], size: usize, openings: &Openings) -> Option<Vec<usize>> {
    let openings: Vec<&Opening> = members.iter().map(|member| &openings[&key(member)]).collect();
    let (mut chosen, mut from, mut tries) = (Vec::new(), 0, TRIES_PER_MEMBER * members.len());
    let mut is_seated: FxHashMap<usize, bool> = FxHashMap::default();
    while chosen.len() < size && members.len() >= size {
        let own = Position(chosen.len() as u32);
        let fits = |&candidate: &usize| {
            let agrees = |(&other, theirs): (&usize, u32)| {
                let (ours, other, theirs) = (openings[candidate], openings[other], Position(theirs));
                ours.has_sent_what_is_received(own, other, theirs) && other.has_sent_what_is_received(theirs, ours, own)
            };
            is_seated.get(&members[candidate].process) != Some(&true)
                && members[candidate].position.is_none_or(|position| position == own)
                && chosen.iter().chain([&candidate]).zip(0..).all(agrees)
        };
        let found = (from..members.len()).find(fits);
        tries = tries.checked_sub(1)?;
        let changed = found.or_else(|| chosen.pop())?;
        is_seated.insert(members[changed].process, found.is_some());
        chosen.extend(found);
        from = if found.is_some() { 0 } else { changed + 1 };
    }
    (chosen.len() == size).then_some(chosen)
}
