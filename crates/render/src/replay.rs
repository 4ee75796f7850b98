//! The result of a replay, as text and as a table of operations.

use std::path::Path;

use ranklens_model::units::{counted, format_bytes, format_seconds};
use ranklens_model::{Collective, name_ranks};
use ranklens_replay::{Report, Timing};

use crate::csv::{self, optional};
use crate::file::WriteError;
use crate::text::{labelled, paragraph, shortened, table};

/// How many entries of a list fit on the screen.
const MOST_SHOWN: usize = 6;

/// The report, on one screen unless `verbose`.
pub fn text(report: &Report, verbose: bool) -> String {
    let mut out = paragraph("", &headline(report)) + "\n" + &table(&[], counts(report));
    let wrong = report.wrong_results.iter().map(|wrong| {
        let (elements, ranks) = (counted(wrong.elements as usize, "element"), name_ranks(wrong.ranks.iter().copied()));
        format!("Operation {} ({} on {}): {elements} on {ranks}.", wrong.operation, wrong.op, wrong.communicator)
    });
    let skips = report.skips.iter().map(|skip| {
        let more = if skip.operations > 1 { format!(" and {} more", skip.operations - 1) } else { String::new() };
        format!("{} #{}{more} on {}: {} ({}).", skip.op, skip.number, skip.communicator, skip.reason, skip.evidence)
    });
    out += &list("Wrong", wrong, verbose, "wrong result");
    out += &list("Skipped", skips, verbose, "skip");
    out += &list("Assumed", report.assumptions.iter().cloned(), true, "assumption");
    out + &list("Note", report.notes.iter().cloned(), verbose, "note")
}

fn headline(report: &Report) -> String {
    let job = format!("{} on {}", counted(report.ranks, "rank"), counted(report.communicators, "communicator"));
    let library = report.library.as_ref().map(|library| format!(" ({library})")).unwrap_or_default();
    let backend = format!("the {} back end{library}", report.backend);
    let scale = if report.scale == 1.0 { String::new() } else { format!(" at scale {}", report.scale) };
    match report.time_us {
        _ if report.dry_run => {
            let buffers = format_bytes(report.buffer_bytes);
            format!("Dry run: {job} would run on {backend}{scale}, with buffers of up to {buffers} per rank.")
        }
        Some(time) => format!("Replayed {job}{scale} in {}, on {backend}.", format_seconds(time / 1e6)),
        None => format!("The replay of {job}{scale} failed, on {backend}."),
    }
}

fn counts(report: &Report) -> Vec<Vec<String>> {
    let row = |name: &str, operations: usize, groups: usize| {
        let groups = if groups == 0 { String::new() } else { format!("({})", counted(groups, "group")) };
        vec![name.to_owned(), counted(operations, "operation"), groups]
    };
    let mut rows = match report.replayed.filter(|_| !report.dry_run) {
        Some(replayed) => vec![row("replayed", replayed, report.groups_replayed.unwrap_or(0))],
        None => vec![row("runnable", report.runnable, 0)],
    };
    rows.extend((report.faulty_included > 0).then(|| row("of them faulty", report.faulty_included, 0)));
    rows.push(row("skipped", report.skipped, report.groups_skipped));
    rows.extend(report.wrong.filter(|_| !report.dry_run).map(|wrong| row("wrong", wrong, 0)));
    rows
}

/// Sentences beside one label, after an empty line.
fn list(label: &str, sentences: impl Iterator<Item = String>, verbose: bool, noun: &str) -> String {
    let line = |(index, sentence): (usize, String)| match index {
        0 => "\n".to_owned() + &labelled(label, &sentence),
        _ => labelled("", &sentence),
    };
    shortened(&sentences.enumerate().map(line).collect::<Vec<_>>(), MOST_SHOWN, verbose, noun)
}

/// Writes a row for each operation.
pub fn write_timings<'a>(path: &Path, timings: impl Iterator<Item = Timing<'a>>) -> Result<(), WriteError> {
    const HEADER: [&str; 15] = [
        "operation",
        "group",
        "communicator",
        "ranks",
        "op",
        "count",
        "dtype",
        "reduction",
        "root",
        "bytes",
        "time_us",
        "max_time_us",
        "algbw_gbs",
        "busbw_gbs",
        "wrong",
    ];
    let row = |timing: Timing<'_>| {
        let (arguments, bandwidths) = (timing.arguments, timing.bandwidths());
        let has = |fact: fn(Collective) -> bool| arguments.op.collective().is_some_and(fact);
        let figure = |value: Option<f64>| optional(value.map(|value| format!("{value:.4}")));
        [
            timing.operation.to_string(),
            optional(timing.group),
            timing.communicator.to_owned(),
            timing.ranks.to_string(),
            arguments.op.to_string(),
            arguments.count.to_string(),
            arguments.dtype.to_string(),
            optional(has(Collective::reduces).then_some(arguments.reduction)),
            optional(has(Collective::has_root).then_some(arguments.root)),
            timing.bytes.to_string(),
            figure(timing.seconds.map(|(least, _)| least * 1e6)),
            figure(timing.seconds.map(|(_, most)| most * 1e6)),
            figure(bandwidths.map(|(algbw, _)| algbw)),
            figure(bandwidths.map(|(_, busbw)| busbw)),
            optional(timing.wrong),
        ]
    };
    csv::write(path, &HEADER, timings.map(row))
}
