//! What is missing is named and null, and the rest is reported.

use proptest::prelude::*;
use ranklens_profile::Settings;

use crate::files::{self, Detail, Files};
use crate::job::{Plan, Played};
use crate::{assert_close, has_note, profile, try_profile};

fn small() -> Played {
    Played::new(Plan { jitter: 200_000, ..Plan::new([2, 1, 1, 1, 2]) })
}

#[test]
fn one_rank_cannot_show_waiting() {
    let profile = profile(&files::kineto(&small(), Detail::Described)[..1].to_vec());
    let all = &profile.ranks[0].whole.all;
    assert_eq!((all.wait_us, all.transit_us, all.busbw_gbs), (None, None, None));
    assert_close(Some(all.unmatched_us), all.total_us);
    assert!(!profile.compared && has_note(&profile, "no profile of ranks 1-3"));
}

#[test]
fn without_kernel_details_overlap_is_unknown_and_waiting_is_not() {
    let mut files = files::ascend(&small());
    let whole = profile(&files);
    let (lost, _) = files.remove(2);
    assert!(lost.ends_with("kernel_details.csv"));
    let profile = profile(&files);
    assert_eq!((profile.ranks[0].whole.compute_us, profile.ranks[0].whole.all.overlapped_us), (None, None));
    assert_close(profile.ranks[0].whole.all.wait_us, whole.ranks[0].whole.all.wait_us.unwrap());
    assert!(has_note(&profile, "no kernel_details.csv for rank 0"));
}

#[test]
fn a_missing_column_is_named() {
    let mut files = files::ascend(&small());
    files[2].1 = files[2].1.replace("Duration(us)", "Length");
    let profile = profile(&files);
    assert!(has_note(&profile, "kernel_details.csv: left out, as it has no column \"Duration(us)\""));
    assert_eq!(profile.ranks.len(), 4);
}

/// The traces of `job` with only the events of `rank`'s file that `keep` accepts, by their line.
fn thinned(job: &Played, rank: usize, keep: impl Fn(&str) -> bool) -> Files {
    let mut files = files::kineto(job, Detail::Described);
    let lines: Vec<&str> = files[rank].1.lines().collect();
    let kept = lines.iter().enumerate().filter(|(at, line)| *at == 0 || *at == lines.len() - 1 || keep(line));
    files[rank].1 = kept.map(|(_, line)| *line).collect();
    files
}

#[test]
fn a_lost_call_does_not_shift_the_matching() {
    let job = small();
    // The fourth kernel is the second all-reduce in TP.
    let profile =
        profile(&thinned(&job, 0, |line| !line.contains("\"correlation\":4,") && !line.contains("\"correlation\":4}")));
    let (found, whole) = (&profile.ranks[1], &crate::profile(&files::kineto(&job, Detail::Described)).ranks[1]);
    assert!(found.steps[0].period.all.unmatched_us > 0.0);
    assert!(found.steps[0].period.all.wait_us <= whole.steps[0].period.all.wait_us);
    assert_eq!(found.steps[2].period.all.wait_us, whole.steps[2].period.all.wait_us);
    assert!(profile.stragglers.is_empty());
}

#[test]
fn captures_that_begin_at_different_calls_are_lined_up() {
    let job = Played::new(Plan { jitter: 900_000, steps: 6, ..Plan::new([2, 1, 1, 1, 1]) });
    let unmarked =
        |files: Files| files.into_iter().map(|(name, text)| (name, text.replace("ProfilerStep", "Mark"))).collect();
    let is_early = |line: &str| [2, 4].iter().any(|call| line.contains(&format!("\"correlation\":{call},")));
    let profile = profile(&unmarked(thinned(&job, 0, |line| !is_early(line))));
    let played = job.kernels[0].iter().filter_map(|kernel| kernel.call.as_ref()).skip(2);
    assert_close(profile.ranks[0].whole.all.wait_us, played.map(|call| call.wait).sum::<i64>() as f64 / 1e3);
}

#[test]
fn later_captures_are_joined_and_copies_and_older_runs_are_left_out() {
    let first = files::kineto(&small(), Detail::Described);
    let calls = profile(&first).mean.all.calls;
    let with = |change: fn(&str) -> String| {
        let more = first.iter().map(|(name, text)| (format!("more/{name}"), change(text)));
        profile(&first.iter().cloned().chain(more).collect())
    };
    fn later(text: &str) -> String {
        text.replace("Nanoseconds\": 17", "Nanoseconds\": 18").replace("Nanoseconds\": 16", "Nanoseconds\": 17")
    }
    let joined = with(|text| later(text).replace("ProfilerStep#", "ProfilerStep#1"));
    assert_eq!(
        (&joined.steps[..], joined.mean.all.calls, joined.mean.all.unmatched_us),
        (&[0, 1, 2, 10, 11, 12][..], 2.0 * calls, 0.0)
    );
    let unmarked: Files =
        first.iter().map(|(name, text)| (name.clone(), text.replace("ProfilerStep", "Mark"))).collect();
    let twice = profile(
        &unmarked
            .iter()
            .cloned()
            .chain(unmarked.iter().map(|(name, text)| (format!("more/{name}"), later(text))))
            .collect(),
    );
    assert_eq!(twice.ranks[0].steps.iter().map(|step| step.period.all.calls).collect::<Vec<_>>(), [2.0 * calls]);
    for (profile, note) in [(with(str::to_owned), "the same rank at the same time"), (with(later), "more than one run")]
    {
        assert!(profile.mean.all.calls == calls && has_note(&profile, note), "{:?}", profile.notes);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn cutting_a_healthy_job_s_file_accuses_nobody(ascend: bool, file in 0..16usize, share in 0.0..1.0f64) {
        let mut files = if ascend { files::ascend(&small()) } else { files::kineto(&small(), Detail::Described) };
        let count = files.len();
        let content = &mut files[file % count].1;
        content.truncate((content.len() as f64 * share) as usize);
        prop_assert!(profile(&files).stragglers.is_empty());
    }

    #[test]
    fn odd_numbers_never_panic(ascend: bool, places in prop::collection::vec((0..16usize, 0.0..1.0f64, 0..5usize), 1..30)) {
        let mut files = if ascend { files::ascend(&small()) } else { files::kineto(&small(), Detail::Described) };
        let count = files.len();
        for (file, share, word) in places {
            let content = &mut files[file % count].1;
            let from = (content.len() as f64 * share) as usize;
            let at = content[from..].find(|letter: char| letter.is_ascii_digit()).map_or(0, |offset| from + offset);
            content.insert_str(at, ["-", "9", "999999999", "1e300", "\""][word]);
        }
        if let Ok(profile) = try_profile(&files, &Settings::default()) {
            prop_assert!(profile.ranks.iter().all(|own| own.whole.all.total_us >= 0.0));
        }
    }
}

#[test]
fn totals_alone_cannot_show_bytes_or_waiting() {
    let table = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free\n1,70,20,10,30,10\n";
    let name = "rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/step_trace_time.csv";
    let info = ("rank0_ascend_pt/profiler_info_0.json".to_owned(), r#"{"rank_id": 0}"#.to_owned());
    let profile = profile(&vec![info, (name.to_owned(), table.to_owned())]);
    let all = &profile.ranks[0].whole.all;
    assert_eq!((all.exposed_us, all.bytes, all.wait_us, all.transit_us), (Some(20.0), None, None, None));
}
