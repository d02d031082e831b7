//! How many pods each kind of controller wants, and how many it can spare.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{Job, JobSpec, JobStatus, PodFailurePolicyRule};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt as _;
use kube::api::ObjectMeta;

use crate::k8s::quantity::{count, percentage};
use crate::k8s::selector;
use crate::model::labels::Selector;
use crate::model::workload::{DEPLOYMENT, TEMPLATE_HASH, WorkloadSpec};

/// The spare failures of a Job that no eviction can fail. It is below `u32::MAX`, so that sums do not overflow.
pub const UNLIMITED: u32 = u32::MAX / 2;

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
const DEFAULT_ROLLING_PERCENTAGE: u32 = 25;

/// A controller, as far as it is read.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    /// It matches at least the workload's pods.
    pub selector: Selector,
    /// For a Job, `spare_failures` does not yet allow for failures that its status has not counted.
    pub spec: WorkloadSpec,
    /// How many pods a Job's status takes to be running or terminating.
    pub unfinished: u32,
}

pub fn deployment(deployment: Deployment) -> Owner {
    let spec = deployment.spec.unwrap_or_default();
    let mut owner = replicated(&deployment.metadata, spec.replicas, selector::of_labels(spec.selector));
    // A surged pod lacks the template hash label, and must still match.
    owner.selector.0.retain(|(key, _)| key != TEMPLATE_HASH);
    let (replicas, strategy) = (owner.spec.replicas, spec.strategy.unwrap_or_default());
    if replicas > 0 && strategy.type_.as_deref() != Some("Recreate") {
        let rolling = strategy.rolling_update.unwrap_or_default();
        let surge = scaled(rolling.max_surge, replicas, u64::div_ceil);
        let unavailable = scaled(rolling.max_unavailable, replicas, |hundredths, by| hundredths / by);
        owner.spec.max_surge = surge;
        // If both round to zero the Deployment could never roll, so one pod may be unavailable.
        owner.spec.max_unavailable = if surge == 0 && unavailable == 0 { 1 } else { unavailable.min(replicas) };
    }
    owner
}

fn scaled(value: Option<IntOrString>, replicas: u32, divide: fn(u64, u64) -> u64) -> u32 {
    let percent = match value {
        Some(IntOrString::Int(pods)) => return count(pods),
        Some(IntOrString::String(text)) => percentage(&text).unwrap_or_default(),
        None => DEFAULT_ROLLING_PERCENTAGE,
    };
    u32::try_from(divide(u64::from(percent) * u64::from(replicas), 100)).unwrap_or(u32::MAX)
}

pub fn stateful_set(set: StatefulSet) -> Owner {
    let spec = set.spec.unwrap_or_default();
    let mut owner = replicated(&set.metadata, spec.replicas, selector::of_labels(spec.selector));
    owner.spec.ordered = spec.pod_management_policy.as_deref() != Some("Parallel");
    owner
}

pub fn replica_set(set: ReplicaSet) -> Owner {
    let spec = set.spec.unwrap_or_default();
    replicated(&set.metadata, spec.replicas, selector::of_labels(spec.selector))
}

/// The Deployment name that a ReplicaSet's own name suggests, and its replicas. `None` if a Deployment really owns it.
pub fn lookalike(set: ReplicaSet) -> Option<(String, u32)> {
    let mut controllers = set.owner_references().iter().filter(|owner| owner.controller == Some(true));
    if controllers.any(|owner| owner.kind == DEPLOYMENT && owner.api_version.starts_with("apps/")) {
        return None;
    }
    let hash = set.spec.as_ref()?.template.as_ref()?.metadata.as_ref()?.labels.as_ref()?.get(TEMPLATE_HASH)?;
    let name = set.name_any().strip_suffix(hash.as_str())?.strip_suffix('-')?.to_owned();
    Some((name, replica_set(set).spec.replicas))
}

fn replicated(meta: &ObjectMeta, replicas: Option<i32>, selector: Selector) -> Owner {
    let replicas = if meta.deletion_timestamp.is_some() { 0 } else { count(replicas.unwrap_or(1)) };
    Owner { selector, spec: WorkloadSpec { replicas, ..WorkloadSpec::default() }, unfinished: 0 }
}

pub fn job(job: Job) -> Owner {
    let (spec, status) = (job.spec.unwrap_or_default(), job.status.unwrap_or_default());
    let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
    let over = job.metadata.deletion_timestamp.is_some()
        || status.conditions.iter().flatten().any(|it| it.status == "True" && ends.contains(&it.type_.as_str()));
    let (replicas, spare_failures) =
        if over { (0, UNLIMITED) } else { (wanted_pods(&spec, &status), spare_failures(&spec, &status)) };
    Owner {
        selector: spec.selector.map(selector::of_labels).unwrap_or_default(),
        spec: WorkloadSpec { replicas, spare_failures, ..WorkloadSpec::default() },
        unfinished: count(status.active.unwrap_or_default().saturating_add(status.terminating.unwrap_or_default())),
    }
}

fn wanted_pods(spec: &JobSpec, status: &JobStatus) -> u32 {
    let uncounted = status.uncounted_terminated_pods.as_ref().and_then(|pods| pods.succeeded.as_ref());
    let (succeeded, parallelism) = (total(status.succeeded, uncounted), count(spec.parallelism.unwrap_or(1)));
    match spec.completions {
        _ if spec.suspend == Some(true) => 0,
        Some(completions) => parallelism.min(count(completions).saturating_sub(succeeded)),
        // A work queue starts no pod once one has succeeded.
        None if succeeded > 0 => count(status.active.unwrap_or_default()),
        None => parallelism,
    }
}

/// The first rule that matches a failed pod decides. An evicted one can exit with any code, so any rule might.
fn spare_failures(spec: &JobSpec, status: &JobStatus) -> u32 {
    let mut may_count = false;
    for rule in spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules) {
        match (rule.action.as_str(), matches_every_eviction(rule)) {
            ("Ignore", true) if !may_count => return UNLIMITED,
            ("Ignore" | "Count", true) => break,
            ("Ignore", false) => {}
            ("Count", false) => may_count = true,
            _ => return 0,
        }
    }
    // The status does not tell how near each index is to its own limit.
    if spec.backoff_limit_per_index.is_some() {
        return 0;
    }
    let uncounted = status.uncounted_terminated_pods.as_ref().and_then(|pods| pods.failed.as_ref());
    count(spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)).saturating_sub(total(status.failed, uncounted))
}

fn matches_every_eviction(rule: &PodFailurePolicyRule) -> bool {
    let mut patterns = rule.on_pod_conditions.iter().flatten();
    patterns.any(|it| it.type_ == "DisruptionTarget" && ["", "True"].contains(&it.status.as_str()))
}

fn total(counted: Option<i32>, uncounted: Option<&Vec<String>>) -> u32 {
    count(counted.unwrap_or_default()).saturating_add(count(uncounted.map_or(0, Vec::len)))
}
