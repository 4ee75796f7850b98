//! Peels compression, archives and UTF-16 off a stream.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::source::Metered;
use super::stream::{Location, Stream};
use super::{find, xz};

/// The most layers around one file: a gzipped log in a `.tar.gz` in a `.zip` has four.
const DEPTH_LIMIT: usize = 6;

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

enum Wrapping {
    Gzip,
    Xz,
    Bzip2,
    Zstd,
    Tar,
    Zip,
    Utf16(&'static Encoding),
}

fn wrapping(head: &[u8]) -> Option<Wrapping> {
    let alternates = |zero: usize| {
        head.len() >= 32 && head[..32].iter().enumerate().all(|(at, byte)| (*byte == 0) == (at % 2 == zero))
    };
    match head {
        [0x1f, 0x8b, 0x08, ..] => Some(Wrapping::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Wrapping::Zstd),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Wrapping::Xz),
        // The level is followed by the mark of a block or of the end.
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..] | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, ..] => {
            Some(Wrapping::Bzip2)
        }
        // A PyTorch checkpoint is a zip file too, and its first member is always `data.pkl`.
        [b'P', b'K', 3, 4, rest @ ..] => {
            memchr::memmem::find(&rest[..rest.len().min(320)], b"/data.pkl").is_none().then_some(Wrapping::Zip)
        }
        [0xff, 0xfe, ..] => Some(Wrapping::Utf16(UTF_16LE)),
        [0xfe, 0xff, ..] => Some(Wrapping::Utf16(UTF_16BE)),
        _ if head.get(257..262) == Some(b"ustar") => Some(Wrapping::Tar),
        _ if alternates(1) => Some(Wrapping::Utf16(UTF_16LE)),
        _ if alternates(0) => Some(Wrapping::Utf16(UTF_16BE)),
        _ => None,
    }
}

/// Unpacks a file on disk, where an archive's foreign members can be jumped over.
pub(super) fn unpack_file<T>(
    location: Location,
    mut file: Metered<'_>,
    parse: Parser<'_, T>,
    visited: &mut Visited<T>,
) {
    let mut head = Vec::new();
    if file.file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        // A failure here shows again, and is reported, when the stream is read.
        let _ = (&file.file).take(512).read_to_end(&mut head).and(file.rewind());
    }
    let outcome = match wrapping(&head) {
        Some(Wrapping::Tar) => {
            tar::Archive::new(file).entries_with_seek().and_then(|all| tar_members(&location, all, parse, visited))
        }
        Some(Wrapping::Zip) if has_zip_directory(&mut file) => zip_members(&location, file, parse, visited),
        _ => return unpack(location, Box::new(file), parse, visited),
    };
    note_failure(&location, outcome, visited);
}

/// Unpacks any stream, and parses each plain stream in it.
pub(super) fn unpack<T>(
    location: Location,
    reader: Box<dyn Read + '_>,
    parse: Parser<'_, T>,
    visited: &mut Visited<T>,
) {
    let stream = decode(location, reader);
    let location = stream.location.clone();
    let outcome = match wrapping(stream.head()) {
        None => return visited.results.push(parse(stream)),
        Some(Wrapping::Tar) if location.depth < DEPTH_LIMIT => {
            tar::Archive::new(stream).entries().and_then(|all| tar_members(&location, all, parse, visited))
        }
        Some(Wrapping::Zip) if location.depth < DEPTH_LIMIT => streamed_zip_members(&location, stream, parse, visited),
        Some(_) => {
            let note = format!("{}: passed over, as it is packed more than {DEPTH_LIMIT} deep.", location.name);
            return visited.notes.push(note);
        }
    };
    note_failure(&location, outcome, visited);
}

