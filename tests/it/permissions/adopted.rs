//! Groups that were made elsewhere, from templates and with roles that are not ours.

use serde_json::{Value, json};

use super::{assert_nothing_denied, grant, run_as};
use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::{ACCOUNT, SUBNETS};
use crate::support::site::IMAGES;

pub fn profile(name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:instance-profile/{name}")
}

/// A group, a template and a profile, all called `name`.
pub fn add_group(cluster: &Cluster, name: &str, size: u32) {
    cluster.aws.seed(json!({"instance_profiles": [profile(name)], "images": IMAGES}));
    let data = json!({"ImageId": IMAGES[0], "InstanceType": "m6i.large", "IamInstanceProfile": {"Arn": profile(name)}});
    cluster.aws.call("ec2", "CreateLaunchTemplate", json!({"LaunchTemplateName": name, "LaunchTemplateData": data}));
    let launch = json!({"LaunchTemplateName": name, "Version": "$Latest"});
    let group = json!({"LaunchTemplate": launch, "MinSize": size, "MaxSize": 3, "VPCZoneIdentifier": SUBNETS[0]});
    cluster.edit_group(name, "CreateAutoScalingGroup", group);
}

/// Adopts `legacy`, then rolls it to an image whose nodes never join, and gives the template that it is left on.
fn template_after_a_failed_rollout(iam: &Value, flags: &[&str]) -> (Cluster, Value) {
    let web = |image: usize| {
        let own = json!({"adopt": true, "autoScalingGroup": {"name": "legacy"}, "amiId": IMAGES[image], "iam": iam});
        file([patched(patched(pool("web", 1, 3), own), json!({"rollout": {"readyTimeout": "3s"}}))])
    };
    let (plane, cluster) = (ControlPlane::start(), Cluster::new(&web(0)));
    cluster.aws.report_instances_to(&plane.kubelets(json!({"never_join": [IMAGES[1]]})));
    add_group(&cluster, "legacy", 1);
    plane.wait_for("/api/v1/nodes", |nodes| nodes["items"].as_array().unwrap().len() == 1);
    cluster.aws.permit("apply", &cluster.run(&[&["permissions", "apply-policy"], flags].concat()).exits(0).stdout);
    let apply = ["apply", "--yes", "--kubeconfig", plane.admin.kubeconfig.to_str().unwrap()];
    run_as(&cluster, "apply", &apply).exits(0);
    cluster.configure(&web(1));
    let failed = run_as(&cluster, "apply", &apply);
    assert!(failed.to_string().contains("the canary failed"), "{failed}");
    let template = cluster.group("legacy")["LaunchTemplate"]["LaunchTemplateName"].take();
    (cluster, template)
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn an_adopted_group_is_rolled_back_to_its_own_template() {
    let role = format!("arn:aws:iam::{ACCOUNT}:role/legacy");
    let imported = json!({"instanceProfile": {"arn": profile("legacy")}});
    for (iam, flags) in [(imported, &[][..]), (json!({}), &["--pass-role", &role][..])] {
        let (cluster, template) = template_after_a_failed_rollout(&iam, flags);
        assert_nothing_denied(&cluster);
        assert_eq!(template, "legacy");
    }
}

#[test]
fn a_role_that_nobody_has_named_is_not_passed_and_is_asked_for() {
    let adopted = patched(pool("web", 0, 3), json!({"adopt": true, "autoScalingGroup": {"name": "legacy"}}));
    let cluster = Cluster::new(&file([adopted]));
    let policy = cluster.run(&["permissions", "apply-policy"]).exits(0).says("--pass-role").json();
    let passes = policy["Statement"].as_array().unwrap().iter().filter(|it| it["Action"] == "iam:PassRole");
    let passed = Vec::from_iter(passes.map(|it| it["Resource"].as_str().unwrap()));
    assert_eq!(passed, [format!("arn:aws:iam::{ACCOUNT}:role/prod-us-west-2-*")]);

    add_group(&cluster, "legacy", 0);
    grant(&cluster, "plan-policy");
    run_as(&cluster, "plan-policy", &["plan"]).exits(0);
    assert_nothing_denied(&cluster);
}
