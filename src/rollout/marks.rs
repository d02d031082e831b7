//! What a rollout sets on a node. The annotations are a stored format.
//!
//! Others may also cordon, annotate or label a node. Each patch records what we set, so that we only undo our own.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cluster::{Node, NodePatch};
use crate::model::ids::{GroupName, InstanceId};
use crate::model::image::OPERATOR_LABEL;
use crate::model::labels::{Taint, is_startup_key};
use crate::model::workload::WorkloadId;

/// The group's name, on every marked node, so that the node can be traced after its instance has gone.
const GROUP: &str = "poolwright/group";
const STAGE: &str = "poolwright/stage";
const REQUESTED: &str = "poolwright/requested";
/// The desired capacity that the group has to be left with if the node returns to service.
const DESIRED: &str = "poolwright/desired";
/// The instance that is terminated with a decrement to make up for the node's return.
const SURPLUS: &str = "poolwright/surplus";
/// A [`Baseline`], as JSON by `namespace/kind/name`.
const WORKLOADS: &str = "poolwright/workloads";
/// Records a drain that harmed a workload: the job's revision, a space, and the reason.
const FAILED: &str = "poolwright/failed";
/// What release 0.1.0 wrote in place of [`WORKLOADS`]: each controller's Pending pods before the drain, by its uid.
const BACKLOG: &str = "poolwright/backlog";
/// Replaces the pause tag for a group that we do not own: the group's name, a space, and the tag's value.
const PAUSED: &str = "poolwright/paused";
/// A [`Consent`], a space, and the key of the version that it is about.
const APPROVAL: &str = "poolwright/approval";
/// Which of scale-down-disabled (stored as `shield`), the cordon and the load balancer exclusion we set.
const SET: &str = "poolwright/set";

/// Only `PreferNoSchedule`, because cluster-autoscaler copies taints into its model of a new node.
const OUTDATED_TAINT: &str = "poolwright/outdated";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_DELETING: &str = "ToBeDeletedByClusterAutoscaler";
const STARTUP_TAINTS: [&str; 3] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
];

/// How many Ready pods each workload had before a drain.
pub type Baseline = BTreeMap<WorkloadId, u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure<'a> {
    pub revision: &'a str,
    pub why: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Surging,
    Draining,
    Returning,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Surging => "surging",
            Self::Draining => "draining",
            Self::Returning => "returning",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// On a canary that has soaked, and on the nodes that are kept for it.
    Awaited,
    /// On the outdated nodes of a group that we do not own.
    Given,
}

impl Consent {
    fn about(self, version: &str) -> String {
        format!("{} {version}", self.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Awaited => "waiting",
            Self::Given => "approved",
        }
    }
}

/// The marks that a node should have. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Marks<'a> {
    pub stage: Option<Stage>,
    /// Somebody asked for it to be replaced.
    pub requested: bool,
    /// Keeps cluster-autoscaler from removing the node.
    pub scale_down_disabled: bool,
    pub avoid: bool,
    pub cordon: bool,
    /// Excludes the node from load balancers.
    pub exclude: bool,
    pub desired: Option<u32>,
    pub surplus: Option<InstanceId>,
    pub baseline: Baseline,
    pub failure: Option<Failure<'a>>,
    pub consent: Option<(Consent, &'a str)>,
}

pub fn consent(node: &Node) -> Option<(Consent, &str)> {
    let (name, version) = node.annotations.get(APPROVAL)?.split_once(' ')?;
    Some(([Consent::Awaited, Consent::Given].into_iter().find(|known| known.name() == name)?, version))
}

pub fn set_consent(group: &GroupName, consent: Consent, version: &str) -> NodePatch {
    let annotations = [(GROUP, group.to_string()), (APPROVAL, consent.about(version))];
    NodePatch { annotations: annotations.map(|(key, it)| (key.to_owned(), Some(it))).into(), ..NodePatch::default() }
}

pub fn stage(node: &Node) -> Option<Stage> {
    let stage = node.annotations.get(STAGE)?;
    [Stage::Surging, Stage::Draining, Stage::Returning].into_iter().find(|known| known.name() == stage)
}

pub fn requested(node: &Node) -> bool {
    node.annotations.contains_key(REQUESTED)
}

/// The group whose rollout has marked `node`.
pub fn group(node: &Node) -> Option<&str> {
    node.annotations.get(GROUP).map(String::as_str)
}

/// The value of `group`'s pause, if `node` records one.
pub fn pause<'n>(node: &'n Node, group: &GroupName) -> Option<&'n str> {
    node.annotations.get(PAUSED)?.strip_prefix(group.as_str())?.strip_prefix(' ')
}

/// The patch that pauses `group` with `value`, or resumes it for `None`.
pub fn set_pause(group: &GroupName, value: Option<&str>) -> NodePatch {
    let annotations = [(PAUSED.to_owned(), value.map(|value| format!("{group} {value}")))].into();
    NodePatch { annotations, ..NodePatch::default() }
}