/// Takes off the layers that hold one stream each, and stops at an archive or at the limit.
pub(super) fn decode<'a>(location: Location, reader: Box<dyn Read + 'a>) -> Stream<'a> {
    let mut stream = Stream::new(location, reader);
    while stream.location.depth < DEPTH_LIMIT {
        let inner = Location { depth: stream.location.depth + 1, ..stream.location.clone() };
        let reader: Box<dyn Read + 'a> = match wrapping(stream.head()) {
            Some(Wrapping::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stream)),
            Some(Wrapping::Xz) => Box::new(xz::Decoder::new(stream)),
            Some(Wrapping::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(stream)),
            Some(Wrapping::Zstd) => {
                let input = BufReader::with_capacity(1 << 17, stream);
                Box::new(zstd::Decoder::with_buffer(input).expect("only a dictionary or a lack of memory fails here"))
            }
            Some(Wrapping::Utf16(encoding)) => {
                Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(stream))
            }
            Some(Wrapping::Tar | Wrapping::Zip) | None => break,
        };
        stream = Stream::new(inner, reader);
    }
    stream
}

fn note_failure<T>(location: &Location, outcome: io::Result<()>, visited: &mut Visited<T>) {
    if let Err(error) = outcome {
        visited.notes.push(format!("{}: the archive cannot be read to its end ({error}).", location.name));
    }
}

/// The place of a member, unless it lies in a folder that is passed over.
fn member_of(archive: &Location, path: &[u8]) -> Option<Location> {
    let path = String::from_utf8_lossy(path);
    if path.split('/').any(|folder| find::FOREIGN_FOLDERS.contains(&folder)) {
        return None;
    }
    let name = format!("{}/{}", archive.name, path.trim_start_matches("./")).into();
    Some(Location { name, named_by_user: false, depth: archive.depth + 1 })
}

fn tar_members<T>(
    location: &Location,
    entries: tar::Entries<'_, impl Read>,
    parse: Parser<'_, T>,
    visited: &mut Visited<T>,
) -> io::Result<()> {
    for entry in entries {
        let entry = entry?;
        if entry.header().entry_type().is_file()
            && let Some(member) = member_of(location, &entry.path_bytes())
        {
            let length = entry.size();
            unpack(member, Box::new(Whole(entry.take(length))), parse, visited);
        }
    }
    Ok(())
}

/// Turns the early end of a member of a cut archive into an error, so that it is not taken for the whole file.
struct Whole<R>(io::Take<R>);

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            length => Ok(length),
        }
    }
}

/// Whether the file ends in a zip directory. The zip library would search the whole of a huge file for one.
fn has_zip_directory(file: &mut Metered<'_>) -> bool {
    const LONGEST_TRAILER: u64 = 22 + u16::MAX as u64;
    let mut tail = Vec::new();
    let start = file.unread.saturating_sub(LONGEST_TRAILER);
    let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.file.read_to_end(&mut tail)).and(file.rewind());
    read.is_ok() && memchr::memmem::rfind(&tail, b"PK\x05\x06").is_some()
}

fn zip_members<T>(
    location: &Location,
    file: Metered<'_>,
    parse: Parser<'_, T>,
    visited: &mut Visited<T>,
) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    for index in 0..archive.len() {
        match archive.by_index(index) {
            Ok(member) if member.is_file() => {
                if let Some(location) = member_of(location, member.name_raw()) {
                    unpack(location, Box::new(member), parse, visited);
                }
            }
            Ok(_) => {}
            Err(error) => note_failure(location, Err(error.into()), visited),
        }
    }
    Ok(())
}

fn streamed_zip_members<T>(
    location: &Location,
    mut stream: Stream<'_>,
    parse: Parser<'_, T>,
    visited: &mut Visited<T>,
) -> io::Result<()> {
    // A checkpoint may begin like a zip file, so only one that is called a zip file or yields a member is reported.
    let mut is_archive = location.named_by_user || location.name.ends_with(".zip");
    loop {
        match zip::read::read_zipfile_from_stream(&mut stream) {
            Ok(Some(member)) if member.is_file() => {
                if let Some(location) = member_of(location, member.name_raw()) {
                    unpack(location, Box::new(member), parse, visited);
                }
            }
            Ok(Some(_)) => {}
            Err(error) if is_archive => return Err(error.into()),
            Ok(None) | Err(_) => return Ok(()),
        }
        is_archive = true;
    }
}
