//! Moving off an EKS managed node group.

use std::time::Duration;

use super::file::{NEW, Pool, pool};
use super::site::{Site, reasons, wait};
use crate::model::ids::GroupName;
use crate::model::live::{Group, Profile};
use crate::model::milestone::Milestone;
use crate::model::node_group::{NodeGroupStatus, ScalingConfig};
use crate::model::outcome::Outcome;
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::model::spec::GroupTag;
use crate::model::write::Write;
use crate::sim::Call;
use crate::testing::trial::{EksQuirk, NONE, Promise, Workload};

const THREE: ScalingConfig = ScalingConfig { min_size: 2, max_size: 6, desired_size: 3 };
const BY_KEY: &str = "replaces: {nodeGroup: web}";

/// Each inference about EKS, both ways.
const QUIRKS: [Option<EksQuirk>; 4] =
    [None, Some(EksQuirk::ImposesItsBounds), Some(EksQuirk::RestoresItsTags), Some(EksQuirk::MindsSuspendedLaunch)];

/// A node group `web`, which serves `api`.
async fn managed(scaling: ScalingConfig, quirk: Option<EksQuirk>) -> (Site, GroupName) {
    let site = Site::new(&[spare()]).await;
    let group = site.sim.add_node_group("web", scaling, quirk);
    site.sim.deploy(Workload::new("api", 3).max_unavailable(1));
    (site, group)
}

fn spare() -> Pool {
    pool("spare", 0, 1)
}

fn replacing(key: &str) -> [Pool; 2] {
    [spare(), pool("next", 3, 6).with(key)]
}

