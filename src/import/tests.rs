use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use super::live::{self, Fleet, Found};
use super::{Imported, from_file, yaml};
use crate::model::live::Group;
use crate::model::spec::{GroupTag, TemplateData};
use crate::{config, desired};

const FILES: [&str; 2] = [
    include_str!("../../tests/fixtures/import/eksctl.yaml"),
    include_str!("../../tests/fixtures/import/kube-aws.yaml"),
];
const TEXT: &str = "(?s)([ \t\n\r#:'\"\\\\|>a1.-]|.){0,12}";

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), any::<bool>().prop_map(Value::from), any::<i64>().prop_map(Value::from)];
    prop_oneof![leaf, TEXT.prop_map(Value::from)].prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(TEXT, inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// The JSON pointer of every value in a document.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, it)| (key.replace('/', "~1"), it)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect(),
        _ => Vec::new(),
    };
    children.iter().flat_map(|(key, it)| pointers(it, &format!("{at}/{key}"))).chain([at.to_owned()]).collect()
}

fn assert_valid_or_says_why(imported: &Imported) {
    let mut loaded = config::load("cluster.yaml", imported.text.as_bytes());
    loaded.check(desired::check);
    assert_eq!(loaded.has_errors(), !imported.to_do.is_empty(), "{}", imported.text);
    assert!(config::read_foreign("cluster.yaml", imported.text.as_bytes()).is_ok(), "{}", imported.text);
}

#[test]
fn an_unknown_key_anywhere_is_carried_over_or_reported() {
    for file in FILES {
        let original = config::read_foreign("in.yaml", file.as_bytes()).unwrap();
        let plain = from_file("in.yaml", file.as_bytes()).unwrap();
        for pointer in pointers(&original, "") {
            let mut changed = original.clone();
            let Some(map) = changed.pointer_mut(&pointer).unwrap().as_object_mut() else { continue };
            map.insert("stranger".into(), json!("x"));
            let imported = from_file("in.yaml", changed.to_string().as_bytes()).unwrap();
            let names_a_section = |note: &String| {
                pointer.split('/').skip(1).any(|section| note.contains(&format!("{section}` is not carried over")))
            };
            assert!(imported.text != plain.text || plain.notes.iter().any(names_a_section), "{pointer}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_is_written_reads_back_the_same(value in any_value(), script in "([a-z#] ?\t?\n{0,2} {0,2}){0,6}\n?") {
        let document = Map::from_iter([("a".to_owned(), value), ("userData".to_owned(), json!(script))]);
        let text = yaml::write(&document) + "\n# note\n";
        prop_assert_eq!(config::read_foreign("out.yaml", text.as_bytes()), Ok(Value::Object(document)), "{}", text);
    }

    #[test]
    fn no_value_in_any_place_makes_an_importer_panic(
        file in prop::sample::select(FILES.to_vec()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any_value()), 1..5),
    ) {
        let mut document = config::read_foreign("in.yaml", file.as_bytes()).unwrap();
        for (place, value) in edits {
            let pointer = place.get(&pointers(&document, "")).clone();
            if let Some(slot) = document.pointer_mut(&pointer) {
                *slot = value;
            }
        }
        match from_file("in.yaml", document.to_string().as_bytes()) {
            Ok(imported) => assert_valid_or_says_why(&imported),
            Err(problems) => prop_assert!(problems.iter().any(|problem| problem.is_error())),
        }
    }

    #[test]
    fn no_damage_to_the_bytes_makes_an_importer_panic(
        file in prop::sample::select(FILES.to_vec()),
        place in any::<prop::sample::Index>(),
        noise in prop::collection::vec(any::<u8>(), 0..4),
    ) {
        let bytes = [&file.as_bytes()[..place.index(file.len())], noise.as_slice()].concat();
        if let Ok(imported) = from_file("in.yaml", &bytes) {
            assert_valid_or_says_why(&imported);
        }
    }

    #[test]
    fn no_live_group_makes_the_importer_panic(
        name in TEXT,
        user_data in prop::option::of(TEXT),
        tags in prop::collection::btree_map("(k8s.io/cluster-autoscaler/(enabled|node-template/(label|taint)/))?.{0,2}", TEXT, 0..5),
    ) {
        let tags = tags.into_iter().map(|(key, value)| (key, GroupTag::propagated(value))).collect();
        let group = Group { name: name.into(), tags, ..Group::default() };
        let template = user_data.map(|text| TemplateData { user_data: Some(text), ..TemplateData::default() });
        let groups = vec![Found { group, template, ..Found::default() }];
        let fleet = Fleet { cluster: "prod".into(), region: "us-west-2".into(), groups, ..Fleet::default() };
        assert_valid_or_says_why(&live::convert(&fleet).unwrap());
    }
}
