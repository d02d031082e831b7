//! AWS and Compute Engine behind one pair of ports. A cloud's credentials are read only if the file uses that cloud.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::aws::Aws;
use crate::config::file::File;
use crate::desired;
use crate::gce::Gce;
use crate::model::ids::{GroupName, InstanceId};
use crate::model::live::{Group, LaunchFailure, Machine, Template, Version};
use crate::model::write::{Write, Written};
use crate::ports::{
    AutoScaling, CloudRead, CloudWrite, Eks, Error, ErrorKind, Groups, Iam, Launching, Lookups, Result, Select,
};

#[derive(Clone)]
pub struct Clouds {
    pub aws: Arc<Aws>,
    uses_aws: bool,
    gce: Option<Arc<Gce>>,
}

impl Clouds {
    /// `aws` is awaited only if the file needs it.
    pub async fn connect(file: &File, aws: impl Future<Output = Result<Aws>>) -> Result<Self> {
        let mut clouds = Self::without_gce(file, aws).await?;
        if file.discover.iter().any(|entry| entry.is_on_gce()) {
            clouds.gce = Some(Arc::new(Gce::connect(desired::discovery::rules(file)).await?));
        }
        Ok(clouds)
    }

    /// For a command that discovers nothing.
    pub async fn without_gce(file: &File, aws: impl Future<Output = Result<Aws>>) -> Result<Self> {
        let uses_aws = file.uses_aws();
        Ok(Self { aws: Arc::new(if uses_aws { aws.await? } else { Aws::unused() }), uses_aws, gce: None })
    }

    fn gce(&self) -> Result<&Gce> {
        self.gce
            .as_deref()
            .ok_or_else(|| Error::new(ErrorKind::Refused, "calling Compute Engine", "the file names nothing there"))
    }

    fn is_on_gce(&self, name: &str) -> bool {
        self.gce.is_some() && Gce::is_resource(name)
    }

    /// Splits `names` into Compute Engine's and AWS's, with `None` in place of an empty set.
    fn split(&self, names: &BTreeSet<String>) -> [Option<BTreeSet<String>>; 2] {
        let (gce, aws): (BTreeSet<_>, BTreeSet<_>) = names.iter().cloned().partition(|name| self.is_on_gce(name));
        [gce, aws].map(|names| Some(names).filter(|names| !names.is_empty()))
    }
}

impl CloudRead for Clouds {
    fn lookups(&self) -> &dyn Lookups {
        self.aws.as_ref()
    }

    fn launching(&self) -> &dyn Launching {
        self.aws.as_ref()
    }

    fn auto_scaling(&self) -> &dyn AutoScaling {
        self.aws.as_ref()
    }

    fn iam(&self) -> &dyn Iam {
        self.aws.iam()
    }

    fn eks(&self) -> &dyn Eks {
        self.aws.eks()
    }
}

#[async_trait]
impl Groups for Clouds {
    async fn groups(&self, select: &Select) -> Result<Vec<Group>> {
        let [gce, aws] = match select {
            Select::Prefixed { project, prefix } => return self.gce()?.groups_with_prefix(project, prefix).await,
            Select::All | Select::Tagged(_) => return self.aws.groups(select).await,
            Select::Named(names) => self.split(names),
        };
        let mut found = Vec::new();
        if let Some(names) = gce {
            found.extend(self.gce()?.groups_named(names).await?);
        }
        if let Some(names) = aws {
            found.extend(self.aws.groups(&Select::Named(names)).await?);
        }
        Ok(found)
    }

    async fn templates(&self, select: &Select) -> Result<Vec<Template>> {
        let Select::Named(names) = select else { return self.aws.templates(select).await };
        let ([gce, aws], mut found) = (self.split(names), Vec::new());
        if let Some(names) = gce {
            found.extend(self.gce()?.templates(names).await?);
        }
        if let Some(names) = aws {
            found.extend(self.aws.templates(&Select::Named(names)).await?);
        }
        Ok(found)
    }

    async fn latest_versions(&self, templates: &BTreeSet<String>) -> Result<Vec<Version>> {
        let ([gce, aws], mut found) = (self.split(templates), Vec::new());
        if let Some(names) = gce {
            found.extend(self.gce()?.latest_versions(names).await?);
        }
        if let Some(names) = aws {
            found.extend(self.aws.latest_versions(&names).await?);
        }
        Ok(found)
    }

    /// The ids can come from Nodes, and so be of a cloud that the file does not name.
    async fn machines(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>> {
        let (on_gce, on_aws): (BTreeSet<_>, BTreeSet<_>) = ids.iter().cloned().partition(Gce::is_instance);
        let mut found = BTreeMap::new();
        if let Some(gce) = &self.gce {
            found.extend(gce.machines(on_gce).await?);
        }
        if self.uses_aws {
            found.extend(self.aws.machines(&on_aws).await?);
        }
        Ok(found)
    }

    async fn launch_failure(&self, group: &GroupName, since: Timestamp) -> Result<Option<LaunchFailure>> {
        if self.is_on_gce(group.as_str()) {
            self.gce()?.launch_failure(group).await
        } else {
            self.aws.launch_failure(group, since).await
        }
    }
}

#[async_trait]
impl CloudWrite for Clouds {
    async fn write(&self, write: &Write) -> Result<Written> {
        match write {
            Write::Group(group, write) if self.is_on_gce(group.as_str()) => {
                self.gce()?.write(group, write).await.map(|()| Written::Done)
            }
            _ => self.aws.write(write).await,
        }
    }
}
