//! Whether a fresh plan stays within one that somebody reviewed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Deserializer;

use crate::diagnostic::{Diagnostic, Location, abridged};
use crate::model::ids::PoolName;
use crate::model::plan::{Action, Change, FORMAT_VERSION, Field, Kind, Phase, Plan};

const PLAN_AGAIN: &str = "run `poolwright plan --save` again, and review the new plan";

/// Room for the plan that creates as many pools as a config may have.
const FILE_BYTES: usize = 128 << 20;

/// The field that every format version has. It is read first, since parsing another version gives misleading errors.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a plan")]
struct Header {
    format_version: u64,
}

/// Reads the plans in a file from `plan --save`, which has one for each cluster.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Plan>, Diagnostic> {
    let refuse = |why: String| Diagnostic::error(abridged(format!("the file {why}"))).at(Location::whole_file(name));
    let unreadable = |why: &dyn std::fmt::Display| refuse(format!("is not a saved plan: {why}")).hint(PLAN_AGAIN);
    if bytes.len() > FILE_BYTES {
        return Err(refuse(format!("is over the limit of {} MiB for a saved plan", FILE_BYTES >> 20))
            .hint("check that this is the right file, or save a plan for each config"));
    }
    for header in Deserializer::from_slice(bytes).into_iter::<Header>() {
        let version = header.map_err(|cause| unreadable(&cause))?.format_version;
        if version != u64::from(FORMAT_VERSION) {
            return Err(refuse(format!("has format version {version}, and this release reads {FORMAT_VERSION}"))
                .hint("apply it with the release of poolwright that saved it"));
        }
    }
    let plans: Result<Vec<Plan>, _> = Deserializer::from_slice(bytes).into_iter().collect();
    let plans = plans.map_err(|cause| unreadable(&cause))?;
    if plans.is_empty() { Err(unreadable(&"it is empty")) } else { Ok(plans) }
}

/// Each way in which `fresh` goes beyond the saved plan for its cluster.
pub fn excesses(saved: &[Plan], fresh: &Plan) -> Vec<Diagnostic> {
    let same_place =
        |plan: &&Plan| (&plan.cluster, &plan.region, &plan.account) == (&fresh.cluster, &fresh.region, &fresh.account);
    if !saved.iter().any(|plan| same_place(&plan)) {
        let Plan { cluster, region, account, .. } = fresh;
        let message = format!("the saved plan is not for cluster {cluster} in {region}, account {account}");
        return vec![Diagnostic::error(message).hint(PLAN_AGAIN)];
    }
    let mut reviewed: BTreeMap<&PoolName, Vec<&Change>> = BTreeMap::new();
    for change in saved.iter().filter(same_place).flat_map(|plan| &plan.changes) {
        reviewed.entry(&change.pool).or_default().push(change);
    }
    let beyond = fresh.changes.iter().filter(|change| !change.is_shortage()).filter_map(|change| {
        let what = excess(reviewed.get(&change.pool).map(Vec::as_slice).unwrap_or_default(), change)?;
        let message = format!("the saved plan is stale: pool {}, {}: {what}", change.pool, change.subject());
        Some(Diagnostic::error(message).hint(PLAN_AGAIN))
    });
    beyond.collect()
}

/// Whether `fresh` would do anything that `printed` did not show, or showed as left undone.
pub fn overtakes(printed: &Plan, fresh: &Plan) -> bool {
    let to_be_done = |plan: &Plan| {
        let mut plan = plan.clone();
        plan.changes.retain(|change| change.pending.is_none());
        plan
    };
    !excesses(&[to_be_done(printed)], &to_be_done(fresh)).is_empty()
}

