//! The values that every other module speaks in.

pub mod desired;
pub mod digest;
pub mod facts;
pub mod fingerprint;
pub mod iam;
pub mod ids;
pub mod live;
pub mod marks;
pub mod outcome;
pub mod plan;
pub mod spec;
pub mod words;
pub mod work;
pub mod write;
