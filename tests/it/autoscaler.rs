//! The cluster-autoscaler add-on, against moto and a real control plane.

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, tag};
use crate::support::configs::{GROUP, ROLE, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::{ACCOUNT, CLUSTER};
use crate::support::site::{APPLY, Site};
use crate::support::state::launch_data;
use crate::support::workspace::{Outcome, Running, Workspace};

const OWN_ROLE: &str = "prod-us-west-2-addon@autoscaler";
const OWN_TAG: &str = "k8s.io/cluster-autoscaler/prod";
const HOST_LABEL: &str = "cluster-autoscaler-supported";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/cluster-autoscaler";
const SERVICE_ACCOUNT: &str = "/api/v1/namespaces/kube-system/serviceaccounts/cluster-autoscaler";
const CLUSTER_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/cluster-autoscaler";
const POD_IDENTITY: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

/// For each of its pods, whether the webhook gave it this variable.
fn pods_with(plane: &ControlPlane, variable: &str) -> Vec<bool> {
    let pods = plane.list("/api/v1/namespaces/kube-system/pods");
    let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    staying.map(|pod| pod["spec"]["containers"].to_string().contains(variable)).collect()
}

fn web(min: u32) -> Value {
    patched(pool("web", min, 3), json!({"autoscaling": {"clusterAutoscaler": {"enabled": true}}}))
}

fn host(min: u32) -> Value {
    patched(web(min), json!({"clusterAutoscalerSupport": {"enabled": true}}))
}

fn with(settings: Value, pool: Value) -> Value {
    let settings = patched(json!({"enabled": true}), settings);
    patched(file([pool]), json!({"addons": {"clusterAutoscaler": settings}}))
}

fn off() -> Value {
    file([pool("web", 0, 3)])
}

fn policy(cluster: &Cluster, role: &str) -> Value {
    let name = json!({"RoleName": role, "PolicyName": "poolwright"});
    cluster.aws.call("iam", "GetRolePolicy", name)["PolicyDocument"].take()
}

/// The statement that allows `action`.
fn allowing(policy: &Value, action: &str) -> Value {
    let allows = |statement: &&Value| statement["Action"].as_array().unwrap().contains(&json!(action));
    policy["Statement"].as_array().unwrap().iter().find(allows).unwrap().clone()
}

fn trust(cluster: &Cluster) -> Value {
    let role = cluster.aws.call("iam", "GetRole", json!({"RoleName": OWN_ROLE}));
    role["Role"]["AssumeRolePolicyDocument"]["Statement"][0].clone()
}

fn associations(cluster: &Cluster) -> Vec<Value> {
    let listed = cluster.aws.call("eks", "ListPodIdentityAssociations", json!({"clusterName": CLUSTER}));
    listed["associations"].as_array().unwrap().clone()
}

/// Whether the role, the marker and the association exist.
fn identity(cluster: &Cluster) -> [bool; 3] {
    let exists = |call, key: &str| cluster.aws.try_call("iam", call, json!({key: OWN_ROLE})).is_ok();
    let associated = !associations(cluster).is_empty();
    [exists("GetRole", "RoleName"), exists("GetInstanceProfile", "InstanceProfileName"), associated]
}

fn allowed(plane: &ControlPlane, request: &str) -> bool {
    let [verb, group, resource, name] = request.split(':').collect::<Vec<_>>()[..] else { panic!("{request}") };
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let namespace = if name.is_empty() { "" } else { "kube-system" };
    let attributes = json!({
        "verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name,
        "namespace": namespace,
    });
    let spec =
        json!({"user": "system:serviceaccount:kube-system:cluster-autoscaler", "resourceAttributes": attributes});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    plane.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"] == true
}

fn assert_rbac(plane: &ControlPlane) {
    let needed = "watch::pods: list::namespaces: update::nodes: create::pods/eviction: patch::events: \
        watch:apps:daemonsets: list:batch:jobs: watch:policy:poddisruptionbudgets: \
        list:storage.k8s.io:volumeattachments: watch:resource.k8s.io:resourceslices: \
        update:coordination.k8s.io:leases:cluster-autoscaler update::configmaps:cluster-autoscaler-status \
        watch::configmaps:cluster-autoscaler-priority-expander";
    let beyond = "list::secrets: delete::nodes: delete::pods: update::configmaps:aws-auth list::configmaps: \
        update:coordination.k8s.io:leases:kube-scheduler";
    for (requests, expected) in [(needed, true), (beyond, false)] {
        for request in requests.split(' ') {
            assert_eq!(allowed(plane, request), expected, "{request}");
        }
    }
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn it_is_deployed_repaired_changed_and_removed_under_the_printed_permissions() {
    let plane = ControlPlane::start();
    let limited = json!({"resources": {"limits": {"cpu": "0.5"}}, "options": {"v": 2, "ignore-taint": ["a", "$(B)"]}});
    let cluster = Cluster::new(&with(limited, web(0)));
    cluster.aws.permit("deployer", &cluster.run(&["permissions", "apply-policy"]).exits(0).stdout);
    plane.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "deployer"}}));
    let rbac = cluster.run(&["permissions", "apply-rbac", "--service-account", "default/deployer"]);
    plane.apply_yaml(&rbac.exits(0).stdout);
    let user = plane.service_account("default", "deployer");
    let run = |arguments: &[&str]| {
        let mut command = cluster.command(arguments);
        Running::start(command.env("AWS_ACCESS_KEY_ID", "deployer").env("KUBECONFIG", &user.kubeconfig)).finish()
    };
    let container = || plane.get(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0].take();

    run(&["plan"]).exits(0).prints("Deployment kube-system/cluster-autoscaler").prints("eks-pod-identity-agent");
    run(&["rehearse"]).exits(0);
    assert!(plane.take_writes().is_empty());
    plane.withhold_credentials(2);
    run(&APPLY).exits(0);
    assert_eq!(pods_with(&plane, POD_IDENTITY), [true]);
    let first = container();
    assert!(first["image"].as_str().unwrap().contains("/cluster-autoscaler:v1.34."), "{first}");
    let discovery = format!("--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,{OWN_TAG}");
    for flag in [&discovery, "--v=2", "--ignore-taint=a", "--ignore-taint=$$(B)"] {
        assert!(first["args"].as_array().unwrap().contains(&json!(flag)), "{flag} in {first}");
    }
    plane.wait_for("/api/v1/namespaces/kube-system/pods", |pods| pods["items"] != json!([]));
    assert_rbac(&plane);
    cluster.aws.take_calls();
    plane.take_requests();
    run(&APPLY).exits(0).prints("nothing to change");
    cluster.assert_no_writes();
    assert!(plane.take_writes().is_empty());

    let edited = patched(first.clone(), json!({"image": "other", "args": ["--cloud-provider=aws"]}));
    plane.patch(DEPLOYMENT, json!({"spec": {"replicas": 0, "template": {"spec": {"containers": [edited]}}}}));
    plane.delete(CLUSTER_ROLE);
    let found = run(&["drift", "-o", "json"]).exits(2).changes();
    assert_eq!(Vec::from_iter(found.iter().map(|it| &it["origin"])), ["edited", "edited"], "{found:#?}");
    run(&APPLY).exits(0).prints("container.image");
    assert_eq!((container(), &plane.get(DEPLOYMENT)["spec"]["replicas"]), (first, &json!(1)));

    cluster.configure(&with(json!({"image": "example.com/ca:1", "iam": {"credentials": "IRSA"}}), web(0)));
    run(&APPLY).exits(0).prints("container.resources.limits.cpu");
    assert_eq!(
        (&container()["image"], &container()["resources"]["limits"]),
        (&json!("example.com/ca:1"), &Value::Null)
    );
    let annotation = &plane.get(SERVICE_ACCOUNT)["metadata"]["annotations"]["eks.amazonaws.com/role-arn"];
    assert_eq!(*annotation, format!("arn:aws:iam::{ACCOUNT}:role/{OWN_ROLE}"));
    run(&["plan", "--exit-code"]).exits(0);

    // Turned off where Kubernetes is out of reach, it is still found by a later run.
    cluster.configure(&off());
    plane.patch(SERVICE_ACCOUNT, json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}));
    cluster.apply(&[]).exits(0).prints("neither checked nor changed");
    assert_eq!(identity(&cluster), [false, true, false]);
    assert_eq!(tag(&cluster.group(GROUP), OWN_TAG), None);
    run(&APPLY).exits(0);
    assert_eq!([DEPLOYMENT, CLUSTER_ROLE, SERVICE_ACCOUNT].map(|path| plane.get(path).is_null()), [true, true, false]);
    assert_eq!(identity(&cluster), [false; 3]);
    plane.take_requests();
    run(&["plan", "--exit-code"]).exits(0);
    assert!(plane.take_requests().iter().all(|request| request.name != "cluster-autoscaler"));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn somebody_elses_deployment_is_an_error_until_deploy_is_false() {
    let plane = ControlPlane::start();
    let labels = json!({"app.kubernetes.io/name": "aws-cluster-autoscaler"});
    let theirs = |name: &str| {
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "b"}]}});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name, "namespace": "kube-system", "labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        })
    };
    let site = Site { cluster: Cluster::new(&with(json!({}), web(0))), plane };
    for name in ["from-helm", "cluster-autoscaler"] {
        site.plane.apply(theirs(name));
        site.run(&APPLY).exits(1).says(&format!("kube-system/{name} exists and is not ours")).says("deploy: false");
    }
    site.run(&["status"]).exits(0);
    site.assert_no_writes();

    site.cluster.configure(&with(json!({"deploy": false}), web(0)));
    site.run(&APPLY).exits(0).prints("--set-string 'autoDiscovery.clusterName=prod'");
    assert_eq!(identity(&site.cluster), [true; 3]);
    assert!(site.plane.take_writes().iter().all(|write| write.resource == "leases"));

    // One that is installed later, beside ours, is no less an error.
    for name in ["from-helm", "cluster-autoscaler"] {
        site.plane.delete(&DEPLOYMENT.replace("cluster-autoscaler", name));
    }
    site.cluster.configure(&with(json!({}), web(0)));
    site.run(&APPLY).exits(0);
    site.plane.apply(theirs("from-helm"));
    site.run(&["plan"]).exits(1).says("kube-system/from-helm exists and is not ours");
}

