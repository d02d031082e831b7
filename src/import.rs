//! A `cluster.yaml` from another tool's file, or from groups that exist.

mod draft;
mod eksctl;
mod input;
mod kube_aws;
pub mod live;
#[cfg(test)]
mod tests;
mod yaml;

use serde_json::Value;

use self::draft::{BLANK, Draft};
use self::input::Input;
use crate::config::limits::{POOLS, Weight};
use crate::diagnostic::{Diagnostic, Location};
use crate::{config, desired};

/// A file's text, which ends with both lists as comments. Each entry is one printable line.
#[derive(Debug)]
pub struct Imported {
    pub text: String,
    /// What was not carried over, or works differently now.
    pub notes: Vec<String>,
    /// What keeps the file from passing `validate`.
    pub to_do: Vec<String>,
}

/// Reads an eksctl `ClusterConfig` or a kube-aws file, whichever this is.
pub fn from_file(name: &str, bytes: &[u8]) -> Result<Imported, Vec<Diagnostic>> {
    let root = config::read_foreign(name, bytes)?;
    let refuse = |fault: Diagnostic| vec![fault.at(Location::whole_file(name))];
    let (origin, draft) = if root.get("kind").and_then(Value::as_str) == Some("ClusterConfig") {
        check_size(&root, &eksctl::POOL_LISTS, &eksctl::SHARED).map_err(refuse)?;
        ("an eksctl ClusterConfig", eksctl::convert(Input::new(root)))
    } else if kube_aws::recognises(&root) {
        check_size(&root, &[kube_aws::POOL_LIST], &kube_aws::SHARED).map_err(refuse)?;
        ("a kube-aws file", kube_aws::convert(Input::new(root)))
    } else {
        return Err(refuse(Diagnostic::error("the file is neither an eksctl ClusterConfig nor a kube-aws file").hint(
            "the first has `kind: ClusterConfig`, and the second has `clusterName` and keys such as `s3URI` or \
             `controller`; a file that poolwright reads already needs no import",
        )));
    };
    if !draft.has_pools() {
        let hint = "import the groups that exist with `poolwright import --cluster-name NAME --region REGION`";
        return Err(refuse(Diagnostic::error("the file has no node groups").hint(hint)));
    }
    finish(origin, draft).map_err(refuse)
}

/// Refuses a file that would pass a config's limits once each pool has its copy of the `shared` values.
fn check_size(root: &Value, pool_lists: &[&str], shared: &[&str]) -> Result<(), Diagnostic> {
    let pools: usize = pool_lists.iter().filter_map(|path| input::get(root, path)?.as_array()).map(Vec::len).sum();
    if pools > POOLS {
        return Err(Diagnostic::error(format!("the file is over the limit of {POOLS} pools"))
            .hint("split it, import each part, and give each its own `owner`"));
    }
    let copies = shared.iter().filter_map(|path| input::get(root, path)).map(|it| Weight::of_json(it).times(pools));
    copies.fold(Weight::of_json(root), Weight::plus).check()
}

fn finish(origin: &str, mut draft: Draft) -> Result<Imported, Diagnostic> {
    draft.note("if poolwright has other pools in this cluster, merge this into their file or set `owner`: else it plans to delete them");
    let (document, notes, blanks) = draft.into_parts();
    let mut text = format!("# Imported from {origin}. Read the notes at the end before you apply it.\n");
    text.push_str(&yaml::write(&document)?);
    let printable = |lines: Vec<String>| lines.iter().map(|line| config::printable(line)).collect::<Vec<_>>();
    let faults = faults(&text, !blanks.is_empty());
    let (to_do, notes) = (printable([blanks, faults].concat()), printable(notes));
    let section = |(title, lines): (&str, &Vec<String>)| {
        let items: String = lines.iter().map(|line| format!("# - {line}\n")).collect();
        (!lines.is_empty()).then(|| format!("# {title}:\n{items}"))
    };
    let sections = [("To fill in or correct", &to_do), ("Not carried over, or different now", &notes)];
    text.push_str(&Vec::from_iter(sections.into_iter().filter_map(section)).join("\n"));
    Ok(Imported { text, notes, to_do })
}

/// What `validate` would refuse, apart from the blanks. Values are carried over unchecked, so that this finds them.
fn faults(text: &str, has_blanks: bool) -> Vec<String> {
    let mut loaded = config::load("cluster.yaml", text.as_bytes());
    loaded.check(desired::check);
    let is_blank =
        |fault: &Diagnostic| has_blanks && fault.location.as_ref().is_some_and(|at| at.source_line.contains(BLANK));
    let describe = |fault: Diagnostic| {
        let line = fault.location.filter(|at| at.line > 0).map(|at| format!("line {}: ", at.line)).unwrap_or_default();
        format!("{line}{}{}", fault.message, fault.hint.map(|hint| format!("; {hint}")).unwrap_or_default())
    };
    loaded.diagnostics.into_iter().filter(|fault| fault.is_error() && !is_blank(fault)).map(describe).collect()
}
