//! What the typed file accepts, read from the JSON Schema that its types generate.
//!
//! The check of a file and the published schema are both made from this one value, so they cannot drift apart, and a
//! key added to the types needs no work here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::file::File;

/// The shape of a whole file.
pub static FILE: LazyLock<Shape> = LazyLock::new(Shape::of::<File>);

/// The shape of one pool.
pub fn pool() -> &'static Shape {
    static UNKNOWN: Shape = Shape { forms: Vec::new(), description: None, default: None, examples: Vec::new() };
    FILE.key("worker").and_then(|worker| worker.key("nodePools")?.item()).unwrap_or(&UNKNOWN)
}

/// The values that one place in a file accepts.
#[derive(Debug)]
pub struct Shape {
    pub forms: Vec<Form>,
    pub description: Option<String>,
    pub default: Option<Value>,
    pub examples: Vec<Value>,
}

#[derive(Debug)]
pub enum Form {
    /// Passed on as written, such as a kubelet's settings.
    Any,
    Bool,
    Integer(Bounds),
    Number(Bounds),
    Text {
        pattern: Option<Regex>,
        length: Bounds,
    },
    /// Each word with its description.
    Choice(Vec<(String, Option<String>)>),
    List {
        item: Box<Shape>,
        length: Bounds,
    },
    Section(Section),
}

#[derive(Debug)]
pub struct Section {
    pub keys: BTreeMap<String, Shape>,
    pub required: Vec<String>,
    /// What keys of the user's own choosing hold, as in `nodeLabels`.
    pub others: Option<Box<Shape>>,
}

/// Inclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: Option<i64>,
    pub max: Option<i64>,
}

impl Bounds {
    fn read(schema: &Value, min: &str, max: &str) -> Self {
        Self { min: schema[min].as_i64(), max: schema[max].as_i64() }
    }

    pub fn contains(self, value: i64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }

    pub fn contains_count(self, count: usize) -> bool {
        self.contains(i64::try_from(count).unwrap_or(i64::MAX))
    }
}

impl Shape {
    pub fn of<T: schemars::JsonSchema>() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        Self::from_schema(settings.into_generator().into_root_schema_for::<T>().as_value())
    }

    fn from_schema(schema: &Value) -> Self {
        let alternatives = || alternatives(schema).map(Self::from_schema);
        let examples = schema["examples"].as_array().cloned();
        Self {
            forms: forms(schema),
            description: description(schema).or_else(|| alternatives().find(|shape| !shape.is_choice())?.description),
            default: schema.get("default").filter(|default| !default.is_null()).cloned(),
            examples: examples.unwrap_or_else(|| alternatives().flat_map(|shape| shape.examples).collect()),
        }
    }

    fn is_choice(&self) -> bool {
        matches!(self.forms.as_slice(), [Form::Choice(_)])
    }

    pub fn section(&self) -> Option<&Section> {
        self.forms.iter().find_map(|form| if let Form::Section(section) = form { Some(section) } else { None })
    }

    pub fn item(&self) -> Option<&Shape> {
        self.forms.iter().find_map(|form| if let Form::List { item, .. } = form { Some(&**item) } else { None })
    }

    pub fn key(&self, key: &str) -> Option<&Shape> {
        self.section()?.keys.get(key)
    }

    /// Whether this is free text, for which an empty value in a map of the user's own keys means `""`.
    pub fn is_text(&self) -> bool {
        self.item().is_none() && self.forms.iter().any(|form| matches!(form, Form::Text { .. }))
    }
}

fn description(schema: &Value) -> Option<String> {
    // Doc comments are wrapped for the source; only a blank line is a break.
    let paragraphs = schema["description"].as_str()?.split("\n\n");
    Some(paragraphs.map(|text| text.replace('\n', " ")).collect::<Vec<_>>().join("\n\n"))
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten()
}

fn words(value: &Value) -> Vec<&str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

fn forms(schema: &Value) -> Vec<Form> {
    if alternatives(schema).next().is_some() {
        return join_choices(alternatives(schema).flat_map(forms));
    }
    if let Some(listed) = schema.get("enum").or(schema.get("const")).map(words).filter(|words| !words.is_empty()) {
        let about = schema.get("const").and_then(|_| description(schema));
        return vec![Form::Choice(listed.into_iter().map(|word| (word.to_owned(), about.clone())).collect())];
    }
    match schema.get("type") {
        Some(types) => words(types).into_iter().filter_map(|name| form(name, schema)).collect(),
        None if schema.get("const") == Some(&Value::Null) => Vec::new(),
        None => vec![Form::Any],
    }
}

/// An enum with documented variants is generated as one alternative for each.
fn join_choices(forms: impl Iterator<Item = Form>) -> Vec<Form> {
    let (mut joined, mut choices) = (Vec::new(), Vec::new());
    for form in forms {
        if let Form::Choice(words) = form { choices.extend(words) } else { joined.push(form) }
    }
    joined.extend((!choices.is_empty()).then_some(Form::Choice(choices)));
    joined
}

fn form(type_name: &str, schema: &Value) -> Option<Form> {
    let range = Bounds::read(schema, "minimum", "maximum");
    Some(match type_name {
        "boolean" => Form::Bool,
        // The generator gives a `u32` no maximum of its own.
        "integer" if schema["format"] == "uint32" => {
            Form::Integer(Bounds { max: range.max.or(Some(u32::MAX.into())), ..range })
        }
        "integer" => Form::Integer(range),
        "number" => Form::Number(range),
        "string" => Form::Text {
            pattern: schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok()),
            length: Bounds::read(schema, "minLength", "maxLength"),
        },
        "array" => Form::List {
            item: Box::new(Shape::from_schema(&schema["items"])),
            length: Bounds::read(schema, "minItems", "maxItems"),
        },
        "object" => Form::Section(section(schema)),
        _ => return None,
    })
}

fn section(schema: &Value) -> Section {
    let properties = schema["properties"].as_object();
    let keys = properties.into_iter().flatten().map(|(key, schema)| (key.clone(), Shape::from_schema(schema)));
    let by_pattern = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
    let others = match by_pattern.or(schema.get("additionalProperties")) {
        Some(Value::Bool(false)) => None,
        Some(schema) => Some(schema),
        None => properties.is_none().then_some(&Value::Null),
    };
    Section {
        keys: keys.collect(),
        required: words(&schema["required"]).into_iter().map(str::to_owned).collect(),
        others: others.map(|schema| Box::new(Shape::from_schema(schema))),
    }
}
