//! EC2's facts: subnets, instance types, images and machines.
//!
//! Ids go in filters, because EC2 fails a whole call for one unknown id in the list proper.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{self as sdk, Filter};

use super::call::{Service, batches};
use super::number::{unsigned, unsigned_long};
use crate::model::facts::{Image, InstanceType};
use crate::model::ids::InstanceId;
use crate::model::live::{Machine, iam_name};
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
    pub async fn subnet_zones(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        let mut zones = BTreeMap::new();
        for filter in any_of("subnet-id", ids) {
            let request = self.client.describe_subnets().filters(filter).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let subnets = self.list("ec2:DescribeSubnets", send, |page| (page.subnets, page.next_token)).await?;
            zones.extend(subnets.into_iter().filter_map(|subnet| subnet.subnet_id.zip(subnet.availability_zone)));
        }
        Ok(zones)
    }

    pub async fn instance_types(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, InstanceType>> {
        let mut types = BTreeMap::new();
        for filter in any_of("instance-type", names) {
            let request = self.client.describe_instance_types().filters(filter).max_results(100);
            let send = |token| request.clone().set_next_token(token).send();
            let infos = self.list("ec2:DescribeInstanceTypes", send, |page| (page.instance_types, page.next_token));
            types.extend(infos.await?.iter().filter_map(instance_type));
        }
        Ok(types)
    }

    pub async fn images(&self, ids: &BTreeSet<String>) -> Result<BTreeMap<String, Image>> {
        let mut images = BTreeMap::new();
        for filter in any_of("image-id", ids) {
            // No page size: with one, EC2 filters page by page through every public image.
            // A deprecated image still launches, and a pool keeps its image until the file changes.
            let request = self.client.describe_images().filters(filter).include_deprecated(true);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.list("ec2:DescribeImages", send, |page| (page.images, page.next_token)).await?;
            images.extend(listed.into_iter().filter_map(image));
        }
        Ok(images)
    }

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
        let mut machines = BTreeMap::new();
        for filter in filters {
            let request = self.client.describe_instances().filters(filter).max_results(1000);
            let send = |token| request.clone().set_next_token(token).send();
            let listed = self.list("ec2:DescribeInstances", send, |page| (page.reservations, page.next_token)).await?;
            machines.extend(listed.iter().flat_map(|reservation| reservation.instances()).filter_map(machine));
        }
        Ok(machines)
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
