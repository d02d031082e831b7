use serde_json::{Value, json};

use super::*;
use crate::model::cluster_autoscaler::SCALING;
use crate::model::cluster_autoscaler::installation::Installation;
use crate::model::iam::PolicyDocument;

const OURS: &str =
    "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod";
const OWN_TAG: &str = "aws:ResourceTag/k8s.io/cluster-autoscaler/prod";
const GROUPS: &str = "arn:aws:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName";

fn policy(statements: Value) -> Known<PolicyDocument> {
    Ok(PolicyDocument::parse(&json!({"Version": "2012-10-17", "Statement": statements}).to_string()).unwrap())
}

fn reads() -> Value {
    json!({"Effect": "Allow", "Action": ["autoscaling:Describe*", "ec2:Describe*"], "Resource": "*"})
}

fn writes(condition: Value) -> Value {
    json!({"Effect": "Allow", "Action": SCALING, "Resource": "*", "Condition": condition})
}

fn writes_on(resource: &str) -> Value {
    json!({"Effect": "Allow", "Action": SCALING, "Resource": resource})
}

fn confined() -> Value {
    writes(json!({"Null": {OWN_TAG: "false"}}))
}

fn grants(statements: Value) -> Grants {
    let principal_tags = [("eks-cluster-name".to_owned(), "prod".to_owned())].into();
    Grants { policies: vec![policy(json!([reads()])), policy(statements)], boundary: None, principal_tags }
}

fn autoscaler(args: &[&str], grants: Grants) -> Autoscaler {
    let installation = Installation { args: args.iter().map(ToString::to_string).collect(), ..Installation::default() };
    let role = Role { name: "r".into(), grants: Some(grants) };
    Autoscaler { name: "CA".into(), flags: Flags::read(&installation), roles: vec![Ok(role)] }
}

fn group(cluster: &str, pool: &str, autoscaled: bool) -> Candidate {
    let mut tags = Tags::from([(format!("kubernetes.io/cluster/{cluster}"), "owned".into())]);
    tags.insert("poolwright/cluster".into(), cluster.into());
    if autoscaled {
        let keys = [("enabled", "true"), (cluster, "owned")];
        tags.extend(keys.map(|(key, value)| (format!("k8s.io/cluster-autoscaler/{key}"), value.to_owned())));
        tags.insert("Shared".into(), "true".into());
    }
    let ours = cluster == "prod";
    let pool_name = ours.then(|| pool.into());
    Candidate {
        name: format!("{cluster}-{pool}"),
        tags,
        pool: pool_name,
        autoscaled: ours && autoscaled,
        sizes: (1, 5),
        startup_taints: BTreeSet::new(),
    }
}

fn judged(autoscalers: Vec<Autoscaler>, scope_tag: Option<&str>) -> Vec<String> {
    judged_with(group("prod", "web", true), autoscalers, scope_tag)
}

fn judged_with(web: Candidate, autoscalers: Vec<Autoscaler>, scope_tag: Option<&str>) -> Vec<String> {
    let scope = Scope { cluster: "prod".into(), region: "us-west-2".into(), owner: "default".into() };
    let account = Account { id: "123456789012".into(), partition: "aws".into() };
    let groups = vec![web, group("prod", "fixed", false), group("staging", "web", true)];
    let evidence = Evidence { scope: &scope, account: &account, scope_tag, groups, autoscalers, complete: true };
    check(&evidence).iter().map(|notice| format!("{:?}: {}", notice.level, notice.message)).collect()
}

/// There is one finding for each of `expected`, in order, with those words in it.
#[track_caller]
fn assert_says(found: &[String], expected: &[&str], case: impl std::fmt::Debug) {
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(it, words)| it.contains(words));
    assert!(agree, "{case:?}\nexpected {expected:#?}\nfound {found:#?}");
}

#[track_caller]
fn assert_role(grants: Grants, expected: &[&str]) {
    assert_says(&judged(vec![autoscaler(&[OURS], grants.clone())], None), expected, grants);
}

