//! Element types: their bytes, their arithmetic, and the two 8-bit floats that Rust lacks.

use half::{bf16, f16};
use ranklens_model::{DataType, ReduceOp};

/// A Rust type that is one of the [`DataType`]s: the integers, `f32`, `f64`, and the `half` crate's two floats.
/// The 8-bit floats have none; use [`encode`] and [`decode`] for them.
pub trait Element: sealed::Number {}

pub(crate) use sealed::{Accumulator, Number};

mod sealed {
    use super::{DataType, ReduceOp};

    /// An element as it is stored.
    pub trait Number: Copy {
        const DATA_TYPE: DataType;
        /// What it is reduced in: itself, or `f32` for the narrow floats.
        type Wide: Accumulator;
        fn load(bytes: &[u8]) -> Self;
        fn store(self, bytes: &mut [u8]);
        fn widen(self) -> Self::Wide;
        fn narrow(wide: Self::Wide) -> Self;
    }

    /// An element as it is computed with. Integers wrap, as they do on a GPU.
    pub trait Accumulator: Copy + Default {
        fn combine(self, other: Self, op: ReduceOp) -> Self;
        fn divide(self, ranks: usize) -> Self;
        fn from_f64(value: f64) -> Self;
        fn to_f64(self) -> f64;
    }
}

