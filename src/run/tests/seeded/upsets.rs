//! What others do while a run goes on.

use std::time::Duration;

use fastrand::Rng;

use super::history::History;
use super::one_of;
use super::pools::NAMES;
use crate::model::ids::InstanceId;
use crate::model::outcome::Outcome;
use crate::plan::{Options, Scale};
use crate::rollout::plan::brake::Brake;
use crate::run::tests::file::Pool;
use crate::run::tests::site::{group, wait};

pub const OVERRIDE_LASTS: Duration = Duration::from_mins(15);

impl History {
    /// It never ends. The instances whose nodes it leaves not Ready are added to `unready`.
    pub async fn upset(&self, file: &[Pool], mut rng: Rng, unready: &mut Vec<InstanceId>) {
        let (site, sim) = (&self.site, &self.site.sim);
        for _ in 0..rng.u8(..4) {
            wait(rng.u64(1..300)).await;
            let present: Vec<_> = NAMES.into_iter().filter(|name| sim.has_group(&group(name))).collect();
            let Some(name) = rng.choice(present) else { continue };
            let Some(instance) = rng.choice(site.instances(name)) else { continue };
            let node = sim.node_on(&instance).map(|node| node.name.clone());
            match (rng.u8(..11), &node) {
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
                    self.harmed.borrow_mut().push(instance.clone());
                    unready.push(instance);
                }
                (4 | 9, _) => {
                    // A call may fail, as any other.
                    let only = Some(name).filter(|_| rng.bool());
                    _ = site.brake(file, one_of(&mut rng, &[Brake::Pause, Brake::Abort]), only).await;
                }
                (10, _) if file.iter().any(|pool| pool.name == name) => {
                    let max = sim.group(&group(name)).spec.max_size + rng.u32(1..4);
                    let scale = Some(Scale::Set { min: None, max: Some(max), lasts: OVERRIDE_LASTS });
                    site.note(&format!("{name} is scaled to at most {max}"));
                    let options = Options { only: [name.into()].into(), scale, ..Options::default() };
                    // The upset can be cut off after its first write.
                    self.scaled.borrow_mut().insert(name, (0, site.now()));
                    let scaled =
                        site.try_apply_with(file, &options).await.is_ok_and(|it| it.outcome == Outcome::Applied);
                    self.scaled.borrow_mut().insert(name, (if scaled { max } else { 0 }, site.now()));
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
                    self.harmed.borrow_mut().push(instance);
                    // It may have been returning, and taken the record of that with it.
                    self.may_be_larger.set(true);
                }
            }
        }
        std::future::pending().await
    }
}
