//! Short digests of values. They are stored in the cloud, so the method never changes.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The first `digits` hex digits of the SHA-256 of `text`.
pub fn of_text(text: &str, digits: usize) -> String {
    of_bytes(text.as_bytes(), digits)
}

pub fn of_bytes(bytes: &[u8], digits: usize) -> String {
    let mut digest = hex::encode(Sha256::digest(bytes));
    digest.truncate(digits);
    digest
}

/// The digest of `value` as compact JSON with sorted keys.
///
/// Members that are null, false or an empty collection are left out, so that a later release can add
/// an optional field without changing the digest of anything that does not use it.
pub fn of_value(value: &impl Serialize, digits: usize) -> String {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    drop_unset(&mut json);
    json.sort_all_objects();
    of_text(&serde_json::to_string(&json).unwrap_or_default(), digits)
}

/// Takes every member that is null, false or empty out of the maps in `value`.
pub fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.values_mut().for_each(drop_unset);
            members.retain(|_, member| match member {
                Value::Null | Value::Bool(false) => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(inner) => !inner.is_empty(),
                Value::Bool(true) | Value::Number(_) | Value::String(_) => true,
            });
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_digest_is_the_sha256_of_compact_json() {
        // printf '{"a":1}' | sha256sum
        assert_eq!(of_value(&json!({"a": 1}), 12), "015abd7f5cc5");
    }

    #[test]
    fn a_new_unset_field_changes_no_digest() {
        let grown = json!({"z": null, "a": 1, "b": false, "c": [], "d": {"e": {}}});
        assert_eq!(of_value(&grown, 12), of_value(&json!({"a": 1}), 12));
    }

    #[test]
    fn an_empty_string_counts() {
        assert_ne!(of_value(&json!({"label": ""}), 12), of_value(&json!({}), 12));
    }
}
