//! `ranklens report`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use ranklens_api::Incident;
use ranklens_render::diagnosis::Status;
use ranklens_render::report::Report;
use ranklens_render::text::paragraph;
use ranklens_render::timeline;
use serde::Serialize;

use super::profile::JobFlags;
use crate::console::Console;
use crate::load::{self, Bar, Input};
use crate::outcome::Outcome;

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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Written {
    report: String,
    perfetto: Option<String>,
    status: Option<Status>,
    summary: String,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        self.check_outputs()?;
        let (options, settings) = (self.job.options(), self.job.settings());
        let incident = ranklens_api::report(&self.input.settings(), &options, &settings, &Bar::new(console))?;
        incident.warnings.iter().for_each(|warning| console.warn(warning));
        let shown = |path: &PathBuf| path.display().to_string();
        let summary = write_page(&incident, &self.input.paths, &self.output)?;
        let mut perfetto = None;
        if let Some(path) = &self.perfetto {
            match incident.timeline().and_then(|(job, profile)| Some((job, profile, timeline::is_timed(job)?))) {
                Some((job, profile, is_timed)) => {
                    timeline::write(job, profile, path)?;
                    perfetto = Some(shown(path));
                    if !is_timed {
                        console.warn("the calls have no times, so the timeline shows only their order");
                    }
                }
                None => console.warn(&format!("{} is not written, as the input records no calls", path.display())),
            }
        }
        let written = Written { report: shown(&self.output), perfetto, status: incident.status(), summary };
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
        Ok(load::keep_inputs(&self.input.paths, [&self.output].into_iter().chain(&self.perfetto))?)
    }
}

/// Gives the page's headline.
pub(super) fn write_page(incident: &Incident, inputs: &[PathBuf], page: &Path) -> anyhow::Result<String> {
    let report = Report {
        inputs: &inputs.iter().map(|path| path.display().to_string()).collect::<Vec<_>>(),
        diagnosis: incident.diagnosis.as_ref().map(|(diagnosis, job)| (diagnosis, job)),
        startup: &incident.startup,
        profile: incident.profile.as_ref(),
    };
    report.write(page)?;
    Ok(report.headline())
}
