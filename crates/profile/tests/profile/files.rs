//! Writes a played job as the profilers would.

use std::collections::BTreeMap;
use std::fmt::Write;

use ranklens_model::Dimension;
use serde_json::{Value, json};

use crate::job::{Call, ELEMENTS, Kernel, Played};

/// Names with contents.
pub(crate) type Files = Vec<(String, String)>;

/// How much a trace records about its calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Groups have Megatron's descriptions, and sends and receives are batches, whose kernels have no arguments.
    Described,
    /// Groups have names and members, but no descriptions.
    Members,
    /// Kernels have no arguments, as before PyTorch 2.2.
    Bare,
}

/// Each host of four ranks has a clock that is 37 ms ahead of the one before.
pub(crate) fn skew(rank: usize) -> i64 {
    rank as i64 / 4 * 37_000_000
}

fn micros(nanoseconds: i64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}

/// Ascend's name for a dimension's groups, and Megatron's.
fn names(dimension: Dimension) -> (&'static str, &'static str) {
    match dimension {
        Dimension::Tp => ("tp", "TENSOR_MODEL_PARALLEL_GROUP"),
        Dimension::Cp => ("cp", "CONTEXT_PARALLEL_GROUP"),
        Dimension::Ep => ("ep", "EXPERT_MODEL_PARALLEL_GROUP"),
        Dimension::Pp => ("pp", "PIPELINE_MODEL_PARALLEL_GROUP"),
        Dimension::Dp => ("dp_cp", "DATA_PARALLEL_GROUP_WITH_CP"),
        Dimension::ExpertDp => ("ep_dp", "EXPERT_DATA_PARALLEL_GROUP"),
        _ => ("default_group", "default_pg"),
    }
}

/// The names of a kind of call for PyTorch, for NCCL's kernel and for Ascend.
fn spellings(op: &str) -> [&'static str; 3] {
    match op {
        "all_reduce" => ["allreduce", "AllReduce", "allReduce"],
        "all_gather" => ["_allgather_base", "AllGather", "allGather"],
        "reduce_scatter" => ["_reduce_scatter_base", "ReduceScatter", "reduceScatter"],
        "all_to_all" => ["all_to_all", "SendRecv", "alltoall"],
        "send" => ["send", "SendRecv", "batchSendRecv"],
        _ => ["recv", "SendRecv", "batchSendRecv"],
    }
}

