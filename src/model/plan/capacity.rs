//! How much a pool can hold, before and after a plan.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A pool that the plan changes. The zones of a `perZone` pool are added up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolCapacity {
    /// Its name in the file.
    pub pool: String,
    /// With the group that it replaces. Null for a new pool.
    pub before: Option<Capacity>,
    /// Null for a pool that is deleted.
    pub after: Option<Capacity>,
}

/// From the minimum size in the smallest instance type to the maximum size in the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// This and the others are null where they are not known.
    pub nodes: Option<Span>,
    pub vcpus: Option<Span>,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Option<Span>,
}

/// The least and the most, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    pub min: u64,
    /// Null where `instanceRequirements` set no limit.
    pub max: Option<u64>,
}

impl Span {
    pub fn of(min: impl Into<u64>, max: impl Into<u64>) -> Self {
        Self { min: min.into(), max: Some(max.into()) }
    }

    /// The narrowest span that holds both.
    pub fn or(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.zip(other.max).map(|(a, b)| a.max(b)) }
    }

    pub fn plus(self, other: Self) -> Self {
        let max = self.max.zip(other.max).map(|(a, b)| a.saturating_add(b));
        Self { min: self.min.saturating_add(other.min), max }
    }

    pub fn times(self, other: Self) -> Self {
        let max = self.max.zip(other.max).map(|(a, b)| a.saturating_mul(b));
        Self { min: self.min.saturating_mul(other.min), max }
    }
}

impl Capacity {
    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Option<Span>, b: Option<Span>| Some(a?.plus(b?));
        Self {
            nodes: sum(self.nodes, other.nodes),
            vcpus: sum(self.vcpus, other.vcpus),
            memory_mib: sum(self.memory_mib, other.memory_mib),
        }
    }
}
