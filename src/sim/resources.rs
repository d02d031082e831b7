//! Writes to roles, instance profiles, launch templates and access entries.

use std::collections::BTreeSet;

use super::world::World;
use super::{refusal, refuse_if};
use crate::model::fingerprint::Stamp;
use crate::model::iam::{INLINE_POLICY, INLINE_POLICY_LIMIT, PolicyDocument, RoleSpec};
use crate::model::live::{AccessEntryDetails, Association, Profile, Role, Template, Version};
use crate::model::spec::{Tags, TemplateData};
use crate::model::write::{IamWrite, TemplateWrite, Write, Written};
use crate::ports::Result;

const MANAGED_POLICY_LIMIT: usize = 20;
const USER_DATA_LIMIT: usize = 16 * 1024;

fn check_version(action: &str, data: &TemplateData, description: &str) -> Result<()> {
    refuse_if(description.len() > 255, action, "the description is longer than 255 characters")?;
    let user_data = data.user_data.as_ref().map_or(0, String::len);
    refuse_if(user_data > USER_DATA_LIMIT, action, "User data is limited to 16384 bytes")
}

/// IAM's names are unique regardless of case.
fn check_unused<'a>(action: &str, mut names: impl Iterator<Item = &'a String>, name: &str) -> Result<()> {
    refuse_if(names.any(|other| other.eq_ignore_ascii_case(name)), action, &format!("{name} already exists"))
}

impl World {
    pub fn write(&mut self, write: &Write) -> Result<Written> {
        match write {
            Write::Template(name, write) => return self.write_template(name, write),
            Write::Iam(name, write) => self.write_iam(name, write)?,
            Write::Group(name, write) => self.write_group(name, write)?,
            Write::CreateAccessEntry { entry, tags, .. } => {
                let exists = self.live.access_entries.contains_key(&entry.principal);
                refuse_if(exists, "eks:CreateAccessEntry", "The specified access entry is already in use")?;
                let details = AccessEntryDetails { kind: entry.kind.clone(), tags: tags.clone() };
                self.live.access_entries.insert(entry.principal.clone(), Some(details));
            }
            Write::TagAccessEntry { principal, tags, .. } => {
                let entry = self.live.access_entries.get_mut(principal).into_iter().flatten();
                entry.for_each(|entry| entry.tags.extend(tags.clone()));
            }
            Write::UntagAccessEntry { principal, keys, .. } => {
                let entry = self.live.access_entries.get_mut(principal).into_iter().flatten();
                entry.for_each(|entry| entry.tags.retain(|key, _| !keys.contains(key)));
            }
            Write::CreateAssociation { role_arn, tags, .. } => {
                let exists = self.live.association.is_some();
                refuse_if(exists, "eks:CreatePodIdentityAssociation", "Association already exists")?;
                let id = format!("a-{}", self.serial());
                self.live.association = Some(Association { id, role_arn: role_arn.clone(), tags: tags.clone() });
            }
            Write::CloseNodeGroup { name, .. } => self.close_node_group(name),
            Write::DeleteAssociation { id, .. } => {
                self.live.association.take_if(|association| association.id == *id);
            }
            Write::DeleteAccessEntry { principal, .. } => {
                self.live.access_entries.remove(principal);
            }
        }
        Ok(Written::Done)
    }

    /// By ARN or by name.
    pub fn has_profile(&self, profile: &str) -> bool {
        self.unseen_profiles.contains(profile) || profile.rsplit('/').next().and_then(|it| self.profile(it)).is_some()
    }

    /// One that was written or loaded, or else one that the facts mention.
    pub fn profile(&self, name: &str) -> Option<Profile> {
        let handed = |(arn, role): (&String, &String)| {
            let path = arn.split_once(":instance-profile")?.1.strip_suffix(name).filter(|path| path.ends_with('/'))?;
            Some(Profile { name: name.to_owned(), path: path.to_owned(), role_arn: Some(role.clone()), tags: None })
        };
        let found = self.live.profiles.get(name).cloned().or_else(|| self.facts.profile_roles.iter().find_map(handed));
        found.map(|profile| Profile { tags: Some(profile.tags.unwrap_or_default()), ..profile })
    }

