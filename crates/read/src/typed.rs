//! Calls typed by hand, for `replay` and `predict`:
//!
//! ```text
//! ranks 4
//! group left 0,1
//! all_reduce 1024 bfloat16 max
//! broadcast 2 int64 root 1 on left
//! 0: send 256 to 2 & recv 256 from 2
//! 2: send 256 to 0 & recv 256 from 0
//! ```
//!
//! A slip of the hand would change what runs, so unlike a log, a file with a bad line gives no calls at all.

use std::io::Read;
use std::sync::Arc;

use ranklens_model::{
    Call, Collective, Communicator, Count, DataType, Evidence, Facts, Handle, Identity, Numbering, Op, Position,
    Process, Rank, ReduceOp, Reduction, Signature, SignatureIndex, Source, State, Track,
};
use rustc_hash::FxHashMap;

use crate::input::Stream;

const MOST_BYTES: u64 = 16 << 20;
const MOST_RANKS: u32 = 1 << 16;
/// Calls and group memberships, over all ranks.
const MOST_ENTRIES: usize = 1 << 24;

type Parsed<T> = Result<T, String>;

/// Whether the first statement is `ranks N`.
pub(crate) fn is_typed(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(&head[..head.len().min(8192)]);
    let first = statements(&text).next().map(|(_, statement)| statement.split_whitespace().collect::<Vec<_>>());
    matches!(first.as_deref(), Some([word, size]) if word.eq_ignore_ascii_case("ranks") && size.bytes().all(|byte| byte.is_ascii_digit()))
}

fn statements(text: &str) -> impl Iterator<Item = (u32, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines.map(|line| line.split('#').next().unwrap_or_default().trim())).filter(|(_, line)| !line.is_empty())
}

pub(crate) fn read(stream: Stream<'_>) -> Facts {
    let (file, mut bytes) = (stream.name().clone(), Vec::new());
    let processes = match stream.take(MOST_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= MOST_BYTES => parse(&file, &String::from_utf8_lossy(&bytes)),
        Ok(_) => Err(format!("{file}: a file of typed calls may have 16 MiB at most; repeat its calls with --repeat.")),
        Err(error) => Err(format!("{file}: cannot be read ({error}).")),
    };
    match processes {
        Ok(processes) => Facts { processes, ..Facts::default() },
        Err(note) => Facts { notes: vec![note], ..Facts::default() },
    }
}

fn parse(file: &Arc<str>, text: &str) -> Parsed<Vec<Process>> {
    let mut script = Script { file: file.clone(), tracks: Vec::new(), groups: FxHashMap::default(), entries: 0 };
    for (line, statement) in statements(text) {
        script.take(line, statement).map_err(|cause| format!("{file} line {line}: {cause}."))?;
    }
    let (world_size, first_record) = (Some(script.tracks.len() as u32), Evidence::in_file(file, "typed calls"));
    let process = |((track, _), rank)| Process {
        rank: Some(Rank(rank)),
        world_size,
        first_record: Some(first_record.clone()),
        tracks: vec![track],
        ..Process::default()
    };
    Ok(script.tracks.into_iter().zip(0..).map(process).collect())
}

struct Script {
    file: Arc<str>,
    tracks: Vec<(Track, SignatureIndex)>,
    groups: FxHashMap<String, Group>,
    entries: usize,
}

struct Group {
    ranks: Arc<[Rank]>,
    /// Each member's position and handle.
    seats: FxHashMap<Rank, (Position, u16)>,
}

impl Script {
    fn take(&mut self, line: u32, statement: &str) -> Parsed<()> {
        let (first, rest) = statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
        match first.to_ascii_lowercase().as_str() {
            "ranks" if self.tracks.is_empty() => {
                let size = rest.trim().parse().ok().filter(|size| (1..=MOST_RANKS).contains(size));
                let size = size.ok_or_else(|| format!("the number of ranks must be 1 to {MOST_RANKS}"))?;
                let track = Track::new(Source::Log, Numbering::None, self.file.clone());
                self.tracks = (0..size).map(|_| (track.clone(), SignatureIndex::default())).collect();
                self.add_group("world", (0..size).map(Rank).collect())
            }
            "ranks" => Err("the number of ranks is given once, at the top".to_owned()),
            "group" => {
                let (name, ranks) =
                    rest.trim().split_once(char::is_whitespace).ok_or("write a group like `group tp0 0-3`")?;
                self.add_group(name, self.ranks(ranks)?)
            }
            _ => self.add_calls(line, statement),
        }
    }

