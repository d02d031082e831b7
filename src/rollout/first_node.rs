//! Decides whether a new or grown group has brought its first node. AWS accepts a group that can launch nothing, and
//! tells of failed launches only afterwards.

use std::collections::BTreeMap;
use std::time::Duration;

use super::canary::LAUNCH_FAILURE_GRACE;
use super::snapshot::NodeIndex;
use super::turn::READ_LAG;
use crate::model::ids::InstanceId;
use crate::model::live::{Group, Instance, LaunchFailure, Lifecycle, Machine};
use crate::model::outcome::Status;
use crate::model::words;
use crate::model::work::FirstNode;

pub struct Seen<'a> {
    pub group: Option<&'a Group>,
    /// `None` when Kubernetes is out of reach. An instance in service is then enough.
    pub nodes: Option<&'a NodeIndex<'a>>,
    pub machines: &'a BTreeMap<InstanceId, Machine>,
    /// The group's last launch, if it failed.
    pub failure: Option<LaunchFailure>,
    pub waited: Duration,
}

pub enum Verdict {
    /// What is awaited, in words.
    Waiting(String),
    Over(Status),
}

#[derive(Default)]
pub struct Memory {
    /// When a launch was first seen to fail, and the latest failure. An instance that fails can show for a moment.
    failing: Option<(Duration, LaunchFailure)>,
}

impl FirstNode {
    pub fn newcomers<'a>(&self, group: &'a Group) -> impl Iterator<Item = &'a Instance> {
        group.running().filter(|instance| !self.known.contains(&instance.id))
    }
}

pub fn judge(awaited: &FirstNode, seen: Seen<'_>, memory: &mut Memory) -> Verdict {
    let name = &awaited.group;
    let Some(group) = seen.group else {
        return match seen.waited < READ_LAG {
            true => Verdict::Waiting(format!("group {name} to show")),
            false => Verdict::Over(Status::blocked(format!("group {name} no longer exists"))),
        };
    };
    let node = |instance: &Instance| seen.nodes?.node(&instance.id, seen.machines);
    let new: Vec<_> = awaited.newcomers(group).collect();
    let serves = |it: &&Instance| {
        it.state == Lifecycle::InService && (seen.nodes.is_none() || node(it).is_some_and(|node| node.ready))
    };
    let is_fresh = group.spec.min_size >= awaited.min_size || seen.waited >= READ_LAG;
    if new.iter().any(serves) || (new.is_empty() && group.unlaunched() == 0 && is_fresh) {
        return Verdict::Over(Status::Done);
    }
    if let Some(failure) = seen.failure {
        memory.failing = Some((memory.failing.as_ref().map_or(seen.waited, |(since, _)| *since), failure));
    }
    let furthest = new.iter().max_by_key(|it| (node(it).is_some(), it.state == Lifecycle::InService));
    let failing = memory.failing.as_ref().filter(|_| furthest.is_none());
    let what = match (furthest, furthest.and_then(|it| node(it)), failing) {
        (Some(it), ..) if it.state != Lifecycle::InService => format!("{} to be in service", it.id),
        (_, Some(node), _) => format!("{} to be Ready", node.name),
        (Some(it), None, _) => format!("{} to join the cluster", it.id),
        (None, _, Some((_, failure))) => format!("group {name} to launch an instance: {}", failure.message),
        (None, ..) => format!("group {name} to launch an instance"),
    };
    let deadline = failing.map_or(awaited.timeout, |(since, _)| awaited.timeout.min(*since + LAUNCH_FAILURE_GRACE));
    if seen.waited < deadline {
        return Verdict::Waiting(what);
    }
    let message = format!("gave up after {} waiting for {what}", words::span(deadline.as_secs()));
    let look = furthest.map(|it| format!("; read `aws ec2 get-console-output --instance-id {}`", it.id));
    let error_type = failing.map(|(_, failure)| failure.error_type()).unwrap_or_default();
    Verdict::Over(Status::Blocked { message: message + &look.unwrap_or_default(), error_type, holdups: [].into() })
}
