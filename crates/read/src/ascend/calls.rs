//! Joins the communication rows of kernel_details.csv with the records of communication.json, and finds their groups.

use std::sync::Arc;

use ranklens_model::{AscendOperation, CallDetail, Collective, Handle, Identity, Op, Signature, Span, Volume};
use rustc_hash::FxHashMap;

use super::kernels::CommunicationRow;
use super::metadata::NamedGroup;
use crate::capture::{self, Capture, TimedCall};
use crate::micros;

/// The parts of `hcom_<kind>_[<variant>]_<digits>_<number>[_<iteration>][@<hash>]`.
#[derive(Debug, PartialEq)]
struct Name<'a> {
    op: Op,
    /// Operations of a variant, such as `AicpuKernel`, have a counter of their own.
    variant: &'a str,
    /// The last three digits of the hash.
    digits: &'a str,
    /// An operation that began before the capture has none.
    number: Option<u32>,
}

impl<'a> Name<'a> {
    fn parse(name: &'a str) -> Self {
        let fields: Vec<&str> = without_hash(name).split('_').collect();
        let field = |index: usize| fields.get(index).copied().unwrap_or_default();
        let op = match field(1) {
            kind if kind.eq_ignore_ascii_case("batchSendRecv") => Op::Collective(Collective::SendRecv),
            "" => Op::from_name(name).unwrap_or(Op::Other),
            kind => Op::from_name(kind).unwrap_or(Op::Other),
        };
        Self { op, variant: field(2), digits: field(3), number: field(4).parse().ok() }
    }
}

fn without_hash(name: &str) -> &str {
    name.split('@').next().unwrap_or_default()
}

fn hash_of(operation: &AscendOperation) -> Option<u64> {
    operation.name.split_once('@')?.1.parse().ok()
}

fn span_of(operation: &AscendOperation) -> Option<Span> {
    Span::checked(micros::from_double(operation.start_us)?, micros::from_double(operation.elapse_ms * 1000.0)?)
}

/// Adds the calls and groups to `capture`, and says how many operations have no row.
/// A row has the finer times, and a record has the whole hash and the bytes.
pub(super) fn join(
    rows: &[CommunicationRow],
    operations: &[AscendOperation],
    named: &[NamedGroup],
    capture: &mut Capture,
) -> usize {
    let mut unclaimed: FxHashMap<&str, Vec<(Span, &AscendOperation)>> = FxHashMap::default();
    for (operation, span) in operations.iter().filter_map(|operation| Some((operation, span_of(operation)?))) {
        unclaimed.entry(without_hash(&operation.name)).or_default().push((span, operation));
    }
    unclaimed.values_mut().for_each(|same_name| same_name.sort_by_key(|(span, _)| std::cmp::Reverse(*span)));
    let mut groups = Groups::new(named, operations);
    // A row without a name cannot be joined, and its record alone says more.
    let mut rows: Vec<&CommunicationRow> =
        rows.iter().filter(|row| operations.is_empty() || !row.name.is_empty()).collect();
    rows.sort_by_key(|row| row.span);
    for row in rows {
        // Two groups can share their digits and so their names; both files then have them in the same order of time.
        let record = unclaimed.get_mut(row.name.as_str()).and_then(Vec::pop).map(|(_, record)| record);
        let step = row.step.or_else(|| record?.step);
        groups.add_call(capture, &row.name, record, (row.span, step), row.line);
    }
    let mut rest: Vec<_> = unclaimed.into_values().flatten().collect();
    rest.sort_by_key(|(span, record)| (*span, &record.name));
    for &(span, record) in &rest {
        groups.add_call(capture, &record.name, Some(record), (span, record.step), 0);
    }
    capture.calls.sort_by_key(|call| call.span.start);
    rest.len()
}

/// Gives each group of a rank one handle.
struct Groups<'a> {
    named: &'a [NamedGroup],
    /// The one known hash that ends in these digits; `None` where there are several.
    by_digits: FxHashMap<u64, Option<u64>>,
    indices: FxHashMap<Identity, usize>,
}

impl<'a> Groups<'a> {
    fn new(named: &'a [NamedGroup], operations: &[AscendOperation]) -> Self {
        let mut by_digits = FxHashMap::default();
        for hash in named.iter().map(|group| group.hash).chain(operations.iter().filter_map(hash_of)) {
            let only: &mut Option<u64> = by_digits.entry(hash % 1000).or_insert(Some(hash));
            *only = only.filter(|&only| only == hash);
        }
        Self { named, by_digits, indices: FxHashMap::default() }
    }

    fn add_call(
        &mut self,
        capture: &mut Capture,
        name: &str,
        record: Option<&AscendOperation>,
        (span, step): (Span, Option<u32>),
        place: u64,
    ) {
        let name = Name::parse(name);
        let group = self.index(&name, record.and_then(hash_of), &mut capture.groups);
        let peer = capture::other_position(&capture.groups[group], capture.process.rank);
        let signature = Signature { root: peer.filter(|_| name.op.is_point_to_point()), ..Signature::of(name.op) };
        let volume = record.map(|record| Volume::Links((record.link_megabytes * 1e6).round() as u64));
        let detail = CallDetail { step, volume, ..CallDetail::default() };
        capture.calls.push(TimedCall { group, signature, number: name.number, span, detail, fused: false, place });
    }

    fn index(&mut self, name: &Name<'_>, hash: Option<u64>, handles: &mut Vec<Handle>) -> usize {
        let hash = hash.or_else(|| *self.by_digits.get(&name.digits.parse().ok()?)?);
        let identity = match hash {
            Some(hash) => Identity::Named(format!("{hash} {}", name.variant).trim_end().into()),
            None => Identity::StandIn(format!("{} {}", name.digits, name.variant).trim_end().into()),
        };
        *self.indices.entry(identity).or_insert_with_key(|identity| {
            let named = self.named.iter().find(|group| Some(group.hash) == hash);
            let members: Option<Arc<[_]>> = named.and_then(|group| group.members.as_deref()).map(Arc::from);
            handles.push(Handle {
                identity: identity.clone(),
                size: members.as_ref().map(|members| members.len() as u32),
                members,
                description: named.and_then(|group| group.name.as_deref()).map(Arc::from),
                ..Handle::default()
            });
            handles.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_every_generation_are_taken_apart() {
        let parts = |name| {
            let Name { op, variant, digits, number } = Name::parse(name);
            (op.name(), variant, digits, number)
        };
        assert_eq!(parts("hcom_allReduce__483_2"), ("all_reduce", "", "483", Some(2)));
        assert_eq!(parts("hcom_batchSendRecv__016_4_1@3985310405473756016"), ("send_recv", "", "016", Some(4)));
        assert_eq!(parts("hcom_alltoallvc_AicpuKernel_503_7_1"), ("all_to_all", "AicpuKernel", "503", Some(7)));
        assert_eq!(parts("hcom_receive__822_-1_1"), ("recv", "", "822", None));
        assert_eq!(parts("hcom_newKind__1_2"), ("other", "", "1", Some(2)));
    }
}
