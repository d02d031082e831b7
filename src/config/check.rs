//! Walks a tree beside its [`Shape`]: types each scalar, reports whatever does not fit, and goes on.

use std::sync::Arc;

use serde_json::Value;

use super::kube_aws::{self, Skipped};
use super::limits::TEXT_BYTES;
use super::paths::{DROP, EXTENDS, EXTENSION, POOL};
use super::problems::{Problems, quoted};
use super::shape::{self, Bounds, Form, Section, Shape};
use super::tree::{Entry, Kind, Node, Span};
use super::{scalar, selector, suggest};
use crate::diagnostic::Diagnostic;

/// A value that was dropped, after which the rules see a default that the user never meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loss {
    pub key: String,
    /// The pool that lost it; `None` outside the pools.
    pub pool: Option<Span>,
}

pub struct Checker<'a, 't> {
    problems: &'a mut Problems<'t>,
    skipped: &'a mut Skipped,
    /// Without indexes, so that a problem that many pools inherit reads the same for each.
    path: String,
    pool: Option<Span>,
    /// Inside `defaults`, where a pool may yet supply a required key.
    is_partial: bool,
    losses: Vec<Loss>,
}

impl<'a, 't> Checker<'a, 't> {
    pub fn new(problems: &'a mut Problems<'t>, skipped: &'a mut Skipped) -> Self {
        Self { problems, skipped, path: String::new(), pool: None, is_partial: false, losses: Vec::new() }
    }

    /// Checks `defaults` by itself, since a value that every pool overrides reaches none of them.
    pub fn defaults(&mut self, defaults: &Entry) -> Node {
        let losses = self.losses.len();
        (self.path, self.is_partial) = (POOL.to_owned(), true);
        let typed = self.value(&defaults.value, shape::pool(), defaults.focus());
        (self.path, self.is_partial) = (String::new(), false);
        self.losses.truncate(losses);
        typed
    }

    /// The tree with every scalar typed, or a rejected node if it lacks something required.
    pub fn document(mut self, root: &Node, shape: &Shape) -> (Node, Vec<Loss>) {
        // A key past the end of the root is a base's.
        let first = root.entries().first().map(|entry| entry.key_span).filter(|key| key.start <= root.span.end);
        let focus = first.unwrap_or(root.span);
        (self.value(root, shape, focus), self.losses)
    }

    fn value(&mut self, node: &Node, shape: &Shape, focus: Span) -> Node {
        if self.problems.is_full() {
            return Node { span: node.span, kind: Kind::Rejected };
        }
        if node.text().is_some_and(|text| text.len() > TEXT_BYTES) {
            let message = format!("{} is over the limit of {} KiB", self.subject(), TEXT_BYTES >> 10);
            let hint = "move a long script into the image, or have a command download it";
            self.problems.add(focus, Diagnostic::error(message).hint(hint));
            return Node { span: node.span, kind: Kind::Rejected };
        }
        if node.text() == Some(super::BLANK) {
            let problem = Diagnostic::error(format!("{} is still to be filled in", self.subject()));
            self.problems.add(focus, problem.hint("the notes that `import` left at the end of the file say with what"));
            return Node { span: node.span, kind: Kind::Rejected };
        }
        if node.text().is_some_and(|text| text.starts_with(super::HIDDEN)) {
            let problem = Diagnostic::error(format!("{} was hidden when this file was printed", self.subject()));
            self.problems.add(focus, problem.hint("print it again with `poolwright config --show-user-data`"));
            return Node { span: node.span, kind: Kind::Rejected };
        }
        let structured = shape.forms.iter().find_map(|form| match (form, &node.kind) {
            (_, Kind::Rejected) | (Form::Any, _) => Some(node.kind.clone()),
            (Form::Section(section), Kind::Map(entries)) => Some(self.section(entries, section, shape, focus)),
            (Form::List { item, length }, Kind::List(items)) => Some(self.list(items, item, *length, focus)),
            _ => None,
        });
        let kind = structured.or_else(|| scalar::coerce(node, shape).map(Kind::Typed));
        Node { span: node.span, kind: kind.unwrap_or_else(|| self.misfit(node, shape, focus)) }
    }

