use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Fleet, Found, convert};
use crate::config::file::Pool;
use crate::import::{Imported, defaults};
use crate::model::facts::{Account, ClusterFacts, Facts, Image};
use crate::model::labels::Taint;
use crate::model::live::Group;
use crate::model::node_group::NodeGroup;
use crate::model::spec::{GroupSpec, GroupTag, TemplateData, Volume};
use crate::testing::fuzz::seeded;
use crate::{config, desired};

const IMAGE: &str = "ami-0123456789abcdef0";
const ENABLED: (&str, &str) = ("k8s.io/cluster-autoscaler/enabled", "true");
const MANAGED: (&str, &str) = ("eks:nodegroup-name", "web-20250301101530123400000007");
const STACK: &str = "aws:cloudformation:stack-name";

/// Of 1 to 8 nodes, and at 6.
fn group(name: &str, tags: &[(&str, &str)]) -> Found {
    let spec = GroupSpec { min_size: 1, max_size: 8, subnets: ["subnet-1".to_owned()].into(), ..GroupSpec::default() };
    let tags = tags.iter().map(|(key, value)| ((*key).to_owned(), GroupTag::propagated(*value))).collect();
    let template = TemplateData {
        image_id: Some(IMAGE.into()),
        instance_type: Some("m6i.large".into()),
        instance_profile: Some("arn:aws:iam::123456789012:instance-profile/nodes".into()),
        security_group_ids: ["sg-1".to_owned()].into(),
        user_data: Some("join".into()),
        ..TemplateData::default()
    };
    let group = Group { name: name.into(), spec, tags, desired_capacity: 6, ..Group::default() };
    let node_group = group.tag(MANAGED.0).map(|name| NodeGroup { name: name.into(), ..NodeGroup::default() });
    Found { group, template: Some(template), node_group, ..Found::default() }
}

fn fleet(groups: impl IntoIterator<Item = Found>) -> Fleet {
    let root = Volume { size: Some(20), kind: Some("gp2".into()), delete_on_termination: true, ..Volume::default() };
    let image =
        Image { root_device: "/dev/xvda".into(), disks: [("/dev/xvda".into(), root)].into(), ..Image::default() };
    let facts = Facts {
        account: Account { id: "123456789012".into(), partition: "aws".into() },
        cluster: Some(ClusterFacts {
            version: "1.34".into(),
            security_group_id: Some("sg-c".into()),
            ..ClusterFacts::default()
        }),
        images: [(IMAGE.to_owned(), image)].into(),
        ..Facts::default()
    };
    let groups = groups.into_iter().collect();
    Fleet { cluster: "prod".into(), region: "us-west-2".into(), groups, facts, ..Fleet::default() }
}

/// The import has to need nothing more.
#[track_caller]
fn ready(fleet: &Fleet) -> (Vec<Pool>, Imported) {
    let imported = convert(fleet).unwrap();
    let mut loaded = config::load("cluster.yaml", imported.text.as_bytes());
    loaded.check(desired::check);
    assert!(imported.to_do.is_empty() && !loaded.has_errors(), "{}", imported.text);
    (loaded.config.unwrap().file.worker.node_pools, imported)
}

fn with_autoscaler(fleet: Fleet) -> Fleet {
    Fleet { autoscaler_role: Some("arn:aws:iam::123456789012:role/autoscaler".into()), ..fleet }
}