#[test]
fn only_the_writes_are_conditioned_and_an_edit_to_the_condition_is_repaired() {
    let cluster = Cluster::applied(&with(json!({}), web(0)));
    cluster.run(&["plan", "--exit-code"]).exits(0).prints("neither checked nor changed");
    assert!(cluster.aws.take_calls().len() <= 4 + 20);
    let applied = policy(&cluster, OWN_ROLE);
    let writes = allowing(&applied, "autoscaling:TerminateInstanceInAutoScalingGroup");
    assert_eq!(writes, allowing(&applied, "autoscaling:SetDesiredCapacity"));
    assert_eq!(writes["Condition"], json!({"Null": {format!("aws:ResourceTag/{OWN_TAG}"): "false"}}));
    assert!(writes["Resource"][0].as_str().unwrap().contains(":us-west-2:"));
    assert_eq!(allowing(&applied, "autoscaling:DescribeAutoScalingGroups")["Condition"], Value::Null);
    let from = &trust(&cluster)["Condition"]["StringEquals"]["aws:RequestTag/eks-cluster-arn"];
    assert_eq!(*from, format!("arn:aws:eks:us-west-2:{ACCOUNT}:cluster/prod"));

    let document = applied.to_string().replace("\"false\"", "\"true\"");
    let edit = json!({"RoleName": OWN_ROLE, "PolicyName": "poolwright", "PolicyDocument": document});
    cluster.aws.call("iam", "PutRolePolicy", edit);
    assert_eq!(cluster.run(&["drift", "-o", "json"]).exits(2).changes()[0]["origin"], "edited");
    cluster.run(&["plan", "--pool", "web", "--exit-code"]).exits(0);
    cluster.apply(&[]).exits(0);
    assert_eq!(policy(&cluster, OWN_ROLE), applied);
}

