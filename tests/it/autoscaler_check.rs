//! Whether the groups' tags, an autoscaler's flags and its role agree, for an autoscaler that Helm installed.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, Site};
use crate::support::workspace::Outcome;

const ROLE: &str = "arn:aws:iam::123456789012:role/teams/scaler";
const POLICY: &str = "arn:aws:iam::123456789012:policy/scale";
const OWN_TAG: &str = "k8s.io/cluster-autoscaler/prod";

fn config(iam: &Value) -> Value {
    let web = patched(pool("web", 1, 3), json!({"autoscaling": {"clusterAutoscaler": {"enabled": true}}}));
    patched(file([web]), json!({"addons": {"clusterAutoscaler": {"deploy": false, "iam": iam}}}))
}

fn document(actions: &[&str], tag: Option<&str>) -> String {
    let condition = tag.map(|tag| json!({"Null": {format!("aws:ResourceTag/{tag}"): "false"}}));
    let statement =
        patched(json!({"Effect": "Allow", "Action": actions, "Resource": "*"}), json!({"Condition": condition}));
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn scaling(tag: Option<&str>) -> String {
    document(&["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"], tag)
}

fn allow_reads(cluster: &Cluster, tag: Option<&str>) {
    let reads = document(&["autoscaling:Describe*", "ec2:Describe*"], tag);
    cluster.aws.call(
        "iam",
        "PutRolePolicy",
        json!({"RoleName": "scaler", "PolicyName": "read", "PolicyDocument": reads}),
    );
}

fn allow_scaling(cluster: &Cluster, tag: Option<&str>) {
    let version = json!({"PolicyArn": POLICY, "PolicyDocument": scaling(tag), "SetAsDefault": true});
    cluster.aws.call("iam", "CreatePolicyVersion", version);
}

/// With its reads in an inline policy, and its writes in a managed one.
fn make_role(cluster: &Cluster) {
    let trust =
        json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "pods.eks.amazonaws.com"}});
    let trust = json!({"Version": "2012-10-17", "Statement": [trust]}).to_string();
    let iam = |operation, params| cluster.aws.call("iam", operation, params);
    iam("CreateRole", json!({"RoleName": "scaler", "Path": "/teams/", "AssumeRolePolicyDocument": trust}));
    iam("CreatePolicy", json!({"PolicyName": "scale", "PolicyDocument": scaling(Some(OWN_TAG))}));
    iam("AttachRolePolicy", json!({"RoleName": "scaler", "PolicyArn": POLICY}));
    allow_reads(cluster, None);
}

fn release(plane: &ControlPlane, tag: &str, annotations: Value) {
    let labels = json!({"app.kubernetes.io/name": "aws-cluster-autoscaler", "app.kubernetes.io/instance": "ca"});
    let metadata = json!({"namespace": "scaling", "name": "ca", "labels": labels, "annotations": annotations});
    let discovery = format!("--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,{tag}");
    let container = json!({
        "name": "aws-cluster-autoscaler", "image": "none",
        "command": ["./cluster-autoscaler", "--cloud-provider=aws", discovery],
        "env": [{"name": "AWS_REGION", "value": "us-west-2"}],
    });
    let pod = json!({"metadata": {"labels": labels}, "spec": {"serviceAccountName": "ca", "containers": [container]}});
    plane.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "scaling"}}));
    plane.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    plane.apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
        "spec": {"selector": {"matchLabels": labels}, "template": pod},
    }));
}

/// The plan succeeds, with one warning for each of `expected`.
#[track_caller]
fn assert_warns(outcome: Outcome, expected: &[&str]) {
    let plan = outcome.exits(0).json();
    let warnings = plan["notices"].as_array().unwrap().iter().filter(|notice| notice["level"] == "warning");
    let said: Vec<&str> = warnings.map(|notice| notice["message"].as_str().unwrap()).collect();
    let agree = said.len() == expected.len() && said.iter().zip(expected).all(|(it, words)| it.contains(words));
    assert!(agree, "expected {expected:#?}, found {said:#?}");
}

const PLAN: [&str; 3] = ["plan", "-o", "json"];

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_helm_release_is_held_against_the_tags_and_whichever_role_it_runs_as() {
    let plane = ControlPlane::start();
    let site = Site { cluster: Cluster::new(&config(&json!({"credentials": "IRSA", "roleArn": ROLE}))), plane };
    let (cluster, plane) = (&site.cluster, &site.plane);
    cluster.aws.report_instances_to(&plane.kubelets(json!({})));
    make_role(cluster);
    assert_warns(site.run(&PLAN), &["none with the usual labels runs"]);

    // The group does not exist yet, and is judged as it will be.
    let annotated = || json!({"eks.amazonaws.com/role-arn": ROLE});
    release(plane, OWN_TAG, annotated());
    assert_warns(site.run(&PLAN), &[]);
    site.run(&APPLY).exits(0);
    site.forget_calls();
    assert_warns(site.run(&PLAN), &[]);
    let calls = cluster.aws.take_calls();
    assert!(calls.len() <= 4 + 21, "{:?}", Vec::from_iter(calls.iter().map(|call| &call.action)));

    release(plane, "k8s.io/cluster-autoscaler/production", annotated());
    let missed = "is meant to scale, but is not found";
    assert_warns(site.run(&PLAN), &[missed]);
    site.run(&["plan", "-o", "markdown"]).exits(0).prints(missed);
    site.run(&["drift"]).exits(0).prints("warning: pool web: group prod-web is meant to scale");

    release(plane, OWN_TAG, annotated());
    allow_scaling(cluster, Some("k8s.io/cluster-autoscaler/staging"));
    allow_reads(cluster, Some(OWN_TAG));
    let findings = ["denies every Describe call", "finds prod-web but may not scale it", "reaches beyond the cluster"];
    assert_warns(site.run(&PLAN), &findings);

    release(plane, OWN_TAG, json!({}));
    plane.wait_for("/apis/apps/v1/namespaces/scaling/deployments/ca", |it| it["status"]["readyReplicas"] == 1);
    let on_node = ["runs as role prod-us-west-2-web, but the file gives it scaler", "may not call", "may not scale it"];
    assert_warns(site.run(&PLAN), &on_node);

    let association = json!({"clusterName": "prod", "namespace": "scaling", "serviceAccount": "ca", "roleArn": ROLE});
    cluster.aws.call("eks", "CreatePodIdentityAssociation", association);
    assert_warns(site.run(&PLAN), &findings);
    site.assert_no_writes();
}

