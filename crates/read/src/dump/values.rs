//! The values of one dump in three flat tables. A shared value is stored once, however often the file refers to it.

use std::borrow::Cow;
use std::cell::Cell;

use super::DumpError;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Int(i64),
    /// No field that is read is a float, so its value is not kept.
    Float,
    Text(u32),
    List(u32),
    /// Keys and values alternate.
    Dict(u32),
}

#[derive(Clone, Copy, Default)]
struct Container {
    start: usize,
    length: usize,
    capacity: usize,
}

pub(super) struct Values<'a> {
    texts: Vec<Cow<'a, str>>,
    containers: Vec<Container>,
    items: Vec<Value>,
    /// How much more may be looked at. Sharing lets a small file stand for an enormous one.
    budget: Cell<usize>,
}

impl<'a> Values<'a> {
    /// How many items and letters may be looked at per byte of the file. Real dumps need fewer than 10.
    pub(super) const EXPANSION_LIMIT: usize = 200;

    pub(super) fn new(file_bytes: usize) -> Self {
        let budget = Cell::new((file_bytes + 4096) * Self::EXPANSION_LIMIT);
        Self { texts: Vec::new(), containers: Vec::new(), items: Vec::with_capacity(file_bytes / 4), budget }
    }

    pub(super) fn add_text(&mut self, text: Cow<'a, str>) -> Value {
        self.texts.push(text);
        Value::Text(self.texts.len() as u32 - 1)
    }

    pub(super) fn add_container(&mut self, items: &[Value]) -> u32 {
        self.containers.push(Container { start: self.items.len(), length: items.len(), capacity: items.len() });
        self.items.extend_from_slice(items);
        self.containers.len() as u32 - 1
    }

    pub(super) fn append(&mut self, container: u32, more: &[Value]) {
        let container = &mut self.containers[container as usize];
        let length = container.length + more.len();
        if length > container.capacity {
            // Doubling keeps a list that grows one item at a time linear.
            let (old, start) = (container.start..container.start + container.length, self.items.len());
            *container = Container { start, length, capacity: length + container.length };
            self.items.extend_from_within(old);
            self.items.extend_from_slice(more);
            self.items.resize(start + container.capacity, Value::Null);
        } else {
            self.items[container.start + container.length..container.start + length].copy_from_slice(more);
            container.length = length;
        }
    }

    /// Takes `amount` from the budget, and says whether anything is left. Once it is spent, everything looks empty.
    fn spend(&self, amount: usize) -> bool {
        self.budget.set(self.budget.get().saturating_sub(amount));
        self.budget.get() > 0
    }

    pub(super) fn check_budget(&self) -> Result<(), DumpError> {
        if self.budget.get() > 0 { Ok(()) } else { Err(DumpError::Expands) }
    }

    fn items(&self, container: u32) -> &[Value] {
        let Container { start, length, .. } = self.containers[container as usize];
        if self.spend(length) { &self.items[start..start + length] } else { &[] }
    }

    /// The items of a list; none for any other value.
    pub(super) fn list(&self, value: Value) -> &[Value] {
        if let Value::List(container) = value { self.items(container) } else { &[] }
    }

    /// The keys and values of a dictionary; none for any other value.
    pub(super) fn pairs(&self, value: Value) -> impl Iterator<Item = (Value, Value)> {
        let items = if let Value::Dict(container) = value { self.items(container) } else { &[] };
        items.chunks_exact(2).map(|pair| (pair[0], pair[1]))
    }

    pub(super) fn field(&self, dictionary: Value, name: &str) -> Value {
        self.pairs(dictionary).find(|(key, _)| self.text(*key) == name).map_or(Value::Null, |(_, value)| value)
    }

    /// A text; empty for any other value.
    pub(super) fn text(&self, value: Value) -> &str {
        match value {
            Value::Text(index) if self.spend(self.texts[index as usize].len() / 8) => &self.texts[index as usize],
            _ => "",
        }
    }

    /// A whole number, which the JSON form writes as text in some places.
    pub(super) fn integer(&self, value: Value) -> Option<i64> {
        if let Value::Int(number) = value { Some(number) } else { self.text(value).parse().ok() }
    }
}
