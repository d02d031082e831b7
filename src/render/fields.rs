//! A change's fields as lines, before any colour or markup.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::escape;
use crate::model::plan::{Action, Change, Field, Kind};

/// Unchanged lines shown around each change in a document.
const CONTEXT_LINES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Added,
    Removed,
    Aside,
}

/// One line, already safe to print.
pub struct Line {
    pub tone: Tone,
    /// Whether it belongs under the field on an earlier line.
    pub nested: bool,
    pub text: String,
    pub replaces_nodes: bool,
}

impl Line {
    fn nested(tone: Tone, text: &str) -> Self {
        Self { tone, nested: true, text: escape::line(text), replaces_nodes: false }
    }

    /// The sign that a unified diff puts before it.
    pub fn sign(&self) -> char {
        match self.tone {
            Tone::Added => '+',
            Tone::Removed => '-',
            Tone::Plain | Tone::Aside => ' ',
        }
    }
}

pub fn lines(change: &Change) -> Vec<Line> {
    // Tag keys are long, and would push every other value far to the right.
    let is_tag = |field: &Field| field.path.starts_with("tags.");
    // An adopted group's template is new, and is compared with what the group launched before.
    let is_compared = change.kind == Kind::LaunchTemplate && change.detail.is_some();
    let is_new = change.action == Action::Create && !is_compared;
    change.fields.chunk_by(|a, b| is_tag(a) == is_tag(b)).flat_map(|fields| aligned(is_new, fields)).collect()
}

/// The fields, with their values in one column.
fn aligned(is_new: bool, fields: &[Field]) -> Vec<Line> {
    let width = fields.iter().map(|field| field.path.chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for field in fields {
        let (value, nested) = if field.document {
            (String::new(), document(field))
        } else if let Some(items) = items(field) {
            (String::new(), items)
        } else if is_new {
            (named(&field.after, field.after_name.as_deref()), Vec::new())
        } else {
            let before = named(&field.before, field.before_name.as_deref());
            (format!("{before} → {}", named(&field.after, field.after_name.as_deref())), Vec::new())
        };
        let text = escape::line(format!("{:width$}   {value}", field.path).trim_end());
        lines.push(Line { tone: Tone::Plain, nested: false, text, replaces_nodes: field.replaces_nodes });
        lines.extend(field.keys.iter().filter(|_| !field.document).map(|key| Line::nested(Tone::Plain, key)));
        lines.extend(nested);
    }
    lines
}

fn named(value: &Value, name: Option<&str>) -> String {
    name.map_or_else(|| scalar(value), |name| format!("{name} ({})", scalar(value)))
}

fn scalar(value: &Value) -> String {
    match value {
        Value::Null => "(none)".to_owned(),
        Value::String(text) if !text.is_empty() && text.trim() == text => text.clone(),
        Value::Array(items) => items.iter().map(scalar).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A list as what leaves it and what joins it; `None` for anything else, or if only the order differs.
fn items(field: &Field) -> Option<Vec<Line>> {
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let (before, after) = (list(&field.before), list(&field.after));
    let only_in = |these: &[Value], those: &[Value], tone| {
        these
            .iter()
            .filter(|item| !those.contains(item))
            .map(|item| Line::nested(tone, &scalar(item)))
            .collect::<Vec<_>>()
    };
    let mut lines = only_in(&before, &after, Tone::Removed);
    lines.extend(only_in(&after, &before, Tone::Added));
    let short_and_new = field.before.is_null() && scalar(&field.after).len() <= 72;
    (!lines.is_empty() && !short_and_new).then_some(lines)
}

fn document(field: &Field) -> Vec<Line> {
    let text =
        |value: &Value| value.as_str().map(|text| format!("{}\n", text.trim_end_matches('\n'))).unwrap_or_default();
    let (before, after) = (text(&field.before), text(&field.after));
    let diff = TextDiff::from_lines(&before, &after);
    let mut unified = diff.unified_diff();
    let mut lines = Vec::new();
    for hunk in unified.context_radius(CONTEXT_LINES).iter_hunks() {
        if !before.is_empty() && !after.is_empty() {
            lines.push(Line::nested(Tone::Aside, &hunk.header().to_string()));
        }
        lines.extend(hunk.iter_changes().map(|change| {
            let tone = match change.tag() {
                ChangeTag::Equal => Tone::Plain,
                ChangeTag::Delete => Tone::Removed,
                ChangeTag::Insert => Tone::Added,
            };
            Line::nested(tone, &change.value().trim_end_matches(['\r', '\n']).replace('\t', "    "))
        }));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_that_only_adds_to_the_adopted_one_shows_that_there_was_nothing() {
        let mut change: Change = serde_json::from_value(json!({
            "pool": "web", "phase": "templates", "action": "create", "kind": "launchTemplate", "name": "prod-web",
            "origin": "unapplied", "fields": [{"path": "keyName", "before": null, "after": "ops", "replacesNodes": false}],
        }))
        .unwrap();
        assert_eq!(lines(&change)[0].text, "keyName   ops");
        change.detail = Some("compared with version 7 of template legacy".into());
        assert_eq!(lines(&change)[0].text, "keyName   (none) → ops");
    }
}
