//! Takes out of an import what `validate` would refuse, so that only its blanks keep the file from passing.
//!
//! Values are carried over unchecked, so that the config's own rules find them here.

use serde_json::{Map, Value};

use super::draft::{BLANK, short, text};
use super::remarks::Remarks;
use super::{defaults, yaml};
use crate::config::{self, foreign};
use crate::desired;
use crate::diagnostic::Diagnostic;

const NAME: &str = "cluster.yaml";

/// A mended value can uncover another fault, since rules are silent about what they could not read.
const ROUNDS: usize = 4;

/// A pool is whole without an entry of these, so a refused one is left out. Anything else becomes a blank.
const OPTIONAL: [&str; 4] = ["nodeLabels", "instanceTags", "volumeTags", "networkInterfaceTags"];

/// The file's text from `heading` on, with its defaults, and a line for each thing that was refused.
pub fn write(
    heading: &str,
    mut document: Map<String, Value>,
    has_blanks: bool,
) -> Result<(String, Vec<String>), Diagnostic> {
    let mut checked = Checked::of(heading, &defaults::share(document.clone()), has_blanks)?;
    let (mut mended, pools) = (Remarks::default(), pools(&document).len());
    if !checked.faults.is_empty() {
        // Pool by pool first: what one pool may not have is often right for the others.
        mend_all(heading, &mut document, has_blanks, &mut mended)?;
        checked = mend_all(heading, &mut defaults::share(document), has_blanks, &mut mended)?;
    }
    let line = |fault: &Diagnostic| fault.location.as_ref().map(|at| at.line).filter(|line| *line > 0);
    let located = |it| line(it).map(|line| format!("line {line}: ")).unwrap_or_default() + &describe(it);
    let to_do = mended.into_lines(pools).into_iter().chain(checked.faults.iter().map(located)).collect();
    Ok((checked.text, to_do))
}

struct Checked {
    text: String,
    faults: Vec<Diagnostic>,
}

impl Checked {
    fn of(heading: &str, document: &Map<String, Value>, has_blanks: bool) -> Result<Self, Diagnostic> {
        let text = heading.to_owned() + &yaml::write(document)?;
        Ok(Self { faults: faults(&text, has_blanks), text })
    }
}

/// Gives what is left.
fn mend_all(
    heading: &str,
    document: &mut Map<String, Value>,
    has_blanks: bool,
    mended: &mut Remarks,
) -> Result<Checked, Diagnostic> {
    for _ in 0..ROUNDS {
        let checked = Checked::of(heading, document, has_blanks || !mended.is_empty())?;
        let mut is_changed = false;
        for (fault, steps) in checked.faults.iter().zip(foreign::places(NAME, &checked.text, &checked.faults)) {
            let pool = pool_at(document, &steps);
            let Some(result) = mend(document, &steps) else { continue };
            let line = format!("{}; {result}", describe(fault));
            match pool {
                Some(name) => mended.add_for(&name, line.strip_prefix(&format!("pool {name}: ")).unwrap_or(&line)),
                None => mended.add(line, None),
            }
            is_changed = true;
        }
        if !is_changed {
            return Ok(checked);
        }
    }
    Checked::of(heading, document, true)
}

fn pools(document: &Map<String, Value>) -> &[Value] {
    document.get("worker").and_then(|worker| worker.get("nodePools")?.as_array()).map_or(&[], Vec::as_slice)
}

/// The name of the pool that `steps` lead into.
fn pool_at(document: &Map<String, Value>, steps: &[String]) -> Option<String> {
    let [_, list, index, ..] = steps else { return None };
    let pool = pools(document).get(index.parse::<usize>().ok()?).filter(|_| list == "nodePools")?;
    Some(short(&text(pool.get("name")?)?))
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
