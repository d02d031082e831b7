//! What every implementation of the cloud ports must do. [`cloud_contract`] makes a test of each behaviour.
//!
//! `tests/acceptance` runs them in a real account too. So each takes its names from the [`Seed`], writes through
//! [`send`], and expects to find others' resources beside its own.

mod groups;
mod identity;
mod members;
mod seed;

use std::collections::{BTreeMap, BTreeSet};

pub use self::groups::*;
pub use self::identity::*;
pub use self::members::*;
pub use self::seed::Seed;
use crate::model::desired::AccessEntry;
use crate::model::fingerprint::{Fingerprint, Stamp};
use crate::model::iam::{INLINE_POLICY, PolicyDocument, RoleSpec};
use crate::model::live::{AccessEntryDetails, Group, Launch, Lifecycle, VersionRef};
use crate::model::spec::{
    CapacityReservation, CpuOptions, GroupOptions, GroupSpec, GroupTag, GroupTags, Hook, Hooks, MetadataOptions,
    MixedInstances, NetworkInterface, PrivateDnsNameOptions, Tags, TemplateData, Volume, WarmPoolSpec,
};
use crate::model::write::{GroupUpdate, GroupWrite, IamWrite, TAGS_PER_CALL, TemplateWrite, Write, Written};
use crate::ports::{Cloud, ErrorKind, Result, Select};

/// Declares the tests. `$start` gives a fresh `(cloud, seed, whatever must live as long as the test)`.
macro_rules! cloud_contract {
    ($start:expr) => {
        $crate::testing::contract::cloud_contract!($start;
            what_does_not_exist_is_absent
            the_seed_can_be_looked_up
            every_template_field_reads_back_with_its_stamp
            a_new_version_inherits_nothing
            tags_select_exactly
            a_group_reads_back_as_written
            a_group_is_updated_field_by_field
            an_empty_set_changes_nothing
            a_hook_can_lose_a_field
            a_warm_pool_is_replaced_whole
            a_group_with_instances_is_not_deleted
            a_role_reads_back_as_written
            profiles_are_listed_by_their_exact_path
            an_access_entry_comes_and_goes
            an_association_comes_and_goes
            creating_what_exists_is_refused
            removing_what_is_gone_succeeds
            standby_brings_one_replacement_however_often_it_is_asked_for
            leaving_standby_adds_one_to_capacity_once_and_only_within_the_maximum
            terminating_a_standby_instance_launches_nothing
            a_terminated_instance_is_replaced_unless_it_is_decremented
            protected_instances_outlast_a_lower_maximum
            a_machine_tells_its_image_its_address_and_its_end
        );
    };
    ($start:expr; $($behaviour:ident)*) => {$(
        #[tokio::test]
        async fn $behaviour() {
            let (cloud, seed, _alive) = $start;
            $crate::testing::contract::$behaviour(&cloud, &seed).await;
        }
    )*};
}
pub(crate) use cloud_contract;

const WORKER_POLICY: &str = "arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy";

pub fn set(items: &[&str]) -> BTreeSet<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}

fn owner(name: &str) -> Tags {
    [("poolwright/owner".to_owned(), name.to_owned())].into()
}

fn plain_data(seed: &Seed) -> TemplateData {
    TemplateData {
        image_id: some(&seed.image),
        instance_type: some(&seed.instance_types[0]),
        ..TemplateData::default()
    }
}

fn plain_spec(seed: &Seed) -> GroupSpec {
    GroupSpec { max_size: 5, subnets: seed.subnets.clone().into(), ..GroupSpec::default() }
}

fn launch(seed: &Seed, template: &str, version: u64) -> Launch {
    Launch { template: seed.name(template), version: VersionRef::Number(version) }
}

fn trust(service: &str) -> PolicyDocument {
    let actions = ["sts:AssumeRole", "sts:TagSession"];
    let statement = serde_json::json!({"Effect": "Allow", "Action": actions, "Principal": {"Service": service}});
    PolicyDocument::parse(&serde_json::json!({"Version": "2012-10-17", "Statement": statement}).to_string()).unwrap()
}

