//! Picks out the lines of a block that matter. It needs nothing from other blocks, so blocks are scanned in parallel.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::nccl::record::{self, Record};
use crate::torch;

/// The last line of a traceback can say anything, so this many lines are kept after each frame and at a block's start.
const LINES_AFTER_FRAME: usize = 48;

/// The most bytes of a line that is not NCCL's that are looked at, from shortly before the first word of interest.
const LONGEST_MESSAGE: usize = 1 << 14;

static TRIGGERS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let words = torch::triggers().chain(["NCCL version ", "RCCL version ", "[nranks="]);
    AhoCorasick::builder()
        .kind(Some(aho_corasick::AhoCorasickKind::DFA))
        .build(words)
        .expect("a few short words always fit")
});

pub(super) enum Item<'a> {
    Nccl(Record<'a>),
    /// A line, or the part of one between carriage returns, that may be a message of interest.
    Message(&'a [u8]),
}

pub(super) struct Scanned<'a> {
    /// Each item with its line in the block, from 0.
    pub(super) items: Vec<(u32, Item<'a>)>,
    pub(super) line_breaks: u32,
    /// Whether the block ends in the middle of one of NCCL's records.
    pub(super) ends_in_record: bool,
}

/// An empty list with the memory of a used one. Fresh memory for every block would cost a fifth of the time in page faults.
pub(super) type Spare = Vec<(u32, Item<'static>)>;

impl Scanned<'_> {
    pub(super) fn take_spare(&mut self) -> Spare {
        // Collecting a vector's own iterator reuses its allocation.
        std::mem::take(&mut self.items).into_iter().map_while(|_| None).collect()
    }
}

pub(super) fn scan(block: &[u8], spare: Spare) -> Scanned<'_> {
    let mut scanner = Scanner { items: spare, line: 0, lines_to_keep: LINES_AFTER_FRAME };
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', block) {
        scanner.scan_line(&block[start..end]);
        scanner.line += 1;
        start = end + 1;
    }
    let ends_in_record = scanner.scan_line(&block[start..]);
    Scanned { items: scanner.items, line_breaks: scanner.line, ends_in_record }
}

struct Scanner<'a> {
    items: Vec<(u32, Item<'a>)>,
    line: u32,
    lines_to_keep: usize,
}

impl<'a> Scanner<'a> {
    /// Returns whether the line holds a record of NCCL.
    fn scan_line(&mut self, line: &'a [u8]) -> bool {
        let first = self.items.len();
        let mut foreign = record::split(line, |record| self.items.push((self.line, Item::Nccl(record))));
        let has_records = self.items.len() > first;
        // What precedes a record is nearly always a launcher's short prefix.
        if has_records && foreign.len() < 40 {
            foreign = &[];
        }
        for part in foreign.split(|byte| *byte == b'\r').filter(|part| !part.is_empty()) {
            self.scan_message(part);
        }
        has_records
    }

    fn scan_message(&mut self, text: &'a [u8]) {
        let trigger = TRIGGERS.find(text);
        if trigger.is_none() && self.lines_to_keep == 0 {
            return;
        }
        let opens_more = trigger.is_some_and(|found| torch::leads_on(&text[found.range()]));
        self.lines_to_keep = if opens_more { LINES_AFTER_FRAME } else { self.lines_to_keep.saturating_sub(1) };
        let start = trigger.map_or(0, |found| found.start().saturating_sub(LONGEST_MESSAGE / 2));
        self.items.push((self.line, Item::Message(&text[start..text.len().min(start + LONGEST_MESSAGE)])));
    }
}
