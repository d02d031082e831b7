//! The printed permissions are enough for every command, and reach no further than they say.

mod adopted;
mod ipv6;
pub mod node_groups;
mod partitions;
mod size;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use serde_json::{Value, json};

use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{BOUNDARY, GROUP, ROLE, file, full_pool, mixed_pool, patched, pool};
use crate::support::kubernetes::{ControlPlane, User};
use crate::support::moto::ACCOUNT;
use crate::support::workspace::{Outcome, Running, Workspace};

const WORKLOAD: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: none}]}
";

fn offline(config: &Value, arguments: &[&str]) -> Outcome {
    let workspace = Workspace::new();
    workspace.write("cluster.yaml", config.to_string());
    workspace.run(&[&["permissions"], arguments].concat())
}

/// Gives the access key of the document's own name exactly what is printed for the present file.
fn grant(cluster: &Cluster, document: &str) {
    cluster.aws.permit(document, &cluster.run(&["permissions", document]).exits(0).stdout);
}

fn run_as(cluster: &Cluster, key: &str, arguments: &[&str]) -> Outcome {
    Running::start(cluster.command(arguments).env("AWS_ACCESS_KEY_ID", key)).finish()
}

fn bind(cluster: &Cluster, plane: &ControlPlane, document: &str) -> User {
    plane.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": document}}));
    let account = format!("default/{document}");
    plane.apply_yaml(&cluster.run(&["permissions", document, "--service-account", &account]).exits(0).stdout);
    plane.service_account("default", document)
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(one) => vec![one.clone()],
        Value::Array(many) => many.iter().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn actions(policy: &Value) -> BTreeSet<String> {
    policy["Statement"].as_array().unwrap().iter().flat_map(|statement| strings(&statement["Action"])).collect()
}

/// A file that asks for everything that a policy is tailored to.
fn widest() -> Value {
    let alarm = json!({"name": "errors", "when": ["BeforeDrain"], "cloudWatchAlarm": "errors"});
    let web = patched(full_pool(0), json!({"rollout": {"onDrainTimeout": "Force", "checks": [alarm]}}));
    let mixed = json!({"instanceRequirements": {"vCpuCount": {"min": 2}, "memoryMiB": {"min": 4096}}});
    let heir = json!({"replaces": {"nodeGroup": "old"}, "autoScalingGroup": {"mixedInstances": mixed}});
    file([web, patched(pool("unbounded", 0, 1), heir)])
}

/// What `pattern` captures in an adapter's code, without its tests.
fn named_in(folder: &Path, pattern: &Regex) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.file_stem().unwrap() == "tests" {
            continue;
        }
        if path.is_dir() {
            found.extend(named_in(&path, pattern));
        } else {
            let text = fs::read_to_string(path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.extend(pattern.captures_iter(code).map(|it| it[1].to_owned()));
        }
    }
    found
}

pub fn adapter(name: &str, pattern: &str) -> BTreeSet<String> {
    named_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name), &Regex::new(pattern).unwrap())
}

