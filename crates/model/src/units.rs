//! Sizes, times and bandwidths as people write and read them.
//!
//! `GB` is 10^9 bytes, `GiB` is 2^30, and a bare `G` is 2^30 as in nccl-tests. `Gb/s` counts bits.

/// A quantity that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not a {what}; write it like {examples}")]
pub struct UnitError {
    given: String,
    what: &'static str,
    examples: &'static str,
}

/// Reads a number and multiplies it by the factor of its unit.
fn quantity(text: &str, factor: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim();
    let number = text.trim_end_matches(|letter: char| letter.is_alphabetic() || letter == '/');
    let value = number.trim().parse::<f64>().ok()? * factor(&text[number.len()..])?;
    (value.is_finite() && value >= 0.0).then_some(value)
}

/// Bytes in a unit such as `B`, `K`, `MB` or `GiB`.
fn bytes_in(unit: &str) -> Option<f64> {
    let Some(power) = unit.chars().next().and_then(|first| "KMGT".find(first.to_ascii_uppercase())) else {
        return matches!(unit, "" | "B").then_some(1.0);
    };
    match &unit[1..] {
        "" | "iB" => Some(1024f64.powi(power as i32 + 1)),
        "B" => Some(1000f64.powi(power as i32 + 1)),
        _ => None,
    }
}

/// Reads a size such as `16`, `64KiB`, `128M` or `1.5GB`, in bytes.
pub fn parse_bytes(text: &str) -> Result<u64, UnitError> {
    let whole = |bytes: &f64| *bytes < 2f64.powi(63) && (bytes - bytes.round()).abs() < 1e-3;
    let bytes = quantity(text, bytes_in).filter(whole).map(|bytes| bytes.round() as u64);
    bytes.ok_or_else(|| UnitError { given: text.to_owned(), what: "size", examples: "512, 64KiB or 1GB" })
}

/// Reads a bandwidth such as `50GB/s` or `400Gb/s`, in bytes per second.
pub fn parse_bandwidth(text: &str) -> Result<f64, UnitError> {
    let factor = |unit: &str| match unit.strip_suffix("b/s").or(unit.strip_suffix("bps")) {
        Some(prefix) => Some(bytes_in(&format!("{prefix}B"))? / 8.0),
        None => bytes_in(unit.strip_suffix("/s").filter(|size| size.ends_with('B'))?),
    };
    let bandwidth = quantity(text, factor).filter(|value| *value > 0.0);
    bandwidth.ok_or_else(|| UnitError { given: text.to_owned(), what: "bandwidth", examples: "50GB/s or 400Gb/s" })
}

/// Reads a time such as `500ns`, `1.5us` or `30s`, in seconds. Only zero may go without a unit.
pub fn parse_seconds(text: &str) -> Result<f64, UnitError> {
    let factor = |unit: &str| match unit {
        "ps" => Some(1e-12),
        "ns" => Some(1e-9),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1e-6),
        "ms" => Some(1e-3),
        "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        "" if text.trim() == "0" => Some(0.0),
        _ => None,
    };
    quantity(text, factor).ok_or_else(|| UnitError {
        given: text.to_owned(),
        what: "time",
        examples: "500ns, 2us or 30s",
    })
}

/// Writes `value` in the largest unit that keeps it at 1 or more, to three or four digits.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (factor, unit) = units.iter().rfind(|(factor, _)| value.abs() >= factor * 0.9995).unwrap_or(&units[0]);
    let value = value / factor;
    let decimals = [100.0, 10.0].iter().position(|limit| value.abs() >= *limit).unwrap_or(2);
    let text = format!("{value:.decimals$}");
    let text = if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    format!("{text} {unit}")
}

/// Writes a size such as `96 KiB`.
pub fn format_bytes(bytes: u64) -> String {
    const K: f64 = 1024.0;
    scaled(bytes as f64, &[(1.0, "B"), (K, "KiB"), (K * K, "MiB"), (K * K * K, "GiB"), (K * K * K * K, "TiB")])
}

/// Writes a time such as `10.6 us`.
pub fn format_seconds(seconds: f64) -> String {
    if seconds == 0.0 {
        return "0 s".to_owned();
    }
    scaled(seconds, &[(1e-9, "ns"), (1e-6, "us"), (1e-3, "ms"), (1.0, "s")])
}

/// Writes a bandwidth such as `50 GB/s`.
pub fn format_bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, &[(1.0, "B/s"), (1e3, "kB/s"), (1e6, "MB/s"), (1e9, "GB/s"), (1e12, "TB/s")])
}

/// Writes a count with its noun, such as `1 rank` or `7 ranks`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_mean_what_the_design_says() {
        assert_eq!(
            ["16", "64KiB", "128M", "1.5 GB"].map(|text| parse_bytes(text).ok()),
            [16, 1 << 16, 1 << 27, 1_500_000_000].map(Some)
        );
        assert_eq!(parse_bandwidth("400Gb/s"), Ok(50e9));
        assert_eq!(parse_bandwidth("1GiB/s"), Ok(f64::from(1 << 30)));
        assert_eq!(parse_seconds("2min"), Ok(120.0));
    }

    #[test]
    fn ambiguous_or_impossible_quantities_are_refused() {
        assert!(["-1", "1.5", "4Kb", "1e30", "", "inf", "1\u{e9}"].iter().all(|text| parse_bytes(text).is_err()));
        assert!(["50", "50G/s", "50GB", "0GB/s"].iter().all(|text| parse_bandwidth(text).is_err()));
        assert!(parse_seconds("500").is_err());
    }

    #[test]
    fn quantities_are_written_short() {
        assert_eq!(
            [format_bytes(98304), format_seconds(10.6e-6), format_bandwidth(200e9)],
            ["96 KiB", "10.6 us", "200 GB/s"]
        );
    }
}
