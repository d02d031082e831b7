//! The JSON Schema for editors: what the reader accepts, which is more than the types do.

use serde_json::{Map, Value, json};

use super::kube_aws::keys::{self, Fate};
use super::paths::{DROP, EXTENDS, EXTENSION};
use super::shape::{self, Bounds, Form, Section, Shape};
use super::{kube_aws, limits};

/// How a value is reached, which decides what may be left out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Must be there.
    Required,
    /// Null counts as left out.
    Optional,
    /// As `Optional`, and `defaults`, the pool or another file may supply its required keys.
    Merged,
}

/// The schema of `cluster.yaml`, and of a base.
pub fn schema() -> Value {
    let mut pool = publish(shape::pool(), Place::Merged);
    pool["properties"]["stackTags"] = alias_of(&pool["properties"]["instanceTags"], "instanceTags");
    pool["properties"]["amiId"] = or_blank(&pool["properties"]["amiId"]);
    let switch = json!({"type": ["object", "null"], "properties": {"enabled": form(&Form::Bool, Place::Optional)}});
    pool["properties"]["kubeAwsPlugins"] = json!({
        "description": "kube-aws's spelling of `autoscaling.clusterAutoscaler.enabled`.",
        "deprecated": true,
        "type": ["object", "null"],
        "properties": {"clusterAutoscaler": switch},
    });
    add_kube_aws_keys(&mut pool, keys::in_pool());

    let mut file = publish(&shape::FILE, Place::Merged);
    file["type"] = json!("object");
    for (key, pool_key) in kube_aws::INHERITED {
        file["properties"][key] = alias_of(&pool["properties"][pool_key], &format!("worker.defaults.{pool_key}"));
    }
    file["properties"]["clusterAutoscalerImage"] = json!({
        "description": "kube-aws's spelling of `addons.clusterAutoscaler.image`, as `repo` and `tag`.",
        "type": ["object", "null"],
    });
    add_kube_aws_keys(&mut file, keys::in_file());
    file["properties"][EXTENDS] = json!({
        "description": "A file in the same repository to take settings from, by its path from this one. Maps merge by \
                        key, pools merge by name, and other lists and scalars replace.",
        "type": "string",
        "pattern": "^[^/~]",
        "examples": ["../base.yaml"],
    });
    file["properties"][DROP] = json!({
        "description": "The keys and pools of the base that this file does without, by their paths.",
        "type": ["array", "null"],
        "items": {"type": "string", "examples": ["worker.nodePools.gpu", "worker.defaults.spotPrice"]},
        "maxItems": limits::DROPS,
    });
    // With no base to inherit from, an empty `nodePools` is a file that was cut off.
    let lists_pools = json!({"properties": {"worker": {"properties": {"nodePools": {"type": "array"}}}}});
    file["anyOf"] = json!([{"required": [EXTENDS]}, lists_pools]);
    file["dependentRequired"] = json!({DROP: [EXTENDS]});
    let subnet = &mut file["properties"]["subnets"]["items"];
    subnet["required"] = json!([]);
    subnet["anyOf"] = json!([{"required": ["name"]}, {"required": ["availabilityZone"]}]);
    let worker = &mut file["properties"]["worker"]["properties"];
    worker["nodePools"]["items"] = json!({"$ref": "#/$defs/pool", "type": "object", "required": ["name"]});
    worker["nodePools"]["maxItems"] = json!(limits::POOLS);
    worker["defaults"] = json!({
        "description": "Any pool key but `name`. A pool's own value wins: maps merge by key, lists and scalars replace.",
        "$ref": "#/$defs/pool",
        "properties": {"name": false},
    });
    file["patternProperties"][format!("^{EXTENSION}")] = json!({"description": "Ignored: a place for YAML anchors."});
    file["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    file["title"] = json!("poolwright cluster.yaml");
    file["$defs"] = json!({"pool": pool, "off": {
        "description": "A value that asks for nothing.",
        "anyOf": [
            {"enum": [null, false, "", [], {}]},
            {"type": "object", "required": ["enabled"], "properties": {"enabled": {"const": false}}},
        ],
    }});
    file.sort_all_objects();
    file
}

fn alias_of(schema: &Value, ours: &str) -> Value {
    let mut alias = schema.clone();
    alias["description"] = json!(format!("kube-aws's spelling of `{ours}`."));
    alias
}

fn or_blank(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some(pattern) = schema["pattern"].as_str() {
        schema["pattern"] = json!(format!("^$|{pattern}"));
    }
    schema
}

fn add_kube_aws_keys(schema: &mut Value, keys: impl Iterator<Item = (&'static str, Fate)>) {
    for (path, fate) in keys {
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        let steps = parent.split_terminator('.').map(|step| format!("/properties/{}", step.replace("[]", "/items")));
        let Some(Value::Object(properties)) = schema.pointer_mut(&(steps.collect::<String>() + "/properties")) else {
            continue;
        };
        let off = |description: String| json!({"description": description, "$ref": "#/$defs/off"});
        let mut property = match fate {
            Fate::Skipped => json!({}),
            Fate::Warned(advice) => json!({"description": format!("kube-aws only; {advice}.")}),
            Fate::Refused(advice) => off(format!("kube-aws only; {advice}.")),
            Fate::Moved(to) => off(format!("Now `{to}`.")),
        };
        property["deprecated"] = json!(true);
        // Keeps it out of completion in the editors that are built on VS Code's language servers.
        property["doNotSuggest"] = json!(true);
        properties.entry(key).or_insert(property);
    }
}

fn publish(shape: &Shape, place: Place) -> Value {
    let mut schema = match shape.forms.as_slice() {
        [only] => form(only, place),
        forms => json!({"anyOf": forms.iter().map(|each| form(each, place)).collect::<Vec<_>>()}),
    };
    if let Some(description) = &shape.description {
        schema["description"] = json!(description);
    }
    // A section's default only repeats those of its keys.
    if let Some(default) = shape.default.as_ref().filter(|default| !default.is_object()) {
        schema["default"] = default.clone();
    }
    if !shape.examples.is_empty() {
        schema["examples"] = json!(shape.examples);
    }
    schema
}

fn form(form: &Form, place: Place) -> Value {
    let null = (place != Place::Required).then_some("null");
    let typed = |types: &[&str]| json!({"type": types.iter().copied().chain(null).collect::<Vec<_>>()});
    // Patterns apply to strings only, so they describe the quoted spelling of a number or a switch.
    let matching = |mut schema: Value, pattern: &str| {
        schema["pattern"] = json!(pattern);
        schema
    };
    match form {
        Form::Any => json!({}),
        Form::Bool => matching(typed(&["boolean", "string"]), &any_case("true|false|yes|no|on|off")),
        Form::Integer(range) => bounded(matching(typed(&["integer", "string"]), INTEGER), *range, "imum"),
        Form::Number(range) => bounded(matching(typed(&["number", "string"]), NUMBER), *range, "imum"),
        Form::Text { pattern: None, length } => bounded(typed(&["string", "number", "boolean"]), *length, "Length"),
        Form::Text { pattern: Some(pattern), length } => {
            let takes = |samples: &[&str]| samples.iter().any(|sample| pattern.is_match(sample));
            let number = takes(&["1", "1.30", "123456789012"]).then_some("number");
            let types: Vec<_> =
                ["string"].into_iter().chain(number).chain(takes(&["true"]).then_some("boolean")).collect();
            bounded(matching(typed(&types), pattern.as_str()), *length, "Length")
        }
        Form::Choice(choices) => {
            let words = choices.iter().map(|(word, _)| json!(word)).chain(null.map(|_| Value::Null));
            let mut schema = json!({"enum": words.collect::<Vec<_>>()});
            if choices.iter().any(|(_, about)| about.is_some()) {
                schema["enumDescriptions"] = choices.iter().map(|(_, about)| about.as_deref().unwrap_or("")).collect();
            }
            schema
        }
        Form::List { item, length } => {
            let mut schema = bounded(typed(&["array"]), *length, "Items");
            schema["items"] = publish(item, Place::Required);
            schema
        }
        Form::Section(keys) => section(typed(&["object"]), keys, place),
    }
}

const INTEGER: &str = r"^[+-]?(0|[1-9][0-9]*)(\.0)?$";
const NUMBER: &str = r"^[+-]?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$";

/// JSON Schema's patterns have no flags.
fn any_case(words: &str) -> String {
    let either = |letter: char| format!("[{letter}{}]", letter.to_ascii_uppercase());
    let body: String =
        words.chars().map(|letter| if letter == '|' { "|".to_owned() } else { either(letter) }).collect();
    format!("^({body})$")
}

fn bounded(mut schema: Value, bounds: Bounds, suffix: &str) -> Value {
    for (prefix, bound) in [("min", bounds.min), ("max", bounds.max)] {
        if let Some(bound) = bound {
            schema[format!("{prefix}{suffix}")] = json!(bound);
        }
    }
    schema
}

fn section(mut schema: Value, section: &Section, place: Place) -> Value {
    let place_of = |key: &String| match place {
        Place::Merged => Place::Merged,
        Place::Required | Place::Optional if section.required.contains(key) => Place::Required,
        Place::Required | Place::Optional => Place::Optional,
    };
    let keys: Map<_, _> =
        section.keys.iter().map(|(key, shape)| (key.clone(), publish(shape, place_of(key)))).collect();
    if !keys.is_empty() {
        schema["properties"] = keys.into();
    }
    if place != Place::Merged && !section.required.is_empty() {
        schema["required"] = json!(section.required);
    }
    schema["additionalProperties"] = match &section.others {
        None => json!(false),
        Some(others) => publish(others, if others.is_text() { Place::Optional } else { Place::Required }),
    };
    schema
}
