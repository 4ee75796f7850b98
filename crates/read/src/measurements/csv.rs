//! A table with the columns `collective,ranks,nodes,bytes,time_us`, and optionally `device`.

use std::sync::Arc;

use ranklens_model::{Collective, MeasuredRun, Measurements, Rank, units};
use rustc_hash::FxHashMap;

use crate::table::Table;

/// The other columns may be left to flags.
pub(super) const NEEDED: [&str; 2] = ["bytes", "time_us"];

pub(super) fn read(file: &Arc<str>, text: &str, found: &mut Measurements) {
    let Some(table) = Table::find(text, &NEEDED) else { return };
    if table.header.iter().any(|column| column == "ideal_us") {
        return found.notes.push(format!("{file}: left out, because its times are simulated and not measured."));
    }
    let (mut run_of, mut bad_rows) = (FxHashMap::default(), Vec::new());
    for (line, cells) in &table.rows {
        let cell = |name: &str| {
            let column = table.header.iter().position(|column| column == name)?;
            cells.get(column).map(String::as_str).filter(|cell| !cell.is_empty())
        };
        match read_row(cell) {
            Ok(Some((group, time))) => {
                let index = *run_of.entry(group).or_insert(found.runs.len());
                if index == found.runs.len() {
                    let (collective, ranks, nodes, device) = group;
                    let run = MeasuredRun::new(file.clone(), Some(*line));
                    let collectives = collective.map_or(run.collectives, |collective| vec![collective]);
                    found.runs.push(MeasuredRun {
                        collectives,
                        ranks,
                        nodes,
                        device: device.map(str::to_owned),
                        ..run
                    });
                }
                found.runs[index].times.push(time);
            }
            Ok(None) => {}
            Err(problem) => bad_rows.push(format!("line {line}: {problem}")),
        }
    }
    if let Some(first) = bad_rows.first() {
        found.notes.push(format!("{file}: {} left out, the first on {first}.", units::counted(bad_rows.len(), "row")));
    }
}

type Group<'a> = (Option<Collective>, Option<u32>, Option<u32>, Option<&'a str>);
/// A group, and a size with its time.
type Row<'a> = (Group<'a>, (u64, f64));

/// `None` for a row of size 0.
fn read_row<'a>(cell: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Row<'a>>, String> {
    let count = |name: &str| {
        let read = |text: &str| {
            let number = text.parse::<f64>().ok().filter(|number| number.fract() == 0.0);
            let number = number.filter(|number| (1.0..=f64::from(Rank::LIMIT)).contains(number));
            number.map(|number| number as u32).ok_or_else(|| format!("{text:?} is not a number of {name}"))
        };
        cell(name).map(read).transpose()
    };
    let collective = cell("collective").map(str::parse::<Collective>).transpose().map_err(|error| error.to_string())?;
    let bytes = units::parse_bytes(cell("bytes").unwrap_or_default()).map_err(|error| error.to_string())?;
    let text = cell("time_us").unwrap_or_default();
    let time = text.parse().ok().filter(|time| super::is_plausible(bytes, *time));
    match time {
        _ if bytes == 0 => Ok(None),
        Some(time) => Ok(Some(((collective, count("ranks")?, count("nodes")?, cell("device")), (bytes, time)))),
        None => Err(format!("{text:?} is not a time in microseconds for {bytes} bytes")),
    }
}
