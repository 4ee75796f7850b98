//! From the user's paths to streams of plain bytes: finding, unpacking and decoding.

mod archive;
mod find;
mod stream;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

pub(crate) use self::stream::Stream;
use crate::ReadError;

/// Hears how many bytes there are to read, and how many more have been read or passed over.
pub trait Meter: Sync {
    /// The total, given once before any reading.
    fn expect(&self, _bytes: u64) {}
    /// A step forward.
    fn advance(&self, _bytes: u64) {}
}

/// The meter that shows nothing.
impl Meter for () {}

/// What was made of each stream, in an order that does not depend on the number of threads.
pub(crate) struct Visited<T> {
    pub(crate) results: Vec<T>,
    /// Files that could not be opened or unpacked to their end.
    pub(crate) notes: Vec<String>,
}

impl<T> Default for Visited<T> {
    fn default() -> Self {
        Self { results: Vec::new(), notes: Vec::new() }
    }
}

impl<T> Visited<T> {
    pub(crate) fn extend(&mut self, other: Self) {
        self.results.extend(other.results);
        self.notes.extend(other.notes);
    }
}

/// What turns one stream into a result.
pub(crate) type Parser<'a, T> = &'a (dyn Fn(Stream<'_>) -> T + Sync);

/// Calls `parse` on every file under `paths` and on every member of the archives among them, on all cores.
pub(crate) fn visit<T: Send>(
    paths: &[PathBuf],
    meter: &dyn Meter,
    parse: Parser<'_, T>,
) -> Result<Visited<T>, ReadError> {
    let mut visited = Visited::default();
    let files = find::files(paths, &mut visited.notes)?;
    meter.expect(files.iter().map(|file| file.bytes).sum());
    let parts: Vec<Visited<T>> = files.par_iter().with_max_len(1).map(|file| visit_file(file, meter, parse)).collect();
    parts.into_iter().for_each(|part| visited.extend(part));
    Ok(visited)
}

/// Calls `parse` on `bytes` as if they were the file `name`.
pub(crate) fn visit_bytes<T>(name: &str, bytes: &[u8], parse: Parser<'_, T>) -> Visited<T> {
    let mut visited = Visited::default();
    archive::unpack(Place::top(name.into(), true), Box::new(bytes), parse, &mut visited);
    visited
}

/// Whether `file` is one of `paths`, or is found under them and passes one of the `tests`.
pub(crate) fn is_input(paths: &[PathBuf], file: &Path, tests: &[Parser<'_, bool>]) -> bool {
    let Some(file) = file.canonicalize().ok().filter(|file| file.is_file()) else { return false };
    let files = paths.iter().flat_map(|path| find::files(std::slice::from_ref(path), &mut Vec::new())).flatten();
    files.filter(|found| found.path.canonicalize().is_ok_and(|path| path == file)).any(|found| {
        found.named_by_user || tests.iter().any(|test| visit_file(&found, &(), test).results.contains(&true))
    })
}

/// Where a stream lies.
#[derive(Clone)]
struct Place {
    name: Arc<str>,
    named_by_user: bool,
    /// How many layers of compression or archiving are around it.
    depth: usize,
}

impl Place {
    fn top(name: Arc<str>, named_by_user: bool) -> Self {
        Self { name, named_by_user, depth: 0 }
    }
}

fn visit_file<T>(found: &find::Found, meter: &dyn Meter, parse: Parser<'_, T>) -> Visited<T> {
    let mut visited = Visited::default();
    if found.path.as_os_str() == "-" {
        archive::unpack(Place::top("<stdin>".into(), true), Box::new(io::stdin()), parse, &mut visited);
        return visited;
    }
    let place = Place::top(found.path.to_string_lossy().into(), found.named_by_user);
    match File::open(&found.path) {
        Ok(file) => archive::unpack_file(place, Metered { file, meter, unread: found.bytes }, parse, &mut visited),
        Err(error) => visited.notes.push(format!("{}: cannot be opened ({error}).", place.name)),
    }
    visited
}

/// A file that reports its progress. What is left unread counts when it is dropped.
struct Metered<'a> {
    file: File,
    meter: &'a dyn Meter,
    unread: u64,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        let step = self.unread.min(length as u64);
        self.unread -= step;
        self.meter.advance(step);
        Ok(length)
    }
}

impl io::Seek for Metered<'_> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

impl Drop for Metered<'_> {
    fn drop(&mut self) {
        self.meter.advance(self.unread);
    }
}
