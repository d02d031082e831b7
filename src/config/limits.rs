//! Bounds on a file, far above real use, that keep a mistaken or hostile one from exhausting the machine.

use serde_json::Value;

use super::tree::{Kind, Node};
use crate::diagnostic::Diagnostic;

/// Of a file and its bases together.
pub const FILE_BYTES: usize = 16 << 20;
/// In one chain of `extends`.
pub const BASES: usize = 16;
/// The paths in one `drop`.
pub const DROPS: usize = 1_000;
pub const DEPTH: usize = 64;
pub const KEYS_IN_A_MAP: usize = 2_000;
pub const KEY_BYTES: usize = 1_024;
/// Of a value that is read as text. Four times what EC2 takes as user data, so that its own limit is the one met.
pub const TEXT_BYTES: usize = 64 << 10;
pub const POOLS: usize = 5_000;
pub const SUBNETS: usize = 1_000;
pub const DISCOVER_ENTRIES: usize = 1_000;
/// How many errors one check lists before it stops.
pub const ERRORS: usize = 500;
/// It also stops once it has met errors this often, as it does those that every pool inherits.
pub const ERRORS_MET: usize = 4 * POOLS;
/// How many warnings and notices one check lists. They never stop it.
pub const WARNINGS: usize = 4 * POOLS;
const EXPANDED_VALUES: usize = 3_000_000;
const EXPANDED_BYTES: usize = 128 << 20;

/// What a part of a file amounts to with every alias written out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    values: usize,
    bytes: usize,
}

impl Weight {
    pub fn of_text(text: &str) -> Self {
        Self { values: 1, bytes: text.len() }
    }

    pub fn of(node: &Node) -> Self {
        let own = Self::of_text(if let Kind::Scalar { text, .. } = &node.kind { text } else { "" });
        let entries = node.entries().iter().map(|entry| Self::of_text(&entry.key).plus(Self::of(&entry.value)));
        node.items().iter().map(Self::of).chain(entries).fold(own, Self::plus)
    }

    pub fn of_json(value: &Value) -> Self {
        let own = Self::of_text(value.as_str().unwrap_or_default());
        let members = value.as_object().into_iter().flatten();
        let members = members.map(|(key, value)| Self::of_text(key).plus(Self::of_json(value)));
        value.as_array().into_iter().flatten().map(Self::of_json).chain(members).fold(own, Self::plus)
    }

    pub fn plus(self, other: Self) -> Self {
        Self { values: self.values.saturating_add(other.values), bytes: self.bytes.saturating_add(other.bytes) }
    }

    pub fn times(self, count: usize) -> Self {
        Self { values: self.values.saturating_mul(count), bytes: self.bytes.saturating_mul(count) }
    }

    pub fn check(self) -> Result<(), Diagnostic> {
        let limit = if self.values > EXPANDED_VALUES {
            format!("{EXPANDED_VALUES} keys and values")
        } else if self.bytes > EXPANDED_BYTES {
            format!("{} MiB of text", EXPANDED_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(format!("with aliases and defaults written out, the file is over the limit of {limit}"))
            .hint("look for aliases of aliases, or split the pools over several files, each with its own `owner`"))
    }
}
