//! What a pool takes the place of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::desired::Predecessor;

/// The name of a pool, a group or a managed node group, tried in that order; or `nodeGroup`, for the last alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Replaces {
    Name(String),
    NodeGroup(NodeGroupRef),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeGroupRef {
    /// The name of an EKS managed node group of this cluster. It may be the pool's name too.
    #[schemars(regex(pattern = "^[0-9A-Za-z][0-9A-Za-z_-]{0,62}$"))]
    pub node_group: String,
}

impl Replaces {
    pub fn predecessor(&self) -> Predecessor {
        match self {
            Self::Name(name) => Predecessor::Named(name.clone()),
            Self::NodeGroup(it) => Predecessor::NodeGroup(it.node_group.clone()),
        }
    }
}
