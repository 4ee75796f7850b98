//! The JSON form of a dump, read into the same tables as a pickle.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::DumpError;
use super::values::{Value, Values};

pub(super) fn parse<'a>(bytes: &'a [u8], values: &mut Values<'a>) -> Result<Value, DumpError> {
    let mut reader = serde_json::Deserializer::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes));
    let mut builder = Builder { values, open: Vec::new() };
    builder
        .deserialize(&mut reader)
        .map_err(|error| if error.is_eof() { DumpError::Cut } else { DumpError::Json(error.to_string().into()) })
}

struct Builder<'a, 'v> {
    values: &'v mut Values<'a>,
    /// The items of the containers that are still open.
    open: Vec<Value>,
}

impl Builder<'_, '_> {
    fn close(&mut self, start: usize) -> u32 {
        let container = self.values.add_container(&self.open[start..]);
        self.open.truncate(start);
        container
    }
}

impl<'a> DeserializeSeed<'a> for &mut Builder<'a, '_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'a>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Builder<'a, '_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(i64::try_from(value).map_or(Value::Null, Value::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        // Tools that hold every number as a double write whole numbers back with a point or an exponent.
        Ok(if value.fract() == 0.0 { Value::Int(value as i64) } else { Value::Float })
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value, E> {
        Ok(self.values.add_text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(self.values.add_text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Value, A::Error> {
        let start = self.open.len();
        while let Some(item) = items.next_element_seed(&mut *self)? {
            self.open.push(item);
        }
        Ok(Value::List(self.close(start)))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let start = self.open.len();
        while let Some(key) = pairs.next_key_seed(&mut *self)? {
            let value = pairs.next_value_seed(&mut *self)?;
            self.open.extend([key, value]);
        }
        Ok(Value::Dict(self.close(start)))
    }
}
