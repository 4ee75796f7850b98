//! The rows of an alignment as operations: their arguments, their groups, and why some cannot run.

use std::collections::BTreeSet;

use ranklens_model::{
    Collective, CommunicatorId, Count, DataType, Job, Op, ReduceOp, Reduction, Signature, Source, Track,
};

use super::parts::{Arguments, Faulty, Operation, Participant, ScheduledRank, Skip};
use crate::alignment::Alignment;
use crate::lane::{Cell, Lane, LaneKind};
use crate::summary;

pub(super) const WITHOUT_UNSEEN_MEMBERS: &str =
    "Some communicators have members that left no record; their collectives run among the rest.";

/// The most skips that are described. The rest are only counted.
const MOST_DESCRIBED: usize = 10_000;

/// Why an operation cannot run. The order is that of the list of skips.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SkipReason {
    Disagreement,
    Deadlock,
    Unanswered,
    NoSuchRoot,
    InFaultyGroup,
    NotInEveryRecord,
    OtherEndUnseen,
    PeerUnknown,
    SizeUnknown,
}

impl SkipReason {
    fn is_fault(self) -> bool {
        self <= Self::InFaultyGroup
    }
}

/// Something that the records leave open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Assumption {
    UnseenMembers,
    Root,
    Reduction,
    UnevenBlocks,
    Splits,
}

pub(super) struct Candidate {
    pub(super) operation: Operation,
    /// Set where it is left out.
    pub(super) skip_reason: Option<SkipReason>,
    /// Its lane and row.
    cell_index: Option<(u32, u32)>,
}

pub(super) struct Operations {
    pub(super) source: Source,
    pub(super) list: Vec<Candidate>,
    pub(super) participants: Vec<Participant>,
    /// For each rank and each of its calls, the index into `list`.
    pub(super) of_call: Vec<Vec<u32>>,
    assumed: BTreeSet<Assumption>,
}

pub(super) fn track<'a>(job: &'a Job, source: Source, rank: &ScheduledRank) -> &'a Track {
    job.processes[rank.process].track(source).expect("a member of a communicator has a track")
}

impl Arguments {
    /// The arguments of one call on a communicator, or `None` where its size is not recorded.
    pub fn of(job: &Job, communicator: CommunicatorId, signature: &Signature) -> Option<Self> {
        let communicator = &job.communicators[communicator];
        let (op, count, dtype) = match signature.op {
            Op::Other => return None,
            Op::Barrier => (Op::Barrier, 0, DataType::Uint8),
            op => {
                let size = communicator.size.map_or(communicator.members.len(), |size| size as usize);
                (if op == Op::Recv { Op::Send } else { op }, signature.count.per_block(size)?, signature.dtype?)
            }
        };
        let root = if op.collective().is_some_and(Collective::has_root) { signature.root } else { None };
        let root = root.and_then(|root| communicator.members.iter().position(|member| member.position == Some(root)));
        let reduction = if let Some(Reduction::BuiltIn(op)) = signature.reduction { op } else { ReduceOp::Sum };
        Some(Self { op, count, dtype, reduction, root: root.unwrap_or(0) as u32 })
    }
}

impl Operations {
    pub(super) fn gather(job: &Job, alignment: &Alignment, ranks: &[ScheduledRank], faulty: Faulty) -> Self {
        let source = alignment.source;
        let tracks: Vec<&Track> = ranks.iter().map(|rank| track(job, source, rank)).collect();
        let of_call = tracks.iter().map(|track| vec![u32::MAX; track.calls.len()]).collect();
        let mut all = Self { source, list: Vec::new(), participants: Vec::new(), of_call, assumed: BTreeSet::new() };
        let mut rank_index_of = vec![0; job.processes.len()];
        ranks.iter().zip(0..).for_each(|(rank, index)| rank_index_of[rank.process] = index);
        for (lane, index) in alignment.lanes.iter().zip(0..) {
            for row in 0..lane.rows {
                let participant = |(member, call): (&ranklens_model::Member, usize)| Participant {
                    rank_index: rank_index_of[member.process],
                    call: call as u32,
                };
                all.add(
                    job,
                    &tracks,
                    lane.communicator,
                    lane.calls(row).map(participant),
                    skip_reason(lane, row),
                    Some((index, row as u32)),
                );
            }
            all.assumed
                .extend((lane.kind == LaneKind::Collectives && lane.unseen > 0).then_some(Assumption::UnseenMembers));
        }
        for (track, rank) in tracks.iter().zip(0..) {
            for call in 0..track.calls.len() {
                let is_unmatched = all.of_call[rank as usize][call] == u32::MAX;
                if is_unmatched && let Some(communicator) = track.handle(call).communicator {
                    let participant = Participant { rank_index: rank, call: call as u32 };
                    all.add(job, &tracks, communicator, [participant].into_iter(), Some(SkipReason::PeerUnknown), None);
                }
            }
        }
        all.find_groups(&tracks);
        match faulty {
            Faulty::Skip => all.skip_faulty_groups(),
            Faulty::Keep => all.list.iter_mut().for_each(|candidate| {
                let kept = candidate
                    .skip_reason
                    .take_if(|skip_reason| skip_reason.is_fault() && *skip_reason != SkipReason::NoSuchRoot);
                candidate.operation.is_faulty = kept.is_some();
            }),
        }
        all
    }

