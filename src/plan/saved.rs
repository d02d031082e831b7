//! Whether a fresh plan stays within one that somebody reviewed.

use crate::diagnostic::Diagnostic;
use crate::model::plan::{Action, Change, FORMAT_VERSION, Field, Kind, Phase, Plan};

const PLAN_AGAIN: &str = "run `poolwright plan --save` again, and review the new plan";

/// Reads the plans in a file from `plan --save`, which has one for each cluster.
#[allow(clippy::result_large_err, reason = "it is returned once a run")]
pub fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Plan>, Diagnostic> {
    let unreadable = |why: String| Diagnostic::error(format!("{name} is not a saved plan: {why}")).hint(PLAN_AGAIN);
    let mut plans = Vec::new();
    for value in serde_json::Deserializer::from_slice(bytes).into_iter::<serde_json::Value>() {
        let value = value.map_err(|cause| unreadable(cause.to_string()))?;
        if let Some(version) = value.get("formatVersion").filter(|version| **version != FORMAT_VERSION) {
            return Err(Diagnostic::error(format!(
                "{name} has format version {version}, and this release reads {FORMAT_VERSION}"
            ))
            .hint("apply it with the release of poolwright that saved it"));
        }
        plans.push(serde_json::from_value(value).map_err(|cause| unreadable(cause.to_string()))?);
    }
    if plans.is_empty() { Err(unreadable("it is empty".to_owned())) } else { Ok(plans) }
}

/// Each way in which `fresh` goes beyond the saved plan for its cluster.
pub fn excesses(saved: &[Plan], fresh: &Plan) -> Vec<Diagnostic> {
    let same_place =
        |plan: &&Plan| (&plan.cluster, &plan.region, &plan.account) == (&fresh.cluster, &fresh.region, &fresh.account);
    let reviewed: Vec<&Change> = saved.iter().filter(same_place).flat_map(|plan| &plan.changes).collect();
    if !saved.iter().any(|plan| same_place(&plan)) {
        let Plan { cluster, region, account, .. } = fresh;
        let message = format!("the saved plan is not for cluster {cluster} in {region}, account {account}");
        return vec![Diagnostic::error(message).hint(PLAN_AGAIN)];
    }
    let beyond = fresh.changes.iter().filter_map(|change| {
        let what = excess(&reviewed, change)?;
        let message = format!("the saved plan is stale: pool {}, {}: {what}", change.pool, change.subject());
        Some(Diagnostic::error(message).hint(PLAN_AGAIN))
    });
    beyond.collect()
}

fn excess(reviewed: &[&Change], change: &Change) -> Option<String> {
    // Which nodes exist decides whether a move to a new version has nodes to replace, and a shrink's phase.
    let resource = |change: &Change| if change.kind == Kind::Nodes { Kind::AutoScalingGroup } else { change.kind };
    let in_pool = || reviewed.iter().filter(|saved| saved.pool == change.pool);
    let on_resource = || in_pool().filter(|saved| saved.name == change.name && resource(saved) == resource(change));
    let allowed = match change.action {
        Action::Delete => on_resource().any(|saved| saved.action == Action::Delete),
        // A run that was killed may have dropped a warm pool that it was to rebuild.
        Action::Create => on_resource().any(|saved| matches!(saved.action, Action::Create | Action::Replace)),
        Action::Update => on_resource().any(|saved| saved.action != Action::Delete),
        Action::Replace => in_pool().any(|saved| saved.phase == Phase::Rollout || saved.action == Action::Replace),
    };
    if !allowed {
        return Some("this change is not in it".to_owned());
    }
    // What a killed run left half made, or already put in a version, needs only to end up as reviewed.
    let covers = |saved: &Change, known: &Field, field: &Field| {
        let same_start = known.before == field.before || saved.action == Action::Create;
        known.path == field.path && known.after == field.after && same_start
    };
    let rebuilt = change.kind == Kind::WarmPool
        && change.action == Action::Create
        && on_resource().all(|saved| saved.action == Action::Replace);
    let related =
        || in_pool().filter(|saved| resource(saved) == resource(change) || saved.kind == Kind::LaunchTemplate);
    let unseen = change
        .fields
        .iter()
        .filter(|field| field.path != super::group::PROTECTION_FIELD)
        .find(|field| !related().any(|saved| saved.fields.iter().any(|known| covers(saved, known, field))));
    unseen.filter(|_| !rebuilt).map(|field| format!("its change to {} is not the one that was saved", field.path))
}