#[test]
fn a_first_plan_does_not_warn_of_what_it_is_about_to_make() {
    for iam in
        [json!({}), json!({"credentials": "IRSA"}), json!({"scopeTag": "Shared"}), json!({"credentials": "NodeRole"})]
    {
        let mut config = patched(config(&iam), json!({"addons": {"clusterAutoscaler": {"deploy": true}}}));
        if iam["credentials"] == "NodeRole" {
            config["worker"]["nodePools"][0]["clusterAutoscalerSupport"] = json!({"enabled": true});
        }
        let cluster = Cluster::new(&config);
        assert_warns(cluster.run(&PLAN), &[]);

        let boundary =
            json!({"PolicyName": "scale", "PolicyDocument": document(&["autoscaling:Describe*", "ec2:*"], None)});
        cluster.aws.call("iam", "CreatePolicy", boundary);
        if iam["credentials"] == "NodeRole" {
            config["worker"]["nodePools"][0]["iam"] = json!({"role": {"permissionsBoundary": POLICY}});
        } else {
            config["addons"]["clusterAutoscaler"]["iam"]["permissionsBoundary"] = POLICY.into();
        }
        cluster.workspace.write("cluster.yaml", config.to_string());
        assert_warns(cluster.run(&PLAN), &["may not scale it: no statement of the permissions boundary allows it"]);
    }
}

#[test]
fn without_kubernetes_the_role_is_still_held_against_the_tags_and_a_denied_read_fails_no_plan() {
    let cluster = Cluster::new(&config(&json!({"credentials": "IRSA", "roleArn": ROLE})));
    let unseen = "cannot tell whether cluster-autoscaler finds prod-web";
    assert_warns(cluster.run(&PLAN), &[unseen, "role scaler, which does not exist"]);
    make_role(&cluster);
    assert_warns(cluster.run(&PLAN), &[unseen]);
    allow_scaling(&cluster, None);
    assert_warns(cluster.run(&PLAN), &[unseen, "reaches beyond the cluster"]);

    for number in 0..3 {
        let name = format!("more-{number}");
        cluster.aws.call(
            "iam",
            "CreatePolicy",
            json!({"PolicyName": name, "PolicyDocument": document(&["s3:*"], None)}),
        );
        cluster.aws.call(
            "iam",
            "AttachRolePolicy",
            json!({"RoleName": "scaler", "PolicyArn": POLICY.replace("scale", &name)}),
        );
    }
    cluster.run(&["plan"]).exits(0).prints("more policies than a plan reads");
    let drift = cluster.run(&["drift"]).exits(2).prints("on any group");
    assert!(!drift.stdout.contains("more policies"), "{drift}");

    cluster.aws.deny("GetPolicyVersion");
    cluster.run(&["plan"]).exits(0).prints("may scale prod-web: iam:GetPolicyVersion failed");
}

#[test]
fn a_second_owner_is_judged_by_the_first_ones_role_and_not_by_what_it_would_have_made() {
    let deployed = |iam: Value| patched(config(&iam), json!({"addons": {"clusterAutoscaler": {"deploy": true}}}));
    let cluster = Cluster::applied(&deployed(json!({})));
    let boundary =
        json!({"PolicyName": "scale", "PolicyDocument": document(&["autoscaling:Describe*", "ec2:*"], None)});
    cluster.aws.call("iam", "CreatePolicy", boundary);
    let mut second = patched(deployed(json!({"permissionsBoundary": POLICY})), json!({"owner": "data"}));
    second["worker"]["nodePools"][0]["name"] = json!("batch");
    cluster.configure(&second);
    assert_warns(cluster.run(&PLAN), &["cannot tell whether cluster-autoscaler finds prod-batch"]);
}

#[test]
fn a_plan_of_one_pool_says_that_it_leaves_the_autoscaler_out() {
    let cluster = Cluster::new(&config(&json!({"credentials": "IRSA", "roleArn": ROLE})));
    let note = "cluster-autoscaler is left out";
    let whole = cluster.run(&PLAN).exits(0).prints("role scaler, which does not exist");
    assert!(!whole.stdout.contains(note), "{whole}");
    assert_warns(cluster.run(&["plan", "-o", "json", "--pool", "web"]).prints(note), &[]);
}
