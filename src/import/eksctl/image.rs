//! A node group's operating system and image.

use serde_json::Value;

use super::Context;
use crate::image::versions::{may_join, minor};
use crate::import::draft::{Draft, text};
use crate::import::input::Input;
use crate::model::image::ALIAS;

/// No release of eksctl gave AL2023 by default to a cluster older than this, for as long as AL2 had images.
const AL2023_SINCE: u32 = 30;
const LAST_AL2: u32 = 32;

/// eksctl's names in lower case, with our family and variant.
const FAMILIES: [(&str, &str, Option<&str>); 10] = [
    ("amazonlinux2023", "AL2023", None),
    ("amazonlinux2", "AL2", None),
    ("bottlerocket", "Bottlerocket", None),
    ("bottlerocketfips", "Bottlerocket", Some("fips")),
    ("windowsserver2019corecontainer", "Windows2019", None),
    ("windowsserver2019fullcontainer", "Windows2019", Some("full")),
    ("windowsserver2022corecontainer", "Windows2022", None),
    ("windowsserver2022fullcontainer", "Windows2022", Some("full")),
    ("windowsserver2025corecontainer", "Windows2025", None),
    ("windowsserver2025fullcontainer", "Windows2025", Some("full")),
];

pub fn convert(group: &mut Input, context: Context, pool: &mut Draft) {
    match group.text("ami") {
        Some(name) if name.starts_with(ALIAS) || name.starts_with('/') => {
            pool.set("image.ssmParameter", name.trim_start_matches(ALIAS));
        }
        id => pool.set("amiId", id.filter(|it| !["auto", "auto-ssm", "static"].contains(&it.as_str()))),
    }
    match group.text("amiFamily") {
        Some(theirs) => named_family(&theirs, pool),
        None => default_family(group, context, pool),
    }
    let runs = context.runs.map(|it| &it.kubernetes);
    let can_join = |node: &&String| context.cluster.plane.as_ref().is_some_and(|plane| may_join(node, plane));
    pool.set("kubernetesVersion", runs.filter(can_join).filter(|it| minor(it) != context.cluster.minor));
    if let Some((version, kubernetes)) = group.read("releaseVersion", |it| release(family(pool), &text(it)?, context)) {
        pool.set("image.version", version);
        let differs = kubernetes.filter(|it| context.cluster.minor != Some(*it));
        pool.set("kubernetesVersion", differs.map(|minor| format!("1.{minor}")));
    }
}

/// As we spell it.
pub fn family(pool: &Draft) -> &str {
    pool.get("image.family").and_then(Value::as_str).unwrap_or_default()
}

pub fn is_own(pool: &Draft) -> bool {
    pool.get("amiId").or(pool.get("image.ssmParameter")).is_some()
}

fn named_family(theirs: &str, pool: &mut Draft) {
    if let Some((_, family, variant)) = FAMILIES.iter().find(|it| it.0.eq_ignore_ascii_case(theirs)) {
        pool.set("image.family", family);
        return pool.set("image.variant", variant);
    }
    pool.set("image.family", "Custom");
    pool.unset("image.variant");
    if !is_own(pool) {
        pool.require("amiId", &format!("an image of {theirs}, which poolwright does not look up"));
    }
}

fn default_family(group: &Input, context: Context, pool: &mut Draft) {
    let scripts = ["preBootstrapCommands", "overrideBootstrapCommand"].map(|key| group.peek(key).map(Value::to_string));
    let mentions = |word: &str| scripts.iter().flatten().any(|script| script.contains(word));
    let release = group.peek("releaseVersion").and_then(text);
    let minor = release.as_deref().and_then(minor).or(context.cluster.minor);
    if let Some(runs) = context.runs {
        pool.set("image.family", runs.family);
    } else if mentions("node.eks.aws/") {
        pool.set("image.family", "AL2023");
    } else if mentions("/etc/eks/bootstrap.sh") && (is_own(pool) || minor.is_none_or(|it| it <= LAST_AL2)) {
        pool.set("image.family", "AL2");
        pool.note("there is no `amiFamily`, and the group's scripts are for AL2's bootstrap.sh");
    } else if is_own(pool) || context.has_template {
        pool.require("image.family", "the system that the group's image runs, such as AL2023; there is no `amiFamily`");
    } else if minor.is_some_and(|it| it < AL2023_SINCE) {
        pool.set("image.family", "AL2");
        pool.note("there is no `amiFamily`, and eksctl gave AL2 to clusters of this version; move to AL2023 next");
    } else {
        pool.set("image.family", "AL2023");
        if minor.is_none_or(|it| it <= LAST_AL2) {
            pool.note("there is no `amiFamily`, so the pool runs AL2023; older releases of eksctl gave AL2");
        }
    }
}

/// The image's version, and the minor version of Kubernetes that it is for. `None` if the cluster has outgrown it.
///
/// EKS writes `1.30.4-20240928` for Amazon Linux, and `1.22.0-9cb5d2e5`, with no Kubernetes in it, for Bottlerocket.
fn release(family: &str, theirs: &str, context: Context) -> Option<(String, Option<u32>)> {
    let (first, second) = theirs.split_once('-').unwrap_or((theirs, ""));
    match family {
        "AL2023" | "AL2" if !second.is_empty() => {
            let node = minor(first)?;
            let fits = context.cluster.plane.as_ref().is_none_or(|plane| may_join(&format!("1.{node}"), plane));
            let is_current = context.runs.is_none_or(|runs| minor(&runs.kubernetes) == Some(node));
            (fits && is_current).then(|| (format!("v{second}"), Some(node)))
        }
        "Bottlerocket" => Some((first.to_owned(), None)),
        _ => None,
    }
}
