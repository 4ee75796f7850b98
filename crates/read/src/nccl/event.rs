//! The INFO and CALL records other than calls: life cycle, timings, tuning and set-up.

use ranklens_model::{AlgorithmChoice, Op, Position, Rank};

use super::call::{self, CallRecord};
use crate::words::{after, between, hex_after, leading, number, number_after, position_after};

pub(super) enum Event<'a> {
    /// One of the two records that a process writes once, as it starts.
    Starting(Greeting),
    Version(&'a str),
    Network(&'a str),
    /// A list of `name:address<port>`.
    Interfaces(&'a str),
    InfiniBand {
        roce: bool,
    },
    PeerAccess,
    Init(Init),
    /// The pointer, and the position that the record repeats.
    Destroyed(u64, Option<Position>),
    Timing {
        position: Position,
        size: u32,
        total: u64,
        phases: Vec<(String, u64)>,
    },
    BootstrapTiming(Vec<(String, u64)>),
    Choice(AlgorithmChoice),
    ErrorTrail {
        is_socket_failure: bool,
    },
    GroupStart,
    GroupEnd,
    TracedCall(CallRecord),
}

pub(super) enum Greeting {
    Driver,
    /// `Bootstrap : Using` with its interface. The space before the colon went away in 2.24.
    Bootstrap {
        interface: String,
        is_recent: bool,
    },
}

/// `Init START` or `Init COMPLETE`.
pub(super) struct Init {
    pub(super) is_complete: bool,
    pub(super) pointer: u64,
    pub(super) position: Position,
    pub(super) size: u32,
    pub(super) device: Option<u32>,
    pub(super) bus_id: Option<u64>,
    pub(super) id: Option<u64>,
    /// The parent's pointer, the number of the split and the colour.
    pub(super) split: Option<(u64, Option<u32>, i64)>,
    /// Whether only 2.23 and later write this form.
    pub(super) is_recent: bool,
}

impl Init {
    /// A finished start-up as a record of the call itself gives it, without a bus id or a parent.
    pub(super) fn traced(
        pointer: u64,
        (position, size): (Position, u32),
        id: Option<u64>,
        device: Option<u32>,
    ) -> Self {
        Self { is_complete: true, pointer, position, size, device, bus_id: None, id, split: None, is_recent: false }
    }
}

pub(super) fn parse_info(text: &str) -> Option<Event<'_>> {
    if text.starts_with("Channel ") {
        return text.contains(" via P2P").then_some(Event::PeerAccess);
    }
    if let Some(rest) = text.strip_prefix("Bootstrap") {
        if let Some(total) = rest.strip_prefix(" timings total ") {
            let mut parts = vec![("total".to_owned(), seconds(total)?)];
            parts.extend(phases(total)?);
            return Some(Event::BootstrapTiming(parts));
        }
        let interface = after(rest, ": Using ")?.to_owned();
        return Some(Event::Starting(Greeting::Bootstrap { interface, is_recent: rest.starts_with(':') }));
    }
    if text.starts_with("Init timings") {
        let (position, size) = membership(text)?;
        return Some(Event::Timing { position, size, total: seconds(after(text, " total ")?)?, phases: phases(text)? });
    }
    if let Some(network) = text.strip_prefix("Using network ") {
        return Some(Event::Network(network.trim()));
    }
    if let Some(list) = text.strip_prefix("NET/Socket : Using ") {
        return Some(Event::Interfaces(list));
    }
    match text {
        _ if text.starts_with("cudaDriverVersion ") => Some(Event::Starting(Greeting::Driver)),
        _ if text.starts_with("NET/IB : Using ") => Some(Event::InfiniBand { roce: text.contains("/RoCE") }),
        _ if text.contains("- Init ") => init(text).map(Event::Init),
        _ if text.contains("- Destroy COMPLETE") => {
            Some(Event::Destroyed(hex_after(text, "comm ")?, membership(text).map(|(position, _)| position)))
        }
        _ if text.contains(" Bytes -> Algo ") => choice(text).map(Event::Choice),
        _ if is_error_trail(text) => {
            Some(Event::ErrorTrail { is_socket_failure: text.contains("socket.") && text.contains(" -> 2") })
        }
        _ => version(text).map(Event::Version),
    }
}

pub(super) fn parse_traced(text: &str) -> Option<Event<'_>> {
    if let Some(fields) = between(text, "ncclCommInitRank(", ")") {
        let [pointer, size, id, position, device] = fields.split(", ").collect::<Vec<_>>()[..] else { return None };
        let seat = checked(position.parse().ok().map(Position)?, size.parse().ok()?)?;
        return Some(Event::Init(Init::traced(hex_after(pointer, "")?, seat, hex_after(id, ""), device.parse().ok())));
    }
    match text {
        _ if text.starts_with("ncclGroupStart()") => Some(Event::GroupStart),
        _ if text.starts_with("ncclGroupEnd()") => Some(Event::GroupEnd),
        _ => call::parse_traced(text).map(Event::TracedCall),
    }
}

/// The version in a banner such as `NCCL version 2.22.3+cuda12.6` or `RCCL version : 2.22.3-HEAD:abc`.
pub(super) fn version(text: &str) -> Option<&str> {
    let rest = after(text, "CCL version ")?.trim_start_matches([':', ' ']);
    let version = leading(rest, |letter| letter.is_ascii_digit() || letter == '.');
    (version.matches('.').count() == 2 && rest[version.len()..].starts_with(['+', '-'])).then_some(version)
}

