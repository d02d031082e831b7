//! What nodes have and pods ask for: labels, taints and resources.

use std::collections::{BTreeMap, BTreeSet};

pub type Labels = BTreeMap<String, String>;

/// Quantities in thousandths, by resource name. A pod asks for one of `pods`.
pub type Resources = BTreeMap<String, i64>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// cluster-autoscaler takes a key with one of these for a startup taint's, without being told.
pub const STARTUP_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];

/// Whether a taint's key alone says that an agent lifts it once it runs, as Cilium and AWS's CSI drivers do.
pub fn is_startup_key(key: &str) -> bool {
    key.ends_with("/agent-not-ready") || STARTUP_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Tests by label key, all of which have to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(pub Vec<(String, LabelTest)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LabelTest {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.holds_for(|key| labels.get(key).map(String::as_str))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.0.iter().any(|(tested, _)| tested == key)
    }

    pub fn holds_for<'v>(&self, value_of: impl Fn(&str) -> Option<&'v str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = value_of(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                LabelTest::In(values) => value.is_some_and(|value| values.contains(value)),
                LabelTest::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                LabelTest::Exists => value.is_some(),
                LabelTest::DoesNotExist => value.is_none(),
                LabelTest::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
                LabelTest::LessThan(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}
