//! A process crashed, was killed or exited, and nothing of its own says why.

use std::collections::BTreeMap;

use ranklens_model::{Class, End, Event};

use super::group;
use crate::Kind;
use crate::case::Case;
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;
use crate::states::{is_crash, is_kill};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DeathKind {
    Crash,
    Kill,
    Vanished,
    /// It only ended, as victims do too.
    Exit,
}

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let mut by_kind: BTreeMap<DeathKind, Vec<&Event>> =
        BTreeMap::from([(DeathKind::Crash, case.failures(&[Class::Crash]))]);
    for &event in &case.states.deaths {
        let death_kind = match event.end() {
            Some(end) if is_crash(end) => DeathKind::Crash,
            Some(end) if is_kill(end) => DeathKind::Kill,
            Some(End::Vanished) => DeathKind::Vanished,
            _ => DeathKind::Exit,
        };
        by_kind.entry(death_kind).or_default().push(event);
    }
    by_kind.into_iter().filter_map(|(death_kind, events)| hypothesis(case, death_kind, &events)).collect()
}

fn hypothesis<'a>(case: &Case<'a, '_>, death_kind: DeathKind, events: &[&'a Event]) -> Option<Hypothesis<'a>> {
    let mut one = group::of(case, Kind::DeadRank, Depth::Failure, events)?;
    let is_named = !one.affected.is_empty();
    if death_kind == DeathKind::Exit {
        one.depth = if is_named { Depth::Exit } else { Depth::Symptom };
        one.support = Support::Inferred(one.is_widespread || (is_named && case.has_complaints()));
    }
    if one.is_widespread && matches!(death_kind, DeathKind::Exit | DeathKind::Crash) {
        one.kind = Some(Kind::ProgramError);
    }
    Some(group::blame(case, one, events))
}
