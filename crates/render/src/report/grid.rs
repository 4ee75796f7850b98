//! Ranks against the last operations of their groups. Sibling groups share a grid and equal ranks share a row, so the
//! odd one has a row to itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ranklens_align::{Alignment, Cell, Lane, LaneKind};
use ranklens_model::units::counted;
use ranklens_model::{Job, Rank, Source, State, name_ranks};

use super::Report;

const MOST_GRIDS: usize = 6;
const MOST_ROWS: usize = 10;
const COLUMNS: usize = 7;
/// How many operations are shown after the first that went wrong.
const AFTERMATH: usize = 2;

pub(super) struct Grids {
    pub(super) shown: Vec<Grid>,
    /// How many groups have no grid.
    pub(super) left_out: usize,
    /// Whether the source cannot show that a call finished.
    pub(super) is_from_logs: bool,
}

pub(super) struct Grid {
    pub(super) title: String,
    /// The number and the kind of each operation.
    pub(super) columns: Vec<(u64, &'static str)>,
    pub(super) rows: Vec<Row>,
    /// How many ranks have no row.
    pub(super) left_out: usize,
}

pub(super) struct Row {
    pub(super) name: String,
    pub(super) is_blamed: bool,
    pub(super) marks: Vec<Mark>,
}

/// One rank's part in one operation.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    pub(super) class: &'static str,
    pub(super) text: String,
}

fn mark(class: &'static str, text: &str) -> Mark {
    Mark { class, text: text.to_owned() }
}

