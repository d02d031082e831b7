//! IAM: roles and instance profiles.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_iam::Client;
use aws_sdk_iam::types::{self as sdk, Tag};
use percent_encoding::percent_decode_str;

use super::call::{Failure, Request, Service, found, once_visible, required};
use super::{bears, non_empty, text};
use crate::model::iam::{INLINE_POLICY, PolicyDocument, RoleSpec};
use crate::model::live::{Profile, Role};
use crate::model::spec::Tags;
use crate::model::write::IamWrite;
use crate::ports::{Error, ErrorKind, Iam, Result};

const PAGE: i32 = 1000;
const GET_ROLE: &str = "iam:GetRole";

fn absent(failure: &Failure) -> bool {
    failure.is("NoSuchEntity")
}

#[async_trait]
impl Iam for Service<Client> {
    async fn role(&self, name: &str) -> Result<Option<Role>> {
        self.role_with(name, self.inline_policy(name, INLINE_POLICY)).await
    }

    async fn foreign_role(&self, name: &str) -> Result<Option<Role>> {
        self.role_with(name, async { Ok(None) }).await
    }

    async fn inline_policy_names(&self, role: &str) -> Result<BTreeSet<String>> {
        let request = self.client.list_role_policies().role_name(role).max_items(PAGE);
        let send = |marker| request.clone().set_marker(marker).send();
        let names = self.list("iam:ListRolePolicies", send, |page| (Some(page.policy_names), page.marker)).await;
        Ok(found(names, absent)?.into_iter().flatten().collect())
    }

    async fn inline_policy(&self, role: &str, name: &str) -> Result<Option<PolicyDocument>> {
        const ACTION: &str = "iam:GetRolePolicy";
        let request = self.client.get_role_policy().role_name(role).policy_name(name);
        let reply = found(self.call(ACTION, &|| request.clone().send()).await, absent)?;
        reply.map(|reply| read_policy(ACTION, &format!("a policy of role {role}"), &reply.policy_document)).transpose()
    }

    async fn managed_policy(&self, arn: &str) -> Result<Option<PolicyDocument>> {
        const FIND: &str = "iam:GetPolicy";
        const READ: &str = "iam:GetPolicyVersion";
        let reply = self.call(FIND, &|| self.client.get_policy().policy_arn(arn).send()).await;
        let Some(reply) = found(reply, absent)? else { return Ok(None) };
        let version = required(FIND, "default version", reply.policy.and_then(|policy| policy.default_version_id))?;
        let request = self.client.get_policy_version().policy_arn(arn).version_id(version);
        let Some(reply) = found(self.call(READ, &|| request.clone().send()).await, absent)? else { return Ok(None) };
        let document = required(READ, "document", reply.policy_version.and_then(|version| version.document))?;
        read_policy(READ, arn, &document).map(Some)
    }

    async fn profiles(&self, path: &str) -> Result<Vec<Profile>> {
        Ok(self.profiles_below(path).await?.into_iter().filter(|profile| profile.path == path).collect())
    }

    async fn profiles_holding(&self, roles: &BTreeSet<String>) -> Result<Vec<Profile>> {
        let all = if roles.is_empty() { Vec::new() } else { self.profiles_below("/").await? };
        Ok(all.into_iter().filter(|profile| profile.role_name().is_some_and(|role| roles.contains(role))).collect())
    }

    async fn profile(&self, name: &str) -> Result<Option<Profile>> {
        const ACTION: &str = "iam:GetInstanceProfile";
        let request = self.client.get_instance_profile().instance_profile_name(name);
        let Some(reply) = found(self.call(ACTION, &|| request.clone().send()).await, absent)? else { return Ok(None) };
        let profile = required(ACTION, "instance profile", reply.instance_profile)?;
        Ok(Some(read_profile(&profile, Some(read_tags(profile.tags())))))
    }
}

