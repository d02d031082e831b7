//! Made-up answers to every look-up, for work without credentials.
//!
//! Each answer follows from its question alone, so two files that ask the same thing agree.

use super::lookups;
use crate::config::Config;
use crate::config::file::{File, Variant, spelling};
use crate::image::{self, architecture, choice, family, lock, requirements};
use crate::model::digest;
use crate::model::facts::{Account, ClusterFacts, Facts, Image, InstanceType, TypeSearch};
use crate::model::partition::Partition;

const ACCOUNT: &str = "123456789012";
const KUBERNETES_VERSION: &str = "1.34";

/// The length in base64 of the CA certificate that EKS makes, which counts against the limit on user data.
const CERTIFICATE_LENGTH: usize = 1476;

/// Facts of realistic size under which everything that the file refers to exists.
pub fn assumed_facts(config: &Config) -> Facts {
    let file = &config.file;
    let account = account(file);
    let role_in = |name: &str| format!("arn:{}:iam::{}:role/{name}", account.partition, account.id);
    let mut facts = Facts {
        cluster: file.api_server.is_none().then(|| cluster(file)),
        exports: answer(lookups::exports(file), |name| id("subnet", name)),
        instance_types: answer(lookups::instance_types(file), instance_type),
        profile_roles: (file.worker.node_pools.iter().filter_map(|pool| pool.iam.instance_profile.as_ref()))
            .map(|profile| (profile.arn.clone(), role_in(profile.name())))
            .collect(),
        account,
        ..Facts::default()
    };
    // Give each subnet its own zone, so that removing a subnet gets the same checks as removing a zone.
    facts.subnet_zones = answer(lookups::subnet_ids(file, &facts), |subnet| format!("zone-of-{subnet}"));
    facts.parameters = answer(image::lookups::parameters(file, &facts), |name| id("ami", name));
    for pool in &file.worker.node_pools {
        if let Some(search) = requirements::search(pool, &facts) {
            let (name, known) = least_type(&search);
            facts.instance_types.insert(name.clone(), known);
            facts.launch.searches.push((search, vec![name]));
        }
        let published = || facts.parameters.get(&choice::parameter(file, pool, &facts)?).cloned();
        let unnamed = pool.ami_id.clone().or_else(published).map(|id| (id, String::new()));
        let locked = lock::locked(file, &config.lock, pool, &facts).map(|entry| (entry.id.clone(), entry.name.clone()));
        let arch = architecture::arch(pool, &facts);
        let root_device = family::usual_root(pool).to_owned();
        for (id, name) in unnamed.into_iter().chain(locked) {
            facts
                .images
                .insert(id, Image { name, arch: arch.clone(), root_device: root_device.clone(), ..Image::default() });
        }
    }
    facts
}

fn answer<T, Answers: FromIterator<(String, T)>>(
    questions: impl IntoIterator<Item = String>,
    answer_to: impl Fn(&str) -> T,
) -> Answers {
    questions.into_iter().map(|question| (question.clone(), answer_to(&question))).collect()
}

fn id(kind: &str, seed: &str) -> String {
    format!("{kind}-{}", digest::of_text(seed, 17))
}

fn account(file: &File) -> Account {
    let partition = Partition::of(&file.region).id;
    Account { id: file.account_id.as_deref().unwrap_or(ACCOUNT).to_owned(), partition: partition.to_owned() }
}

fn cluster(file: &File) -> ClusterFacts {
    let (region, suffix) = (&file.region, Partition::of(&file.region).dns_suffix);
    let cluster_id = digest::of_text(&file.cluster_name, 32);
    ClusterFacts {
        version: KUBERNETES_VERSION.to_owned(),
        assumed: true,
        endpoint: format!("https://{cluster_id}.gr7.{region}.eks.{suffix}"),
        certificate_authority: "A".repeat(CERTIFICATE_LENGTH),
        service_cidr: Some("10.100.0.0/16".to_owned()),
        security_group_id: Some(id("sg", &file.cluster_name)),
        access_entries: true,
        oidc_issuer: Some(format!("https://oidc.eks.{region}.{suffix}/id/{cluster_id}")),
    }
}

/// A small type with every capability, so that a guess never refuses a pool that EC2 would accept.
fn instance_type(name: &str) -> InstanceType {
    InstanceType {
        arch: spelling(architecture::arch_by_name(name)),
        vcpus: 2,
        memory_mib: 4096,
        nvidia_gpus: u32::from(architecture::accelerator_by_name(name) == Some(Variant::Nvidia)),
        neuron_devices: u32::from(architecture::accelerator_by_name(name) == Some(Variant::Neuron)),
        addresses_per_interface: 2,
        efa_interfaces: 1,
        hibernates: true,
        attributes: None,
    }
}

/// The smallest type that `search` could find, under a name that it allows.
fn least_type(TypeSearch { requirements: required, arch }: &TypeSearch) -> (String, InstanceType) {
    let usual = instance_type("");
    let InstanceType { vcpus, memory_mib, nvidia_gpus, neuron_devices, .. } = requirements::least(required);
    let vcpus = if vcpus > 0 { vcpus } else { usual.vcpus };
    let memory_mib = if memory_mib > 0 { memory_mib } else { vcpus.saturating_mul(2048).into() };
    let pattern = required.allowed_instance_types.first().map_or("any.*", String::as_str);
    let known = InstanceType { arch: arch.clone(), vcpus, memory_mib, nvidia_gpus, neuron_devices, ..usual };
    (pattern.replace('*', &format!("{vcpus}vcpu-{memory_mib}mib")), known)
}
