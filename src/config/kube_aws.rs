//! Reading files that were written for kube-aws.

pub mod keys;

use std::collections::BTreeSet;

use self::keys::Fate;
use super::paths::POOLS_PATH;
use super::problems::Problems;
use super::source::Text;
use super::tree::{Entry, Node, Span};
use super::{defaults, suggest};
use crate::diagnostic::{Diagnostic, Location};

/// Top-level keys that every pool inherits, each with its name in a pool.
pub const INHERITED: [(&str, &str); 3] = [("amiId", "amiId"), ("keyName", "keyName"), ("stackTags", "instanceTags")];

/// From v0.13, cluster-autoscaler was a plugin.
const PLUGIN: &str = "kubeAwsPlugins.clusterAutoscaler.enabled";
const AUTOSCALED: &str = "autoscaling.clusterAutoscaler.enabled";
const ADDON: &str = "addons.clusterAutoscaler.enabled";
const ADDON_IMAGE: &str = "addons.clusterAutoscaler.image";

/// The keys that were passed over, for the one notice that names them.
#[derive(Default)]
pub struct Skipped {
    keys: BTreeSet<&'static str>,
    first: Option<Span>,
}

/// Rewrites kube-aws's spellings as ours, before `defaults` is merged. Values keep their positions.
pub fn translate(root: &mut Node, problems: &mut Problems) {
    let subnets = SubnetsByKind::name_and_sort(root);
    if let Some(mut defaults) = root.get("worker.defaults").filter(|node| node.is_map()).cloned() {
        translate_pool(&mut defaults, &subnets, problems);
        root.set("worker.defaults", defaults);
    }
    defaults::edit_pools(root, |pool| translate_pool(pool, &subnets, problems));

    let mut inherited = Node::map(root.span, Vec::new());
    for (key, pool_key) in INHERITED {
        // kube-aws's own template holds `amiId: ""`.
        if let Some(entry) = root.take(key).filter(|entry| !is_blank(&entry.value)) {
            inherited.set(pool_key, entry.value);
        }
    }
    if let Some(enabled) = root.get(PLUGIN).cloned() {
        inherited.set(AUTOSCALED, enabled.clone());
        adopt(root, ADDON, enabled, problems);
        remove(root, PLUGIN);
    }
    translate_autoscaler_image(root, problems);
    if let Some(public) = subnets.public {
        inherited.set("subnets", public);
    }
    if root.get("worker").is_some() && !inherited.entries().is_empty() {
        let own = root.get("worker.defaults");
        root.set("worker.defaults", own.map_or(inherited.clone(), |own| defaults::merge(&inherited, own, None)));
    }
}

/// kube-aws gives an image as `repo` and `tag`.
fn translate_autoscaler_image(root: &mut Node, problems: &mut Problems) {
    let Some(entry) = root.take("clusterAutoscalerImage").filter(|entry| !is_off(&entry.value)) else { return };
    let part = |key| entry.value.get(key).filter(|node| !is_blank(node)).and_then(Node::text);
    let problem = match (part("repo"), part("tag")) {
        _ if root.get(ADDON_IMAGE).is_some() => {
            Diagnostic::error(format!("`clusterAutoscalerImage` repeats `{ADDON_IMAGE}`")).hint("keep one of the two")
        }
        (Some(repo), Some(tag)) => {
            return root.set(ADDON_IMAGE, Node::plain(entry.value.span, &format!("{repo}:{tag}")));
        }
        _ => Diagnostic::error("`clusterAutoscalerImage` needs `repo` and `tag`")
            .hint(format!("give both, or write the whole reference in `{ADDON_IMAGE}`")),
    };
    problems.add(entry.key_span, problem);
}

fn translate_pool(pool: &mut Node, subnets: &SubnetsByKind, problems: &mut Problems) {
    if let Some(enabled) = pool.get(PLUGIN).cloned() {
        adopt(pool, AUTOSCALED, enabled, problems);
        remove(pool, PLUGIN);
    }
    if let Some(tags) = pool.take("stackTags").filter(|entry| !entry.value.is_null()) {
        let own = pool.get("instanceTags");
        pool.set("instanceTags", own.map_or(tags.value.clone(), |own| defaults::merge(&tags.value, own, None)));
    }
    if pool.get("amiId").is_some_and(is_blank) {
        pool.take("amiId");
    }
    let private = pool.get("private").filter(|private| private.as_bool() != Some(false));
    if let (Some(private), None) = (private, pool.get("subnets")) {
        match subnets.private.clone().filter(|_| private.as_bool().is_some()) {
            Some(list) => pool.set("subnets", list),
            None => problems.add(
                private.span,
                Diagnostic::error("`private` selects no subnet")
                    .hint("list the pool's `subnets`, or write `private: true` both here and on a top-level subnet"),
            ),
        }
    }
}

/// Writes the plugin's switch at our path, unless that says otherwise.
fn adopt(node: &mut Node, path: &str, enabled: Node, problems: &mut Problems) {
    match node.get(path) {
        None => node.set(path, enabled),
        Some(ours) if ours.as_bool() == enabled.as_bool() => {}
        Some(_) => {
            let problem = Diagnostic::error(format!("`{PLUGIN}` contradicts `{path}`")).hint("keep one of the two");
            problems.add(enabled.span, problem);
        }
    }
}

/// Removes a value, and the sections that it leaves empty.
fn remove(node: &mut Node, path: &str) {
    node.take(path);
    if let Some((parent, _)) = path.rsplit_once('.')
        && node.get(parent).is_some_and(|section| section.entries().is_empty())
    {
        remove(node, parent);
    }
}

