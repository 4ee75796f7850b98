//! Ranks raised an exception. One that most of them raised is the program's, whichever of them the launcher reports.

use ranklens_model::{Class, End, Event};
use rustc_hash::FxHashMap;

use super::group;
use crate::Kind;
use crate::case::Case;
use crate::hypothesis::{Depth, Hypothesis};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let own = alike(&case.failures(&[Class::Exception, Class::Installation]))
        .into_iter()
        .map(|events| (events, Depth::Failure));
    let of_victims_too =
        alike(&case.failures(&[Class::Interruption])).into_iter().map(|events| (events, Depth::Connection));
    own.chain(of_victims_too).filter_map(|(events, depth)| hypothesis(case, &events, depth)).collect()
}

/// Exceptions are alike if they have the same words, or one class and one line of the program. The largest group first.
fn alike<'a>(events: &[&'a Event]) -> Vec<Vec<&'a Event>> {
    let (mut groups, mut places) = (Vec::<Vec<&Event>>::new(), FxHashMap::default());
    for &event in events {
        let (words, site) = (group::shape(event), event.stack.as_ref().and_then(|stack| stack.site()));
        let keys = [site.map(|site| format!("{} {site}", words.split(':').next().unwrap_or_default())), Some(words)];
        let place = keys.iter().flatten().find_map(|key| places.get(key).copied()).unwrap_or(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(event);
        keys.into_iter().flatten().for_each(|key| _ = places.entry(key).or_insert(place));
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

fn hypothesis<'a>(case: &Case<'a, '_>, events: &[&'a Event], depth: Depth) -> Option<Hypothesis<'a>> {
    let mut one = group::of(case, Kind::DeadRank, depth, events)?;
    let ranks: Vec<_> = one.affected.iter().filter_map(|who| who.rank(case.job)).collect();
    let is_scattered = ranks.windows(2).any(|pair| pair[1].0 != pair[0].0 + 1);
    // A bug reaches the ranks one after another, and a launcher does not wait for the rest. Only a rank that went on
    // to wait shows that it got past. Where half fail, on no host in particular, they have one role in the job.
    one.is_widespread |= one.count > 1
        && (!case.has_complaints() || (is_scattered && Some(2 * one.count as u32) >= case.job.world_size));
    let has_peers = case.job.world_size != Some(1) || !case.job.world_size_stated;
    let is_of_a_rank =
        !one.affected.is_empty() || case.states.has_broken || events[0].subject.names.local_rank.is_some();
    // The ranks share their software. And where output is kept of one rank alone, the others just exit.
    let is_software_s = events[0].failure().is_some_and(|failure| failure.class == Class::Installation);
    let exits = case.states.deaths.iter().filter(|event| event.end() == Some(End::Exit(1)));
    let own_exits = one.count - one.affected.len();
    let have_others_exited = exits.filter(|event| event.subject.process.is_some()).count() >= one.count + own_exits;
    one.is_widespread |= !has_peers || (!case.has_complaints() && (is_software_s || have_others_exited));
    if one.is_widespread || !is_of_a_rank {
        one.kind = Some(Kind::ProgramError);
    }
    Some(group::blame(case, one, events))
}
