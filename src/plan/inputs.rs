//! What a plan is made from.

use std::sync::Arc;

use jiff::Timestamp;

use super::options::Options;
use crate::model::cluster::Node;
use crate::model::cluster_autoscaler::DesiredAutoscaler;
use crate::model::desired::DesiredPool;
use crate::model::discovery::Rule;
use crate::model::facts::Facts;
use crate::model::history::Applied;
use crate::model::live::Live;
use crate::model::marks::Scope;
use crate::model::plan::Commit;
use crate::model::policy::{PoolOrder, RolloutPolicy};

/// Everything that a plan depends on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub scope: &'a Scope,
    pub pools: &'a [DesiredPool],
    /// `None` when the cluster-autoscaler add-on is off.
    pub addon: Option<&'a DesiredAutoscaler>,
    pub facts: &'a Facts,
    pub live: &'a Live,
    pub commit: Option<&'a Commit>,
    /// A digest of what the file says.
    pub file_digest: &'a str,
    pub options: &'a Options,
    pub now: Timestamp,
    pub order: PoolOrder,
    /// For draining a pool that has left the file.
    pub default_policy: &'a RolloutPolicy,
    /// Whether to delete resources that poolwright owns and `pools` does not declare.
    pub manages_pools: bool,
    pub rules: &'a [Rule],
    /// The cluster's nodes, where the plan depends on them and they could be read.
    pub nodes: Option<&'a [Arc<Node>]>,
    /// The nodes that poolwright has marked.
    pub marked_nodes: &'a [&'a Node],
    /// The commits that are recorded on our groups.
    pub applied: &'a [Applied],
}