fn hook() -> Hook {
    Hook {
        lifecycle_transition: "autoscaling:EC2_INSTANCE_TERMINATING".to_owned(),
        default_result: "CONTINUE".to_owned(),
        heartbeat_timeout: 120,
        notification_target_arn: None,
        role_arn: None,
        notification_metadata: some("a & <b>"),
    }
}

fn mixed(seed: &Seed) -> MixedInstances {
    MixedInstances {
        instance_types: seed.instance_types.to_vec(),
        instance_requirements: None,
        on_demand_allocation_strategy: "prioritized".to_owned(),
        on_demand_base_capacity: 1,
        on_demand_percentage_above_base_capacity: 25,
        spot_allocation_strategy: "lowest-price".to_owned(),
        spot_instance_pools: Some(3),
        spot_max_price: some("0.05"),
        other: BTreeSet::new(),
    }
}

/// Every attribute but those that AWS refuses beside one of these.
fn every_requirement() -> crate::model::spec::InstanceRequirements {
    let written = serde_json::json!({
        "vCpuCount": {"min": 2, "max": 8}, "memoryMiB": {"min": 0, "max": 65536}, "memoryGiBPerVCpu": {"min": 1.5},
        "cpuManufacturers": ["amd", "intel"], "instanceGenerations": ["current"], "excludedInstanceTypes": ["r*"],
        "baselinePerformanceFactors": {"cpu": {"references": [{"instanceFamily": "c5"}]}},
        "bareMetal": "included", "burstablePerformance": "included", "requireHibernateSupport": true,
        "networkInterfaceCount": {"min": 3}, "networkBandwidthGbps": {"max": 12.5},
        "baselineEbsBandwidthMbps": {"min": 500}, "localStorage": "required", "localStorageTypes": ["ssd"],
        "totalLocalStorageGB": {"min": 50}, "acceleratorCount": {"max": 1}, "acceleratorTypes": ["gpu"],
        "acceleratorManufacturers": ["nvidia"], "acceleratorNames": ["t4"], "acceleratorTotalMemoryMiB": {"min": 4096},
        "onDemandMaxPricePercentageOverLowestPrice": 30, "maxSpotPriceAsPercentageOfOptimalOnDemandPrice": 75,
    });
    serde_json::from_value(written).unwrap()
}

pub fn create_template(seed: &Seed, name: &str, owned_by: &str) -> Write {
    let data = Box::new(plain_data(seed));
    Write::Template(seed.name(name), TemplateWrite::Create { data, description: "first".into(), tags: owner(owned_by) })
}

/// On version 1 of the template of the same name.
pub fn create_group(seed: &Seed, name: &str, owned_by: &str) -> Write {
    let tags = owner(owned_by).into_iter().map(|(key, value)| (key, GroupTag::group_only(value))).collect();
    let spec = Box::new(plain_spec(seed));
    Write::Group(
        seed.name(name).into(),
        GroupWrite::Create { spec, launch: launch(seed, name, 1), tags, hooks: Hooks::new() },
    )
}

/// One of each thing that can be created, all named `web`, in an order that works.
pub async fn creations(cloud: &impl Cloud, seed: &Seed) -> [Write; 5] {
    let (path, tags, trust_policy) = ("/".to_owned(), owner("us"), trust("ec2.amazonaws.com"));
    let principal = format!("arn:aws:iam::{}:role/{}", cloud.lookups().account().await.unwrap().id, seed.name("web"));
    let role =
        IamWrite::CreateRole { path: path.clone(), trust_policy, permissions_boundary: None, tags: tags.clone() };
    [
        Write::Iam(seed.name("web"), role),
        Write::Iam(seed.name("web"), IamWrite::CreateProfile { path, tags: tags.clone() }),
        Write::CreateAccessEntry {
            cluster: seed.cluster.clone(),
            entry: AccessEntry { principal, kind: "EC2_LINUX".into() },
            tags,
        },
        create_template(seed, "web", "us"),
        create_group(seed, "web", "us"),
    ]
}

/// Creates one of each thing, and gives the role's ARN.
pub async fn populate(cloud: &impl Cloud, seed: &Seed) -> String {
    for write in creations(cloud, seed).await {
        send(cloud, seed, &write).await.unwrap();
    }
    cloud.iam().role(&seed.name("web")).await.unwrap().unwrap().arn
}

