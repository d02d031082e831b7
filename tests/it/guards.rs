//! What `apply` refuses to do.

use serde_json::{Value, json};

use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{GROUP, ROLE, file, full_pool, patched, pool};
use crate::support::moto::{ACCOUNT, IMAGE, SUBNETS};
use crate::support::state::State;
use crate::support::workspace::Running;

fn one_pool() -> Value {
    file([pool("web", 1, 2)])
}

#[test]
fn credentials_for_another_account_are_refused() {
    let cluster = Cluster::new(&one_pool());
    cluster.configure(&patched(one_pool(), json!({"accountId": "000000000042"})));

    cluster.apply(&[]).exits(1).says("000000000042").says(ACCOUNT);
    cluster.assert_no_writes();
}

#[test]
fn a_name_that_is_not_ours_is_never_taken_over() {
    let data = json!({"ImageId": IMAGE, "InstanceType": "m5.large"});
    let template = |name| json!({"LaunchTemplateName": name, "LaunchTemplateData": data});
    let group = json!({
        "AutoScalingGroupName": GROUP, "MinSize": 1, "MaxSize": 1, "VPCZoneIdentifier": SUBNETS[0],
        "LaunchTemplate": {"LaunchTemplateName": "theirs", "Version": "1"},
    });
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}},
    ]});
    for (name, service, operation, params) in [
        (ROLE, "iam", "CreateRole", json!({"RoleName": ROLE, "AssumeRolePolicyDocument": trust.to_string()})),
        (ROLE, "iam", "CreateInstanceProfile", json!({ "InstanceProfileName": ROLE })),
        (GROUP, "ec2", "CreateLaunchTemplate", template(GROUP)),
        (GROUP, "autoscaling", "CreateAutoScalingGroup", group),
    ] {
        println!("{operation}");
        let cluster = Cluster::new(&one_pool());
        cluster.aws.call("ec2", "CreateLaunchTemplate", template("theirs"));
        cluster.aws.call(service, operation, params);

        cluster.apply(&["--allow-delete"]).exits(1).says(name);
        cluster.assert_no_writes();
    }
}

#[test]
fn two_owners_share_a_cluster_but_not_a_pool() {
    let owned = |owner: &str, name| patched(file([pool(name, 0, 1)]), json!({ "owner": owner }));
    let cluster = Cluster::applied(&owned("platform", "web"));

    cluster.configure(&owned("data", "web"));
    cluster.apply(&["--allow-delete"]).exits(1).says("platform");
    cluster.assert_no_writes();

    cluster.configure(&owned("data", "batch"));
    cluster.apply(&["--allow-delete"]).exits(0);
    cluster.assert_converged();
    cluster.configure(&owned("platform", "web"));
    cluster.assert_converged();
}

#[test]
fn an_older_commit_is_refused() {
    let cluster = Cluster::new(&file([pool("web", 0, 1)]));
    let older = cluster.workspace.commit();
    cluster.configure(&file([pool("web", 0, 2)]));
    let newer = cluster.workspace.commit().to_string();
    cluster.apply(&[]).exits(0);
    cluster.aws.take_calls();

    cluster.workspace.check_out(older);
    cluster.apply(&[]).exits(1).says(&newer[..7]);
    cluster.assert_no_writes();
}

/// The add-on stays, though no pool is left to need it.
fn without_web() -> Value {
    patched(file([pool("base", 0, 1)]), json!({"addons": {"clusterAutoscaler": {"enabled": true}}}))
}

#[test]
fn a_pool_is_deleted_only_with_allow_delete() {
    let remaining = without_web();
    let cluster = Cluster::applied(&file([pool("base", 0, 1), full_pool(0)]));
    let whole = State::of(&cluster.aws);
    cluster.configure(&remaining);

    cluster.apply(&[]).exits(3).prints("--allow-delete");
    whole.assert_holds_in(&cluster.aws);

    cluster.apply(&["--allow-delete"]).exits(0);
    State::of(&Cluster::applied(&remaining).aws).assert_holds_in(&cluster.aws);
    let forced = cluster.aws.take_writes().into_iter().filter(|write| write.params["ForceDelete"] == true);
    assert_eq!(Vec::from_iter(forced.map(|write| write.action)), ["DeleteWarmPool"]);
}

