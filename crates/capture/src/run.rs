//! Runs a job under watch.

use std::collections::hash_map::RandomState;
use std::ffi::OsString;
use std::hash::BuildHasher;
use std::path::{self, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use signal_hook::consts::SIGINT;

use crate::folder::Folder;
use crate::job::{Ending, Job, Message, StartError, environment};
use crate::look::{self, Backend};
use crate::notice::say;
use crate::policy::Limits;
use crate::shim;
use crate::verdict::Diagnoser;
use crate::watch::{JobUpdate, Progress, Setup, watch};

/// A watcher that gives no sign for this long after the job's end is stuck on the folder, and is left behind.
const PATIENCE: Duration = Duration::from_secs(12);

/// What to run, and how to watch it.
pub struct Settings {
    /// The job's program.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Where the evidence goes.
    pub folder: PathBuf,
    /// When a stall is a hang, and when that ends the job.
    pub limits: Limits,
    /// A shell's command line that is given each event.
    pub on_event: Option<String>,
    /// A command that calls [`crate::relay`] with one further argument.
    pub relay: Vec<OsString>,
}

/// A folder on which the nodes of a Slurm step or an MPI launch agree, and otherwise a new one.
pub fn default_folder() -> PathBuf {
    let own = || format!("{}-{}", look::unix_time() as u64, std::process::id());
    PathBuf::from("ranklens-evidence").join(launch().map_or_else(own, |(name, _)| name))
}

/// The launch that started this copy, if a launcher started one for each task, and the task's number.
fn launch() -> Option<(String, String)> {
    let read = |name| env::var(name).ok();
    let slurm = || {
        let restart = read("SLURM_RESTART_COUNT").map(|count| format!("-{count}")).unwrap_or_default();
        Some((format!("{}.{}{restart}", read("SLURM_JOB_ID")?, read("SLURM_STEP_ID")?), read("SLURM_PROCID")?))
    };
    // mpirun inside an allocation has a step too, but its tasks are only its daemons.
    let (name, task) =
        read("PMIX_NAMESPACE").zip(read("PMIX_RANK")).filter(|(name, _)| !name.starts_with("slurm")).or_else(slurm)?;
    Some((name.replace('/', "_"), task))
}

/// Runs the job to its end. The only error is that it could not be started.
pub fn run(settings: Settings, diagnoser: Arc<dyn Diagnoser>) -> Result<Ending, StartError> {
    // Letters, because a reader may take a number in a path for a rank, and random, because containers repeat pids.
    let random = RandomState::new().hash_one(0).to_le_bytes();
    let suffix: String = random[..6].iter().map(|byte| char::from(b'a' + byte % 26)).collect();
    let folder = Folder::new(&settings.folder, &suffix);
    let absolute = |path: PathBuf| path::absolute(&path).unwrap_or(path);
    let shim =
        shim::install().inspect_err(|error| say(&format!("cannot follow the ranks, so only output is kept: {error}.")));
    let (scratch, listener) = shim.ok().unzip();

    let mut command = Command::new(&settings.program);
    command.args(&settings.arguments);
    environment::prepare(
        &mut command,
        scratch.as_ref().map(|folder| folder.path()),
        &absolute(folder.dump_prefix(Backend::Nccl)),
    );
    let (to_supervisor, messages) = mpsc::channel();
    let mut job =
        Job::start(command, &settings.relay, &absolute(folder.output_of(folder.node())), to_supervisor.clone())?;

    let (to_watcher, news) = mpsc::channel();
    let (progress, signs) = mpsc::sync_channel(1);
    let Settings { limits, on_event, .. } = settings;
    let setup = Setup { folder, listener, limits, on_event, diagnoser, launch: launch(), to_supervisor, progress };
    if let Err(error) = thread::Builder::new().name("watcher".into()).spawn(move || watch(setup, &news)) {
        say(&format!("the job goes on unwatched: {error}."));
    }

    let mut ending = job.supervise(&messages, |signal| drop(to_watcher.send(JobUpdate::Interrupted(signal))));
    let _ = to_watcher.send(JobUpdate::Ended(ending));
    let mut heard_at = Instant::now();
    while !messages.try_iter().any(|message| matches!(message, Message::Signal(SIGINT))) {
        match signs.recv_timeout(Duration::from_millis(100)) {
            Ok(Progress::Busy) => heard_at = Instant::now(),
            Ok(Progress::Stopped) => ending = Ending::Stopped,
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
            Err(mpsc::RecvTimeoutError::Timeout) if heard_at.elapsed() > PATIENCE => {
                say(&format!("{} does not answer, so the evidence is incomplete.", settings.folder.display()));
                break;
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {}
        }
    }
    Ok(ending)
}
