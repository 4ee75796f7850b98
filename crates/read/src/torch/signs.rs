//! The table of PyTorch's and Gloo's messages. A new one is a row here and a case in the test below.

use ranklens_model::{Position, Sign};

use super::traceback::names_exception;
use super::watchdog;
use crate::words::{after, between, leading, number, numbers};

/// Words that must all be in a message, and what it then says. The first row that fits is taken.
/// Only lines that hold a row's first word are looked at, so it should be a rare one.
type Row = (&'static [&'static str], fn(&str) -> Option<Sign>);

const ROWS: &[Row] = &[
    (&["Watchdog caught collective operation timeout"], |text| Some(Sign::TimedOut(watchdog::timed_out_call(text)))),
    (&["Caught collective operation timeout"], |text| Some(Sign::TimedOut(watchdog::timed_out_call(text)))),
    (&["nqueued NCCL work: "], watchdog::progress),
    (&["last enqueued work: "], watchdog::progress),
    (&["Detected mismatch between collectives"], |text| Some(Sign::CallsDiffer(watchdog::fingerprints(text)))),
    (&["but didn't join collective #"], |text| lagging(text.split_once("] finished")?.0.rsplit('[').next()?)),
    (&["are the lagging ranks"], |text| lagging(between(text, "ranks [", "]")?)),
    (&["failed to pass monitoredBarrier"], |text| {
        lagging(text.split_once(" failed to pass")?.0.rsplit("Rank").next()?)
    }),
    (&["Timeout at collective: "], |_| Some(Sign::TimedOut(None))),
    (&["watchdog got stuck"], |_| Some(Sign::WatchdogStuck)),
    (&["Could not acquire GIL"], |_| Some(Sign::WatchdogStuck)),
    (&["ncclUniqueId from [", "key-value store"], |_| Some(Sign::IdNotPublished)),
    (&["waiting for clients"], |text| {
        let (came, expected) = between(text, "clients. ", " clients").and_then(|count| count.split_once('/')).unzip();
        Some(Sign::RendezvousTimedOut { joined: came.and_then(number).zip(expected.and_then(number)) })
    }),
    (&["store based barrier", "Timed out"], |text| {
        let count = |key| after(text, key).and_then(number);
        Some(Sign::RendezvousTimedOut {
            joined: count("worker_count=").or(count("num_workers_joined=")).zip(count("world_size=")),
        })
    }),
    // torchrun goes on after a heartbeat or a farewell that failed, and healthy jobs end with these.
    (&["due to an error of type Rendezvous"], |_| None),
    (&["RendezvousTimeoutError"], |_| Some(Sign::RendezvousTimedOut { joined: None })),
    (&["wait timeout after", "keys"], |_| Some(Sign::RendezvousTimedOut { joined: None })),
    (&["Error: Socket Timeout"], |_| Some(Sign::RendezvousTimedOut { joined: None })),
    (&["client socket has timed out"], store_unreachable),
    (&["client socket has failed to connect to any"], store_unreachable),
    (&["connectFullMesh failed", "remote=["], |text| {
        Some(Sign::ConnectFailed(between(text, "remote=[", "]").map(str::to_owned)))
    }),
    (&["connectFullMesh failed"], |_| Some(Sign::PeerGone(None))),
    (&["loopback address as fallback"], |_| Some(Sign::LoopbackFallback)),
    (&["Timed out waiting", "operation to complete"], |_| Some(Sign::TimedOut(None))),
    (&["timeout caused pair closure"], |_| Some(Sign::TimedOut(None))),
    (&["op.preamble.length <= op.nbytes"], |_| Some(Sign::SizesDiffer)),
    (&["Connection closed by peer", "gloo"], |_| Some(Sign::PeerGone(None))),
    (&["Connection reset by peer", "gloo"], |_| Some(Sign::PeerGone(None))),
    (&["Broken pipe", "gloo"], |_| Some(Sign::PeerGone(None))),
    (&["successfully reached monitoredBarrier"], |_| Some(Sign::PeerGone(None))),
    (&["RuntimeError: Broken pipe"], |_| Some(Sign::PeerGone(None))),
    (&["RuntimeError: Connection reset"], |_| Some(Sign::PeerGone(None))),
    (&["server socket has failed to listen"], |_| None),
    (&["is killed by signal: Terminated"], |_| Some(Sign::Terminated)),
    (&["Tried to allocate more than 1EB"], |_| Some(Sign::SizesDiffer)),
    (&["remote process exited or there was a network error"], |_| Some(Sign::PeerGone(None))),
    (&["NCCL communicator was aborted"], |_| Some(Sign::PeerGone(None))),
    (&["DistNetworkError"], |_| Some(Sign::PeerGone(None))),
    (&["RendezvousConnectionError"], |_| Some(Sign::PeerGone(None))),
    (&["NCCL error in"], |_| Some(Sign::LibraryError)),
    (&["(run with NCCL_DEBUG="], |_| Some(Sign::LibraryError)),
    (&["Error: NCCL Error "], |_| Some(Sign::LibraryError)),
    (&["Test NCCL failure"], |_| Some(Sign::LibraryError)),
    (&["CUDA error: "], device_error),
    (&["HIP error: "], device_error),
    (&["Memory access fault by GPU"], |_| Some(Sign::GpuError)),
    (&["ray.exceptions.OutOfMemoryError: "], |_| Some(Sign::HostOutOfMemory)),
    (&["OutOfMemoryError: "], |_| Some(Sign::GpuOutOfMemory)),
    (&["Error: CUDA out of memory"], |_| Some(Sign::GpuOutOfMemory)),
    (&["Error: HIP out of memory"], |_| Some(Sign::GpuOutOfMemory)),
];

