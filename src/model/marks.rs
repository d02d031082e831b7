//! The tags by which poolwright knows what is its own and how far it got. All are stored formats.

use super::ids::PoolName;
use super::live::{Group, Launch, VersionRef};
use super::spec::{GroupTag, GroupTags, Tags};
use super::write::GroupWrite;

/// Every key below starts with this, and users' tags may not.
pub const PREFIX: &str = "poolwright/";

pub const CLUSTER: &str = "poolwright/cluster";
pub const POOL: &str = "poolwright/pool";
pub const OWNER: &str = "poolwright/owner";

/// On a group: a commit that has been applied, and those that came before it.
pub const COMMIT: &str = "poolwright/commit";
/// On a launch template, which outlives a group deleted by hand: digests of the spec last applied.
pub const SPEC: &str = "poolwright/spec";
/// On a launch template: the sizes last applied, by which a run tells an edit by hand from a commit.
pub const SIZES: &str = "poolwright/sizes";
/// On a launch template: a digest of the node configuration that the whole pool has been rolled to.
pub const NODES: &str = "poolwright/nodes";
/// On a launch template: the same digest for each earlier kind of node that the whole pool has run, the latest last.
pub const EARLIER: &str = "poolwright/earlier";
/// On a launch template, these three: digests of the names that the file has put on the pool's group.
pub const HOOKS: &str = "poolwright/hooks";
pub const TARGET_GROUPS: &str = "poolwright/target-groups";
pub const LOAD_BALANCERS: &str = "poolwright/load-balancers";
/// On a launch template: the health checks and the like that the group had before the file gave them, as JSON.
pub const OPTIONS: &str = "poolwright/options";
/// On a launch template: the names of the pool's checks around a drain.
pub const CHECKS: &str = "poolwright/checks";
/// On a launch template, or else the Lease: digests of the notifications sent. Further tags add `-2` and so on.
pub const NOTIFIED: &str = "poolwright/notified";
/// On a role: digests of the managed policies and the boundary that the file has put on it.
pub const POLICIES: &str = "poolwright/policies";
/// On a group: sizes that were set without the Lease.
pub const SCALE: &str = "poolwright/scale";
/// On a group: which of its tags poolwright wrote.
pub const KEYS: &str = "poolwright/keys";
/// On a group: a rollout is under way.
pub const ROLLOUT: &str = "poolwright/rollout";
/// On a group: the fingerprint whose canary failed.
pub const FAILED: &str = "poolwright/failed";
/// On a group: somebody ran `roll --pause`.
pub const PAUSED: &str = "poolwright/paused";
/// On a group: poolwright has protected its instances from scale-in.
pub const PROTECTED: &str = "poolwright/protected";
/// On a group that we do not own: the pool that is replacing it, and the group's earlier settings.
pub const REPLACED: &str = "poolwright/replaced";
/// On a group: the former names of its pool, while other resources may still bear them.
pub const RENAMED: &str = "poolwright/renamed";
/// On an instance profile: the former name of its pool, after which it and its role are called.
pub const NAMED_FOR: &str = "poolwright/named-for";
/// On a role: the type of the access entry that poolwright made for it.
pub const ACCESS_ENTRY: &str = "poolwright/access-entry";
/// On the add-on's marker: its objects may exist in Kubernetes.
pub const DEPLOYED: &str = "poolwright/deployed";
/// On each of the add-on's objects: the manifest last applied.
pub const APPLIED: &str = "poolwright/applied";

/// AWS's limit on a group's tags.
pub const GROUP_TAG_LIMIT: usize = 50;

/// How many of a group's tags are reserved for the keys above. [`SCALE`] has no slot of its own, because the last four
/// keys are rarely all present.
pub const RESERVED_GROUP_TAGS: usize = [CLUSTER, POOL, OWNER, COMMIT, KEYS, ROLLOUT, FAILED, PAUSED, PROTECTED].len();

/// AWS's limit on a tag's value, in characters.
pub const TAG_VALUE_LIMIT: usize = 256;

/// The key that cluster-autoscaler's usual discovery flag looks for.
pub const AUTOSCALER_ENABLED: &str = "k8s.io/cluster-autoscaler/enabled";

/// How the keys start that describe a group's nodes to cluster-autoscaler.
pub const NODE_TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template/";

/// On a group that a CloudFormation stack owns: the stack.
pub const STACK: &str = "aws:cloudformation:stack-name";
/// On a group behind an EKS managed node group.
pub const EKS_NODE_GROUP: &str = "eks:nodegroup-name";
/// On the same group: the node group's cluster.
pub const EKS_CLUSTER: &str = "eks:cluster-name";

/// The owner of a file that names none.
pub const DEFAULT_OWNER: &str = "default";

/// Whose resources a file manages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub cluster: String,
    pub region: String,
    pub owner: String,
}

