//! Reductions that MPI lacks, as functions for `MPI_Op_create`. With them narrow types travel at their own size.

use std::ffi::{c_int, c_void};
use std::slice;

use ranklens_model::{DataType, ReduceOp};

use crate::element::{Number, with_number};
use crate::reduce::accumulate;

pub(super) type Operator = unsafe extern "C" fn(*const u8, *mut u8, *const c_int, *const c_void);

/// Our sum, product, maximum and minimum for a type, or `None` where MPI's own serve.
///
/// Bytes and unsigned integers get ours too, so that they wrap and compare alike on every library.
pub(super) fn own(data_type: DataType) -> Option<[Operator; 4]> {
    fn all<T: Number>() -> [Operator; 4] {
        [operator::<T, 0>, operator::<T, 1>, operator::<T, 2>, operator::<T, 3>]
    }
    let native = matches!(data_type, DataType::Int32 | DataType::Int64 | DataType::Float32 | DataType::Float64);
    (!native).then(|| with_number!(data_type, all()))
}

unsafe extern "C" fn operator<T: Number, const OP: usize>(
    other: *const u8,
    totals: *mut u8,
    count: *const c_int,
    _element: *const c_void,
) {
    // SAFETY: MPI passes two separate arrays of `count` elements, of the type that goes with this operator.
    unsafe {
        let bytes = *count as usize * size_of::<T>();
        if bytes > 0 {
            accumulate::<T>(
                ReduceOp::ALL[OP],
                slice::from_raw_parts(other, bytes),
                slice::from_raw_parts_mut(totals, bytes),
            );
        }
    }
}
