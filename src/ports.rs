//! The traits behind which every effect sits.

mod clock;
mod cloud;
mod cluster;
#[cfg(test)]
pub mod contract;
mod error;
mod groups;
mod identity;
mod lookups;
mod progress;

pub use clock::Clock;
pub use cloud::{Cloud, CloudRead, CloudWrite};
pub use cluster::{Cluster, ClusterRead, ClusterWrite, Tokens};
pub use error::{Error, ErrorKind, GOOGLE_SIGN_IN, Result};
pub use groups::{AutoScaling, Groups, Select};
pub use identity::{Eks, Iam};
pub use lookups::Lookups;
pub use progress::{Event, Progress, Silent};
