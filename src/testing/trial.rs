//! What tests can do to a [`Sim`], and ask of it. None of it counts as a write of ours.
//!
//! ```text
//! let sim = Sim::sample(Settings::default());        // or Sim::new with facts of your own
//! let group = sim.add_group("web", 3, 10);           // 3 Ready nodes on IMAGE; or apply a file and settle()
//! sim.deploy(Workload::new("api", 6).max_unavailable(1));
//! sim.start_autoscaler();
//! tokio::select! { () = sim.kill_after(7) => {}, outcome = run(&sim) => {} }
//! assert_eq!(sim.violations(), NONE);
//! assert_eq!(sim.leftover_marks(), NONE);
//! ```
//!
//! | For | Use |
//! |---|---|
//! | A world | `sample`, `add_group`, `repoint`, `deploy`, `scale`, `undeploy`, `add_budget`, `remove_budget` |
//! | Services | `add_load_balancer` (it targets nodes), `add_hash_service` (it selects by the template hash) |
//! | Odd nodes | `use_custom_node_names`, `omit_provider_ids` (both before the nodes boot), `set_ready`, `set_os`, `recover`, `limit_volumes` |
//! | Bad launches | `never_joins`, `fails_to_launch`, `no_capacity`, `cap_instances(group, n)`, `lift_caps`, `mend_launches` |
//! | Bad versions | `spoil(image, flaw)`, with a [`Flaw`]: `OnlyDaemonsStart`, `NothingStarts`, `GoesNotReady`, `PodsTurnUnready(after)`; `cure(image)` |
//! | Refusals | `refuse_new_pods(bool)`, `use_first_rbac(bool)`, `deny_exit_standby(bool)` |
//! | Other actors | `lose_instance`, `uncordon`, `edit_node`, `edit_group`, `operator_sets_desired`, `hold_terminations(time)` |
//! | cluster-autoscaler | `start_autoscaler`, `autoscaler_adds`, `autoscaler_counts_standby`, `withhold_credentials(time)`, `remove_unregistered_after(time)` (15 minutes) |
//! | EKS | `add_node_group`, with an [`EksQuirk`]; `node_group_now`, `set_node_group_status` |
//! | A bad API | `lag_groups`, `fail_calls`, `stall_writes`, `lose_replies`, `lose_replies_to`, `kill_after` |
//! | Looking at nodes | `group`, `nodes_of`, `all_nodes`, `node_on`, `image_of`, `writes`, `leftover_marks` |
//! | Looking at pods | `pods_of`, `serving`, `lowest_serving`, `evictions`, `job_failed` (each by workload), `restarts` |
//! | The observer | `violations`, `broken` (which [`Promise`]s), `left_behind` (after a run that ended by itself) |
//! | What it expects | `waive(&[promise])`, `waive_for(workload)`, `expect_deregistration(time)`, `expect_capacity(group, max_unavailable)` |
//!
//! | A [`Workload`] | Use |
//! |---|---|
//! | Its kind | `new` (a Deployment), `daemon_set`, `per_node`, `job(name, pods, backoff_limit, run_time)`, `.kind("StatefulSet")`, `.kind("Other")` (no spec), `.bare()` |
//! | Its strategy | `.rolling(max_surge, max_unavailable)` (25% each), `.recreate()` |
//! | Its budget | `.max_unavailable(n)` (zero forbids all), `.min_available(n)` |
//! | Its pace | `.start(time)`, `.shutdown(time)`, `.crashing()` |
//! | Its place | `.requests`, `.on_nodes`, `.host_port`, `.apart(key)`, `.near(workload, key)`, `.spread(key)`, `.tolerating_all()` |
//! | Its data | `.zonal_volume()`, `.local_volume()`, `.empty_dir()` |
//! | The rest | `.critical()`, `.do_not_evict()`, `.with(edit)` |
//!
//! A workload named `poolwright` or `cluster-autoscaler` is reported by `hosts`. A volume is free 10 s after its pod has
//! gone, or 6 minutes later if its node is not Ready by then. `Force` needs `waive_for`, as does a pod that a rule
//! skips; `podMoves: Evict` needs `waive(&[Promise::NoGap])`, and `requireRoom: false` `Promise::Place`.

mod autoscaler;
mod checker;
mod deploy;
mod faults;
mod flaws;
mod node_groups;
mod observer;
mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::checker::Promise;
pub use self::flaws::{Flaw, Mishap};
pub use self::node_groups::EksQuirk;
pub use self::workload::Workload;
use crate::model::cluster::{Node, NodePatch, Pod};
use crate::model::facts::{Account, Facts, InstanceType};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::labels::Selector;
use crate::model::live::{Group, Launch, Lifecycle, VersionRef};
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::model::spec::{GroupSpec, TemplateData};
use crate::model::workload::PodQuery;
use crate::model::write::{GroupUpdate, GroupWrite, TemplateWrite, Write, Written};
use crate::ports::Clock;
use crate::sim::world::{Kubelet, World};
use crate::sim::{Settings, Sim};

