use super::launch::StandIn;
use super::{alone, launched, run};

fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn the_table_is_that_of_nccl_tests() {
    let table = run(&mut alone(), "bench all_to_all -g 3 -b 32 -e 1K -i 496 -d half -n 2 -w 1 -I 0 -u 0 -C 0", 0).out;
    let rows = rows(&table);
    let leading: Vec<_> = rows.iter().map(|row| row[..5].join(" ")).collect();
    assert_eq!(leading, ["0 0 half none -1", "528 88 half none -1", "1008 168 half none -1"]);
    assert!(rows.iter().all(|row| row.len() == 13 && (row[8], row[12]) == ("0", "N/A")));
    for line in [
        "# Collective test starting: alltoall_perf",
        "# nThread 1 nGpus 3 minBytes 32 maxBytes 1024 step: 496(bytes) warmup iters: 1 iters: 2 agg iters: 1 validation: 1",
        "#  Rank  2 Group  0 Pid",
        "# Out of bounds values : 0 OK",
    ] {
        assert!(table.contains(line), "{table}");
    }
}

#[test]
fn bandwidths_follow_from_size_and_time() {
    let report = run(&mut alone(), "bench all_reduce --ranks 4 -b 4K -e 4K -n 2 -c 0 --json", 0).json();
    let figure = |name: &str| report["results"][0][name].as_f64().unwrap();
    assert!((figure("algbw_gbs") * figure("time_us") - 4.096).abs() < 1e-9);
    assert!((figure("busbw_gbs") / figure("algbw_gbs") - 1.5).abs() < 1e-9);
    assert!(report["results"][0]["wrong"].is_null());
}

#[test]
fn sweeps_cover_every_type_reduction_root_and_cycle() {
    let table = run(&mut alone(), "bench reduce --ranks 3 -b 64 -e 64 -d all -o all -r all -N 2 -n 1 -m 2 -c 2", 0).out;
    assert_eq!(rows(&table).len(), 12 * 5 * 3 * 2);
    assert!(rows(&table).iter().all(|row| (row[8], row[12]) == ("0", "0")));
}

#[test]
fn every_way_of_waiting_and_averaging_gives_a_time() {
    for (mode, flags) in
        ["--init eager", "--init lazy", "--nonblocking on", "--init eager --nonblocking off"].iter().enumerate()
    {
        let report =
            run(&mut alone(), &format!("bench scatter -e 256 -n 3 -z {mode} -a {mode} {flags} --json"), 0).json();
        assert!(
            report["results"][0]["time_us"].as_f64().unwrap() > 0.0 && report["results"][0]["in_place"]["wrong"] == 0
        );
    }
}

#[test]
fn bad_flags_are_refused_with_their_fix() {
    for (flags, words) in [
        ("-b 2K -e 1K", "larger than -e"),
        ("-i 0", "must grow"),
        ("-r 2", "below the number of ranks"),
        ("--ranks 4 -g 3", "only one of the two"),
        ("-e 4000000T", "lower -e"),
        ("-N 0 --json", "never ends"),
    ] {
        let message = run(&mut alone(), &format!("bench broadcast {flags}"), 2).err;
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn under_a_launcher_one_process_prints() {
    for mut command in launched(2) {
        let report =
            run(&mut command, "bench reduce_scatter -g 2 -e 4K -d bfloat16 -o avg -n 2 --backend mpi --json", 0).json();
        assert!(
            report["ranks"] == 4
                && report["nodes"] == 1
                && report["results"][0]["wrong"] == 0
                && report["results"][0]["in_place"]["wrong"] == 0
        );
    }
}

#[test]
fn a_corrupted_result_is_caught() {
    let Some(stand_in) = StandIn::build("CUDA") else { return };
    let words = "bench all_gather --backend nccl -g 2 -e 1K -n 2";
    assert!(run(stand_in.serve(&mut alone()), words, 0).out.contains("device  1 [0000:1b:00] GPU"));
    let table = run(stand_in.serve(&mut alone()).env("STAND_IN_CORRUPT", "1"), words, 1).out;
    assert!(rows(&table)[0][8] == "1" && table.contains("# Out of bounds values : 2 FAILED"), "{table}");
}
