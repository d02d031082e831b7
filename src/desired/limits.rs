//! AWS's limits on what a pool renders to. Finding one halfway through an apply would leave the pool half made.

use crate::config::rules::Section;
use crate::model::desired::DesiredPool;
use crate::model::iam::INLINE_POLICY_LIMIT;
use crate::model::marks::{GROUP_TAG_LIMIT, NODE_TEMPLATE, RESERVED_GROUP_TAGS};

/// In bytes, before base64.
pub const USER_DATA_LIMIT: usize = 16 * 1024;
const TAG_KEY_LIMIT: usize = 128;

pub fn check(pool: &DesiredPool, section: &mut Section) {
    check_tags(pool, section);

    let size = pool.template.user_data.as_ref().map_or(0, String::len);
    if size > USER_DATA_LIMIT {
        section.error(
            first_written(section, &["userData", "bottlerocket", "preBootstrapCommands", "kubelet", "nodeLabels"]),
            format!("the user data is {size} bytes, and EC2 takes {USER_DATA_LIMIT}"),
            "move long scripts into the image, or have a command download them",
        );
    }

    let size = pool.role.as_ref().map_or(0, |role| role.inline_policy.size());
    if size > INLINE_POLICY_LIMIT {
        section.error(
            "iam.policy.statements",
            format!("the inline policy is {size} characters, and IAM takes {INLINE_POLICY_LIMIT}"),
            "move statements into a managed policy, and list it under iam.role.managedPolicies",
        );
    }
}

fn check_tags(pool: &DesiredPool, section: &mut Section) {
    let count = pool.tags.len() + RESERVED_GROUP_TAGS;
    if count > GROUP_TAG_LIMIT {
        section.error(
            first_written(section, &["instanceTags", "nodeLabels", "taints"]),
            format!(
                "the group needs {count} tags, counting {RESERVED_GROUP_TAGS} for poolwright's own marks, and AWS takes \
                 {GROUP_TAG_LIMIT}"
            ),
            format!(
                "remove {}; on an autoscaled pool each label, taint, resource and option is a tag too",
                count - GROUP_TAG_LIMIT
            ),
        );
    }
    for key in pool.tags.keys().filter(|key| key.len() > TAG_KEY_LIMIT) {
        let Some((kind, name)) = key.strip_prefix(NODE_TEMPLATE).and_then(|rest| rest.split_once('/')) else {
            continue;
        };
        let path = match kind {
            "label" => "nodeLabels",
            "taint" => "taints",
            _ => "autoscaling.clusterAutoscaler.resources",
        };
        let message =
            format!("the tag that tells cluster-autoscaler of {name} has a key over {TAG_KEY_LIMIT} characters");
        section.key_error(path, name, message, format!("shorten the name by {}", key.len() - TAG_KEY_LIMIT));
    }
}

fn first_written(section: &Section, paths: &[&'static str]) -> &'static str {
    paths.iter().copied().find(|path| section.is_written(path)).unwrap_or("name")
}
