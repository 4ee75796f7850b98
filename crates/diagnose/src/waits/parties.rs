//! Describes the victims of a finding, with those that wait alike folded together.

use ranklens_model::units::counted;
use ranklens_model::{Evidence, Site};

use super::graph::{Graph, Place, Stand};
use crate::case::Case;
use crate::verdict::{Draft, Party, Role, Who, agreeing, name, processes, ranks_of};

/// Waits that differ only in which of several sibling groups they are in.
struct Fold<'a> {
    /// The call and its number, the family of the group, and the line of the program.
    key: (String, usize, Option<&'a Site>),
    label: String,
    first: usize,
    groups: usize,
    waiters: Vec<Who>,
    awaited: Vec<Who>,
}

impl<'a> Graph<'a> {
    fn communicator_at(&self, place: Place) -> &'a ranklens_model::Communicator {
        match place {
            Place::Operation { lane, .. } => &self.job.communicators[self.alignment.lanes[lane].communicator],
            Place::StartUp { communicator } => &self.job.communicators[communicator],
        }
    }

    /// `all_reduce #12`, with the number that the library's own messages use.
    fn name_call(&self, process: usize, call: usize) -> String {
        let Some(track) = self.track(process) else { return String::new() };
        let op = track.signature(call).op;
        let is_numbered_apart = op.is_point_to_point() && track.numbering == ranklens_model::Numbering::Sequence;
        match self.alignment.locate(self.job, process, call).filter(|_| !is_numbered_apart) {
            Some(spot) => format!("{op} #{}", self.alignment.lanes[spot.lane].number(spot.row)),
            None => op.to_string(),
        }
    }

    /// `all_reduce #12 on default_pg`.
    pub(super) fn describe_call(&self, process: usize, call: usize) -> String {
        let communicator = self.track(process).and_then(|track| track.handle(call).communicator);
        let place = communicator
            .map(|index| format!(" on {}", self.job.label(&self.job.communicators[index])))
            .unwrap_or_default();
        self.name_call(process, call) + &place
    }

    /// The record of what a process was last doing.
    pub(super) fn evidence_of(&self, process: usize) -> Option<Evidence> {
        let track = self.track(process)?;
        let (call, state) = match self.stands[process] {
            Stand::Waiting(wait, None) => {
                let member = self
                    .communicator_at(self.waits[wait].place)
                    .members
                    .iter()
                    .find(|member| member.process == process)?;
                return self.job.handle(member).started.clone();
            }
            Stand::Waiting(_, Some(call)) | Stand::Stuck(call) => (call, "unfinished"),
            _ if track.calls.is_empty() => {
                return self.job.processes[process]
                    .first_record
                    .clone()
                    .or(Some(Evidence::in_file(track.file(0), "no call is pending")));
            }
            _ => (track.calls.len() - 1, "its last call"),
        };
        Some(track.evidence(call, &format!("{}, {state}", track.signature(call))))
    }

    /// Adds the waiters of `waits` to a draft: as victims, as parties, and with their records as evidence.
    pub(crate) fn add_victims(&self, case: &Case<'a>, draft: &mut Draft, waits: &[usize]) {
        let mut folds: Vec<Fold<'_>> = Vec::new();
        let mut places = rustc_hash::FxHashMap::default();
        let culprits: rustc_hash::FxHashSet<Who> = draft.culprits.iter().copied().collect();
        for wait in waits.iter().map(|wait| &self.waits[*wait]) {
            let waiters: Vec<usize> =
                wait.waiters.iter().copied().filter(|waiter| !culprits.contains(&Who::Process(*waiter))).collect();
            let Some(&first) = waiters.first() else { continue };
            draft.waiting.extend(processes(waiters.iter().copied()));
            if wait.divergence.is_some() {
                continue;
            }

            let call = if let Stand::Waiting(_, call) = self.stands[first] { call } else { None };
            let from_traceback = || case.complaints[first]?.traceback.as_ref()?.site.as_ref();
            let site = call.and_then(|call| self.track(first)?.site(call)).or_else(from_traceback);
            let communicator = self.communicator_at(wait.place);
            let key =
                (call.map_or("the start-up".to_owned(), |call| self.name_call(first, call)), communicator.family, site);
            let place = *places.entry(key.clone()).or_insert(folds.len());
            if place == folds.len() {
                folds.push(Fold {
                    key,
                    label: self.job.label(communicator),
                    first,
                    groups: 0,
                    waiters: Vec::new(),
                    awaited: Vec::new(),
                });
            } else if let Some(description) = &communicator.description {
                folds[place].label = description.to_string();
            } else {
                folds[place].label = format!(
                    "{} of {}",
                    counted(folds[place].groups + 1, communicator.noun()),
                    counted(communicator.size.unwrap_or(0) as usize, "rank")
                );
            }
            let fold = &mut folds[place];
            fold.groups += 1;
            fold.waiters.extend(processes(waiters));
            fold.awaited.extend(
                processes(wait.awaited())
                    .into_iter()
                    .chain(wait.unknown.iter().copied().filter(|who| culprits.contains(who))),
            );
        }
        put_nearest_first(&mut folds, culprits);
        draft.evidence.extend(folds.iter().filter_map(|fold| self.evidence_of(fold.first)));
        draft.parties.extend(folds.into_iter().map(|fold| self.party(fold)));
    }

    /// Adds the ranks whose last call lacks a member that cannot be seen, folded by that call.
    pub(crate) fn add_unsure(&self, draft: &mut Draft) {
        let mut folds: std::collections::BTreeMap<String, Vec<usize>> = std::collections::BTreeMap::new();
        let last_call = |process: usize| self.track(process)?.calls.len().checked_sub(1);
        for process in (0..self.stands.len()).filter(|process| self.stands[*process] == Stand::Unsure) {
            if let Some(call) = last_call(process) {
                folds.entry(self.describe_call(process, call)).or_default().push(process);
            }
        }
        for (call, alike) in folds {
            let site = last_call(alike[0]).and_then(|call| self.track(alike[0])?.site(call));
            let members = processes(alike.iter().copied());
            draft.parties.push(Party::new(self.job, Role::Waiting, &members, format!("last entered {call}"), site));
            draft.evidence.extend(self.evidence_of(alike[0]));
            draft.waiting.extend(members);
        }
    }

    fn party(&self, mut fold: Fold<'_>) -> Party {
        fold.awaited.sort_unstable();
        fold.awaited.dedup();
        let (call, _, site) = fold.key;
        let whom =
            if fold.awaited.is_empty() { String::new() } else { format!(" for {}", name(self.job, &fold.awaited)) };
        let joint = if call.starts_with("the ") { "of" } else { "on" };
        let doing = format!("{}{whom} in {call} {joint} {}", agreeing(&fold.waiters, "waits", "wait"), fold.label);
        Party {
            waits_for: ranks_of(self.job, &fold.awaited),
            ..Party::new(self.job, Role::Waiting, &fold.waiters, doing, site)
        }
    }
}

/// Orders the first folds so that each waits only for ranks that were named before it.
fn put_nearest_first(folds: &mut [Fold<'_>], mut named: rustc_hash::FxHashSet<Who>) {
    for place in 0..folds.len().min(16) {
        let next =
            folds[place..].iter().position(|fold| fold.awaited.iter().all(|who| named.contains(who))).unwrap_or(0);
        folds[place..=place + next].rotate_right(1);
        named.extend(&folds[place].waiters);
    }
}

/// `; 7 ranks are waiting for it.`, or just the full stop.
pub(crate) fn and_the_waiting(draft: &Draft) -> String {
    let waiting: std::collections::BTreeSet<&Who> = draft.waiting.iter().collect();
    let verb = if waiting.len() == 1 { "is" } else { "are" };
    match waiting.len() {
        0 => ".".to_owned(),
        count => {
            format!("; {} {verb} waiting for {}.", counted(count, "rank"), agreeing(&draft.culprits, "it", "them"))
        }
    }
}
