//! The part of a comment that is read at a glance: one sentence, what stands in the way, and a row for each pool.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Detail;
use crate::model::ids::PoolName;
use crate::model::plan::{Action, Change, Field, Kind, Level, Notice, Phase, Plan, Summary};
use crate::model::words;
use crate::render::escape::{code, prose};
use crate::render::{self, View, markdown, phrases};

/// What fits in a table cell. The diffs have the rest.
const ITEMS_IN_A_CELL: usize = 5;
const LONGEST_VALUE: usize = 32;

/// What the changes come to: `Merging replaces 12 nodes and deletes 1 pool.` What apply would refuse is set apart.
pub fn sentence(verb: &str, changes: &[Change]) -> String {
    let (refused, allowed): (Vec<Change>, Vec<Change>) = changes.iter().cloned().partition(is_refused);
    let mut certain = effects(&allowed);
    if allowed.iter().all(|change| change.nodes.is_none()) {
        certain.push("replaces no nodes".to_owned());
    }
    let refused = Some(effects(&refused)).filter(|effects| !effects.is_empty());
    let refused = refused.map(|effects| format!(" Once it is allowed to, it also {}.", in_words(effects)));
    format!("{verb} {}.{}", in_words(certain), refused.unwrap_or_default())
}

fn is_refused(change: &Change) -> bool {
    change.pending.is_some() && !change.is_deferred()
}

fn effects(changes: &[Change]) -> Vec<String> {
    let Summary { nodes_replaced, nodes_removed, .. } = Summary::of(changes);
    let groups = |action| changes.iter().filter(|it| it.kind == Kind::AutoScalingGroup && it.action == action).count();
    let counts = [
        ("replaces", nodes_replaced as usize, "node"),
        ("creates", groups(Action::Create), "pool"),
        ("deletes", groups(Action::Delete), "pool"),
        ("removes", nodes_removed as usize, "node"),
    ];
    let counts = counts.into_iter().filter(|(_, count, _)| *count > 0);
    counts.map(|(verb, count, noun)| format!("{verb} {}", words::count(count, noun))).collect()
}

fn in_words(mut effects: Vec<String>) -> String {
    let last = effects.pop().unwrap_or_default();
    if effects.is_empty() { last } else { format!("{} and {last}", effects.join(", ")) }
}

fn callout(kind: &str, list: &str) -> String {
    let quoted: String = list.trim_end().lines().map(|line| format!("> {line}\n")).collect();
    if quoted.is_empty() { quoted } else { format!("> [!{kind}]\n{quoted}\n") }
}

/// Those that bring code come first, so that a shortened list keeps them.
pub fn check_changes(plan: &Plan, detail: Detail) -> String {
    let mut changes = Vec::from_iter(&plan.check_changes);
    changes.sort_by_key(|change| !change.brings_code);
    callout("IMPORTANT", &detail.some(changes.into_iter().map(markdown::check_change).collect()))
}

/// The checks that will run, each said once with its pools.
pub fn checks(plan: &Plan, detail: Detail) -> String {
    let mut checks: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for change in &plan.changes {
        for check in &change.checks {
            checks.entry(markdown::check(check)).or_default().insert(change.pool.in_file());
        }
    }
    let line = |(check, pools): (String, BTreeSet<&str>)| {
        format!("- {check}, in {}", words::some_of(pools.into_iter().map(code)))
    };
    let list = detail.some(checks.into_iter().map(line).collect());
    if list.is_empty() { list } else { format!("#### Checks that will run\n\n{list}") }
}

pub fn capacity(plan: &Plan, detail: Detail) -> String {
    let mut pools = Vec::from_iter(&plan.capacity);
    pools.sort_by_key(|pool| pool.before == pool.after);
    let table = render::capacity::table(pools).markdown();
    let mut lines = table.lines();
    let heading: String = lines.by_ref().take(2).map(|line| format!("{line}\n")).collect();
    heading + &detail.some(lines.map(str::to_owned).collect())
}