/// The image that [`Sim::add_group`] launches.
pub const IMAGE: &str = "ami-old";
/// Its instance type: 4 vCPUs and 16 GiB.
pub const INSTANCE_TYPE: &str = "m6i.xlarge";
/// What a list of findings should equal.
pub const NONE: [&str; 0] = [];

/// Every node has this CSI driver, and the label by which its volumes select a zone.
const DRIVER: &str = "ebs.csi.aws.com";
const DRIVER_ZONE: &str = "topology.ebs.csi.aws.com/zone";
const ATTACH_LIMIT: u32 = 25;

type Limits = BTreeMap<String, Option<u32>>;

#[derive(Default)]
pub struct Trial {
    faults: faults::Faults,
    checker: checker::Checker,
    autoscaler: autoscaler::Autoscaler,
    observer: observer::Observer,
    flaws: flaws::Flaws,
    managed: node_groups::Managed,
    workloads: Vec<Workload>,
    cluster_name: Option<String>,
    custom_names: bool,
    no_provider_ids: bool,
}

impl Trial {
    pub fn knows_cluster(&self, name: &str) -> bool {
        self.cluster_name.as_ref().is_none_or(|known| known == name)
    }

    /// A registering node and its attach limits, as the test wants them.
    pub fn customise(&self, mut node: Node, mut limits: Limits) -> (Node, Limits) {
        if self.custom_names {
            node.name = node.name.as_str().replace("ip-240-", "rack").replace("simulated", "example.com").into();
            node.labels.insert(HOSTNAME.into(), node.name.to_string());
        }
        node.instance = node.instance.filter(|_| !self.no_provider_ids);
        node.labels.insert(DRIVER_ZONE.into(), node.labels[ZONE].clone());
        limits.entry(DRIVER.into()).or_insert(Some(ATTACH_LIMIT));
        (node, limits)
    }
}

fn machine(image: &str) -> Box<TemplateData> {
    let (image_id, instance_type) = (Some(image.into()), Some(INSTANCE_TYPE.into()));
    Box::new(TemplateData { image_id, instance_type, ..TemplateData::default() })
}

impl Sim {
    /// An empty world that knows [`INSTANCE_TYPE`], and `subnet-a` to `subnet-c` in three zones.
    pub fn sample(settings: Settings) -> Self {
        let size = InstanceType { arch: "x86_64".into(), vcpus: 4, memory_mib: 16 * 1024, ..InstanceType::default() };
        let facts = Facts {
            account: Account { id: "123456789012".into(), partition: "aws".into() },
            subnet_zones: ["a", "b", "c"].map(|it| (format!("subnet-{it}"), format!("us-east-1{it}"))).into(),
            instance_types: BTreeMap::from([(INSTANCE_TYPE.into(), size)]),
            ..Facts::default()
        };
        Self::new(Clock::starting_at("2026-01-05T12:00:00Z".parse().unwrap()), &facts, settings)
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    fn meddle<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world();
        let result = act(&mut world);
        world.remember_groups();
        result
    }

    /// A settled group of `size` nodes with a minimum of zero, in every known subnet, on a template of its name.
    pub fn add_group(&self, name: &str, size: u32, max_size: u32) -> GroupName {
        let group = GroupName::from(name);
        self.meddle(|world| {
            let template = TemplateWrite::Create { data: machine(IMAGE), description: String::new(), tags: [].into() };
            world.write(&Write::Template(name.into(), template)).unwrap();
            let subnets = world.facts.subnet_zones.keys().cloned().collect();
            let spec = Box::new(GroupSpec { max_size, subnets, ..GroupSpec::default() });
            let launch = Launch { template: name.into(), version: VersionRef::Number(1) };
            world.write_group(&group, &GroupWrite::Create { spec, launch, tags: [].into(), hooks: [].into() }).unwrap();
            assert!(world.set_desired(&group, size), "{size} is over the maximum");
            world.settle();
        });
        group
    }

    /// Points a group from [`Self::add_group`] at a new version with this image.
    pub fn repoint(&self, group: &GroupName, image: &str) -> Launch {
        self.meddle(|world| {
            let version = TemplateWrite::AddVersion { data: machine(image), description: String::new() };
            let Ok(Written::Version(number)) = world.write(&Write::Template(group.to_string(), version)) else {
                panic!("{group} has no template of its name")
            };
            let launch = Launch { template: group.to_string(), version: VersionRef::Number(number) };
            let update = GroupUpdate { launch: Some((launch.clone(), None)), ..GroupUpdate::default() };
            world.write_group(group, &GroupWrite::from(update)).unwrap();
            launch
        })
    }

    /// The group as it truly is, without lag or faults.
    pub fn group(&self, name: &GroupName) -> Group {
        self.world().live.groups[name].clone()
    }

    pub fn has_group(&self, name: &GroupName) -> bool {
        self.world().live.groups.contains_key(name)
    }