pub(super) fn checked(position: Position, size: u32) -> Option<(Position, u32)> {
    (position.0 < size && size <= Rank::LIMIT).then_some((position, size))
}

fn membership(text: &str) -> Option<(Position, u32)> {
    checked(position_after(text, " rank ")?, number_after(text, " nranks ")?)
}

fn init(text: &str) -> Option<Init> {
    let (fields, stage) = text.split_once("- Init ")?;
    let is_complete = stage.starts_with("COMPLETE");
    // A second prefix inside the record means that two records were spliced.
    if !(is_complete || stage.starts_with("START")) || fields.contains(':') {
        return None;
    }
    let (function, _) = fields.split_once("comm 0x")?;
    let (position, size) = membership(fields)?;
    let count = number_after(fields, " splitCount ").or(number_after(fields, " childCount "));
    let split = hex_after(fields, " parent ")
        .zip(number_after(fields, " color "))
        .map(|(parent, color)| (parent, count, color));
    let id = hex_after(fields, " commId ");
    let is_recent =
        !matches!(function, "" | "ncclCommInitRank " | "ncclCommSplit ") || (split.is_some() && id.is_none());
    let (pointer, device, bus_id) =
        (hex_after(fields, "comm ")?, number_after(fields, " cudaDev "), hex_after(fields, " busId "));
    Some(Init { is_complete, pointer, position, size, device, bus_id, id, split, is_recent })
}

/// Reads decimal seconds as nanoseconds.
fn seconds(text: &str) -> Option<u64> {
    let seconds: f64 = leading(text, |letter| letter.is_ascii_digit() || ".-".contains(letter)).parse().ok()?;
    Some((seconds * 1e9).round() as u64)
}

/// Reads `(kernels 0.26, bootstrap 0.12)`.
fn phases(text: &str) -> Option<Vec<(String, u64)>> {
    let phase = |part: &str| {
        let (name, value) =
            part.split_once(' ').filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_lowercase()))?;
        Some((name.to_owned(), seconds(value)?))
    };
    between(text, "(", ")")?.split(", ").map(phase).collect()
}

fn choice(text: &str) -> Option<AlgorithmChoice> {
    const ALGORITHMS: [&str; 7] = ["TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"];
    let named = |key, names: &[&str]| {
        let word = between(text, key, " ")?;
        Some(word.parse().ok().and_then(|code: usize| names.get(code).copied()).unwrap_or(word).to_owned())
    };
    let (op, size) = text.split_once(": ").map_or((None, text), |(name, size)| (Op::from_name(name), size));
    let (algorithm, protocol) = (named(" Algo ", &ALGORITHMS)?, named(" proto ", &["LL", "LL128", "SIMPLE"])?);
    Some(AlgorithmChoice { op, bytes: number(size)?, algorithm, protocol })
}

/// `file:line -> code`. Code 7 only says that a call is still in progress.
fn is_error_trail(text: &str) -> bool {
    text.split_once(" -> ").is_some_and(|(place, code)| {
        let place = place.split_once(" (").map_or(place, |(place, _)| place);
        let is_place =
            !place.contains(' ') && place.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
        is_place && matches!(number(code), Some(1..=6 | 8))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn init_records_of_every_version_are_read() {
        let core = "comm 0x5 rank 1 nranks 4 cudaDev 1";
        let cases = [
            (format!("{core} nvmlDev 1 - Init COMPLETE"), (true, None, None, false)),
            (format!("ncclCommInitRank {core} busId 1a commId 0xab - Init START"), (false, Some(0xab), None, false)),
            (
                format!("[Rank 1] ncclCommInitRankConfig {core} busId 1a commId 0xab - Init START"),
                (false, Some(0xab), None, true),
            ),
            (
                format!("ncclCommSplit {core} busId 1a parent 0x9 splitCount 2 color 7 key 3- Init START"),
                (false, None, Some((9, Some(2), 7)), true),
            ),
            (
                format!("{core} busId 1a commId 0xab localSize 2 used 9 bytes on core 2 - Init COMPLETE"),
                (true, Some(0xab), None, false),
            ),
        ];
        for (text, expected) in cases {
            let found = init(&text).unwrap();
            assert_eq!((found.pointer, found.position, found.size), (5, Position(1), 4));
            assert_eq!((found.is_complete, found.id, found.split, found.is_recent), expected, "{text}");
        }
    }

    #[test]
    fn tuning_records_are_read_by_number_and_by_name() {
        let old = choice("4096 Bytes -> Algo 1 proto 2 time 7.1").unwrap();
        let new = choice("AllGather: 4096 Bytes -> Algo RING proto SIMPLE channel{Lo..Hi}={0..3}").unwrap();
        assert_eq!(AlgorithmChoice { op: None, ..new }, old);
    }

    #[test]
    fn error_trails_are_told_from_arrows() {
        assert!(is_error_trail("group.cc:64 -> 2 [Async thread]") && is_error_trail("init.cc:9 (commAlloc) -> 5"));
        assert!(!is_error_trail("group.cc:64 -> 7") && !is_error_trail("Ring 00 : 3 -> 2 -> 1"));
    }
}
