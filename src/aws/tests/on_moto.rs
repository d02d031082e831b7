//! Faults that need a stateful cloud.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde_json::json;

use super::moto::{self, Moto};
use super::throttling::in_virtual_time;
use crate::aws::Aws;
use crate::model::spec::{TemplateData, WarmPoolSpec};
use crate::model::write::{GroupUpdate, GroupWrite, IamWrite, TemplateWrite, Write, Written};
use crate::ports::{CloudRead, CloudWrite, ErrorKind, Groups, Select};
use crate::testing::contract::{Seed, create_group, create_template, creations, populate, set};

pub fn start() -> (Aws, Seed, Moto) {
    let moto = Moto::start();
    let seed = Seed {
        subnets: [moto::SUBNETS[0].into(), moto::SUBNETS[1].into()],
        security_group: moto::SECURITY_GROUP.into(),
        image: moto::IMAGE.into(),
        cluster: moto::CLUSTER.into(),
        ..Seed::default()
    };
    (Aws::at(&moto.endpoint, &moto.region), seed, moto)
}

fn to_web(write: GroupWrite) -> Write {
    Write::Group("web".into(), write)
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_succeeds_and_happens_once() {
    let (aws, seed, moto) = start();
    let mut writes = Vec::from(creations(&aws, &seed).await);
    let add = TemplateWrite::AddVersion {
        data: Box::new(TemplateData { key_name: Some("admin".into()), ..Default::default() }),
        description: "next".into(),
    };
    writes.push(Write::Template("web".into(), add));
    writes.push(Write::Iam("web".into(), IamWrite::AddRoleToProfile("web".into())));
    writes.push(to_web(GroupWrite::Delete));
    for write in &writes {
        moto.drop_reply_to_write(1);
        aws.write(write).await.unwrap();
        assert_eq!(moto.take_writes().len(), 2, "{write:?}");
    }
    assert_eq!(aws.auto_scaling().versions("web", 1).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_lost_reply_does_not_make_a_namesake_ours() {
    let (aws, seed, moto) = start();
    populate(&aws, &seed).await;
    moto.call("iam", "UntagRole", json!({"RoleName": "web", "TagKeys": ["poolwright/owner"]}));
    let [role, ..] = creations(&aws, &seed).await;
    for write in [role, create_template(&seed, "web", "them"), create_group(&seed, "web", "them")] {
        moto.fault(
            json!({"kind": "fail", "action": "*", "times": 1, "code": "InternalFailure", "message": "", "status": 500}),
        );
        assert_eq!(aws.write(&write).await.map_err(|error| error.kind), Err(ErrorKind::Refused), "{write:?}");
    }
}

#[tokio::test]
async fn no_request_holds_a_desired_capacity_or_forces_a_group_away() {
    let (aws, seed, moto) = start();
    populate(&aws, &seed).await;
    let resize = GroupUpdate { min_size: Some(0), max_size: Some(2), ..GroupUpdate::default() };
    aws.write(&to_web(GroupWrite::from(resize))).await.unwrap();
    aws.write(&to_web(GroupWrite::Delete)).await.unwrap();
    let sent: String = moto.take_writes().iter().map(|call| call.params.to_string()).collect();
    assert!(sent.contains("MaxSize") && !sent.contains("DesiredCapacity") && !sent.contains("ForceDelete"), "{sent}");
}

#[tokio::test]
async fn deletions_return_only_when_aws_has_finished() {
    let (aws, seed, moto) = start();
    populate(&aws, &seed).await;
    let web = Select::Named(set(&["web"]));
    let pool = WarmPoolSpec {
        min_size: 1,
        max_group_prepared_capacity: Some(1),
        pool_state: "Stopped".into(),
        reuse_on_scale_in: false,
    };
    aws.write(&to_web(GroupWrite::PutWarmPool(pool.clone()))).await.unwrap();
    moto.linger(3);
    moto.call("autoscaling", "DeleteWarmPool", json!({"AutoScalingGroupName": "web", "ForceDelete": true}));
    assert!(aws.groups(&web).await.unwrap()[0].warm_pool.as_ref().unwrap().deleting);
    aws.write(&to_web(GroupWrite::PutWarmPool(pool))).await.unwrap();
    assert_eq!(aws.auto_scaling().warm_instances(&"web".into()).await.unwrap().len(), 1);
    aws.write(&to_web(GroupWrite::DeleteWarmPool)).await.unwrap();
    assert_eq!(aws.groups(&web).await.unwrap()[0].warm_pool, None);
    aws.write(&to_web(GroupWrite::Delete)).await.unwrap();
    assert_eq!(aws.groups(&web).await, Ok(vec![]));
}

#[tokio::test]
async fn balancers_are_detached_even_when_one_already_is() {
    let (aws, seed, moto) = start();
    let arn = |name| format!("arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/{name}/0123456789abcdef");
    let (a, b, c) = (&arn("a"), &arn("b"), &arn("c"));
    moto.seed(json!({"target_groups": [a, b, c], "load_balancers": ["a", "b", "c"]}));
    populate(&aws, &seed).await;
    for write in [
        GroupWrite::AttachTargetGroups(set(&[a, b])),
        GroupWrite::DetachTargetGroups(set(&[b, c])),
        GroupWrite::AttachLoadBalancers(set(&["a", "b"])),
        GroupWrite::DetachLoadBalancers(set(&["b", "c"])),
    ] {
        assert_eq!(aws.write(&to_web(write)).await, Ok(Written::Done));
    }
    let spec = aws.groups(&Select::Named(set(&["web"]))).await.unwrap().remove(0).spec;
    assert_eq!((spec.target_groups, spec.load_balancers), (set(&[a]), set(&["a"])));
}

#[tokio::test(start_paused = true)]
async fn many_pools_are_written_under_throttling_and_read_in_few_calls() {
    let (_, seed, moto) = start();
    let aws = in_virtual_time(&moto);
    let names: BTreeSet<String> = (0..105).map(|n| format!("pool-{n}")).collect();
    moto.throttle(0.1);
    let create = async |name: &String| {
        aws.write(&create_template(&seed, name, "us")).await?;
        aws.write(&create_group(&seed, name, "us")).await
    };
    try_join_all(names.iter().map(create)).await.unwrap();
    moto.heal();
    assert!(moto.take_calls().iter().any(|call| call.error.is_some()));

    let ours = Select::Tagged(vec![("poolwright/owner".into(), Some("us".into()))]);
    assert_eq!(aws.groups(&ours).await.unwrap().len(), 105);
    assert_eq!(aws.groups(&Select::Named(names.clone())).await.unwrap().len(), 105);
    assert_eq!(aws.templates(&ours).await.unwrap().len(), 105);
    assert_eq!(aws.latest_versions(&names).await.unwrap().len(), 105);
    assert_eq!(moto.take_calls().len(), 2 + 2 + 1 + 1);
}

#[tokio::test]
async fn exports_and_parameters_are_found_by_name() {
    let (aws, _, moto) = start();
    moto.seed(json!({"exports": {"wanted": "subnet-1", "other": "subnet-2"}}));
    assert_eq!(
        aws.lookups().exports(&set(&["wanted", "missing"])).await,
        Ok([("wanted".into(), "subnet-1".into())].into())
    );
    let values: BTreeMap<_, _> = (0..12).map(|n| (format!("/images/{n}"), format!("ami-{n}"))).collect();
    for (name, value) in &values {
        moto.call("ssm", "PutParameter", json!({"Name": name, "Value": value, "Type": "String"}));
    }
    assert_eq!(aws.lookups().parameters(&values.keys().cloned().collect()).await, Ok(values));
}

#[tokio::test]
async fn a_denied_read_is_an_error_that_names_the_action() {
    let (aws, seed, moto) = start();
    populate(&aws, &seed).await;
    moto.deny("GetRolePolicy");
    moto.deny("DescribeLaunchTemplateVersions");
    moto.deny("DescribeCluster");
    for (error, action) in [
        (aws.iam().role("web").await.unwrap_err(), "iam:GetRolePolicy"),
        (aws.auto_scaling().versions("web", 1).await.unwrap_err(), "ec2:DescribeLaunchTemplateVersions"),
        (aws.lookups().cluster(&seed.cluster).await.unwrap_err(), "eks:DescribeCluster"),
    ] {
        assert_eq!((error.kind, error.action.as_str()), (ErrorKind::Denied, action));
    }
}