    fn count(&mut self, entries: usize) -> Parsed<()> {
        self.entries += entries;
        if self.entries > MOST_ENTRIES {
            Err(format!("the ranks may have {MOST_ENTRIES} calls in all at most"))
        } else {
            Ok(())
        }
    }

    fn rank(&self, text: &str) -> Parsed<Rank> {
        let rank = text.trim().parse().ok().filter(|&rank: &u32| (rank as usize) < self.tracks.len());
        rank.map(Rank).ok_or_else(|| format!("{:?} is not a rank from 0 to {}", text.trim(), self.tracks.len() - 1))
    }

    /// Reads a list such as `0-3,6`, in which no rank may come twice.
    fn ranks(&self, list: &str) -> Parsed<Arc<[Rank]>> {
        let (mut ranks, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        for range in list.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (Rank(first), Rank(last)) = (self.rank(first)?, self.rank(last)?);
            if first > last || !(first..=last).all(|rank| seen.insert(rank)) {
                return Err(format!("{:?} runs backwards or repeats a rank", list.trim()));
            }
            ranks.extend((first..=last).map(Rank));
        }
        Ok(ranks.into())
    }

    fn add_group(&mut self, name: &str, ranks: Arc<[Rank]>) -> Parsed<()> {
        self.count(16 * ranks.len())?;
        if self.groups.contains_key(name) {
            return Err(format!("there is already a group {name:?}"));
        }
        let description = if name == "world" { Communicator::DEFAULT_GROUP } else { name };
        let blank = Handle {
            identity: Identity::Id(self.groups.len() as u64),
            size: Some(ranks.len() as u32),
            members: Some(ranks.clone()),
            description: Some(description.into()),
            ready: true,
            ..Handle::default()
        };
        let mut seats = FxHashMap::default();
        for (&rank, position) in ranks.iter().zip((0..).map(Position)) {
            let handle = self.tracks[rank.index()].0.add_handle(Handle { position: Some(position), ..blank.clone() });
            seats.insert(rank, (position, handle.ok_or_else(|| format!("rank {rank} is in too many groups"))?));
        }
        self.groups.insert(name.to_owned(), Group { ranks, seats });
        Ok(())
    }

    fn add_calls(&mut self, line: u32, statement: &str) -> Parsed<()> {
        let (callers, calls) = match statement.split_once(':') {
            Some((callers, calls)) => (Some(self.ranks(callers)?), calls),
            None => (None, statement),
        };
        for text in calls.split('&') {
            let (signature, name) = self.call(text)?;
            if signature.op.is_point_to_point() && callers.is_none() {
                return Err(format!("say which rank makes the {}, as in `0: {}`", signature.op, text.trim()));
            }
            let callers = callers.as_ref().unwrap_or(&self.groups[name].ranks).clone();
            self.count(callers.len())?;
            for rank in callers.iter() {
                let (_, handle) = self.groups[name].seat(*rank, name)?;
                let (track, signatures) = &mut self.tracks[rank.index()];
                let (signature, grouped) =
                    (signatures.intern(track, signature), track.calls.last().is_some_and(|last| last.place == line));
                track.calls.push(Call { signature, place: line, number: 0, handle, state: State::Issued, grouped });
            }
        }
        Ok(())
    }

    /// Reads one call, and the name of its group.
    fn call<'a>(&self, text: &'a str) -> Parsed<(Signature, &'a str)> {
        let mut words = text.split_whitespace();
        let mut signature = opening(&mut words)?;
        let (op, mut name, mut root) = (signature.op, "world", None);
        let has_root = op.collective().is_some_and(Collective::has_root);
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| format!("a value must follow {word:?}"));
            match (word.to_ascii_lowercase().as_str(), op) {
                ("on", _) => name = value()?,
                ("to", Op::Send) | ("from", Op::Recv) => root = Some(self.rank(value()?)?),
                ("root", _) if has_root => root = Some(self.rank(value()?)?),
                _ => match (DataType::from_name(word), word.parse()) {
                    (Some(dtype), _) if signature.dtype.is_some() => signature.dtype = Some(dtype),
                    (_, Ok(op)) if signature.reduction.is_some() => signature.reduction = Some(Reduction::BuiltIn(op)),
                    _ => return Err(format!("{op} takes no {word:?}; write it like `{}`", example(op))),
                },
            }
        }
        let group = self
            .groups
            .get(name)
            .ok_or_else(|| format!("there is no group {name:?}; declare it first, like `group {name} 0,1`"))?;
        signature.root = match root {
            Some(rank) => Some(group.seat(rank, name)?.0),
            None if op.is_point_to_point() => {
                return Err(format!("{op} needs a peer; write it like `{}`", example(op)));
            }
            None => has_root.then_some(Position(0)),
        };
        Ok((signature, name))
    }
}

