//! Whether three things agree: the groups' tags, cluster-autoscaler's discovery flags, and its role's conditions.
//!
//! When they do not, nothing fails until the day that a pod needs a node.

mod flags;
mod new_nodes;
mod reach;
mod role;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeSet;

pub use self::flags::Flags;
use self::role::Trial;
use crate::model::cluster_autoscaler::installation::{Grants, Known};
use crate::model::facts::Account;
use crate::model::ids::PoolName;
use crate::model::marks::Scope;
use crate::model::plan::Notice;
use crate::model::spec::Tags;
use crate::model::words::some_of;

/// The world as it will be once the plan is applied.
pub struct Evidence<'a> {
    pub scope: &'a Scope,
    pub account: &'a Account,
    /// The tag of a role that is shared between clusters on purpose.
    pub scope_tag: Option<&'a str>,
    /// The file's groups, and any other that an autoscaler looks for.
    pub groups: Vec<Candidate>,
    /// Never empty: one that was not found is here too, with flags that are unknown.
    pub autoscalers: Vec<Autoscaler>,
    /// Whether `groups` has every group that `--nodes` names and that exists.
    pub complete: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub name: String,
    pub tags: Tags,
    /// `None` for a group that the file does not declare.
    pub pool: Option<PoolName>,
    pub autoscaled: bool,
    pub sizes: (u32, u32),
    /// By key.
    pub startup_taints: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Autoscaler {
    /// As messages call it.
    pub name: String,
    pub flags: Flags,
    /// Several when it takes the role of whichever node it is on.
    pub roles: Vec<Known<Role>>,
}

#[derive(Clone, Debug)]
pub struct Role {
    pub name: String,
    /// `None` when there is no such role.
    pub grants: Option<Grants>,
}

/// Every disagreement, and everything that could not be told.
pub fn check(evidence: &Evidence<'_>) -> Vec<Notice> {
    let mut notices = discovery(evidence);
    for autoscaler in &evidence.autoscalers {
        let Autoscaler { name, flags, roles } = autoscaler;
        let warn = |message: String| Notice::warning(None, message);
        notices.extend(flags.invalid.iter().map(|flag| warn(format!("{name} cannot start with {flag}"))));
        notices.extend(explicit_groups(evidence, autoscaler));
        notices.extend(new_nodes::notices(evidence, autoscaler));
        for role in roles {
            match role {
                Ok(Role { name: role, grants: Some(grants) }) => {
                    notices.extend(Trial { evidence, autoscaler, role, grants }.notices());
                }
                Ok(role) => notices.push(warn(format!("{name} runs as role {}, which does not exist", role.name))),
                Err(why) => notices.push(warn(format!("cannot tell what {name} may do: {why}"))),
            }
        }
    }
    notices
}

impl Autoscaler {
    fn finds(&self, group: &Candidate, scope: &Scope) -> bool {
        self.flags.looks_in(&scope.region) && self.flags.finds(&group.name, &group.tags)
    }

    fn may_find(&self, scope: &Scope) -> Option<&String> {
        self.flags.unknown.as_ref().filter(|_| self.flags.looks_in(&scope.region))
    }

    fn why_missed(&self, group: &Candidate, scope: &Scope) -> String {
        let name = &self.name;
        match (&self.flags.region, self.flags.nearest_miss(&group.tags)) {
            (Some(region), _) if *region != scope.region => format!("{name} looks in {region}"),
            (_, Some(lacking)) => format!("{name} looks for the tag {}", lacking.join(" and ")),
            (_, None) => format!("{name} has no --node-group-auto-discovery, and no --nodes for it"),
        }
    }
}

/// Checks that each autoscaled pool is found by exactly one autoscaler, and each other pool by none.
fn discovery(evidence: &Evidence<'_>) -> Vec<Notice> {
    let Evidence { scope, groups, autoscalers, .. } = evidence;
    let unsure = autoscalers.iter().find_map(|it| Some((&it.name, it.may_find(scope)?)));
    let (mut notices, mut untold) = (Vec::new(), Vec::new());
    for (pool, group) in groups.iter().filter_map(|group| Some((group.pool.as_ref()?, group))) {
        let finders: Vec<_> = autoscalers.iter().filter(|it| it.finds(group, scope)).map(|it| &it.name).collect();
        let name = &group.name;
        let message = match (group.autoscaled, &finders[..]) {
            (true, [_]) | (false, []) => continue,
            (true, []) if unsure.is_some() => {
                untold.push(name);
                continue;
            }
            (true, []) => {
                let reasons = Vec::from_iter(autoscalers.iter().map(|it| it.why_missed(group, scope))).join("; ");
                format!("group {name} is meant to scale, but is not found: {reasons}")
            }
            (true, _) => format!("group {name} is found by more than one autoscaler: {}", some_of(finders)),
            (false, _) => format!("group {name} is not meant to scale, but {} finds it", some_of(finders)),
        };
        notices.push(Notice::warning(Some(pool), message));
    }
    if let Some((name, why)) = unsure.filter(|_| !untold.is_empty()) {
        notices.push(Notice::warning(None, format!("cannot tell whether {name} finds {}: {why}", some_of(untold))));
    }
    notices
}

/// Checks the names and sizes in `--nodes`, which are copies that can go out of date.
fn explicit_groups(evidence: &Evidence<'_>, autoscaler: &Autoscaler) -> Vec<Notice> {
    let who = &autoscaler.name;
    let judge = |(name, (min, max)): (&String, &(u32, u32))| match evidence.groups.iter().find(|it| it.name == *name) {
        None => evidence.complete.then(|| {
            Notice::warning(None, format!("{who} has --nodes={min}:{max}:{name}, but there is no such group"))
        }),
        Some(Candidate { pool, autoscaled, sizes: (least, most), .. }) => (*autoscaled && (min, max) != (least, most))
            .then(|| {
                let message = format!("{who} keeps {name} between {min} and {max} by --nodes, not {least} and {most}");
                Notice::warning(pool.as_ref(), message)
            }),
    };
    autoscaler
        .flags
        .named
        .iter()
        .filter(|_| autoscaler.flags.looks_in(&evidence.scope.region))
        .filter_map(judge)
        .collect()
}
