//! The job says that it finished, or a look shows its ranks making progress.

use ranklens_model::{Event, Scope, What};

use crate::case::Case;
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::policy::Support;
use crate::states::State;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let (job, states) = (case.job, &case.states);
    if states.has_failed {
        return Vec::new();
    }
    let finishes = || job.events.iter().filter(|event| matches!(event.what, What::Finished { .. }));
    let is_of_one_process =
        |event: &&Event| event.subject.scope == Scope::Process && event.what == What::Finished { is_vouched: true };
    let exits = finishes().filter(is_of_one_process);
    let running = states
        .of
        .iter()
        .zip(&states.sightings)
        .filter(|(state, _)| matches!(state, State::Running))
        .filter_map(|(_, seen)| *seen);
    let is_whole = exits.clone().count() + running.clone().count() >= job.world_size.unwrap_or(1) as usize;
    // Ranks advance together, so those of one host speak for the job.
    let of_ranks = running.clone().next().or(if is_whole { exits.clone().next() } else { None });
    let event = finishes().rfind(|event| !is_of_one_process(event)).or(of_ranks);
    event
        .map(|event| {
            Hypothesis::new(None, Depth::Success, Support::Stated(false), FaultDetail::Well(event)).citing([event])
        })
        .into_iter()
        .collect()
}
