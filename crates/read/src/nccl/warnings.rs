//! The table of NCCL's warnings. A new one is a row here and a case in the test below.

use ranklens_model::{Position, Sign};

use crate::words::{after, between, host, leading, number, number_after, numbers};

/// Words that must all be in a warning, and what it then says. The first row that fits is taken.
type Row = (&'static [&'static str], fn(&str) -> Sign);

const ROWS: &[Row] = &[
    (&["Failed to open libibverbs"], |_| Sign::Routine),
    (&["ibv_open_device failed"], |_| Sign::Routine),
    (&["Unable to open device"], |_| Sign::Routine),
    (&["SHARP coll init error"], |_| Sign::Routine),
    (&["Cannot initialize CollNet"], |_| Sign::Routine),
    (&["Cannot enable MSCCL"], |_| Sign::Routine),
    (&["[Service thread]"], |_| Sign::Routine),
    (&["[Proxy Service", "Close"], |_| Sign::Routine),
    (&["from kernel command line"], |_| Sign::Routine),
    (&["NUMA auto balancing"], |_| Sign::Routine),
    (&["non-fatal async event"], |_| Sign::Routine),
    (&["client reregistration"], |_| Sign::Routine),
    (&["ranklens:", " joined)"], |text| {
        let counts = text.rsplit_once('(').map(|(_, counts)| counts);
        Sign::RendezvousTimedOut { joined: counts.and_then(|counts| number(counts).zip(number_after(counts, " of "))) }
    }),
    (&["ranklens:", "timed out after"], |_| Sign::TimedOut(None)),
    (&["ranklens:", "failed while this rank was waiting"], |_| Sign::PeerGone(None)),
    (&["Invalid NCCL_COMM_ID"], |_| Sign::InvalidCommId),
    (&["no socket interface found"], |_| Sign::NoInterface),
    (&["No usable listening interface"], |_| Sign::NoInterface),
    (&["NET/Socket : no interface found"], |_| Sign::NoInterface),
    (&["Bootstrap Root : mismatch"], |_| Sign::RanksDisagree),
    (&["has already checked in"], |_| Sign::RanksDisagree),
    (&["Invalid rank requested"], |_| Sign::RanksDisagree),
    (&["Duplicate GPU detected"], |text| {
        Sign::DuplicateGpu(numbers(between(text, "detected", "both").unwrap_or_default()).map(Position).collect())
    }),
    (&["Multiple Ranks are using the same GPU"], |_| Sign::DuplicateGpu(Vec::new())),
    (&["Mismatched NCCL version"], |_| Sign::VersionsDiffer),
    (&["onnect to ", " failed"], connect_failed),
    (&["onnect to ", " returned"], connect_failed),
    (&["Connect: exceeded"], connect_failed),
    (&["exceeded error retry count"], connect_failed),
    (&["socketFinalizeAccept: wrong"], |_| Sign::StrayConnection),
    (&["Connection closed by remote peer"], |text| Sign::PeerGone(after(text, "remote peer ").and_then(host))),
    (&["Connection reset by peer"], |_| Sign::PeerGone(None)),
    (&["Broken pipe"], |_| Sign::PeerGone(None)),
    (&["message truncated"], |_| Sign::SizesDiffer),
    (&["collective mismatch error"], |_| Sign::SizesDiffer),
    (&["Mismatched collective detected"], |_| Sign::SizesDiffer),
    (&["Message truncated"], |_| Sign::StrayConnection),
    (&["while creating shared memory"], |_| Sign::SharedMemory),
    (&["failed to create shared memory"], |_| Sign::SharedMemory),
    (&["failed to extend /dev/shm"], |_| Sign::SharedMemory),
    (&["posix_fallocate failed"], |_| Sign::SharedMemory),
    (&["Got completion"], |text| {
        let status = after(text, "status=").and_then(|value| number(value).or(number_after(value, "(")));
        Sign::IbCompletion {
            status: status.or(number_after(text, "with error ")),
            peer: address_after(text, "from peer "),
        }
    }),
    (&["ibv_", "Cannot allocate memory"], |_| Sign::MemoryLock),
    (&["ibv_modify_qp", "timed out"], |text| {
        let peer =
            after(text, "remote GID ::ffff:").map(|address| leading(address, |letter| letter != ',').trim().to_owned());
        Sign::IbCompletion { status: None, peer }
    }),
    (&["ibv_", " failed"], |_| Sign::IbFailure),
    (&["NET/IB", "async", "event"], |_| Sign::IbFailure),
    (&["Error: network ", " not found"], |_| Sign::NoNetwork),
    (&["Failed to initialize any NET plugin"], |_| Sign::NoNetwork),
    (&["No transport found"], |_| Sign::NoNetwork),
    (&["peer access is not supported"], |_| Sign::Ipc),
    (&["while attaching to shared memory"], |_| Sign::Ipc),
    (&["IpcGetMemHandle"], |_| Sign::Ipc),
    (&["IpcOpenMemHandle"], |_| Sign::Ipc),
    (&["failed to open CUDA IPC handle"], |_| Sign::Ipc),
    (&["NVLink SHARP (NVLS)"], |_| Sign::Nvls),
    (&["nvls.cc", "Cuda failure"], |_| Sign::Nvls),
    (&["CUDA Driver version found is"], |_| Sign::Driver),
    (&["driver version is insufficient"], |_| Sign::Driver),
    (&["driver is a stub library"], |_| Sign::Driver),
    (&["unsupported display driver"], |_| Sign::Driver),
    (&["system not yet initialized"], |_| Sign::Driver),
    (&["-capable device is detected"], |_| Sign::Driver),
    (&["nvmlInit", "failed"], |_| Sign::Driver),
    (&["Failed to CUDA ", "alloc"], |_| Sign::GpuOutOfMemory),
    (&["failure", "out of memory"], |_| Sign::GpuOutOfMemory),
    (&["P2P is disabled between NVLINK"], |_| Sign::GpuError),
    (&["failure", "invalid "], |_| Sign::OtherWarning),
    (&["Cuda failure"], |_| Sign::GpuError),
    (&["HIP failure"], |_| Sign::GpuError),
];

