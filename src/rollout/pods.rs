//! Which of a node's pods have to leave, in what order, and which will not.

use jiff::Timestamp;

use crate::model::cluster::{Budget, Node, Pod, PodId, PodPhase};
use crate::model::policy::Policy;
use crate::model::words;

/// `system-cluster-critical`; `system-node-critical` is just above it.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// The pods that keep `node` from being drained.
///
/// DaemonSet and mirror pods would come straight back, and finished ones hold nothing. A node that is not
/// Ready cannot confirm that a pod has stopped, so there a pod is gone when its grace period is.
pub fn remaining<'a>(node: &Node, pods: &'a [Pod], now: Timestamp) -> Vec<&'a Pod> {
    let abandoned = |pod: &Pod| !node.ready && pod.deleted_at.is_some_and(|end| end <= now);
    pods.iter()
        .filter(|pod| !pod.is_daemon() && !pod.mirror && pod.phase != PodPhase::Finished && !abandoned(pod))
        .collect()
}

/// Why we will not ask for `pod` to be evicted.
pub fn objection(pod: &Pod, policy: &Policy) -> Option<String> {
    let id = &pod.id;
    if pod.deleted_at.is_some() {
        None
    } else if let Some(annotation) = &pod.do_not_evict {
        Some(format!("pod {id} is annotated {annotation}"))
    } else if pod.controller.is_none() && !policy.evict_bare_pods {
        Some(format!("pod {id} has no controller to make it again (see rollout.barePods)"))
    } else if pod.empty_dir && !policy.evict_empty_dir_pods {
        Some(format!("pod {id} would lose its emptyDir (see rollout.emptyDirPods)"))
    } else {
        None
    }
}

/// Why the API server would refuse to evict `pod` now.
pub fn held_by(pod: &Pod, budgets: &[Budget]) -> Option<String> {
    let covering: Vec<&Budget> = budgets.iter().filter(|budget| budget.covers(pod)).collect();
    match covering[..] {
        [budget] if budget.holds(pod) => Some(format!("budget {budget} allows no disruption of pod {}", pod.id)),
        [_, _, ..] if pod.phase == PodPhase::Running && pod.deleted_at.is_none() => {
            Some(format!("pod {} is under more than one budget: {}", pod.id, words::some_of(covering)))
        }
        _ => None,
    }
}

/// The pods whose turn it is: ordinary ones, then critical ones, which those may depend on, then our own.
pub fn next_tier<'a>(remaining: &[&'a Pod], own: Option<&PodId>) -> Vec<&'a Pod> {
    let is_own = |pod: &Pod| own.is_some_and(|own| own.namespace == pod.id.namespace && own.name == pod.id.name);
    let tier = |pod: &Pod| (is_own(pod), pod.priority >= CRITICAL_PRIORITY);
    let first = remaining.iter().map(|pod| tier(pod)).min();
    remaining.iter().copied().filter(|pod| Some(tier(pod)) == first).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::cluster::Controller;

    fn pod(name: &str, kind: &str) -> Pod {
        let controller = Some(Controller { kind: kind.into(), ..Controller::default() });
        Pod {
            id: PodId { namespace: "shop".into(), name: name.into(), uid: name.into() },
            controller,
            ..Pod::default()
        }
    }

    fn names(pods: &[&Pod]) -> Vec<String> {
        pods.iter().map(|pod| pod.id.name.clone()).collect()
    }

    #[test]
    fn daemon_mirror_and_finished_pods_do_not_hold_a_node() {
        let pods = [
            pod("agent", "DaemonSet"),
            Pod { mirror: true, ..pod("static", "Node") },
            Pod { phase: PodPhase::Finished, ..pod("job", "Job") },
            pod("web", "ReplicaSet"),
        ];
        assert_eq!(names(&remaining(&Node::default(), &pods, Timestamp::UNIX_EPOCH)), ["web"]);
    }

    #[test]
    fn a_pod_past_its_grace_period_is_waited_for_only_on_a_ready_node() {
        let pods = [Pod { deleted_at: Some(Timestamp::UNIX_EPOCH), ..pod("web", "ReplicaSet") }];
        let left = |ready| remaining(&Node { ready, ..Node::default() }, &pods, Timestamp::MAX).len();
        assert_eq!((left(true), left(false)), (1, 0));
    }

    #[test]
    fn bare_pods_block_and_empty_dirs_do_not_unless_the_policy_says_otherwise() {
        let pods = [Pod { controller: None, ..pod("bare", "") }, Pod { empty_dir: true, ..pod("cache", "ReplicaSet") }];
        let blocked = |policy: Policy| pods.each_ref().map(|pod| objection(pod, &policy).is_some());
        assert_eq!(blocked(Policy::default()), [true, false]);
        assert_eq!(
            blocked(Policy { evict_bare_pods: true, evict_empty_dir_pods: false, ..Policy::default() }),
            [false, true]
        );
    }

    #[test]
    fn critical_pods_leave_after_ordinary_ones_and_our_own_pod_last() {
        let (own, web) = (pod("poolwright", "ReplicaSet"), pod("web", "ReplicaSet"));
        let dns = Pod { priority: CRITICAL_PRIORITY, ..pod("dns", "ReplicaSet") };
        assert_eq!(names(&next_tier(&[&own, &dns, &web], Some(&own.id))), ["web"]);
        assert_eq!(names(&next_tier(&[&own, &dns], Some(&own.id))), ["dns"]);
    }
}
