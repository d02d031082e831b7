//! Label selectors and node affinity, as the model's one kind of selector.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::model::cluster::NODE_NAME;
use crate::model::labels::{LabelTest, Labels, Selector};

const LONGEST_VALUE: usize = 63;

pub fn of_labels(selector: LabelSelector) -> Selector {
    let mut tests = equalities(selector.match_labels);
    tests.extend(selector.match_expressions.into_iter().flatten().map(|it| (it.key, test(&it.operator, it.values))));
    Selector(tests)
}

/// The terms of the pod's required node affinity, each combined with its node selector.
pub fn node_terms(spec: &PodSpec) -> Vec<Selector> {
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.clone());
    each_with(equalities(spec.node_selector.clone()), required)
}

/// The terms of `required`, each with the tests of `always`.
pub fn each_with(always: Vec<(String, LabelTest)>, required: Option<NodeSelector>) -> Vec<Selector> {
    match required.map(|required| required.node_selector_terms) {
        Some(terms) if terms.is_empty() => vec![no_node()],
        Some(terms) => terms.into_iter().map(|it| Selector([always.clone(), term(it)].concat())).collect(),
        None if always.is_empty() => Vec::new(),
        None => vec![Selector(always)],
    }
}

pub fn no_node() -> Selector {
    Selector(vec![(NODE_NAME.to_owned(), never())])
}

/// A `labelSelector` that matches at least what `selector` does: the tests that it cannot spell are left out.
pub fn query(selector: &Selector) -> String {
    // The server refuses a whole request over one bad value, and old objects can hold such.
    let is_valid = |value: &String| {
        let is_end = |it: char| it.is_ascii_alphanumeric();
        (value.len() <= LONGEST_VALUE && value.starts_with(is_end) && value.ends_with(is_end))
            && value.chars().all(|it| is_end(it) || "-_.".contains(it))
    };
    let set = |values: &BTreeSet<String>| {
        let spelt = Vec::from_iter(values.iter().map(String::as_str)).join(",");
        (!values.is_empty() && values.iter().all(is_valid)).then_some(spelt)
    };
    let terms = selector.0.iter().filter_map(|(key, test)| match test {
        LabelTest::In(values) => Some(format!("{key} in ({})", set(values)?)),
        LabelTest::NotIn(values) => Some(format!("{key} notin ({})", set(values)?)),
        LabelTest::Exists | LabelTest::GreaterThan(_) | LabelTest::LessThan(_) => Some(key.clone()),
        LabelTest::DoesNotExist => Some(format!("!{key}")),
    });
    Vec::from_iter(terms).join(",")
}

pub fn matches_nothing(selector: &Selector) -> bool {
    selector.0.iter().any(|(_, test)| *test == never())
}

/// The keys that have to have one of some values.
pub fn keys_with_values(selector: &Selector) -> BTreeSet<&str> {
    selector.0.iter().filter(|(_, test)| matches!(test, LabelTest::In(_))).map(|(key, _)| key.as_str()).collect()
}

/// A selector that matches whatever any of `selectors` does. They must have the same [`keys_with_values`].
pub fn covering(selectors: &[&Selector]) -> Selector {
    if let [only] = selectors {
        return (*only).clone();
    }
    let mut allowed = BTreeMap::<String, BTreeSet<String>>::new();
    for (key, test) in selectors.iter().flat_map(|selector| &selector.0) {
        if let LabelTest::In(values) = test {
            allowed.entry(key.clone()).or_default().extend(values.iter().cloned());
        }
    }
    Selector(allowed.into_iter().map(|(key, values)| (key, LabelTest::In(values))).collect())
}

fn term(term: NodeSelectorTerm) -> Vec<(String, LabelTest)> {
    let labels = term.match_expressions.into_iter().flatten().map(|it| (it.key, test(&it.operator, it.values)));
    // The only field is the node's name.
    let fields =
        term.match_fields.into_iter().flatten().map(|it| (NODE_NAME.to_owned(), test(&it.operator, it.values)));
    let tests: Vec<_> = labels.chain(fields).collect();
    if tests.is_empty() { no_node().0 } else { tests }
}

fn equalities(labels: Option<Labels>) -> Vec<(String, LabelTest)> {
    labels.into_iter().flatten().map(|(key, value)| (key, LabelTest::In([value].into()))).collect()
}

fn test(operator: &str, values: Option<Vec<String>>) -> LabelTest {
    let values: BTreeSet<String> = values.into_iter().flatten().collect();
    let bound = values.first().and_then(|value| value.parse().ok());
    match (operator, bound) {
        ("In", _) => LabelTest::In(values),
        ("NotIn", _) => LabelTest::NotIn(values),
        ("Exists", _) => LabelTest::Exists,
        ("DoesNotExist", _) => LabelTest::DoesNotExist,
        ("Gt", Some(bound)) => LabelTest::GreaterThan(bound),
        ("Lt", Some(bound)) => LabelTest::LessThan(bound),
        _ => never(),
    }
}

/// What Kubernetes makes of an empty term, or of a test that it cannot read.
fn never() -> LabelTest {
    LabelTest::In(BTreeSet::new())
}