/// What a warning says. `text` should include the source file that it names.
pub(crate) fn classify(text: &str) -> Sign {
    let row = ROWS.iter().find(|(words, _)| words.iter().all(|word| text.contains(word)));
    row.map_or(Sign::OtherWarning, |(_, make)| make(text))
}

fn connect_failed(text: &str) -> Sign {
    Sign::ConnectFailed(address_after(text, "onnect to "))
}

/// The address in `10.0.0.1<4567>`.
fn address_after(text: &str, key: &str) -> Option<String> {
    between(text, key, "<").filter(|address| !address.contains(' ')).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_of_each_version_are_typed() {
        let peer = || Some("10.0.0.2".to_owned());
        let retries = || Sign::IbCompletion { status: Some(12), peer: peer() };
        let cases = [
            ("[Service thread] Accept failed Resource temporarily unavailable", Sign::Routine),
            ("Call to ibv_open_device failed", Sign::Routine),
            ("Bootstrap : no socket interface found", Sign::NoInterface),
            ("Bootstrap Root : mismatch in rank count from procs 8 : 16", Sign::RanksDisagree),
            (
                "Duplicate GPU detected : rank 2 and rank 0 both on CUDA device 17000",
                Sign::DuplicateGpu(vec![Position(2), Position(0)]),
            ),
            ("Mismatched NCCL version detected : rank 1 version 22304 rank 0 version 22707", Sign::VersionsDiffer),
            ("Net : Connect to 10.0.0.2<41> failed : No route to host", Sign::ConnectFailed(peer())),
            (
                "socketPollConnect: connect to 10.0.0.2<41> returned Connection refused, exceeded error retry count",
                Sign::ConnectFailed(peer()),
            ),
            ("socketStartConnect: exceeded timeouts (3)", Sign::ConnectFailed(None)),
            ("socketProgress: Connection closed by remote peer a.b<1>", Sign::PeerGone(Some("a".into()))),
            ("NET/Socket : message truncated : receiving 8 bytes instead of 4", Sign::SizesDiffer),
            ("Error while creating shared memory segment /dev/shm/nccl-x (size 9)", Sign::SharedMemory),
            ("NET/IB : Got completion from peer 10.0.0.2<5> with error 12, opcode 0", retries()),
            ("NET/IB: Got completion from peer 10.0.0.2<5> with status=12 opcode=0", retries()),
            (
                "NET/IB: Got completion from peer 10.0.0.2<5> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=X(0)",
                retries(),
            ),
            ("Call to ibv_reg_mr failed with error Cannot allocate memory", Sign::MemoryLock),
            ("Call to ibv_modify_qp failed with 22 Invalid argument", Sign::IbFailure),
            ("Failed to initialize any NET plugin", Sign::NoNetwork),
            ("hipIpcGetMemHandle failed : invalid argument", Sign::Ipc),
            ("transport/nvls.cc:158 NCCL WARN Cuda failure 1 'invalid argument'", Sign::Nvls),
            ("Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'", Sign::Driver),
            ("Cuda failure 2 'out of memory'", Sign::GpuOutOfMemory),
            ("Cuda failure 'uncorrectable ECC error encountered'", Sign::GpuError),
            ("ranklens:0 NCCL WARN timed out after 1 s waiting for the start-up of group world", Sign::TimedOut(None)),
            ("ranklens:0 NCCL WARN rank 1 failed while this rank was waiting for a split", Sign::PeerGone(None)),
            (
                "ranklens:0 NCCL WARN timed out after 1 s; rank 1 never came (3 of 4 joined)",
                Sign::RendezvousTimedOut { joined: Some((3, 4)) },
            ),
            ("Broadcast : invalid root 4", Sign::OtherWarning),
        ];
        for (text, sign) in cases {
            assert_eq!(classify(text), sign, "{text}");
        }
    }
}
