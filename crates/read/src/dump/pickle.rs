//! A reader for pickles of plain data. It has no way to import or call anything.

use super::DumpError;
use super::values::{Value, Values};

/// How deep lists and dictionaries may be open at once. A dump needs 6.
pub(super) const DEPTH_LIMIT: usize = 64;

pub(super) fn parse<'a>(bytes: &'a [u8], values: &mut Values<'a>) -> Result<Value, DumpError> {
    let mut machine = Machine {
        rest: bytes,
        values,
        stack: Vec::new(),
        marks: Vec::new(),
        memo: Vec::new(),
        memo_limit: bytes.len() + 256,
    };
    loop {
        match machine.take::<1>()? {
            [b'.'] => return machine.stack.pop().ok_or(DumpError::Malformed),
            [opcode] => machine.run(opcode)?,
        }
    }
}

struct Machine<'a, 'v> {
    rest: &'a [u8],
    values: &'v mut Values<'a>,
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: Vec<Value>,
    /// Picklers number their slots in order, so a slot beyond the file's length is damage.
    memo_limit: usize,
}

impl<'a> Machine<'a, '_> {
    #[inline]
    fn run(&mut self, opcode: u8) -> Result<(), DumpError> {
        let value = match opcode {
            b'h' => self.byte().and_then(|slot| self.recall(slot))?,
            b'j' => self.word().and_then(|slot| self.recall(slot))?,
            b'q' => return self.byte().and_then(|slot| self.remember(slot)),
            b'r' => return self.word().and_then(|slot| self.remember(slot)),
            0x94 => return self.remember(self.memo.len()),
            b'K' => Value::Int(self.byte()? as i64),
            b'M' => Value::Int(u16::from_le_bytes(self.take()?).into()),
            b'J' => Value::Int(i32::from_le_bytes(self.take()?).into()),
            0x8a => self.byte().and_then(|length| self.slice(length)).map(long)?,
            b'G' => self.take::<8>().map(|_| Value::Float)?,
            b'N' => Value::Null,
            0x88 | 0x89 => Value::Bool(opcode == 0x88),
            b'X' | b'B' => self.word().and_then(|length| self.text(length))?,
            0x8c | b'C' => self.byte().and_then(|length| self.text(length))?,
            b']' | b')' => Value::List(self.values.add_container(&[])),
            b'}' => Value::Dict(self.values.add_container(&[])),
            b'(' if self.marks.len() == DEPTH_LIMIT => return Err(DumpError::TooDeep),
            b'(' => {
                self.marks.push(self.stack.len());
                return Ok(());
            }
            b't' => self.mark().map(|start| self.tuple(start))?,
            0x85..=0x87 => self.below_top(usize::from(opcode - 0x84)).map(|start| self.tuple(start))?,
            b'e' | b'u' => return self.mark().and_then(|start| self.append(start, opcode == b'u')),
            b'a' => return self.below_top(1).and_then(|start| self.append(start, false)),
            b's' => return self.below_top(2).and_then(|start| self.append(start, true)),
            0x80 => return self.take::<1>().map(drop),
            0x95 => return self.take::<8>().map(drop),
            // GLOBAL, STACK_GLOBAL, REDUCE, BUILD, INST, OBJ, NEWOBJ, NEWOBJ_EX, the persistent ids and EXT.
            b'c' | 0x93 | b'R' | b'b' | b'i' | b'o' | 0x81..=0x84 | 0x92 | b'P' | b'Q' => return Err(DumpError::Code),
            _ => return Err(DumpError::Opcode(opcode)),
        };
        self.stack.push(value);
        Ok(())
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], DumpError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(DumpError::Cut)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn byte(&mut self) -> Result<usize, DumpError> {
        self.take().map(|[byte]| usize::from(byte))
    }

    fn word(&mut self) -> Result<usize, DumpError> {
        self.take().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    fn slice(&mut self, length: usize) -> Result<&'a [u8], DumpError> {
        self.rest.split_off(..length).ok_or(DumpError::Cut)
    }

    fn text(&mut self, length: usize) -> Result<Value, DumpError> {
        let text = String::from_utf8_lossy(self.slice(length)?);
        Ok(self.values.add_text(text))
    }

    #[inline]
    fn recall(&self, slot: usize) -> Result<Value, DumpError> {
        self.memo.get(slot).copied().ok_or(DumpError::Malformed)
    }

    #[inline]
    fn remember(&mut self, slot: usize) -> Result<(), DumpError> {
        let value = *self.stack.last().filter(|_| slot < self.memo_limit).ok_or(DumpError::Malformed)?;
        if slot >= self.memo.len() {
            self.memo.resize(slot + 1, Value::Null);
        }
        self.memo[slot] = value;
        Ok(())
    }

    fn mark(&mut self) -> Result<usize, DumpError> {
        self.marks.pop().filter(|start| *start <= self.stack.len()).ok_or(DumpError::Malformed)
    }

    fn below_top(&self, count: usize) -> Result<usize, DumpError> {
        self.stack.len().checked_sub(count).ok_or(DumpError::Malformed)
    }

    fn tuple(&mut self, start: usize) -> Value {
        let tuple = self.values.add_container(&self.stack[start..]);
        self.stack.truncate(start);
        Value::List(tuple)
    }

    /// Moves the stack from `start` up into the container just below it.
    fn append(&mut self, start: usize, as_pairs: bool) -> Result<(), DumpError> {
        let (below, items) = self.stack.split_at(start);
        match (below.last(), as_pairs) {
            (Some(&Value::List(container)), false) => self.values.append(container, items),
            (Some(&Value::Dict(container)), true) if items.len() % 2 == 0 => self.values.append(container, items),
            _ => return Err(DumpError::Malformed),
        }
        self.stack.truncate(start);
        Ok(())
    }
}

