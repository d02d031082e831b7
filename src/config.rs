//! From the bytes of a `cluster.yaml` to a checked config.
//!
//! ```text
//! bytes ─ encoding ─ yaml ─▶ tree ─ extends ─ kube_aws ─ defaults ─ check ─▶ file::File ─ rules
//! ```

mod boot_lines;
mod check;
mod checks;
mod defaults;
mod encoding;
mod extends;
pub mod file;
pub mod foreign;
mod kube_aws;
pub mod labels;
pub mod limits;
pub mod lock;
mod merged;
pub mod paths;
mod policy;
mod problems;
mod publish;
pub mod rules;
mod scalar;
mod selector;
mod shape;
mod source;
mod suggest;
#[cfg(test)]
mod tests;
mod tree;
mod webhook_urls;
mod yaml;

use std::collections::HashSet;
use std::ops::RangeInclusive;

use self::check::{Checker, Loss};
use self::extends::Layers;
pub use self::extends::{Base, Chain, extended, is_partial};
pub use self::foreign::read_foreign;
pub use self::kube_aws::keys as kube_aws_keys;
pub use self::policy::check_policy;
use self::problems::Problems;
pub use self::publish::schema;
pub use self::selector::parse_selector;
use self::source::Text;
pub use self::suggest::closest;
use self::tree::{Node, Span};
pub use self::yaml::{is_printable, printable, to_yaml};
use crate::diagnostic::{Diagnostic, Location};

/// What `import` writes for a value that only the user knows. No key takes it.
pub const BLANK: &str = "<fill in>";

/// Starts what `poolwright config` writes in place of boot text. No key takes it.
const HIDDEN: &str = "(hidden, sha256:";

/// A typed file, over its bases, with `defaults` merged into each pool and kube-aws spellings translated.
#[derive(Clone, Debug)]
pub struct Config {
    pub file: file::File,
    /// `worker.defaults.rollout`, which also governs the drain of a pool that has left the file.
    pub default_rollout: file::Rollout,
    /// Empty until whoever read the file adds the lock beside it.
    pub lock: lock::Lock,
    /// False for a file without `worker`. It deletes nothing, since it may have been cut off before its pools.
    pub manages_pools: bool,
    text: Text,
    tree: Node,
}

impl Config {
    /// Where the value at a path such as `worker.nodePools[2].autoScalingGroup.minSize` was written, in `defaults`,
    /// a base or an anchor too; else the nearest parent that was.
    pub fn locate(&self, path: &str) -> Location {
        self.text.locate_steps(&self.tree, source::steps(path))
    }

    /// Whether the file gives a value at this path, itself or through `defaults`.
    pub fn is_written(&self, path: &str) -> bool {
        source::follow(&self.tree, source::steps(path)).node.is_some()
    }
}

/// The outcome of [`load`]. A config that comes with errors is only good for finding more of them.
#[derive(Debug)]
pub struct Loaded {
    pub config: Option<Config>,
    /// In the order of the file, each once.
    pub diagnostics: Vec<Diagnostic>,
    /// Where the reader found an error.
    flawed: HashSet<Location>,
    /// Each key whose value was dropped, with the lines on which its absence may be noticed in one file. In another
    /// file of the chain that is any line.
    lost: HashSet<(String, Lines)>,
}

/// A file's name, and a stretch of it.
type Lines = (String, RangeInclusive<usize>);

impl Loaded {
    /// Runs a further check, if there is a config, and keeps what is not just an echo of a bad value.
    pub fn check(&mut self, check: impl FnOnce(&Config) -> Vec<Diagnostic>) {
        let mut found = self.config.as_ref().map(check).unwrap_or_default();
        found.retain(|diagnostic| !self.is_echo(diagnostic));
        self.diagnostics.append(&mut found);
        self.diagnostics.iter_mut().for_each(webhook_urls::hide);
        let mut seen = HashSet::new();
        self.diagnostics.retain(|diagnostic| seen.insert((diagnostic.location.clone(), diagnostic.message.clone())));
        self.diagnostics.sort_by(|one, other| one.location.cmp(&other.location));
    }

