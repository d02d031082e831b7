//! EKS: a cluster's facts, its access entries and its managed node groups.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_eks::Client;
use aws_sdk_eks::types::{
    AuthenticationMode, Cluster, IpFamily, Nodegroup, NodegroupScalingConfig, NodegroupStatus, TaintEffect,
};

use super::call::{Failure, Service, client_token, found, once_visible, required};
use super::{bears, text};
use crate::model::cluster_autoscaler::{NAME, NAMESPACE};
use crate::model::desired::AccessEntry;
use crate::model::facts::ClusterFacts;
use crate::model::labels::Taint;
use crate::model::live::{AccessEntryDetails, Association};
use crate::model::node_group::{NodeGroup, NodeGroupStatus, ScalingConfig};
use crate::model::spec::Tags;
use crate::ports::{Eks, Error, ErrorKind, Result};

const DESCRIBE_CLUSTER: &str = "eks:DescribeCluster";

pub fn absent(failure: &Failure) -> bool {
    failure.is("ResourceNotFoundException")
}

#[async_trait]
impl Eks for Service<Client> {
    async fn access_entries(&self, cluster: &str) -> Result<BTreeSet<String>> {
        const ACTION: &str = "eks:ListAccessEntries";
        let request = self.client.list_access_entries().cluster_name(cluster).max_results(100);
        let send = |token| request.clone().set_next_token(token).send();
        // Any JSON parses as a page, so require the list field as proof that the reply came from EKS.
        let pages = self.list(ACTION, send, |page| (Some(vec![page.access_entries]), page.next_token)).await?;
        let pages: Option<Vec<_>> = pages.into_iter().collect();
        Ok(required(ACTION, "list of entries", pages)?.into_iter().flatten().collect())
    }

    async fn access_entry(&self, cluster: &str, principal: &str) -> Result<Option<AccessEntryDetails>> {
        const ACTION: &str = "eks:DescribeAccessEntry";
        let request = self.client.describe_access_entry().cluster_name(cluster).principal_arn(principal);
        let Some(reply) = found(self.call(ACTION, &|| request.clone().send()).await, absent)? else { return Ok(None) };
        let entry = required(ACTION, "access entry", reply.access_entry)?;
        let kind = entry.r#type.unwrap_or_else(|| "STANDARD".to_owned());
        Ok(Some(AccessEntryDetails { kind, tags: entry.tags.into_iter().flatten().collect() }))
    }

    async fn association(&self, cluster: &str) -> Result<Option<Association>> {
        self.association_of(cluster, NAMESPACE, NAME).await
    }

    async fn associated_role(&self, cluster: &str, namespace: &str, account: &str) -> Result<Option<String>> {
        Ok(self.association_of(cluster, namespace, account).await?.map(|it| it.role_arn))
    }

    async fn node_group(&self, cluster: &str, name: &str) -> Result<Option<NodeGroup>> {
        const ACTION: &str = "eks:DescribeNodegroup";
        let request = self.client.describe_nodegroup().cluster_name(cluster).nodegroup_name(name);
        let Some(reply) = found(self.call(ACTION, &|| request.clone().send()).await, absent)? else { return Ok(None) };
        required(ACTION, "complete node group", reply.nodegroup.as_ref().and_then(node_group)).map(Some)
    }
}

impl Service<Client> {
    pub async fn describe(&self, name: &str) -> Result<Option<Cluster>> {
        let reply = self.call(DESCRIBE_CLUSTER, &|| self.client.describe_cluster().name(name).send()).await;
        found(reply, absent)?.map(|reply| required(DESCRIBE_CLUSTER, "cluster", reply.cluster)).transpose()
    }

    pub async fn cluster(&self, name: &str) -> Result<Option<ClusterFacts>> {
        let Some(cluster) = self.describe(name).await? else { return Ok(None) };
        let facts = facts(&cluster).ok_or_else(|| {
            let message = format!("cluster {name} has no endpoint or certificate yet; wait until it is active");
            Error::new(ErrorKind::Refused, DESCRIBE_CLUSTER, message)
        })?;
        Ok(Some(facts))
    }

