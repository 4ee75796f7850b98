//! The files that `report` writes.

use std::fs;

use serde_json::Value;

use super::mismatch_log;
use crate::folder::Folder;

#[test]
fn the_timeline_has_every_rank_and_marks_the_waiting() {
    let folder = Folder::with(&[]);
    let result = folder.json("report @/slow-rank -o page.html --perfetto timeline.json");
    assert!(result["summary"].as_str().unwrap().starts_with("Rank 2 (node-a01) is slow"));
    let trace: Value = serde_json::from_slice(&fs::read(folder.path().join("timeline.json")).unwrap()).unwrap();
    let named =
        |name: &'static str| trace["traceEvents"].as_array().unwrap().iter().filter(move |event| event["name"] == name);
    assert_eq!((named("process_name").count(), named("all_reduce").count()), (4, 16));
    let waited: f64 = named("wait").map(|event| event["dur"].as_f64().unwrap()).sum();
    let caused = folder.json("profile @/slow-rank")["ranks"][2]["kept_waiting_us"].as_f64().unwrap();
    assert!((waited - caused).abs() < 1e-3, "{waited} is not {caused}");
}

#[test]
fn an_earlier_report_among_the_inputs_changes_nothing_and_an_input_is_never_overwritten() {
    let folder = Folder::with(&[]);
    fs::write(folder.path().join("job.log"), mismatch_log(8, "node")).unwrap();
    let page = || {
        assert!(folder.run("report . --perfetto timeline.json", 0).concat().contains("only their order"));
        fs::read_to_string(folder.path().join("report.html")).unwrap()
    };
    assert_eq!(page(), page());
    assert!(folder.run("report job.log -o job.log", 2).concat().contains("is an input"));
}