#[test]
fn each_way_to_get_credentials_gives_way_to_the_next() {
    let cluster = Cluster::applied(&with(json!({}), web(0)));
    let change_to = |config: Value| {
        cluster.configure(&config);
        cluster.apply(&["--allow-delete"]).exits(0);
        cluster.assert_converged();
    };

    change_to(with(json!({"iam": {"credentials": "IRSA", "scopeTag": "example.com/scaled"}}), web(0)));
    assert_eq!(identity(&cluster), [true, true, false]);
    let subject = &trust(&cluster)["Condition"]["StringEquals"]["oidc.eks.us-west-2.example.com/id/EXAMPLE:sub"];
    assert_eq!(subject, "system:serviceaccount:kube-system:cluster-autoscaler");
    let writes = allowing(&policy(&cluster, OWN_ROLE), "autoscaling:SetDesiredCapacity");
    assert_eq!(writes["Condition"], json!({"Null": {"aws:ResourceTag/example.com/scaled": "false"}}));
    assert_eq!(tag(&cluster.group(GROUP), "example.com/scaled"), Some("true"));

    let handed = format!("arn:aws:iam::{ACCOUNT}:role/shared");
    let document = json!({"Version": "2012-10-17", "Statement": [trust(&cluster)]}).to_string();
    cluster.aws.call("iam", "CreateRole", json!({"RoleName": "shared", "AssumeRolePolicyDocument": document}));
    change_to(with(json!({"iam": {"roleArn": handed}}), web(0)));
    assert_eq!(identity(&cluster), [false, true, true]);
    assert_eq!(associations(&cluster).len(), 1);
    assert!(cluster.aws.take_writes().iter().all(|write| write.params["RoleName"] != "shared"));

    change_to(with(json!({}), host(1)));
    assert_eq!(identity(&cluster), [false, true, false]);
    assert!(allowing(&policy(&cluster, ROLE), "autoscaling:SetDesiredCapacity")["Condition"].is_object());
    let group = cluster.group(GROUP);
    assert_eq!(launch_data(&cluster.aws, &group)["MetadataOptions"]["HttpPutResponseHopLimit"], 2);
    assert_eq!(tag(&group, "k8s.io/cluster-autoscaler/node-template/label/cluster-autoscaler-supported"), Some("true"));
}

