//! The effects of a run, in order, through the ports.

pub mod apply;
pub mod observe;
pub mod resolve;
pub mod survey;
