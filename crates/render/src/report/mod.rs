//! One self-contained HTML page for an incident: no script, and nothing that is fetched.
//!
//! Each section is plain data, made by a module here and laid out by a template, which escapes all text. Every section
//! folds or cuts what it shows, so the page stays small and readable at any number of ranks.

mod bars;
mod chains;
mod grid;
mod map;
mod stacks;
mod startup;
mod time;

use std::collections::BTreeSet;
use std::path::Path;

use crate::diagnosis::{Diagnosis, Finding, Status};
use askama::Template;
use ranklens_diagnose::startup::Startup;
use ranklens_model::units::counted;
use ranklens_model::{Job, Rank};
use ranklens_profile::Profile;

use self::chains::Chain;
use self::grid::Grids;
use self::map::Map;
use self::stacks::Stacks;
use crate::diagnosis::Moment;
use crate::file::{self, WriteError};
use crate::profile;
use crate::text::printable;

/// The most findings, events and notes on a page.
const MOST_ITEMS: usize = 24;
/// How many records of a finding are shown before the rest are unfolded.
const OPEN_EVIDENCE: usize = 3;
/// The most characters of any one text.
const LONGEST_TEXT: usize = 2000;

/// What a report is made from.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    /// The paths that were read, as the user gave them.
    pub inputs: &'a [String],
    /// The verdict, with the attempt that it is about.
    pub diagnosis: Option<(&'a Diagnosis, &'a Job)>,
    /// That attempt's start-up.
    pub startup: &'a Startup,
    /// Where the time goes.
    pub profile: Option<&'a Profile>,
}

