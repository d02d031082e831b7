//! Rollout settings under which nothing could ever move.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use super::{Section, suggestion};
use crate::config::file::{File, Pool, Rollout, Strategy};

pub fn check(file: &File, pool: &Pool, section: &mut Section) {
    let rollout = &pool.rollout;
    check_policy(rollout, section);
    if rollout.strategy == Strategy::Autoscaler && !pool.is_autoscaled() {
        let hint = "set autoscaling.clusterAutoscaler.enabled, or use strategy Surge";
        section.error("rollout.strategy", "strategy Autoscaler needs an autoscaled pool", hint);
    }
    if rollout.fallback_pools.is_empty() {
        return;
    }
    let pools: BTreeSet<&str> = file.worker.node_pools.iter().map(|pool| pool.name.as_str()).collect();
    for (index, name) in rollout.fallback_pools.iter().enumerate().filter(|(_, name)| !pools.contains(name.as_str())) {
        let hint = suggestion(name, pools.iter().copied(), "name another pool of this file");
        section.error(&format!("rollout.fallbackPools[{index}]"), format!("there is no pool named `{name}`"), hint);
    }
}

pub fn check_policy(rollout: &Rollout, section: &mut Section) {
    let is_zero = |text: &String| !text.contains(|c| matches!(c, '1'..='9'));
    if rollout.strategy != Strategy::Autoscaler
        && rollout.max_surge.as_ref().is_some_and(is_zero)
        && rollout.max_unavailable.as_ref().is_none_or(is_zero)
    {
        let message = "maxSurge and maxUnavailable are both zero, so no node could be replaced";
        section.error("rollout.maxSurge", message, "raise one of them");
    }
    for (key, timeout) in [("readyTimeout", &rollout.ready_timeout), ("drainTimeout", &rollout.drain_timeout)] {
        if timeout.as_ref().is_some_and(is_zero) {
            section.error(
                &format!("rollout.{key}"),
                format!("{key} is zero"),
                "every wait has a deadline; give one such as 15m",
            );
        }
    }
    for (index, window) in rollout.windows.iter().enumerate() {
        if let Some(zone) = window.time_zone.as_ref().filter(|zone| TimeZone::get(zone).is_err()) {
            let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
            let hint =
                suggestion(zone, known.iter().map(String::as_str), "use an IANA name, such as Europe/Berlin or UTC");
            section.error(&format!("rollout.windows[{index}].timeZone"), format!("`{zone}` is not a time zone"), hint);
        }
    }
    for (index, gate) in rollout.readiness_gates.iter().enumerate() {
        if [&gate.label, &gate.daemon_set, &gate.resource].into_iter().flatten().count() != 1 {
            let message = "a readiness gate needs exactly one of label, daemonSet and resource";
            section.error(&format!("rollout.readinessGates[{index}]"), message, "make each a list entry of its own");
        }
    }
}
