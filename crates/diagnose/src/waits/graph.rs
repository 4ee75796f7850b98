//! Who waits for whom, as one source shows it. A process waits in one place, and a place waits for several processes.

use std::collections::VecDeque;

use ranklens_align::{Alignment, Cell, Lane, LaneKind};
use ranklens_model::{Job, Member, Position, Source, State, Track};
use rustc_hash::FxHashMap;

use crate::case::Case;
use crate::divergence::Divergence;
use crate::verdict::Who;

/// Where a process stands at the end of its track.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stand {
    /// Its track does not tell.
    Unknown,
    /// It is in no call.
    Idle,
    /// Its last call may or may not have finished: no member went beyond it, and some cannot be seen.
    Unsure,
    /// It waits at the place with this index, in this call unless that place is a start-up.
    Waiting(usize, Option<usize>),
    /// This call is pending although its peers have finished it.
    Stuck(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Operation { lane: usize, row: usize },
    StartUp { communicator: usize },
}

pub(crate) struct Wait {
    pub(crate) place: Place,
    pub(crate) waiters: Vec<usize>,
    /// The members that have not come.
    pub(crate) absent: Vec<usize>,
    /// The members that have issued the call, but wait in an earlier one.
    pub(crate) behind: Vec<usize>,
    /// The members of which it is not known whether they came, as far as they can be named.
    pub(crate) unknown: Vec<Who>,
    /// Whether there are any such members.
    pub(crate) is_open: bool,
    /// The index of the divergence that holds it up.
    pub(crate) divergence: Option<usize>,
}

impl Wait {
    pub(crate) fn awaited(&self) -> impl Iterator<Item = usize> {
        self.absent.iter().chain(&self.behind).copied().filter(|_| self.divergence.is_none())
    }
}

pub(crate) struct Graph<'a> {
    pub(crate) job: &'a Job,
    pub(crate) alignment: &'a Alignment,
    pub(crate) stands: Vec<Stand>,
    pub(crate) waits: Vec<Wait>,
    /// For each process, the waits that await it.
    pub(crate) awaited_in: Vec<Vec<usize>>,
}

impl<'a> Graph<'a> {
    pub(crate) fn new(
        case: &Case<'a>,
        alignment: &'a Alignment,
        divergences: &[Divergence],
        heads: &[Option<usize>],
    ) -> Self {
        let job = case.job;
        let mut graph = Self {
            job,
            alignment,
            stands: Vec::new(),
            waits: Vec::new(),
            awaited_in: vec![Vec::new(); job.processes.len()],
        };

        let mut places = FxHashMap::default();
        for (process, head) in heads.iter().enumerate() {
            let stand = match graph.place_of(process, *head) {
                Some(place) => {
                    let index = *places.entry(place).or_insert(graph.waits.len());
                    graph.waits.extend(
                        (index == graph.waits.len()).then(|| wait_at(job, alignment, place, heads, divergences)),
                    );
                    graph.waits[index].waiters.push(process);
                    Stand::Waiting(index, *head)
                }
                None if head.is_some() => Stand::Unsure,
                None => Stand::Unknown,
            };
            graph.stands.push(stand);
        }
        let mut verdicts = FxHashMap::default();
        for process in 0..job.processes.len() {
            if graph.stands[process] == Stand::Unknown {
                graph.stands[process] = graph.stand_without_call(process, &mut verdicts);
            }
        }
        graph.find_stuck();
        for (index, wait) in graph.waits.iter().enumerate().filter(|(_, wait)| !wait.waiters.is_empty()) {
            wait.awaited().for_each(|process| graph.awaited_in[process].push(index));
        }
        graph
    }

