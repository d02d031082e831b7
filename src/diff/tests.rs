use std::collections::BTreeMap;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::model::iam::{Caseless, Statement};
use crate::model::spec::GroupSpec;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

fn group() -> impl Strategy<Value = GroupSpec> {
    (0..3u32, 0..3u32, btree_set("[ab]", 0..3), any::<bool>(), proptest::option::of(0..2u32)).prop_map(
        |(min_size, max_size, subnets, capacity_rebalance, max_instance_lifetime)| GroupSpec {
            min_size,
            max_size,
            subnets,
            capacity_rebalance,
            max_instance_lifetime,
            ..GroupSpec::default()
        },
    )
}

fn statement() -> impl Strategy<Value = Statement> {
    let tests = btree_map("aws:[a-c]".prop_map(Caseless), btree_set("true|[0-9]|[x-z]", 1..3), 1..3);
    (
        any::<bool>(),
        btree_set("s3:[a-d]".prop_map(Caseless), 1..4),
        btree_set("arn:[a-d]", 1..4),
        btree_map("StringEquals|Bool", tests, 0..3),
    )
        .prop_map(|(deny, actions, resources, conditions)| Statement {
            deny,
            actions,
            resources,
            conditions,
            ..Statement::default()
        })
}

/// Another spelling of the same document: shuffled, unwrapped, unquoted, recased and given `Sid`s.
fn respell(key: &str, value: &Value, rng: &mut fastrand::Rng) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<Value> = items.iter().map(|item| respell(key, item, rng)).collect();
            rng.shuffle(&mut items);
            if items.len() == 1 && rng.bool() { items.remove(0) } else { Value::Array(items) }
        }
        Value::Object(members) => {
            let sid = members.contains_key("Effect").then(|| ("Sid".to_owned(), json!(rng.u8(..).to_string())));
            let recase = |name: &String| if name.starts_with("aws:") { name.to_uppercase() } else { name.clone() };
            members.iter().map(|(name, inner)| (recase(name), respell(name, inner, rng))).chain(sid).collect()
        }
        Value::String(text) if key == "Action" => json!(text.to_uppercase()),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn applying_the_fields_to_one_side_gives_the_other(before in group(), after in group()) {
        let mut patched = to_value(&before);
        for field in fields("", &before, &after) {
            prop_assert_eq!(&patched[&field.path], &field.before);
            prop_assert_ne!(&field.before, &field.after);
            patched[&field.path] = field.after;
        }
        prop_assert_eq!(patched, to_value(&after));
    }

    #[test]
    fn no_spelling_of_a_policy_is_a_difference(statements in vec(statement(), 1..4), seed: u64) {
        let ours = PolicyDocument::new(statements);
        let theirs = respell("", &ours.to_json(), &mut fastrand::Rng::with_seed(seed));
        prop_assert_eq!(policy("policy", &PolicyDocument::parse(&theirs.to_string()).unwrap(), &ours), None);
    }

    #[test]
    fn any_other_statement_is_a_difference(statements in vec(statement(), 0..3), extra in statement()) {
        prop_assume!(!statements.contains(&extra));
        let before = PolicyDocument::new(statements.clone());
        let after = PolicyDocument::parse(&PolicyDocument::new(statements.into_iter().chain([extra])).to_json().to_string()).unwrap();
        prop_assert!(policy("policy", &before, &after).is_some());
    }

    #[test]
    fn no_text_makes_the_policy_parser_panic(text in r#"\{"Statement":[\[\]{}":,a-zA-Z0-9*]{0,40}"#) {
        if let Ok(policy) = PolicyDocument::parse(&text) {
            prop_assert_eq!(PolicyDocument::parse(&policy.to_json().to_string()), Ok(policy));
        }
    }
}

#[test]
fn an_account_id_and_its_root_are_one_principal() {
    let trusting = |principal: &str| {
        PolicyDocument::parse(&json!({"Statement": {"Effect": "Allow", "Principal": {"AWS": principal}}}).to_string())
    };
    assert_eq!(trusting("123456789012"), trusting("arn:aws-cn:iam::123456789012:root"));
    assert_ne!(trusting("123456789012"), trusting("arn:aws:iam::123456789012:role/root"));
}

#[test]
fn nested_keys_join_with_dots_and_an_empty_value_is_a_value() {
    let found = fields("tags", &BTreeMap::from([("a", "1")]), &BTreeMap::from([("b", "")]));
    let found: Vec<_> = found.into_iter().map(|field| json!([field.path, field.before, field.after])).collect();
    assert_eq!(found, [json!(["tags.a", "1", null]), json!(["tags.b", null, ""])]);
}
