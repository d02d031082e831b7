//! Retries, deadlines and the errors that follow them.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::script::{Reply, refusal, result, scripted};
use crate::aws::Aws;
use crate::model::write::{GroupUpdate, GroupWrite, IamWrite, Write, Written};
use crate::ports::{CloudRead, CloudWrite, ErrorKind, Groups, Select};
use crate::testing::contract::set;

fn update() -> Write {
    Write::Group("web".into(), GroupWrite::from(GroupUpdate { max_size: Some(3), ..GroupUpdate::default() }))
}

/// Failures that pass: how each ends when it does not, what was waited for, and for how many seconds.
fn passing() -> [(Reply, ErrorKind, &'static str, u64); 10] {
    let profile = "Value (web) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name";
    [
        (refusal(400, "Throttling", "Rate exceeded"), ErrorKind::Throttled, "AWS to stop throttling", 300),
        (refusal(500, "ResourceContention", "busy"), ErrorKind::Refused, "another change", 120),
        (refusal(409, "ConcurrentModification", "busy"), ErrorKind::Refused, "another change", 120),
        (refusal(400, "ScalingActivityInProgress", "busy"), ErrorKind::Refused, "a scaling activity", 300),
        (refusal(400, "InstanceRefreshInProgress", "busy"), ErrorKind::Refused, "an instance refresh", 60),
        (refusal(400, "ValidationError", profile), ErrorKind::Refused, "IAM to propagate", 120),
        (refusal(403, "ExpiredToken", "expired"), ErrorKind::Credentials, "fresh credentials", 0),
        (Reply::Http(502, "<html>Bad Gateway".into()), ErrorKind::Unavailable, "the service to answer", 20),
        (Reply::Dropped, ErrorKind::Unavailable, "the service to answer", 20),
        (Reply::Silence, ErrorKind::Unavailable, "the service to answer", 60),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_passes_is_waited_out() {
    for (reply, ..) in passing() {
        let (aws, script) = scripted([reply, result("UpdateAutoScalingGroup", "")]);
        assert_eq!(aws.write(&update()).await, Ok(Written::Done));
        assert_eq!(script.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn every_wait_has_a_deadline_and_says_what_it_was_for() {
    for (reply, kind, awaited, seconds) in passing() {
        let started = Instant::now();
        let error = scripted([reply]).0.write(&update()).await.unwrap_err();
        assert_eq!((error.kind, error.action.as_str()), (kind, "autoscaling:UpdateAutoScalingGroup"));
        assert!(error.message.contains(&format!("s for {awaited}")), "{error}");
        assert_eq!(started.elapsed().as_secs(), seconds, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lasting_refusal_is_not_tried_again() {
    for (code, kind) in [
        ("ValidationError", ErrorKind::Refused),
        ("AccessDenied", ErrorKind::Denied),
        ("InvalidClientTokenId", ErrorKind::Credentials),
    ] {
        let (aws, script) = scripted([refusal(400, code, "its own words")]);
        let error = aws.write(&update()).await.unwrap_err();
        assert_eq!((error.kind, error.message), (kind, format!("{code}: its own words")));
        assert_eq!(script.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_role_is_waited_for_but_a_mistyped_policy_is_not() {
    let attach = Write::Iam("web".into(), IamWrite::AttachPolicy("arn:aws:iam::aws:policy/Typo".into()));
    for (message, succeeds) in [
        ("The role with name web cannot be found.", true),
        ("Policy arn:aws:iam::aws:policy/Typo does not exist or is not attachable.", false),
    ] {
        let (aws, _) = scripted([refusal(404, "NoSuchEntity", message), result("AttachRolePolicy", "")]);
        assert_eq!(aws.write(&attach).await.is_ok(), succeeds);
    }
}

#[tokio::test(start_paused = true)]
async fn eks_is_given_time_to_learn_of_a_role_under_one_token() {
    let unknown = r#"{"__type": "InvalidParameterException", "message": "The specified principalArn is invalid: invalid principal."}"#;
    let (aws, script) = scripted([Reply::Http(400, unknown.into()), Reply::Http(200, "{}".into())]);
    let entry = crate::model::desired::AccessEntry { principal: "arn".into(), kind: "EC2_LINUX".into() };
    aws.write(&Write::CreateAccessEntry { cluster: "prod".into(), entry, tags: [].into() }).await.unwrap();
    let requests = script.requests();
    assert!(requests[0].contains("clientRequestToken") && requests[0] == requests[1]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_not_the_services_own_is_never_absence() {
    let names = set(&["web"]);
    let web = Select::Named(names.clone());
    for (status, body) in [(404, "Not Found"), (200, ""), (200, "<html><body>Sign in</body></html>"), (200, "{}")] {
        let (aws, _) = scripted([Reply::Http(status, body.into())]);
        let failed = [
            aws.groups(&web).await.is_err(),
            aws.auto_scaling().hooks(&"web".into()).await.is_err(),
            aws.templates(&web).await.is_err(),
            aws.latest_versions(&names).await.is_err(),
            aws.lookups().images(&names).await.is_err(),
            aws.iam().role("web").await.is_err(),
            aws.iam().profiles("/").await.is_err(),
            aws.lookups().cluster("prod").await.is_err(),
            aws.eks().access_entries("prod").await.is_err(),
            aws.lookups().parameters(&names).await.is_err(),
        ];
        assert_eq!(failed, [true; 10], "{status} {body}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_stops_short_is_not_a_shorter_list() {
    let start = "<DescribeAutoScalingGroupsResponse><DescribeAutoScalingGroupsResult><AutoScalingGroups>";
    let error = scripted([Reply::Http(200, start.into())]).0.groups(&Select::Named(set(&["web"]))).await.unwrap_err();
    assert!(error.message.contains("cut short"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_sign_in_page_is_not_a_write_that_was_made() {
    let entry = Write::DeleteAccessEntry { cluster: "prod".into(), principal: "arn".into() };
    for write in [update(), Write::Iam("web".into(), IamWrite::DeleteRole), entry] {
        let (aws, _) = scripted([Reply::Http(200, "<html><body>Sign in</body></html>".into())]);
        assert_eq!(aws.write(&write).await.map_err(|error| error.kind), Err(ErrorKind::Unavailable), "{write:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_has_answered_is_given_longer_to_come_back() {
    let (aws, _) = scripted([result("UpdateAutoScalingGroup", ""), Reply::Unreachable]);
    aws.write(&update()).await.unwrap();
    for (aws, seconds) in [(aws, 20), (scripted([Reply::Unreachable]).0, 2)] {
        let error = aws.write(&update()).await.unwrap_err();
        assert!(error.message.contains(&format!("waited {seconds}s for the endpoint")), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_whose_reply_was_lost_waits_until_reads_show_it() {
    let tag = "<Tags><member><Key>owner</Key><Value>us</Value></member></Tags>";
    let (aws, _) = scripted([
        Reply::Dropped,
        refusal(409, "EntityAlreadyExists", "Instance Profile web already exists."),
        refusal(404, "NoSuchEntity", "Instance Profile web cannot be found."),
        result("GetInstanceProfile", &format!("<InstanceProfile>{tag}</InstanceProfile>")),
    ]);
    let create = IamWrite::CreateProfile { path: "/".into(), tags: [("owner".into(), "us".into())].into() };
    assert_eq!(aws.write(&Write::Iam("web".into(), create)).await, Ok(Written::Done));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_for_throttling_holds_for_a_crowd_of_calls() {
    let (aws, _) = scripted([refusal(400, "Throttling", "Rate exceeded")]);
    let outcomes = timeout(Duration::from_secs(330), join_all((0..64).map(|_| aws.iam().role("web")))).await.unwrap();
    assert!(outcomes.into_iter().all(|outcome| outcome.unwrap_err().kind == ErrorKind::Throttled));
}

#[tokio::test(start_paused = true)]
async fn an_error_never_quotes_a_credential() {
    let echo = "dummy-secret is wrong.\n\nThe Canonical String should have been x-amz-security-token:dummy-token";
    let error = scripted([refusal(403, "SignatureDoesNotMatch", echo)]).0.lookups().account().await.unwrap_err();
    assert_eq!(error.message, "SignatureDoesNotMatch: [redacted] is wrong.");
}

#[tokio::test(start_paused = true)]
async fn calls_in_flight_are_bounded_and_iam_gets_fewest() {
    let (aws, script) = scripted([Reply::Silence]);
    let (moment, web) = (Duration::from_secs(1), "web".into());
    timeout(moment, join_all((0..50).map(|_| aws.iam().role("web")))).await.unwrap_err();
    assert_eq!(script.requests().len(), 16);
    timeout(moment, join_all((0..50).map(|_| aws.auto_scaling().hooks(&web)))).await.unwrap_err();
    assert_eq!(script.requests().len(), 16 + 20);
}

#[tokio::test(start_paused = true)]
async fn a_throttling_service_is_soon_asked_little() {
    let (aws, script) = scripted([refusal(400, "Throttling", "Rate exceeded")]);
    timeout(Duration::from_secs(2), join_all((0..500).map(|_| aws.iam().role("web")))).await.unwrap_err();
    assert!(script.requests().len() < 70, "{}", script.requests().len());
}

#[tokio::test]
async fn an_endpoint_that_refuses_connections_is_given_up_on() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let error = Aws::at(&format!("http://{}", socket.local_addr().unwrap()), "us-west-2")
        .lookups()
        .account()
        .await
        .unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unavailable);
    assert!(error.message.starts_with("could not connect") && error.message.contains("refused"), "{error}");
}
