//! The values that every other module speaks in.

pub mod cluster;
pub mod desired;
pub mod digest;
pub mod discovery;
pub mod facts;
pub mod fingerprint;
pub mod iam;
pub mod ids;
pub mod image;
pub mod job;
pub mod live;
pub mod marks;
pub mod milestone;
pub mod outcome;
pub mod plan;
pub mod policy;
pub mod rehearsal;
pub mod spec;
pub mod stale;
pub mod status;
pub mod window;
pub mod words;
pub mod work;
pub mod write;
