//! What PyTorch, Gloo, launchers and the kernel write about a failing job.

mod launcher;
mod signs;
pub(crate) mod traceback;
mod watchdog;

use std::sync::Arc;

use ranklens_model::{Evidence, Sign, Speaker, Symptom, Traceback};
use rustc_hash::FxHashMap;

use self::traceback::OpenTraceback;
use crate::text::prefix;
use crate::text::symptoms::{Symptoms, symptom};
use crate::{file_name, nccl};

/// PyTorch quotes NCCL's last warning on the line after this one.
const LAST_ERROR: &str = "Last error:";

/// Ray prints this in place of the like messages of other ranks.
const ABRIDGED: &str = "x across cluster]";

/// What Python's `argparse` prints as it ends a program.
const USAGE_ERRORS: [&str; 3] =
    ["error: unrecognized arguments: ", "error: the following arguments are required: ", "error: argument -"];

/// Words after which the next lines matter, whatever they say.
const LEADING_ON: [&str; 5] =
    [traceback::OPENING, traceback::FRAME, LAST_ERROR, "Exception ignored", "(first observed failure)"];

/// A line matters only if it holds one of these words, or closely follows one that [`leads_on`].
pub(crate) fn triggers() -> impl Iterator<Item = &'static str> {
    signs::triggers().chain(launcher::TRIGGERS).chain(LEADING_ON).chain(USAGE_ERRORS).chain([ABRIDGED])
}

pub(crate) fn leads_on(trigger: &[u8]) -> bool {
    LEADING_ON.iter().any(|word| word.as_bytes() == trigger)
}

/// What one speaker is in the middle of saying.
#[derive(Default)]
struct Voice {
    traceback: Option<OpenTraceback>,
    next_traceback_is_ignored: bool,
    /// The process whose tracebacks it prints, until its next report. `mp.spawn` does that as the last thing.
    relays_for: Option<Speaker>,
    quotes_warning: bool,
    failure_report: Speaker,
}

/// The messages of one file.
pub(crate) struct Messages {
    file: Arc<str>,
    voices: FxHashMap<Speaker, Voice>,
}

impl Messages {
    pub(crate) fn new(file: Arc<str>) -> Self {
        Self { file, voices: FxHashMap::default() }
    }

    pub(crate) fn take(&mut self, text: &str, line: u64, symptoms: &mut Symptoms) {
        let text = prefix::without_colours(text);
        let (outer, _) = prefix::split(&text);
        // The messages of several ranks can land on one line, and after any prefix.
        let is_tag =
            |at: &usize| text[at + 5..].trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with("]:");
        let mut cuts: Vec<usize> = text.match_indices("[rank").map(|(at, _)| at).filter(is_tag).collect();
        cuts.insert(0, 0);
        cuts.push(text.len());
        for part in cuts.windows(2).map(|ends| &text[ends[0]..ends[1]]) {
            let (own, body) = prefix::split(part);
            if !body.trim().is_empty() {
                self.take_message(Speaker { rank: own.rank, ..outer.clone() }, body.trim_end(), line, symptoms);
            }
        }
    }

    fn take_message(&mut self, speaker: Speaker, text: &str, line: u64, symptoms: &mut Symptoms) {
        let voice = self.voices.entry(speaker.clone()).or_default();
        let said = |sign, speaker| symptom(sign, speaker, Evidence::at_line(&self.file, line, text));
        if text.contains(ABRIDGED) {
            symptoms.push(said(Sign::Abridged, Speaker::default()));
        }
        if std::mem::replace(&mut voice.quotes_warning, text.ends_with(LAST_ERROR)) {
            let sign = nccl::warnings::classify(text);
            let is_known = sign != Sign::OtherWarning;
            symptoms.push(said(sign, speaker.clone()));
            // The quotation may be empty, and then this line is something else.
            if is_known {
                return;
            }
        }
        if let Some(column) = text.find(traceback::OPENING) {
            let is_ignored = std::mem::take(&mut voice.next_traceback_is_ignored);
            voice.traceback = (!is_ignored).then(|| OpenTraceback::new(column, voice.relays_for.is_some()));
            return;
        }
        voice.next_traceback_is_ignored = text.contains("Exception ignored");
        voice.traceback = voice.traceback.take().or_else(|| OpenTraceback::of_syntax_error(text));
        let traceback = match voice.traceback.as_mut().map(|open| open.take(text)) {
            // A traceback may have lost its last line, and torchrun's summary is indented like source text.
            Some(traceback::Line::Inside) if !text.contains("  : ") => return,
            Some(traceback::Line::Exception) => voice.traceback.take().map(|open| open.close(speaker.rank.is_some())),
            _ if USAGE_ERRORS.iter().any(|words| text.contains(words)) => {
                Some(Traceback { site: None, library_call: None, uncaught: false })
            }
            _ => None,
        };
        let speaker = voice.relays_for.clone().filter(|_| traceback.is_some()).unwrap_or(speaker);
        let reports = launcher::reports(text, &speaker, &mut voice.failure_report);
        if let Some((_, subject)) = reports.first() {
            voice.relays_for = text.contains(launcher::RELAY).then(|| subject.clone());
            return reports.into_iter().for_each(|(sign, subject)| symptoms.push(said(sign, subject)));
        }
        let is_failure = traceback.is_some() && !launcher::is_its_own_exception(text);
        let sign = signs::classify(text, traceback.is_some()).or(is_failure.then_some(Sign::Exception));
        if let Some(sign) = sign {
            symptoms.push(Symptom { traceback, ..said(sign, speaker) });
        }
    }

    /// Adds what only the whole file shows: whose it is, and whether an exception is the last thing in it.
    pub(crate) fn finish(self, lines: u64, symptoms: &mut [Symptom]) {
        let mut ranks = self.voices.keys().filter_map(|speaker| speaker.rank);
        let owner = file_name::log_rank(&self.file).filter(|owner| ranks.all(|rank| rank == *owner));
        for symptom in symptoms {
            if symptom.speaker == Speaker::default() && !launcher::is_report(&symptom.sign) {
                symptom.speaker.rank = owner;
            }
            if let Some(traceback) = &mut symptom.traceback {
                traceback.uncaught |= symptom.evidence.line >= Some(lines);
            }
        }
    }
}
