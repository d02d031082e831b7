//! Another tool's YAML file, read under the same limits as our own.

mod kind;

use std::collections::HashMap;

use serde_json::{Number, Value};

pub(super) use self::kind::not_a_config;
pub use self::kind::template;
use super::problems::Problems;
use super::tree::{Kind, Node};
use super::{encoding, yaml};
use crate::diagnostic::Diagnostic;

/// eksctl hands what is under these keys to a node, with the types that YAML gave it.
const FREE_FORM: [&str; 2] = ["kubeletExtraConfig", "bottlerocket"];

/// The file's one document, or null if it is empty.
pub fn read_foreign(name: &str, bytes: &[u8]) -> Result<Value, Vec<Diagnostic>> {
    let text = encoding::decode(name, bytes).map_err(|fault| vec![fault])?;
    let mut problems = Problems::new(&text);
    let root = yaml::parse(&mut problems).map_err(|fault| vec![fault])?;
    let problems = problems.finish();
    if problems.iter().any(Diagnostic::is_error) {
        return Err(problems);
    }
    Ok(root.as_ref().map(as_written).unwrap_or_default())
}

/// What a file with these `faults` is, if it is a template or of a tool that `import` does not read.
pub fn unreadable(name: &str, bytes: &[u8], faults: &[Diagnostic]) -> Option<Diagnostic> {
    kind::unreadable(&encoding::decode(name, bytes).ok()?, faults)
}

/// No schema says whether a plain `1.30` is a number, so it is one only if that loses no digit.
fn as_written(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(as_written).collect(),
        Kind::Map(entries) => {
            let read = |key: &str| if FREE_FORM.contains(&key) { as_typed } else { as_written };
            entries.iter().map(|entry| (entry.key.to_string(), read(&entry.key)(&entry.value))).collect()
        }
        Kind::Scalar { text, .. } if text.parse::<Number>().is_ok_and(|it| it.to_string() != **text) => {
            Value::from(&**text)
        }
        Kind::Scalar { .. } | Kind::Typed(_) | Kind::Rejected => node.to_json(),
    }
}

/// As YAML 1.1 has it, where a plain `yes` or `off` is a switch.
fn as_typed(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(as_typed).collect(),
        Kind::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), as_typed(&entry.value))).collect(),
        Kind::Scalar { plain: true, .. } => node.as_bool().map_or_else(|| node.to_json(), Value::Bool),
        Kind::Scalar { .. } | Kind::Typed(_) | Kind::Rejected => node.to_json(),
    }
}

/// For each of the faults of `text`, the keys and indexes that lead to its place. Empty for one that has no place.
pub fn places(name: &str, text: &str, faults: &[Diagnostic]) -> Vec<Vec<String>> {
    let Some(Ok(text)) = (!faults.is_empty()).then(|| encoding::decode(name, text.as_bytes())) else {
        return Vec::new();
    };
    let text_after = text.as_str().match_indices('\n').map(|(offset, _)| offset + 1);
    let starts: Vec<usize> = [0].into_iter().chain(text_after).collect();
    let offset = |fault: &Diagnostic| {
        let at = fault.location.as_deref()?;
        let start = *starts.get(at.line.checked_sub(1)?)?;
        Some(start + text.as_str().get(start..)?.char_indices().nth(at.column.checked_sub(1)?)?.0)
    };
    let offsets: Vec<_> = faults.iter().map(offset).collect();
    let mut found: HashMap<_, _> = offsets.iter().flatten().map(|offset| (*offset, Vec::new())).collect();
    if let Ok(Some(root)) = yaml::parse(&mut Problems::new(&text)) {
        find(&root, &mut Vec::new(), &mut found);
    }
    offsets.iter().map(|offset| offset.and_then(|it| found.get(&it).cloned()).unwrap_or_default()).collect()
}

/// An item of a list starts where its first key does, and comes first.
fn find(node: &Node, steps: &mut Vec<String>, found: &mut HashMap<usize, Vec<String>>) {
    let items = node.items().iter().enumerate().map(|(index, item)| (index.to_string(), item, [item.span; 2]));
    let entries = node.entries().iter().map(|it| (it.key.to_string(), &it.value, [it.key_span, it.focus()]));
    for (step, child, spans) in items.chain(entries) {
        steps.push(step);
        for span in spans {
            if let Some(place) = found.get_mut(&span.start).filter(|place| place.is_empty()) {
                place.clone_from(steps);
            }
        }
        find(child, steps, found);
        steps.pop();
    }
}
