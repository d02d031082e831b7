//! Which changes to `instanceRequirements` replace nodes.

use super::file::{self, Pool, SILENT, pool};
use super::site::{Site, group};
use crate::desired::assumed_facts;
use crate::model::facts::Facts;
use crate::model::outcome::Outcome;

const TWO: &str = "vCpuCount: {min: 2}, memoryMiB: {min: 4096}";
const ONE: &str = "vCpuCount: {min: 1}, memoryMiB: {min: 2048}";
const FOUR: &str = "vCpuCount: {min: 4}, memoryMiB: {min: 4096}";

fn web(keys: &'static str) -> [Pool; 1] {
    [pool("web", 2, 6).requiring(keys)]
}

fn types(site: &Site) -> Vec<String> {
    site.sim.group(&group("web")).running().map(|it| it.instance_type.clone()).collect()
}

/// EC2 answers the search of `pools` with `found`.
fn answering(pools: &[Pool], found: &[&str]) -> Facts {
    let mut launch = assumed_facts(&file::load("Sequential", pools)).launch;
    launch.searches[0].1 = found.iter().map(|it| (*it).to_owned()).collect();
    Facts { launch, ..Facts::default() }
}

#[tokio::test(start_paused = true)]
async fn only_nodes_that_new_requirements_rule_out_are_replaced() {
    let site = Site::busy(&[pool("web", 2, 6)]).await;
    let first = site.instances("web");
    for admitting in [TWO, ONE] {
        site.converge(&web(admitting)).await;
        assert_eq!(site.instances("web"), first);
    }
    assert!(site.sim.operator_sets_desired(&group("web"), 3));
    site.sim.settle();
    assert!(types(&site).contains(&"any.1vcpu-2048mib".to_owned()));

    site.converge(&web(TWO)).await;
    assert!(first.iter().all(|id| site.instances("web").contains(id)), "{}", site.log());
    assert_eq!(types(&site), ["m6i.large", "m6i.large", "any.2vcpu-4096mib"]);
    site.converge(&web(FOUR)).await;
    assert_eq!(types(&site), ["any.4vcpu-4096mib"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_type_that_aws_chose_under_the_same_requirements_is_never_replaced() {
    let mut site = Site::new(&web(TWO)).await;
    site.published = answering(&web(FOUR), &["any.2vcpu-4096mib"]);
    site.converge(&web(FOUR)).await;
    assert_eq!(types(&site), ["any.2vcpu-4096mib"; 2]);

    site.published = answering(&web(FOUR), &["m9i.xlarge"]);
    site.assert_settled(&web(FOUR)).await;
}

#[tokio::test(start_paused = true)]
async fn requirements_that_no_type_meets_are_refused() {
    let mut site = Site::new(&web(TWO)).await;
    let before = site.sim.group(&group("web"));
    site.published = answering(&web(FOUR), &[]);
    let report = site.apply(&web(FOUR)).await;
    assert!(super::site::reasons(&report).contains("has no instance type"), "{}", site.log());
    assert_eq!(site.sim.group(&group("web")).spec, before.spec);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_has_lost_its_requirements_can_launch_after_a_rollback() {
    let site = Site::new(&web(TWO)).await;
    let (first, broken) = (site.instances("web"), [pool("web", 2, 6).on(SILENT)]);
    site.apply_with(&broken, crate::plan::Options { skip_rollout: true, ..Default::default() }).await;
    assert_eq!(site.sim.group(&group("web")).spec.mixed_instances, None);
    assert!(site.apply(&broken).await.outcome > Outcome::Applied);
    assert_eq!(site.instances("web"), first);
    assert_eq!(site.sim.group(&group("web")).spec.mixed_instances.unwrap().instance_types, ["any.2vcpu-4096mib"]);
}
