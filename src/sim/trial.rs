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
//! | A world | `sample`, `add_group`, `repoint`, `deploy`, `add_budget`, `remove_budget` |
//! | Odd nodes | `use_custom_node_names`, `omit_provider_ids` (both before the nodes boot), `set_ready`, `set_os`, `recover` |
//! | Bad launches | `never_joins`, `fails_to_launch`, `no_capacity`, `mend_launches` |
//! | Other actors | `lose_instance`, `uncordon`, `edit_node`, `edit_group`, `operator_sets_desired` |
//! | cluster-autoscaler | `start_autoscaler`, `autoscaler_adds` |
//! | A large cluster | `seem_large`, `showed_every_node` |
//! | A bad API | `lag_groups`, `fail_calls`, `stall_writes`, `lose_replies`, `kill_after` |
//! | Looking | `group`, `nodes_of`, `node_on`, `image_of`, `writes`, `violations`, `leftover_marks`, `restarts` |
//!
//! A workload named `poolwright` or `cluster-autoscaler` is reported by `hosts`.

mod autoscaler;
mod checker;
mod faults;
mod view;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::workload::Workload;
use super::world::World;
use super::{Settings, Sim};
use crate::model::cluster::{Node, NodePatch, Pod};
use crate::model::facts::{Account, Facts, InstanceType};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::live::{Group, Launch, LaunchFailure, Machine, VersionRef};
use crate::model::spec::{GroupSpec, TemplateData};
use crate::model::write::{GroupUpdate, GroupWrite, TemplateWrite, Write, Written};
use crate::ports::Clock;

/// The image that [`Sim::add_group`] launches.
pub const IMAGE: &str = "ami-old";
/// Its instance type: 4 vCPUs and 16 GiB.
pub const INSTANCE_TYPE: &str = "m6i.xlarge";
/// What a list of findings should equal.
pub const NONE: [&str; 0] = [];

#[derive(Default)]
pub struct Trial {
    faults: faults::Faults,
    checker: checker::Checker,
    autoscaler: autoscaler::Autoscaler,
    view: view::View,
    workloads: Vec<Workload>,
    cluster_name: Option<String>,
    custom_names: bool,
    no_provider_ids: bool,
    silent_images: BTreeSet<String>,
    broken_images: BTreeSet<String>,
    sold_out: BTreeSet<String>,
}

impl Trial {
    pub(super) fn knows_cluster(&self, name: &str) -> bool {
        self.cluster_name.as_ref().is_none_or(|known| known == name)
    }

    pub(super) fn never_joins(&self, machine: &Machine) -> bool {
        self.silent_images.contains(&machine.image_id)
    }

    pub(super) fn launchable(
        &self,
        data: Option<&TemplateData>,
        mut types: Vec<String>,
    ) -> Result<Vec<String>, LaunchFailure> {
        if let Some(image) = data.and_then(|data| data.image_id.as_ref()).filter(|it| self.broken_images.contains(*it))
        {
            return Err(LaunchFailure {
                message: format!("The image id '[{image}]' does not exist"),
                no_capacity: false,
            });
        }
        if !types.is_empty() && types.iter().all(|it| self.sold_out.contains(it)) {
            let message = format!("We currently do not have sufficient {} capacity", types.join(", "));
            return Err(LaunchFailure { message, no_capacity: true });
        }
        types.retain(|it| !self.sold_out.contains(it));
        Ok(types)
    }

    /// A registering node and its DaemonSet pods, as the test wants them.
    pub(super) fn customise(&self, mut node: Node, mut daemons: Vec<Pod>) -> (Node, Vec<Pod>) {
        if self.custom_names {
            node.name = node.name.as_str().replace("ip-240-", "rack").replace("simulated", "example.com").into();
            node.labels.insert("kubernetes.io/hostname".into(), node.name.to_string());
        }
        node.instance = node.instance.filter(|_| !self.no_provider_ids);
        for model in self.workloads.iter().map(|workload| &workload.pod).filter(|pod| pod.is_daemon()) {
            daemons.retain(|daemon| daemon.controller != model.controller);
            daemons.extend(model.may_run_on(&node).then(|| model.clone()));
        }
        (node, daemons)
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
            world.write_group(group, &GroupWrite::Update(update)).unwrap();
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
    pub fn node_on(&self, id: &InstanceId) -> Option<Arc<Node>> {
        Some(self.world().kubelet_of(id)?.node.clone())
    }

    /// Whether a load balancer's health check would pass.
    pub fn answers(&self, id: &InstanceId) -> bool {
        self.world().servers.get(id).is_some_and(|server| server.answers)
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

    /// Instances of this image come into service and never register.
    pub fn never_joins(&self, image: &str) {
        self.world().trial.silent_images.insert(image.into());
    }

    pub fn fails_to_launch(&self, image: &str) {
        self.world().trial.broken_images.insert(image.into());
    }

    pub fn no_capacity(&self, instance_type: &str) {
        self.world().trial.sold_out.insert(instance_type.into());
    }

    /// Undoes the three above, for later launches.
    pub fn mend_launches(&self) {
        let trial = &mut self.world().trial;
        (trial.silent_images, trial.broken_images, trial.sold_out) = Default::default();
    }

    /// The cloud takes a Spot Instance back.
    pub fn lose_instance(&self, id: &InstanceId) {
        self.meddle(|world| {
            let group = world.servers[id].group.clone();
            world.terminate(id);
            world.reconcile(&group);
        });
    }

    pub fn set_ready(&self, node: &NodeName, ready: bool) {
        self.world().set_ready(node, ready);
    }

    /// Adds the Node object that `node`'s machine would have left by registering under a new name.
    pub fn add_dead_twin(&self, node: &Node) {
        let twin = Node { name: "twin".into(), created: jiff::Timestamp::MIN, ready: false, ..node.clone() };
        self.world().add_node(Arc::new(twin), None);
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
        group.desired_capacity = desired;
        self.reconcile(name);
        true
    }
}
