//! The flags and files of `profile`. Its figures are tested in its own crate.

use std::fs;

use super::mismatch_log;
use crate::folder::Folder;

#[test]
fn the_slow_rank_of_a_real_job_leads_the_text_and_fills_the_csv() {
    let folder = Folder::with(&[]);
    let text = folder.run("profile @/slow-rank --dp 4 --csv out.csv", 0).concat();
    assert!(text.starts_with("Rank 2 (node-a01) is slow; without it a step takes 3"), "{text}");
    let csv = fs::read_to_string(folder.path().join("out.csv")).unwrap();
    assert_eq!(csv.lines().count(), 1 + 4 * 4);
    assert!(csv.contains("\n2,3,dp,all_reduce,1,2048,25891.497,"), "{csv}");
}

#[test]
fn the_headline_says_when_only_some_ranks_were_profiled() {
    let text =
        Folder::with(&[]).run("profile @/slow-rank/rank_0.pt.trace.json.gz @/slow-rank/rank_1.pt.trace.json.gz", 0);
    assert!(text.concat().starts_with("Among the 2 profiled ranks of 4, "), "{text:?}");
}

#[test]
fn copies_of_a_pipeline_on_gloo_are_told_apart() {
    let result = Folder::with(&[]).json("profile @/long-stage");
    let cause = &result["causes"][0];
    assert_eq!((&cause["kind"], &cause["ranks"]), (&"slow_stage".into(), &[2, 3].into()));
    // With passes of 60 ms and 120 ms, a step is 2 x (60 + 4 x 120); with 90 ms in the last stage, 2 x (60 + 4 x 90).
    assert!((cause["speedup"].as_f64().unwrap() - 540.0 / 420.0).abs() < 0.03, "{cause}");
}

#[test]
fn a_profile_does_not_differ_from_itself() {
    let result = Folder::with(&[]).json("profile @/slow-rank --baseline @/slow-rank --group default_pg=tp");
    assert_eq!(result["baseline"]["dimensions"]["tp"]["wait_us"]["change"], 0.0);
    assert_eq!(result["groups"][0]["told_by"], "mapping");
}

#[test]
fn a_pattern_turns_compute_into_communication() {
    let folder = Folder::with(&[]);
    let kernel = |name, start| format!(r#"{{"ph": "X", "cat": "kernel", "name": "{name}", "ts": {start}, "dur": 10}}"#);
    fs::write(folder.path().join("trace"), format!("[{}, {}]", kernel("gemm", 0), kernel("ring_push", 6))).unwrap();
    let figures = |flags: &str| {
        let rank = &folder.json(&format!("profile trace{flags}"))["ranks"][0];
        ["compute_us", "comm_us", "overlapped_us"].map(|field| rank[field].as_f64().unwrap())
    };
    assert_eq!([figures(""), figures(" --comm-kernel ring_")], [[16.0, 0.0, 0.0], [10.0, 10.0, 4.0]]);
}

#[test]
fn mindspeed_s_figures_are_reproduced_or_its_crash_is_explained() {
    let folder = Folder::with(&[]);
    let command =
        "profile @/ascend --method mindspeed --tp 2 --cp 2 --ep 2 --pp 2 --dp 2 --num-experts 8 --tp-extends-ep";
    let dimensions = &folder.json(command)["ranks"][0]["dimensions"];
    // MindSpeed itself computed these.
    for (dimension, field, expected) in
        [("tp", "fixed_wait_time_ms", 0.38316), ("cp", "vector_time_ms", 0.66206), ("ep", "wait_time_ms", 7.28028)]
    {
        assert!((dimensions[dimension][field].as_f64().unwrap() - expected).abs() < 1e-6, "{dimension} {field}");
    }
    assert!(folder.run("profile @/slow-rank --method mindspeed", 2).concat().contains("exact method"));
}

#[test]
fn random_profiles_give_mindspeed_s_own_results() {
    let cases = include_str!("../../../../../corpus/mindspeed/results.jsonl");
    for case in cases.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()) {
        let [profile, flags] = ["profile", "flags"].map(|key| case[key].as_str().unwrap());
        let output =
            Folder::with(&[]).json(&format!("profile @/../corpus/mindspeed/{profile} --method mindspeed {flags}"));
        for (field, expected) in case["results"].as_object().unwrap() {
            let found = output.pointer(&format!("/ranks/0/dimensions/{field}")).and_then(|found| found.as_f64());
            assert!((found.unwrap() - expected.as_f64().unwrap()).abs() < 1e-6, "{profile} {field}: {found:?}");
        }
    }
}

