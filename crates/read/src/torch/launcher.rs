//! What others report about a job's processes: torchrun, DeepSpeed, Slurm, `mpirun` and the kernel.

use ranklens_model::{Rank, Sign, Speaker};

use crate::words::{self, after, between, number, number_after};

/// `mp.spawn` prints the traceback of a child after this line.
pub(super) const RELAY: &str = " terminated with the following error";

pub(super) const TRIGGERS: [&str; 24] = [
    "Setting OMP_NUM_THREADS environment variable",
    "dist_world_size=",
    RELAY,
    "failed (exitcode: ",
    "host      : ",
    "(local_rank: ",
    "exitcode  : ",
    "closing signal",
    "death signal",
    "restart worker group",
    "Killing subprocess",
    "exits with return code",
    "srun: error",
    " CANCELLED AT ",
    "oom-kill",
    "oom_kill",
    "exited on signal",
    "terminated with signal",
    "terminated with exit code",
    "Child process with PID",
    "NVRM: Xid",
    "Killed process ",
    "Fatal Python error",
    "is killed by signal",
];

/// The most tasks of one line of `srun` that are told apart.
const MOST_TASKS: usize = 1024;

/// Whether a sign is about its speaker, rather than from it.
pub(super) fn is_report(sign: &Sign) -> bool {
    matches!(
        sign,
        Sign::Exited(_)
            | Sign::Terminated
            | Sign::Launched(_)
            | Sign::Restart
            | Sign::TimeLimit
            | Sign::Cancelled
            | Sign::Xid { .. }
    )
}

/// Whether an exception only says that a launcher's child failed.
pub(super) fn is_its_own_exception(text: &str) -> bool {
    ["ChildFailedError", "CalledProcessError", "ProcessRaisedException", "SystemExit"]
        .iter()
        .any(|name| text.contains(name))
}

/// What a line reports, and about whom. `open` gathers the lines of one block of torchrun's summary.
pub(super) fn reports(text: &str, from: &Speaker, open: &mut Speaker) -> Vec<(Sign, Speaker)> {
    if let Some(rest) = after(text, "srun: error: ") {
        return srun(rest).unwrap_or_default();
    }
    // A launcher shares only its host with the process that it reports on.
    let local = Speaker { host: from.host.clone(), ..Speaker::default() };
    let report = launch(text, from)
        .or_else(|| torchrun(text, &local, open))
        .or_else(|| other_launchers(text, from, &local))
        .or_else(|| kernel(text, &local));
    report.into_iter().collect()
}

/// The line that torchrun or DeepSpeed prints on each host before it starts any rank.
fn launch(text: &str, from: &Speaker) -> Option<(Sign, Speaker)> {
    let size = after(text, "] dist_world_size=").and_then(words::rank).map(|size| size.0).filter(|size| *size > 0);
    let is_launch = size.is_some() || text.contains("Setting OMP_NUM_THREADS environment variable for each process");
    is_launch.then(|| (Sign::Launched(size), from.clone()))
}

fn torchrun(text: &str, local: &Speaker, open: &mut Speaker) -> Option<(Sign, Speaker)> {
    let pid = || number_after(text, "(pid: ");
    if let Some(host) = after(text, "host      : ") {
        *open = Speaker { host: words::host(host), ..Speaker::default() };
    } else if let Some(rank) = after(text, "rank      : ") {
        (open.rank, open.local_rank) = (words::rank(rank), number_after(rank, "local_rank: "));
    } else if let Some(status) = number_after(text, "exitcode  : ") {
        return Some((Sign::Exited(status), Speaker { pid: pid(), ..std::mem::take(open) }));
    } else if let Some(status) = number_after(text, "failed (exitcode: ") {
        return Some((
            Sign::Exited(status),
            Speaker { pid: pid(), local_rank: number_after(text, "local_rank: "), ..local.clone() },
        ));
    } else if text.contains("closing signal") {
        return Some((Sign::Terminated, Speaker { pid: number_after(text, "process "), ..local.clone() }));
    } else if text.contains("death signal") {
        return Some((Sign::Cancelled, Speaker::default()));
    }
    text.contains("restart worker group").then(|| (Sign::Restart, Speaker::default()))
}

fn other_launchers(text: &str, from: &Speaker, local: &Speaker) -> Option<(Sign, Speaker)> {
    if text.contains(" CANCELLED AT ") {
        let sign = if text.contains("TIME LIMIT") { Sign::TimeLimit } else { Sign::Cancelled };
        // The host in this line is the job's first, also where another one failed.
        return Some((if text.contains("NODE FAILURE") { Sign::NodeFailed } else { sign }, Speaker::default()));
    }
    if text.contains("Detected") && (text.contains("oom-kill event") || text.contains("oom_kill event")) {
        return Some((Sign::HostOutOfMemory, Speaker::default()));
    }
    if let Some(pid) = number_after(text, "Killing subprocess ") {
        return Some((Sign::Terminated, Speaker { pid: Some(pid), ..local.clone() }));
    }
    if let Some(status) = number_after(text, "exits with return code = ") {
        // DeepSpeed prints the command line of its last process, not that of the one that died.
        return Some((Sign::Exited(status), local.clone()));
    }
    if let Some(signal) = number_after::<i32>(text, "exited on signal ") {
        let (task, host) = (number_after(text, "process rank "), after(text, "on node ").and_then(words::host));
        return Some((Sign::Exited(-signal.saturating_abs()), Speaker { task, host, ..Speaker::default() }));
    }
    if let Some(child) = after(text, "Child process with PID ") {
        // Lightning.
        let speaker =
            Speaker { rank: after(text, "[rank: ").and_then(words::rank), pid: number(child), ..local.clone() };
        return Some((Sign::Exited(number_after(child, "with code ")?), speaker));
    }
    if text.contains("ProcessExitedException") {
        let status = number_after(text, "with exit code ").or_else(|| signal_status(after(text, "with signal ")?))?;
        return Some((Sign::Exited(status), Speaker { local_rank: number_after(text, ": process "), ..local.clone() }));
    }
    if text.contains(RELAY) {
        let local_rank = Some(number_after(text, "-- Process ")?);
        return Some((Sign::Exited(1), Speaker { local_rank, ..local.clone() }));
    }
    if text.contains("DataLoader worker") && text.contains("is killed by signal: Bus error") {
        return Some((Sign::SharedMemory, from.clone()));
    }
    Some((Sign::Exited(signal_status(after(text, "Fatal Python error: ")?)?), from.clone()))
}

