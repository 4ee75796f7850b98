//! MindSpeed's groups, in the order in which it hands them to the dimensions.

use std::collections::VecDeque;

use ranklens_model::AscendOperation;

use super::{Failure, Operation, is_directed};

/// Gathers operations by the three digits in their names, and queues the groups by their first use.
pub(super) fn queue<'a>(
    records: impl Iterator<Item = &'a AscendOperation> + Clone,
) -> Result<VecDeque<Vec<Operation>>, Failure> {
    let section = |point_to_point| records.clone().filter(move |record| record.point_to_point == point_to_point);
    let mut groups: Vec<(&str, Vec<Operation>)> = Vec::new();
    for record in section(false).chain(section(true)) {
        let name = record.name.split('@').next().unwrap_or_default();
        if !name.contains("hcom") {
            continue;
        }
        let digits = name.split('_').nth(3).ok_or_else(|| Failure::OddName(name.to_owned()))?;
        let operation = Operation {
            name: name.to_owned(),
            start_us: record.start_us,
            elapse_ms: record.elapse_ms,
            transit_ms: record.transit_ms,
        };
        match groups.iter_mut().find(|(known, _)| *known == digits) {
            Some((_, group)) => group.push(operation),
            None => groups.push((digits, vec![operation])),
        }
    }
    let mut timed: Vec<_> = groups.into_iter().filter_map(|(_, group)| Some((first_use(&group)?, group))).collect();
    timed.sort_by(|left, right| left.0.total_cmp(&right.0));
    Ok(timed.into_iter().map(|(_, group)| group).collect())
}

/// When a group counts as first used; `None` for one that is dropped.
fn first_use(group: &[Operation]) -> Option<f64> {
    let weighty = || group.iter().filter(|operation| !operation.name.contains("allReduce"));
    weighty().nth(1)?;
    let first = weighty().find(|operation| is_directed(&operation.name)).or_else(|| weighty().next())?;
    Some(first.start_us).filter(|&start| start > 0.0)
}

/// Removes each all-gather and adds its time to the next operation. Those at the end are lost.
pub(super) fn fold_all_gathers(group: &mut Vec<Operation>) {
    let mut carried = 0.0;
    group.retain_mut(|operation| {
        operation.elapse_ms += carried;
        let folds = operation.name.contains("allGather");
        carried = if folds { operation.elapse_ms } else { 0.0 };
        !folds
    });
}