#[test]
fn a_pool_that_has_instances_is_not_deleted_undrained() {
    let cluster = Cluster::applied(&file([pool("base", 0, 1), full_pool(2)]));
    let (whole, running) = (State::of(&cluster.aws), cluster.instances(GROUP));
    cluster.configure(&without_web());

    cluster.apply(&["--allow-delete"]).exits(3);
    assert_eq!(cluster.instances(GROUP), running);
    assert_eq!(State::of(&cluster.aws).names(), whole.names());
}

#[test]
fn max_size_is_not_lowered_under_the_running_size() {
    let cluster = Cluster::applied(&file([pool("web", 1, 5)]));
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 4}));
    let running = cluster.instances(GROUP);
    cluster.configure(&file([pool("web", 1, 3)]));

    cluster.apply(&[]).exits(3);
    assert_eq!(cluster.instances(GROUP), running);

    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 3}));
    cluster.apply(&[]).exits(0);
    assert_eq!(cluster.group(GROUP)["MaxSize"], 3);
}

#[test]
fn changes_that_aws_would_carry_out_by_replacing_instances_are_refused() {
    let spot = json!({"instanceTypes": ["m6i.large"], "onDemandPercentageAboveBaseCapacity": 0});
    for change in [json!({"subnets": [{"name": "a"}]}), json!({"autoScalingGroup": {"mixedInstances": spot}})] {
        let cluster = Cluster::applied(&file([pool("web", 2, 2)]));
        let before = cluster.group(GROUP);
        cluster.configure(&file([patched(pool("web", 2, 2), change)]));

        let refused = cluster.apply(&[]);
        assert!(matches!(refused.code, Some(1 | 3)), "{refused}");
        for member in ["VPCZoneIdentifier", "MixedInstancesPolicy", "Instances"] {
            assert_eq!(cluster.group(GROUP)[member], before[member]);
        }
    }
}

#[test]
fn an_empty_or_cut_off_file_deletes_nothing() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
    let head = "clusterName: prod\nregion: us-west-2\n";
    for text in [String::new(), head.to_owned(), format!("{head}worker:\n"), format!("{head}worker:\n  nodePools:\n")] {
        cluster.workspace.write("cluster.yaml", text);
        cluster.apply(&["--allow-delete"]).exits(1);
    }
    cluster.assert_no_writes();
}

#[test]
fn without_a_terminal_apply_needs_yes() {
    let cluster = Cluster::new(&one_pool());
    cluster.run(&["apply", "--skip-rollout"]).exits(1).says("--yes");
    cluster.assert_no_writes();
}

#[test]
fn a_saved_plan_is_applied_only_while_it_covers_every_change() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1), pool("batch", 0, 1)]));
    let reviewed = file([pool("web", 0, 5), pool("batch", 0, 5)]);
    cluster.configure(&reviewed);
    cluster.run(&["plan", "--save", "plan.json"]).exits(0);
    assert!(cluster.workspace.read("plan.json").contains("maxSize"));

    for unreviewed in [[pool("web", 0, 6), pool("batch", 0, 5)], [pool("web", 1, 5), pool("batch", 0, 5)]] {
        cluster.configure(&file(unreviewed));
        cluster.apply(&["--plan", "plan.json"]).exits(1);
        cluster.assert_no_writes();
    }

    // Part of the plan being done already is no reason to refuse the rest.
    cluster.configure(&reviewed);
    cluster.apply(&["--pool", "web"]).exits(0);
    cluster.apply(&["--plan", "plan.json"]).exits(0);
    cluster.assert_converged();
}

