//! Numbers the collectives of a group alike on all members, for profiles that record no usable number.
//!
//! The k-th call of a step is the same on all members that made equally many. A member that made more or fewer is lined
//! up by the ends of its calls, since members finish together. A call that fits nowhere gets a number of its own, and so
//! stays unmatched.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ranklens_model::{Collective, Count, Op, Signature, Track};

/// How far apart, in nanoseconds, the members' ends of one collective may be once the clocks agree.
const TOLERANCE: u64 = 100_000;
/// How many calls sooner or later than the difference in number a capture may begin.
const LEEWAY: isize = 8;
/// How many pairs of calls judge a shift, and how many shifts are tried at either end of the range.
const SAMPLES: usize = 64;

/// A step, and whether the calls lie after it, outside every step.
type Segment = (Option<u32>, bool);

/// Calls with equal keys are one operation, and each member's keys rise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    segment: Segment,
    /// 0 for the calls that line up with most members'; otherwise how many this member made.
    class: usize,
    place: isize,
    /// The call itself, where the members may be several groups: those that disagree are then no fault, but apart.
    call: Option<Signature>,
}

/// One member's collectives in a group, as indices into its track.
pub(super) struct Collectives<'a> {
    pub(super) track: &'a Track,
    pub(super) calls: Vec<usize>,
}