/// A little-endian number in two's complement. One that needs more than 64 bits is unknown.
fn long(bytes: &[u8]) -> Value {
    let mut whole = [if bytes.last().is_some_and(|last| *last >= 0x80) { 0xff } else { 0 }; 8];
    let Some(low) = whole.get_mut(..bytes.len()) else { return Value::Null };
    low.copy_from_slice(bytes);
    Value::Int(i64::from_le_bytes(whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(bytes: &[u8]) -> Result<Value, String> {
        parse(bytes, &mut Values::new(bytes.len())).map_err(|error| error.to_string())
    }

    #[test]
    fn what_python_writes_at_protocol_4_is_read() {
        // Python's `pickle.dumps({"a": [-1, 2**40], "b": ("a",)}, 4)`.
        let bytes = b"\x80\x04\x95\x22\0\0\0\0\0\0\0}\x94(\x8c\x01a\x94]\x94(J\xff\xff\xff\xff\x8a\x06\0\0\0\0\0\x01e\x8c\x01b\x94h\x01\x85\x94u.";
        let mut values = Values::new(bytes.len());
        let top = parse(bytes, &mut values).unwrap();
        assert_eq!(values.list(values.field(top, "a")), [Value::Int(-1), Value::Int(1 << 40)]);
        assert_eq!(values.text(values.list(values.field(top, "b"))[0]), "a");
        assert!((0..bytes.len()).all(|end| outcome(&bytes[..end]).unwrap_err().contains("cut off")));
    }

    #[test]
    fn code_depth_and_wild_slots_are_refused() {
        assert!(outcome(b"\x80\x02ccollections\nOrderedDict\n)R.").unwrap_err().contains("plain data"));
        assert!(outcome(&b"](".repeat(100)).unwrap_err().contains("deep"));
        assert!(outcome(b"Nr\xff\xff\xff\x7f.").is_err());
        assert!(outcome(b"NNN(\x87t.").is_err());
    }
}
