//! Bounds on a file, far above real use, that keep a mistaken or hostile one from exhausting the machine.

use super::tree::{Kind, Node};
use crate::diagnostic::Diagnostic;

pub const FILE_BYTES: usize = 16 << 20;
pub const DEPTH: usize = 64;
pub const KEYS_IN_A_MAP: usize = 2_000;
pub const POOLS: usize = 5_000;
pub const SUBNETS: usize = 1_000;
/// Problems of form that one run lists.
pub const PROBLEMS: usize = 500;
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
