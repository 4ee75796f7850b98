//! Finds the bad hosts and links of a cluster in benchmark runs. It knows nothing of formats or output.
//!
//! `series` sorts the runs into those that can be compared. `slow` and `islands` judge each series alone, and `failed`
//! the runs that failed. A host is blamed only where the others in its runs have shown elsewhere that they work.
//!
//! This crate is internal: its interface may change in any release.

mod failed;
mod findings;
mod hosts;
mod islands;
mod result;
mod series;
mod slow;

use ranklens_model::units::{counted, format_bytes};
use ranklens_model::{FailedRun, Measurements, stats};

use crate::hosts::{Group, Hosts};
pub use crate::result::{Blame, Cell, Health, Host, Series, SlowPath, Split, Status};
use crate::series::Comparison;
pub use crate::series::SLOW_BELOW;

/// The most records that bear out one finding.
const MOST_EVIDENCE: usize = 4;

/// Says what is wrong with the cluster that the runs were made on.
pub fn check(found: &Measurements) -> Health {
    let hosts = Hosts::new(found);
    let mut notes = found.notes.clone();
    let (finished, stopped) = failed::set_apart(&found.runs, &mut notes);
    let failures: Vec<(Group, &FailedRun)> =
        found.failures.iter().chain(&stopped).map(|run| (hosts.group(&run.hosts), run)).collect();
    let mut health = Health { hosts: hosts.names().iter().cloned().map(Host::new).collect(), ..Health::default() };
    health.runs = finished.len() + failures.len();
    for host in finished.iter().flat_map(|run| &run.hosts) {
        health.hosts[hosts.index(host)].runs += 1;
    }

    for (host, blame) in failed::failing_hosts(&finished, &failures, &hosts) {
        health.hosts[host].failing = Some(blame);
    }
    let comparisons = series::compare(finished, &failures, &hosts, &mut notes);
    for (number, comparison) in comparisons.iter().enumerate() {
        health.add_series(number, comparison);
    }
    let splits: Vec<_> = comparisons
        .iter()
        .enumerate()
        .map(|(number, comparison)| islands::find(number, comparison, &health.hosts))
        .collect();
    health.add_slow_paths(&comparisons, &splits);
    health.add_islands(splits, &mut notes);
    health.add_failures(&failures);
    notes.extend(comparisons.iter().filter_map(caveat));

    let named = |is_bad: fn(&Host) -> bool| {
        health.hosts.iter().filter(|host| is_bad(host)).map(|host| host.name.clone()).collect()
    };
    (health.slow_hosts, health.failing_hosts, health.drain) =
        (named(|host| host.slow.is_some()), named(|host| host.failing.is_some()), named(Host::is_blamed));
    let has_finding =
        !health.drain.is_empty() || !health.islands.is_empty() || health.slow_path_count + health.failed_run_count > 0;
    health.status = match (has_finding, comparisons.is_empty()) {
        (true, _) => Status::Fault,
        (false, false) => Status::Ok,
        (false, true) => Status::Inconclusive,
    };
    Health { notes, ..health }
}

/// Why the findings of a series, or their absence, may mislead.
fn caveat(comparison: &Comparison<'_>) -> Option<String> {
    let best: Vec<f64> = comparison.best_of_hosts().map(|(_, best)| best).collect();
    let faster: Vec<f64> = best.into_iter().filter(|best| best * SLOW_BELOW > comparison.reference_gbs).collect();
    let series = comparison.label();
    if comparison.bytes < series::LEAST_BANDWIDTH_BYTES {
        let size = format_bytes(series::LEAST_BANDWIDTH_BYTES);
        return Some(format!("{series} measures latency, which is noisy; use sizes far above {size}."));
    }
    let factor = stats::median(faster.iter().copied())? / comparison.reference_gbs;
    Some(format!(
        "In {series}, {} reached {factor:.1} times the median host. If all are built alike, most of them are slow.",
        counted(faster.len(), "host")
    ))
}
