//! Replies that AWS gives and moto does not.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::script::{Reply, refusal, result, scripted};
use crate::model::live::{Group, Lifecycle, VersionRef};
use crate::model::spec::{MixedInstances, TemplateData, Volume};
use crate::model::write::{GroupWrite, Write};
use crate::ports::{CloudRead, CloudWrite, ErrorKind, Groups, Select};
use crate::testing::contract::set;

fn groups(members: &[&str], token: &str) -> Reply {
    let sizes = "<MinSize>0</MinSize><MaxSize>9</MaxSize><DesiredCapacity>1</DesiredCapacity>";
    let member = |xml| format!("<member><AutoScalingGroupName>web</AutoScalingGroupName>{sizes}{xml}</member>");
    let members: String = members.iter().map(member).collect();
    let page = format!("<AutoScalingGroups>{members}</AutoScalingGroups><NextToken>{token}</NextToken>");
    result("DescribeAutoScalingGroups", &page)
}

fn web() -> Select {
    Select::Named(set(&["web"]))
}

async fn group(xml: &str) -> Group {
    scripted([groups(&[xml], "")]).0.groups(&web()).await.unwrap().remove(0)
}

fn versions(templates: &[&str], data: &str, token: &str) -> Reply {
    let rest = format!("<versionNumber>1</versionNumber><launchTemplateData>{data}</launchTemplateData>");
    let item = |name| format!("<item><launchTemplateName>{name}</launchTemplateName>{rest}</item>");
    let items: String = templates.iter().map(item).collect();
    let page = format!("<launchTemplateVersionSet>{items}</launchTemplateVersionSet><nextToken>{token}</nextToken>");
    Reply::Http(200, format!("<DescribeLaunchTemplateVersionsResponse>{page}</DescribeLaunchTemplateVersionsResponse>"))
}

async fn template(data: &str) -> TemplateData {
    scripted([versions(&["web"], data, "")]).0.auto_scaling().versions("web", 1).await.unwrap().remove(0).data
}

#[tokio::test]
async fn an_empty_page_with_a_token_is_not_the_end() {
    let (aws, script) = scripted([groups(&[], "a"), groups(&[], "b"), groups(&[""], "")]);
    assert_eq!(aws.groups(&web()).await.unwrap().len(), 1);
    assert!(script.requests()[2].contains("NextToken=b"));
}

#[tokio::test]
async fn tokens_that_go_round_are_an_error() {
    let (aws, script) = scripted([groups(&[], "a"), groups(&[], "b"), groups(&[], "a")]);
    assert_eq!(aws.groups(&web()).await.unwrap_err().kind, ErrorKind::Unavailable);
    assert_eq!(script.requests().len(), 3);
}

fn activities(listed: &[(&str, &str, u32)], token: &str) -> Reply {
    let member = |(what, status, minute): &(&str, &str, u32)| {
        let start = format!("<StartTime>1970-01-01T00:{minute:02}:00Z</StartTime>");
        format!("<member><Description>{what}</Description><StatusCode>{status}</StatusCode>{start}</member>")
    };
    let members: String = listed.iter().map(member).collect();
    result("DescribeScalingActivities", &format!("<Activities>{members}</Activities><NextToken>{token}</NextToken>"))
}

#[tokio::test]
async fn a_failed_launch_is_found_behind_empty_pages_and_running_activities() {
    let (launch, end) = ("Launching a new EC2 instance", "Terminating EC2 instance");
    let since = Timestamp::from_second(600).unwrap();
    for (last, expected) in [
        (activities(&[(launch, "Failed", 11)], "c"), Ok(true)),
        (activities(&[(end, "Successful", 9)], "c"), Ok(false)),
        (activities(&[], "a"), Err(ErrorKind::Unavailable)),
    ] {
        let running = activities(&[(end, "MidLifecycleAction", 1)], "b");
        let (aws, script) = scripted([activities(&[], "a"), running, last]);
        let failure = aws.launch_failure(&"web".into(), since).await;
        assert_eq!(failure.map(|found| found.is_some()).map_err(|error| error.kind), expected);
        assert_eq!(script.requests().len(), 3);
    }
}

