//! The wording that text and Markdown share. Nothing here is escaped yet.

use crate::model::plan::checks::{CheckChange, PlannedCheck};
use crate::model::plan::{Action, Change, Field, Kind, Notice, Origin, Pending, PendingReason, Plan, Summary};
use crate::model::words;

pub fn title(plan: &Plan) -> String {
    let commit = plan.commit.as_ref().map(|commit| format!(" at {}", commit.short())).unwrap_or_default();
    format!("{} ({}){commit}", plan.cluster, plan.region)
}

pub fn sign(action: Action) -> char {
    match action {
        Action::Create => '+',
        Action::Update => '~',
        Action::Delete => '-',
        Action::Replace => '↻',
    }
}

/// What a change is, in one line: `launch template prod-general, version 7 → 8`.
pub fn heading(change: &Change) -> String {
    let removed = change.nodes.as_ref().filter(|_| change.action != Action::Replace);
    let removed = removed.map(|nodes| format!("drains and removes {}", words::count(nodes.count, "node")));
    let subject = (change.action != Action::Replace || change.detail.is_none()).then(|| change.subject());
    let time =
        change.nodes.as_ref().and_then(|nodes| nodes.seconds).map(|seconds| format!("about {}", words::span(seconds)));
    [subject, change.detail.clone(), removed, time].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What a reader has to know about a change besides its fields.
pub fn remarks(change: &Change) -> Vec<String> {
    change.pending.iter().map(pending).chain(change.warnings.iter().cloned()).collect()
}

pub fn pending(pending: &Pending) -> String {
    match pending.reason {
        PendingReason::Deferred => format!("pending: {}", pending.message),
        PendingReason::Blocked => format!("refused: {}", pending.message),
    }
}

/// `check in-sync at BeforeDrain: command scripts/in-sync`.
pub fn check(check: &PlannedCheck) -> String {
    format!("check {} at {}: {}", check.name, check.when.join(", "), check.probe)
}

/// What is done to a check, and where: `Adds`, and `web, api`.
pub fn check_change(change: &CheckChange) -> (&'static str, String) {
    let verb = match change.action {
        Action::Create => "Adds",
        Action::Delete => "Removes",
        Action::Update | Action::Replace => "Changes",
    };
    (verb, words::some_of(&change.pools))
}

/// What a reader has to know about a change to a check.
pub fn check_remarks(change: &CheckChange) -> impl Iterator<Item = &str> {
    let code = change.brings_code.then_some("this code will run with the apply role");
    change.differences.iter().map(String::as_str).chain(code)
}

/// `adds 1 check`, `removes 2 checks`.
pub fn check_effects(changes: &[CheckChange]) -> Vec<String> {
    let effect = |(verb, action)| {
        let count = changes.iter().filter(|change| change.action == action).count();
        (count > 0).then(|| format!("{verb} {}", words::count(count, "check")))
    };
    let verbs = [("adds", Action::Create), ("changes", Action::Update), ("removes", Action::Delete)];
    verbs.into_iter().filter_map(effect).collect()
}

/// Why nodes are replaced.
pub fn cause(change: &Change) -> Option<String> {
    let nodes = change.nodes.as_ref().filter(|nodes| change.kind == Kind::Nodes && !nodes.reasons.is_empty())?;
    Some(format!("because of {}", nodes.reasons.join(", ")))
}

/// A field's name, and for user data the keys behind it.
pub fn field(field: &Field) -> String {
    let mut keys: Vec<&str> = field.keys.iter().filter_map(|key| key.split(':').next()).collect();
    keys.dedup();
    if keys.is_empty() { field.path.clone() } else { format!("{} ({})", field.path, keys.join(", ")) }
}

pub fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "update",
        Action::Delete => "delete",
        Action::Replace => "replace",
    }
}

/// Its message, after the pool that it is about.
pub fn notice(notice: &Notice) -> String {
    let pool = notice.pool.as_ref().map(|pool| format!("pool {pool}: ")).unwrap_or_default();
    pool + &notice.message
}

pub fn origin(origin: Origin) -> &'static str {
    match origin {
        Origin::Edited => "edited by hand",
        Origin::Unapplied => "in git, not applied",
        Origin::Superseded => "behind what the group launches",
    }
}

pub fn totals(plan: &Plan) -> String {
    let checks = check_effects(&plan.check_changes).join(", ");
    match (checks.is_empty(), plan.changes.is_empty()) {
        (true, _) => of_changes(plan),
        (false, true) => format!("No changes in the cloud. The file {checks}."),
        (false, false) => format!("{} The file {checks}.", of_changes(plan)),
    }
}

fn of_changes(plan: &Plan) -> String {
    let Summary { create, update, delete, nodes_replaced, nodes_removed } = plan.summary;
    if plan.changes.is_empty() {
        return "No changes.".to_owned();
    }
    let mut totals = format!(
        "{create} to create, {update} to update, {delete} to delete. {} replaced",
        words::count(nodes_replaced, "node")
    );
    if nodes_removed > 0 {
        totals.push_str(&format!(", {nodes_removed} removed"));
    }
    match plan.changes.iter().filter(|change| change.pending.is_some()).count() {
        0 => format!("{totals}."),
        pending => format!("{totals}. {} left for a later run.", words::count(pending, "change")),
    }
}

/// What `drift` concludes.
pub fn drift_totals(plan: &Plan) -> String {
    let count = |origin| plan.changes.iter().filter(|change| change.is_drift() && change.origin == origin).count();
    let found = [Origin::Edited, Origin::Unapplied, Origin::Superseded].into_iter().filter(|from| count(*from) > 0);
    let found: Vec<_> =
        found.map(|from| format!("{} {}", words::count(count(from), "difference"), origin(from))).collect();
    match (found.is_empty(), plan.changes.is_empty()) {
        (true, true) => "No drift.".to_owned(),
        (true, false) => "No drift: what is left was deferred.".to_owned(),
        (false, _) if plan.changes.iter().any(|change| change.is_drift() && change.pending.is_some()) => {
            format!(
                "Drift: {}. `poolwright apply` repairs what is not marked as deferred or refused.",
                found.join("; ")
            )
        }
        (false, _) => format!("Drift: {}. `poolwright apply` makes the cloud equal to the file.", found.join("; ")),
    }
}