#[test]
fn the_apply_policy_has_the_actions_that_the_adapter_names_and_no_others() {
    let mut needed = adapter("aws", r#""([a-z0-9-]+:[A-Z][A-Za-z]+)""#);
    // These come before the identity that the policy is for, or need no permission.
    needed.retain(|action| !action.starts_with("sts:"));
    let checked_on_the_way = [
        "ec2:RunInstances",
        "eks:TagResource",
        "iam:CreateServiceLinkedRole",
        "iam:PassRole",
        "iam:TagInstanceProfile",
    ];
    needed.extend(checked_on_the_way.map(str::to_owned));

    let granted = actions(&offline(&widest(), &["apply-policy"]).exits(0).json());
    assert_eq!((&needed - &granted, &granted - &needed), Default::default(), "(lacking, spare) in src/permissions");

    let is_read = |action: &String| [":Describe", ":Get", ":List"].iter().any(|verb| action.contains(verb));
    needed.retain(is_read);
    // Only a check needs it, and a plan asks none.
    assert!(needed.remove("cloudwatch:DescribeAlarms"));
    assert!(!offline(&file([pool("web", 0, 1)]), &["apply-policy"]).exits(0).stdout.contains("cloudwatch"));
    assert_eq!(actions(&offline(&widest(), &["plan-policy"]).exits(0).json()), needed);
}

#[test]
fn the_rbac_has_the_requests_that_the_adapter_names_and_no_others() {
    let mut needed = adapter("k8s", r#""((?:get|list|watch|create|update|patch|delete) [a-z/]+)""#);
    // Other reads go through generic functions, which name no request, so the API groups in use stand for them.
    let groups = Vec::from_iter(adapter("k8s", r"k8s_openapi::api::(\w+)::"));
    assert_eq!(groups, ["apps", "batch", "coordination", "core", "policy", "storage"], "a new kind needs a rule");
    let fetched = "deployments replicasets statefulsets jobs persistentvolumeclaims persistentvolumes nodes pods";
    let listed = "poddisruptionbudgets daemonsets services csinodes volumeattachments";
    needed.extend(fetched.split(' ').flat_map(|it| [format!("get {it}"), format!("list {it}")]));
    needed.extend(listed.split(' ').map(|it| format!("list {it}")));
    needed.insert("watch nodes".to_owned());

    let granted = |config: &Value, document| -> BTreeSet<String> {
        let list = offline(config, &[document, "-o", "json"]).exits(0).json();
        let rules = list["items"].as_array().unwrap().iter().filter_map(|item| item["rules"].as_array()).flatten();
        let requests = |rule: &Value| {
            let resource = strings(&rule["resources"]).concat();
            strings(&rule["verbs"]).into_iter().map(move |verb| format!("{verb} {resource}"))
        };
        // The requests for the add-on's objects are named by their kind, and its own test runs under these rules.
        let for_addon = |rule: &Value| {
            ["cluster-autoscaler", "eks-pod-identity-agent"].iter().any(|name| rule["resourceNames"][0] == *name)
        };
        rules.filter(|rule| !for_addon(rule)).flat_map(requests).collect()
    };
    let undeployed = patched(widest(), json!({"addons": {"clusterAutoscaler": {"deploy": false}}}));
    assert_eq!(granted(&undeployed, "apply-rbac"), needed);
    assert!(!granted(&file([pool("web", 0, 1)]), "apply-rbac").contains("delete pods"));
    let reads = ["get", "list", "watch"];
    assert!(granted(&widest(), "plan-rbac").iter().all(|it| reads.iter().any(|verb| it.starts_with(verb))));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_pool_is_created_rolled_shrunk_and_deleted_under_exactly_what_is_printed() {
    let plane = ControlPlane::start();
    let web = |size, kind: &str| patched(pool("web", size, size), json!({"instanceType": kind}));
    let spare = pool("spare", 1, 1);
    let cluster = Cluster::new(&file([web(2, "m6i.large"), spare.clone()]));
    grant(&cluster, "plan-policy");
    grant(&cluster, "apply-policy");
    let (reader, writer) = (bind(&cluster, &plane, "plan-rbac"), bind(&cluster, &plane, "apply-rbac"));
    cluster.aws.report_instances_to(&plane.kubelets(json!({})));
    let run = |key, user: &User, arguments: &[&str]| {
        run_as(&cluster, key, &[arguments, &["--kubeconfig", user.kubeconfig.to_str().unwrap()]].concat())
    };
    let apply = || run("apply-policy", &writer, &["apply", "--yes", "--allow-delete"]).exits(0);
    let read = |command| run("plan-policy", &reader, &[command]);

    apply();
    // Or both pods could land on the spare node, and nothing be evicted.
    plane.wait_for("/api/v1/nodes", |nodes| {
        nodes["items"].as_array().unwrap().iter().filter(|node| node["spec"]["taints"].is_null()).count() == 3
    });
    plane.apply_yaml(WORKLOAD);
    plane.wait_for("/apis/apps/v1/namespaces/default/deployments/web", |it| it["status"]["readyReplicas"] == 2);
    let first = cluster.instances(GROUP);

    cluster.configure(&file([web(2, "m5.large"), spare.clone()]));
    read("plan").exits(0).prints("2 nodes replaced");
    read("drift").exits(2);
    read("status").exits(0).prints("web");
    read("rehearse").exits(0);
    apply();
    assert!(cluster.instances(GROUP).iter().all(|instance| !first.contains(instance)));

    cluster.configure(&file([web(1, "m5.large"), spare.clone()]));
    apply();
    assert_eq!(cluster.instances(GROUP).len(), 1);

    cluster.configure(&file([spare]));
    apply();
    assert_eq!(cluster.group(GROUP), Value::Null);
    read("drift").exits(0);

    assert_nothing_denied(&cluster);
    let requests = plane.take_requests();
    let forbidden: Vec<_> = requests.iter().filter(|request| request.code == 403).collect();
    assert!(forbidden.is_empty(), "{forbidden:#?}");
    assert!(requests.iter().any(|request| request.resource == "pods/eviction"));
    assert_eq!(plane.lost_undrained(), Vec::<String>::new());

    cluster.configure(&file([pool("spare", 0, 1)]));
    run("apply-policy", &reader, &["apply", "--yes"]).exits(1).says("leases");
}

#[track_caller]
fn assert_nothing_denied(cluster: &Cluster) {
    let is_denial = |code: &String| code.contains("Denied") || code.contains("Unauthorized");
    let denied: Vec<_> = cluster.aws.take_calls().into_iter().filter(|it| it.error.iter().any(is_denial)).collect();
    assert!(denied.is_empty(), "{denied:#?}");
}

#[test]
fn every_kind_of_setting_is_applied_and_taken_away_under_the_policy_of_its_day() {
    let profile = format!("arn:aws:iam::{ACCOUNT}:instance-profile/shared");
    let handed =
        patched(pool("guest", 0, 1), json!({"iam": {"instanceProfile": {"arn": profile}, "accessEntry": true}}));
    let own_names = json!({"autoScalingGroup": {"name": "legacy"}, "iam": {"role": {"path": "/nodes/"}}});
    let reservations = format!("arn:aws:resource-groups:us-west-2:{ACCOUNT}:group/reserved");
    let target = json!({"capacityReservationTarget": {"capacityReservationResourceGroupArn": reservations}});
    let named = patched(patched(pool("named", 0, 1), own_names), json!({"capacityReservation": target}));
    let cluster = Cluster::new(&file([full_pool(0)]));
    grant(&cluster, "plan-policy");
    for pools in [vec![full_pool(0)], vec![mixed_pool(), handed, named], vec![pool("last", 0, 1)]] {
        cluster.configure(&file(pools));
        grant(&cluster, "apply-policy");
        run_as(&cluster, "plan-policy", &["plan", "--exit-code"]).exits(2);
        run_as(&cluster, "apply-policy", &[&APPLY[..], &["--allow-delete"]].concat()).exits(0);
        run_as(&cluster, "plan-policy", &["drift"]).exits(0);
    }
    assert_nothing_denied(&cluster);
}

#[test]
fn an_apply_fails_by_name_when_an_action_is_taken_out() {
    for action in ["ec2:CreateLaunchTemplate", "eks:CreateAccessEntry", "ec2:RunInstances"] {
        let cluster = Cluster::new(&file([pool("web", 0, 1)]));
        let printed = cluster.run(&["permissions", "apply-policy"]).exits(0).stdout;
        cluster.aws.permit("lacking", &printed.replace(&format!("\"{action}\""), "\"s3:GetObject\""));
        let outcome = run_as(&cluster, "lacking", &APPLY).exits(1);
        assert!(outcome.to_string().contains(&format!("not authorized to perform: {action}")), "{outcome}");
        assert_eq!(cluster.group(GROUP), Value::Null);
    }
}

#[test]
fn a_policy_stops_an_apply_that_goes_beyond_the_file_it_was_printed_for() {
    let bounded = patched(pool("web", 0, 1), json!({"iam": {"role": {"permissionsBoundary": BOUNDARY}}}));
    let with = |patch| file([patched(bounded.clone(), patch)]);
    let cluster = Cluster::applied(&with(json!({})));
    grant(&cluster, "plan-policy");
    grant(&cluster, "apply-policy");
    let refused = |key, config: &Value, what: &str| {
        cluster.configure(config);
        let outcome = run_as(&cluster, key, &APPLY).exits(1);
        assert!(outcome.to_string().contains(&format!("not authorized to perform: {what}")), "{outcome}");
        let is_record = |action: &str| matches!(action, "CreateTags" | "TagRole");
        assert!(cluster.aws.take_writes().iter().all(|write| write.error.is_some() || is_record(&write.action)));
    };
    let grown = with(json!({"autoScalingGroup": {"maxSize": 2}}));
    let statement = json!({"actions": ["s3:GetObject"], "resources": ["*"]});
    let policy = json!({"arn": "arn:aws:iam::aws:policy/ReadOnlyAccess"});

    refused("plan-policy", &grown, "autoscaling:");
    refused("apply-policy", &with(json!({"iam": {"role": {"managedPolicies": [policy]}}})), "iam:AttachRolePolicy");
    refused("apply-policy", &with(json!({"iam": {"policy": {"statements": [statement]}}})), "iam:PutRolePolicy");
    refused("apply-policy", &file([pool("web", 0, 1)]), "iam:DeleteRolePermissionsBoundary");

    cluster.configure(&patched(grown.clone(), json!({"owner": "another"})));
    grant(&cluster, "apply-policy");
    refused("apply-policy", &grown, "autoscaling:");
    assert_eq!(cluster.group(GROUP)["MaxSize"], 1);
    let role = cluster.aws.call("iam", "ListAttachedRolePolicies", json!({"RoleName": ROLE}));
    assert_eq!(role["AttachedPolicies"].as_array().unwrap().len(), 3);
}

#[test]
fn inline_statements_without_a_boundary_get_a_warning_beside_clean_output() {
    assert!(offline(&widest(), &["apply-policy"]).exits(0).says("can make an administrator").json().is_object());
    offline(&file([full_pool(0)]), &["apply-policy"]).exits(0).says("cluster-autoscaler's role");
    let bounded =
        |it| patched(it, json!({"addons": {"clusterAutoscaler": {"iam": {"permissionsBoundary": BOUNDARY}}}}));
    assert_eq!(offline(&bounded(file([full_pool(0)])), &["apply-policy"]).exits(0).stderr, "");
    assert_eq!(offline(&bounded(widest()), &["apply-policy", "--pool", "web"]).exits(0).stderr, "");
}

#[test]
fn the_policy_follows_the_partition_and_leaves_out_what_the_file_has_no_use_for() {
    let profile = format!("arn:aws-cn:iam::{ACCOUNT}:instance-profile/nodes");
    let role = format!("arn:aws-cn:iam::{ACCOUNT}:role/inside");
    let handed = patched(pool("web", 0, 1), json!({"iam": {"instanceProfile": {"arn": profile}}}));
    let config = patched(file([handed]), json!({"region": "cn-north-1"}));

    offline(&config, &["apply-policy"]).exits(0).prints(":role/nodes").says("--pass-role");
    let printed = offline(&config, &["apply-policy", "--pass-role", &role]).exits(0).prints(&role);
    assert!(!printed.stdout.contains("arn:aws:") && !printed.stdout.contains(":role/nodes"), "{printed}");
    assert!(!actions(&printed.json()).contains("iam:CreateRole"));

    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/self-managed.yaml");
    let printed = Workspace::new().run(&["permissions", "apply-policy", "-f", example]).exits(0);
    assert!(!printed.stdout.contains("eks:"), "{printed}");
}

#[test]
fn only_the_branch_or_the_environment_is_trusted_with_apply() {
    let config = file([pool("web", 0, 1)]);
    let subjects = |arguments: &[&str]| {
        let policy = offline(&config, &[arguments, &["--repository", "org@1/infra@2"]].concat()).exits(0).json();
        let statement = &policy["Statement"][0];
        let provider = format!("arn:aws:iam::{ACCOUNT}:oidc-provider/token.actions.githubusercontent.com");
        assert_eq!(statement["Principal"]["Federated"], provider);
        let tests = &statement["Condition"]["StringEquals"];
        assert_eq!(tests["token.actions.githubusercontent.com:aud"], "sts.amazonaws.com");
        strings(&tests["token.actions.githubusercontent.com:sub"]).join(" ").replace("repo:org@1/infra@2:", "")
    };
    assert_eq!(subjects(&["plan-trust"]), "pull_request ref:refs/heads/main");
    assert_eq!(subjects(&["apply-trust", "--branch", "live"]), "ref:refs/heads/live");
    assert_eq!(subjects(&["apply-trust", "--environment", "prod"]), "environment:prod");

    offline(&config, &["apply-trust"]).exits(1).says("--repository");
    offline(&config, &["apply-trust", "--repository", "org/*"]).exits(1).says("OWNER/NAME");
    offline(&config, &["--account-id", "000000000000"]).exits(1).says(ACCOUNT);
    let anywhere = patched(config.clone(), json!({"accountId": null}));
    offline(&anywhere, &["apply-trust", "--repository", "org/infra"]).exits(1).says("--account-id");
}

#[test]
fn with_no_name_every_document_is_printed() {
    let config = file([pool("web", 0, 1)]);
    offline(&config, &[]).exits(0).prints("# plan-policy for cluster.yaml").prints("kind: RoleBinding").says("trust");
    offline(&config, &["-o", "markdown"]).exits(0).prints("```yaml");
    let all = offline(&config, &["-o", "json", "--repository", "org/infra"]).exits(0).says("OWNER@ID").json();
    assert_eq!(all["files"][0]["documents"].as_object().unwrap().len(), 6);
}

#[test]
fn a_file_on_gce_gets_a_role_with_each_permission_that_the_adapter_names_and_no_aws_policy() {
    let on_gce = |rollout: Value| {
        let groups =
            patched(json!({"match": "mig:namePrefix=web,max=2", "project": "shop"}), json!({"rollout": rollout}));
        json!({"clusterName": "prod", "discover": [groups]})
    };
    let printed = |config: &Value, arguments: &[&str]| {
        let workspace = Workspace::new();
        workspace.write("cluster.yaml", config.to_string());
        workspace.run(&[&["permissions"], arguments].concat())
    };
    let granted = |config: &Value, name: &str| -> BTreeSet<String> {
        let role: Value = serde_saphyr::from_str(&printed(config, &[name]).exits(0).stdout).unwrap();
        serde_json::from_value(role["includedPermissions"].clone()).unwrap()
    };
    let sources = format!("{}/src/gce", glob::Pattern::escape(env!("CARGO_MANIFEST_DIR")));
    let files = [".rs", "/*.rs"].into_iter().flat_map(|rest| glob::glob(&format!("{sources}{rest}")).unwrap());
    let code: String = files.map(|path| fs::read_to_string(path.unwrap()).unwrap()).collect();
    let permission = Regex::new(r#""(compute\.\w+\.\w+)""#).unwrap();
    let named: BTreeSet<String> = permission.captures_iter(&code).map(|found| found[1].to_owned()).collect();

    let (rolled, reported) = (on_gce(json!({"onDrainTimeout": "Force"})), on_gce(Value::Null));
    assert_eq!(granted(&rolled, "apply-gce-role"), named);
    let reads = granted(&rolled, "plan-gce-role");
    assert!(reads.len() == 4 && reads.iter().all(|it| it.ends_with(".get") || it.ends_with(".list")), "{reads:?}");
    assert_eq!(granted(&reported, "apply-gce-role"), reads);

    let all = printed(&rolled, &["-o", "json"]).exits(0);
    let documents = all.json()["files"][0]["documents"].take();
    let names = BTreeSet::from_iter(documents.as_object().unwrap().keys().map(String::as_str));
    assert_eq!(
        (names, all.stderr.as_str()),
        (["apply-gce-role", "apply-rbac", "plan-gce-role", "plan-rbac"].into(), "")
    );
    let forces = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]});
    assert!(documents["apply-rbac"]["items"][0]["rules"].as_array().unwrap().contains(&forces));
    printed(&rolled, &["plan-policy"]).exits(1).says("names nothing on AWS");
    printed(&file([pool("web", 0, 1)]), &["plan-gce-role"]).exits(1).says("names nothing on Google Cloud");
}