impl Service<Client> {
    async fn role_with(
        &self,
        name: &str,
        inline: impl Future<Output = Result<Option<PolicyDocument>>>,
    ) -> Result<Option<Role>> {
        let Some(role) = self.bare_role(name).await? else { return Ok(None) };
        let (managed, inline_policy) = futures::try_join!(self.managed_policies(name), inline)?;
        let Some(managed_policies) = managed else { return Ok(None) };
        let trust = required(GET_ROLE, "trust policy", role.assume_role_policy_document())?;
        let spec = RoleSpec {
            path: role.path.clone(),
            trust_policy: read_policy(GET_ROLE, &format!("a policy of role {name}"), trust)?,
            permissions_boundary: text(role.permissions_boundary().and_then(|set| set.permissions_boundary_arn())),
            managed_policies,
            inline_policy: inline_policy.unwrap_or_default(),
        };
        Ok(Some(Role { tags: read_tags(role.tags()), name: role.role_name, arn: role.arn, spec }))
    }

    async fn bare_role(&self, name: &str) -> Result<Option<sdk::Role>> {
        let reply = self.call(GET_ROLE, &|| self.client.get_role().role_name(name).send()).await;
        found(reply, absent)?.map(|reply| required(GET_ROLE, "role", reply.role)).transpose()
    }

    /// `None` when the role has just been deleted.
    async fn managed_policies(&self, role: &str) -> Result<Option<BTreeSet<String>>> {
        let request = self.client.list_attached_role_policies().role_name(role).max_items(PAGE);
        let send = |marker| request.clone().set_marker(marker).send();
        let attached = self.list("iam:ListAttachedRolePolicies", send, |page| (page.attached_policies, page.marker));
        Ok(found(attached.await, absent)?.map(|all| all.into_iter().filter_map(|policy| policy.policy_arn).collect()))
    }

    async fn profiles_below(&self, path: &str) -> Result<Vec<Profile>> {
        let request = self.client.list_instance_profiles().path_prefix(path).max_items(PAGE);
        let send = |marker| request.clone().set_marker(marker).send();
        let below = self.list("iam:ListInstanceProfiles", send, |page| (Some(page.instance_profiles), page.marker));
        Ok(below.await?.iter().map(|profile| read_profile(profile, None)).collect())
    }

    pub async fn write(&self, name: &str, write: &IamWrite) -> Result<()> {
        let iam = &self.client;
        match write {
            IamWrite::CreateRole { path, trust_policy, permissions_boundary, tags } => {
                self.create_role(name, path, trust_policy, permissions_boundary.as_deref(), tags).await
            }
            IamWrite::SetTrustPolicy(policy) => {
                let request = iam.update_assume_role_policy().role_name(name).policy_document(document(policy));
                self.put("iam:UpdateAssumeRolePolicy", &|| request.clone().send()).await
            }
            IamWrite::SetBoundary(Some(arn)) => {
                let request = iam.put_role_permissions_boundary().role_name(name).permissions_boundary(arn);
                self.put("iam:PutRolePermissionsBoundary", &|| request.clone().send()).await
            }
            IamWrite::SetBoundary(None) => {
                let request = iam.delete_role_permissions_boundary().role_name(name);
                self.remove("iam:DeleteRolePermissionsBoundary", &|| request.clone().send()).await
            }
            IamWrite::AttachPolicy(arn) => {
                let request = iam.attach_role_policy().role_name(name).policy_arn(arn);
                self.put("iam:AttachRolePolicy", &|| request.clone().send()).await
            }
            IamWrite::DetachPolicy(arn) => {
                let request = iam.detach_role_policy().role_name(name).policy_arn(arn);
                self.remove("iam:DetachRolePolicy", &|| request.clone().send()).await
            }
            IamWrite::PutInlinePolicy(policy) => {
                let request = iam.put_role_policy().role_name(name).policy_name(INLINE_POLICY);
                self.put("iam:PutRolePolicy", &|| request.clone().policy_document(document(policy)).send()).await
            }
            IamWrite::DeleteInlinePolicy(policy) => {
                let request = iam.delete_role_policy().role_name(name).policy_name(policy);
                self.remove("iam:DeleteRolePolicy", &|| request.clone().send()).await
            }
            IamWrite::TagRole(tags) => {
                let Some(tags) = write_tags(tags) else { return Ok(()) };
                self.put("iam:TagRole", &|| iam.tag_role().role_name(name).set_tags(Some(tags.clone())).send()).await
            }
            IamWrite::UntagRole(keys) => {
                let Some(keys) = non_empty(keys.clone()) else { return Ok(()) };
                let request = iam.untag_role().role_name(name).set_tag_keys(Some(keys));
                self.remove("iam:UntagRole", &|| request.clone().send()).await
            }
            IamWrite::UntagProfile(keys) => {
                let request =
                    iam.untag_instance_profile().instance_profile_name(name).set_tag_keys(non_empty(keys.clone()));
                self.remove("iam:UntagInstanceProfile", &|| request.clone().send()).await
            }
            IamWrite::DeleteRole => self.remove("iam:DeleteRole", &|| iam.delete_role().role_name(name).send()).await,
            IamWrite::CreateProfile { path, tags } => self.create_profile(name, path, tags).await,
            IamWrite::AddRoleToProfile(role) => self.add_role(name, role).await,
            IamWrite::RemoveRoleFromProfile(role) => {
                let request = iam.remove_role_from_instance_profile().instance_profile_name(name).role_name(role);
                self.remove("iam:RemoveRoleFromInstanceProfile", &|| request.clone().send()).await
            }
            IamWrite::TagProfile(tags) => {
                let request = iam.tag_instance_profile().instance_profile_name(name).set_tags(write_tags(tags));
                self.put("iam:TagInstanceProfile", &|| request.clone().send()).await
            }
            IamWrite::DeleteProfile => {
                let request = iam.delete_instance_profile().instance_profile_name(name);
                self.remove("iam:DeleteInstanceProfile", &|| request.clone().send()).await
            }
        }
    }

