//! The CNI's actions on an IPv6 cluster.

use serde_json::{Value, json};

use super::{actions, assert_nothing_denied, grant, offline, run_as};
use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{GROUP, ROLE, file, patched, pool};

const NAME: &str = "AmazonEKS_CNI_IPv6_Policy";
const ASSIGN: &str = "ec2:AssignIpv6Addresses";

fn on_ipv6(config: &Value) -> Cluster {
    let cluster = Cluster::new(config);
    cluster.aws.seed(json!({"ipv6": true}));
    cluster
}

fn create_policy(cluster: &Cluster, document: &str) {
    cluster.aws.call("iam", "CreatePolicy", json!({"PolicyName": NAME, "PolicyDocument": document}));
}

/// Whether the role has the action from the managed policy, and from its inline one.
fn grants(cluster: &Cluster) -> (bool, bool) {
    let attached = cluster.aws.call("iam", "ListAttachedRolePolicies", json!({"RoleName": ROLE}));
    let inline = cluster.aws.try_call("iam", "GetRolePolicy", json!({"RoleName": ROLE, "PolicyName": "poolwright"}));
    (attached.to_string().contains(NAME), inline.is_ok_and(|policy| policy.to_string().contains(ASSIGN)))
}

#[test]
fn the_printed_policy_gives_the_cni_its_actions_and_cannot_write_a_policy() {
    let config = patched(file([pool("web", 1, 1)]), json!({"accountId": null}));
    let granted = actions(&offline(&config, &["apply-policy"]).exits(0).json());
    assert!(!granted.iter().any(|it| it == "iam:PutRolePolicy" || it.starts_with("iam:CreatePolicy")), "{granted:?}");

    let cluster = on_ipv6(&config);
    grant(&cluster, "plan-policy");
    grant(&cluster, "apply-policy");
    let planned = run_as(&cluster, "plan-policy", &["plan"]).exits(0);
    assert!(planned.to_string().contains("permissions cni-ipv6-policy"), "{planned}");
    create_policy(&cluster, &cluster.run(&["permissions", "cni-ipv6-policy"]).exits(0).prints(ASSIGN).stdout);
    run_as(&cluster, "apply-policy", &APPLY).exits(0);
    assert_eq!(grants(&cluster), (true, false));
    assert_nothing_denied(&cluster);

    cluster.aws.deny("GetPolicy");
    assert_eq!(cluster.plan(), [Value::Null; 0]);
}

#[test]
fn without_the_managed_policy_the_actions_are_inline_and_no_node_is_replaced_for_them() {
    let cluster = on_ipv6(&file([pool("web", 1, 1)]));
    cluster.apply(&[]).exits(0);
    assert_eq!(grants(&cluster), (false, true));
    let nodes = cluster.instances(GROUP);

    create_policy(&cluster, &cluster.run(&["permissions", "cni-ipv6-policy"]).exits(0).stdout);
    assert!(cluster.plan().iter().all(|change| change["kind"] == "role"), "{:#?}", cluster.plan());
    cluster.apply(&[]).exits(0);
    assert_eq!((grants(&cluster), cluster.instances(GROUP), cluster.plan()), ((true, false), nodes, Vec::new()));
}

#[test]
fn a_policy_is_not_attached_for_its_name_alone_nor_on_an_ipv4_cluster() {
    let config = file([pool("web", 0, 1)]);
    let allowing = |actions: Value| json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]});
    for (cluster, policy, expected) in [
        (on_ipv6(&config), allowing(json!([ASSIGN, "iam:*"])), (false, true)),
        (on_ipv6(&config), allowing(json!("ec2:DescribeTags")), (false, true)),
        (Cluster::new(&config), allowing(json!(ASSIGN)), (false, false)),
    ] {
        create_policy(&cluster, &policy.to_string());
        cluster.apply(&[]).exits(0);
        assert_eq!(grants(&cluster), expected, "{policy}");
    }
}
