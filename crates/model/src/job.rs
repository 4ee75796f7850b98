//! What was read, and the jobs that linking makes of it.

use std::sync::Arc;

use crate::{CommunicatorId, Event, Handle, Origins, Position, Process, ProcessId, Rank, Source, Track, format_ranges};

/// Everything that was read, before anything is tied together. One rank may appear once per file.
#[derive(Debug, Default)]
pub struct Facts {
    /// The processes, in the order of the files and of their first records.
    pub processes: Vec<Process>,
    /// The events, in the order of the files and of their lines.
    pub events: Vec<Event>,
    /// How many records could not be read.
    pub damaged_records: u64,
    /// What the user should know about files that could not be read whole.
    pub notes: Vec<String>,
    /// Where the lines of rotated, exported and wrapped logs really stand.
    pub origins: Origins,
}

impl Facts {
    /// Adds the facts of a later file.
    pub fn extend(&mut self, other: Self) {
        append(&mut self.processes, other.processes);
        append(&mut self.events, other.events);
        self.damaged_records += other.damaged_records;
        self.notes.extend(other.notes);
        self.origins.extend(other.origins);
    }
}

/// Moves `more` to the end of `list`. One file can hold 100,000 processes, which an empty list takes without a copy.
pub fn append<T>(list: &mut Vec<T>, more: Vec<T>) {
    if list.is_empty() { *list = more } else { list.extend(more) }
}

/// One attempt at running a job.
#[derive(Debug, Default)]
pub struct Job {
    /// The processes that left a trace: by rank, and those of unknown rank last.
    pub processes: Vec<Process>,
    /// The communicators of every source.
    pub communicators: Vec<Communicator>,
    /// The events, in the order of the files and of their lines.
    pub events: Vec<Event>,
    /// The number of ranks.
    pub world_size: Option<u32>,
    /// Whether a record or the user states that number. Otherwise it is only the least that fits the ranks seen.
    pub world_size_stated: bool,
    /// How many records of the whole input could not be read.
    pub damaged_records: u64,
    /// What the user should know about the input and about what linking assumed.
    pub notes: Vec<String>,
    /// Where the lines of rotated, exported and wrapped logs really stand.
    pub origins: Origins,
}

impl Job {
    /// Each process with its id.
    pub fn each_process(&self) -> impl DoubleEndedIterator<Item = (ProcessId, &Process)> {
        self.processes.iter().enumerate().map(|(index, process)| (ProcessId::new(index), process))
    }

    /// Each communicator with its id.
    pub fn each_communicator(&self) -> impl Iterator<Item = (CommunicatorId, &Communicator)> {
        CommunicatorId::all(self.communicators.len()).zip(&self.communicators)
    }

    /// The process with this rank.
    pub fn process_of(&self, rank: Rank) -> Option<ProcessId> {
        let is_before = |process: &Process| process.rank.is_some_and(|other| other < rank);
        // A rank stands at its own number, or as far before that as ranks are missing, so the search widens from there.
        let end = self.processes.len().min(rank.0 as usize + 1);
        let mut width = 1;
        while width < end && !is_before(&self.processes[end - width]) {
            width *= 2;
        }
        let start = end.saturating_sub(width);
        let index = start + self.processes[start..end].partition_point(is_before);
        (self.processes.get(index)?.rank == Some(rank)).then_some(ProcessId::new(index))
    }

    /// The track that holds a member's calls.
    #[inline]
    pub fn track(&self, member: &Member) -> &Track {
        &self.processes[member.process].tracks[member.track]
    }

    /// A member's view of its communicator.
    pub fn handle(&self, member: &Member) -> &Handle {
        &self.track(member).handles[usize::from(member.handle)]
    }

    /// The ranks of the job that left no trace.
    pub fn unseen_ranks(&self) -> impl Iterator<Item = Rank> {
        (0..self.world_size.unwrap_or(0)).map(Rank).filter(|&rank| self.process_of(rank).is_none())
    }

    /// The source with the most calls, for commands that must count each call once.
    pub fn fullest_source(&self) -> Option<Source> {
        let calls =
            |source| self.processes.iter().filter_map(|p| p.track(source)).map(|t| t.calls.len()).sum::<usize>();
        let present = |source: &Source| self.communicators.iter().any(|communicator| communicator.source == *source);
        [Source::Trace, Source::Dump, Source::Log].into_iter().filter(present).max_by_key(|&source| calls(source))
    }

