//! Finds NCCL's records in a line. They may start anywhere in it, and one may cut another short.
//!
//! Its functions are forced inline because copying their results through memory costs more than computing them.

use std::hash::Hasher;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use rustc_hash::FxHasher;

use super::call::{self, CallRecord};
use super::digits;

static MARKER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b" NCCL "));

/// How far before the marker a prefix may end. RCCL puts a long absolute path there.
const LONGEST_SOURCE: usize = 400;

/// NCCL's own limit on a record is about 1 KiB, and 2 KiB in recent versions.
const LONGEST_BODY: usize = 4096;

const LONGEST_HOST: usize = 128;

/// Whether each byte can be part of a host's name.
const IS_IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        byte += 1;
    }
    table
};

/// Who wrote a record.
#[derive(Clone, Copy)]
pub(crate) struct Author<'a> {
    /// The host's name, possibly with the end of some other output stuck to its front.
    pub(super) host: &'a [u8],
    /// A hash of `host`, made here because records are split on all cores and then taken on one.
    pub(super) host_hash: u64,
    pub(super) pid: u32,
    pub(super) thread: u32,
    pub(super) device: Option<u32>,
}

impl<'a> Author<'a> {
    #[inline(always)]
    pub(super) fn new(host: &'a [u8], pid: u32, thread: u32, device: Option<u32>) -> Self {
        let mut hasher = FxHasher::default();
        hasher.write(host);
        Self { host, host_hash: hasher.finish(), pid, thread, device }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Info,
    Warn,
    Call,
    Trace,
}

pub(crate) struct Record<'a> {
    /// `None` where the prefix was destroyed.
    pub(super) author: Option<Author<'a>>,
    /// What stands before the prefix on its line, or since the last record.
    pub(super) before: &'a [u8],
    /// The record from its prefix to its end.
    pub(super) text: &'a [u8],
    pub(super) body: Body<'a>,
}

impl Record<'_> {
    #[inline(always)]
    pub(crate) fn is_warning(&self) -> bool {
        matches!(self.body, Body::Other(Level::Warn, _))
    }
}

pub(super) enum Body<'a> {
    Call(CallRecord),
    /// A call record that is not whole.
    Damaged,
    Other(Level, &'a [u8]),
}

/// A marker, with the prefix that was found before it.
struct Opening<'a> {
    author: Option<Author<'a>>,
    level: Level,
    start: usize,
    body_start: usize,
}

/// Passes each record of `line` to `emit`, and returns what precedes the first.
pub(crate) fn split<'a>(line: &'a [u8], mut emit: impl FnMut(Record<'a>)) -> &'a [u8] {
    let Some(mut opening) = next_opening(line, 0) else { return line };
    let foreign = &line[..opening.start];
    let mut before = foreign;
    loop {
        // A call record that fills its line needs no search for a second marker.
        let call = if opening.level == Level::Info { call::parse(&line[opening.body_start..]) } else { None };
        let searched = opening.body_start + call.as_ref().map_or(0, |(_, length)| *length);
        let next = if searched + 1 >= line.len() { None } else { next_opening(line, opening.body_start) };
        let end = next.as_ref().map_or(line.len(), |next| next.start).min(opening.body_start + LONGEST_BODY);
        let message = &line[opening.body_start..end];
        let body = match call {
            // A record that runs into the next one may have lost the end of its last field.
            Some((call, _)) if next.is_some() => Body::Call(CallRecord { queued: None, position: None, ..call }),
            Some((call, _)) => Body::Call(call),
            None if opening.level == Level::Info && call::is_cut_call(message) => Body::Damaged,
            None => Body::Other(opening.level, message),
        };
        emit(Record { author: opening.author, before, text: &line[opening.start..end], body });
        let Some(next) = next else { return foreign };
        (opening, before) = (next, &line[end.saturating_sub(1)..end]);
    }
}

#[inline(always)]
fn next_opening(line: &[u8], from: usize) -> Option<Opening<'_>> {
    let mut at = from;
    loop {
        let marker = at + MARKER.find(&line[at..])?;
        let (level, length) = match &line[marker + 6..] {
            [b'I', b'N', b'F', b'O', b' ', ..] => (Level::Info, 11),
            [b'W', b'A', b'R', b'N', b' ', ..] => (Level::Warn, 11),
            [b'C', b'A', b'L', b'L', b' ', ..] => (Level::Call, 11),
            [b'T', b'R', b'A', b'C', b'E', b' ', ..] => (Level::Trace, 12),
            _ => {
                at = marker + 5;
                continue;
            }
        };
        let (author, start) = match prefix(&line[from..marker], level) {
            Some((author, start)) => (Some(author), from + start),
            None => (None, marker),
        };
        return Some(Opening { author, level, start, body_start: marker + length });
    }
}

