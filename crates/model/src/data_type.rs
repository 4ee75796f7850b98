//! The one table of facts about each element type.

use std::str::FromStr;

use crate::{UnknownName, same_name, shown_by_name};

/// The type of a buffer's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DataType {
    /// 8-bit signed integer.
    Int8,
    /// 8-bit unsigned integer. PyTorch sends `bool` as this.
    Uint8,
    /// 32-bit signed integer.
    Int32,
    /// 32-bit unsigned integer.
    Uint32,
    /// 64-bit signed integer.
    Int64,
    /// 64-bit unsigned integer.
    Uint64,
    /// IEEE half precision.
    Float16,
    /// IEEE single precision.
    Float32,
    /// IEEE double precision.
    Float64,
    /// Single precision cut to 16 bits.
    Bfloat16,
    /// 8-bit float with 4 exponent and 3 mantissa bits.
    Fp8E4m3,
    /// 8-bit float with 5 exponent and 2 mantissa bits.
    Fp8E5m2,
}

/// Name, bytes, and the other spellings of nccl-tests and PyTorch, in the order of NCCL's codes.
const FACTS: [(&str, usize, &[&str]); 12] = [
    ("int8", 1, &["char"]),
    ("uint8", 1, &["byte", "bool"]),
    ("int32", 4, &["int"]),
    ("uint32", 4, &[]),
    ("int64", 8, &["long"]),
    ("uint64", 8, &[]),
    ("float16", 2, &["half", "fp16"]),
    ("float32", 4, &["float", "fp32"]),
    ("float64", 8, &["double", "fp64"]),
    ("bfloat16", 2, &["bf16"]),
    ("fp8_e4m3", 1, &["f8e4m3", "float8_e4m3fn", "float8_e4m3fnuz"]),
    ("fp8_e5m2", 1, &["f8e5m2", "float8_e5m2", "float8_e5m2fnuz"]),
];

impl DataType {
    /// Every type, in the order of NCCL's codes.
    pub const ALL: [Self; 12] = [
        Self::Int8,
        Self::Uint8,
        Self::Int32,
        Self::Uint32,
        Self::Int64,
        Self::Uint64,
        Self::Float16,
        Self::Float32,
        Self::Float64,
        Self::Bfloat16,
        Self::Fp8E4m3,
        Self::Fp8E5m2,
    ];

    /// The spelling used in flags and results, such as `float32`.
    pub fn name(self) -> &'static str {
        FACTS[self as usize].0
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        FACTS[self as usize].1
    }

    /// The value of `ncclDataType_t`.
    pub fn nccl_code(self) -> u8 {
        self as u8
    }

    /// The type with this value of `ncclDataType_t`.
    #[inline]
    pub fn from_nccl_code(code: u64) -> Option<Self> {
        Self::ALL.get(usize::try_from(code).ok()?).copied()
    }

    /// Finds a type by our name for it, or by that of nccl-tests or PyTorch.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|&candidate| {
            let (own, _, others) = FACTS[candidate as usize];
            same_name(own, name) || others.iter().any(|other| same_name(other, name))
        })
    }
}

shown_by_name!(DataType);

impl FromStr for DataType {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        Self::from_name(name).ok_or_else(|| UnknownName::new("data type", name, Self::ALL.map(Self::name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_sizes_are_those_of_nccl() {
        let sizes: Vec<_> = (0..13).map_while(DataType::from_nccl_code).map(DataType::size).collect();
        assert_eq!(sizes, [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1]);
        assert_eq!(DataType::from_name("BFloat16").map(DataType::nccl_code), Some(9));
        assert_eq!(DataType::from_name("Long"), Some(DataType::Int64));
    }
}
