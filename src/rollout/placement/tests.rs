//! Each rule on a small cluster. `k8s::tests::scheduler` holds the same rules against the real scheduler.

mod neighbours;
mod nodes;
mod scale;
mod volumes;

use std::sync::Arc;

use super::*;
use crate::model::cluster::Controller;
use crate::model::labels::{LabelTest, Labels, Resources, Selector, Taint};
use crate::model::scheduling::{AffinityTerm, AttachLimits, Claim, ClaimId, HOSTNAME, Spread, ZONE};
use crate::model::workload::PodQuery;
use crate::rollout::inventory::Read;

/// The node that is emptied, unless a test says otherwise.
const OLD: &str = "old";

/// A cluster that answers each [`Need`]. Its candidates are the nodes that are not cordoned, and then the coming ones.
#[derive(Clone, Default)]
struct World {
    nodes: Vec<Node>,
    coming: Vec<Node>,
    emptied: BTreeSet<NodeName>,
    growth: Vec<Growth>,
    pods: Vec<Pod>,
    claims: BTreeMap<String, Claim>,
    limits: Option<AttachLimits>,
    daemon_sets: Option<Vec<Pod>>,
}

struct Outcome {
    fits: Vec<Fit>,
    inventory: Inventory,
    rounds: usize,
}

impl World {
    /// [`OLD`] in zone a, and these nodes, each in the zone that its name starts with.
    fn of(others: &[&str]) -> Self {
        let nodes = others.iter().map(|name| node(name, &name[..1])).chain([node(OLD, "a")]).collect();
        Self { nodes, emptied: [OLD.into()].into(), daemon_sets: Some(vec![]), ..Self::default() }
    }

    fn with(mut self, pods: impl IntoIterator<Item = Pod>) -> Self {
        self.pods.extend(pods);
        self
    }

    fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.iter_mut().find(|node| node.name.as_str() == name).unwrap()
    }

    fn evict(&self, pod: &Pod) -> Fit {
        self.run(std::slice::from_ref(pod), Move::Evict).fits.remove(0)
    }

    fn surge(&self, pod: &Pod) -> Fit {
        self.run(std::slice::from_ref(pod), Move::Surge).fits.remove(0)
    }

    /// The nodes that would take `pod`.
    fn takers(&self, pod: &Pod) -> Vec<&str> {
        let takes = |name: &NodeName| {
            self.run_among(std::slice::from_ref(pod), Move::Evict, &|node| node.name == *name).fits == [Fit::Fits]
        };
        self.nodes.iter().chain(&self.coming).filter(|node| takes(&node.name)).map(|node| node.name.as_str()).collect()
    }

    fn run(&self, moving: &[Pod], how: Move) -> Outcome {
        self.run_among(moving, how, &|_| true)
    }

    fn run_among(&self, moving: &[Pod], how: Move, allowed: &dyn Fn(&Node) -> bool) -> Outcome {
        let distinct: BTreeMap<_, _> = self.pods.iter().chain(moving).map(|pod| (&pod.id, pod)).collect();
        let pods: Vec<_> = distinct.into_values().cloned().map(Arc::new).collect();
        let mut inventory =
            Inventory { nodes: self.nodes.iter().cloned().map(Arc::new).collect(), ..Inventory::default() };
        inventory.nodes.sort_by(|one, other| one.name.cmp(&other.name));
        self.answer(Need::Pods(self.emptied.iter().cloned().map(PodQuery::OnNode).collect()), &pods, &mut inventory);
        for rounds in 0..100 {
            let candidates =
                self.nodes.iter().filter(|node| !node.unschedulable).chain(&self.coming).map(Cow::Borrowed);
            let mut placement =
                Placement::new(&inventory, candidates.collect(), self.emptied.clone(), self.growth.clone());
            match moving.iter().map(|pod| placement.place(pod, how, allowed)).collect() {
                Ok(fits) => return Outcome { fits, inventory, rounds },
                Err(need) => self.answer(need, &pods, &mut inventory),
            }
        }
        panic!("it never stops asking");
    }

    fn answer(&self, need: Need, pods: &[Arc<Pod>], inventory: &mut Inventory) {
        let within =
            |namespace: &Option<String>, pod: &Pod| namespace.as_ref().is_none_or(|it| *it == pod.id.namespace);
        let finds = |query: &PodQuery, pod: &Pod| match query {
            PodQuery::OnNode(name) => pod.node.as_ref() == Some(name),
            PodQuery::Matching { namespace, selector } => within(namespace, pod) && selector.matches(&pod.labels),
            PodQuery::WithWideAntiAffinity { namespace } => {
                within(namespace, pod) && PodInfo::as_it_is(pod).repels_widely()
            }
            PodQuery::OwnedBy(_) => panic!("placement has no use for {query:?}"),
        };
        match need {
            Need::Pods(queries) => inventory.pods.extend(queries.into_iter().map(|query| {
                let found = pods.iter().filter(|pod| finds(&query, pod)).cloned().collect();
                (query, found)
            })),
            Need::Claims(ids) => {
                let claim = |id: &ClaimId| self.claims.get(&id.name).cloned().unwrap_or(Claim::Forbidden);
                inventory.claims.extend(ids.iter().map(|id| (id.clone(), claim(id))));
            }
            Need::AttachLimits => inventory.attach_limits = Read::from(self.limits.clone()),
            Need::DaemonSets => inventory.daemon_sets = Read::from(self.daemon_sets.clone()),
            other => panic!("placement has no use for {other:?}"),
        }
    }
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn resources(cpus: i64, pods: i64) -> Resources {
    [("cpu".to_owned(), cpus * 1000), ("pods".to_owned(), pods * 1000)].into()
}

