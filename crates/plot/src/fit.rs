//! Measured against fitted times: a chart for each collective.

use ranklens_model::units::counted;
use ranklens_sim::calibrate::{FittedPoint, FittedRun};

use crate::chart::{Chart, Entry, Look};
use crate::picture::{GREY, PALETTE, Pen, Picture};
use crate::results::group_by;

/// Draws each run's measurements as dots, and the fit for its group as a line.
pub fn fit(runs: &[FittedRun]) -> Picture {
    let mut runs: Vec<&FittedRun> = runs.iter().collect();
    runs.sort_by_key(|run| (run.collective, run.ranks, run.nodes));
    let charts: Vec<Picture> = group_by(runs, |run| run.collective).into_iter().map(chart).collect();
    let columns = if charts.len() > 2 { 2 } else { 1 };
    Picture::tiled(charts, columns)
}

fn chart(runs: Vec<&FittedRun>) -> Picture {
    let mut chart = Chart { title: format!("{}, measured and fitted", runs[0].collective), ..Chart::default() };
    let dots = |colour| Look { colour, line: None, dots: true };
    for (group, &colour) in group_by(runs, |run| (run.ranks, run.nodes)).iter().zip(PALETTE.iter().cycle()) {
        let mut points: Vec<&FittedPoint> = group.iter().flat_map(|run| &run.points).collect();
        points.sort_by_key(|point| point.bytes);
        let series =
            |time: fn(&FittedPoint) -> f64| points.iter().map(|point| (point.bytes as f64, time(point))).collect();
        chart.series.push((Look::line(Pen::solid(colour, 1.6)), series(|point| point.fitted_us)));
        chart.series.push((Look::line(Pen::dashed(colour, 1.0)), series(|point| point.structure_us)));
        chart.series.push((dots(colour), series(|point| point.measured_us)));
        let (ranks, nodes) = (counted(group[0].ranks as usize, "rank"), counted(group[0].nodes as usize, "node"));
        let remark = if group.iter().any(|run| run.slow.is_some()) { ", has a slow run" } else { "" };
        chart.panel.push(Entry::Key(Look::dotted_line(colour), format!("{ranks} on {nodes}{remark}")));
    }
    chart.panel.push(Entry::Key(dots(GREY), "measured".to_owned()));
    chart.panel.push(Entry::Key(Look::line(Pen::solid(GREY, 1.6)), "fitted".to_owned()));
    chart.panel.push(Entry::Key(Look::line(Pen::dashed(GREY, 1.0)), "without the correction".to_owned()));
    chart.draw()
}
