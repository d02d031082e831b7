//! `perZone`: a pool of the file becomes one pool for each of its zones, and nothing after this tells them from others.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::lookups::Subnets;
use super::names;
use crate::config::file::{File, Pool, SubnetRef};
use crate::config::rules::Section;
use crate::model::desired::{PoolNames, Predecessor};
use crate::model::facts::Facts;
use crate::model::ids::PoolName;
use crate::model::live::Live;
use crate::model::marks::Scope;

/// The settings and the names of one group.
pub type Member<'a> = (Cow<'a, Pool>, PoolNames);

/// The groups of `pool`, in the order of their zones.
pub fn members<'a>(file: &File, pool: &'a Pool, facts: &Facts) -> Vec<Member<'a>> {
    let zones = if pool.per_zone { subnets_by_zone(file, pool, facts) } else { BTreeMap::new() };
    if zones.is_empty() {
        // A subnet without a zone is an error, and the pool has to be there to report its other errors.
        return vec![(Cow::Borrowed(pool), names::of_pool(file, pool))];
    }
    let member = |(zone, subnets): (&String, Vec<SubnetRef>)| {
        (Cow::Owned(Pool { subnets, ..pool.clone() }), names::in_zone(file, pool, Some(zone)))
    };
    zones.into_iter().map(member).collect()
}

/// The names of every group of the file.
pub fn all_names(file: &File, facts: &Facts) -> Vec<PoolNames> {
    file.worker.node_pools.iter().flat_map(|pool| members(file, pool, facts)).map(|(_, names)| names).collect()
}

fn subnets_by_zone<'a>(file: &File, pool: &Pool, facts: &'a Facts) -> BTreeMap<&'a String, Vec<SubnetRef>> {
    let known = Subnets::new(file, facts);
    let is_used = |name: &String| pool.subnets.is_empty() || pool.subnets.iter().any(|it| it.name == *name);
    let mut zones: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for name in file.subnets.iter().map(|subnet| &subnet.name).filter(|name| is_used(name)) {
        if let Some(zone) = known.id(name).and_then(|id| facts.subnet_zones.get(id)) {
            zones.entry(zone).or_default().push(SubnetRef { name: name.clone() });
        }
    }
    zones
}

/// Says which of `members` drains what the pool `replaces`. That is the first, except that the zones of an old pool go
/// to the same zones of the new one. An old zone that is left over is drained into all of them, and deleted.
pub fn share_replaces(members: &mut [Member<'_>], scope: &Scope, live: &Live) {
    let Some(whole) = members.first().and_then(|(_, names)| names.replaces.clone()) else { return };
    let pools = live.groups.values().filter_map(|group| scope.pool_of(&group.plain_tags()));
    let old: BTreeSet<PoolName> =
        pools.filter(|pool| pool.zone().is_some() && Some(pool.in_file()) == whole.pool_or_group()).collect();
    let has_heir = |pool: &PoolName| members.iter().any(|(_, names)| names.pool.zone() == pool.zone());
    // With no zone in common, one old zone has to be named, or the plan would not know who takes over the rest.
    let first = old.first().map_or(whole, |pool| Predecessor::Named(pool.to_string()));
    let first = Some(first).filter(|_| !old.iter().any(has_heir));
    for (place, (_, names)) in members.iter_mut().enumerate() {
        names.replaces = match old.iter().find(|pool| pool.zone() == names.pool.zone()) {
            Some(pool) => Some(Predecessor::Named(pool.to_string())),
            None => first.clone().filter(|_| place == 0),
        };
    }
}

/// Refuses what exists in one zone only.
pub fn check(pool: &Pool, groups: usize, section: &mut Section) {
    let target = pool.capacity_reservation.as_ref().and_then(|it| it.capacity_reservation_target.as_ref());
    if groups > 1 && target.is_some_and(|it| it.capacity_reservation_id.is_some()) {
        let message = "the pool has a group in each of several zones, and its capacity reservation is in one";
        section.error("perZone", message, "give the pool that zone's subnets, or target a resource group");
    }
}
