//! When to look and when to speak. It reads no file and no clock, and leaves to an [`VerdictSource`] who is to blame.

use std::collections::VecDeque;

use super::events::{Event, Kind};
use super::messages::{Announced, Condition, Record, Stall};
use super::survey::Survey;
use super::{slow, wording};
use crate::policy::{DELAY_S, LONG_STALL_S, Limits, SPEAK_AFTER_S, SPEAK_AT_START_AFTER_S, STALL_S, UNUSUAL};
use crate::verdict::Verdict;

/// How many gaps between calls say what is usual. A checkpoint now and then is pushed out by the short ones in between.
const REMEMBERED_GAPS: usize = 16;
/// Calls in this many ticks show that the job runs again. Fewer may be error handlers on their way out.
const TICKS_TO_RESUME: u64 = 3;

/// Gives verdicts on the evidence in the folder, in its own time.
pub(super) trait VerdictSource {
    /// Starts a diagnosis, in place of any that is under way. The job's output may be large, so it is read on request.
    fn ask(&mut self, with_output: bool);
    fn answer(&mut self) -> Option<Verdict>;
}

/// The stillness at which a stall begins.
pub(super) fn stall_after_s(record: &Record, limits: Limits) -> f64 {
    (UNUSUAL * record.usual_s).min(limits.hang_after.as_secs_f64()).max(STALL_S)
}

pub(super) struct Judge {
    limits: Limits,
    gaps: VecDeque<f64>,
    gap_s: f64,
    case: Option<Case>,
}

/// The open stall.
struct Case {
    opening: Survey,
    /// When the job was last seen to move.
    moved_at: f64,
    longest_s: f64,
    /// The job as it was when the verdict that is under way was asked for, and that time.
    question: Option<(Survey, f64)>,
    answer: Option<(Survey, Verdict)>,
    questions: u32,
    ask_at: f64,
    hung_at: Option<f64>,
}

impl Judge {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, gaps: VecDeque::new(), gap_s: 0.0, case: None }
    }

    pub(super) fn step(
        &mut self,
        now: f64,
        survey: &Survey,
        record: &mut Record,
        verdicts: &mut dyn VerdictSource,
    ) -> Vec<Event> {
        if record.stop {
            return Vec::new();
        }
        self.learn(survey.own_still_s, record);
        let is_still = survey.still_s >= STALL_S;
        if record.stall.is_none() {
            if !is_still || !survey.anyone_waits() && survey.stopped().is_empty() {
                return slow::news(survey, &mut record.slow_ranks).into_iter().collect();
            }
            record.stalls += 1;
            record.stall = Some(Stall { id: record.stalls, ..Stall::default() });
            self.case = Some(Case::open(now, survey));
            return Vec::new();
        }
        // A successor finds the stall open, and must first hear from the nodes.
        if self.case.is_none() && (is_still || survey.ranks.len() == survey.world_size as usize) {
            self.case = Some(Case::open(now, survey));
        }
        let (Some(case), Some(stall)) = (&mut self.case, &mut record.stall) else { return Vec::new() };
        if case.is_over(survey, stall) {
            let event = (stall.said != Announced::Nothing).then(|| {
                Event::new(
                    Kind::Resumed,
                    stall.ranks.clone(),
                    wording::resumed(case.longest_s, survey.attempt != case.opening.attempt),
                )
            });
            (self.case, record.stall) = (None, None);
            return event.into_iter().collect();
        }
        if !is_still {
            (case.moved_at, case.question, case.answer, case.hung_at) = (now, None, None, None);
            return Vec::new();
        }
        case.longest_s = case.longest_s.max(survey.still_s);
        let has_evidence = survey.has_evidence || now - case.moved_at > 2.0 * DELAY_S;
        if has_evidence && survey.still_s >= SPEAK_AFTER_S {
            case.consult(now, survey, self.limits, verdicts);
        }
        let Some((asked, verdict)) = &case.answer else { return Vec::new() };

        // The verdict must be about the hang, and the hang must still be there.
        let has_hung = is_hang(asked, verdict, self.limits) && is_hang(survey, verdict, self.limits);
        case.hung_at = if has_hung { case.hung_at.or(Some(now)) } else { None };
        if let (Some(since), Some(grace)) = (case.hung_at, self.limits.stop_after) {
            record.stop = now - since >= grace.as_secs_f64();
        }
        let is_starting = survey.ranks.values().any(|rank| !rank.joined);
        let unusual_s =
            (UNUSUAL * record.usual_s).max(if is_starting { SPEAK_AT_START_AFTER_S } else { SPEAK_AFTER_S });
        let (said, kind) = match stall.said {
            Announced::Nothing | Announced::Waiting if has_hung => (Announced::Hang, Kind::Hang),
            Announced::Nothing if survey.still_s >= unusual_s && survey.anyone_waits() => {
                (Announced::Waiting, Kind::Waiting)
            }
            _ => return Vec::new(),
        };
        (stall.said, stall.ranks) = (said, waited_for(survey, verdict));
        let message = wording::stall(survey, &stall.ranks, verdict, has_hung);
        vec![Event { verdict: Some(verdict.clone()), ..Event::new(kind, stall.ranks.clone(), message) }]
    }

    /// The usual gap is the second longest of the last few, so one long pause sets no norm.
    fn learn(&mut self, still_s: f64, record: &mut Record) {
        if still_s <= self.gap_s {
            self.gaps.push_front(self.gap_s);
            self.gaps.truncate(REMEMBERED_GAPS);
            let mut gaps = Vec::from(self.gaps.clone());
            gaps.sort_by(|left, right| right.total_cmp(left));
            record.usual_s = gaps.get(1).map_or(0.0, |gap| gap.round());
        }
        self.gap_s = still_s;
    }
}