#[test]
fn every_usual_way_to_confine_a_role_agrees() {
    let unless_ours =
        json!({"Effect": "Deny", "Action": SCALING, "Resource": "*", "Condition": {"Null": {OWN_TAG: true}}});
    for statements in [
        json!([confined()]),
        json!([writes(json!({"StringEquals": {"autoscaling:ResourceTag/kubernetes.io/cluster/prod": "owned"}}))]),
        json!([writes(json!({"StringLike": {"AWS:resourcetag/K8S.io/cluster-autoscaler/prod": "own*"}}))]),
        json!([writes(json!({"StringEqualsIgnoreCase": {OWN_TAG: "OWNED"}}))]),
        json!([writes(
            json!({"StringEquals": {"aws:ResourceTag/poolwright/cluster": "${aws:PrincipalTag/eks-cluster-name}"}})
        )]),
        json!([writes(json!({"StringEquals": {OWN_TAG: "owned", "aws:RequestedRegion": "us-west-2"}}))]),
        json!([writes(json!({"ForAnyValue:StringEquals": {OWN_TAG: ["owned", "shared"]}}))]),
        json!([writes_on(&format!("{GROUPS}/prod-*"))]),
        json!([writes_on(&format!("{GROUPS}/prod-web"))]),
        json!([writes_on("*"), unless_ours]),
    ] {
        assert_role(grants(statements), &[]);
    }
    assert_role(
        Grants { boundary: Some(policy(json!([reads(), confined()]))), ..grants(json!([writes_on("*")])) },
        &[],
    );
}

#[test]
fn a_group_that_is_found_but_may_not_be_scaled_is_reported_with_the_cause() {
    let deny = json!({"Effect": "Deny", "NotAction": ["*:Describe*", SCALING[0]], "Resource": "*"});
    for (statements, cause) in [
        (json!([]), "no statement of the policy allows it"),
        (json!([writes(json!({"StringEquals": {OWN_TAG: "true"}}))]), "cluster-autoscaler/prod: true is not met"),
        (json!([writes_on(&format!("{GROUPS}/prod-api"))]), "the policy's Resource names other groups"),
        (json!([writes_on("arn:aws:autoscaling:eu-west-1:*:autoScalingGroup:*:*/prod-*")]), "the policy's Resource"),
        (json!([confined(), deny]), "a Deny statement applies (autoscaling:TerminateInstanceInAutoScalingGroup)"),
    ] {
        assert_role(grants(statements.clone()), &["Warning: CA (role r) finds prod-web but may not scale it"]);
        assert_role(grants(statements), &[cause]);
    }
    let bounded = Grants { boundary: Some(policy(json!([reads()]))), ..grants(json!([confined()])) };
    assert_role(bounded, &["no statement of the permissions boundary allows it"]);
}

#[test]
fn writes_that_reach_beyond_the_cluster_are_reported_with_what_they_reach() {
    let enabled = "aws:ResourceTag/k8s.io/cluster-autoscaler/enabled";
    let unless_shared = json!({"Null": {"aws:ResourceTag/Shared": true}});
    let unless_shared = json!({"Effect": "Deny", "Action": SCALING, "Resource": "*", "Condition": unless_shared});
    let other = json!({"Effect": "Allow", "Action": "autoscaling:Update*", "Resource": "*"});
    for (statements, reach) in [
        (json!([writes_on("*")]), "TerminateInstanceInAutoScalingGroup on any group;"),
        (json!([{"Effect": "Allow", "NotAction": "iam:*", "Resource": "*"}]), "CreateOrUpdateTags on any group;"),
        (json!([{"Effect": "Allow", "Action": "AutoScaling:*", "NotResource": format!("{GROUPS}/db")}]), "any group;"),
        (json!([writes(json!({"StringEquals": {enabled: "true"}}))]), "tagged k8s.io/cluster-autoscaler/enabled=true;"),
        (json!([writes(json!({"StringEqualsIfExists": {OWN_TAG: "owned"}}))]), "on any group;"),
        (json!([writes(json!({"ForAllValues:StringEquals": {OWN_TAG: "owned"}}))]), "on any group;"),
        (json!([writes(json!({"StringNotEquals": {OWN_TAG: "shared"}}))]), "on any group;"),
        (
            json!([writes(json!({"StringEquals": {"aws:ResourceTag/poolwright/cluster": ["prod", "prod2"]}}))]),
            "=prod2;",
        ),
        (json!([confined(), writes(json!({"Null": {OWN_TAG.replace("prod", "dev"): false}}))]), "autoscaler/dev;"),
        (json!([writes_on(&format!("{GROUPS}/*-web"))]), "any group named *-web;"),
        (json!([writes_on("*"), unless_shared]), "any group tagged Shared;"),
        (json!([confined(), other]), "it may call autoscaling:UpdateAutoScalingGroup on any group;"),
    ] {
        assert_role(grants(statements), &[reach]);
    }
}

