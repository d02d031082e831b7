//! An IAM policy in the order that people write one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::set;
use crate::model::marks::{self, Scope};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PrintedPolicy {
    version: &'static str,
    pub(super) statement: Vec<Statement>,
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
        size(self)
    }
}

/// IAM does not count whitespace.
fn size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |text| text.len())
}

#[derive(Clone, Debug, Default, Serialize)]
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

    pub fn for_role(self, role: String) -> Self {
        Self { principal: BTreeMap::from([("AWS", role)]), ..self }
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

/// Joining and cutting, which leave what is allowed as it was.
impl Statement {
    pub(super) fn size(&self) -> usize {
        size(self)
    }

    pub(super) fn unnamed(self) -> Self {
        Self { sid: "", ..self }
    }

    /// Takes `other` in, unless an action would gain a resource by it.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let apart = self.services().zip(other.services()).is_some_and(|(ours, theirs)| ours.is_disjoint(&theirs));
        let joins = (&self.condition, &self.not_resource) == (&other.condition, &other.not_resource)
            && (apart || self.action == other.action || self.resource == other.resource);
        if joins {
            self.action.0.extend(other.action.0.iter().cloned());
            self.resource.0.extend(other.resource.0.iter().cloned());
        }
        joins
    }

    /// The services of its actions, if its resources are of just those services.
    fn services(&self) -> Option<BTreeSet<&str>> {
        let acting: BTreeSet<&str> = self.action.0.iter().filter_map(|action| action.split(':').next()).collect();
        let owning: BTreeSet<&str> = self.resource.0.iter().map(|arn| arn.split(':').nth(2)).collect::<Option<_>>()?;
        (acting == owning).then_some(acting)
    }

    /// Moves the end of its longest list of alternatives to a new statement: what is over `room`, or else half of it.
    pub(super) fn cut(&mut self, room: usize) -> Option<Self> {
        let (mut rest, size_now) = (self.clone().unnamed(), self.size());
        let lists = self.alternatives().zip(rest.alternatives()).filter(|(list, _)| list.0.len() > 1);
        let (kept, moved) = lists.max_by_key(|(list, _)| size(list))?;
        let mut used = size_now - size(kept) + "[]".len();
        let fitting = kept.0.iter().take_while(|value| {
            used += size(value) + ",".len();
            used <= room
        });
        let (fitting, all) = (fitting.count(), kept.0.len());
        let first_moved = kept.0.iter().nth(if fitting == 0 { all / 2 } else { fitting.min(all - 1) })?.clone();
        moved.0 = kept.0.split_off(&first_moved);
        Some(rest)
    }

    /// The lists of which a request has to match any one value.
    fn alternatives(&mut self) -> impl Iterator<Item = &mut Values> {
        let tests = self.condition.iter_mut().filter(|(operator, _)| ["ArnLike", "StringEquals"].contains(*operator));
        tests.flat_map(|(_, tests)| tests.values_mut()).chain([&mut self.resource])
    }
}

/// One value is written bare, which keeps a policy within IAM's size limit.
#[derive(Clone, Debug, Default, PartialEq)]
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
