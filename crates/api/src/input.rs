//! From the user's paths to jobs, for every command that reads what a job left behind.

use std::path::PathBuf;

use ranklens_model::{Facts, Job, Source};
use ranklens_read::{Meter, ProfileOptions};

use crate::error::{Error, Wanted};
use crate::usable::is_usable;

/// Which job to read.
#[derive(Debug, Clone, Default)]
pub struct Input {
    /// Files, folders, archives, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    /// The number of ranks in the job, where the files may not show all of them.
    pub world_size: Option<u32>,
    /// Which run or restart to take, from 1.
    pub attempt: Option<usize>,
}

impl Input {
    /// Some paths, with nothing else said about them.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Reads everything, profiles included.
    pub fn load(&self, meter: &dyn Meter) -> Result<Attempts, Error> {
        let facts = ranklens_read::read(&self.paths, Some(&ProfileOptions::default()), meter)?;
        self.link(facts, Wanted::Anything)
    }

    /// Passes over the profiles, which are large and say nothing of a failure or a start-up.
    pub fn load_without_profiles(&self, meter: &dyn Meter) -> Result<Attempts, Error> {
        self.link(ranklens_read::read(&self.paths, None, meter)?, Wanted::Evidence)
    }

    /// The job that the profiles show, without the logs and dumps that may lie beside them.
    pub fn load_profiles(&self, options: &ProfileOptions, meter: &dyn Meter) -> Result<Job, Error> {
        let mut facts = ranklens_read::read(&self.paths, Some(options), meter)?;
        self.take_profiles(&mut facts).ok_or_else(|| self.nothing_found(Wanted::Profiles, facts.notes))
    }

    /// What [`Self::load_without_profiles`] and [`Self::load_profiles`] give, from one reading. There is at least one.
    pub(crate) fn load_apart(
        &self,
        options: &ProfileOptions,
        meter: &dyn Meter,
    ) -> Result<(Option<Attempts>, Option<Job>), Error> {
        let mut facts = ranklens_read::read(&self.paths, Some(options), meter)?;
        let profiled = self.take_profiles(&mut facts);
        match self.link(facts, Wanted::Anything) {
            Err(Error::NothingFound { .. }) if profiled.is_some() => Ok((None, profiled)),
            attempts => Ok((Some(attempts?), profiled)),
        }
    }

    /// Linking keeps only the latest run's profiles, so they make one job.
    fn take_profiles(&self, facts: &mut Facts) -> Option<Job> {
        let processes = facts.processes.extract_if(.., |process| process.track(Source::Trace).is_some()).collect();
        let profiles = Facts { processes, notes: facts.notes.clone(), ..Facts::default() };
        ranklens_link::link(profiles, self.world_size).pop()
    }

    pub(crate) fn link(&self, facts: Facts, wanted: Wanted) -> Result<Attempts, Error> {
        if !is_usable(&facts) {
            return Err(self.nothing_found(wanted, facts.notes));
        }
        let mut jobs: Vec<(usize, Job)> = (1..).zip(ranklens_link::link(facts, self.world_size)).collect();
        let total = jobs.len();
        jobs.retain(|(number, _)| self.attempt.is_none_or(|wanted| *number == wanted));
        if jobs.is_empty() {
            return Err(match self.attempt {
                Some(wanted) => Error::NoSuchAttempt { wanted, attempts: total },
                None => self.nothing_found(wanted, Vec::new()),
            });
        }
        Ok(Attempts { jobs, total })
    }

    pub(crate) fn nothing_found(&self, wanted: Wanted, notes: Vec<String>) -> Error {
        Error::NothingFound { wanted, paths: self.paths.clone(), notes }
    }
}

/// The attempts that the user asked for. There is at least one.
#[derive(Debug)]
pub struct Attempts {
    jobs: Vec<(usize, Job)>,
    total: usize,
}

impl Attempts {
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut Job)> {
        self.jobs.iter_mut().map(|(number, job)| (*number, job))
    }

    /// Each with its number, the earliest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, &Job)> {
        self.jobs.iter().map(|(number, job)| (*number, job))
    }

    /// How many the input holds, asked for or not.
    pub fn total(&self) -> usize {
        self.total
    }

    /// The latest attempt that recorded any call, with a note if there were others.
    pub fn last_with_calls(mut self) -> Job {
        let has_calls =
            |job: &Job| job.processes.iter().flat_map(|process| &process.tracks).any(|track| !track.calls.is_empty());
        let chosen = self.jobs.iter().rposition(|(_, job)| has_calls(job)).unwrap_or(0);
        let (number, mut job) = self.jobs.swap_remove(chosen);
        if self.total > 1 {
            job.notes.push(format!("This is attempt {number} of {}. Choose another with --attempt.", self.total));
        }
        job
    }

    /// The attempt with this number, if it was asked for.
    pub(crate) fn take(self, wanted: usize) -> Option<Job> {
        self.jobs.into_iter().find(|(number, _)| *number == wanted).map(|(_, job)| job)
    }
}

/// Refuses an output that would replace one of the inputs.
pub fn keep_inputs<'a>(inputs: &[PathBuf], outputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Error> {
    match outputs.into_iter().find(|output| ranklens_read::is_input(inputs, output)) {
        Some(output) => Err(Error::OutputIsInput(output.clone())),
        None => Ok(()),
    }
}
