//! Resources, from the API's quantities.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::model::cluster::Resources;
use crate::model::quantity::thousandths;

pub fn resources(quantities: Option<&BTreeMap<String, Quantity>>) -> Resources {
    quantities.into_iter().flatten().filter_map(|(name, it)| Some((name.clone(), thousandths(&it.0)?))).collect()
}
