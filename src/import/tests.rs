use proptest::prelude::*;
use serde_json::{Map, Value, json};

use super::live::{self, Fleet, Found};
use super::{Imported, from_file, yaml};
use crate::model::live::Group;
use crate::model::spec::{GroupTag, TemplateData};
use crate::testing::fuzz::generate::pointers;
use crate::testing::fuzz::seeded;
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

fn assert_valid_or_says_why(imported: &Imported) {
    let mut loaded = config::load("cluster.yaml", imported.text.as_bytes());
    loaded.check(desired::check);
    assert!(!loaded.has_errors() || !imported.to_do.is_empty(), "{}", imported.text);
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
            assert!(
                imported.text != plain.text || plain.notes.iter().chain(&plain.to_do).any(names_a_section),
                "{pointer}"
            );
        }
    }
}

const SMALL: &str = "kind: ClusterConfig\nmetadata: {name: a, region: us-west-2}\nnodeGroups:\n";

fn group(settings: &str) -> Imported {
    from_file("in.yaml", format!("{SMALL}- {{name: a, subnets: [subnet-1], {settings}}}").as_bytes()).unwrap()
}

#[test]
fn a_value_that_looks_like_a_blank_hides_no_problem() {
    assert!(group("").to_do.is_empty());
    assert!(group("labels: {a: <fill in>}").to_do[0].contains("to be filled in"));
}

#[test]
fn a_size_that_the_other_tool_read_as_octal_is_not_taken_for_decimal() {
    let imported = group("maxSize: 010");
    assert!(!imported.text.contains("maxSize: 10") && imported.text.contains("`maxSize` is not carried over"));
}

#[test]
fn a_kube_aws_size_is_in_nodes_or_a_blank() {
    let fleet = "spotFleet: {targetCapacity: 10, launchSpecifications: [{weightedCapacity: 4, instanceType: c4.2xlarge}, \
                 {weightedCapacity: 2, instanceType: c4.xlarge}]}";
    for (keys, size) in [(fleet, "5"), ("count: 010", "\"<fill in>\"")] {
        let text = format!("clusterName: a\ns3URI: s3://a\nworker: {{nodePools: [{{name: a, {keys}}}]}}");
        let text = from_file("in.yaml", text.as_bytes()).unwrap().text;
        assert!(text.contains(&format!("minSize: {size}\n")) && text.contains(&format!("maxSize: {size}\n")), "{text}");
    }
}

#[test]
fn what_every_group_inherits_counts_towards_the_size() {
    let tagged = SMALL.replace("name: a", &format!("tags: {{a: {}}}", "x".repeat(1 << 20)));
    for (text, limit) in
        [(tagged + &"- {}\n".repeat(200), "128 MiB"), (SMALL.to_owned() + &"- {}\n".repeat(5001), "5000")]
    {
        assert!(from_file("in.yaml", text.as_bytes()).unwrap_err()[0].message.contains(limit));
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn fuzzed_values_are_written_so_that_they_read_back(value in any_value(), script in "([a-z#] ?\t?\n{0,2} {0,2}){0,6}\n?") {
        let document = Map::from_iter([("a".to_owned(), value), ("userData".to_owned(), json!(script))]);
        let text = yaml::write(&document).unwrap() + "# note\n";
        prop_assert!(text.chars().all(|it| matches!(it, '\n' | '\t') || config::is_printable(it)), "{:?}", text);
        prop_assert_eq!(config::read_foreign("out.yaml", text.as_bytes()), Ok(Value::Object(document)), "{}", text);
    }

    #[test]
    fn a_fuzzed_live_group_is_valid_or_lists_its_problems(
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
