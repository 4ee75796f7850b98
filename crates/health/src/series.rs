//! Which runs can be compared, and at which size.

use std::collections::BTreeMap;

use ranklens_model::units::{counted, format_bandwidth};
use ranklens_model::{Collective, Evidence, FailedRun, MeasuredRun, stats};
use rustc_hash::FxHashSet;

use crate::hosts::{Group, Hosts};
use crate::result::{Cell, Host, Series};

/// A run is slow below this share of the reference. Healthy runs of a real sweep differ by 5%.
pub const SLOW_BELOW: f64 = 0.8;

/// Below this size a run measures latency more than bandwidth.
pub(crate) const LEAST_BANDWIDTH_BYTES: u64 = 1 << 20;
/// The most sizes at which the runs of one test are compared.
const MOST_SIZES: usize = 8;

/// What a run measures, apart from its hosts and sizes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Test<'a> {
    hosts: usize,
    ranks: u32,
    collectives: &'a [Collective],
    /// Hosts of an older kind are not slow hosts.
    device: Option<&'a str>,
}

impl<'a> Test<'a> {
    pub(crate) fn of(run: &'a MeasuredRun) -> Self {
        let hosts = run.hosts.len();
        Self {
            hosts,
            ranks: run.ranks.unwrap_or(hosts as u32),
            collectives: &run.collectives,
            device: run.device.as_deref(),
        }
    }

    /// Whether a run that failed may have been this test.
    pub(crate) fn fits(self, run: &FailedRun) -> bool {
        self.hosts == run.hosts.len()
            && run.ranks.is_none_or(|ranks| ranks == self.ranks)
            && run.collective.is_none_or(|collective| self.collectives.contains(&collective))
    }
}

/// The best run of one group of hosts. A repeat that was fast shows what they can do.
pub(crate) struct Sample<'a> {
    pub(crate) group: Group,
    pub(crate) busbw_gbs: f64,
    run: &'a MeasuredRun,
}

/// The runs of one test at one size.
pub(crate) struct Comparison<'a> {
    test: Test<'a>,
    pub(crate) bytes: u64,
    /// Sorted by group. There are at least two.
    pub(crate) samples: Vec<Sample<'a>>,
    pub(crate) failures: Vec<&'a (Group, &'a FailedRun)>,
    /// The bandwidth of each host's best sample.
    best: BTreeMap<usize, f64>,
    /// The median of those. That of the samples will not do, as half the pairs of a split cluster are slow.
    pub(crate) reference_gbs: f64,
}

/// Sorts the runs into series. Each is compared at the last size of most of its runs; where others stop earlier,
/// once more at theirs.
pub(crate) fn compare<'a>(
    runs: Vec<&'a MeasuredRun>,
    failures: &'a [(Group, &'a FailedRun)],
    hosts: &Hosts,
    notes: &mut Vec<String>,
) -> Vec<Comparison<'a>> {
    let mut by_test: BTreeMap<Test<'_>, Vec<&MeasuredRun>> = BTreeMap::new();
    runs.into_iter().for_each(|run| by_test.entry(Test::of(run)).or_default().push(run));
    let (mut comparisons, mut alone) = (Vec::new(), Vec::<&MeasuredRun>::new());
    for (test, all) in by_test {
        let mut left = all.clone();
        for _ in 0..MOST_SIZES {
            let Some(bytes) = usual_last_size(&left) else { break };
            // A short trial run must not drag the long ones into a comparison of latencies.
            let compared = if bytes < LEAST_BANDWIDTH_BYTES { &left } else { &all };
            let comparison = Comparison::new(test, bytes, compared, failures, hosts);
            let done: Vec<_> = left.extract_if(.., |run| run.times.iter().any(|(size, _)| *size == bytes)).collect();
            match comparison {
                Some(comparison) => comparisons.push(comparison),
                None => alone.extend(done),
            }
        }
        alone.extend(left);
    }
    if let Some(first) = alone.first()
        && !comparisons.is_empty()
    {
        let runs = counted(alone.len(), "run");
        notes.push(format!("{runs} had no like run on other hosts to be compared with; the first is {first}."));
    }
    comparisons
}

fn usual_last_size(runs: &[&MeasuredRun]) -> Option<u64> {
    let mut last: Vec<u64> = runs.iter().filter_map(|run| run.times.iter().map(|(bytes, _)| *bytes).max()).collect();
    let middle = last.len().checked_sub(1)? / 2;
    Some(*last.select_nth_unstable(middle).1)
}

