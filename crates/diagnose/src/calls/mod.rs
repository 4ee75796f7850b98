//! What the calls of one source show: where they disagree, who waits for whom, and where those waits end. These are
//! facts that several rules share, and they blame nobody yet.

mod cycles;
mod divergence;
mod graph;
mod heads;
pub(crate) mod history;
mod odd_one;
mod parties;
mod roots;
mod unmatched;

use ranklens_align::Alignment;
use ranklens_model::{Job, Source};

pub(crate) use self::cycles::Cycle;
pub(crate) use self::divergence::{Detail, Divergence};
pub(crate) use self::graph::{CallState, Graph, Operation, Wait};
pub(crate) use self::odd_one::Disagreement;
use self::roots::Roots;
pub(crate) use self::roots::{is_due, message_call};
pub(crate) use self::unmatched::UnmatchedCall;
use crate::states::States;

pub(crate) struct Calls<'c> {
    pub(crate) divergences: Vec<Divergence>,
    /// Whether there are disagreements that lost records could have caused.
    pub(crate) has_doubts: bool,
    pub(crate) graph: Graph<'c>,
    pub(crate) roots: Roots,
    pub(crate) cycles: Vec<Cycle>,
}

impl<'c> Calls<'c> {
    /// A log is first read as if each rank ran its calls in order. Calls on different streams need not, so where that
    /// ends in a cycle that no rank's history bears out, only the calls that plainly lack a member count.
    pub(crate) fn new(job: &'c Job, states: &States<'_>, alignment: &'c Alignment) -> Self {
        let (divergences, has_doubts) = divergence::find(job, states, alignment);
        let hanging: Vec<(usize, usize)> =
            divergences.iter().map(|one| (one.lane, if one.hangs { one.row } else { usize::MAX })).collect();
        let follow = |heads: &[Option<usize>], is_assumed: bool| {
            let graph = Graph::new(job, alignment, &hanging, heads);
            (roots::find(states, &graph), cycles::find(states, &graph, is_assumed), graph)
        };
        let plain = heads::plain(job, alignment, &hanging);
        let in_order = if alignment.source == Source::Log { heads::in_order(job, alignment, &plain) } else { None };
        let leads_somewhere = |(roots, cycles, _): &(Roots, Vec<Cycle>, Graph<'_>)| {
            divergences.iter().any(|one| one.hangs)
                || !(roots.stalled.is_empty() && roots.cut_short.is_empty() && cycles.is_empty())
        };
        let assumed = in_order.map(|heads| follow(&heads, true)).filter(leads_somewhere);
        let (roots, cycles, graph) = assumed.unwrap_or_else(|| follow(&plain, false));
        Self { divergences, has_doubts, graph, roots, cycles }
    }

    pub(crate) fn source(&self) -> Source {
        self.graph.alignment.source
    }

    /// Whether the job hangs in a disagreement.
    pub(crate) fn hangs(&self) -> bool {
        self.divergences.iter().any(|divergence| divergence.hangs)
    }
}
