//! EKS Pod Identity: the association of cluster-autoscaler's service account.

use aws_sdk_eks::Client;

use super::bears;
use super::call::{Service, client_token, found, once_visible, required};
use super::eks::absent;
use crate::model::cluster_autoscaler::{NAME, NAMESPACE};
use crate::model::live::Association;
use crate::model::spec::Tags;
use crate::ports::{Eks as _, Result};

impl Service<Client> {
    pub async fn association_of(&self, cluster: &str, namespace: &str, account: &str) -> Result<Option<Association>> {
        const ACTION: &str = "eks:DescribePodIdentityAssociation";
        let Some(id) = self.association_id(cluster, namespace, account).await? else { return Ok(None) };
        let request = self.client.describe_pod_identity_association().cluster_name(cluster).association_id(&id);
        let Some(reply) = found(self.call(ACTION, &|| request.clone().send()).await, absent)? else { return Ok(None) };
        let association = required(ACTION, "association", reply.association)?;
        let role_arn = required(ACTION, "role", association.role_arn)?;
        Ok(Some(Association { id, role_arn, tags: association.tags.into_iter().flatten().collect() }))
    }

    /// A service account has at most one.
    async fn association_id(&self, cluster: &str, namespace: &str, account: &str) -> Result<Option<String>> {
        const ACTION: &str = "eks:ListPodIdentityAssociations";
        let request = self.client.list_pod_identity_associations().cluster_name(cluster);
        let request = request.namespace(namespace).service_account(account);
        let send = |token| request.clone().set_next_token(token).send();
        // Any JSON parses as a page, so require the list field as proof that the reply came from EKS.
        let pages = self.list(ACTION, send, |page| (Some(vec![page.associations]), page.next_token)).await?;
        let pages = required(ACTION, "list of associations", pages.into_iter().collect::<Option<Vec<_>>>())?;
        Ok(pages.into_iter().flatten().find_map(|summary| summary.association_id))
    }

    pub async fn associate(&self, cluster: &str, role_arn: &str, tags: &Tags) -> Result<()> {
        let request = self
            .client
            .create_pod_identity_association()
            .cluster_name(cluster)
            .namespace(NAMESPACE)
            .service_account(NAME)
            .role_arn(role_arn)
            .set_tags((!tags.is_empty()).then(|| tags.clone().into_iter().collect()))
            .client_request_token(client_token());
        match self.call("eks:CreatePodIdentityAssociation", &|| request.clone().send()).await {
            Err(failure) if failure.uncertain && failure.is("ResourceInUseException") => {
                let existing = once_visible(|| self.association(cluster)).await?;
                failure.unless(existing.is_some_and(|it| it.role_arn == role_arn && bears(&it.tags, tags)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn dissociate(&self, cluster: &str, id: &str) -> Result<()> {
        let request = self.client.delete_pod_identity_association().cluster_name(cluster).association_id(id);
        found(self.call("eks:DeletePodIdentityAssociation", &|| request.clone().send()).await, absent).map(drop)
    }
}