/// The warnings that the base branch has too. They are the first list to give way to a count.
pub fn folded(old: &[Notice], detail: Detail) -> String {
    let title = format!("{} from before this pull request", words::count(old.len(), "warning"));
    match old {
        [] => String::new(),
        _ if detail >= Detail::NoFields => format!("Left out: {title}.\n\n"),
        _ => {
            let list = detail.some(old.iter().map(item).collect());
            format!("<details><summary>{title}</summary>\n\n{list}</details>\n\n")
        }
    }
}

/// What would block, be refused or wait, each said once for a pool, apart from the `old` warnings.
pub fn alerts(plan: &Plan, old: &[Notice], detail: Detail) -> String {
    let of_changes = plan.changes.iter().flat_map(|change| {
        phrases::remarks(change).into_iter().map(|remark| Notice::warning(Some(&change.pool), remark))
    });
    let warnings = of_changes.chain(plan.notices.iter().filter(|notice| notice.level == Level::Warning).cloned());
    let mut seen: BTreeSet<String> = old.iter().map(item).collect();
    let list = detail.some(warnings.map(|notice| item(&notice)).filter(|line| seen.insert(line.clone())).collect());
    // A note on the whole plan, such as that budgets were not checked, tells what the lack of a warning is worth.
    let general = plan.notices.iter().filter(|notice| notice.level == Level::Note && notice.pool.is_none());
    callout("WARNING", &list) + &detail.some(general.map(item).collect())
}

/// The notes on single pools.
pub fn notes(plan: &Plan, detail: Detail) -> String {
    let notes = plan.notices.iter().filter(|notice| notice.level == Level::Note && notice.pool.is_some());
    detail.some(notes.map(item).collect())
}

fn item(notice: &Notice) -> String {
    let about = notice.pool.as_ref().map_or_else(|| "Note".to_owned(), |pool| format!("Pool {}", code(pool.as_str())));
    format!("- {about}: {}", prose(&notice.message))
}

/// A row for each pool, those that lose the most first.
pub fn table(changes: &[Change], view: View, detail: Detail) -> String {
    let mut pools: BTreeMap<&PoolName, Vec<&Change>> = BTreeMap::new();
    for change in changes {
        pools.entry(&change.pool).or_default().push(change);
    }
    let mut pools = Vec::from_iter(pools);
    pools.sort_by_key(|(_, changes)| {
        let nodes: u32 = changes.iter().filter_map(|change| change.nodes.as_ref()).map(|nodes| nodes.count).sum();
        std::cmp::Reverse((changes.iter().any(|change| change.action == Action::Delete), nodes))
    });
    let row = |(pool, changes): (&PoolName, Vec<&Change>)| {
        format!("| {} | {} | {} |", code(pool.as_str()), settings(&changes, view), nodes(&changes))
    };
    let rows = detail.some(pools.into_iter().map(row).collect());
    let column = if view == View::Drift { "In the cloud → in git" } else { "Changes" };
    if rows.is_empty() { rows } else { format!("| Pool | {column} | Nodes |\n|:--|:--|:--|\n{rows}") }
}