/// The kind and the action of each of the add-on's changes that wait.
fn waiting(outcome: Outcome) -> Vec<String> {
    let changes = outcome.exits(0).changes();
    let waiting = changes.iter().filter(|it| it["pool"] == "@autoscaler" && it["pending"]["reason"] == "deferred");
    waiting.map(|it| ["kind", "action", "origin"].map(|key| it[key].as_str().unwrap()).join(" ")).collect()
}

const PLAN: [&str; 3] = ["plan", "-o", "json"];
const HANDOVER: [&str; 3] =
    ["podIdentityAssociation delete unapplied", "kubernetesObject update unapplied", "role delete unapplied"];

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn it_stays_as_it_is_until_a_newly_marked_pool_has_a_ready_node_for_it() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &with(json!({}), web(1)), json!({}), 1);
    let template = || site.plane.get(DEPLOYMENT)["spec"]["template"].take();
    let before = template();
    site.cluster.configure(&with(json!({}), host(1)));
    assert_eq!(waiting(site.run(&PLAN)), HANDOVER);
    site.cluster.apply(&[]).exits(0).prints("waits for a run that reaches Kubernetes");
    site.run(&APPLY).exits(0).prints("waits for a Ready node of web");
    assert_eq!((identity(&site.cluster), template()), ([true; 3], before));

    let nodes = site.plane.wait_for("/api/v1/nodes", |nodes| nodes["items"].as_array().unwrap().len() == 1);
    let node = format!("/api/v1/nodes/{}", nodes["items"][0]["metadata"]["name"].as_str().unwrap());
    let label = |value: Value| site.plane.patch(&node, json!({"metadata": {"labels": {HOST_LABEL: value}}}));
    label(Value::Null);
    assert_eq!(waiting(site.run(&PLAN)), HANDOVER);
    label(json!("true"));
    site.run(&APPLY).exits(0);
    assert_eq!(identity(&site.cluster), [false, true, false]);
    assert_eq!(template()["spec"]["nodeSelector"][HOST_LABEL], "true");
    site.run(&["plan", "--exit-code"]).exits(0);

    // The new nodes of the way back have a hop limit of 1, so the pod has to move before they come.
    site.cluster.configure(&with(json!({"iam": {"credentials": "PodIdentity"}}), host(1)));
    assert_eq!(waiting(site.run(&PLAN)), [""; 0]);
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_labelled_node_whose_pods_cannot_reach_its_role_is_no_place_for_it() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &with(json!({"iam": {"credentials": "PodIdentity"}}), host(1)), json!({}), 1);
    site.cluster.configure(&with(json!({}), host(1)));
    assert_eq!(waiting(site.run(&PLAN)), HANDOVER);
}

