//! A document as a tree that remembers where each part was written.
//!
//! Children are shared, so an alias or an inherited default costs a pointer and keeps its position.

use std::sync::Arc;

use serde_json::Value;

/// A stretch of the decoded text, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A scalar as written. Only the schema can say whether a plain `1.30` is text or a number.
    Scalar {
        text: Arc<str>,
        plain: bool,
    },
    /// A scalar whose type is settled.
    Typed(Value),
    /// A value that was reported as wrong. It keeps its place and is left out of the JSON.
    Rejected,
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Arc<str>,
    pub key_span: Span,
    pub value: Node,
}

impl Entry {
    /// An entry that stands for something written at `value`'s position.
    pub fn new(key: &str, value: Node) -> Self {
        Self { key: key.into(), key_span: value.span, value }
    }

    pub fn with_value(&self, value: Node) -> Self {
        Self { key: self.key.clone(), key_span: self.key_span, value }
    }

    /// What to underline: a scalar itself, but the key of a section or of an empty value.
    pub fn focus(&self) -> Span {
        let is_section = matches!(self.value.kind, Kind::List(_) | Kind::Map(_));
        if is_section || self.value.span.start == self.value.span.end { self.key_span } else { self.value.span }
    }
}

impl Node {
    pub fn map(span: Span, entries: Vec<Entry>) -> Self {
        Self { span, kind: Kind::Map(entries.into()) }
    }

    pub fn list(span: Span, items: Vec<Node>) -> Self {
        Self { span, kind: Kind::List(items.into()) }
    }

    pub fn plain(span: Span, text: &str) -> Self {
        Self { span, kind: Kind::Scalar { text: text.into(), plain: true } }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn is_rejected(&self) -> bool {
        matches!(self.kind, Kind::Rejected)
    }

    /// The text of a scalar that is not null.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// YAML 1.1's words count too: kube-aws read them, and so does kubectl.
    pub fn as_bool(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Kind::List(items) = &self.kind { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.key == key)
    }

    /// The value under a dotted path of keys, unless it is null.
    pub fn get(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, |node, key| Some(&node.entry(key)?.value)).filter(|node| !node.is_null())
    }

    /// Removes the entry under a dotted path of keys.
    pub fn take(&mut self, path: &str) -> Option<Entry> {
        let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let mut entry = self.entry(key)?.clone();
        if let Some(rest) = rest {
            let taken = entry.value.take(rest)?;
            self.put(entry);
            return Some(taken);
        }
        *self = Self::map(self.span, self.entries().iter().filter(|other| &*other.key != key).cloned().collect());
        Some(entry)
    }

    /// Writes a value under a dotted path of keys. A section of the wrong type is left for the shape check.
    pub fn set(&mut self, path: &str, value: Node) {
        if !self.is_map() && !self.is_null() {
            return;
        }
        let key = path.split('.').next().unwrap_or(path);
        let empty = || Entry::new(key, Self::map(value.span, Vec::new()));
        let mut entry = self.entry(key).cloned().unwrap_or_else(empty);
        match path.split_once('.') {
            Some((_, rest)) => entry.value.set(rest, value),
            None => entry.value = value,
        }
        self.put(entry);
    }

    fn put(&mut self, entry: Entry) {
        let mut entries = self.entries().to_vec();
        match entries.iter_mut().find(|other| other.key == entry.key) {
            Some(other) => *other = entry,
            None => entries.push(entry),
        }
        *self = Self::map(self.span, entries);
    }

    /// Scalars that no schema has typed are read by YAML's core rules.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Scalar { text, plain: false } => Value::from(&**text),
            Kind::Scalar { .. } if self.is_null() => Value::Null,
            Kind::Scalar { text, .. } => match &**text {
                "true" | "True" | "TRUE" => Value::Bool(true),
                "false" | "False" | "FALSE" => Value::Bool(false),
                text => text.parse().map_or_else(|_| Value::from(text), Value::Number),
            },
            Kind::Typed(value) => value.clone(),
            Kind::Rejected => Value::Null,
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(entries) => {
                let kept = entries.iter().filter(|entry| !entry.value.is_rejected());
                Value::Object(kept.map(|entry| (entry.key.to_string(), entry.value.to_json())).collect())
            }
        }
    }
}