#[test]
fn what_no_node_could_launch_with_once_the_old_group_is_gone_is_work_left() {
    fn data(fleet: &mut Fleet) -> &mut TemplateData {
        fleet.groups[0].template.as_mut().unwrap()
    }
    let changes: [fn(&mut Fleet); 5] = [
        |fleet| fleet.facts.images.clear(),
        |fleet| fleet.facts.launch.missing_key_pairs = ["ops".to_owned()].into(),
        |fleet| fleet.facts.launch.missing_security_groups = ["sg-1".to_owned()].into(),
        |fleet| data(fleet).key_name = Some("eksctl-prod-nodegroup-web-0a:1b".into()),
        |fleet| data(fleet).user_data = Some("join --node-labels=alpha.eksctl.io/nodegroup-name=web".into()),
    ];
    for (change, key) in changes.into_iter().zip(["amiId", "keyName", "securityGroupIds", "keyName", "userData"]) {
        let mut fleet = fleet([group("old", &[(STACK, "web")])]);
        data(&mut fleet).key_name = Some("ops".into());
        data(&mut fleet).user_data = Some("join --node-labels=eks.amazonaws.com/nodegroup-image=a".into());
        ready(&fleet);
        change(&mut fleet);
        let to_do = convert(&fleet).unwrap().to_do;
        assert!(to_do.iter().any(|line| line.contains(&format!(": {key}: "))), "{key}: {to_do:#?}");
    }
}

#[test]
fn the_api_servers_of_kops_are_no_pool() {
    let (pools, imported) = ready(&fleet([group("api", &[("k8s.io/role/apiserver", "1")]), group("web", &[])]));
    assert!(pools.len() == 1 && imported.text.contains("group api is left out"), "{}", imported.text);
}

#[test]
fn an_autoscalers_tag_that_is_false_is_not_turned_on_without_a_word() {
    let imported = convert(&with_autoscaler(fleet([group("web", &[(ENABLED.0, "false")])]))).unwrap();
    assert!(matches!(&imported.to_do[..], [only] if only.contains("is false")), "{}", imported.text);
}

#[test]
fn a_pool_is_named_without_what_tools_add() {
    let (pools, _) = ready(&fleet([
        group("prod-api2021060409301234560000000e", &[]),
        group("prod-api-20250301101530123400000007", &[]),
        group("eks-web-0c5e", &[MANAGED]),
        group("prod-jobs-NodeGroup-1KX7Q0ZP3M9AB", &[(STACK, "prod-jobs")]),
        group("nodes.prod", &[]),
        group("build-2024", &[]),
    ]));
    let names = Vec::from_iter(pools.iter().map(|pool| pool.name.as_str()));
    assert_eq!(names, ["api", "api-v2", "web", "jobs", "nodes", "build-2024"]);
}

#[test]
fn nine_groups_share_their_settings_and_their_notes() {
    let mut groups = Vec::from_iter((1..=9).map(|number| group(&format!("g{number}"), &[("team", "web")])));
    for found in &mut groups[..2] {
        found.template.as_mut().unwrap().other.insert("kernelId".into(), "aki-1".into());
        found.template.as_mut().unwrap().user_data = Some("join later".into());
    }
    let (pools, imported) = ready(&fleet(groups));
    assert_eq!([&pools[1], &pools[2]].map(|pool| pool.user_data.as_deref()), [Some("join later"), Some("join")]);
    for (text, count) in [("instance-profile/nodes", 1), ("team: web", 1), ("AZRebalance", 1), ("adopt: true", 9)] {
        assert_eq!(imported.text.matches(text).count(), count, "{text} in\n{}", imported.text);
    }
    for start in ["every pool: apply suspends AZRebalance", "pools g1, g2: the template's kernelId"] {
        assert!(imported.notes.iter().any(|note| note.starts_with(start)), "{:#?}", imported.notes);
    }
}

#[test]
fn the_tags_that_eks_gives_every_node_group_demand_no_autoscaler_and_the_running_size_is_kept() {
    let managed = || fleet([group("eks-web", &[MANAGED, ENABLED])]);
    let (pools, imported) = ready(&managed());
    assert_eq!((pools[0].is_autoscaled(), pools[0].sizes()), (false, (6, 8)));
    assert!(!imported.text.contains("\naddons:") && imported.text.contains("the pool is not autoscaled"));

    let (pools, imported) = ready(&with_autoscaler(managed()));
    assert_eq!((pools[0].is_autoscaled(), pools[0].sizes()), (true, (1, 8)));
    assert!(imported.text.contains("credentials: PodIdentity"), "{}", imported.text);
}

