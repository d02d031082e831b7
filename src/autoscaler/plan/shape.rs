//! A live object cut down to the fields that poolwright sets, so that it can be compared without a dry run.
//!
//! What the server defaults and what others add is left out: an apply would not remove it.

use serde_json::{Map, Value};

use crate::model::quantity;

/// Lists that server-side apply merges by each item's name. It replaces the other lists that we set whole.
const BY_NAME: [&str; 2] = ["containers", "env"];

/// Maps that server-side apply replaces whole.
const WHOLE: [&str; 2] = ["nodeSelector", "selector"];

/// Maps of quantities, which the server rewrites: `0.5` comes back as `500m`.
const QUANTITIES: [&str; 2] = ["requests", "limits"];

/// The fields of `live` that `wanted` or `last` has, with lists that merge by name turned into maps.
pub fn cut(live: &Value, wanted: &Value, last: &Value) -> Value {
    cut_under("", live, wanted, last)
}

fn cut_under(parent: &str, live: &Value, wanted: &Value, last: &Value) -> Value {
    if BY_NAME.contains(&parent) {
        return cut(&by_name(live), &by_name(wanted), &by_name(last));
    }
    let is_map = wanted.is_object() || last.is_object();
    let Some(members) = live.as_object().filter(|_| is_map && !WHOLE.contains(&parent)) else { return live.clone() };
    let ours = members.iter().filter(|(key, _)| wanted.get(key).or(last.get(key)).is_some());
    ours.map(|(key, value)| match QUANTITIES.contains(&parent) && is_same_amount(value, &wanted[key]) {
        true => (key.clone(), wanted[key].clone()),
        false => (key.clone(), cut_under(key, value, &wanted[key], &last[key])),
    })
    .collect()
}

fn by_name(list: &Value) -> Value {
    let items = list.as_array().into_iter().flatten();
    let named = items.filter_map(|item| Some((item["name"].as_str()?.to_owned(), item.clone())));
    named.collect::<Map<_, _>>().into()
}

fn is_same_amount(one: &Value, other: &Value) -> bool {
    let amount = |value: &Value| quantity::thousandths(value.as_str()?);
    amount(one).is_some_and(|one| Some(one) == amount(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(container: Value) -> Value {
        json!({"containers": [container]})
    }

    fn differs(live: &Value, wanted: &Value, last: &Value) -> Vec<String> {
        let fields = crate::diff::fields("", &cut(live, wanted, last), &cut(wanted, wanted, &Value::Null));
        fields.into_iter().map(|field| field.path).collect()
    }

    #[test]
    fn defaults_sidecars_and_respelled_quantities_are_no_difference() {
        let wanted = pod(json!({"name": "a", "resources": {"requests": {"cpu": "0.5", "memory": "1024Mi"}}}));
        let live = json!({"dnsPolicy": "ClusterFirst", "containers": [
            {"name": "proxy"},
            {"name": "a", "imagePullPolicy": "Always", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}},
        ]});
        assert_eq!(differs(&live, &wanted, &wanted), [""; 0]);
    }

    #[test]
    fn an_addition_to_what_is_replaced_whole_is_a_difference() {
        let wanted = json!({"nodeSelector": {"a": "1"}, "rules": [{"verbs": ["get"]}]});
        let live = json!({"nodeSelector": {"a": "1", "b": "2"}, "rules": [{"verbs": ["get"], "resourceNames": ["x"]}]});
        assert_eq!(differs(&live, &wanted, &wanted), ["nodeSelector.b", "rules"]);
    }

    #[test]
    fn a_field_that_left_the_file_differs_only_if_we_set_it() {
        let (wanted, live) = (pod(json!({"name": "a"})), pod(json!({"name": "a", "limits": {"cpu": "1"}})));
        assert_eq!(differs(&live, &wanted, &live), ["containers.a.limits.cpu"]);
        assert_eq!(differs(&live, &wanted, &wanted), [""; 0]);
    }
}
