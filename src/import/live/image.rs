//! The image that a live group launches: what its name or its parameter says, and how a pool keeps it.

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::Fleet;
use crate::config::file::{Arch, Family, REQUIREMENTS, Update, Variant, spelling};
use crate::config::lock::{Entry, Settings};
use crate::image::{architecture, versions};
use crate::import::draft::Draft;
use crate::model::facts::Image;
use crate::model::image::ALIAS;
use crate::model::spec::TemplateData;

/// How AWS names each family's images, and the parameters that hold them. Spaces and line breaks do not count.
const NAMES: [(Family, &str); 8] = [
    (Family::Al2023, r"amazon-eks-node-al2023-(?<arch>x86_64|arm64)-(?<variant>[a-z-]+)(-\d+)?-(?<k8s>1\.\d+)-v\d{8}"),
    (
        Family::Al2023,
        r"/aws/service/eks/optimized-ami/(?<k8s>1\.\d+)/amazon-linux-2023/(?<arch>\w+)/(?<variant>[a-z-]+)
          /(recommended|[\w.-]+-(?<release>v\d{8}))/image_id",
    ),
    (Family::Al2, r"amazon-eks-((?<arch>arm64)-|(?<variant>gpu)-)?node-(?<k8s>1\.\d+)-v\d{8}"),
    (
        Family::Al2,
        r"/aws/service/eks/optimized-ami/(?<k8s>1\.\d+)/amazon-linux-2(-(?<arch>arm64)|-(?<variant>gpu))?
          /(recommended|[\w.-]+-(?<release>v\d{8}))/image_id",
    ),
    (
        Family::Bottlerocket,
        r"bottlerocket-aws-k8s-(?<k8s>1\.\d+)(-(?<variant>[a-z-]+))?-(?<arch>x86_64|aarch64)
          -v(?<release>\d+\.\d+\.\d+)-\w+",
    ),
    (
        Family::Bottlerocket,
        r"/aws/service/bottlerocket/aws-k8s-(?<k8s>1\.\d+)(-(?<variant>[a-z-]+))?/(?<arch>\w+)
          /(latest|(?<release>\d+\.\d+\.\d+))/image_id",
    ),
    (Family::Windows2022, r"Windows_Server-\d+-English-(Core|(?<variant>Full))-EKS_Optimized-(?<k8s>1\.\d+)-[\d.]+"),
    (
        Family::Windows2022,
        r"/aws/service/ami-windows-latest/Windows_Server-\d+-English-(Core|(?<variant>Full))
          -EKS_Optimized-(?<k8s>1\.\d+)/image_id",
    ),
];

/// The first that can be told to wait for InService, which every pool's nodes are.
const FIRST_BOTTLEROCKET: [u32; 2] = [1, 12];

/// One of the images that AWS publishes for EKS.
pub struct Published {
    pub family: Family,
    arch: Arch,
    variant: Variant,
    pub kubernetes: String,
    release: Option<String>,
}

pub struct Source<'a> {
    /// An id, or a parameter that EC2 looks up at each launch.
    id: &'a str,
    described: Option<&'a Image>,
    /// What the name says. Anyone can give an image of their own such a name.
    named: Option<Published>,
}

impl<'a> Source<'a> {
    pub fn of(fleet: &'a Fleet, data: &'a TemplateData) -> Self {
        let id = data.image_id.as_deref().unwrap_or_default();
        let mut source = Self { id, described: fleet.facts.images.get(id), named: None };
        source.named = published(source.name());
        source
    }

