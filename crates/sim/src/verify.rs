//! Runs an operation's programs on real numbers, and compares every rank's result with the collective's definition.
//!
//! Floating-point inputs are whole numbers, small enough that every partial sum is exact in any order. So the
//! comparison needs no tolerance that could hide a lost contribution.

use std::sync::Mutex;

use half::{bf16, f16};
use ranklens_model::units::format_bytes;
use ranklens_model::{Collective, DataType, Origin};
use rustc_hash::FxHashMap;

use crate::engine::{self, Observer, Operation, Receipt};
use crate::error::Error;
use crate::program::{Landing, Problem, Span};

/// The most that ranks times size may come to.
const MOST_VERIFIED_BYTES: u64 = 2 << 30;
/// Runs larger than this take turns, so that a sweep's memory does not grow with the number of cores.
const LARGE_RUN_BYTES: u64 = 64 << 20;
static LARGE_RUN: Mutex<()> = Mutex::new(());

/// Refuses a run that cannot be verified.
pub(crate) fn admit(ranks: u32, bytes: u64, data_type: DataType) -> Result<(), Error> {
    if matches!(data_type, DataType::Fp8E4m3 | DataType::Fp8E5m2) {
        return Err(Error::Request(format!("{data_type} cannot be verified; use int8, which takes the same time")));
    }
    if bytes.saturating_mul(ranks.into()) <= MOST_VERIFIED_BYTES {
        return Ok(());
    }
    Err(Error::Request(format!(
        "{ranks} ranks of {} are more than the limit of {} for --verify; verify sizes up to {}, or fewer ranks",
        format_bytes(bytes),
        format_bytes(MOST_VERIFIED_BYTES),
        format_bytes(MOST_VERIFIED_BYTES / u64::from(ranks)),
    )))
}

/// Describes the first wrong element; `None` if all are right.
pub(crate) fn find_mistake(operation: Operation<'_>, data_type: DataType) -> Result<Option<String>, Error> {
    let problem = operation.problem;
    let _turn = (problem.bytes() * u64::from(problem.size()) > LARGE_RUN_BYTES).then(|| LARGE_RUN.lock());
    // Wrapping sums of signed and unsigned integers have the same bits.
    match data_type {
        DataType::Float16 => check_random::<f16>(operation),
        DataType::Bfloat16 => check_random::<bf16>(operation),
        DataType::Float32 => check_random::<f32>(operation),
        DataType::Float64 => check_random::<f64>(operation),
        DataType::Int32 | DataType::Uint32 => check_random::<i32>(operation),
        DataType::Int64 | DataType::Uint64 => check_random::<i64>(operation),
        DataType::Int8 | DataType::Uint8 | DataType::Fp8E4m3 | DataType::Fp8E5m2 => check_random::<i8>(operation),
    }
}

pub(crate) trait Element: Copy + Default + PartialEq + std::fmt::Display {
    /// Whole numbers up to this are exact; for an integer type, whose sums may wrap, all are.
    const EXACT: u32;

    fn from_whole(number: i32) -> Self;
    fn from_sum(sum: i64) -> Self {
        Self::from_whole(sum as i32)
    }
    fn plus(self, other: Self) -> Self;
}

macro_rules! floats {
    ($($type:ty: $exact:expr, $convert:expr;)*) => {$(
        impl Element for $type {
            const EXACT: u32 = $exact;

            fn from_whole(number: i32) -> Self {
                $convert(number as f32)
            }

            fn plus(self, other: Self) -> Self {
                self + other
            }
        }
    )*};
}
floats!(f16: 1 << 11, f16::from_f32; bf16: 1 << 8, bf16::from_f32; f32: 1 << 24, f32::from; f64: 1 << 24, f64::from;);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Element for $type {
            const EXACT: u32 = u32::MAX;

            fn from_whole(number: i32) -> Self {
                number as Self
            }

            fn from_sum(sum: i64) -> Self {
                sum as Self
            }

            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
        }
    )*};
}
integers!(i8, i32, i64);

fn check_random<T: Element>(operation: Operation<'_>) -> Result<Option<String>, Error> {
    let terms = if operation.problem.collective.reduces() { operation.problem.size() } else { 1 };
    // With random signs a partial sum stays within 8 standard deviations, but for a chance of 1 in 10^13.
    let room = f64::from(T::EXACT.min(1 << 30)) / f64::from(terms).min(8.0 * f64::from(terms).sqrt());
    let (largest, every) = if room >= 1.0 { (room as u64, 1) } else { (1, room.powi(-2).ceil() as u32) };
    let input = |position: u32, index: u64| {
        let bits = (index as u32).wrapping_add(position.wrapping_mul(0x9e37_79b9)).wrapping_mul(0x85eb_ca6b);
        let bits = (bits ^ bits >> 15 ^ position).wrapping_mul(0xc2b2_ae35);
        let bits = (bits ^ bits >> 13).wrapping_mul(0x27d4_eb2f);
        let size = 1 + ((u64::from(bits << 1) * largest) >> 32) as i32;
        let is_given = every == 1 || position.wrapping_add(index as u32).is_multiple_of(every);
        if !is_given {
            0
        } else if bits >> 31 == 0 {
            size
        } else {
            -size
        }
    };
    let mistake = check::<T>(operation, input)?;
    // Where the type is too narrow for every rank to add something, integers show what the zeros would hide.
    if mistake.is_none() && every > 1 { check_random::<i32>(operation) } else { Ok(mistake) }
}

