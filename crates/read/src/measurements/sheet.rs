//! One run of nccl-tests as it was printed, and what can be worked out from it.
//!
//! Old versions do not name the collective, and a table cut out of a log does not list the ranks. Both show in the
//! rows: the size over the count, `busbw` over `algbw`, the reduction, the root, and which halves were checked.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ranklens_model::Collective::{
    self, AllGather, AllReduce, AllToAll, Broadcast, Gather, Reduce, ReduceScatter, Scatter, SendRecv,
};
use ranklens_model::{MeasuredRun, Measurements, Rank, stats, units};
use rustc_hash::FxHashSet;

use super::row::Row;
use crate::{file_name, words};

/// Half of the last digit of a printed bandwidth, and a little more.
const ROUNDING: f64 = 0.0051;

#[derive(Clone)]
pub(super) struct Device {
    pub(super) rank: u32,
    pub(super) group: u32,
    pub(super) host: String,
    pub(super) name: String,
}

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) file: Arc<str>,
    pub(super) line: Option<u64>,
    program: Option<String>,
    pub(super) devices: Vec<Device>,
    conditions: Vec<String>,
    pub(super) is_in_milliseconds: bool,
    /// Under `-C 1` the time column is not that of the collective.
    pub(super) has_host_times: bool,
    pub(super) rows: Vec<Row>,
    pub(super) damaged_rows: usize,
}

impl Sheet {
    pub(super) fn new(file: Arc<str>) -> Self {
        Self { file, ..Self::default() }
    }

    pub(super) fn start_program(&mut self, name: &str) {
        self.program = Some(file_name::base(name).to_owned());
    }

    pub(super) fn note_condition(&mut self, condition: &str) {
        if self.conditions.len() < 8 && !self.conditions.iter().any(|known| known == condition) {
            self.conditions.push(condition.to_owned());
        }
    }

    pub(super) fn note_version_code(&mut self, code: u64) {
        let major = if code < 10_000 { 1000 } else { 10_000 };
        self.note_condition(&format!("NCCL {}.{}.{}", code / major, code % major / 100, code % 100));
    }

    /// Adds the run to `found`, if it has any usable row.
    pub(super) fn finish(mut self, found: &mut Measurements) {
        let mut run = MeasuredRun::new(self.file.clone(), self.line);
        self.rows.retain(|row| row.bytes > 0 && row.count > 0);
        let rows = self.rows.len();
        run.times = self.times(&mut run.worked_out);
        let lost = self.damaged_rows + rows - run.times.len();
        if lost > 0 && (rows > 0 || !self.devices.is_empty()) {
            found.notes.push(format!("{run}: {} without a usable time left out.", units::counted(lost, "row")));
        }
        if self.program.as_deref().is_some_and(|program| program.contains("hypercube")) {
            return found.notes.push(format!("{run}: left out, because hypercube is not a collective."));
        }
        let Some(largest) = self.rows.iter().max_by_key(|row| row.bytes).filter(|_| !run.times.is_empty()) else {
            return;
        };
        run.collectives = self.collectives(largest, &mut run.worked_out);
        self.place(largest, &mut run);
        run.conditions.extend(self.conditions);
        found.runs.push(run);
    }

    /// The size and time of every row that has them. `algbw` stands in where the time column cannot be used.
    fn times(&self, worked_out: &mut Vec<String>) -> Vec<(u64, f64)> {
        let from_bandwidth = |row: &Row| (row.algbw >= 0.2).then(|| row.bytes as f64 / row.algbw / 1e3);
        let scale = stats::median(self.rows.iter().filter_map(|row| Some(from_bandwidth(row)? / row.time)));
        let is_in_milliseconds = !self.has_host_times && scale.map_or(self.is_in_milliseconds, |scale| scale > 400.0);
        if self.has_host_times {
            worked_out.push("the times, from algbw, because the time column is the host's".to_owned());
        }
        let time = |row: &Row| match row.time {
            _ if self.has_host_times => from_bandwidth(row),
            time if is_in_milliseconds => Some(time * 1e3),
            time if row.is_time_coarse => from_bandwidth(row).or(Some(time)),
            // A row that other output has torn does not agree with itself. Old all_gather is off by at most 2.
            time => {
                Some(time).filter(|time| from_bandwidth(row).is_none_or(|other| (0.4..2.5).contains(&(other / time))))
            }
        };
        let times = self.rows.iter().filter_map(|row| Some((row.bytes, time(row)?)));
        times.filter(|(bytes, time)| super::is_plausible(*bytes, *time)).collect()
    }