#[test]
fn the_pool_flag_leaves_other_pools_alone() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1), pool("batch", 0, 1), pool("old", 0, 1)]));
    cluster.configure(&file([pool("web", 0, 5), pool("batch", 0, 5), pool("new", 0, 1)]));

    cluster.apply(&["--pool", "wbe"]).exits(1).says("wbe");
    cluster.assert_no_writes();

    cluster.apply(&["--pool", "web", "--allow-delete"]).exits(0);
    let sizes: Value =
        [GROUP, "prod-batch", "prod-old", "prod-new"].map(|name| cluster.group(name)["MaxSize"].clone()).into();
    assert_eq!(sizes, json!([5, 1, 1, null]));
}

#[test]
fn missing_credentials_get_the_way_out() {
    let cluster = Cluster::new(&one_pool());
    let mut command = cluster.command(&APPLY);
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");

    Running::start(&mut command).finish().exits(1).says("credentials").says("--profile");
    assert_eq!(cluster.aws.take_calls().len(), 0);
}

#[test]
fn expired_credentials_get_the_way_out_and_are_not_printed() {
    let cluster = Cluster::new(&one_pool());
    let message = "The security token included in the request is expired";
    cluster
        .aws
        .fault(json!({"kind": "fail", "action": "*", "code": "ExpiredToken", "message": message, "status": 403}));

    let refused = cluster.run(&["plan"]).exits(1).says("expired").says("aws sso login");
    assert!(!refused.to_string().contains("dummy-secret-key"));
}

#[test]
fn a_denied_write_is_named_as_its_permission() {
    for permission in
        ["iam:CreateRole", "eks:CreateAccessEntry", "ec2:CreateLaunchTemplate", "autoscaling:CreateAutoScalingGroup"]
    {
        let cluster = Cluster::new(&one_pool());
        cluster.aws.deny(permission.split_once(':').unwrap().1);
        cluster.apply(&[]).exits(1).prints(permission).says(&format!("allow {permission}"));
    }
}

#[test]
fn a_denied_read_is_never_taken_for_absence() {
    let cluster = Cluster::applied(&file([full_pool(1)]));
    cluster.assert_converged();
    let mut reads = Vec::from_iter(cluster.aws.take_calls().into_iter().map(|call| (call.service, call.action)));
    reads.sort();
    reads.dedup();
    // Nothing is decided by this one: a denial leaves the check that it serves undone, and the plan says so.
    reads.retain(|(_, action)| action != "DescribeInstanceTypeOfferings");

    for (service, action) in reads {
        cluster.aws.heal();
        cluster.aws.deny(&action);
        let outcome = cluster.apply(&["--allow-delete"]);
        cluster.assert_no_writes();
        outcome.exits(1).says(&format!("{service}:{action}"));
    }
}

#[test]
fn two_files_for_one_cluster_and_owner_are_refused_however_they_reach_the_account() {
    let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
    let role = "arn:aws:iam::123456789012:role/poolwright";
    for reach in [json!({}), json!({"accountId": null}), json!({"accountId": null, "assumeRoleArn": role})] {
        cluster.workspace.write("other.yaml", patched(file([pool("other", 0, 1)]), reach).to_string());
        let both = ["-f", "cluster.yaml", "-f", "other.yaml", "--allow-delete"];
        cluster.apply(&both).exits(1).says("the same cluster with the same owner");
    }
    cluster.assert_no_writes();
}

#[test]
fn a_mistyped_profile_or_saved_plan_is_named_before_aws_is_asked() {
    let cluster = Cluster::new(&one_pool());
    cluster.apply(&["--profile", "nope"]).exits(1).says("profile nope");
    cluster.apply(&["--plan", "nope.json"]).exits(1).says("could not read nope.json");
    assert_eq!(cluster.aws.take_calls().len(), 0);
}
