//! Reductions in host memory.

use ranklens_model::{DataType, ReduceOp};

use crate::element::{Accumulator, Number, from_bytes, with_number};

/// Elements that are reduced at a time: few enough to stay in the first-level cache.
pub(crate) const TILE: usize = 1024;

/// Reduces `inputs`, each as long as `output`, and divides by `divisor`. Narrow floats are rounded once, at the end.
pub(crate) fn reduce(data_type: DataType, op: ReduceOp, divisor: usize, inputs: &[&[u8]], output: &mut [u8]) {
    with_number!(data_type, reduce_as(op, divisor, inputs, output))
}

fn reduce_as<T: Number>(op: ReduceOp, divisor: usize, inputs: &[&[u8]], output: &mut [u8]) {
    let tile_bytes = TILE * size_of::<T>();
    let mut totals = vec![T::Wide::default(); TILE.min(output.len() / size_of::<T>())];
    for (index, output) in output.chunks_mut(tile_bytes).enumerate() {
        let tile = index * tile_bytes..index * tile_bytes + output.len();
        let values = |input: usize| from_bytes::<T>(&inputs[input][tile.clone()]).map(T::widen);
        totals.iter_mut().zip(values(0)).for_each(|(total, value)| *total = value);
        for input in 1..inputs.len() {
            let pairs = totals.iter_mut().zip(values(input));
            // With the reduction a constant in each loop, the compiler vectorises it.
            match op {
                ReduceOp::Sum | ReduceOp::Avg => pairs.for_each(|(a, b)| *a = a.combine(b, ReduceOp::Sum)),
                ReduceOp::Prod => pairs.for_each(|(a, b)| *a = a.combine(b, ReduceOp::Prod)),
                ReduceOp::Max => pairs.for_each(|(a, b)| *a = a.combine(b, ReduceOp::Max)),
                ReduceOp::Min => pairs.for_each(|(a, b)| *a = a.combine(b, ReduceOp::Min)),
            }
        }
        if divisor > 1 {
            totals.iter_mut().for_each(|total| *total = total.divide(divisor));
        }
        output.chunks_exact_mut(size_of::<T>()).zip(&totals).for_each(|(bytes, total)| T::narrow(*total).store(bytes));
    }
}

/// Combines `other` into `totals`, element by element.
#[inline(always)]
pub(crate) fn accumulate<T: Number>(op: ReduceOp, other: &[u8], totals: &mut [u8]) {
    for (bytes, value) in totals.chunks_exact_mut(size_of::<T>()).zip(from_bytes::<T>(other)) {
        T::narrow(T::load(bytes).widen().combine(value.widen(), op)).store(bytes);
    }
}
