//! The traits behind which every effect sits.

mod cloud;
#[cfg(test)]
pub mod contract;
mod error;

pub use cloud::{CloudRead, CloudWrite, Select};
pub use error::{Error, ErrorKind, Result};