impl Group {
    fn seat(&self, rank: Rank, name: &str) -> Parsed<(Position, u16)> {
        self.seats.get(&rank).copied().ok_or_else(|| format!("rank {rank} is not in group {name:?}"))
    }
}

/// Reads the kind and the count of a call, and gives the rest its defaults.
fn opening<'a>(words: &mut impl Iterator<Item = &'a str>) -> Parsed<Signature> {
    let name = words.next().unwrap_or_default();
    let op = match name.to_ascii_lowercase().as_str() {
        "barrier" => return Ok(Signature::of(Op::Barrier)),
        "send" => Op::Send,
        "recv" => Op::Recv,
        _ => Op::Collective(name.parse().map_err(|error| format!("{error}, send, recv, barrier"))?),
    };
    let count = words.next().and_then(|count| count.parse().ok());
    let count =
        count.ok_or_else(|| format!("a number of elements must follow {op}; write it like `{}`", example(op)))?;
    let reduction = op.collective().is_some_and(Collective::reduces).then_some(Reduction::BuiltIn(ReduceOp::Sum));
    Ok(Signature { op, count: Count::Exact(count), dtype: Some(DataType::Float32), reduction, root: None })
}

fn example(op: Op) -> String {
    let (reduces, has_root) =
        op.collective().map_or((false, false), |collective| (collective.reduces(), collective.has_root()));
    match op {
        Op::Barrier => "barrier on world".to_owned(),
        Op::Send => "0: send 1024 float32 to 1 on world".to_owned(),
        Op::Recv => "1: recv 1024 float32 from 0 on world".to_owned(),
        _ => format!(
            "{op} 1024 float32{}{} on world",
            if reduces { " sum" } else { "" },
            if has_root { " root 0" } else { "" }
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(text: &str) -> Parsed<Vec<Vec<String>>> {
        let show = |track: &Track, index: usize| {
            let joint = if track.calls[index].grouped { "& " } else { "" };
            format!("{joint}{} of {}", track.signature(index), track.handle(index).size.unwrap_or(0))
        };
        let of = |track: &Track| (0..track.calls.len()).map(|index| show(track, index)).collect();
        Ok(parse(&"a.calls".into(), text)?.iter().map(|process| of(&process.tracks[0])).collect())
    }

    #[test]
    fn calls_go_to_their_ranks_with_positions_for_roots_and_peers() {
        let text = "\u{feff}# two pairs\r\nranks 3\r\ngroup far 2, 0\r\nReduce 8 bf16 max root 0 on far & barrier # done\r\n1: send 4 to 2";
        assert!(is_typed(text.as_bytes()) && !is_typed(b"ranks 3 are stuck"));
        let outer = ["reduce(8 x bfloat16, max, root 1) of 2", "& barrier of 3"];
        assert_eq!(calls(text).unwrap(), [outer, ["barrier of 3", "send(4 x float32, peer 2) of 3"], outer]);
    }

    #[test]
    fn a_bad_line_is_named_with_its_fix() {
        for (line, words) in [
            ("allreduc 8", "all_reduce, all_gather"),
            ("all_reduce 1M", "a number of elements must follow"),
            ("all_gather 8 max", "takes no \"max\"; write it like `all_gather 1024 float32 on world`"),
            ("send 8 to 1", "say which rank"),
            ("0: recv 8", "needs a peer"),
            ("0-9: barrier", "\"9\" is not a rank from 0 to 1"),
            ("barrier on tp", "declare it first"),
            ("group tp 0,0", "repeats a rank"),
            ("barrier &", "is not a collective"),
        ] {
            let error = calls(&format!("ranks 2\n\n{line}")).unwrap_err();
            assert!(error.starts_with("a.calls line 3: ") && error.contains(words), "{error}");
        }
    }
}
