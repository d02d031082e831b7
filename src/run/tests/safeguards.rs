//! A file that is not what was meant.

use std::collections::BTreeSet;
use std::future::pending;

use super::file::{NEW, OLD, pool};
use super::site::{Given, Site, group, reasons};
use crate::model::milestone::Milestone::Terminated;
use crate::model::outcome::Outcome;
use crate::model::plan::{Action, Plan};
use crate::plan::Options;
use crate::ports::{Clock, ClusterWrite, Silent};
use crate::run::sequence::Run;
use crate::sim::{Settings, Sim};
use crate::{config, desired};

/// What the docs list: the last pool's settings that a file may do without.
const ORDINARY: [&str; 7] =
    ["boot settings", "image", "instanceProfile", "nodeLabels", "securityGroupIds", "taints", "volumes"];

async fn open(text: &str, sim: &Sim) -> Option<Run<Given>> {
    let loaded = config::load("cluster.yaml", text.as_bytes());
    let config = loaded.config.clone().filter(|_| !loaded.has_errors())?;
    sim.learn(&desired::assumed_facts(&config));
    Run::open(
        Given(config, Default::default()),
        sim.clone(),
        &Options { simulated: true, ..Options::default() },
        sim.clock(),
    )
    .await
    .ok()
}

#[tokio::test(start_paused = true)]
async fn no_cut_of_an_example_takes_nodes_away_unless_it_reads_as_an_ordinary_edit() {
    let mut refused = 0;
    for path in glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/**/*.yaml")).unwrap() {
        let text = std::fs::read_to_string(path.unwrap()).unwrap();
        let Some(whole) = config::load("cluster.yaml", text.as_bytes()).config else { continue };
        let sim = Sim::new(
            Clock::starting_at(jiff::Timestamp::UNIX_EPOCH),
            &desired::assumed_facts(&whole),
            Settings::default(),
        );
        let mut run = open(&text, &sim).await.unwrap();
        run.prepare(None).await.unwrap();
        run.apply("first", &Silent, pending()).await.unwrap();
        for pool in &run.observed.pools {
            sim.operator_sets_desired(&pool.names.group, pool.group.max_size.min(5));
        }
        sim.settle();
        let last = &run.observed.pools.last().unwrap().names.pool;
        for cut in (text.find("nodePools:").unwrap()..text.len()).filter(|cut| text.is_char_boundary(*cut)) {
            let Some(Plan { changes, .. }) = open(&text[..cut], &sim).await.map(|run| run.program.plan) else {
                continue;
            };
            let takes_nodes = || changes.iter().filter_map(|change| Some((change, change.nodes.as_ref()?)));
            refused += takes_nodes().filter(|(change, _)| change.pending.is_some()).count();
            for (change, nodes) in takes_nodes().filter(|(change, _)| change.pending.is_none()) {
                // A cut in the middle of a value leaves another value.
                let in_value = !text[cut..].starts_with(['\n', ' ']) && !text[..cut].ends_with(['\n', ' ']);
                let reasons: BTreeSet<&str> = nodes.reasons.iter().map(String::as_str).collect();
                let is_ordinary = change.action == Action::Replace && reasons.is_subset(&ORDINARY.into());
                assert!(change.pool == *last && (is_ordinary || in_value), "{}\n{change:?}", &text[..cut]);
            }
        }
    }
    assert!(refused > 100, "{refused}");
}

#[tokio::test(start_paused = true)]
async fn while_a_deletion_is_refused_nothing_else_takes_nodes_away_and_growth_goes_on() {
    let mut site =
        Site::busy(&[pool("rolled", 2, 2), pool("shrunk", 3, 3), pool("grown", 1, 1), pool("gone", 0, 1)]).await;
    let file = [pool("rolled", 2, 2).on(NEW), pool("shrunk", 1, 1), pool("grown", 2, 2)];
    site.options.allow_delete = false;
    for only in [vec![], vec!["rolled".into()]] {
        site.options.only = only.into_iter().collect();
        assert!(reasons(&site.apply(&file).await).contains("the deletion of pool gone is refused"));
    }
    assert!(
        site.moments(Terminated).is_empty() && site.launches("rolled") == OLD && site.instances("grown").len() == 2
    );
    site.options = Options { allow_delete: true, ..Options::default() };
    site.converge(&file).await;
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_instances_are_no_nodes_here_is_neither_adopted_nor_drained() {
    for is_adopted in [false, true] {
        let (base, legacy) = (pool("base", 1, 1), pool("legacy", 0, 4).adopted());
        let site = Site::busy(std::slice::from_ref(&base)).await;
        let name = site.sim.add_group(group("legacy").as_str(), 3, 4);
        for node in site.sim.nodes_of(&name) {
            site.sim.delete_node(&node.name).await.unwrap();
        }
        if is_adopted {
            site.apply_with(&[base.clone(), legacy.clone()], Options { skip_rollout: true, ..Options::default() })
                .await;
        }
        super::site::wait(3600).await;
        let theirs = site.instances("legacy");
        for changed in
            [Some(legacy.sized(0, 1)), Some(legacy.on(NEW)), None].into_iter().take(2 + usize::from(is_adopted))
        {
            let report = site.apply(&Vec::from_iter([base.clone()].into_iter().chain(changed))).await;
            assert!(
                report.outcome == Outcome::Stopped && reasons(&report).contains("a node of this cluster"),
                "{report:?}"
            );
            assert_eq!(site.instances("legacy"), theirs);
            assert_ne!(site.launches("legacy"), NEW);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_was_reverted_before_its_rollout_replaces_no_adopted_node() {
    let (base, legacy) = (pool("base", 0, 1), pool("legacy", 0, 4).adopted());
    let site = Site::new(std::slice::from_ref(&base)).await;
    site.sim.add_group(group("legacy").as_str(), 3, 4);
    let (adopted, file) = (site.instances("legacy"), [base.clone(), legacy.clone()]);
    site.apply(&file).await;
    site.apply_with(&[base, legacy.on(NEW)], Options { skip_rollout: true, ..Options::default() }).await;
    site.sim.operator_sets_desired(&group("legacy"), 4);
    site.sim.settle();

    let plan = site.plan(&file).await;
    assert_eq!(plan.summary.nodes_replaced, 1, "{plan:#?}");
    site.apply(&file).await;
    assert!(site.instances("legacy").starts_with(&adopted) && site.images("legacy")[3] == OLD);
    assert_eq!(site.plan(&file).await.changes, []);
}
