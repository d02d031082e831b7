//! YAML for people to edit: keys in the manual's order, and scripts as blocks that are never folded.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::diagnostic::Diagnostic;

/// Other keys follow these, by name.
const ORDER: &str = "clusterName region accountId name key value effect device adopt replaces kubernetesVersion \
                     apiServer endpoint enabled count minSize maxSize instanceType instanceTypes image amiId subnets \
                     addons nodePoolRollingStrategy autoScalingGroup autoscaling size type";
const LAST: [&str; 2] = ["preBootstrapCommands", "userData"];

pub fn write(document: &Map<String, Value>) -> Result<String, Diagnostic> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(&Ordered(&Value::Object(document.clone())), options)
        .map_err(|cause| Diagnostic::error(format!("could not write YAML: {cause}")))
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
            scalar => scalar.serialize(serializer),
        }
    }
}