    /// Gives the config its lock file, or takes on the problems of that file.
    pub fn add_lock(&mut self, lock: Result<lock::Lock, Vec<Diagnostic>>) {
        match (lock, &mut self.config) {
            (Ok(lock), Some(config)) => config.lock = lock,
            (Ok(_), None) => {}
            (Err(problems), _) => self.diagnostics.extend(problems),
        }
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// Whether a rule may only have fired because a bad value was dropped. If it holds all the same, the next run says so.
    fn is_echo(&self, diagnostic: &Diagnostic) -> bool {
        let Some(location) = diagnostic.location.as_deref() else { return false };
        let is_lost = |(key, (file, lines)): &(String, Lines)| {
            (*file != location.file || lines.contains(&location.line)) && diagnostic.depends_on.contains(key)
        };
        self.flawed.contains(location) || self.lost.iter().any(is_lost)
    }

    fn refused(fault: Diagnostic) -> Self {
        Self { config: None, diagnostics: vec![fault], flawed: HashSet::new(), lost: HashSet::new() }
    }
}

/// Reads a file's bytes, and reports every problem that can be seen without rendering it.
pub fn load(name: &str, bytes: &[u8]) -> Loaded {
    load_over(name, bytes, &Chain::default())
}

/// The same, for a file that may extend others.
pub fn load_over(name: &str, bytes: &[u8], chain: &Chain) -> Loaded {
    let mut loaded = read(name, bytes, chain).unwrap_or_else(Loaded::refused);
    loaded.check(rules::check);
    let Some(Ok(text)) = loaded.has_errors().then(|| encoding::decode(name, bytes)) else { return loaded };
    if let Some(fault) = extends::not_a_config(name, bytes, chain, &loaded.diagnostics) {
        return Loaded::refused(fault);
    }
    loaded.diagnostics.splice(..0, kube_aws::way_in(&text));
    loaded
}

fn read(name: &str, bytes: &[u8], chain: &Chain) -> Result<Loaded, Diagnostic> {
    let (text, layers) = Layers::read(name, bytes, chain)?;
    let mut problems = Problems::new(&text);
    let mut root = layers.merge(&mut problems)?;
    let manages_pools = fill_in_for_discovery(&mut root);
    kube_aws::translate(&mut root, &mut problems);
    let defaults = defaults::merge_into_pools(&mut root, &mut problems)?;
    let defaults_span = defaults.as_ref().map(|defaults| defaults.value.span);

    let mut skipped = kube_aws::Skipped::default();
    let mut checker = Checker::new(&mut problems, &mut skipped);
    let defaults = defaults.map(|defaults| checker.defaults(&defaults));
    let rollout = defaults.as_ref().and_then(|defaults| defaults.get("rollout"));
    let default_rollout = rollout.and_then(|it| serde_json::from_value(it.to_json()).ok()).unwrap_or_default();
    let (mut tree, losses) = checker.document(&root, &shape::FILE);
    kube_aws::report(&root, &skipped, &mut problems);
    let file =
        typed(&tree, &mut problems).map(|file| defaults::for_autoscaler(defaults::by_other_keys(file, &tree), &tree));
    // The typed file has no `defaults`, but a rule may point into them.
    if let Some(defaults) = defaults {
        tree.set(paths::DEFAULTS_PATH, defaults);
    }

    let diagnostics = problems.finish();
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    let flawed = errors.filter_map(|error| error.location.as_deref().cloned()).collect();
    let mut lost = HashSet::new();
    for Loss { key, pool } in losses {
        // A rule points into `defaults` when that is where the pool got the setting that it is about.
        lost.extend(defaults_span.map(|span| (key.clone(), lines(&text, Some(span)))));
        lost.insert((key, lines(&text, pool)));
    }
    Ok(Loaded {
        config: file.map(|file| Config {
            file,
            default_rollout,
            manages_pools,
            lock: lock::Lock::default(),
            text,
            tree,
        }),
        diagnostics,
        flawed,
        lost,
    })
}

/// Supplies what a file with `discover` may leave out, and says whether it had `worker`.
fn fill_in_for_discovery(root: &mut Node) -> bool {
    let Some(span) = root.get("discover").filter(|list| !list.items().is_empty()).map(|list| list.span) else {
        return true;
    };
    if root.entry("region").is_none() {
        root.set("region", Node::plain(span, file::NO_REGION));
    }
    let has_worker = root.entry("worker").is_some();
    if !has_worker {
        root.set(paths::POOLS_PATH, Node::list(span, Vec::new()));
    }
    has_worker
}

/// After the shape check this fails only for a type that checks more than its schema says.
fn typed<T: serde::de::DeserializeOwned>(tree: &Node, problems: &mut Problems) -> Option<T> {
    if tree.is_rejected() || problems.is_full() {
        return None;
    }
    serde_path_to_error::deserialize(tree.to_json())
        .inspect_err(|fault| {
            let span = source::follow(tree, source::steps(&fault.path().to_string())).span.unwrap_or(tree.span);
            if !problems.has_error_at(span) {
                problems.add(span, Diagnostic::error(format!("`{}`: {}", fault.path(), fault.inner())));
            }
        })
        .ok()
}

fn lines(text: &Text, span: Option<Span>) -> Lines {
    let Some(span) = span else { return (text.name().to_owned(), 0..=usize::MAX) };
    let [first, last] = [span.start, span.end].map(|start| text.locate(Span { start, end: start }));
    (first.file, first.line..=last.line)
}
