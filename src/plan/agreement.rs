//! Whether three things agree: the groups' tags, cluster-autoscaler's discovery flags, and its role's conditions.
//!
//! When they do not, nothing fails until the day that a pod needs a node.

mod flags;
mod reach;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

pub use self::flags::Flags;
use self::reach::Reach;
use self::verdict::{Request, Verdict};
use crate::model::addon::SCALING;
use crate::model::agreement::{Grants, Known};
use crate::model::facts::Account;
use crate::model::ids::PoolName;
use crate::model::marks::Scope;
use crate::model::plan::Notice;
use crate::model::spec::Tags;
use crate::model::words::some_of;

/// It never makes these calls, but a role that allows them lets it do as much harm.
const OTHER_WRITES: [&str; 3] =
    ["autoscaling:UpdateAutoScalingGroup", "autoscaling:DeleteAutoScalingGroup", "autoscaling:CreateOrUpdateTags"];

/// The reads without which it cannot scale a group on a launch template.
const NEEDED_READS: [&str; 3] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeScalingActivities",
    "ec2:DescribeLaunchTemplateVersions",
];

/// Some releases and some groups need these, so they count only where a policy means to allow them.
const OTHER_READS: [&str; 6] = [
    "autoscaling:DescribeAutoScalingInstances",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeTags",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:GetInstanceTypesFromInstanceRequirements",
];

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
        for role in roles {
            match role {
                Ok(Role { name: role, grants: Some(grants) }) => {
                    let trial = Trial { evidence, autoscaler, role, grants };
                    notices.extend([trial.reads(), trial.scaling(), trial.reach()].concat());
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

/// Whether each pool is found exactly if it is meant to be, and only once.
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

/// `--nodes` repeats a group's name and sizes, and nothing keeps the copy true.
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

/// One role of one autoscaler.
struct Trial<'a> {
    evidence: &'a Evidence<'a>,
    autoscaler: &'a Autoscaler,
    role: &'a str,
    grants: &'a Grants,
}

/// Things by what is said of them, so that one cause makes one message.
fn gather<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut gathered: BTreeMap<K, Vec<V>> = BTreeMap::new();
    for (key, value) in pairs {
        gathered.entry(key).or_default().push(value);
    }
    gathered
}

impl<'a> Trial<'a> {
    fn request(&self, action: &'a str, group: Option<&'a Candidate>) -> Request<'a> {
        let Evidence { account, scope, .. } = self.evidence;
        let group = group.map(|group| (group.name.as_str(), &group.tags));
        Request { action, group, account, region: &scope.region, grants: self.grants }
    }

    fn who(&self) -> String {
        format!("{} (role {})", self.autoscaler.name, self.role)
    }

    fn reads(&self) -> Vec<Notice> {
        let meant = |action: &&str| verdict::allowing(&self.grants.policies, action).next().is_some();
        let actions = NEEDED_READS.into_iter().chain(OTHER_READS.into_iter().filter(meant));
        let who = self.who();
        let say = |(verdict, actions)| match verdict {
            Verdict::Allowed => None,
            Verdict::Denied(why) => Some(format!("{who} may not call {}: {why}", some_of(actions))),
            Verdict::Unknown(why) => Some(format!("cannot tell whether {who} may describe groups: {why}")),
        };
        let verdicts = gather(actions.map(|action| (self.request(action, None).verdict(), action)));
        verdicts.into_iter().filter_map(say).map(|message| Notice::warning(None, message)).collect()
    }

    fn scaling(&self) -> Vec<Notice> {
        let (scope, who) = (self.evidence.scope, self.who());
        let found = |group: &Candidate| self.autoscaler.finds(group, scope);
        let presumed = |group: &Candidate| group.autoscaled && self.autoscaler.may_find(scope).is_some();
        let mut findings = Vec::new();
        for group in self.evidence.groups.iter().filter(|group| found(group) || presumed(group)) {
            let verdicts = gather(SCALING.map(|action| (self.request(action, Some(group)).verdict(), action)));
            findings.extend(verdicts.into_iter().map(|(verdict, actions)| ((verdict, actions, found(group)), group)));
        }
        let say = |((verdict, actions, found), groups): ((Verdict, Vec<&str>, bool), Vec<&Candidate>)| {
            let names = some_of(groups.iter().map(|group| &group.name));
            let message = match verdict {
                Verdict::Allowed => {
                    let foreign: Vec<_> = groups.iter().filter(|it| is_foreign(it, scope)).map(|it| &it.name).collect();
                    let (any, foreign, actions) = (!foreign.is_empty(), some_of(foreign), some_of(actions));
                    let message = format!("{who} finds {foreign} of another cluster, and may call {actions} there");
                    return any.then(|| Notice::warning(None, message));
                }
                Verdict::Denied(why) => {
                    let them = if groups.len() == 1 { "it" } else { "them" };
                    let what = if found {
                        format!("finds {names} but may not scale {them}")
                    } else {
                        format!("may not scale {names}")
                    };
                    format!("{who} {what}: {why} ({})", some_of(actions))
                }
                Verdict::Unknown(why) => format!("cannot tell whether {who} may scale {names}: {why}"),
            };
            let pool = if let [only] = groups[..] { only.pool.as_ref() } else { None };
            Some(Notice::warning(pool, message))
        };
        gather(findings).into_iter().filter_map(say).collect()
    }

    fn reach(&self) -> Vec<Notice> {
        let Evidence { scope, scope_tag, .. } = self.evidence;
        let who = self.who();
        let reach = |action| (reach::of(self.request(action, None), &scope.cluster, *scope_tag), action);
        let say = |(reach, actions)| match reach {
            Reach::Confined => None,
            Reach::Shared => scope_tag.map(|tag| {
                Notice::note(None, format!("{who} may scale any cluster's groups tagged {tag}, as iam.scopeTag asks"))
            }),
            Reach::Unknown(why) => {
                Some(Notice::warning(None, format!("cannot tell whether {who} reaches beyond the cluster: {why}")))
            }
            Reach::Beyond(groups) => {
                let ([_, key], actions) = (scope.discovery_keys(), some_of(actions));
                let message = format!(
                    "{who} reaches beyond the cluster: it may call {actions} on {groups}; \
                     add the condition Null aws:ResourceTag/{key}: false"
                );
                Some(Notice::warning(None, message))
            }
        };
        gather(SCALING.into_iter().chain(OTHER_WRITES).map(reach)).into_iter().filter_map(say).collect()
    }
}

/// Whether its tags give it to some cluster, and none to this one.
fn is_foreign(group: &Candidate, scope: &Scope) -> bool {
    let cluster_of = |key: &'_ String| {
        let name =
            key.strip_prefix("kubernetes.io/cluster/").or_else(|| key.strip_prefix("k8s.io/cluster-autoscaler/"));
        name.filter(|name| *name != "enabled" && !name.contains('/')).map(|name| name == scope.cluster)
    };
    group.tags.keys().filter_map(cluster_of).max() == Some(false)
}
