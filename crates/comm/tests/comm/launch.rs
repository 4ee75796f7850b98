//! Commands that run under a real MPI launcher, or on the stand-in for NCCL. All of it stays on the loopback.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::real_parts;

/// The command that runs `program` in as many processes under `openmpi` or `mpich`, where that is installed.
pub(crate) fn mpirun(part: &str, processes: usize, program: impl AsRef<OsStr>) -> Option<Command> {
    let mut command = Command::new(real_parts::find(part, real_parts::program(&format!("mpirun.{part}")))?);
    let flags = match part {
        "mpich" => "-launcher fork -iface lo",
        _ => {
            "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl ^tcp,openib,ofi,uct --mca oob_tcp_if_include lo"
        }
    };
    command.args(flags.split(' ')).args(["-np", &processes.to_string()]).arg(program).env("UCX_TLS", "self,sm");
    Some(command)
}

/// The folder of NVIDIA's wheel, with `include/nccl.h` and `lib/libnccl.so.2` in it.
pub(crate) fn nccl_wheel() -> Option<PathBuf> {
    real_parts::find("nccl", env::var_os("RANKLENS_TEST_NCCL").map(PathBuf::from))
}

/// The stand-ins for NCCL and the GPU's runtime, compiled against the real header.
pub(crate) struct StandIn(TempDir);

impl StandIn {
    /// `runtime` is `CUDA` or `HIP`.
    pub(crate) fn build(runtime: &str) -> Option<Self> {
        let (header, folder) = (nccl_wheel()?.join("include"), TempDir::new().unwrap());
        let sources = [
            ("gpu.h", include_str!("stand_in/gpu.h")),
            ("gpu.c", include_str!("stand_in/gpu.c")),
            ("nccl.c", include_str!("stand_in/nccl.c")),
            ("cuda_runtime.h", "#include \"gpu.h\"\n"),
            ("cuda_fp16.h", ""),
        ];
        sources.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let compile = |source: &str, more: &[&Path]| {
            let mut command = Command::new("cc");
            command.args(["-shared", "-fPIC", "-pthread", "-Wall", "-I.", &format!("-D{runtime}"), "-I"]).arg(&header);
            command.args([&format!("{source}.c"), "-o", &format!("{source}.so")]).args(more).arg("-lm");
            assert!(command.current_dir(&folder).status().unwrap().success());
        };
        compile("gpu", &[]);
        compile("nccl", &[&folder.path().join("gpu.so")]);
        Some(Self(folder))
    }

    /// Makes `command` load them.
    pub(crate) fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let folder = self.0.path();
        command.env("RANKLENS_GPU_LIBRARY", folder.join("gpu.so")).env("RANKLENS_NCCL_LIBRARY", folder.join("nccl.so"));
        command.env("STAND_IN_FOLDER", folder).env("NCCL_SOCKET_IFNAME", "lo")
    }
}
