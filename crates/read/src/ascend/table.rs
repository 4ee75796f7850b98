//! The profiler's CSV files, as it wrote them or as a spreadsheet saved them again.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use csv::ByteRecord;

/// The longest line that is read. Real rows have a few kilobytes.
const LONGEST_LINE: u64 = 1 << 20;
/// How many lines of titles may come before the header.
const TITLE_LINES: u64 = 16;

/// Why a table cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum TableError {
    #[error("it has no column {0:?}")]
    MissingColumn(&'static str),
    #[error("it has no row with a start time and a duration")]
    NoRows,
    #[error("its start times have lost their last digits, as happens in a spreadsheet; use the profiler's own file")]
    RoundedTimes,
    #[error(
        "the number {number:?} on line {line} has a thousands separator or an unexpected decimal mark, as a spreadsheet \
         writes them; use the profiler's own file"
    )]
    Separators { number: String, line: u64 },
    #[error("line {0} is longer than 1 MiB")]
    LongLine(u64),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// A table whose header has been read.
pub(super) struct Table<R> {
    rows: csv::Reader<io::Take<R>>,
    header: ByteRecord,
    header_line: u64,
    delimiter: u8,
    /// The line of the row that was read last.
    line: u64,
}

/// A heading without its case, spaces and punctuation.
fn plain(heading: &[u8]) -> Vec<u8> {
    heading.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}

/// The cells and the delimiter of `line`, if it holds at least `least` of the `headings`.
fn as_header(line: &[u8], headings: &[&str], least: usize) -> Option<(ByteRecord, u8)> {
    b",;\t|".iter().filter(|delimiter| line.contains(delimiter)).find_map(|&delimiter| {
        let cells: ByteRecord = line.split(|&byte| byte == delimiter).map(plain).collect();
        let found = headings
            .iter()
            .map(|heading| plain(heading.as_bytes()))
            .filter(|heading| cells.iter().any(|cell| cell == heading));
        (found.count() >= least).then_some((cells, delimiter))
    })
}

/// Whether a file that begins with `head` has a header with two of these headings.
pub(super) fn has_header(head: &[u8], headings: &[&str]) -> bool {
    /// Every file is asked, so only as much is looked at as titles and a header take.
    const REACH: usize = 4096;
    let head = &head[..head.len().min(REACH)];
    let mut lines =
        head.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()).take(TITLE_LINES as usize);
    !head.contains(&0) && lines.any(|line| as_header(line, headings, 2).is_some())
}

/// One cell without the white space around it; empty where the column is absent.
pub(super) fn cell(row: &ByteRecord, column: Option<usize>) -> &[u8] {
    column.and_then(|column| row.get(column)).unwrap_or_default().trim_ascii()
}

impl<R: BufRead> Table<R> {
    /// Reads up to the first line that holds one of the `headings`.
    pub(super) fn open(mut input: R, headings: &[&'static str]) -> Result<Self, TableError> {
        for header_line in 1..=TITLE_LINES {
            let mut line = Vec::new();
            for byte in input.by_ref().take(LONGEST_LINE).bytes() {
                match byte? {
                    b'\n' => break,
                    b'\r' if as_header(&line, headings, 1).is_some() => break,
                    byte => line.push(byte),
                }
            }
            if let Some((header, delimiter)) = as_header(&line, headings, 1) {
                if input.fill_buf()?.first() == Some(&b'\n') {
                    input.consume(1);
                }
                let mut format = csv::ReaderBuilder::new();
                let rows = format.has_headers(false).flexible(true).delimiter(delimiter).from_reader(input.take(0));
                return Ok(Self { rows, header, header_line, delimiter, line: header_line });
            }
        }
        Err(TableError::MissingColumn(headings[0]))
    }

    pub(super) fn column(&self, heading: &str) -> Option<usize> {
        self.header.iter().position(|cell| cell == plain(heading.as_bytes()))
    }

    pub(super) fn required(&self, heading: &'static str) -> Result<usize, TableError> {
        self.column(heading).ok_or(TableError::MissingColumn(heading))
    }

    /// Reads the next row that is not blank, and gives its line.
    pub(super) fn next_row(&mut self, row: &mut ByteRecord) -> Result<Option<u64>, TableError> {
        loop {
            self.rows.get_mut().set_limit(LONGEST_LINE);
            let found = self.rows.read_byte_record(row).map_err(io::Error::from)?;
            self.line = self.header_line + row.position().map_or(0, csv::Position::line);
            if self.rows.get_ref().limit() == 0 {
                return Err(TableError::LongLine(self.line));
            } else if !found || !row.as_slice().trim_ascii().is_empty() {
                return Ok(found.then_some(self.line));
            }
        }
    }

    /// Whether `row` goes on after `column`, as it must unless that is the last: otherwise the cell may be cut off.
    pub(super) fn is_whole(&self, row: &ByteRecord, column: usize) -> bool {
        row.len() >= self.header.len().min(column + 2)
    }

    /// The text of a number, with a decimal point. A comma is a decimal mark only where it is not the delimiter.
    pub(super) fn number<'a>(&self, row: &'a ByteRecord, column: usize) -> Result<Cow<'a, [u8]>, TableError> {
        let text = cell(row, Some(column));
        let marks = || text.iter().filter(|byte| b".,' ".contains(byte) || !byte.is_ascii());
        let is_numeric = text.first().is_some_and(u8::is_ascii_digit) && text.last().is_some_and(u8::is_ascii_digit);
        match (marks().next(), marks().count()) {
            (None, _) | (Some(b'.'), 1) => Ok(text.into()),
            (Some(b','), 1) if self.delimiter != b',' => {
                Ok(text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect())
            }
            _ if is_numeric => {
                Err(TableError::Separators { number: String::from_utf8_lossy(text).into(), line: self.line })
            }
            _ => Ok(text.into()),
        }
    }
}
