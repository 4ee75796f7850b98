//! The result of a probe: on the screen, and as the files of its folder.

use std::collections::HashMap;
use std::path::Path;

use ranklens_diagnose::startup::{Sample, SizeSummary, phase};
use ranklens_model::units::{counted, format_seconds};
use ranklens_probe::{Execution, Failure, Overlap, Probe};

use crate::csv::{self, optional};
use crate::file::{self, WriteError};
use crate::startup::{write_samples, write_summary};
use crate::text::{labelled, paragraph, printable, shortened, table};

/// How many failed runs fit on the screen.
const MOST_SHOWN: usize = 3;

const DRILL_HEADER: [&str; 6] = ["drill", "as it should", "exit status", "wall time", "signature seen", "diagnosis"];

fn time(milliseconds: f64) -> String {
    format_seconds(milliseconds / 1e3)
}

/// The result, on one screen unless `verbose`.
pub fn text(probe: &Probe, folder: &Path, verbose: bool) -> String {
    let mut out = paragraph("", &headline(probe)) + "\n";
    if !probe.startup.summary.is_empty() {
        let (header, rows) = timings(probe);
        out += &(table(&header, rows) + "\n");
    }
    out += &(table(&DRILL_HEADER, probe.failures.iter().map(drill)) + "\n");
    out.extend(probe.overlap.iter().map(|overlap| labelled("Overlap", &hidden(overlap))));
    let failed: Vec<String> = failures(probe).iter().map(|sentence| labelled("Failed", sentence)).collect();
    out += &shortened(&failed, MOST_SHOWN, verbose, "failure");
    out + &labelled("Files", &format!("{} has summary.md, the tables, and every log under raw.", folder.display()))
}

fn headline(probe: &Probe) -> String {
    let passed = probe.runs.iter().filter(|run| run.failure.is_none()).count();
    let library = probe.library.as_ref().map(|library| format!(", with {library}")).unwrap_or_default();
    let runs = counted(probe.runs.len(), "start-up");
    format!("{passed} of {runs} passed{library}. The drills ran on the {} back end.", probe.backend)
}

fn timings(probe: &Probe) -> (Vec<&str>, Vec<Vec<String>>) {
    let names = probe.startup.phase_names();
    let row = |size: &SizeSummary| {
        let variation = size.total_cv_percent.map_or("-".to_owned(), |percent| format!("{percent:.1}%"));
        let totals = [
            size.world_size.to_string(),
            size.cycles.to_string(),
            time(size.median_total_ms),
            time(size.p95_total_ms),
            variation,
        ];
        totals
            .into_iter()
            .chain(names.iter().map(|name| phase(&size.phases, name).map_or("-".to_owned(), time)))
            .collect()
    };
    (
        [&["ranks", "cycles", "median", "p95", "cv"], &names[..]].concat(),
        probe.startup.summary.iter().map(row).collect(),
    )
}

fn drill(failure: &Failure) -> Vec<String> {
    let answer = |answer: Option<bool>, otherwise: &str| {
        answer.map_or(otherwise, |yes| if yes { "yes" } else { "no" }).to_owned()
    };
    let of_run = |cell: fn(&Execution) -> String| failure.execution.as_ref().map_or("-".to_owned(), cell);
    vec![
        failure.case.to_owned(),
        answer(failure.observed, "does not apply"),
        of_run(|run| run.exit_status.to_string()),
        of_run(|run| time(run.wall_ms)),
        answer(failure.signature_seen, "-"),
        failure.diagnosis.unwrap_or("-").to_owned(),
    ]
}

fn hidden(overlap: &Overlap) -> String {
    let (Some(blocking), Some(nonblocking), Some(percent)) =
        (overlap.blocking_ms, overlap.nonblocking_ms, overlap.hidden_percent)
    else {
        return "How much non-blocking mode hides could not be measured.".to_owned();
    };
    let share = if percent > 0.0 { format!("{percent:.0}%") } else { "none".to_owned() };
    format!(
        "Non-blocking mode hides {share} of the start-up of {} behind {} of other work: a rank is blocked for {} with it, and {} without.",
        counted(overlap.world_size as usize, "rank"),
        time(overlap.set_up_ms),
        time(nonblocking),
        time(blocking)
    )
}

/// A sentence for each thing that went wrong.
fn failures(probe: &Probe) -> Vec<String> {
    let runs = probe.runs.iter().filter_map(|run| {
        let what = format!("Cycle {} of {}", run.cycle, counted(run.world_size as usize, "rank"));
        Some((what, run.failure.as_deref()?, &run.execution))
    });
    let drills = probe.failures.iter().filter(|failure| failure.observed == Some(false));
    let drills = drills.filter_map(|failure| {
        Some((format!("Drill {}", failure.case), "it did not fail as it should", failure.execution.as_ref()?))
    });
    let overlap = probe
        .overlap
        .iter()
        .filter_map(|overlap| Some(("Overlap".to_owned(), overlap.failure.as_deref()?, overlap.runs.last()?)));
    runs.chain(drills)
        .chain(overlap)
        .map(|(what, why, execution)| format!("{what}: {why}. See {}.", execution.log))
        .collect()
}