impl<'a> Comparison<'a> {
    fn new(
        test: Test<'a>,
        bytes: u64,
        runs: &[&'a MeasuredRun],
        failures: &'a [(Group, &'a FailedRun)],
        hosts: &Hosts,
    ) -> Option<Self> {
        let factor = test.collectives.first().map_or(1.0, |collective| collective.bus_factor(test.ranks as usize));
        // A lone rank has no bus bandwidth, and its copies can be compared all the same.
        let factor = if factor > 0.0 { factor } else { 1.0 };
        let sample = |run: &&'a MeasuredRun| {
            let time_us = stats::median(run.times.iter().filter(|(size, _)| *size == bytes).map(|(_, time)| *time))?;
            Some(Sample { group: hosts.group(&run.hosts), busbw_gbs: factor * bytes as f64 / time_us / 1e3, run })
        };
        let mut samples: Vec<Sample<'_>> = runs.iter().filter_map(sample).collect();
        samples.sort_by(|left, right| left.group.cmp(&right.group).then(right.busbw_gbs.total_cmp(&left.busbw_gbs)));
        samples.dedup_by(|later, first| later.group == first.group);
        if samples.len() < 2 {
            return None;
        }
        let mut best = BTreeMap::new();
        for sample in &samples {
            for host in &sample.group {
                let best = best.entry(*host).or_insert(0.0);
                *best = sample.busbw_gbs.max(*best);
            }
        }
        let reference_gbs = stats::median(best.values().copied())?;
        let failures = failures.iter().filter(|(_, run)| test.fits(run)).collect();
        Some(Self { test, bytes, samples, failures, best, reference_gbs })
    }

    pub(crate) fn best_of_hosts(&self) -> impl Iterator<Item = (usize, f64)> {
        self.best.iter().map(|(host, best)| (*host, *best))
    }

    pub(crate) fn is_fast(&self, busbw_gbs: f64) -> bool {
        busbw_gbs >= SLOW_BELOW * self.reference_gbs
    }

    pub(crate) fn has_fast_run(&self, host: usize) -> bool {
        self.best.get(&host).is_some_and(|best| self.is_fast(*best))
    }

    pub(crate) fn best_percent(&self, host: usize) -> Option<f64> {
        self.best.get(&host).map(|best| 100.0 * best / self.reference_gbs)
    }

    pub(crate) fn slow_samples(&self) -> impl Iterator<Item = &Sample<'a>> {
        self.samples.iter().filter(|sample| !self.is_fast(sample.busbw_gbs))
    }

    pub(crate) fn percent(&self, sample: &Sample<'_>) -> f64 {
        100.0 * sample.busbw_gbs / self.reference_gbs
    }

    /// The failures of groups that never finished, each group once.
    pub(crate) fn never_finished(&self) -> impl Iterator<Item = &'a (Group, &'a FailedRun)> {
        let mut seen = FxHashSet::default();
        self.failures.iter().copied().filter(move |(group, _)| {
            self.samples.binary_search_by(|sample| sample.group.cmp(group)).is_err() && seen.insert(group)
        })
    }

    pub(crate) fn evidence(&self, sample: &Sample<'_>, hosts: &[Host]) -> Evidence {
        let names = match sample.group[..] {
            [only] => hosts[only].name.to_string(),
            [first, second] => format!("{} and {}", hosts[first].name, hosts[second].name),
            _ => counted(sample.group.len(), "host"),
        };
        let text = format!("{names} at {}", format_bandwidth(sample.busbw_gbs * 1e9));
        Evidence { line: sample.run.line, ..Evidence::in_file(&sample.run.file, &text) }
    }

    /// The series without its cells.
    pub(crate) fn label(&self) -> Series {
        let Test { hosts, ranks, collectives, device } = self.test;
        Series {
            collective: if let [only] = collectives { Some(*only) } else { None },
            hosts,
            ranks,
            device: device.map(str::to_owned),
            bytes: self.bytes,
            reference_gbs: self.reference_gbs,
            measured: self.samples.len(),
            slow: self.slow_samples().count(),
            cells: Vec::new(),
        }
    }

    pub(crate) fn describe(&self) -> Series {
        let cell = |group: &Group, share| {
            (group.len() <= 2).then(|| Cell { hosts: [group[0], group[group.len() - 1]], share })
        };
        let timed =
            self.samples.iter().filter_map(|sample| cell(&sample.group, Some(sample.busbw_gbs / self.reference_gbs)));
        let failed = self.failures.iter().filter_map(|(group, _)| cell(group, None));
        Series { cells: timed.chain(failed).collect(), ..self.label() }
    }
}
