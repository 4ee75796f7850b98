//! A diagnosis as text.

use ranklens_diagnose::{Diagnosis, Finding, Status};
use ranklens_model::Evidence;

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
    let tail = next_steps(&diagnosis.next_steps) + &text::notes(&diagnosis.notes, verbose);
    if diagnosis.status != Status::Fault && !tail.is_empty() {
        out.push('\n');
    }
    out + &tail
}

fn finding(finding: &Finding, most_rows: usize, verbose: bool) -> String {
    let label = format!("[{},\u{a0}{}]", finding.kind.name(), finding.confidence.name());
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

fn quote(evidence: &Evidence, verbose: bool) -> String {
    let (place, mut text) = (printable(&evidence.to_string()), printable(&evidence.text));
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
