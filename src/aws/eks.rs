//! EKS: a cluster's facts and its access entries.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_eks::Client;
use aws_sdk_eks::types::{AuthenticationMode, Cluster, IpFamily};

use super::call::{Failure, Service, client_token, found, once_visible, required};
use super::{bears, text};
use crate::model::cluster_autoscaler::{NAME, NAMESPACE};
use crate::model::desired::AccessEntry;
use crate::model::facts::ClusterFacts;
use crate::model::live::{AccessEntryDetails, Association};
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
}

impl Service<Client> {
    pub async fn cluster(&self, name: &str) -> Result<Option<ClusterFacts>> {
        let reply = self.call(DESCRIBE_CLUSTER, &|| self.client.describe_cluster().name(name).send()).await;
        let Some(reply) = found(reply, absent)? else { return Ok(None) };
        let facts = facts(&required(DESCRIBE_CLUSTER, "cluster", reply.cluster)?).ok_or_else(|| {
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

    pub async fn untag_entry(&self, cluster: &str, principal: &str, keys: &BTreeSet<String>) -> Result<()> {
        let find = self.client.describe_access_entry().cluster_name(cluster).principal_arn(principal);
        let reply = found(self.call("eks:DescribeAccessEntry", &|| find.clone().send()).await, absent)?;
        let Some(arn) = reply.and_then(|reply| reply.access_entry?.access_entry_arn) else { return Ok(()) };
        let request = self.client.untag_resource().resource_arn(arn).set_tag_keys(Some(Vec::from_iter(keys.clone())));
        self.put("eks:UntagResource", &|| request.clone().send()).await
    }

    pub async fn delete_entry(&self, cluster: &str, principal: &str) -> Result<()> {
        let request = self.client.delete_access_entry().cluster_name(cluster).principal_arn(principal);
        found(self.call("eks:DeleteAccessEntry", &|| request.clone().send()).await, absent).map(drop)
    }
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
