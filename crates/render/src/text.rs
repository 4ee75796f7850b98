//! Building blocks of terminal output.

use comfy_table::{CellAlignment, Table, presets};

/// Replaces control characters, so that text from a file cannot move the cursor, recolour or reorder a line.
pub fn printable(text: &str) -> String {
    let replace = |letter: char| match letter {
        '\t' | '\n' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ if letter.is_control() => '\u{fffd}',
        _ => letter,
    };
    text.chars().map(replace).collect()
}

/// Lays out a borderless table, indented by two spaces. A column of numbers is aligned right, any other left.
/// With an empty `header` there is no header row.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header.iter().map(|cell| printable(cell)));
    }
    table.add_rows(&rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        let mut cells = rows.iter().filter_map(|row| row.get(index));
        if !header.is_empty() && cells.all(|cell| is_quantity(cell)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Whether a cell is empty, a dash, or a number with at most a unit after it.
fn is_quantity(cell: &str) -> bool {
    let mut words = cell.split(' ');
    let number = words.next().unwrap_or_default().trim_end_matches(['%', 'x']);
    matches!(cell, "" | "-") || (number.parse::<f64>().is_ok() && words.count() <= 1)
}

/// Wraps `text` to the width of a screen. The first line starts with `label`, and the rest are indented as far.
pub fn paragraph(label: &str, text: &str) -> String {
    const WIDTH: usize = 110;
    let indent = label.chars().count();
    let (mut out, mut column) = (label.to_owned(), indent);
    for word in printable(text).split(' ').filter(|word| !word.is_empty()) {
        let length = word.chars().count();
        if column > indent && column + 1 + length > WIDTH {
            out += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            out.push(' ');
            column += 1;
        }
        out += word;
        column += length;
    }
    out + "\n"
}

/// A [`paragraph`] beside a word such as `Note` or `Next`.
pub(crate) fn labelled(label: &str, text: &str) -> String {
    paragraph(&format!("  {label:10}"), text)
}

/// Lays out a [`table`] of at most `most` rows, unless `verbose`, and says how many more there are. Empty without rows.
pub(crate) fn short_table(header: &[&str], mut rows: Vec<Vec<String>>, most: usize, verbose: bool) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let hidden = hidden(rows.len(), most, verbose);
    rows.truncate(rows.len() - hidden);
    table(header, rows) + &mention(hidden, "row")
}

/// Joins at most `most` blocks of lines, unless `verbose`, and says how many more of `noun` there are.
pub(crate) fn shortened(blocks: &[String], most: usize, verbose: bool, noun: &str) -> String {
    let hidden = hidden(blocks.len(), most, verbose);
    blocks[..blocks.len() - hidden].concat() + &mention(hidden, noun)
}

/// The notes at the end of a result.
pub fn notes(notes: &[String], verbose: bool) -> String {
    let blocks: Vec<String> = notes.iter().map(|note| labelled("Note", note)).collect();
    shortened(&blocks, 3, verbose, "note")
}

/// How many of `count` items to leave out. A line that says "1 more" would be as long as the one that it hides.
fn hidden(count: usize, most: usize, verbose: bool) -> usize {
    if verbose || count <= most + 1 { 0 } else { count - most }
}

fn mention(hidden: usize, noun: &str) -> String {
    if hidden == 0 { String::new() } else { format!("  ({hidden} more {noun}s with --verbose)\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_align_numbers_and_disarm_escapes() {
        let rows = [["a\x1b[2J", "5 us"], ["b", "120 us"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&["name", "time"], rows), "  name     time\n  a\u{fffd}[2J    5 us\n  b      120 us\n");
    }
}