    pub async fn create_entry(&self, cluster: &str, entry: &AccessEntry, tags: &Tags) -> Result<()> {
        let request = self
            .client
            .create_access_entry()
            .cluster_name(cluster)
            .principal_arn(&entry.principal)
            .r#type(&entry.kind)
            .set_tags((!tags.is_empty()).then(|| tags.clone().into_iter().collect()))
            .client_request_token(client_token());
        match self.call("eks:CreateAccessEntry", &|| request.clone().send()).await {
            Err(failure) if failure.uncertain && failure.is("ResourceInUseException") => {
                let existing = once_visible(|| self.access_entry(cluster, &entry.principal)).await?;
                failure.unless(existing.is_some_and(|existing| bears(&existing.tags, tags)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn entry_arn(&self, cluster: &str, principal: &str) -> Result<Option<String>> {
        let find = self.client.describe_access_entry().cluster_name(cluster).principal_arn(principal);
        let reply = found(self.call("eks:DescribeAccessEntry", &|| find.clone().send()).await, absent)?;
        Ok(reply.and_then(|reply| reply.access_entry?.access_entry_arn))
    }

    pub async fn tag_entry(&self, cluster: &str, principal: &str, tags: &Tags) -> Result<()> {
        let Some(arn) = self.entry_arn(cluster, principal).await? else { return Ok(()) };
        let request = self.client.tag_resource().resource_arn(arn).set_tags(Some(tags.clone().into_iter().collect()));
        self.put("eks:TagResource", &|| request.clone().send()).await
    }

    pub async fn untag_entry(&self, cluster: &str, principal: &str, keys: &BTreeSet<String>) -> Result<()> {
        let Some(arn) = self.entry_arn(cluster, principal).await? else { return Ok(()) };
        let request = self.client.untag_resource().resource_arn(arn).set_tag_keys(Some(Vec::from_iter(keys.clone())));
        self.put("eks:UntagResource", &|| request.clone().send()).await
    }

    pub async fn delete_entry(&self, cluster: &str, principal: &str) -> Result<()> {
        let request = self.client.delete_access_entry().cluster_name(cluster).principal_arn(principal);
        found(self.call("eks:DeleteAccessEntry", &|| request.clone().send()).await, absent).map(drop)
    }

    pub async fn close_node_group(&self, cluster: &str, name: &str) -> Result<()> {
        let ScalingConfig { min_size, max_size, desired_size } = ScalingConfig::CLOSED;
        let scaling = NodegroupScalingConfig::builder()
            .min_size(min_size.cast_signed())
            .max_size(max_size.cast_signed())
            .desired_size(desired_size.cast_signed());
        let request = self
            .client
            .update_nodegroup_config()
            .cluster_name(cluster)
            .nodegroup_name(name)
            .scaling_config(scaling.build())
            .client_request_token(client_token());
        let takes_no_update = |failure: &Failure| {
            absent(failure) || failure.is("ResourceInUseException") || failure.says("health has issues")
        };
        found(self.call("eks:UpdateNodegroupConfig", &|| request.clone().send()).await, takes_no_update).map(drop)
    }
}

fn node_group(described: &Nodegroup) -> Option<NodeGroup> {
    let (scaling, size) = (described.scaling_config()?, |size: Option<i32>| u32::try_from(size?).ok());
    let group = described.resources().and_then(|resources| resources.auto_scaling_groups().first()?.name());
    Some(NodeGroup {
        name: text(described.nodegroup_name())?,
        status: match described.status()? {
            NodegroupStatus::Active => NodeGroupStatus::Active,
            NodegroupStatus::Degraded | NodegroupStatus::CreateFailed | NodegroupStatus::DeleteFailed => {
                NodeGroupStatus::Unhealthy
            }
            NodegroupStatus::Deleting => NodeGroupStatus::Deleting,
            _ => NodeGroupStatus::Changing,
        },
        group: group.map(Into::into),
        scaling: ScalingConfig {
            min_size: size(scaling.min_size())?,
            max_size: size(scaling.max_size())?,
            desired_size: size(scaling.desired_size())?,
        },
        labels: described.labels.clone().into_iter().flatten().collect(),
        taints: described.taints().iter().map(taint).collect::<Option<_>>()?,
        role_arn: text(described.node_role())?,
        profiles: BTreeSet::new(),
    })
}

fn taint(described: &aws_sdk_eks::types::Taint) -> Option<Taint> {
    let effect = match described.effect()? {
        TaintEffect::NoSchedule => "NoSchedule",
        TaintEffect::NoExecute => "NoExecute",
        TaintEffect::PreferNoSchedule => "PreferNoSchedule",
        other => other.as_str(),
    };
    Some(Taint {
        key: text(described.key())?,
        value: described.value().unwrap_or_default().into(),
        effect: effect.into(),
    })
}

fn facts(cluster: &Cluster) -> Option<ClusterFacts> {
    let service_cidr = cluster.kubernetes_network_config().and_then(|network| match network.ip_family() {
        Some(IpFamily::Ipv6) => network.service_ipv6_cidr(),
        _ => network.service_ipv4_cidr(),
    });
    let mode = cluster.access_config().and_then(|access| access.authentication_mode());
    Some(ClusterFacts {
        assumed: false,
        version: text(cluster.version())?,
        endpoint: text(cluster.endpoint())?,
        certificate_authority: text(cluster.certificate_authority()?.data())?,
        service_cidr: text(service_cidr),
        security_group_id: text(cluster.resources_vpc_config().and_then(|vpc| vpc.cluster_security_group_id())),
        oidc_issuer: text(cluster.identity().and_then(|identity| identity.oidc()?.issuer())),
        access_entries: mode.is_some_and(|mode| *mode != AuthenticationMode::ConfigMap),
    })
}
