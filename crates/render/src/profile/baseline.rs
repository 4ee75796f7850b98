//! What changed against a baseline.

use ranklens_model::name_ranks;
use ranklens_profile::{Change, Changes, Comparison, Profile};

use super::{Table, time};

/// Such as `+1.2 ms (+15%)`.
fn difference(change: Change, show: impl Fn(f64) -> String) -> String {
    match (change.change, change.before) {
        (Some(difference), _) if difference.abs() < 1e-3 => "same".to_owned(),
        (Some(difference), Some(before)) => {
            let share = if before > 0.0 { format!(" ({:+.0}%)", 100.0 * difference / before) } else { String::new() };
            format!("{}{}{share}", if difference < 0.0 { '-' } else { '+' }, show(difference.abs()))
        }
        _ => "-".to_owned(),
    }
}

pub(super) fn table(comparison: &Comparison) -> Table {
    let row = |name: String, changes: &Changes| {
        let times = [changes.total_us, changes.exposed_us, changes.transit_us, changes.wait_us];
        let calls = difference(changes.calls, |calls| format!("{calls:.1}").trim_end_matches(".0").to_owned());
        [name, calls].into_iter().chain(times.map(|change| difference(change, time))).collect()
    };
    let rows = comparison.dimensions.iter().map(|(dimension, changes)| row(dimension.to_string(), changes));
    let all = (comparison.dimensions.len() != 1).then(|| row("all".to_owned(), &comparison.all));
    Table::new(&["dimension", "calls", "total", "exposed", "transit", "wait or bubble"], rows.chain(all).collect())
}

pub(super) fn sentence(profile: &Profile, comparison: &Comparison) -> String {
    let span = |micros: Option<f64>| time(micros.unwrap_or(0.0));
    let mut sentence = format!(
        "{} takes {} against the baseline's {}: {}. Compute: {}. Exposed communication: {}.",
        if comparison.per_step { "A step" } else { "The capture" },
        span(comparison.span_us.after),
        span(comparison.span_us.before),
        difference(comparison.span_us, time),
        difference(comparison.compute_us, time),
        difference(comparison.all.exposed_us, time),
    );
    let is_gone = |rank: &&_| profile.stragglers.iter().all(|straggler| straggler.rank != **rank);
    let gone: Vec<_> = comparison.stragglers_before.iter().filter(is_gone).copied().collect();
    if !gone.is_empty() {
        sentence += &format!(" Straggling only in the baseline: {}.", name_ranks(gone));
    }
    if let Change { before: Some(before), change: Some(change), .. } = comparison.ranks
        && change != 0.0
    {
        sentence += &format!(" The baseline has {before} profiled ranks, not {}.", profile.ranks.len());
    }
    sentence
}
