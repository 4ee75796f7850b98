//! The call record, `AllReduce: opCount 1f sendbuff ... stream 0x55aa`, which is nearly all of a large log.

use ranklens_model::{Collective, Count, DataType, Op, Position, Rank, ReduceOp, Reduction, Signature};

use super::digits;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct CallRecord {
    /// `None` for a one-sided call, which matches nothing.
    pub(super) signature: Option<Signature>,
    pub(super) launches: u32,
    pub(super) pointer: u64,
    pub(super) size: Option<u32>,
    /// RCCL's `task`: how many calls of the open group are already queued on this communicator.
    pub(super) queued: Option<u32>,
    /// RCCL's `globalrank`, which is the position in the communicator.
    pub(super) position: Option<Position>,
}

/// The arguments of a call as NCCL numbers them.
#[derive(Default)]
pub(super) struct Arguments {
    pub(super) count: Option<u64>,
    pub(super) dtype: u64,
    pub(super) reduction: u64,
    pub(super) root: u64,
}

impl Arguments {
    /// Fields that do not apply to a kind of call are printed as 0, and are left out here.
    pub(super) fn signature(&self, name: &[u8]) -> Option<Signature> {
        let op = match name {
            b"AllReduce" => Op::Collective(Collective::AllReduce),
            b"AllGather" => Op::Collective(Collective::AllGather),
            b"ReduceScatter" => Op::Collective(Collective::ReduceScatter),
            b"Broadcast" => Op::Collective(Collective::Broadcast),
            b"Send" => Op::Send,
            b"Recv" => Op::Recv,
            _ => Op::from_name(std::str::from_utf8(name).ok()?)?,
        };
        let reduction = ReduceOp::from_nccl_code(self.reduction).map_or(Reduction::UserMade, Reduction::BuiltIn);
        let has_root = op.collective().is_none_or(Collective::has_root);
        Some(Signature {
            op,
            count: self.count.filter(|_| !name.ends_with(b"Allv")).map_or(Count::Unknown, Count::Exact),
            dtype: DataType::from_nccl_code(self.dtype),
            reduction: op.collective().is_some_and(Collective::reduces).then_some(reduction),
            root: (has_root && self.root < u64::from(Rank::LIMIT)).then_some(Position(self.root as u32)),
        })
    }
}

/// The first fields of a call record, which hold all that changes when a process repeats a call.
pub(super) struct LeadingFields<'a> {
    pub(super) name: &'a [u8],
    pub(super) launches: u32,
    pub(super) count: Option<u64>,
    /// What follows `datatype`.
    pub(super) rest: &'a [u8],
}

#[inline(always)]
pub(super) fn parse_leading_fields(body: &[u8]) -> Option<LeadingFields<'_>> {
    let colon = Some(digits::place_of(b':', body.first_chunk()?)).filter(|colon| *colon < 16);
    let name = &body[..colon.or_else(|| memchr::memchr(b':', &body[..body.len().min(40)]))?];
    let mut cursor = Cursor(&body[name.len()..]);
    let launches = cursor.key(b": opCount ")?.hex()? as u32;
    let mut count = None;
    // Versions differ in the pointers that come here, so they are read as pairs.
    loop {
        if cursor.key(b" count ").is_some() {
            count = Some(cursor.decimal()?);
        } else if cursor.key(b" datatype ").is_some() {
            return Some(LeadingFields { name, launches, count, rest: cursor.0 });
        } else {
            cursor.buffer_key()?.skip_pointer()?;
        }
    }
}

/// Reads a call record that is whole through its `stream`, and returns it with its length.
pub(super) fn parse(body: &[u8]) -> Option<(CallRecord, usize)> {
    let LeadingFields { name, launches, count, rest } = parse_leading_fields(body)?;
    let (mut cursor, mut arguments) = (Cursor(rest), Arguments { count, ..Arguments::default() });
    arguments.dtype = cursor.decimal()?;
    cursor.optional(b" typesize ");
    cursor.key(b" op ")?;
    let is_negative = cursor.key(b"-").is_some();
    arguments.reduction = cursor.decimal().map(|code| if is_negative { u64::MAX } else { code })?;
    arguments.root = cursor.key(b" root ")?.decimal()?;
    let pointer = cursor.key(b" comm ")?.pointer()?;
    let size = cursor.key(b" [nranks=")?.decimal().filter(|size| (1..=u64::from(Rank::LIMIT)).contains(size))? as u32;
    cursor.key(b"] stream ")?.pointer()?;
    let queued = cursor.optional(b" task ");
    let position = cursor.optional(b" globalrank ").filter(|position| *position < size).map(Position);
    let record =
        CallRecord { signature: arguments.signature(name), launches, pointer, size: Some(size), queued, position };
    Some((record, body.len() - cursor.0.len()))
}

