//! What a plan says of user data without showing it: the keys of the file that changed it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::desired::DesiredPool;
use crate::model::fingerprint::{Input, Stamp};
use crate::model::live::Version;

/// Taint effects, in the order in which a fingerprint sorts them.
const EFFECTS: [&str; 3] = ["PreferNoSchedule", "NoSchedule", "NoExecute"];

pub fn changed_keys(desired: &DesiredPool, before: &Version) -> Vec<String> {
    let Some(stamp) = &before.stamp else { return Vec::new() };
    let sides = [(stamp, &before.data.user_data), (&desired.stamp, &desired.template.user_data)];
    let mut keys = Vec::new();
    for input in desired.differences(stamp) {
        let read =
            |(stamp, text): (&Stamp, &Option<String>)| registered(input, stamp, text.as_deref().unwrap_or_default());
        let found = match (input, sides.map(read)) {
            (Input::Labels | Input::Taints, [Some(before), Some(after)]) => {
                let gone = before.difference(&after).map(|item| format!("{}: - {item}", input.name()));
                gone.chain(after.difference(&before).map(|item| format!("{}: + {item}", input.name()))).collect()
            }
            (Input::Labels | Input::Taints, _) => Vec::new(),
            (Input::Boot, _) => stamp.boot_differences(&desired.stamp).into_iter().map(str::to_owned).collect(),
            _ => continue,
        };
        keys.extend(if found.is_empty() { vec![input.name().to_owned()] } else { found });
    }
    keys
}

/// The labels or taints that the user data `text` registers. A list counts only if it matches the fingerprint, so that
/// the user's own text is never mistaken for one.
fn registered(input: Input, stamp: &Stamp, text: &str) -> Option<BTreeSet<String>> {
    let (flag, table) = if input == Input::Labels {
        ("--node-labels=", "node-labels")
    } else {
        ("--register-with-taints=", "node-taints")
    };
    let in_flags = text.split(flag).skip(1).filter_map(|rest| rest.split([' ', '\n', '"', '\'']).next());
    let in_flags = in_flags.map(|list| list.split(',').map(str::to_owned).collect());
    let settings: Value = toml::from_str(text).unwrap_or_default();
    let in_settings =
        settings["settings"]["kubernetes"][table].as_object().into_iter().flatten().flat_map(|(key, value)| {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            values.iter().filter_map(Value::as_str).map(move |value| format!("{key}={value}"))
        });
    let mut lists = in_flags.chain([in_settings.collect()]);
    lists.find(|items| stamp.fingerprint.is_of(input, &as_digested(input, items)))
}

fn as_digested(input: Input, items: &BTreeSet<String>) -> Value {
    let pairs = items.iter().filter_map(|item| item.split_once('='));
    if input == Input::Labels {
        return json!(pairs.collect::<BTreeMap<_, _>>());
    }
    let mut taints: Vec<_> =
        pairs.filter_map(|(key, rest)| rest.split_once(':').map(|(value, effect)| (key, value, effect))).collect();
    taints.sort_by_key(|(key, value, effect)| (*key, *value, EFFECTS.iter().position(|it| it == effect)));
    json!(taints)
}
