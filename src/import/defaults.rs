//! What the pools of an imported file share, moved to `worker.defaults`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::draft::BLANK;

/// These say which pool it is, and a pool that is added later should not inherit them.
const OWN: [&str; 13] = [
    "name",
    "adopt",
    "replaces",
    "perZone",
    "count",
    "instanceType",
    "kubernetesVersion",
    "taints",
    "autoScalingGroup.name",
    "autoScalingGroup.minSize",
    "autoScalingGroup.maxSize",
    "autoScalingGroup.mixedInstances",
    "userDataHasGate",
];

type Keys = Map<String, Value>;

/// `document` with what its pools share under `worker.defaults`.
pub fn share(mut document: Keys) -> Keys {
    if let Some(Value::Object(worker)) = document.get_mut("worker") {
        let shared = worker.get_mut("nodePools").and_then(Value::as_array_mut).map(|pools| extract(pools));
        worker.extend(shared.filter(|keys| !keys.is_empty()).map(|keys| ("defaults".to_owned(), keys.into())));
    }
    document
}

/// Takes the defaults out of `pools`. Merged as `config` merges them, they give each pool back as it was.
pub fn extract(pools: &mut [Value]) -> Keys {
    let pools: Vec<&mut Keys> = pools.iter_mut().filter_map(Value::as_object_mut).collect();
    if pools.len() < 2 { Keys::new() } else { shared("", pools) }
}

/// A pool cannot unset what it inherits, so only a key that every pool has can get a default.
fn shared(parent: &str, mut maps: Vec<&mut Keys>) -> Keys {
    let everywhere = |key: &&String| maps.iter().all(|map| map.contains_key(*key));
    let keys: Vec<String> = maps.iter().take(1).flat_map(|map| map.keys()).filter(everywhere).cloned().collect();
    let mut defaults = Keys::new();
    for key in keys {
        let path = format!("{parent}{key}");
        if OWN.contains(&path.as_str()) {
            continue;
        }
        let count = maps.len();
        let inner: Vec<&mut Keys> = maps.iter_mut().filter_map(|map| map.get_mut(&key)?.as_object_mut()).collect();
        let (default, redundant) = if inner.len() == count {
            let inner = Some(shared(&format!("{path}."), inner)).filter(|it| !it.is_empty());
            (inner.map(Value::Object), Value::Object(Keys::new()))
        } else {
            let usual = usual(maps.iter().filter_map(|map| map.get(&key)).collect());
            (usual.clone(), usual.unwrap_or_default())
        };
        let Some(default) = default else { continue };
        for map in maps.iter_mut().filter(|map| map.get(&key) == Some(&redundant)) {
            map.remove(&key);
        }
        defaults.insert(key, default);
    }
    defaults
}

/// The value that more than half have, unless it holds a blank, which each pool fills in its own way.
fn usual(values: Vec<&Value>) -> Option<Value> {
    // A map would be merged with its default, and a null would give way to it.
    if values.iter().any(|value| value.is_object() || value.is_null()) {
        return None;
    }
    let mut counts = BTreeMap::<String, (usize, &Value)>::new();
    for value in &values {
        counts.entry(value.to_string()).or_insert((0, value)).0 += 1;
    }
    let found = counts.into_iter().find(|(text, (count, _))| count * 2 > values.len() && !text.contains(BLANK));
    found.map(|(_, (_, value))| value.clone())
}
