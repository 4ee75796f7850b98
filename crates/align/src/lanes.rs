//! Sorts each track's calls into lanes, before they are matched.

use std::collections::BTreeMap;

use ranklens_model::{Job, Member, Numbering, Op, Position, Source, Track};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::lane::{Cell, Column, Lane, LaneKind};

/// A lane whose columns hold their calls but no rows yet.
pub(crate) struct Unmatched {
    pub(crate) lane: Lane,
    /// Whether the communicator has sends or receives, which move the counters of some members only.
    pub(crate) has_messages: bool,
}

/// The calls on one handle.
#[derive(Default)]
struct Sorted {
    collectives: Vec<u32>,
    messages: FxHashMap<(Op, Option<Position>), Vec<u32>>,
}

fn sort(track: &Track) -> Vec<Sorted> {
    let mut handles: Vec<Sorted> = track.handles.iter().map(|_| Sorted::default()).collect();
    for (index, call) in track.calls.iter().enumerate() {
        let (sorted, signature) = (&mut handles[usize::from(call.handle)], track.signature(index));
        let list = if signature.op.is_point_to_point() {
            sorted.messages.entry((signature.op, signature.root)).or_default()
        } else {
            &mut sorted.collectives
        };
        list.push(index as u32);
    }
    handles
}

pub(crate) fn gather(job: &Job, source: Source) -> Vec<Unmatched> {
    let mut sorted: Vec<Vec<Sorted>> =
        job.processes.par_iter().map(|process| process.track(source).map(sort).unwrap_or_default()).collect();
    let mut lanes = Vec::new();
    for (index, communicator) in job.each_communicator().filter(|(_, communicator)| communicator.source == source) {
        let mut collectives = Vec::new();
        let mut messages: BTreeMap<LaneKind, [Vec<u32>; 2]> = BTreeMap::new();
        let mut has_messages = false;
        for member in &communicator.members {
            let own = std::mem::take(&mut sorted[member.process][usize::from(member.handle)]);
            has_messages |= !own.messages.is_empty() || job.track(member).gaps.point_to_point;
            collectives.push(column(job, member, own.collectives));
            for ((op, peer), calls) in own.messages {
                if let Some(kind) = LaneKind::of(op, member.position, peer) {
                    messages.entry(kind).or_default()[usize::from(op == Op::Recv)] = calls;
                }
            }
        }
        let mut add = |kind, columns: Vec<Column>, unseen| {
            let lane = Lane {
                communicator: index,
                kind,
                columns,
                unseen,
                rows: 0,
                faults: Vec::new(),
                is_doubtful: false,
                numbers: Vec::new(),
            };
            lanes.push(Unmatched { lane, has_messages });
        };
        if collectives.iter().any(|column| !column.calls.is_empty()) {
            add(LaneKind::Collectives, collectives, communicator.unseen_members());
        }
        for (kind, calls) in messages {
            let LaneKind::Messages { from, to } = kind else { continue };
            let at = |position| {
                communicator
                    .members
                    .binary_search_by_key(&(false, Some(position)), |member| {
                        (member.position.is_none(), member.position)
                    })
                    .ok()
            };
            let ends = [from, to]
                .into_iter()
                .zip(calls)
                .filter_map(|(position, calls)| Some(column(job, &communicator.members[at(position)?], calls)));
            let columns: Vec<Column> = ends.collect();
            let unseen = 2 - columns.len();
            add(kind, columns, unseen);
        }
    }
    lanes
}

fn column(job: &Job, member: &Member, calls: Vec<u32>) -> Column {
    let track = job.track(member);
    let is_numbered = track.numbering == Numbering::Sequence;
    let after = if track.gaps.tail { Cell::Unknown } else { Cell::NotReached };
    Column {
        member: *member,
        calls,
        runs: Vec::new(),
        before: if is_numbered { Cell::Passed } else { Cell::Unknown },
        after,
        progress: None,
    }
}