#[test]
fn a_helm_release_keeps_its_role_until_the_marked_pool_has_a_new_instance() {
    let cluster = Cluster::applied(&with(json!({"deploy": false}), web(1)));
    cluster.configure(&with(json!({"deploy": false}), host(1)));
    cluster.apply(&[]).exits(0).prints("waits for a Ready node of web");
    assert_eq!(identity(&cluster), [true; 3]);
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 2}));
    cluster.apply(&[]).exits(0);
    assert_eq!(identity(&cluster), [false, true, false]);
}

#[test]
fn a_second_owner_leaves_it_to_the_first() {
    let first = with(json!({}), web(0));
    let cluster = Cluster::applied(&first);
    let second = with(json!({"iam": {"credentials": "IRSA"}}), patched(web(0), json!({"name": "batch"})));
    for config in [second, file([pool("batch", 0, 3)])] {
        cluster.configure(&patched(config.clone(), json!({"owner": "data"})));
        let outcome = cluster.apply(&["--allow-delete"]).exits(0);
        let enabled = config["addons"]["clusterAutoscaler"]["enabled"] == true;
        assert_eq!(outcome.stdout.contains("left to the file of owner default"), enabled, "{outcome}");
    }
    cluster.configure(&first);
    cluster.assert_converged();
}

#[test]
fn an_association_made_by_somebody_else_is_used_or_refused_but_never_changed() {
    let cluster = Cluster::applied(&off());
    let role = format!("arn:aws:iam::{ACCOUNT}:role/{ROLE}");
    let theirs = json!({
        "clusterName": CLUSTER, "namespace": "kube-system", "serviceAccount": "cluster-autoscaler", "roleArn": role,
    });
    cluster.aws.call("eks", "CreatePodIdentityAssociation", theirs);
    cluster.configure(&with(json!({}), web(0)));
    cluster.apply(&[]).exits(1).says("iam.roleArn");
    cluster.assert_no_writes();
    for config in [with(json!({"iam": {"roleArn": role}}), web(0)), off()] {
        cluster.configure(&config);
        cluster.apply(&[]).exits(0);
    }
    assert_eq!(identity(&cluster), [false, false, true]);
}

#[test]
fn an_offline_plan_shows_its_changes() {
    let workspace = Workspace::new();
    let plan = |before: Value, after: Value| {
        workspace.write("before.yaml", before.to_string());
        workspace.write("cluster.yaml", after.to_string());
        workspace.run(&["plan", "--against", "before.yaml"]).exits(0)
    };
    let tainted = patched(host(1), json!({"taints": [{"key": "system", "effect": "NoSchedule"}]}));
    plan(off(), with(json!({}), web(0))).prints("pod identity association").prints("untainted Linux node");
    plan(off(), with(json!({"deploy": false}), tainted.clone())).prints(
        "--set-string 'tolerations[0].effect=NoSchedule' --set-string 'tolerations[0].key=system' \
         --set-string 'tolerations[0].operator=Exists'",
    );
    plan(off(), with(json!({}), tainted)).prints("nodeSelector.cluster-autoscaler-supported").prints("pod.tolerations");
    plan(with(json!({}), web(1)), with(json!({}), web(1))).prints("nothing to change");
    let image = json!({"clusterAutoscalerImage": {"repo": "example.com/ca", "tag": "v9"}});
    plan(with(json!({}), web(1)), patched(with(json!({}), web(1)), image)).prints("example.com/ca:v9");
    plan(with(json!({}), web(1)), with(json!({"deploy": false}), web(1))).prints("no longer deployed");
    workspace.run(&["rehearse", "--against", "before.yaml"]).exits(0);
}