/// kube-aws puts a pool without `subnets` in the public ones, or with `private: true` in the private ones.
struct SubnetsByKind {
    /// `None` where that is all of them, or none.
    public: Option<Node>,
    private: Option<Node>,
}

impl SubnetsByKind {
    /// A subnet in kube-aws's form that has no name gets the one that kube-aws gave it.
    fn name_and_sort(root: &mut Node) -> Self {
        let Some(list) = root.get("subnets").filter(|list| !list.items().is_empty()) else {
            return Self { public: None, private: None };
        };
        let (span, mut subnets) = (list.span, list.items().to_vec());
        let (mut public, mut private) = (Vec::new(), Vec::new());
        for (index, subnet) in subnets.iter_mut().enumerate() {
            if subnet.get("name").is_none() && subnet.get("availabilityZone").is_some() {
                subnet.set("name", Node::plain(subnet.span, &format!("Subnet{index}")));
            }
            let is_private = subnet.get("private").and_then(Node::as_bool) == Some(true);
            let reference = subnet.get("name").map(|name| Node::map(name.span, vec![Entry::new("name", name.clone())]));
            if is_private { &mut private } else { &mut public }.extend(reference);
        }
        root.set("subnets", Node::list(span, subnets));
        let list = |items: Vec<Node>| (!items.is_empty()).then(|| Node::list(span, items));
        let private = list(private);
        Self { public: list(public).filter(|_| private.is_some()), private }
    }
}

fn is_blank(node: &Node) -> bool {
    node.is_null() || node.text() == Some("")
}

/// Whether a value asks for nothing, so that leaving it out changes nothing.
fn is_off(node: &Node) -> bool {
    let is_empty = node.text().is_none() && node.entries().is_empty() && node.items().is_empty();
    is_empty || is_blank(node) || node.get("enabled").unwrap_or(node).as_bool() == Some(false)
}

/// Skips or reports a key that the typed file lacks. False if it is not kube-aws's either.
pub fn deal_with(path: &str, entry: &Entry, skipped: &mut Skipped, problems: &mut Problems) -> bool {
    let Some((key, fate)) = keys::find(path) else { return false };
    let problem = match fate {
        Fate::Warned(advice) if !is_off(&entry.value) => {
            Diagnostic::warning(format!("kube-aws's `{key}` is skipped, and does not reach the nodes")).hint(advice)
        }
        Fate::Refused(advice) if !is_off(&entry.value) => {
            Diagnostic::error(format!("kube-aws's `{key}` is not supported")).hint(advice)
        }
        Fate::Moved(to) if !is_off(&entry.value) => {
            Diagnostic::error(format!("`{key}` is an old kube-aws key; it is now `{to}`")).hint("move the value there")
        }
        Fate::Skipped | Fate::Warned(_) | Fate::Refused(_) | Fate::Moved(_) => {
            skipped.keys.insert(key);
            skipped.first = skipped.first.into_iter().chain([entry.key_span]).min_by_key(|span| span.start);
            return true;
        }
    };
    problems.add(entry.key_span, problem);
    true
}

/// Gives the one notice, and in a file that is kube-aws's by its keys, says where the same text means something else.
pub fn report(root: &Node, skipped: &Skipped, problems: &mut Problems) {
    let Some(first) = skipped.first else { return };
    let notice = Diagnostic::notice(format!("skipped kube-aws keys: {}", suggest::listing(&skipped.keys)));
    problems.add(first, notice.hint("poolwright manages node pools, not the control plane or the network"));
    for pool in root.get(POOLS_PATH).into_iter().flat_map(Node::items) {
        warn_of_other_defaults(pool, problems);
    }
}

/// For a file with errors: what it is, if it has a key that `kube-aws init` wrote into each of its own.
pub fn way_in(text: &Text) -> Option<Diagnostic> {
    let keys = ["kmsKeyArn:", "s3URI:", "externalDNSName:", "apiEndpoints:"];
    text.as_str().lines().find(|line| keys.iter().any(|key| line.starts_with(key)))?;
    let notice = Diagnostic::notice("the file is a kube-aws file, which needs changes before poolwright can use it");
    let hint = "`poolwright import FILE` converts it, and lists what you have to fill in";
    Some(notice.hint(hint).at(Location::whole_file(text.name())))
}

fn warn_of_other_defaults(pool: &Node, problems: &mut Problems) {
    let mut warn = |span, message: &str, hint: &str| problems.add(span, Diagnostic::warning(message).hint(hint));
    if let (Some(image), None) = (pool.get("amiId"), pool.get("image.family")) {
        let hint = "a Container Linux or Flatcar image would never join: remove `amiId`, or write `image.family`";
        warn(image.span, "this image is booted as AL2023, which kube-aws's images were not", hint);
    }
    for path in ["autoScalingGroup.mixedInstances", "targetGroup", "loadBalancer"] {
        if let Some(section) = pool.get(path).filter(|section| section.is_map() && section.get("enabled").is_none()) {
            let message = format!("`{path}` without `enabled` was off in kube-aws, and is on here");
            warn(section.span, &message, "write `enabled: true` or `enabled: false`");
        }
    }
    if let Some(mixed) = pool.get("autoScalingGroup.mixedInstances").filter(|mixed| !is_off(mixed))
        && mixed.get("onDemandPercentageAboveBaseCapacity").is_none()
    {
        let message =
            "without `onDemandPercentageAboveBaseCapacity`, kube-aws ran this pool on spot; here it is on demand";
        warn(mixed.span, message, "write 0 for all spot, or 100 for all on demand");
    }
}
