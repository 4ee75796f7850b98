//! Picks out the lines of a block that matter. It needs nothing from other blocks, so blocks are scanned in parallel.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::traceback::{self, LINES_AFTER_LEAD};
use super::{clock, stack_dump};
use crate::catalogue::{self, Prefilter};
use crate::nccl::CallLine;
use crate::nccl::record::{self, Record};

/// The most bytes of a line that is not NCCL's that are looked at, from shortly before the first word of interest.
const LONGEST_MESSAGE: usize = 1 << 14;

/// Less than this before a record of NCCL is a launcher's prefix or a time.
const SHORTEST_MESSAGE: usize = 40;

/// How many of the first lines of a file are searched for the job's size.
const OPENING_LINES: usize = 2000;

/// The words that make a line a message, and those among them after which the next lines matter too.
static TRIGGERS: LazyLock<[Prefilter; 2]> = LazyLock::new(|| {
    let leading = || traceback::LEADS.into_iter().chain(stack_dump::LEADS).map(|word| (word, true));
    let plain = ["CCL version ", "[nranks="].into_iter().chain(traceback::TRIGGERS).map(|word| (word, false));
    let all: Vec<_> = catalogue::triggers().chain(leading()).chain(plain).collect();
    [false, true]
        .map(|must_lead| Prefilter::new(all.iter().filter(|(_, leads)| *leads || !must_lead).map(|(word, _)| *word)))
});

static MARKER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b" NCCL "));

