//! Pages with nothing but the token of the next.

use std::collections::BTreeSet;
use std::sync::mpsc;

use serde_json::json;

use super::run_at;
use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{file, full_pool, patched};
use crate::support::moto::SUBNETS;
use crate::support::proxy::{self, Fault, Signed};

/// Every paged call but DescribeScalingActivities, which only a launch that fails leads to.
const PAGED: [&str; 14] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeWarmPool",
    "cloudformation:ListExports",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeLaunchTemplates",
    "ec2:DescribeSubnets",
    "eks:ListAccessEntries",
    "eks:ListPodIdentityAssociations",
    "iam:ListAttachedRolePolicies",
    "iam:ListInstanceProfiles",
    "iam:ListRolePolicies",
];
const READS: [&[&str]; 2] = [&["drift", "-o", "json"], &["status", "-o", "json"]];

/// If the call is paged: its name, and an empty page that leads to the token `onward`.
fn empty_page(signed: &Signed) -> Option<(&'static str, Fault)> {
    let action = match signed.request.target.split('?').next()?.rsplit('/').next()? {
        "access-entries" if !signed.is_write() => "ListAccessEntries",
        "pod-identity-associations" if !signed.is_write() => "ListPodIdentityAssociations",
        _ => signed.request.action(),
    };
    let name = PAGED.into_iter().find(|name| name.split_once(':') == Some((&signed.service, action)))?;
    let result = |xml| format!("<{action}Response><{action}Result>{xml}</{action}Result></{action}Response>");
    let page = match signed.service.as_str() {
        "ec2" => format!("<{action}Response><nextToken>onward</nextToken></{action}Response>"),
        "eks" => json!({"accessEntries": [], "associations": [], "nextToken": "onward"}).to_string(),
        "iam" => result("<IsTruncated>true</IsTruncated><Marker>onward</Marker>"),
        _ => result("<NextToken>onward</NextToken>"),
    };
    Some((name, Fault::Refuse((200, page))))
}

/// Takes the token `onward` out of the request, and says whether it was there.
fn take_token(signed: &mut Signed) -> bool {
    let before = signed.request.clone();
    signed.request.body = before.body.replace("&NextToken=onward", "").replace("&Marker=onward", "");
    signed.request.target = before.target.replace("&nextToken=onward", "");
    signed.request != before
}

fn cluster() -> Cluster {
    let cluster = Cluster::new(&file([full_pool(1)]));
    cluster.aws.seed(json!({"exports": {"network-C": SUBNETS[2]}}));
    let subnets = json!({"subnets": [{"name": "c", "idFromStackOutput": "network-C"}]});
    cluster.workspace.write("cluster.yaml", patched(file([full_pool(1)]), subnets).to_string());
    cluster
}

#[test]
fn an_empty_first_page_of_every_list_is_not_absence() {
    let cluster = cluster();
    let (note, noted) = mpsc::channel();
    let endpoint = proxy::serve(&cluster.aws, move |signed| {
        let (name, page) = empty_page(signed)?;
        if take_token(signed) {
            note.send(name).unwrap();
            return None;
        }
        Some(page)
    });
    run_at(&cluster, &endpoint, &APPLY).exits(0);
    cluster.aws.take_calls();
    run_at(&cluster, &endpoint, &APPLY).exits(0);
    cluster.assert_no_writes();
    for read in READS {
        let (paged, direct) = (run_at(&cluster, &endpoint, read).exits(0).json(), cluster.run(read).json());
        assert_eq!([&paged["changes"], &paged["pools"]], [&direct["changes"], &direct["pools"]]);
    }
    assert_eq!(BTreeSet::from_iter(noted.try_iter()), PAGED.into());
}

#[test]
fn a_token_that_repeats_for_ever_is_an_error_that_names_the_list() {
    let cluster = cluster();
    cluster.apply(&[]).exits(0);
    cluster.aws.take_calls();
    for endless in PAGED {
        let endpoint = proxy::serve(&cluster.aws, move |signed| {
            empty_page(signed).filter(|(name, _)| *name == endless).map(|(_, page)| page)
        });
        let runs = [&APPLY[..]].into_iter().chain(READS);
        let failed = runs.map(|run| run_at(&cluster, &endpoint, run)).find(|outcome| outcome.code != Some(0));
        failed.expect(endless).exits(1).says(&format!("{endless} failed")).says("pages never end");
    }
    cluster.assert_no_writes();
}
