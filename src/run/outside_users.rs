//! Finds other users of the templates and roles that a plan may delete. Makes no call if there are none to delete.

use std::collections::{BTreeMap, BTreeSet};

use futures::try_join;

use super::observe;
use crate::model::cluster_autoscaler;
use crate::model::desired::DesiredPool;
use crate::model::iam::iam_name;
use crate::model::live::{Live, OutsideUsers};
use crate::model::marks::{self, Scope};
use crate::ports::{CloudRead, Result, Select};

pub async fn observe(cloud: &dyn CloudRead, scope: &Scope, pools: &[DesiredPool], live: &Live) -> Result<OutsideUsers> {
    let is_ours = |tags: &_| scope.pool_of(tags).is_some_and(|pool| pool != cluster_autoscaler::pool());
    let mut templates: BTreeSet<&String> =
        live.templates.values().filter(|it| is_ours(&it.tags)).map(|it| &it.name).collect();
    let profiles = live.profiles.values().filter(|it| it.tags.as_ref().is_some_and(is_ours)).map(|it| it.name.clone());
    let admitted = live.roles.values().filter(|it| it.tags.contains_key(marks::ACCESS_ENTRY)).map(|it| it.name.clone());
    let (mut profiles, mut admitted): (BTreeSet<_>, BTreeSet<_>) = (profiles.collect(), admitted.collect());
    for pool in pools {
        templates.remove(&pool.names.template);
        profiles.remove(pool.template.instance_profile.as_deref().map_or("", iam_name));
        admitted.remove(pool.access_entry.as_ref().map_or("", |entry| iam_name(&entry.principal)));
    }
    let roles = &profiles | &admitted;
    let mut outside_users = OutsideUsers::default();
    if templates.is_empty() && roles.is_empty() {
        return Ok(outside_users);
    }
    let (groups, holders) = try_join!(cloud.groups(&Select::All), cloud.iam().profiles_holding(&roles))?;
    // A role reaches instances through its own profile, or through one that somebody else has put it in.
    let mut role_of: BTreeMap<&str, &str> = roles.iter().map(|role| (role.as_str(), role.as_str())).collect();
    let mut uses_role =
        |role: &str, user: String| _ = outside_users.of_roles.entry(role.to_owned()).or_default().insert(user);
    for (profile, role) in holders.iter().filter_map(|it| Some((it.name.as_str(), it.role_name()?))) {
        if role_of.insert(profile, role).is_none() {
            uses_role(role, format!("instance profile {profile}"));
        }
    }
    let names = role_of.keys().map(|name| (*name).to_owned()).collect();
    let others = groups.into_iter().filter(|group| !live.groups.contains_key(&group.name));
    let mut others = Live { groups: others.map(|group| (group.name.clone(), group)).collect(), ..Live::default() };
    let (machines, ()) = try_join!(
        cloud.auto_scaling().machines_with_profiles(&names),
        observe::launches(cloud, &mut others, BTreeSet::new(), false)
    )?;

    for (id, machine) in machines.iter().filter(|(_, machine)| !machine.gone) {
        let group = machine.group.as_ref();
        let is_inside = group.and_then(|name| live.groups.get(name)).is_some_and(|it| is_ours(&it.plain_tags()));
        if let Some(role) = machine.profile.as_deref().and_then(|it| role_of.get(iam_name(it))).filter(|_| !is_inside) {
            uses_role(role, group.map_or_else(|| format!("instance {id}"), |group| format!("group {group}")));
        }
    }
    for (group, launch) in others.groups.values().filter_map(|group| Some((group, group.launch.as_ref()?))) {
        let profile = others.version(launch).and_then(|version| version.data.instance_profile.as_deref());
        if let Some(role) = profile.and_then(|profile| role_of.get(iam_name(profile))) {
            uses_role(role, format!("group {}", group.name));
        }
        if templates.contains(&launch.template) {
            outside_users
                .of_templates
                .entry(launch.template.clone())
                .or_default()
                .insert(format!("group {}", group.name));
        }
    }
    Ok(outside_users)
}
