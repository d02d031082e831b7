//! `extends`: a file and the chain of its bases, read as one tree.
//!
//! Each file has its own stretch of offsets, so a value keeps its file and line wherever it is merged to.

mod dropping;
mod identity;
mod merging;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use super::limits::{FILE_BYTES, Weight};
use super::paths::{DROP, EXTENDS, POOLS_PATH};
use super::problems::{Problems, quoted};
use super::source::Text;
use super::tree::Node;
use super::{defaults, encoding, foreign, yaml};
use crate::diagnostic::{Diagnostic, Location};

/// What a file extends, as far as that could be read.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// The nearest first.
    pub bases: Vec<Base>,
    /// Why the last file's `extends` could not be followed.
    pub fault: Option<Diagnostic>,
    /// Each file and link on the way, from the top of the repository. A change to one is a change to the config.
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Base {
    /// What diagnostics call it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Chains are equal if they say the same, wherever they were read from.
impl PartialEq for Chain {
    fn eq(&self, other: &Self) -> bool {
        let is_same = self.bases.iter().map(|it| &it.bytes).eq(other.bases.iter().map(|it| &it.bytes));
        is_same && self.fault.is_some() == other.fault.is_some()
    }
}

impl Eq for Chain {}

impl Chain {
    /// For a file whose base cannot even be looked for.
    pub fn broken(fault: Diagnostic) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    /// The name and the bytes of each file, from the one that extends the chain.
    fn files<'a>(&'a self, name: &'a str, bytes: &'a [u8]) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        std::iter::once((name, bytes)).chain(self.bases.iter().map(|it| (it.name.as_str(), it.bytes.as_slice())))
    }
}

/// The path that a file extends, as written. `None` also for a file that is too broken to tell.
pub fn extended(bytes: &[u8]) -> Option<String> {
    let text = encoding::decode("", bytes).ok().filter(|text| text.as_str().contains(EXTENDS))?;
    let root = yaml::parse(&mut Problems::new(&text)).ok()??;
    root.get(EXTENDS)?.text().filter(|path| !path.trim().is_empty()).map(str::to_owned)
}

/// Whether a file, with its own bases, lacks what every cluster has, and so can only be a base.
pub fn is_partial(bytes: &[u8], chain: &Chain) -> bool {
    let is_whole = |root: Node| {
        let has = |path| root.get(path).is_some();
        has("clusterName") && (has("discover") || (has("region") && has(POOLS_PATH)))
    };
    !Layers::read("", bytes, chain)
        .is_ok_and(|(text, layers)| layers.merge(&mut Problems::new(&text)).is_ok_and(is_whole))
}

/// What the first file with `faults` is, if it is not a config.
pub fn not_a_config(name: &str, bytes: &[u8], chain: &Chain, faults: &[Diagnostic]) -> Option<Diagnostic> {
    chain.files(name, bytes).find_map(|(name, bytes)| {
        let is_own = |fault: &&Diagnostic| fault.location.as_ref().is_some_and(|at| at.file == name);
        let own: Vec<_> = faults.iter().filter(is_own).cloned().collect();
        let text = own.iter().any(Diagnostic::is_error).then(|| encoding::decode(name, bytes).ok())??;
        foreign::not_a_config(&text, &own)
    })
}

/// The tree of each file, before they are merged.
pub struct Layers {
    own: Node,
    bases: Vec<Node>,
    found: Vec<Diagnostic>,
}

impl Layers {
    /// With the text of all the files. `Err` is a fault that nothing can be read past.
    pub fn read(name: &str, bytes: &[u8], chain: &Chain) -> Result<(Text, Self), Diagnostic> {
        let mut text = encoding::decode(name, bytes)?;
        let mut found = Vec::new();
        let own =
            parse(&text, &mut found, "check that it was saved whole; `poolwright init --force` writes a starter file")?;
        let mut link = link_in(&own, &text)?;
        let (mut bases, mut size) = (Vec::new(), bytes.len());
        let mut weight = if chain.bases.is_empty() { Weight::default() } else { Weight::of(&own) };
        for base in &chain.bases {
            let Some(from) = link else { break };
            size += base.bytes.len();
            if size > FILE_BYTES {
                let message = format!("the file and its bases are over the limit of {} MiB", FILE_BYTES >> 20);
                return Err(Diagnostic::error(message).at(from).hint("check that this is the right file"));
            }
            let base_text = encoding::decode(&base.name, &base.bytes)?.after(&text);
            let root =
                parse(&base_text, &mut found, "check that it was saved whole, or remove the `extends` that names it")?;
            if !root.is_map() {
                let message = format!("the base {} is not a map of keys", quoted(&base.name));
                return Err(Diagnostic::error(message).at(from).hint("check that this is the right file"));
            }
            weight = weight.plus(Weight::of(&root));
            weight.check().map_err(|fault| fault.at(from))?;
            link = link_in(&root, &base_text)?;
            text.push(base_text);
            bases.push(root);
        }
        let Some(from) = link else { return Ok((text, Self { own, bases, found })) };
        let unread =
            || Diagnostic::error("the base was not read").hint("write `extends: PATH` plainly, in a file on disk");
        Err(chain.fault.clone().unwrap_or_else(unread).at(from))
    }

    /// One tree, without `extends` and `drop`.
    pub fn merge(self, problems: &mut Problems) -> Result<Node, Diagnostic> {
        for problem in self.found {
            problems.list(None, problem, std::convert::identity);
        }
        let (mut below, mut clusters) = (None, Vec::new());
        for base in self.bases.into_iter().rev() {
            let merged = lay(base.clone(), below, problems)?;
            clusters.extend(merged.get("clusterName").map(|_| base));
            below = Some(merged);
        }
        let merged = lay(self.own, below, problems)?;
        for base in &clusters {
            identity::check(base, &merged, problems);
        }
        Ok(merged)
    }
}

fn parse(text: &Text, found: &mut Vec<Diagnostic>, if_empty: &str) -> Result<Node, Diagnostic> {
    let mut problems = Problems::new(text);
    let root = yaml::parse(&mut problems)?;
    found.extend(problems.into_found());
    root.ok_or_else(|| Diagnostic::error("the file is empty").at(Location::whole_file(text.name())).hint(if_empty))
}

/// Where a file names its base. Without the base it would lose pools, so an empty value is no way to have none.
fn link_in(root: &Node, text: &Text) -> Result<Option<Location>, Diagnostic> {
    let Some(entry) = root.entry(EXTENDS) else { return Ok(None) };
    let location = text.locate(entry.focus());
    if entry.value.text().is_some_and(|path| !path.trim().is_empty()) {
        return Ok(Some(location));
    }
    let hint = "write one path, such as `extends: ../base.yaml`; for several bases, let each extend the next";
    Err(Diagnostic::error("`extends` must be the path of one file").at(location).hint(hint))
}

/// One file over the merge of its bases.
fn lay(mut own: Node, below: Option<Node>, problems: &mut Problems) -> Result<Node, Diagnostic> {
    defaults::check_counts(&own, problems)?;
    own.take(EXTENDS);
    let dropped = own.take(DROP).filter(|entry| !entry.value.is_null());
    let Some(mut below) = below else {
        if let Some(entry) = dropped {
            let problem = Diagnostic::error("`drop` takes values out of a base, and the file has none");
            problems.add(entry.key_span, problem.hint("add `extends`, or remove `drop`"));
        }
        return Ok(own);
    };
    if let Some(entry) = dropped {
        dropping::apply(&entry, &mut below, problems);
    }
    let merged = merging::files(&below, &own, problems);
    defaults::check_counts(&merged, problems)?;
    Ok(merged)
}
