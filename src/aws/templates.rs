//! EC2's launch templates and their versions.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::Client;
use aws_sdk_ec2::operation::describe_launch_template_versions::builders::DescribeLaunchTemplateVersionsFluentBuilder;
use aws_sdk_ec2::types::{self as sdk, ResourceType, TagSpecification};
use futures::future::try_join_all;

use super::call::{Cursor, Failure, Service, client_token, found, once_visible, required};
use super::ec2::{any_of, exactly};
use super::number::unsigned_long;
use super::retry::Wait;
use super::{bears, non_empty, tag_filter, template_shape};
use crate::model::fingerprint::Stamp;
use crate::model::live::{Template, Version};
use crate::model::spec::{Tags, TemplateData};
use crate::model::write::{TemplateWrite, Written};
use crate::ports::{Result, Select};

const DESCRIBE: &str = "ec2:DescribeLaunchTemplates";
const DESCRIBE_VERSIONS: &str = "ec2:DescribeLaunchTemplateVersions";
const PAGE: i32 = 200;

/// From this many templates on, the account-wide list of versions is tried before reading each template.
const WORTH_A_PAGE: usize = 4;

/// Pages come one after another and single reads side by side, so a page takes as long as this many reads.
const READS_PER_PAGE: usize = 20;

fn absent(failure: &Failure) -> bool {
    failure.is("InvalidLaunchTemplateName.NotFoundException") || failure.is("InvalidLaunchTemplateId.NotFound")
}

impl Service<Client> {
    pub async fn templates(&self, select: &Select) -> Result<Vec<Template>> {
        let queries: Vec<Vec<_>> = match select {
            Select::Named(names) => any_of("launch-template-name", names).into_iter().map(|one| vec![one]).collect(),
            Select::All => vec![Vec::new()],
            Select::Prefixed { .. } => Vec::new(),
            Select::Tagged(tags) => {
                Vec::from_iter(non_empty(tags.iter().map(tag_filter).map(|(name, value)| exactly(&name, &[value]))))
            }
        };
        let mut templates = BTreeMap::new();
        for filters in queries {
            let request = self.client.describe_launch_templates().set_filters(non_empty(filters)).max_results(PAGE);
            let send = |token| request.clone().set_next_token(token).send();
            for listed in self.list(DESCRIBE, send, |page| (page.launch_templates, page.next_token)).await? {
                let template = required(DESCRIBE, "template name or version number", template(&listed))?;
                templates.insert(template.name.clone(), template);
            }
        }
        Ok(templates
            .into_values()
            .filter(|template| select.finds(&template.name, |key| template.tags.get(key).map(String::as_str)))
            .collect())
    }

    pub async fn latest_versions(&self, templates: &BTreeSet<String>) -> Result<Vec<Version>> {
        let mut latest = self.scan_latest(templates).await;
        let missing = templates.iter().filter(|name| !latest.contains_key(*name));
        let reads: Vec<_> =
            missing.map(|name| self.read_versions(self.versions_of(name).versions("$Latest"))).collect();
        let rest = try_join_all(reads).await?.into_iter().flatten();
        latest.extend(rest.map(|version| (version.template.clone(), version)));
        Ok(latest.into_values().collect())
    }

    /// Looks for `templates` in the account-wide list, for as long as that is quicker than asking for each.
    ///
    /// It is only a short cut, which a policy may forbid. So a failure ends it, and the caller reads the rest.
    async fn scan_latest(&self, templates: &BTreeSet<String>) -> BTreeMap<String, Version> {
        let request = self.client.describe_launch_template_versions().versions("$Latest").max_results(PAGE);
        let mut latest = BTreeMap::new();
        let mut cursor = Cursor::default();
        let mut pages = 0;
        while templates.len() - latest.len() > pages * READS_PER_PAGE && templates.len() >= WORTH_A_PAGE {
            let send = || request.clone().set_next_token(cursor.token()).send();
            let Ok(page) = self.call_waiting(DESCRIBE_VERSIONS, &send, |wait| wait == Wait::Throttling).await else {
                break;
            };
            let listed = page.launch_template_versions().iter();
            let wanted = listed.filter(|it| it.launch_template_name().is_some_and(|name| templates.contains(name)));
            latest.extend(wanted.filter_map(version).map(|version| (version.template.clone(), version)));
            pages += 1;
            if !cursor.advance(DESCRIBE_VERSIONS, page.next_token).unwrap_or(false) {
                break;
            }
        }
        latest
    }

    pub async fn versions(&self, template: &str, from: u64) -> Result<Vec<Version>> {
        let request = self.versions_of(template).min_version(from.max(1).to_string()).max_results(PAGE);
        let mut versions = self.read_versions(request).await?;
        versions.sort_by_key(|version| version.number);
        Ok(versions)
    }

    fn versions_of(&self, template: &str) -> DescribeLaunchTemplateVersionsFluentBuilder {
        self.client.describe_launch_template_versions().launch_template_name(template)
    }