#[test]
fn settings_under_which_it_could_not_work_are_refused() {
    let example = include_str!("../../examples/self-managed.yaml");
    let workspace = Workspace::new();
    let refused = |config: String, words: &str| {
        workspace.write("cluster.yaml", config);
        workspace.run(&["validate"]).exits(1).says(words);
    };
    refused(format!("{example}addons: {{clusterAutoscaler: {{enabled: true}}}}"), "clusterAutoscalerSupport.enabled");
    let no_hop = patched(host(1), json!({"metadataOptions": {"httpPutResponseHopLimit": 1}}));
    let over = json!({"requests": {"memory": "1Gi"}, "limits": {"memory": "1000Mi"}});
    let cases = [
        (json!({"iam": {"credentials": "NodeRole"}}), web(1), "nowhere to run"),
        (json!({}), host(0), "can scale to zero"),
        (json!({}), no_hop, "cannot reach the node's credentials"),
        (json!({}), patched(host(1), json!({"image": {"family": "Windows2022"}})), "does not run on Windows"),
        (json!({"options": {"--v": 2}}), web(1), "without the leading dashes"),
        (json!({"options": {"nodes": "0:9:other"}}), web(1), "depend on --nodes"),
        (json!({"resources": over}), web(1), "over the limit"),
        (json!({"resources": {"limits": {"memory": "1GB"}}}), web(1), "not a quantity"),
        (json!({"iam": {"scopeTag": "Name"}}), web(1), "has another meaning"),
        (json!({"iam": {"scopeTag": "k8s.io/cluster-autoscaler/staging"}}), web(1), "has another meaning"),
    ];
    for (settings, pool, words) in cases {
        refused(with(settings, pool).to_string(), words);
    }
}

#[test]
fn a_role_arn_that_is_mistyped_or_our_own_leaves_the_working_identity_alone() {
    let cluster = Cluster::applied(&with(json!({}), web(0)));
    for (role, words) in [("mistyped", "there is no role"), (OWN_ROLE, "would delete it")] {
        let config = with(json!({"iam": {"roleArn": format!("arn:aws:iam::{ACCOUNT}:role/{role}")}}), web(0));
        cluster.configure(&config);
        cluster.aws.take_calls();
        cluster.apply(&[]).exits(1).says(words);
        cluster.assert_no_writes();
    }
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_pod_without_credentials_that_a_killed_run_left_is_made_again_by_the_next() {
    let site = Site { cluster: Cluster::new(&with(json!({}), web(0))), plane: ControlPlane::start() };
    let plane = &site.plane;
    plane.withhold_credentials(u32::MAX);
    let waiting = site.spawn(&APPLY).until_it_says("waiting for a pod of cluster-autoscaler with Pod Identity");
    assert!(waiting.kill_when(|| true).is_none());
    plane.wait_for("/api/v1/namespaces/kube-system/pods", |_| pods_with(plane, POD_IDENTITY) == [false]);
    site.run(&["plan", "--exit-code"]).exits(2).prints("its pod is made again");
    site.run(&["rehearse"]).exits(0);

    // As if the killed run's Lease had run out.
    for lease in plane.list("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases") {
        let name = lease["metadata"]["name"].as_str().unwrap();
        if name.starts_with("poolwright") {
            plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}"));
        }
    }
    plane.withhold_credentials(1);
    site.run(&APPLY).exits(0);
    assert_eq!(pods_with(plane, POD_IDENTITY), [true]);
    site.run(&["plan", "--exit-code"]).exits(0);

    // The webhook can miss a service account's annotation too.
    site.cluster.configure(&with(json!({"iam": {"credentials": "IRSA"}}), web(0)));
    plane.withhold_credentials(1);
    site.run(&APPLY).exits(0);
    assert!(pods_with(plane, "AWS_ROLE_ARN").contains(&true));
    site.run(&["plan", "--exit-code"]).exits(0);

    // Somebody else's pod is only reported.
    plane.withhold_credentials(u32::MAX);
    plane.patch(DEPLOYMENT, json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}));
    site.cluster.configure(&with(json!({"deploy": false}), web(0)));
    site.run(&["plan"]).exits(0).prints("rollout restart deployment cluster-autoscaler");
}

