//! Values to strings. Terminal output always carries ANSI styles; the UI strips them where unwanted.

pub mod escape;
pub mod snippet;