impl Scope {
    /// The ownership tags of everything that belongs to `pool`.
    pub fn tags(&self, pool: &PoolName) -> Tags {
        [(CLUSTER, self.cluster.as_str()), (POOL, pool.as_str()), (OWNER, &self.owner)]
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    /// The pool that a resource with these tags belongs to, if it is ours.
    pub fn pool_of(&self, tags: &Tags) -> Option<PoolName> {
        let ours = tags.get(CLUSTER) == Some(&self.cluster) && tags.get(OWNER) == Some(&self.owner);
        tags.get(POOL).filter(|_| ours).map(|pool| pool.as_str().into())
    }

    /// Whether `group` is tagged for some cluster, and not for this one.
    pub fn is_another_clusters(&self, group: &Group) -> bool {
        let clusters = || group.tags.keys().filter_map(|key| key.strip_prefix("kubernetes.io/cluster/"));
        clusters().next().is_some() && !clusters().any(|cluster| cluster == self.cluster)
    }

    /// The IAM path of our instance profiles. IAM cannot list by tag, but it can by path.
    pub fn profile_path(&self) -> String {
        format!("/poolwright/{}/{}/{}/", self.region, self.cluster, self.owner)
    }

    /// The name of the Lease that keeps this owner's runs apart.
    pub fn lease_name(&self) -> String {
        match self.owner.as_str() {
            DEFAULT_OWNER => "poolwright".to_owned(),
            owner => format!("poolwright-{}", super::digest::of_text(owner, 12)),
        }
    }

    pub fn discovery_keys(&self) -> [String; 2] {
        discovery_keys(&self.cluster)
    }
}

/// How the keys of cluster-autoscaler's tags start.
pub const AUTOSCALER_PREFIX: &str = "k8s.io/cluster-autoscaler/";

/// The two keys by which the cluster-autoscaler of `cluster` finds a group.
pub fn discovery_keys(cluster: &str) -> [String; 2] {
    [AUTOSCALER_ENABLED.to_owned(), format!("{AUTOSCALER_PREFIX}{cluster}")]
}

pub fn is_discovery_key(cluster: &str, key: &str) -> bool {
    discovery_keys(cluster).iter().any(|it| it == key)
}

/// The value of [`PAUSED`] that asks a running rollout to turn back.
pub const ABORT: &str = "abort";

/// The value of [`ROLLOUT`]: the state that a later run needs to resume a rollout and cannot observe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RolloutMark {
    /// The version to go back to.
    pub good: Option<Launch>,
    /// The version on which a canary has passed since.
    pub proven: Option<Launch>,
    /// `roll` began it under `strategy: None`, so that setting does not stop it.
    pub asked: bool,
    pub soaked: Option<Soaked>,
}

/// A version whose canary has soaked under `approveAfterCanary`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Soaked {
    /// The same digest as in [`FAILED`].
    pub key: String,
    /// The canary and its old node are as that run left them.
    pub kept: bool,
    pub approved: bool,
}

impl RolloutMark {
    pub fn read(group: &Group) -> Option<Self> {
        let value = group.tag(ROLLOUT)?;
        let launch = |name: &str| {
            let (template, number) = value.split(' ').find_map(|word| word.strip_prefix(name))?.rsplit_once(':')?;
            Some(Launch { template: template.to_owned(), version: VersionRef::Number(number.parse().ok()?) })
        };
        let good = launch("good=").filter(|good| !good.template.is_empty());
        let proven = launch("proven=").and_then(|proven| match proven.template.as_str() {
            "" => Some(Launch { template: good.as_ref()?.template.clone(), ..proven }),
            _ => Some(proven),
        });
        let says = |flag: &str| value.split(' ').any(|word| word == flag);
        let key = value.split(' ').find_map(|word| word.strip_prefix("soaked="));
        let soaked = key.map(|key| Soaked { key: key.to_owned(), kept: says("kept"), approved: says("approved") });
        Some(Self { good, proven, asked: says("asked"), soaked })
    }

    /// Where a template's name does not fit in a tag twice, `proven` leaves it out.
    pub fn write(&self) -> GroupWrite {
        let word =
            |name, launch: &Option<Launch>| launch.as_ref().map(|it| format!(" {name}={}:{}", it.template, it.version));
        let flag = |is_set: bool, word: &'static str| if is_set { word } else { "" };
        let soaked = self.soaked.as_ref().map(|Soaked { key, kept, approved }| {
            format!(" soaked={key}{}{}", flag(*kept, " kept"), flag(*approved, " approved"))
        });
        let (asked, soaked) = (flag(self.asked, " asked"), soaked.unwrap_or_default());
        let started = format!("started{asked}{soaked}{}", word("good", &self.good).unwrap_or_default());
        let whole = format!("{started}{}", word("proven", &self.proven).unwrap_or_default());
        match (&self.good, &self.proven) {
            (Some(good), Some(proven)) if whole.len() > TAG_VALUE_LIMIT && good.template == proven.template => {
                put(ROLLOUT, format!("{started} proven=:{}", proven.version))
            }
            _ => put(ROLLOUT, whole),
        }
    }
}

/// The write that sets one of our marks on a group.
pub fn put(key: &str, value: impl Into<String>) -> GroupWrite {
    GroupWrite::PutTags(GroupTags::from([(key.to_owned(), GroupTag::group_only(value))]))
}

/// The write that takes one of our marks off a group.
pub fn remove(key: &str) -> GroupWrite {
    GroupWrite::DeleteTags([key.to_owned()].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollout_mark_names_the_longest_template_once() {
        for (name, again) in [("prod-web".to_owned(), "prod-web"), ("a".repeat(128), "")] {
            let launch = |number| Some(Launch { template: name.clone(), version: VersionRef::Number(number) });
            let mark = RolloutMark { good: launch(7), proven: launch(8), ..RolloutMark::default() };
            let stored = format!("started good={name}:7 proven={again}:8");
            assert_eq!(mark.write(), put(ROLLOUT, &stored));
            let group = Group { tags: [(ROLLOUT.to_owned(), GroupTag::group_only(stored))].into(), ..Group::default() };
            assert_eq!(RolloutMark::read(&group), Some(mark));
        }
    }
}