#[tokio::test]
async fn a_terminate_whose_reply_is_lost_is_judged_by_a_look_and_not_sent_again() {
    let terminate = Write::Group("web".into(), GroupWrite::Terminate { instance: "i-1".into(), decrement: true });
    for (state, done) in [("Terminating:Wait", true), ("InService", false)] {
        let instance = format!("<InstanceId>i-1</InstanceId><LifecycleState>{state}</LifecycleState>");
        let look = groups(&[&format!("<Instances><member>{instance}</member></Instances>")], "");
        let (aws, script) = scripted([Reply::Dropped, look]);
        assert_eq!(aws.write(&terminate).await.is_ok(), done);
        assert_eq!(script.requests().iter().filter(|body| body.contains("Action=Terminate")).count(), 1);
    }
}

#[tokio::test]
async fn leaving_standby_is_asked_for_once_and_judged_by_a_look_when_in_doubt() {
    let exit = Write::Group("web".into(), GroupWrite::ExitStandby("i-1".into()));
    let (aws, script) = scripted([result("ExitStandby", "<Activities/>")]);
    aws.write(&exit).await.unwrap();
    let sent = script.requests().concat();
    assert!(sent.contains("InstanceIds.member.1=i-1") && sent.contains("AutoScalingGroupName=web"), "{sent}");

    let states = [("Pending:Wait", true), ("InService", true), ("Standby", false), ("Terminating", false)];
    for reply in [Reply::Dropped, refusal(400, "ValidationError", "The instance i-1 is not in Standby.")] {
        for (state, done) in states {
            let instance = format!("<InstanceId>i-1</InstanceId><LifecycleState>{state}</LifecycleState>");
            let look = groups(&[&format!("<Instances><member>{instance}</member></Instances>")], "");
            let (aws, script) = scripted([reply.clone(), look]);
            assert_eq!(aws.write(&exit).await.is_ok(), done, "{reply:?} {state}");
            assert_eq!(script.requests().iter().filter(|body| body.contains("Action=ExitStandby")).count(), 1);
        }
    }
}

#[tokio::test]
async fn a_list_of_names_that_is_refused_is_not_absence() {
    let (aws, _) = scripted([refusal(400, "ValidationError", "AutoScalingGroup name not found - other")]);
    assert_eq!(aws.groups(&Select::Named(set(&["web", "other"]))).await.unwrap_err().kind, ErrorKind::Refused);
}

#[tokio::test]
async fn a_group_with_an_operator_or_a_size_in_other_units_is_not_rolled() {
    for (xml, why) in [
        ("<Operator><Principal>eks.amazonaws.com</Principal></Operator>", "eks.amazonaws.com operates it"),
        ("<DesiredCapacityType>vcpu</DesiredCapacityType>", "its size is in vcpu"),
    ] {
        assert!(group(xml).await.unrollable.unwrap().starts_with(why));
    }
    assert_eq!(group("<Operator/><DesiredCapacityType>units</DesiredCapacityType>").await.unrollable, None);
}

#[tokio::test]
async fn only_the_strongest_deletion_protection_stands_in_our_way() {
    for (protection, stands) in [("none", false), ("prevent-force-deletion", false), ("prevent-all-deletion", true)] {
        assert_eq!(group(&format!("<DeletionProtection>{protection}</DeletionProtection>")).await.undeletable, stands);
    }
}

#[tokio::test]
async fn given_nothing_it_asks_nothing() {
    let (aws, script) = scripted([refusal(400, "Unexpected", "")]);
    let none = set(&[]);
    for select in [Select::Named(set(&[])), Select::Tagged(vec![])] {
        futures::try_join!(aws.groups(&select), aws.templates(&select)).unwrap();
    }
    futures::try_join!(aws.lookups().exports(&none), aws.lookups().parameters(&none), aws.latest_versions(&none))
        .unwrap();
    futures::try_join!(
        aws.lookups().subnet_zones(&none),
        aws.lookups().instance_types(&none),
        aws.lookups().images(&none)
    )
    .unwrap();
    aws.write(&Write::Group("web".into(), GroupWrite::SuspendProcesses(none))).await.unwrap();
    assert_eq!(script.requests(), [""; 0]);
}