/// With four CPUs.
fn node(name: &str, zone: &str) -> Node {
    let labels = labels(&[(HOSTNAME, name), (ZONE, zone)]);
    Node { name: name.into(), ready: true, labels, allocatable: resources(4, 110), ..Node::default() }
}

/// It asks for one CPU, and its label `app` is its name up to the first dash.
fn pod(name: &str, node: &str) -> Pod {
    Pod {
        id: PodId { namespace: "shop".to_owned(), name: name.to_owned(), uid: name.to_owned() },
        node: Some(node.into()),
        labels: labels(&[("app", name.split('-').next().unwrap())]),
        requests: resources(1, 1),
        ..Pod::default()
    }
}

fn sized(cpus: i64, pod: Pod) -> Pod {
    Pod { requests: resources(cpus, 1), ..pod }
}

fn daemon(pod: Pod) -> Pod {
    Pod { controller: Some(Controller { kind: "DaemonSet".to_owned(), ..Controller::default() }), ..pod }
}

fn is(key: &str, value: &str) -> Selector {
    Selector(vec![(key.to_owned(), LabelTest::In([value.to_owned()].into()))])
}

fn taint(key: &str, effect: &str) -> Taint {
    Taint { key: key.to_owned(), value: String::new(), effect: effect.to_owned() }
}

fn term(app: &str, key: &str) -> AffinityTerm {
    let namespaces = ["shop".to_owned()].into();
    AffinityTerm { topology_key: key.to_owned(), selector: Some(is("app", app)), namespaces, namespace_selector: None }
}

fn avoiding(term: AffinityTerm, mut pod: Pod) -> Pod {
    pod.constraints.anti_affinity.push(term);
    pod
}

/// Over the pods of its own app, with a skew of one.
fn spread(key: &str, mut pod: Pod) -> Pod {
    pod.constraints.spread.push(Spread {
        topology_key: key.to_owned(),
        max_skew: 1,
        min_domains: 1,
        selector: Some(is("app", &pod.labels["app"])),
        honors_affinity: true,
        honors_taints: false,
    });
    pod
}

fn growth(zones: &[&str], headroom: usize) -> Vec<Growth> {
    vec![Growth { models: zones.iter().map(|zone| node("next", zone)).collect(), headroom }]
}

fn nowhere(why: &str) -> Fit {
    Fit::Nowhere(why.to_owned())
}