/// Whether a plan has to look at `node`.
pub fn has_any(node: &Node) -> bool {
    node.annotations.contains_key(GROUP) || node.annotations.contains_key(PAUSED)
}

/// Whether a run has left `node` out of service, or one of its workloads short.
pub fn is_unsettled(node: &Node) -> bool {
    has_passing_marks(node) || [WORKLOADS, BACKLOG].iter().any(|key| node.annotations.contains_key(*key))
}

pub fn scale_down_disabled(node: &Node) -> bool {
    node.annotations.get(SCALE_DOWN_DISABLED).is_some_and(|value| value == "true")
}

/// Whether a controller lifts `taint` once it has set the node up, which can be some time after the node is Ready.
pub fn is_startup_taint(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    STARTUP_TAINTS.contains(&key) || is_startup_key(key)
}

pub fn autoscaler_is_deleting(node: &Node) -> bool {
    node.has_taint(AUTOSCALER_DELETING)
}

/// Bottlerocket's update operator cordons a node before it drains it, and uncordons it once it has rebooted.
///
/// The operator does not record its cordons, so on a node that it manages, any cordon but ours counts as an update.
pub fn operator_is_updating(node: &Node) -> bool {
    node.labels.contains_key(OPERATOR_LABEL.0) && cordoned_by_others(node) && stage(node).is_none()
}

fn is_ours(node: &Node, name: &str) -> bool {
    node.annotations.get(SET).is_some_and(|set| set.split(',').any(|it| it == name))
}

/// Whether `node` has a temporary mark, which a finished job would have removed.
pub fn has_passing_marks(node: &Node) -> bool {
    node.annotations.contains_key(SET) || node.annotations.contains_key(STAGE) || node.has_taint(OUTDATED_TAINT)
}

pub fn cordoned_by_others(node: &Node) -> bool {
    node.unschedulable && !is_ours(node, "cordon")
}

pub fn excluded(node: &Node) -> bool {
    node.labels.contains_key(EXCLUDE_FROM_BALANCERS)
}

pub fn desired(node: &Node) -> Option<u32> {
    node.annotations.get(DESIRED)?.parse().ok()
}

pub fn surplus(node: &Node) -> Option<InstanceId> {
    node.annotations.get(SURPLUS).map(|id| id.as_str().into())
}

pub fn failure(node: &Node) -> Option<Failure<'_>> {
    let (revision, why) = node.annotations.get(FAILED)?.split_once(' ')?;
    Some(Failure { revision, why })
}

pub fn baseline(node: &Node) -> Baseline {
    let stored: Option<BTreeMap<String, u32>> =
        node.annotations.get(WORKLOADS).and_then(|text| serde_json::from_str(text).ok());
    let entry = |(key, count): (String, u32)| {
        let (namespace, rest) = key.split_once('/')?;
        let (kind, name) = rest.split_once('/')?;
        Some((WorkloadId { namespace: namespace.into(), kind: kind.into(), name: name.into() }, count))
    };
    stored.into_iter().flatten().filter_map(entry).collect()
}

fn baseline_text(baseline: &Baseline) -> Option<String> {
    let entries = baseline.iter().map(|(id, count)| (format!("{}/{}/{}", id.namespace, id.kind, id.name), count));
    serde_json::to_string(&entries.collect::<BTreeMap<_, _>>()).ok().filter(|_| !baseline.is_empty())
}

pub(super) fn backlog(node: &Node) -> Option<BTreeMap<String, u32>> {
    serde_json::from_str(node.annotations.get(BACKLOG)?).ok()
}

/// The patch that clears a recorded failure, so that the drain can be retried.
pub fn forget_failure(node: &Node) -> Option<NodePatch> {
    let annotations = [FAILED, WORKLOADS].map(|key| (key.to_owned(), None)).into();
    failure(node).map(|_| NodePatch { annotations, ..NodePatch::default() })
}

/// The patch that removes our cordon and load balancer exclusion, but keeps the marks that the next run resumes from.
pub fn reopen(node: &Node) -> Option<NodePatch> {
    let mut patch = NodePatch { unschedulable: is_ours(node, "cordon").then_some(false), ..NodePatch::default() };
    patch.labels.extend(is_ours(node, "exclusion").then(|| (EXCLUDE_FROM_BALANCERS.to_owned(), None)));
    let changes = patch != NodePatch::default();
    patch.annotations.insert(SET.to_owned(), is_ours(node, "shield").then(|| "shield".to_owned()));
    changes.then_some(patch)
}

/// The patch after which a kept node takes only the pods that have no other place.
pub fn keep_open(node: &Node) -> Option<NodePatch> {
    let mut patch = reopen(node).unwrap_or_default();
    patch.taints.extend((!node.has_taint(OUTDATED_TAINT)).then(|| (OUTDATED_TAINT.to_owned(), Some(outdated_taint()))));
    (patch != NodePatch::default()).then_some(patch)
}

