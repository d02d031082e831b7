//! Label selectors and node affinity, as the model's one kind of selector.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorTerm, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::model::cluster::{LabelTest, Labels, Selector};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

pub fn of_labels(selector: LabelSelector) -> Selector {
    let mut tests = equalities(selector.match_labels);
    tests.extend(selector.match_expressions.into_iter().flatten().map(|it| (it.key, test(&it.operator, it.values))));
    Selector(tests)
}

/// The node selector holds together with whichever term of the affinity does.
pub fn node_terms(spec: &PodSpec) -> Vec<Selector> {
    let always = equalities(spec.node_selector.clone());
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    match affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.clone()) {
        Some(required) => {
            required.node_selector_terms.into_iter().map(|it| Selector([always.clone(), term(it)].concat())).collect()
        }
        None if always.is_empty() => Vec::new(),
        None => vec![Selector(always)],
    }
}

fn term(term: NodeSelectorTerm) -> Vec<(String, LabelTest)> {
    let labels = term.match_expressions.into_iter().flatten().map(|it| (it.key, test(&it.operator, it.values)));
    // The only field is the node's name. The nearest label keeps what matters: the pod cannot go to another node.
    let fields = term.match_fields.into_iter().flatten().map(|it| (HOSTNAME.to_owned(), test(&it.operator, it.values)));
    let tests: Vec<_> = labels.chain(fields).collect();
    if tests.is_empty() { vec![(HOSTNAME.to_owned(), never())] } else { tests }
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