    fn misfit(&mut self, node: &Node, shape: &Shape, focus: Span) -> Kind {
        let (subject, found) = (self.subject(), scalar::found(node));
        let message = match node.text().and(scalar::pattern(shape)) {
            Some(_) if node.text() != Some("") => format!("{found} is not valid for {subject}"),
            _ => format!("{subject} must be {}, but is {found}", scalar::expected(shape)),
        };
        let as_text = self.path.ends_with("drainRules[].selector").then(|| selector::text_for(node)).flatten();
        let hint = as_text.map_or_else(|| scalar::hint(node, shape), |text| format!("write `selector: \"{text}\"`"));
        let line = node.text().filter(|_| self.path.ends_with("checks[].command"));
        let hint = line.map_or(hint, super::checks::command_hint);
        self.problems.add(focus, Diagnostic::error(message).hint(hint));
        // Bad text is still text. Keeping it lets the rules see the rest of a pool whose name is wrong.
        // It is cut, since every pool may get a copy.
        const KEPT: usize = 256;
        match node.text() {
            Some(text) if shape.is_text() => Kind::Typed(text.chars().take(KEPT).collect::<String>().into()),
            _ => Kind::Rejected,
        }
    }

    fn list(&mut self, items: &[Node], shape: &Shape, length: Bounds, focus: Span) -> Kind {
        if !length.contains_count(items.len()) {
            let message = format!("{} has {} items", self.subject(), items.len());
            let hint = format!("it must have a length{}", scalar::within(length));
            self.problems.add(focus, Diagnostic::error(message).hint(hint));
        }
        let was_partial = std::mem::take(&mut self.is_partial);
        let (outer_pool, outer_path) = (self.pool, self.path.len());
        self.path.push_str("[]");
        let mut kept = Vec::with_capacity(items.len());
        for item in items {
            if self.path == POOL {
                self.pool = Some(item.span);
            }
            kept.extend(Some(self.value(item, shape, item.span)).filter(|item| !item.is_rejected()));
        }
        self.path.truncate(outer_path);
        (self.pool, self.is_partial) = (outer_pool, was_partial);
        if kept.len() < items.len() {
            self.lose();
        }
        Kind::List(kept.into())
    }

    fn section(&mut self, entries: &[Entry], section: &Section, shape: &Shape, focus: Span) -> Kind {
        let mut kept = Vec::with_capacity(entries.len());
        for entry in entries {
            let known = section.keys.get(&*entry.key);
            kept.extend(match (known, &section.others) {
                (Some(_), _) if entry.value.is_null() => None,
                (None, Some(others)) if entry.value.is_null() && others.is_text() => {
                    Some(entry.with_value(Node { span: entry.value.span, kind: Kind::Typed(Value::from("")) }))
                }
                (Some(shape), _) => Some(self.entry(entry, shape)),
                (None, Some(others)) => Some(self.entry(entry, others)),
                (None, None) => self.unknown(entry, entries, section, shape),
            });
        }
        let mut is_whole = true;
        for key in &section.required {
            match kept.iter().find(|entry| *entry.key == **key) {
                Some(entry) => is_whole &= !entry.value.is_rejected(),
                None if self.is_partial => {}
                None => {
                    is_whole = false;
                    let empty = entries.iter().find(|entry| *entry.key == **key);
                    self.missing(key, section, empty.map_or(focus, |entry| entry.key_span));
                }
            }
        }
        if is_whole { Kind::Map(kept.into()) } else { Kind::Rejected }
    }

    fn entry(&mut self, entry: &Entry, shape: &Shape) -> Entry {
        let value = self.under(&entry.key, |checker| {
            let value = checker.value(&entry.value, shape, entry.focus());
            if value.is_rejected() {
                checker.lose();
            }
            value
        });
        let span = if value.is_rejected() { entry.focus() } else { value.span };
        entry.with_value(Node { span, ..value })
    }

