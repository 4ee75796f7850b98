//! The scheduler, a signal or Ctrl-C ended the job. A long silence before that is a sign of a hang.

use ranklens_model::{End, Event, Scope, What};

use crate::Kind;
use crate::case::Case;
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::order;
use crate::policy::{POLICY, Support};

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let ends = &case.states.ends;
    // Each layer reports the end in its own terms, and only the outermost knows the reason.
    let reason = |event: &Event| match event.end() {
        Some(End::Preemption) => 4,
        Some(End::TimeLimit) => 3,
        Some(End::Interrupt | End::Exit(-2)) => 2,
        Some(End::Cancel) => 1,
        _ => 0,
    };
    let best = ends.iter().map(|event| reason(event)).max();
    let telling = order::earliest(ends.iter().copied().filter(|event| Some(reason(event)) == best));
    let Some((event, first)) = telling.zip(order::earliest(ends.iter().copied())) else { return Vec::new() };
    let (kind, support) = match event.end() {
        Some(End::TimeLimit) => (Some(Kind::TimeLimit), Support::Stated(true)),
        Some(End::Preemption) => (Some(Kind::Preempted), Support::Stated(true)),
        Some(End::Interrupt | End::Exit(-2)) => (None, Support::Stated(true)),
        end => (Some(Kind::Preempted), Support::Inferred(end == Some(End::Cancel))),
    };
    let one =
        Hypothesis::new(kind, Depth::Outside, support, FaultDetail::Ended { event, silence: silence(case, first) });
    let hosts = if event.subject.scope == Scope::Host { case.hosts_of(&[event]) } else { Vec::new() };
    vec![Hypothesis { hosts, ..one }.since(Some(first)).citing([event, first])]
}

/// For how long no stream had shown any sign of life before `end`, if that is long.
fn silence(case: &Case<'_, '_>, end: &Event) -> Option<i64> {
    let time = end.when.time?;
    let is_sign = |event: &&Event| {
        event.when.stream != end.when.stream
            && event.subject.scope == Scope::Job
            && matches!(event.what, What::Progress | What::At(_))
    };
    let signs = case.job.events.iter().filter(is_sign).map(|event| (event.when.time, &event.when));
    let mut gaps = Vec::new();
    for (own, when) in signs.chain([(None, &end.when)]) {
        match (own, when.previous) {
            (Some(last), _) => gaps.push((last, last.until(time))),
            (None, Some(last)) if when.is_soon_after => gaps.push((last, last.until(time))),
            // Output without a time may have gone on to the last moment.
            (None, _) if when.stream != end.when.stream || when.previous.is_some() => return None,
            (None, _) => {}
        }
    }
    let (last, gap) = gaps.into_iter().min_by_key(|(_, gap)| *gap)?;
    // Zones differ by whole half hours, so a gap just above that may be none.
    let half_hour = 1800 * ranklens_model::SECOND;
    let may_be_zone = last.clock != time.clock && gap % half_hour < half_hour / 6 && gap < 28 * half_hour;
    (gap >= POLICY.long_silence && !may_be_zone).then_some(gap)
}
