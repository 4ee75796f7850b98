//! `ranklens probe`.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::value_parser;
use ranklens_comm::{Backend, World};
use ranklens_model::Rank;
use ranklens_probe::{Probe, Settings, WORLD};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::world::{BackendFlags, parse_timeout};
use crate::console::Console;
use crate::outcome::Outcome;

/// Test a cluster's start-up before a job: time it at several sizes, and see that it fails as it should
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens probe --out probe/
  ranklens probe --backend nccl --world-sizes 1,2,4,8 --keep-env NCCL_SOCKET_IFNAME --out probe/
  ranklens probe --backend nccl --world-sizes 8,16,32 --launcher 'srun -n {world}' --out probe/
  ranklens probe --backend nccl --out probe/ -- all_reduce_perf -b 8 -e 8 -g {world}")]
pub(crate) struct Args {
    /// The folder for the tables, the manifest, the summary and the raw logs
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The sizes of the communicators
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,2,3,4", value_parser = value_parser!(u32).range(1..=i64::from(Rank::LIMIT)))]
    world_sizes: Vec<u32>,
    /// How often each is started
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    cycles: u16,
    /// What starts ranklens in {world} processes [default: one process has all ranks]
    #[arg(long, value_name = "WORDS")]
    launcher: Option<String>,
    /// NCCL_* and TORCH_NCCL_* variables that are not to be cleared; a name may end in *
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    keep_env: Vec<String>,
    /// Stop a child process that takes this long
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_timeout)]
    timeout: Duration,
    /// How long the ranks of a drill wait for each other [default: 1s on the local back end, else 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_timeout)]
    drill_timeout: Option<Duration>,
    /// What to time instead of `ranklens bench`, with {world} for the number of ranks
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    backend: BackendFlags,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let settings = self.settings()?;
        // The children are in process groups of their own, so a signal from the terminal does not reach them.
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let bar = console.progress("Probing", "{pos}/{len}", 0);
        let probe = Probe::run(&settings, &interrupted, &|done, all| {
            bar.set_length(all);
            bar.set_position(done);
        })?;
        drop(bar);
        ranklens_render::probe::write_files(&self.out, &probe)?;
        console.result(&probe, || ranklens_render::probe::text(&probe, &self.out, console.verbose))?;
        Ok(if probe.has_passed() { Outcome::Fine } else { Outcome::Fault })
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        let launcher: Vec<String> =
            self.launcher.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned).collect();
        let backend = self
            .backend
            .backend_or(|| if launcher.is_empty() { Backend::Local } else { Backend::for_several_processes() });
        let mut world_sizes = self.world_sizes.clone();
        world_sizes.sort_unstable();
        world_sizes.dedup();
        let has_size = |words: &[String]| words.is_empty() || words.iter().any(|word| word.contains(WORLD));
        ensure!(
            has_size(&launcher),
            "--launcher needs {WORLD} for the number of processes, as in 'mpirun -np {WORLD}'"
        );
        ensure!(
            has_size(&self.command) || world_sizes.len() == 1,
            "the command needs {WORLD} for the number of ranks, as in `all_reduce_perf -g {WORLD}`"
        );
        ensure!(
            launcher.is_empty() || backend != Backend::Local,
            "the local back end runs in one process; give no --launcher"
        );
        ensure!(
            World::launched_processes().is_none_or(|processes| processes <= 1),
            "probe starts its own processes: run it once, and name the launcher with --launcher"
        );
        let program = env::current_exe().context("cannot find this program's own file")?;
        Ok(Settings {
            backend: backend.name(),
            is_nccl: backend == Backend::Nccl,
            world_sizes,
            cycles: self.cycles.into(),
            program: program.to_str().context("the path of this program is not UTF-8")?.to_owned(),
            launcher,
            mode_flags: self.backend.mode_flags(),
            command: self.command.clone(),
            keep_env: self.keep_env.clone(),
            timeout: self.timeout,
            drill_timeout: self.drill_timeout.unwrap_or(Duration::from_secs(if backend == Backend::Local {
                1
            } else {
                10
            })),
            raw: self.out.join("raw"),
        })
    }
}
