//! The cloud ports.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Call, Sim};
use crate::model::cluster_autoscaler;
use crate::model::facts::{Account, ClusterFacts, Image, InstanceType, Lookup, TypeSearch};
use crate::model::iam::{PolicyDocument, iam_name};
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{
    AccessEntryDetails, Association, Group, Instance, LaunchFailure, Lifecycle, Machine, Profile, Role, Template,
    Version,
};
use crate::model::node_group::NodeGroup;
use crate::model::quota::{Quota, Running};
use crate::model::spec::{Hooks, Tags, TemplateData};
use crate::model::write::{Write, Written};
use crate::ports::{
    AutoScaling, CloudRead, CloudWrite, Eks, Error, ErrorKind, Groups, Iam, Launching, Lookups, Result, Select,
};

fn pick<T: Clone>(known: &BTreeMap<String, T>, keys: &BTreeSet<String>) -> BTreeMap<String, T> {
    keys.iter().filter_map(|key| Some((key.clone(), known.get(key)?.clone()))).collect()
}

impl CloudRead for Sim {
    fn lookups(&self) -> &dyn Lookups {
        self
    }

    fn launching(&self) -> &dyn Launching {
        self
    }

    fn auto_scaling(&self) -> &dyn AutoScaling {
        self
    }

    fn iam(&self) -> &dyn Iam {
        self
    }

    fn eks(&self) -> &dyn Eks {
        self
    }
}

#[async_trait]
impl Lookups for Sim {
    async fn account(&self) -> Result<Account> {
        self.read("sts:GetCallerIdentity", |world| world.facts.account.clone())
    }

    async fn cluster(&self, _name: &str) -> Result<Option<ClusterFacts>> {
        #[cfg(test)]
        if !self.world().trial.knows_cluster(_name) {
            return Ok(None);
        }
        self.read("eks:DescribeCluster", |world| world.facts.cluster.clone())
    }

    async fn exports(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        self.read("cloudformation:ListExports", |world| pick(&world.facts.exports, names))
    }

    async fn parameters(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        self.read("ssm:GetParameters", |world| pick(&world.facts.parameters, names))
    }

    async fn subnet_zones(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        self.read("ec2:DescribeSubnets", |world| pick(&world.facts.subnet_zones, ids))
    }

