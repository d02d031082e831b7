//! Roles, and policy documents in a form that compares by meaning.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

/// The name of the one inline policy that poolwright keeps on a role.
pub const INLINE_POLICY: &str = "poolwright";

/// IAM's limit on all of a role's inline policies, in characters other than whitespace.
pub const INLINE_POLICY_LIMIT: usize = 10_240;

const CURRENT_VERSION: &str = "2012-10-17";

/// What IAM assumes when a document names no version. It has no policy variables.
const IMPLIED_VERSION: &str = "2008-10-17";

pub const ROLE_NAME_LIMIT: usize = 64;
pub const HASH_DIGITS: usize = 8;

/// `name`, or as much of it as IAM takes and a digest of the whole. This is a stored format.
pub fn role_name(name: String) -> String {
    if name.len() <= ROLE_NAME_LIMIT {
        return name;
    }
    let head: String = name.chars().take(ROLE_NAME_LIMIT - HASH_DIGITS - 1).collect();
    format!("{head}-{}", super::digest::of_text(&name, HASH_DIGITS))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RoleSpec {
    pub path: String,
    pub trust_policy: PolicyDocument,
    pub permissions_boundary: Option<String>,
    /// By ARN.
    pub managed_policies: BTreeSet<String>,
    /// The policy named [`INLINE_POLICY`]; without statements where there is none.
    pub inline_policy: PolicyDocument,
}

/// A policy document. Comparison ignores whitespace, order, `Sid`s, and whether one value is written as a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PolicyDocument {
    version: String,
    pub statements: BTreeSet<Statement>,
}

/// Values by name: principals by type, or a condition's values by key.
pub type Named = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Statement {
    pub deny: bool,
    pub principals: Named,
    pub not_principals: Named,
    pub actions: BTreeSet<Caseless>,
    pub not_actions: BTreeSet<Caseless>,
    pub resources: BTreeSet<String>,
    pub not_resources: BTreeSet<String>,
    /// By operator, then by key.
    pub conditions: BTreeMap<String, BTreeMap<Caseless, BTreeSet<String>>>,
}

/// An action or a condition key: IAM ignores its case, but people read it as it was written.
#[derive(Clone, Debug)]
pub struct Caseless(pub String);

impl Caseless {
    fn folded(&self) -> impl Iterator<Item = u8> {
        self.0.bytes().map(|byte| byte.to_ascii_lowercase())
    }
}

impl From<&str> for Caseless {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Caseless {}

impl PartialOrd for Caseless {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Caseless {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.folded().cmp(other.folded())
    }
}

impl Serialize for Caseless {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_ascii_lowercase())
    }
}

/// A document that is not in IAM's policy grammar.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a policy document: {0}")]
pub struct PolicyError(String);

impl Default for PolicyDocument {
    fn default() -> Self {
        Self::new([])
    }
}

impl PolicyDocument {
    pub fn new(statements: impl IntoIterator<Item = Statement>) -> Self {
        Self { version: CURRENT_VERSION.to_owned(), statements: statements.into_iter().collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    /// Reads a document's JSON text, already percent-decoded.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        let document: Value = serde_json::from_str(text).map_err(|error| PolicyError(error.to_string()))?;
        let statements = document.get("Statement").ok_or_else(|| PolicyError("it has no Statement".into()))?;
        Ok(Self {
            version: document.get("Version").and_then(Value::as_str).unwrap_or(IMPLIED_VERSION).to_owned(),
            statements: items(statements).iter().map(Statement::parse).collect::<Result<_, _>>()?,
        })
    }

    /// The document as plans show it.
    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(&InUsualOrder(&self.to_json())).unwrap_or_default()
    }

    /// The document as it is sent to IAM.
    pub fn to_json(&self) -> Value {
        let statements: Vec<Value> = self.statements.iter().map(Statement::to_json).collect();
        json!({"Version": self.version, "Statement": statements})
    }

    /// The size that IAM counts against its limits.
    pub fn size(&self) -> usize {
        self.to_json().to_string().chars().filter(|c| !c.is_whitespace()).count()
    }
}

/// A document, or a part of one, with its keys as AWS's documentation orders them.
struct InUsualOrder<'a>(&'a Value);

