//! A `cluster.yaml` from another tool's file, or from groups that exist.

mod defaults;
mod draft;
mod eksctl;
mod file;
mod input;
mod kube_aws;
pub mod live;
mod refused;
mod remarks;
#[cfg(test)]
mod tests;
pub mod yaml;

use self::draft::Draft;
pub use self::eksctl::Running;
pub use self::file::Source;
pub use self::live::boot_keys;
use crate::config;
use crate::config::lock::Lock;
use crate::diagnostic::{Diagnostic, Location};

/// A file's text, which ends with both lists as comments. Each entry is one printable line.
#[derive(Debug)]
pub struct Imported {
    pub text: String,
    /// What was not carried over, or works differently now.
    pub notes: Vec<String>,
    /// The blanks, and what was lost though nodes would work differently without it.
    pub to_do: Vec<String>,
    /// The text of the lock file, if a pool takes its image from there.
    pub lock: Option<String>,
}

#[cfg(test)]
pub fn from_file(name: &str, bytes: &[u8]) -> Result<Imported, Vec<Diagnostic>> {
    from_source(Source::read(name, bytes)?, None)
}

/// `running` is what AWS says of the file's cluster, if it could be asked.
pub fn from_source(source: Source, running: Option<&Running>) -> Result<Imported, Vec<Diagnostic>> {
    let whole = Location::whole_file(&source.name);
    let refuse = |fault: Diagnostic| vec![fault.at(whole.clone())];
    let (origin, draft) = source.into_draft(running);
    if !draft.has_pools() {
        let hint = "import the groups that exist with `poolwright import --cluster-name NAME --region REGION`";
        return Err(refuse(Diagnostic::error("the file has no node groups").hint(hint)));
    }
    finish(origin, draft).map_err(refuse)
}

fn finish(origin: &str, mut draft: Draft) -> Result<Imported, Diagnostic> {
    draft.note("if poolwright has other pools in this cluster, merge this into their file or set `owner`: else it plans to delete them");
    draft.locked.sort_by(|one, other| one.pool.cmp(&other.pool));
    let lock = (!draft.locked.is_empty()).then(|| Lock::text(&draft.locked));
    let (document, notes, blanks) = draft.into_parts();
    let heading = format!("# Imported from {origin}. Read the notes at the end before you apply it.\n");
    let (mut text, faults) = refused::write(&heading, document, !blanks.is_empty())?;
    let printable = |lines: Vec<String>| lines.iter().map(|line| config::printable(line)).collect::<Vec<_>>();
    let (to_do, notes) = (printable([blanks, faults].concat()), printable(notes));
    let section = |(title, lines): (&str, &Vec<String>)| {
        let items: String = lines.iter().map(|line| format!("# - {line}\n")).collect();
        (!lines.is_empty()).then(|| format!("# {title}:\n{items}"))
    };
    let sections = [("To fill in or correct", &to_do), ("Not carried over, or different now", &notes)];
    text.push_str(&Vec::from_iter(sections.into_iter().filter_map(section)).join("\n"));
    Ok(Imported { text, notes, to_do, lock })
}
