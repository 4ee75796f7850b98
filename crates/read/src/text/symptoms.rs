//! The messages of one file, kept within bounds: a healthy job can print thousands of warnings.

use std::mem::{Discriminant, discriminant};

use ranklens_model::{Evidence, Sequel, Sign, Speaker, Symptom};
use rustc_hash::FxHashMap;

/// How many messages of one kind and speaker are kept: the first half of them, and the latest half.
const KEPT_PER_KIND: usize = 16;

/// A message that stands alone so far.
pub(crate) fn symptom(sign: Sign, speaker: Speaker, evidence: Evidence) -> Symptom {
    Symptom { sign, speaker, evidence, repeats: 1, sequel: Sequel::Nothing, traceback: None, process: None }
}

/// A message with its place in the order of arrival.
type Numbered = (u64, Symptom);

#[derive(Default)]
pub(crate) struct Symptoms {
    kinds: FxHashMap<(Speaker, Discriminant<Sign>), Vec<Numbered>>,
    pushed: u64,
}

impl Symptoms {
    pub(crate) fn push(&mut self, symptom: Symptom) {
        let kept = self.kinds.entry((symptom.speaker.clone(), discriminant(&symptom.sign))).or_default();
        // Only its count matters of a routine warning. Messages that name no speaker may be those of a whole job.
        let most = match symptom.sign {
            Sign::Routine => 2,
            _ if symptom.speaker == Speaker::default() => KEPT_PER_KIND * 256,
            _ => KEPT_PER_KIND,
        };
        if kept.len() >= most {
            let (_, dropped) = kept.remove(most - most.min(KEPT_PER_KIND) / 2);
            kept[0].1.repeats = kept[0].1.repeats.saturating_add(dropped.repeats);
        }
        kept.push((self.pushed, symptom));
        self.pushed += 1;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pushed == 0
    }

    /// The messages in the order in which they came.
    pub(crate) fn into_vec(self) -> Vec<Symptom> {
        let mut all: Vec<Numbered> = self.kinds.into_values().flatten().collect();
        all.sort_unstable_by_key(|(order, _)| *order);
        all.into_iter().map(|(_, symptom)| symptom).collect()
    }
}