/// The new numbers of each member's calls; `None` where the recorded ones serve.
pub(super) fn renumber(members: &[Collectives<'_>], has_messages: bool, is_assumed: bool) -> Option<Vec<Vec<u32>>> {
    let is_batch =
        |member: &Collectives<'_>, call: usize| member.track.signature(call).op == Op::Collective(Collective::SendRecv);
    let batches = |member: &Collectives<'_>| member.calls.iter().filter(|&&call| is_batch(member, call)).count();
    let uneven_batches = members.len() > 2 && members.iter().any(|member| batches(member) != batches(&members[0]));
    let recorded: Vec<Vec<Option<Key>>> = members.iter().map(recorded_keys).collect();
    // One counter runs through messages too, of which the members of a larger group make different numbers.
    let counts_alike = !uneven_batches && (!has_messages || members.len() <= 2);
    let rises = |keys: &Vec<Option<Key>>| keys.iter().flatten().is_sorted_by(|left, right| left < right);
    let is_numbered = |keys: &Vec<Option<Key>>| keys.is_empty() || keys.iter().any(Option::is_some);
    if counts_alike && recorded.iter().all(|keys| rises(keys) && is_numbered(keys)) {
        return recorded.iter().flatten().any(Option::is_none).then(|| dense(&recorded));
    }
    let mut keys: Vec<Vec<Option<Key>>> = members.iter().map(|member| vec![None; member.calls.len()]).collect();
    let mut segments: BTreeMap<Segment, BTreeMap<usize, Vec<usize>>> = BTreeMap::new();
    for (index, member) in members.iter().enumerate() {
        let mut last_step = None;
        for (place, &call) in
            member.calls.iter().enumerate().filter(|(_, call)| !(uneven_batches && is_batch(member, **call)))
        {
            let step = member.track.timeline.as_ref().and_then(|timeline| timeline.details[call].step);
            last_step = step.max(last_step);
            segments.entry((last_step, step.is_none())).or_default().entry(index).or_default().push(place);
        }
    }
    for (segment, places) in &segments {
        key_segment(members, *segment, places, &mut keys);
    }
    for (member, keys) in members.iter().zip(&mut keys).filter(|_| is_assumed) {
        for (&call, key) in member.calls.iter().zip(keys).filter_map(|(call, key)| Some((call, key.as_mut()?))) {
            let signature = *member.track.signature(call);
            let count = if let Count::Exact(_) = signature.count { signature.count } else { Count::Unknown };
            key.call = Some(Signature { count, ..signature });
        }
    }
    Some(dense(&keys))
}

fn recorded_keys(member: &Collectives<'_>) -> Vec<Option<Key>> {
    let key = |&call: &usize| {
        let is_numbered = member.track.timeline.as_ref()?.details[call].numbered;
        is_numbered.then(|| Key { place: member.track.calls[call].number as isize, ..Key::default() })
    };
    member.calls.iter().map(key).collect()
}

/// `places` holds, by member, where the calls of the segment are among its collectives.
fn key_segment(
    members: &[Collectives<'_>],
    segment: Segment,
    places: &BTreeMap<usize, Vec<usize>>,
    keys: &mut [Vec<Option<Key>>],
) {
    let ends = |member: usize| -> Vec<i64> {
        places[&member].iter().map(|&place| members[member].track.times[members[member].calls[place]].end).collect()
    };
    let mut by_count: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    places.iter().for_each(|(member, places)| by_count.entry(places.len()).or_default().push(*member));
    let Some(usual) = by_count.values().max_by_key(|members| members.len()).map(|members| ends(members[0])) else {
        return;
    };
    for (&member, own_places) in places {
        let own = ends(member);
        let is_usual = own.len() == usual.len();
        // Without step marks, equally many calls may still have begun at different ones.
        let fit = (!is_usual || segment.1).then(|| Fit::best(&own, &usual)).flatten();
        let fit = fit.filter(|fit| {
            !is_usual || (fit.share >= 0.8 && Fit::at(0, &own, &usual).is_none_or(|same| same.share < 0.4))
        });
        for (index, &place) in own_places.iter().enumerate() {
            keys[member][place] = match &fit {
                Some(fit) => fit.holds(index, &own, &usual).then_some(Key {
                    segment,
                    class: 0,
                    place: index as isize + fit.shift,
                    call: None,
                }),
                None => Some(Key {
                    segment,
                    class: if is_usual { 0 } else { own.len() },
                    place: index as isize,
                    call: None,
                }),
            };
        }
    }
}

/// A way to line up one member's ends with the usual ones.
struct Fit {
    /// Added to a place among its own calls, this gives the place among the usual ones.
    shift: isize,
    /// How far its clock is then ahead.
    ahead: i64,
    /// The share of the pairs that end together.
    share: f64,
}

impl Fit {
    fn best(own: &[i64], usual: &[i64]) -> Option<Self> {
        let gap = usual.len() as isize - own.len() as isize;
        let (low, high) = (gap.min(0) - LEEWAY, gap.max(0) + LEEWAY);
        let shifts = (low..=high).filter(|shift| (shift - low).min(high - shift) < SAMPLES as isize);
        // In a job that repeats exactly every shift fits, and the clocks are likely to be close.
        let rating = |fit: &Self| ((fit.share * 10.0) as u32, Reverse(fit.ahead.unsigned_abs()));
        shifts.filter_map(|shift| Self::at(shift, own, usual)).filter(|fit| fit.share > 0.5).max_by_key(rating)
    }

    fn at(shift: isize, own: &[i64], usual: &[i64]) -> Option<Self> {
        let (own_part, usual_part) = (own.get((-shift).max(0) as usize..)?, usual.get(shift.max(0) as usize..)?);
        let pairs = own_part.len().min(usual_part.len());
        if pairs < 4.max(own.len().min(usual.len()) / 2) {
            return None;
        }
        let sampled = own_part.iter().zip(usual_part).step_by(pairs.div_ceil(SAMPLES));
        let mut differences: Vec<i64> = sampled.map(|(own, usual)| own - usual).collect();
        differences.sort_unstable();
        let ahead = differences[differences.len() / 2];
        let together = differences.iter().filter(|difference| difference.abs_diff(ahead) <= TOLERANCE).count();
        Some(Self { shift, ahead, share: together as f64 / differences.len() as f64 })
    }

    fn holds(&self, index: usize, own: &[i64], usual: &[i64]) -> bool {
        let usual = index.checked_add_signed(self.shift).and_then(|place| usual.get(place));
        usual.is_some_and(|usual| (own[index] - usual).abs_diff(self.ahead) <= TOLERANCE)
    }
}

/// Turns keys into numbers from 1. A call without a key gets one that no other has, after that of the call before it.
fn dense(keys: &[Vec<Option<Key>>]) -> Vec<Vec<u32>> {
    let of_member = |(member, keys): (usize, &Vec<Option<Key>>)| {
        let mut before = None;
        let full = keys.iter().enumerate().map(|(place, key)| {
            before = key.or(before);
            (before, key.is_none().then_some((member, place)))
        });
        full.collect::<Vec<_>>()
    };
    let full: Vec<Vec<_>> = keys.iter().enumerate().map(of_member).collect();
    let mut distinct: Vec<_> = full.iter().flatten().collect::<rustc_hash::FxHashSet<_>>().into_iter().collect();
    distinct.sort_unstable();
    full.iter()
        .map(|keys| keys.iter().map(|key| distinct.partition_point(|other| *other <= key) as u32).collect())
        .collect()
}
