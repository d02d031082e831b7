//! Placement against the real kube-scheduler, on generated cases that are read through the adapter.
//!
//! Each case is judged, and then acted out: the pod is deleted or surged, and its stand-in is created.
//! `--nocapture` shows the figures.

mod case;
mod pods;
mod rule;
mod stage;

use std::borrow::Cow;
use std::collections::BTreeMap;

use self::case::Case;
use self::rule::Rule;
use self::stage::Outcome;
use super::kubernetes::ControlPlane;
use super::{connect, from_file};
use crate::k8s::Kube;
use crate::model::cluster::Pod;
use crate::model::workload::PodQuery;
use crate::ports::ClusterRead;
use crate::rollout::inventory::{Inventory, Need};
use crate::rollout::placement::{Fit, Placement, future_node};

const CASES: u64 = 600;

/// The cases that share the cluster at a time. They have at most 200 nodes, so anti-affinity is read in all namespaces.
const BATCH: u64 = 50;

/// Of the pods that the scheduler binds. The cases include what placement is wary of on purpose: terminating
/// partners, and namespaces that are selected by their labels.
const MOST_REFUSED_PERCENT: usize = 3;

struct Trial {
    case: Case,
    fit: Fit,
    /// The rules without any one of which a pod that fits nowhere would have been said to fit.
    decisive: Vec<Rule>,
    outcome: Outcome,
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
async fn no_pod_that_is_said_to_fit_stays_pending() {
    let plane = ControlPlane::start();
    stage::prepare(&plane, (0..CASES).map(Case::generate));
    let mut trials = Vec::new();
    for first in (0..CASES).step_by(BATCH as usize) {
        let cases: Vec<_> = (first..first + BATCH).map(Case::generate).collect();
        stage::set(&plane, &cases);
        // A new connection, since an older one's nodes may trail the server.
        let kube = connect(&from_file(&plane.admin.kubeconfig)).await.unwrap();
        let mut inventory = Inventory { nodes: kube.nodes().await.unwrap(), ..Inventory::default() };
        let (mut fits, mut decisive) = (Vec::new(), Vec::new());
        for case in &cases {
            let (fit, rules) = judge(&kube, &mut inventory, case).await;
            fits.push(fit);
            decisive.push(rules);
        }
        drop(kube);
        let outcomes = stage::act_out(&plane, &cases, &fits);
        for (((case, fit), decisive), outcome) in cases.into_iter().zip(fits).zip(decisive).zip(outcomes) {
            let promised = matches!(fit, Fit::Fits | Fit::OnceNodeIsGone);
            assert!(!(promised && matches!(outcome, Outcome::Pending(_))), "{fit:?}, but {outcome:?}: {case}");
            trials.push(Trial { case, fit, decisive, outcome });
        }
        stage::clear(&plane);
    }
    check_the_figures(&trials);
}

fn check_the_figures(trials: &[Trial]) {
    let count = |test: &dyn Fn(&Trial) -> bool| trials.iter().filter(|trial| test(trial)).count();
    let bound = count(&|trial| trial.outcome == Outcome::Bound);
    let later = count(&|trial| trial.outcome == Outcome::BoundOnceNodeWasGone);
    let pending = || trials.iter().filter(|trial| matches!(trial.outcome, Outcome::Pending(_)));
    let refused = Vec::from_iter(trials.iter().filter(|it| it.outcome == Outcome::Bound && it.fit != Fit::Fits));
    let decided = Rule::ALL.map(|rule| (rule, pending().filter(|trial| trial.decisive.contains(&rule)).count()));

    println!(
        "{} cases: {bound} bound, {later} once the node was gone, {} left Pending",
        trials.len(),
        pending().count()
    );
    println!("refused though bound: {} ({:.1}%)", refused.len(), 100.0 * refused.len() as f64 / bound as f64);
    refused.iter().for_each(|trial| println!("  case {}: {:?}", trial.case.name, trial.fit));
    println!("rightly refused by one rule alone: {:?}", BTreeMap::from(decided));

    assert!(bound.min(pending().count()) >= trials.len() / 4 && later >= 5, "the cases are one-sided");
    for (rule, cases) in decided {
        assert!(cases >= 3, "too few cases would show that {rule:?} is ignored");
    }
    assert!(refused.len() * 100 <= bound * MOST_REFUSED_PERCENT, "too many were refused");
}

async fn judge(kube: &Kube, inventory: &mut Inventory, case: &Case) -> (Fit, Vec<Rule>) {
    let query = PodQuery::OnNode(case.old_node().into());
    read(kube, inventory, Need::Pods([query.clone()].into())).await;
    let pod = Pod::clone(inventory.pods[&query].iter().find(|pod| pod.id.name == case.old_pod()).unwrap());
    let fit = place(kube, inventory, case, &pod).await;
    assert!(!matches!(fit, Fit::CannotTell(_) | Fit::OncePoolGrows), "{fit:?}: {case}");
    let mut decisive = Vec::new();
    for rule in case.rules.iter().filter(|_| fit != Fit::Fits) {
        let (mut pod, mut inventory) = (pod.clone(), inventory.clone());
        rule.ignore(case, &mut pod, &mut inventory);
        if place(kube, &mut inventory, case, &pod).await == Fit::Fits {
            decisive.push(*rule);
        }
    }
    (fit, decisive)
}

async fn place(kube: &Kube, inventory: &mut Inventory, case: &Case, pod: &Pod) -> Fit {
    for _ in 0..20 {
        let old = inventory.node(&case.old_node().into()).unwrap();
        let coming = case.coming.iter().map(|it| Cow::Owned(future_node(old, None, &it.zone, &it.name)));
        let own = inventory.nodes.iter().filter(|node| node.labels["case"] == case.name && !node.unschedulable);
        let candidates = own.map(|node| Cow::Borrowed(node.as_ref())).chain(coming).collect();
        let mut placement = Placement::new(inventory, candidates, [old.name.clone()].into(), Vec::new());
        match placement.place(pod, case.how, &|_| true) {
            Ok(fit) => return fit,
            Err(need) => read(kube, inventory, need).await,
        }
    }
    panic!("placement never stops asking: {case}");
}

async fn read(kube: &Kube, inventory: &mut Inventory, need: Need) {
    match need {
        Need::Pods(queries) => {
            for query in queries {
                let pods = kube.pods(&query).await.unwrap();
                inventory.pods.insert(query, pods);
            }
        }
        Need::Claims(ids) => inventory.claims.extend(kube.claims(&ids).await.unwrap()),
        Need::AttachLimits => inventory.attach_limits = kube.attach_limits().await.unwrap().into(),
        Need::DaemonSets => inventory.daemon_sets = kube.daemon_sets().await.unwrap().into(),
        other => panic!("placement has no use for {other:?}"),
    }
}