pub(crate) fn kineto(job: &Played, detail: Detail) -> Files {
    let file = |(rank, kernels): (usize, &Vec<Kernel>)| {
        // Neighbouring ranks count from different bases.
        let (base, shift) =
            (1_700_000_000_000_000_000 - rank as i64 % 2 * 1_000_000_000, rank as i64 % 2 * 1_000_000_000);
        let mut events = Vec::new();
        let mut event = |category: &str, name: &str, start: i64, length: i64, arguments: Value| {
            let (start, length) = (micros(start + shift + skew(rank) + 1000), micros(length));
            events.push(format!(r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 1, "tid": 1, "ts": {start}, "dur": {length}, "args": {arguments}}}"#));
        };
        for step in kernels.chunk_by(|left, right| left.step == right.step) {
            let (start, end) = (step[0].start - 100, step[step.len() - 1].start);
            event("user_annotation", &format!("ProfilerStep#{}", step[0].step), start, end - start, json!({}));
        }
        for (index, kernel) in kernels.iter().enumerate() {
            let mut arguments = json!({"stream": 7, "correlation": index + 1});
            event("cuda_runtime", "cudaLaunchKernel", kernel.start - 20, 5, arguments.clone());
            let mut name = "gemm".to_owned();
            if let Some(call) = &kernel.call {
                name = format!("ncclDevKernel_{}_RING_LL(ncclDevComm*)", spellings(call.op)[1]);
                arguments["stream"] = json!(20 + call.group);
                match (detail, call.peer) {
                    (Detail::Bare, _) if call.peer.is_none() => {
                        event("user_annotation", &format!("nccl:{}", call.op), kernel.start - 30, 20, json!({}))
                    }
                    (Detail::Bare, _) => {}
                    (Detail::Described, Some(_)) => {
                        event("cpu_op", "record_param_comms", kernel.start - 60, 10, recorded(call, detail))
                    }
                    _ => arguments.as_object_mut().unwrap().extend(recorded(call, detail).as_object().unwrap().clone()),
                }
            }
            event("kernel", &name, kernel.start, kernel.end - kernel.start, arguments);
        }
        events.reverse();
        let info = json!({"backend": "nccl", "rank": rank, "world_size": job.plan.world()});
        let events = events.join(",\n");
        (
            format!("trace{rank}.json"),
            format!(r#"{{"traceEvents": [{events}], "distributedInfo": {info}, "baseTimeNanoseconds": {base}}}"#),
        )
    };
    job.kernels.iter().enumerate().map(file).collect()
}

fn recorded(call: &Call, detail: Detail) -> Value {
    let elements = |is_shard: bool| if is_shard { ELEMENTS / call.members.len() as u64 } else { ELEMENTS };
    let is_described = detail == Detail::Described || call.dimension == Dimension::Other;
    let mut arguments = json!({
        "Collective name": spellings(call.op)[0],
        "In msg nelems": elements(call.op == "all_gather"),
        "Out msg nelems": elements(call.op == "reduce_scatter"),
        "Group size": call.members.len(),
        "dtype": "Float",
        "Process Group Name": call.group.to_string(),
        "Process Group Description": if is_described { names(call.dimension).1 } else { "undefined" },
        "Process Group Ranks": format!("{:?}", call.members),
    });
    if let Some(peer) = call.peer {
        arguments[if call.op == "send" { "Dst Rank" } else { "Src Rank" }] = json!(peer);
    }
    arguments
}

fn hash(id: &str) -> u64 {
    let half = |factor: u64| id.bytes().fold(0, |sum, byte| (sum * factor + u64::from(byte)) % (1 << 32));
    (half(29) << 32) + half(131)
}

/// A profile at Level1.
pub(crate) fn ascend(job: &Played) -> Files {
    let rank_files = |(rank, kernels): (usize, &Vec<Kernel>)| {
        let mut rows = "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Block Num\n".to_owned();
        let (mut operations, mut groups, mut counters) = (json!({}), json!({}), BTreeMap::new());
        for kernel in kernels {
            let (start, length) = (1_760_000_000_000_000_000 + kernel.start + skew(rank), kernel.end - kernel.start);
            let (mut name, mut core) = ("MatMul".to_owned(), "AI_CORE");
            if let Some(call) = &kernel.call {
                let (id, counter) = (format!("group_name_{}", call.group), counters.entry(call.group).or_insert(4));
                *counter += 1;
                (name, core) =
                    (format!("hcom_{}__{:03}_{counter}_1", spellings(call.op)[2], hash(&id) % 1000), "COMMUNICATION");
                let section = if call.peer.is_some() { "p2p" } else { "collective" };
                operations[format!("step{}", kernel.step)][section][format!("{name}@{}", hash(&id))] = json!({
                    "Communication Time Info": {
                        "Start Timestamp(us)": start as f64 / 1e3, "Elapse Time(ms)": length as f64 / 1e6, "Transit Time(ms)": 0,
                    },
                    "Communication Bandwidth Info": {
                        "HCCS": {"Transit Size(MB)": 3}, "SDMA": {"Transit Size(MB)": 3}, "RDMA": {"Transit Size(MB)": 1},
                    },
                });
                groups[id] = json!({"group_name": names(call.dimension).0, "global_ranks": call.members});
            }
            writeln!(rows, "{},{name},N/A,{core},{}\t,{},0", kernel.step, micros(start), micros(length)).unwrap();
        }
        let files = [
            (format!("profiler_info_{rank}.json"), json!({"rank_id": rank.to_string()}).to_string()),
            ("profiler_metadata.json".to_owned(), json!({"parallel_group_info": groups}).to_string()),
            ("ASCEND_PROFILER_OUTPUT/kernel_details.csv".to_owned(), rows),
            ("ASCEND_PROFILER_OUTPUT/communication.json".to_owned(), operations.to_string()),
        ];
        files.map(|(name, content)| (format!("host_{}_ascend_pt/{name}", 900 - rank as i64), content))
    };
    job.kernels.iter().enumerate().flat_map(rank_files).collect()
}
