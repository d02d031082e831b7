//! The binary behind a faulty network: nothing is lost or done twice, and each message names its cause.

mod credentials;
mod pages;

use std::collections::{BTreeSet, HashMap};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::permissions::adapter;
use crate::permissions::node_groups::{add_node_group, node_group, replacing};
use crate::recovery::changed_pool;
use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{GROUP, ROLE, file, full_pool, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::CLUSTER;
use crate::support::proxy::{self, Fault, Reply, Signed};
use crate::support::site::{self, Site, web};
use crate::support::state::State;
use crate::support::workspace::{Outcome, Running};

/// The writes of rollouts and moves, which have tests of their own.
const ROLLOUT_WRITES: [&str; 5] = [
    "EnterStandby",
    "ExitStandby",
    "SetInstanceProtection",
    "TerminateInstanceInAutoScalingGroup",
    "UpdateNodegroupConfig",
];

fn html(status: u16) -> Reply {
    (status, "<html><body><h1>Please sign in, or try later</h1></body></html>".to_owned())
}

fn internal_failure() -> Reply {
    (500, "<ErrorResponse><Error><Code>InternalFailure</Code></Error></ErrorResponse>".to_owned())
}

fn run_at(cluster: &Cluster, endpoint: &str, arguments: &[&str]) -> Outcome {
    Running::start(cluster.command(arguments).env("AWS_ENDPOINT_URL", endpoint)).finish()
}

/// Each request meets these faults in turn, and then gets through.
fn in_turn(faults: Vec<Fault>) -> impl FnMut(&mut Signed) -> Option<Fault> {
    let mut attempts = HashMap::new();
    move |signed| {
        let attempt: &mut usize = attempts.entry(signed.request.clone()).or_default();
        *attempt += 1;
        faults.get((*attempt - 1) % (faults.len() + 1)).cloned()
    }
}

/// What [`State`] leaves out, and a write made twice would add to.
fn tally(cluster: &Cluster) -> Value {
    let list = |service, operation, params, key| -> Vec<Value> {
        cluster.aws.call(service, operation, params)[key].as_array().unwrap().clone()
    };
    let templates = list("ec2", "DescribeLaunchTemplates", json!({}), "LaunchTemplates");
    let reservations = list("ec2", "DescribeInstances", json!({}), "Reservations");
    let instances = Vec::from_iter(reservations.iter().flat_map(|it| it["Instances"].as_array().unwrap()));
    let associations = list("eks", "ListPodIdentityAssociations", json!({"clusterName": CLUSTER}), "associations");
    json!({
        "versions": templates.iter().map(|it| it["LatestVersionNumber"].as_u64().unwrap()).sum::<u64>(),
        "launched": instances.len(),
        "terminated": instances.iter().filter(|it| it["State"]["Name"] != "running").count(),
        "associations": associations.len(),
    })
}

/// Takes pools through every write but a rollout's. Gives the account after each run, and the writes that it made.
fn life(faults: Vec<Fault>) -> (Vec<(State, Value)>, BTreeSet<String>) {
    let cluster = Cluster::new(&file([pool("base", 1, 1), full_pool(0)]));
    let endpoint = proxy::serve(&cluster.aws, in_turn(faults));
    let step = |arguments: &[&str]| {
        run_at(&cluster, &endpoint, arguments).exits(0);
        (State::of(&cluster.aws), tally(&cluster))
    };
    let apply = |config: Value| {
        cluster.configure(&config);
        let after = step(&[&APPLY[..], &["--allow-delete"]].concat());
        cluster.assert_converged();
        after
    };
    let mut states = vec![apply(file([pool("base", 1, 1), full_pool(0)]))];

    let stranger = json!({"Effect": "Allow", "Principal": {"Service": "s3.amazonaws.com"}, "Action": "sts:AssumeRole"});
    let trust = json!({"Version": "2012-10-17", "Statement": [stranger]}).to_string();
    cluster.aws.call("iam", "UpdateAssumeRolePolicy", json!({"RoleName": ROLE, "PolicyDocument": trust}));
    cluster.edit_group(GROUP, "SuspendProcesses", json!({"ScalingProcesses": ["HealthCheck"]}));
    let fewer = json!({"targetGroup": null, "autoscaling": null, "iam": {"role": {"permissionsBoundary": null}}});
    states.push(apply(file([pool("base", 1, 1), patched(changed_pool(), fewer)])));

    let restored = patched(full_pool(0), json!({"autoScalingGroup": {"maxSize": 9}}));
    states.push(apply(file([pool("base", 1, 1), restored.clone()])));
    let renamed = patched(restored, json!({"name": "api", "autoScalingGroup": {"name": GROUP}}));
    states.push(apply(file([pool("base", 1, 1), renamed])));
    states.push(apply(file([pool("base", 1, 1)])));
    states.push(step(&["release", "--all", "--yes"]));
    (states, cluster.aws.take_writes().into_iter().map(|write| write.action).collect())
}

#[test]
fn every_call_of_a_pools_life_is_lost_cut_and_failed_and_the_account_ends_the_same() {
    let networks = [
        vec![Fault::DropRequest, Fault::DropReply],
        vec![Fault::Refuse(html(502)), Fault::Cut],
        vec![Fault::Refuse(html(200)), Fault::CutUnseen],
        vec![Fault::Replace(internal_failure()), Fault::Replace(html(504))],
    ];
    thread::scope(|scope| {
        let lives = networks.map(|faults| (format!("{faults:?}"), scope.spawn(|| life(faults))));
        let (expected, made) = life(Vec::new());
        let mut unmade = adapter("aws", r#""(?:autoscaling|ec2|eks|iam):([A-Z][A-Za-z]+)""#);
        unmade.retain(|action| {
            !made.contains(action) && !["Describe", "Get", "List"].iter().any(|it| action.starts_with(it))
        });
        assert_eq!(Vec::from_iter(unmade), ROLLOUT_WRITES, "a write that no test here makes");

        for (faults, life) in lives {
            for (run, (expected, actual)) in expected.iter().zip(life.join().unwrap().0).enumerate() {
                let diff = expected.0.diff(&actual.0);
                assert!(diff.is_empty(), "after run {run} with {faults}:\n{diff}");
                assert_eq!(expected.1, actual.1, "after run {run} with {faults}");
            }
        }
    });
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_rollout_whose_writes_lose_their_replies_moves_each_instance_once() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(2, 0, json!({}))]), json!({}), 2);
    for (config, faults, [launched, terminated], moved) in [
        (web(2, 1, json!({})), vec![Fault::DropRequest, Fault::DropReply], [4, 2], ["EnterStandby"; 2]),
        (web(1, 1, json!({})), vec![Fault::Replace(html(504))], [4, 3], ["SetInstanceProtection"; 2]),
        (pool("spare", 1, 1), vec![Fault::Cut], [5, 4], ["SetInstanceProtection", "DeleteAutoScalingGroup"]),
    ] {
        site.cluster.configure(&file([config]));
        let before = site.instances();
        let mut rule = in_turn(faults);
        let endpoint = proxy::serve(&site.cluster.aws, move |it| if it.is_write() { rule(it) } else { None });
        let mut command = site.command(&[&site::APPLY[..], &["--allow-delete"]].concat());
        let run = Running::start(command.env("AWS_ENDPOINT_URL", endpoint)).finish().exits(0);

        let counts = tally(&site.cluster);
        assert_eq!([&counts["launched"], &counts["terminated"]], [launched, terminated], "{run}");
        let writes = site.cluster.aws.take_writes();
        assert!(moved.iter().all(|action| writes.iter().any(|write| write.action == *action)), "{run}");
        let ends = writes.iter().filter(|write| write.action == "TerminateInstanceInAutoScalingGroup");
        let ended = Vec::from_iter(ends.map(|write| write.params["InstanceId"].as_str().unwrap()));
        assert_eq!(BTreeSet::from_iter(&ended).len(), ended.len(), "one was terminated twice: {ended:?}");
        assert!(ended.iter().all(|id| before.contains(*id)), "a replacement was terminated: {ended:?}");
        assert_eq!(run.stderr.matches("is terminated").count(), ended.len(), "{run}");
        site.assert_settled();
    }
}

