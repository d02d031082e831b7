//! The settings under which a drain may take a workload down. A plan names them wherever it takes nodes away.

use crate::model::policy::{DrainAction, DrainRule, OnDrainTimeout, PodMoves, RolloutPolicy};
use crate::plan::step::Step;

pub fn flag(step: &mut Step) {
    if let (Some(job), Some(_)) = (&step.work.job, &step.change.nodes) {
        step.change.warnings.extend(warnings(&job.policy));
    }
}

fn warnings(policy: &RolloutPolicy) -> Vec<String> {
    let settings = [
        (
            policy.on_drain_timeout == OnDrainTimeout::Force,
            "onDrainTimeout: Force deletes the pods that outlast a drain, whatever their budgets say",
        ),
        (!policy.require_room, "requireRoom: false evicts pods that may have nowhere to run"),
        (policy.evict_bare_pods, "barePods: Evict evicts pods that nothing will make again"),
        (
            policy.pod_moves == PodMoves::Evict,
            "podMoves: Evict leaves a Deployment of one replica down until its new pod is Ready",
        ),
        (
            policy.deregistration_delay.is_some_and(|delay| delay.is_zero()),
            "deregistrationDelay: 0 terminates nodes that a load balancer may still send to",
        ),
    ];
    let settings = settings.into_iter().filter(|(set, _)| *set).map(|(_, warning)| warning.to_owned());
    let of_rules = |picks: fn(&DrainRule) -> bool, effect: &str| {
        let rules = policy.drain_rules.iter().enumerate().filter(|(_, rule)| picks(rule));
        let places: Vec<String> = rules.map(|(index, _)| index.to_string()).collect();
        (!places.is_empty()).then(|| format!("drainRules[{}]: {effect}", places.join(", ")))
    };
    let rules = [
        of_rules(|rule| rule.action == Some(DrainAction::Skip), "Skip leaves pods to go down with their node"),
        of_rules(|rule| rule.action == Some(DrainAction::Evict), "Evict evicts pods that a drain would wait for"),
        of_rules(|rule| !rule.wait_for_ready, "waitForReady: false lets a workload lose every Ready pod at once"),
    ];
    settings.chain(rules.into_iter().flatten()).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::labels::Selector;

    fn rule(action: Option<DrainAction>, wait_for_ready: bool) -> DrainRule {
        DrainRule { namespace: Some("batch".into()), selector: Selector::default(), action, order: 1, wait_for_ready }
    }

    #[test]
    fn settings_that_keep_workloads_serving_are_not_flagged() {
        let careful = RolloutPolicy {
            on_drain_timeout: OnDrainTimeout::Skip,
            pod_moves: PodMoves::Surge,
            deregistration_delay: Some(Duration::from_secs(1)),
            drain_rules: vec![rule(Some(DrainAction::Wait), true), rule(None, true)],
            ..RolloutPolicy::default()
        };
        assert_eq!([warnings(&RolloutPolicy::default()), warnings(&careful)].concat(), [""; 0]);
    }

    #[test]
    fn each_waiver_is_named_by_its_key() {
        let (usual, skip) = (RolloutPolicy::default, rule(Some(DrainAction::Skip), true));
        for (policy, start) in [
            (RolloutPolicy { on_drain_timeout: OnDrainTimeout::Force, ..usual() }, "onDrainTimeout: Force"),
            (RolloutPolicy { require_room: false, ..usual() }, "requireRoom: false"),
            (RolloutPolicy { evict_bare_pods: true, ..usual() }, "barePods: Evict"),
            (RolloutPolicy { pod_moves: PodMoves::Evict, ..usual() }, "podMoves: Evict"),
            (RolloutPolicy { deregistration_delay: Some(Duration::ZERO), ..usual() }, "deregistrationDelay: 0"),
            (
                RolloutPolicy { drain_rules: vec![skip.clone(), rule(None, true), skip], ..usual() },
                "drainRules[0, 2]: Skip",
            ),
            (
                RolloutPolicy { drain_rules: vec![rule(Some(DrainAction::Evict), true)], ..usual() },
                "drainRules[0]: Evict",
            ),
            (RolloutPolicy { drain_rules: vec![rule(None, false)], ..usual() }, "drainRules[0]: waitForReady: false"),
        ] {
            let found = warnings(&policy);
            assert!(found.len() == 1 && found[0].starts_with(start), "{start}: {found:?}");
        }
    }
}
