//! Generated groups, imported, adopted, and then given another type and Kubernetes version.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;

use proptest::prelude::*;
use proptest::{collection, option, sample};
use serde_json::{Value, json};

use super::file::{self, LARGE, SMALL, pool};
use super::site::{Given, Site};
use crate::config::lock::Lock;
use crate::import::live::Fleet;
use crate::model::facts::Image;
use crate::model::ids::GroupName;
use crate::model::live::{Launch, VersionRef};
use crate::model::outcome::Outcome;
use crate::model::plan::Plan;
use crate::model::spec::{
    CapacityReservation, CpuOptions, GroupOptions, GroupSpec, GroupTag, GroupTags, MetadataOptions, NetworkInterface,
    PrivateDnsNameOptions, Tags, TemplateData, Volume,
};
use crate::model::write::{GroupWrite, TemplateWrite, Write};
use crate::ports::{CloudWrite, Select};
use crate::run::fleet;
use crate::run::sequence::Run;
use crate::testing::fuzz::seeded;
use crate::{config, desired, import};

const GROUP: &str = "web-20250301101530123400000007";
const PROFILE: &str = "arn:aws:iam::123456789012:instance-profile/nodes";
const IMAGE: &str = "ami-00000000000000133";
const ROOT: &str = "/dev/xvda";
const TAG_KEYS: [&str; 9] = [
    "Name",
    "team",
    "cost center",
    "alpha.eksctl.io/nodegroup-name",
    "k8s.io/cluster-autoscaler/enabled",
    "k8s.io/cluster-autoscaler/node-template/label/team",
    "k8s.io/cluster-autoscaler/node-template/label/node-role.kubernetes.io/node",
    "k8s.io/cluster-autoscaler/node-template/taint/dedicated",
    "k8s.io/cluster-autoscaler/node-template/resources/memory",
];

fn one_of(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    sample::select(words).prop_map(str::to_owned)
}

fn tags() -> impl Strategy<Value = Tags> {
    collection::btree_map(one_of(&TAG_KEYS), one_of(&["", "web", "4Gi", "a:NoSchedule", "two words"]), 0..5)
}

fn volume() -> impl Strategy<Value = Volume> {
    let speeds = (option::of(3000..4000_u32), option::of(125..500_u32));
    let kind = option::of(one_of(&["gp2", "gp3", "standard"]));
    (100..200_u32, kind, speeds, any::<[bool; 2]>(), option::of(one_of(&["alias/nodes"]))).prop_map(
        |(size, kind, (iops, throughput), [encrypted, delete_on_termination], kms_key_id)| Volume {
            size: Some(size),
            kind,
            iops,
            throughput,
            encrypted,
            kms_key_id,
            delete_on_termination,
            snapshot_id: None,
        },
    )
}

prop_compose! {
    /// Without its user data, which needs the cluster.
    fn template()(
        on in any::<[bool; 8]>(),
        volumes in collection::btree_map(one_of(&[ROOT, "/dev/xvdb", "/dev/sdf"]), volume(), 0..3),
        tag_specifications in collection::btree_map(one_of(&["instance", "volume", "network-interface"]), tags(), 0..4),
        (http_tokens, hops) in (option::of(one_of(&["optional", "required"])), option::of(1..4_u32)),
        (public, ipv6_address_count) in (any::<Option<bool>>(), option::of(0..2_u32)),
        (key_name, placement_group) in (option::of(one_of(&["ops"])), option::of(one_of(&["close"]))),
        cpu_credits in option::of(one_of(&["standard", "unlimited"])),
        hostname_type in option::of(one_of(&["ip-name", "resource-name"])),
        preference in option::of(one_of(&["open", "none"])),
        spot_price in option::of(one_of(&["0.5"])),
        other in collection::btree_map(one_of(&["disableApiStop", "kernelId"]), one_of(&["true"]), 0..2),
    ) -> TemplateData {
        TemplateData {
            image_id: Some(IMAGE.into()),
            instance_type: Some(SMALL.into()),
            instance_profile: Some(PROFILE.into()),
            security_group_ids: ["sg-0000aaaa".to_owned()].into(),
            metadata_options: MetadataOptions {
                http_tokens,
                http_put_response_hop_limit: hops,
                http_protocol_ipv6: on[0],
                ..MetadataOptions::default()
            },
            spot: on[1],
            spot_price: spot_price.filter(|_| on[1]),
            monitoring: on[2],
            ebs_optimized: on[3],
            enclave_options: on[4],
            cpu_options: CpuOptions { core_count: on[5].then_some(1), threads_per_core: on[5].then_some(2), ..CpuOptions::default() },
            tenancy: (on[6] && !on[1]).then(|| "dedicated".into()),
            network_interface: NetworkInterface { associate_public_ip_address: public, ipv6_address_count, ..NetworkInterface::default() },
            private_dns_name_options: PrivateDnsNameOptions {
                hostname_type,
                enable_resource_name_dns_a_record: on[7],
                ..PrivateDnsNameOptions::default()
            },
            capacity_reservation: preference.map(|it| CapacityReservation { preference: Some(it), ..CapacityReservation::default() }),
            key_name,
            placement_group,
            cpu_credits,
            volumes,
            tag_specifications,
            other,
            ..TemplateData::default()
        }
    }
}

