//! Which hosts meet in which round. No host is in two pairs of a round.

/// A host that fails this many pairs in a row is left out, as each costs everyone a time-out.
const MOST_FAILURES_IN_A_ROW: usize = 5;
/// Where more than one pair in this many fails, such a row may be bad luck, and nobody is left out.
const RARE_FAILURES: usize = 10;

/// Which pairs to measure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pairing {
    /// Every pair, as in a round-robin tournament.
    All,
    /// Neighbours, and then the slower half with the faster half.
    Quick,
}

impl Pairing {
    /// An odd number of hosts takes one more round, as one host sits each out.
    pub fn rounds(self, hosts: usize) -> usize {
        match self.among(hosts) {
            Self::All => hosts.next_multiple_of(2) - 1,
            Self::Quick => 2 + hosts % 2,
        }
    }

    /// A few hosts have no more pairs than `Quick` would take.
    fn among(self, hosts: usize) -> Self {
        if hosts < 4 { Self::All } else { self }
    }
}

pub(super) type Pair = [usize; 2];

/// The pairs of each round, from the results of those before.
pub(super) struct Rounds {
    pairing: Pairing,
    hosts: Vec<HostRecord>,
    done: usize,
    pairs: usize,
    failures: usize,
}

#[derive(Clone, Default)]
struct HostRecord {
    pairs: usize,
    last_partner: Option<usize>,
    /// The bandwidth of its best pair: 0 before one has finished.
    best: f64,
    failures_in_a_row: usize,
    is_left_out: bool,
}

impl Rounds {
    pub(super) fn new(pairing: Pairing, hosts: usize) -> Self {
        Self {
            pairing: pairing.among(hosts),
            hosts: vec![HostRecord::default(); hosts],
            done: 0,
            pairs: 0,
            failures: 0,
        }
    }

    /// The pairs of the next round, if there is one.
    pub(super) fn next(&mut self) -> Option<Vec<Pair>> {
        let count = self.hosts.len();
        let mut pairs: Vec<Pair> = match (self.pairing, self.done) {
            (pairing, done) if done == pairing.rounds(count) => return None,
            (Pairing::All, round) => round_robin(count, round).collect(),
            (Pairing::Quick, 0) => (0..count / 2).map(|index| [2 * index, 2 * index + 1]).collect(),
            (Pairing::Quick, 1) => {
                let order = self.slowest_first();
                order.iter().zip(&order[count.div_ceil(2)..]).map(|(slow, fast)| [*slow, *fast]).collect()
            }
            (Pairing::Quick, _) => self.second_partners(),
        };
        self.done += 1;
        pairs.retain(|pair| !pair.iter().any(|host| self.hosts[*host].is_left_out));
        pairs.iter_mut().for_each(|pair| pair.sort_unstable());
        pairs.sort_unstable();
        Some(pairs)
    }

    /// Takes the bandwidth of a pair, or `None` if it failed.
    pub(super) fn record(&mut self, pair: Pair, bandwidth: Option<f64>) {
        self.pairs += 1;
        self.failures += usize::from(bandwidth.is_none());
        for [host, partner] in [pair, [pair[1], pair[0]]] {
            let host = &mut self.hosts[host];
            host.pairs += 1;
            host.last_partner = Some(partner);
            host.best = host.best.max(bandwidth.unwrap_or(0.0));
            host.failures_in_a_row = if bandwidth.is_some() { 0 } else { host.failures_in_a_row + 1 };
        }
    }

    /// The hosts that are left out from now on.
    pub(super) fn leave_out_failing(&mut self) -> Vec<usize> {
        if self.failures * RARE_FAILURES > self.pairs {
            return Vec::new();
        }
        let is_failing = |host: &HostRecord| !host.is_left_out && host.failures_in_a_row >= MOST_FAILURES_IN_A_ROW;
        let failing: Vec<usize> = (0..self.hosts.len()).filter(|host| is_failing(&self.hosts[*host])).collect();
        failing.iter().for_each(|host| self.hosts[*host].is_left_out = true);
        failing
    }

