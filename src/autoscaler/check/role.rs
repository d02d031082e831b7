//! What one role lets an autoscaler do: read, scale the groups that it finds, and reach no further.

use std::collections::BTreeMap;

use super::reach::{self, Reach};
use super::verdict::{self, Request, Verdict};
use super::{Autoscaler, Candidate, Evidence};
use crate::model::cluster_autoscaler::SCALING;
use crate::model::cluster_autoscaler::installation::Grants;
use crate::model::marks::Scope;
use crate::model::plan::Notice;
use crate::model::words::some_of;

/// cluster-autoscaler never makes these calls, but a role that allows them can do as much harm.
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

/// One role of one autoscaler.
pub struct Trial<'a> {
    pub evidence: &'a Evidence<'a>,
    pub autoscaler: &'a Autoscaler,
    pub role: &'a str,
    pub grants: &'a Grants,
}

/// Groups values by key, so that each cause gets one message.
fn gather<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut gathered: BTreeMap<K, Vec<V>> = BTreeMap::new();
    for (key, value) in pairs {
        gathered.entry(key).or_default().push(value);
    }
    gathered
}

impl<'a> Trial<'a> {
    pub fn notices(&self) -> Vec<Notice> {
        [self.reads(), self.scaling(), self.reach()].concat()
    }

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

/// Whether `group` is tagged for some cluster, but not for this one.
fn is_foreign(group: &Candidate, scope: &Scope) -> bool {
    let cluster_of = |key: &'_ String| {
        let name =
            key.strip_prefix("kubernetes.io/cluster/").or_else(|| key.strip_prefix("k8s.io/cluster-autoscaler/"));
        name.filter(|name| *name != "enabled" && !name.contains('/')).map(|name| name == scope.cluster)
    };
    group.tags.keys().filter_map(cluster_of).max() == Some(false)
}