/// How `change` goes beyond what was `reviewed` for its pool.
fn excess(reviewed: &[&Change], change: &Change) -> Option<String> {
    // Count node changes as changes to their group: which nodes exist decides which kind of change a plan shows.
    let resource = |change: &Change| if change.kind == Kind::Nodes { Kind::AutoScalingGroup } else { change.kind };
    let in_pool = || reviewed.iter();
    let on_resource = || in_pool().filter(|saved| saved.name == change.name && resource(saved) == resource(change));
    let allowed = match change.action {
        Action::Delete => on_resource().any(|saved| saved.action == Action::Delete),
        // A run that was killed may have dropped a warm pool that it was to rebuild.
        Action::Create => on_resource().any(|saved| matches!(saved.action, Action::Create | Action::Replace)),
        // Finishing a rollout drains nodes, although the change lists no fields.
        Action::Update if change.kind == Kind::Nodes && change.fields.is_empty() => on_resource()
            .any(|saved| saved.kind == Kind::Nodes || saved.phase == Phase::Rollout || saved.action == Action::Create),
        Action::Update => on_resource().any(|saved| saved.action != Action::Delete),
        // If the group was empty at review, the saved plan shows only the update that outdates nodes.
        Action::Replace if change.kind == Kind::Nodes => {
            let outdates =
                |saved: &&Change| saved.action == Action::Update && saved.fields.iter().any(|it| it.replaces_nodes);
            on_resource().any(|saved| saved.action == Action::Replace) || in_pool().any(outdates)
        }
        Action::Replace => in_pool().any(|saved| saved.phase == Phase::Rollout || saved.action == Action::Replace),
    };
    if !allowed {
        return Some("this change is not in it".to_owned());
    }
    let same_work = on_resource().find(|saved| (saved.phase, saved.action) == (change.phase, change.action));
    let promised = same_work.filter(|_| change.nodes.is_some()).map_or(&[][..], |saved| &saved.checks);
    if let Some(why) = super::checks::excess(in_pool().flat_map(|saved| &saved.checks), promised, &change.checks) {
        return Some(why);
    }
    // A killed run may have half made a resource or its new version, so only the final value must match the review.
    let covers = |saved: &Change, known: &Field, field: &Field| {
        if known.path != field.path {
            return false;
        }
        let (known, field) = (known.clone().concealed(), field.clone().concealed());
        let same_start = known.before == field.before || saved.action == Action::Create;
        known.after == field.after && same_start
    };
    let rebuilt = change.kind == Kind::WarmPool
        && change.action == Action::Create
        && on_resource().all(|saved| saved.action == Action::Replace);
    let related =
        || in_pool().filter(|saved| resource(saved) == resource(change) || saved.kind == Kind::LaunchTemplate);
    let unseen = change
        .fields
        .iter()
        .filter(|field| field.path != super::sizes::PROTECTION_FIELD)
        .find(|field| !related().any(|saved| saved.fields.iter().any(|known| covers(saved, known, field))));
    unseen.filter(|_| !rebuilt).map(|field| format!("its change to {} is not the one that was saved", field.path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::plan::Pending;
    use crate::model::plan::Summary;
    use crate::plan::step::Step;

    fn change(phase: Phase, action: Action, kind: Kind) -> Change {
        Step::new(phase, &"web".into(), action, kind, "prod-web").change
    }

    fn plan(change: Change) -> Plan {
        Plan {
            format_version: FORMAT_VERSION,
            cluster: "prod".into(),
            region: "us-west-2".into(),
            account: "123456789012".into(),
            commit: None,
            changes: vec![change],
            image_moves: Vec::new(),
            capacity: Vec::new(),
            check_changes: Vec::new(),
            notices: Vec::new(),
            summary: Summary::default(),
        }
    }

    fn covers(saved: Change, fresh: &Change) -> bool {
        excesses(&[plan(saved)], &plan(fresh.clone())).is_empty()
    }

    #[test]
    fn nodes_are_replaced_only_if_the_saved_plan_replaces_or_outdates_them() {
        let replace = change(Phase::Rollout, Action::Replace, Kind::Nodes);
        let edit = |replaces_nodes| {
            let field = Field {
                path: "any".into(),
                before: 1.into(),
                after: 2.into(),
                replaces_nodes,
                document: false,
                keys: Vec::new(),
                before_name: None,
                after_name: None,
            };
            Change { fields: vec![field], ..change(Phase::Templates, Action::Update, Kind::LaunchTemplate) }
        };
        assert!(covers(replace.clone(), &replace) && covers(edit(true), &replace));
        for saved in [
            edit(false),
            change(Phase::Rollout, Action::Update, Kind::AutoScalingGroup),
            change(Phase::Rollout, Action::Update, Kind::Nodes),
            change(Phase::WarmPools, Action::Replace, Kind::WarmPool),
        ] {
            assert!(!covers(saved.clone(), &replace), "{saved:?}");
        }
    }

    #[test]
    fn a_change_to_a_groups_settings_does_not_cover_finishing_a_rollout() {
        let finish = change(Phase::Rollout, Action::Update, Kind::Nodes);
        assert!(covers(change(Phase::Rollout, Action::Replace, Kind::Nodes), &finish));
        assert!(!covers(change(Phase::Groups, Action::Update, Kind::AutoScalingGroup), &finish));
    }

    #[test]
    fn what_was_printed_as_left_undone_is_not_done_after_all() {
        let replace = change(Phase::Rollout, Action::Replace, Kind::Nodes);
        let paused = plan(Change { pending: Some(Pending::deferred(Pending::PAUSED)), ..replace.clone() });
        assert!(overtakes(&paused, &plan(replace.clone())) && !overtakes(&plan(replace), &paused));
    }
}
