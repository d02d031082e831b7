//! IAM's evaluation of one request, for the part of the policy language that decides it without a real call.

use std::collections::BTreeSet;

use crate::model::cluster_autoscaler::installation::{Grants, Known};
use crate::model::facts::Account;
use crate::model::iam::{Caseless, PolicyDocument, Statement};
use crate::model::spec::Tags;

/// Where the generated id is among the `:`-separated parts of a group's ARN.
const ID_PART: usize = 6;

/// `Err` is "cannot tell", with the reason.
type Truth = Known<bool>;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub action: &'a str,
    /// A group's name and tags; `None` for an action that takes no resource.
    pub group: Option<(&'a str, &'a Tags)>,
    pub account: &'a Account,
    pub region: &'a str,
    pub grants: &'a Grants,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allowed,
    /// With the reason.
    Denied(String),
    /// With the reason.
    Unknown(String),
}

/// Three-valued OR: true if any value is true, even when others are unknown.
fn any(truths: impl IntoIterator<Item = Truth>) -> Truth {
    let truths = Vec::from_iter(truths);
    if truths.contains(&Ok(true)) { Ok(true) } else { truths.into_iter().find(Result::is_err).unwrap_or(Ok(false)) }
}

fn all(truths: impl IntoIterator<Item = Truth>) -> Truth {
    not(any(truths.into_iter().map(not)))
}

fn not(truth: Truth) -> Truth {
    truth.map(|holds| !holds)
}

impl Request<'_> {
    pub fn verdict(&self) -> Verdict {
        let Grants { policies, boundary, .. } = self.grants;
        let denied = any(policies.iter().chain(boundary).map(|policy| self.has(policy, true)));
        let allowed = any(policies.iter().map(|policy| self.has(policy, false)));
        let within = boundary.as_ref().map_or(Ok(true), |boundary| self.has(boundary, false));
        match (denied, allowed, within) {
            (Ok(true), ..) => Verdict::Denied("a Deny statement applies".to_owned()),
            (_, Ok(false), _) => Verdict::Denied(self.why_not(policies, "policy")),
            (.., Ok(false)) => Verdict::Denied(self.why_not(boundary.as_slice(), "permissions boundary")),
            (Err(why), ..) | (_, Err(why), _) | (.., Err(why)) => Verdict::Unknown(why),
            (Ok(false), Ok(true), Ok(true)) => Verdict::Allowed,
        }
    }

    fn has(&self, policy: &Known<PolicyDocument>, deny: bool) -> Truth {
        let statements = policy.as_ref().map_err(String::clone)?.statements.iter().filter(|it| it.deny == deny);
        any(statements.filter(|it| names_action(it, self.action)).map(|statement| {
            let conditions = tests(statement).map(|(operator, key, values)| self.passes(operator, key, values));
            all(conditions.chain([self.covers(statement)]))
        }))
    }

    /// Explains a denial by the Allow statement that comes closest to matching.
    fn why_not(&self, policies: &[Known<PolicyDocument>], kind: &str) -> String {
        let near: Vec<_> = allowing(policies, self.action).collect();
        let covering = near.iter().filter(|statement| self.covers(statement) != Ok(false));
        let mut failed =
            covering.flat_map(|it| tests(it)).filter(|(op, key, it)| self.passes(op, key, it) == Ok(false));
        match (failed.next(), self.group) {
            (Some((_, key, _)), None) if tag_key(key).is_some() => {
                format!("the {kind} has a condition on {key}, and a tag condition denies every Describe call")
            }
            (Some((operator, key, values)), _) => {
                let values = Vec::from_iter(values.iter().map(String::as_str)).join(", ");
                format!("the {kind}'s condition {operator} {key}: {values} is not met")
            }
            (None, _) if near.is_empty() => format!("no statement of the {kind} allows it"),
            (None, Some(_)) => format!("the {kind}'s Resource names other groups"),
            (None, None) => format!("the {kind} names resources, and a Describe call needs Resource *"),
        }
    }

    fn covers(&self, statement: &Statement) -> Truth {
        let among = |patterns: &BTreeSet<String>| any(patterns.iter().map(|pattern| self.is_resource(pattern)));
        if statement.not_resources.is_empty() {
            among(&statement.resources)
        } else {
            not(among(&statement.not_resources))
        }
    }

    fn is_resource(&self, pattern: &str) -> Truth {
        let Some((name, _)) = self.group else { return Ok(pattern == "*") };
        let pattern = self.fill(pattern)?;
        let Self { account: Account { id: account, partition }, region, .. } = self;
        let arn = |id: &str| {
            format!("arn:{partition}:autoscaling:{region}:{account}:autoScalingGroup:{id}:autoScalingGroupName/{name}")
        };
        if like(&pattern, &arn("-")) {
            return Ok(true);
        }
        match pattern.split(':').nth(ID_PART).filter(|id| !id.is_empty() && like(&pattern, &arn(id))) {
            Some(_) => Err("a policy names a group by its generated id, which changes if it is made again".to_owned()),
            None => Ok(false),
        }
    }

    /// The request's value for a condition key; `None` if it has none.
    fn value(&self, key: &str) -> Known<Option<&str>> {
        let beyond = || format!("a policy depends on {key}, which is beyond this check");
        if key.contains("${") {
            return Err(beyond());
        }
        if let Some(tag) = tag_key(key) {
            return Ok(self.group.and_then(|(_, tags)| caseless(tags, tag)));
        }
        if let Some(tag) = after(key, "aws:PrincipalTag/") {
            return caseless(&self.grants.principal_tags, tag).map(Some).ok_or_else(beyond);
        }
        match key.to_ascii_lowercase().as_str() {
            "aws:requestedregion" => Ok(Some(self.region)),
            "aws:principalaccount" => Ok(Some(&self.account.id)),
            "aws:resourceaccount" if self.group.is_some() => Ok(Some(&self.account.id)),
            _ => Err(beyond()),
        }
    }

    /// With its policy variables filled in.
    pub fn fill(&self, text: &str) -> Known<String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, (key, next))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
            let value = self.value(key)?.ok_or_else(|| format!("a policy's variable {key} has no value"))?;
            filled.extend([before, value]);
            rest = next;
        }
        Ok(filled + rest)
    }

    fn passes(&self, operator: &str, key: &str, values: &BTreeSet<String>) -> Truth {
        let actual = self.value(key)?;
        let Operator { name, negated, when_absent } = Operator::read(operator);
        let compare: fn(&str, &str) -> bool = match name.as_str() {
            "Null" => return Ok(values.iter().any(|it| it.eq_ignore_ascii_case("true") == actual.is_none())),
            "StringEquals" => |wanted, actual| wanted == actual,
            "StringEqualsIgnoreCase" => str::eq_ignore_ascii_case,
            "StringLike" => like,
            _ => return Err(format!("a policy uses the operator {operator}, which is beyond this check")),
        };
        let Some(actual) = actual else { return Ok(when_absent) };
        any(values.iter().map(|wanted| Ok(compare(&self.fill(wanted)?, actual)))).map(|matches| matches != negated)
    }
}

