//! `ranklens diagnose`.

use std::collections::BTreeSet;

use ranklens_model::format_ranges;
use ranklens_render::diagnosis::{Confidence, Diagnosis, Status};
use ranklens_render::text::printable;

use crate::console::Console;
use crate::load::{Bar, Input};
use crate::outcome::Outcome;

/// Name the cause of a failed or hung job, and the ranks and hosts to blame
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 no fault, 1 a fault was found, 2 no usable input, 3 inconclusive.

Examples:
  ranklens diagnose slurm-4211.out dumps/
  ranklens diagnose logs.tar.gz --json
  sbatch --exclude=\"$(ranklens diagnose logs/ --print drain)\" train.sbatch")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// Print only this list, from the certain and likely findings
    #[arg(long, value_name = "LIST", conflicts_with = "json")]
    print: Option<List>,
    /// Also list every explanation that was weighed, and why it lost
    #[arg(long, conflicts_with = "print")]
    explain: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum List {
    /// The hosts whose hardware or network failed, for `sbatch --exclude`
    Drain,
    /// The hosts of the ranks to blame, whatever the cause
    Hosts,
    /// The ranks to blame
    Ranks,
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let diagnose = if self.explain { ranklens_api::explain } else { ranklens_api::diagnose };
        let diagnosis = diagnose(&self.input.settings(), &Bar::new(console))?;
        match self.print {
            Some(list) => console.print(&listed(&diagnosis, list))?,
            None => console.result(&diagnosis, || ranklens_render::diagnosis::text(&diagnosis, console.verbose))?,
        }
        Ok(outcome(diagnosis.status))
    }
}

pub(super) fn outcome(status: Status) -> Outcome {
    match status {
        Status::Ok => Outcome::Fine,
        Status::Fault => Outcome::Fault,
        Status::Inconclusive => Outcome::Inconclusive,
    }
}

fn joined(hosts: impl Iterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(hosts.map(|host| printable(host.as_ref()).to_string()).collect::<BTreeSet<_>>()).join(",")
}

/// One line, or nothing where the list is empty.
fn listed(diagnosis: &Diagnosis, list: List) -> String {
    let findings = diagnosis.findings.iter().filter(|finding| finding.confidence >= Confidence::Likely);
    let line = match list {
        List::Drain => joined(findings.flat_map(|finding| &finding.drain)),
        List::Hosts => joined(findings.flat_map(|finding| &finding.hosts)),
        List::Ranks => format_ranges(findings.flat_map(|finding| &finding.ranks).map(|rank| rank.0), usize::MAX),
    };
    if line.is_empty() { line } else { line + "\n" }
}
