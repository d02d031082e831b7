//! Reads and writes the records that poolwright keeps as tags on a pool's launch template.

use super::nodes;
use super::pool::{Pool, recorded_digest};
use super::section::{DIGITS, Section};
use crate::model::digest;
use crate::model::live::Role;
use crate::model::marks::{self};
use crate::model::spec::Tags;
use crate::model::write::{TemplateWrite, Write};

/// Whether the group is exactly as last applied. Used for pools that have no record of their attachments.
pub fn group_is_as_applied(pool: &Pool<'_>) -> bool {
    let (desired, Some(group)) = (pool.desired, pool.group) else { return false };
    let hooks = pool.live.hooks.get(&group.name).cloned().unwrap_or_default();
    let live = digest::of_value(&(&desired.names.group, &group.spec, &desired.tags, hooks), DIGITS);
    recorded_digest(pool, Section::Group) == Some(&live)
}

/// Whether the role is exactly as last applied. Used for roles that have no record of their policies.
pub fn role_is_as_applied(pool: &Pool<'_>, role: &Role) -> bool {
    let live = digest::of_value(&(&pool.desired.names.role, &role.spec, &pool.desired.access_entry), DIGITS);
    recorded_digest(pool, Section::Identity) == Some(&live)
}

/// The writes that tag the pool's template with `records`. A record with an empty value is removed.
pub fn put(pool: &Pool<'_>, records: Tags) -> Vec<Write> {
    let (empty, filled): (Tags, Tags) = records.into_iter().partition(|(_, value)| value.is_empty());
    let tag = (!filled.is_empty()).then_some(TemplateWrite::Tag(filled));
    let untag = (!empty.is_empty()).then(|| TemplateWrite::Untag(empty.into_keys().collect()));
    tag.into_iter().chain(untag).map(|write| Write::Template(pool.desired.names.template.clone(), write)).collect()
}

pub fn put_if_new(pool: &Pool<'_>, key: &str, value: String) -> Option<Write> {
    put(pool, Tags::from_iter((pool.recorded(key) != Some(&value)).then(|| (key.to_owned(), value)))).pop()
}

/// The write that records the pool's sizes, to be made once the group has them.
pub fn sizes(pool: &Pool<'_>) -> Option<Write> {
    let has_template =
        pool.inputs.options.applies_file() || pool.live.templates.contains_key(&pool.desired.names.template);
    put_if_new(pool, marks::SIZES, pool.sizes.to_string()).filter(|_| has_template)
}

/// The write that records the pool's node configuration, to be made once no node is outdated.
pub fn nodes(pool: &Pool<'_>) -> Option<Write> {
    put_if_new(pool, marks::NODES, nodes::nodes_key(pool.desired))
}
