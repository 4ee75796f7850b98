//! `ranklens run`, and the process that it starts to copy the job's output.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use ranklens_api::{Input, ProfileOptions};
use ranklens_capture::{Diagnoser, Limits, Settings, Verdict};
use ranklens_model::units::parse_seconds;
use ranklens_render::text::printable;
use serde_json::Value;

use crate::console::{self, Console};
use crate::outcome::Outcome;

/// Run a job, and name the rank that the others wait for while it still hangs
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: that of the job; 124 if --on-hang stop ended it; 126 or 127 if it cannot be started.

Examples:
  ranklens run -- torchrun --nproc-per-node 8 train.py
  srun ranklens run --dir evidence/$SLURM_JOB_ID --on-hang stop -- python train.py
  ranklens run --hang-after 3m --on-event ./page-me.sh -- python train.py"
)]
pub(crate) struct Args {
    /// Where the evidence goes. Copies that share it see one job [default: a new folder in ranklens-evidence]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// How long a rank that others wait for may do no work before that is a hang
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = parse_time)]
    hang_after: Duration,
    /// What to do about a hang
    #[arg(long, value_name = "ACTION", default_value = "report")]
    on_hang: OnHang,
    /// How long a hang may last before --on-hang stop ends the job
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_time)]
    grace: Duration,
    /// A shell command that is given each event, as JSON on its standard input
    #[arg(long, value_name = "COMMAND")]
    on_event: Option<String>,
    /// The job, such as `torchrun ... train.py`
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OnHang {
    /// Say so, and let the job go on
    Report,
    /// Say so, and end the job after --grace
    Stop,
}

fn parse_time(text: &str) -> anyhow::Result<Duration> {
    let seconds = text.parse().or_else(|_| parse_seconds(text)).ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .context("expected a time such as 45s, 2m or 1h")
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        ensure!(
            !console.json,
            "standard output belongs to the job; read the events from DIR/events.jsonl or --on-event"
        );
        ensure!(!self.hang_after.is_zero(), "--hang-after must be more than 0");
        let mut command = self.command.into_iter();
        let settings = Settings {
            program: command.next().context("give the job's command after --")?,
            arguments: command.collect(),
            folder: self.dir.unwrap_or_else(ranklens_capture::default_folder),
            limits: Limits {
                hang_after: self.hang_after,
                stop_after: (self.on_hang == OnHang::Stop).then_some(self.grace),
            },
            on_event: self.on_event,
            // This path still leads to the program when an upgrade has replaced its file.
            relay: ["/proc/self/exe", "run-relay"].map(OsString::from).into(),
        };
        match ranklens_capture::run(settings, Arc::new(Library { verbose: console.verbose })) {
            Ok(ending) => ending.exit(),
            Err(error) => {
                let status = error.status();
                console::complain(&mut io::stderr(), &error.into());
                std::process::exit(status)
            }
        }
    }
}

/// The verdicts of `diagnose DIR` and the page of `report DIR`.
struct Library {
    verbose: bool,
}

impl Diagnoser for Library {
    fn diagnose(&self, folder: &Path) -> Option<Verdict> {
        let diagnosis = ranklens_api::diagnose(&Input::new([folder]), &()).ok()?;
        let mut json = serde_json::json!({"schema": 1});
        json.as_object_mut()?.append(serde_json::to_value(&diagnosis).ok()?.as_object_mut()?);
        let findings = list(&json["findings"]);
        let ranks = findings.iter().flat_map(|finding| list(&finding["ranks"]));
        let mut ranks: Vec<u32> = ranks.filter_map(|rank| rank.as_u64()?.try_into().ok()).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let mut parties = findings.iter().flat_map(|finding| list(&finding["parties"]));
        let is_first =
            |party: &&Value| ranks.first().is_some_and(|rank| list(&party["ranks"]).contains(&Value::from(*rank)));
        let site =
            parties.find(is_first).and_then(|party| party["site"].as_str()).map(|site| printable(site).to_string());
        let cannot_match = findings.iter().any(|finding| {
            let kind = finding["kind"].as_str().unwrap_or_default();
            let is_conflict = kind.ends_with("_mismatch") || ["skipped_collective", "deadlock_cycle"].contains(&kind);
            is_conflict && finding["confidence"] != "possible"
        });
        let (text, is_fault) = (ranklens_render::diagnosis::text(&diagnosis, self.verbose), !findings.is_empty());
        Some(Verdict { json, text, is_fault, ranks, site, cannot_match })
    }

    fn report(&self, folder: &Path, page: &Path) -> Result<(), String> {
        let write = || -> anyhow::Result<String> {
            let incident =
                ranklens_api::report(&Input::new([folder]), &ProfileOptions::default(), &Default::default(), &())?;
            super::report::write_page(&incident, &[folder.to_owned()], page)
        };
        write().map(drop).map_err(|error| printable(&format!("{error:#}")).to_string())
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[derive(clap::Args)]
pub(crate) struct Relay {
    log: PathBuf,
}

impl Relay {
    pub(crate) fn run(self) -> anyhow::Result<Outcome> {
        ranklens_capture::relay(&self.log).context("cannot copy the job's output")?;
        Ok(Outcome::Fine)
    }
}
