//! cluster-autoscaler's command line. It exits on a flag that its release does not have.

use std::collections::BTreeMap;

use crate::config::file::{File, minor_version};
use crate::desired::context::Context;
use crate::model::cluster_autoscaler::{CACHE_FLAG, CACHE_TIME, OLD_STARTUP_FLAG, STARTUP_FLAG, STATUS_FLAG};

/// The first minor versions with [`CACHE_FLAG`] and with [`STARTUP_FLAG`].
const CACHE_SINCE: u32 = 24;
const STARTUP_SINCE: u32 = 29;

/// Values by the name of their flag.
type Flags = BTreeMap<String, Vec<String>>;

/// Such as `1.34`. cluster-autoscaler embeds the scheduler, so it follows the control plane and not the nodes.
pub fn control_plane_version(context: &Context) -> String {
    let written = || context.file.kubernetes_version.as_deref().map(minor_version).unwrap_or_default();
    context.facts.cluster.as_ref().map_or_else(written, |eks| eks.version.clone())
}

/// The 34 of `v1.34.4`.
fn minor(version: &str) -> Option<u32> {
    version.trim_start_matches('v').strip_prefix("1.")?.split(['.', '-']).next()?.parse().ok()
}

/// The minor version that runs. A tag that is not cluster-autoscaler's own, such as `1.0`, tells nothing.
fn release(image: Option<&str>, control_plane: &str) -> u32 {
    let tag = image.and_then(|image| image.split('@').next()?.rsplit_once(':')).map(|(_, tag)| tag);
    // The first release with `--ignore-taint`.
    let tagged = tag.and_then(minor).filter(|minor| *minor >= 14);
    tagged.or_else(|| minor(control_plane)).unwrap_or(u32::MAX)
}

/// The flags without which it would misjudge what a pool's next node is like.
fn for_new_nodes(file: &File, release: u32) -> Flags {
    let mut flags = Flags::new();
    if release >= CACHE_SINCE {
        flags.insert(CACHE_FLAG.to_owned(), vec![CACHE_TIME.to_owned()]);
    }
    let name = if release >= STARTUP_SINCE { STARTUP_FLAG } else { OLD_STARTUP_FLAG };
    flags.insert(name.to_owned(), file.autoscaled_startup_taints().into_iter().map(str::to_owned).collect());
    flags
}

/// For our Deployment: our flags, under the file's `options`.
pub fn arguments(context: &Context) -> Vec<String> {
    let written = &context.file.addons.cluster_autoscaler;
    let mut flags = for_new_nodes(context.file, release(written.image.as_deref(), &control_plane_version(context)));
    let usual = [
        ("cloud-provider", "aws".to_owned()),
        ("node-group-auto-discovery", format!("asg:tag={}", context.scope.discovery_keys().join(","))),
        ("balance-similar-node-groups", "true".to_owned()),
        ("expander", "least-waste".to_owned()),
    ];
    flags.extend(usual.map(|(name, value)| (name.to_owned(), vec![value])));
    for (name, values) in &written.options {
        // It reads `_` in a flag's name as `-`.
        let name = name.replace('_', "-");
        flags.remove(&name);
        // A key that is given as both would count as a startup taint.
        for startup in [STARTUP_FLAG, OLD_STARTUP_FLAG].into_iter().filter(|_| name == STATUS_FLAG) {
            flags.entry(startup.to_owned()).or_default().retain(|key| !values.as_slice().contains(key));
        }
    }
    flags.extend(written.options.iter().map(|(name, values)| (name.clone(), values.as_slice().to_vec())));
    // Kubernetes expands `$(NAME)` in arguments, and reads `$$` as `$`.
    let flag = |name: &str, value: &String| format!("--{name}={}", value.replace('$', "$$"));
    flags.iter().flat_map(|(name, values)| values.iter().map(move |value| flag(name, value))).collect()
}

/// For the Helm chart, which drops a name's `_` and all after it, so that a flag can repeat.
pub fn helm_values(context: &Context) -> Vec<String> {
    let mut values = Vec::new();
    for (name, given) in for_new_nodes(context.file, release(None, &control_plane_version(context))) {
        for (place, value) in given.iter().enumerate() {
            // Not a bare number, which the user's own values are likely to have.
            let suffix = if name == CACHE_FLAG { String::new() } else { format!("_pool{}", place + 1) };
            values.push(format!("extraArgs.{name}{suffix}={value}"));
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::release;

    #[test]
    fn the_release_is_the_images_own_and_else_the_control_planes() {
        for (image, expected) in [
            (None, 34),
            (Some("example.com/ca:v1.28.7"), 28),
            (Some("example.com:5000/ca:1.23.1-fips@sha256:ab"), 23),
            (Some("example.com:5000/ca@sha256:ab"), 34),
            (Some("example.com/ca:1.0"), 34),
            (Some("example.com/ca:latest"), 34),
        ] {
            assert_eq!(release(image, "1.34"), expected, "{image:?}");
        }
    }
}