#[test]
fn a_scope_tag_is_a_note_and_excuses_nothing_wider() {
    let judge = |statement| judged(vec![autoscaler(&[OURS], grants(json!([statement])))], Some("Shared"));
    let shared = writes(json!({"Null": {"aws:ResourceTag/Shared": "false"}}));
    assert_says(&judge(shared), &["Note: CA (role r) may scale any cluster's groups tagged Shared"], "shared");
    assert_says(&judge(writes_on("*")), &["Warning: CA (role r) reaches beyond"], "open");
}

#[test]
fn describe_calls_are_denied_by_a_tag_condition_or_a_resource() {
    let only = |statements| Grants { policies: vec![policy(statements)], ..Grants::default() };
    let (mut conditioned, mut narrowed) = (reads(), reads());
    conditioned["Condition"] = confined()["Condition"].take();
    narrowed["Resource"] = format!("{GROUPS}/prod-*").into();
    assert_role(only(json!([conditioned, confined()])), &["a tag condition denies every Describe call"]);
    assert_role(only(json!([narrowed, confined()])), &["a Describe call needs Resource *"]);
    assert_role(only(json!([confined()])), &["may not call autoscaling:DescribeAutoScalingGroups"]);
    assert_role(only(json!([conditioned, reads(), confined()])), &[]);
}

#[test]
fn what_is_beyond_the_check_is_never_taken_for_a_yes_or_a_no() {
    let scale = "cannot tell whether CA (role r) may scale prod-web";
    let by_id = "arn:aws:autoscaling:us-west-2:123456789012:autoScalingGroup:0a-1b:autoScalingGroupName/prod-web";
    assert_role(grants(json!([writes_on(by_id)])), &[scale]);
    assert_role(grants(json!([writes(json!({"NumericEquals": {OWN_TAG: 1}}))])), &[scale, "operator NumericEquals"]);
    assert_role(grants(json!([writes(json!({"StringEquals": {"aws:SourceVpc": "v"}}))])), &[scale, "aws:SourceVpc"]);
    assert_role(grants(json!([writes(json!({"StringEquals": {"aws:SourceVpc": "v", OWN_TAG: "owned"}}))])), &[scale]);
    let false_anyway = writes(json!({"StringEquals": {"aws:SourceVpc": "v", OWN_TAG: "no"}}));
    assert_role(grants(json!([false_anyway])), &["finds prod-web but may not scale it"]);

    // A policy that could not be read may deny, or allow more.
    let mut unread = grants(json!([confined()]));
    unread.policies.push(Err("denied".into()));
    assert_role(unread, &["may describe groups: denied", scale, "reaches beyond the cluster: denied"]);
}

