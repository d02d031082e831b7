//! Setting and lifting the marks that stop rollouts.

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
    /// Marks every group that `brake` is about, and gives their pools. One that cannot be marked spares no other.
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

    /// Lifts the abort of each group that is not ours. One of ours has it on record with its version.
    pub async fn forget_aborts(&mut self) -> Result<(), Error> {
        self.mark_nodes(|_, value| (value == Some(crate::model::marks::ABORT)).then_some(None)).await.map(drop)
    }

    /// Gives each node of a group that is not ours the mark that `decide` wants, given whether the group is being
    /// rolled and the node's mark as it is.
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
