//! `profile` and `report`, from outside.

mod browser;
mod profile;
mod report;

/// The log of a job in which the last rank but two starts late, and passes another size to its third all-reduce.
/// Hosts have `host` in their names.
fn mismatch_log(ranks: usize, host: &str) -> String {
    let mut log = String::new();
    for rank in 0..ranks {
        let (device, is_odd) = (rank % 8, rank == ranks - 3);
        let mut say = |text: String| {
            log += &format!("{host}{}:{pid}:{pid} [{device}] NCCL INFO {text}\n", rank / 8, pid = 100 + rank)
        };
        for stage in ["START", "COMPLETE"] {
            say(format!(
                "ncclCommInitRank comm 0x55d0 rank {rank} nranks {ranks} cudaDev {device} nvmlDev {device} busId {device}9000 commId 0xd996f9 - Init {stage}"
            ));
        }
        let (total, meeting) = if is_odd { (0.6, 0.1) } else { (3.5, 3.0) };
        say(format!(
            "Init timings: rank {rank} nranks {ranks} total {total:.2} (kernels 0.40, bootstrap {meeting:.2}, topo 0.10)"
        ));
        for call in 0..3 {
            let count = if is_odd && call == 2 { 999 } else { 256 };
            say(format!(
                "AllReduce: opCount {call} sendbuff 0x7f00 recvbuff 0x7f00 count {count} datatype 7 op 0 root 0 comm 0x55d0 [nranks={ranks}] stream 0x55e0"
            ));
        }
    }
    log
}
