//! YAML for people to edit: keys in the manual's order, scripts as blocks that are never folded, and quotes
//! wherever any version of YAML could read the text as something else.

use serde_json::{Map, Value};

use crate::config::{is_printable, printable};

/// Other keys follow these, by name.
const ORDER: &str = "clusterName region accountId name key value effect device adopt replaces kubernetesVersion \
                     apiServer endpoint enabled count minSize maxSize instanceType instanceTypes image amiId subnets \
                     addons nodePoolRollingStrategy autoScalingGroup autoscaling size type";
const LAST: [&str; 2] = ["preBootstrapCommands", "userData"];
const NOT_TEXT: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

pub fn write(document: &Map<String, Value>) -> String {
    let mut out = String::new();
    entries(&mut out, document, 0, false);
    out
}

/// With `begun`, the first entry goes on a line that has its dash already.
fn entries(out: &mut String, map: &Map<String, Value>, indent: usize, begun: bool) {
    let mut sorted = Vec::from_iter(map);
    sorted.sort_by_cached_key(|(key, _)| {
        (LAST.contains(&key.as_str()), ORDER.split(' ').position(|known| known == key.as_str()).unwrap_or(usize::MAX))
    });
    for (index, (key, item)) in sorted.into_iter().enumerate() {
        out.push_str(&" ".repeat(if begun && index == 0 { 1 } else { indent }));
        out.push_str(&scalar(key));
        out.push(':');
        value(out, item, indent + 2);
    }
}

fn value(out: &mut String, item: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match item {
        Value::Object(map) if !map.is_empty() => {
            out.push('\n');
            entries(out, map, indent, false);
        }
        Value::Array(items) if !items.is_empty() => {
            out.push('\n');
            for item in items {
                out.push_str(&format!("{margin}-"));
                match item {
                    Value::Object(map) if !map.is_empty() => entries(out, map, indent + 2, true),
                    _ => value(out, item, indent + 2),
                }
            }
        }
        Value::String(text) if fits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { " |\n" } else { " |-\n" });
            out.extend(
                text.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("{margin}{line}\n") }),
            );
        }
        Value::String(text) => out.push_str(&format!(" {}\n", scalar(text))),
        other => out.push_str(&format!(" {other}\n")),
    }
}

fn fits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && text.chars().all(|character| matches!(character, '\n' | '\t') || is_printable(character))
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_./:".contains(character))
        && !text.ends_with(':')
        && !NOT_TEXT.contains(&text.to_ascii_lowercase().as_str());
    if is_plain { text.to_owned() } else { printable(&Value::from(text).to_string()) }
}