    async fn instance_types(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, InstanceType>> {
        self.read("ec2:DescribeInstanceTypes", |world| pick(&world.facts.instance_types, names))
    }

    async fn images(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Image>> {
        self.read("ec2:DescribeImages", |world| pick(&world.facts.images, ids))
    }

    async fn images_named(&self, name: &str, owner: &str) -> Result<BTreeMap<String, Image>> {
        let is_it = |(_, image): &(String, Image)| image.name == name && image.owner == owner;
        self.read("ec2:DescribeImages", |world| world.facts.images.clone().into_iter().filter(is_it).collect())
    }
}

/// Everything exists unless the facts say otherwise, and neither addresses nor quotas run out.
#[async_trait]
impl Launching for Sim {
    async fn security_groups(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Tags>> {
        let known = self.world().facts.launch.clone();
        if let Some(why) = known.unchecked.get(&Lookup::SecurityGroups) {
            return Err(Error::new(ErrorKind::Denied, "copying the security groups", why));
        }
        let with_tags = |id: &String| (id.clone(), known.security_group_tags.get(id).cloned().unwrap_or_default());
        Ok(ids.difference(&known.missing_security_groups).map(with_tags).collect())
    }

    async fn key_pairs(&self, names: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        Ok(names - &self.world().facts.launch.missing_key_pairs)
    }

    async fn offerings(&self, types: &BTreeSet<String>) -> Result<BTreeSet<(String, String)>> {
        let facts = &self.world().facts;
        let all = types.iter().flat_map(|name| facts.subnet_zones.values().map(|zone| (name.clone(), zone.clone())));
        Ok(all.filter(|offering| !facts.launch.not_offered.contains(offering)).collect())
    }

    async fn matching_types(&self, search: &TypeSearch) -> Result<BTreeSet<String>> {
        let known = &self.world().facts.launch;
        let why = known.unchecked.get(&Lookup::Searches).map_or("the copy has no answer", String::as_str);
        let found = known.matching(search).map(|types| types.iter().cloned().collect());
        found.ok_or_else(|| Error::new(ErrorKind::Denied, "copying the instance types", why))
    }

    async fn free_addresses(&self, _: &BTreeSet<String>) -> Result<BTreeMap<String, u32>> {
        Ok(BTreeMap::new())
    }

    async fn quota(&self, _: Quota) -> Result<Option<u32>> {
        Ok(None)
    }

    async fn running(&self) -> Result<Vec<Running>> {
        let world = self.world();
        let instances = world.live.groups.values().flat_map(Group::running);
        Ok(instances.map(|it| Running { instance_type: it.instance_type.clone(), spot: false }).collect())
    }
}

#[async_trait]
impl Groups for Sim {
    async fn groups(&self, select: &Select) -> Result<Vec<Group>> {
        self.read("autoscaling:DescribeAutoScalingGroups", |world| {
            let groups = &world.live.groups;
            #[cfg(test)]
            let groups = world.stale_groups().unwrap_or(groups);
            groups.values().filter(|group| select.finds(group.name.as_str(), |key| group.tag(key))).cloned().collect()
        })
    }

    async fn machines(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>> {
        self.read("ec2:DescribeInstances", |world| {
            ids.iter().filter_map(|id| Some((id.clone(), world.servers.get(id)?.machine.clone()))).collect()
        })
    }

    async fn launch_failure(&self, group: &GroupName, since: Timestamp) -> Result<Option<LaunchFailure>> {
        self.read("autoscaling:DescribeScalingActivities", |world| {
            world.failures.get(group).filter(|(started, _)| *started >= since).map(|(_, failure)| failure.clone())
        })
    }

    async fn templates(&self, select: &Select) -> Result<Vec<Template>> {
        self.read("ec2:DescribeLaunchTemplates", |world| {
            let selected = |it: &&Template| select.finds(&it.name, |key| it.tags.get(key).map(String::as_str));
            world.live.templates.values().filter(selected).cloned().collect()
        })
    }

    async fn latest_versions(&self, templates: &BTreeSet<String>) -> Result<Vec<Version>> {
        self.read("ec2:DescribeLaunchTemplateVersions", |world| {
            templates.iter().filter_map(|name| world.live.versions.get(name)?.values().next_back().cloned()).collect()
        })
    }
}

#[async_trait]
impl AutoScaling for Sim {
    async fn hooks(&self, group: &GroupName) -> Result<Hooks> {
        self.read("autoscaling:DescribeLifecycleHooks", |world| {
            world.live.hooks.get(group).cloned().unwrap_or_default()
        })
    }

    async fn warm_instances(&self, group: &GroupName) -> Result<Vec<Instance>> {
        self.read("autoscaling:DescribeWarmPool", |world| {
            world.live.warm_instances.get(group).cloned().unwrap_or_default()
        })
    }

    async fn healthy_targets(&self, group: &Group) -> Result<BTreeSet<InstanceId>> {
        self.read("elasticloadbalancing:DescribeTargetHealth", |world| {
            let healthy = |instance: &&Instance| {
                instance.state == Lifecycle::InService
                    && world.servers.get(&instance.id).is_some_and(|server| server.answers)
                    && world.kubelet_of(&instance.id).is_none_or(|kubelet| kubelet.node.ready)
            };
            let instances = world.live.groups.get(&group.name).into_iter().flat_map(|group| &group.instances);
            instances.filter(healthy).map(|instance| instance.id.clone()).collect()
        })
    }

    async fn versions(&self, template: &str, from: u64) -> Result<Vec<Version>> {
        self.read("ec2:DescribeLaunchTemplateVersions", |world| {
            let versions = world.live.versions.get(template).into_iter().flat_map(|versions| versions.range(from..));
            versions.map(|(_, version)| version.clone()).collect()
        })
    }

    async fn launch_configuration(&self, name: &str) -> Result<Option<TemplateData>> {
        self.read("autoscaling:DescribeLaunchConfigurations", |world| {
            world.live.launch_configurations.get(name).cloned()
        })
    }

    async fn machines_with_profiles(&self, names: &BTreeSet<String>) -> Result<BTreeMap<InstanceId, Machine>> {
        self.read("ec2:DescribeInstances", |world| {
            let machines = world.servers.iter().map(|(id, server)| (id.clone(), server.machine.clone()));
            machines.filter(|(_, it)| it.profile.as_deref().is_some_and(|it| names.contains(iam_name(it)))).collect()
        })
    }
}

#[async_trait]
impl Iam for Sim {
    async fn role(&self, name: &str) -> Result<Option<Role>> {
        self.read("iam:GetRole", |world| world.live.roles.get(name).cloned())
    }

    async fn foreign_role(&self, name: &str) -> Result<Option<Role>> {
        let mut role = self.role(name).await?;
        role.iter_mut().for_each(|role| role.spec.inline_policy = PolicyDocument::default());
        Ok(role)
    }

    async fn inline_policy_names(&self, role: &str) -> Result<BTreeSet<String>> {
        self.read("iam:ListRolePolicies", |world| world.inline_policy_names(role))
    }

    async fn inline_policy(&self, role: &str, name: &str) -> Result<Option<PolicyDocument>> {
        self.read("iam:GetRolePolicy", |world| world.inline_policy(role, name))
    }

    async fn managed_policy(&self, arn: &str) -> Result<Option<PolicyDocument>> {
        self.read("iam:GetPolicy", |world| world.policies.get(arn).or(world.facts.managed_policies.get(arn)).cloned())
    }

    async fn profiles(&self, path: &str) -> Result<Vec<Profile>> {
        self.read("iam:ListInstanceProfiles", |world| {
            let profiles = world.live.profiles.values().filter(|profile| profile.path == path);
            profiles.map(|profile| Profile { tags: None, ..profile.clone() }).collect()
        })
    }

    async fn profiles_holding(&self, roles: &BTreeSet<String>) -> Result<Vec<Profile>> {
        self.read("iam:ListInstanceProfiles", |world| {
            let holders = world.live.profiles.values().filter(|it| it.role_name().is_some_and(|it| roles.contains(it)));
            holders.map(|profile| Profile { tags: None, ..profile.clone() }).collect()
        })
    }

    async fn profile(&self, name: &str) -> Result<Option<Profile>> {
        self.read("iam:GetInstanceProfile", |world| world.profile(name))
    }
}

#[async_trait]
impl Eks for Sim {
    async fn access_entries(&self, _cluster: &str) -> Result<BTreeSet<String>> {
        self.read("eks:ListAccessEntries", |world| world.live.access_entries.keys().cloned().collect())
    }

    async fn access_entry(&self, _cluster: &str, principal: &str) -> Result<Option<AccessEntryDetails>> {
        self.read("eks:DescribeAccessEntry", |world| {
            world.live.access_entries.get(principal).cloned().map(Option::unwrap_or_default)
        })
    }

    async fn association(&self, _cluster: &str) -> Result<Option<Association>> {
        self.read("eks:ListPodIdentityAssociations", |world| world.live.association.clone())
    }

    async fn associated_role(&self, _cluster: &str, namespace: &str, account: &str) -> Result<Option<String>> {
        let usual = (namespace, account) == (cluster_autoscaler::NAMESPACE, cluster_autoscaler::NAME);
        let association = self.read("eks:ListPodIdentityAssociations", |world| world.live.association.clone())?;
        Ok(association.filter(|_| usual).map(|it| it.role_arn))
    }

    async fn node_group(&self, _cluster: &str, name: &str) -> Result<Option<NodeGroup>> {
        self.read("eks:DescribeNodegroup", |world| world.live.node_groups.get(name).cloned())
    }
}

#[async_trait]
impl CloudWrite for Sim {
    async fn write(&self, write: &Write) -> Result<Written> {
        self.change(Call::Cloud(write.clone()), |world| world.write(write)).await
    }
}
