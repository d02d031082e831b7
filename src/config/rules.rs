//! Rules of meaning: what has the right shape, but AWS or a kubelet would refuse or silently ignore.

mod report;

pub use self::report::{Report, Section};
use super::Config;
use crate::diagnostic::Diagnostic;

/// Every problem that shows without any look-up or rendering.
pub fn check(config: &Config) -> Vec<Diagnostic> {
    Report::new(config).finish()
}
