//! cluster-autoscaler: what it adds beside a rollout, the taints that it shares with one, and its pod's credentials.

use std::time::Duration;

use serde_json::json;

use super::file::{NEW, OLD, pool};
use super::site::{Site, group, wait};
use crate::autoscaler::admit;
use crate::model::cluster::NodePatch;
use crate::model::cluster_autoscaler::admission::{Admission, Credentials};
use crate::model::cluster_autoscaler::{self, IDENTITY_ANNOTATION};
use crate::model::labels::Taint;
use crate::model::milestone::Milestone::Draining;
use crate::model::object::{Manifest, ObjectKind, ObjectWrite};
use crate::model::outcome::Status;
use crate::ports::{ClusterRead, ClusterWrite};
use crate::sim::Call;
use crate::testing::trial::Workload;

/// The greatest desired capacity of a pool of 4 full nodes, which gets one more pod `after` seconds of a rollout.
async fn peak(surge: u32, max: u32, after: u64, counts_standby: bool) -> u32 {
    let web = pool("web", 4, max).autoscaled().rollout(&format!("maxSurge: {surge}"));
    let site = Site::new(&[web.on(OLD)]).await;
    site.sim.deploy(Workload::new("api", 4).requests(1000, 128).shutdown(Duration::from_mins(5)));
    if counts_standby {
        site.sim.autoscaler_counts_standby();
    }
    site.sim.start_autoscaler();
    let desired = || site.sim.group(&group("web")).desired_capacity;
    let mut peak = 0;
    let watch = async {
        wait(after).await;
        site.sim.deploy(Workload::new("burst", 1).requests(1000, 128));
        loop {
            wait(1).await;
            peak = peak.max(desired());
        }
    };
    let file = [web.on(NEW)];
    tokio::select! { biased; () = site.converge(&file) => {}, () = watch => {} }
    wait(15 * 60).await;
    assert_eq!((desired(), site.pending_pods().await), (5, 0), "{}", site.log());
    peak
}

#[tokio::test(start_paused = true)]
async fn it_adds_at_most_one_spare_node_for_each_in_standby_and_takes_them_back() {
    for surge in 1..=3 {
        let mut peaks = Vec::new();
        for after in [20, 150, 300, 600] {
            peaks.push(peak(surge, 20, after, true).await);
        }
        assert_eq!(peaks.iter().max(), Some(&(5 + surge)), "maxSurge {surge}: {peaks:?}");
    }
    assert_eq!(peak(2, 20, 600, false).await, 5);
    assert!(peak(2, 6, 600, true).await <= 6);
}

#[tokio::test(start_paused = true)]
async fn no_drain_starts_until_the_new_node_has_lost_a_declared_startup_taint() {
    let web = pool("web", 1, 2).with("taints: [{key: warming, effect: PreferNoSchedule, startup: true}]");
    let (site, file) = (Site::busy(&[web.on(OLD)]).await, [web.on(NEW)]);
    let taint = Taint { key: "warming".into(), value: String::new(), effect: "PreferNoSchedule".into() };
    let old = site.sim.nodes_of(&group("web"))[0].name.clone();
    let agent = async {
        let new = loop {
            wait(1).await;
            if let Some(node) = site.sim.all_nodes().into_iter().find(|node| node.name != old) {
                break node.name.clone();
            }
        };
        let patch = |taint| NodePatch { taints: [("warming".to_owned(), taint)].into(), ..NodePatch::default() };
        site.sim.edit_node(&new, &patch(Some(taint)));
        wait(600).await;
        assert!(site.moments(Draining).is_empty() && site.log().contains("warming"), "{}", site.log());
        site.sim.edit_node(&new, &patch(None));
    };
    site.during(site.converge(&file), agent).await;
}

/// Deploys a pod whose association is unknown to the webhook for `late`. Gives the status, the seconds that it took,
/// the evictions, and what the last pod got.
async fn admitted(late: Duration) -> (Status, i64, usize, Credentials) {
    let site = Site::new(&[pool("web", 1, 2)]).await;
    site.sim.withhold_credentials(late);
    let body = json!({"spec": {"template": {"metadata": {"annotations": {IDENTITY_ANNOTATION: "a"}}}}});
    let manifest = Manifest { id: cluster_autoscaler::object(ObjectKind::Deployment), body };
    site.sim.write_object(&ObjectWrite::Apply(manifest)).await.unwrap();
    let (started, wanted) = (site.now(), Admission { identity: "a".into(), credentials: Credentials::PodIdentity });
    let status = admit::ensure(&site.sim, &site, &wanted).await.unwrap();
    let evictions = site.sim.writes().iter().filter(|(_, call)| matches!(call, Call::Evict(_))).count();
    let pod = site.sim.addon_pods().await.unwrap().remove(0);
    (status, site.now().duration_since(started).as_secs(), evictions, pod.credentials)
}

#[tokio::test(start_paused = true)]
async fn its_pod_is_made_again_until_it_has_credentials_or_the_deadline_passes() {
    let (status, _, evictions, got) = admitted(Duration::ZERO).await;
    assert_eq!((status, evictions, got), (Status::Done, 0, Credentials::PodIdentity));
    let (status, _, evictions, got) = admitted(Duration::from_secs(10)).await;
    assert_eq!((status, evictions, got), (Status::Done, 4, Credentials::PodIdentity));

    let (status, seconds, evictions, _) = admitted(Duration::from_hours(1)).await;
    let Status::Failed { message, hint: Some(hint), .. } = status else { panic!("{status:?}") };
    assert!(message.contains("Pod Identity credentials") && hint.contains("webhook"), "{message}: {hint}");
    assert!((180..185).contains(&seconds) && evictions < 15, "{seconds} s, {evictions} evictions");
}