    fn add(
        &mut self,
        job: &Job,
        tracks: &[&Track],
        communicator: CommunicatorId,
        participants: impl Iterator<Item = Participant>,
        skip_reason: Option<SkipReason>,
        cell_index: Option<(u32, u32)>,
    ) {
        let first_participant = self.participants.len();
        self.participants.extend(participants);
        let participants = &self.participants[first_participant..];
        let signatures = participants
            .iter()
            .map(|participant| tracks[participant.rank_index as usize].signature(participant.call as usize));
        // A participant may have recorded less than the others, or have a smaller block.
        let Some(fullest) =
            signatures.clone().max_by_key(|signature| (signature.op != Op::Other, signature.count.recorded()))
        else {
            return;
        };
        let arguments = Arguments::of(job, communicator, fullest);
        let size = job.communicators[communicator].size;
        let root = if fullest.op.is_point_to_point() { None } else { fullest.root };
        let skip_reason = match arguments {
            None => Some(SkipReason::SizeUnknown),
            _ if root.zip(size).is_some_and(|(root, size)| root.0 >= size) => Some(SkipReason::NoSuchRoot),
            _ => skip_reason,
        };
        if skip_reason.is_none()
            && let Some(collective) = fullest.op.collective()
        {
            let is_uneven =
                matches!(fullest.count, Count::Own(_)) && signatures.clone().any(|other| other.count != fullest.count);
            let assumed = [
                (Assumption::Root, collective.has_root() && root.is_none()),
                (
                    Assumption::Reduction,
                    collective.reduces() && !matches!(fullest.reduction, Some(Reduction::BuiltIn(_))),
                ),
                (Assumption::UnevenBlocks, is_uneven),
                (Assumption::Splits, matches!(fullest.count, Count::Total(_))),
            ];
            self.assumed.extend(assumed.into_iter().filter_map(|(assumption, applies)| applies.then_some(assumption)));
        }
        let unknown = Arguments { op: fullest.op, count: 0, dtype: DataType::Uint8, reduction: ReduceOp::Sum, root: 0 };
        let (arguments, participant_count) = (arguments.unwrap_or(unknown), participants.len() as u32);
        participants.iter().for_each(|participant| {
            self.of_call[participant.rank_index as usize][participant.call as usize] = self.list.len() as u32
        });
        let operation =
            Operation { communicator, arguments, group: None, is_faulty: false, first_participant, participant_count };
        self.list.push(Candidate { operation, skip_reason, cell_index });
    }

    /// Operations are in one group if any rank issued them together. It goes by the lowest index among them.
    fn find_groups(&mut self, tracks: &[&Track]) {
        fn lowest(links: &mut [u32], mut index: u32) -> u32 {
            while links[index as usize] != index {
                links[index as usize] = links[links[index as usize] as usize];
                index = links[index as usize];
            }
            index
        }
        let mut links: Vec<u32> = (0..self.list.len() as u32).collect();
        let mut grouped = Vec::new();
        for (track, of_call) in tracks.iter().zip(&self.of_call) {
            for (pair, call) in of_call.windows(2).zip(track.calls.iter().skip(1)) {
                if call.grouped && !pair.contains(&u32::MAX) {
                    let (left, right) = (lowest(&mut links, pair[0]), lowest(&mut links, pair[1]));
                    links[left.max(right) as usize] = left.min(right);
                    grouped.extend(pair);
                }
            }
        }
        for index in grouped {
            self.list[index as usize].operation.group = Some(lowest(&mut links, index));
        }
    }

    fn groups_where(&self, test: impl Fn(Option<SkipReason>) -> bool) -> BTreeSet<u32> {
        self.list
            .iter()
            .filter(|candidate| test(candidate.skip_reason))
            .filter_map(|candidate| candidate.operation.group)
            .collect()
    }

