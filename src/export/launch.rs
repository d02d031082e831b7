//! A launch template's contents, as CloudFormation spells them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::model::spec::{CapacityReservation, TemplateData, Volume};

/// `own_profile` is the logical id of the instance profile, if the template makes it.
pub fn data(data: &TemplateData, own_profile: Option<&str>) -> Value {
    let TemplateData {
        image_id,
        instance_type,
        instance_profile,
        security_group_ids,
        key_name,
        volumes,
        metadata_options,
        placement_group,
        tenancy,
        spot,
        spot_price,
        capacity_reservation,
        efa_interfaces,
        hibernation,
        // A pool has only ownership tags there.
        tag_specifications: _,
        user_data,
        other: _,
    } = data;
    let adapter = |card: u32| {
        json!({
            "InterfaceType": "efa",
            "NetworkCardIndex": card,
            "DeviceIndex": card.min(1),
            "Groups": security_group_ids,
            "DeleteOnTermination": true,
        })
    };
    let adapters: Vec<Value> = (0..efa_interfaces.unwrap_or(0)).map(adapter).collect();
    let profile = own_profile.map_or(json!(instance_profile), |id| json!({"Fn::GetAtt": [id, "Arn"]}));
    json!({
        "ImageId": image_id,
        "InstanceType": instance_type,
        "IamInstanceProfile": {"Arn": profile},
        // EC2 refuses groups at the top beside a network interface.
        "SecurityGroupIds": adapters.is_empty().then_some(security_group_ids),
        "NetworkInterfaces": adapters,
        "KeyName": key_name,
        "BlockDeviceMappings": volumes.iter().map(mapping).collect::<Value>(),
        "MetadataOptions": {
            "HttpTokens": metadata_options.http_tokens,
            "HttpPutResponseHopLimit": metadata_options.http_put_response_hop_limit,
            "HttpEndpoint": metadata_options.http_endpoint,
            "InstanceMetadataTags": metadata_options.instance_metadata_tags,
        },
        "Placement": {"GroupName": placement_group, "Tenancy": tenancy},
        "InstanceMarketOptions": {"MarketType": spot.then_some("spot"), "SpotOptions": {"MaxPrice": spot_price}},
        "CapacityReservationSpecification": capacity_reservation.as_ref().map(reservation),
        "HibernationOptions": {"Configured": hibernation.then_some(true)},
        "UserData": user_data.as_ref().map(|text| BASE64.encode(text)),
    })
}

fn mapping((device, volume): (&String, &Volume)) -> Value {
    let Volume { size, kind, iops, throughput, encrypted, kms_key_id, snapshot_id, delete_on_termination } = volume;
    let ebs = json!({
        "VolumeSize": size,
        "VolumeType": kind,
        "Iops": iops,
        "Throughput": throughput,
        // An explicit `false` fails the launch when the snapshot is encrypted.
        "Encrypted": encrypted.then_some(true),
        "KmsKeyId": kms_key_id,
        "SnapshotId": snapshot_id,
        "DeleteOnTermination": delete_on_termination,
    });
    json!({"DeviceName": device, "Ebs": ebs})
}

fn reservation(CapacityReservation { preference, id, resource_group_arn }: &CapacityReservation) -> Value {
    json!({
        "CapacityReservationPreference": preference,
        "CapacityReservationTarget": {"CapacityReservationId": id, "CapacityReservationResourceGroupArn": resource_group_arn},
    })
}