    pub fn inline_policy_names(&self, role: &str) -> BTreeSet<String> {
        let mut names = self.live.inline_policy_names.get(role).cloned().unwrap_or_default();
        if self.live.roles.get(role).is_some_and(|role| !role.spec.inline_policy.is_empty()) {
            names.insert(INLINE_POLICY.to_owned());
        }
        names
    }

    pub fn inline_policy(&self, role: &str, name: &str) -> Option<PolicyDocument> {
        let ours = self.live.roles.get(role).filter(|_| name == INLINE_POLICY).map(|role| &role.spec.inline_policy);
        ours.filter(|policy| !policy.is_empty()).or_else(|| self.policies.get(&format!("{role}/{name}"))).cloned()
    }

    fn role_mut(&mut self, action: &str, name: &str) -> Result<&mut Role> {
        let missing = || refusal(action, format!("The role with name {name} cannot be found"));
        self.live.roles.get_mut(name).ok_or_else(missing)
    }

    /// Taking something off a role that is gone succeeds.
    fn strip_role(&mut self, name: &str, strip: impl FnOnce(&mut Role)) {
        self.live.roles.entry(name.to_owned()).and_modify(strip);
    }

    fn write_iam(&mut self, name: &str, write: &IamWrite) -> Result<()> {
        match write.clone() {
            IamWrite::CreateRole { path, trust_policy, permissions_boundary, tags } => {
                check_unused("iam:CreateRole", self.live.roles.keys(), name)?;
                let account = &self.facts.account;
                let arn = format!("arn:{}:iam::{}:role{path}{name}", account.partition, account.id);
                let spec = RoleSpec { path, trust_policy, permissions_boundary, ..RoleSpec::default() };
                self.live.roles.insert(name.to_owned(), Role { name: name.to_owned(), arn, spec, tags });
            }
            IamWrite::SetTrustPolicy(policy) => {
                self.role_mut("iam:UpdateAssumeRolePolicy", name)?.spec.trust_policy = policy;
            }
            IamWrite::SetBoundary(None) => self.strip_role(name, |role| role.spec.permissions_boundary = None),
            IamWrite::SetBoundary(boundary) => {
                self.role_mut("iam:PutRolePermissionsBoundary", name)?.spec.permissions_boundary = boundary;
            }
            IamWrite::AttachPolicy(arn) => {
                let policies = &mut self.role_mut("iam:AttachRolePolicy", name)?.spec.managed_policies;
                let full = policies.len() >= MANAGED_POLICY_LIMIT && !policies.contains(&arn);
                refuse_if(full, "iam:AttachRolePolicy", "Cannot exceed quota for PoliciesPerRole")?;
                policies.insert(arn);
            }
            IamWrite::DetachPolicy(arn) => self.strip_role(name, |it| it.spec.managed_policies.retain(|it| *it != arn)),
            IamWrite::PutInlinePolicy(policy) => {
                refuse_if(policy.is_empty(), "iam:PutRolePolicy", "the policy has no statements")?;
                refuse_if(policy.size() > INLINE_POLICY_LIMIT, "iam:PutRolePolicy", "Maximum policy size exceeded")?;
                self.role_mut("iam:PutRolePolicy", name)?.spec.inline_policy = policy;
            }
            IamWrite::DeleteInlinePolicy(policy) => {
                self.live.inline_policy_names.entry(name.to_owned()).or_default().remove(&policy);
                if policy == INLINE_POLICY {
                    self.strip_role(name, |role| role.spec.inline_policy = PolicyDocument::default());
                }
            }
            IamWrite::TagRole(tags) => self.role_mut("iam:TagRole", name)?.tags.extend(tags),
            IamWrite::UntagRole(keys) => self.strip_role(name, |role| role.tags.retain(|key, _| !keys.contains(key))),
            IamWrite::UntagProfile(keys) => {
                let tags = self.live.profiles.get_mut(name).and_then(|profile| profile.tags.as_mut());
                tags.into_iter().for_each(|tags| tags.retain(|key, _| !keys.contains(key)));
            }
            IamWrite::DeleteRole => self.delete_role(name)?,
            IamWrite::CreateProfile { path, tags } => {
                check_unused("iam:CreateInstanceProfile", self.live.profiles.keys(), name)?;
                let profile = Profile { name: name.to_owned(), path, role_arn: None, tags: Some(tags) };
                self.live.profiles.insert(name.to_owned(), profile);
            }
            IamWrite::AddRoleToProfile(role) => self.add_role_to_profile(name, &role)?,
            IamWrite::RemoveRoleFromProfile(role) => {
                if let Some(profile) = self.live.profiles.get_mut(name).filter(|it| it.role_name() == Some(&role)) {
                    profile.role_arn = None;
                }
            }
            IamWrite::TagProfile(tags) => {
                let missing = || refusal("iam:TagInstanceProfile", format!("Instance Profile {name} cannot be found"));
                self.live.profiles.get_mut(name).ok_or_else(missing)?.tags.get_or_insert_default().extend(tags);
            }
            IamWrite::DeleteProfile => {
                let held = self.live.profiles.get(name).is_some_and(|profile| profile.role_arn.is_some());
                refuse_if(held, "iam:DeleteInstanceProfile", "must remove roles from instance profile first")?;
                self.live.profiles.remove(name);
            }
        }
        Ok(())
    }

