//! From the bytes of a `cluster.yaml` to a checked config.

pub mod file {
    // Replace this block with `pub mod file;` when file.rs lands.
    #[derive(Clone, Debug)]
    pub struct File;
}
mod source;
mod tree;

use self::source::Text;
use self::tree::Node;
use crate::diagnostic::{Diagnostic, Location};

/// A typed file, with `defaults` merged into each pool and kube-aws spellings translated.
#[derive(Clone, Debug)]
pub struct Config {
    pub file: file::File,
    text: Text,
    tree: Node,
}

impl Config {
    /// Where the value at a path such as `worker.nodePools[2].autoScalingGroup.minSize` was written, in `defaults`
    /// or an anchor too; else the nearest parent that was.
    pub fn locate(&self, path: &str) -> Location {
        self.locate_steps(source::steps(path))
    }

    /// As [`Config::locate`], for an entry of a map whose keys may hold dots.
    pub fn locate_key(&self, path: &str, key: &str) -> Location {
        self.locate_steps(source::steps(path).chain([key]))
    }

    /// Whether the file gives a value at this path, itself or through `defaults`.
    pub fn is_written(&self, path: &str) -> bool {
        source::follow(&self.tree, source::steps(path)).node.is_some()
    }

    fn locate_steps<'a>(&self, steps: impl IntoIterator<Item = &'a str>) -> Location {
        match source::follow(&self.tree, steps).span {
            Some(span) => self.text.locate(span),
            None => source::whole_file(self.text.name()),
        }
    }
}

/// The outcome of [`load`]. A config that comes with errors is only good for finding more of them.
#[derive(Debug)]
pub struct Loaded {
    pub config: Option<Config>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Reads a file's bytes, and reports every problem that can be seen without rendering it.
pub fn load(name: &str, _bytes: &[u8]) -> Loaded {
    Loaded { config: None, diagnostics: vec![Diagnostic::error("cannot be read").at(source::whole_file(name))] }
}