    async fn read_versions(&self, request: DescribeLaunchTemplateVersionsFluentBuilder) -> Result<Vec<Version>> {
        let send = |token| request.clone().set_next_token(token).send();
        let listed = self.list(DESCRIBE_VERSIONS, send, |page| (page.launch_template_versions, page.next_token)).await;
        let listed = found(listed, |failure| absent(failure) || failure.is("InvalidLaunchTemplateId.VersionNotFound"))?;
        let read = |listed| required(DESCRIBE_VERSIONS, "template name or version number", version(listed));
        listed.iter().flatten().map(read).collect()
    }

    pub async fn write(&self, name: &str, write: &TemplateWrite) -> Result<Written> {
        match write {
            TemplateWrite::Create { data, description, tags } => {
                // EC2 numbers versions from 1.
                self.create(name, data, description, tags).await.map(|()| Written::Version(1))
            }
            TemplateWrite::AddVersion { data, description } => {
                self.add_version(name, data, description).await.map(Written::Version)
            }
            TemplateWrite::Tag(tags) => self.tag(name, tags).await.map(|()| Written::Done),
            TemplateWrite::Untag(keys) => self.untag(name, keys).await.map(|()| Written::Done),
            TemplateWrite::Delete => {
                let send = || self.client.delete_launch_template().launch_template_name(name).send();
                found(self.call("ec2:DeleteLaunchTemplate", &send).await, absent).map(|_| Written::Done)
            }
        }
    }

    /// The calls for tags know a template only by its id.
    async fn id_of(&self, name: &str) -> Result<String> {
        let request = self.client.describe_launch_templates().launch_template_names(name);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = self.list(DESCRIBE, send, |page| (page.launch_templates, page.next_token)).await?;
        required(DESCRIBE, "template id", listed.into_iter().find_map(|template| template.launch_template_id))
    }

    async fn tag(&self, name: &str, tags: &Tags) -> Result<()> {
        let request =
            self.client.create_tags().resources(self.id_of(name).await?).set_tags(template_shape::write_tags(tags));
        self.put("ec2:CreateTags", &|| request.clone().send()).await
    }

    async fn untag(&self, name: &str, keys: &BTreeSet<String>) -> Result<()> {
        // With no list, EC2 would delete every tag.
        let Some(tags) = non_empty(keys.iter().map(|key| sdk::Tag::builder().key(key).build())) else { return Ok(()) };
        let request = self.client.delete_tags().resources(self.id_of(name).await?).set_tags(Some(tags));
        self.put("ec2:DeleteTags", &|| request.clone().send()).await
    }

    async fn create(&self, name: &str, data: &TemplateData, description: &str, tags: &Tags) -> Result<()> {
        let own_tags = template_shape::write_tags(tags).map(|tags| {
            vec![TagSpecification::builder().resource_type(ResourceType::LaunchTemplate).set_tags(Some(tags)).build()]
        });
        let request = self
            .client
            .create_launch_template()
            .launch_template_name(name)
            .version_description(description)
            .launch_template_data(template_shape::write(data))
            .set_tag_specifications(own_tags)
            .client_token(client_token());
        match self.call("ec2:CreateLaunchTemplate", &|| request.clone().send()).await {
            Err(failure) if failure.uncertain && failure.is("InvalidLaunchTemplateName.AlreadyExistsException") => {
                let named = Select::Named([name.to_owned()].into());
                let existing = once_visible(|| async { Ok(self.templates(&named).await?.pop()) }).await?;
                failure.unless(existing.is_some_and(|template| bears(&template.tags, tags)))
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn add_version(&self, name: &str, data: &TemplateData, description: &str) -> Result<u64> {
        const ACTION: &str = "ec2:CreateLaunchTemplateVersion";
        let request = self
            .client
            .create_launch_template_version()
            .launch_template_name(name)
            .version_description(description)
            .launch_template_data(template_shape::write(data))
            .client_token(client_token());
        let created = self.call(ACTION, &|| request.clone().send()).await?.launch_template_version;
        required(ACTION, "version number", unsigned_long(created.and_then(|version| version.version_number)))
    }
}

fn template(template: &sdk::LaunchTemplate) -> Option<Template> {
    Some(Template {
        name: template.launch_template_name.clone()?,
        id: template.launch_template_id.clone(),
        latest_version: unsigned_long(template.latest_version_number)?,
        default_version: unsigned_long(template.default_version_number)?,
        tags: template_shape::read_tags(template.tags()),
    })
}

fn version(version: &sdk::LaunchTemplateVersion) -> Option<Version> {
    let data = version.launch_template_data().map(template_shape::read).unwrap_or_default();
    Some(Version {
        template: version.launch_template_name.clone()?,
        number: unsigned_long(version.version_number)?,
        stamp: version.version_description().and_then(|description| Stamp::read(description, &data)),
        data,
    })
}
