//! Who waits for whom, as one source shows it. A process waits in one operation, and an operation waits for several processes.

use std::collections::VecDeque;

use ranklens_align::{Alignment, Cell, Lane, LaneKind};
use ranklens_model::{CommunicatorId, Job, Member, Position, ProcessId, Source, State, Track};
use rustc_hash::FxHashMap;

use crate::who::Who;

/// Where a process is at the end of its track.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallState {
    /// Its track does not tell.
    Unknown,
    /// It is in no call.
    Idle,
    /// Its last call may or may not have finished: no member went beyond it, and some cannot be seen.
    Unsure,
    /// It waits at the operation with this index, in this call unless that operation is a start-up.
    Waiting(usize, Option<usize>),
    /// This call is pending although its peers have finished it.
    Stuck(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Call { lane: usize, row: usize },
    StartUp { communicator: CommunicatorId },
}

pub(crate) struct Wait {
    pub(crate) operation: Operation,
    pub(crate) waiters: Vec<ProcessId>,
    /// The members that have not come.
    pub(crate) absent: Vec<ProcessId>,
    /// The members that have issued the call, but wait in an earlier one.
    pub(crate) behind: Vec<ProcessId>,
    /// The members of which it is not known whether they came, as far as they can be named.
    pub(crate) unknown: Vec<Who>,
    /// Whether there are any such members.
    pub(crate) is_open: bool,
    /// The index of the divergence that holds it up.
    pub(crate) divergence: Option<usize>,
}

impl Wait {
    pub(crate) fn awaited(&self) -> impl Iterator<Item = ProcessId> {
        self.absent.iter().chain(&self.behind).copied().filter(|_| self.divergence.is_none())
    }
}

pub(crate) struct Graph<'a> {
    pub(crate) job: &'a Job,
    pub(crate) alignment: &'a Alignment,
    pub(crate) call_states: Vec<CallState>,
    pub(crate) waits: Vec<Wait>,
    /// For each process, the waits that await it.
    pub(crate) awaited_in: Vec<Vec<usize>>,
    /// Whether there are ranks of which this source shows nothing.
    pub(crate) has_blind_spots: bool,
}

impl<'a> Graph<'a> {
    /// `hanging` has the lane of each divergence, and the row from which it holds up the calls.
    pub(super) fn new(
        job: &'a Job,
        alignment: &'a Alignment,
        hanging: &[(usize, usize)],
        heads: &[Option<usize>],
    ) -> Self {
        let mut graph = Self {
            job,
            alignment,
            call_states: Vec::new(),
            waits: Vec::new(),
            awaited_in: vec![Vec::new(); job.processes.len()],
            has_blind_spots: false,
        };

        let mut operations = FxHashMap::default();
        let has_started: Vec<bool> = job
            .communicators
            .iter()
            .map(|all| all.source != alignment.source || all.members.iter().any(|member| job.handle(member).ready))
            .collect();
        for (process, head) in ProcessId::all(heads.len()).zip(heads) {
            let state = match graph.operation_of(process, *head, &has_started) {
                Some(operation) => {
                    let index = *operations.entry(operation).or_insert(graph.waits.len());
                    graph.waits.extend(
                        (index == graph.waits.len()).then(|| wait_at(job, alignment, operation, heads, hanging)),
                    );
                    graph.waits[index].waiters.push(process);
                    CallState::Waiting(index, *head)
                }
                None if head.is_some() => CallState::Unsure,
                None => CallState::Unknown,
            };
            graph.call_states.push(state);
        }
        let mut verdicts = FxHashMap::default();
        for process in graph.processes() {
            if graph.call_states[process] == CallState::Unknown {
                graph.call_states[process] = graph.state_without_call(process, &mut verdicts);
            }
        }
        graph.find_stuck();
        graph.has_blind_spots =
            graph.call_states.contains(&CallState::Unknown) || job.world_size > Some(job.processes.len() as u32);
        for (index, wait) in graph.waits.iter().enumerate().filter(|(_, wait)| !wait.waiters.is_empty()) {
            wait.awaited().for_each(|process| graph.awaited_in[process].push(index));
        }
        graph
    }

    pub(crate) fn track(&self, process: ProcessId) -> Option<&'a Track> {
        self.job.processes[process].track(self.alignment.source)
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = ProcessId> + use<> {
        ProcessId::all(self.job.processes.len())
    }

