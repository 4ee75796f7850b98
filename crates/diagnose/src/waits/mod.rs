//! Follows who waits for whom, across communicators, to a divergence, to the ranks that wait for nobody, or to a cycle.

mod cycles;
pub(crate) mod graph;
mod heads;
pub(crate) mod parties;
mod stalls;

use ranklens_align::Alignment;
use ranklens_model::Source;

use self::graph::Graph;
use crate::case::Case;
use crate::divergence::Divergence;
use crate::verdict::{Confidence, Draft, Who};

/// What the calls of one source show.
#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) drafts: Vec<Draft>,
    pub(crate) notes: Vec<String>,
}

pub(crate) fn read<'a>(
    case: &Case<'a>,
    alignment: &'a Alignment,
    divergences: Vec<Divergence>,
) -> (Graph<'a>, Reading) {
    let hangs = divergences.iter().any(|divergence| divergence.hangs);
    let (graph, mut further) = follow(case, alignment, &divergences, hangs);
    let mut reading = Reading::default();
    for (index, Divergence { mut draft, hangs, .. }) in divergences.into_iter().enumerate() {
        let held_up: Vec<usize> =
            (0..graph.waits.len()).filter(|wait| graph.waits[*wait].divergence == Some(index)).collect();
        let culprits =
            draft.culprits.iter().filter_map(|who| if let Who::Process(process) = who { Some(*process) } else { None });
        let waits = graph.upstream(&culprits.filter(|_| hangs).collect::<Vec<_>>(), &held_up);
        graph.add_victims(case, &mut draft, &waits);
        reading.drafts.push(draft);
    }
    // A hang ends logs raggedly and crashes some ranks, so beside one only a finding that is borne out by itself counts.
    let is_independent = |draft: &Draft| {
        let explains =
            |cause: &Draft| cause.shares_culprit(draft) || draft.culprits.iter().any(|who| cause.waiting.contains(who));
        !hangs
            || (!reading.drafts.iter().any(explains)
                && alignment.source == Source::Dump
                && draft.confidence > Confidence::Possible)
    };
    further.drafts.retain(is_independent);
    reading.drafts.extend(further.drafts);
    reading.notes.extend(further.notes.into_iter().filter(|_| !hangs));
    (graph, reading)
}

/// A log is first read as if each rank ran its calls in order. Calls on different streams need not, so where that ends
/// in a cycle that no rank's history bears out, only the calls that plainly lack a member count.
fn follow<'a>(
    case: &Case<'a>,
    alignment: &'a Alignment,
    divergences: &[Divergence],
    hangs: bool,
) -> (Graph<'a>, Reading) {
    let read_with = |heads: &[Option<usize>], is_assumed: bool| {
        let (graph, mut reading) = (Graph::new(case, alignment, divergences, heads), Reading::default());
        stalls::find(case, &graph, &mut reading);
        reading.drafts.extend(cycles::find(case, &graph, is_assumed));
        (graph, reading)
    };
    let plain = heads::plain(case.job, alignment, divergences);
    let in_order = (alignment.source == Source::Log).then(|| heads::in_order(case.job, alignment, &plain)).flatten();
    let assumed = in_order
        .map(|heads| read_with(&heads, true))
        .filter(|(_, reading)| hangs || !reading.drafts.is_empty() || !reading.notes.is_empty());
    assumed.unwrap_or_else(|| read_with(&plain, false))
}