/// What lanes must share to be in one grid: the family of their groups, and their columns.
type Key = (usize, bool, Vec<(u64, &'static str)>);

struct Maker<'a> {
    job: &'a Job,
    blamed: BTreeSet<Rank>,
    waiting: BTreeSet<Rank>,
}

impl Grids {
    pub(super) fn new(report: Report<'_>) -> Option<Self> {
        let (_, job) = report.diagnosis?;
        let has_calls = |source: &Source| {
            job.processes.iter().filter_map(|process| process.track(*source)).any(|track| !track.calls.is_empty())
        };
        let source = [Source::Dump, Source::Log, Source::Message].into_iter().find(has_calls)?;
        let (blamed, waiting) =
            (report.ranks_in_findings(|finding| &finding.ranks), report.ranks_in_findings(|finding| &finding.waiting));
        let (alignment, maker) = (Alignment::new(job, source), Maker { job, blamed, waiting });
        let mut siblings: BTreeMap<Key, Vec<&Lane>> = BTreeMap::new();
        for lane in
            alignment.lanes.iter().filter(|lane| lane.kind == LaneKind::Collectives || first_trouble(lane).is_some())
        {
            let kind = |row| lane.sides(job, row).first().map_or("", |side| side.signature.op.name());
            let columns = window(lane).map(|row| (lane.number(row), kind(row))).collect();
            let key = (job.communicators[lane.communicator].family, lane.kind == LaneKind::Collectives, columns);
            siblings.entry(key).or_default().push(lane);
        }
        let mut siblings: Vec<(Key, Vec<&Lane>)> = siblings.into_iter().collect();
        siblings.sort_by_cached_key(|(_, lanes)| Reverse(lanes.iter().map(|lane| maker.interest(lane)).max()));
        let left_out = siblings.iter().skip(MOST_GRIDS).map(|(_, lanes)| lanes.len()).sum();
        let shown: Vec<Grid> =
            siblings.into_iter().take(MOST_GRIDS).map(|((.., columns), lanes)| maker.grid(columns, &lanes)).collect();
        (!shown.is_empty()).then_some(Self { shown, left_out, is_from_logs: source == Source::Log })
    }
}

fn first_trouble(lane: &Lane) -> Option<usize> {
    let fault = lane.faults.iter().find(|fault| !fault.is_doubtful).map(|fault| fault.row);
    fault.into_iter().chain(lane.first_unreached_row()).min().filter(|_| !lane.is_doubtful)
}

fn window(lane: &Lane) -> Range<usize> {
    let end = first_trouble(lane).map_or(lane.rows, |row| lane.rows.min(row + 1 + AFTERMATH));
    end.saturating_sub(COLUMNS)..end
}

impl Maker<'_> {
    fn is_among(&self, ranks: &BTreeSet<Rank>, process: usize) -> bool {
        self.job.processes[process].rank.is_some_and(|rank| ranks.contains(&rank))
    }

    /// Higher for the lanes that an engineer looks at first.
    fn interest(&self, lane: &Lane) -> (bool, bool, bool, usize) {
        let has_blamed = lane.columns.iter().any(|column| self.is_among(&self.blamed, column.member.process));
        let trouble = first_trouble(lane);
        (trouble.is_some(), has_blamed, trouble.is_some_and(|row| lane.fault(row).is_some()), lane.columns.len())
    }

    fn grid(&self, columns: Vec<(u64, &'static str)>, lanes: &[&Lane]) -> Grid {
        let mut folded: BTreeMap<(Reverse<bool>, Vec<Mark>), Vec<usize>> = BTreeMap::new();
        let mut unseen = BTreeSet::new();
        for lane in lanes {
            let mut operations: Vec<_> = window(lane).map(|row| self.marks(lane, row).into_iter()).collect();
            for process in lane.columns.iter().map(|column| column.member.process) {
                let marks = operations.iter_mut().filter_map(Iterator::next).collect();
                folded.entry((Reverse(self.is_among(&self.blamed, process)), marks)).or_default().push(process);
            }
            if lane.unseen > 0 && lane.kind == LaneKind::Collectives {
                let seen: BTreeSet<Option<Rank>> =
                    lane.columns.iter().map(|column| self.job.processes[column.member.process].rank).collect();
                let members = self.job.ranks_in(&self.job.communicators[lane.communicator]);
                unseen.extend(members.into_iter().filter(|rank| !seen.contains(&Some(*rank))));
            }
        }
        let mut folded: Vec<_> = folded.into_iter().collect();
        folded.sort_by_key(|((is_blamed, _), processes)| (*is_blamed, processes.len(), processes[0]));
        // The last row is the majority, which the others are read against.
        let hidden = folded.drain(MOST_ROWS.min(folded.len()) - 1..folded.len() - 1);
        let left_out = hidden.map(|(_, processes)| processes.len()).sum();
        let row = |((Reverse(is_blamed), marks), processes)| Row {
            name: self.job.name_processes(processes),
            is_blamed,
            marks,
        };
        let mut rows: Vec<Row> = folded.into_iter().map(row).collect();
        let (blamed, others): (Vec<Rank>, Vec<Rank>) = unseen.into_iter().partition(|rank| self.blamed.contains(rank));
        for (ranks, is_blamed) in [(blamed, true), (others, false)].into_iter().filter(|(ranks, _)| !ranks.is_empty()) {
            let marks = vec![mark("unseen", "no record"); columns.len()];
            rows.insert(if is_blamed { 0 } else { rows.len() }, Row { name: name_ranks(ranks), is_blamed, marks });
        }
        Grid { title: self.title(lanes), columns, rows, left_out }
    }

    fn title(&self, lanes: &[&Lane]) -> String {
        let first = &self.job.communicators[lanes[0].communicator];
        let groups = match (lanes.len(), &first.description, first.size) {
            (1, ..) => self.job.label(first),
            (count, Some(description), _) => format!("{description}: {}", counted(count, first.noun())),
            (count, None, Some(size)) => {
                format!("{} of {}", counted(count, first.noun()), counted(size as usize, "rank"))
            }
            (count, None, None) => counted(count, first.noun()),
        };
        if lanes[0].kind == LaneKind::Collectives { groups } else { format!("Messages in {groups}") }
    }

    /// Every party's part in one operation.
    fn marks(&self, lane: &Lane, row: usize) -> Vec<Mark> {
        let lacks_one = lane.row(row).any(|(_, cell)| cell == Cell::NotReached);
        let of_cell = |(member, cell): (&ranklens_model::Member, Cell)| match cell {
            Cell::Call(call) => match self.job.track(member).calls[call].state {
                State::Completed => mark("done", "finished"),
                State::Pending => mark("waiting", "waiting"),
                _ if lacks_one && self.is_among(&self.waiting, member.process) => mark("waiting", "waiting"),
                State::Issued | State::Retired => mark("done", "called"),
            },
            Cell::Finished => mark("done", "finished"),
            Cell::Skipped => mark("odd", "skipped"),
            // Most who have not come are held up elsewhere.
            Cell::NotReached if self.is_among(&self.blamed, member.process) => mark("odd", "never came"),
            Cell::NotReached => mark("absent", "not reached"),
            Cell::Passed | Cell::Unknown => mark("unseen", "no record"),
        };
        let mut marks: Vec<Mark> = lane.row(row).map(of_cell).collect();
        let sides = lane.sides(self.job, row);
        let is_sure = !lane.is_doubtful && lane.fault(row).is_some_and(|fault| !fault.is_doubtful);
        for side in sides.iter().filter(|_| is_sure && sides.len() > 1) {
            for &(column, _) in &side.calls {
                let is_odd = self.is_among(&self.blamed, lane.columns[column].member.process)
                    || side.calls.len() < sides[0].calls.len();
                marks[column] =
                    Mark { class: if is_odd { "odd" } else { "differs" }, text: side.signature.to_string() };
            }
        }
        marks
    }
}
