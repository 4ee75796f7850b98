//! The benchmark of one collective, by the method of nccl-tests.

use std::iter;
use std::time::{Duration, Instant};

use ranklens_comm::{Backend, Batch, Buffer, ProcessGroup, Rank, Result, World};
use ranklens_model::{Collective, DataType, ReduceOp};
use serde::Serialize;

use crate::pattern::{Pattern, mix};
use crate::{Shortfall, Start};

/// What to measure, and how.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The collective.
    pub collective: Collective,
    /// The first size, in bytes.
    pub smallest: u64,
    /// No size is larger.
    pub largest: u64,
    /// From one size to the next.
    pub step: Step,
    /// The types to sweep.
    pub data_types: Vec<DataType>,
    /// The reductions to sweep, where the collective has one.
    pub ops: Vec<ReduceOp>,
    /// The root; `None` sweeps all, where the collective has one.
    pub root: Option<usize>,
    /// Untimed iterations before each measurement.
    pub warm_ups: usize,
    /// Timed iterations.
    pub iterations: usize,
    /// Operations grouped in one iteration.
    pub aggregated: usize,
    /// Checked iterations, apart from the timed ones.
    pub checks: usize,
    /// Repeats of each sweep; 0 never stops.
    pub cycles: usize,
    /// Whose time is reported.
    pub average: Average,
    /// What happens between iterations.
    pub blocking: Blocking,
    /// How the group starts. Its time-out is for all timed iterations together.
    pub start: Start,
}

/// From one size to the next.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    /// Add so many bytes, at least one.
    Add(u64),
    /// Multiply by at least two.
    Multiply(u64),
}

/// nccl-tests' `-a`.
#[derive(Debug, Clone, Copy)]
pub enum Average {
    /// Rank 0's time.
    First,
    /// The mean over the ranks.
    Mean,
    /// The shortest time.
    Least,
    /// The longest time.
    Greatest,
}

/// nccl-tests' `-z`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blocking {
    /// Queue all iterations, and wait once.
    Queue,
    /// Wait, and pass a barrier, after each.
    WaitAndBarrier,
    /// Wait after each.
    Wait,
    /// As `WaitAndBarrier`, but the barrier is not timed.
    UntimedBarrier,
}

/// One row of the table.
#[derive(Debug, Clone, Serialize)]
pub struct Row {
    /// nccl-tests' `size`: the bytes of the larger buffer.
    pub bytes: u64,
    /// Elements per block.
    pub count: usize,
    /// Their type.
    pub dtype: DataType,
    /// The reduction, if there is one.
    pub reduction: Option<ReduceOp>,
    /// The root, if there is one.
    pub root: Option<usize>,
    /// With separate buffers.
    #[serde(flatten)]
    pub out_of_place: Measurement,
    /// Within one buffer. A collective that cannot run so is measured with separate ones again, and not checked.
    pub in_place: Measurement,
}

/// The figures of one half of a row.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Measurement {
    /// The time of one operation.
    pub time_us: f64,
    /// Size over time, in GB/s.
    pub algbw_gbs: f64,
    /// That, scaled by the collective's factor.
    pub busbw_gbs: f64,
    /// Wrong elements on all ranks; `None` where nothing was checked.
    pub wrong: Option<u64>,
}

impl Row {
    /// The wrong elements of both halves.
    pub fn wrong(&self) -> u64 {
        self.out_of_place.wrong.unwrap_or(0) + self.in_place.wrong.unwrap_or(0)
    }
}

impl Settings {
    fn sizes(&self) -> impl Iterator<Item = u64> {
        let next = move |&size: &u64| match self.step {
            Step::Add(bytes) => size.checked_add(bytes),
            Step::Multiply(factor) => size.checked_mul(factor).map(|next| next.max(1)),
        };
        iter::successors(Some(self.smallest), next).take_while(|&size| size <= self.largest)
    }

    /// As in nccl-tests, a buffer of several blocks has blocks of a multiple of 16 bytes.
    fn count(&self, size: u64, data_type: DataType, ranks: usize) -> usize {
        let bytes = size as usize / self.collective.size_blocks(ranks);
        (if self.collective.size_blocks(2) > 1 { bytes / 16 * 16 } else { bytes }) / data_type.size()
    }

