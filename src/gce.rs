//! Google Compute Engine's managed instance groups, in the terms of the cloud ports.
//!
//! [`client`] makes the REST calls, [`shape`] reads the replies as the model, and [`lineage`] stands in for
//! Standby, which Compute Engine does not have.

mod client;
mod lineage;
mod shape;
mod token;
mod wire;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use tokio::sync::Mutex;

use self::client::{Call, Client};
use self::shape::{Course, Mig};
use crate::model::discovery::{self, Rule, Search};
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{Group, LaunchFailure, Machine, Template, Version};
use crate::model::spec::TemplateData;
use crate::ports::{Error, ErrorKind, Result};

const READS_AT_ONCE: usize = 16;

const LIST_GROUPS: &str = "compute.instanceGroupManagers.list";

pub struct Gce {
    client: Client,
    /// The discovery rules. A managed instance group has no minimum or maximum but its rule's.
    rules: Vec<Rule>,
    /// Cached by path, since instance templates are immutable.
    templates: Mutex<BTreeMap<String, TemplateData>>,
    /// An instance id names no project, so a machine can be read only once its group has been.
    members: Mutex<BTreeMap<InstanceId, Member>>,
}

#[derive(Clone)]
struct Member {
    path: String,
    group: GroupName,
    image: String,
    course: Course,
}

impl Gce {
    /// Fails unless the credentials give a token.
    pub async fn connect(rules: Vec<Rule>) -> Result<Self> {
        Ok(Self { client: Client::connect().await?, rules, templates: Mutex::default(), members: Mutex::default() })
    }

    /// Whether this names a group or a template of Compute Engine's.
    pub fn is_resource(name: &str) -> bool {
        let parts: Vec<&str> = name.split('/').collect();
        matches!(parts[..], ["projects", _, .., "instanceGroupManagers" | "instanceTemplates", _])
    }

    pub fn is_instance(id: &InstanceId) -> bool {
        id.as_str().contains('/')
    }

    /// The zonal and regional groups whose names start with `prefix`.
    pub async fn groups_with_prefix(&self, project: &str, prefix: &str) -> Result<Vec<Group>> {
        let pattern = discovery::prefix_pattern(prefix)
            .map_err(|cause| Error::new(ErrorKind::Refused, LIST_GROUPS, cause.to_string()))?;
        let call = Call::get(LIST_GROUPS, format!("projects/{project}/aggregated/instanceGroupManagers"));
        let pages: Vec<wire::Aggregated> = self.client.pages(&call).await?.ok_or_else(|| {
            Error::new(ErrorKind::Refused, LIST_GROUPS, format!("there is no project {project}; check `project`"))
        })?;
        let mut found = Vec::new();
        for page in pages {
            if let Some(gap) = page.gap() {
                let message = format!("the list of project {project} is incomplete: {gap}");
                return Err(Error::new(ErrorKind::Unavailable, LIST_GROUPS, message));
            }
            for (scope, list) in page.items {
                let matching = list.instance_group_managers.into_iter().filter(|it| pattern.is_match(&it.name));
                found.extend(
                    matching.map(|it| (format!("projects/{project}/{scope}/instanceGroupManagers/{}", it.name), it)),
                );
            }
        }
        read_all(found, |(path, manager)| async move { self.group(self.with_instances(path, manager).await?).await })
            .await
    }

    pub async fn groups_named(&self, paths: BTreeSet<String>) -> Result<Vec<Group>> {
        read_all(paths, |path| async move { self.group(self.mig(&path).await?).await }).await
    }

    /// An instance template is a launch template with one version.
    pub async fn templates(&self, paths: BTreeSet<String>) -> Result<Vec<Template>> {
        let template = |it: Version| Template {
            name: it.template,
            latest_version: it.number,
            default_version: it.number,
            ..Template::default()
        };
        Ok(self.latest_versions(paths).await?.into_iter().map(template).collect())
    }

    pub async fn latest_versions(&self, paths: BTreeSet<String>) -> Result<Vec<Version>> {
        read_all(paths, |template| async move {
            let data = self.template(&template).await?;
            Ok(data.map(|data| Version { template, number: shape::ONLY_VERSION, data, stamp: None }))
        })
        .await
    }