#[test]
fn summary_reads_profiles_and_diagnose_passes_them_over() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.json("summary @/slow-rank")["calls"], 16);
    fs::write(folder.path().join("job.log"), mismatch_log(8, "node")).unwrap();
    assert_eq!(folder.run("diagnose job.log @/slow-rank --json", 1), folder.run("diagnose job.log --json", 1));
    assert!(folder.run("profile job.log", 2).concat().contains("torch.profiler"));
}

#[test]
fn gloo_s_calls_match_in_the_order_in_which_they_were_asked_for() {
    let folder = Folder::with(&[]);
    let event = |name: &str, thread, start: u32, dims: &str| {
        let arguments = format!(r#"{{"Input type": ["float"], "Input Dims": {dims}}}"#);
        format!(
            r#"{{"ph": "X", "cat": "cpu_op", "name": "{name}", "tid": {thread}, "ts": {start}, "dur": {}, "args": {arguments}}}"#,
            100 - start
        )
    };
    // On rank 1, the thread that took the second call is the first to run.
    for (rank, [first, second]) in [[10, 20], [40, 30]].into_iter().enumerate() {
        let asked = [event("c10d::allreduce_", 1, 1, "[[[8]], []]"), event("c10d::allreduce_", 1, 2, "[[[4]], []]")];
        let run = [event("gloo:all_reduce", 2, first, "[[8]]"), event("gloo:all_reduce", 3, second, "[[4]]")];
        fs::write(folder.path().join(format!("rank{rank}.json")), format!("[{}]", [asked, run].concat().join(",")))
            .unwrap();
    }
    assert_eq!(folder.json("profile .")["ranks"][0]["wait_us"], 40.0);
}

#[test]
fn a_collective_on_copy_engines_counts_once_and_its_copies_are_not_compute() {
    let figures = |kernel: &str, group_size: u32| {
        let event = |category: &str, name: &str, (thread, start, length): (u32, u32, u32), arguments: &str| {
            let place = format!(r#""tid": {thread}, "ts": {start}, "dur": {length}"#);
            format!(r#"{{"ph": "X", "cat": "{category}", "name": "{name}", {place}, "args": {{{arguments}}}}}"#)
        };
        let call = format!(r#""Collective name": "_allgather_base", "Group size": {group_size}"#);
        let events = [
            event("cpu_op", "record_param_comms", (1, 0, 9), &call),
            event("user_annotation", "nccl:_all_gather_base", (1, 1, 7), r#""External id": 5"#),
            event("gpu_user_annotation", "nccl:_all_gather_base", (2, 20, 30), r#""External id": 5"#),
            event("kernel", kernel, (2, 22, 20), ""),
            event("kernel", "gemm", (3, 45, 10), ""),
        ];
        let folder = Folder::with(&[("trace", &format!("[{}]", events.join(",")))]);
        let rank = &folder.json("profile trace")["ranks"][0];
        ["calls", "comm_us", "compute_us"].map(|field| rank[field].as_f64().unwrap())
    };
    assert_eq!(figures("__amd_rocclr_copyBufferBatch.kd", 8), [1.0, 30.0, 10.0]);
    assert_eq!(figures("ncclDevKernel_AllGather_RING_LL", 8), [1.0, 20.0, 10.0]);
    assert_eq!(figures("__amd_rocclr_copyBufferBatch.kd", 1), [0.0, 0.0, 30.0]);
}

#[test]
fn the_scheduler_s_scatter_among_processes_of_a_host_is_no_uneven_work() {
    let causes = Folder::with(&[]).json("profile @/slow-rank")["causes"].take();
    assert_eq!((causes.as_array().map(Vec::len), &causes[0]["kind"]), (Some(1), &"slow_rank".into()));
}
