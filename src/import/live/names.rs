//! A short name for the pool that stands for a live group.

use std::collections::BTreeSet;

use super::Fleet;
use crate::model::live::Group;
use crate::model::marks;

/// Where other tools keep a group's short name.
const NAME_TAGS: [&str; 4] =
    ["alpha.eksctl.io/nodegroup-name", "kube-aws:node-pool:name", "kops.k8s.io/instancegroup", marks::EKS_NODE_GROUP];
/// Leaves room for a suffix within a pool name's 63 characters.
const NAME_LENGTH: usize = 56;
/// Terraform ends a `name_prefix` with the time in 18 digits and a counter in 8 hexadecimal ones.
const TIME_DIGITS: usize = 18;
const COUNTER_DIGITS: usize = 8;

pub fn pool_name(fleet: &Fleet, group: &Group, adopts: bool, taken: &BTreeSet<String>) -> String {
    let short = short(&fleet.cluster, group);
    let words: Vec<&str> = short.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let base: String =
        if words.is_empty() { "pool".into() } else { words.join("-").chars().take(NAME_LENGTH).collect() };
    // The pool's template, and a new group, are named after it, and `replaces` may not name a pool of the file.
    let clashes = |name: &String| {
        let derived = format!("{}-{name}", fleet.cluster);
        let mut others = fleet.groups.iter().map(|found| &found.group).filter(|it| !adopts || it.name != group.name);
        taken.contains(name)
            || others.any(|other| {
                [name.as_str(), &derived].contains(&other.name.as_str())
                    || other.launch.as_ref().is_some_and(|launch| launch.template == derived)
            })
    };
    let numbered = (2..).map(|number: usize| format!("{base}-v{number}"));
    std::iter::once(base.clone()).chain(numbered).find(|name| !clashes(name)).unwrap_or_default()
}

/// Without the cluster's name, and without what a tool added to make it unique.
fn short<'a>(cluster: &str, group: &'a Group) -> &'a str {
    let full = group.name.as_str();
    let tagged = NAME_TAGS.iter().find_map(|key| group.tag(key));
    // CloudFormation names a group `<stack>-<logical id>-<random>`.
    let stack = group.tag(marks::STACK).filter(|stack| full.starts_with(&format!("{stack}-")));
    let name = without_timestamp(tagged.or(stack).unwrap_or(full));
    let name = name.strip_suffix(&format!(".{cluster}")).unwrap_or(name);
    name.strip_prefix(&format!("{cluster}-")).filter(|rest| !rest.is_empty()).unwrap_or(name)
}

fn without_timestamp(name: &str) -> &str {
    let start = name.len().checked_sub(TIME_DIGITS + COUNTER_DIGITS);
    let is_timestamp = |suffix: &str| {
        suffix.starts_with("20")
            && suffix.bytes().take(TIME_DIGITS).all(|it| it.is_ascii_digit())
            && suffix.bytes().all(|it| it.is_ascii_hexdigit())
    };
    start.and_then(|at| name.split_at_checked(at)).filter(|(_, end)| is_timestamp(end)).map_or(name, |(rest, _)| rest)
}
