//! A pool is renamed when it names the group of a pool that has left the file. It then takes over all that the old
//! pool had, under the names that those resources were made with.

use std::collections::BTreeSet;

use super::names;
use crate::config::file::File;
use crate::model::desired::PoolNames;
use crate::model::ids::PoolName;
use crate::model::live::{Group, Live};
use crate::model::marks::{self, Scope};
use crate::model::rename::{Misnamed, Rename};
use crate::model::spec::{GroupTag, Tags};

/// Gives the resources of each renamed pool their new tags in `live`, and lists the writes that this stands for in
/// `live.renames`. Every command then works under the new name, however far the rename has come.
pub fn assume(file: &File, pools: &[PoolNames], live: &mut Live) {
    let scope = names::scope_of(file);
    let declared: BTreeSet<&PoolName> = pools.iter().map(|names| &names.pool).collect();
    for names in pools {
        let Some(group) = live.groups.get_mut(&names.group) else { continue };
        let Some(tagged) = scope.pool_of(&group.plain_tags()) else { continue };
        let other = Some(tagged).filter(|pool| *pool != names.pool);
        let is_taken = other.as_ref().is_some_and(|pool| declared.contains(pool));
        if is_taken || (other.is_none() && group.tag(marks::RENAMED).is_none()) {
            continue;
        }
        let from = interrupted(group).chain(other.clone()).filter(|pool| !declared.contains(pool)).collect();
        group.tags.insert(marks::POOL.to_owned(), GroupTag::propagated(names.pool.as_str()));
        let rename = retag(file, &scope, names, Rename { from, group: other, ..Rename::default() }, live);
        live.renames.insert(names.pool.clone(), rename);
    }
}

fn interrupted(group: &Group) -> impl Iterator<Item = PoolName> {
    group.tag(marks::RENAMED).unwrap_or_default().split_whitespace().map(PoolName::from)
}

fn retag(file: &File, scope: &Scope, names: &PoolNames, rename: Rename, live: &mut Live) -> Rename {
    let claim = |name: &String, tags: &mut Tags| {
        let pool = scope.pool_of(tags).filter(|pool| rename.from.contains(pool))?;
        tags.insert(marks::POOL.to_owned(), names.pool.to_string());
        Some(Misnamed { name: name.clone(), pool })
    };
    let templates = live.templates.iter_mut().filter_map(|(name, it)| claim(name, &mut it.tags)).collect();
    let roles = live.roles.iter_mut().filter_map(|(name, it)| claim(name, &mut it.tags)).collect();
    let mut profiles = Vec::new();
    for (name, profile) in &mut live.profiles {
        let Some(tags) = &mut profile.tags else {
            // The tags of the profile that the file names are not read, so they may be any of the former names.
            let unread = rename.from.first().filter(|_| names.role.as_ref() == Some(name));
            profiles.extend(unread.map(|pool| Misnamed { name: name.clone(), pool: pool.clone() }));
            continue;
        };
        let Some(claimed) = claim(name, tags) else { continue };
        if *name == names::default_role(file, &claimed.pool) {
            tags.insert(marks::NAMED_FOR.to_owned(), claimed.pool.to_string());
        }
        profiles.push(claimed);
    }
    Rename { templates, profiles, roles, ..rename }
}