#[test]
fn what_eks_put_on_custom_nodes_after_they_joined_is_a_to_do_and_so_is_a_copied_tag() {
    let mut found = group("eks-web", &[MANAGED]);
    let taint = Taint { key: "dedicated".into(), value: "web".into(), effect: "NoSchedule".into() };
    found.node_group.as_mut().unwrap().taints.push(taint);
    let copy = Found { node_group: None, ..group("copy", &[MANAGED]) };
    for (found, text) in [(found, "register dedicated=web:NoSchedule"), (copy, "if the tag is a copy")] {
        let to_do = convert(&fleet([found])).unwrap().to_do;
        assert!(to_do.len() == 1 && to_do[0].contains(text), "{to_do:?}");
    }
}

#[test]
fn an_autoscaled_pool_that_replaces_a_group_has_a_node_to_prove_it() {
    let mut found = group("old", &[(STACK, "nodes"), ENABLED]);
    found.group.spec.min_size = 0;
    assert_eq!(ready(&with_autoscaler(fleet([found]))).0[0].sizes(), (1, 8));
}

#[test]
fn no_node_template_tag_makes_a_file_that_is_refused() {
    let tags = [
        ("label/node-role.kubernetes.io/node", ""),
        ("label/cluster-autoscaler-supported", "true"),
        ("label/team", "two words"),
        ("taint/dedicated", "true"),
        ("taint/gpu", "a b:NoSchedule"),
        ("resources/memory", "plenty"),
        ("autoscaling-options/scaledownunneededtime", "soon"),
        ("autoscaling-options/unheardof", "1"),
        ("other", "1"),
    ];
    for (key, value) in tags {
        let key = format!("k8s.io/cluster-autoscaler/node-template/{key}");
        for more in [&[ENABLED][..], &[ENABLED, (STACK, "nodes")], &[]] {
            let found = group("old", &[&[(key.as_str(), value)], more].concat());
            let (pools, imported) = ready(&with_autoscaler(fleet([found])));
            assert!(pools[0].instance_tags.contains_key(&key) || imported.notes.concat().contains(&key), "{key}");
        }
    }
}

#[test]
fn what_aws_lists_and_no_request_takes_is_left_out_with_a_note() {
    let mut found = group("old", &[]);
    found.group.spec.metrics = ["WarmPoolMinSize", "GroupOfTomorrow"].map(str::to_owned).into();
    found.group.spec.suspended_processes = ["RemoveFromLoadBalancerLowPriority".to_owned()].into();
    let (pools, imported) = ready(&fleet([found, group("other", &[("kubernetes.io/cluster/staging", "owned")])]));
    assert_eq!(pools[0].auto_scaling_group.metrics_collection.as_ref().unwrap().metrics, ["WarmPoolMinSize"]);
    for text in ["GroupOfTomorrow", "LowPriority", "group other is left out: it is tagged for another cluster"] {
        assert!(imported.notes.concat().contains(text), "{text}");
    }
}

#[test]
fn a_new_group_gets_the_old_ones_placement_and_the_images_own_disk() {
    let mut found = group("old", &[(STACK, "nodes")]);
    found.group.extras.placement_group = Some("close".into());
    found.group.extras.other.insert("default cooldown");
    let (pools, imported) = ready(&fleet([found]));
    assert_eq!(pools[0].placement.as_ref().unwrap().group_name, "close");
    assert_eq!((pools[0].root_volume.size, pools[0].root_volume.encrypted), (20, false));
    assert!(imported.notes.concat().contains("default cooldown is not carried over"));
}

