//! An IAM policy in the order that people write one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::set;
use crate::model::marks::{self, Scope};

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PrintedPolicy {
    version: &'static str,
    statement: Vec<Statement>,
}

impl PrintedPolicy {
    /// Leaves out a statement that the file gives no resource or no action.
    pub(super) fn new(mut statements: Vec<Statement>) -> Self {
        statements.retain(|it| {
            let aimless = it.resource.is_empty() && it.not_resource.is_empty() && it.principal.is_empty();
            !(aimless || it.action.is_empty())
        });
        Self { version: "2012-10-17", statement: statements }
    }

    pub(super) fn size(&self) -> usize {
        serde_json::to_string(self).map_or(0, |text| text.len())
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statement {
    #[serde(skip_serializing_if = "str::is_empty")]
    sid: &'static str,
    effect: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    principal: BTreeMap<&'static str, String>,
    action: Values,
    #[serde(skip_serializing_if = "Values::is_empty")]
    resource: Values,
    #[serde(skip_serializing_if = "Values::is_empty")]
    not_resource: Values,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    condition: BTreeMap<&'static str, BTreeMap<String, Values>>,
}

impl Statement {
    pub fn allow<'a>(sid: &'static str, actions: impl IntoIterator<Item = &'a str>) -> Self {
        Self { sid, effect: "Allow", action: Values(set(actions)), ..Self::default() }
    }

    pub fn on(self, resources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { resource: Values(set(resources)), ..self }
    }

    pub fn on_all_but(self, resource: String) -> Self {
        Self { not_resource: Values(set([resource])), ..self }
    }

    pub fn for_provider(self, provider: String) -> Self {
        Self { principal: BTreeMap::from([("Federated", provider)]), ..self }
    }

    pub fn when(
        mut self,
        operator: &'static str,
        key: &str,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.condition.entry(operator).or_default().insert(key.to_owned(), Values(set(values)));
        self
    }

    /// Only for a resource that has our tags.
    pub fn if_ours(self, scope: &Scope) -> Self {
        self.tagged("StringEquals", "aws:ResourceTag", scope)
    }

    /// Only for a request that sets our tags.
    pub fn if_made_ours(self, scope: &Scope) -> Self {
        self.tagged("StringEquals", "aws:RequestTag", scope)
    }

    /// Not for a resource that has another cluster's or owner's tags.
    pub fn unless_theirs(self, scope: &Scope) -> Self {
        self.tagged("StringEqualsIfExists", "aws:ResourceTag", scope)
    }

    fn tagged(self, operator: &'static str, keys: &str, scope: &Scope) -> Self {
        let [cluster, owner] = [marks::CLUSTER, marks::OWNER].map(|key| format!("{keys}/{key}"));
        self.when(operator, &cluster, [&scope.cluster]).when(operator, &owner, [&scope.owner])
    }
}

/// One value is written bare, which keeps a policy within IAM's size limit.
#[derive(Debug, Default)]
struct Values(BTreeSet<String>);

impl Values {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.first() {
            Some(only) if self.0.len() == 1 => only.serialize(serializer),
            _ => self.0.serialize(serializer),
        }
    }
}