impl Report<'_> {
    /// Writes the page, whole or not at all.
    pub fn write(self, path: &Path) -> Result<(), WriteError> {
        let page = Page::new(self);
        file::write(path, |out| page.write_into(out))
    }

    /// The sentence that the page opens with.
    pub fn headline(self) -> String {
        match (self.diagnosis, self.profile) {
            (Some((diagnosis, _)), _) if diagnosis.status == Status::Fault => diagnosis.summary.clone(),
            (_, Some(profile)) if self.is_slow() => profile::causes::headline(profile),
            (Some((diagnosis, _)), _) => self.startup_delay().unwrap_or_else(|| diagnosis.summary.clone()),
            (None, Some(profile)) if profile::sentences::communicates(profile) => profile::causes::headline(profile),
            (None, _) => "The profile shows no communication.".to_owned(),
        }
    }

    fn is_slow(self) -> bool {
        self.profile.is_some_and(|profile| !profile.causes.is_empty() || !profile.stragglers.is_empty())
    }

    fn startup_delay(self) -> Option<String> {
        startup::long_delay(self.startup).map(startup::delay_sentence)
    }

    /// What the verdict has to say beside its headline and findings.
    fn remarks(self) -> Vec<String> {
        let slow = self.profile.filter(|_| self.is_slow());
        let of_profile = slow.into_iter().flat_map(|profile| {
            [profile::causes::headline(profile)].into_iter().chain(profile::causes::details(profile, false))
        });
        let summary = self.diagnosis.map(|(diagnosis, _)| diagnosis.summary.clone());
        let headline = self.headline();
        of_profile.chain(self.startup_delay()).chain(summary).filter(|remark| *remark != headline).collect()
    }

    fn grids(self) -> Option<Grids> {
        // Each finding's first record comes before any second one, so that every culprit gets a grid.
        let records = self
            .findings()
            .iter()
            .take(MOST_ITEMS)
            .flat_map(|finding| finding.evidence.iter().take(OPEN_EVIDENCE).enumerate());
        let mut cited = Vec::from_iter(records);
        cited.sort_by_key(|(place, _)| *place);
        Grids::new(&grid::Verdict {
            job: self.diagnosis?.1,
            blamed: self.ranks_in_findings(|finding| &finding.ranks),
            waiting: self.ranks_in_findings(|finding| &finding.waiting),
            cited: cited.into_iter().map(|(_, record)| record).map(|citation| &citation.record).collect(),
        })
    }

    fn findings(&self) -> &[Finding] {
        self.diagnosis.map_or(&[], |(diagnosis, _)| &diagnosis.findings)
    }

    fn ranks_in_findings(&self, ranks: fn(&Finding) -> &[Rank]) -> BTreeSet<Rank> {
        self.findings().iter().flat_map(ranks).copied().collect()
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    /// The class that colours the verdict, and its word.
    status: (&'static str, &'static str),
    headline: String,
    facts: String,
    inputs: String,
    findings: &'a [Finding],
    more_findings: usize,
    remarks: Vec<String>,
    next_steps: &'a [String],
    map: Option<Map>,
    chains: Vec<Chain<'a>>,
    /// The incident's events, each with whether it is about culprits alone.
    timeline: Vec<(&'a Moment, bool)>,
    later_events: usize,
    stacks: Option<Stacks<'a>>,
    grids: Option<Grids>,
    startup: Option<startup::Section>,
    time: Option<time::Section>,
    notes: Vec<String>,
}

impl<'a> Page<'a> {
    fn new(report: Report<'a>) -> Self {
        let findings = report.diagnosis.map_or(&[][..], |(diagnosis, _)| &diagnosis.findings);
        let (findings, rest) = findings.split_at(findings.len().min(MOST_ITEMS));
        let blamed = report.ranks_in_findings(|finding| &finding.ranks);
        // A job that is fine has no incident, and one event makes no time line.
        let incident =
            report.diagnosis.map(|(diagnosis, _)| diagnosis).filter(|diagnosis| diagnosis.status != Status::Ok);
        let events =
            incident.map(|diagnosis| &diagnosis.timeline[..]).filter(|events| events.len() > 1).unwrap_or_default();
        let has_culprit =
            |event: &Moment| !event.ranks.is_empty() && event.ranks.iter().all(|rank| blamed.contains(rank));
        Self {
            timeline: events.iter().take(MOST_ITEMS).map(|event| (event, has_culprit(event))).collect(),
            later_events: events.len().saturating_sub(MOST_ITEMS),
            stacks: incident.and_then(|diagnosis| Stacks::new(&diagnosis.stacks, &blamed)),
            status: status(report),
            headline: report.headline(),
            facts: facts(report),
            inputs: report.inputs.join(", "),
            findings,
            more_findings: rest.len(),
            remarks: report.remarks(),
            next_steps: report.diagnosis.map_or(&[], |(diagnosis, _)| &diagnosis.next_steps),
            map: Map::new(report),
            chains: findings.iter().filter_map(Chain::new).collect(),
            grids: report.grids(),
            startup: startup::Section::new(report.startup),
            time: report.profile.map(time::Section::new),
            notes: notes(report),
        }
    }
}

fn status(report: Report<'_>) -> (&'static str, &'static str) {
    match report.diagnosis.map(|(diagnosis, _)| diagnosis.status) {
        Some(Status::Fault) => ("bad", "Fault"),
        _ if report.is_slow() => ("slow", "Slow"),
        _ if report.startup_delay().is_some() => ("slow", "Slow start-up"),
        Some(Status::Inconclusive) => ("unsure", "Inconclusive"),
        Some(Status::Ok) => ("good", "No fault"),
        None => ("unsure", "Profile"),
    }
}

/// Such as `8 ranks on 2 hosts, attempt 2 of 3`.
fn facts(report: Report<'_>) -> String {
    let logged = report.diagnosis.into_iter().flat_map(|(_, job)| &job.processes).map(|process| &process.host);
    let profiled = report.profile.into_iter().flat_map(|profile| &profile.ranks).map(|own| &own.host);
    let hosts = logged.chain(profiled).flatten().collect::<BTreeSet<_>>().len();
    let attempt = report.diagnosis.filter(|(diagnosis, _)| diagnosis.attempts > 1);
    let parts = [
        map::world_size(report).map(|size| counted(size as usize, "rank")),
        (hosts > 0).then(|| format!("records from {}", counted(hosts, "host"))),
        attempt.map(|(diagnosis, _)| format!("attempt {} of {}", diagnosis.attempt, diagnosis.attempts)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn notes(report: Report<'_>) -> Vec<String> {
    let diagnosed = report.diagnosis.into_iter().flat_map(|(diagnosis, _)| &diagnosis.notes);
    let mut seen = BTreeSet::new();
    let all = diagnosed.chain(report.profile.into_iter().flat_map(|profile| &profile.notes));
    let mut notes: Vec<String> = all.filter(|note| seen.insert(*note)).cloned().collect();
    if notes.len() > MOST_ITEMS + 1 {
        let rest = counted(notes.drain(MOST_ITEMS..).len(), "more note");
        notes.push(format!("And {rest}, which `diagnose` and `profile` show with --verbose."));
    }
    notes
}

/// Text from a file, without control characters and cut to a sane length. The template escapes the rest.
fn plain(text: impl ToString) -> String {
    let mut text = printable(&text.to_string());
    if let Some((end, _)) = text.char_indices().nth(LONGEST_TEXT) {
        text.replace_range(end.., "...");
    }
    text
}

/// Splits a sentence at its backticks. Each piece comes with whether it is code.
fn pieces(text: &str) -> Vec<(bool, String)> {
    let text = plain(text);
    if !text.matches('`').count().is_multiple_of(2) {
        return vec![(false, text)];
    }
    text.split('`').enumerate().map(|(index, piece)| (index % 2 == 1, piece.to_owned())).collect()
}

/// A long headline's first clause and the rest, which is mostly an error's own words and is set smaller.
fn split_headline(headline: &str) -> (&str, &str) {
    /// So many characters fill five lines of a phone.
    const LONGEST_WHOLE: usize = 140;
    let end = [": ", ". "].into_iter().filter_map(|mark| headline.find(mark)).min();
    match end {
        Some(end) if headline.chars().count() > LONGEST_WHOLE => (&headline[..=end], &headline[end + 2..]),
        _ => (headline, ""),
    }
}
