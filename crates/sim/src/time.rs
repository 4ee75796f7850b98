//! Simulated time, in whole picoseconds so that results are the same on every machine.

/// A moment or a duration.
pub(crate) type Picoseconds = u64;

/// A time at or past this, about 53 days, has saturated and means nothing.
pub(crate) const END_OF_TIME: Picoseconds = 1 << 62;

pub(crate) fn from_seconds(seconds: f64) -> Picoseconds {
    (seconds * 1e12).round() as u64
}

pub(crate) fn to_microseconds(time: Picoseconds) -> f64 {
    time as f64 / 1e6
}

/// How long `bytes` take at `pace` picoseconds each. It rounds up, so that no result can beat a lower bound, and
/// is never zero, so that an empty message cannot be overtaken.
#[inline]
pub(crate) fn to_carry(bytes: u64, pace: f64) -> Picoseconds {
    ((bytes as i64 as f64 * pace + 0.999_999) as i64).max(1) as u64
}