/// Rows that apply only to the last line of a traceback.
const EXCEPTION_ROWS: &[Row] = &[
    (&["CUDA out of memory"], |_| Some(Sign::GpuOutOfMemory)),
    (&["can't allocate memory"], |_| Some(Sign::HostOutOfMemory)),
    (&["MemoryError"], |_| Some(Sign::HostOutOfMemory)),
    (&["NVIDIA driver"], |_| Some(Sign::Driver)),
    (&["No CUDA GPUs are available"], |_| Some(Sign::Driver)),
    (&["KeyboardInterrupt"], |_| Some(Sign::Cancelled)),
    (&["SignalException"], |_| Some(Sign::Terminated)),
    (&["DistStoreError"], |_| Some(Sign::PeerGone(None))),
];

pub(super) fn triggers() -> impl Iterator<Item = &'static str> {
    ROWS.iter().map(|(words, _)| words[0])
}

pub(super) fn classify(text: &str, ends_traceback: bool) -> Option<Sign> {
    let mut rows = ROWS.iter().chain(if ends_traceback { EXCEPTION_ROWS } else { &[] });
    let sign = rows.find(|(words, _)| words.iter().all(|word| text.contains(word))).and_then(|(_, make)| make(text))?;
    let is_of_gpu = matches!(sign, Sign::GpuError | Sign::PeerGpuError | Sign::GpuOutOfMemory | Sign::Driver);
    (!is_of_gpu || ends_traceback || is_fatal(text)).then_some(sign)
}

/// Programs also quote the GPU's errors that they get over, as an autotuner does.
fn is_fatal(text: &str) -> bool {
    let text = text.trim_start();
    let opens_with_it =
        ["what():", "CUDA error", "HIP error"].iter().any(|word| text.starts_with(word)) || names_exception(text);
    opens_with_it || text.contains("terminated with exception") || text.contains("Memory access fault")
}

fn lagging(list: &str) -> Option<Sign> {
    Some(Sign::Lagging(numbers(list).map(Position).collect()))
}

fn store_unreachable(text: &str) -> Option<Sign> {
    let host = text.rsplit_once('(').map(|(_, rest)| leading(rest, |letter| letter != ',').to_owned());
    Some(Sign::ConnectFailed(host))
}

fn device_error(text: &str) -> Option<Sign> {
    let is_driver =
        ["driver", "-capable device is detected", "not yet initialized"].iter().any(|word| text.contains(word));
    Some(match text {
        _ if text.contains("out of memory") => Sign::GpuOutOfMemory,
        _ if text.contains("invalid device ordinal") => return None,
        _ if text.contains("access of peer GPU memory") => Sign::PeerGpuError,
        _ if is_driver && !text.contains("shutting down") => Sign::Driver,
        _ => Sign::GpuError,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_typed() {
        let lagging = |positions: &[u32]| Sign::Lagging(positions.iter().copied().map(Position).collect());
        let cases = [
            ("\t    [2, 5] finished collective #7, but didn't join collective #8 (count from 1)", lagging(&[2, 5])),
            ("- To our best knowledge, ranks [3] are the lagging ranks that caused this timeout.", lagging(&[3])),
            ("RuntimeError: [Rank 0]: Ranks 1, 4 failed to pass monitoredBarrier in 2000 ms", lagging(&[1, 4])),
            (
                "Timed out after 601 seconds waiting for clients. 7/8 clients joined.",
                Sign::RendezvousTimedOut { joined: Some((7, 8)) },
            ),
            (
                "The client socket has timed out after 60000ms while trying to connect to (head, 29500).",
                Sign::ConnectFailed(Some("head".into())),
            ),
            (
                "[3] is setting up NCCL communicator and retreiving ncclUniqueId from [0] via c10d key-value store",
                Sign::IdNotPublished,
            ),
            ("[gloo/pair.cc:553] Connection closed by peer [10.0.0.1]:15060.", Sign::PeerGone(None)),
            ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", Sign::GpuOutOfMemory),
            ("ray.exceptions.OutOfMemoryError: the node is running low on memory", Sign::HostOutOfMemory),
            ("RuntimeError: CUDA error: an illegal memory access was encountered", Sign::GpuError),
            ("RuntimeError: CUDA error: no CUDA-capable device is detected", Sign::Driver),
        ];
        for (text, sign) in cases {
            assert_eq!(classify(text, false), Some(sign), "{text}");
        }
        assert_eq!(classify("the loader timed out waiting for a batch", false), None);
    }
}
