//! Bytes that have a name and can be opened: a file, standard input, or memory.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::stream::Location;

/// Hears how many bytes there are to read, and how many more have been read or passed over.
pub trait Meter: Sync {
    /// The total, given once before any reading.
    fn expect(&self, _bytes: u64) {}
    /// A step forward.
    fn advance(&self, _bytes: u64) {}
}

/// The meter that shows nothing.
impl Meter for () {}

pub(super) struct Source<'a> {
    pub(super) location: Location,
    pub(super) content: Content<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// With its size, which is 0 for a pipe.
    File(&'a Path, u64),
    Memory(&'a [u8]),
    StandardInput,
}

impl<'a> Source<'a> {
    pub(super) fn open(&self, meter: &'a dyn Meter) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self.content {
            Content::File(path, bytes) => Box::new(Metered::open(path, bytes, meter)?),
            Content::Memory(bytes) => Box::new(bytes),
            Content::StandardInput => Box::new(io::stdin()),
        })
    }

    pub(super) fn can_be_read_twice(&self) -> bool {
        match self.content {
            Content::File(path, _) => path.is_file(),
            Content::Memory(_) => true,
            Content::StandardInput => false,
        }
    }
}

/// A file that reports its progress. What is left unread counts when it is dropped.
pub(super) struct Metered<'a> {
    pub(super) file: File,
    meter: &'a dyn Meter,
    pub(super) unread: u64,
}

impl<'a> Metered<'a> {
    pub(super) fn open(path: &Path, bytes: u64, meter: &'a dyn Meter) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, meter, unread: bytes })
    }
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