fn check<T: Element>(operation: Operation<'_>, input: impl Fn(u32, u64) -> i32) -> Result<Option<String>, Error> {
    let problem = operation.problem;
    let buffers = match run_on::<T>(operation, &input) {
        Ok(buffers) => buffers,
        Err(Error::Program(mistake)) => return Ok(Some(mistake)),
        Err(other) => return Err(other),
    };
    let mut sums = vec![0i64; if problem.collective.reduces() { problem.elements as usize } else { 0 }];
    for position in 0..problem.size() {
        (0..).zip(&mut sums).for_each(|(index, sum)| *sum += i64::from(input(position, index)));
    }
    let sums: Vec<T> = sums.into_iter().map(T::from_sum).collect();
    for (position, buffer) in (0..).zip(&buffers[..problem.members.len()]) {
        for block in 0..problem.collective.output_blocks(problem.members.len(), position == problem.root) {
            let origin =
                problem.collective.origin(problem.members.len(), problem.root as usize, position as usize, block);
            let expected = match origin {
                Origin::Reduction { block } => &sums[indices(input_span(&problem, position, block))],
                Origin::Copy { from, block } => &indices(input_span(&problem, from as u32, block))
                    .map(|index| T::from_whole(input(from as u32, index as u64)))
                    .collect::<Vec<T>>()[..],
            };
            let start = output_start(&problem, position, block as u32) as usize;
            let got = |index: usize| buffer.get(start + index).copied().unwrap_or_default();
            if let Some(index) = (0..expected.len()).find(|index| got(*index) != expected[*index]) {
                let (rank, got, expected) = (problem.members[position as usize], got(index), expected[index]);
                return Ok(Some(format!("rank {rank} has {got} for element {index} of block {block}, not {expected}")));
            }
        }
    }
    Ok(None)
}

/// Every position's buffer after the operation, given each element of its input.
pub(crate) fn run_on<T: Element>(
    operation: Operation<'_>,
    input: impl Fn(u32, u64) -> i32,
) -> Result<Vec<Vec<T>>, Error> {
    let problem = operation.problem;
    let mut buffers = vec![Vec::new(); problem.members.len() + operation.program.switches().len()];
    for (position, buffer) in (0..problem.size()).zip(&mut buffers) {
        for block in 0..problem.collective.input_blocks(problem.members.len(), position == problem.root) {
            let span = input_span(&problem, position, block);
            for (index, element) in (span.start..).zip(room(buffer, span)) {
                *element = T::from_whole(input(position, index));
            }
        }
    }
    let mut data = Data { buffers, spare: problem.elements, in_flight: FxHashMap::default(), misfit: None };
    engine::run(&[operation], &mut data)?;
    data.misfit.map_or(Ok(data.buffers), |misfit| Err(Error::Program(misfit)))
}

/// Where a block of a position's input lies.
fn input_span(problem: &Problem<'_>, position: u32, block: usize) -> Span {
    match problem.collective {
        Collective::AllGather | Collective::Gather => problem.blocks().part(position),
        Collective::ReduceScatter | Collective::AllToAll | Collective::Scatter => problem.blocks().part(block as u32),
        _ => problem.whole(),
    }
}

/// Where a block of a position's result starts.
fn output_start(problem: &Problem<'_>, position: u32, block: u32) -> u64 {
    match problem.collective {
        Collective::AllGather | Collective::Gather => problem.blocks().part(block).start,
        Collective::ReduceScatter | Collective::Scatter => problem.blocks().part(position).start,
        Collective::AllToAll => problem.elements + u64::from(block) * problem.blocks().part(position).length,
        Collective::SendRecv => problem.elements,
        _ => 0,
    }
}

fn indices(span: Span) -> std::ops::Range<usize> {
    span.start as usize..(span.start + span.length) as usize
}

/// A span of a buffer, which grows to hold it.
fn room<T: Element>(buffer: &mut Vec<T>, span: Span) -> &mut [T] {
    buffer.resize(buffer.len().max(indices(span).end), T::default());
    &mut buffer[indices(span)]
}

struct Data<T> {
    buffers: Vec<Vec<T>>,
    /// Where the spare room starts.
    spare: u64,
    in_flight: FxHashMap<u32, Vec<T>>,
    misfit: Option<String>,
}

impl<T: Element> Observer for Data<T> {
    fn sent(&mut self, message: u32, from: u32, span: Span) {
        self.in_flight.insert(message, room(&mut self.buffers[from as usize], span).to_vec());
    }

    fn received(&mut self, receipt: &Receipt) {
        let Receipt { from, to, landing, span, .. } = *receipt;
        let payload = self.in_flight.remove(&receipt.message).unwrap_or_default();
        if payload.len() as u64 != span.length {
            let (sent, to, expected) = (payload.len(), to.position, span.length);
            self.misfit
                .get_or_insert(format!("position {from} sent {sent} elements to {to}, which expected {expected}"));
            return;
        }
        let buffer = &mut self.buffers[to.position as usize];
        match landing {
            Landing::Store => room(buffer, span).copy_from_slice(&payload),
            _ => room(buffer, span).iter_mut().zip(&payload).for_each(|(sum, term)| *sum = sum.plus(*term)),
        }
        if landing == Landing::ReduceAndKeep {
            room(buffer, span.shifted(self.spare)).copy_from_slice(&payload);
        }
    }
}