    /// The bytes of the two buffers of one operation. The second is large enough to work in place.
    fn buffer_bytes(&self, ranks: usize) -> [u64; 2] {
        let (gives, most) = (self.collective.input_blocks(ranks, true), self.collective.size_blocks(ranks));
        [if gives == most { self.largest } else { self.largest / most as u64 }, self.largest]
    }

    /// What keeps the buffers from fitting, if anything does.
    pub fn shortfall(&self, world: &World) -> Option<Shortfall> {
        let [input, output] = self.buffer_bytes(world.places().len());
        // MPI may stage one operation, and its algorithms take about as much again.
        let copies = self.aggregated + usize::from(world.backend() == Backend::Mpi);
        Shortfall::find(world.places(), iter::repeat((input as f64 + output as f64) * copies as f64))
    }

    fn patterns(&self, ranks: usize) -> impl Iterator<Item = Pattern> {
        let collective = self.collective;
        let ops = if collective.reduces() { &self.ops[..] } else { &[ReduceOp::Sum] };
        let roots = match self.root.filter(|_| collective.has_root()) {
            Some(root) => root..root + 1,
            None => 0..if collective.has_root() { ranks } else { 1 },
        };
        let pairs = self.data_types.iter().flat_map(move |&data_type| ops.iter().map(move |&op| (data_type, op)));
        let sweeps = pairs.flat_map(move |pair| roots.clone().map(move |root| (pair, root)));
        let cycles = if self.cycles == 0 { usize::MAX } else { self.cycles };
        let rows =
            sweeps.flat_map(move |sweep| (0..cycles).flat_map(move |_| self.sizes().map(move |size| (sweep, size))));
        rows.zip(0..).map(move |((((data_type, op), root), size), seed)| Pattern {
            collective,
            op,
            root,
            data_type,
            count: self.count(size, data_type, ranks),
            ranks,
            seed,
        })
    }
}

/// Runs the benchmark, and hands each row to `report` on rank 0 as soon as it is measured.
/// Every process learns whether all results were right.
pub fn run(world: &World, settings: &Settings, report: impl Fn(Row) + Sync) -> Result<bool> {
    let play = |rank: &Rank| {
        let mut player = Player::new(rank, settings)?;
        let mut all_right = true;
        for pattern in settings.patterns(rank.world_size()) {
            let row = player.row(pattern)?;
            all_right &= row.wrong() == 0;
            if rank.index() == 0 {
                report(row);
            }
        }
        player.group.destroy().map(|()| all_right)
    };
    Ok(world.run(play)?.into_iter().all(|all_right| all_right))
}

/// One rank's part.
struct Player<'a> {
    settings: &'a Settings,
    group: ProcessGroup,
    /// An input and an output for each aggregated operation.
    buffers: Vec<(Buffer, Buffer)>,
    figure: Buffer,
}

impl<'a> Player<'a> {
    fn new(rank: &Rank, settings: &'a Settings) -> Result<Self> {
        let group = rank.world_group(settings.start.options(rank))?;
        let [input, output] = settings.buffer_bytes(rank.world_size()).map(|bytes| bytes as usize);
        let pair = |_| Ok((rank.buffer(DataType::Uint8, input)?, rank.buffer(DataType::Uint8, output)?));
        let buffers = (0..settings.aggregated).map(pair).collect::<Result<_>>()?;
        Ok(Self { settings, group, buffers, figure: rank.buffer(DataType::Float64, 1)? })
    }

    fn row(&mut self, pattern: Pattern) -> Result<Row> {
        let Pattern { collective, data_type, count, ranks, .. } = pattern;
        let bytes = (collective.size_blocks(ranks) * count * data_type.size()) as u64;
        let can_be_in_place = !matches!(collective, Collective::AllToAll | Collective::SendRecv);
        let checks = self.settings.checks;
        let mut measure = |in_place: bool, checks: usize| -> Result<Measurement> {
            let pattern = Pattern { seed: mix(pattern.seed, in_place.into()) >> 1, ..pattern };
            let seconds = self.time(pattern, in_place)?;
            let algbw_gbs = if bytes == 0 { 0.0 } else { bytes as f64 / seconds / 1e9 };
            let wrong = (checks > 0).then(|| self.check(pattern, in_place)).transpose()?;
            Ok(Measurement {
                time_us: seconds * 1e6,
                algbw_gbs,
                busbw_gbs: algbw_gbs * collective.bus_factor(ranks),
                wrong,
            })
        };
        Ok(Row {
            bytes,
            count,
            dtype: data_type,
            reduction: collective.reduces().then_some(pattern.op),
            root: collective.has_root().then_some(pattern.root),
            out_of_place: measure(false, checks)?,
            in_place: measure(can_be_in_place, if can_be_in_place { checks } else { 0 })?,
        })
    }