pub(super) enum Item<'a> {
    Nccl(Record<'a>),
    /// A line, or the part of one between carriage returns, that may be a message of interest.
    Message(&'a [u8]),
    /// Other output that tells the time, the progress or the size of the job.
    Output(&'a [u8]),
}

pub(super) struct Scanned<'a> {
    /// Each item with its line in the block, from 0.
    pub(super) items: Vec<(u32, Item<'a>)>,
    /// The lines that are one call each. They are so many that they have a list of small entries to themselves.
    pub(super) calls: Vec<CallLine<'a>>,
    pub(super) line_breaks: u32,
    /// Whether the block ends in the middle of one of NCCL's records.
    pub(super) ends_in_record: bool,
}

/// Empty lists with the memory of used ones. Fresh memory for every block would cost a fifth of the time in page faults.
pub(super) type Spare = (Vec<(u32, Item<'static>)>, Vec<CallLine<'static>>);

impl Scanned<'_> {
    pub(super) fn take_spare(&mut self) -> Spare {
        // Collecting a vector's own iterator reuses its allocation.
        fn emptied<Used, Unused>(list: &mut Vec<Used>) -> Vec<Unused> {
            std::mem::take(list).into_iter().map_while(|_| None).collect()
        }
        (emptied(&mut self.items), emptied(&mut self.calls))
    }
}

pub(super) fn scan(block: &[u8], spare: Spare, is_first: bool) -> Scanned<'_> {
    let (items, mut calls) = spare;
    let opening_lines = if is_first { OPENING_LINES } else { 0 };
    let mut scanner =
        Scanner { items, line: 0, lines_to_keep: LINES_AFTER_LEAD, opening_lines, passed: Vec::new(), stamp: None };
    let (mut start, mut marker) = (0, None);
    loop {
        start += scanner.scan_calls(&block[start..], &mut calls);
        let Some(length) = memchr::memchr(b'\n', &block[start..]) else { break };
        let has_record = scanner.scan_line(&block[start..start + length]);
        scanner.line += 1;
        start += length + 1;
        if !has_record && scanner.lines_to_keep == 0 && scanner.opening_lines == 0 {
            // A program's own output is passed over in one search, and not line by line.
            let next_marker = marker.filter(|at| *at >= start);
            let end = next_marker.unwrap_or_else(|| MARKER.find(&block[start..]).map_or(block.len(), |at| start + at));
            marker = Some(end);
            let end = TRIGGERS[0].first(&block[start..end]).map_or(end, |at| start + at);
            if let Some(length) = memchr::memrchr(b'\n', &block[start..end]) {
                scanner.line += memchr::memchr_iter(b'\n', &block[start..start + length]).count() as u32;
                scanner.passed.push((scanner.line, &block[start..start + length]));
                (scanner.line, start) = (scanner.line + 1, start + length + 1);
            }
        }
    }
    let ends_in_record = scanner.scan_line(&block[start..]);
    scanner.look_back();
    Scanned { items: scanner.items, calls, line_breaks: scanner.line, ends_in_record }
}

struct Scanner<'a> {
    items: Vec<(u32, Item<'a>)>,
    line: u32,
    lines_to_keep: usize,
    opening_lines: usize,
    /// The other output since the last message, each stretch with its last line.
    passed: Vec<(u32, &'a [u8])>,
    /// What stood before the last record since then, which may be a time.
    stamp: Option<(u32, &'a [u8])>,
}

impl<'a> Scanner<'a> {
    /// Takes the calls that `text` begins with, and returns their length.
    #[inline(never)]
    fn scan_calls(&mut self, text: &'a [u8], calls: &mut Vec<CallLine<'a>>) -> usize {
        let mut length = 0;
        while let Some((call, before)) = CallLine::first_of(&text[length..], self.line) {
            length += call.text.len() + 1;
            calls.push(call);
            self.scan_before_record(before);
            self.line += 1;
        }
        length
    }

    /// Returns whether the line holds a record of NCCL.
    fn scan_line(&mut self, line: &'a [u8]) -> bool {
        let mut has_records = false;
        let foreign = record::split(line, |record| {
            if record.is_warning() {
                self.look_back();
            }
            has_records = true;
            self.items.push((self.line, Item::Nccl(record)));
        });
        if has_records {
            self.scan_before_record(foreign)
        } else {
            self.scan_foreign(foreign)
        }
        has_records
    }

    #[inline(always)]
    fn scan_before_record(&mut self, text: &'a [u8]) {
        if text.len() < SHORTEST_MESSAGE { self.stamp = Some((self.line, text)) } else { self.scan_foreign(text) }
    }

    fn scan_foreign(&mut self, text: &'a [u8]) {
        text.split(|byte| *byte == b'\r').for_each(|part| self.scan_message(part));
    }

    fn scan_message(&mut self, text: &'a [u8]) {
        if text.trim_ascii().is_empty() {
            return;
        }
        if self.opening_lines > 0 {
            self.opening_lines -= 1;
            if catalogue::opening(text).is_some() {
                self.items.push((self.line, Item::Output(text)));
            }
        }
        let trigger = TRIGGERS[0].first(text);
        if trigger.is_none() && self.lines_to_keep == 0 {
            return self.passed.push((self.line, text));
        }
        self.look_back();
        let leads_on = trigger.is_some() && TRIGGERS[1].first(text).is_some();
        self.lines_to_keep = if leads_on { LINES_AFTER_LEAD } else { self.lines_to_keep.saturating_sub(1) };
        let start = trigger.map_or(0, |at| at.saturating_sub(LONGEST_MESSAGE / 2));
        self.items.push((self.line, Item::Message(&text[start..text.len().min(start + LONGEST_MESSAGE)])));
    }

    /// Of the output that was passed over, only the last line with a time and the last that shows progress matter.
    #[inline(never)]
    fn look_back(&mut self) {
        let lines = || {
            let stretches = self.passed.iter().rev();
            let lines = stretches.flat_map(|&(last, text)| (0..=last).rev().zip(text.rsplit(|byte| *byte == b'\n')));
            lines.flat_map(|(line, text)| text.rsplit(|byte| *byte == b'\r').map(move |part| (line, part)))
        };
        let has_time = |(_, text): &(u32, &[u8])| clock::find(text).is_some();
        let timed = lines().find(has_time).max(self.stamp.take().filter(has_time));
        let progress = lines().find(|(_, text)| text.len() < LONGEST_MESSAGE && catalogue::progress(text).is_some());
        let found = [timed.min(progress), timed.max(progress)].into_iter().flatten();
        self.items.extend(found.map(|(line, text)| (line, Item::Output(&text[..text.len().min(LONGEST_MESSAGE)]))));
        self.passed.clear();
    }
}
