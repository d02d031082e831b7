//! Another tool's YAML file, read under the same limits as our own.

use serde_json::{Number, Value};

use super::problems::Problems;
use super::tree::{Kind, Node};
use super::{encoding, yaml};
use crate::diagnostic::Diagnostic;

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

/// No schema says whether a plain `1.30` is a number, so it is one only if that loses no digit.
fn as_written(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(as_written).collect(),
        Kind::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), as_written(&entry.value))).collect(),
        Kind::Scalar { text, .. } if text.parse::<Number>().is_ok_and(|it| it.to_string() != **text) => {
            Value::from(&**text)
        }
        Kind::Scalar { .. } | Kind::Typed(_) | Kind::Rejected => node.to_json(),
    }
}
