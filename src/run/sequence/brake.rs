//! Pauses, resumes and aborts rollouts, by tags on groups and annotations on nodes.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{Run, Target};
use crate::model::ids::PoolName;
use crate::model::live::Group;
use crate::ports::{self, CloudWrite, ClusterRead, ClusterWrite, Groups};
use crate::rollout::plan::brake::{self, Brake};
use crate::rollout::{NodeIndex, marks};
use crate::run::observe::each;
use crate::run::observed_state::Error;

impl<T: Target> Run<T> {
    /// Applies `brake` to every group concerned, and returns their pools. A failure in one group does not stop the
    /// others.
    pub async fn brake(&mut self, brake: Brake) -> Result<BTreeSet<PoolName>, Error> {
        let groups = self.observed.with_inputs(None, &self.options, |inputs| brake::writes(inputs, brake));
        let in_order = async |writes: &[_]| {
            for write in writes {
                self.cloud.write(write).await?;
            }
            ports::Result::Ok(())
        };
        let written = join_all(groups.iter().map(|(_, writes)| in_order(writes))).await;
        let foreign = self.mark_nodes(|is_rolling, value| {
            (brake.changes(value) && (is_rolling || brake != Brake::Abort)).then_some(brake.value())
        });
        let foreign = foreign.await;
        written.into_iter().collect::<ports::Result<()>>()?;
        Ok(groups.into_iter().map(|(pool, _)| pool).chain(foreign?).collect())
    }

    /// Clears the abort from the nodes of groups that we do not own. Our own groups record an abort as a failed
    /// version.
    pub async fn forget_aborts(&mut self) -> Result<(), Error> {
        self.mark_nodes(|_, value| (value == Some(crate::model::marks::ABORT)).then_some(None)).await.map(drop)
    }

    /// Sets the pause annotation on the nodes of groups that we do not own. `decide` gets whether the group is rolling
    /// and the node's current value, and returns `None` to leave the node alone.
    async fn mark_nodes(
        &mut self,
        decide: impl Fn(bool, Option<&str>) -> Option<Option<&'static str>>,
    ) -> Result<BTreeSet<PoolName>, Error> {
        let groups: Vec<(PoolName, Group)> = self.observed.with_inputs(None, &self.options, |inputs| {
            brake::foreign_groups(inputs).into_iter().map(|(pool, group)| (pool, group.clone())).collect()
        });
        if groups.is_empty() {
            return Ok(BTreeSet::new());
        }
        let cluster = self.cluster().await?;
        let nodes = cluster.nodes().await?;
        let index = NodeIndex::new(&nodes);
        let machines =
            self.cloud.machines(&groups.iter().flat_map(|(_, group)| index.in_doubt(group)).collect()).await?;
        let mut marked = BTreeSet::new();
        for (pool, group) in groups {
            let members: Vec<_> = group.running().filter_map(|instance| index.node(&instance.id, &machines)).collect();
            let is_rolling =
                members.iter().any(|node| marks::group(node).is_some() || marks::pause(node, &group.name).is_some());
            let changes =
                members.iter().filter_map(|it| Some((&it.name, decide(is_rolling, marks::pause(it, &group.name))?)));
            let (cluster, name) = (&cluster, &group.name);
            let patched =
                each(
                    changes,
                    |(node, value)| async move { cluster.patch_node(node, &marks::set_pause(name, value)).await },
                );
            marked.extend((!patched.await?.is_empty()).then_some(pool));
        }
        Ok(marked)
    }
}