prop_compose! {
    fn options()(
        checks in collection::btree_set(one_of(&["EBS", "ELB"]), 0..2),
        grace in 0..3_u32,
        policy in one_of(&["Default", "OldestInstance"]),
        default_instance_warmup in option::of(0..2_u32),
    ) -> GroupOptions {
        let (health_checks, termination_policies) = (Some(checks), Some(vec![policy]));
        GroupOptions { health_checks, health_check_grace_period: Some(grace), termination_policies, default_instance_warmup }
    }
}

/// Two nodes of the published AL2023 for Kubernetes 1.33, in a cluster that is one version ahead.
async fn site(mut data: TemplateData, mut tags: GroupTags, options: GroupOptions) -> Site {
    let site = Site::new(&[]).await;
    let handed = pool("web", 1, 1).with(&format!("iam: {{instanceProfile: {{arn: '{PROFILE}'}}}}"));
    let mut facts = desired::assumed_facts(&file::load("Sequential", &[handed]));
    let eks = facts.cluster.as_ref().unwrap();
    let cluster = json!({
        "name": "prod", "apiServerEndpoint": eks.endpoint, "certificateAuthority": eks.certificate_authority,
        "cidr": eks.service_cidr,
    });
    data.user_data = Some(format!(
        "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster: {cluster}\n  kubelet:\n    \
         flags: [--node-labels=tier=base]\n"
    ));
    let own = Volume { size: Some(20), kind: Some("gp3".into()), delete_on_termination: true, ..Volume::default() };
    let image = Image {
        name: "amazon-eks-node-al2023-x86_64-standard-1.33-v20251103".into(),
        arch: "x86_64".into(),
        root_device: ROOT.into(),
        from_aws: true,
        disks: [(ROOT.to_owned(), own)].into(),
        ..Image::default()
    };
    facts.images.insert(IMAGE.into(), image);
    site.sim.learn(&facts);

    let template = TemplateWrite::Create { data: Box::new(data), description: String::new(), tags: Tags::new() };
    site.sim.write(&Write::Template("old".into(), template)).await.unwrap();
    let subnets = facts.subnet_zones.into_keys().collect();
    let spec = Box::new(GroupSpec { min_size: 2, max_size: 4, subnets, ..GroupSpec::default() });
    let launch = Launch { template: "old".into(), version: VersionRef::Number(1) };
    tags.insert("kubernetes.io/cluster/prod".into(), GroupTag::propagated("owned"));
    let create = GroupWrite::Create { spec, launch, tags, hooks: BTreeMap::new() };
    site.sim.write(&Write::Group(GROUP.into(), create)).await.unwrap();
    site.sim.edit_group(&GROUP.into(), |group| group.options = options);
    site.sim.settle();
    site
}

/// Every setting of the group and of what it launches, by dotted path.
fn settings(site: &Site) -> BTreeMap<String, Value> {
    fn add(path: &str, value: Value, all: &mut BTreeMap<String, Value>) {
        match value {
            Value::Object(map) => map.into_iter().for_each(|(key, it)| add(&format!("{path}.{key}"), it, all)),
            Value::Null | Value::Bool(false) => {}
            Value::Array(items) if items.is_empty() => {}
            leaf => drop(all.insert(path.trim_start_matches('.').to_owned(), leaf)),
        }
    }
    let group = site.sim.group(&GROUP.into());
    let data = json!(site.sim.world().live.version(group.launch.as_ref().unwrap()).unwrap().data);
    let mut all = BTreeMap::new();
    for part in [data, json!(group.spec), json!(group.options), json!({"tags": group.plain_tags()})] {
        add("", part, &mut all);
    }
    all.retain(|path, _| !path.contains(".poolwright/"));
    all
}

