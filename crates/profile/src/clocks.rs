//! Puts the ranks on one clock, by the collectives that they finish together.

use std::collections::{BTreeMap, VecDeque};

use ranklens_model::Span;

use crate::ranks::{CallId, Ranks};

/// How many collectives of a group are compared, which is plenty for a median.
const SAMPLES: usize = 64;

/// How far each rank's clock is ahead of the common one, in nanoseconds.
pub(crate) struct Clocks {
    offsets: Vec<i64>,
}

/// The collectives of one group that no member finishes before all have begun, each as its calls in the order of rank.
pub(crate) struct Meetings<'a> {
    pub(crate) collectives: Vec<&'a [CallId]>,
    /// Whether the members are only assumed to be one group.
    pub(crate) assumed: bool,
}

impl Clocks {
    pub(crate) fn new(ranks: &Ranks<'_>, groups: &[Meetings<'_>]) -> Self {
        let mut neighbours = vec![Vec::new(); ranks.all.len()];
        let mut join = |from: usize, to: usize, ahead: i64| {
            neighbours[from].push((to, ahead));
            neighbours[to].push((from, -ahead));
        };
        let mut hosts = BTreeMap::new();
        for (rank, host) in
            ranks.all.iter().enumerate().filter_map(|(rank, own)| Some((rank, own.process.host.as_ref()?)))
        {
            join(*hosts.entry(host).or_insert(rank), rank, 0);
        }
        for group in groups {
            let Some((first, ahead)) = lead_over_first(ranks, group) else { continue };
            ahead.into_iter().for_each(|(rank, ahead)| join(first, rank, ahead));
        }
        let mut offsets = vec![None; ranks.all.len()];
        let mut queue = VecDeque::new();
        for root in 0..offsets.len() {
            queue.push_back((root, 0i64));
            while let Some((rank, offset)) = queue.pop_front() {
                if offsets[rank].is_some() {
                    continue;
                }
                offsets[rank] = Some(offset);
                for &(next, ahead) in &neighbours[rank] {
                    // Ranks of one host share a clock, which beats any estimate.
                    if ahead == 0 {
                        queue.push_front((next, offset))
                    } else {
                        queue.push_back((next, offset.saturating_add(ahead)))
                    }
                }
            }
        }
        Self { offsets: offsets.into_iter().map(Option::unwrap_or_default).collect() }
    }

    pub(crate) fn offset(&self, rank: usize) -> i64 {
        self.offsets[rank]
    }

    /// When a call ran, on the common clock.
    pub(crate) fn span(&self, ranks: &Ranks<'_>, id: CallId) -> Span {
        ranks.span(id).shifted(self.offsets[id.rank].saturating_neg())
    }
}

/// A group's first rank, and by how much the others' collectives usually end later. `None` for an assumed group whose
/// members do not run together even so.
fn lead_over_first(ranks: &Ranks<'_>, group: &Meetings<'_>) -> Option<(usize, BTreeMap<usize, i64>)> {
    let first = group.collectives.iter().max_by_key(|calls| calls.len())?[0].rank;
    let stride = group.collectives.len().div_ceil(SAMPLES);
    let samples = || group.collectives.iter().step_by(stride).filter(|calls| calls[0].rank == first);
    let mut differences: BTreeMap<usize, Vec<i64>> = BTreeMap::new();
    for calls in samples() {
        for &call in *calls {
            differences.entry(call.rank).or_default().push(ranks.span(call).end - ranks.span(calls[0]).end);
        }
    }
    let middle = |(rank, mut values): (usize, Vec<i64>)| {
        let place = values.len() / 2;
        (rank, *values.select_nth_unstable(place).1)
    };
    let ahead: BTreeMap<usize, i64> = differences.into_iter().map(middle).collect();
    let is_apart = |calls: &&&[CallId]| {
        let spans = || calls.iter().map(|&call| ranks.span(call).shifted(-ahead[&call.rank]));
        spans().map(|span| span.start).max() > spans().map(|span| span.end.saturating_add(SLACK)).min()
    };
    (!group.assumed || samples().filter(is_apart).count() * 10 <= samples().count()).then_some((first, ahead))
}

/// The error of a corrected clock that is allowed for, in nanoseconds.
pub(crate) const SLACK: i64 = 50_000;