#[test]
fn flags_are_held_against_the_tags() {
    let search = |tags: &str| format!("--node-group-auto-discovery=asg:tag={tags}");
    let missed = "group prod-web is meant to scale, but is not found: CA";
    let table: [(&[&str], &[&str]); 10] = [
        (
            &[&search("k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prd")],
            &["tag k8s.io/cluster-autoscaler/prd"],
        ),
        (&[&search("k8s.io/cluster-autoscaler/prod=true")], &[missed]),
        (&[&search("nothing"), OURS], &[]),
        (&[], &["CA has no --node-group-auto-discovery"]),
        (&["--nodes=1:5:prod-web"], &[]),
        (
            &["--nodes=0:9:prod-web", "--nodes=1:2:typo"],
            &["between 0 and 9 by --nodes, not 1 and 5", "no such group", "last node"],
        ),
        (&[&search("k8s.io/cluster-autoscaler/enabled")], &["finds staging-web but may not scale it"]),
        (
            &[&search("kubernetes.io/cluster/prod")],
            &["prod-fixed is not meant to scale", "finds prod-fixed but may not"],
        ),
        (&[&search("$(TAGS)")], &["cannot tell whether CA finds prod-web"]),
        (&[OURS, "--nodes=web"], &["CA cannot start with --nodes=web"]),
    ];
    for (args, expected) in table {
        assert_says(&judged(vec![autoscaler(args, grants(json!([confined()])))], None), expected, args);
    }
    let greedy = autoscaler(&[&search("k8s.io/cluster-autoscaler/enabled")], grants(json!([writes_on("*")])));
    assert_says(&judged(vec![greedy], None), &["finds staging-web of another cluster", "reaches beyond"], "greedy");
}

#[test]
fn an_autoscaler_that_is_doubled_elsewhere_or_without_a_role_is_reported() {
    let good = || autoscaler(&[OURS], grants(json!([confined()])));
    let elsewhere = Flags { region: Some("eu-west-1".into()), ..good().flags };
    for (autoscalers, expected) in [
        (vec![good(), good()], "found by more than one autoscaler"),
        (vec![Autoscaler { flags: elsewhere, ..good() }], "CA looks in eu-west-1"),
        (vec![Autoscaler { roles: vec![Ok(Role { name: "r".into(), grants: None })], ..good() }], "does not exist"),
        (
            vec![Autoscaler { roles: vec![Err("it has keys".into())], ..good() }],
            "cannot tell what CA may do: it has keys",
        ),
    ] {
        assert_says(&judged(autoscalers, None), &[expected], expected);
    }
}

#[test]
fn a_long_template_cache_is_reported_only_for_a_pool_that_can_be_empty() {
    let advice = "give it --node-info-cache-expire-time=30s";
    let table: [(u32, &str, &[&str]); 6] = [
        (0, "--v=4", &[advice]),
        (0, "--node-info-cache-expire-time=87600h", &[advice]),
        (0, "--node_info_cache_expire_time=1m30s", &[]),
        (0, "--node-info-cache-expire-time=$(TIME)", &[]),
        (0, "$(MORE)", &[]),
        (1, "--v=4", &[]),
    ];
    for (min, flag, expected) in table {
        let web = Candidate { sizes: (min, 5), ..group("prod", "web", true) };
        let found = judged_with(web, vec![autoscaler(&[OURS, flag], grants(json!([confined()])))], None);
        assert_says(&found, expected, flag);
    }
}

#[test]
fn a_startup_taint_that_no_flag_names_is_reported() {
    let table: [(&str, &str, &[&str]); 6] = [
        ("a/agent-not-ready", "--startup-taint=b", &["give it --startup-taint=a/agent-not-ready"]),
        ("b", "--startup-taint=b", &[]),
        ("b", "--ignore-taint=b", &[]),
        ("b", "--status-taint=b", &[]),
        ("b", "--startup-taint=$(TAINT)", &[]),
        ("startup-taint.cluster-autoscaler.kubernetes.io/b", "--v=4", &[]),
    ];
    for (key, flag, expected) in table {
        let web = Candidate { startup_taints: [key.to_owned()].into(), ..group("prod", "web", true) };
        let found = judged_with(web, vec![autoscaler(&[OURS, flag], grants(json!([confined()])))], None);
        assert_says(&found, expected, flag);
    }
}
