//! The calls by which a rollout moves instances.

use std::time::Duration;

use super::{Cloud, Seed, change, populate, set};
use crate::model::ids::InstanceId;
use crate::model::live::{Group, Lifecycle};
use crate::model::write::{GroupUpdate, GroupWrite, Write};
use crate::ports::{ErrorKind, Select};

/// The group `web`, once none of its instances is between states.
async fn at_rest(cloud: &impl Cloud) -> Group {
    for _ in 0..300 {
        let group = cloud.groups(&Select::Named(set(&["web"]))).await.unwrap().remove(0);
        if group.running().all(|it| matches!(it.state, Lifecycle::InService | Lifecycle::Standby)) {
            return group;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    panic!("the group's instances did not come to rest")
}

async fn settle(cloud: &impl Cloud, write: GroupWrite) -> Group {
    change(cloud, write).await;
    at_rest(cloud).await
}

fn sizes(min: u32, max: u32) -> GroupWrite {
    GroupWrite::Update(GroupUpdate { min_size: Some(min), max_size: Some(max), ..GroupUpdate::default() })
}

fn in_state(group: &Group, state: Lifecycle) -> Vec<InstanceId> {
    group.running().filter(|it| it.state == state).map(|it| it.id.clone()).collect()
}

/// Two instances in service, at the group's minimum.
async fn two_instances(cloud: &impl Cloud, seed: &Seed) -> [InstanceId; 2] {
    populate(cloud, seed).await;
    in_state(&settle(cloud, sizes(2, 5)).await, Lifecycle::InService).try_into().unwrap()
}

pub async fn standby_brings_one_replacement_however_often_it_is_asked_for(cloud: &impl Cloud, seed: &Seed) {
    let [old, _] = two_instances(cloud, seed).await;
    for _ in 0..2 {
        let group = settle(cloud, GroupWrite::EnterStandby(old.clone())).await;
        assert_eq!(in_state(&group, Lifecycle::Standby), std::slice::from_ref(&old));
        assert_eq!((group.desired_capacity, in_state(&group, Lifecycle::InService).len()), (2, 2));
    }
}

pub async fn leaving_standby_adds_one_to_capacity_once_and_only_within_the_maximum(cloud: &impl Cloud, seed: &Seed) {
    let [old, _] = two_instances(cloud, seed).await;
    settle(cloud, GroupWrite::EnterStandby(old.clone())).await;
    change(cloud, sizes(2, 2)).await;
    let at_maximum = cloud.write(&Write::Group("web".into(), GroupWrite::ExitStandby(old.clone()))).await;
    assert_eq!(at_maximum.map_err(|error| error.kind), Err(ErrorKind::Refused));
    change(cloud, sizes(2, 5)).await;
    for _ in 0..2 {
        let group = settle(cloud, GroupWrite::ExitStandby(old.clone())).await;
        let serving = in_state(&group, Lifecycle::InService);
        assert!(group.desired_capacity == 3 && serving.len() == 3 && serving.contains(&old), "{group:?}");
    }
}

pub async fn terminating_a_standby_instance_launches_nothing(cloud: &impl Cloud, seed: &Seed) {
    let [old, _] = two_instances(cloud, seed).await;
    let serving = in_state(&settle(cloud, GroupWrite::EnterStandby(old.clone())).await, Lifecycle::InService);
    for _ in 0..2 {
        let group = settle(cloud, GroupWrite::Terminate { instance: old.clone(), decrement: false }).await;
        assert_eq!((group.desired_capacity, group.running().count()), (2, 2));
        assert_eq!(in_state(&group, Lifecycle::InService), serving);
    }
}

pub async fn a_terminated_instance_is_replaced_unless_it_is_decremented(cloud: &impl Cloud, seed: &Seed) {
    let [first, second] = two_instances(cloud, seed).await;
    let group = settle(cloud, GroupWrite::Terminate { instance: first.clone(), decrement: false }).await;
    let serving = in_state(&group, Lifecycle::InService);
    assert!(serving.len() == 2 && !serving.contains(&first), "{serving:?}");

    let decrement = GroupWrite::Terminate { instance: second, decrement: true };
    let at_minimum = cloud.write(&Write::Group("web".into(), decrement.clone())).await;
    assert_eq!(at_minimum.map_err(|error| error.kind), Err(ErrorKind::Refused));
    change(cloud, sizes(0, 5)).await;
    let group = settle(cloud, decrement).await;
    assert_eq!((group.desired_capacity, group.running().count()), (1, 1));
}

pub async fn protected_instances_outlast_a_lower_maximum(cloud: &impl Cloud, seed: &Seed) {
    let [kept, other] = two_instances(cloud, seed).await;
    change(cloud, GroupWrite::Protect { instances: [kept.clone(), other.clone()].into(), protected: true }).await;
    let group = settle(cloud, sizes(0, 1)).await;
    assert_eq!((group.desired_capacity, group.running().filter(|it| it.protected).count()), (1, 2));
    let group = settle(cloud, GroupWrite::Protect { instances: [other].into(), protected: false }).await;
    assert_eq!(in_state(&group, Lifecycle::InService), [kept]);
}

pub async fn a_machine_tells_its_image_its_address_and_its_end(cloud: &impl Cloud, seed: &Seed) {
    let [running, ended] = two_instances(cloud, seed).await;
    settle(cloud, GroupWrite::Terminate { instance: ended.clone(), decrement: false }).await;
    let unknown = "i-0badbad0badbad000".into();
    let machines = cloud.machines(&[running.clone(), ended.clone(), unknown].into()).await.unwrap();
    assert_eq!((machines.len(), machines[&running].gone, machines[&ended].gone), (2, false, true));
    assert!(machines[&running].image_id == seed.image && machines[&running].private_ip.is_some());
}
