//! `FollowNodes`: the image of the Bottlerocket version that enough of a pool's nodes run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{architecture, hardware};
use crate::config::file::{File, Pool, Update};
use crate::config::rules::Section;
use crate::desired::zones::{self, Member};
use crate::model::facts::Facts;
use crate::model::ids::GroupName;
use crate::model::live::Live;
use crate::model::words;

const DEFAULT_THRESHOLD: usize = 50;

/// A Bottlerocket release. An in-place update changes the version, never the variant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Release {
    version: [u32; 3],
    /// Such as `aws-k8s-1.34-nvidia`.
    variant: String,
}

impl Release {
    fn new(variant: &str, version: &str) -> Option<Self> {
        let numbers: Vec<u32> = version.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        // Validate the variant: the node reports this text itself, and it becomes part of an SSM parameter's name.
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        let is_variant = variant.starts_with("aws-k8s-") && variant.len() <= 64 && variant.bytes().all(plain);
        is_variant.then_some(Self { version: numbers.try_into().ok()?, variant: variant.to_owned() })
    }

    /// From `Bottlerocket OS 1.30.0 (aws-k8s-1.34)`.
    fn of_node(os_image: &str) -> Option<Self> {
        let (version, variant) = os_image.strip_prefix("Bottlerocket OS ")?.strip_suffix(')')?.split_once(" (")?;
        Self::new(variant, version)
    }

    /// From `bottlerocket-aws-k8s-1.34-x86_64-v1.30.0-0123abcd`.
    fn of_image(name: &str) -> Option<Self> {
        let name = name.strip_prefix("bottlerocket-")?;
        let (variant, rest) = ["-x86_64-v", "-aarch64-v"].into_iter().find_map(|arch| name.split_once(arch))?;
        Self::new(variant, rest.split('-').next()?)
    }

    fn parameter(&self, pool: &Pool, facts: &Facts) -> String {
        pool.image.ssm_parameter.clone().unwrap_or_else(|| {
            format!("/aws/service/bottlerocket/{}/{}/{self}/image_id", self.variant, architecture::arch(pool, facts))
        })
    }

    /// A pool's own parameter holds one release at a time, which the image's name has to show.
    fn image<'a>(&self, pool: &Pool, facts: &'a Facts) -> Option<&'a String> {
        let is_named = |id| facts.images.get(id).and_then(|image| Self::of_image(&image.name)).as_ref() == Some(self);
        facts
            .parameters
            .get(&self.parameter(pool, facts))
            .filter(|id| pool.image.ssm_parameter.is_none() || is_named(*id))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.version;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// The groups that follow their nodes.
pub fn followers<'a>(file: &'a File, facts: &'a Facts) -> impl Iterator<Item = Member<'a>> {
    let pools = file.worker.node_pools.iter().filter(|pool| pool.image.update == Update::FollowNodes);
    pools.flat_map(|pool| zones::members(file, pool, facts))
}

/// The parameters that hold the images of the versions that nodes run.
pub fn parameters(file: &File, facts: &Facts, live: &Live) -> BTreeSet<String> {
    followers(file, facts)
        .flat_map(|(pool, names)| census(live, &names.group).into_keys().map(move |it| it.parameter(&pool, facts)))
        .collect()
}

fn census(live: &Live, group: &GroupName) -> BTreeMap<Release, usize> {
    let mut counts = BTreeMap::new();
    for release in live.running_systems.get(group).into_iter().flatten().filter_map(|it| Release::of_node(it)) {
        *counts.entry(release).or_default() += 1;
    }
    counts
}

/// The image to move to from `kept`, with the reason in words.
pub(super) fn next(
    pool: &Pool,
    group: &GroupName,
    kept: &str,
    (facts, live): (&Facts, &Live),
    section: &mut Section,
) -> Option<(String, String)> {
    let census = census(live, group);
    let size = live.groups.get(group)?.running().count();
    let percent = pool.image.follow_threshold.as_ref().and_then(|it| it.strip_suffix('%')?.parse().ok());
    let enough = |count: usize| count * 100 >= size * percent.unwrap_or(DEFAULT_THRESHOLD);
    let mut newest_first = census.iter().rev().filter(|(_, count)| enough(**count)).peekable();
    newest_first.peek()?;

    let image_of = |release: &Release| release.image(pool, facts);
    let by_name = facts.images.get(kept).and_then(|image| Release::of_image(&image.name));
    let by_parameter = || census.keys().find(|release| image_of(release).is_some_and(|id| id == kept)).cloned();
    let Some(launched) = by_name.or_else(by_parameter) else {
        let message = format!("EC2 does not show which Bottlerocket version {kept} is, so it is kept");
        section.warning(
            "image.update",
            message,
            "to start again from the newest image, apply once with AtLaunch and no warm pool",
        );
        return None;
    };
    let (release, count) =
        newest_first.find(|(it, _)| it.variant == launched.variant && it.version > launched.version)?;
    let reason = format!("{release} runs on {count} of {}", words::count(size, "node"));
    let Some(id) = image_of(release).filter(|id| facts.images.contains_key(*id)) else {
        let message =
            format!("{reason}, but no image is published at {}, so {kept} is kept", release.parameter(pool, facts));
        section.warning("image.update", message, "plan again once this region has the release");
        return None;
    };
    hardware::check_described(facts, pool, id, section);
    Some((id.clone(), reason))
}
