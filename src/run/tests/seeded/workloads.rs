//! Random workloads.

use std::time::Duration;

use fastrand::Rng;

use super::{one_in, one_of};
use crate::model::scheduling::{HOSTNAME, ZONE};
use crate::sim::Sim;
use crate::testing::trial::Workload;

/// What decides whether some workloads can move at all.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Volumes cannot be read, so nothing can keep a pod from being evicted for want of a place for its volume.
    pub first_rbac: bool,
    pub surges: bool,
    /// Every outdated node of some pool is cordoned, and stays a domain of a spread.
    pub cordons_all: bool,
}

/// What has been deployed.
#[derive(Debug, Default)]
pub struct Deployed {
    /// A run has to move these.
    pub movable: Vec<String>,
    /// A run may rightly stop at these, so they are taken away before the last one.
    pub awkward: Vec<String>,
}

/// With no budget, or with one that leaves a pod to spare.
fn budgeted(rng: &mut Rng, workload: Workload, replicas: u32) -> Workload {
    match rng.u8(..4) {
        0 => workload.max_unavailable(rng.u32(1..3)),
        1 => workload.min_available(replicas.min(2) - 1),
        _ => workload,
    }
}

/// Each with whether it is awkward.
fn menu(rng: &mut Rng, Setting { first_rbac, surges, cordons_all }: Setting) -> Vec<(Workload, bool)> {
    let some = |rng: &mut Rng, name, replicas: std::ops::Range<u32>| {
        let replicas = rng.u32(replicas);
        budgeted(rng, Workload::new(name, replicas), replicas)
    };
    let (run_time, anywhere) = (Duration::from_secs(rng.u64(60..900)), rng.u32(1..3));
    let mut menu = vec![
        (Workload::per_node("agent"), false),
        (Workload::new("solo", 1), false),
        (Workload::new("lone", 1).min_available(1), !surges),
        (some(rng, "legacy", 1..3).recreate(), false),
        (some(rng, "dns", 1..3).critical(), false),
        (some(rng, "db", 1..4).kind("StatefulSet").zonal_volume(), false),
        (some(rng, "queue", 1..4).kind("StatefulSet"), false),
        (Workload::new("wiki", 1).zonal_volume(), false),
        (some(rng, "custom", 1..4).kind("Cluster"), false),
        (some(rng, "ingress", 1..3).host_port(443), false),
        (some(rng, "cache", 2..3).apart(one_of(rng, &[HOSTNAME, ZONE])), false),
        (some(rng, "even", 2..5).spread(one_of(rng, &[HOSTNAME, ZONE])), cordons_all),
        (Workload::new("anywhere", anywhere).tolerating_all(), false),
        (Workload::new("unwell", 1).crashing(), false),
        (Workload::job("report", rng.u32(1..3), one_of(rng, &[0, 0, 1, 6]), run_time), true),
    ];
    menu.retain(|_| one_in(rng, 4));
    let pinned = some(rng, "pinned", 1..3).on_nodes("pool", "web");
    let mut rare = vec![Workload::new("guarded", rng.u32(1..3)).max_unavailable(0), pinned];
    rare.push(Workload::new("operator", 2).tolerating_all().min_available(1));
    if !first_rbac {
        let stateful = |name| Workload::new(name, 2).kind("StatefulSet");
        rare.extend([stateful("disk").local_volume(), stateful("shard").on_nodes("pool", "web").zonal_volume()]);
    }
    menu.extend(rare.into_iter().filter(|_| one_in(rng, 12)).map(|workload| (workload, true)));
    let api = some(rng, "api", 2..8);
    menu.push((if rng.bool() { api.rolling(rng.u32(..3), rng.u32(1..3)) } else { api }, false));
    menu
}

pub fn deploy(sim: &Sim, rng: &mut Rng, setting: Setting) -> Deployed {
    let mut deployed = Deployed::default();
    sim.deploy(Workload::daemon_set("logs"));
    let mut menu = menu(rng, setting);
    rng.shuffle(&mut menu);
    for (workload, awkward) in menu {
        let names = if awkward { &mut deployed.awkward } else { &mut deployed.movable };
        names.push(workload.name().to_owned());
        sim.deploy(if one_in(rng, 5) { workload.start(Duration::from_secs(rng.u64(20..60))) } else { workload });
    }
    if one_in(rng, 4) {
        sim.add_sample_pods();
    }
    deployed
}
