//! Regions outside the commercial partition get their own ARNs, principals and audience, or a refusal.

use regex_lite::Regex;
use serde_json::{Value, json};

use super::offline;
use crate::support::configs::{BOUNDARY, file, full_pool, patched, pool};
use crate::support::moto::ACCOUNT;
use crate::support::workspace::{Outcome, Workspace};

fn in_region(region: &str, pool: Value) -> Value {
    patched(file([pool]), json!({"region": region}))
}

fn run(config: &Value, command: &str) -> Outcome {
    let workspace = Workspace::new();
    workspace.write("cluster.yaml", config.to_string());
    workspace.run(&[command])
}

#[test]
fn each_partition_gets_its_own_arns_principal_and_audience() {
    let named = Regex::new("arn:([a-z-]+):").unwrap();
    for (region, partition, principal, audience) in [
        ("mx-central-1", "aws", "ec2.amazonaws.com", Some("sts.amazonaws.com")),
        ("cn-north-1", "aws-cn", "ec2.amazonaws.com.cn", Some("sts.amazonaws.com.cn")),
        ("us-gov-west-1", "aws-us-gov", "ec2.amazonaws.com", Some("sts.amazonaws.com")),
        ("eusc-de-east-1", "aws-eusc", "ec2.amazonaws.com", Some("sts.amazonaws.com")),
        ("us-iso-east-1", "aws-iso", "ec2.c2s.ic.gov", None),
        ("us-isob-east-1", "aws-iso-b", "ec2.sc2s.sgov.gov", None),
        ("eu-isoe-west-1", "aws-iso-e", "ec2.amazonaws.com", None),
        ("us-isof-south-1", "aws-iso-f", "ec2.amazonaws.com", None),
    ] {
        let addon = json!({"addons": {"clusterAutoscaler": {"enabled": true, "image": "example.com/autoscaler:v1"}}});
        let config = patched(in_region(region, pool("web", 1, 2)), addon);
        let all = offline(&config, &["--repository", "org/infra"]).exits(0).prints(&format!("\"{principal}\""));
        let text = all.stdout + &offline(&config, &["cni-ipv6-policy"]).exits(0).stdout;
        assert!(named.captures_iter(&text).all(|found| &found[1] == partition), "{text}");

        let trust = offline(&config, &["apply-trust", "--repository", "org/infra"]);
        match audience {
            Some(audience) => trust.exits(0).prints(&format!(":aud\": \"{audience}\"")),
            None => trust.exits(1).says("cut off from github.com"),
        };
    }
}

#[test]
fn an_arn_of_another_partition_is_refused_at_its_key() {
    let arn = |rest: &str| format!("arn:aws:{rest}");
    let (role, key) = (arn(&format!("iam::{ACCOUNT}:role/a")), arn(&format!("kms:cn-north-1:{ACCOUNT}:key/a")));
    let hook = json!({
        "name": "flush", "lifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
        "roleArn": role, "notificationTargetArn": arn("sqs:cn-north-1:1:a"),
    });
    let target = json!({"capacityReservationResourceGroupArn": arn("resource-groups:cn-north-1:1:group/a")});
    let more = json!({
        "rootVolume": {"kmsKeyId": key},
        "additionalVolumes": [{"device": "/dev/xvdb", "size": 9, "kmsKeyId": key}],
        "autoScalingGroup": {"lifecycleHooks": [hook]},
        "capacityReservation": {"capacityReservationTarget": target},
    });
    let profile = json!({"iam": {"instanceProfile": {"arn": arn(&format!("iam::{ACCOUNT}:instance-profile/a"))}}});
    let pools = file([patched(full_pool(0), more), patched(pool("guest", 0, 1), profile)]);
    let addon = json!({"clusterAutoscaler": {"iam": {"permissionsBoundary": BOUNDARY}}});
    let text = format!("{:#}", patched(pools, json!({"region": "cn-north-1", "assumeRoleArn": role, "addons": addon})));

    let workspace = Workspace::new();
    workspace.write("cluster.yaml", &text);
    let refused = workspace.run(&["validate"]).exits(1);
    assert_eq!(refused.stderr.matches("start it with arn:aws-cn:").count(), text.matches("arn:aws:").count());
    for (number, _) in text.lines().enumerate().filter(|(_, line)| line.contains("arn:aws:")) {
        assert!(refused.stderr.contains(&format!("cluster.yaml:{}:", number + 1)), "{number}: {refused}");
    }
    for partition in ["arn:aws-cn:s3", "arn:*:s3"] {
        workspace.write("cluster.yaml", text.replace("arn:aws:s3", partition).replace("arn:aws:", "arn:aws-cn:"));
        workspace.run(&["validate"]).exits(0);
    }
    offline(&in_region("cn-north-1", pool("web", 0, 1)), &["--pass-role", &role]).exits(1).says("arn:aws-cn:");
}

#[test]
fn an_unknown_partition_and_an_image_out_of_reach_are_refused() {
    run(&in_region("us-isox-east-1", pool("web", 0, 1)), "validate").exits(1).says("no AWS partition");
    let addon = json!({"addons": {"clusterAutoscaler": {"enabled": true}}});
    run(&patched(in_region("us-iso-east-1", pool("web", 1, 2)), addon), "validate")
        .exits(1)
        .says("clusterAutoscaler.image");
}
