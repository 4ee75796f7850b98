//! What matters most in a profile, in a few sentences.

use ranklens_model::units::counted;
use ranklens_model::{Dimension, name_ranks};
use ranklens_profile::{DimensionFigures, Profile, Straggler};

use super::{baseline, time};

/// How many stragglers get a sentence of their own on one screen.
const STRAGGLERS_SHOWN: usize = 2;

/// One paragraph each: the change against a baseline, the stragglers, and where the time goes.
pub(super) fn all(profile: &Profile, verbose: bool) -> Vec<String> {
    let change = profile.baseline.iter().map(|comparison| baseline::sentence(profile, comparison));
    let mut sentences: Vec<String> = change.chain(stragglers(profile, verbose)).chain(time_spent(profile)).collect();
    if let Some(last) = sentences.last_mut().filter(|_| profile.stragglers.is_empty() && profile.mean.all.calls > 0.0) {
        *last += &format!(" {}", no_straggler(profile));
    }
    sentences
}

pub(crate) fn stragglers(profile: &Profile, verbose: bool) -> Vec<String> {
    let most = if verbose { usize::MAX } else { STRAGGLERS_SHOWN };
    let (shown, rest) = profile.stragglers.split_at(profile.stragglers.len().min(most));
    shown.iter().map(|one| straggler(profile, one)).chain(further(rest)).collect()
}

/// Names the stragglers for which there is no room.
pub(crate) fn further(rest: &[Straggler]) -> Option<String> {
    (!rest.is_empty())
        .then(|| format!("Further stragglers: {}.", name_ranks(rest.iter().map(|straggler| straggler.rank))))
}

pub(crate) fn no_straggler(profile: &Profile) -> &'static str {
    match profile.compared {
        true => "No rank stands out as a straggler.",
        false => "No two profiled ranks with the same work meet, so a straggler could not be seen.",
    }
}

pub(crate) fn time_spent(profile: &Profile) -> Vec<String> {
    if profile.mean.all.comm_us == 0.0 && profile.mean.all.calls == 0.0 {
        let advice = "If some kernels communicate without NCCL, name them with --comm-kernel.";
        return vec![format!("The profile shows no communication. {advice}")];
    }
    let largest = largest_dimension(profile).map(|sentence| format!(" {sentence}")).unwrap_or_default();
    [cost(profile) + &largest].into_iter().chain(waiting(profile)).collect()
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

fn straggler(profile: &Profile, straggler: &Straggler) -> String {
    let host = straggler.host.as_ref().map(|host| format!(" ({host})")).unwrap_or_default();
    let steps = match profile.steps.len() {
        0 | 1 => String::new(),
        all => format!(", and was late in {} of {}", straggler.late_steps, counted(all, "step")),
    };
    let relays = match &straggler.passed_on_by[..] {
        [] => String::new(),
        ranks => format!(", partly by way of {}", name_ranks(ranks.iter().copied())),
    };
    let place = match straggler.extra_compute_us {
        Some(extra) if extra >= straggler.delay_us / 2.0 => {
            format!(" It computes {} longer: look at its share of the work and at its device.", time(extra))
        }
        Some(_) => " Most of that is idle time, not compute: look at its data loading and other host work.".to_owned(),
        None => String::new(),
    };
    format!(
        "Rank {}{host} is a straggler: the others wait {} for it in all{relays}. \
         Its own work takes {} longer than its peers' ({:.0}% of the time){steps}.{place}",
        straggler.rank,
        time(straggler.caused_wait_us),
        time(straggler.delay_us),
        straggler.delay_percent,
    )
}

pub(crate) fn cost(profile: &Profile) -> String {
    let (mean, all) = (&profile.mean, &profile.mean.all);
    let share = match mean.span_us >= all.comm_us {
        true => format!(" of {} per rank ({})", time(mean.span_us), percent(all.comm_us, mean.span_us)),
        false => " per rank".to_owned(),
    };
    let hidden = match mean.overlap_percent {
        Some(0.0) => "and none of it hides behind compute".to_owned(),
        Some(hidden) if hidden < 1.0 => "and less than 1% of it hides behind compute".to_owned(),
        Some(hidden) => format!("and {hidden:.0}% of it hides behind compute"),
        None => "and the input does not show how much hides behind compute".to_owned(),
    };
    format!("Communication takes {}{share}, {hidden}.", time(all.comm_us))
}

fn largest_dimension(profile: &Profile) -> Option<String> {
    let used = || profile.mean.dimensions.iter().filter(|(_, figures)| figures.all.calls > 0.0);
    used().nth(1)?;
    let knows_exposed = used().all(|(_, figures)| figures.all.exposed_us.is_some());
    let cost =
        |figures: &DimensionFigures| figures.all.exposed_us.filter(|_| knows_exposed).unwrap_or(figures.all.comm_us);
    let (dimension, figures) = used().max_by(|left, right| cost(left.1).total_cmp(&cost(right.1)))?;
    let place = match dimension {
        Dimension::Unknown => "groups of unknown dimension".to_owned(),
        Dimension::Other => "other groups".to_owned(),
        known => known.to_string(),
    };
    let what = if knows_exposed { "what is exposed" } else { "it" };
    Some(format!("The largest part of {what} is in {place}: {}.", time(cost(figures))))
}

fn waiting(profile: &Profile) -> Option<String> {
    let all = &profile.mean.all;
    let (transit, wait) = (all.transit_us?, all.wait_us?);
    let share = |part: f64| percent(part, all.total_us);
    let bubble = all.bubble_us.map(|bubble| format!(", {} is pipeline bubble", share(bubble))).unwrap_or_default();
    let late = share(wait - all.bubble_us.unwrap_or(0.0));
    Some(format!("Of the time in calls, {} is transit{bubble} and {late} is waiting for a late rank.", share(transit)))
}
