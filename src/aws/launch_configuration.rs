//! A launch configuration, read as the launch template that says the same.

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::{BlockDeviceMapping, LaunchConfiguration};
use aws_sdk_ec2::types as ec2;

use super::call::Service;
use super::{template_shape, text};
use crate::model::spec::TemplateData;
use crate::ports::Result;

impl Service<Client> {
    pub async fn launch_configuration(&self, name: &str) -> Result<Option<TemplateData>> {
        const ACTION: &str = "autoscaling:DescribeLaunchConfigurations";
        let request = self.client.describe_launch_configurations().launch_configuration_names(name);
        let send = |token| request.clone().set_next_token(token).send();
        let listed = self.list(ACTION, send, |page| (page.launch_configurations, page.next_token)).await?;
        let found = listed.into_iter().find(|it| it.launch_configuration_name() == Some(name));
        Ok(found.map(|it| template_shape::read(&as_template(it))))
    }
}

fn as_template(from: LaunchConfiguration) -> ec2::ResponseLaunchTemplateData {
    // A default VPC takes security groups by name too.
    let (ids, names) = from.security_groups().iter().cloned().partition(|it| it.starts_with("sg-"));
    let interface = from.associate_public_ip_address.map(|public| {
        ec2::LaunchTemplateInstanceNetworkInterfaceSpecification::builder().associate_public_ip_address(public).build()
    });
    let spot = text(from.spot_price()).map(|price| {
        let options = ec2::LaunchTemplateSpotMarketOptions::builder().max_price(price).build();
        let market = ec2::LaunchTemplateInstanceMarketOptions::builder().market_type(ec2::MarketType::Spot);
        market.spot_options(options).build()
    });
    let metadata = from.metadata_options().map(|options| {
        ec2::LaunchTemplateInstanceMetadataOptions::builder()
            .set_http_tokens(options.http_tokens().map(|it| it.as_str().into()))
            .set_http_put_response_hop_limit(options.http_put_response_hop_limit)
            .set_http_endpoint(options.http_endpoint().map(|it| it.as_str().into()))
            .build()
    });
    // Unlike a template, a configuration has detailed monitoring unless it says otherwise.
    let monitoring = from.instance_monitoring().and_then(|it| it.enabled).unwrap_or(true);
    // It holds a name or an ARN, as `TemplateData` does.
    let profile = ec2::LaunchTemplateIamInstanceProfileSpecification::builder();
    let placement = ec2::LaunchTemplatePlacement::builder().set_tenancy(from.placement_tenancy().map(Into::into));
    ec2::ResponseLaunchTemplateData::builder()
        .set_block_device_mappings(Some(from.block_device_mappings().iter().map(device).collect()))
        .set_instance_type(from.instance_type().map(Into::into))
        .set_security_group_ids(Some(ids))
        .set_security_groups(Some(names))
        .set_network_interfaces(interface.map(|it| vec![it]))
        .set_instance_market_options(spot)
        .set_metadata_options(metadata)
        .monitoring(ec2::LaunchTemplatesMonitoring::builder().enabled(monitoring).build())
        .placement(placement.build())
        .iam_instance_profile(profile.set_name(from.iam_instance_profile).build())
        .set_image_id(from.image_id)
        .set_key_name(from.key_name)
        .set_kernel_id(from.kernel_id)
        .set_ram_disk_id(from.ramdisk_id)
        .set_ebs_optimized(from.ebs_optimized)
        .set_user_data(from.user_data)
        .build()
}

fn device(from: &BlockDeviceMapping) -> ec2::LaunchTemplateBlockDeviceMapping {
    let ebs = from.ebs().map(|ebs| {
        ec2::LaunchTemplateEbsBlockDevice::builder()
            .set_volume_size(ebs.volume_size)
            .set_volume_type(ebs.volume_type().map(Into::into))
            .set_iops(ebs.iops)
            .set_throughput(ebs.throughput)
            .set_encrypted(ebs.encrypted)
            .set_snapshot_id(ebs.snapshot_id.clone())
            .set_delete_on_termination(ebs.delete_on_termination)
            .build()
    });
    ec2::LaunchTemplateBlockDeviceMapping::builder()
        .set_device_name(from.device_name.clone())
        .set_virtual_name(from.virtual_name.clone())
        .set_no_device(from.no_device.filter(|it| *it).map(|_| String::new()))
        .set_ebs(ebs)
        .build()
}
