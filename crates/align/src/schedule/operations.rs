//! The rows of an alignment as operations: their arguments, their groups, and why some cannot run.

use std::collections::BTreeSet;

use ranklens_model::{Collective, Count, DataType, Job, Op, ReduceOp, Reduction, Signature, Source, Track};

use super::{Arguments, Faulty, Operation, Party, Player, Skip};
use crate::{Alignment, Cell, Lane, LaneKind, summary};

/// The most skips that are described. The rest are only counted.
const MOST_DESCRIBED: usize = 10_000;

/// Why an operation cannot run. The order is that of the list of skips.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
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

impl Flaw {
    fn is_fault(self) -> bool {
        self <= Self::InFaultyGroup
    }
}

/// Something that the records leave open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Guess {
    UnseenMembers,
    Root,
    Reduction,
    UnevenBlocks,
    Splits,
}

pub(super) struct Candidate {
    pub(super) operation: Operation,
    /// Set where it is left out.
    pub(super) flaw: Option<Flaw>,
    /// Its lane and row.
    spot: Option<(u32, u32)>,
}

pub(super) struct Operations {
    pub(super) source: Source,
    pub(super) list: Vec<Candidate>,
    pub(super) parties: Vec<Party>,
    /// For each player and each of its calls, the index into `list`.
    pub(super) of_call: Vec<Vec<u32>>,
    guesses: BTreeSet<Guess>,
}

pub(super) fn track<'a>(job: &'a Job, source: Source, player: &Player) -> &'a Track {
    job.processes[player.process].track(source).expect("a member of a communicator has a track")
}

impl Arguments {
    /// The arguments of one call on a communicator, or `None` where its size is not recorded.
    pub fn of(job: &Job, communicator: usize, signature: &Signature) -> Option<Self> {
        let communicator = &job.communicators[communicator];
        let (op, count, dtype) = match signature.op {
            Op::Other => return None,
            Op::Barrier => (Op::Barrier, 0, DataType::Uint8),
            op => {
                let size = communicator.size.map_or(communicator.members.len(), |size| size as usize);
                (if op == Op::Recv { Op::Send } else { op }, signature.count.per_block(size)?, signature.dtype?)
            }
        };
        let root = signature.root.filter(|_| op.collective().is_some_and(Collective::has_root));
        let root = root.and_then(|root| communicator.members.iter().position(|member| member.position == Some(root)));
        let reduction = if let Some(Reduction::BuiltIn(op)) = signature.reduction { op } else { ReduceOp::Sum };
        Some(Self { op, count, dtype, reduction, root: root.unwrap_or(0) as u32 })
    }
}

impl Operations {
    pub(super) fn gather(job: &Job, alignment: &Alignment, players: &[Player], faulty: Faulty) -> Self {
        let source = alignment.source;
        let tracks: Vec<&Track> = players.iter().map(|player| track(job, source, player)).collect();
        let of_call = tracks.iter().map(|track| vec![u32::MAX; track.calls.len()]).collect();
        let mut all = Self { source, list: Vec::new(), parties: Vec::new(), of_call, guesses: BTreeSet::new() };
        let mut player_of = vec![0; job.processes.len()];
        players.iter().zip(0..).for_each(|(player, index)| player_of[player.process] = index);
        for (lane, index) in alignment.lanes.iter().zip(0..) {
            for row in 0..lane.rows {
                let party = |(member, call): (&ranklens_model::Member, usize)| Party {
                    player: player_of[member.process],
                    call: call as u32,
                };
                all.add(
                    job,
                    &tracks,
                    lane.communicator,
                    lane.calls(row).map(party),
                    flaw(lane, row),
                    Some((index, row as u32)),
                );
            }
            all.guesses.extend((lane.kind == LaneKind::Collectives && lane.unseen > 0).then_some(Guess::UnseenMembers));
        }
        for (track, player) in tracks.iter().zip(0..) {
            for call in 0..track.calls.len() {
                let communicator =
                    track.handle(call).communicator.filter(|_| all.of_call[player as usize][call] == u32::MAX);
                if let Some(communicator) = communicator {
                    let party = Party { player, call: call as u32 };
                    all.add(job, &tracks, communicator, [party].into_iter(), Some(Flaw::PeerUnknown), None);
                }
            }
        }
        all.find_groups(&tracks);
        match faulty {
            Faulty::Skip => all.skip_faulty_groups(),
            Faulty::Keep => all.list.iter_mut().for_each(|candidate| {
                let kept = candidate.flaw.take_if(|flaw| flaw.is_fault() && *flaw != Flaw::NoSuchRoot);
                candidate.operation.is_faulty = kept.is_some();
            }),
        }
        all
    }

