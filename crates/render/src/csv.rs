//! CSV files in which text stays text.

use std::path::Path;

use crate::file::{self, WriteError};
use crate::text::printable;

/// Writes a CSV file, whole or not at all.
pub fn write<Row>(path: &Path, header: &[&str], rows: impl IntoIterator<Item = Row>) -> Result<(), WriteError>
where
    Row: IntoIterator<Item = String>,
{
    file::write(path, |out| {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(header)?;
        for row in rows {
            writer.write_record(row.into_iter().map(inert))?;
        }
        writer.flush()
    })
}

/// The cell for a value that may be unknown.
pub fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Keeps a spreadsheet from running a cell as a formula.
fn inert(cell: String) -> String {
    let cell = if cell.bytes().all(|byte| (b' '..=b'~').contains(&byte)) { cell } else { printable(&cell) };
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_disarmed_and_numbers_are_not() {
        assert_eq!(
            ["=1+1", "-2.5", "@host", "node"].map(|cell| inert(cell.to_owned())),
            ["'=1+1", "-2.5", "'@host", "node"]
        );
    }
}
