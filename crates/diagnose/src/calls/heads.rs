//! The call that each process is held up in.

use ranklens_align::Alignment;
use ranklens_model::{Job, Member, ProcessId, State, Track};

use super::history::{self, DEEPEST_QUEUE};

/// Where more ranks than this have left their habit, the program has moved on to something new.
const MOST_DEPARTED: usize = 3;

/// How many calls after its departure a rank is searched for the one that holds it up.
const LONGEST_DETOUR: usize = 16;

/// For each process, the first call that it cannot have got past: one that is pending, or one whose outcome is not
/// recorded and that lacks a member or hangs in a divergence.
pub(super) fn plain(job: &Job, alignment: &Alignment, hanging: &[(usize, usize)]) -> Vec<Option<usize>> {
    let first_pending = |track: &Track| {
        let is_shared =
            |call: usize| track.handle(call).communicator.is_none_or(|index| job.communicators[index].size != Some(1));
        (0..track.calls.len()).find(|&call| track.calls[call].state == State::Pending && is_shared(call))
    };
    let mut heads: Vec<Option<usize>> =
        job.processes.iter().map(|process| process.track(alignment.source).and_then(first_pending)).collect();
    let hanging =
        hanging.iter().map(|&(lane, row)| (&alignment.lanes[lane], row)).filter(|(lane, row)| *row < lane.rows);
    let lacking = alignment
        .lanes
        .iter()
        .filter(|lane| !lane.is_doubtful)
        .filter_map(|lane| Some((lane, lane.first_unreached_row()?)));
    for (lane, row) in hanging.chain(lacking) {
        for (member, call) in lane.calls(row) {
            let track = job.track(member);
            // A back end that retires a call and makes the next has finished it, as the root of a broadcast may.
            let is_open = match track.calls[call].state {
                State::Issued => true,
                State::Retired => call + 1 == track.calls.len(),
                State::Pending | State::Completed => false,
            };
            if is_open && heads[member.process].is_none_or(|head| call < head) {
                heads[member.process] = Some(call);
            }
        }
    }
    heads
}

/// A CPU runs ahead of its GPU, so a log also holds calls that are queued behind a head. Whoever shares such a call is
/// held up in it, however complete it looks. Returns the heads that follow from that, if they are other ones.
pub(super) fn in_order(job: &Job, alignment: &Alignment, plain: &[Option<usize>]) -> Option<Vec<Option<usize>>> {
    let departure = |process: ProcessId| {
        let track = job.processes[process].track(alignment.source).filter(|track| track.gaps.damage.is_empty())?;
        Some((process, history::last_departure(track, track.calls.len().checked_sub(1)?)?))
    };
    let departures: Vec<(ProcessId, usize)> =
        ProcessId::all(plain.len()).filter_map(departure).take(MOST_DEPARTED + 1).collect();
    let mut heads = follow_queues(job, alignment, plain.to_vec());
    // A call that was made out of order lacks no member. It hangs if, supposing that it does, a member cannot get to it.
    for &(process, call) in departures.iter().filter(|_| departures.len() <= MOST_DEPARTED) {
        let mut supposed = heads.clone();
        for call in (call..).take(LONGEST_DETOUR).take_while(|call| heads[process].is_none_or(|head| *call < head)) {
            let Some(cell_index) = job.processes[process]
                .track(alignment.source)
                .filter(|track| call < track.calls.len())
                .and_then(|_| alignment.locate(job, process, call))
            else {
                break;
            };
            supposed[process] = Some(call);
            let followed = follow_queues(job, alignment, supposed.clone());
            let is_held_up = |(member, own): (&Member, usize)| {
                followed[member.process]
                    .is_some_and(|head| head < own && heads[member.process].is_none_or(|plain| head < plain))
            };
            if alignment.lanes[cell_index.lane].calls(cell_index.row).any(is_held_up) {
                heads = followed;
                break;
            }
        }
    }
    (heads != plain).then_some(heads)
}

fn follow_queues(job: &Job, alignment: &Alignment, mut heads: Vec<Option<usize>>) -> Vec<Option<usize>> {
    // The first row of each lane that is known to be held up, and how far each track has been followed back.
    let mut held_from = vec![usize::MAX; alignment.lanes.len()];
    let mut followed = vec![usize::MAX; heads.len()];
    let mut pending: Vec<ProcessId> = ProcessId::all(heads.len()).collect();
    while let Some(process) = pending.pop() {
        let (Some(head), Some(track)) = (heads[process], job.processes[process].track(alignment.source)) else {
            continue;
        };
        // The calls of one group start together.
        let first_behind = head + 1 + track.calls[head + 1..].iter().take_while(|call| call.grouped).count();
        let end = followed[process].min(track.calls.len()).min(first_behind + DEEPEST_QUEUE);
        followed[process] = first_behind;
        for cell_index in (first_behind..end).filter_map(|call| alignment.locate(job, process, call)) {
            let lane = &alignment.lanes[cell_index.lane];
            if cell_index.row >= held_from[cell_index.lane] || lane.is_doubtful {
                continue;
            }
            held_from[cell_index.lane] = cell_index.row;
            for (member, call) in lane.calls(cell_index.row) {
                if heads[member.process].is_none_or(|head| call < head) {
                    heads[member.process] = Some(call);
                    pending.push(member.process);
                }
            }
        }
    }
    heads
}
