//! The traits behind which every effect sits.

mod checks;
mod clock;
mod cloud;
mod cluster;
mod error;
mod groups;
mod identity;
mod lookups;
mod progress;

pub use self::checks::{Alarms, AwsIdentity, AwsKeys, Checks, KubeAccess, Unasked};
pub use self::clock::Clock;
pub use self::cloud::{Cloud, CloudRead, CloudWrite};
pub use self::cluster::{Cluster, ClusterRead, ClusterWrite, Tokens};
pub use self::error::{Error, ErrorKind, GOOGLE_SIGN_IN, Result, if_allowed};
pub use self::groups::{AutoScaling, Groups, Select};
pub use self::identity::{Eks, Iam};
pub use self::lookups::{Launching, Lookups};
pub use self::progress::{Event, Progress, Silent};