fn settings(changes: &[&Change], view: View) -> String {
    let whole = |action| changes.iter().any(|it| it.kind == Kind::AutoScalingGroup && it.action == action);
    let mut items: Vec<String> = if whole(Action::Delete) {
        let kinds: Vec<_> = changes.iter().filter(|it| it.action == Action::Delete).map(|it| it.kind.name()).collect();
        vec![format!("**deleted**: {}", kinds.join(", "))]
    } else if whole(Action::Create) {
        let fields = changes.iter().flat_map(|change| &change.fields);
        let telling = fields.filter_map(|field| match field.path.as_str() {
            Field::IMAGE => Some(format!("image {}", images(field)[1])),
            "instanceType" | "minSize" | "maxSize" => Some(format!("{} {}", field.path, value(&field.after)?)),
            _ => None,
        });
        vec![["**new pool**".to_owned()].into_iter().chain(telling).collect::<Vec<_>>().join(", ")]
    } else {
        let mut ranked: Vec<(u8, String)> = changes.iter().flat_map(|change| items(change)).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, item)| item).collect()
    };
    let more = items.len().saturating_sub(ITEMS_IN_A_CELL);
    items.truncate(ITEMS_IN_A_CELL);
    items.extend((more > 0).then(|| format!("and {more} more")));
    if items.is_empty() {
        items.push("rollout of an earlier change".to_owned());
    }
    if view == View::Drift {
        let origins: BTreeSet<_> = changes.iter().map(|change| phrases::origin(change.origin)).collect();
        items.push(format!("<i>{}</i>", Vec::from_iter(origins).join("; ")));
    }
    items.join("<br>")
}

/// Each with its rank: deletions come first, then what replaces nodes.
fn items(change: &Change) -> Vec<(u8, String)> {
    let kind = change.kind.name();
    match change.action {
        Action::Delete => vec![(0, format!("**deletes** {kind} {}", code(&change.name)))],
        Action::Create => vec![(2, format!("creates {kind}"))],
        _ if change.phase == Phase::Rollout => Vec::new(),
        Action::Replace => vec![(3, format!("rebuilds {kind}"))],
        Action::Update if change.fields.is_empty() => vec![(3, format!("updates {kind}"))],
        Action::Update => {
            change.fields.iter().map(|it| (if it.replaces_nodes { 1 } else { 2 }, field(change, it))).collect()
        }
    }
}

/// Both sides by name. An id stands in for a name that is not known, and is added to one that both sides have.
fn images(field: &Field) -> [String; 2] {
    [(&field.before, &field.before_name), (&field.after, &field.after_name)].map(|side| {
        match (side.0.as_str(), side.1) {
            (Some(id), Some(name)) if field.before_name == field.after_name => code(&format!("{name} ({id})")),
            (_, Some(name)) => code(name),
            (Some(id), None) => code(id),
            (None, None) => "unset".to_owned(),
        }
    })
}

fn field(change: &Change, field: &Field) -> String {
    if field.path == Field::IMAGE {
        return format!("image {}", images(field).join(" → "));
    }
    let plain = matches!(change.kind, Kind::LaunchTemplate | Kind::AutoScalingGroup);
    let name =
        if plain { prose(&phrases::field(field)) } else { format!("{} {}", change.kind.name(), prose(&field.path)) };
    match value(&field.before).zip(value(&field.after)).filter(|_| !field.document && field.path != Field::USER_DATA) {
        Some((before, after)) => format!("{name} {before} → {after}"),
        None => format!("{name} changes"),
    }
}

/// `None` for what is too long for a cell.
fn value(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some("unset".to_owned()),
        Value::String(text) => (text.len() <= LONGEST_VALUE).then(|| code(text)),
        Value::Bool(_) | Value::Number(_) => Some(code(&value.to_string())),
        Value::Array(_) | Value::Object(_) => None,
    }
}

fn nodes(changes: &[&Change]) -> String {
    let cell = |change: &&Change| {
        let nodes = change.nodes.as_ref()?;
        let fate = if change.action == Action::Replace { "replaced" } else { "removed" };
        let time = nodes.seconds.map(|seconds| format!(", about {}", words::span(seconds))).unwrap_or_default();
        let cause = phrases::cause(change).map(|cause| format!("<br>{}", prose(&cause))).unwrap_or_default();
        let later = match &change.pending {
            Some(_) if is_refused(change) => "<br>refused for now",
            Some(_) => "<br>in a later run",
            None => "",
        };
        Some(format!("**{} {fate}**{time}{cause}{later}", nodes.count))
    };
    let cells: Vec<String> = changes.iter().filter_map(cell).collect();
    if cells.is_empty() { "none replaced".to_owned() } else { cells.join("<br>") }
}