fn outdated_taint() -> Taint {
    Taint { key: OUTDATED_TAINT.to_owned(), value: "true".to_owned(), effect: "PreferNoSchedule".to_owned() }
}

impl Marks<'_> {
    /// The patch that gives `node` exactly these marks, or `None` if it has them already.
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
        if let Some(on) = turn("shield", self.scale_down_disabled, scale_down_disabled(node)) {
            patch.annotations.insert(SCALE_DOWN_DISABLED.to_owned(), flag(on));
        }
        patch.unschedulable = turn("cordon", self.cordon, node.unschedulable);
        if let Some(on) = turn("exclusion", self.exclude, excluded(node)) {
            patch.labels.insert(EXCLUDE_FROM_BALANCERS.to_owned(), flag(on));
        }
        if self.avoid != node.has_taint(OUTDATED_TAINT) {
            patch.taints.insert(OUTDATED_TAINT.to_owned(), self.avoid.then(outdated_taint));
        }
        let records = self.failure.is_some() || self.consent.is_some() || !self.baseline.is_empty();
        let marked = self.stage.is_some() || self.requested || self.avoid || records || !ours.is_empty();
        let annotations = [
            (GROUP, marked.then(|| group.to_string())),
            (STAGE, self.stage.map(|stage| stage.name().to_owned())),
            (REQUESTED, flag(self.requested)),
            (DESIRED, self.desired.map(|desired| desired.to_string())),
            (SURPLUS, self.surplus.as_ref().map(InstanceId::to_string)),
            (WORKLOADS, baseline_text(&self.baseline)),
            (FAILED, self.failure.map(|it| format!("{} {}", it.revision, it.why))),
            (APPROVAL, self.consent.map(|(consent, version)| consent.about(version))),
            (BACKLOG, None),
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

    fn draining() -> Marks<'static> {
        let web = WorkloadId { namespace: "shop".into(), kind: "Deployment".into(), name: "web".into() };
        Marks {
            stage: Some(Stage::Draining),
            requested: true,
            scale_down_disabled: true,
            avoid: true,
            cordon: true,
            exclude: true,
            desired: Some(3),
            surplus: Some("i-1".into()),
            baseline: [(web, 4)].into(),
            failure: Some(Failure { revision: "0a1b", why: "gave up waiting" }),
            consent: Some((Consent::Awaited, "2c3d")),
        }
    }

    fn mark(node: &Node, marks: &Marks) -> Node {
        node.patched(&marks.patch(node, &"prod-general".into()).unwrap_or_default())
    }

    #[test]
    fn lifting_our_marks_leaves_the_node_as_it_was() {
        let marked = mark(&Node::default(), &draining());
        assert!(
            marked.unschedulable && scale_down_disabled(&marked) && marked.labels.contains_key(EXCLUDE_FROM_BALANCERS)
        );
        assert_eq!(draining().patch(&marked, &"prod-general".into()), None);
        assert_eq!(mark(&marked, &Marks::default()), Node::default());
    }

    #[test]
    fn a_cordon_and_a_scale_down_annotation_that_somebody_else_set_stay() {
        let annotations = [(SCALE_DOWN_DISABLED.to_owned(), "true".to_owned())].into();
        let theirs = Node { unschedulable: true, annotations, ..Node::default() };
        assert_eq!(mark(&mark(&theirs, &draining()), &Marks::default()), theirs);
    }

    #[test]
    fn a_node_uncordoned_by_hand_is_cordoned_again() {
        let uncordoned = Node { unschedulable: false, ..mark(&Node::default(), &draining()) };
        assert!(mark(&uncordoned, &draining()).unschedulable);
    }

    #[test]
    fn records_are_stored_as_documented_and_read_back() {
        let node = mark(&Node::default(), &draining());
        assert_eq!(node.annotations[WORKLOADS], r#"{"shop/Deployment/web":4}"#);
        assert_eq!(node.annotations[FAILED], "0a1b gave up waiting");
        assert_eq!((node.annotations[APPROVAL].as_str(), consent(&node)), ("waiting 2c3d", draining().consent));
        assert_eq!(
            (baseline(&node), failure(&node), desired(&node)),
            (draining().baseline, draining().failure, Some(3))
        );
    }

    #[test]
    fn a_reopened_node_takes_pods_and_traffic_and_is_still_ours() {
        let marked = mark(&Node::default(), &draining());
        let node = marked.patched(&reopen(&marked).unwrap());
        assert!(!node.unschedulable && !excluded(&node) && reopen(&node).is_none());
        assert_eq!((stage(&node), baseline(&node)), (Some(Stage::Draining), draining().baseline));
        assert_eq!(mark(&node, &Marks::default()), Node::default());
    }
}