/// A condition operator, taken apart.
pub struct Operator {
    /// Without `Not`, `IfExists` or a set prefix.
    pub name: String,
    pub negated: bool,
    /// Its result when the request lacks the key.
    when_absent: bool,
}

impl Operator {
    pub fn read(operator: &str) -> Self {
        let (set, rest) = operator.split_once(':').unwrap_or(("", operator));
        let plain = rest.trim_end_matches("IfExists");
        let negated = plain.contains("Not");
        let when_absent = plain != rest || set == "ForAllValues" || (negated && set != "ForAnyValue");
        Self { name: plain.replace("Not", ""), negated, when_absent }
    }
}

/// The Allow statements that name an action.
pub fn allowing<'a>(policies: &'a [Known<PolicyDocument>], action: &'a str) -> impl Iterator<Item = &'a Statement> {
    let statements = policies.iter().flatten().flat_map(|policy| &policy.statements);
    statements.filter(move |statement| !statement.deny && names_action(statement, action))
}

fn names_action(statement: &Statement, action: &str) -> bool {
    let action = action.to_ascii_lowercase();
    let among = |patterns: &BTreeSet<Caseless>| patterns.iter().any(|it| like(&it.0.to_ascii_lowercase(), &action));
    if statement.not_actions.is_empty() { among(&statement.actions) } else { !among(&statement.not_actions) }
}

/// A statement's conditions, as operator, key and values.
pub fn tests(statement: &Statement) -> impl Iterator<Item = (&str, &str, &BTreeSet<String>)> {
    let by_operator = statement.conditions.iter();
    by_operator.flat_map(|(operator, tests)| tests.iter().map(move |(key, it)| (operator.as_str(), key.0.as_str(), it)))
}

/// The group's tag that a condition key stands for.
pub fn tag_key(key: &str) -> Option<&str> {
    after(key, "aws:ResourceTag/").or_else(|| after(key, "autoscaling:ResourceTag/"))
}

fn after<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

fn caseless<'a>(tags: &'a Tags, key: &str) -> Option<&'a str> {
    tags.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
}

/// IAM's wildcards: `*` and `?`, and nothing else.
fn like(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == text;
    }
    let translated = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    regex_lite::Regex::new(&format!("(?s)^{translated}$")).is_ok_and(|pattern| pattern.is_match(text))
}
