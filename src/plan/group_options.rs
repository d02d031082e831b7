//! The settings that a group keeps unless the file gives them. One that leaves the file goes back to what the group had
//! before it, so that a revert undoes it.

use serde_json::{Map, Value, json};

use super::pool::Pool;
use super::record;
use crate::model::marks::{self, TAG_VALUE_LIMIT};
use crate::model::spec::GroupOptions;
use crate::model::write::{GroupUpdate, GroupWrite, Write};

/// By the names that [`GroupOptions`] serialises. Null is a setting that is not given, or that the group lacks.
type Settings = Map<String, Value>;

pub struct Options {
    live: GroupOptions,
    given: Settings,
    /// What the group had before the file gave each. A stored format.
    earlier: Settings,
}

fn settings(options: &GroupOptions) -> Settings {
    json!(options).as_object().cloned().unwrap_or_default()
}

impl Options {
    pub fn of(pool: &Pool<'_>) -> Self {
        let live = pool.group.map_or_else(GroupOptions::of_new_group, |group| group.options.clone());
        let mut given = settings(&pool.desired.group_options);
        given.retain(|_, value| !value.is_null());
        let record = pool.recorded(marks::OPTIONS).filter(|text| serde_json::from_str::<GroupOptions>(text).is_ok());
        let mut earlier: Settings = record.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        for (key, value) in settings(&live) {
            if given.contains_key(&key) {
                earlier.entry(key).or_insert(value);
            } else if earlier.get(&key) == Some(&value) {
                earlier.remove(&key);
            }
        }
        Self { live, given, earlier }
    }

    /// What the group is to have.
    pub fn wanted(&self) -> GroupOptions {
        let restored = self.earlier.iter().filter(|(key, value)| !value.is_null() || *key == "defaultInstanceWarmup");
        let mut wanted = settings(&self.live);
        wanted.extend(restored.chain(&self.given).map(|(key, value)| (key.clone(), value.clone())));
        serde_json::from_value(wanted.into()).unwrap_or_else(|_| self.live.clone())
    }

    /// The write that makes a group that has `now` as [`Self::wanted`].
    pub fn update(&self, now: &GroupOptions) -> Option<GroupWrite> {
        let wanted = self.wanted();
        let clears_warmup = now.default_instance_warmup.is_some() && wanted.default_instance_warmup.is_none();
        let update = GroupUpdate { options: wanted.beyond(now), clears_warmup, ..GroupUpdate::default() };
        (update != GroupUpdate::default()).then_some(GroupWrite::from(update))
    }

    /// The record to store before the group is changed.
    pub fn record_before(&self) -> String {
        text(self.earlier.clone())
    }

    /// The writes that forget what [`Self::update`] has restored.
    pub fn record_after(&self, pool: &Pool<'_>) -> Vec<Write> {
        let mut kept = self.earlier.clone();
        kept.retain(|key, _| self.given.contains_key(key));
        if kept == self.earlier { Vec::new() } else { record::put(pool, [(marks::OPTIONS.into(), text(kept))].into()) }
    }
}

fn text(mut earlier: Settings) -> String {
    // Only the ARN of a Lambda function makes it so long, and the group then keeps the policies that the file last gave.
    if json!(earlier).to_string().len() > TAG_VALUE_LIMIT {
        earlier.remove("terminationPolicies");
    }
    earlier.sort_keys();
    if earlier.is_empty() { String::new() } else { Value::from(earlier).to_string() }
}