    pub(crate) fn track(&self, process: usize) -> Option<&'a Track> {
        self.job.processes[process].track(self.alignment.source)
    }

    /// Whether there are ranks of which this source shows nothing.
    pub(crate) fn has_blind_spots(&self) -> bool {
        self.stands.contains(&Stand::Unknown) || self.job.world_size > Some(self.stands.len() as u32)
    }

    fn place_of(&self, process: usize, head: Option<usize>) -> Option<Place> {
        if let Some(call) = head {
            return self
                .alignment
                .locate(self.job, process, call)
                .map(|spot| Place::Operation { lane: spot.lane, row: spot.row });
        }
        let unfinished =
            self.track(process)?.handles.iter().find(|handle| !handle.ready && handle.started.is_some())?;
        let communicator = unfinished.communicator?;
        self.job.communicators[communicator]
            .members
            .iter()
            .all(|member| !self.job.handle(member).ready)
            .then_some(Place::StartUp { communicator })
    }

    /// `verdicts` remembers, for each last operation, whether it may be unfinished.
    fn stand_without_call(&self, process: usize, verdicts: &mut FxHashMap<(usize, usize), bool>) -> Stand {
        let Some(track) = self.track(process).filter(|track| !track.gaps.tail) else { return Stand::Unknown };
        let Some(last) = track.calls.len().checked_sub(1).filter(|last| track.calls[*last].state != State::Completed)
        else {
            return Stand::Idle;
        };
        let Some(spot) = self.alignment.locate(self.job, process, last) else { return Stand::Unsure };
        let lane = &self.alignment.lanes[spot.lane];
        let may_be_unfinished = *verdicts.entry((spot.lane, spot.row)).or_insert_with(|| {
            let is_open = lane.unseen > 0 || self.job.communicators[lane.communicator].size.is_none();
            let has_unknown_member = is_open || lane.row(spot.row).any(|(_, cell)| cell == Cell::Unknown);
            lane.is_doubtful || (has_unknown_member && self.nobody_went_beyond(lane, spot.row))
        });
        if may_be_unfinished { Stand::Unsure } else { Stand::Idle }
    }

    pub(crate) fn nobody_went_beyond(&self, lane: &Lane, row: usize) -> bool {
        lane.calls(row).all(|(member, call)| call + 1 == self.job.track(member).calls.len())
    }

    /// A call that needs everyone cannot finish on some ranks while others have yet to do their part. So if most have
    /// finished it, the rest are held up by something of their own.
    fn find_stuck(&mut self) {
        for wait in self.waits.iter_mut().filter(|wait| wait.divergence.is_none() && wait.absent.is_empty()) {
            let Place::Operation { lane, row } = wait.place else { continue };
            let lane = &self.alignment.lanes[lane];
            let has_finished = |(member, cell): &(&Member, Cell)| match cell {
                Cell::Call(call) => self.job.track(member).calls[*call].state == State::Completed,
                other => *other == Cell::Finished,
            };
            let needs_everyone =
                lane.calls(row).all(|(member, call)| self.job.track(member).signature(call).op.needs_everyone());
            if needs_everyone && lane.row(row).filter(has_finished).count() >= wait.waiters.len() {
                for process in std::mem::take(&mut wait.waiters) {
                    if let Stand::Waiting(_, Some(call)) = self.stands[process] {
                        self.stands[process] = Stand::Stuck(call);
                    }
                }
            }
        }
    }

    /// The waits that lead to `processes` or to the `first` waits, the nearest first.
    pub(crate) fn upstream(&self, processes: &[usize], first: &[usize]) -> Vec<usize> {
        let mut seen = vec![false; self.waits.len()];
        let mut queue: VecDeque<usize> =
            first.iter().chain(processes.iter().flat_map(|process| &self.awaited_in[*process])).copied().collect();
        let mut order = Vec::new();
        while let Some(wait) = queue.pop_front() {
            if !std::mem::replace(&mut seen[wait], true) {
                order.push(wait);
                queue.extend(self.waits[wait].waiters.iter().flat_map(|waiter| &self.awaited_in[*waiter]));
            }
        }
        order
    }
}

fn wait_at(
    job: &Job,
    alignment: &Alignment,
    place: Place,
    heads: &[Option<usize>],
    divergences: &[Divergence],
) -> Wait {
    let mut wait = Wait {
        place,
        waiters: Vec::new(),
        absent: Vec::new(),
        behind: Vec::new(),
        unknown: Vec::new(),
        is_open: false,
        divergence: None,
    };
    match place {
        Place::Operation { lane: index, row } => {
            let lane = &alignment.lanes[index];
            wait.divergence = divergences
                .iter()
                .position(|divergence| divergence.lane == index && divergence.row <= row && divergence.hangs);
            for (member, cell) in lane.row(row) {
                let is_unfinished =
                    |call: usize| matches!(job.track(member).calls[call].state, State::Pending | State::Issued);
                match cell {
                    Cell::NotReached if !lane.is_doubtful => wait.absent.push(member.process),
                    Cell::Call(call)
                        if is_unfinished(call) && heads[member.process].is_some_and(|head| head < call) =>
                    {
                        wait.behind.push(member.process)
                    }
                    Cell::Unknown | Cell::NotReached if heads[member.process].is_some() => {
                        wait.behind.push(member.process)
                    }
                    Cell::Unknown | Cell::NotReached => wait.unknown.push(Who::Process(member.process)),
                    _ => {}
                }
            }
            let ends = if let LaneKind::Messages { from, to } = lane.kind { Some([from, to]) } else { None };
            wait.unknown.extend(unseen_members(job, lane.communicator, ends));
            let is_size_known = job.communicators[lane.communicator].size.is_some();
            wait.is_open = lane.unseen > 0 || !wait.unknown.is_empty() || !is_size_known;
        }
        Place::StartUp { communicator } => {
            let members = &job.communicators[communicator].members;
            let shows_arrival = members.iter().all(|member| job.handle(member).starts_before_meeting);
            for who in unseen_members(job, communicator, None).into_iter().filter(|_| shows_arrival) {
                match who {
                    Who::Process(process)
                        if job.processes[process].track(Source::Log).is_some_and(|track| !track.gaps.tail) =>
                    {
                        wait.absent.push(process)
                    }
                    other => wait.unknown.push(other),
                }
            }
            wait.is_open = job.communicators[communicator].unseen_members() > wait.absent.len();
        }
    }
    wait
}

/// The members of a communicator that have no handle, among `only` these positions.
fn unseen_members(job: &Job, communicator: usize, only: Option<[Position; 2]>) -> Vec<Who> {
    let communicator = &job.communicators[communicator];
    // Where most members are unseen there is nobody to single out, and naming them all would take long.
    if communicator.unseen_members() == 0
        || (only.is_none() && communicator.unseen_members() > 8 * communicator.members.len())
    {
        return Vec::new();
    }
    let positions = only.map_or_else(|| (0..communicator.size.unwrap_or(0)).map(Position).collect(), Vec::from);
    let is_seen = |position: &Position| {
        communicator
            .members
            .binary_search_by_key(&(false, Some(*position)), |member| (member.position.is_none(), member.position))
            .is_ok()
    };
    positions
        .into_iter()
        .filter(|position| !is_seen(position))
        .filter_map(|position| communicator.roster.rank_at(position))
        .map(|rank| Who::of(job, rank))
        .collect()
}