    pub async fn machines(&self, ids: BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>> {
        let known: Vec<(InstanceId, Member)> = {
            let members = self.members.lock().await;
            ids.into_iter().filter_map(|id| members.get(&id).cloned().map(|member| (id, member))).collect()
        };
        let machines = read_all(known, |(id, member)| async move {
            // The whole resource holds the VM's metadata, which can have the kubelet's credentials in it.
            let call = Call::get("compute.instances.get", member.path).with("fields", wire::Vm::FIELDS);
            let vm: Option<wire::Vm> = self.client.send(&call).await?;
            Ok(shape::machine(vm, member.course, member.group, member.image).map(|machine| (id, machine)))
        });
        Ok(machines.await?.into_iter().collect())
    }

    /// Compute Engine keeps trying a VM that it could not create, so a failure that it shows is a current one.
    pub async fn launch_failure(&self, group: &GroupName) -> Result<Option<LaunchFailure>> {
        Ok(self.mig(group.as_str()).await?.and_then(|mig| mig.launch_failure()))
    }

    async fn mig(&self, path: &str) -> Result<Option<Mig>> {
        match self.client.send(&Call::get("compute.instanceGroupManagers.get", path.to_owned())).await? {
            Some(manager) => self.with_instances(path.to_owned(), manager).await,
            None => Ok(None),
        }
    }

    async fn with_instances(&self, path: String, manager: wire::Manager) -> Result<Option<Mig>> {
        let call = Call { method: Method::POST, ..Call::get(LIST_GROUPS, format!("{path}/listManagedInstances")) };
        let pages: Option<Vec<wire::ManagedInstances>> = self.client.pages(&call).await?;
        let Some(pages) = pages else { return Ok(None) };
        let mig = Mig::new(path, manager, pages.into_iter().flat_map(|it| it.managed_instances).collect());
        self.note_courses(&mig).await;
        Ok(Some(mig))
    }

    async fn note_courses(&self, mig: &Mig) {
        let listed: BTreeMap<_, _> = mig.instances.iter().filter_map(|it| Some((it.id()?, Course::of(it)))).collect();
        for (id, member) in self.members.lock().await.iter_mut().filter(|(_, it)| it.group.as_str() == mig.path) {
            // A VM that the group no longer lists is not going to be created.
            let unlisted = if member.course == Course::Deleting { Course::Deleting } else { Course::Neither };
            member.course = listed.get(id).copied().unwrap_or(unlisted);
        }
    }

    async fn group(&self, mig: Option<Mig>) -> Result<Option<Group>> {
        let Some(mig) = mig else { return Ok(None) };
        let mut templates = BTreeMap::new();
        for path in mig.templates_in_use() {
            templates.extend(self.template(&path).await?.map(|data| (path, data)));
        }
        let mut group = mig.group(&templates);
        (group.spec.min_size, group.spec.max_size) = self.bounds(&group);
        let members = mig.instances.iter().filter_map(|instance| {
            let image = instance.template().and_then(|path| templates.get(path)?.image_id.clone()).unwrap_or_default();
            let (path, course) = (instance.path()?.to_owned(), Course::of(instance));
            Some((instance.id()?, Member { path, group: group.name.clone(), image, course }))
        });
        self.members.lock().await.extend(members);
        Ok(Some(group))
    }

    /// The group's minimum and maximum, from its discovery rule. They are only reported, and do not limit a surge.
    fn bounds(&self, group: &Group) -> (u32, u32) {
        let bounds = self.rules.iter().find_map(|rule| {
            let Search::Prefix { prefix, min, max } = &rule.search else { return None };
            let finds = group.name.as_str().starts_with(&format!("projects/{}/", rule.project))
                && discovery::prefix_pattern(prefix).is_ok_and(|pattern| pattern.is_match(group.short_name()));
            (finds && !rule.excludes(group)).then_some((*min, *max))
        });
        bounds.unwrap_or((group.desired_capacity, group.desired_capacity))
    }

    async fn template(&self, path: &str) -> Result<Option<TemplateData>> {
        if let Some(known) = self.templates.lock().await.get(path) {
            return Ok(Some(known.clone()));
        }
        let call = Call::get("compute.instanceTemplates.get", path.to_owned()).with("fields", wire::Template::FIELDS);
        let data = self.client.send(&call).await?.map(shape::template);
        self.templates.lock().await.extend(data.clone().map(|data| (path.to_owned(), data)));
        Ok(data)
    }
}

/// In order, and without what turns out not to exist.
async fn read_all<K, V, F: Future<Output = Result<Option<V>>>>(
    keys: impl IntoIterator<Item = K>,
    read: impl Fn(K) -> F,
) -> Result<Vec<V>> {
    let reads: Vec<F> = keys.into_iter().map(read).collect();
    let found: Vec<Option<V>> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
