//! Look-ups in STS, EKS, CloudFormation, SSM and EC2.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use aws_sdk_ec2::types as sdk;

use super::Aws;
use super::call::{Cursor, batches, required};
use super::ec2::any_of;
use super::number::{unsigned, unsigned_long};
use crate::model::facts::{Account, ClusterFacts, Image, InstanceType};
use crate::ports::{Lookups, Result};

/// SSM's limit.
const NAMES_PER_CALL: usize = 10;

#[async_trait]
impl Lookups for Aws {
    async fn account(&self) -> Result<Account> {
        const ACTION: &str = "sts:GetCallerIdentity";
        let caller = self.sts.call(ACTION, &|| self.sts.client.get_caller_identity().send()).await?;
        let partition = caller.arn().and_then(|arn| arn.split(':').nth(1));
        let id = required(ACTION, "account", caller.account())?.to_owned();
        self.same_account.hold_to(&id);
        Ok(Account { id, partition: required(ACTION, "ARN", partition)?.to_owned() })
    }

    async fn cluster(&self, name: &str) -> Result<Option<ClusterFacts>> {
        self.eks.cluster(name).await
    }

    /// The list has no filter, so it is read until every name has turned up.
    async fn exports(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        const ACTION: &str = "cloudformation:ListExports";
        let mut values = BTreeMap::new();
        let mut cursor = Cursor::default();
        while values.len() < names.len() {
            let page = self
                .cloudformation
                .call(ACTION, &|| self.cloudformation.client.list_exports().set_next_token(cursor.token()).send())
                .await?;
            let exports = page.exports.into_iter().flatten().filter_map(|export| export.name.zip(export.value));
            values.extend(exports.filter(|(name, _)| names.contains(name)));
            if !cursor.advance(ACTION, page.next_token)? {
                break;
            }
        }
        Ok(values)
    }

    async fn parameters(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        const ACTION: &str = "ssm:GetParameters";
        let mut values = BTreeMap::new();
        for batch in batches(names, NAMES_PER_CALL) {
            let request = self.ssm.client.get_parameters().set_names(Some(batch));
            let reply = self.ssm.call(ACTION, &|| request.clone().send()).await?;
            required(
                ACTION,
                "parameters",
                reply.parameters.as_ref().map(drop).or(reply.invalid_parameters.as_ref().map(drop)),
            )?;
            for parameter in reply.parameters() {
                // A parameter requested as `name:3` or by ARN comes back with those parts in separate fields.
                let selector = parameter.selector().unwrap_or_default();
                let spellings = [parameter.name(), parameter.arn()].into_iter().flatten();
                let asked = spellings.map(|name| format!("{name}{selector}")).filter(|name| names.contains(name));
                values.extend(asked.filter_map(|name| Some((name, parameter.value.clone()?))));
            }
        }
        Ok(values)
    }

    async fn subnet_zones(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        let subnets = self.ec2.subnets(ids).await?;
        Ok(subnets.into_iter().filter_map(|subnet| subnet.subnet_id.zip(subnet.availability_zone)).collect())
    }

    async fn instance_types(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, InstanceType>> {
        let mut types = BTreeMap::new();
        for filter in any_of("instance-type", names) {
            let request = self.ec2.client.describe_instance_types().filters(filter).max_results(100);
            let send = |token| request.clone().set_next_token(token).send();
            let infos = self.ec2.list("ec2:DescribeInstanceTypes", send, |page| (page.instance_types, page.next_token));
            types.extend(infos.await?.iter().filter_map(instance_type));
        }
        Ok(types)
    }

    async fn images(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Image>> {
        let mut images = BTreeMap::new();
        for filter in any_of("image-id", ids) {
            // No page size: with one, EC2 filters page by page through every public image.
            // A deprecated image still launches, and a pool keeps its image until the file changes.
            let request = self.ec2.client.describe_images().filters(filter).include_deprecated(true);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.ec2.list("ec2:DescribeImages", send, |page| (page.images, page.next_token)).await?;
            images.extend(listed.into_iter().filter_map(image));
        }
        Ok(images)
    }
}

fn instance_type(info: &sdk::InstanceTypeInfo) -> Option<(String, InstanceType)> {
    let architectures = info.processor_info().map_or(&[][..], |processor| processor.supported_architectures());
    let gpus = info.gpu_info().map_or(&[][..], |gpus| gpus.gpus());
    let nvidia = gpus.iter().filter(|gpu| gpu.manufacturer().is_some_and(|maker| maker.eq_ignore_ascii_case("nvidia")));
    let neuron = info.neuron_info().map_or(&[][..], |neuron| neuron.neuron_devices());
    let efa = info.network_info().filter(|network| network.efa_supported() == Some(true));
    let facts = InstanceType {
        // Older types list i386 first.
        arch: architectures.iter().map(|arch| arch.as_str()).find(|&arch| arch != "i386").unwrap_or("i386").to_owned(),
        vcpus: unsigned(info.v_cpu_info().and_then(|cpus| cpus.default_v_cpus())).unwrap_or_default(),
        memory_mib: unsigned_long(info.memory_info().and_then(|memory| memory.size_in_mib())).unwrap_or_default(),
        nvidia_gpus: nvidia.filter_map(|gpu| unsigned(gpu.count())).fold(0, u32::saturating_add),
        neuron_devices: neuron.iter().filter_map(|device| unsigned(device.count())).fold(0, u32::saturating_add),
        addresses_per_interface: unsigned(info.network_info().and_then(|it| it.ipv4_addresses_per_interface()))
            .unwrap_or_default(),
        efa_interfaces: efa.map_or(0, |network| {
            unsigned(network.efa_info().and_then(|efa| efa.maximum_efa_interfaces())).unwrap_or(1)
        }),
        hibernates: info.hibernation_supported().unwrap_or_default(),
    };
    Some((info.instance_type()?.as_str().to_owned(), facts))
}

fn image(image: sdk::Image) -> Option<(String, Image)> {
    // EC2 goes on listing an image for a while after it is deregistered.
    if image.state == Some(sdk::ImageState::Deregistered) {
        return None;
    }
    let facts = Image {
        name: image.name.unwrap_or_default(),
        arch: image.architecture.map(|arch| arch.as_str().to_owned()).unwrap_or_default(),
        root_device: image.root_device_name.unwrap_or_default(),
    };
    Some((image.image_id?, facts))
}
