//! Scales and their ticks.

/// A range of values that maps to `0.0..=1.0`.
pub(crate) struct Axis {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    pub(crate) ticks: Vec<f64>,
}

impl Axis {
    /// A logarithmic axis of sizes, with at most nine ticks, at powers of two.
    pub(crate) fn of_sizes(least: f64, most: f64) -> Self {
        let (first, last) = (least.log2().floor() as i32, most.log2().ceil() as i32);
        let step = [1, 2, 5, 10].into_iter().find(|step| (last - first) / step < 9).unwrap_or(10);
        let pad = (most / least).powf(0.03).max(1.2);
        let (low, high) =
            if last - first < 3 { (2f64.powi(first) / 1.1, 2f64.powi(last) * 1.1) } else { (least / pad, most * pad) };
        let ticks = (first..=last).filter(|power| power % step == 0).map(|power| 2f64.powi(power));
        Self { low, high, is_logarithmic: true, ticks: ticks.filter(|tick| (low..=high).contains(tick)).collect() }
    }

    /// An axis of times: from zero, or logarithmic where they span more than that can show.
    pub(crate) fn of_times(least: f64, most: f64) -> Self {
        if least > 0.0 && most / least > 30.0 {
            let (low, high) = (least / 1.4, most * 1.4);
            let (first, last) = (low.log10().floor() as i32, high.log10().ceil() as i32);
            let within: &[f64] = if last - first > 4 { &[1.0] } else { &[1.0, 2.0, 5.0] };
            let decades = (first..=last).step_by((last - first) as usize / 16 + 1);
            let ticks = decades.flat_map(|power| within.iter().map(move |digit| digit * 10f64.powi(power)));
            return Self {
                low,
                high,
                is_logarithmic: true,
                ticks: ticks.filter(|tick| (low..=high).contains(tick)).collect(),
            };
        }
        let high = if most > 0.0 { most * 1.06 } else { 1.0 };
        let unit = 10f64.powf((high / 8.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|digit| digit * unit)
            .find(|step| high / step <= 8.0)
            .unwrap_or(10.0 * unit);
        let ticks = (0..=(high / step) as u32).map(|index| f64::from(index) * step).collect();
        Self { low: 0.0, high, is_logarithmic: false, ticks }
    }

    pub(crate) fn share(&self, value: f64) -> f64 {
        match self.is_logarithmic {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        }
    }
}
