//! Converts a pool's `rollout` section to a [`RolloutPolicy`].

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;

use crate::config::file::{self, PodRule, Rollout};
use crate::config::parse_selector;
use crate::model::duration;
use crate::model::policy::{
    Amount, DrainAction, DrainRule, OldNodes, OnDrainTimeout, PodMoves, PoolOrder, ReadinessGate, RolloutPolicy,
    Strategy,
};
use crate::model::window::Window;

/// Parse errors are ignored here, because validation has already rejected them.
pub fn policy(rollout: &Rollout) -> RolloutPolicy {
    let default = RolloutPolicy::default();
    let evicts = |rule: Option<PodRule>| rule.map(|rule| rule == PodRule::Evict);
    RolloutPolicy {
        strategy: match rollout.strategy {
            file::Strategy::Surge => Strategy::Surge,
            file::Strategy::Autoscaler => Strategy::Autoscaler,
            file::Strategy::None => Strategy::None,
        },
        max_surge: amount(rollout.max_surge.as_deref()).unwrap_or(default.max_surge),
        max_unavailable: amount(rollout.max_unavailable.as_deref()).unwrap_or(default.max_unavailable),
        ready_timeout: rollout.ready_timeout.as_deref().and_then(duration::parse).unwrap_or(default.ready_timeout),
        drain_timeout: rollout.drain_timeout.as_deref().and_then(duration::parse).unwrap_or(default.drain_timeout),
        grace_period: rollout.grace_period.as_deref().and_then(duration::parse),
        on_drain_timeout: match rollout.on_drain_timeout {
            file::OnDrainTimeout::Fail => OnDrainTimeout::Fail,
            file::OnDrainTimeout::Skip => OnDrainTimeout::Skip,
            file::OnDrainTimeout::Force => OnDrainTimeout::Force,
        },
        old_nodes: match rollout.old_nodes {
            file::OldNodes::Avoid => OldNodes::Avoid,
            file::OldNodes::Cordon => OldNodes::Cordon,
            file::OldNodes::Keep => OldNodes::Keep,
        },
        fallback_pools: rollout.fallback_pools.iter().map(|name| name.as_str().into()).collect(),
        windows: rollout.windows.iter().filter_map(window).collect(),
        readiness_gates: rollout.readiness_gates.iter().filter_map(gate).collect(),
        evict_bare_pods: evicts(rollout.bare_pods).unwrap_or(default.evict_bare_pods),
        evict_empty_dir_pods: evicts(rollout.empty_dir_pods).unwrap_or(default.evict_empty_dir_pods),
        require_room: rollout.require_room.unwrap_or(default.require_room),
        soak: rollout.soak.as_deref().and_then(duration::parse).unwrap_or(default.soak),
        pod_moves: match rollout.pod_moves {
            file::PodMoves::Auto => PodMoves::Auto,
            file::PodMoves::Surge => PodMoves::Surge,
            file::PodMoves::Evict => PodMoves::Evict,
        },
        drain_rules: rollout.drain_rules.iter().filter_map(drain_rule).collect(),
        deregistration_delay: rollout.deregistration_delay.as_deref().and_then(duration::parse),
        checks: rollout.checks.iter().filter_map(file::Check::to_model).collect(),
        approve_after_canary: rollout.approve_after_canary,
        one_zone_at_a_time: rollout.one_zone_at_a_time,
    }
}

/// A pool's policy, under which a new node also has to lose the taints that the file declares as startup taints.
pub fn of_pool(pool: &file::Pool) -> RolloutPolicy {
    let mut policy = policy(&pool.rollout);
    let declared = pool.taints.iter().filter(|taint| taint.startup);
    policy.readiness_gates.extend(declared.map(|taint| ReadinessGate::Untainted(taint.key.clone())));
    policy
}

pub fn order(file: &file::File) -> PoolOrder {
    match file.worker.node_pool_rolling_strategy {
        file::RollingStrategy::Sequential => PoolOrder::Sequential,
        file::RollingStrategy::Parallel => PoolOrder::Parallel,
        file::RollingStrategy::AvailabilityZone => PoolOrder::AvailabilityZone,
    }
}

fn amount(text: Option<&str>) -> Option<Amount> {
    match text?.strip_suffix('%') {
        Some(percent) => percent.parse().ok().map(Amount::Percent),
        None => text?.parse().ok().map(Amount::Nodes),
    }
}

fn window(window: &file::Window) -> Option<Window> {
    let time = |text: &str| Time::strptime("%H:%M", text).ok();
    let days = Weekday::Monday.cycle_forward().take(7).enumerate();
    let open =
        days.filter(|(index, _)| window.days.is_empty() || window.days.iter().any(|day| *day as usize == *index));
    Some(Window {
        days: open.map(|(_, day)| day).collect(),
        start: time(&window.start)?,
        end: time(&window.end)?,
        zone: TimeZone::get(window.time_zone.as_deref().unwrap_or("UTC")).ok()?,
    })
}

fn gate(gate: &file::ReadinessGate) -> Option<ReadinessGate> {
    let label = gate.label.as_deref().map(|label| match label.split_once('=') {
        Some((key, value)) => ReadinessGate::Label { key: key.to_owned(), value: Some(value.to_owned()) },
        None => ReadinessGate::Label { key: label.to_owned(), value: None },
    });
    let daemon_set = gate.daemon_set.as_deref().and_then(|id| id.split_once('/'));
    let daemon_set =
        daemon_set.map(|(namespace, name)| ReadinessGate::DaemonSet { namespace: namespace.into(), name: name.into() });
    label.or(daemon_set).or(gate.resource.clone().map(ReadinessGate::Resource))
}

fn drain_rule(rule: &file::DrainRule) -> Option<DrainRule> {
    Some(DrainRule {
        namespace: rule.namespace.clone(),
        selector: parse_selector(rule.selector.as_deref().unwrap_or_default()).ok()?,
        action: rule.action.map(|action| match action {
            file::DrainAction::Evict => DrainAction::Evict,
            file::DrainAction::Wait => DrainAction::Wait,
            file::DrainAction::Skip => DrainAction::Skip,
        }),
        order: rule.order.unwrap_or(0),
        wait_for_ready: rule.wait_for_ready.unwrap_or(true),
    })
}
