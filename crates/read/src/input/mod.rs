//! From the user's paths to streams of plain bytes: finding, unpacking, decoding, and joining rotated logs.

mod archive;
mod find;
mod rotation;
mod source;
mod stream;
mod xz;

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

pub(crate) use self::archive::{Parser, Visited};
pub use self::source::Meter;
use self::source::{Content, Metered, Source};
use self::stream::{Location, Parts};
pub(crate) use self::stream::{Peeked, Stream};
use crate::ReadError;

/// The most bytes of rotated logs that are held to put the members of one archive in order.
const HELD_LIMIT: u64 = 256 << 20;

/// Calls `parse` on every file under `paths` and on every member of the archives among them, on all cores.
pub(crate) fn visit<T: Send>(
    paths: &[PathBuf],
    meter: &dyn Meter,
    parse: Parser<'_, T>,
) -> Result<Visited<T>, ReadError> {
    with_sources(paths, meter, |sources| in_parallel(sources, |source| visit_source(source, meter, parse)))
}

/// As [`visit`], but the files of a rotated log are one stream.
pub(crate) fn visit_logs<T: Send>(
    paths: &[PathBuf],
    meter: &dyn Meter,
    parse: Parser<'_, T>,
) -> Result<Visited<T>, ReadError> {
    with_sources(paths, meter, |sources| visit_joining(sources, meter, parse))
}

/// As [`visit_logs`], for files in memory, each as its name and its content.
pub(crate) fn visit_memory<'a, T: Send>(
    files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    parse: Parser<'_, T>,
) -> Visited<T> {
    let source = |(name, bytes): (&str, _)| Source {
        location: Location::top(name.into(), true),
        content: Content::Memory(bytes),
    };
    visit_joining(&files.into_iter().map(source).collect::<Vec<_>>(), &(), parse)
}

/// Calls `parse` on `bytes` as if they were the file `name`.
#[cfg(test)]
pub(crate) fn visit_bytes<T: Send>(name: &str, bytes: &[u8], parse: Parser<'_, T>) -> Visited<T> {
    visit_memory([(name, bytes)], parse)
}

