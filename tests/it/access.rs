//! A role has one EKS access entry, whoever made it and however many pools use it.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count};
use crate::support::configs::{ROLE, file, patched, pool};
use crate::support::moto::{ACCOUNT, CLUSTER};

fn handed(name: &str, profile: &Value) -> Value {
    patched(pool(name, 0, 1), json!({"iam": {"instanceProfile": {"arn": profile}, "accessEntry": true}}))
}

#[test]
fn pools_that_share_a_profile_make_one_entry() {
    let profile = json!(format!("arn:aws:iam::{ACCOUNT}:instance-profile/shared"));
    let cluster = Cluster::new(&file([handed("a", &profile), handed("b", &profile)]));

    let alone = cluster.run(&["plan", "--pool", "b", "-o", "json"]).exits(0).changes();
    assert!(alone.iter().any(|change| change["kind"] == "accessEntry"), "{alone:#?}");

    cluster.apply(&[]).exits(0);
    assert_eq!(count(&cluster.aws.take_writes(), "CreateAccessEntry"), 1);
    cluster.assert_converged();
}

#[test]
fn an_entry_stays_while_another_pool_joins_through_it() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
    let profile = cluster.aws.call("iam", "GetInstanceProfile", json!({ "InstanceProfileName": ROLE }));
    let without = patched(pool("web", 0, 1), json!({"iam": {"accessEntry": false}}));
    let config = file([without, handed("guest", &profile["InstanceProfile"]["Arn"])]);
    cluster.workspace.write("cluster.yaml", config.to_string());

    cluster.apply(&[]).exits(0);
    assert_eq!(count(&cluster.aws.take_writes(), "DeleteAccessEntry"), 0);
    cluster.assert_converged();
}

#[test]
fn an_entry_from_elsewhere_that_admits_no_node_gets_a_warning() {
    let cluster = Cluster::applied(&file([patched(pool("web", 0, 1), json!({"iam": {"accessEntry": false}}))]));
    let principal = format!("arn:aws:iam::{ACCOUNT}:role/{ROLE}");
    let entry = json!({"clusterName": CLUSTER, "principalArn": principal, "type": "STANDARD"});
    cluster.aws.call("eks", "CreateAccessEntry", entry);
    cluster.configure(&file([pool("web", 0, 1)]));

    cluster.apply(&[]).exits(0).prints("is not ours and has type STANDARD, where nodes need EC2_LINUX");
    assert!(cluster.aws.take_writes().iter().all(|write| write.service != "eks"));
}
