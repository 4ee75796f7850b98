//! Finds files, recognises them by content, and parses each into facts about the processes that wrote it.
//!
//! Readers report what a file says. They never compare processes and never judge.
//!
//! This crate is internal: its interface may change in any release.

mod ascend;
mod capture;
mod catalogue;
mod dump;
mod error;
mod file_name;
mod format;
mod input;
mod kernel_names;
mod measurements;
mod micros;
mod nccl;
mod nsys;
mod sightings;
mod sqlite;
pub mod table;
mod text;
mod trace;
mod typed;
mod unread;
mod unwrap;
mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ranklens_model::{Facts, Process};

pub use crate::error::ReadError;
use crate::format::Format;
pub use crate::input::Meter;
use crate::input::{Stream, Visited};
pub use crate::measurements::read_measurements;

/// How profiles are read.
#[derive(Debug, Clone, Default)]
pub struct ProfileOptions {
    /// Parts of the names of kernels that communicate, beyond the known ones.
    pub comm_kernels: Vec<String>,
    /// Whether to keep the raw tables that the MindSpeed method needs.
    pub keep_tables: bool,
}

/// Reads every file under `paths`, and the profiles too if there are options for them.
/// A damaged file gives what it still holds, and a note.
pub fn read(paths: &[PathBuf], profiles: Option<&ProfileOptions>, meter: &dyn Meter) -> Result<Facts, ReadError> {
    let rosters = dump::Rosters::default();
    Ok(gather(input::visit_logs(paths, meter, &|stream| parse(stream, &rosters, profiles))?, profiles))
}

/// Reads files that are held in memory, each as its name and its content. Profiles are among them.
pub fn read_bytes<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Facts {
    let (rosters, profiles) = (dump::Rosters::default(), ProfileOptions::default());
    gather(input::visit_memory(files, &|stream| parse(stream, &rosters, Some(&profiles))), Some(&profiles))
}

/// Whether `file` is one of `paths`, or lies in one of those folders and holds something that would be read.
pub fn is_input(paths: &[PathBuf], file: &Path) -> bool {
    let (rosters, profiles) = (dump::Rosters::default(), ProfileOptions::default());
    let holds_facts = |stream: Stream<'_>| !matches!(parse(stream, &rosters, Some(&profiles)), Parsed::Blank(_));
    input::is_input(paths, file, &[&holds_facts, &measurements::holds_any])
}

/// What one file turned out to be.
enum Parsed {
    Facts(Facts),
    /// One of the files of an Ascend profile, which says little without the others.
    Ascend(Box<ascend::Part>),
    /// An export of Nsight Systems, whose ranks may depend on the others.
    Nsight(nsys::Export),
    /// A file of a known format that is not read.
    Unread(unread::Unread, Arc<str>),
    /// A file that says nothing, whose name may still tell of a rank.
    Blank(Arc<str>),
}

fn parse(stream: Stream<'_>, rosters: &dump::Rosters, profiles: Option<&ProfileOptions>) -> Parsed {
    let name = stream.name().clone();
    if trace::is_own_timeline(&stream) || sightings::is_own_record(&stream) {
        return Parsed::Blank(name);
    } else if let Some(kind) = sightings::recognise(&stream) {
        return Parsed::Facts(sightings::read(name, stream.without_mark(), kind));
    } else if trace::recognise(&stream) {
        let wanted = profiles.filter(|_| !ascend::is_timeline(&name));
        return Parsed::Facts(wanted.map(|options| trace::read(stream, &options.comm_kernels)).unwrap_or_default());
    } else if let Some((options, kind)) = profiles.and_then(|options| Some((options, ascend::recognise(&stream)?))) {
        return Parsed::Ascend(Box::new(ascend::read(stream, kind, options.keep_tables)));
    } else if let Some(format) = unread::recognise(&stream) {
        return Parsed::Unread(format, name);
    } else if let (Some(options), true) = (profiles, sqlite::recognise(&stream)) {
        return match nsys::read(stream, &options.comm_kernels) {
            Ok(export) => export.map_or(Parsed::Blank(name), Parsed::Nsight),
            Err(note) => Parsed::Facts(Facts { notes: vec![note], ..Facts::default() }),
        };
    }
    let facts = match format::recognise(&stream) {
        Some(Format::Dump(encoding)) => dump::read(stream, encoding, rosters),
        Some(Format::Recorder) => nccl::recorder::read(stream),
        Some(Format::Typed) => typed::read(stream),
        Some(Format::Text) => text::read(stream),
        None => {
            let notes =
                stream.failure().map(|error| format!("{name}: cannot be read ({error}).")).into_iter().collect();
            Facts { notes, ..Facts::default() }
        }
    };
    let is_blank = facts.processes.is_empty() && facts.events.is_empty() && facts.notes.is_empty();
    if is_blank && facts.damaged_records == 0 { Parsed::Blank(name) } else { Parsed::Facts(facts) }
}

fn gather(visited: Visited<Parsed>, profiles: Option<&ProfileOptions>) -> Facts {
    let (mut parts, mut exports, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    let (mut all, mut blanks) = (Facts { notes: visited.notes, ..Facts::default() }, Vec::new());
    for parsed in visited.results {
        match parsed {
            Parsed::Facts(facts) => {
                let is_uneventful = facts.events.iter().all(|event| event.subject.scope == ranklens_model::Scope::Job);
                blanks.extend(facts.events.first().filter(|_| is_uneventful).map(|event| event.evidence.file.clone()));
                all.extend(facts)
            }
            Parsed::Ascend(part) => parts.push(*part),
            Parsed::Nsight(export) => exports.push(export),
            Parsed::Unread(format, name) => unread.push((format, name)),
            Parsed::Blank(name) => blanks.push(name),
        }
    }
    all.extend(ascend::assemble(parts, profiles.is_some_and(|options| options.keep_tables)));
    all.extend(nsys::assemble(exports));
    all.notes.extend(unread::notes(unread));
    all.notes.extend(dump::note_namesakes(&all.processes));
    account_for_blanks(&blanks, &mut all);
    all
}

/// A blank file that is named like the dumps is a damaged dump, and one named like the ranks' logs is a silent rank.
fn account_for_blanks(blanks: &[Arc<str>], facts: &mut Facts) {
    use std::collections::HashSet;
    let dumps = facts.processes.iter().filter_map(|process| process.track(ranklens_model::Source::Dump));
    let dump_patterns: HashSet<String> = dumps.map(|track| file_name::pattern(track.file(0))).collect();
    let logs =
        facts.events.chunk_by(|left, right| left.when.stream == right.when.stream).map(|file| &file[0].evidence.file);
    let log_patterns: HashSet<String> = logs.map(|file| file_name::pattern(file)).collect();
    for name in blanks {
        let pattern = file_name::pattern(name);
        if dump_patterns.contains(&pattern) {
            facts.extend(dump::unreadable(name, "it is empty or does not begin as a dump does"));
        } else if let Some(rank) = file_name::log_rank(name).filter(|_| log_patterns.contains(&pattern)) {
            let first_record = Some(ranklens_model::Evidence::in_file(name, "no error was logged"));
            facts.processes.push(Process { rank: Some(rank), first_record, ..Process::default() });
        }
    }
}
