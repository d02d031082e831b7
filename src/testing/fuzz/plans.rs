//! From a generated file through to an offline plan, and from that plan to a saved one and back.

use std::sync::LazyLock;

use jiff::Timestamp;
use proptest::collection::btree_map;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::generate::{CONFIGS, config_and_change, damaged, damaged_text, mutated, written};
use super::seeded;
use crate::config::Config;
use crate::model::marks;
use crate::model::plan::{Action, Plan};
use crate::model::write::Write;
use crate::plan::{Options, saved};
use crate::ports::CloudWrite;
use crate::render::{self, View};
use crate::run::observed_state::ObservedState;
use crate::run::sequence::Run;
use crate::session::error::Result;
use crate::session::simulate::{self, World};
use crate::session::source::{self, Files, Source};
use crate::sim;

/// `None` for a file that is refused, or that has too many nodes to simulate quickly.
fn config(bytes: &[u8]) -> Option<Config> {
    let (config, _) = source::check("cluster.yaml", &Files { config: bytes.to_vec(), ..Files::default() }).ok()?;
    let nodes = config.file.worker.node_pools.iter().map(|pool| {
        let warm =
            pool.warm().map_or(0, |it| it.max_group_prepared_capacity.unwrap_or(pool.sizes().1).max(it.min_size));
        u64::from(pool.sizes().0) + u64::from(warm)
    });
    (nodes.sum::<u64>() < 50).then_some(config)
}

fn world(base: Option<&Config>) -> World {
    World::Described { config: base.cloned().map(Box::new), name: "base".to_owned() }
}

fn plan(config: &Config, base: Option<&Config>) -> Result<Plan> {
    let source = Source { path: "cluster.yaml".into(), config: config.clone(), checkout: None, commit: None };
    Ok(simulate::plan(&source, &world(base), &Options::default())?.1.plan)
}

static MINIMAL: LazyLock<Config> = LazyLock::new(|| config(CONFIGS[0].as_bytes()).unwrap());
static SAVED: LazyLock<Plan> = LazyLock::new(|| plan(&MINIMAL, None).unwrap());

/// The plan of a file that was applied, after which its group's marks were set by hand.
fn plan_with_marks(tags: &[(&str, String)]) -> Result<Plan> {
    simulate::in_virtual_time(Timestamp::UNIX_EPOCH, async |clock| {
        let (config, options) = (&*MINIMAL, &Options::default());
        let Run { cloud: sim, observed, .. } =
            world(Some(config)).open(config, None, options, clock, sim::Settings::default()).await?;
        for (key, value) in tags {
            let value: String = value.chars().take(marks::TAG_VALUE_LIMIT / 4).collect();
            sim.write(&Write::Group(observed.pools[0].names.group.clone(), marks::put(key, value))).await?;
        }
        Ok(ObservedState::take(&sim, config, options, clock.now()).await?.plan(None, options)?.plan)
    })
}

#[test]
fn an_offline_plan_takes_a_handed_over_profile_and_role_on_trust() {
    let profile = "      iam: {instanceProfile: {arn: 'arn:aws:iam::111122223333:instance-profile/nodes'}}\n";
    let role = "addons: {clusterAutoscaler: {enabled: true, iam: {roleArn: 'arn:aws:iam::111122223333:role/a'}}}\n";
    for more in [profile, role] {
        let config = config(format!("{}{more}", CONFIGS[0]).as_bytes()).unwrap();
        assert_eq!(plan(&config, Some(&config)).unwrap().changes, []);
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_valid_change_plans_and_leaves_nothing_to_do_once_applied((sample, changed) in config_and_change()) {
        let Some(changed) = config(&written(&changed)) else { return Ok(()) };
        let base = config(&written(&sample)).unwrap();
        match plan(&changed, Some(&changed)) {
            Ok(second) => prop_assert_eq!(second.changes, []),
            Err(error) => {
                let is_placed = error.diagnostics.iter().all(|it| it.location.is_some() || !it.is_error());
                prop_assert!(is_placed, "{}", error);
            }
        }
        match plan(&changed, Some(&base)) {
            Ok(plan) => {
                let read = saved::parse("plan.json", render::json(&plan).as_bytes()).unwrap();
                prop_assert_eq!(saved::excesses(&read, &plan), []);
                let shown = render::text::plan(&plan, View::Plan) + &render::markdown::plan(&plan, View::Plan);
                prop_assert!(!shown.contains("##[") && !shown.contains(['\r', '\0', '\u{202e}']), "{:?}", shown);
            }
            Err(error) => {
                let has_hint = error.diagnostics.iter().any(|it| it.is_error() && it.hint.is_some());
                prop_assert!(has_hint, "{}", error);
            }
        }
    }

    #[test]
    fn marks_edited_by_hand_take_no_node_away(tags in btree_map(
        select(vec![marks::COMMIT, marks::KEYS, marks::ROLLOUT, marks::FAILED, marks::PAUSED, marks::PROTECTED]),
        damaged_text(select(vec!["", "abort", "4f2a9c1@1700000000", "started good=dev-general:1 proven=:2"])),
        1..4,
    )) {
        let plan = plan_with_marks(&Vec::from_iter(tags)).unwrap();
        prop_assert!(plan.changes.iter().all(|change| change.action != Action::Delete));
        prop_assert_eq!((plan.summary.nodes_replaced, plan.summary.nodes_removed), (0, 0));
    }

    #[test]
    fn a_damaged_saved_plan_is_refused_or_allows_only_what_it_holds(bytes in prop_oneof![
        damaged(Just(render::json(&*SAVED))),
        mutated(Just(json!(*SAVED))).prop_map(|plan| plan.to_string().into_bytes()),
    ]) {
        match saved::parse("plan.json", &bytes) {
            Ok(read) if saved::excesses(&read, &SAVED).is_empty() => {
                let holds = |path: &str, after: &serde_json::Value| {
                    let mut fields = read.iter().flat_map(|plan| &plan.changes).flat_map(|change| &change.fields);
                    fields.any(|field| field.path == path && field.after == *after)
                };
                prop_assert!(SAVED.changes.iter().flat_map(|it| &it.fields).all(|it| holds(&it.path, &it.after)));
            }
            Ok(read) => prop_assert_ne!(&read, std::slice::from_ref(&*SAVED)),
            Err(problem) => prop_assert!(problem.location.is_some() && problem.hint.is_some()),
        }
    }
}
