//! What each pool's resources are called, which is a stored format. A resource keeps the name that it was made with.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::config::file::{File, Pool};
use crate::config::rules::Section;
use crate::model::cluster_autoscaler;
use crate::model::desired::PoolNames;
use crate::model::iam::{self, HASH_DIGITS, ROLE_NAME_LIMIT};
use crate::model::ids::{GroupName, PoolName};
use crate::model::live::Live;
use crate::model::marks::{self, DEFAULT_OWNER, Scope};
use crate::model::spec::Tags;

const TEMPLATE_NAME_LIMIT: usize = 128;

/// Whose resources the file manages.
pub fn scope(config: &Config) -> Scope {
    scope_of(&config.file)
}

pub(super) fn scope_of(file: &File) -> Scope {
    let owner = file.owner.as_deref().unwrap_or(DEFAULT_OWNER).to_owned();
    Scope { cluster: file.cluster_name.clone(), region: file.region.clone(), owner }
}

/// In the file's order, and without the zones of a `perZone` pool, which take a look-up.
pub fn names(config: &Config) -> Vec<PoolNames> {
    config.file.worker.node_pools.iter().map(|pool| of_pool(&config.file, pool)).collect()
}

/// What the name of every role starts with, whichever pools the file comes to have.
pub fn role_prefix(file: &File) -> String {
    format!("{}-{}-", file.cluster_name, file.region).chars().take(ROLE_NAME_LIMIT - HASH_DIGITS - 1).collect()
}

pub fn of_pool(file: &File, pool: &Pool) -> PoolNames {
    in_zone(file, pool, None)
}

pub fn in_zone(file: &File, pool: &Pool, zone: Option<&str>) -> PoolNames {
    let zonal = |name: &str| zone.map_or_else(|| name.to_owned(), |zone| format!("{name}-{zone}"));
    let role = role_name(file, &zonal(pool.iam.role.name.as_ref().unwrap_or(&pool.name)));
    PoolNames {
        pool: zone.map_or_else(|| pool.name.as_str().into(), |zone| PoolName::in_zone(&pool.name, zone)),
        group: zonal(&file.group_name(pool)).into(),
        adopt: pool.adopt,
        replaces: pool.replaces.as_ref().map(|it| it.predecessor()),
        template: zonal(&format!("{}-{}", file.cluster_name, pool.name)),
        role: pool.iam.instance_profile.is_none().then_some(role),
    }
}

/// IAM names are global, so two regions' clusters of one name need the region to tell them apart.
fn role_name(file: &File, last_part: &str) -> String {
    iam::role_name(format!("{}-{}-{last_part}", file.cluster_name, file.region))
}

/// The role of a pool that has no `iam.role.name`.
pub(super) fn default_role(file: &File, pool: &PoolName) -> String {
    role_name(file, &pool.as_str().replace('@', "-"))
}

/// `names`, with the template and the role that the pool has already under others.
pub fn as_made(file: &File, pool: &Pool, live: &Live, names: PoolNames) -> PoolNames {
    let scope = scope_of(file);
    let is_own = |tags: &Tags| scope.pool_of(tags).as_ref() == Some(&names.pool);
    let launched = live.groups.get(&names.group).and_then(|group| group.launch.as_ref()).map(|it| &it.template);
    let likely = launched.into_iter().chain([&names.template]).filter_map(|name| live.templates.get(name));
    let template = match likely.chain(live.templates.values()).find(|template| is_own(&template.tags)) {
        Some(own) => own.name.clone(),
        // An adopted group's own template may have the name that ours would, and other groups may launch from it.
        None if names.adopt
            && live.templates.get(&names.template).is_some_and(|it| !it.tags.contains_key(marks::POOL)) =>
        {
            format!("{}.adopted", names.template)
        }
        None => names.template.clone(),
    };
    let is_inherited = |tags: &Tags| tags.contains_key(marks::NAMED_FOR) && is_own(tags);
    let role = names.role.as_ref().map(|usual| {
        let inherited = live.profiles.values().find(|it| it.tags.as_ref().is_some_and(is_inherited));
        inherited.filter(|_| pool.iam.role.name.is_none()).map_or(usual, |it| &it.name).clone()
    });
    PoolNames { template, role, ..names }
}

/// The names by which to find the image that was last applied. A new group of a pool that has others, in other zones
/// or from before `perZone` was changed, starts on their image.
pub fn for_image(file: &File, live: &Live, names: &PoolNames) -> PoolNames {
    if live.templates.contains_key(&names.template) {
        return names.clone();
    }
    let scope = scope_of(file);
    let is_sibling = |pool: PoolName| pool != names.pool && pool.in_file() == names.pool.in_file();
    let mut siblings = live.groups.values().filter(|group| scope.pool_of(&group.plain_tags()).is_some_and(is_sibling));
    match siblings.find_map(|group| Some((&group.name, &group.launch.as_ref()?.template))) {
        Some((group, template)) => PoolNames { group: group.clone(), template: template.clone(), ..names.clone() },
        None => names.clone(),
    }
}

/// The names that the pools so far have, by which to check that the next one's fit and do not clash.
#[derive(Default)]
pub(super) struct Taken {
    groups: BTreeMap<GroupName, PoolName>,
    templates: BTreeMap<String, PoolName>,
    roles: BTreeMap<String, PoolName>,
}

impl Taken {
    pub fn check(&mut self, file: &File, names: &PoolNames, section: &mut Section) {
        let PoolNames { pool, group, template, role, .. } = names;
        if template.len() > TEMPLATE_NAME_LIMIT {
            let message = format!("the launch template's name, {template}, is over {TEMPLATE_NAME_LIMIT} characters");
            section.error("name", message, "shorten the pool's name");
        }
        let first = self.templates.entry(template.clone()).or_insert(pool.clone());
        if first != pool {
            let message = format!("the launch template's name, {template}, is also pool {first}'s");
            section.error("name", message, "give the pool another name");
        }
        let first = self.groups.entry(group.clone()).or_insert(pool.clone());
        if first != pool {
            let message = format!("the group name {group} is also pool {first}'s");
            section.error("autoScalingGroup.name", message, "give each pool an autoScalingGroup.name of its own");
        }
        let Some(role) = role else { return };
        if role.eq_ignore_ascii_case(&cluster_autoscaler::identity_name(&scope_of(file))) {
            section.error("iam.role.name", format!("the role name {role} is cluster-autoscaler's"), "choose another");
        }
        let first = self.roles.entry(role.to_ascii_lowercase()).or_insert(pool.clone());
        if first != pool {
            section.error(
                "iam.role.name",
                format!("the role name {role} is also pool {first}'s (IAM ignores case)"),
                "give each pool an iam.role.name of its own, or share a role through iam.instanceProfile.arn",
            );
        }
    }
}