    async fn remove<T>(&self, action: &str, request: &dyn Request<T>) -> Result<()> {
        found(self.call(action, request).await, absent).map(drop)
    }

    async fn create_role(
        &self,
        name: &str,
        path: &str,
        trust: &PolicyDocument,
        boundary: Option<&str>,
        tags: &Tags,
    ) -> Result<()> {
        let request = self
            .client
            .create_role()
            .role_name(name)
            .path(path)
            .assume_role_policy_document(document(trust))
            .set_permissions_boundary(text(boundary))
            .set_tags(write_tags(tags));
        match self.call("iam:CreateRole", &|| request.clone().send()).await {
            Err(failure) if failure.uncertain && failure.is("EntityAlreadyExists") => {
                let existing = once_visible(|| self.bare_role(name)).await?;
                failure.unless(existing.is_some_and(|role| bears(&read_tags(role.tags()), tags)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn create_profile(&self, name: &str, path: &str, tags: &Tags) -> Result<()> {
        let request = self.client.create_instance_profile().instance_profile_name(name).path(path);
        match self.call("iam:CreateInstanceProfile", &|| request.clone().set_tags(write_tags(tags)).send()).await {
            Err(failure) if failure.uncertain && failure.is("EntityAlreadyExists") => {
                let existing = once_visible(|| self.profile(name)).await?.and_then(|profile| profile.tags);
                failure.unless(existing.is_some_and(|existing| bears(&existing, tags)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn add_role(&self, profile: &str, role: &str) -> Result<()> {
        let request = self.client.add_role_to_instance_profile().instance_profile_name(profile).role_name(role);
        match self.call("iam:AddRoleToInstanceProfile", &|| request.clone().send()).await {
            // If a lost attempt added the role, the retry exceeds the limit of one role per profile.
            Err(failure) if failure.uncertain && failure.is_refusal() => {
                let filled = || async { Ok(self.profile(profile).await?.filter(|it| it.role_arn.is_some())) };
                failure.unless(once_visible(filled).await?.is_some_and(|profile| profile.role_name() == Some(role)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}

fn document(policy: &PolicyDocument) -> String {
    policy.to_json().to_string()
}

/// IAM percent-encodes documents as in a URL's path, not as a form: `+` is a plus.
fn read_policy(action: &str, what: &str, encoded: &str) -> Result<PolicyDocument> {
    PolicyDocument::parse(&percent_decode_str(encoded).decode_utf8_lossy())
        .map_err(|error| Error::new(ErrorKind::Refused, action, format!("{what} is {error}")))
}

fn read_profile(profile: &sdk::InstanceProfile, tags: Option<Tags>) -> Profile {
    Profile {
        name: profile.instance_profile_name.clone(),
        path: profile.path.clone(),
        role_arn: profile.roles.first().map(|role| role.arn.clone()),
        tags,
    }
}

fn read_tags(tags: &[Tag]) -> Tags {
    tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect()
}

fn write_tags(tags: &Tags) -> Option<Vec<Tag>> {
    // The builder fails only when the key or the value is not set.
    non_empty(tags.iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok()))
}
