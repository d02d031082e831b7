//! The calls by which a rollout moves instances.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Cloud, Seed, change, populate, send};
use crate::model::ids::InstanceId;
use crate::model::live::{Group, Lifecycle};
use crate::model::write::{GroupUpdate, GroupWrite, Write};
use crate::ports::{ErrorKind, Select};

const DEADLINE: Duration = Duration::from_mins(15);
const POLL: Duration = Duration::from_secs(1);

/// Whether no instance is between states, and the group has none to launch or to remove.
fn is_at_rest(group: &Group) -> bool {
    let (serving, desired) = (in_state(group, Lifecycle::InService).len(), group.desired_capacity as usize);
    let protected = group.running().all(|it| it.protected || it.state == Lifecycle::Standby);
    group.running().all(|it| matches!(it.state, Lifecycle::InService | Lifecycle::Standby))
        && (serving == desired || (serving > desired && protected))
}

/// Changes the group `web`, and gives it once it has been at rest for long enough to show that no launch follows.
pub(super) async fn settle(cloud: &impl Cloud, seed: &Seed, write: GroupWrite) -> Group {
    let mut group = change(cloud, seed, write).await;
    let started = Instant::now();
    let mut resting_since: Option<Instant> = None;
    loop {
        resting_since = is_at_rest(&group).then(|| resting_since.unwrap_or_else(Instant::now));
        if resting_since.is_some_and(|since| since.elapsed() >= seed.quiet()) {
            return group;
        }
        assert!(started.elapsed() < DEADLINE, "the group's instances did not come to rest: {group:?}");
        sleep(POLL.max(seed.lag())).await;
        group = cloud.groups(&Select::Named(seed.names(&["web"]))).await.unwrap().remove(0);
    }
}

fn sizes(min: u32, max: u32) -> GroupWrite {
    GroupWrite::from(GroupUpdate { min_size: Some(min), max_size: Some(max), ..GroupUpdate::default() })
}

fn in_state(group: &Group, state: Lifecycle) -> Vec<InstanceId> {
    group.running().filter(|it| it.state == state).map(|it| it.id.clone()).collect()
}

/// Two instances in service, at the group's minimum.
async fn two_instances(cloud: &impl Cloud, seed: &Seed) -> [InstanceId; 2] {
    populate(cloud, seed).await;
    in_state(&settle(cloud, seed, sizes(2, 5)).await, Lifecycle::InService).try_into().unwrap()
}

pub async fn standby_brings_one_replacement_however_often_it_is_asked_for(cloud: &impl Cloud, seed: &Seed) {
    let [old, _] = two_instances(cloud, seed).await;
    for _ in 0..2 {
        let group = settle(cloud, seed, GroupWrite::EnterStandby(old.clone())).await;
        assert_eq!(in_state(&group, Lifecycle::Standby), std::slice::from_ref(&old));
        assert_eq!((group.desired_capacity, in_state(&group, Lifecycle::InService).len()), (2, 2));
    }
}

pub async fn leaving_standby_adds_one_to_capacity_once_and_only_within_the_maximum(cloud: &impl Cloud, seed: &Seed) {
    let [old, _] = two_instances(cloud, seed).await;
    settle(cloud, seed, GroupWrite::EnterStandby(old.clone())).await;
    change(cloud, seed, sizes(2, 2)).await;
    let at_maximum =
        send(cloud, seed, &Write::Group(seed.name("web").into(), GroupWrite::ExitStandby(old.clone()))).await;
    assert_eq!(at_maximum.map_err(|error| error.kind), Err(ErrorKind::Refused));
    change(cloud, seed, sizes(2, 5)).await;
    for _ in 0..2 {
        let group = settle(cloud, seed, GroupWrite::ExitStandby(old.clone())).await;
        let serving = in_state(&group, Lifecycle::InService);
        assert!(group.desired_capacity == 3 && serving.len() == 3 && serving.contains(&old), "{group:?}");
    }
}

pub async fn terminating_a_standby_instance_launches_nothing(cloud: &impl Cloud, seed: &Seed) {
    let [old, _] = two_instances(cloud, seed).await;
    let serving = in_state(&settle(cloud, seed, GroupWrite::EnterStandby(old.clone())).await, Lifecycle::InService);
    for _ in 0..2 {
        let group = settle(cloud, seed, GroupWrite::Terminate { instance: old.clone(), decrement: false }).await;
        assert_eq!((group.desired_capacity, group.running().count()), (2, 2));
        assert_eq!(in_state(&group, Lifecycle::InService), serving);
    }
}

pub async fn a_terminated_instance_is_replaced_unless_it_is_decremented(cloud: &impl Cloud, seed: &Seed) {
    let [first, second] = two_instances(cloud, seed).await;
    let group = settle(cloud, seed, GroupWrite::Terminate { instance: first.clone(), decrement: false }).await;
    let serving = in_state(&group, Lifecycle::InService);
    assert!(serving.len() == 2 && !serving.contains(&first), "{serving:?}");

    let decrement = GroupWrite::Terminate { instance: second, decrement: true };
    let at_minimum = send(cloud, seed, &Write::Group(seed.name("web").into(), decrement.clone())).await;
    assert_eq!(at_minimum.map_err(|error| error.kind), Err(ErrorKind::Refused));
    change(cloud, seed, sizes(0, 5)).await;
    let group = settle(cloud, seed, decrement).await;
    assert_eq!((group.desired_capacity, group.running().count()), (1, 1));
}

pub async fn protected_instances_outlast_a_lower_maximum(cloud: &impl Cloud, seed: &Seed) {
    let [kept, other] = two_instances(cloud, seed).await;
    change(cloud, seed, GroupWrite::Protect { instances: [kept.clone(), other.clone()].into(), protected: true }).await;
    let group = settle(cloud, seed, sizes(0, 1)).await;
    assert_eq!((group.desired_capacity, group.running().filter(|it| it.protected).count()), (1, 2));
    let group = settle(cloud, seed, GroupWrite::Protect { instances: [other].into(), protected: false }).await;
    assert_eq!(in_state(&group, Lifecycle::InService), [kept]);
}

pub async fn a_machine_tells_its_image_its_address_and_its_end(cloud: &impl Cloud, seed: &Seed) {
    let [running, ended] = two_instances(cloud, seed).await;
    settle(cloud, seed, GroupWrite::Terminate { instance: ended.clone(), decrement: false }).await;
    let unknown = "i-0badbad0badbad000".into();
    let machines = cloud.machines(&[running.clone(), ended.clone(), unknown].into()).await.unwrap();
    assert_eq!((machines.len(), machines[&running].gone, machines[&ended].gone), (2, false, true));
    assert!(machines[&running].image_id == seed.image && machines[&running].private_ip.is_some());
}
