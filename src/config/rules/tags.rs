//! The user's own AWS tags.

use super::Section;
use crate::config::file::{File, Pool};
use crate::model::marks::{self, TAG_VALUE_LIMIT};

const KEY_LIMIT: usize = 128;

/// EC2 takes 50 on a resource, and three are poolwright's.
const MOST_TAGS: usize = 47;

pub fn check(file: &File, pool: &Pool, section: &mut Section) {
    for (key, value) in &pool.instance_tags {
        if let Some((message, hint)) = fault_on_group(&file.cluster_name, key, value).or_else(|| fault(key, value)) {
            section.key_error("instanceTags", key, message, hint);
        }
    }
    for (path, tags) in [("volumeTags", &pool.volume_tags), ("networkInterfaceTags", &pool.network_interface_tags)] {
        for (key, value) in tags {
            fault(key, value).into_iter().for_each(|(message, hint)| section.key_error(path, key, message, hint));
        }
        let count = tags.len() + pool.instance_tags.keys().filter(|key| !tags.contains_key(*key)).count();
        if count > MOST_TAGS && !tags.is_empty() {
            let message = format!("with instanceTags these are {count} tags, and EC2 has room for {MOST_TAGS}");
            section.error(path, message, format!("remove {}", count - MOST_TAGS));
        }
    }
}

pub fn fault_on_group(cluster: &str, key: &str, value: &str) -> Option<(String, &'static str)> {
    if marks::is_discovery_key(cluster, key) {
        let message = format!("cluster-autoscaler finds a group by the key `{key}`, whatever its value");
        Some((message, "remove the tag, and set autoscaling.clusterAutoscaler.enabled"))
    } else if key.strip_prefix("kubernetes.io/cluster/") == Some(cluster) && value != "owned" {
        Some((format!("nodes need the tag `{key}` to be `owned`"), "remove it: poolwright writes it"))
    } else {
        None
    }
}

pub fn fault(key: &str, value: &str) -> Option<(String, &'static str)> {
    let lower_case = key.to_ascii_lowercase();
    if let Some(prefix) = ["aws:", marks::PREFIX].into_iter().find(|prefix| lower_case.starts_with(prefix)) {
        Some((format!("tag keys that start with `{prefix}` are reserved"), "choose another key"))
    } else if key.is_empty() || key.chars().count() > KEY_LIMIT {
        Some((format!("a tag key has 1 to {KEY_LIMIT} characters"), "choose another key"))
    } else if value.chars().count() > TAG_VALUE_LIMIT {
        Some((format!("the value of the tag `{key}` is over {TAG_VALUE_LIMIT} characters"), "shorten it"))
    } else if key.contains(char::is_control) || value.contains(char::is_control) {
        Some(("a tag cannot hold a line break or another control character".to_owned(), "write it on one line"))
    } else {
        None
    }
}