    fn add(
        &mut self,
        job: &Job,
        tracks: &[&Track],
        communicator: usize,
        parties: impl Iterator<Item = Party>,
        flaw: Option<Flaw>,
        spot: Option<(u32, u32)>,
    ) {
        let first_party = self.parties.len();
        self.parties.extend(parties);
        let parties = &self.parties[first_party..];
        let signatures = parties.iter().map(|party| tracks[party.player as usize].signature(party.call as usize));
        // A party may have recorded less than the others, or have a smaller block.
        let Some(fullest) =
            signatures.clone().max_by_key(|signature| (signature.op != Op::Other, signature.count.recorded()))
        else {
            return;
        };
        let arguments = Arguments::of(job, communicator, fullest);
        let size = job.communicators[communicator].size;
        let root = fullest.root.filter(|_| !fullest.op.is_point_to_point());
        let flaw = match arguments {
            None => Some(Flaw::SizeUnknown),
            _ if root.zip(size).is_some_and(|(root, size)| root.0 >= size) => Some(Flaw::NoSuchRoot),
            _ => flaw,
        };
        if let Some(collective) = fullest.op.collective().filter(|_| flaw.is_none()) {
            let is_uneven =
                matches!(fullest.count, Count::Own(_)) && signatures.clone().any(|other| other.count != fullest.count);
            let guesses = [
                (Guess::Root, collective.has_root() && root.is_none()),
                (Guess::Reduction, collective.reduces() && !matches!(fullest.reduction, Some(Reduction::BuiltIn(_)))),
                (Guess::UnevenBlocks, is_uneven),
                (Guess::Splits, matches!(fullest.count, Count::Total(_))),
            ];
            self.guesses.extend(guesses.into_iter().filter_map(|(guess, applies)| applies.then_some(guess)));
        }
        let unknown = Arguments { op: fullest.op, count: 0, dtype: DataType::Uint8, reduction: ReduceOp::Sum, root: 0 };
        let (arguments, party_count) = (arguments.unwrap_or(unknown), parties.len() as u32);
        parties
            .iter()
            .for_each(|party| self.of_call[party.player as usize][party.call as usize] = self.list.len() as u32);
        let operation = Operation { communicator, arguments, group: None, is_faulty: false, first_party, party_count };
        self.list.push(Candidate { operation, flaw, spot });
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

    fn groups_where(&self, test: impl Fn(Option<Flaw>) -> bool) -> BTreeSet<u32> {
        self.list
            .iter()
            .filter(|candidate| test(candidate.flaw))
            .filter_map(|candidate| candidate.operation.group)
            .collect()
    }

    fn skip_faulty_groups(&mut self) {
        let faulty = self.groups_where(|flaw| flaw.is_some_and(Flaw::is_fault));
        for candidate in self
            .list
            .iter_mut()
            .filter(|candidate| candidate.operation.group.is_some_and(|group| faulty.contains(&group)))
        {
            candidate.flaw.get_or_insert(Flaw::InFaultyGroup);
        }
    }

    pub(super) fn assumptions(&self) -> impl Iterator<Item = String> {
        let sentence = |guess: &Guess| match guess {
            Guess::UnseenMembers => super::Schedule::WITHOUT_UNSEEN_MEMBERS,
            Guess::Root => "Where the root is not recorded, it is the first member.",
            Guess::Reduction => "Where the reduction is not recorded or is user-made, it is the sum.",
            Guess::UnevenBlocks => "Where the ranks' blocks differ in size, all take the largest.",
            Guess::Splits => {
                "The splits of an all-to-all are not recorded; they are even, and of the largest rank's total."
            }
        };
        self.guesses.iter().map(move |guess| sentence(guess).to_owned())
    }

    /// The skips, how many operations they are, and how many groups.
    pub(super) fn skips(&self, job: &Job, alignment: &Alignment, players: &[Player]) -> (Vec<Skip>, usize, usize) {
        let mut flawed: Vec<_> = self.list.iter().filter_map(|candidate| Some((candidate.flaw?, candidate))).collect();
        flawed.sort_by_key(|(flaw, _)| *flaw);
        let (mut skips, mut last_lane): (Vec<Skip>, _) = (Vec::new(), None);
        for &(flaw, Candidate { operation, spot, .. }) in &flawed {
            let row = spot.map(|(lane, row)| (&alignment.lanes[lane as usize], row as usize));
            let (reason, lane) = (reason(job, flaw, row), Some((operation.communicator, spot.map(|spot| spot.0))));
            if let Some(last) = skips.last_mut().filter(|last| last_lane == lane && last.reason == reason) {
                last.operations += 1;
                continue;
            } else if skips.len() == MOST_DESCRIBED {
                break;
            }
            let party = operation.parties(&self.parties)[0];
            let (track, call) = (track(job, self.source, &players[party.player as usize]), party.call as usize);
            last_lane = lane;
            skips.push(Skip {
                reason,
                communicator: job.label(&job.communicators[operation.communicator]),
                op: track.signature(call).op,
                number: row.map_or(1, |(lane, row)| lane.number(row)),
                operations: 1,
                faulty: flaw.is_fault(),
                evidence: track.evidence(call, &track.signature(call).to_string()),
            });
        }
        let groups =
            self.groups_where(|flaw| flaw.is_some()).difference(&self.groups_where(|flaw| flaw.is_none())).count();
        (skips, flawed.len(), groups)
    }
}

fn flaw(lane: &Lane, row: usize) -> Option<Flaw> {
    if lane.fault(row).is_some() {
        return Some(Flaw::Disagreement);
    }
    let of_cell = |(_, cell)| match cell {
        Cell::Call(_) => None,
        Cell::Skipped | Cell::NotReached => Some(Flaw::Unanswered),
        Cell::Passed | Cell::Finished | Cell::Unknown => Some(Flaw::NotInEveryRecord),
    };
    let lacks_an_end = lane.kind != LaneKind::Collectives && lane.unseen > 0;
    lane.row(row).filter_map(of_cell).min().or(lacks_an_end.then_some(Flaw::OtherEndUnseen))
}

fn reason(job: &Job, flaw: Flaw, row: Option<(&Lane, usize)>) -> String {
    match (flaw, row) {
        (Flaw::Disagreement | Flaw::Unanswered, Some((lane, row))) => summary::reason(job, lane, row),
        (Flaw::NotInEveryRecord, Some((lane, row))) => {
            let silent = lane.row(row).filter(|(_, cell)| !matches!(cell, Cell::Call(_)));
            format!("the record of {} does not show it", job.name_processes(silent.map(|(member, _)| member.process)))
        }
        (Flaw::Deadlock, _) => "it is part of a deadlock: the ranks issue their calls in different orders".to_owned(),
        (Flaw::NoSuchRoot, _) => "its root is not a member".to_owned(),
        (Flaw::InFaultyGroup, _) => "it is in one group with a faulty operation".to_owned(),
        (Flaw::OtherEndUnseen, _) => "the other end left no record".to_owned(),
        (Flaw::SizeUnknown, _) => "its size or data type is not recorded".to_owned(),
        _ => "its peer is not recorded".to_owned(),
    }
}
