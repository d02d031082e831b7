//! Inputs: from a grammar, or a valid sample with a few edits to its bytes, its lines or its tree.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::Union;
use serde_json::{Value, json};

use crate::config;

pub const CONFIGS: &[&str] = &[
    include_str!("../../../examples/minimal.yaml"),
    include_str!("../../../examples/al2.yaml"),
    include_str!("../../../examples/bottlerocket.yaml"),
    include_str!("../../../examples/cluster.yaml"),
    include_str!("../../../examples/custom.yaml"),
    include_str!("../../../examples/self-managed.yaml"),
    include_str!("../../../examples/spot.yaml"),
    include_str!("../../../examples/warm-pool.yaml"),
    include_str!("../../../examples/windows.yaml"),
    include_str!("../../../tests/fixtures/config/valid/anchors.yaml"),
    include_str!("../../../tests/fixtures/config/valid/kube-aws-v0.12.yaml"),
    include_str!("../../../tests/fixtures/config/valid/kube-aws-v0.16.yaml"),
];

/// At and past the edge of each type, and in spellings that readers disagree on.
const NUMBERS: &str = "0 1 -1 -0 +1 010 0x10 1_0 1.0 1.30 .5 1e3 1e400 .inf .nan 255 65536 2147483648 4294967295 \
                       4294967296 9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551616 ٣";

/// Wide, combining and invisible ones, those whose other case has another length, and line ends that are not ASCII.
const CHARACTERS: &str = "é数🦀İß\u{301}\u{200d}\u{202e}\u{a0}\u{85}\u{2028}\u{feff}\u{ffff}\u{7f}\u{1b}\0\t\r\n ";

const SYNTAX: &[&str] = &[
    "&a ",
    "*a",
    "<<: *a\n",
    "<<: ",
    "!!str ",
    "!x ",
    "? ",
    "- ",
    ": ",
    "|\n",
    ">-\n",
    "---\n",
    "...\n",
    "%",
    "#",
    "[",
    "]",
    "{",
    "}",
    ",",
    "'",
    "\"",
    "\\",
    "~",
    "null",
    "=",
    ":",
    "/",
    "@",
    ".",
    "*",
    "(",
    "##[",
    "<fill in>",
];

pub fn number() -> impl Strategy<Value = String> {
    select(Vec::from_iter(NUMBERS.split(' '))).prop_map(str::to_owned)
}

/// Something that a parser is likely to trip over.
fn piece() -> impl Strategy<Value = String> {
    prop_oneof![
        2 => number(),
        2 => select(Vec::from_iter(CHARACTERS.chars())).prop_map(String::from),
        3 => select(SYNTAX).prop_map(str::to_owned),
        2 => "[a-z]{1,4}",
        1 => any::<char>().prop_map(String::from),
    ]
}

/// Short enough for a key, which YAML limits.
fn short_text() -> impl Strategy<Value = String> {
    vec(piece(), 0..4).prop_map(|pieces| pieces.concat())
}

pub fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        9 => short_text(),
        1 => (piece(), 60..300_usize).prop_map(|(piece, times)| piece.repeat(times)),
    ]
}

pub fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        number().prop_map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text))),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(short_text(), inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// `sample` with up to three edits, which may fall inside a character.
pub fn damaged(sample: impl Strategy<Value = impl Into<Vec<u8>>>) -> impl Strategy<Value = Vec<u8>> {
    let new = prop_oneof![8 => piece().prop_map(String::into_bytes), 1 => vec(any::<u8>(), 0..3)];
    let edits = vec((0..8, any::<Index>(), any::<Index>(), new), 0..4);
    (sample, edits).prop_map(|(sample, edits)| {
        edits.into_iter().fold(sample.into(), |bytes: Vec<u8>, (kind, place, other, new)| {
            let mut lines = Vec::from_iter(bytes.split(|byte| *byte == b'\n'));
            let (line, other_line) = (place.index(lines.len()), other.index(lines.len()));
            let (before, after) = bytes.split_at(place.index(bytes.len() + 1));
            match kind {
                0 => return before.to_vec(),
                1 => drop(lines.remove(line)),
                2 => lines.insert(line, lines[other_line]),
                3 => lines[line] = lines[line].get(2..).unwrap_or_default(),
                _ => return [before, &new, after.get(other.index(4)..).unwrap_or_default()].concat(),
            }
            lines.join(&b'\n')
        })
    })
}

pub fn damaged_text(sample: impl Strategy<Value = impl Into<Vec<u8>>>) -> impl Strategy<Value = String> {
    damaged(sample).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The JSON pointer of every value in a document.
pub fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect(),
        _ => Vec::new(),
    };
    children.iter().flat_map(|(key, it)| pointers(it, &format!("{at}/{key}"))).chain([at.to_owned()]).collect()
}

pub fn tree(samples: &[&str]) -> impl Strategy<Value = Value> + use<> {
    select(Vec::from_iter(samples.iter().map(|text| config::read_foreign("sample", text.as_bytes()).unwrap())))
}

