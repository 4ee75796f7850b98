//! CSV tables as programs and spreadsheets save them: with commas, semicolons or tabs, under a title or not.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

const MOST_BYTES: u64 = 64 << 20;
/// How far down the header may be.
const MOST_TITLE_LINES: usize = 20;

/// A table of trimmed cells.
#[derive(Debug, Clone)]
pub struct Table {
    /// The names of the columns, in lower case and with underscores for spaces.
    pub header: Vec<String>,
    /// Each row that is not empty, with its line.
    pub rows: Vec<(u64, Vec<String>)>,
}

impl Table {
    /// Reads a file; `None` if it has no header with all of `columns`.
    pub fn load(path: &Path, columns: &[&str]) -> io::Result<Option<Self>> {
        Ok(Self::find(&read_whole(DecodeReaderBytes::new(std::fs::File::open(path)?))?, columns))
    }

    /// The table under the first line of `text` that names all of `columns`.
    pub(crate) fn find(text: &str, columns: &[&str]) -> Option<Self> {
        (*b",;\t|").into_iter().find_map(|delimiter| {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
            let mut records = builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
            let names = |record: csv::StringRecord| {
                record.iter().map(|name| name.to_lowercase().replace([' ', '-'], "_")).collect()
            };
            let is_header = |names: &Vec<String>| columns.iter().all(|column| names.iter().any(|name| name == column));
            let header = records.by_ref().take(MOST_TITLE_LINES).map(names).find(is_header)?;
            let is_data = |record: &csv::StringRecord| {
                record.iter().any(|cell| !cell.is_empty())
                    && !record[0].starts_with('#')
                    && names(record.clone()) != header
            };
            let line = |record: &csv::StringRecord| record.position().map_or(0, csv::Position::line);
            let cells = |record: &csv::StringRecord| record.iter().map(str::to_owned).collect();
            let mut rows: Vec<(u64, Vec<String>)> =
                records.filter(is_data).map(|record| (line(&record), cells(&record))).collect();
            make_numbers_plain(&mut rows, delimiter == b';');
            Some(Self { header, rows })
        })
    }
}

/// Rewrites numbers such as `1,024.5`, `1.024,5` and `96.0` as `1024.5` and `96`. A cell that can be read in only one
/// way shows which the decimal mark is. Without one, it is the comma where semicolons part the cells.
fn make_numbers_plain(rows: &mut [(u64, Vec<String>)], has_semicolons: bool) {
    let plain = |cell: &str, (decimal, grouping): (char, char)| {
        let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, "0"));
        let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}']).collect();
        let is_digits = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let is_grouped = groups.len() == 1
            || (groups[0].len() <= 3 && !whole.starts_with('0') && groups[1..].iter().all(|group| group.len() == 3));
        let number =
            || format!("{}.{}", groups.concat(), fraction.trim_end_matches('0')).trim_end_matches('.').to_owned();
        (is_grouped && groups.iter().chain([&fraction]).all(is_digits)).then(number)
    };
    let (point, comma) = (('.', ','), (',', '.'));
    let shown = |cell: &String| match (plain(cell, point), plain(cell, comma)) {
        (Some(_), None) => Some(point),
        (None, Some(_)) => Some(comma),
        _ => None,
    };
    let marks =
        rows.iter().flat_map(|(_, cells)| cells).find_map(shown).unwrap_or(if has_semicolons { comma } else { point });
    for cell in rows.iter_mut().flat_map(|(_, cells)| cells) {
        if let Some(number) = plain(cell, marks) {
            *cell = number;
        }
    }
}

/// Reads a small file.
pub(crate) fn read_whole(reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other("it is over the limit of 64 MiB for a table"));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheets_table_is_found_under_its_title() {
        let table = Table::find("My runs\r\n\r\nName; Time us\r\na,b;1,5\r\n;\r\n", &["time_us"]).unwrap();
        assert_eq!(table.header, ["name", "time_us"]);
        assert_eq!(table.rows.into_iter().map(|(_, cells)| cells).collect::<Vec<_>>(), [["a,b", "1.5"]]);
        let numbers = |text| Table::find(text, &["a"]).unwrap().rows.remove(0).1;
        assert_eq!(numbers("a;b;c\n1.024;1.300,25;96,0"), ["1024", "1300.25", "96"]);
        assert_eq!(numbers("a,b,c\n\"1,024\",1.024,1 000"), ["1024", "1.024", "1000"]);
        assert_eq!(numbers("a;b\n1.024;7.95"), ["1.024", "7.95"]);
        assert!(Table::find("name,time\n", &["time_us"]).is_none());
    }
}
