//! The effects of a run, in order, through the ports.

pub mod resolve;
