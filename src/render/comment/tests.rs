use serde_json::{Value, json};

use super::*;
use crate::model::plan::{Origin, Pending, Summary};

const PAGE: Page<'static> = Page { limit: 65_536, run_url: Some("https://github.com/acme/infra/actions/runs/42") };

fn change(pool: &str, (phase, action, kind): (&str, &str, &str), fields: &[(&str, Value, Value)]) -> Change {
    let field = |(path, before, after): &(&str, Value, Value)| json!({"path": path, "before": before, "after": after, "replacesNodes": *path == "instanceType"});
    serde_json::from_value(json!({
        "pool": pool, "phase": phase, "action": action, "kind": kind, "name": format!("prod-{pool}"),
        "origin": "unapplied", "fields": Vec::from_iter(fields.iter().map(field)),
    }))
    .unwrap()
}

fn group(pool: &str, fields: &[(&str, Value, Value)]) -> Change {
    change(pool, ("groups", "update", "autoScalingGroup"), fields)
}

/// A new instance type, and the rollout of 12 nodes to it.
fn retype(pool: &str, to: &str) -> Vec<Change> {
    let fields = [("instanceType", json!("m6i.large"), json!(to))];
    let nodes = json!({"count": 12, "reasons": ["instanceType"], "seconds": 600});
    vec![
        change(pool, ("templates", "update", "launchTemplate"), &fields),
        Change {
            nodes: serde_json::from_value(nodes).unwrap(),
            detail: Some("12 nodes: 1 canary, then 3 at a time".to_owned()),
            warnings: vec!["ip-10-0-3-17 will block: budget shop/checkout allows no disruption".to_owned()],
            ..change(pool, ("rollout", "replace", "nodes"), &[])
        },
    ]
}

fn plan_of(mut changes: Vec<Change>) -> Plan {
    changes.sort_by_key(|change| change.phase);
    serde_json::from_value(json!({
        "formatVersion": 1, "cluster": "prod", "region": "us-west-2", "account": "123456789012",
        "commit": {"id": "4f2a9c1", "time": 0, "uncommitted": false},
        "summary": Summary::of(&changes), "changes": changes,
    }))
    .unwrap()
}

#[test]
fn the_sample_in_the_manual_is_what_is_rendered() {
    let edit = [Change { origin: Origin::Edited, ..group("batch", &[("maxSize", json!(30), json!(20))]) }];
    let sized = |min: u64, max: u64| {
        let span = |each: u64| json!({"min": min * each, "max": max * each});
        json!({"nodes": span(1), "vcpus": span(2), "memoryMiB": span(8192)})
    };
    let capacity = json!([
        {"pool": "batch", "before": sized(0, 30), "after": sized(0, 20)},
        {"pool": "general", "before": sized(6, 20), "after": sized(6, 20)},
    ]);
    let merged = plan_of([&retype("general", "m7i.large")[..], &edit].concat());
    let merged = Plan { capacity: serde_json::from_value(capacity).unwrap(), ..merged };
    let text = plan(&merged, Some(&Split::of(&merged.changes, &edit)), PAGE);
    assert!(include_str!("../../../docs/github-action.md").contains(&text), "{text}");
}

#[test]
fn a_rollout_belongs_to_the_pull_request_only_if_that_changes_where_it_leads() {
    let base = retype("web", "m7i.large");
    let counts = |merged: &[Change]| {
        let Split { own, earlier, settled, .. } = Split::of(merged, &base);
        (own.len(), earlier.len(), settled)
    };
    assert_eq!(counts(&base), (0, 2, 0));
    assert_eq!(counts(&retype("web", "m8i.large")), (2, 0, 0));
    assert_eq!(counts(&[]), (0, 0, 2));
}

#[test]
fn every_text_fits_any_limit_and_keeps_its_totals() {
    let big = plan_of((0..300).flat_map(|pool| retype(&format!("pöol-{pool}"), "m7i.large")).collect());
    let check = json!({"name": "in-sync", "when": ["Soak"], "probe": "command x", "digest": "0"});
    let each = |item: &dyn Fn(String) -> Value| Value::from_iter((0..300).map(|pool| item(format!("pöol-{pool}"))));
    let check_changes = each(&|pool| json!({"action": "create", "pools": [pool], "check": check, "bringsCode": true}));
    let capacity = each(&|pool| json!({"pool": pool, "after": {"nodes": {"min": 1, "max": 2}}}));
    let notices = each(&|pool| json!({"level": "warning", "message": format!("{pool} is old")}));
    let big = Plan {
        check_changes: serde_json::from_value(check_changes).unwrap(),
        capacity: serde_json::from_value(capacity).unwrap(),
        notices: serde_json::from_value(notices).unwrap(),
        ..big
    };
    let split = Split::of(&big.changes, &[]).fold(&big, &big.notices);
    let stopped = Report::not_started(big.clone(), "interrupted by SIGINT");
    for limit in [700, 8_000, 65_536, 1 << 20] {
        let page = Page { limit, ..PAGE };
        for (text, total) in [
            (plan(&big, None, page), "3600 nodes replaced"),
            (plan(&big, Some(&split), page), "adds 300 checks"),
            (drift(&big, page), "600 differences"),
            (report(&stopped, page), "0 of 600 changes"),
        ] {
            assert!(text.len() <= limit && text.contains(total), "{limit}: {text}");
            assert_eq!(text.contains("Shortened"), limit < 1 << 20);
            assert_eq!(text.matches("<details>").count(), text.matches("</details>").count());
        }
    }
}

#[test]
fn a_table_row_cannot_be_broken_or_mention_anybody() {
    let changes = [group("web", &[("tags.@team|<b>", json!("a|\n`"), json!("@team"))])];
    let table = digest::table(&changes, View::Plan, Detail::Everything);
    assert!(table.contains("| tags.@&#8288;team\\|&lt;b&gt; `` a\\|\\n` `` → `@team` |"), "{table}");
}

#[test]
fn what_a_merge_does_to_workloads_is_never_folded() {
    let waiting = |change: Change| Change { pending: Some(Pending::deferred("outside the window")), ..change };
    let mut merged = plan_of(retype("web", "m7i.large").into_iter().map(waiting).collect());
    merged.notices = ["web", "idle"].map(|pool| Notice::warning(Some(&pool.into()), "1 node short")).into();
    let text = plan(&merged, Some(&Split::of(&merged.changes, &merged.changes).fold(&merged, &merged.notices)), PAGE);
    let in_view = Vec::from_iter(text.lines().filter(|line| line.starts_with("> - ")));
    let blocks = "> - Pool `web`: ip-10-0-3-17 will block: budget shop/checkout allows no disruption";
    assert_eq!(in_view, [blocks, "> - Pool `web`: 1 node short"]);
    let folded =
        "2 warnings from before this pull request</summary>\n\n- Pool `idle`: 1 node short\n- Pool `web`: pending";
    assert!(text.contains(folded), "{text}");
}

#[test]
fn two_images_of_one_name_are_told_apart() {
    let mut change =
        change("web", ("templates", "update", "launchTemplate"), &[("imageId", json!("ami-1"), json!("ami-2"))]);
    (change.fields[0].before_name, change.fields[0].after_name) = (Some("a|b".into()), Some("a|b".into()));
    let table = digest::table(&[change], View::Plan, Detail::Everything);
    assert!(table.contains("image `a\\|b (ami-1)` → `a\\|b (ami-2)`"), "{table}");
}