macro_rules! accumulators {
    ($($type:ty),* => $add:path, $multiply:path, $quotient:ty) => {$(
        impl Accumulator for $type {
            #[inline(always)]
            fn combine(self, other: Self, op: ReduceOp) -> Self {
                match op {
                    ReduceOp::Sum | ReduceOp::Avg => $add(self, other),
                    ReduceOp::Prod => $multiply(self, other),
                    ReduceOp::Max => self.max(other),
                    ReduceOp::Min => self.min(other),
                }
            }
            fn divide(self, ranks: usize) -> Self {
                (self as $quotient / ranks as $quotient) as Self
            }
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

accumulators!(i8, u8, i32, u32, i64, u64 => Self::wrapping_add, Self::wrapping_mul, i128);
accumulators!(f32, f64 => std::ops::Add::add, std::ops::Mul::mul, Self);

macro_rules! numbers {
    ($($type:ty: $data_type:ident, $wide:ty, $narrow:path;)*) => {$(
        impl Number for $type {
            const DATA_TYPE: DataType = DataType::$data_type;
            type Wide = $wide;
            #[inline(always)]
            fn load(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("the bytes of one element"))
            }
            #[inline(always)]
            fn store(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_ne_bytes());
            }
            #[inline(always)]
            fn widen(self) -> $wide {
                self.into()
            }
            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                $narrow(wide)
            }
        }
        impl Element for $type {}
    )*};
}

numbers! {
    i8: Int8, i8, Self::from;
    u8: Uint8, u8, Self::from;
    i32: Int32, i32, Self::from;
    u32: Uint32, u32, Self::from;
    i64: Int64, i64, Self::from;
    u64: Uint64, u64, Self::from;
    f16: Float16, f32, Self::from_f32;
    f32: Float32, f32, Self::from;
    f64: Float64, f64, Self::from;
    bf16: Bfloat16, f32, Self::from_f32;
}

/// An 8-bit float with this many mantissa bits: E4M3 (no infinities) or E5M2.
#[derive(Clone, Copy)]
pub(crate) struct Fp8<const MANTISSA: u32>(u8);

impl<const MANTISSA: u32> Fp8<MANTISSA> {
    const BIAS: u32 = (1 << (6 - MANTISSA)) - 1;
    const LARGEST: u8 = if MANTISSA == 3 { 0x7e } else { 0x7b };
    const NAN: u8 = 0x7f;
    /// The distance between subnormal numbers.
    const STEP: f32 = 1.0 / (1u32 << (Self::BIAS - 1 + MANTISSA)) as f32;
    /// Turns the exponent and mantissa into those of an `f32`, once they are shifted into place.
    const REBIAS: u32 = (127 - Self::BIAS) << MANTISSA;
    const SHIFT: u32 = 23 - MANTISSA;
}

impl<const MANTISSA: u32> Number for Fp8<MANTISSA> {
    const DATA_TYPE: DataType = if MANTISSA == 3 { DataType::Fp8E4m3 } else { DataType::Fp8E5m2 };
    type Wide = f32;

    fn load(bytes: &[u8]) -> Self {
        Self(bytes[0])
    }

    fn store(self, bytes: &mut [u8]) {
        bytes[0] = self.0;
    }

    fn widen(self) -> f32 {
        let magnitude = match self.0 & 0x7f {
            0x7c if MANTISSA == 2 => f32::INFINITY,
            code if code > Self::LARGEST => f32::NAN,
            code if code >> MANTISSA == 0 => f32::from(code) * Self::STEP,
            code => f32::from_bits((u32::from(code) + Self::REBIAS) << Self::SHIFT),
        };
        if self.0 & 0x80 == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to the nearest, ties to even, and stops at the largest finite number as CUDA does.
    fn narrow(wide: f32) -> Self {
        let (magnitude, bits) = (wide.abs(), wide.abs().to_bits());
        let code = if wide.is_nan() {
            Self::NAN
        } else if magnitude < Self::STEP * (1 << MANTISSA) as f32 {
            (magnitude / Self::STEP).round_ties_even() as u8
        } else {
            let rounded = (bits + (1 << (Self::SHIFT - 1)) - 1 + ((bits >> Self::SHIFT) & 1)) >> Self::SHIFT;
            (rounded - Self::REBIAS).min(u32::from(Self::LARGEST)) as u8
        };
        Self(code | if wide.is_sign_negative() { 0x80 } else { 0 })
    }
}

/// Calls a function that is generic over [`Number`] with the type that a [`DataType`] stands for.
macro_rules! with_number {
    ($data_type:expr, $function:ident($($argument:expr),*)) => {
        match $data_type {
            DataType::Int8 => $function::<i8>($($argument),*),
            DataType::Uint8 => $function::<u8>($($argument),*),
            DataType::Int32 => $function::<i32>($($argument),*),
            DataType::Uint32 => $function::<u32>($($argument),*),
            DataType::Int64 => $function::<i64>($($argument),*),
            DataType::Uint64 => $function::<u64>($($argument),*),
            DataType::Float16 => $function::<half::f16>($($argument),*),
            DataType::Float32 => $function::<f32>($($argument),*),
            DataType::Float64 => $function::<f64>($($argument),*),
            DataType::Bfloat16 => $function::<half::bf16>($($argument),*),
            DataType::Fp8E4m3 => $function::<$crate::element::Fp8<3>>($($argument),*),
            DataType::Fp8E5m2 => $function::<$crate::element::Fp8<2>>($($argument),*),
        }
    };
}
pub(crate) use with_number;

/// The bytes of `values` as elements of any type, for [`Buffer::write_bytes`](crate::Buffer::write_bytes).
/// Floats are rounded, and integers are cut off.
pub fn encode(data_type: DataType, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    fn encode_as<T: Number>(values: impl Iterator<Item = f64>) -> Vec<u8> {
        to_bytes(&values.map(|value| T::narrow(T::Wide::from_f64(value))).collect::<Vec<T>>())
    }
    with_number!(data_type, encode_as(values.into_iter()))
}

/// The values of the whole elements in `bytes`: the reverse of [`encode`].
pub fn decode(data_type: DataType, bytes: &[u8]) -> Vec<f64> {
    fn decode_as<T: Number>(bytes: &[u8]) -> Vec<f64> {
        from_bytes::<T>(bytes).map(|value| value.widen().to_f64()).collect()
    }
    with_number!(data_type, decode_as(bytes))
}

pub(crate) fn to_bytes<T: Number>(values: &[T]) -> Vec<u8> {
    let mut bytes = vec![0; size_of_val(values)];
    values.iter().zip(bytes.chunks_exact_mut(size_of::<T>())).for_each(|(value, bytes)| value.store(bytes));
    bytes
}

pub(crate) fn from_bytes<T: Number>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(T::load)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn e5m2_is_the_upper_byte_of_a_half() {
        for code in 0..=255u8 {
            let (ours, half) = (Fp8::<2>(code).widen(), f16::from_bits(u16::from(code) << 8).to_f32());
            assert!(ours.to_bits() == half.to_bits() || (ours.is_nan() && half.is_nan()), "{code:#x}");
        }
    }

    #[test]
    fn e4m3_has_the_published_landmarks() {
        let values = decode(DataType::Fp8E4m3, &[0x01, 0x08, 0x38, 0xc4, 0x7e, 0x7f]);
        assert_eq!(values[..5], [1.0 / 512.0, 1.0 / 64.0, 1.0, -3.0, 448.0]);
        assert!(values[5].is_nan());
        assert_eq!(encode(DataType::Fp8E4m3, [17.0, 19.0, 1e9, f64::INFINITY]), [0x58, 0x5a, 0x7e, 0x7e]);
    }

    proptest! {
        #[test]
        fn fp8_rounds_to_a_nearest_finite_number(exponent in -20.0..17.0f64) {
            let value = f64::from(exponent.exp2() as f32);
            for data_type in [DataType::Fp8E4m3, DataType::Fp8E5m2] {
                let all = decode(data_type, &(0..128).collect::<Vec<u8>>());
                let nearest = all.iter().map(|other| (other - value).abs()).fold(f64::MAX, f64::min);
                prop_assert_eq!((decode(data_type, &encode(data_type, [value]))[0] - value).abs(), nearest);
            }
        }
    }
}
