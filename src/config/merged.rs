//! A config as one document, for `poolwright config`.

use serde_json::{Map, Value};

use super::paths::{DEFAULTS_PATH, POOLS_PATH};
use super::tree::Node;
use super::{Config, HIDDEN, defaults};
use crate::model::digest;

/// The keys of a pool that hold boot text.
const BOOT_TEXT: [&str; 4] = ["preBootstrapCommands", "userData", "kubelet", "bottlerocket"];

pub struct Merged {
    /// It reads as the same config, unless something is hidden.
    pub document: Map<String, Value>,
    /// Whether a digest stands in for boot text. The reader refuses such a value.
    pub hides_boot_text: bool,
}

impl Config {
    /// What the files say, with the bases and `defaults` merged in. Built-in defaults stay unwritten.
    pub fn merged(&self, with_boot_text: bool) -> Merged {
        let mut tree = self.tree.clone();
        // This part also governs pools that have left the file.
        if let Some(rollout) = tree.take(DEFAULTS_PATH).and_then(|mut defaults| defaults.value.take("rollout")) {
            tree.set(&format!("{DEFAULTS_PATH}.rollout"), rollout.value);
        }
        if !self.manages_pools {
            tree.take("worker");
        }
        let mut hides_boot_text = false;
        if !with_boot_text && tree.get(POOLS_PATH).is_some() {
            defaults::edit_pools(&mut tree, |pool| hides_boot_text |= hide_boot_text(pool));
        }
        let document = if let Value::Object(document) = tree.to_json() { document } else { Map::new() };
        Merged { document, hides_boot_text }
    }
}

fn hide_boot_text(pool: &mut Node) -> bool {
    let mut has_hidden = false;
    for key in BOOT_TEXT {
        let Some((span, value)) = pool.get(key).map(|node| (node.span, node.to_json())) else { continue };
        if ![r#""""#, "[]", "{}"].contains(&value.to_string().as_str()) {
            pool.set(key, Node::plain(span, &format!("{HIDDEN}{})", digest::of_text(&value.to_string(), 16))));
            has_hidden = true;
        }
    }
    has_hidden
}