/// Writes, and gives reads the time that they may take to show it.
async fn send(cloud: &impl Cloud, seed: &Seed, write: &Write) -> Result<Written> {
    let outcome = cloud.write(write).await;
    tokio::time::sleep(seed.lag()).await;
    outcome
}

async fn iam(cloud: &impl Cloud, seed: &Seed, name: &str, write: IamWrite) {
    assert_eq!(send(cloud, seed, &Write::Iam(seed.name(name), write)).await, Ok(Written::Done));
}

/// Changes the group `web` and reads it again.
async fn change(cloud: &impl Cloud, seed: &Seed, write: GroupWrite) -> Group {
    assert_eq!(send(cloud, seed, &Write::Group(seed.name("web").into(), write)).await, Ok(Written::Done));
    cloud.groups(&Select::Named(seed.names(&["web"]))).await.unwrap().pop().unwrap()
}

pub async fn what_does_not_exist_is_absent(cloud: &impl Cloud, seed: &Seed) {
    let names = seed.names(&["nothing"]);
    assert_eq!(cloud.lookups().cluster(&seed.name("nothing")).await, Ok(None));
    assert_eq!(cloud.lookups().exports(&names).await, Ok(BTreeMap::new()));
    assert_eq!(cloud.lookups().parameters(&names).await, Ok(BTreeMap::new()));
    assert_eq!(cloud.groups(&Select::Named(names.clone())).await, Ok(vec![]));
    assert_eq!(cloud.auto_scaling().hooks(&seed.name("nothing").into()).await, Ok(Hooks::new()));
    assert_eq!(cloud.auto_scaling().warm_instances(&seed.name("nothing").into()).await, Ok(vec![]));
    assert_eq!(cloud.templates(&Select::Named(names.clone())).await, Ok(vec![]));
    assert_eq!(cloud.latest_versions(&names).await, Ok(vec![]));
    assert_eq!(cloud.auto_scaling().versions(&seed.name("nothing"), 1).await, Ok(vec![]));
    assert_eq!(cloud.iam().role(&seed.name("nothing")).await, Ok(None));
    assert_eq!(cloud.iam().inline_policy_names(&seed.name("nothing")).await, Ok(BTreeSet::new()));
    assert_eq!(cloud.iam().profile(&seed.name("nothing")).await, Ok(None));
    let principal = seed.arn("iam", &format!("role/{}", seed.name("nothing")));
    assert_eq!(cloud.eks().access_entry(&seed.cluster, &principal).await, Ok(None));
}

pub async fn the_seed_can_be_looked_up(cloud: &impl Cloud, seed: &Seed) {
    assert_eq!(cloud.lookups().account().await.unwrap().partition, "aws");
    let cluster = cloud.lookups().cluster(&seed.cluster).await.unwrap().unwrap();
    assert!(cluster.access_entries && cluster.service_cidr.is_some() && cluster.endpoint.starts_with("https://"));

    let [a, b] = &seed.subnets;
    let zones = cloud.lookups().subnet_zones(&set(&[a, b, "subnet-0badbad0"])).await.unwrap();
    assert!(zones.len() == 2 && zones[a] != zones[b]);
    let images = cloud.lookups().images(&set(&[&seed.image, "ami-0badbad0"])).await.unwrap();
    assert_eq!(Vec::from_iter(images.keys()), [&seed.image]);
    let types = cloud.lookups().instance_types(&set(&["m6i.large", "nothing"])).await.unwrap();
    let large = &types["m6i.large"];
    assert_eq!((types.len(), large.arch.as_str(), large.vcpus, large.memory_mib), (1, "x86_64", 2, 8192));
}