/// Applies the file, and gives the plan and the paths that changed. Each has to be in the plan with both its values.
async fn apply(site: &Site, file: &Value, lock: Option<&String>) -> (Plan, BTreeSet<String>) {
    let mut loaded = config::load("cluster.yaml", file.to_string().as_bytes());
    lock.into_iter().for_each(|text| loaded.add_lock(Lock::read("cluster.lock.yaml", text.as_bytes())));
    loaded.check(desired::check);
    assert!(!loaded.has_errors(), "{file:#}\n{:#?}", loaded.diagnostics);
    let config = loaded.config.unwrap();
    let mut facts = desired::assumed_facts(&config);
    facts.images.remove(IMAGE);
    site.sim.learn(&facts);

    let before = settings(site);
    let mut run =
        Run::open(Given(config, site.script.clone()), site.sim.clone(), &site.options, site.sim.clock()).await.unwrap();
    run.prepare(None).await.unwrap();
    let plan = run.program.plan.clone();
    assert_eq!(run.apply("run", site, pending()).await.unwrap().outcome, Outcome::Applied, "{}", site.log());
    let after = settings(site);

    let paths = before.keys().chain(after.keys());
    let changed: BTreeSet<String> = paths.filter(|path| before.get(*path) != after.get(*path)).cloned().collect();
    for path in &changed {
        let shows = |printed: &Value, actual: Option<&Value>| match actual {
            Some(actual) => printed == actual || path == "userData",
            None => [Value::Null, json!(false), json!([])].contains(printed),
        };
        let mut fields = plan.changes.iter().flat_map(|change| &change.fields).filter(|field| field.path == *path);
        let is_printed = fields.any(|it| shows(&it.before, before.get(path)) && shows(&it.after, after.get(path)));
        assert!(is_printed, "{path} changed from {:?} to {:?} unprinted", before.get(path), after.get(path));
    }
    (plan, changed)
}

/// Whether an adoption may change a setting that the group had.
fn may_change(path: &str, original: &BTreeMap<String, Value>, notes: &str) -> bool {
    let is_spare_speed = path.rsplit_once('.').is_some_and(|(disk, key)| {
        let kind = original.get(&format!("{disk}.type"));
        ["iops", "throughput"].contains(&key) && kind.is_some_and(|kind| kind != "gp3")
    });
    let is_for_tools = path.contains("eksctl.io/") || path.contains("k8s.io/cluster-autoscaler/");
    // The group's tag wins on an instance, and the template's where the group's does not reach it.
    let had_two_values =
        path.strip_prefix("tags.").or(path.strip_prefix("tagSpecifications.instance.")).is_some_and(|key| {
            ["tags", "tagSpecifications.instance"].iter().all(|place| original.contains_key(&format!("{place}.{key}")))
        });
    let is_noted = path.strip_prefix("other.").is_some_and(|setting| notes.contains(setting));
    path == "userData" || is_spare_speed || is_for_tools || had_two_values || is_noted
}

async fn round_trip(data: TemplateData, tags: GroupTags, options: GroupOptions) {
    let (site, name) = (site(data, tags, options).await, GroupName::from(GROUP));
    let nodes = || BTreeSet::from_iter(site.sim.group(&name).running().map(|instance| instance.id.clone()));
    let (old_nodes, original) = (nodes(), settings(&site));
    let fleet = fleet::read(&site.sim, "prod", "us-west-2", &[Select::All]).await.unwrap();
    let imported = import::live::convert(&Fleet { has_lock_file: true, ..fleet }).unwrap();
    assert!(
        imported.to_do.iter().all(|it| it.starts_with("addons.clusterAutoscaler.iam.roleArn")),
        "{}",
        imported.text
    );
    let text = imported.text.replace("<fill in>", "arn:aws:iam::123456789012:role/autoscaler");
    let mut file = config::read_foreign("cluster.yaml", text.as_bytes()).unwrap();

    let (plan, changed) = apply(&site, &file, imported.lock.as_ref()).await;
    assert_eq!((plan.summary.nodes_replaced, nodes()), (0, old_nodes.clone()));
    let notes = imported.notes.join("\n");
    let lost = changed.iter().find(|path| original.contains_key(*path) && !may_change(path, &original, &notes));
    assert_eq!(lost, None, "{}", imported.text);

    file["kubernetesVersion"] = json!("1.34");
    file["worker"]["nodePools"][0]["instanceType"] = json!(LARGE);
    let (_, changed) = apply(&site, &file, None).await;
    assert_eq!(Vec::from_iter(changed), ["imageId", "instanceType"]);
    assert!(nodes().len() == 2 && nodes().is_disjoint(&old_nodes), "{}", site.log());
    assert!(settings(&site)["userData"].as_str().unwrap().contains("tier=base"));
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_generated_group_loses_nothing_unprinted_and_can_then_be_upgraded(
        data in template(),
        (shared, own) in (tags(), tags()),
        options in options(),
    ) {
        let own = own.into_iter().map(|(key, value)| (key, GroupTag::group_only(value)));
        let tags = own.chain(shared.into_iter().map(|(key, value)| (key, GroupTag::propagated(value)))).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(round_trip(data, tags, options));
    }
}
