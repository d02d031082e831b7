//! A Node object that has outlived its kubelet.

use super::ids::{GroupName, InstanceId, NodeName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaleNode {
    pub name: NodeName,
    pub instance: InstanceId,
    /// The group that launched the instance.
    pub group: GroupName,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Warm,
    Terminated,
}
