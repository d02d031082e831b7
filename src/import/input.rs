//! A part of another tool's file. Reading a key removes it, so whatever is left was not carried over.

use serde_json::{Map, Value};

use super::draft::{Draft, remove, spelling, text};
use crate::diagnostic::abridged;

#[derive(Debug)]
pub struct Input(Value);

/// Pairs of a key of theirs and a key of ours that take the same values.
pub type Renames<'a> = &'a [(&'a str, &'a str)];

/// What to do about the key at a path. A section that has advice is reported as one.
pub type Advice = fn(&str) -> Option<String>;

impl Input {
    pub fn new(value: Value) -> Self {
        Self(value)
    }

    /// Removes the value under a dotted path if `read` can use it. A null or an empty string says nothing.
    pub fn read<T>(&mut self, path: &str, read: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let value = get(&self.0, path)?;
        let is_blank = value.is_null() || value == "";
        let found = if is_blank { None } else { Some(read(value)?) };
        remove(self.0.as_object_mut()?, path);
        found
    }

    /// The value under a dotted path, unless it asks for nothing. It stays in the input.
    pub fn peek(&self, path: &str) -> Option<&Value> {
        get(&self.0, path).filter(|value| !is_empty(value))
    }

    pub fn take(&mut self, path: &str) -> Option<Value> {
        self.read(path, |value| Some(value.clone()))
    }

    pub fn text(&mut self, path: &str) -> Option<String> {
        self.read(path, text)
    }

    /// To both tools `010` is eight, so a number with a leading zero is left to be reported.
    pub fn number(&mut self, path: &str) -> Option<u64> {
        self.read(path, |value| text(value).filter(|it| it == "0" || !it.starts_with('0'))?.parse().ok())
    }

    pub fn flag(&mut self, path: &str) -> Option<bool> {
        self.read(path, switch)
    }

    pub fn texts(&mut self, path: &str) -> Vec<String> {
        self.read(path, |value| value.as_array()?.iter().map(text).collect()).unwrap_or_default()
    }

    pub fn items(&mut self, path: &str) -> Vec<Self> {
        self.read(path, |value| value.as_array().cloned()).into_iter().flatten().map(Self).collect()
    }

    pub fn map(&mut self, path: &str) -> Map<String, Value> {
        self.read(path, |value| value.as_object().cloned()).unwrap_or_default()
    }

    /// Labels or tags, where a key without a value has the empty one.
    pub fn pairs(&mut self, path: &str) -> Map<String, Value> {
        let as_text = |value: Value| if value.is_null() { "".into() } else { text(&value).map_or(value, Value::from) };
        self.map(path).into_iter().map(|(key, value)| (key, as_text(value))).collect()
    }

    pub fn carry(&mut self, renames: Renames, draft: &mut Draft) {
        for (theirs, ours) in renames {
            draft.set(ours, self.take(theirs));
        }
    }

    /// Converts each item of a list, and reports what is left of it.
    pub fn each(&mut self, path: &str, parent: &mut Draft, convert: impl Fn(&mut Self, &mut Draft)) -> Vec<Value> {
        let one = |(index, mut item): (usize, Self)| {
            let mut draft = Draft::default();
            convert(&mut item, &mut draft);
            item.report_losses(&mut draft, |_| None);
            parent.absorb(&format!("{path}[{index}]"), draft)
        };
        self.items(path).into_iter().enumerate().map(one).collect()
    }

    /// Notes every key that was not read. Values are left out, since they may be secrets.
    pub fn report(self, draft: &mut Draft, advice: Advice) {
        self.unread(advice).into_iter().for_each(|(line, _)| draft.note(line));
    }

    /// The same for keys that reach a node: each one that asks for something is work left.
    pub fn report_losses(self, draft: &mut Draft, advice: Advice) {
        for (line, is_off) in self.unread(advice) {
            if is_off { draft.note(line) } else { draft.check(line) }
        }
    }

    fn unread(&self, advice: Advice) -> Vec<(String, bool)> {
        match &self.0 {
            Value::Object(map) => unread("", map, advice),
            Value::Null => Vec::new(),
            _ => vec![("this entry is not a map, and is not carried over".to_owned(), false)],
        }
    }
}

/// A line for each key, and whether its value is off.
fn unread(parent: &str, map: &Map<String, Value>, advice: Advice) -> Vec<(String, bool)> {
    let lines = |(key, value): (&String, &Value)| {
        let path = abridged(format!("{parent}{key}"));
        match (advice(&path), value) {
            (Some(advice), _) => vec![(format!("`{path}` is not carried over: {advice}"), is_off(value))],
            (None, Value::Object(inner)) => unread(&format!("{path}."), inner, advice),
            (None, _) => vec![(format!("`{path}` is not carried over"), is_off(value))],
        }
    };
    map.iter().filter(|(_, value)| !is_empty(value)).flat_map(lines).collect()
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null() || value == "",
    }
}

fn is_off(value: &Value) -> bool {
    let all_off = |map: &Map<String, Value>| map.values().all(|inner| is_empty(inner) || is_off(inner));
    switch(value.get("enabled").unwrap_or(value)) == Some(false) || value.as_object().is_some_and(all_off)
}

/// Both tools read YAML 1.1, with its words for true and false.
pub fn switch(value: &Value) -> Option<bool> {
    match text(value)?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

/// The value under a dotted path of keys.
pub fn get<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, |value, key| value.get(spelling(value.as_object()?, key)?))
}
