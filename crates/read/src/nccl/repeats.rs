//! Calls that a process repeats, which are nearly all of a large log.
//!
//! From step to step, only a call's `opCount`, buffers and `count` change. A scan reads those and hashes the rest of the
//! record. The first record with each hash is parsed in full, and the later ones take its fields.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use super::calls::Repeatable;
use super::masks::{self, WINDOW};
use super::{call, record};

/// The most different calls that are remembered, which take 50 MB: 4,096 ranks that each send to and receive from 100
/// peers. Further ones are parsed every time.
const MOST_REMEMBERED: usize = 900_000;

/// A line whose only record begins as a call does.
pub(crate) struct CallLine<'a> {
    pub(crate) text: &'a [u8],
    /// Its line in the block, from 0.
    pub(crate) line: u32,
    pub(super) launches: u32,
    pub(super) count: u64,
    /// Of the author, the kind of call and all that follows `count`. The text is not compared again: a full table
    /// has a collision with a chance of about 1 in 40 million.
    hash: u64,
}

impl<'a> CallLine<'a> {
    /// The first line of `block`, if it is one of these and has an end, with what precedes its record.
    #[inline(always)]
    pub(crate) fn first_of(block: &'a [u8], line: u32) -> Option<(Self, &'a [u8])> {
        let mut marker = next_stop(block, 0)?;
        while block[marker] == b'N' && !block[marker..].starts_with(b"NCCL ") {
            marker = next_stop(block, marker + 1)?;
        }
        let before_marker = block[..marker].strip_suffix(b" ")?;
        let body_start = block.len() - block[marker..].strip_prefix(b"NCCL INFO ")?.len();
        let end = next_stop(block, body_start).filter(|end| block[*end] == b'\n')?;
        let lead = call::parse_leading_fields(&block[body_start..end])?;
        let start = prefix_start(block, before_marker)?;
        let mut hasher = FxHasher::with_seed(usize::from(lead.count.is_some()));
        hasher.write(&block[start..body_start + lead.name.len()]);
        hasher.write(lead.rest);
        let (launches, count) = (lead.launches, lead.count.unwrap_or_default());
        Some((Self { text: &block[..end], line, launches, count, hash: hasher.finish() }, &block[..start]))
    }
}

/// A call record has no other N than its marker's, so one search finds the markers and the end of the line.
/// It misses those in the last bytes of a block, whose line is then read as any other is.
#[inline(always)]
fn next_stop(block: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let stops = masks::either(block.get(from..)?.first_chunk()?, b'N', b'\n');
        if stops != 0 {
            return Some(from + stops.trailing_zeros() as usize);
        }
        from += WINDOW;
    }
}

/// Where `host:pid:tid [dev]` starts in the `head` of `block`. Its numbers are checked when the line is first parsed.
#[inline(always)]
fn prefix_start(block: &[u8], head: &[u8]) -> Option<usize> {
    let [author @ .., b' ', b'[', b'0'..=b'9', b']'] = head else { return record::prefix_start(head) };
    // The host starts after the third last byte that no name has; the last two are the colons.
    let offset = author.len().saturating_sub(WINDOW - 1);
    let mut separators = !masks::in_name(block[offset..].first_chunk()?) & ((1 << (author.len() - offset)) - 1);
    for _ in 0..2 {
        let last = separators.checked_ilog2().filter(|last| author[offset + *last as usize] == b':');
        let Some(last) = last else { return record::prefix_start(head) };
        separators ^= 1 << last;
    }
    match separators.checked_ilog2() {
        Some(last) => Some(offset + last as usize + 1),
        None if offset == 0 => Some(0),
        None => record::prefix_start(head),
    }
}

/// The latest call with each hash, and the index of the process that made it.
#[derive(Default)]
pub(super) struct Repeats(FxHashMap<u64, (usize, Repeatable)>);

impl Repeats {
    pub(super) fn remember(&mut self, line: &CallLine<'_>, process: usize, call: Repeatable) {
        if self.0.len() < MOST_REMEMBERED || self.0.contains_key(&line.hash) {
            self.0.insert(line.hash, (process, call));
        }
    }

    #[inline(always)]
    pub(super) fn recall(&mut self, line: &CallLine<'_>) -> Option<&mut (usize, Repeatable)> {
        self.0.get_mut(&line.hash)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_call_line_starts_where_its_record_does(
            head in "[ -~]{0,70}[a-zN0-9_-]{1,70}:[0-9]{1,7}:[0-9]{1,7} \\[(-1|[0-9]{1,2})\\]( f, 23)?",
        ) {
            let line = head + " NCCL INFO Send: opCount 1 count 4 datatype 7 op 0 root 0 comm 0x5 [nranks=2] stream 0x9";
            let block = line.clone() + &"\n".repeat(WINDOW);
            let (call, before) = CallLine::first_of(block.as_bytes(), 0).unwrap();
            prop_assert_eq!((call.text, before), (line.as_bytes(), record::split(line.as_bytes(), |_| ())));
        }
    }
}
