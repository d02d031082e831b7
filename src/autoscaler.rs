//! cluster-autoscaler: the add-on, its IAM, and the check that tags, flags and role agree.

pub mod admit;
pub mod check;
pub mod desired;
pub mod gather;
pub mod node_template;
pub mod observe;
pub mod permissions;
pub mod plan;
