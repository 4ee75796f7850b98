//! Where communication time goes, by parallel dimension, and who causes the waiting.
//!
//! [`analyse`] is the exact method. It gives each group a dimension, splits each call into transit and waiting by
//! comparing it with the other members' calls, adds the calls up, compares ranks that have the same work, and
//! replays the job with ideal durations to find what makes it slow.
//! [`mindspeed`] reproduces another tool's figures and shares nothing with it.
//!
//! This crate is internal: its interface may change in any release.

mod baseline;
mod clocks;
mod error;
mod figures;
mod groups;
mod layout;
mod matched;
mod messages;
pub mod mindspeed;
mod names;
mod notes;
mod peers;
mod policy;
mod ranks;
mod result;
mod stragglers;
mod waits;
mod whatif;

use std::collections::BTreeSet;

use ranklens_model::{Dimension, Job, ParallelSizes, Rank, format_ranges};

pub use crate::baseline::{Change, Changes, Comparison};
pub use crate::error::ProfileError;
use crate::figures::Inputs;
use crate::layout::Layout;
use crate::peers::Peers;
use crate::ranks::Ranks;
pub use crate::result::{
    Cause, CauseKind, DimensionFigures, DimensionSource, Figures, Group, Period, Profile, RankProfile, Replayed,
    StepProfile, Straggler,
};
use crate::waits::Waits;
use crate::whatif::WhatIf;

/// What the user says about a job.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// A size that is not given is the one that the profile records, if any.
    pub sizes: ParallelSizes,
    /// Whether pipeline stages lie closer together in the order of ranks than data-parallel copies.
    pub pp_before_dp: bool,
    /// The dimensions of groups, each by its description, its name or its ranks.
    pub mapping: Vec<(String, Dimension)>,
    /// The one step to look at.
    pub step: Option<u32>,
}

/// Analyses the profiles of a job by the exact method.
pub fn analyse(job: &Job, settings: &Settings) -> Result<Profile, ProfileError> {
    let ranks = Ranks::of(job);
    let recorded = ranks.all.first().ok_or(ProfileError::NoRank)?.timeline.sizes;
    let steps = steps(&ranks, settings.step)?;
    let world_size = job.world_size.filter(|_| job.world_size_stated);
    let sizes = settings.sizes.or(recorded);
    // Without a stated number of ranks, DP takes as many as hold the highest that was seen.
    let replica = [sizes.tp, sizes.cp, sizes.pp].into_iter().flatten().fold(1, u32::saturating_mul);
    let least = job.world_size.and_then(|seen| seen.checked_next_multiple_of(replica));
    let assumed = least.filter(|&least| sizes.dp.is_none_or(|dp| dp.saturating_mul(replica) < least));
    let layout = match Layout::new(sizes, world_size.or(assumed), settings.pp_before_dp) {
        // Recorded sizes that do not fit are nothing that the user could correct.
        Err(_) if settings.sizes == ParallelSizes::default() => None,
        layout => layout?,
    };
    let world_size = world_size.or(layout.as_ref().map(|layout| layout.world_size));
    let profiled: Vec<Rank> = ranks.all.iter().map(|own| own.rank).collect();
    let groups = groups::classify(job, &profiled, &settings.mapping, layout.as_ref())?;
    let waits = Waits::new(job, &ranks, &groups, matched::calls(job, &ranks));
    let inputs = Inputs { ranks: &ranks, groups: &groups, waits: &waits, step: settings.step };
    let profiles = inputs.rank_profiles();
    let peers = Peers::new(inputs);
    let what_if = WhatIf::new(inputs, &peers);
    let verdict =
        stragglers::find(inputs, &peers, what_if.as_ref(), &profiles, world_size == Some(profiles.len() as u32));
    let mut profile = Profile {
        method: "exact",
        world_size,
        sizes: layout.map(|layout| layout.sizes),
        steps,
        mean: figures::mean(&profiles.iter().map(|own| &own.whole).collect::<Vec<_>>()),
        ranks: profiles,
        stragglers: verdict.stragglers,
        causes: what_if.as_ref().zip(verdict.slow).map(|(what_if, slow)| what_if.causes(&slow)).unwrap_or_default(),
        balanced_speedup: what_if.as_ref().map(WhatIf::balanced_speedup),
        replay: what_if.as_ref().map(WhatIf::replayed),
        compared: peers.comparable().next().is_some(),
        groups: groups.iter().flatten().cloned().collect(),
        baseline: None,
        notes: Vec::new(),
    };
    profile.notes = [job.notes.clone(), verdict.notes, notes::notes(job, inputs, &profile)].concat();
    Ok(profile)
}

/// Analyses a job as [`analyse`] does, but leaves out the settings that do not fit it. They were meant for another job,
/// which this one is compared with.
pub fn analyse_leniently(job: &Job, mut settings: Settings) -> Result<Profile, ProfileError> {
    loop {
        match analyse(job, &settings) {
            Err(ProfileError::NoSuchStep { .. }) => settings.step = None,
            Err(ProfileError::NoSuchGroup(name)) => settings.mapping.retain(|(other, _)| *other != name),
            Err(ProfileError::Sizes { .. }) if settings.sizes.dp.is_some() => {
                settings.sizes = ParallelSizes { dp: None, tp: settings.sizes.tp.or(Some(1)), ..settings.sizes }
            }
            Err(ProfileError::Sizes { .. }) => settings.sizes = ParallelSizes::default(),
            outcome => return outcome,
        }
    }
}

/// The numbers of the steps to look at.
fn steps(ranks: &Ranks<'_>, wanted: Option<u32>) -> Result<Vec<u32>, ProfileError> {
    let all: BTreeSet<u32> =
        ranks.all.iter().flat_map(|own| &own.timeline.steps).filter_map(|step| step.number).collect();
    match wanted {
        None => Ok(all.into_iter().collect()),
        Some(wanted) if all.contains(&wanted) => Ok(vec![wanted]),
        Some(wanted) if all.is_empty() => Err(ProfileError::NoSuchStep { wanted, found: "no step marks".to_owned() }),
        Some(wanted) => Err(ProfileError::NoSuchStep { wanted, found: format_ranges(all, 8) }),
    }
}