    fn delete_role(&mut self, name: &str) -> Result<()> {
        let action = "iam:DeleteRole";
        let Some(role) = self.live.roles.get(name) else { return Ok(()) };
        refuse_if(!role.spec.managed_policies.is_empty(), action, "must detach all policies first")?;
        refuse_if(!self.inline_policy_names(name).is_empty(), action, "must delete policies first")?;
        let held = self.live.profiles.values().any(|profile| profile.role_name() == Some(name));
        refuse_if(held, action, "must remove roles from instance profile first")?;
        self.live.roles.remove(name);
        Ok(())
    }

    fn add_role_to_profile(&mut self, name: &str, role: &str) -> Result<()> {
        let action = "iam:AddRoleToInstanceProfile";
        let arn = self.role_mut(action, role)?.arn.clone();
        let missing = || refusal(action, format!("Instance Profile {name} cannot be found"));
        let profile = self.live.profiles.get_mut(name).ok_or_else(missing)?;
        refuse_if(profile.role_arn.as_ref().is_some_and(|it| *it != arn), action, "a profile holds only one role")?;
        profile.role_arn = Some(arn);
        Ok(())
    }

    fn template_mut(&mut self, action: &str, name: &str) -> Result<&mut Template> {
        self.live
            .templates
            .get_mut(name)
            .ok_or_else(|| refusal(action, format!("launch template {name} does not exist")))
    }

    fn write_template(&mut self, name: &str, write: &TemplateWrite) -> Result<Written> {
        match write {
            TemplateWrite::Create { data, description, tags } => {
                let action = "ec2:CreateLaunchTemplate";
                refuse_if(self.live.templates.contains_key(name), action, "Launch template name already in use")?;
                check_version(action, data, description)?;
                let tags: Tags = tags.clone();
                let template =
                    Template { name: name.to_owned(), id: None, latest_version: 0, default_version: 1, tags };
                self.live.templates.insert(name.to_owned(), template);
                return self.add_version(name, data, description);
            }
            TemplateWrite::AddVersion { data, description } => return self.add_version(name, data, description),
            TemplateWrite::Tag(tags) => self.template_mut("ec2:CreateTags", name)?.tags.extend(tags.clone()),
            TemplateWrite::Untag(keys) => {
                self.template_mut("ec2:DeleteTags", name)?.tags.retain(|key, _| !keys.contains(key))
            }
            TemplateWrite::Delete => {
                self.live.templates.remove(name);
                self.live.versions.remove(name);
            }
        }
        Ok(Written::Done)
    }

    fn add_version(&mut self, name: &str, data: &TemplateData, description: &str) -> Result<Written> {
        let action = "ec2:CreateLaunchTemplateVersion";
        check_version(action, data, description)?;
        let template = self.template_mut(action, name)?;
        template.latest_version = template.latest_version.saturating_add(1);
        let (number, stamp) = (template.latest_version, Stamp::read(description, data));
        let version = Version { template: name.to_owned(), number, data: data.clone(), stamp };
        self.live.versions.entry(name.to_owned()).or_default().insert(number, version);
        Ok(Written::Version(number))
    }
}
