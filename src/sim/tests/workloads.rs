//! Controllers, the scheduler, volumes, and what a copy keeps of them.

use super::*;
use crate::model::cluster::{Pod, Surged};
use crate::model::scheduling::{Claim, HOSTNAME, ZONE};
use crate::model::workload::{PodQuery, TEMPLATE_HASH};

pub fn surged(pod: &Pod) -> Surged {
    Surged { deployment: pod.workload().unwrap().name, hash: pod.labels[TEMPLATE_HASH].clone() }
}

fn unscheduled(sim: &Sim, workload: &str) -> usize {
    sim.pods_of(workload).iter().filter(|pod| pod.node.is_none()).count()
}

async fn evict_first(sim: &Sim, workload: &str) -> NodeName {
    let pod = sim.pods_of(workload).remove(0);
    let node = pod.node.clone().unwrap();
    sim.patch_node(&node, &cordon()).await.unwrap();
    assert_eq!(sim.evict(&pod.id, None).await.unwrap(), Eviction::Accepted);
    node
}

#[tokio::test(start_paused = true)]
async fn a_surged_pod_is_replaced_and_counted_by_its_budget_until_it_is_restored() {
    let (sim, _) = world(2, 2);
    sim.deploy(Workload::new("solo", 1).min_available(1));
    let pod = sim.pods_of("solo").remove(0);
    for (seconds, allowed) in [(5, 0), (30, 1)] {
        sim.surge_pod(&pod.id, &surged(&pod)).await.unwrap();
        wait(seconds).await;
        assert_eq!((sim.pods_of("solo").len(), budgets(&sim).await[0].disruptions_allowed), (2, allowed));
        sim.restore_pod(&pod.id, &surged(&pod)).await.unwrap();
        wait(30).await;
        assert_eq!(sim.pods_of("solo"), std::slice::from_ref(&pod));
    }
    assert_eq!(sim.lowest_serving("solo"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_workload_follows_its_replicas_while_admission_lets_it() {
    let (sim, _) = world(2, 2);
    sim.deploy(Workload::new("api", 2));
    sim.refuse_new_pods(true);
    sim.scale("api", 4);
    assert_eq!(sim.pods_of("api").len(), 2);
    sim.refuse_new_pods(false);
    wait(30).await;
    assert_eq!(sim.serving("api"), 4);
    sim.scale("api", 1);
    assert_eq!(sim.serving("api"), 1);
    sim.undeploy("api");
    wait(30).await;
    assert_eq!(sim.pods_of("api"), []);
}

#[tokio::test(start_paused = true)]
async fn a_job_ends_by_itself_or_fails_at_its_backoff_limit() {
    for (backoff_limit, failed) in [(0, true), (1, false)] {
        let (sim, _) = world(2, 2);
        sim.deploy(Workload::job("batch", 1, backoff_limit, Duration::from_secs(100)));
        evict_first(&sim, "batch").await;
        wait(129).await;
        assert_eq!((sim.job_failed("batch"), sim.serving("batch")), (failed, usize::from(!failed)));
        wait(1).await;
        assert_eq!(sim.pods_of("batch"), []);
    }
}

#[tokio::test(start_paused = true)]
async fn the_scheduler_honours_ports_and_affinity() {
    let (sim, _) = world(4, 4);
    sim.deploy(Workload::new("anchor", 1));
    for (workload, left) in [
        (Workload::new("port", 5).host_port(80), 1),
        (Workload::new("zones", 5).apart(ZONE), 2),
        (Workload::new("near", 3).near("anchor", HOSTNAME).apart(HOSTNAME), 2),
        (Workload::new("alone", 1).near("absent", ZONE), 1),
        (Workload::new("db", 6).kind("StatefulSet").zonal_volume(), 0),
    ] {
        sim.deploy(workload.clone());
        assert_eq!(unscheduled(&sim, workload.name()), left, "{}", workload.name());
    }
    assert_eq!(sim.pods(&PodQuery::WithWideAntiAffinity { namespace: None }).await.unwrap().len(), 5);
    assert_eq!(sim.pods(&PodQuery::OwnedBy(vec!["db".into()])).await.unwrap().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_node_at_its_attach_limit_takes_no_more_volumes() {
    for (limit, left) in [(1, 1), (2, 0)] {
        let (sim, _) = world(6, 6);
        sim.limit_volumes(limit);
        sim.deploy(Workload::new("db", 6).kind("StatefulSet").zonal_volume());
        evict_first(&sim, "db").await;
        wait(30).await;
        assert_eq!((unscheduled(&sim, "db"), sim.broken().len()), (left, left));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cordoned_node_is_a_domain_of_a_spread_until_it_is_gone() {
    let (sim, _) = world(3, 3);
    sim.deploy(Workload::new("api", 3).spread(HOSTNAME));
    let node = evict_first(&sim, "api").await;
    wait(60).await;
    assert_eq!(unscheduled(&sim, "api"), 1);
    let instance = sim.node(&node).await.unwrap().unwrap().instance.clone().unwrap();
    write(&sim, &"web".into(), GroupWrite::Terminate { instance, decrement: false }).await.unwrap();
    sim.delete_node(&node).await.unwrap();
    assert_eq!((unscheduled(&sim, "api"), sim.violations()), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_volume_moves_six_minutes_late_if_its_machine_dies_first() {
    for (dies, seconds) in [(false, 40), (true, 400)] {
        let (sim, _) = world(6, 6);
        sim.deploy(Workload::new("db", 1).kind("StatefulSet").zonal_volume());
        let node = evict_first(&sim, "db").await;
        wait(30).await;
        let node = sim.node(&node).await.unwrap().unwrap();
        assert_eq!((node.volumes.len(), sim.attachments().await.unwrap().unwrap().len()), (1, 1));
        if dies {
            sim.lose_instance(node.instance.as_ref().unwrap());
        }
        wait(seconds - 1).await;
        assert_eq!(sim.serving("db"), 0);
        wait(1).await;
        let host = sim.node(sim.pods_of("db")[0].node.as_ref().unwrap()).await.unwrap().unwrap();
        assert_eq!((sim.serving("db"), &host.labels[ZONE], &host.volumes), (1, &node.labels[ZONE], &node.volumes));
    }
}

#[tokio::test(start_paused = true)]
async fn leaving_standby_adds_one_to_desired_capacity_where_that_is_allowed() {
    let (sim, group) = world(1, 1);
    let (instance, launch) = (first(&sim, &group).0, || ["Launch".to_owned()].into());
    let exit = async || write(&sim, &group, GroupWrite::ExitStandby(instance.clone())).await.map_err(|it| it.kind);
    write(&sim, &group, GroupWrite::EnterStandby(instance.clone())).await.unwrap();
    wait(90).await;
    assert_eq!(exit().await, Err(ErrorKind::Refused));
    write(&sim, &group, sizes(0, 3)).await.unwrap();
    write(&sim, &group, GroupWrite::SuspendProcesses(launch())).await.unwrap();
    assert_eq!(exit().await, Err(ErrorKind::Refused));
    write(&sim, &group, GroupWrite::ResumeProcesses(launch())).await.unwrap();
    sim.deny_exit_standby(true);
    assert_eq!(exit().await, Err(ErrorKind::Denied));
    sim.deny_exit_standby(false);
    for state in [Lifecycle::Pending, Lifecycle::InService] {
        exit().await.unwrap();
        let group = sim.group(&group);
        assert_eq!((group.desired_capacity, group.instances.len(), group.instances[0].state), (2, 2, state));
        wait(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_autoscaler_removes_an_instance_that_never_registers_with_a_decrement() {
    let (sim, group) = world(0, 2);
    sim.never_joins(IMAGE);
    sim.operator_sets_desired(&group, 1);
    sim.remove_unregistered_after(Duration::from_secs(200));
    sim.start_autoscaler();
    for (seconds, desired) in [(199, 1), (1, 0)] {
        wait(seconds).await;
        assert_eq!(sim.group(&group).desired_capacity, desired);
    }
}

async fn copy_of(real: &Sim) -> Sim {
    let mut pods = BTreeMap::new();
    for node in real.all_nodes() {
        pods.insert(node.name.clone(), real.pods_on(&node.name));
    }
    let facts = real.world().facts.clone();
    let live = real.world().live.clone();
    let sim = Sim::new(real.clock(), &facts, Settings { seed: 1, ..Settings::default() });
    sim.load(&live);
    sim.load_cluster(&ClusterCopy::around(real, real.all_nodes(), pods).await.unwrap());
    sim
}

#[tokio::test(start_paused = true)]
async fn a_copy_shows_what_the_cluster_did_and_hides_what_it_hid() {
    for first_rbac in [false, true] {
        let (real, _) = world(3, 3);
        real.deploy(Workload::daemon_set("logs"));
        real.deploy(Workload::new("db", 2).kind("StatefulSet").zonal_volume());
        real.add_load_balancer();
        real.use_first_rbac(first_rbac);
        let (sim, pod) = (copy_of(&real).await, real.pods_of("db").remove(0));
        let (ids, claims) = ([pod.workload().unwrap()].into(), pod.claim_ids().collect());
        let view = async |sim: &Sim| {
            let lists =
                (sim.attach_limits().await, sim.attachments().await, sim.daemon_sets().await, sim.services().await);
            (sim.workloads(&ids).await.unwrap(), sim.claims(&claims).await.unwrap(), lists)
        };
        let seen = view(&sim).await;
        assert_eq!(seen, view(&real).await);
        assert_eq!(seen.0.values().all(|workload| workload.spec.is_none()), first_rbac);
        assert_eq!(seen.1.values().all(|claim| *claim == Claim::Forbidden), first_rbac);
        evict_first(&sim, "db").await;
        wait(30).await;
        assert_eq!(unscheduled(&sim, "db"), usize::from(!first_rbac));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_node_has_its_own_zone_and_name_its_siblings_limits_and_no_volumes() {
    let (sim, group) = world(1, 2);
    let (_, node) = first(&sim, &group);
    let labels = [("disk.example.com/zone", "us-east-1a"), ("disk.example.com/node", node.as_str())];
    let labels = labels.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).into();
    sim.edit_node(&node, &NodePatch { labels, ..NodePatch::default() });
    sim.limit_volumes(7);
    sim.deploy(Workload::new("db", 1).zonal_volume());
    sim.operator_sets_desired(&group, 2);
    sim.settle();
    let (new, limits) = (sim.nodes_of(&group).remove(1), sim.attach_limits().await.unwrap().unwrap());
    assert_eq!(new.labels["disk.example.com/zone"], "us-east-1b");
    assert_eq!(new.labels["disk.example.com/node"], new.name.as_str());
    assert_eq!((new.volumes.len(), &limits[&new.name]), (0, &limits[&node]));
}
