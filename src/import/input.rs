//! A part of another tool's file. Reading a key removes it, so whatever is left was not carried over.

use serde_json::{Map, Value};

use super::draft::{Draft, text};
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
        remove(&mut self.0, path);
        found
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

    /// Both tools read YAML 1.1, with its words for true and false.
    pub fn flag(&mut self, path: &str) -> Option<bool> {
        self.read(path, |value| match text(value)?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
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
            item.report(&mut draft, |_| None);
            parent.absorb(&format!("{path}[{index}]"), draft)
        };
        self.items(path).into_iter().enumerate().map(one).collect()
    }

    /// Notes every key that was not read. Values are left out, since they may be secrets.
    pub fn report(self, draft: &mut Draft, advice: Advice) {
        match &self.0 {
            Value::Object(map) => report("", map, draft, advice),
            Value::Null => {}
            _ => draft.note("this entry is not a map, and is not carried over"),
        }
    }
}

fn report(parent: &str, map: &Map<String, Value>, draft: &mut Draft, advice: Advice) {
    for (key, value) in map {
        let path = abridged(format!("{parent}{key}"));
        match (advice(&path), value) {
            (Some(advice), _) => draft.note(format!("`{path}` is not carried over: {advice}")),
            (None, Value::Object(inner)) if !inner.is_empty() => report(&format!("{path}."), inner, draft, advice),
            (None, _) => draft.note(format!("`{path}` is not carried over")),
        }
    }
}

/// The value under a dotted path of keys.
pub fn get<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, |value, key| value.get(key))
}

/// Also removes the sections that this leaves empty.
fn remove(value: &mut Value, path: &str) {
    let Value::Object(map) = value else { return };
    let Some((key, rest)) = path.split_once('.') else { return drop(map.remove(path)) };
    if let Some(inner) = map.get_mut(key) {
        remove(inner, rest);
        if inner.as_object().is_some_and(Map::is_empty) {
            map.remove(key);
        }
    }
}
