//! The places in a file that the reader treats specially.

/// The path of a pool, and so of `worker.defaults`, which reads like one.
pub const POOL: &str = "worker.nodePools[]";

/// Top-level keys with this prefix are the user's own, usually to hold anchors.
pub const EXTENSION: &str = "x-";

pub const POOLS_PATH: &str = "worker.nodePools";

pub const DEFAULTS_PATH: &str = "worker.defaults";

/// The top-level keys that say how a file is put together. The typed file has neither.
pub const EXTENDS: &str = "extends";
pub const DROP: &str = "drop";
