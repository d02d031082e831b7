//! Text to a [`Node`] tree, and a value to text. The only user of the YAML crate.
//!
//! It reads the parser's events rather than deserialising, for three things that serde cannot give: a scalar's own
//! text, every duplicate key in one run, and aliases that are shared rather than copied.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{self as parser, ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::limits::{DEPTH, KEY_BYTES, KEYS_IN_A_MAP, Weight};
use super::problems::{Problems, quoted};
use super::source::Text;
use super::tree::{Entry, Kind, Node, Span};
use crate::diagnostic::Diagnostic;

/// The file's one document, or `None` if it is empty. `Err` is a fault that nothing can be read past.
pub fn parse(problems: &mut Problems) -> Result<Option<Node>, Diagnostic> {
    let text = problems.text;
    let mut options = parser::Options::default();
    options.set_emit_comments(false);
    let mut builder =
        Builder { problems, open: Vec::new(), anchors: HashMap::new(), total: Weight::default(), root: None };
    for event in Parser::new_from_str_with_options(text.as_str(), options) {
        let (event, span) = event.map_err(|error| syntax_error(text, &error))?;
        let span = text.span(span.byte_range().unwrap_or_default());
        builder.accept(event, span).map_err(|fault| match fault.location {
            Some(_) => fault,
            None => fault.at(text.locate(span)),
        })?;
    }
    Ok(builder.root)
}

/// One document, ending in a newline.
pub fn to_yaml(value: &serde_json::Value) -> Result<String, Diagnostic> {
    serde_saphyr::to_string(value).map_err(|cause| Diagnostic::error(format!("could not write YAML: {cause}")))
}

/// One line, with an escape for whatever could end it or steer a terminal. It leaves a JSON string a YAML one.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if is_printable(character) {
            line.push(character);
        } else {
            line.push_str(&format!("\\u{:04x}", u32::from(character)));
        }
    }
    line
}

pub fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

#[derive(Clone)]
struct Built {
    node: Node,
    weight: Weight,
    height: usize,
}

/// A list or map whose end has not come yet. A map's children are its keys and values in turn.
struct Open {
    start: usize,
    anchor: usize,
    is_rejected: bool,
    children: Vec<Node>,
    weight: Weight,
    height: usize,
}

struct Builder<'a, 't> {
    problems: &'a mut Problems<'t>,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    total: Weight,
    root: Option<Node>,
}