    fn missing(&mut self, key: &str, section: &Section, focus: Span) {
        let problem = match (self.path.as_str(), key) {
            ("", "worker") | ("worker", "nodePools") => Diagnostic::error("`worker.nodePools` is missing or empty")
                .hint("check that the file was not cut off; to have no pools at all, write `nodePools: []`"),
            ("", "clusterName") => Diagnostic::error("the file has no `clusterName`")
                .hint("add `clusterName`, the cluster's name as EKS knows it; for a base, name a file that extends it"),
            _ => {
                let about = section.keys.get(key).map(scalar::about).unwrap_or_default();
                Diagnostic::error(format!("{} has no `{key}`", self.subject())).hint(format!("add `{key}`. {about}"))
            }
        };
        self.problems.add(focus, problem);
    }

    /// Reports a key that the section lacks. A misspelt one is read as it was meant, so that it causes one error only.
    fn unknown(&mut self, entry: &Entry, siblings: &[Entry], section: &Section, shape: &Shape) -> Option<Entry> {
        if (self.path.is_empty() && entry.key.starts_with(EXTENSION)) || self.problems.is_full() {
            return None;
        }
        let path = self.under(&entry.key, |checker| checker.path.clone());
        if kube_aws::deal_with(&path, entry, self.skipped, self.problems) {
            return None;
        }
        let merged_away: &[&str] = match self.path.as_str() {
            "" if std::ptr::eq(shape, &raw const *shape::FILE) => &[EXTENDS, DROP],
            "worker" => &["defaults"],
            _ => &[],
        };
        let names = || section.keys.keys().map(String::as_str).chain(merged_away.iter().copied());
        let meant = suggest::closest(&entry.key, names());
        let hint = (meant.map(|key| format!("did you mean `{key}`?")))
            .or_else(|| self.misplaced(&entry.key, shape))
            .or_else(|| suggest::longer(&entry.key, names()).map(|key| format!("did you mean `{key}`?")))
            .unwrap_or_else(|| format!("the keys here are {}", suggest::listing(names())));
        let message = format!("unknown key {} in {}", quoted(&entry.key), self.subject());
        self.problems.add(entry.key_span, Diagnostic::error(message).hint(hint));
        self.under(&entry.key, Self::lose);

        let is_free = |key: &&str| !entry.value.is_null() && siblings.iter().all(|other| &*other.key != *key);
        let (key, shape) = section.keys.get_key_value(meant.filter(is_free)?)?;
        Some(self.entry(&Entry { key: Arc::from(key.as_str()), ..entry.clone() }, shape))
    }

    fn misplaced(&self, key: &str, shape: &Shape) -> Option<String> {
        if let Some(path) = suggest::path_to(key, shape) {
            return Some(format!("it belongs further in: `{path}`"));
        }
        let in_pool = self.pool.and_then(|_| suggest::path_to(key, shape::pool()));
        let place = in_pool.map(|path| format!("at `{path}` in the pool"));
        let place =
            place.or_else(|| suggest::path_to(key, &shape::FILE).map(|path| format!("at `{path}` in the file")));
        Some(format!("check the indentation: it belongs {}", place?))
    }

    fn under<T>(&mut self, key: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.path.len();
        if outer > 0 {
            self.path.push('.');
        }
        self.path.push_str(key);
        let result = work(self);
        self.path.truncate(outer);
        result
    }

    fn lose(&mut self) {
        if !self.problems.is_full() {
            let key = self.path.rsplit('.').next().unwrap_or_default().to_owned();
            self.losses.push(Loss { key, pool: self.pool });
        }
    }

    fn subject(&self) -> String {
        let path = self.path.strip_prefix(POOL).map_or(self.path.as_str(), |rest| rest.trim_start_matches('.'));
        match (path, path.strip_suffix("[]")) {
            _ if self.path.is_empty() => "the file".to_owned(),
            ("", _) => "a pool".to_owned(),
            (_, Some(list)) => format!("an item of {}", quoted(list)),
            (_, None) => quoted(path),
        }
    }
}
