//! A scalar's text to the type that its place wants, and words for when it is not one.

use serde_json::Value;

use super::problems::quoted;
use super::shape::{Bounds, Form, Shape};
use super::suggest;
use super::tree::{Kind, Node};

/// The value of a scalar under the first form that it fits.
pub fn coerce(node: &Node, shape: &Shape) -> Option<Value> {
    let text = node.text()?;
    let is_plain = matches!(node.kind, Kind::Scalar { plain: true, .. });
    // Where a count and text are both allowed, a bare `3` is the count.
    let counts = shape.forms.iter().filter(|form| is_plain && matches!(form, Form::Integer(_)));
    counts.chain(&shape.forms).find_map(|form| match form {
        Form::Bool => node.as_bool().map(Value::Bool),
        Form::Integer(range) => integer(text).filter(|&value| range.contains(value)).map(Value::from),
        Form::Number(range) => number(text, *range).map(Value::from),
        Form::Text { pattern, length } => {
            let fits = length.contains_count(text.chars().count());
            (fits && pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))).then(|| Value::from(text))
        }
        Form::Choice(choices) => choices.iter().any(|(word, _)| word == text).then(|| Value::from(text)),
        Form::Any | Form::List { .. } | Form::Section(_) => None,
    })
}

fn integer(text: &str) -> Option<i64> {
    // Generators of JSON write whole numbers as `3.0`.
    let whole = text.strip_suffix(".0").unwrap_or(text);
    if looks_octal(whole) { None } else { whole.parse().ok() }
}

/// `010` is eight in YAML 1.1 and ten in 1.2.
fn looks_octal(text: &str) -> bool {
    let digits = text.trim_start_matches(['+', '-']);
    digits.len() > 1 && digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn number(text: &str, range: Bounds) -> Option<f64> {
    let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
    (range.contains(value.floor() as i64) && range.contains(value.ceil() as i64)).then_some(value)
}

/// What a place wants, to follow "must be".
pub fn expected(shape: &Shape) -> String {
    let each = shape.forms.iter().map(|form| match form {
        Form::Any => "a value".to_owned(),
        Form::Bool => "true or false".to_owned(),
        Form::Integer(range) => format!("a whole number{}", within(*range)),
        Form::Number(range) => format!("a number{}", within(*range)),
        Form::Text { length, .. } if *length == Bounds::default() => "text".to_owned(),
        Form::Text { length, .. } => format!("text with a length{}", within(*length)),
        Form::Choice(choices) => {
            let words: Vec<_> = choices.iter().map(|(word, _)| word.as_str()).collect();
            format!("{}{}", if words.len() > 1 { "one of " } else { "" }, words.join(", "))
        }
        Form::List { .. } => "a list".to_owned(),
        Form::Section(_) => "a map".to_owned(),
    });
    each.collect::<Vec<_>>().join(" or ")
}

pub fn within(Bounds { min, max }: Bounds) -> String {
    match (min, max) {
        (Some(min), Some(max)) => format!(" from {min} to {max}"),
        (Some(min), None) => format!(" of {min} or more"),
        (None, Some(max)) => format!(" of at most {max}"),
        (None, None) => String::new(),
    }
}

pub fn found(node: &Node) -> String {
    match (&node.kind, node.text()) {
        (Kind::List(_), _) => "a list".to_owned(),
        (Kind::Map(_), _) => "a map".to_owned(),
        (_, None | Some("")) => "empty".to_owned(),
        (_, Some(text)) => quoted(text),
    }
}

/// The pattern that text in this place must match.
pub fn pattern(shape: &Shape) -> Option<&str> {
    shape.forms.iter().find_map(|form| match form {
        Form::Text { pattern: Some(pattern), .. } => Some(pattern.as_str()),
        _ => None,
    })
}

/// How to mend a value that does not fit.
pub fn hint(node: &Node, shape: &Shape) -> String {
    let specific = node.text().and_then(|text| hint_for_text(text, shape));
    let by_form = || match (shape.item(), shape.section()) {
        (Some(_), _) => Some("start each item with `- `, or write `[one, other]`".to_owned()),
        (_, Some(section)) if section.keys.is_empty() => {
            Some("write `key: value`, with a space after the colon".into())
        }
        (_, Some(section)) => Some(format!("its keys are {}", suggest::listing(section.keys.keys()))),
        (None, None) => None,
    };
    specific.or_else(by_form).unwrap_or_else(|| about(shape))
}

fn hint_for_text(text: &str, shape: &Shape) -> Option<String> {
    if text.contains("${") || text.contains("{{") {
        return Some("variables are not expanded: fill in the template first".to_owned());
    }
    if text.contains(['“', '”', '‘', '’']) {
        return Some("replace the curly quotes with straight ones".to_owned());
    }
    shape.forms.iter().find_map(|form| match form {
        Form::Choice(choices) => suggest::closest(text, choices.iter().map(|(word, _)| word.as_str()))
            .map(|word| format!("did you mean `{word}`?")),
        Form::Integer(_) if looks_octal(text) => Some("drop the leading zero: some YAML tools read it as octal".into()),
        _ => None,
    })
}

/// What a key is for, from its documentation.
pub fn about(shape: &Shape) -> String {
    let summary = shape.description.as_deref().and_then(|text| text.lines().next()).map(str::to_owned);
    let example = shape.examples.first().map(|example| format!("For example: {example}."));
    let pattern = pattern(shape).map(|pattern| format!("It must match `{pattern}`."));
    let parts: Vec<_> = [summary, example, pattern].into_iter().flatten().collect();
    if parts.is_empty() { format!("write {}", expected(shape)) } else { parts.join(" ") }
}