#[tokio::test]
async fn the_search_for_latest_versions_stops_when_all_are_found() {
    let names = ["a", "b", "c", "d", "e"];
    let (aws, script) = scripted([versions(&["a", "b", "c", "d", "e", "theirs"], "", "more")]);
    assert_eq!(aws.latest_versions(&set(&names)).await.unwrap().len(), 5);
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn latest_versions_are_read_one_by_one_when_the_search_fails_or_drags() {
    let names = ["a", "b", "c", "d"];
    for search in [Reply::Http(403, String::new()), Reply::Http(500, String::new()), versions(&["theirs"], "", "more")]
    {
        let replies = [search].into_iter().chain(names.map(|name| versions(&[name], "", "")));
        let (aws, script) = scripted(Vec::from_iter(replies));
        assert_eq!(aws.latest_versions(&set(&names)).await.unwrap().len(), 4);
        let by_name = Vec::from_iter(script.requests().iter().map(|body| body.contains("LaunchTemplateName")));
        assert_eq!(by_name, [false, true, true, true, true]);
    }
}

#[tokio::test]
async fn thousands_of_other_templates_cost_a_search_for_a_hundred_five_pages() {
    let names = Vec::from_iter((100..200).map(|n| format!("ours-{n}")));
    let pages = (0..5).map(|page| versions(&["theirs"], "", &format!("after-{page}")));
    let (aws, script) = scripted(Vec::from_iter(pages.chain(names.iter().map(|name| versions(&[name], "", "")))));
    assert_eq!(aws.latest_versions(&names.into_iter().collect()).await.unwrap().len(), 100);
    assert_eq!(script.requests().iter().filter(|body| !body.contains("LaunchTemplateName")).count(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_warm_pool_that_never_goes_ends_the_wait() {
    let going = groups(&["<WarmPoolConfiguration><Status>PendingDelete</Status></WarmPoolConfiguration>"], "");
    let (aws, _) = scripted([refusal(400, "ResourceInUse", "already being deleted"), going]);
    let error = aws.write(&Write::Group("web".into(), GroupWrite::DeleteWarmPool)).await.unwrap_err();
    assert_eq!(error.message, "waited 15 minutes for AWS to finish deleting the warm pool of group web");
}

#[tokio::test]
async fn a_hook_is_made_anew_only_if_a_put_keeps_a_dropped_field() {
    let hooks = |extra: &str| {
        let named = "<LifecycleHookName>drain</LifecycleHookName><LifecycleTransition>t</LifecycleTransition>";
        result("DescribeLifecycleHooks", &format!("<LifecycleHooks><member>{named}{extra}</member></LifecycleHooks>"))
    };
    let wanted = scripted([hooks("")]).0.auto_scaling().hooks(&"web".into()).await.unwrap().remove("drain").unwrap();
    let (old, put) = ("<NotificationMetadata>old</NotificationMetadata>", result("PutLifecycleHook", ""));
    for (after_put, deleted) in [("", false), (old, true)] {
        let (aws, script) = scripted([hooks(old), put.clone(), hooks(after_put), put.clone()]);
        aws.write(&Write::Group("web".into(), GroupWrite::PutHook("drain".into(), wanted.clone()))).await.unwrap();
        assert_eq!(script.requests().concat().contains("DeleteLifecycleHook"), deleted);
    }
}

#[tokio::test]
async fn a_group_is_read_into_its_normal_form() {
    let read = group(
        "<VPCZoneIdentifier>subnet-b, subnet-a,</VPCZoneIdentifier><MaxInstanceLifetime>0</MaxInstanceLifetime>
         <Status>Delete in progress</Status><WarmPoolSize>2</WarmPoolSize>
         <WarmPoolConfiguration><MaxGroupPreparedCapacity>-1</MaxGroupPreparedCapacity></WarmPoolConfiguration>
         <MixedInstancesPolicy><LaunchTemplate>
           <LaunchTemplateSpecification><LaunchTemplateId>lt-1</LaunchTemplateId>
             <LaunchTemplateName>web</LaunchTemplateName></LaunchTemplateSpecification>
           <Overrides><member><InstanceType>m5.large</InstanceType><WeightedCapacity>2</WeightedCapacity></member>
           </Overrides></LaunchTemplate>
           <InstancesDistribution><SpotMaxPrice>0.500000</SpotMaxPrice></InstancesDistribution>
         </MixedInstancesPolicy>",
    )
    .await;
    let mixed = MixedInstances {
        instance_types: vec!["m5.large".into()],
        instance_requirements: None,
        on_demand_allocation_strategy: "prioritized".into(),
        on_demand_base_capacity: 0,
        on_demand_percentage_above_base_capacity: 100,
        spot_allocation_strategy: "lowest-price".into(),
        spot_instance_pools: Some(2),
        spot_max_price: Some("0.5".into()),
        other: set(&["m5.large has weight 2"]),
    };
    assert_eq!(read.spec.mixed_instances, Some(mixed));
    assert_eq!((read.spec.subnets, read.spec.max_instance_lifetime), (set(&["subnet-a", "subnet-b"]), None));
    let (launch, pool) = (read.launch.unwrap(), read.warm_pool.unwrap());
    assert_eq!((launch.template.as_str(), launch.version, read.deleting), ("web", VersionRef::Default, true));
    assert_eq!((pool.spec.max_group_prepared_capacity, pool.size), (None, 2));
}

#[tokio::test]
async fn lifecycle_states_fold_and_new_ones_are_tolerated() {
    for (state, expected) in [
        ("Pending:Wait", Some(Lifecycle::Pending)),
        ("InService", Some(Lifecycle::InService)),
        ("EnteringStandby", Some(Lifecycle::EnteringStandby)),
        ("Standby", Some(Lifecycle::Standby)),
        ("Terminating:Retained", Some(Lifecycle::Leaving)),
        ("Detaching", Some(Lifecycle::Leaving)),
        ("ReplacingRootVolume:Wait", Some(Lifecycle::Unknown)),
        ("Warmed:SomethingNew", None),
    ] {
        let instance = format!("<InstanceId>i-1</InstanceId><LifecycleState>{state}</LifecycleState>");
        let read = group(&format!("<Instances><member>{instance}</member></Instances>")).await;
        assert_eq!(read.instances.first().map(|instance| instance.state), expected, "{state}");
    }
}

#[tokio::test]
async fn defaults_that_ec2_spells_out_are_no_edit() {
    let read = template(
        "<ebsOptimized>false</ebsOptimized><monitoring><enabled>false</enabled></monitoring><keyName/><userData/>
         <metadataOptions><state>pending</state><httpProtocolIpv6>disabled</httpProtocolIpv6></metadataOptions>
         <placement><tenancy>default</tenancy><groupName>close</groupName><groupId>pg-1</groupId></placement>
         <hibernationOptions><configured>false</configured></hibernationOptions><capacityReservationSpecification/>
         <instanceMarketOptions><marketType>spot</marketType><spotOptions><maxPrice>0.050000</maxPrice>
           <spotInstanceType>one-time</spotInstanceType></spotOptions></instanceMarketOptions>
         <blockDeviceMappingSet><item><deviceName>/dev/xvda</deviceName><ebs><encrypted>false</encrypted></ebs></item>
         </blockDeviceMappingSet>
         <networkInterfaceSet><item><deviceIndex>0</deviceIndex><groupSet><groupId>sg-1</groupId></groupSet></item>
         </networkInterfaceSet>",
    )
    .await;
    let expected = TemplateData {
        placement_group: Some("close".into()),
        spot: true,
        spot_price: Some("0.05".into()),
        volumes: [("/dev/xvda".into(), Volume { delete_on_termination: true, ..Volume::default() })].into(),
        security_group_ids: set(&["sg-1"]),
        ..TemplateData::default()
    };
    assert_eq!(read, expected);
}

#[tokio::test]
async fn a_setting_that_we_never_write_shows() {
    let interface = |xml| format!("<networkInterfaceSet><item>{xml}</item></networkInterfaceSet>");
    let device =
        |xml| format!("<blockDeviceMappingSet><item><deviceName>b</deviceName>{xml}</item></blockDeviceMappingSet>");
    for (xml, setting, value) in [
        ("<disableApiStop>true</disableApiStop>", "disableApiStop", "true"),
        ("<placement><groupId>pg-1</groupId></placement>", "placement.groupId", "pg-1"),
        ("<securityGroupSet><item>open</item></securityGroupSet>", "securityGroups", "open"),
        (&device("<noDevice/>"), "blockDeviceMappings[b].noDevice", "set"),
        (&interface("<interfaceType>efa-only</interfaceType>"), "networkInterfaces[0].interfaceType", "efa-only"),
        (&interface("<subnetId>subnet-1</subnetId>"), "networkInterfaces[0].subnetId", "subnet-1"),
    ] {
        assert_eq!(template(xml).await.other, BTreeMap::from([(setting.to_owned(), value.to_owned())]));
    }
}

#[tokio::test]
async fn user_data_that_is_not_text_equals_nothing_else() {
    let mut seen = vec![TemplateData::default()];
    // The bytes ff and fe, the replacement character that both would decode to, and no base64 at all.
    for encoded in ["/w==", "/g==", "77+9", "not base64"] {
        let read = template(&format!("<userData>{encoded}</userData>")).await;
        assert!(!seen.contains(&read), "{encoded}");
        seen.push(read);
    }
}
