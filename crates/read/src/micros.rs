//! Microseconds as profilers write them, into integer nanoseconds.

/// Reads a decimal number of microseconds without going through a double, which would hold a time since 1970 only to a
/// quarter of a microsecond.
pub(crate) fn nanoseconds(text: &[u8]) -> Option<i64> {
    let text = text.trim_ascii();
    plain(text).or_else(|| from_double(str::from_utf8(text).ok()?.parse().ok()?))
}

/// Converts microseconds that are a double already.
pub(crate) fn from_double(micros: f64) -> Option<i64> {
    let whole = (micros.abs() < 9e15).then_some(micros.trunc() as i64)?;
    Some(whole * 1000 + (micros.fract() * 1000.0).round() as i64)
}

fn plain(text: &[u8]) -> Option<i64> {
    let point = text.iter().position(|&byte| byte == b'.').unwrap_or(text.len());
    let (whole, fraction) = (&text[..point], text.get(point + 1..).unwrap_or_default());
    if whole.is_empty() || whole.len() > 18 || !whole.iter().chain(fraction).all(u8::is_ascii_digit) {
        return None;
    }
    let whole = whole.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
    let digit = |place: usize| fraction.get(place).map_or(0, |digit| i64::from(digit - b'0'));
    whole.checked_mul(1000)?.checked_add(digit(0) * 100 + digit(1) * 10 + digit(2) + i64::from(digit(3) >= 5))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_digit_of_an_epoch_time_survives() {
        let read = |text: &str| nanoseconds(text.as_bytes());
        assert_eq!(read("1736405443881410.321\t"), Some(1_736_405_443_881_410_321));
        assert_eq!(["134.0", "496.8508", "2e-02", "-1.5"].map(read), [134_000, 496_851, 20, -1500].map(Some));
        assert_eq!(["", "N/A", "NaN", "1e300", "999999999999999999"].map(read), [None; 5]);
    }
}
