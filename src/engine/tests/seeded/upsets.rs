//! What others do while a run goes on.

use fastrand::Rng;

use super::history::History;
use super::one_of;
use super::pools::NAMES;
use crate::engine::tests::site::{group, wait};
use crate::model::ids::InstanceId;
use crate::model::marks::ABORT;

impl History {
    /// It never ends. The instances whose nodes it leaves not Ready are added to `unready`.
    pub async fn upset(&self, mut rng: Rng, unready: &mut Vec<InstanceId>) {
        let (site, sim) = (&self.site, &self.site.sim);
        for _ in 0..rng.u8(..4) {
            wait(rng.u64(1..300)).await;
            let present: Vec<_> = NAMES.into_iter().filter(|name| sim.has_group(&group(name))).collect();
            let Some(name) = rng.choice(present) else { continue };
            let Some(instance) = rng.choice(site.instances(name)) else { continue };
            let node = sim.node_on(&instance).map(|node| node.name.clone());
            match (rng.u8(..9), &node) {
                (0, Some(node)) => {
                    site.note(&format!("{node} is uncordoned"));
                    sim.uncordon(node);
                }
                (1 | 2, _) if self.rules.autoscaled => {
                    let added = sim.autoscaler_adds(&group(name), rng.u32(1..3));
                    site.note(&format!("the autoscaler adds to {name}: {added}"));
                }
                (3, Some(node)) => {
                    site.note(&format!("{node} is not Ready for a while"));
                    sim.set_ready(node, false);
                    unready.push(instance);
                }
                (4, _) => {
                    let hold = one_of(&mut rng, &["true", ABORT]);
                    site.note(&format!("{name} is held: {hold}"));
                    site.hold(name, hold);
                }
                (5, _) => {
                    let replicas = rng.u32(2..8);
                    site.note(&format!("api is scaled to {replicas}"));
                    sim.scale("api", replicas);
                }
                (6, _) => {
                    site.note("admission refuses new pods");
                    sim.refuse_new_pods(true);
                }
                _ => {
                    site.note(&format!("{instance} ({node:?}) is lost"));
                    sim.lose_instance(&instance);
                    // It may have been returning, and taken the record of that with it.
                    self.may_be_larger.set(true);
                }
            }
        }
        std::future::pending().await
    }
}