pub async fn every_template_field_reads_back_with_its_stamp(cloud: &impl Cloud, seed: &Seed) {
    let root = Volume {
        size: Some(80),
        kind: some("gp3"),
        iops: Some(4000),
        throughput: Some(250),
        encrypted: true,
        kms_key_id: some("alias/nodes"),
        snapshot_id: None,
        delete_on_termination: true,
    };
    let kept = Volume { snapshot_id: some("snap-0123abcd"), ..Volume::default() };
    let full = TemplateData {
        image_id: some(&seed.image),
        instance_type: some("z99.unheard-of"),
        instance_requirements: None,
        instance_profile: some("web"),
        security_group_ids: set(&[&seed.security_group]),
        key_name: some("admin"),
        volumes: [("/dev/xvda".to_owned(), root), ("/dev/xvdb".to_owned(), kept)].into(),
        metadata_options: MetadataOptions {
            http_tokens: some("required"),
            http_put_response_hop_limit: Some(2),
            http_endpoint: some("enabled"),
            instance_metadata_tags: some("disabled"),
            http_protocol_ipv6: true,
        },
        placement_group: some("close"),
        tenancy: some("dedicated"),
        spot: true,
        spot_price: some("0.05"),
        capacity_reservation: Some(CapacityReservation { id: some("cr-0123abcd"), ..CapacityReservation::default() }),
        efa_interfaces: None,
        hibernation: true,
        capacity_block: false,
        monitoring: true,
        ebs_optimized: true,
        enclave_options: true,
        cpu_credits: some("standard"),
        cpu_options: CpuOptions {
            core_count: Some(2),
            threads_per_core: Some(1),
            amd_sev_snp: true,
            nested_virtualization: true,
        },
        network_interface: NetworkInterface {
            associate_public_ip_address: Some(false),
            ipv4_prefix_count: Some(1),
            ipv6_address_count: Some(0),
            ipv6_prefix_count: Some(1),
            primary_ipv6: true,
        },
        private_dns_name_options: PrivateDnsNameOptions {
            hostname_type: some("resource-name"),
            enable_resource_name_dns_a_record: true,
            enable_resource_name_dns_aaaa_record: true,
        },
        tag_specifications: [("volume".to_owned(), [("empty".to_owned(), String::new())].into())].into(),
        user_data: some("#!/bin/sh\r\necho 'é + 100% <&>'\n"),
        other: BTreeMap::new(),
    };
    let reserved = CapacityReservation {
        preference: some("capacity-reservations-only"),
        id: None,
        resource_group_arn: Some(seed.arn("resource-groups", "group/reserved")),
    };
    let with_adapters = TemplateData {
        instance_profile: Some(seed.arn("iam", "instance-profile/handed")),
        efa_interfaces: Some(12),
        spot_price: None,
        capacity_reservation: Some(reserved),
        ..full.clone()
    };
    let stamp = Stamp {
        fingerprint: Fingerprint::new(|input| input.name().into()),
        image_source: "abc".into(),
        boot_keys: "0123".into(),
    };
    let in_block = TemplateData { spot: false, spot_price: None, capacity_block: true, ..full.clone() };
    for (name, data) in [("plain", plain_data(seed)), ("block", in_block), ("full", full), ("adapters", with_adapters)]
    {
        let description = stamp.describe(&data);
        let create = TemplateWrite::Create { data: Box::new(data.clone()), description, tags: owner("us") };
        assert_eq!(send(cloud, seed, &Write::Template(seed.name(name), create)).await, Ok(Written::Version(1)));
        let read = cloud.latest_versions(&seed.names(&[name])).await.unwrap().pop().unwrap();
        assert_eq!((read.data, read.stamp), (data, Some(stamp.clone())));
    }
}

pub async fn a_new_version_inherits_nothing(cloud: &impl Cloud, seed: &Seed) {
    send(cloud, seed, &create_template(seed, "web", "us")).await.unwrap();
    let keyed = TemplateData { key_name: some("admin"), ..plain_data(seed) };
    // The last repeats an earlier content, and still has to be a version of its own.
    let contents = [(2, keyed.clone()), (3, plain_data(seed)), (4, keyed)];
    for (number, data) in contents.clone() {
        let add = TemplateWrite::AddVersion { data: Box::new(data), description: "next".into() };
        assert_eq!(send(cloud, seed, &Write::Template(seed.name("web"), add)).await, Ok(Written::Version(number)));
    }
    let versions = cloud.auto_scaling().versions(&seed.name("web"), 2).await.unwrap();
    assert_eq!(Vec::from_iter(versions.into_iter().map(|version| (version.number, version.data))), contents);
    let template = cloud.templates(&Select::Named(seed.names(&["web"]))).await.unwrap().pop().unwrap();
    assert_eq!((template.latest_version, template.default_version, template.tags), (4, 1, owner("us")));
    assert_eq!(cloud.latest_versions(&seed.names(&["web"])).await.unwrap()[0].number, 4);
}

