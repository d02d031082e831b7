//! A tag that records the settings of a group we do not own from before its replacement began. A stored format.
//!
//! The record comes with our cluster and owner tags, by which a run finds the group when no file names it. It never
//! has the pool tag, which would make the group ours.

use std::collections::BTreeSet;

use crate::model::ids::PoolName;
use crate::model::live::Group;
use crate::model::marks::{self, Scope};
use crate::model::spec::{GroupTag, GroupTags};
use crate::model::write::GroupWrite;
use crate::plan::emptying::{SUSPENDED, loses_warm_pool};

/// With two values of this length, the longest record fits in a tag.
const VALUE_LIMIT: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Before {
    /// The pool that replaces it.
    pub pool: PoolName,
    pub min_size: u32,
    /// Only for a managed node group, where a maximum of 1 does not by itself show that the move has closed it.
    pub max_size: Option<u32>,
    pub had_warm_pool: bool,
    /// The processes in [`SUSPENDED`] that were active.
    pub processes: BTreeSet<String>,
    /// Its discovery tags.
    pub tags: GroupTags,
}

impl Before {
    /// Every tag that a replacement puts on the group.
    pub const KEYS: [&str; 4] = [marks::CLUSTER, marks::OWNER, marks::REPLACED, marks::PROTECTED];

    /// What `group` records, or else how it is now.
    pub fn of(scope: &Scope, pool: &PoolName, group: &Group) -> Self {
        let active = SUSPENDED.into_iter().filter(|name| !group.spec.suspended_processes.contains(*name));
        if let Some(mut recorded) = Self::read(scope, group) {
            recorded.processes.extend(active.map(str::to_owned));
            return Self { pool: pool.clone(), ..recorded };
        }
        let tags =
            scope.discovery_keys().into_iter().filter_map(|key| Some((key.clone(), group.tags.get(&key)?.clone())));
        Self {
            pool: pool.clone(),
            min_size: group.spec.min_size,
            max_size: group.tag(marks::EKS_NODE_GROUP).map(|_| group.spec.max_size),
            had_warm_pool: loses_warm_pool(group),
            processes: active.map(str::to_owned).collect(),
            tags: tags.collect(),
        }
    }

    pub fn read(scope: &Scope, group: &Group) -> Option<Self> {
        let words: Vec<&str> = group.tag(marks::REPLACED)?.split(' ').collect();
        let value = |name: &str| words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        let tags = scope.discovery_keys().into_iter().enumerate().filter_map(|(place, key)| {
            let (reach, value) = value(&format!("tag{place}"))?.split_once(':')?;
            Some((key, GroupTag { value: value.to_owned(), propagate: reach == "all" }))
        });
        Some(Self {
            pool: value("pool")?.into(),
            min_size: value("min")?.parse().ok()?,
            max_size: value("max").and_then(|max| max.parse().ok()),
            had_warm_pool: words.contains(&"warm"),
            processes: SUSPENDED.into_iter().filter(|name| words.contains(name)).map(str::to_owned).collect(),
            tags: tags.collect(),
        })
    }

    /// Writes the record and the tags used to find it in one call, so that a killed run cannot leave only one of them.
    pub fn write(&self, scope: &Scope) -> GroupWrite {
        let mut words = vec![format!("pool={}", self.pool), format!("min={}", self.min_size)];
        words.extend(self.max_size.map(|max| format!("max={max}")));
        words.extend(self.had_warm_pool.then(|| "warm".to_owned()));
        words.extend(self.processes.iter().cloned());
        words.extend(scope.discovery_keys().iter().enumerate().filter_map(|(place, key)| {
            let GroupTag { value, propagate } = self.tags.get(key)?;
            // cluster-autoscaler's usual flags ask only for the key.
            let value = if value.len() > VALUE_LIMIT || value.contains(' ') { "true" } else { value.as_str() };
            Some(format!("tag{place}={}:{value}", if *propagate { "all" } else { "group" }))
        }));
        let tags = [
            (marks::CLUSTER, scope.cluster.clone()),
            (marks::OWNER, scope.owner.clone()),
            (marks::REPLACED, words.join(" ")),
        ];
        GroupWrite::PutTags(tags.map(|(key, value)| (key.to_owned(), GroupTag::group_only(value))).into())
    }

    /// Whether `group` has this file's cluster and owner tags but no pool tag: we marked it, but do not own it.
    pub fn is_by(scope: &Scope, group: &Group) -> bool {
        let owners = [marks::CLUSTER, marks::OWNER, marks::POOL].map(|key| group.tag(key));
        owners == [Some(scope.cluster.as_str()), Some(scope.owner.as_str()), None]
    }

    pub fn erase() -> GroupWrite {
        GroupWrite::DeleteTags(Self::KEYS.map(str::to_owned).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_record_fits_in_a_tag_and_reads_back() {
        let scope = Scope { cluster: "prod".into(), region: "us-west-2".into(), owner: "default".into() };
        let [enabled, own] = scope.discovery_keys();
        let value = "a:=b".repeat(VALUE_LIMIT / 4);
        let before = Before {
            pool: "p".repeat(63).into(),
            min_size: u32::MAX,
            max_size: Some(u32::MAX),
            had_warm_pool: true,
            processes: SUSPENDED.map(str::to_owned).into(),
            tags: [(enabled, GroupTag::propagated(&value)), (own, GroupTag::group_only(&value))].into(),
        };
        let GroupWrite::PutTags(tags) = before.write(&scope) else { panic!("it is no tag") };
        assert!(tags[marks::REPLACED].value.len() <= 256);
        let group = Group { tags, ..Group::default() };
        assert!(Before::is_by(&scope, &group) && scope.pool_of(&group.plain_tags()).is_none());
        assert_eq!(Before::read(&scope, &group), Some(before));
    }
}
