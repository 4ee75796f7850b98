//! A stream of plain bytes whose beginning can be looked at first.

use std::io::{self, Read};
use std::sync::Arc;

use super::Place;

/// How much of a stream decides what it is.
const HEAD_BYTES: u64 = 1 << 16;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// One file or archive member, unpacked. Reading starts at its first byte, whatever was looked at.
pub(crate) struct Stream<'a> {
    pub(super) place: Place,
    head: Vec<u8>,
    consumed: usize,
    /// An error met while the head was read, kept until the bytes before it are used up.
    failure: Option<io::Error>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Stream<'a> {
    pub(super) fn new(place: Place, mut rest: Box<dyn Read + 'a>) -> Self {
        let mut head = Vec::with_capacity(HEAD_BYTES as usize);
        let failure = rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        Self { place, head, consumed: 0, failure, rest }
    }

    /// The path, followed by the path inside each archive around it.
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.place.name
    }

    /// Whether the user gave this very file, rather than a folder or an archive that holds it.
    pub(crate) fn named_by_user(&self) -> bool {
        self.place.named_by_user
    }

    /// The first 64 KiB.
    pub(crate) fn head(&self) -> &[u8] {
        &self.head
    }

    /// The head without a byte-order mark and white space before it.
    pub(crate) fn text_head(&self) -> &[u8] {
        self.head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.head).trim_ascii_start()
    }

    /// Makes reading start after a byte-order mark.
    pub(crate) fn without_mark(self) -> Self {
        Self { consumed: if self.head.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }, ..self }
    }

    /// Whether the head holds `text`.
    pub(crate) fn head_contains(&self, text: &str) -> bool {
        memchr::memmem::find(&self.head, text.as_bytes()).is_some()
    }

    /// Why not even the head could be read whole.
    pub(crate) fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.consumed < self.head.len() {
            let length = (&self.head[self.consumed..]).read(buffer)?;
            self.consumed += length;
            return Ok(length);
        }
        self.failure.take().map_or_else(|| self.rest.read(buffer), Err)
    }
}
