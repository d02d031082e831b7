//! Takes out of an import what `validate` would refuse, so that only its blanks keep the file from passing.
//!
//! Values are carried over unchecked, so that the config's own rules find them here.

use serde_json::{Map, Value};

use super::draft::BLANK;
use super::yaml;
use crate::config::{self, foreign};
use crate::desired;
use crate::diagnostic::Diagnostic;

const NAME: &str = "cluster.yaml";

/// A mended value can uncover another fault, since rules are silent about what they could not read.
const ROUNDS: usize = 4;

/// A pool is whole without an entry of these, so a refused one is left out. Anything else becomes a blank.
const OPTIONAL: [&str; 4] = ["nodeLabels", "instanceTags", "volumeTags", "networkInterfaceTags"];

/// The file's text, from `heading` on, and a line for each thing that was refused.
pub fn write(
    heading: &str,
    mut document: Map<String, Value>,
    has_blanks: bool,
) -> Result<(String, Vec<String>), Diagnostic> {
    let (mut to_do, mut round) = (Vec::new(), 0);
    loop {
        let text = heading.to_owned() + &yaml::write(&document)?;
        let faults = faults(&text, has_blanks || !to_do.is_empty());
        let places = if round < ROUNDS { foreign::places(NAME, &text, &faults) } else { Vec::new() };
        let before = to_do.len();
        for (fault, steps) in faults.iter().zip(&places) {
            to_do.extend(mend(&mut document, steps).map(|result| format!("{}; {result}", describe(fault))));
        }
        if to_do.len() == before {
            let line = |fault: &Diagnostic| fault.location.as_ref().map(|at| at.line).filter(|line| *line > 0);
            let located = |it| line(it).map(|line| format!("line {line}: ")).unwrap_or_default() + &describe(it);
            to_do.extend(faults.iter().map(located));
            return Ok((text, to_do));
        }
        round += 1;
    }
}

/// What `validate` would refuse, apart from the blanks.
fn faults(text: &str, has_blanks: bool) -> Vec<Diagnostic> {
    let mut loaded = config::load(NAME, text.as_bytes());
    loaded.check(desired::check);
    let is_blank =
        |fault: &Diagnostic| has_blanks && fault.location.as_ref().is_some_and(|at| at.source_line.contains(BLANK));
    loaded.diagnostics.into_iter().filter(|fault| fault.is_error() && !is_blank(fault)).collect()
}

fn describe(fault: &Diagnostic) -> String {
    format!("{}{}", fault.message, fault.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default())
}

/// Says what became of the value at `steps`. `None` if the fault is in what a section lacks, or in a whole pool.
fn mend(document: &mut Map<String, Value>, steps: &[String]) -> Option<String> {
    let (first, rest) = steps.split_first()?;
    let path = steps.join(".");
    if let [.., section, key] = steps
        && OPTIONAL.contains(&section.as_str())
    {
        let (_, within) = rest.split_last()?;
        follow(document.get_mut(first)?, within)?.as_object_mut()?.remove(key)?;
        return Some(format!("`{key}` is left out of {section}"));
    }
    let value = follow(document.get_mut(first)?, rest)?;
    let is_too_wide =
        (value.is_object() || value.is_array()) && steps.len() < 4 && !path.starts_with("worker.defaults.");
    if is_too_wide || *value == BLANK || (path.ends_with("image.family") && *value == "Custom") {
        return None;
    }
    *value = BLANK.into();
    let in_pool = path.strip_prefix("worker.nodePools.").and_then(|it| Some(it.split_once('.')?.1));
    Some(format!("{} is left blank", in_pool.unwrap_or(&path)))
}

fn follow<'a>(value: &'a mut Value, steps: &[String]) -> Option<&'a mut Value> {
    steps.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}
