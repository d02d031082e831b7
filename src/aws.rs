//! AWS behind the cloud ports, through the official SDK.
//!
//! There is a file per subject. Every request goes through [`call`], which bounds and paces it ([`rate_limiter`]) and
//! tries again as [`retry`] decides. SDK types end in [`group_shape`] and [`template_shape`].

mod alarms;
mod autoscaling;
mod balancers;
mod call;
mod connect;
mod credentials;
mod ec2;
mod eks;
mod eks_token;
mod fault;
mod group_shape;
mod group_writes;
mod http;
mod iam;
mod launch_configuration;
mod launching;
mod lend;
mod lookups;
mod members;
mod number;
mod pod_identity;
mod rate_limiter;
mod requirements_shape;
mod retry;
mod same_account;
mod survey;
mod template_shape;
mod templates;
#[cfg(test)]
mod tests;
mod web_identity;
mod whole;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use jiff::Timestamp;

use self::call::Service;
pub use self::connect::Settings;
use self::credentials::CredentialCache;
use self::eks_token::EksTokens;
use self::same_account::SameAccount;
pub use self::survey::{ClusterSubnet, Survey};
pub use self::web_identity::WebIdentity;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{Group, Instance, LaunchFailure, Machine, Template, Version};
use crate::model::spec::{Hooks, Tags, TemplateData};
use crate::model::write::{Write, Written};
use crate::ports::{AutoScaling, CloudRead, CloudWrite, Eks, Groups, Iam, Launching, Lookups, Result, Select, Tokens};

/// One region of one account.
pub struct Aws {
    autoscaling: Service<aws_sdk_autoscaling::Client>,
    cloudformation: Service<aws_sdk_cloudformation::Client>,
    cloudwatch: Service<aws_sdk_cloudwatch::Client>,
    ec2: Service<aws_sdk_ec2::Client>,
    eks: Service<aws_sdk_eks::Client>,
    iam: Service<aws_sdk_iam::Client>,
    quotas: Service<aws_sdk_servicequotas::Client>,
    ssm: Service<aws_sdk_ssm::Client>,
    sts: Service<aws_sdk_sts::Client>,
    classic_balancers: Service<aws_sdk_elasticloadbalancing::Client>,
    balancers: Service<aws_sdk_elasticloadbalancingv2::Client>,
    credential_cache: CredentialCache,
    same_account: SameAccount,
    /// The identity is a named profile's or a role's, and not the one that the environment gives.
    overrides_environment: bool,
}

impl Aws {
    /// Tokens for an EKS cluster, signed with whatever the credentials are when each is asked for.
    pub fn eks_tokens(&self, region: &str, cluster: &str) -> impl Tokens + use<> {
        EksTokens {
            credential_cache: self.credential_cache.clone(),
            region: region.to_owned(),
            cluster: cluster.to_owned(),
        }
    }
}

impl CloudRead for Aws {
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
        &self.iam
    }

    fn eks(&self) -> &dyn Eks {
        &self.eks
    }
}

#[async_trait]
impl Groups for Aws {
    async fn groups(&self, select: &Select) -> Result<Vec<Group>> {
        self.autoscaling.groups(select).await
    }

    async fn machines(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>> {
        self.ec2.machines(ids).await
    }

    async fn launch_failure(&self, group: &GroupName, since: Timestamp) -> Result<Option<LaunchFailure>> {
        self.autoscaling.launch_failure(group, since).await
    }

    async fn templates(&self, select: &Select) -> Result<Vec<Template>> {
        self.ec2.templates(select).await
    }

    async fn latest_versions(&self, templates: &BTreeSet<String>) -> Result<Vec<Version>> {
        self.ec2.latest_versions(templates).await
    }
}

#[async_trait]
impl AutoScaling for Aws {
    async fn hooks(&self, group: &GroupName) -> Result<Hooks> {
        self.autoscaling.hooks(group).await
    }

    async fn warm_instances(&self, group: &GroupName) -> Result<Vec<Instance>> {
        self.autoscaling.warm_instances(group).await
    }

    async fn healthy_targets(&self, group: &Group) -> Result<BTreeSet<InstanceId>> {
        let mut healthy: BTreeSet<_> = group.running().map(|instance| instance.id.clone()).collect();
        for arn in &group.spec.target_groups {
            healthy = self.balancers.healthy(arn).await?.map(|there| &healthy & &there).unwrap_or(healthy);
        }
        for name in &group.spec.load_balancers {
            healthy = &healthy & &self.classic_balancers.healthy(name).await?;
        }
        Ok(healthy)
    }

    async fn versions(&self, template: &str, from: u64) -> Result<Vec<Version>> {
        self.ec2.versions(template, from).await
    }

    async fn launch_configuration(&self, name: &str) -> Result<Option<TemplateData>> {
        self.autoscaling.launch_configuration(name).await
    }

    async fn machines_with_profiles(&self, names: &BTreeSet<String>) -> Result<BTreeMap<InstanceId, Machine>> {
        self.ec2.machines_with_profiles(names).await
    }
}

#[async_trait]
impl CloudWrite for Aws {
    async fn write(&self, write: &Write) -> Result<Written> {
        match write {
            Write::Template(name, write) => return self.ec2.write(name, write).await,
            Write::Iam(name, write) => self.iam.write(name, write).await?,
            Write::Group(name, write) => self.autoscaling.write(name, write).await?,
            Write::CreateAccessEntry { cluster, entry, tags } => self.eks.create_entry(cluster, entry, tags).await?,
            Write::TagAccessEntry { cluster, principal, tags } => self.eks.tag_entry(cluster, principal, tags).await?,
            Write::UntagAccessEntry { cluster, principal, keys } => {
                self.eks.untag_entry(cluster, principal, keys).await?
            }
            Write::CreateAssociation { cluster, role_arn, tags } => self.eks.associate(cluster, role_arn, tags).await?,
            Write::CloseNodeGroup { cluster, name } => self.eks.close_node_group(cluster, name).await?,
            Write::DeleteAssociation { cluster, id } => self.eks.dissociate(cluster, id).await?,
            Write::DeleteAccessEntry { cluster, principal } => self.eks.delete_entry(cluster, principal).await?,
        }
        Ok(Written::Done)
    }
}

/// Whether `tags` include all of `sent`. After a lost reply, this shows that our own create call made the resource.
fn bears(tags: &Tags, sent: &Tags) -> bool {
    !sent.is_empty() && sent.iter().all(|(key, value)| tags.get(key) == Some(value))
}

/// The name and value of the filter for one tag. Auto Scaling and EC2 spell it alike.
fn tag_filter((key, value): &(String, Option<String>)) -> (String, &str) {
    match value {
        Some(value) => (format!("tag:{key}"), value),
        None => ("tag-key".to_owned(), key),
    }
}

/// Treats an empty string as absent, since AWS uses both for an unset field.
fn text(field: Option<&str>) -> Option<String> {
    field.filter(|text| !text.is_empty()).map(str::to_owned)
}

/// A list for a request, left out when empty: the query protocol would send an empty value.
fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}
