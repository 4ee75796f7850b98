//! Stacked bars, one for each rank. In a large job the unusual ranks keep their own, and the rest are folded by range.

use std::collections::BTreeSet;

use ranklens_diagnose::startup::{Sample, Startup, phase};
use ranklens_model::stats::median;
use ranklens_model::units::{counted, format_seconds};
use ranklens_model::{Dimension, Rank};
use ranklens_profile::{Period, Profile};

/// Up to this many ranks each have a bar.
const MOST_BARS: usize = 32;
/// In a larger job: how many keep their own, and into how many bars the rest are folded.
const OWN_BARS: usize = 8;
const FOLDED_BARS: usize = 16;
/// The number of colours in the style sheet.
const COLOURS: usize = 9;

pub(super) struct Chart {
    pub(super) caption: String,
    pub(super) legend: Vec<Series>,
    pub(super) bars: Vec<Bar>,
}

#[derive(Clone)]
pub(super) struct Series {
    pub(super) name: String,
    pub(super) class: String,
}

pub(super) struct Bar {
    pub(super) name: String,
    pub(super) is_marked: bool,
    pub(super) total: String,
    /// Each with its width in percent.
    pub(super) segments: Vec<(Series, f64)>,
}

/// One rank's seconds in each series.
struct Values {
    rank: u32,
    seconds: Vec<f64>,
    is_marked: bool,
}

/// The phases of the start-up that kept ranks waiting longest, else of the slowest of the largest.
pub(super) fn startup(startup: &Startup) -> Option<Chart> {
    let late = startup.summary.iter().filter_map(|size| Some((size.world_size, size.late_rank.as_ref()?)));
    let late = late.max_by(|left, right| left.1.waited_ms.total_cmp(&right.1.waited_ms));
    let slowest = startup
        .samples
        .iter()
        .max_by(|left, right| left.world_size.cmp(&right.world_size).then(left.total_ms.total_cmp(&right.total_ms)))?;
    let (size, cycle) = late.map_or((slowest.world_size, slowest.cycle), |(size, late)| (size, late.cycle));
    let samples: Vec<&Sample> =
        startup.samples.iter().filter(|sample| (sample.world_size, sample.cycle) == (size, cycle)).collect();
    let names = startup.phase_names();
    let has_ranks = samples.iter().all(|sample| sample.global_rank.is_some());
    let values = |sample: &&Sample| {
        let phases = names.iter().map(|name| phase(&sample.phases, name).unwrap_or(0.0));
        Values {
            rank: sample.global_rank.filter(|_| has_ranks).map_or(sample.rank.0, |rank| rank.0),
            seconds: phases.chain([sample.residual_ms.max(0.0)]).map(|milliseconds| milliseconds / 1e3).collect(),
            is_marked: late.is_some_and(|(_, late)| late.rank == sample.rank),
        }
    };
    let series = names
        .iter()
        .enumerate()
        .map(|(index, name)| Series { name: (*name).to_owned(), class: format!("c{}", index % COLOURS) });
    let series = series.chain([Series { name: "in no phase".to_owned(), class: "compute".to_owned() }]).collect();
    let caption = format!("The start-up of a communicator of {} (cycle {cycle}).", counted(size as usize, "rank"));
    Some(chart(caption, if has_ranks { "rank" } else { "position" }, series, samples.iter().map(values).collect()))
}

/// Compute, and the transit and the waiting of each dimension.
pub(super) fn profile(profile: &Profile) -> Chart {
    let mut series = vec![Series { name: "compute".to_owned(), class: "compute".to_owned() }];
    for (colour, dimension) in Dimension::ALL.into_iter().enumerate() {
        let waiting = if dimension == Dimension::Pp { "bubble" } else { "wait" };
        for (part, pattern) in [("transit", ""), ("unmatched", " faint"), (waiting, " striped")] {
            series.push(Series { name: format!("{dimension} {part}"), class: format!("c{colour}{pattern}") });
        }
    }
    let seconds = |period: &Period| {
        let parts = Dimension::ALL.into_iter().flat_map(|dimension| match period.dimensions.get(&dimension) {
            Some(figures) => [
                figures.all.transit_us,
                figures.all.wait_us.map_or(Some(figures.all.total_us), |_| Some(figures.all.unmatched_us)),
                figures.all.wait_us,
            ],
            None => [None; 3],
        });
        [period.compute_us].into_iter().chain(parts).map(|micros| micros.unwrap_or(0.0) / 1e6).collect()
    };
    let stragglers: BTreeSet<Rank> = profile.stragglers.iter().map(|straggler| straggler.rank).collect();
    let values = profile.ranks.iter().map(|own| Values {
        rank: own.rank.0,
        seconds: seconds(&own.whole),
        is_marked: stragglers.contains(&own.rank),
    });
    let caption = "Compute and time in calls, end to end; time in which they overlap counts twice. A straggler has little waiting.";
    chart(caption.to_owned(), "rank", series, values.collect())
}

fn chart(mut caption: String, noun: &str, series: Vec<Series>, mut ranks: Vec<Values>) -> Chart {
    let mut rest = Vec::new();
    if ranks.len() > MOST_BARS {
        let usual: Vec<f64> =
            (0..series.len()).map(|index| median(ranks.iter().map(|own| own.seconds[index])).unwrap_or(0.0)).collect();
        let distance =
            |own: &Values| own.seconds.iter().zip(&usual).map(|(own, usual)| (own - usual).abs()).sum::<f64>();
        ranks.sort_by(|left, right| {
            right.is_marked.cmp(&left.is_marked).then(distance(right).total_cmp(&distance(left)))
        });
        rest = ranks.split_off(OWN_BARS);
        rest.sort_by_key(|own| own.rank);
        caption += &format!(" First the {OWN_BARS} most unusual, then the mean of the others by range.");
    }
    let folded = rest.chunks(rest.len().div_ceil(FOLDED_BARS).max(1)).map(|run| {
        let mean = |index: usize| run.iter().map(|own| own.seconds[index]).sum::<f64>() / run.len() as f64;
        (format!("{noun}s {}-{}", run[0].rank, run[run.len() - 1].rank), false, (0..series.len()).map(mean).collect())
    });
    let own = ranks.into_iter().map(|own| (format!("{noun} {}", own.rank), own.is_marked, own.seconds));
    let rows: Vec<(String, bool, Vec<f64>)> = own.chain(folded).collect();
    let longest = rows.iter().map(|(.., seconds)| seconds.iter().sum()).fold(f64::MIN_POSITIVE, f64::max);
    let is_visible = |seconds: f64| seconds / longest >= 0.0005;
    let bar = |(name, is_marked, seconds): &(String, bool, Vec<f64>)| {
        let segment = |(series, seconds): (&Series, &f64)| {
            (
                Series { name: format!("{}: {}", series.name, format_seconds(*seconds)), ..series.clone() },
                100.0 * seconds / longest,
            )
        };
        let segments = series.iter().zip(seconds).filter(|(_, seconds)| is_visible(**seconds)).map(segment).collect();
        Bar { name: name.clone(), is_marked: *is_marked, total: format_seconds(seconds.iter().sum()), segments }
    };
    let used =
        series.iter().enumerate().filter(|(index, _)| rows.iter().any(|(.., seconds)| is_visible(seconds[*index])));
    Chart { caption, legend: used.map(|(_, series)| series.clone()).collect(), bars: rows.iter().map(bar).collect() }
}
