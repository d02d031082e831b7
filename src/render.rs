//! Values to strings. Terminal output always carries ANSI styles; the UI strips them where unwanted.

mod capacity;
pub mod comment;
pub mod escape;
mod fields;
pub mod live;
pub mod markdown;
pub mod phrases;
pub mod pins;
pub mod rehearsal;
pub mod snippet;
pub mod status;
mod table;
pub mod text;

use crate::model::plan::Plan;

/// The question that a plan is shown in answer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// What would `apply` do?
    Plan,
    /// What differs, and who is behind it?
    Drift,
}

impl View {
    pub fn totals(self, plan: &Plan) -> String {
        match self {
            Self::Plan => phrases::totals(plan),
            Self::Drift => phrases::drift_totals(plan),
        }
    }
}

/// `value` as indented JSON.
pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default()
}
