//! The victims of a hypothesis, with those that wait alike folded together.

use ranklens_model::{CommunicatorId, Evidence, Numbering, ProcessId, Site, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{CallState, Graph, Operation};
use crate::fault_detail::{CallName, Citation, Doing, Party, Role};
use crate::hypothesis::Hypothesis;
use crate::policy::POLICY;
use crate::states::States;
use crate::who::{Who, distinct, processes};

/// How many of the first parties are put in the order of their waits.
const MOST_ORDERED: usize = 16;

/// Waits that differ only in which of several groups of one kind they are in.
struct Fold {
    call: Option<CallName>,
    site: Option<Site>,
    communicators: Vec<CommunicatorId>,
    waiters: Vec<ProcessId>,
    awaited: Vec<Who>,
}

impl Graph<'_> {
    fn communicator_of(&self, operation: Operation) -> CommunicatorId {
        match operation {
            Operation::Call { lane, .. } => self.alignment.lanes[lane].communicator,
            Operation::StartUp { communicator } => communicator,
        }
    }

    /// A call with the number that the library's own messages use.
    pub(crate) fn name_call(&self, process: ProcessId, call: usize) -> Option<CallName> {
        let track = self.track(process)?;
        let op = track.signature(call).op;
        let is_numbered_apart = op.is_point_to_point() && track.numbering == Numbering::Sequence;
        let cell_index = if is_numbered_apart { None } else { self.alignment.locate(self.job, process, call) };
        let number = cell_index.map(|cell_index| self.alignment.lanes[cell_index.lane].number(cell_index.row));
        Some(CallName { op, number, communicator: track.handle(call).communicator })
    }

    /// The record of a call. One that a message quotes is shown as that message.
    pub(crate) fn citation(
        &self,
        states: &States<'_>,
        process: ProcessId,
        call: usize,
        remark: &str,
    ) -> Option<Citation> {
        let (track, who) = (self.track(process)?, Some(Who::Process(process)));
        let evidence = track.evidence(call, &format!("{}{remark}", track.signature(call)));
        let is_quoting = |message: &&Evidence| {
            track.source == Source::Message && (&message.file, message.line) == (&evidence.file, evidence.line)
        };
        let message = states.complaint(process).map(|event| &event.evidence).filter(is_quoting);
        Some(Citation { evidence: message.cloned().unwrap_or(evidence), who })
    }

    /// The record of what a process was last doing.
    pub(crate) fn last_exhibit(&self, states: &States<'_>, process: ProcessId) -> Option<Citation> {
        let track = self.track(process)?;
        let evidence = match self.call_states[process] {
            CallState::Waiting(wait, None) => {
                let communicator = Some(self.communicator_of(self.waits[wait].operation));
                track.handles.iter().find(|handle| handle.communicator == communicator)?.started.clone()?
            }
            CallState::Waiting(_, Some(call)) | CallState::Stuck(call) => {
                return self.citation(states, process, call, ", unfinished");
            }
            _ if !track.calls.is_empty() => {
                return self.citation(states, process, track.calls.len() - 1, ", its last call");
            }
            _ => match (&self.job.processes[process].first_record, states.last_counters(self.job, process)) {
                (_, Some(counters)) if track.source == Source::Message => counters.evidence.clone(),
                (Some(record), _) => record.clone(),
                (None, _) => Evidence::in_file(track.file(0), "no call is pending"),
            },
        };
        Some(Citation { evidence, who: Some(Who::Process(process)) })
    }

    /// Adds the waiters of `waits` to a hypothesis: as victims, as parties, and with their records as evidence.
    pub(crate) fn add_victims(&self, states: &States<'_>, hypothesis: &mut Hypothesis<'_>, waits: &[usize]) {
        let (mut folds, mut places) = (Vec::<Fold>::new(), FxHashMap::default());
        let culprits: FxHashSet<Who> = hypothesis.culprits.iter().copied().collect();
        for wait in waits.iter().map(|wait| &self.waits[*wait]) {
            let waiters: Vec<ProcessId> =
                wait.waiters.iter().copied().filter(|waiter| !culprits.contains(&Who::Process(*waiter))).collect();
            hypothesis.waiting.extend(processes(waiters.iter().copied()));
            let (Some(&first), None) = (waiters.first(), wait.divergence) else { continue };
            let index = if let CallState::Waiting(_, call) = self.call_states[first] { call } else { None };
            let from_stack = || {
                [states.complaint(first), states.sightings[first]]
                    .into_iter()
                    .find_map(|event| event?.stack.as_ref()?.site())
            };
            let site = index.and_then(|call| self.track(first)?.site(call).cloned()).or_else(from_stack);
            let (call, communicator) =
                (index.and_then(|call| self.name_call(first, call)), self.communicator_of(wait.operation));
            let key =
                (call.map(|call| (call.op, call.number)), self.job.communicators[communicator].family, site.clone());
            let place = *places.entry(key).or_insert(folds.len());
            if place == folds.len() {
                folds.push(Fold { call, site, communicators: Vec::new(), waiters: Vec::new(), awaited: Vec::new() });
            }
            let fold = &mut folds[place];
            fold.communicators.push(communicator);
            fold.waiters.extend(waiters);
            fold.awaited.extend(
                wait.awaited()
                    .map(Who::Process)
                    .chain(wait.unknown.iter().copied().filter(|who| culprits.contains(who))),
            );
        }
        put_nearest_first(&mut folds, culprits);
        hypothesis.citations.extend(
            folds.iter().take(POLICY.most_evidence).filter_map(|fold| self.last_exhibit(states, fold.waiters[0])),
        );
        hypothesis.parties.extend(folds.into_iter().map(|fold| {
            let (first, groups) = (fold.communicators[0], distinct(fold.communicators).len());
            let doing = fold.call.map_or(Doing::WaitsToStart(first, groups), |call| Doing::WaitsIn(call, groups));
            Party {
                waits_for: distinct(fold.awaited),
                ..Party::new(Role::Waiting, processes(fold.waiters), doing, fold.site.as_ref())
            }
        }));
    }

    /// Adds the ranks whose last call lacks a member that cannot be seen, folded by that call.
    pub(crate) fn add_unsure(&self, states: &States<'_>, hypothesis: &mut Hypothesis<'_>) {
        let mut places = FxHashMap::default();
        for process in self.processes().filter(|process| self.call_states[*process] == CallState::Unsure) {
            let Some((track, last)) =
                self.track(process).and_then(|track| Some((track, track.calls.len().checked_sub(1)?)))
            else {
                continue;
            };
            let Some(call) = self.name_call(process, last) else { continue };
            let place = *places.entry(call).or_insert(hypothesis.parties.len());
            if place == hypothesis.parties.len() {
                hypothesis.parties.push(Party::new(
                    Role::Waiting,
                    Vec::new(),
                    Doing::LastIssued(call),
                    track.site(last),
                ));
                hypothesis.citations.extend(self.last_exhibit(states, process));
            }
            hypothesis.parties[place].members.push(Who::Process(process));
            hypothesis.waiting.push(Who::Process(process));
        }
    }
}

/// Orders the first folds so that each waits only for ranks that were named before it.
fn put_nearest_first(folds: &mut [Fold], mut named: FxHashSet<Who>) {
    for place in 0..folds.len().min(MOST_ORDERED) {
        let next =
            folds[place..].iter().position(|fold| fold.awaited.iter().all(|who| named.contains(who))).unwrap_or(0);
        folds[place..=place + next].rotate_right(1);
        named.extend(folds[place].waiters.iter().copied().map(Who::Process));
    }
}