#[test]
fn what_no_key_can_say_is_a_to_do() {
    type Edit = fn(&mut TemplateData);
    let table: [(Edit, &str); 4] = [
        (|data| data.metadata_options.instance_metadata_tags = Some("enabled".into()), "InstanceMetadataTags"),
        (|data| data.tenancy = Some("host".into()), "Dedicated Hosts"),
        (|data| drop(data.other.insert("securityGroups".into(), "nodes".into())), "named nodes"),
        (|data| _ = data.security_group_ids.insert("sg-c".into()), "one of sg-1, sg-c"),
    ];
    for (edit, text) in table {
        let mut fleet = fleet([group("old", &[(STACK, "nodes")])]);
        let tagged = [("kubernetes.io/cluster/prod".to_owned(), "owned".to_owned())];
        fleet.facts.launch.security_group_tags.insert("sg-1".into(), tagged.into());
        edit(fleet.groups[0].template.as_mut().unwrap());
        let to_do = convert(&fleet).unwrap().to_do;
        assert!(to_do.len() == 1 && to_do[0].contains(text), "{to_do:?}");
    }
}

/// Free-form settings, with few keys and values so that pools often agree.
fn any_settings() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(vec![json!(1), json!(1), json!("a"), json!([1]), json!({})]);
    let map = |inner: BoxedStrategy<Value>| prop::collection::btree_map("[ab]", inner, 1..3).prop_map(Value::from_iter);
    map(leaf.prop_recursive(2, 6, 2, map).boxed())
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn defaults_give_each_pool_back_as_it_was(all in prop::collection::vec(any_settings(), 2..4)) {
        let pool = |(index, config)| json!({"name": format!("p{index}"), "kubelet": {"config": config}});
        let load = |worker: Value| {
            let subnets = json!([{"name": "a", "id": "subnet-1"}]);
            let file = json!({"clusterName": "prod", "region": "us-west-2", "subnets": subnets, "worker": worker});
            config::load("cluster.yaml", file.to_string().as_bytes()).config.unwrap().file.worker.node_pools
        };
        let mut pools: Vec<Value> = all.into_iter().enumerate().map(pool).collect();
        let whole = load(json!({"nodePools": pools}));
        let shared = defaults::extract(&mut pools);
        prop_assert_eq!(load(json!({"defaults": shared, "nodePools": pools})), whole);
    }
}

#[test]
fn a_cluster_that_another_file_manages_part_of_gives_a_file_with_its_own_owner() {
    let ours = |name, owner| {
        group(name, &[("poolwright/cluster", "prod"), ("poolwright/pool", name), ("poolwright/owner", owner)])
    };
    let owner = |fleet: &Fleet| {
        let file = config::read_foreign("cluster.yaml", ready(fleet).1.text.as_bytes()).unwrap();
        file["owner"].as_str().map(str::to_owned)
    };
    assert_eq!(owner(&fleet([group("web", &[]), ours("a", "team")])), None);
    assert_eq!(
        owner(&fleet([group("web", &[]), ours("a", "default"), ours("b", "imported-1")])).unwrap(),
        "imported-2"
    );

    let role = "arn:aws:iam::123456789012:role/prod-us-west-2-addon@autoscaler";
    let tags = [ENABLED, ("k8s.io/cluster-autoscaler/prod", "owned")];
    let shared = Fleet { autoscaler_role: Some(role.into()), ..fleet([group("web", &tags)]) };
    assert_eq!(owner(&shared).unwrap(), "imported-1");
    let text = ready(&shared).1.text;
    assert!(text.contains("PodIdentity") && !text.contains("roleArn"), "{text}");
}

#[test]
fn a_group_with_no_room_for_our_tags_is_work_left() {
    let with_tags = |count| {
        let mut found = group("web", &[]);
        found.group.tags.extend((0..count).map(|number| (format!("key-{number}"), GroupTag::group_only("a"))));
        convert(&fleet([found])).unwrap().to_do.join("\n")
    };
    assert_eq!(with_tags(20), "");
    assert!(with_tags(46).contains("no room for poolwright's tags; remove 5"));
}
