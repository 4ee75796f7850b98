//! Verdicts where it matters how a job was launched and ended: torchrun, DeepSpeed, `mp.spawn`, Ray and Ctrl-C.

use crate::messages::{all_time_out, raises, torchrun};
use crate::records::start_up;
use crate::{check, diagnose, log};

pub(crate) fn untagged(exception: &str) -> String {
    raises(0, exception).replace("[rank0]: ", "")
}

fn deepspeed(ranks: usize, output: &str) -> String {
    let kills: String = (0..ranks).map(|rank| format!("[launch.py:3] Killing subprocess 10{rank}\n")).collect();
    format!(
        "[INFO] [launch.py:1:main] dist_world_size={ranks}\n{output}{kills}['train.py'] exits with return code = 1\n"
    )
}

#[test]
fn a_heartbeat_that_fails_as_a_job_ends_is_nothing() {
    let warning = "1: W0417 dynamic_rendezvous.py:1] The node 'b' has failed to send a keep-alive heartbeat to the \
                   rendezvous '7' due to an error of type RendezvousTimeoutError.\n";
    check(&log(&[start_up(0..2, 2, true), warning.to_owned()]), "ok");
}

#[test]
fn untagged_exceptions_are_counted_before_the_first_exit_is_blamed() {
    let import = untagged("ModuleNotFoundError: No module named 'x'");
    check(&log(&[import.repeat(4), torchrun(1, 1)]), "program_error [] likely");
    check(&log(&[deepspeed(4, &import.repeat(3))]), "program_error [] likely");
    check(&log(&[deepspeed(8, &untagged("KeyError: 'x'"))]), "dead_rank [] likely");
    // What every rank printed and got over is not what one of them died of.
    let caught = import.replace("<module>", "try_import").repeat(4);
    check(&log(&[caught, untagged("KeyError: 'x'"), torchrun(1, 1)]), "dead_rank [1] likely");
}

#[test]
fn ranks_that_the_launcher_ended_do_not_count_as_sound() {
    let two_raise = raises(1, "NameError: x") + &raises(2, "NameError: x");
    check(&log(&[two_raise.clone(), torchrun(2, 1)]), "program_error [] certain");
    check(&log(&[two_raise, all_time_out(&[0, 3]), torchrun(2, 1)]), "dead_rank [1, 2] certain");
}

#[test]
fn errors_that_python_prints_without_a_traceback() {
    let syntax = "  File \"train.py\", line 9\n    x y\n      ^\nSyntaxError: invalid syntax\n";
    let usage = "usage: train.py [-h]\ntrain.py: error: unrecognized arguments: --lr\n";
    for (error, status) in [(syntax, 1), (usage, 2)] {
        check(&log(&[error.repeat(4), torchrun(0, status)]), "program_error [] likely");
        check(&log(&[start_up(0..4, 4, true), error.repeat(4), "step 2\n".to_owned()]), "ok");
    }
}

#[test]
fn spawn_relays_the_exception_of_a_local_rank() {
    let relay = |exception| {
        let own = untagged("torch.multiprocessing.spawn.ProcessRaisedException: ");
        format!("{own}\n-- Process 2 terminated with the following error:\n{}\n", untagged(exception))
    };
    check(&log(&[start_up(0..4, 4, true), relay("KeyError: 'x'")]), "dead_rank [2] possible");
    check(&log(&[start_up(0..4, 4, true), relay("torch.OutOfMemoryError: CUDA")]), "out_of_memory [2] likely");
    // Among several hosts, process 2 may be any host's.
    let files = log(&[start_up(0..16, 16, true), relay("KeyError: 'x'")]);
    check(&files, "dead_rank [] likely");
    assert_eq!(diagnose(&files).unwrap().summary, "Local rank 2 raised KeyError: 'x' at train.py:7 in load.");
}

#[test]
fn lightning_reports_the_exit_of_a_local_rank() {
    let host = |ranks: std::ops::Range<u32>, world: u32| -> String {
        ranks
            .map(|rank| format!("Initializing distributed: GLOBAL_RANK: {rank}, MEMBER: {}/{world}\n", rank + 1))
            .collect()
    };
    let exit =
        "[rank: 2] Child process with PID 877 terminated with code -9. Forcefully terminating all other processes\n";
    let blamed = |first: String, second: String| {
        let files = [("a.log", first), ("b.log", second)].map(|(name, text)| (name.to_owned(), text));
        diagnose(&files).unwrap().findings[0].ranks.iter().map(|rank| rank.0).collect::<Vec<_>>()
    };
    assert_eq!(blamed(host(0..4, 4) + exit, String::new()), [2]);
    assert_eq!(blamed(host(0..4, 8) + exit, host(4..8, 8)), [2]);
    assert_eq!(blamed(host(0..4, 8), host(4..8, 8) + exit), [6]);
    assert_eq!(blamed(String::new(), host(5..8, 8) + exit), [0; 0]);
}

#[test]
fn ray_relays_the_exception_of_a_task() {
    let driver = untagged("ray.exceptions.RayTaskError(KeyError): ray::work() (pid=7, ip=10.0.0.1)");
    let files = log(&[driver, "  File \"task.py\", line 2, in work\nKeyError: 'x'\n\nshutting down\n".to_owned()]);
    check(&files, "program_error [] likely");
    assert!(diagnose(&files).unwrap().summary.contains("task.py:2 in work"));
}

#[test]
fn a_new_launch_after_a_failure_is_a_new_attempt() {
    let files =
        log(&[deepspeed(1, &untagged("torch.OutOfMemoryError: CUDA")), deepspeed(2, &untagged("KeyError: 'x'"))]);
    check(&files, "dead_rank [] likely");
    let diagnosis = diagnose(&files).unwrap();
    assert_eq!((diagnosis.attempts, diagnosis.world_size), (2, Some(2)));

    let on_host = |host: &str, text: String| text.lines().map(|line| format!("{host}: {line}\n")).collect();
    let slow_second_host =
        [on_host("node0", deepspeed(2, &untagged("KeyError: 'x'"))), on_host("node1", deepspeed(2, ""))];
    assert_eq!(diagnose(&log(&slow_second_host)).unwrap().attempts, 1);
}

#[test]
fn time_outs_after_ctrl_c_blame_nobody() {
    let files = log(&[start_up(0..4, 4, true), untagged("KeyboardInterrupt"), all_time_out(&[0, 1, 3])]);
    check(&files, "inconclusive");
    assert!(diagnose(&files).unwrap().summary.starts_with("The job was interrupted"));
    check(
        &log(&[start_up(0..4, 4, true), all_time_out(&[0, 1, 3]), untagged("KeyboardInterrupt")]),
        "stalled_rank [2] likely",
    );
}
