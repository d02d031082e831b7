//! YAML for people to edit: keys in the manual's order, and scripts as blocks that are never folded.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use serde_saphyr::DoubleQuoted;

use super::draft::BLANK;
use crate::config::{is_printable, printable};
use crate::diagnostic::Diagnostic;

/// Other keys follow these, by name.
const ORDER: &str = "clusterName region accountId name key value effect device adopt replaces kubernetesVersion \
                     apiServer endpoint enabled count minSize maxSize instanceType instanceTypes image amiId subnets \
                     addons nodePoolRollingStrategy autoScalingGroup autoscaling size type";
const LAST: [&str; 2] = ["preBootstrapCommands", "userData"];

/// It ends in a blank line, after which comments can follow.
pub fn write(document: &Map<String, Value>) -> Result<String, Diagnostic> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
    let document = Value::Object(document.clone());
    // The library cannot be made to put a key in double quotes. JSON has them, and is YAML too.
    let text = match has_unprintable_key(&document) {
        true => serde_json::to_string_pretty(&Ordered(&document)).map_err(|cause| cause.to_string()),
        false => serde_saphyr::to_string_with_options(&Ordered(&document), options).map_err(|cause| cause.to_string()),
    };
    let text = text.map_err(|cause| Diagnostic::error(format!("could not write YAML: {cause}")))?;
    // The library leaves some characters that steer a terminal as they are. They are all in double quotes.
    let escaped = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
    // A last block that ends in a blank line would take one more for its own.
    let blank = text.lines().last().filter(|line| !line.trim().is_empty()).map(|_| "");
    Ok(text.lines().chain(blank).map(escaped).collect())
}

fn needs_escapes(text: &str) -> bool {
    text.chars().any(|character| !matches!(character, '\n' | '\t') && !is_printable(character))
}

fn has_unprintable_key(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, value)| needs_escapes(key) || has_unprintable_key(value)),
        Value::Array(items) => items.iter().any(has_unprintable_key),
        _ => false,
    }
}

struct Ordered<'a>(&'a Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(map) => {
                let mut entries = Vec::from_iter(map);
                entries.sort_by_cached_key(|(key, _)| {
                    let place = ORDER.split(' ').position(|known| known == key.as_str());
                    (LAST.contains(&key.as_str()), place.unwrap_or(usize::MAX))
                });
                serializer.collect_map(entries.into_iter().map(|(key, value)| (key, Ordered(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Ordered)),
            Value::String(text) if needs_escapes(text) || text == BLANK => DoubleQuoted(text).serialize(serializer),
            scalar => scalar.serialize(serializer),
        }
    }
}
