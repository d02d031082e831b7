//! The traits behind which every effect sits.

mod cloud;
#[cfg(test)]
pub mod contract;
mod error;
mod progress;

pub use cloud::{CloudRead, CloudWrite, Select};
pub use error::{Error, ErrorKind, Result};
pub use progress::{Event, Progress};