/// The exit status of a process that died of the signal that `text` begins with.
fn signal_status(text: &str) -> Option<i32> {
    const SIGNALS: [(i32, &str, &str); 7] = [
        (4, "SIGILL", "Illegal instruction"),
        (6, "SIGABRT", "Aborted"),
        (7, "SIGBUS", "Bus error"),
        (8, "SIGFPE", "Floating point exception"),
        (9, "SIGKILL", "Killed"),
        (11, "SIGSEGV", "Segmentation fault"),
        (15, "SIGTERM", "Terminated"),
    ];
    SIGNALS
        .iter()
        .find(|(_, name, words)| text.starts_with(name) || text.starts_with(words))
        .map(|(signal, ..)| -signal)
}

/// Reads `node01: tasks 0-3,5: Killed` and `Node failure on node01`.
fn srun(text: &str) -> Option<Vec<(Sign, Speaker)>> {
    if let Some(host) = text.strip_prefix("Node failure on ") {
        return Some(vec![(Sign::NodeFailed, Speaker { host: words::host(host), ..Speaker::default() })]);
    }
    let (tasks, outcome) = after(text, ": task")?.trim_start_matches(['s', ' ']).split_once(": ")?;
    let status = number_after(outcome, "exit code ").or_else(|| signal_status(outcome));
    let sign = if outcome.starts_with("Out Of Memory") { Sign::HostOutOfMemory } else { Sign::Exited(status?) };
    let range = |part: &str| Some(number(part)?..=number::<u32>(part.rsplit('-').next()?)?.min(Rank::LIMIT - 1));
    let speaker = |task| Speaker { task: Some(task), host: words::host(text), ..Speaker::default() };
    Some(
        tasks
            .split(',')
            .filter_map(range)
            .flatten()
            .take(MOST_TASKS)
            .map(|task| (sign.clone(), speaker(task)))
            .collect(),
    )
}

fn kernel(text: &str, local: &Speaker) -> Option<(Sign, Speaker)> {
    // In syslog and the journal, the host stands before `kernel:`.
    let host = text
        .split_once(" kernel:")
        .and_then(|(before, _)| words::host(before.rsplit(' ').next()?))
        .or(local.host.clone());
    if let Some(event) = after(text, "NVRM: Xid") {
        // NCCL packs domain, bus, device and function into one hexadecimal number, and the kernel leaves out the function.
        let address = between(event, "(", ")").map(|address| address.trim_start_matches("PCI:").replace(':', "") + "0");
        let bus_id = address.and_then(|address| u64::from_str_radix(&address, 16).ok());
        let sign = Sign::Xid { code: number_after(event, "): ")?, bus_id };
        return Some((sign, Speaker { host, pid: number_after(event, "pid="), ..Speaker::default() }));
    }
    let pid =
        number_after(text, "Killed process ").filter(|_| text.contains("of memory") || text.contains("total-vm"))?;
    Some((Sign::HostOutOfMemory, Speaker { host, pid: Some(pid), ..Speaker::default() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &str) -> Vec<(Sign, Speaker)> {
        let mut open = Speaker::default();
        lines.lines().flat_map(|line| reports(line, &Speaker::default(), &mut open)).collect()
    }

    #[test]
    fn a_block_of_torchrun_s_summary_is_one_report() {
        let found = read("  host      : a.b\n  rank      : 10 (local_rank: 2)\n  exitcode  : -9 (pid: 748)  (SIGKILL)");
        let speaker =
            Speaker { rank: Some(Rank(10)), local_rank: Some(2), task: None, host: Some("a".into()), pid: Some(748) };
        assert_eq!(found, [(Sign::Exited(-9), speaker)]);
    }

    #[test]
    fn slurm_s_reports_name_each_task() {
        let found = read("srun: error: n1: tasks 0-1,5: Segmentation fault (core dumped)");
        assert_eq!(
            found.iter().map(|(sign, speaker)| (sign.clone(), speaker.task)).collect::<Vec<_>>(),
            [0, 1, 5].map(|task| (Sign::Exited(-11), Some(task)))
        );
        assert_eq!(
            read("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-03-14T09:00:00 DUE TO TIME LIMIT ***")[0].0,
            Sign::TimeLimit
        );
    }

    #[test]
    fn an_xid_gives_the_gpu_as_nccl_names_it() {
        let found =
            read("Mar 14 09:20:11 n2 kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=41, GPU has fallen off the bus.");
        assert_eq!(found[0].0, Sign::Xid { code: 79, bus_id: Some(0x3b000) });
        assert_eq!((found[0].1.host.as_deref(), found[0].1.pid), (Some("n2"), Some(41)));
    }
}
