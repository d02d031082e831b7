//! What EC2 and Service Quotas say about whether an instance could launch.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use aws_sdk_ec2::types as sdk;

use super::Aws;
use super::call::required;
use super::ec2::{any_of, exactly};
use super::number::unsigned;
use super::requirements_shape::write_for_ec2;
use super::template_shape::read_tags;
use crate::model::facts::TypeSearch;
use crate::model::quota::{Quota, Running};
use crate::model::spec::{InstanceRequirements, Tags};
use crate::ports::{Launching, Result};

#[async_trait]
impl Launching for Aws {
    async fn security_groups(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Tags>> {
        let mut found = BTreeMap::new();
        for filter in any_of("group-id", ids) {
            let request = self.ec2.client.describe_security_groups().filters(filter).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let groups = self.ec2.list("ec2:DescribeSecurityGroups", send, |it| (it.security_groups, it.next_token));
            found.extend(groups.await?.iter().filter_map(|it| Some((it.group_id.clone()?, read_tags(it.tags())))));
        }
        Ok(found)
    }

    async fn key_pairs(&self, names: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        for filter in any_of("key-name", names) {
            let request = self.ec2.client.describe_key_pairs().filters(filter);
            let reply = self.ec2.call("ec2:DescribeKeyPairs", &|| request.clone().send()).await?;
            found.extend(reply.key_pairs.into_iter().flatten().filter_map(|pair| pair.key_name));
        }
        Ok(found)
    }

    async fn offerings(&self, types: &BTreeSet<String>) -> Result<BTreeSet<(String, String)>> {
        const ACTION: &str = "ec2:DescribeInstanceTypeOfferings";
        let mut found = BTreeSet::new();
        for filter in any_of("instance-type", types) {
            let request = self.ec2.client.describe_instance_type_offerings().filters(filter).max_results(1000);
            let request = request.location_type(sdk::LocationType::AvailabilityZone);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.ec2.list(ACTION, send, |page| (page.instance_type_offerings, page.next_token)).await?;
            found.extend(listed.into_iter().filter_map(|it| Some((it.instance_type?.to_string(), it.location?))));
        }
        Ok(found)
    }

    async fn matching_types(&self, search: &TypeSearch) -> Result<BTreeSet<String>> {
        const ACTION: &str = "ec2:GetInstanceTypesFromInstanceRequirements";
        // This call takes no price protection.
        let unpriced = InstanceRequirements {
            on_demand_max_price_percentage_over_lowest_price: None,
            spot_max_price_percentage_over_lowest_price: None,
            max_spot_price_as_percentage_of_optimal_on_demand_price: None,
            ..search.requirements.clone()
        };
        let request = (self.ec2.client.get_instance_types_from_instance_requirements())
            .architecture_types(search.arch.as_str().into())
            .virtualization_types(sdk::VirtualizationType::Hvm)
            .instance_requirements(write_for_ec2(&unpriced));
        let send = |token| request.clone().set_next_token(token).send();
        let listed = self.ec2.list(ACTION, send, |page| (page.instance_types, page.next_token)).await?;
        Ok(listed.into_iter().filter_map(|it| it.instance_type).collect())
    }

    async fn free_addresses(&self, subnets: &BTreeSet<String>) -> Result<BTreeMap<String, u32>> {
        let with_ipv4 = self.ec2.subnets(subnets).await?.into_iter().filter(|it| it.ipv6_native != Some(true));
        Ok(with_ipv4.filter_map(|it| it.subnet_id.zip(unsigned(it.available_ip_address_count))).collect())
    }

    async fn quota(&self, quota: Quota) -> Result<Option<u32>> {
        const ACTION: &str = "servicequotas:GetServiceQuota";
        let request = self.quotas.client.get_service_quota().service_code("ec2").quota_code(quota.code);
        let reply = self.quotas.call(ACTION, &|| request.clone().send()).await?;
        Ok(Some(required(ACTION, "value", reply.quota.and_then(|quota| quota.value))? as u32))
    }

    async fn running(&self) -> Result<Vec<Running>> {
        self.ec2.instances(vec![exactly("instance-state-name", &["pending", "running"])], running).await
    }
}

fn running(instance: &sdk::Instance) -> Option<Running> {
    let spot = match instance.instance_lifecycle() {
        None => false,
        Some(sdk::InstanceLifecycleType::Spot) => true,
        // Such as an instance in a Capacity Block, which has a quota of its own.
        Some(_) => return None,
    };
    Some(Running { instance_type: instance.instance_type()?.to_string(), spot })
}
