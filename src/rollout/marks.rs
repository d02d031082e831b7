//! What a rollout sets on a node. The annotations are a stored format.
//!
//! Whatever others may also set is recorded in the same patch, so that only our own is ever lifted.

use std::collections::BTreeSet;

use super::memory::Backlog;
use crate::model::cluster::{Node, NodePatch, Taint};
use crate::model::ids::GroupName;
use crate::model::image::OPERATOR_LABEL;

/// On every node that bears any mark, so that it can be traced after its instance has gone.
const GROUP: &str = "poolwright/group";
const STAGE: &str = "poolwright/stage";
const REQUESTED: &str = "poolwright/requested";
const BACKLOG: &str = "poolwright/backlog";
/// Which of the shield, the cordon and the exclusion are ours.
const SET: &str = "poolwright/set";

/// Soft, because cluster-autoscaler copies taints into its model of a new node.
const OUTDATED_TAINT: &str = "poolwright/outdated";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_DELETING: &str = "ToBeDeletedByClusterAutoscaler";
const STARTUP_TAINTS: [&str; 3] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Surging,
    Draining,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Surging => "surging",
            Self::Draining => "draining",
        }
    }
}

/// The marks that a node should have. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Marks<'a> {
    pub stage: Option<Stage>,
    /// Somebody asked for it to be replaced.
    pub requested: bool,
    /// From cluster-autoscaler's scale-down.
    pub shield: bool,
    pub avoid: bool,
    pub cordon: bool,
    pub backlog: Option<&'a Backlog>,
}

pub fn stage(node: &Node) -> Option<Stage> {
    let stage = node.annotations.get(STAGE)?;
    [Stage::Surging, Stage::Draining].into_iter().find(|known| known.name() == stage)
}

pub fn requested(node: &Node) -> bool {
    node.annotations.contains_key(REQUESTED)
}

/// The group whose rollout has marked `node`.
pub fn group(node: &Node) -> Option<&str> {
    node.annotations.get(GROUP).map(String::as_str)
}

pub fn shielded(node: &Node) -> bool {
    node.annotations.get(SCALE_DOWN_DISABLED).is_some_and(|value| value == "true")
}

/// Whether a controller lifts `taint` once it has set the node up, which can be some time after the node is Ready.
pub fn is_startup_taint(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    STARTUP_TAINTS.contains(&key)
        || key.ends_with("/agent-not-ready")
        || key.starts_with("startup-taint.cluster-autoscaler.kubernetes.io/")
}

pub fn autoscaler_is_deleting(node: &Node) -> bool {
    node.has_taint(AUTOSCALER_DELETING)
}

/// Bottlerocket's update operator cordons a node before it drains it, and uncordons it once it has rebooted.
///
/// It signs nothing on the node, so any cordon that is not ours counts on a node in its care.
pub fn operator_is_updating(node: &Node) -> bool {
    let ours = node.annotations.get(SET).is_some_and(|set| set.split(',').any(|name| name == "cordon"));
    node.labels.contains_key(OPERATOR_LABEL.0) && node.unschedulable && !ours && stage(node).is_none()
}

pub(super) fn backlog(node: &Node) -> Option<Backlog> {
    serde_json::from_str(node.annotations.get(BACKLOG)?).ok()
}

impl Marks<'_> {
    /// What makes `node` bear these marks and no other of ours; `None` if it does.
    pub fn patch(&self, node: &Node, group: &GroupName) -> Option<NodePatch> {
        let mut patch = NodePatch::default();
        let before: BTreeSet<&str> = node.annotations.get(SET).map(|set| set.split(',').collect()).unwrap_or_default();
        let mut ours = Vec::new();
        let mut turn = |name: &'static str, wanted: bool, is_on: bool| {
            let was_ours = before.contains(name);
            ours.extend((wanted && (was_ours || !is_on)).then_some(name));
            (wanted != is_on && (wanted || was_ours)).then_some(wanted)
        };
        let flag = |on: bool| on.then(|| "true".to_owned());
        if let Some(on) = turn("shield", self.shield, shielded(node)) {
            patch.annotations.insert(SCALE_DOWN_DISABLED.to_owned(), flag(on));
        }
        patch.unschedulable = turn("cordon", self.cordon, node.unschedulable);
        if let Some(on) =
            turn("exclusion", self.stage == Some(Stage::Draining), node.labels.contains_key(EXCLUDE_FROM_BALANCERS))
        {
            patch.labels.insert(EXCLUDE_FROM_BALANCERS.to_owned(), flag(on));
        }
        if self.avoid != node.has_taint(OUTDATED_TAINT) {
            let taint = Taint {
                key: OUTDATED_TAINT.to_owned(),
                value: "true".to_owned(),
                effect: "PreferNoSchedule".to_owned(),
            };
            patch.taints.insert(OUTDATED_TAINT.to_owned(), self.avoid.then_some(taint));
        }
        let marked = self.stage.is_some() || self.requested || self.avoid || !ours.is_empty();
        let annotations = [
            (GROUP, marked.then(|| group.to_string())),
            (STAGE, self.stage.map(|stage| stage.name().to_owned())),
            (REQUESTED, flag(self.requested)),
            (BACKLOG, self.backlog.and_then(|backlog| serde_json::to_string(backlog).ok())),
            (SET, (!ours.is_empty()).then(|| ours.join(","))),
        ];
        let changed = annotations.into_iter().filter(|(key, value)| node.annotations.get(*key) != value.as_ref());
        patch.annotations.extend(changed.map(|(key, value)| (key.to_owned(), value)));
        (patch != NodePatch::default()).then_some(patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRAINING: Marks =
        Marks { stage: Some(Stage::Draining), requested: true, shield: true, avoid: true, cordon: true, backlog: None };

    fn mark(node: &Node, marks: &Marks) -> Node {
        node.patched(&marks.patch(node, &"prod-general".into()).unwrap_or_default())
    }

    #[test]
    fn lifting_our_marks_leaves_the_node_as_it_was() {
        let marked = mark(&Node::default(), &DRAINING);
        assert!(marked.unschedulable && shielded(&marked) && marked.labels.contains_key(EXCLUDE_FROM_BALANCERS));
        assert_eq!(DRAINING.patch(&marked, &"prod-general".into()), None);
        assert_eq!(mark(&marked, &Marks::default()), Node::default());
    }

    #[test]
    fn a_cordon_and_a_shield_that_somebody_else_set_stay() {
        let annotations = [(SCALE_DOWN_DISABLED.to_owned(), "true".to_owned())].into();
        let theirs = Node { unschedulable: true, annotations, ..Node::default() };
        assert_eq!(mark(&mark(&theirs, &DRAINING), &Marks::default()), theirs);
    }

    #[test]
    fn a_node_uncordoned_by_hand_is_cordoned_again() {
        let uncordoned = Node { unschedulable: false, ..mark(&Node::default(), &DRAINING) };
        assert!(mark(&uncordoned, &DRAINING).unschedulable);
    }
}