/// `document` with up to three of its values replaced, by new ones or by others of its own.
pub fn mutated(document: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let edits = vec((any::<Index>(), any::<Index>(), proptest::option::weighted(0.8, value())), 1..4);
    (document, edits).prop_map(|(mut document, edits)| {
        for (place, other, new) in edits {
            let all = pointers(&document, "");
            let new = new.unwrap_or_else(|| document.pointer(other.get::<String>(&all)).unwrap().clone());
            *document.pointer_mut(place.get::<String>(&all)).unwrap() = new;
        }
        document
    })
}

/// A document as JSON that a YAML reader takes.
pub fn written(document: &Value) -> Vec<u8> {
    config::printable(&document.to_string()).into_bytes()
}

/// Text that matches one of the schema's patterns.
pub fn matching(pattern: &str) -> BoxedStrategy<String> {
    proptest::string::string_regex(pattern.trim_start_matches("^$|").trim_start_matches('^').trim_end_matches('$'))
        .unwrap()
        .boxed()
}

/// A value of the form that a part of the published schema asks for, with numbers near its bounds.
fn fitting(schema: &Value) -> BoxedStrategy<Value> {
    if let Some(words) = schema["enum"].as_array() {
        return select(words.clone()).boxed();
    }
    if let Some(forms) = schema["anyOf"].as_array().filter(|forms| schema["type"].is_null() && !forms.is_empty()) {
        return Union::new(forms.iter().map(fitting)).boxed();
    }
    let words = || prop_oneof![3 => "[a-z]{1,6}", 1 => text()];
    match (schema["type"][0].as_str(), schema["pattern"].as_str()) {
        (Some("boolean"), _) => any::<bool>().prop_map(Value::from).boxed(),
        (Some("integer" | "number"), _) => {
            let (min, max) = (schema["minimum"].as_i64().unwrap_or(0), schema["maximum"].as_i64());
            let max = max.unwrap_or(u32::MAX.into());
            prop_oneof![3 => min..min + 4, 1 => min..=max, 1 => max..=max + 1].prop_map(Value::from).boxed()
        }
        (Some("string"), Some(pattern)) => matching(pattern).prop_map(Value::from).boxed(),
        (Some("string"), None) => words().prop_map(Value::from).boxed(),
        (Some("array"), _) => vec(fitting(&schema["items"]), 0..3).prop_map(Value::from).boxed(),
        (Some("object"), _) if schema["properties"].is_object() => {
            let member = |(key, part): (&String, &Value)| {
                let is_required = schema["required"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
                let chance = if is_required { 0.99 } else { 0.3 };
                (Just(key.clone()), proptest::option::weighted(chance, fitting(part)))
            };
            let present = |(key, value): (String, Option<Value>)| Some((key, value?));
            let members = Vec::from_iter(keys(schema).map(member));
            members.prop_map(move |members| members.into_iter().filter_map(present).collect::<Value>()).boxed()
        }
        (Some("object"), _) => {
            btree_map(words(), fitting(&schema["additionalProperties"]), 0..3).prop_map(Value::from_iter).boxed()
        }
        _ => value().boxed(),
    }
}

fn keys(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten().filter(|(_, part)| part["deprecated"] != true)
}

/// The path of any key under `schema`, with a value for it.
fn settings(schema: &Value, path: &[String]) -> Vec<BoxedStrategy<(Vec<String>, Value)>> {
    let under = |(key, part): (&String, &Value)| {
        let path = [path, std::slice::from_ref(key)].concat();
        let inner = settings(part, &path);
        if inner.is_empty() { vec![(Just(path), fitting(part)).boxed()] } else { inner }
    };
    keys(schema).filter(|(key, _)| *key != "worker").flat_map(under).collect()
}

/// One of [`CONFIGS`], and the same with a few keys set as the schema allows. About half of those are valid.
pub fn config_and_change() -> impl Strategy<Value = (Value, Value)> {
    fn set(mut at: &mut Value, (path, value): (Vec<String>, Value)) {
        for key in path {
            if !at.is_object() {
                *at = json!({});
            }
            at = &mut at[key];
        }
        *at = value;
    }
    let schema = config::schema();
    let in_pools = vec((any::<Index>(), Union::new(settings(&schema["$defs"]["pool"], &[]))), 1..3);
    let at_top = proptest::option::weighted(0.3, Union::new(settings(&schema, &[])));
    (tree(CONFIGS), in_pools, at_top).prop_map(|(sample, in_pools, at_top)| {
        let mut changed = sample.clone();
        for (pool, setting) in in_pools {
            let worker = &mut changed["worker"];
            let count = worker["nodePools"].as_array().unwrap().len();
            match pool.index(count + 1) {
                index if index < count => set(&mut worker["nodePools"][index], setting),
                _ => set(&mut worker["defaults"], setting),
            }
        }
        if let Some(setting) = at_top {
            set(&mut changed, setting);
        }
        (sample, changed)
    })
}
