//! The text form of RCCL's recorder (`RCCL_REPLAY_FILE=name.json`). It looks like JSON and is not.

use std::io::{BufRead, BufReader, Read};

use ranklens_model::units::counted;
use ranklens_model::{Evidence, Facts, Process};

use super::call::{Arguments, CallRecord};
use super::calls::Calls;
use super::event::{self, Init};
use super::ranks;
use crate::file_name;
use crate::input::Stream;
use crate::words::{self, hex_after, number_after, position_after};

/// An all-to-all lists four numbers per rank on its line.
const LONGEST_LINE: u64 = 1 << 22;

pub(crate) fn read(stream: Stream<'_>) -> Facts {
    let file = stream.name().clone();
    let (mut calls, mut facts) = (Calls::new(file.clone()), Facts::default());
    let (mut reader, mut bytes) = (BufReader::new(stream), Vec::new());
    for line in 1.. {
        bytes.clear();
        match reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(_) if take(&mut calls, String::from_utf8_lossy(&bytes).trim(), line).is_some() => {}
            Ok(_) => {
                facts.damaged_records += 1;
                calls.note_damage();
            }
            Err(error) => {
                facts.notes.push(format!("{file}: cannot be read beyond line {line} ({error})."));
                calls.track.gaps.tail = true;
                break;
            }
        }
    }
    if facts.damaged_records > 0 {
        facts.notes.push(format!("{file}: {} passed over.", counted(facts.damaged_records as usize, "damaged record")));
    }
    // The file is called `name.PID.HOST.json`.
    let mut parts = file_name::base(&file).split('.').skip(1).skip_while(|part| part.parse::<u32>().is_err());
    let (pid, host) =
        (parts.next().and_then(words::number), parts.next().filter(|part| *part != "json").and_then(words::host));
    let process = Process { host, pid, first_record: Some(Evidence::at_line(&file, 1, "{")), ..Process::default() };
    facts.processes = ranks::finish(process, calls.track, true);
    facts
}

/// `None` for a damaged record.
fn take(calls: &mut Calls, text: &str, line: u64) -> Option<()> {
    let Some((name, fields)) = text.split_once(" : [") else {
        match text.chars().next() {
            // The first brace opens the file, and every other one a group.
            Some('{') if line > 1 => calls.open_group(),
            Some('}') => calls.close_group(),
            _ => {}
        }
        return Some(());
    };
    let pointer = || hex_after(fields, "comm : ");
    let membership = |position, size| event::checked(position_after(fields, position)?, number_after(fields, size)?);
    match name {
        "CommInitDev" => {
            let (id, device) = (number_after(fields, "uniqueID : "), number_after(fields, "dev : "));
            calls.init(&Init::traced(pointer()?, membership("rank : ", "size : ")?, id, device), None);
        }
        "CommDestroy" => calls.destroy(pointer()?, None),
        _ if fields.starts_with("opCount") => {
            let field = |key| number_after::<i64>(fields, key).map(|value| value as u64);
            let arguments = Arguments {
                count: Some(field(" count : ")?),
                dtype: field("datatype : ")?,
                reduction: field(" op : ")?,
                root: field("root : ")?,
            };
            let (position, size) = membership("globalrank : ", "nranks : ").filter(|_| fields.contains("context"))?;
            let record = CallRecord {
                signature: arguments.signature(name.as_bytes()),
                launches: hex_after(fields, "opCount : ")? as u32,
                pointer: pointer()?,
                size: Some(size),
                queued: None,
                position: Some(position),
            };
            calls.push(&record, number_after(fields, "device : "), line);
        }
        _ => {}
    }
    Some(())
}
