//! Look-ups in STS, EKS, CloudFormation, SSM and EC2.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use aws_sdk_ec2::types as sdk;

use super::Aws;
use super::call::{Cursor, batches, required};
use super::ec2::{any_of, exactly};
use super::number::{unsigned, unsigned_long};
use crate::model::facts::{Account, Attributes, ClusterFacts, Image, InstanceType};
use crate::model::spec::Volume;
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
            images.extend(self.images_by(vec![filter]).await?);
        }
        Ok(images)
    }

    async fn images_named(&self, name: &str, owner: &str) -> Result<BTreeMap<String, Image>> {
        self.images_by(vec![exactly("name", &[name]), exactly("owner-id", &[owner]), exactly("state", &["available"])])
            .await
    }
}

impl Aws {
    async fn images_by(&self, filters: Vec<sdk::Filter>) -> Result<BTreeMap<String, Image>> {
        // No page size: with one, EC2 filters page by page through every public image.
        // A deprecated image still launches, and a pool keeps its image until the file changes.
        let request = self.ec2.client.describe_images().set_filters(Some(filters)).include_deprecated(true);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = self.ec2.list("ec2:DescribeImages", send, |page| (page.images, page.next_token)).await?;
        Ok(listed.into_iter().filter_map(image).collect())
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
        attributes: Some(attributes(info)),
    };
    Some((info.instance_type()?.as_str().to_owned(), facts))
}

fn attributes(info: &sdk::InstanceTypeInfo) -> Attributes {
    let maker = |name: Option<&str>| match name?.to_ascii_lowercase().as_str() {
        "aws" => Some("amazon-web-services".to_owned()),
        known @ ("intel" | "amd" | "apple" | "nvidia") => Some(known.to_owned()),
        _ => None,
    };
    let gpus = info.gpu_info().map_or(&[][..], |it| it.gpus());
    let fpgas = info.fpga_info().map_or(&[][..], |it| it.fpgas());
    let inference = info.inference_accelerator_info().map_or(&[][..], |it| it.accelerators());
    let neuron = info.neuron_info().map_or(&[][..], |it| it.neuron_devices());
    let media = info.media_accelerator_info().map_or(&[][..], |it| it.accelerators());
    // A type has one kind, which EC2 may list twice. A share of a GPU is listed with a count of 0.
    let counts = (gpus.iter().map(|it| it.count).chain(fpgas.iter().map(|it| it.count)))
        .chain(inference.iter().map(|it| it.count).chain(neuron.iter().map(|it| it.count)))
        .chain(media.iter().map(|it| it.count));
    let local_storage = info.instance_storage_info().and_then(|it| u32::try_from(it.total_size_in_gb?).ok());
    Attributes {
        cpu_manufacturer: maker(info.processor_info().and_then(|it| it.manufacturer())),
        bare_metal: info.bare_metal().unwrap_or_default(),
        burstable: info.burstable_performance_supported().unwrap_or_default(),
        local_storage_gb: local_storage.unwrap_or_default(),
        accelerators: counts.map(|count| unsigned(count).unwrap_or(0).max(1)).max().unwrap_or(0),
        gpu_manufacturer: maker(gpus.first().and_then(|it| it.manufacturer())),
        gpu_name: gpus.first().and_then(|it| it.name()).map(|name| name.to_ascii_lowercase().replace(' ', "-")),
    }
}

fn image(image: sdk::Image) -> Option<(String, Image)> {
    // EC2 goes on listing an image for a while after it is deregistered.
    if image.state == Some(sdk::ImageState::Deregistered) {
        return None;
    }
    let facts = Image {
        disks: image.block_device_mappings().iter().filter_map(disk).collect(),
        from_aws: image.image_owner_alias() == Some("amazon"),
        created: image.creation_date().and_then(|date| date.parse().ok()),
        owner: image.owner_id.unwrap_or_default(),
        name: image.name.unwrap_or_default(),
        arch: image.architecture.map(|arch| arch.as_str().to_owned()).unwrap_or_default(),
        root_device: image.root_device_name.unwrap_or_default(),
    };
    Some((image.image_id?, facts))
}

fn disk(mapping: &sdk::BlockDeviceMapping) -> Option<(String, Volume)> {
    let ebs = mapping.ebs()?;
    let volume = Volume {
        size: unsigned(ebs.volume_size),
        kind: ebs.volume_type().map(|kind| kind.as_str().to_owned()),
        iops: unsigned(ebs.iops),
        throughput: unsigned(ebs.throughput),
        delete_on_termination: ebs.delete_on_termination.unwrap_or(true),
        // Its snapshot, and the encryption that comes with that, go with the image.
        ..Volume::default()
    };
    Some((mapping.device_name.clone()?, volume))
}