/// Writes the two tables of timings, `failure_matrix.csv`, `manifest.txt` and `summary.md`.
pub fn write_files(folder: &Path, probe: &Probe) -> Result<(), WriteError> {
    let runs: HashMap<&str, _> =
        probe.runs.iter().zip(1..).map(|(run, order)| (run.execution.log.as_str(), (order, run))).collect();
    let of_run = |sample: &Sample| {
        let run = runs.get(&*sample.evidence.file);
        vec![optional(run.map(|(order, _)| order)), optional(run.map(|(_, run)| run.execution.wall_ms))]
    };
    write_samples(folder, &probe.startup, &["run", "wall_ms"], of_run)?;
    write_summary(folder, &probe.startup)?;
    write_failure_matrix(&folder.join("failure_matrix.csv"), probe)?;
    file::write_bytes(&folder.join("manifest.txt"), manifest(probe))?;
    file::write_bytes(&folder.join("summary.md"), markdown(probe))
}

fn write_failure_matrix(path: &Path, probe: &Probe) -> Result<(), WriteError> {
    let header = [
        "case",
        "observed",
        "exit_status",
        "timed_out",
        "wall_ms",
        "expected_signature",
        "signature_seen",
        "diagnosis",
        "log",
    ];
    let row = |failure: &Failure| {
        let run = failure.execution.as_ref();
        [
            failure.case.to_owned(),
            optional(failure.observed),
            optional(run.map(|run| run.exit_status)),
            optional(run.map(|run| run.timed_out)),
            optional(run.map(|run| run.wall_ms)),
            failure.expected_signatures.join(" | "),
            optional(failure.signature_seen),
            optional(failure.diagnosis),
            optional(run.map(|run| &run.log)),
        ]
    };
    csv::write(path, &header, probe.failures.iter().map(row))
}

fn manifest(probe: &Probe) -> String {
    let mut lines = vec![
        format!("run_id: {}", probe.run_id),
        format!("utc_time: {}", probe.started),
        format!("host: {}", probe.host),
        format!("ranklens: {}", env!("CARGO_PKG_VERSION")),
        format!("backend: {}", probe.backend),
        format!("library: {}", probe.library.as_deref().unwrap_or("unknown")),
        format!("cleared: {}", probe.cleared_variables.join(" ")),
        format!("set: {}", shell_words(&probe.variables)),
    ];
    let runs = probe.runs.iter().map(|run| &run.execution);
    let drills = probe.failures.iter().filter_map(|failure| failure.execution.as_ref());
    for execution in runs.chain(drills).chain(probe.overlap.iter().flat_map(|overlap| &overlap.runs)) {
        let Execution { command, exit_status, wall_ms, log, .. } = execution;
        lines.push(format!(
            "command: {}  # exit status {exit_status}, {}, {log}",
            shell_words(command),
            time(*wall_ms)
        ));
    }
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

/// Quotes words so that a shell reads them back as they are.
fn shell_words(words: &[String]) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "-_./=:,+".contains(letter))
    };
    let quote =
        |word: &String| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

fn markdown(probe: &Probe) -> String {
    let escape = |text: &str| {
        let letters = printable(text);
        letters
            .chars()
            .flat_map(|letter| "\\`*[]<>|&".contains(letter).then_some('\\').into_iter().chain([letter]))
            .collect::<String>()
    };
    let grid = |header: &[&str], rows: Vec<Vec<String>>| {
        let line = |cells: Vec<String>| {
            format!("| {} |\n", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
        };
        let top = line(header.iter().map(|&cell| cell.to_owned()).collect()) + &"|---".repeat(header.len()) + "|\n";
        top + &rows.into_iter().map(line).collect::<String>()
    };
    let (header, rows) = timings(probe);
    let mut out = format!("# Start-up probe {}\n\n", probe.run_id);
    out += &escape(&format!("On {}, at {}. {}", probe.host, probe.started, headline(probe)));
    out += &format!("\n\n## Start-up\n\nPhases are medians over all ranks and cycles.\n\n{}", grid(&header, rows));
    out += &format!("\n## Drills\n\n{}", grid(&DRILL_HEADER, probe.failures.iter().map(drill).collect()));
    out.extend(probe.overlap.iter().map(|overlap| format!("\n## Non-blocking mode\n\n{}\n", hidden(overlap))));
    let failed: String = failures(probe).iter().map(|sentence| format!("- {}\n", escape(sentence))).collect();
    if failed.is_empty() { out } else { format!("{out}\n## Failures\n\n{failed}") }
}
