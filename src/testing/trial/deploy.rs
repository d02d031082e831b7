//! Deploying a test's workloads, with their budgets, volumes and Services, and looking at them.

use std::sync::Arc;

use super::workload::{Limit, Storage, label_is};
use super::{DRIVER, DRIVER_ZONE, Workload};
use crate::model::cluster::{Budget, Pod, PodId};
use crate::model::scheduling::{Claim, HOSTNAME, Volume};
use crate::model::workload::{Service, WorkloadId};
use crate::sim::Sim;
use crate::sim::pods::serves;
use crate::sim::scheduler::Supposing;
use crate::sim::workload::{Controlled, is_stateful};
use crate::sim::world::World;

fn replica(workload: &Workload, number: u32) -> Pod {
    let (model, name) = (&workload.pod, format!("{}-{number}", workload.name()));
    let claim = workload.storage.map(|_| format!("data-{}", if is_stateful(model) { &name } else { workload.name() }));
    Pod { id: PodId { uid: name.clone(), name, ..model.id.clone() }, claims: Vec::from_iter(claim), ..model.clone() }
}

impl World {
    pub(super) fn named(&self, name: &str) -> (&WorkloadId, &Controlled) {
        self.workloads.iter().find(|(id, _)| id.name == name).unwrap_or_else(|| panic!("{name} is not deployed"))
    }

    /// Makes the volume of a pod's claim where the pod has been bound, if it has none yet.
    pub fn provision(&mut self, id: &PodId) {
        let pod = Arc::clone(&self.pods[id]);
        let Some(claim) = pod.claim_ids().find(|claim| !self.claims.contains_key(claim)) else { return };
        let workload = self.trial.workloads.iter().find(|it| pod.labels.get("app").is_some_and(|app| app == it.name()));
        let (Some(storage), Some(node)) = (workload.and_then(|it| it.storage), &pod.node) else { return };
        let name = format!("pv-{}", claim.name);
        let (key, driver) = match storage {
            Storage::Zonal => (DRIVER_ZONE, Some(DRIVER.to_owned())),
            Storage::Local => (HOSTNAME, None),
        };
        let volume = Volume {
            node_terms: vec![label_is(key, &self.kubelets[node].node.labels[key])],
            attached_as: driver.as_ref().map(|driver| format!("kubernetes.io/csi/{driver}^{name}")),
            single_writer: true,
            driver,
            name,
        };
        self.claims.insert(claim, Claim::Bound(volume));
    }

    fn set_budget(&mut self, name: &str, workload: &str, min_available: u32, forbids_all: bool) {
        let mut budget = Budget {
            namespace: "default".into(),
            name: name.into(),
            selector: Some(label_is("app", workload)),
            desired_healthy: min_available,
            forbids_all,
            ..Budget::default()
        };
        budget.healthy = self.pods.values().filter(|pod| budget.covers(pod) && serves(pod)).count() as u32;
        budget.disruptions_allowed = budget.healthy.saturating_sub(min_available);
        self.budgets.retain(|budget| budget.name != name);
        self.budgets.push(budget);
    }

    fn set_own_budget(&mut self, workload: &Workload, replicas: u32) {
        let name = workload.name();
        match workload.budget {
            Some(Limit::MinAvailable(pods)) => self.set_budget(name, name, pods, false),
            Some(Limit::MaxUnavailable(pods)) => self.set_budget(name, name, replicas.saturating_sub(pods), pods == 0),
            None => {}
        }
    }
}

impl Sim {
    /// Starts `<name>-0` and so on at once, each on the emptiest node that takes it. The rest stay Pending.
    pub fn deploy(&self, workload: Workload) {
        let (mut world, model) = (self.world(), &workload.pod);
        world.set_own_budget(&workload, workload.replicas);
        world.trial.workloads.push(workload.clone());
        let (spec, wanted, habits) = (workload.spec(), workload.replicas as usize, workload.habits);
        world.workloads.extend(model.workload().map(|id| (id, Controlled { spec, wanted, habits, ..<_>::default() })));
        if model.is_daemon() {
            world.daemons.push(model.clone());
            let suited = world.kubelets.values().filter(|it| model.may_run_on(&it.node));
            for node in suited.map(|kubelet| kubelet.node.name.clone()).collect::<Vec<_>>() {
                world.add_daemon(&node, model);
            }
        }
        for pod in (0..workload.replicas).map(|number| replica(&workload, number)) {
            let (id, node) = (pod.id.clone(), world.place_for(&pod, Supposing::default()).cloned());
            world.put_pod(Pod { node: node.clone(), ..pod });
            if node.is_some() {
                world.provision(&id);
                let pod = Arc::clone(&world.pods[&id]);
                if world.attach_volumes(&pod) { world.start_pod(&id) } else { world.prepare_pod(&id) }
            }
        }
        world.schedule();
    }

    /// Its owner sets a workload's replicas. New pods take their time to start.
    pub fn scale(&self, name: &str, replicas: u32) {
        let mut world = self.world();
        let id = world.named(name).0.clone();
        let model = world.trial.workloads.iter_mut().find(|it| it.name() == name).expect("it has been deployed");
        let added = std::mem::replace(&mut model.replicas, replicas)..replicas;
        let model = model.clone();
        if world.budgets.iter().any(|budget| budget.name == name) {
            world.set_own_budget(&model, replicas);
        }
        let workload = world.workloads.get_mut(&id).unwrap();
        workload.spec = model.spec();
        workload.resize(replicas as usize);
        workload.vacancies.extend(added.map(|number| Arc::new(replica(&model, number))));
        world.reconcile_workload(&id);
        world.schedule();
    }

    /// Its owner deletes a workload, with its budget and all its pods.
    pub fn undeploy(&self, name: &str) {
        self.remove_budget(name);
        self.scale(name, 0);
        for pod in self.pods_of(name) {
            self.world().delete_pod(&pod.id, None);
        }
    }

    /// A budget over the pods of a workload.
    pub fn add_budget(&self, name: &str, workload: &str, min_available: u32) {
        self.world().set_budget(name, workload, min_available, false);
    }

    pub fn remove_budget(&self, name: &str) {
        self.world().budgets.retain(|budget| budget.name != name);
    }

    /// A Service of type LoadBalancer, which may reach its pods through any node.
    pub fn add_load_balancer(&self) {
        let (namespace, name) = ("default".into(), "front".into());
        self.world().services.push(Service { namespace, name, targets_nodes: true, selects_by_hash: false });
    }

    /// A Service in `default` that would stop sending to a surged pod.
    pub fn add_hash_service(&self) {
        let (namespace, name) = ("default".into(), "stable".into());
        self.world().services.push(Service { namespace, name, targets_nodes: false, selects_by_hash: true });
    }

    /// Without finished ones.
    pub fn pods_of(&self, workload: &str) -> Vec<Arc<Pod>> {
        self.world().named(workload).1.pods.values().cloned().collect()
    }

    /// How many of its pods are Ready and not stopping.
    pub fn serving(&self, workload: &str) -> usize {
        self.pods_of(workload).iter().filter(|pod| serves(pod)).count()
    }

    pub fn job_failed(&self, workload: &str) -> bool {
        self.world().named(workload).1.failed
    }
}
