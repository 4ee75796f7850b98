//! Ranks differ in what must be equal: the library's version, the world size, the network, or a value that a framework
//! compares. Whoever notices is not the one who differs, so they vote.

use std::collections::BTreeMap;

use ranklens_model::{Class, Evidence, Process, Source};

use super::group;
use crate::Kind;
use crate::case::{Case, of_class};
use crate::fault_detail::{Citation, Doing, FaultDetail, Party, Role, Setting};
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::{POLICY, Support};
use crate::who::{Who, distinct};

/// The most values that are shown.
const MOST_VALUES: usize = 4;

/// What NCCL is left with when it finds no fast network.
const FALLBACK_NETWORK: &str = "Socket";

/// The ranks that have one value, with the record of the first.
struct Side<'a> {
    value: String,
    members: Vec<Who>,
    evidence: &'a Evidence,
}

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let of_processes = |stated: fn(&'a Process) -> Option<(String, &'a Evidence)>| {
        sides(case.job.each_process().filter_map(|(id, process)| Some((Who::Process(id), stated(process)?))))
    };
    let versions =
        of_processes(|process| process.setup.version.as_ref().map(|stated| (stated.value.clone(), &stated.evidence)));
    let sizes = of_processes(|process| {
        let starting = process.track(Source::Log)?.handles.first().filter(|handle| !handle.ready)?;
        Some((starting.size?.to_string(), starting.started.as_ref()?))
    });
    let networks =
        of_processes(|process| process.setup.network.as_ref().map(|stated| (stated.value.clone(), &stated.evidence)));
    let version = at_start_up(case, Class::Version, Kind::VersionMismatch, Setting::Version, &versions);
    let size = at_start_up(case, Class::WorldSize, Kind::WorldSizeMismatch, Setting::WorldSize, &sizes);
    [version, size, network(case, networks), compared(case)].into_iter().flatten().collect()
}

/// The sides, the largest first. Empty where all agree.
fn sides<'a>(values: impl Iterator<Item = (Who, (String, &'a Evidence))>) -> Vec<Side<'a>> {
    let mut sides: BTreeMap<String, Side<'a>> = BTreeMap::new();
    for (who, (value, evidence)) in values {
        sides.entry(value.clone()).or_insert(Side { value, members: Vec::new(), evidence }).members.push(who);
    }
    let mut sides: Vec<Side<'a>> =
        sides.into_values().map(|side| Side { members: distinct(side.members), ..side }).collect();
    sides.sort_by_key(|side| std::cmp::Reverse(side.members.len()));
    if sides.len() > 1 { sides } else { Vec::new() }
}

/// Blames all but the first side, if that is the largest or is known to be right.
fn vote<'a>(mut one: Hypothesis<'a>, setting: Setting<'a>, sides: &[Side<'a>], is_first_right: bool) -> Hypothesis<'a> {
    (one.waiting, one.is_widespread) = (std::mem::take(&mut one.affected), false);
    let [first, second, ..] = sides else { return one };
    let is_decided = is_first_right || first.members.len() > second.members.len();
    one.detail = FaultDetail::OddValue { setting, odd: second.value.clone(), usual: first.value.clone() };
    for (index, side) in sides.iter().enumerate().take(MOST_VALUES).rev() {
        let role = if index > 0 && is_decided { Role::Culprit } else { Role::Involved };
        one.parties.push(Party::new(role, side.members.clone(), Doing::Has(setting, side.value.clone()), None));
        one.citations.push(Citation { evidence: side.evidence.clone(), who: side.members.first().copied() });
    }
    if is_decided { one.blaming(sides[1..].iter().flat_map(|side| side.members.iter().copied())) } else { one }
}

fn blank<'a>(kind: Kind, depth: Depth, support: Support, setting: Setting<'a>) -> Hypothesis<'a> {
    Hypothesis::new(kind, depth, support, FaultDetail::OddValue { setting, odd: String::new(), usual: String::new() })
}

/// Such a difference can also hang a start-up without a word.
fn at_start_up<'a>(
    case: &Case<'a, '_>,
    class: Class,
    kind: Kind,
    setting: Setting<'a>,
    sides: &[Side<'a>],
) -> Option<Hypothesis<'a>> {
    let mut handles =
        case.job.processes.iter().filter_map(|process| process.track(Source::Log)).flat_map(|track| &track.handles);
    let one = match group::of(case, kind, Depth::Failure, &case.failures(&[class])) {
        Some(stated) => Hypothesis { support: Support::Stated(true), ..stated },
        None if !sides.is_empty() && handles.all(|handle| !handle.ready) => {
            blank(kind, Depth::Connection, Support::Circumstantial, setting)
        }
        None => return None,
    };
    Some(vote(one, setting, sides, false))
}

/// Hosts on different networks cannot talk at all, so in a job that failed this is the cause.
fn network<'a>(case: &Case<'a, '_>, mut sides: Vec<Side<'a>>) -> Option<Hypothesis<'a>> {
    let strays = of_class(&case.states.hints, &[Class::StrayConnection]);
    let has_worked = case.job.processes.iter().filter_map(|process| process.track(Source::Log)).any(|track| {
        track.handles.iter().any(|handle| handle.destroyed) || track.calls.len() > POLICY.calls_of_a_working_job
    });
    let is_troubled =
        case.states.has_failed || case.has_loose_ends() || !strays.is_empty() || !case.states.failures.is_empty();
    if sides.is_empty() || has_worked || !is_troubled {
        return None;
    }
    sides.sort_by_key(|side| side.value == FALLBACK_NETWORK);
    let one = blank(Kind::TransportMismatch, Depth::Failure, Support::Inferred(true), Setting::Network);
    let one = vote(one, Setting::Network, &sides, sides[1].value == FALLBACK_NETWORK);
    Some(Hypothesis { drains: true, ..one }.citing(strays))
}

fn compared<'a>(case: &Case<'a, '_>) -> Option<Hypothesis<'a>> {
    let reports = of_class(&case.states.complaints, &[Class::CallsDiffer, Class::SizesDiffer]);
    let value = |event: &&'a ranklens_model::Event| {
        Some((Who::Process(event.subject.process?), (event.failure()?.value.clone()?, &event.evidence)))
    };
    let sides = sides(reports.iter().filter_map(value));
    let first = crate::order::earliest(reports.iter().copied().filter(|event| event.reporter.is_subject))
        .filter(|_| !sides.is_empty())?;
    let kind = if first.failure()?.class == Class::SizesDiffer { Kind::SizeMismatch } else { Kind::OpMismatch };
    let one = blank(kind, Depth::Disagreement, Support::Inferred(true), Setting::Stated(first))
        .since(Some(first))
        .citing([first]);
    Some(vote(one, Setting::Stated(first), &sides, false))
}
