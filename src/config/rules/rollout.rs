//! Rollout settings under which nothing could ever move.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use super::{Report, Section, suggestion};
use crate::config::Config;
use crate::config::file::{DrainAction, DrainRule, Pool, Rollout, Strategy};
use crate::config::selector::{SELECTOR_HINT, parse_selector};

pub fn check(config: &Config, report: &mut Report) {
    let pools: BTreeSet<&str> = config.file.worker.node_pools.iter().map(|pool| pool.name.as_str()).collect();
    report.each_pool(|pool, section| check_pool(pool, &pools, section));
    // The defaults govern the drain of a pool that has left the file, even if no pool inherits them.
    check_values(&config.default_rollout, &mut report.under("worker.defaults".to_owned()));
}

fn check_pool(pool: &Pool, pools: &BTreeSet<&str>, section: &mut Section) {
    let rollout = &pool.rollout;
    check_policy(rollout, section);
    if rollout.strategy == Strategy::Autoscaler && !pool.is_autoscaled() {
        let hint = "set autoscaling.clusterAutoscaler.enabled, or use strategy Surge";
        section.depending_on(&["autoscaling", "clusterAutoscaler", "enabled"]).error(
            "rollout.strategy",
            "strategy Autoscaler needs an autoscaled pool",
            hint,
        );
    }
    for (index, name) in rollout.fallback_pools.iter().enumerate().filter(|(_, name)| !pools.contains(name.as_str())) {
        let hint = || suggestion(name, pools.iter().copied(), "name another pool of this file");
        let path = format!("rollout.fallbackPools[{index}]");
        section.depending_on(&["name"]).error_with(&path, format!("there is no pool named `{name}`"), hint);
    }
}

pub fn is_zero(amount: &str) -> bool {
    !amount.contains(|digit| matches!(digit, '1'..='9'))
}

pub fn check_policy(rollout: &Rollout, section: &mut Section) {
    if rollout.strategy != Strategy::Autoscaler
        && rollout.max_surge.as_deref().is_some_and(is_zero)
        && rollout.max_unavailable.as_deref().is_none_or(is_zero)
    {
        let message = "maxSurge and maxUnavailable are both zero, so no node could be replaced";
        section.depending_on(&["strategy", "maxUnavailable"]).error("rollout.maxSurge", message, "raise one of them");
    }
    check_values(rollout, section);
}

/// What is wrong whatever the other keys say.
fn check_values(rollout: &Rollout, section: &mut Section) {
    for (key, timeout) in [("readyTimeout", &rollout.ready_timeout), ("drainTimeout", &rollout.drain_timeout)] {
        if timeout.as_deref().is_some_and(is_zero) {
            section.error(
                &format!("rollout.{key}"),
                format!("{key} is zero"),
                "every wait has a deadline; give one such as 15m",
            );
        }
    }
    for (index, window) in rollout.windows.iter().enumerate() {
        if let Some(zone) = window.time_zone.as_ref().filter(|zone| TimeZone::get(zone).is_err()) {
            let path = format!("rollout.windows[{index}].timeZone");
            section.error_with(&path, format!("`{zone}` is not a time zone"), || {
                let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
                suggestion(zone, known.iter().map(String::as_str), "use an IANA name, such as Europe/Berlin or UTC")
            });
        }
    }
    for (index, gate) in rollout.readiness_gates.iter().enumerate() {
        if [&gate.label, &gate.daemon_set, &gate.resource].into_iter().flatten().count() != 1 {
            let message = "a readiness gate needs exactly one of label, daemonSet and resource";
            section.depending_on(&["label", "daemonSet", "resource"]).error(
                &format!("rollout.readinessGates[{index}]"),
                message,
                "make each a list entry of its own",
            );
        }
    }
    for (index, rule) in rollout.drain_rules.iter().enumerate() {
        let path = format!("rollout.drainRules[{index}]");
        // A value of the wrong shape has been reported, and the rule would be misjudged without it.
        let read = [
            ("namespace", rule.namespace.is_some()),
            ("selector", rule.selector.is_some()),
            ("action", rule.action.is_some()),
            ("order", rule.order.is_some()),
            ("waitForReady", rule.wait_for_ready.is_some()),
        ];
        if read.iter().any(|(key, is_read)| !is_read && section.is_written(&format!("{path}.{key}"))) {
            continue;
        }
        check_drain_rule(rule, &path, section);
        if picks_every_pod(rule) && index + 1 < rollout.drain_rules.len() {
            let message = "this drain rule is never reached: the one before it has no namespace or selector";
            let hint = "the first rule that picks a pod decides, so put the widest last";
            section.error(&format!("rollout.drainRules[{}]", index + 1), message, hint);
        }
    }
}

fn picks_every_pod(rule: &DrainRule) -> bool {
    rule.namespace.is_none() && rule.selector.as_deref().is_none_or(|text| text.trim().is_empty())
}

fn check_drain_rule(rule: &DrainRule, path: &str, section: &mut Section) {
    if let Some(Err(fault)) = rule.selector.as_deref().map(parse_selector) {
        section.error(&format!("{path}.selector"), format!("this is not a label selector: {fault}"), SELECTOR_HINT);
    }
    if rule.action.is_none() && rule.order.is_none() && rule.wait_for_ready.is_none() {
        section.error(
            path,
            "this drain rule sets none of action, order and waitForReady",
            "add one, or remove the rule",
        );
    }
    if rule.action != Some(DrainAction::Skip) {
        return;
    }
    if picks_every_pod(rule) {
        let message = "Skip with no namespace or selector would terminate every node undrained";
        section.error(&format!("{path}.action"), message, "say which pods may go down with their node");
    }
    for (key, is_set) in [("order", rule.order.is_some()), ("waitForReady", rule.wait_for_ready.is_some())] {
        if is_set {
            let message = format!("{key} has no effect with Skip, under which pods are not moved");
            section.error(&format!("{path}.{key}"), message, format!("remove {key}, or choose another action"));
        }
    }
}
