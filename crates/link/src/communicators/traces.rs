//! Joins the groups of profiles. Any rank may be without a profile, so a group is never taken to be complete unless its
//! members are recorded or every rank is there.

use std::sync::Arc;

use ranklens_model::{Basis, Handle, Identity, Job, Member, Position, Rank, Roster, Source};
use rustc_hash::FxHashMap;

use super::{Numbers, communicator, members, put};

pub(super) fn join(job: &mut Job) {
    let (mut numbers, mut buckets, mut families) = (Numbers::new(), Vec::new(), Numbers::new());
    let known = Known::new(job);
    for (member, handle) in members(job, Source::Trace) {
        let best = known.fullest(handle, job.processes[member.process].rank);
        put(&mut buckets, numbers.of((&best.identity, outline(best), best.size)), (member, best.clone()));
    }
    let whole =
        job.processes.iter().filter(|process| process.track(Source::Trace).is_some_and(|track| !track.gaps.tail));
    let has_every_rank =
        job.world_size_stated && job.world_size == Some(whole.filter_map(|process| process.rank).count() as u32);
    for bucket in buckets {
        let best = bucket[0].1.clone();
        let seen =
            || bucket.iter().map(|(member, _)| job.processes[member.process].rank).collect::<Option<Arc<[Rank]>>>();
        let is_complete = has_every_rank && best.size.is_none_or(|size| size as usize == bucket.len());
        let ranks = best.members.clone().or_else(|| is_complete.then(seen)?);
        let positions: FxHashMap<Rank, Position> =
            ranks.iter().flat_map(|ranks| ranks.iter().copied()).zip((0..).map(Position)).collect();
        let seated = |(member, _): &(Member, Handle)| Member {
            position: job.processes[member.process].rank.and_then(|rank| positions.get(&rank).copied()),
            ..*member
        };
        let (name, basis) = match best.identity {
            Identity::Named(name) => (Some(name), if best.size.is_some() { Basis::Stated } else { Basis::Observed }),
            Identity::StandIn(name) => (Some(name), Basis::Assumed),
            _ => (None, Basis::Assumed),
        };
        let family = families.of((best.description, best.size));
        let mut group = communicator(job, bucket.iter().map(seated).collect(), basis, family);
        (group.name, group.size) = (name, ranks.as_ref().map(|ranks| ranks.len() as u32).or(best.size));
        group.roster = ranks.map_or(Roster::Unknown, Roster::Listed);
        job.communicators.push(group);
    }
}

/// Enough of a group's members to tell it from another of the same name.
fn outline(handle: &Handle) -> Option<[Option<Rank>; 3]> {
    handle.members.as_deref().map(|ranks| [ranks.first(), ranks.get(1), ranks.last()].map(Option::<&Rank>::copied))
}

/// The distinct named groups, from which a rank with fewer files borrows what it did not record.
struct Known<'a>(FxHashMap<&'a str, Vec<&'a Handle>>);

impl<'a> Known<'a> {
    fn new(job: &'a Job) -> Self {
        let mut named: FxHashMap<&str, Vec<&Handle>> = FxHashMap::default();
        for (_, handle) in members(job, Source::Trace) {
            let Identity::Named(name) = &handle.identity else { continue };
            // A stand-in may be the last three digits of a name.
            for key in [Some(&**name), name.get(name.len().saturating_sub(3)..).filter(|_| name.len() > 3)]
                .into_iter()
                .flatten()
            {
                let known = named.entry(key).or_default();
                if !known.iter().any(|other| other.identity == handle.identity && outline(other) == outline(handle)) {
                    known.push(handle);
                }
            }
        }
        Self(named)
    }

    /// The handle that says most about the group that `handle`, of `rank`, belongs to.
    fn fullest(&self, handle: &'a Handle, rank: Option<Rank>) -> &'a Handle {
        let (Identity::Named(name) | Identity::StandIn(name)) = &handle.identity else { return handle };
        let is_named = matches!(handle.identity, Identity::Named(_));
        let alike = self.0.get(&**name).filter(|_| handle.members.is_none()).into_iter().flatten().copied();
        let alike: Vec<&Handle> = alike.filter(|other| !is_named || other.identity == handle.identity).collect();
        let lists_rank =
            |other: &&Handle| other.members.as_ref().zip(rank).is_some_and(|(ranks, rank)| ranks.contains(&rank));
        match alike[..] {
            [only] if only.members.is_none() => only,
            _ => alike.iter().copied().find(lists_rank).unwrap_or(handle),
        }
    }
}
