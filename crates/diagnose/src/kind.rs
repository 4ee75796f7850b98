//! The kinds of finding, each with what to do about it.

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident $name:literal $advice:literal,)*) => {
        /// What went wrong.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind {
            $($(#[$doc])* $variant,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The spelling used in results.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The next step. `{host}` stands for the hosts to blame.
            pub(crate) fn advice(self) -> &'static str {
                match self {
                    $(Self::$variant => $advice,)*
                }
            }
        }
    };
}

kinds! {
    /// A rank stopped making calls.
    StalledRank "stalled_rank"
        "It is in no collective, so look at its own work: run `py-spy dump` on {host} while the job hangs, and check \
         its data loader, its file system and any code that only some ranks run.",
    /// A rank was killed or crashed.
    DeadRank "dead_rank"
        "Read that rank's own output before its end, and `dmesg -T` on {host}: a kill is most often for lack of \
         host memory.",
    /// A rank never joined start-up.
    MissingRank "missing_rank"
        "Check that the launcher started every rank on {host}, that each got as far as creating the communicator, and \
         that all have the same world size and root address.",
    /// A GPU or a host ran out of memory.
    OutOfMemory "out_of_memory"
        "Lower the batch size or sequence length, or shard more. If only some ranks run out, look for another process \
         on their GPU with `nvidia-smi` on {host}, or for an unusually large sample.",
    /// Ranks made different kinds of call.
    OpMismatch "op_mismatch"
        "Every member of a group must make the same collectives in the same order. Look for a branch that depends on \
         the rank or on its data; TORCH_DISTRIBUTED_DEBUG=DETAIL stops at the first such call.",
    /// Ranks passed different numbers of elements.
    SizeMismatch "size_mismatch"
        "Every rank must pass as many elements. Look for a shape that depends on the rank's data, such as a last \
         batch or a sequence length, and pad it or exchange the sizes first.",
    /// Ranks passed different types.
    DtypeMismatch "dtype_mismatch"
        "Cast the tensor to one type on all ranks before the call. Look for autocast, or a default such as \
         `torch.tensor(0)` against `torch.tensor(0.0)`, on some ranks only.",
    /// Ranks named different roots.
    RootMismatch "root_mismatch"
        "Every rank must name the same root. Check whether a global rank was passed where the position in the group \
         is meant, or the reverse.",
    /// Ranks asked for different reductions.
    ReduceOpMismatch "reduce_op_mismatch"
        "Pass the same reduction on every rank. Such a call may finish, but its result is wrong.",
    /// A rank left out a collective.
    SkippedCollective "skipped_collective"
        "Find the branch that let it pass that call by: an early `continue` or `break`, a caught exception, an empty \
         batch or an unused parameter. Decide such things for all ranks together.",
    /// A send and its receive do not match.
    P2pMismatch "p2p_mismatch"
        "Each send needs a receive of the same size and type on its peer, in the same order. Compare the two ranks' \
         schedules, and batch exchanges that go both ways with `batch_isend_irecv`.",
    /// Ranks wait for one another.
    DeadlockCycle "deadlock_cycle"
        "Ranks that share several groups must use them in one order. Look for a call that it left out or moved: a \
         branch on the rank, iteration over a set, or calls from two threads.",
    /// `NCCL_COMM_ID` is not an address.
    InvalidCommId "invalid_comm_id"
        "Set NCCL_COMM_ID to `host:port` or `[ipv6]:port` with a name that resolves, or unset it.",
    /// Several ranks use one GPU.
    DuplicateGpu "duplicate_gpu"
        "Give each rank a GPU of its own: call `torch.cuda.set_device(local_rank)` before the first collective, and \
         start no more ranks per host than CUDA_VISIBLE_DEVICES lists.",
    /// Ranks disagree about the size of the job.
    WorldSizeMismatch "world_size_mismatch"
        "Give every host the same WORLD_SIZE (or --nnodes and --nproc-per-node) and each process its own RANK, and \
         make sure that no process of an earlier run still uses the same address.",
    /// Ranks run different versions of the library.
    VersionMismatch "version_mismatch"
        "Run the same NCCL everywhere: compare the container image, the Python environment and LD_LIBRARY_PATH of \
         {host} with the others.",
    /// The GPU driver is missing or too old.
    DriverError "driver_error"
        "Run `nvidia-smi` (or `rocm-smi`) on {host}, inside the container too. The driver must be loaded, and at least \
         as new as the runtime needs; NVSwitch systems also need Fabric Manager running.",
    /// `/dev/shm` is full.
    ShmExhausted "shm_exhausted"
        "Enlarge /dev/shm on {host}: `docker run --shm-size=8g` or `--ipc=host`, or in Kubernetes an emptyDir with \
         `medium: Memory`. Remove any /dev/shm/nccl-* files that killed jobs left.",
    /// Memory cannot be pinned.
    MemlockLimit "memlock_limit"
        "Make `ulimit -l` unlimited for the launched processes on {host}: `docker run --ulimit memlock=-1`, or \
         LimitMEMLOCK=infinity for slurmd with PropagateResourceLimitsExcept=MEMLOCK.",
    /// GPU memory cannot be shared between processes.
    IpcFailure "ipc_failure"
        "Let the ranks of a host share GPU memory: run them in one container or with `--ipc=host --pid=host`, and on \
         ROCm try HSA_ENABLE_IPC_MODE_LEGACY=0. NCCL_P2P_DISABLE=1 works round it, slowly.",
    /// In-switch reduction cannot be set up.
    NvlsFailure "nvls_failure"
        "On {host}, stop Fabric Manager, reset the GPUs with `nvidia-smi -r` and start it again. NCCL_NVLS_ENABLE=0 \
         works round it.",
    /// No network is usable.
    NoInterface "no_interface"
        "Compare NCCL_SOCKET_IFNAME with `ip -br addr` on {host}: it must name an interface that is up there. If \
         NCCL_NET is set, that network or its plugin must be present too.",
    /// The library chose an interface that other hosts cannot reach.
    WrongInterface "wrong_interface"
        "Set NCCL_SOCKET_IFNAME to the interface that connects the hosts, or rule out the others with \
         NCCL_SOCKET_IFNAME=^lo,docker,br-,virbr,veth.",
    /// Ranks offer a loopback address to other hosts.
    LoopbackAddress "loopback_address"
        "Set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME to the interface that connects the hosts, or mend /etc/hosts so \
         that each host's name, and MASTER_ADDR, resolve to a real address.",
    /// A connection could not be made.
    ConnectFailed "connect_failed"
        "Check that the process at that address was still running, and that routes and firewalls let the hosts reach \
         each other on all ports. If the address is on the wrong network, set NCCL_SOCKET_IFNAME.",
    /// Hosts use different networks.
    TransportMismatch "transport_mismatch"
        "Run `ibstat` on {host}, inside the container too: its ports must be active and /dev/infiniband present. \
         NCCL_IB_DISABLE=1 on all hosts works round it, slowly.",
    /// An InfiniBand transfer got no answer.
    IbRetryExceeded "ib_retry_exceeded"
        "Check the ports of {host} with `ibstat` and `perfquery`, and test the path with `ib_write_bw`. On a large or \
         busy fabric, raise NCCL_IB_TIMEOUT.",
    /// Another InfiniBand failure.
    IbError "ib_error"
        "Check `ibstat` and `ibv_devinfo` on {host}, and test the path with `ib_write_bw`. Choose the adapters with \
         NCCL_IB_HCA and, on RoCE, a GID from `show_gids` with NCCL_IB_GID_INDEX.",
    /// All ranks entered a call and agree, and it did not finish.
    TransportHang "transport_hang"
        "The calls agree, so test what carries them: run nccl-tests or `ranklens bench` on the same hosts, and look for \
         Xid lines in `dmesg`. Dumps record no root or reduction; a log with NCCL_DEBUG_SUBSYS=INIT,COLL does.",
    /// A GPU reported an error.
    GpuError "gpu_error"
        "Look for Xid lines in `dmesg -T` on {host} and run `dcgmi diag -r 2`. An illegal access or an assert is more \
         often the program's own: find it with CUDA_LAUNCH_BLOCKING=1.",
    /// The scheduler ended the job.
    TimeLimit "time_limit"
        "Ask for more time, or checkpoint before the limit with `sbatch --signal`. No host needs draining.",
    /// The library returned an error that has no kind of its own.
    LibraryError "library_error"
        "Read the lines before the evidence. If there are none, run again with NCCL_DEBUG=INFO. `invalid usage` at \
         start-up usually means that one GPU was given to two ranks.",
    /// Most ranks raised the same exception.
    ProgramError "program_error"
        "Mend the program or its input at the line shown. No host needs draining.",
}

impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
