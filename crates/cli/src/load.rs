//! From the user's paths to jobs, for every command that reads what a job left behind.

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use indicatif::ProgressBar;
use ranklens_model::{Facts, Job, Process, Rank, Sign, Source};
use ranklens_read::ProfileOptions;

use crate::console::Console;

/// What to tell a user whose files hold nothing.
const WHAT_TO_SET: &str = "\
For the next run, set
  NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,BOOTSTRAP,ENV,COLL NCCL_DEBUG_FILE=logs/nccl.%h.%p.log
or, with PyTorch,
  TORCH_FR_BUFFER_SIZE=2000 TORCH_FR_DUMP_TEMP_FILE=dumps/trace_ TORCH_NCCL_DUMP_ON_TIMEOUT=1
and keep the job's standard error.";

const ANYTHING: &str = "NCCL log, Flight Recorder dump, profile or error message";

const HOW_TO_PROFILE: &str = "\
Record a few steps on every rank with torch.profiler and export_chrome_trace, or with torch_npu.profiler,
and give the folder that holds the files of all ranks.";

/// The most notes on unreadable files that an error lists.
const MOST_NOTES: usize = 5;

/// The flags that say which job to read.
#[derive(clap::Args)]
pub(crate) struct Input {
    /// Files, folders, archives (.tar, .tar.gz, .zip), or - for standard input
    #[arg(value_name = "PATH", required = true)]
    pub(crate) paths: Vec<PathBuf>,
    /// The number of ranks in the job, where the files may not show all of them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Rank::LIMIT)))]
    world_size: Option<u32>,
    /// Which run or restart to take, from 1, where the files hold several
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
}

/// The attempts that the user asked for.
pub(crate) struct Loaded {
    /// Each with its number, the earliest first. There is at least one.
    pub(crate) jobs: Vec<(usize, Job)>,
    /// How many the input holds.
    pub(crate) attempts: usize,
}

impl Loaded {
    /// The latest attempt that recorded any call, with a note if there were others.
    pub(crate) fn last_with_calls(mut self) -> Job {
        let has_calls =
            |job: &Job| job.processes.iter().flat_map(|process| &process.tracks).any(|track| !track.calls.is_empty());
        let chosen = self.jobs.iter().rposition(|(_, job)| has_calls(job)).unwrap_or(0);
        let (number, mut job) = self.jobs.swap_remove(chosen);
        if self.attempts > 1 {
            job.notes.push(format!("This is attempt {number} of {}. Choose another with --attempt.", self.attempts));
        }
        job
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, &Job)> {
        self.jobs.iter().map(|(number, job)| (*number, job))
    }
}

impl Input {
    /// One path, with nothing else said about it.
    pub(crate) fn of(path: PathBuf) -> Self {
        Self { paths: vec![path], world_size: None, attempt: None }
    }

    /// Reads everything, profiles included.
    pub(crate) fn load(&self, console: &Console) -> anyhow::Result<Loaded> {
        let facts = self.read(console, Some(&ProfileOptions::default()))?;
        if !is_usable(&facts) {
            return Err(self.nothing_found(ANYTHING, &facts, WHAT_TO_SET));
        }
        self.link(facts)
    }

    /// Passes over the profiles, which are large and say nothing of a failure or a start-up.
    pub(crate) fn load_without_profiles(&self, console: &Console) -> anyhow::Result<Loaded> {
        let facts = self.read(console, None)?;
        if !is_usable(&facts) {
            let advice = format!("{WHAT_TO_SET} For a profiler's traces, use `ranklens profile`.");
            return Err(self.nothing_found("NCCL log, Flight Recorder dump or error message", &facts, &advice));
        }
        self.link(facts)
    }

    /// The job that the profiles show, without the logs and dumps that may lie beside them.
    pub(crate) fn load_profiles(&self, console: &Console, options: &ProfileOptions) -> anyhow::Result<Job> {
        let mut facts = self.read(console, Some(options))?;
        self.take_profiles(&mut facts)
            .ok_or_else(|| self.nothing_found("usable PyTorch trace or Ascend profile", &facts, HOW_TO_PROFILE))
    }

    /// What [`Self::load_without_profiles`] and [`Self::load_profiles`] give, from one reading. There is at least one.
    pub(crate) fn load_apart(
        &self,
        console: &Console,
        options: &ProfileOptions,
    ) -> anyhow::Result<(Option<Loaded>, Option<Job>)> {
        let mut facts = self.read(console, Some(options))?;
        match (self.take_profiles(&mut facts), is_usable(&facts)) {
            (None, false) => Err(self.nothing_found(ANYTHING, &facts, WHAT_TO_SET)),
            (profiled, is_usable) => Ok((is_usable.then(|| self.link(facts)).transpose()?, profiled)),
        }
    }

    /// Linking keeps only the latest run's profiles, so they make one job.
    fn take_profiles(&self, facts: &mut Facts) -> Option<Job> {
        let processes = facts.processes.extract_if(.., |process| process.track(Source::Trace).is_some()).collect();
        let profiles = Facts { processes, notes: facts.notes.clone(), ..Facts::default() };
        ranklens_link::link(profiles, self.world_size).pop()
    }

    fn read(&self, console: &Console, profiles: Option<&ProfileOptions>) -> anyhow::Result<Facts> {
        Ok(ranklens_read::read(&self.paths, profiles, &Bar::new(console))?)
    }

    fn nothing_found(&self, wanted: &str, facts: &Facts, advice: &str) -> anyhow::Error {
        let paths: Vec<String> = self.paths.iter().map(|path| path.display().to_string()).collect();
        let notes: String = facts.notes.iter().take(MOST_NOTES).map(|note| format!("{note}\n")).collect();
        // A file that has a note was recognised, and the note says what is wrong with it.
        let found = if notes.is_empty() { format!("no {wanted}") } else { "nothing usable".to_owned() };
        anyhow!("found {found} in {}\n{notes}{advice}", paths.join(", "))
    }

    fn link(&self, facts: Facts) -> anyhow::Result<Loaded> {
        let mut jobs: Vec<(usize, Job)> = (1..).zip(ranklens_link::link(facts, self.world_size)).collect();
        let attempts = jobs.len();
        if let Some(wanted) = self.attempt {
            jobs.retain(|(number, _)| *number == wanted as usize);
            if jobs.is_empty() {
                bail!("there is no attempt {wanted}: the input holds {attempts}");
            }
        }
        Ok(Loaded { jobs, attempts })
    }
}

/// Refuses an output that would replace one of the inputs.
pub(crate) fn keep_inputs<'a>(
    inputs: &[PathBuf],
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    match outputs.into_iter().find(|output| ranklens_read::is_input(inputs, output)) {
        Some(output) => bail!("{} is an input; choose another name to write", output.display()),
        None => Ok(()),
    }
}

fn is_usable(facts: &Facts) -> bool {
    let says_something = |process: &Process| {
        process.pid.is_some() || process.tracks.iter().any(|track| !track.gaps.tail || !track.calls.is_empty())
    };
    facts.symptoms.iter().any(|symptom| !matches!(symptom.sign, Sign::Launched(_)))
        || facts.processes.iter().any(says_something)
}

/// The progress of reading.
pub(crate) struct Bar(ProgressBar);

impl Bar {
    pub(crate) fn new(console: &Console) -> Self {
        Self(console.progress("Reading", "{bytes}/{total_bytes}", 0))
    }
}

impl ranklens_read::Meter for Bar {
    fn expect(&self, bytes: u64) {
        self.0.set_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}