    /// Shapes and fills the buffers, each operation's with data of its own.
    fn prepare(&mut self, pattern: Pattern, in_place: bool) -> Result<()> {
        let position = self.group.position();
        let (gives, gets) = pattern.lengths(position);
        for ((input, output), seed) in self.buffers.iter_mut().zip(pattern.seed..) {
            input.reshape(pattern.data_type, gives)?;
            output.reshape(pattern.data_type, if in_place { gives.max(gets) } else { gets })?;
            Pattern { seed, ..pattern }.fill(position, if in_place { output } else { input })?;
        }
        Ok(())
    }

    /// The seconds of one operation, combined over the ranks.
    fn time(&mut self, pattern: Pattern, in_place: bool) -> Result<f64> {
        let Settings { iterations, blocking, .. } = *self.settings;
        self.prepare(pattern, in_place)?;
        let mut batch = batch(&self.group, &mut self.buffers, pattern, in_place)?;
        batch.run_repeatedly(self.settings.warm_ups)?;
        self.group.barrier()?;
        let mut elapsed = Duration::ZERO;
        let (rounds, per_round) = if blocking == Blocking::Queue { (1, iterations) } else { (iterations, 1) };
        for _ in 0..rounds {
            let began = Instant::now();
            batch.run_repeatedly(per_round)?;
            if blocking == Blocking::WaitAndBarrier {
                self.group.barrier()?;
            }
            elapsed += began.elapsed();
            if blocking == Blocking::UntimedBarrier {
                self.group.barrier()?;
            }
        }
        let own = elapsed.as_secs_f64() / iterations as f64 / self.buffers.len() as f64;
        match self.settings.average {
            Average::First => self.combine(if self.group.position() == 0 { own } else { 0.0 }, ReduceOp::Sum),
            Average::Mean => self.combine(own / self.group.size() as f64, ReduceOp::Sum),
            Average::Least => self.combine(own, ReduceOp::Min),
            Average::Greatest => self.combine(own, ReduceOp::Max),
        }
    }

    /// The wrong elements of all ranks.
    fn check(&mut self, pattern: Pattern, in_place: bool) -> Result<u64> {
        let mut wrong = 0;
        for round in 0..self.settings.checks {
            // New data, so that what the timed iterations left behind cannot pass.
            let pattern = Pattern { seed: mix(pattern.seed, round as u64) >> 1, ..pattern };
            self.prepare(pattern, in_place)?;
            batch(&self.group, &mut self.buffers, pattern, in_place)?.run()?;
            for ((_, output), seed) in self.buffers.iter().zip(pattern.seed..) {
                wrong += Pattern { seed, ..pattern }.count_wrong(self.group.position(), output)?;
            }
        }
        // A back end that corrupts data may corrupt this sum too.
        Ok((self.combine(wrong as f64, ReduceOp::Sum)? as u64).max(wrong))
    }

    fn combine(&mut self, own: f64, op: ReduceOp) -> Result<f64> {
        self.figure.write_bytes(0, &own.to_ne_bytes())?;
        self.group.in_place(Collective::AllReduce, &mut self.figure).reduction(op).run()?;
        Ok(self.figure.to_vec::<f64>()?[0])
    }
}

fn batch<'a>(
    group: &'a ProcessGroup,
    buffers: &'a mut [(Buffer, Buffer)],
    pattern: Pattern,
    in_place: bool,
) -> Result<Batch<'a>> {
    Batch::new(buffers.iter_mut().map(|(input, output)| {
        let call = if in_place {
            group.in_place(pattern.collective, output)
        } else {
            group.collective(pattern.collective, input, output)
        };
        call.reduction(pattern.op).root(pattern.root)
    }))
}