    /// The sort is stable, so the two hosts of a first round's pair stay side by side, and do not meet again.
    fn slowest_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.hosts.len()).collect();
        order.sort_by(|left, right| self.hosts[*left].best.total_cmp(&self.hosts[*right].best));
        order
    }

    /// Gives each host that sat a round out the fastest host that it has not met.
    fn second_partners(&self) -> Vec<Pair> {
        let (lacking, mut free): (Vec<usize>, Vec<usize>) =
            self.slowest_first().into_iter().partition(|host| self.hosts[*host].pairs < 2);
        let pair = |host: usize| {
            let fastest = free.iter().rposition(|other| Some(*other) != self.hosts[host].last_partner)?;
            Some([host, free.remove(fastest)])
        };
        lacking.into_iter().filter_map(pair).collect()
    }
}

/// The circle method: the last seat stays put, and the others turn. With an odd number of hosts it is empty.
fn round_robin(hosts: usize, round: usize) -> impl Iterator<Item = Pair> {
    let turning = hosts.next_multiple_of(2) - 1;
    let across = (1..=turning / 2).map(move |step| [(round + step) % turning, (round + turning - step) % turning]);
    across.chain((turning < hosts).then_some([round, turning]))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Plays all rounds, and returns the pairs of each.
    fn play(pairing: Pairing, hosts: usize, bandwidth: impl Fn(Pair) -> Option<f64>) -> Vec<Vec<Pair>> {
        let (mut rounds, mut played) = (Rounds::new(pairing, hosts), Vec::new());
        while let Some(pairs) = rounds.next() {
            assert_eq!(pairs.iter().flatten().collect::<BTreeSet<_>>().len(), 2 * pairs.len(), "{pairs:?}");
            pairs.iter().for_each(|pair| rounds.record(*pair, bandwidth(*pair)));
            rounds.leave_out_failing();
            played.push(pairs);
        }
        played
    }

    #[test]
    fn all_pairs_meet_once_in_the_least_rounds() {
        for hosts in 2..40 {
            let rounds = play(Pairing::All, hosts, |_| Some(1.0));
            let distinct: BTreeSet<Pair> = rounds.concat().into_iter().filter(|pair| pair[1] < hosts).collect();
            assert_eq!(rounds.len(), if hosts % 2 == 0 { hosts - 1 } else { hosts });
            assert_eq!([rounds.concat().len(), distinct.len()], [hosts * (hosts - 1) / 2; 2]);
        }
    }

    #[test]
    fn quick_gives_a_bad_host_two_partners_that_are_fast_without_it() {
        for (hosts, bad) in (3..20).flat_map(|hosts| (0..hosts).map(move |bad| (hosts, bad))) {
            for with_bad in [Some(1.0), None] {
                let bandwidth = |pair: Pair| {
                    if pair.contains(&bad) { with_bad } else { Some(9.0 + (pair[1] * 7 % 5) as f64 / 10.0) }
                };
                let rounds = play(Pairing::Quick, hosts, bandwidth);
                let (slow, fast): (Vec<Pair>, Vec<Pair>) =
                    rounds.concat().into_iter().partition(|pair| pair.contains(&bad));
                let cleared: BTreeSet<usize> = fast.concat().into_iter().collect();
                let partners = slow.iter().collect::<BTreeSet<_>>().len();
                assert!(
                    rounds.len() == 2 + hosts % 2 && partners >= 2 && cleared.len() == hosts - 1,
                    "{bad} in {rounds:?}"
                );
            }
        }
    }

    #[test]
    fn a_dead_host_is_left_out_but_the_halves_of_a_split_cluster_are_not() {
        let dead = play(Pairing::All, 40, |pair| (!pair.contains(&7)).then_some(1.0)).concat();
        assert_eq!((dead.iter().filter(|pair| pair.contains(&7)).count(), dead.len()), (5, 39 * 38 / 2 + 5));
        let split = play(Pairing::All, 40, |pair| (pair[0] / 20 == pair[1] / 20).then_some(1.0)).concat();
        assert_eq!(split.len(), 40 * 39 / 2);
    }
}