impl Builder<'_, '_> {
    fn accept(&mut self, event: Event, span: Span) -> Result<(), Diagnostic> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let weight = Weight::of_text(&text);
                self.grow(weight, 0)?;
                let is_text = tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let kind = if self.refuses(tag.as_deref(), span) {
                    Kind::Rejected
                } else {
                    Kind::Scalar { text: text.into(), plain: style == ScalarStyle::Plain && !is_text }
                };
                self.attach(Built { node: Node { span, kind }, weight, height: 0 }, anchor)
            }
            Event::Alias(anchor) => {
                let built = self.anchors.get(&anchor).cloned().ok_or_else(|| {
                    Diagnostic::error("this alias is inside the value that it names").hint("move it out of its anchor")
                })?;
                self.grow(built.weight, built.height)?;
                self.attach(built, 0)
            }
            Event::SequenceStart(_, anchor, tag) | Event::MappingStart(_, anchor, tag) => {
                let weight = Weight::of_text("");
                self.grow(weight, 1)?;
                let is_rejected = self.refuses(tag.as_deref(), span);
                self.open.push(Open { start: span.start, anchor, is_rejected, children: vec![], weight, height: 1 });
                Ok(())
            }
            Event::SequenceEnd => self.close(span, |_, children| Ok(Kind::List(children.into()))),
            Event::MappingEnd => self.close(span, Self::map),
            _ => Ok(()),
        }
    }

    fn grow(&mut self, weight: Weight, height: usize) -> Result<(), Diagnostic> {
        if self.open.len() + height > DEPTH {
            return Err(too_deep());
        }
        self.total = self.total.plus(weight);
        self.total.check()
    }

    fn refuses(&mut self, tag: Option<&Tag>, span: Span) -> bool {
        let known = ["str", "int", "float", "bool", "null", "map", "seq", "merge"];
        let Some(tag) = tag.filter(|tag| !known.iter().any(|suffix| tag.is_yaml_core_schema_tag(suffix))) else {
            return false;
        };
        let problem = Diagnostic::error(format!("the YAML tag {} is not supported", quoted(&tag.original())));
        self.problems.add(span, problem.hint("write the value itself, and quote text that starts with `!`"));
        true
    }

    fn close(
        &mut self,
        end: Span,
        build: fn(&mut Self, Vec<Node>) -> Result<Kind, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let Some(Open { start, anchor, is_rejected, children, weight, height }) = self.open.pop() else {
            return Ok(());
        };
        // A block ends where the next thing starts, which may be the first line of another pool.
        let end = if end.start == end.end { children.last().map_or(end, |last| last.span) } else { end };
        let kind = if is_rejected { Kind::Rejected } else { build(self, children)? };
        self.attach(Built { node: Node { span: Span { start, end: end.end }, kind }, weight, height }, anchor)
    }

    fn attach(&mut self, built: Built, anchor: usize) -> Result<(), Diagnostic> {
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        if let Some(parent) = self.open.last_mut() {
            parent.weight = parent.weight.plus(built.weight);
            parent.height = parent.height.max(built.height + 1);
            parent.children.push(built.node);
        } else if !built.node.is_null() {
            // A stray `---` makes an empty document, which does not count.
            let span = built.node.span;
            if self.root.replace(built.node).is_some() {
                return Err(Diagnostic::error("the file holds a second YAML document")
                    .at(self.problems.text.locate(span))
                    .hint("remove the `---` above, or keep a file for each cluster and pass each with -f"));
            }
        }
        Ok(())
    }

    fn map(&mut self, children: Vec<Node>) -> Result<Kind, Diagnostic> {
        let mut entries = Vec::with_capacity(children.len() / 2);
        let mut first_seen = HashMap::new();
        let mut merged = Vec::new();
        for [key, value] in children.as_chunks().0 {
            match &key.kind {
                Kind::Scalar { text, plain: true } if &**text == "<<" => merged.push((key.span, value)),
                Kind::Scalar { text, .. } if text.len() > KEY_BYTES => {
                    let problem = Diagnostic::error(format!("this key is over the limit of {KEY_BYTES} bytes"));
                    self.problems.add(key.span, problem.hint("check that this is the right file"));
                }
                Kind::Scalar { text, .. } => match first_seen.get(text) {
                    Some(&first) => self.duplicate(text, key.span, first),
                    None => {
                        first_seen.insert(text, key.span);
                        entries.push(Entry { key: text.clone(), key_span: key.span, value: value.clone() });
                    }
                },
                Kind::Rejected => {}
                Kind::Typed(_) | Kind::List(_) | Kind::Map(_) => {
                    let problem = Diagnostic::error("a key must be text");
                    self.problems.add(key.span, problem.hint("fill in any `{{ template }}` first, or quote it"));
                }
            }
        }
        if !merged.is_empty() {
            self.merge(&mut entries, &merged);
        }
        match entries.get(KEYS_IN_A_MAP) {
            None => Ok(Kind::Map(entries.into())),
            Some(entry) => Err(Diagnostic::error(format!("this map is over the limit of {KEYS_IN_A_MAP} keys"))
                .at(self.problems.text.locate(entry.key_span))
                .hint("check that this is the right file")),
        }
    }

    fn duplicate(&mut self, key: &str, span: Span, first: Span) {
        let line = self.problems.text.locate(first).line;
        let problem = Diagnostic::error(format!("duplicate key {}", quoted(key)));
        self.problems.add(span, problem.hint(format!("it is also on line {line}; keep one of the two")));
    }

    /// A map's own keys win over merged ones, and an earlier source over a later.
    fn merge(&mut self, entries: &mut Vec<Entry>, merged: &[(Span, &Node)]) {
        let mut taken: HashSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        for &(span, value) in merged {
            let sources = if let Kind::List(items) = &value.kind { items } else { std::slice::from_ref(value) };
            for source in sources {
                if !source.is_map() {
                    let problem = Diagnostic::error("`<<` merges only maps");
                    self.problems.add(span, problem.hint("write `<<: *anchor` or `<<: [*one, *other]`"));
                }
                entries.extend(source.entries().iter().filter(|entry| taken.insert(entry.key.clone())).cloned());
            }
        }
    }
}

fn too_deep() -> Diagnostic {
    Diagnostic::error(format!("the file is nested past the limit of {DEPTH} levels"))
        .hint("check that this is the right file")
}

fn syntax_error(text: &Text, error: &ScanError) -> Diagnostic {
    let start = error.marker().byte_offset().unwrap_or_default().min(text.as_str().trim_end().len());
    let location = text.locate(text.span(start..start));
    if let Some(start) = text.as_str().find("<<<<<<< ") {
        return Diagnostic::error("the file holds a merge conflict")
            .at(text.locate(text.span(start..start + "<<<<<<<".len())))
            .hint("resolve it and remove the markers");
    }
    let has_no_break_space =
        text.as_str().lines().skip(location.line.saturating_sub(2)).take(2).any(|line| line.contains('\u{A0}'));
    let mut indent = location.source_line.chars().take_while(|character| character.is_whitespace());
    let hint = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep().at(location),
        _ if location.source_line.starts_with("```") => "remove the Markdown fence around the file",
        _ if indent.any(|character| character == '\t') => "indent with spaces: YAML does not allow tabs there",
        _ if has_no_break_space => "this line or the one above has a no-break space: replace it with a plain one",
        ErrorKind::UnknownAnchor | ErrorKind::MissingAnchorOrAliasName => {
            "define the anchor (`&name`) above its use, and quote text that starts with `*` or `&`"
        }
        ErrorKind::UnclosedQuotedScalar | ErrorKind::UnclosedFlowCollection { .. } => {
            "close the quote or bracket, and check that the file was not cut off"
        }
        ErrorKind::UnknownQuotedScalarEscape => "use single quotes around text with backslashes",
        ErrorKind::MappingValueNotAllowed => {
            "check the indentation and the colons here and on the line above, and quote text that holds `: `"
        }
        _ => "check the indentation, quotes and brackets here and on the line above",
    };
    Diagnostic::error(format!("invalid YAML: {}", error.info())).at(location).hint(hint)
}