/// Whether a body that [`parse`] refused is what remains of a call record.
pub(super) fn is_cut_call(body: &[u8]) -> bool {
    let name = &body[..body.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'_').count()];
    let rest = body[name.len()..].trim_ascii_end();
    let opens_as_call = rest.starts_with(b": op") || (b": op".starts_with(rest) && name.len() < 14);
    (opens_as_call && Arguments::default().signature(name).is_some())
        || memchr::memmem::find(body, b"[nranks=").is_some()
}

/// Reads the record of subsystem CALL, `ncclAllReduce(sendbuff,recvbuff,count,datatype,op,root,comm,stream)`.
pub(super) fn parse_traced(text: &str) -> Option<CallRecord> {
    let (name, fields) = text.strip_prefix("nccl")?.split_once('(')?;
    let fields: Vec<&str> = fields.split_once(')')?.0.split(',').collect();
    let [_, _, count, dtype, reduction, root, pointer, _] = fields[..] else { return None };
    let reduction = reduction.parse::<i64>().ok()? as u64;
    let arguments =
        Arguments { count: Some(count.parse().ok()?), dtype: dtype.parse().ok()?, reduction, root: root.parse().ok()? };
    let pointer = Cursor(pointer.as_bytes()).pointer()?;
    Some(CallRecord {
        signature: arguments.signature(name.as_bytes()),
        launches: 0,
        pointer,
        size: None,
        queued: None,
        position: None,
    })
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn key<const N: usize>(&mut self, key: &[u8; N]) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(key)?;
        Some(self)
    }

    #[inline(always)]
    fn buffer_key(&mut self) -> Option<&mut Self> {
        if self.key(b" sendbuff ").is_none() && self.key(b" recvbuff ").is_none() {
            let keys = [b" acc ".as_slice(), b" sendcounts ", b" sdispls ", b" recvcounts ", b" rdispls "];
            self.0 = keys.iter().find_map(|key| self.0.strip_prefix(*key))?;
        }
        Some(self)
    }

    #[inline(always)]
    fn optional<const N: usize>(&mut self, key: &[u8; N]) -> Option<u32> {
        self.key(key)?.decimal()?.try_into().ok()
    }

    #[inline(always)]
    fn take(&mut self, (value, rest): (u64, &'a [u8])) -> u64 {
        self.0 = rest;
        value
    }

    #[inline(always)]
    fn decimal(&mut self) -> Option<u64> {
        Some(self.take(digits::leading_decimal(self.0)?))
    }

    #[inline(always)]
    fn hex(&mut self) -> Option<u64> {
        Some(self.take(digits::leading_hex(self.0)?))
    }

    /// Passes over a pointer whose value is not needed. The key after it shows that it was whole.
    #[inline(always)]
    fn skip_pointer(&mut self) -> Option<()> {
        // Nearly every address on 64-bit Linux has twelve digits. A branch lets the processor run ahead on that guess.
        match self.0.split_first_chunk::<14>() {
            Some(([b'0', b'x', ..], rest)) if self.0.first_chunk().is_some_and(digits::first_space_is_at::<14>) => {
                self.0 = rest;
                Some(())
            }
            _ => self.pointer().map(drop),
        }
    }

    #[inline(always)]
    fn pointer(&mut self) -> Option<u64> {
        match self.0.strip_prefix(b"0x") {
            Some(address) => Some(self.take(digits::leading_hex(address)?)),
            None => self.key(b"(nil)").map(|_| 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RCCL: &str = "Reduce: opCount 1f sendbuff 0x10 recvbuff (nil) acc (nil) count 1024 datatype 9 op 2 root 3 \
                        comm 0x55aa [nranks=8] stream 0x2 task 1 globalrank 5";

    #[test]
    fn every_field_is_read() {
        let (record, length) = parse(RCCL.as_bytes()).unwrap();
        assert_eq!(record.signature.unwrap().to_string(), "reduce(1024 x bfloat16, max, root 3)");
        assert_eq!((record.launches, record.pointer, record.size, record.queued), (31, 0x55aa, Some(8), Some(1)));
        assert_eq!((record.position, length), (Some(Position(5)), RCCL.len()));
    }

    #[test]
    fn a_record_cut_before_its_stream_is_refused() {
        for end in "Reduce".len()..RCCL.find("0x2 task").unwrap() + 3 {
            assert!(parse(&RCCL.as_bytes()[..end]).is_none() && is_cut_call(&RCCL.as_bytes()[..end]), "{end}");
        }
        assert!(!is_cut_call(b"AllReduce: 1024 Bytes -> Algo RING proto LL"));
    }

    #[test]
    fn user_made_reductions_are_all_one() {
        let with = |op: &str| parse(RCCL.replace("op 2", op).as_bytes()).unwrap().0.signature;
        assert_eq!(with("op 1073741"), with("op -77"));
    }
}
