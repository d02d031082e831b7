//! What each pool's resources are called. Names follow from the file alone, and are a stored format.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::config::file::{File, Pool};
use crate::config::rules::Report;
use crate::model::cluster_autoscaler;
use crate::model::desired::PoolNames;
use crate::model::iam::{self, HASH_DIGITS, ROLE_NAME_LIMIT};
use crate::model::live::Live;
use crate::model::marks::{self, DEFAULT_OWNER, Scope};

const TEMPLATE_NAME_LIMIT: usize = 128;

/// Whose resources the file manages.
pub fn scope(config: &Config) -> Scope {
    scope_of(&config.file)
}

fn scope_of(file: &File) -> Scope {
    let owner = file.owner.as_deref().unwrap_or(DEFAULT_OWNER).to_owned();
    Scope { cluster: file.cluster_name.clone(), region: file.region.clone(), owner }
}

/// In the file's order.
pub fn names(config: &Config) -> Vec<PoolNames> {
    config.file.worker.node_pools.iter().map(|pool| of_pool(&config.file, pool)).collect()
}

/// What the name of every role starts with, whichever pools the file comes to have.
pub fn role_prefix(file: &File) -> String {
    format!("{}-{}-", file.cluster_name, file.region).chars().take(ROLE_NAME_LIMIT - HASH_DIGITS - 1).collect()
}

pub fn of_pool(file: &File, pool: &Pool) -> PoolNames {
    let template = format!("{}-{}", file.cluster_name, pool.name);
    // IAM names are global, so two regions' clusters of one name need the region to tell them apart.
    let role = format!("{}-{}-{}", file.cluster_name, file.region, pool.iam.role.name.as_ref().unwrap_or(&pool.name));
    PoolNames {
        pool: pool.name.as_str().into(),
        group: file.group_name(pool).into(),
        adopt: pool.adopt,
        replaces: pool.replaces.clone(),
        template,
        role: pool.iam.instance_profile.is_none().then(|| iam::role_name(role)),
    }
}

/// An adopted group's own template may have the name that ours would. Other groups may launch from it, so it is
/// left alone and ours gets another name, which it then keeps.
pub fn beside(live: &Live, names: PoolNames) -> PoolNames {
    let other = format!("{}.adopted", names.template);
    let owner = |name: &str| live.templates.get(name).map(|template| template.tags.get(marks::POOL));
    let in_the_way = names.adopt && owner(&names.template) == Some(None);
    let moved = owner(&other).flatten().is_some_and(|pool| pool == names.pool.as_str());
    if in_the_way || moved { PoolNames { template: other, ..names } } else { names }
}

/// Checks that resource names fit and do not clash. Config validation already catches duplicate pool names, which are
/// the only way for template names to clash.
pub(super) fn check(file: &File, report: &mut Report) {
    let (mut groups, mut roles) = (BTreeMap::new(), BTreeMap::new());
    report.each_pool(|pool, section| {
        let PoolNames { group, template, role, .. } = of_pool(file, pool);
        if template.len() > TEMPLATE_NAME_LIMIT {
            let message = format!("the launch template's name, {template}, is over {TEMPLATE_NAME_LIMIT} characters");
            section.error("name", message, "shorten the pool's name");
        }
        let first = *groups.entry(group.clone()).or_insert(&pool.name);
        if *first != pool.name {
            let message = format!("the group name {group} is also pool {first}'s");
            section.error("autoScalingGroup.name", message, "give each pool an autoScalingGroup.name of its own");
        }
        let Some(role) = role else { return };
        if role.eq_ignore_ascii_case(&cluster_autoscaler::identity_name(&scope_of(file))) {
            section.error("iam.role.name", format!("the role name {role} is cluster-autoscaler's"), "choose another");
        }
        let first = *roles.entry(role.to_ascii_lowercase()).or_insert(&pool.name);
        if *first != pool.name {
            section.error(
                "iam.role.name",
                format!("the role name {role} is also pool {first}'s (IAM ignores case)"),
                "give each pool an iam.role.name of its own, or share a role through iam.instanceProfile.arn",
            );
        }
    });
}