#[test]
fn a_managed_node_group_is_closed_though_every_request_and_reply_is_lost_once() {
    let cluster = Cluster::new(&replacing(0, &json!({"nodeGroup": "web"})));
    add_node_group(&cluster, "web", 0);
    let endpoint = proxy::serve(&cluster.aws, in_turn(vec![Fault::DropRequest, Fault::DropReply]));
    run_at(&cluster, &endpoint, &APPLY).exits(0);
    let closed = json!({"minSize": 0, "maxSize": 1, "desiredSize": 0});
    assert_eq!(node_group(&cluster, "DescribeNodegroup")["scalingConfig"], closed);
    cluster.assert_converged();
}

/// Applies a new instance type, with the first `times` attempts to add its template version meeting `fault`.
fn add_version(fault: Fault, mut times: usize) -> Outcome {
    let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
    cluster.configure(&file([patched(pool("web", 0, 1), json!({"instanceType": "m7i.large"}))]));
    let endpoint = proxy::serve(&cluster.aws, move |signed| {
        let strikes = signed.request.action() == "CreateLaunchTemplateVersion" && times > 0;
        times -= usize::from(strikes);
        strikes.then(|| fault.clone())
    });
    let outcome = run_at(&cluster, &endpoint, &APPLY);
    if outcome.code != Some(0) {
        cluster.apply(&[]).exits(0);
    }
    cluster.assert_converged();
    assert_eq!(tally(&cluster)["versions"], 2, "{outcome}");
    outcome
}

/// Side by side, since each sits through a deadline.
#[test]
fn a_fault_that_lasts_is_named_and_one_that_stalls_is_timed_out_and_neither_adds_a_version() {
    thread::scope(|scope| {
        for (fault, cause) in [
            (Fault::DropRequest, "connection closed"),
            (Fault::DropReply, "connection closed"),
            (Fault::Cut, "end of file"),
            (Fault::CutUnseen, "the body is cut short"),
            (Fault::Refuse(html(200)), "is not from AWS"),
            (Fault::Replace(html(504)), "HTTP 504"),
        ] {
            scope.spawn(move || {
                let failed = add_version(fault, usize::MAX).exits(1).says("ec2:CreateLaunchTemplateVersion failed");
                failed.says(cause).says("for the service to answer").says("run it again");
            });
        }
        scope.spawn(|| add_version(Fault::Pause(Duration::from_secs(10)), usize::MAX).exits(0));
        add_version(Fault::Pause(Duration::from_secs(3600)), 1).exits(0).says("timed out after 30s");
    });
}