    pub fn image_of(&self, id: &InstanceId) -> String {
        self.world().servers[id].machine.image_id.clone()
    }

    /// The node of an instance, with or without a providerID.
    /// `None` once its template is gone.
    pub fn image_in(&self, launch: &Launch) -> Option<String> {
        self.world().live.version(launch)?.data.image_id.clone()
    }

    pub fn node_on(&self, id: &InstanceId) -> Option<Arc<Node>> {
        Some(self.world().kubelet_of(id)?.node.clone())
    }

    /// The nodes of the group's running instances, oldest first.
    pub fn nodes_of(&self, group: &GroupName) -> Vec<Arc<Node>> {
        let world = self.world();
        world.live.groups[group].running().filter_map(|it| Some(world.kubelet_of(&it.id)?.node.clone())).collect()
    }

    /// Without this, the cluster answers to any name.
    pub fn name_cluster(&self, name: &str) {
        self.world().trial.cluster_name = Some(name.into());
    }

    pub fn use_custom_node_names(&self) {
        self.world().trial.custom_names = true;
    }

    pub fn omit_provider_ids(&self) {
        self.world().trial.no_provider_ids = true;
    }

    pub fn all_nodes(&self) -> Vec<Arc<Node>> {
        self.world().kubelets.values().map(|kubelet| kubelet.node.clone()).collect()
    }

    /// How many volumes each node can have attached, not counting one yet to be made. Later nodes take after these.
    pub fn limit_volumes(&self, limit: u32) {
        self.world().kubelets.values_mut().for_each(|it| it.attach_limits = [(DRIVER.into(), Some(limit))].into());
    }

    /// With the finished ones, which no port shows.
    pub fn pods_on(&self, node: &NodeName) -> Vec<Pod> {
        self.world().pods_on(node).map(|pod| Pod::clone(pod)).collect()
    }

    pub fn unscheduled_pods(&self) -> Vec<Arc<Pod>> {
        let all = PodQuery::Matching { namespace: None, selector: Selector::default() };
        self.world().query(&all).into_iter().filter(|pod| pod.node.is_none()).collect()
    }

    /// The cloud takes a Spot Instance back.
    pub fn lose_instance(&self, id: &InstanceId) {
        self.meddle(|world| {
            let group = world.servers[id].group.clone();
            world.instance_mut(id).into_iter().for_each(|instance| instance.state = Lifecycle::Leaving);
            world.shut_down(id);
            world.reconcile(&group);
        });
    }

    pub fn set_ready(&self, node: &NodeName, ready: bool) {
        self.world().set_ready(node, ready);
    }

    /// Adds the Node object that `node`'s machine would have left by registering under a new name.
    pub fn add_dead_twin(&self, node: &Node) {
        let twin = Node { name: "twin".into(), created: jiff::Timestamp::MIN, ready: false, ..node.clone() };
        self.world().add_node(Kubelet { node: Arc::new(twin), ..Kubelet::default() });
    }

    /// Its node is Ready again, if it still runs.
    pub fn recover(&self, id: &InstanceId) {
        self.world().finish_boot(id);
    }

    /// The node comes to report another operating system, as after an update in place.
    pub fn set_os(&self, node: &NodeName, os_image: &str) {
        Arc::make_mut(&mut self.world().kubelets.get_mut(node).unwrap().node).os_image = os_image.into();
    }

    pub fn edit_node(&self, node: &NodeName, patch: &NodePatch) {
        self.world().patch_node(node, patch);
    }

    pub fn uncordon(&self, node: &NodeName) {
        self.edit_node(node, &NodePatch { unschedulable: Some(false), ..NodePatch::default() });
    }

    /// Changes a group's settings or tags, with none of AWS's checks.
    pub fn edit_group(&self, name: &GroupName, edit: impl FnOnce(&mut Group)) {
        self.meddle(|world| {
            edit(world.live.groups.get_mut(name).unwrap());
            world.reconcile(name);
        });
    }

    /// A person writes desired capacity, and answers for what it kills. False if it is out of bounds.
    pub fn operator_sets_desired(&self, group: &GroupName, desired: u32) -> bool {
        self.meddle(|world| {
            world.trial.checker.excuse(group);
            world.set_desired(group, desired)
        })
    }

    /// The write that the ports do not offer, made as if by us.
    pub fn roller_sets_desired(&self, group: &GroupName, desired: u32) -> bool {
        self.meddle(|world| {
            world.trial.checker.blame(group);
            world.set_desired(group, desired)
        })
    }
}

impl World {
    fn set_desired(&mut self, name: &GroupName, desired: u32) -> bool {
        let group = self.live.groups.get_mut(name);
        let Some(group) = group.filter(|it| (it.spec.min_size..=it.spec.max_size).contains(&desired)) else {
            return false;
        };
        let before = std::mem::replace(&mut group.desired_capacity, desired);
        self.note_their_resize(name, before);
        self.reconcile(name);
        true
    }
}