pub async fn tags_select_exactly(cloud: &impl Cloud, seed: &Seed) {
    for (name, owned_by) in [("one", "team"), ("three", "team*"), ("two", "team-b")] {
        send(cloud, seed, &create_template(seed, name, owned_by)).await.unwrap();
        send(cloud, seed, &create_group(seed, name, owned_by)).await.unwrap();
    }
    let owned = |value: Option<&str>| ("poolwright/owner".to_owned(), value.map(str::to_owned));
    for (select, expected) in [
        (Select::Tagged(vec![owned(Some("team"))]), &["one"][..]),
        (Select::Tagged(vec![owned(Some("team*"))]), &["three"]),
        (Select::Tagged(vec![owned(None)]), &["one", "three", "two"]),
        (Select::Tagged(vec![owned(None), ("other".to_owned(), None)]), &[]),
        (Select::Named(seed.names(&["two", "four"])), &["two"]),
        (Select::Named(set(&[])), &[]),
    ] {
        let groups = cloud.groups(&select).await.unwrap().into_iter().map(|group| group.name.to_string());
        let templates = cloud.templates(&select).await.unwrap().into_iter().map(|template| template.name);
        let ours = |name: &String| name.starts_with(&seed.prefix);
        let found = (groups.filter(ours).collect(), templates.filter(ours).collect());
        assert_eq!(found, (seed.names(expected), seed.names(expected)), "{select:?}");
    }
}

pub async fn creating_what_exists_is_refused(cloud: &impl Cloud, seed: &Seed) {
    populate(cloud, seed).await;
    for write in creations(cloud, seed).await {
        assert_eq!(send(cloud, seed, &write).await.map_err(|error| error.kind), Err(ErrorKind::Refused), "{write:?}");
    }
}

pub async fn removing_what_is_gone_succeeds(cloud: &impl Cloud, seed: &Seed) {
    let principal = populate(cloud, seed).await;
    let target_group = seed.arn("elasticloadbalancing", "targetgroup/web/0123456789abcdef");
    let of_group = [
        GroupWrite::DeleteTags(set(&["never-there"])),
        GroupWrite::DetachTargetGroups(set(&[&target_group])),
        GroupWrite::DetachLoadBalancers(set(&["never-there"])),
        GroupWrite::DeleteHook("drain".into()),
        GroupWrite::DeleteWarmPool,
        GroupWrite::Delete,
    ];
    let of_iam = [
        IamWrite::RemoveRoleFromProfile(seed.name("web")),
        IamWrite::DeleteProfile,
        IamWrite::SetBoundary(None),
        IamWrite::DetachPolicy(WORKER_POLICY.into()),
        IamWrite::DeleteInlinePolicy(INLINE_POLICY.into()),
        IamWrite::DeleteRole,
    ];
    let mut removals = Vec::from(of_group.map(|write| Write::Group(seed.name("web").into(), write)));
    removals.push(Write::Template(seed.name("web"), TemplateWrite::Delete));
    removals.push(Write::DeleteAccessEntry { cluster: seed.cluster.clone(), principal });
    removals.extend(of_iam.map(|write| Write::Iam(seed.name("web"), write)));
    for write in removals.iter().chain(&removals) {
        assert_eq!(send(cloud, seed, write).await, Ok(Written::Done), "{write:?}");
    }
    let web = Select::Named(seed.names(&["web"]));
    assert_eq!((cloud.groups(&web).await, cloud.templates(&web).await), (Ok(vec![]), Ok(vec![])));
    assert_eq!(
        (cloud.iam().role(&seed.name("web")).await, cloud.iam().profile(&seed.name("web")).await),
        (Ok(None), Ok(None))
    );
}
