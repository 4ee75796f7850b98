//! A stream of plain bytes whose beginning can be looked at first.

use std::cell::RefCell;
use std::io::{self, Read};
use std::rc::Rc;
use std::sync::Arc;

/// How much of a stream decides what it is.
const HEAD_BYTES: u64 = 1 << 16;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Where a stream lies.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) name: Arc<str>,
    pub(super) named_by_user: bool,
    /// How many layers of compression or archiving are around it.
    pub(super) depth: usize,
}

impl Location {
    pub(super) fn top(name: Arc<str>, named_by_user: bool) -> Self {
        Self { name, named_by_user, depth: 0 }
    }
}

/// The files of a rotated log that have been begun, each with the number of line breaks before it.
pub(crate) type Parts = Rc<RefCell<Vec<(u64, Arc<str>)>>>;

/// One file, archive member or rotated log, unpacked. Reading starts at its first byte, whatever was looked at.
pub(crate) struct Stream<'a> {
    pub(super) location: Location,
    pub(super) parts: Option<Parts>,
    bytes: Peeked<'a>,
}

impl<'a> Stream<'a> {
    pub(super) fn new(location: Location, reader: Box<dyn Read + 'a>) -> Self {
        Self { location, parts: None, bytes: Peeked::new(reader) }
    }

    /// The path, followed by the path inside each archive around it. A rotated log has that of its newest file.
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.location.name
    }

    /// Whether the user gave this very file, rather than a folder or an archive that holds it.
    pub(crate) fn named_by_user(&self) -> bool {
        self.location.named_by_user
    }

    /// If this is a rotated log, the list of its files, which grows as it is read.
    pub(crate) fn parts(&self) -> Option<Parts> {
        self.parts.clone()
    }

    /// The first 64 KiB.
    pub(crate) fn head(&self) -> &[u8] {
        &self.bytes.head
    }

    /// The head without a byte-order mark and white space before it.
    pub(crate) fn text_head(&self) -> &[u8] {
        self.head().strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.head()).trim_ascii_start()
    }

    /// Makes reading start after a byte-order mark.
    pub(crate) fn without_mark(mut self) -> Self {
        self.bytes.consumed = if self.head().starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        self
    }

    /// Whether the head holds `text`.
    pub(crate) fn head_contains(&self, text: &str) -> bool {
        memchr::memmem::find(self.head(), text.as_bytes()).is_some()
    }

    /// Why not even the head could be read whole.
    pub(crate) fn failure(&self) -> Option<&io::Error> {
        self.bytes.failure.as_ref()
    }

    pub(crate) fn into_peeked(self) -> Peeked<'a> {
        self.bytes
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

/// A reader whose head has been read ahead.
pub(crate) struct Peeked<'a> {
    head: Vec<u8>,
    consumed: usize,
    /// An error met while the head was read, kept until the bytes before it are used up.
    failure: Option<io::Error>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Peeked<'a> {
    pub(crate) fn new(mut rest: Box<dyn Read + 'a>) -> Self {
        let mut head = Vec::with_capacity(HEAD_BYTES as usize);
        let failure = rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        Self { head, consumed: 0, failure, rest }
    }

    pub(crate) fn unread_head(&self) -> &[u8] {
        &self.head[self.consumed..]
    }
}

impl Read for Peeked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.consumed < self.head.len() {
            let length = self.unread_head().read(buffer)?;
            self.consumed += length;
            return Ok(length);
        }
        self.failure.take().map_or_else(|| self.rest.read(buffer), Err)
    }
}
