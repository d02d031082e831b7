//! Label selectors, as `kubectl get -l` takes them.

use std::collections::BTreeSet;

use super::labels::{is_key as is_label_key, is_value as is_label_value};
use super::problems::quoted;
use super::tree::Node;
use crate::model::labels::{LabelTest, Selector};

pub const SELECTOR_HINT: &str = "write tests with commas between them: `key=value`, `key!=value`, `key in (a,b)`, `key notin (a,b)`, `key` or `!key`";

/// The selector, or what is wrong with the text. A blank one picks everything.
pub fn parse_selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut in_set = false;
    let ends_a_test = |character| {
        in_set = character == '(' || (in_set && character != ')');
        character == ',' && !in_set
    };
    text.split(ends_a_test).map(|test| requirement(test.trim())).collect::<Result<_, _>>().map(Selector)
}

fn requirement(text: &str) -> Result<(String, LabelTest), String> {
    if text.is_empty() {
        return Err("a comma has no test on one side".to_owned());
    }
    if let Some(name) = text.strip_prefix('!') {
        return Ok((key(name.trim())?, LabelTest::DoesNotExist));
    }
    let end = text.find(|it: char| it.is_whitespace() || "=!<>(".contains(it)).unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let (name, rest) = (key(name)?, rest.trim());
    let test = if rest.is_empty() {
        LabelTest::Exists
    } else if let Some(text) = rest.strip_prefix("!=") {
        LabelTest::NotIn([value(text)?].into())
    } else if let Some(text) = rest.strip_prefix("==").or(rest.strip_prefix('=')) {
        LabelTest::In([value(text)?].into())
    } else if let Some(text) = rest.strip_prefix('>') {
        LabelTest::GreaterThan(number(text)?)
    } else if let Some(text) = rest.strip_prefix('<') {
        LabelTest::LessThan(number(text)?)
    } else if let Some(text) = rest.strip_prefix("notin") {
        LabelTest::NotIn(values(text)?)
    } else if let Some(text) = rest.strip_prefix("in") {
        LabelTest::In(values(text)?)
    } else {
        return Err(format!("{} is not a test of a label", quoted(text)));
    };
    Ok((name, test))
}

fn key(text: &str) -> Result<String, String> {
    if is_label_key(text) { Ok(text.to_owned()) } else { Err(format!("{} is not a label's key", quoted(text))) }
}

fn value(text: &str) -> Result<String, String> {
    let text = text.trim();
    if is_label_value(text) { Ok(text.to_owned()) } else { Err(format!("{} is not a label's value", quoted(text))) }
}

fn number(text: &str) -> Result<i64, String> {
    value(text)?.parse().map_err(|_| format!("{} is not a whole number", quoted(text.trim())))
}

fn values(text: &str) -> Result<BTreeSet<String>, String> {
    match text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        Some(list) if !list.trim().is_empty() => list.split(',').map(value).collect(),
        _ => Err("`in` and `notin` need one or more values in parentheses".to_owned()),
    }
}

/// The text that says the same as a selector written as in a manifest: a map of labels, or `matchLabels` and
/// `matchExpressions`. `None` unless all of it can be said.
pub fn text_for(map: &Node) -> Option<String> {
    let mut tests = Vec::new();
    for entry in map.entries() {
        match &*entry.key {
            "matchLabels" if entry.value.is_map() => {
                for label in entry.value.entries() {
                    tests.push(format!("{}={}", label.key, label.value.text()?));
                }
            }
            "matchExpressions" => {
                for expression in entry.value.items() {
                    tests.push(text_for_expression(expression)?);
                }
            }
            key => tests.push(format!("{key}={}", entry.value.text()?)),
        }
    }
    Some(tests.join(",")).filter(|text| !text.is_empty() && parse_selector(text).is_ok())
}

fn text_for_expression(expression: &Node) -> Option<String> {
    let key = expression.get("key")?.text()?;
    let values = || {
        let values: Option<Vec<_>> = expression.get("values")?.items().iter().map(Node::text).collect();
        Some(values?.join(","))
    };
    match expression.get("operator")?.text()? {
        "In" => Some(format!("{key} in ({})", values()?)),
        "NotIn" => Some(format!("{key} notin ({})", values()?)),
        "Exists" => Some(key.to_owned()),
        "DoesNotExist" => Some(format!("!{key}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_picks_what_it_does_for_kubectl() {
        let labels = [("app", "web"), ("example.com/tier", "3"), ("blank", "")];
        let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let picks = |text: &str| parse_selector(text).unwrap().matches(&labels);
        let picking = " | app | !db | app=web | app == web | app!=db | db!=x | blank= | app in (db, web) | app in(web) \
            | app notin (db,api) | db notin (x) | example.com/tier>2 | example.com/tier < 4 | app in (a,web), ! db,blank";
        for text in picking.split('|') {
            assert!(picks(text), "{text}");
        }
        for text in "db|!app|app=db|app!=web|app=|app in (db)|app notin (db,web)|example.com/tier>3|app,db".split('|') {
            assert!(!picks(text), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_selector_is_refused() {
        let refused = ",|a,|a,,b|=b|!|!a=b|a b|a: b|a=b c|a=b=c|a===b|a in|a in ()|a in (b|a in b)|a in (b) c|a in ((b))\
            |a inn (b)|a IN (b)|a>b|a>|a=*|a=é|é|(a)|a=b;c=d";
        for text in refused.split('|') {
            assert!(parse_selector(text).is_err(), "{text}");
        }
    }
}
