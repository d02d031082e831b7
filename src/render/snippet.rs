//! Diagnostics as annotated source.

use crate::diagnostic::Diagnostic;

pub fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().map(|diagnostic| super::escape::line(&diagnostic.message) + "\n").collect()
}
