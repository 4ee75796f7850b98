//! The text output of nccl-tests and rccl-tests, of every version, under any launcher's prefix.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use ranklens_model::Measurements;

use super::row::{OpenRow, without_repeated_tag, words_before_debug};
use super::sheet::{Device, Sheet};
use crate::text::prefix::without_colours;
use crate::words;

/// A longer line is read in pieces.
const MOST_LINE_BYTES: u64 = 1 << 16;

pub(super) fn read(file: &Arc<str>, stream: impl Read, found: &mut Measurements) {
    let mut reader = Reader { sheet: Sheet::new(file.clone()), open: None, found };
    let (mut stream, mut bytes, mut number) = (BufReader::new(stream), Vec::new(), 1);
    loop {
        bytes.clear();
        match stream.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(_) => {
                let text = String::from_utf8_lossy(&bytes);
                without_colours(text.trim_start_matches('\u{feff}'))
                    .split('\r')
                    .for_each(|line| reader.line(&without_repeated_tag(line), number));
            }
            Err(error) => {
                reader.found.notes.push(format!("{file}: cannot be read to its end ({error})."));
                break;
            }
        }
        number += u64::from(bytes.ends_with(b"\n"));
    }
    reader.next_run();
}

struct Reader<'a> {
    sheet: Sheet,
    open: Option<OpenRow>,
    found: &'a mut Measurements,
}

impl Reader<'_> {
    fn line(&mut self, line: &str, number: u64) {
        let words = words_before_debug(line);
        if let Some(row) = OpenRow::start(&words) {
            self.close_row();
            self.sheet.line.get_or_insert(number);
            self.open = Some(row);
        } else if !self.heading(line, &words)
            && let Some(row) = &mut self.open
        {
            row.carry_on(&words);
        }
    }

    /// Takes a line that describes the run. One that belongs above a table ends the run before, if that has rows.
    fn heading(&mut self, line: &str, words: &[&str]) -> bool {
        if let Some(version) =
            ["NCCL version ", "RCCL version "].iter().find_map(|key| Some((&key[..4], words::after(line, key)?)))
        {
            let number = words::leading(version.1.trim_start_matches([':', ' ']), |letter| {
                letter == '.' || letter.is_ascii_digit()
            });
            self.sheet.note_condition(&format!("{} {number}", version.0));
        } else if let Some(plugin) = words::after(line, "NCCL INFO Using network ") {
            self.sheet.note_condition(&format!("network {}", plugin.trim()));
        } else if let Some(code) = words::number_after(line, "nccl-library=") {
            self.above_table().note_version_code(code);
        } else if let Some(program) = words::after(line, "Collective test starting:") {
            self.above_table().start_program(program.trim());
        } else if line.contains("nThread") && line.contains("minBytes") {
            let sheet = self.above_table();
            sheet.devices.clear();
            if words::number_after::<u32>(line, "graph: ").is_some_and(|launches| launches > 0) {
                sheet.note_condition("CUDA graphs");
            }
        } else if let Some(device) = read_device(line, words) {
            self.above_table().devices.push(device);
        } else if words.contains(&"algbw") && words.contains(&"busbw") {
            let sheet = self.above_table();
            sheet.has_host_times = words.contains(&"cputime");
            sheet.is_in_milliseconds = words.contains(&"bytes") && words.contains(&"N");
        } else if line.contains("Avg bus bandwidth") {
            self.next_run();
        } else {
            return false;
        }
        true
    }

    fn above_table(&mut self) -> &mut Sheet {
        if self.sheet.line.is_some() {
            self.next_run();
        }
        &mut self.sheet
    }

    fn close_row(&mut self) {
        match self.open.take().map(OpenRow::close) {
            Some(Some(row)) => self.sheet.rows.push(row),
            Some(None) => self.sheet.damaged_rows += 1,
            None => {}
        }
    }

    fn next_run(&mut self) {
        self.close_row();
        let next = Sheet::new(self.sheet.file.clone());
        std::mem::replace(&mut self.sheet, next).finish(self.found);
    }
}

/// Reads `Rank 0 Group 0 Pid 171 on HOST device 0 [0000:41:00] NAME`. Old versions have no group or process.
fn read_device(line: &str, words: &[&str]) -> Option<Device> {
    let from = words.iter().position(|word| *word == "Rank")?;
    let after = |key: &str| words[from..].windows(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    after("device")?;
    Some(Device {
        rank: words::rank(after("Rank")?)?.0,
        group: after("Group").and_then(|group| group.parse().ok()).unwrap_or(0),
        host: after("on")?.to_owned(),
        name: words::after(words::after(line, " device ")?, "]")?.trim().to_owned(),
    })
}
