//! What MindSpeed takes from kernel_details.csv, by looking at the rows next to each communication row.

use ranklens_model::{AscendCore, AscendKernel};
use rustc_hash::FxHashMap;

use super::is_directed;

fn end(row: &AscendKernel) -> f64 {
    row.start_us + row.duration_us
}

/// The microseconds that count as overlapped, by operation name. Of two rows with one name, the later counts.
pub(super) fn overlap_records(rows: &[AscendKernel]) -> FxHashMap<&str, f64> {
    let inner = 1..rows.len().saturating_sub(1);
    inner.filter_map(|index| Some((&*rows[index].name, overlap(rows, index)?))).collect()
}

fn overlap(rows: &[AscendKernel], index: usize) -> Option<f64> {
    let (row, before, after) = (&rows[index], &rows[index - 1], &rows[index + 1]);
    if row.core != AscendCore::Communication || (end(before) <= row.start_us && after.start_us >= end(row)) {
        return None;
    }
    let part = |later: &AscendKernel| match later {
        _ if later.start_us >= end(row) => 0.0,
        _ if end(later) < end(row) => later.duration_us,
        _ => end(row) - later.start_us,
    };
    // A long row two places back replaces both neighbours' parts, except for the file's first row.
    let near = if index >= 3 && end(&rows[index - 2]) > row.start_us {
        end(&rows[index - 2]) - row.start_us
    } else {
        (end(before) - row.start_us).max(0.0) + part(after)
    };
    Some((near + rows.get(index + 2).map_or(0.0, part)).min(row.duration_us))
}

/// The milliseconds of vector kernels, gradients apart, in the runs that begin during a send or a receive.
pub(super) fn vector_ms(rows: &[AscendKernel]) -> f64 {
    let (mut in_run, mut sum) = (false, 0.0);
    for (index, row) in rows.iter().enumerate() {
        if row.core != AscendCore::Vector {
            let starts_run = |next: &AscendKernel| next.core == AscendCore::Vector && next.start_us < end(row);
            in_run = row.core == AscendCore::Communication
                && is_directed(&row.name)
                && rows.get(index + 1).is_some_and(starts_run);
        } else if in_run && !row.name.contains("Grad") {
            sum += row.duration_us;
        }
    }
    sum / 1000.0
}
