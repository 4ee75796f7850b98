//! Calls that a process repeats, which are nearly all of a large log.
//!
//! From step to step, only a call's `opCount`, buffers and `count` change. A scan reads those and hashes the rest of the
//! record. The first record with each hash is parsed in full, and the later ones take its fields.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use super::calls::Repeatable;
use super::{call, digits, record};

/// The most different calls that are remembered, which take 13 MB. More than that are parsed again.
const MOST_REMEMBERED: usize = 200_000;

/// A line whose only record begins as a call does.
pub(crate) struct CallLine<'a> {
    pub(crate) text: &'a [u8],
    /// Its line in the block, from 0.
    pub(crate) line: u32,
    pub(super) launches: u32,
    pub(super) count: u64,
    /// Of the author, the kind of call and all that follows `count`. Two calls of one log do not share 64 bits.
    hash: u64,
}

impl<'a> CallLine<'a> {
    /// The first line of `block`, if it is one of these and has an end, with what precedes its marker.
    #[inline(always)]
    pub(crate) fn first_of(block: &'a [u8], line: u32) -> Option<(Self, Head<'a>)> {
        // A call record has no other N than its marker's, so one search finds the markers and the end of the line.
        let next_stop = |from: usize| memchr::memchr2(b'N', b'\n', &block[from..]).map(|at| from + at);
        let mut marker = next_stop(0)?;
        while block[marker] == b'N' && !block[marker..].starts_with(b"NCCL ") {
            marker = next_stop(marker + 1)?;
        }
        let before_marker = block[..marker].strip_suffix(b" ")?;
        let body_start = block.len() - block[marker..].strip_prefix(b"NCCL INFO ")?.len();
        let end = next_stop(body_start).filter(|end| block[*end] == b'\n')?;
        let lead = call::parse_lead(&block[body_start..end])?;
        let head = Head::new(before_marker)?;
        let mut hasher = FxHasher::with_seed(usize::from(lead.count.is_some()));
        hasher.write(&block[head.author_word..body_start + lead.name.len()]);
        hasher.write(lead.rest);
        let (launches, count) = (lead.launches, lead.count.unwrap_or_default());
        Some((Self { text: &block[..end], line, launches, count, hash: hasher.finish() }, head))
    }
}

/// What stands before a marker: other output, and then `host:pid:tid [dev]`.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    text: &'a [u8],
    /// Where the word that ends in `host:pid:tid` starts. The exact start of the host takes far longer to find.
    pub(crate) author_word: usize,
}

impl<'a> Head<'a> {
    #[inline(always)]
    fn new(text: &'a [u8]) -> Option<Self> {
        let author_word = match text {
            [words @ .., b' ', b'[', b'0'..=b'9', b']'] => digits::last_word(words),
            _ => record::prefix_start(text)?,
        };
        Some(Self { text, author_word })
    }

    pub(crate) fn other_output(self) -> &'a [u8] {
        &self.text[..record::prefix_start(self.text).unwrap_or(self.text.len())]
    }
}

/// The latest call with each hash, and the index of the process that made it.
#[derive(Default)]
pub(super) struct Repeats(FxHashMap<u64, (usize, Repeatable)>);

impl Repeats {
    pub(super) fn remember(&mut self, line: &CallLine<'_>, process: usize, call: Repeatable) {
        if self.0.len() == MOST_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(line.hash, (process, call));
    }

    #[inline(always)]
    pub(super) fn recall(&mut self, line: &CallLine<'_>) -> Option<&mut (usize, Repeatable)> {
        self.0.get_mut(&line.hash)
    }
}