    /// The waits that anyone is in, each with its index.
    pub(crate) fn open_waits(&self) -> impl Iterator<Item = (usize, &Wait)> {
        self.waits.iter().enumerate().filter(|(_, wait)| !wait.waiters.is_empty())
    }

    fn operation_of(&self, process: ProcessId, head: Option<usize>, has_started: &[bool]) -> Option<Operation> {
        if let Some(call) = head {
            return self
                .alignment
                .locate(self.job, process, call)
                .map(|cell_index| Operation::Call { lane: cell_index.lane, row: cell_index.row });
        }
        let unfinished =
            self.track(process)?.handles.iter().find(|handle| !handle.ready && handle.started.is_some())?;
        let communicator = unfinished.communicator?;
        (!has_started[communicator]).then_some(Operation::StartUp { communicator })
    }

    /// `verdicts` remembers, for each last operation, whether it may be unfinished.
    fn state_without_call(&self, process: ProcessId, verdicts: &mut FxHashMap<(usize, usize), bool>) -> CallState {
        let Some(track) = self.track(process).filter(|track| !track.gaps.tail) else { return CallState::Unknown };
        let Some(last) = track.calls.len().checked_sub(1).filter(|last| track.calls[*last].state != State::Completed)
        else {
            return CallState::Idle;
        };
        let Some(cell_index) = self.alignment.locate(self.job, process, last) else { return CallState::Unsure };
        let lane = &self.alignment.lanes[cell_index.lane];
        let may_be_unfinished = *verdicts.entry((cell_index.lane, cell_index.row)).or_insert_with(|| {
            let is_open = lane.unseen > 0 || self.job.communicators[lane.communicator].size.is_none();
            let has_unknown_member = is_open || lane.row(cell_index.row).any(|(_, cell)| cell == Cell::Unknown);
            lane.is_doubtful || (has_unknown_member && self.nobody_went_beyond(lane, cell_index.row))
        });
        if may_be_unfinished { CallState::Unsure } else { CallState::Idle }
    }

    pub(crate) fn nobody_went_beyond(&self, lane: &Lane, row: usize) -> bool {
        lane.calls(row).all(|(member, call)| call + 1 == self.job.track(member).calls.len())
    }

    /// A call that needs everyone cannot finish on some ranks while others have yet to do their part. So if most have
    /// finished it, the rest are held up by something of their own.
    fn find_stuck(&mut self) {
        for wait in self.waits.iter_mut().filter(|wait| wait.divergence.is_none() && wait.absent.is_empty()) {
            let Operation::Call { lane, row } = wait.operation else { continue };
            let lane = &self.alignment.lanes[lane];
            let has_finished = |(member, cell): &(&Member, Cell)| match cell {
                Cell::Call(call) => self.job.track(member).calls[*call].state == State::Completed,
                other => *other == Cell::Finished,
            };
            let needs_everyone =
                lane.calls(row).all(|(member, call)| self.job.track(member).signature(call).op.needs_everyone());
            if needs_everyone && lane.row(row).filter(has_finished).count() >= wait.waiters.len() {
                for process in std::mem::take(&mut wait.waiters) {
                    if let CallState::Waiting(_, Some(call)) = self.call_states[process] {
                        self.call_states[process] = CallState::Stuck(call);
                    }
                }
            }
        }
    }

    /// The waits that lead to `processes` or to the `first` waits, the nearest first.
    pub(crate) fn upstream(&self, processes: &[ProcessId], first: &[usize]) -> Vec<usize> {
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
    operation: Operation,
    heads: &[Option<usize>],
    hanging: &[(usize, usize)],
) -> Wait {
    let mut wait = Wait {
        operation,
        waiters: Vec::new(),
        absent: Vec::new(),
        behind: Vec::new(),
        unknown: Vec::new(),
        is_open: false,
        divergence: None,
    };
    match operation {
        Operation::Call { lane: index, row } => {
            let lane = &alignment.lanes[index];
            wait.divergence = hanging.iter().position(|&(lane, from)| lane == index && from <= row);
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
        Operation::StartUp { communicator } => {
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
fn unseen_members(job: &Job, communicator: CommunicatorId, only: Option<[Position; 2]>) -> Vec<Who> {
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
