//! EC2's instances, subnets and filters.
//!
//! Ids go in filters, because EC2 fails a whole call if its list of ids has one unknown id.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{self as sdk, Filter};

use super::call::{Service, batches};
use crate::model::iam::iam_name;
use crate::model::ids::InstanceId;
use crate::model::live::Machine;
use crate::ports::Result;

/// EC2's limit on the filter values of one call.
const VALUES_PER_CALL: usize = 200;

/// A filter that matches `values` to the letter; EC2 would read `*` and `?` as wildcards.
pub fn exactly(name: &str, values: &[impl AsRef<str>]) -> Filter {
    let escape = |value: &str| value.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
    Filter::builder().name(name).set_values(Some(values.iter().map(|value| escape(value.as_ref())).collect())).build()
}

/// The filters, one for each call, that between them match `values`.
pub fn any_of(name: &str, values: &BTreeSet<String>) -> Vec<Filter> {
    batches(values, VALUES_PER_CALL).iter().map(|batch| exactly(name, batch)).collect()
}

impl Service<Client> {
    pub async fn machines(&self, ids: &BTreeSet<InstanceId>) -> Result<BTreeMap<InstanceId, Machine>> {
        self.machines_by(any_of("instance-id", &ids.iter().map(ToString::to_string).collect())).await
    }

    pub async fn machines_with_profiles(&self, names: &BTreeSet<String>) -> Result<BTreeMap<InstanceId, Machine>> {
        // EC2's filter for profiles takes ARNs, which a name alone does not give.
        let alive = exactly("instance-state-name", &["pending", "running", "stopping", "stopped"]);
        let mut machines = self.machines_by(Vec::from_iter((!names.is_empty()).then_some(alive))).await?;
        machines.retain(|_, machine| machine.profile.as_deref().is_some_and(|arn| names.contains(iam_name(arn))));
        Ok(machines)
    }

    async fn machines_by(&self, filters: Vec<Filter>) -> Result<BTreeMap<InstanceId, Machine>> {
        self.instances(filters, machine).await.map(BTreeMap::from_iter)
    }

    /// What `read` makes of each instance that one of `filters` finds.
    pub async fn instances<T>(&self, filters: Vec<Filter>, read: fn(&sdk::Instance) -> Option<T>) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for filter in filters {
            let request = self.client.describe_instances().filters(filter).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.list("ec2:DescribeInstances", send, |page| (page.reservations, page.next_token)).await?;
            found.extend(listed.iter().flat_map(|reservation| reservation.instances()).filter_map(read));
        }
        Ok(found)
    }

    pub async fn subnets(&self, ids: &BTreeSet<String>) -> Result<Vec<sdk::Subnet>> {
        let mut subnets = Vec::new();
        for filter in any_of("subnet-id", ids) {
            let request = self.client.describe_subnets().filters(filter).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            subnets.extend(self.list("ec2:DescribeSubnets", send, |page| (page.subnets, page.next_token)).await?);
        }
        Ok(subnets)
    }
}

fn machine(instance: &sdk::Instance) -> Option<(InstanceId, Machine)> {
    let state = instance.state().and_then(|state| state.name());
    // Only AWS can write a tag with this prefix.
    let group = instance.tags().iter().find(|tag| tag.key() == Some("aws:autoscaling:groupName"));
    let machine = Machine {
        launched: jiff::Timestamp::from_second(instance.launch_time()?.secs()).ok()?,
        private_ip: super::text(instance.private_ip_address()),
        image_id: instance.image_id().unwrap_or_default().to_owned(),
        profile: super::text(instance.iam_instance_profile().and_then(|profile| profile.arn())),
        group: group.and_then(|tag| tag.value()).map(Into::into),
        gone: matches!(state, Some(sdk::InstanceStateName::ShuttingDown | sdk::InstanceStateName::Terminated)),
    };
    Some((instance.instance_id()?.into(), machine))
}
