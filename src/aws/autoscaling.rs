//! Reading Auto Scaling groups.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::Filter;

use super::call::{Failure, Service, batches, found, required};
use super::{group_shape, non_empty, tag_filter};
use crate::model::ids::GroupName;
use crate::model::live::{Group, Instance};
use crate::model::spec::Hooks;
use crate::ports::{Result, Select};

const GROUPS_PER_PAGE: i32 = 100;
const NAMES_PER_CALL: usize = 100;

/// Auto Scaling has no code for a missing group, only words.
pub fn absent(failure: &Failure) -> bool {
    failure.is("ValidationError") && failure.says("group") && failure.says("not found")
}

impl Service<Client> {
    pub async fn groups(&self, select: &Select) -> Result<Vec<Group>> {
        const ACTION: &str = "autoscaling:DescribeAutoScalingGroups";
        let all = self.client.describe_auto_scaling_groups().max_records(GROUPS_PER_PAGE);
        let requests: Vec<_> = match select {
            Select::Named(names) => batches(names, NAMES_PER_CALL)
                .into_iter()
                .map(|names| all.clone().set_auto_scaling_group_names(Some(names)))
                .collect(),
            Select::All => vec![all],
            Select::Prefixed { .. } => Vec::new(),
            Select::Tagged(tags) => {
                let filters = tags.iter().map(tag_filter);
                let filters = filters.map(|(name, value)| Filter::builder().name(name).values(value).build());
                Vec::from_iter(non_empty(filters).map(|filters| all.set_filters(Some(filters))))
            }
        };
        let mut groups = BTreeMap::new();
        for request in requests {
            let send = |token| request.clone().set_next_token(token).send();
            let pages = self.list(ACTION, send, |page| {
                let read = page.auto_scaling_groups().iter().map(group_shape::read).collect();
                (Some(read), page.next_token)
            });
            for group in pages.await? {
                let group = required(ACTION, "name, size or instance id for a group", group)?;
                groups.insert(group.name.clone(), group);
            }
        }
        Ok(groups.into_values().filter(|group| select.finds(group.name.as_str(), |key| group.tag(key))).collect())
    }

    pub async fn group(&self, name: &GroupName) -> Result<Option<Group>> {
        Ok(self.groups(&Select::Named([name.to_string()].into())).await?.pop())
    }

    pub async fn hooks(&self, group: &GroupName) -> Result<Hooks> {
        const ACTION: &str = "autoscaling:DescribeLifecycleHooks";
        let send = || self.client.describe_lifecycle_hooks().auto_scaling_group_name(group.as_str()).send();
        let reply = found(self.call(ACTION, &send).await, absent)?;
        let hooks = reply.iter().flat_map(|reply| reply.lifecycle_hooks());
        hooks.map(|hook| required(ACTION, "name or transition for a hook", group_shape::read_hook(hook))).collect()
    }

    pub async fn warm_instances(&self, group: &GroupName) -> Result<Vec<Instance>> {
        const ACTION: &str = "autoscaling:DescribeWarmPool";
        let request = self.client.describe_warm_pool().auto_scaling_group_name(group.as_str()).max_records(50);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = found(self.list(ACTION, send, |page| (page.instances, page.next_token)).await, absent)?;
        listed.iter().flatten().map(|it| required(ACTION, "instance id", group_shape::read_instance(it))).collect()
    }
}
