//! Finds what a pool's `replaces` names.

use super::desired::{PoolNames, Predecessor};
use super::live::{Group, Live};
use super::marks::Scope;
use super::node_group::NodeGroup;

impl Predecessor {
    pub fn group_in<'a>(&self, scope: &Scope, live: &'a Live) -> Option<&'a Group> {
        let named = self.pool_or_group().and_then(|name| {
            let of_our_pool = |group: &&Group| scope.pool_of(&group.plain_tags()).is_some_and(|it| it.as_str() == name);
            live.groups.values().find(of_our_pool).or_else(|| live.groups.get(&name.into()))
        });
        named.or_else(|| live.groups.get(live.node_groups.get(self.name())?.group.as_ref()?))
    }

    /// The managed node group that it names, itself or by its Auto Scaling group.
    pub fn node_group_in<'a>(&self, scope: &Scope, live: &'a Live) -> Option<&'a NodeGroup> {
        match self.group_in(scope, live) {
            Some(group) => live.node_groups.values().find(|it| it.group.as_ref() == Some(&group.name)),
            None => live.node_groups.get(self.name()),
        }
    }
}

impl PoolNames {
    /// The group that the pool replaces.
    pub fn predecessor<'a>(&self, scope: &Scope, live: &'a Live) -> Option<&'a Group> {
        self.replaces.as_ref()?.group_in(scope, live)
    }
}