fn starting() -> Value {
    let taints = json!([
        {"key": "ebs.csi.aws.com/agent-not-ready", "effect": "NoExecute"},
        {"key": "warming", "effect": "NoSchedule", "startup": true},
    ]);
    patched(web(1), json!({"taints": taints}))
}

#[test]
fn it_gets_the_flags_that_its_release_has_unless_the_file_gives_its_own() {
    let workspace = Workspace::new();
    workspace.write("before.yaml", off().to_string());
    let cache = "--node-info-cache-expire-time=30s";
    let (ebs, own) = ("--startup-taint=ebs.csi.aws.com/agent-not-ready", "--startup-taint=warming");
    let helm = "--set-string 'extraArgs.node-info-cache-expire-time=30s' \
        --set-string 'extraArgs.startup-taint_pool1=ebs.csi.aws.com/agent-not-ready' \
        --set-string 'extraArgs.startup-taint_pool2=warming' --set-string 'podAnnotations.poolwright/identity=PodIdentity ";
    let table: [(Value, &[&str], &[&str]); 7] = [
        (json!({}), &[cache, ebs, own], &["node-template/taint", "untainted Linux node"]),
        (json!({"image": "example.com/ca:v1.28.7"}), &[cache, "--ignore-taint=warming"], &[own]),
        (json!({"image": "example.com/ca:v1.23.1"}), &["--ignore-taint=warming"], &[cache]),
        (json!({"options": {"node_info_cache_expire_time": "5m"}}), &["--node_info_cache_expire_time=5m"], &[cache]),
        (json!({"options": {"startup-taint": "other"}}), &["--startup-taint=other"], &[own]),
        (json!({"options": {"status-taint": "warming"}}), &[ebs, "--status-taint=warming"], &[own]),
        (json!({"deploy": false}), &[helm], &[]),
    ];
    for (settings, present, absent) in table {
        workspace.write("cluster.yaml", with(settings, starting()).to_string());
        let plan = workspace.run(&["plan", "--against", "before.yaml"]).exits(0);
        assert!(present.iter().all(|words| plan.stdout.contains(words)), "{present:?} in {plan}");
        assert!(!absent.iter().any(|words| plan.stdout.contains(words)), "{absent:?} in {plan}");
    }
}

#[test]
fn declaring_a_startup_taint_only_takes_its_tag_off_the_group() {
    let mut before = starting();
    before["taints"][1]["startup"] = json!(false);
    let cluster = Cluster::applied(&with(json!({}), before.clone()));
    let key = "k8s.io/cluster-autoscaler/node-template/taint/warming";
    assert_eq!(tag(&cluster.group(GROUP), key), Some(":NoSchedule"));
    cluster.configure(&with(json!({}), starting()));
    let changes = cluster.run(&PLAN).exits(0).changes();
    assert!(changes.len() == 1 && changes[0]["nodes"].is_null(), "{changes:#?}");
    cluster.apply(&[]).exits(0);
    assert_eq!(tag(&cluster.group(GROUP), key), None);

    // cluster-autoscaler would take the other pool's nodes for broken ones.
    let mut both = with(json!({}), starting());
    both["worker"]["nodePools"].as_array_mut().unwrap().push(patched(before, json!({"name": "batch"})));
    cluster.configure(&both);
    cluster.run(&["validate"]).exits(1).says("`warming` is a startup taint in pool web");
}
