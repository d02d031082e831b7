//! Resources, from the API's quantities.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::model::labels::Resources;
use crate::model::quantity::thousandths;

pub fn resources(quantities: Option<&BTreeMap<String, Quantity>>) -> Resources {
    quantities.into_iter().flatten().filter_map(|(name, it)| Some((name.clone(), thousandths(&it.0)?))).collect()
}

/// The API's counts are signed, and never below zero in a valid object.
pub fn count(number: impl TryInto<u32>) -> u32 {
    number.try_into().unwrap_or_default()
}

/// The number in `25%`.
pub fn percentage(text: &str) -> Option<u32> {
    text.strip_suffix('%')?.parse().ok()
}
