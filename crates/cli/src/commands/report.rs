//! `ranklens report`.

use std::path::PathBuf;

use anyhow::ensure;
use ranklens_diagnose::Status;
use ranklens_diagnose::startup::Startup;
use ranklens_profile::ProfileError;
use ranklens_render::report::Report;
use ranklens_render::text::paragraph;
use ranklens_render::timeline;
use serde::Serialize;

use super::profile::JobFlags;
use crate::Outcome;
use crate::console::Console;
use crate::load::{self, Input};

/// Write one self-contained HTML page with the verdict, the start-up and the profile of a job
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens report slurm-4211.out dumps/ -o report.html
  ranklens report traces/ --tp 8 --pp 4 -o report.html --perfetto timeline.json")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// Also write all ranks on one timeline, for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    perfetto: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Serialize)]
struct Written {
    report: String,
    perfetto: Option<String>,
    status: Option<Status>,
    summary: String,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        self.check_outputs()?;
        let (loaded, profiled) = self.input.load_apart(console, &self.job.options())?;
        let diagnosis = loaded.as_ref().and_then(|loaded| ranklens_diagnose::diagnose(loaded.iter(), loaded.attempts));
        let attempt = diagnosis.as_ref().map(|diagnosis| diagnosis.attempt);
        let diagnosed = loaded
            .iter()
            .flat_map(|loaded| loaded.iter())
            .find(|(number, _)| Some(*number) == attempt)
            .map(|(_, job)| job);
        let profile = match profiled.as_ref().map(|job| ranklens_profile::analyse(job, &self.job.settings())) {
            Some(Err(error @ ProfileError::NoRank)) if diagnosis.is_some() => {
                console.warn(&error.to_string());
                None
            }
            outcome => outcome.transpose()?,
        };
        let shown = |path: &PathBuf| path.display().to_string();
        let report = Report {
            inputs: &self.input.paths.iter().map(shown).collect::<Vec<_>>(),
            diagnosis: diagnosis.as_ref().zip(diagnosed),
            startup: &Startup::new(diagnosed),
            profile: profile.as_ref(),
        };
        report.write(&self.output)?;
        let status = diagnosis.as_ref().map(|diagnosis| diagnosis.status);
        let mut perfetto = None;
        if let Some(path) = &self.perfetto {
            // The timeline is of whatever the verdict is about, as long as that has times.
            let failed = diagnosed.filter(|job| status == Some(Status::Fault) && timeline::is_timed(job) == Some(true));
            let (job, profile) = match (failed, &profiled) {
                (None, Some(job)) => (Some(job), profile.as_ref()),
                _ => (diagnosed, None),
            };
            match job.and_then(|job| Some((job, timeline::is_timed(job)?))) {
                Some((job, is_timed)) => {
                    timeline::write(job, profile, path)?;
                    perfetto = Some(shown(path));
                    if !is_timed {
                        console.warn("the calls have no times, so the timeline shows only their order");
                    }
                }
                None => console.warn(&format!("{} is not written, as the input records no calls", path.display())),
            }
        }
        let written = Written { report: shown(&self.output), perfetto, status, summary: report.headline() };
        console.result(&written, || {
            let files: Vec<&str> = [&written.report].into_iter().chain(&written.perfetto).map(String::as_str).collect();
            paragraph("", &written.summary) + &paragraph("", &format!("Wrote {}.", files.join(" and ")))
        })?;
        Ok(Outcome::Fine)
    }

    fn check_outputs(&self) -> anyhow::Result<()> {
        ensure!(
            self.perfetto.as_ref() != Some(&self.output),
            "-o and --perfetto name the same file; give each its own"
        );
        load::keep_inputs(&self.input.paths, [&self.output].into_iter().chain(&self.perfetto))
    }
}
