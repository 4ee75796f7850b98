//! A diagnosis as text.

use super::result::{Citation, Diagnosis, Finding, Hypothesis, Status};
use crate::text::{self, labelled, paragraph, printable, short_table, shortened};

/// The most characters of a record that the short form quotes.
const LONGEST_QUOTE: usize = 180;

/// The diagnosis as text: one screen, or everything if `verbose`.
pub fn text(diagnosis: &Diagnosis, verbose: bool) -> String {
    let mut out = match diagnosis.status {
        Status::Fault => {
            // Several findings must share the screen.
            let rows = if diagnosis.findings.len() > 1 { 3 } else { 8 };
            let findings: Vec<String> =
                diagnosis.findings.iter().map(|found| finding(found, rows, verbose) + "\n").collect();
            shortened(&findings, 2, verbose, "finding").trim_end().to_owned() + "\n"
        }
        Status::Ok => paragraph("", &diagnosis.summary),
        Status::Inconclusive => paragraph("", &format!("Inconclusive. {}", diagnosis.summary)),
    };
    if diagnosis.status == Status::Inconclusive && !diagnosis.stacks.is_empty() {
        let rows = diagnosis
            .stacks
            .iter()
            .map(|group| vec![group.name.clone(), group.doing.clone(), group.site.clone().unwrap_or_default()]);
        out += &format!("\n{}", short_table(&[], rows.collect(), 6, verbose));
    }
    let tail = next_steps(&diagnosis.next_steps) + &text::notes(&diagnosis.notes, verbose);
    if diagnosis.status != Status::Fault && !tail.is_empty() {
        out.push('\n');
    }
    out += &tail;
    if verbose && diagnosis.timeline.len() > 1 {
        let rows = diagnosis
            .timeline
            .iter()
            .map(|moment| vec![moment.time.clone().unwrap_or_default(), moment.summary.clone()]);
        out += &format!("\nTime line\n{}", text::table(&[], rows));
    }
    out + &diagnosis.hypotheses.as_deref().map(hypotheses).unwrap_or_default()
}

fn hypotheses(all: &[Hypothesis]) -> String {
    let entry = |(number, one): (usize, &Hypothesis)| {
        let label = format!("[rule {}: {}, {}]", one.rule, one.kind.unwrap_or("no finding"), one.confidence.name());
        paragraph(&format!("  {number:<4}"), &format!("{} {label}", one.summary)) + &paragraph("      ", &one.reason)
    };
    if all.is_empty() {
        "\nNo rule proposed a hypothesis.\n".to_owned()
    } else {
        format!("\nHypotheses\n{}", String::from_iter((1..).zip(all).map(entry)))
    }
}

fn finding(finding: &Finding, most_rows: usize, verbose: bool) -> String {
    let label = format!("[{},\u{a0}{}]", finding.kind, finding.confidence.name());
    let mut out = paragraph("", &format!("{} {label}", finding.summary)).replace('\u{a0}', " ") + "\n";
    let rows = finding
        .parties
        .iter()
        .map(|party| vec![party.name.clone(), party.doing.clone(), party.site.clone().unwrap_or_default()]);
    if !finding.parties.is_empty() {
        out += &(short_table(&[], rows.collect(), most_rows, verbose) + "\n");
    }
    let shown = if verbose { finding.evidence.len() } else { finding.evidence.len().min(2) };
    for (index, evidence) in finding.evidence[..shown].iter().enumerate() {
        out += &format!("  {:10}{}\n", if index == 0 { "Evidence" } else { "" }, quote(evidence, verbose));
    }
    if shown < finding.evidence.len() {
        out += &format!("  {:10}and {} more with --verbose\n", "", finding.evidence.len() - shown);
    }
    out + &next_steps(&finding.next_steps)
}

fn quote(citation: &Citation, verbose: bool) -> String {
    let rank = citation.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
    let (place, mut text) = (printable(&format!("{}{rank}", citation.record)), printable(&citation.record.text));
    if let Some((end, _)) = text.char_indices().nth(LONGEST_QUOTE).filter(|_| !verbose) {
        text.replace_range(end.., "...");
    }
    if place.len() + text.len() > 96 {
        format!("{place}:\n{}", paragraph(&" ".repeat(14), &text).trim_end())
    } else {
        format!("{place}: {text}")
    }
}

fn next_steps(steps: &[String]) -> String {
    steps.iter().map(|step| labelled("Next", step)).collect()
}