/// Where the prefix of an INFO record starts in the `text` before its marker.
pub(super) fn prefix_start(text: &[u8]) -> Option<usize> {
    prefix(text, Level::Info).map(|(_, start)| start)
}

/// Finds the last `host:pid:tid [dev]` in `text`, and where it starts. Anything may follow it.
#[inline(always)]
fn prefix(text: &[u8], level: Level) -> Option<(Author<'_>, usize)> {
    if level == Level::Call {
        return author_ending(text, None);
    }
    // Only a warning, or a patched build, puts anything between the prefix and the marker.
    device_ending(if text.ends_with(b"]") { text } else { before_source(text)? })
}

#[cold]
fn before_source(text: &[u8]) -> Option<&[u8]> {
    (text.len().saturating_sub(LONGEST_SOURCE)..text.len())
        .rev()
        .map(|end| &text[..end])
        .find(|text| device_ending(text).is_some())
}

#[inline(always)]
fn device_ending(text: &[u8]) -> Option<(Author<'_>, usize)> {
    let (rest, device) = digits::trailing(text.strip_suffix(b"]")?)?;
    // A process without a GPU prints -1, or garbage.
    let (rest, device) = rest.strip_suffix(b"-").map_or((rest, (device < 1024).then_some(device)), |rest| (rest, None));
    author_ending(rest.strip_suffix(b" [")?, device)
}

#[inline(always)]
fn author_ending(text: &[u8], device: Option<u32>) -> Option<(Author<'_>, usize)> {
    let (rest, thread) = digits::trailing(text)?;
    let (rest, pid) = digits::trailing(rest.strip_suffix(b":")?)?;
    let rest = rest.strip_suffix(b":")?;
    let (mut start, earliest) = (rest.len(), rest.len().saturating_sub(LONGEST_HOST));
    while start > earliest && IS_IN_NAME[usize::from(rest[start - 1])] {
        start -= 1;
    }
    if start == rest.len() {
        return None;
    }
    Some((Author::new(&rest[start..], pid, thread, device), start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn authors(line: &str) -> Vec<String> {
        let mut found = Vec::new();
        split(line.as_bytes(), |record| {
            let author = record.author.map(|author| format!("{}/{}", String::from_utf8_lossy(author.host), author.pid));
            found.push(author.unwrap_or_default() + if matches!(record.body, Body::Damaged) { "!" } else { "" });
        });
        found
    }

    #[test]
    fn prefixes_of_every_version_are_found() {
        assert_eq!(authors("[2025-03-04 05:06:07] a-1:7:8 [0] init.cc:9 (f) NCCL WARN x"), ["a-1/7"]);
        assert_eq!(authors("b:7:8 [1] someFunction, 2306 NCCL INFO x"), ["b/7"]);
        assert_eq!(authors("c:7:8 NCCL CALL ncclGroupStart()"), ["c/7"]);
        assert_eq!(authors("d:7:8 [-1] NCCL INFO x"), ["d/7"]);
        assert!(authors("some NCCL operations failed").is_empty());
    }

    #[test]
    fn a_record_that_another_cuts_short_is_damaged() {
        let line = "a:1:1 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 25 b:2:2 [0] NCCL INFO x";
        assert_eq!(authors(line), ["a/1!", "b/2"]);
    }
}
