//! Text files, in which the records of NCCL, PyTorch, launchers and the kernel may be mixed in any way.
//!
//! Blocks of lines are scanned on all cores. What the scan picks out is then taken in order, by readers that keep
//! state.

mod blocks;
mod chain;
mod clock;
pub(crate) mod events;
mod line;
mod messages;
mod pipeline;
pub(crate) mod prefix;
mod scan;
mod stack_dump;
mod traceback;
mod writer;

use std::io::Read;
use std::sync::Arc;

use ranklens_model::Facts;

use self::blocks::{BLOCK_BYTES, Blocks};
use self::events::Cursor;
use self::messages::Messages;
use self::scan::{Item, Scanned};
use crate::input::Stream;
use crate::nccl::{CallLine, Log};
use crate::sightings;

pub(crate) fn read(stream: Stream<'_>) -> Facts {
    crate::unwrap::read(stream, &|name, text| {
        if sightings::is_ras_text(text.unread_head()) {
            sightings::read(name, text, sightings::Kind::RasText)
        } else {
            read_in_blocks(name, text, BLOCK_BYTES)
        }
    })
}

fn read_in_blocks(file: Arc<str>, reader: impl Read, block_bytes: usize) -> Facts {
    let (mut blocks, mut readers) = (Blocks::new(reader, block_bytes), Readers::new(file));
    pipeline::run(&mut blocks, |block| readers.take(block));
    readers.finish(blocks.failure)
}

/// The readers that keep state from line to line.
struct Readers {
    cursor: Cursor,
    lines_before: u64,
    ends_in_record: bool,
    log: Log,
    messages: Messages,
}

impl Readers {
    fn new(file: Arc<str>) -> Self {
        let (log, cursor) = (Log::new(file.clone()), Cursor::new(file));
        Self { cursor, lines_before: 0, ends_in_record: false, log, messages: Messages::default() }
    }

    fn take(&mut self, block: &Scanned<'_>) {
        let mut calls = block.calls.as_slice();
        for (line, item) in &block.items {
            if matches!(item, Item::Nccl(_)) {
                calls = self.take_calls_before(*line, calls);
            }
            self.cursor.line = self.lines_before + u64::from(*line) + 1;
            match item {
                Item::Nccl(record) => {
                    if record.is_warning() {
                        self.messages.note_progress();
                    }
                    self.log.take(record, &self.cursor)
                }
                Item::Message(bytes) => {
                    let text = String::from_utf8_lossy(bytes);
                    self.log.take_unprefixed(&text);
                    self.messages.take(&text, &mut self.cursor);
                }
                Item::Output(bytes) => self.messages.take_output(&String::from_utf8_lossy(bytes), &mut self.cursor),
            }
        }
        self.take_calls_before(block.line_breaks, calls);
        self.lines_before += u64::from(block.line_breaks);
        self.ends_in_record = block.ends_in_record;
    }

    /// Returns the calls that are left.
    fn take_calls_before<'a>(&mut self, line: u32, mut calls: &'a [CallLine<'a>]) -> &'a [CallLine<'a>] {
        while let [call, later @ ..] = calls
            && call.line < line
        {
            self.cursor.line = self.lines_before + u64::from(call.line) + 1;
            self.log.take_call_line(call, &self.cursor);
            calls = later;
        }
        calls
    }

    fn finish(self, failure: Option<std::io::Error>) -> Facts {
        let (mut facts, file) = (self.log.finish(failure.is_some(), self.ends_in_record), self.cursor.file);
        let warnings = std::mem::replace(&mut facts.events, self.messages.finish(&file));
        if !warnings.is_empty() {
            facts.events.extend(warnings);
            facts.events.sort_by_cached_key(|event| event.when.line);
        }
        if let Some(error) = failure {
            facts.notes.push(format!("{file}: cannot be read beyond line {} ({error}).", self.lines_before));
        }
        facts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Records of two processes on two pointers, which are bound, dropped and reused.
    fn record() -> impl Strategy<Value = String> {
        let call = "(AllReduce|Send|AllToAllv): opCount [001a] sendbuff (0x7f31c4000000|0x1) recvbuff \\(nil\\) \
                    count (4|4|4|123456789) datatype [779] op 0 root 0 comm 0x[56] \\[nranks=[2224]\\] stream 0x9( task [01])?";
        let other = "comm 0x[56] rank 0 nranks 2 cudaDev 0 busId 1 (commId 0x7 - Init COMPLETE|- Destroy COMPLETE)|\
                     cudaDriverVersion 12040|AllReduce: opCount 1 sendb";
        let calls = ["AllReduce: opCount [01]", "Send: opCount 1"].map(|lead| {
            format!(
                "{lead} sendbuff 0x1 recvbuff 0x1 count [45] datatype 7 op 0 root 0 comm 0x5 \\[nranks=2\\] stream 0x9"
            )
        });
        let regex = |text: &str| proptest::string::string_regex(text).unwrap();
        let body = prop_oneof![4 => regex(call), 20 => regex(&calls.join("|")), 1 => regex(other)];
        ("(|1: |1: |\\[a\\]:|x)", "Node:[12]:1 \\[0\\]", body)
            .prop_map(|(lead, author, body)| format!("{lead}{author} NCCL INFO {body}"))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_repeated_call_reads_as_if_it_were_parsed_in_full(lines in prop::collection::vec(record(), 300)) {
            let (mut log, mut cursor) = (Log::new("log".into()), Cursor::new("log".into()));
            for line in &lines {
                cursor.line += 1;
                crate::nccl::record::split(line.as_bytes(), |record| log.take(&record, &cursor));
            }
            let read = read_in_blocks("log".into(), (lines.join("\n") + "\n").as_bytes(), 4096);
            prop_assert_eq!(read.processes, log.finish(false, false).processes);
        }
    }

    #[test]
    fn a_message_is_read_though_a_call_is_glued_to_its_last_word() {
        let text = "torch.OutOfMemoryError: CUDA out of memory.a:1:1 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 \
                    recvbuff 0x1 count 4 datatype 7 op 0 root 0 comm 0x5 [nranks=2] stream 0x9\n";
        let facts = read_in_blocks("log".into(), (text.to_owned() + &"\n".repeat(100)).as_bytes(), BLOCK_BYTES);
        assert_eq!(facts.events[0].failure().map(|failure| failure.class), Some(ranklens_model::Class::GpuMemory));
        assert_eq!(facts.processes[0].tracks[0].calls.len(), 1);
    }

    #[test]
    fn the_size_of_blocks_does_not_change_the_result() {
        let call = |pid, count| {
            format!(
                "a:{pid}:1 [0] NCCL INFO AllReduce: opCount {count:x} sendbuff 0x1 recvbuff 0x1 count 4 datatype 7 op 0 root 0 comm 0x5 [nranks=2] stream 0x9\n"
            )
        };
        let mut text: String = (0..200).map(|count| call(1, count) + "loss 0.5\n" + &call(2, count)).collect();
        text +=
            "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"t.py\", line 3, in f\n[rank1]: Oops: no\n";
        let whole = read_in_blocks("log".into(), text.as_bytes(), BLOCK_BYTES);
        assert_eq!((whole.processes[1].tracks[0].calls[199].place, whole.events.len()), (600, 2));
        for block_bytes in [160, 333, 4096] {
            let pieces = read_in_blocks("log".into(), text.as_bytes(), block_bytes);
            assert_eq!((&pieces.processes, &pieces.events), (&whole.processes, &whole.events));
        }
    }
}