    fn parameter(&self) -> Option<&'a str> {
        self.id.strip_prefix(ALIAS)
    }

    fn name(&self) -> &'a str {
        self.parameter().or(self.described.map(|it| it.name.as_str())).unwrap_or_default()
    }

    /// The family of a pool whose user data is for `read`, or why it has to be Custom.
    pub fn family(&self, read: Family) -> Result<Family, String> {
        let family = if read.is_windows() { windows(self.name()) } else { Some(read) };
        let family = family.ok_or("it is for Windows, and the image's name does not say for which")?;
        let release = self.named.as_ref().and_then(|it| it.release.as_ref()).filter(|_| family == Family::Bottlerocket);
        let numbers = release.map(|it| it.split('.').filter_map(|number| number.parse().ok()).collect::<Vec<u32>>());
        match &self.named {
            Some(named) if named.family != family => {
                Err(format!("it is for {}, and the image is {}", spelling(family), spelling(named.family)))
            }
            _ if numbers.is_some_and(|it| it[..] < FIRST_BOTTLEROCKET[..]) => {
                Err("this Bottlerocket is too old for the settings that poolwright writes".into())
            }
            _ if self.name().to_ascii_lowercase().contains("ubuntu") => Err("it is for Ubuntu".into()),
            _ => Ok(family),
        }
    }

    /// Writes the keys under which the pool goes on launching this image.
    pub fn write(&self, fleet: &Fleet, family: Family, pool: &mut Draft) {
        let plane = fleet.facts.cluster.as_ref().map(|cluster| &cluster.version);
        if let Some(Published { kubernetes, .. }) = &self.named {
            pool.set("kubernetesVersion", kubernetes);
            if let Some(plane) = plane.filter(|plane| !versions::may_join(kubernetes, plane)) {
                pool.check(format!(
                    "its image has Kubernetes {kubernetes}, which cannot join a control plane of {plane}"
                ));
            }
        }
        if pool.get(REQUIREMENTS).is_some() {
            pool.set("image.arch", self.described.map(|image| &image.arch));
        }
        let named = self.named.as_ref().filter(|_| family != Family::Custom);
        if let Some(parameter) = self.parameter() {
            match named {
                Some(named) => drop(settings(fleet, named, pool)),
                None => pool.set("image.ssmParameter", parameter),
            }
            match named.and_then(|it| it.release.as_ref()) {
                Some(release) => pool.set("image.version", release),
                None => pool.set("image.update", Update::AtLaunch),
            }
            return;
        }
        match named.zip(self.described.filter(|image| image.from_aws)) {
            Some((named, image)) if fleet.has_lock_file => {
                let settings = settings(fleet, named, pool);
                pool.locked.push(Entry {
                    pool: String::new(),
                    settings,
                    promoted_from: None,
                    name: image.name.clone(),
                    id: self.id.to_owned(),
                });
                return;
            }
            Some((named, _)) => {
                settings(fleet, named, pool);
                pool.note(
                    "amiId holds the running image, since only `import -f` writes a lock file. `pin` and \
                     kubernetesVersion move the pool once you remove it",
                );
            }
            None if self.described.is_none() && self.id.starts_with("ami-") => {
                let or =
                    if family == Family::Custom { "" } else { ", or remove the line for the one that AWS publishes" };
                return pool.require("amiId", &format!("the group's image {} is gone; give another{or}", self.id));
            }
            None if family == Family::Custom => {}
            None => pool.note("amiId holds the image, which is not one that AWS publishes for EKS"),
        }
        pool.set("amiId", self.id.starts_with("ami-").then_some(self.id));
        pool.require("amiId", "the image's id; the template has none");
    }
}

/// Writes what the pool's instance types would not lead to by themselves.
fn settings(fleet: &Fleet, image: &Published, pool: &mut Draft) -> Settings {
    let listed = pool.get("autoScalingGroup.mixedInstances.instanceTypes").and_then(Value::as_array);
    let types: Vec<_> =
        listed.into_iter().flatten().chain(pool.get("instanceType")).filter_map(Value::as_str).collect();
    let accelerator = types.iter().find_map(|name| architecture::accelerator_by_name(name));
    let arch_follows = types.first().is_some_and(|name| architecture::arch_by_name(name) == image.arch);
    // AL2 has one image for both kinds of accelerator.
    let is_shared = image.family == Family::Al2 && image.variant != Variant::Standard;
    let variant = accelerator.filter(|_| is_shared).unwrap_or(image.variant);
    let may_differ = accelerator.is_some() || pool.get(REQUIREMENTS).is_some();
    pool.set("image.variant", (variant != Variant::Standard || may_differ).then_some(variant));
    pool.set("image.arch", (!arch_follows).then_some(image.arch));
    Settings {
        region: fleet.region.clone(),
        family: spelling(image.family),
        arch: spelling(image.arch),
        variant: spelling(variant),
        version: None,
        ssm_parameter: None,
        kubernetes_version: Some(image.kubernetes.clone()),
    }
}

pub fn published(name: &str) -> Option<Published> {
    let matches = |(family, pattern): &(Family, &str)| {
        Some((*family, Regex::new(&format!("(?x)^{pattern}$")).ok()?.captures(name)?))
    };
    let (family, found): (Family, Captures) = NAMES.iter().find_map(matches)?;
    let part = |key: &str| found.name(key).map(|it| it.as_str());
    let family = if family.is_windows() { windows(name)? } else { family };
    let arch = if matches!(part("arch"), Some("arm64" | "aarch64")) { Arch::Arm64 } else { Arch::X86_64 };
    let variant = part("variant").unwrap_or("standard").replace("gpu", "nvidia").to_ascii_lowercase();
    let variant = family.variants(arch).iter().copied().find(|it| spelling(it) == variant)?;
    Some(Published {
        family,
        arch,
        variant,
        kubernetes: part("k8s")?.to_owned(),
        release: part("release").map(str::to_owned),
    })
}

/// The release of Windows Server in a name. A year that does not follow the word may be a date's.
fn windows(name: &str) -> Option<Family> {
    let found = Regex::new(r"(?i)win(dows)?[_ -]?(server)?[_ -]?(?<year>\d{4})").ok()?.captures(name)?;
    match &found["year"] {
        "2019" => Some(Family::Windows2019),
        "2022" => Some(Family::Windows2022),
        "2025" => Some(Family::Windows2025),
        _ => None,
    }
}