impl Case {
    fn open(now: f64, survey: &Survey) -> Self {
        let (opening, longest_s) = (survey.clone(), survey.still_s);
        Self {
            opening,
            moved_at: now,
            longest_s,
            question: None,
            answer: None,
            questions: 0,
            ask_at: now,
            hung_at: None,
        }
    }

    /// A call that ends proves nothing, since one that times out ends too. Only new calls do.
    fn is_over(&self, survey: &Survey, stall: &Stall) -> bool {
        let ticks = |rank: &u32| match (self.opening.ranks.get(rank), survey.ranks.get(rank)) {
            (Some(then), Some(now)) => now.issued.saturating_sub(then.issued),
            _ => 0,
        };
        let late = if stall.ranks.is_empty() { self.opening.not_waiting() } else { stall.ranks.clone() };
        let has_come = |rank: &u32| ticks(rank) > 0 && !self.opening.ranks[rank].waits;
        survey.attempt > self.opening.attempt
            || survey.ranks.keys().any(|rank| ticks(rank) >= TICKS_TO_RESUME)
            || !late.is_empty() && late.iter().all(has_come)
    }

    /// Asks for a verdict if the last one is about another state of affairs.
    fn consult(&mut self, now: f64, survey: &Survey, limits: Limits, verdicts: &mut dyn VerdictSource) {
        let is_outdated = self.answer.as_ref().is_none_or(|(asked, verdict)| {
            asked.not_waiting() != survey.not_waiting()
                || is_hang(survey, verdict, limits) && !is_hang(asked, verdict, limits)
        });
        if self.question.is_none() && is_outdated && now >= self.ask_at {
            // After a restart the output also holds the failure before it.
            let is_grave = survey.ranks.values().any(|rank| rank.condition != Condition::Active);
            verdicts.ask(is_grave && survey.attempt == 0);
            (self.question, self.questions) = (Some((survey.clone(), now)), self.questions + 1);
        }
        if self.question.is_some()
            && let Some(verdict) = verdicts.answer()
            && let Some((asked, asked_at)) = self.question.take()
        {
            // Ranks that keep changing their state must not keep the diagnoser busy.
            self.ask_at = now + (now - asked_at) + if self.questions > 5 { LONG_STALL_S } else { 0.0 };
            self.answer = Some((asked, verdict));
        }
    }
}

/// The ranks that the verdict names. Where it names none, all that may be waited for.
fn waited_for(survey: &Survey, verdict: &Verdict) -> Vec<u32> {
    let choices = [verdict.ranks.clone(), survey.stopped(), survey.not_waiting()];
    choices.into_iter().find(|ranks| !ranks.is_empty()).unwrap_or_default()
}

/// Whether waiting longer is of no use. A rank that is not seen may be at work, so it never makes a hang.
fn is_hang(survey: &Survey, verdict: &Verdict, limits: Limits) -> bool {
    if !survey.stopped().is_empty() {
        return true;
    }
    let late: Vec<_> = waited_for(survey, verdict).iter().map(|rank| survey.ranks.get(rank)).collect();
    let all_wait = late.iter().all(|rank| rank.is_some_and(|rank| rank.waits));
    if all_wait {
        let is_whole = survey.ranks.len() == survey.world_size as usize;
        let nobody_works = is_whole && survey.ranks.values().all(|rank| rank.condition != Condition::Active);
        return survey.anyone_waits() && (verdict.cannot_match || nobody_works);
    }
    let is_beyond_hope = |condition| match condition {
        Condition::Active => false,
        Condition::Finished => survey.still_s >= limits.hang_after.as_secs_f64(),
        Condition::Overdue | Condition::Stopped | Condition::Dead => true,
    };
    // An idle rank may be polling for the file that another is still writing.
    let has_died = late.iter().flatten().any(|rank| rank.condition == Condition::Dead);
    let may_be_served =
        !has_died && survey.ranks.values().any(|rank| !rank.waits && rank.condition == Condition::Active);
    survey.anyone_waits()
        && !may_be_served
        && late.iter().all(|rank| rank.is_some_and(|rank| is_beyond_hope(rank.condition)))
}
