//! Things that a config refers to but does not manage, looked up once per run.

use std::collections::{BTreeMap, BTreeSet};

use super::iam::PolicyDocument;
use super::image::NamedImage;
use super::spec::{InstanceRequirements, Tags, Volume};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub account: Account,
    /// From EKS; `None` when the file gives `apiServer`.
    pub cluster: Option<ClusterFacts>,
    /// CloudFormation exports, by name.
    pub exports: BTreeMap<String, String>,
    /// The zone of each subnet, by id.
    pub subnet_zones: BTreeMap<String, String>,
    pub instance_types: BTreeMap<String, InstanceType>,
    /// SSM parameters, by name.
    pub parameters: BTreeMap<String, String>,
    /// By id. An image that was deregistered or is not shared with the account is absent.
    pub images: BTreeMap<String, Image>,
    /// The role's ARN in each instance profile that the file hands us, by the profile's ARN.
    pub profile_roles: BTreeMap<String, String>,
    /// By ARN. One that may not be read is absent.
    pub managed_policies: BTreeMap<String, PolicyDocument>,
    pub launch: LaunchFacts,
}

/// What would make a launch fail. The default has nothing in the way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchFacts {
    pub missing_key_pairs: BTreeSet<String>,
    pub missing_security_groups: BTreeSet<String>,
    /// By the group's id.
    pub security_group_tags: BTreeMap<String, Tags>,
    /// Each instance type, with a zone that does not offer it.
    pub not_offered: BTreeSet<(String, String)>,
    /// The types that each search found.
    pub searches: Vec<(TypeSearch, Vec<String>)>,
    /// The look-ups that failed, and why.
    pub unchecked: BTreeMap<Lookup, String>,
}

impl LaunchFacts {
    pub fn matching(&self, search: &TypeSearch) -> Option<&Vec<String>> {
        self.searches.iter().find_map(|(asked, found)| (asked == search).then_some(found))
    }
}

/// A search for instance types by attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeSearch {
    pub requirements: InstanceRequirements,
    /// `x86_64` or `arm64`.
    pub arch: String,
}

/// A look-up that a plan can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookup {
    SecurityGroups,
    KeyPairs,
    Offerings,
    Searches,
}

impl Lookup {
    pub fn subject(self) -> &'static str {
        match self {
            Self::SecurityGroups => "security groups",
            Self::KeyPairs => "key pairs",
            Self::Offerings => "the zones that offer each instance type",
            Self::Searches => "the types that instanceRequirements matches",
        }
    }
}

impl Facts {
    pub fn named(&self, id: &str) -> NamedImage {
        let name = self.images.get(id).map(|image| image.name.clone());
        NamedImage { id: id.to_owned(), name: name.filter(|name| !name.is_empty()) }
    }
}

/// Whom the credentials belong to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub id: String,
    /// Such as `aws` or `aws-cn`.
    pub partition: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterFacts {
    /// Such as `1.34`.
    pub version: String,
    /// Made up for work without credentials, so nothing may be refused for its version.
    pub assumed: bool,
    pub endpoint: String,
    /// PEM, in base64.
    pub certificate_authority: String,
    /// IPv4 or IPv6, whichever the cluster uses.
    pub service_cidr: Option<String>,
    pub security_group_id: Option<String>,
    /// False for a cluster that only reads the `aws-auth` ConfigMap.
    pub access_entries: bool,
    /// The URL of the issuer of its service accounts' tokens.
    pub oidc_issuer: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceType {
    /// `x86_64` or `arm64`.
    pub arch: String,
    pub vcpus: u32,
    pub memory_mib: u64,
    pub nvidia_gpus: u32,
    pub neuron_devices: u32,
    /// The IPv4 addresses that one network interface takes.
    pub addresses_per_interface: u32,
    /// How many Elastic Fabric Adapters it takes; zero for none.
    pub efa_interfaces: u32,
    pub hibernates: bool,
    /// `None` for a type that is only assumed to exist.
    pub attributes: Option<Attributes>,
}

/// What else `instanceRequirements` can ask of a type, in its words. A word that is not known for sure is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub cpu_manufacturer: Option<String>,
    pub bare_metal: bool,
    pub burstable: bool,
    pub local_storage_gb: u32,
    /// Of every kind.
    pub accelerators: u32,
    pub gpu_manufacturer: Option<String>,
    pub gpu_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// Empty for an image that is only assumed to exist.
    pub name: String,
    /// `x86_64` or `arm64`.
    pub arch: String,
    pub root_device: String,
    /// AWS owns it. A copy, or an image built from one, can have the same name.
    pub from_aws: bool,
    /// The account that owns it.
    pub owner: String,
    pub created: Option<jiff::Timestamp>,
    /// What a node gets where its template says nothing, by device name.
    pub disks: BTreeMap<String, Volume>,
}
