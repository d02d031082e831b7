//! A group's tags. Ours are kept equal to the file; what others added is left alone.

use std::collections::BTreeSet;

use super::commits;
use super::pool::Pool;
use crate::diff;
use crate::model::desired::DesiredPool;
use crate::model::digest;
use crate::model::live::Group;
use crate::model::marks::{self, Scope};
use crate::model::plan::{Field, Pending};
use crate::model::spec::{GroupTag, GroupTags, Tags};
use crate::model::write::{GroupWrite, TAGS_PER_CALL};

/// Short enough for every key that a file may set to fit in one tag's 256 characters.
const KEY_DIGITS: usize = 6;

#[derive(Default)]
pub struct TagChanges {
    pub fields: Vec<Field>,
    pub writes: Vec<GroupWrite>,
    pub refusal: Option<Pending>,
}

fn wanted(pool: &Pool<'_>) -> GroupTags {
    let mut tags = pool.desired.tags.clone();
    let keys: String = tags.keys().map(|key| digest::of_text(key, KEY_DIGITS)).collect();
    tags.insert(marks::KEYS.to_owned(), GroupTag::group_only(keys));
    tags.extend(pool.ownership().into_iter().map(|(key, value)| (key, GroupTag::propagated(value))));
    tags
}

fn we_wrote(group: &Group, key: &str) -> bool {
    let recorded = group.tag(marks::KEYS).unwrap_or_default();
    recorded.as_bytes().chunks(KEY_DIGITS).any(|chunk| chunk == digest::of_text(key, KEY_DIGITS).as_bytes())
}

/// Discovery tags are removed whoever wrote them, because their keys alone make cluster-autoscaler scale the group.
fn ours_to_remove(scope: &Scope, group: &Group, key: &str) -> bool {
    marks::is_discovery_key(&scope.cluster, key) || we_wrote(group, key)
}

/// The tags that a pool's group has once the plan is applied, apart from our records.
pub fn after(scope: &Scope, pool: &DesiredPool, group: Option<&Group>) -> Tags {
    let kept =
        |group: &Group| group.plain_tags().into_iter().filter(|(key, _)| !ours_to_remove(scope, group, key)).collect();
    let mut tags: Tags = group.map(kept).unwrap_or_default();
    tags.extend(pool.tags.iter().map(|(key, tag)| (key.clone(), tag.value.clone())));
    tags.extend(scope.tags(&pool.names.pool));
    tags
}

/// Splits `tags` into one batch per API call: poolwright's own tags first, then the tags that instances inherit.
fn batches(tags: GroupTags) -> Vec<GroupTags> {
    let mut tags: Vec<_> = tags.into_iter().collect();
    tags.sort_by_key(|(key, tag)| (!key.starts_with(marks::PREFIX), !tag.propagate));
    tags.chunks(TAGS_PER_CALL).map(|batch| batch.iter().cloned().collect()).collect()
}

/// A new group's tags, and the fields that show them.
pub fn for_new_group(pool: &Pool<'_>) -> (Vec<GroupTags>, Vec<Field>) {
    let mut tags = wanted(pool);
    let shown = tags.iter().filter(|(key, _)| *key != marks::KEYS);
    let fields = shown.flat_map(|(key, tag)| fields(key, None, Some(tag))).collect();
    tags.extend(commits::commit_tag(pool.inputs));
    (batches(tags), fields)
}

pub fn changes(pool: &Pool<'_>, group: &Group) -> TagChanges {
    let wanted = wanted(pool);
    let stale: Vec<&String> = (group.tags.keys())
        .filter(|key| !wanted.contains_key(*key) && !key.starts_with(marks::PREFIX))
        .filter(|key| ours_to_remove(pool.inputs.scope, group, key))
        // A group can be adopted halfway through being replaced.
        .chain(group.tags.get_key_value(marks::REPLACED).map(|(key, _)| key))
        .collect();
    let put: GroupTags = wanted.into_iter().filter(|(key, tag)| group.tags.get(key) != Some(tag)).collect();

    let changed: BTreeSet<&String> = put.keys().chain(stale.iter().copied()).collect();
    let shown = changed.iter().filter(|key| changed.len() == 1 || **key != marks::KEYS);
    let fields = shown.flat_map(|key| fields(key, group.tags.get(*key), put.get(*key))).collect();

    let after: BTreeSet<&String> = group.tags.keys().filter(|key| !stale.contains(key)).chain(put.keys()).collect();
    let total = after.iter().filter(|key| !key.starts_with("aws:")).count();
    let refusal = (total > marks::GROUP_TAG_LIMIT).then(|| {
        Pending::blocked(format!(
            "with the tags that others added the group would have {total}, and AWS allows {}; remove some",
            marks::GROUP_TAG_LIMIT
        ))
    });

    // Delete stale keys while the record still lists them. The new record is written in the first batch of new tags.
    let deletes =
        stale.chunks(TAGS_PER_CALL).map(|keys| GroupWrite::DeleteTags(keys.iter().copied().cloned().collect()));
    let writes = deletes.chain(batches(put).into_iter().map(GroupWrite::PutTags)).collect();
    TagChanges { fields, writes, refusal }
}

pub fn fields(key: &str, before: Option<&GroupTag>, after: Option<&GroupTag>) -> impl Iterator<Item = Field> + use<> {
    let path = format!("tags.{key}");
    let value = diff::field(&path, &before.map(|tag| &tag.value), &after.map(|tag| &tag.value));
    let reach = before.zip(after).and_then(|(before, after)| {
        diff::field(&format!("{path}.propagateAtLaunch"), &before.propagate, &after.propagate)
    });
    value.into_iter().chain(reach)
}
