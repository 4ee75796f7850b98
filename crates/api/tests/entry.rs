//! Which sources and attempts each entry takes, and its errors.

use std::path::{Path, PathBuf};

use ranklens_api::{Error, Input, ProfileOptions, Wanted};
use ranklens_model::Source;
use ranklens_render::diagnosis::Status;

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)
}

fn examples(names: &[&str]) -> Input {
    Input::new(names.iter().map(|name| example(name)))
}

#[test]
fn each_command_says_what_it_looked_for() {
    let wanted = |error| match error {
        Error::NothingFound { wanted, .. } => wanted,
        other => panic!("{other}"),
    };
    let folder = tempfile::tempdir().unwrap();
    let (logs, traces) = (examples(&["hung-job"]), examples(&["slow-rank"]));
    assert_eq!(wanted(ranklens_api::diagnose(&traces, &()).err().unwrap()), Wanted::Evidence);
    assert_eq!(wanted(logs.load_profiles(&ProfileOptions::default(), &()).unwrap_err()), Wanted::Profiles);
    assert_eq!(wanted(Input::new([folder.path()]).load(&()).unwrap_err()), Wanted::Anything);
    assert!(matches!(ranklens_api::startup(&examples(&["hang.calls"]), &()), Err(Error::NoInitTimings)));
    assert!(matches!(Input::new([folder.path().join("absent")]).load(&()), Err(Error::Read(_))));
}

#[test]
fn an_attempt_that_is_not_there_is_refused() {
    let input = Input { attempt: Some(2), ..examples(&["hung-job"]) };
    assert!(matches!(input.load(&()), Err(Error::NoSuchAttempt { wanted: 2, attempts: 1 })));
}

#[test]
fn a_report_keeps_the_profiles_apart_and_draws_the_job_that_failed() {
    let report = |names| ranklens_api::report(&examples(names), &Default::default(), &Default::default(), &()).unwrap();
    let both = report(&["hung-job", "slow-rank"]);
    assert_eq!((both.status(), both.profile.is_some()), (Some(Status::Fault), true));
    let (drawn, profile) = both.timeline().unwrap();
    assert!(profile.is_none() && drawn.processes.iter().all(|process| process.track(Source::Trace).is_none()));

    let profiled = report(&["slow-rank"]);
    assert_eq!((profiled.status(), profiled.timeline().unwrap().1.is_some()), (None, true));
}

#[test]
fn an_output_may_lie_among_the_inputs_but_not_replace_one() {
    let inputs = [example("")];
    assert!(ranklens_api::keep_inputs(&inputs, [&example("report.html")]).is_ok());
    assert!(matches!(ranklens_api::keep_inputs(&inputs, [&example("wrong-size.log")]), Err(Error::OutputIsInput(_))));
}

#[test]
fn the_time_line_of_a_watched_job_has_the_stall_before_its_consequences() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../corpus/live/cancelled_after_hang");
    let diagnosis = ranklens_api::diagnose(&Input::new([folder]), &()).unwrap();
    let line = |words| diagnosis.timeline.iter().position(|moment| moment.summary.contains(words)).expect(words);
    assert!(line("Rank 1 is blocked loading data") < line("lost a peer"));
    assert!(line("Rank 1 is blocked loading data") < line("cancelled"));
}