    /// The known global ranks of a communicator's members, in the order of their positions.
    pub fn ranks_in(&self, communicator: &Communicator) -> Vec<Rank> {
        // Without this bound, a few lines that claim huge groups would take minutes to spell out.
        let size = communicator.size.filter(|size| *size as usize <= 4096 * communicator.members.len());
        match (&communicator.roster, size) {
            (Roster::Unknown, _) | (_, None) => {
                communicator.members.iter().filter_map(|member| self.processes[member.process].rank).collect()
            }
            (roster, Some(size)) => (0..size).filter_map(|position| roster.rank_at(Position(position))).collect(),
        }
    }

    /// Names processes in a sentence: by their ranks, and where those are not known, by pid or by number.
    pub fn name_processes(&self, indices: impl IntoIterator<Item = ProcessId>) -> String {
        let processes: Vec<&Process> = indices.into_iter().map(|index| &self.processes[index]).collect();
        match (processes.iter().map(|process| process.rank).collect::<Option<Vec<Rank>>>(), &processes[..]) {
            (Some(ranks), _) => crate::name_ranks(ranks),
            (None, [only]) => only.name(),
            (None, _) => format!("{} processes", processes.len()),
        }
    }

    /// Names a communicator in a sentence: `default_pg`, `tp [4,5]` or `communicator [0-7]`.
    pub fn label(&self, communicator: &Communicator) -> String {
        let kind = communicator.description.as_deref().unwrap_or(communicator.noun());
        let ranks = self.ranks_in(communicator);
        match communicator.size {
            _ if kind == Communicator::DEFAULT_GROUP => kind.to_owned(),
            Some(size) if ranks.len() < size as usize => format!("{kind} of {size} ranks"),
            _ if ranks.is_empty() => kind.to_owned(),
            None if communicator.source == Source::Message => format!("{kind} with {}", crate::name_ranks(ranks)),
            _ => format!("{kind} [{}]", format_ranges(ranks.iter().map(|rank| rank.0), 4)),
        }
    }
}

/// A group of ranks as one source shows it.
#[derive(Debug, Clone)]
pub struct Communicator {
    /// The source of its members' calls.
    pub source: Source,
    /// PyTorch's name for it.
    pub name: Option<Arc<str>>,
    /// The label that it shares with the other groups of its kind, such as `tp`.
    pub description: Option<Arc<str>>,
    /// How many members it has, seen or not.
    pub size: Option<u32>,
    /// The members that have a track, by position where positions are known.
    pub members: Vec<Member>,
    /// Which rank has which position.
    pub roster: Roster,
    /// How its members were found.
    pub basis: Basis,
    /// Communicators with equal values play one role for different ranks, as the TP groups of a job do.
    pub family: usize,
}

impl Communicator {
    /// PyTorch's description of the group of all ranks.
    pub const DEFAULT_GROUP: &str = "default_pg";

    /// How many members have no track.
    pub fn unseen_members(&self) -> usize {
        self.size.map_or(0, |size| (size as usize).saturating_sub(self.members.len()))
    }

    /// What its library calls it.
    pub fn noun(&self) -> &'static str {
        if self.source == Source::Log { "communicator" } else { "group" }
    }
}

/// One process's part in a communicator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Member {
    /// The process.
    pub process: ProcessId,
    /// Index into that process's tracks.
    pub track: usize,
    /// Index into that track's handles.
    pub handle: u16,
    /// Its position.
    pub position: Option<Position>,
}

/// The global rank at each position of a communicator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Roster {
    /// Only the ranks of the members that were seen are known.
    Unknown,
    /// Every rank, by position.
    Listed(Arc<[Rank]>),
    /// Evenly spaced ranks.
    Strided {
        /// The rank at position 0.
        first: u32,
        /// The distance between neighbours.
        stride: u32,
    },
}

impl Roster {
    /// The rank at `position`.
    pub fn rank_at(&self, position: Position) -> Option<Rank> {
        match self {
            Self::Unknown => None,
            Self::Listed(ranks) => ranks.get(position.index()).copied(),
            Self::Strided { first, stride } => stride.checked_mul(position.0)?.checked_add(*first).map(Rank),
        }
    }
}

/// How the members of a communicator were found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Records state its identity and its size.
    Stated,
    /// Records state its identity, and the members are the ranks seen to use it. There may be more.
    Observed,
    /// No record states its identity: handles were joined by size, order of creation and layout.
    Assumed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_found_whichever_others_are_missing() {
        for present in 0..1u32 << 10 {
            let ranks = (0..10).filter(|rank| present >> rank & 1 == 1).map(|rank| Some(Rank(rank))).chain([None; 2]);
            let job =
                Job { processes: ranks.map(|rank| Process { rank, ..Process::default() }).collect(), ..Job::default() };
            for rank in (0..14).map(Rank) {
                let searched = job.processes.iter().position(|process| process.rank == Some(rank));
                assert_eq!(job.process_of(rank), searched.map(ProcessId::new));
            }
        }
    }
}
