//! What a test can make wrong with a version, with the cloud's supply of machines, and with permissions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Trial;
use crate::model::cluster::{Pod, PodId};
use crate::model::ids::{GroupName, InstanceId, NodeName};
use crate::model::live::{Group, LaunchFailure, Machine};
use crate::model::spec::TemplateData;
use crate::sim::Sim;
use crate::sim::world::{Event, Forbidden, World};

/// How long a node that [`Flaw::GoesNotReady`] is Ready for.
const SHORT_LIFE: Duration = Duration::from_secs(15);

/// What is wrong with an image whose nodes do register and become Ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Every other pod stays Pending.
    OnlyDaemonsStart,
    NothingStarts,
    GoesNotReady,
    /// Each pod but the per-node ones, this long after it became Ready.
    PodsTurnUnready(Duration),
}

/// What comes later because of a flaw or a hook.
pub enum Mishap {
    NotReady(NodeName),
    PodUnready(NodeName, PodId),
    HookEnds(InstanceId),
    /// By the managed node group's name.
    EksSyncs(String),
}

#[derive(Default)]
pub struct Flaws {
    silent_images: BTreeSet<String>,
    broken_images: BTreeSet<String>,
    sold_out: BTreeSet<String>,
    caps: BTreeMap<GroupName, usize>,
    by_image: BTreeMap<String, Flaw>,
    hook: Duration,
}

impl Trial {
    pub fn never_joins(&self, machine: &Machine) -> bool {
        self.flaws.silent_images.contains(&machine.image_id)
    }
}

impl World {
    pub fn launchable(
        &self,
        group: &Group,
        data: Option<&TemplateData>,
        mut types: Vec<String>,
    ) -> Result<Vec<String>, LaunchFailure> {
        let Flaws { broken_images, sold_out, caps, .. } = &self.trial.flaws;
        if let Some(image) = data.and_then(|data| data.image_id.as_ref()).filter(|it| broken_images.contains(*it)) {
            let message = format!("The image id '[{image}]' does not exist");
            return Err(LaunchFailure { message, no_capacity: false });
        }
        let running = group.instances.iter().filter(|it| self.servers.get(&it.id).is_some_and(|it| !it.machine.gone));
        let full = caps.get(&group.name).is_some_and(|cap| running.count() >= *cap);
        if full || (!types.is_empty() && types.iter().all(|it| sold_out.contains(it))) {
            let message = format!("We currently do not have sufficient {} capacity", types.join(", "));
            return Err(LaunchFailure { message, no_capacity: true });
        }
        types.retain(|it| !sold_out.contains(it));
        Ok(types)
    }

    pub(super) fn flaw_of(&self, node: &NodeName) -> Option<Flaw> {
        let server = self.servers.get(self.kubelets.get(node)?.instance.as_ref()?)?;
        self.trial.flaws.by_image.get(&server.machine.image_id).copied()
    }

    pub fn lets_start(&mut self, pod: &Pod) -> bool {
        let Some(node) = &pod.node else { return false };
        match self.flaw_of(node) {
            Some(Flaw::NothingStarts) => false,
            Some(Flaw::OnlyDaemonsStart) => pod.is_daemon(),
            Some(Flaw::PodsTurnUnready(time)) if !pod.is_daemon() => {
                self.after(time, Event::Mishap(Mishap::PodUnready(node.clone(), pod.id.clone())));
                true
            }
            Some(Flaw::GoesNotReady | Flaw::PodsTurnUnready(_)) | None => true,
        }
    }

    pub fn note_boot(&mut self, node: &NodeName) {
        if self.flaw_of(node) == Some(Flaw::GoesNotReady) {
            self.after(SHORT_LIFE, Event::Mishap(Mishap::NotReady(node.clone())));
        }
    }

    pub fn held_by_hook(&mut self, id: &InstanceId) -> bool {
        let time = self.trial.flaws.hook;
        if !time.is_zero() {
            self.after(time, Event::Mishap(Mishap::HookEnds(id.clone())));
        }
        !time.is_zero()
    }

    pub fn suffer(&mut self, mishap: Mishap) {
        match mishap {
            Mishap::NotReady(node) if self.flaw_of(&node).is_some() => self.set_ready(&node, false),
            Mishap::PodUnready(node, id) if self.flaw_of(&node).is_some() => {
                self.edit_pod(&id, |pod| pod.ready = false)
            }
            Mishap::NotReady(_) | Mishap::PodUnready(..) => {}
            Mishap::HookEnds(id) => self.shut_down(&id),
            Mishap::EksSyncs(name) => self.sync_node_group(name),
        }
    }
}

impl Sim {
    /// Instances of this image come into service and never register.
    pub fn never_joins(&self, image: &str) {
        self.world().trial.flaws.silent_images.insert(image.into());
    }

    pub fn fails_to_launch(&self, image: &str) {
        self.world().trial.flaws.broken_images.insert(image.into());
    }

    pub fn no_capacity(&self, instance_type: &str) {
        self.world().trial.flaws.sold_out.insert(instance_type.into());
    }

    /// A capacity reservation: the group gets no machine while it has this many, Standby ones included.
    pub fn cap_instances(&self, group: &GroupName, most: usize) {
        self.world().trial.flaws.caps.insert(group.clone(), most);
    }

    pub fn lift_caps(&self) {
        self.world().trial.flaws.caps.clear();
    }

    /// Undoes all of the above, for later launches.
    pub fn mend_launches(&self) {
        let flaws = &mut self.world().trial.flaws;
        (flaws.silent_images, flaws.broken_images, flaws.sold_out, flaws.caps) = Default::default();
    }

    pub fn spoil(&self, image: &str, flaw: Flaw) {
        self.world().trial.flaws.by_image.insert(image.into(), flaw);
    }

    /// The image loses its flaw, and its nodes and their pods get well.
    pub fn cure(&self, image: &str) {
        let mut world = self.world();
        world.trial.flaws.by_image.remove(image);
        let running = world.servers.values().filter(|it| it.machine.image_id == image && !it.machine.gone);
        for node in running.filter_map(|server| server.node.clone()).collect::<Vec<_>>() {
            world.set_ready(&node, true);
        }
    }

    /// A termination hook: a terminated instance is leaving its group at once, and its machine runs on for this long.
    pub fn hold_terminations(&self, time: Duration) {
        self.world().trial.flaws.hook = time;
    }

    /// Admission refuses the pods that would take others' places, as after Pod Security has been tightened.
    pub fn refuse_new_pods(&self, refused: bool) {
        let mut world = self.world();
        world.forbidden.new_pods = refused;
        let short = world.workloads.iter().filter(|(_, workload)| !workload.vacancies.is_empty());
        for id in short.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            world.reconcile_workload(&id);
        }
        world.schedule();
    }

    /// The RBAC of release 0.1, which reads nodes, pods and budgets, and patches no pod.
    pub fn use_first_rbac(&self, first: bool) {
        let forbidden = &mut self.world().forbidden;
        *forbidden = Forbidden {
            specs: first,
            claims: first,
            attach_limits: first,
            attachments: first,
            daemon_sets: first,
            services: first,
            pod_patches: first,
            ..*forbidden
        };
    }

    /// The IAM policy of release 0.1.
    pub fn deny_exit_standby(&self, denied: bool) {
        self.world().forbidden.exit_standby = denied;
    }
}