impl Serialize for InUsualOrder<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const ORDER: [&str; 10] = [
            "Version",
            "Statement",
            "Effect",
            "Principal",
            "NotPrincipal",
            "Action",
            "NotAction",
            "Resource",
            "NotResource",
            "Condition",
        ];
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(InUsualOrder)),
            Value::Object(members) => {
                let mut members = Vec::from_iter(members);
                members.sort_by_key(|(key, _)| ORDER.iter().position(|known| known == key));
                serializer.collect_map(members.into_iter().map(|(key, value)| (key, InUsualOrder(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

impl Statement {
    fn parse(value: &Value) -> Result<Self, PolicyError> {
        if !members(value)?.contains_key("Effect") {
            return Err(PolicyError("a statement has no Effect".into()));
        }
        let mut statement = Self::default();
        for (key, value) in members(value)? {
            match key.as_str() {
                "Sid" => {}
                "Effect" => {
                    statement.deny = match value.as_str() {
                        Some("Allow") => false,
                        Some("Deny") => true,
                        _ => return Err(PolicyError(format!("{value} is not an Effect"))),
                    }
                }
                "Principal" => statement.principals = principals(value)?,
                "NotPrincipal" => statement.not_principals = principals(value)?,
                "Action" => statement.actions = strings(value)?.into_iter().map(Caseless).collect(),
                "NotAction" => statement.not_actions = strings(value)?.into_iter().map(Caseless).collect(),
                "Resource" => statement.resources = strings(value)?,
                "NotResource" => statement.not_resources = strings(value)?,
                "Condition" => {
                    for (operator, tests) in members(value)? {
                        for (name, values) in members(tests)? {
                            let tests = statement.conditions.entry(operator.clone()).or_default();
                            tests.entry(name.as_str().into()).or_default().extend(strings(values)?);
                        }
                    }
                }
                other => return Err(PolicyError(format!("a statement has the unknown key {other}"))),
            }
        }
        Ok(statement)
    }

    fn to_json(&self) -> Value {
        let Self { deny, principals, not_principals, actions, not_actions, resources, not_resources, conditions } =
            self;
        let spelled = |names: &BTreeSet<Caseless>| names.iter().map(|name| name.0.as_str()).collect::<Value>();
        let conditions: Map<String, Value> = conditions
            .iter()
            .map(|(operator, tests)| {
                let tests = tests.iter().map(|(key, values)| (key.0.clone(), scalar_if_single(values)));
                (operator.clone(), tests.collect())
            })
            .collect();
        let by_type = |named: &Named| named.iter().map(|(kind, ids)| (kind.clone(), scalar_if_single(ids))).collect();
        [
            ("Effect", json!(if *deny { "Deny" } else { "Allow" })),
            ("Principal", by_type(principals)),
            ("NotPrincipal", by_type(not_principals)),
            ("Action", spelled(actions)),
            ("NotAction", spelled(not_actions)),
            ("Resource", json!(resources)),
            ("NotResource", json!(not_resources)),
            ("Condition", Value::Object(conditions)),
        ]
        .into_iter()
        .filter(|(_, value)| *value != json!([]) && *value != json!({}))
        .collect()
    }
}

fn scalar_if_single(values: &BTreeSet<String>) -> Value {
    match values.first() {
        Some(only) if values.len() == 1 => json!(only),
        _ => json!(values),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn members(value: &Value) -> Result<&Map<String, Value>, PolicyError> {
    value.as_object().ok_or_else(|| PolicyError(format!("{value} is not an object")))
}

/// IAM takes booleans and numbers with or without quotes.
fn strings(value: &Value) -> Result<BTreeSet<String>, PolicyError> {
    items(value)
        .iter()
        .map(|item| match item {
            Value::String(text) => Ok(text.clone()),
            Value::Bool(_) | Value::Number(_) => Ok(item.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => Err(PolicyError(format!("{item} is not a string"))),
        })
        .collect()
}

fn principals(value: &Value) -> Result<Named, PolicyError> {
    if value == "*" {
        return Ok(Named::from([("AWS".to_owned(), BTreeSet::from(["*".to_owned()]))]));
    }
    members(value)?
        .iter()
        .map(|(kind, ids)| Ok((kind.clone(), strings(ids)?.into_iter().map(bare_account).collect())))
        .collect()
}

/// IAM rewrites an account id to the ARN of its root, so the two are one principal.
fn bare_account(principal: String) -> String {
    match principal.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", account, "root"] if account.parse::<u64>().is_ok() => account.to_owned(),
        _ => principal,
    }
}

/// The name of a role or an instance profile, which ends its ARN after any path.
pub fn iam_name(arn_or_name: &str) -> &str {
    arn_or_name.rsplit('/').next().unwrap_or(arn_or_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_never_read_as_granting_more_than_it_says() {
        assert!(PolicyDocument::parse(r#"{"Statement": {"Action": "*", "Resource": "*"}}"#).is_err());
        assert_eq!(bare_account("arn:aws:iam::*:root".into()), "arn:aws:iam::*:root");
    }
}
