//! Whether a role may write to groups of other clusters.
//!
//! Listing existing groups would miss future clusters. So for each Allow statement the check invents groups that match
//! it without bearing this cluster's name, and evaluates the whole role against them.

use std::collections::BTreeSet;

use super::verdict::{self, Operator, Request, Verdict};
use crate::model::iam::Statement;
use crate::model::spec::Tags;

/// The text substituted for a wildcard. No cluster name contains it.
const ANYTHING: &str = "~";

/// A group that is not this cluster's.
struct Stranger {
    name: String,
    tags: Tags,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Confined,
    /// Only to groups with the tag that the file names as shared.
    Shared,
    /// With the reason.
    Unknown(String),
    /// With the groups that it reaches, in words.
    Beyond(String),
}

pub fn of(request: Request<'_>, cluster: &str, scope_tag: Option<&str>) -> Reach {
    let judge = |stranger: Stranger| {
        let shared = scope_tag.is_some_and(|tag| stranger.tags.keys().any(|key| key.eq_ignore_ascii_case(tag)));
        match (Request { group: Some((&stranger.name, &stranger.tags)), ..request }).verdict() {
            Verdict::Denied(_) => Reach::Confined,
            Verdict::Allowed | Verdict::Unknown(_) if shared => Reach::Shared,
            Verdict::Allowed => Reach::Beyond(stranger.described()),
            Verdict::Unknown(why) => Reach::Unknown(why),
        }
    };
    let grants = request.grants;
    let limits: Vec<_> = verdict::allowing(grants.boundary.as_slice(), request.action).collect();
    let mut strangers = vec![Stranger { name: ANYTHING.to_owned(), tags: Tags::new() }];
    for statement in verdict::allowing(&grants.policies, request.action) {
        strangers.extend(suiting(request, &[statement], cluster));
        strangers.extend(limits.iter().flat_map(|limit| suiting(request, &[statement, limit], cluster)));
    }
    // A Deny may exempt groups with certain tags. Another cluster's groups could have them, so try those tags too.
    let all = grants.policies.iter().chain(&grants.boundary).flatten().flat_map(|policy| &policy.statements);
    let denials: Vec<_> = all.filter(|statement| statement.deny).collect();
    let demanded = tags_for(request, &denials, cluster).into_iter().next().unwrap_or_default();
    let armed: Vec<_> = strangers
        .iter()
        .map(|it| Stranger {
            name: it.name.clone(),
            tags: demanded.clone().into_iter().chain(it.tags.clone()).collect(),
        })
        .collect();
    let found: Vec<Reach> = strangers.into_iter().chain(armed).map(judge).collect();
    // Report the first match, which is the simplest example.
    let worst = found.iter().position(|reach| matches!(reach, Reach::Beyond(_)));
    match worst {
        Some(first) => found.into_iter().nth(first),
        None => found.into_iter().max(),
    }
    .unwrap_or(Reach::Confined)
}

fn suiting(request: Request<'_>, statements: &[&Statement], cluster: &str) -> Vec<Stranger> {
    let patterns = statements.iter().flat_map(|it| &it.resources).filter_map(|arn| request.fill(arn).ok());
    let patterns = patterns.filter_map(|arn| Some(arn.split_once("autoScalingGroupName/")?.1.to_owned()));
    // Skip names without wildcards: such a group was chosen on purpose, and may well be this cluster's.
    let open = patterns.filter(|name| name.contains(['*', '?']) && !mentions(name, cluster));
    let names: BTreeSet<String> = open.map(|name| example(&name)).chain([ANYTHING.to_owned()]).collect();
    let tags = tags_for(request, statements, cluster);
    names.iter().flat_map(|name| tags.iter().map(|tags| Stranger { name: name.clone(), tags: tags.clone() })).collect()
}

/// Sets of tags that get past the statements' conditions, if any can without naming the cluster.
fn tags_for(request: Request<'_>, statements: &[&Statement], cluster: &str) -> Vec<Tags> {
    let mut choices = Vec::new();
    for statement in statements {
        for (operator, key, values) in verdict::tests(statement) {
            let Some(key) = verdict::tag_key(key).filter(|key| !is_keyed_by(key, cluster)) else { continue };
            let operator = Operator::read(operator);
            let values: Vec<String> = if operator.name == "Null" {
                let present = values.iter().any(|it| it.eq_ignore_ascii_case("true") == statement.deny);
                present.then(|| ANYTHING.to_owned()).into_iter().collect()
            } else if operator.negated == statement.deny {
                let values = values.iter().filter_map(|value| request.fill(value).ok());
                values.filter(|value| !mentions(value, cluster)).map(|value| example(&value)).collect()
            } else {
                Vec::new()
            };
            choices.push((key, values));
        }
    }
    let most = choices.iter().map(|(_, values)| values.len()).max().unwrap_or(0).max(1);
    let nth = |index: usize| {
        let chosen = choices.iter().filter_map(|(key, values)| Some((*key, values.get(index).or(values.first())?)));
        let mut chosen = Vec::from_iter(chosen);
        // Where one key is tested twice, a particular value satisfies both tests.
        chosen.sort_by_key(|(_, value)| *value != ANYTHING);
        chosen.into_iter().map(|(key, value)| (key.to_owned(), value.clone())).collect()
    };
    (0..most).map(nth).collect()
}

fn example(pattern: &str) -> String {
    pattern.replace(['*', '?'], ANYTHING)
}

fn is_keyed_by(key: &str, cluster: &str) -> bool {
    key.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(cluster))
}

/// Whether the cluster's name is in `text` as a word of its own.
fn mentions(text: &str, cluster: &str) -> bool {
    text.match_indices(cluster).any(|(at, _)| {
        let (before, after) = (text.get(..at), text.get(at + cluster.len()..));
        !before.is_some_and(|it| it.ends_with(char::is_alphanumeric))
            && !after.is_some_and(|it| it.starts_with(char::is_alphanumeric))
    })
}

impl Stranger {
    fn described(&self) -> String {
        let tag = |(key, value): (&String, &String)| match value.as_str() {
            ANYTHING => key.clone(),
            value => format!("{key}={}", value.replace(ANYTHING, "*")),
        };
        let named = (self.name != ANYTHING).then(|| format!(" named {}", self.name.replace(ANYTHING, "*")));
        let tags = Vec::from_iter(self.tags.iter().map(tag)).join(" and ");
        let tagged = (!tags.is_empty()).then(|| format!(" tagged {tags}"));
        format!("any group{}{}", named.unwrap_or_default(), tagged.unwrap_or_default())
    }
}
