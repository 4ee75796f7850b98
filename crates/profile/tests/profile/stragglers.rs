//! The planted rank is named, and no other.

use proptest::prelude::*;
use ranklens_model::Dimension;
use ranklens_profile::{Profile, Settings};

use crate::files::{self, Detail};
use crate::job::{Plan, Played};
use crate::{assert_close, has_note, profile, try_profile};

const MILLISECOND: i64 = 1_000_000;

fn named(profile: &Profile) -> Vec<u32> {
    profile.stragglers.iter().map(|straggler| straggler.rank.0).collect()
}

fn traced(plan: Plan) -> Profile {
    profile(&files::kineto(&Played::new(plan), Detail::Described))
}

#[test]
fn a_delay_is_followed_across_groups() {
    let job = Played::new(Plan::new([2, 2, 1, 1, 2]).with_slow(5, MILLISECOND));
    let profile = profile(&files::ascend(&job));
    assert_eq!(named(&profile), [5]);
    let straggler = &profile.stragglers[0];
    let all_waiting: i64 =
        job.kernels.iter().flatten().filter_map(|kernel| kernel.call.as_ref()).map(|call| call.wait).sum();
    assert_close(Some(straggler.caused_wait_us), all_waiting as f64 / 1e3);
    assert_close(Some(straggler.delay_us), 12_000.0);
    assert_close(straggler.extra_compute_us, 12_000.0);
    assert_eq!(straggler.passed_on_by.iter().map(|rank| rank.0).collect::<Vec<_>>(), [4, 6, 7]);
    // Rank 4 comes last in its CP group every time, and is not to blame.
    assert_eq!(profile.ranks[4].whole.dimensions[&Dimension::Cp].all.times_last, 12.0);
}

#[test]
fn a_delay_is_followed_down_the_pipeline() {
    let profile = traced(Plan::new([1, 1, 1, 2, 2]).with_slow(1, MILLISECOND));
    assert_eq!(named(&profile), [1]);
    let in_dp: f64 = profile.ranks.iter().filter_map(|own| own.whole.dimensions[&Dimension::Dp].all.wait_us).sum();
    assert_close(Some(profile.stragglers[0].caused_wait_us), in_dp);
}

#[test]
fn a_slow_stage_is_bubble_and_no_straggler() {
    let profile = traced(Plan::new([1, 1, 1, 2, 2]).with_slow(0, MILLISECOND).with_slow(1, MILLISECOND));
    assert_eq!(named(&profile), [0; 0]);
    assert!(profile.mean.all.bubble_us > Some(1000.0));
}

#[test]
fn two_stragglers_come_worst_first() {
    let plan = Plan::new([2, 1, 1, 1, 4]).with_slow(2, MILLISECOND).with_slow(7, 2 * MILLISECOND);
    assert_eq!(named(&traced(plan)), [7, 2]);
    let one_group = traced(Plan::new([1, 1, 1, 1, 4]).with_slow(1, MILLISECOND).with_slow(3, 2 * MILLISECOND));
    assert_eq!(named(&one_group), [3]);
    assert!(has_note(&one_group, "later still: rank 1"));
}

#[test]
fn one_late_step_is_a_note_unless_it_is_the_chosen_step() {
    let plan = Plan { steps: 4, slow: vec![(2, 3 * MILLISECOND, 1..2)], ..Plan::new([1, 1, 1, 1, 4]) };
    let files = files::kineto(&Played::new(plan), Detail::Described);
    assert_eq!(named(&profile(&files)), [0; 0]);
    assert!(has_note(&profile(&files), "Rank 2 was 12 ms late, but only in step 1"));
    assert_eq!(named(&try_profile(&files, &Settings { step: Some(1), ..Settings::default() }).unwrap()), [2]);
}

#[test]
fn a_rank_that_waits_for_an_unseen_one_is_not_blamed() {
    let mut files =
        files::kineto(&Played::new(Plan::new([2, 1, 1, 1, 2]).with_slow(3, MILLISECOND)), Detail::Described);
    files.pop();
    let profile = profile(&files);
    assert_eq!(named(&profile), [0; 0]);
    assert!(has_note(&profile, "no profile of rank 3"));
}

#[test]
fn groups_that_are_not_recorded_are_told_apart_by_time() {
    let job = Played::new(Plan { jitter: 50_000, ..Plan::new([2, 1, 1, 1, 4]).with_slow(6, MILLISECOND) });
    assert_eq!(named(&profile(&files::kineto(&job, Detail::Bare))), [6]);
}

/// Up to 16 ranks, with enough copies of each stage to compare.
fn plans() -> impl Strategy<Value = Plan> {
    let sizes = prop::sample::select(vec![
        [1, 1, 1, 1, 2],
        [1, 1, 1, 1, 5],
        [4, 1, 1, 1, 1],
        [2, 2, 1, 1, 2],
        [2, 1, 2, 1, 4],
        [2, 1, 1, 2, 2],
        [1, 2, 1, 3, 2],
    ]);
    (sizes, 2..4u32, any::<u64>()).prop_map(|(sizes, steps, seed)| Plan {
        steps,
        seed,
        jitter: 200_000,
        ..Plan::new(sizes)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn a_healthy_job_has_no_straggler(plan in plans()) {
        prop_assert_eq!(named(&traced(plan)), [0; 0]);
    }

    #[test]
    fn exactly_the_planted_rank_is_named(plan in plans(), choice in 0..240u32, extra in MILLISECOND..4 * MILLISECOND) {
        let rank = choice % plan.world();
        prop_assert_eq!(named(&traced(plan.with_slow(rank, extra))), [rank]);
    }
}
