//! Collectives that run on copy engines. They have no kernel, so the device's annotation of the call stands in for one.

use std::sync::Arc;

use ranklens_model::{Op, Span, SpanSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::enclosing;
use super::events::{Events, Kernel, Lane, Launch};
use super::kernels::Role;

/// Sets the correlations that are made up here apart from those of the trace.
const MADE_UP: u64 = 1 << 63;

/// The time on one stream of what the host launched under an annotation such as `nccl:all_gather`.
pub(super) struct DeviceAnnotation {
    pub(super) entry: u64,
    pub(super) span: Span,
    pub(super) stream: Lane,
    /// The `External id`, which the host's annotation has too.
    pub(super) id: u64,
}

/// Adds a kernel and its launch for each such collective. The recorded calls must be in order.
pub(super) fn stand_in(events: &mut Events<'_>) {
    let busy = by_stream(&events.kernels);
    let with_kernel = events.device_annotations.iter().filter(|marked| touches(&busy, marked.stream, marked.span));
    let mut done: FxHashSet<u64> = with_kernel.map(|marked| marked.id).collect();
    let hosts: FxHashMap<u64, _> = events.annotations.iter().filter_map(|call| Some((call.id?, call))).collect();
    let (role, first_added) = (Arc::new(Role::Library(String::new())), events.kernels.len());
    for &DeviceAnnotation { entry, span, stream, id } in &events.device_annotations {
        let Some(host) = hosts.get(&id).filter(|_| done.insert(id)) else { continue };
        let launch = Launch { correlation: MADE_UP | id, start: host.span.start, thread: host.thread };
        // A group of one also only copies, and a batch launches its kernel later.
        let call = enclosing(&events.recorded_calls, launch).map(|call| &call.arguments);
        if call.is_some_and(|call| call.group.size > Some(1) && call.op.is_some_and(Op::needs_everyone)) {
            let correlation = Some(launch.correlation);
            events.kernels.push(Kernel { entry, span, role: role.clone(), stream, correlation, call: None });
            events.launches.push(launch);
        }
    }
    let copying = by_stream(&events.kernels[first_added..]);
    let others = events.runtime_copies.drain(..).filter(|(span, _, stream)| !touches(&copying, *stream, *span));
    events.compute.extend(others.map(|(span, correlation, _)| (span, correlation)));
}

fn by_stream(kernels: &[Kernel]) -> FxHashMap<Lane, SpanSet> {
    let mut spans: FxHashMap<Lane, Vec<Span>> = FxHashMap::default();
    kernels.iter().for_each(|kernel| spans.entry(kernel.stream).or_default().push(kernel.span));
    spans.into_iter().map(|(stream, spans)| (stream, spans.into_iter().collect())).collect()
}

fn touches(busy: &FxHashMap<Lane, SpanSet>, stream: Lane, span: Span) -> bool {
    busy.get(&stream).is_some_and(|busy| busy.length_within(span) > 0)
}