/// The page as text, with the class of each cell of a grid in brackets.
fn page_text(files: &[(&str, &str)], inputs: &str) -> String {
    let folder = Folder::with(files);
    folder.run(&format!("report {inputs}"), 0);
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap().replace("<wbr>", "");
    let text = |tagged: &str| {
        let (tag, text) = tagged.split_once('>').unwrap_or_default();
        let class = tag.strip_prefix("td class=\"").and_then(|classes| classes.split(' ').next());
        format!("{} {text}", class.map(|class| format!(" [{class}]")).unwrap_or_default())
    };
    let text: String = page.split_once("<body>").unwrap().1.split('<').map(text).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn timing(rank: u32, total: f64, meeting: f64) -> String {
    let phases = format!("kernels {:.2}, bootstrap {meeting:.2}", total - meeting);
    format!("node{rank}:7:7 [0] NCCL INFO Init timings: rank {rank} nranks 2 total {total:.2} ({phases})\n")
}

#[test]
fn a_long_delay_of_start_up_is_the_verdict() {
    let text = page_text(&[("job.log", &(timing(0, 241.0, 240.1) + &timing(1, 1.0, 0.1)))], "job.log");
    assert!(text.starts_with("Slow start-up") && text.contains("Start-up waited 240 s for"), "{text}");
}

#[test]
fn the_sentence_on_start_up_is_about_the_bars_under_it() {
    let log: String = [1.0, 9.0, 2.0].map(|total| timing(0, total, 0.1) + &timing(1, total, 0.1)).concat();
    let text = page_text(&[("job.log", &log)], "job.log");
    assert!(
        text.contains("(cycle 2) took 9 s") && text.contains("kernels 8.9 s") && text.contains("size is 2 s"),
        "{text}"
    );
}

#[test]
fn a_slow_rank_s_bar_shows_its_idle_time_and_is_as_long_as_the_others() {
    let text = page_text(&[], "@/slow-rank");
    assert!(text.contains("rank 2 node-a01 idle 6") && text.contains("sums over 4 steps (3-6)"), "{text}");
}

/// A dump of all-reduces on `group`, of which the first `finished` have ended.
fn dump(group: u32, calls: u32, finished: u32) -> String {
    let entry = |call: u32| {
        serde_json::json!({
            "record_id": call, "pg_id": 1, "process_group": [group.to_string(), "tp"], "collective_seq_id": call + 1,
            "p2p_seq_id": 0, "profiling_name": "nccl:all_reduce", "input_sizes": [[8]], "input_dtypes": ["Float"],
            "output_sizes": [[8]], "output_dtypes": ["Float"], "time_created_ns": 1_700_000_000_000_000_000u64 + u64::from(call),
            "state": if call < finished { "completed" } else { "scheduled" }, "retired": call < finished, "is_p2p": false,
        })
    };
    let ranks = format!("[{}, {}]", 2 * group - 2, 2 * group - 1);
    let config = serde_json::json!({group.to_string(): {"name": group.to_string(), "desc": "tp", "ranks": ranks}});
    serde_json::json!({"version": "2.4", "pg_config": config, "entries": Vec::from_iter((0..calls).map(entry))})
        .to_string()
}

#[test]
fn each_culprit_gets_a_grid_at_the_call_that_it_is_stuck_in() {
    let dumps = [dump(1, 20, 4), dump(1, 22, 20), dump(2, 20, 9), dump(2, 22, 20)];
    let files: Vec<(&str, &str)> =
        ["d_0.json", "d_1.json", "d_2.json", "d_3.json"].into_iter().zip(dumps.iter().map(String::as_str)).collect();
    let text = page_text(&files, "d_0.json d_1.json d_2.json d_3.json");
    for (rank, last) in [(0, 7), (2, 12)] {
        let row = format!("#{last} all_reduce rank {rank}{} [odd] stuck [queued] queued", " [done] finished".repeat(4));
        assert!(text.contains(&row), "{row} is not in {text}");
    }
}

#[test]
fn a_culprit_that_waits_is_shown_waiting_and_a_communicator_counts_once() {
    let line = |rank: u32, call: &str, peer: u32| {
        format!(
            "node:{rank}1:{rank}1 [{rank}] NCCL INFO {call}: opCount 0 sendbuff 0x1 recvbuff 0x1 count 8 datatype 7 op 0 \
             root {peer} comm 0x5 [nranks=3] stream 0x6\n"
        )
    };
    let start = |rank: u32| {
        format!(
            "node:{rank}1:{rank}1 [{rank}] NCCL INFO ncclCommInitRank comm 0x5 rank {rank} nranks 3 cudaDev {rank} nvmlDev {rank} \
             busId {rank}9000 commId 0xd9 - Init COMPLETE\n"
        )
    };
    let log: String = (0..3).map(|rank| start(rank) + &line(rank, "Recv", (rank + 1) % 3)).collect();
    let text = page_text(&[("job.log", &log)], "job.log");
    assert!(text.contains("Sends and receives in communicator [0-2]"), "{text}");
    assert!(text.contains("[waiting] waiting") && !text.contains("[done]"), "{text}");
}

/// What a rank of a job of four prints as it fails with `error` at `place`.
fn traceback(rank: u32, place: &str, error: &str) -> String {
    let frames = format!("  File \"train.py\", line 90, in <module>\n  File \"train.py\", {place}");
    let lines = format!("Traceback (most recent call last):\n{frames}\n{error}");
    lines.lines().map(|line| format!("[rank{rank}]: {line}\n")).collect()
}

#[test]
fn ranks_that_fail_alike_are_not_shown_as_fine() {
    let log: String = (0..4).map(|rank| traceback(rank, "line 19, in forward", "KeyError: 'labels'")).collect();
    let text = page_text(&[("job.log", &log)], "job.log");
    assert!(text.contains("failed, but not singled out: ranks 0-3") && !text.contains("nothing found"), "{text}");
}

#[test]
fn the_time_line_and_the_stacks_begin_with_the_culprit() {
    let lost = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.1]:4711";
    let others: String = [0, 1, 3].map(|rank| traceback(rank, "line 50, in sync_grads", lost)).concat();
    let text = page_text(
        &[("job.log", &(traceback(2, "line 12, in read_shard", "KeyError: 'shard 40'") + &others))],
        "job.log",
    );
    let (timeline, stacks) = text.split_once("Time line").and_then(|(_, rest)| rest.split_once("Stacks")).unwrap();
    assert!(timeline.contains("of the first. Rank 2 ") && timeline.contains("Ranks 0,1,3 "), "{timeline}");
    assert!(stacks.contains("is first. rank 2 ") && stacks.contains("ranks 0,1,3 "), "{stacks}");
    assert_eq!(stacks.matches("train.py:90 in").count(), 1, "{stacks}");
}

#[test]
fn a_long_error_is_set_apart_from_the_headline() {
    let error = format!("ValueError: {}", "the shard has no index, ".repeat(8));
    let folder = Folder::with(&[("job.log", &traceback(2, "line 12, in read_shard", &error))]);
    folder.run("report job.log", 0);
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(page.contains("<h1>Rank 2 raised ValueError: <small>the shard has no index, "), "{page}");
}