    fn skip_faulty_groups(&mut self) {
        let faulty = self.groups_where(|skip_reason| skip_reason.is_some_and(SkipReason::is_fault));
        for candidate in self
            .list
            .iter_mut()
            .filter(|candidate| candidate.operation.group.is_some_and(|group| faulty.contains(&group)))
        {
            candidate.skip_reason.get_or_insert(SkipReason::InFaultyGroup);
        }
    }

    pub(super) fn assumptions(&self) -> impl Iterator<Item = String> {
        let sentence = |assumption: &Assumption| match assumption {
            Assumption::UnseenMembers => WITHOUT_UNSEEN_MEMBERS,
            Assumption::Root => "Where the root is not recorded, it is the first member.",
            Assumption::Reduction => "Where the reduction is not recorded or is user-made, it is the sum.",
            Assumption::UnevenBlocks => "Where the ranks' blocks differ in size, all take the largest.",
            Assumption::Splits => {
                "The splits of an all-to-all are not recorded; they are even, and of the largest rank's total."
            }
        };
        self.assumed.iter().map(move |assumption| sentence(assumption).to_owned())
    }

    /// The skips, how many operations they are, and how many groups.
    pub(super) fn skips(&self, job: &Job, alignment: &Alignment, ranks: &[ScheduledRank]) -> (Vec<Skip>, usize, usize) {
        let mut skipped: Vec<_> =
            self.list.iter().filter_map(|candidate| Some((candidate.skip_reason?, candidate))).collect();
        skipped.sort_by_key(|(skip_reason, _)| *skip_reason);
        let (mut skips, mut last_lane): (Vec<Skip>, _) = (Vec::new(), None);
        for &(skip_reason, Candidate { operation, cell_index, .. }) in &skipped {
            let row = cell_index.map(|(lane, row)| (&alignment.lanes[lane as usize], row as usize));
            let (reason, lane) = (
                reason(job, skip_reason, row),
                Some((operation.communicator, cell_index.map(|cell_index| cell_index.0))),
            );
            if let Some(last) = skips.last_mut().filter(|last| last_lane == lane && last.reason == reason) {
                last.operations += 1;
                continue;
            } else if skips.len() == MOST_DESCRIBED {
                break;
            }
            let participant = operation.participants(&self.participants)[0];
            let (track, call) =
                (track(job, self.source, &ranks[participant.rank_index as usize]), participant.call as usize);
            last_lane = lane;
            skips.push(Skip {
                reason,
                communicator: job.label(&job.communicators[operation.communicator]),
                op: track.signature(call).op,
                number: row.map_or(1, |(lane, row)| lane.number(row)),
                operations: 1,
                faulty: skip_reason.is_fault(),
                evidence: job.origins.restored(track.evidence(call, &track.signature(call).to_string())),
            });
        }
        let groups = self
            .groups_where(|skip_reason| skip_reason.is_some())
            .difference(&self.groups_where(|skip_reason| skip_reason.is_none()))
            .count();
        (skips, skipped.len(), groups)
    }
}

fn skip_reason(lane: &Lane, row: usize) -> Option<SkipReason> {
    if lane.fault(row).is_some() {
        return Some(SkipReason::Disagreement);
    }
    let of_cell = |(_, cell)| match cell {
        Cell::Call(_) => None,
        Cell::Skipped | Cell::NotReached => Some(SkipReason::Unanswered),
        Cell::Passed | Cell::Finished | Cell::Unknown => Some(SkipReason::NotInEveryRecord),
    };
    let lacks_an_end = lane.kind != LaneKind::Collectives && lane.unseen > 0;
    lane.row(row).filter_map(of_cell).min().or(lacks_an_end.then_some(SkipReason::OtherEndUnseen))
}

fn reason(job: &Job, skip_reason: SkipReason, row: Option<(&Lane, usize)>) -> String {
    match (skip_reason, row) {
        (SkipReason::Disagreement | SkipReason::Unanswered, Some((lane, row))) => summary::reason(job, lane, row),
        (SkipReason::NotInEveryRecord, Some((lane, row))) => {
            let silent = lane.row(row).filter(|(_, cell)| !matches!(cell, Cell::Call(_)));
            format!("the record of {} does not show it", job.name_processes(silent.map(|(member, _)| member.process)))
        }
        (SkipReason::Deadlock, _) => {
            "it is part of a deadlock: the ranks issue their calls in different orders".to_owned()
        }
        (SkipReason::NoSuchRoot, _) => "its root is not a member".to_owned(),
        (SkipReason::InFaultyGroup, _) => "it is in one group with a faulty operation".to_owned(),
        (SkipReason::OtherEndUnseen, _) => "the other end left no record".to_owned(),
        (SkipReason::SizeUnknown, _) => "its size or data type is not recorded".to_owned(),
        _ => "its peer is not recorded".to_owned(),
    }
}
