//! Another tool's file: which tool's it is, and whether it can be converted.

use std::collections::BTreeSet;

use serde_json::Value;

use super::draft::Draft;
use super::eksctl::{self, Running};
use super::input::{self, Input};
use super::kube_aws;
use crate::config::limits::{POOLS, Weight};
use crate::config::{self, foreign};
use crate::diagnostic::{Diagnostic, Location, abridged};

/// In lower case. Under these keys `{{` and `${` are for a shell, for IAM or for a node to fill in.
const VERBATIM: [&str; 7] = [
    "prebootstrapcommands",
    "overridebootstrapcommand",
    "attachpolicy",
    "policy",
    "bottlerocket",
    "customfiles",
    "customsystemdunits",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tool {
    Eksctl,
    KubeAws,
}

#[derive(Debug)]
pub struct Source {
    pub(super) name: String,
    tool: Tool,
    root: Value,
    /// The first variable that was meant for `envsubst`.
    variable: Option<String>,
}

impl Source {
    /// Reads an eksctl `ClusterConfig` or a kube-aws file, whichever this is.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let explain = |faults: Vec<Diagnostic>| foreign::unreadable(name, bytes, &faults).map_or(faults, |it| vec![it]);
        let root = config::read_foreign(name, bytes).map_err(explain)?;
        let refuse = |fault: Diagnostic| vec![fault.at(Location::whole_file(name))];
        let (tool, pool_lists, shared): (_, &[&str], &[&str]) = if eksctl::recognises(&root) {
            (Tool::Eksctl, &eksctl::POOL_LISTS, &eksctl::SHARED)
        } else if kube_aws::recognises(&root) {
            (Tool::KubeAws, &[kube_aws::POOL_LIST], &kube_aws::SHARED)
        } else {
            let neither = Diagnostic::error("the file is neither an eksctl ClusterConfig nor a kube-aws file").hint(
                "the first has `kind: ClusterConfig`, and the second has `clusterName` and keys such as `s3URI` or \
                 `controller`; a file that poolwright reads already needs no import",
            );
            return Err(explain(refuse(neither)));
        };
        check_size(&root, pool_lists, shared).map_err(refuse)?;
        let mut texts = Vec::new();
        let named = ["metadata", "clusterName", "region"].iter().chain(pool_lists).chain(shared);
        named.filter_map(|path| input::get(&root, path)).for_each(|value| collect_texts(value, &mut texts));
        if let Some(template) = texts.iter().find_map(|text| foreign::template(text)) {
            return Err(refuse(template));
        }
        let variable = texts.into_iter().find_map(variable).map(|it| abridged(it.to_owned()));
        Ok(Self { name: name.to_owned(), tool, root, variable })
    }

    /// The name and the region of the EKS cluster that the file describes, if AWS could be asked about it.
    pub fn cluster(&self) -> Option<(&str, &str)> {
        let word = |path| input::get(&self.root, path)?.as_str().filter(|it| is_word(it, "-_"));
        word("metadata.name").zip(word("metadata.region")).filter(|_| self.tool == Tool::Eksctl)
    }

    /// Every subnet id that the file may be giving.
    pub fn subnet_ids(&self) -> BTreeSet<String> {
        let mut texts = Vec::new();
        collect_texts(&self.root, &mut texts);
        texts.into_iter().filter(|it| it.starts_with("subnet-") && is_word(it, "-")).map(str::to_owned).collect()
    }

    /// What the file was, and what it becomes.
    pub(super) fn into_draft(self, running: Option<&Running>) -> (&'static str, Draft) {
        let (origin, mut draft) = match self.tool {
            Tool::Eksctl => ("an eksctl ClusterConfig", eksctl::convert(Input::new(self.root), running)),
            Tool::KubeAws => ("a kube-aws file", kube_aws::convert(Input::new(self.root))),
        };
        if let Some(variable) = self.variable {
            draft.check(format!(
                "the source is a template with variables, such as {variable}; fill them in, as with envsubst, and \
                 import the result"
            ));
        }
        (origin, draft)
    }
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

/// Keys and values, apart from what is passed on verbatim.
fn collect_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(map) => {
            for (key, inner) in map.iter().filter(|(key, _)| !VERBATIM.iter().any(|it| it.eq_ignore_ascii_case(key))) {
                texts.push(key);
                collect_texts(inner, texts);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// `${NAME}` anywhere in the text, or `$NAME` as all of it.
fn variable(text: &str) -> Option<&str> {
    let bare = text.strip_prefix('$').is_some_and(|name| is_word(name, "_") && name.starts_with(char::is_alphabetic));
    let braced = || text.get(text.find("${")?..)?.split_inclusive('}').next().filter(|it| it.ends_with('}'));
    if bare { Some(text) } else { braced() }
}

fn is_word(text: &str, others: &str) -> bool {
    (1..=100).contains(&text.len()) && text.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
}
