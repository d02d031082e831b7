use std::time::Duration;

use super::{differences, pool};
use crate::model::desired::DesiredPool;
use crate::model::labels::{LabelTest, Selector};
use crate::model::policy::{
    Amount, DrainAction, DrainRule, OldNodes, OnDrainTimeout, PodMoves, ReadinessGate, RolloutPolicy, Strategy,
};

fn policy(settings: &str) -> RolloutPolicy {
    pool(&format!("rollout: {{{settings}}}")).policy
}

#[test]
fn an_empty_section_is_the_default_policy() {
    assert_eq!(policy(""), RolloutPolicy::default());
}

#[test]
fn every_setting_reaches_the_policy_and_none_replaces_a_node() {
    let settings = "strategy: None, maxSurge: 3, maxUnavailable: 10%, readyTimeout: 1h30m, drainTimeout: 90s,
        gracePeriod: 0, onDrainTimeout: Force, oldNodes: Cordon, fallbackPools: [web], barePods: Evict,
        emptyDirPods: Block, requireRoom: false, soak: 0, podMoves: Surge, deregistrationDelay: 5m,
        approveAfterCanary: true, oneZoneAtATime: true,
        drainRules: [{namespace: ci, action: Wait}, {selector: 'app!=web', order: -2, waitForReady: false}],
        readinessGates: [{label: a}, {label: b=c}, {daemonSet: kube-system/cni}, {resource: nvidia.com/gpu}]";
    let expected = RolloutPolicy {
        strategy: Strategy::None,
        max_surge: Amount::Nodes(3),
        max_unavailable: Amount::Percent(10),
        ready_timeout: Duration::from_mins(90),
        drain_timeout: Duration::from_secs(90),
        grace_period: Some(Duration::ZERO),
        on_drain_timeout: OnDrainTimeout::Force,
        old_nodes: OldNodes::Cordon,
        fallback_pools: vec!["web".into()],
        windows: Vec::new(),
        readiness_gates: vec![
            ReadinessGate::Label { key: "a".into(), value: None },
            ReadinessGate::Label { key: "b".into(), value: Some("c".into()) },
            ReadinessGate::DaemonSet { namespace: "kube-system".into(), name: "cni".into() },
            ReadinessGate::Resource("nvidia.com/gpu".into()),
        ],
        evict_bare_pods: true,
        evict_empty_dir_pods: false,
        require_room: false,
        soak: Duration::ZERO,
        pod_moves: PodMoves::Surge,
        checks: Vec::new(),
        approve_after_canary: true,
        one_zone_at_a_time: true,
        drain_rules: vec![
            DrainRule {
                namespace: Some("ci".into()),
                selector: Selector::default(),
                action: Some(DrainAction::Wait),
                order: 0,
                wait_for_ready: true,
            },
            DrainRule {
                namespace: None,
                selector: Selector(vec![("app".into(), LabelTest::NotIn(["web".into()].into()))]),
                action: None,
                order: -2,
                wait_for_ready: false,
            },
        ],
        deregistration_delay: Some(Duration::from_mins(5)),
    };
    assert_eq!(policy(settings), expected);
    assert_eq!(differences("", &format!("rollout: {{{settings}}}")), []);
    // Fingerprints and the digests of a spec are made from the rest of the pool.
    assert_eq!(DesiredPool { policy: RolloutPolicy::default(), ..pool(&format!("rollout: {{{settings}}}")) }, pool(""));
}

#[test]
fn the_longest_duration_that_a_file_can_hold_is_kept() {
    let seconds = 9999 * 3600 + 99999 * 60 + 999_999;
    assert_eq!(policy("drainTimeout: 9999h99999m999999s").drain_timeout, Duration::from_secs(seconds));
}

#[test]
fn a_window_opens_on_its_days_in_its_zone_and_may_cross_midnight() {
    let policy = policy("windows: [{days: [Sun], start: '22:00', end: '4:00', timeZone: Europe/Berlin}]");
    let is_open = |time: &str| policy.closed(time.parse().unwrap()).is_none();
    // 2027-01-03 is a Sunday.
    let times =
        ["2027-01-03T20:59Z", "2027-01-03T21:00Z", "2027-01-04T02:59Z", "2027-01-04T03:00Z", "2027-01-04T21:00Z"];
    assert_eq!(times.map(is_open), [false, true, true, false, false]);
}