async fn assert_stays_empty(site: &Site, name: &GroupName) {
    site.sim.autoscaler_adds(name, 1);
    wait(600).await;
    let group = site.sim.group(name);
    let marks = group.tags.keys().filter(|key| key.starts_with("poolwright/")).count();
    assert_eq!((group.instances.len(), marks, site.pending_pods().await), (0, 0, 0), "{}", site.log());
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn each_way_to_name_a_node_group_leaves_it_empty_and_active() {
    for key in [BY_KEY, "replaces: web", "replaces: eks-web-1"] {
        let (site, name) = managed(THREE, None).await;
        let (file, launch) = (replacing(key), site.sim.group(&name).launch);
        assert_eq!(site.plan(&file).await.summary.nodes_removed, 3, "{key}");
        site.converge(&file).await;
        let node_group = site.sim.node_group_now("web");
        assert_eq!((node_group.status, node_group.scaling), (NodeGroupStatus::Active, ScalingConfig::CLOSED));
        assert_eq!(site.sim.group(&name).launch, launch);
        assert_stays_empty(&site, &name).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_run_empties_it_whatever_eks_and_the_autoscaler_do_meanwhile() {
    for quirk in QUIRKS {
        let (site, name) = managed(THREE, quirk).await;
        // EKS's copy of the desired size is now too low.
        site.sim.operator_sets_desired(&name, 5);
        site.sim.settle();
        site.sim.start_autoscaler();
        site.sim.hold_terminations(Duration::from_mins(30));
        let file = [spare(), pool("web", 3, 3).with(BY_KEY)];
        assert_eq!(site.apply(&file).await.outcome, Outcome::Applied, "{quirk:?}\n{}", site.log());
        site.assert_settled(&file).await;
        assert_stays_empty(&site, &name).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_run_finishes_wherever_one_is_killed() {
    for (quirk, stride) in QUIRKS.into_iter().zip([1, 7, 7, 7]) {
        for writes in (1..).step_by(stride) {
            let (site, name) = managed(THREE, quirk).await;
            site.note(&format!("{quirk:?}, killed after {writes}"));
            let finished = site.apply_until_killed(&replacing(BY_KEY), writes).await.is_some();
            site.converge(&replacing(BY_KEY)).await;
            assert_stays_empty(&site, &name).await;
            if finished {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_revert_restores_it_until_it_has_been_closed() {
    let settings = |group: Group| (group.spec, group.tags, group.launch);
    for scaling in [THREE, ScalingConfig { min_size: 1, max_size: 1, desired_size: 1 }] {
        for writes in 1.. {
            let (site, name) = managed(scaling, None).await;
            let (before, given_up) = (site.sim.group(&name), [spare(), pool("next", 3, 6)]);
            site.note(&format!("{scaling:?}, killed after {writes}"));
            site.apply_until_killed(&replacing(BY_KEY), writes).await;
            let left = site.sim.group(&name);
            if left.instances.is_empty() && left.tag("poolwright/replaced").is_none() {
                break;
            }
            site.converge(&given_up).await;
            // Long enough for AZRebalance to act.
            wait(600).await;
            assert_eq!(site.sim.violations(), NONE, "{}", site.log());
            let group = site.sim.group(&name);
            if left.spec.max_size == scaling.max_size {
                assert_eq!(settings(group), settings(before), "{}", site.log());
            } else {
                assert_eq!((group.instances.len(), group.tag("poolwright/replaced")), (0, None));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_revert_does_not_let_azrebalance_loose_on_zones_that_the_move_left_uneven() {
    let (site, name) = managed(ScalingConfig { min_size: 0, max_size: 6, desired_size: 6 }, None).await;
    // The nodes of one zone cannot be drained.
    let nodes = site.sim.nodes_of(&name);
    for node in nodes.iter().filter(|node| node.labels[ZONE] == nodes[0].labels[ZONE]) {
        let host = &node.labels[HOSTNAME];
        site.sim.deploy(Workload::new(&format!("on-{host}"), 1).on_nodes(HOSTNAME, host).local_volume());
    }
    assert_eq!(site.apply(&replacing(BY_KEY)).await.outcome, Outcome::Stopped);
    let left = site.sim.group(&name).running().count();
    assert_eq!(left, nodes.len() / site.sim.group(&name).zones.len(), "{}", site.log());

    let given_up = [spare(), pool("next", 3, 6)];
    let warnings: String = site.plan(&given_up).await.changes.into_iter().flat_map(|it| it.warnings).collect();
    assert!(warnings.contains("AZRebalance stays suspended"), "{warnings}");
    site.converge(&given_up).await;
    wait(900).await;
    assert!(site.sim.group(&name).spec.suspended_processes.iter().eq(["AZRebalance"]));
    assert_eq!(site.sim.violations(), NONE);
}

#[tokio::test(start_paused = true)]
async fn eks_is_given_sizes_only_after_the_last_node_has_gone() {
    let (site, _) = managed(THREE, None).await;
    site.converge(&replacing(BY_KEY)).await;
    let is_close = |(_, call): &(_, Call)| matches!(call, Call::Cloud(Write::CloseNodeGroup { .. }));
    let (closed, _) = site.sim.writes().into_iter().find(is_close).unwrap();
    let terminated = site.moments(Milestone::Terminated);
    assert!(terminated.len() == 3 && terminated.iter().all(|it| it.at < closed));
}

#[tokio::test(start_paused = true)]
async fn a_node_group_that_was_opened_again_is_closed_again() {
    let (site, name) = managed(THREE, None).await;
    site.converge(&replacing(BY_KEY)).await;
    site.sim.edit_group(&name, |group| group.spec.suspended_processes.clear());
    site.converge(&replacing(BY_KEY)).await;
    assert!(site.sim.operator_sets_desired(&name, 1));
    assert_stays_empty(&site, &name).await;
}

#[tokio::test(start_paused = true)]
async fn it_is_left_alone_while_eks_works_on_it_or_it_is_in_doubt() {
    let (site, name) = managed(THREE, None).await;
    let copy = site.sim.add_group("copy", 1, 1);
    site.sim.edit_group(&copy, |it| _ = it.tags.insert("eks:nodegroup-name".into(), GroupTag::group_only("web")));
    let before = [&name, &copy].map(|it| site.sim.group(it));
    let twice = [replacing(BY_KEY)[1].clone(), pool("spare", 1, 1).with("replaces: eks-web-1")];
    for (status, file, why) in [
        (NodeGroupStatus::Changing, replacing(BY_KEY), "EKS is creating or updating node group web"),
        (NodeGroupStatus::Deleting, replacing(BY_KEY), "EKS is deleting node group web"),
        (NodeGroupStatus::Active, replacing("replaces: copy"), "EKS does not list it"),
        (NodeGroupStatus::Active, twice, "replaces that group too"),
    ] {
        site.sim.set_node_group_status("web", status);
        let said = reasons(&site.apply(&file).await);
        assert!(said.contains(why), "{said}");
        assert_eq!([&name, &copy].map(|it| site.sim.group(it)), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_name_means_a_group_before_a_node_group_and_the_key_never_does() {
    for (key, left) in [("replaces: web", (0, 3)), (BY_KEY, (1, 0)), ("replaces: {nodeGroup: other}", (1, 3))] {
        let (site, name) = managed(THREE, None).await;
        let namesake = site.sim.add_group("web", 1, 1);
        site.converge(&replacing(key)).await;
        assert_eq!((site.sim.group(&namesake).instances.len(), site.sim.group(&name).instances.len()), left, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_plan_names_workloads_that_select_what_only_the_old_nodes_have() {
    let (site, _) = managed(THREE, None).await;
    site.sim.deploy(Workload::new("pinned", 2).on_nodes("eks.amazonaws.com/nodegroup", "web"));
    site.sim.deploy(Workload::new("steady", 1).on_nodes("eks.amazonaws.com/capacityType", "ON_DEMAND"));
    site.sim.deploy(Workload::new("anywhere", 1).on_nodes("kubernetes.io/os", "linux"));
    site.sim.deploy(Workload::daemon_set("agent").on_nodes("eks.amazonaws.com/nodegroup", "web"));
    let selecting = async || {
        let warnings = site.plan(&replacing(BY_KEY)).await.changes.into_iter().flat_map(|it| it.warnings);
        Vec::from_iter(warnings.filter(|it| it.contains(" selects ")))
    };
    let found = selecting().await;
    let says = |parts: [&str; 2]| found.iter().any(|it| parts.iter().all(|part| it.contains(part)));
    assert!(says(["pinned selects eks.amazonaws.com/nodegroup=web", "cannot move to pool next"]), "{found:?}");
    assert!(says(["steady selects eks.amazonaws.com/capacityType=ON_DEMAND", "cannot move"]), "{found:?}");
    assert!(says(["agent selects eks.amazonaws.com/nodegroup=web", "will not run on pool next"]), "{found:?}");
    assert_eq!(found.len(), 3, "{found:?}");

    // Another node group, which stays, has one of the labels.
    site.sim.add_node_group("system", ScalingConfig { min_size: 1, max_size: 1, desired_size: 1 }, None);
    assert_eq!(selecting().await.len(), 2);
    assert_eq!(site.apply(&replacing(BY_KEY)).await.outcome, Outcome::Stopped);
    assert_eq!((site.sim.violations(), site.pending_pods().await, selecting().await.len()), (vec![], 0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_shares_the_role_is_warned_until_the_node_group_is_gone() {
    let (site, _) = managed(THREE, None).await;
    for name in ["eks-nodes", "other"] {
        let role_arn = Some(format!("arn:aws:iam::123456789012:role/{name}"));
        site.sim.world().live.profiles.insert(name.into(), Profile { name: name.into(), role_arn, ..<_>::default() });
    }
    let with = |name: &str| {
        let iam = format!("iam: {{instanceProfile: {{arn: 'arn:aws:iam::123456789012:instance-profile/{name}'}}}}");
        [spare(), pool("next", 3, 6).with(BY_KEY).with(&iam)]
    };
    let is_warned = async |file: &[Pool]| {
        site.plan(file).await.notices.iter().any(|it| it.message.contains("takes the role out of aws-auth"))
    };
    assert!(!is_warned(&replacing(BY_KEY)).await && !is_warned(&with("other")).await);
    assert!(is_warned(&with("eks-nodes")).await);
    site.converge(&with("eks-nodes")).await;
    assert!(is_warned(&with("eks-nodes")).await);
    site.sim.world().live.node_groups.clear();
    assert!(!is_warned(&with("eks-nodes")).await);
}

#[tokio::test(start_paused = true)]
async fn the_observer_sees_a_node_group_turn_degraded() {
    let (site, name) = managed(THREE, None).await;
    site.sim.repoint(&name, NEW);
    assert_eq!(site.sim.broken(), [Promise::NotDegraded].into());
}