/// Whether `file` is one of `paths`, or is found under them and passes one of the `tests`.
pub(crate) fn is_input(paths: &[PathBuf], file: &Path, tests: &[Parser<'_, bool>]) -> bool {
    let Some(file) = file.canonicalize().ok().filter(|file| file.is_file()) else { return false };
    let files = paths.iter().flat_map(|path| find::files(std::slice::from_ref(path), &mut Vec::new())).flatten();
    files.filter(|found| found.path.canonicalize().is_ok_and(|path| path == file)).any(|found| {
        found.named_by_user || tests.iter().any(|test| visit_source(&found.source(), &(), test).results.contains(&true))
    })
}

fn with_sources<T>(
    paths: &[PathBuf],
    meter: &dyn Meter,
    visit: impl FnOnce(&[Source<'_>]) -> Visited<T>,
) -> Result<Visited<T>, ReadError> {
    let mut visited = Visited::default();
    let files = find::files(paths, &mut visited.notes)?;
    meter.expect(files.iter().map(|file| file.bytes).sum());
    visited.extend(visit(&files.iter().map(find::Found::source).collect::<Vec<_>>()));
    Ok(visited)
}

fn in_parallel<S: Sync, T: Send>(items: &[S], visit: impl Fn(&S) -> Visited<T> + Sync) -> Visited<T> {
    let parts: Vec<Visited<T>> = items.par_iter().with_max_len(1).map(&visit).collect();
    let mut visited = Visited::default();
    parts.into_iter().for_each(|part| visited.extend(part));
    visited
}

fn visit_source<T>(source: &Source<'_>, meter: &dyn Meter, parse: Parser<'_, T>) -> Visited<T> {
    let (location, mut visited) = (source.location.clone(), Visited::default());
    let outcome = match source.content {
        Content::File(path, bytes) => {
            Metered::open(path, bytes, meter).map(|file| archive::unpack_file(location, file, parse, &mut visited))
        }
        _ => source.open(meter).map(|reader| archive::unpack(location, reader, parse, &mut visited)),
    };
    visited.notes.extend(outcome.err().map(|error| format!("{}: cannot be opened ({error}).", source.location.name)));
    visited
}

fn visit_joining<T: Send>(sources: &[Source<'_>], meter: &dyn Meter, parse: Parser<'_, T>) -> Visited<T> {
    let names: Vec<&str> = sources.iter().map(|source| &*source.location.name).collect();
    let mut logs: Vec<Vec<&Source<'_>>> = sources.iter().map(|source| vec![source]).collect();
    for set in rotation::sets(&names) {
        let parts: Vec<&Source<'_>> = set.iter().map(|index| &sources[*index]).collect();
        if is_one_log(&parts) {
            set.iter().for_each(|index| logs[*index].clear());
            logs[set[set.len() - 1]] = parts;
        }
    }
    in_parallel(&logs, |parts| match parts[..] {
        [] => Visited::default(),
        [source] => visit_members(source, meter, parse),
        _ => Visited { results: vec![parse(joined(parts, meter))], notes: Vec::new() },
    })
}

fn is_one_log(parts: &[&Source<'_>]) -> bool {
    parts.iter().all(|part| part.can_be_read_twice())
        && rotation::hold_one_log(
            parts.iter().map(|part| Some(archive::decode(part.location.clone(), part.open(&()).ok()?))),
        )
}

fn joined<'a>(sources: &'a [&Source<'a>], meter: &'a dyn Meter) -> Stream<'a> {
    let streams = sources.iter().map(move |part| Ok(archive::decode(part.location.clone(), part.open(meter)?)));
    let (parts, newest) = (Parts::default(), sources[sources.len() - 1].location.clone());
    let mut stream = Stream::new(newest, Box::new(rotation::Joined::new(streams, parts.clone())));
    stream.parts = Some(parts);
    stream
}

/// Visits one file. The names in an archive are known only at its end, so one that holds rotated logs is read again.
fn visit_members<T: Send>(source: &Source<'_>, meter: &dyn Meter, parse: Parser<'_, T>) -> Visited<T> {
    let Visited { results, mut notes } =
        visit_source(source, meter, &|stream| (stream.location.clone(), parse(stream)));
    let (locations, results): (Vec<Location>, Vec<T>) = results.into_iter().unzip();
    if locations.len() < 2 {
        return Visited { results, notes };
    }
    let sets = rotation::sets(&locations.iter().map(|location| &*location.name).collect::<Vec<_>>());
    let held = hold(source, &sets.iter().flatten().map(|index| locations[*index].name.clone()).collect());
    let mut results: Vec<Option<T>> = results.into_iter().map(Some).collect();
    for set in sets {
        let in_memory = |index: &usize| {
            Some(Source {
                location: locations[*index].clone(),
                content: Content::Memory(held.get(&locations[*index].name)?),
            })
        };
        let newest = set[set.len() - 1];
        let Some(parts) = set.iter().map(in_memory).collect::<Option<Vec<_>>>() else {
            notes.push(format!(
                "{}: its rotated parts are read as separate logs, as the archive is damaged, comes from a pipe or has \
                 more than {} MiB of them. Unpack it first.",
                locations[newest].name,
                HELD_LIMIT >> 20
            ));
            continue;
        };
        let parts: Vec<&Source<'_>> = parts.iter().collect();
        if is_one_log(&parts) {
            set.iter().for_each(|index| results[*index] = None);
            results[newest] = Some(parse(joined(&parts, &())));
        }
    }
    Visited { results: results.into_iter().flatten().collect(), notes }
}

/// The content of those of the `wanted` members that can be read whole within the limit.
fn hold(archive: &Source<'_>, wanted: &HashSet<Arc<str>>) -> HashMap<Arc<str>, Vec<u8>> {
    if wanted.is_empty() || !archive.can_be_read_twice() {
        return HashMap::new();
    }
    let room = AtomicU64::new(HELD_LIMIT);
    let take = |stream: Stream<'_>| {
        let (name, mut bytes) = (wanted.get(stream.name())?.clone(), Vec::new());
        let length = stream.take(room.load(Ordering::Relaxed)).read_to_end(&mut bytes).ok()? as u64;
        (length < room.fetch_sub(length, Ordering::Relaxed)).then_some((name, bytes))
    };
    visit_source(archive, &(), &take).results.into_iter().flatten().collect()
}