    fn collectives(&self, row: &Row, worked_out: &mut Vec<String>) -> Vec<Collective> {
        if let Some(named) = self.program.as_deref().and_then(|program| named_in(program, &Collective::ALL)) {
            return vec![named];
        }
        let (is_split, has_root) = (blocks(row) > 1, row.root.is_some_and(|root| root >= 0));
        let is_two_ranks = self.ranks_by_bandwidths().contains(&2) && self.devices.len() <= 2;
        let candidates: &[Collective] = match (is_split, has_root, row.reduces, row.checked) {
            (true, true, ..) => &[Gather, Scatter],
            (true, false, true, _) => &[ReduceScatter],
            (true, false, false, [true, false]) => &[AllToAll],
            (true, false, false, [_, true]) => &[AllGather],
            (true, false, false, _) => &[AllGather, AllToAll],
            (false, true, true, _) => &[Reduce],
            (false, true, false, _) => &[Broadcast],
            (false, false, false, _) | (false, false, _, [true, false]) => &[SendRecv],
            _ if row.root.is_none() || row.checked[1] || self.rows.iter().any(|row| row.busbw > row.algbw) => {
                &[AllReduce]
            }
            _ if is_two_ranks => &[AllReduce, SendRecv],
            _ => &[SendRecv],
        };
        let (how, found) = match (candidates, named_in(file_name::base(&self.file), candidates)) {
            ([only], _) => ("columns", *only),
            (_, Some(named)) => ("columns and the file's name", named),
            _ => return candidates.to_vec(),
        };
        worked_out.push(format!("the collective, from the {how}"));
        vec![found]
    }

    /// The numbers of ranks for which an all-reduce would print these bandwidths.
    fn ranks_by_bandwidths(&self) -> RangeInclusive<u32> {
        let (mut least, mut most) = (0.0f64, 2.0f64);
        for row in self.rows.iter().filter(|row| row.algbw > 0.1) {
            // From 1000 on, a decimal is dropped.
            let slack = if row.busbw < 1000.0 { ROUNDING } else { 10.0 * ROUNDING };
            least = least.max((row.busbw - slack) / (row.algbw + slack));
            most = most.min((row.busbw + slack) / (row.algbw - slack));
        }
        let ranks = |factor: f64| (2.0 / (2.0 - factor).max(0.0)).min(Rank::LIMIT.into());
        ranks(least).ceil() as u32..=ranks(most) as u32
    }

    /// Sets the ranks, the nodes and the device.
    fn place(&self, largest: &Row, run: &mut MeasuredRun) {
        let group: Vec<&Device> = self.devices.iter().filter(|device| device.group == self.devices[0].group).collect();
        let hosts = group.iter().map(|device| &device.host).collect::<FxHashSet<_>>().len() as u32;
        let listed = group.len() as u32;
        let possible = match run.collectives[..] {
            [AllReduce] if !self.ranks_by_bandwidths().is_empty() => self.ranks_by_bandwidths(),
            _ if blocks(largest) > 1 => blocks(largest)..=blocks(largest),
            _ => 1..=Rank::LIMIT,
        };
        run.device = group.first().map(|device| device.name.clone()).filter(|name| !name.is_empty());
        let has_no_gap = (0..).zip(&self.devices).all(|(rank, device)| device.rank == rank);
        if has_no_gap && possible.contains(&listed) {
            (run.ranks, run.nodes) = (Some(listed), Some(hosts));
            if group.len() < self.devices.len() {
                run.conditions.push("several groups at once".to_owned());
            }
            return;
        }
        let last_listed = self.devices.last().map(|device| device.rank + 1).filter(|_| !has_no_gap);
        let in_name: FxHashSet<u32> =
            words::numbers(file_name::base(&self.file)).filter(|n| possible.contains(n)).collect();
        let (ranks, how) = match last_listed.filter(|ranks| possible.contains(ranks)) {
            _ if possible.start() == possible.end() => (*possible.start(), "the columns"),
            Some(ranks) => (ranks, "the last device"),
            None if in_name.len() == 1 && *possible.start() > 16 => {
                (in_name.iter().sum(), "the columns and the file's name")
            }
            None => return,
        };
        run.ranks = Some(ranks);
        run.worked_out.push(format!("the ranks, from {how}"));
        // A shortened list still shows the size of a node if it runs on into the second one.
        let mut unbroken = (0..).zip(&group).take_while(|(rank, device)| device.rank == *rank);
        if let Some((per_node, _)) =
            unbroken.find(|(_, device)| device.host != group[0].host).filter(|(size, _)| *size > 1 || listed > 2)
        {
            run.nodes = Some(ranks.div_ceil(per_node));
            run.worked_out.push("the nodes, from the start of the list of devices".to_owned());
        }
    }
}

/// The size over the bytes of `count` elements, which is the number of ranks for a collective that splits its buffer.
fn blocks(row: &Row) -> u32 {
    (row.bytes / row.count / row.data_type.size() as u64).min(Rank::LIMIT.into()) as u32
}

/// The collective among `candidates` that a name such as `all_gather_perf_mpi` holds.
fn named_in(name: &str, candidates: &[Collective]) -> Option<Collective> {
    let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let held = Collective::ALL.into_iter().filter(|collective| letters(name).contains(&letters(collective.name())));
    held.max_by_key(|collective| collective.name().len()).filter(|collective| candidates.contains(collective))
}
