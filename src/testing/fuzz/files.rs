//! Whole files: each is read, or refused with errors that say where and what to do.

use proptest::collection::btree_map;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::generate::{self, CONFIGS, config_and_change, damaged, mutated, text, tree, written};
use super::seeded;
use crate::config::lock::{Entry, Lock, Settings};
use crate::diagnostic::Diagnostic;
use crate::import::{self, Imported};
use crate::render::snippet;
use crate::{config, desired};

const FOREIGN: &[&str] = &[
    include_str!("../../../tests/fixtures/import/eksctl.yaml"),
    include_str!("../../../tests/fixtures/import/kube-aws.yaml"),
    include_str!("../../../tests/fixtures/config/valid/kube-aws-v0.12.yaml"),
];

const LOCK: &str = include_str!("../../../tests/fixtures/config/cluster.lock.yaml");

const POLICY: &str = "
$defs: {type: {enum: [m6i.large], pattern: '^m', description: Reserved}}
properties:
  worker:
    properties:
      nodePools:
        maxItems: 1
        items: {properties: {instanceType: {$ref: '#/$defs/type'}}, anyOf: [{required: [keyName]}, {not: {}}]}
";

/// The samples, with edits to their bytes or to their trees.
fn file(samples: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![damaged(select(samples)), mutated(tree(samples)).prop_map(|document| written(&document))]
}

fn assert_helpful(problems: &[Diagnostic], bytes: &[u8]) {
    let lines = 1 + bytes.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    for problem in problems {
        assert!(problem.location.as_ref().is_some_and(|at| at.line <= lines), "{problem:#?}");
        assert!(problem.hint.as_ref().is_some_and(|hint| !hint.is_empty()), "{problem:#?}");
    }
    let shown = anstream::adapter::strip_str(&snippet::diagnostics(problems)).to_string();
    assert!(!shown.contains("##[") && !shown.contains(['\r', '\u{202e}']), "{shown:?}");
}

fn validate(bytes: &[u8]) -> config::Loaded {
    let mut loaded = config::load("cluster.yaml", bytes);
    loaded.check(desired::check);
    loaded.check(desired::warnings);
    loaded
}

fn assert_reads_back_or_says_why(bytes: &[u8]) {
    let loaded = validate(bytes);
    assert_helpful(&loaded.diagnostics, bytes);
    if !loaded.has_errors() {
        let config = loaded.config.unwrap();
        let file = config.file.clone();
        let again = validate(&written(&json!(file)));
        assert!(!again.has_errors(), "{:#?}", again.diagnostics);
        assert_eq!(again.config.unwrap().file, file);
        assert_prints_as_itself(&config);
    }
}

fn assert_prints_as_itself(config: &config::Config) {
    let printed = import::yaml::write(&config.merged(true).document).unwrap();
    let again = validate(printed.as_bytes());
    assert!(!again.has_errors(), "{printed}\n{:#?}", again.diagnostics);
    let again = again.config.unwrap();
    assert_eq!((&again.file, &again.default_rollout), (&config.file, &config.default_rollout), "{printed}");
    assert_eq!(again.manages_pools, config.manages_pools);
}

/// `child` is given an `extends`, on a line of its own.
fn over(base: &[u8], child: &[u8]) -> config::Loaded {
    let bases = vec![config::Base { name: "base.yaml".into(), bytes: base.into() }];
    let child = [b"extends: base.yaml\n", child].concat();
    config::load_over("cluster.yaml", &child, &config::Chain { bases, ..config::Chain::default() })
}

fn child() -> impl Strategy<Value = Vec<u8>> {
    let path = "(worker|subnets|owner)(\\.(nodePools|defaults|web|name|rollout|nodeLabels|)){0,4}";
    (option::of(path), damaged(select(CONFIGS)), any::<bool>()).prop_map(|(path, text, has_text)| {
        let dropped = path.map(|path| format!("drop: [{path}]\n")).unwrap_or_default();
        [dropped.into_bytes(), if has_text { text } else { Vec::new() }].concat()
    })
}

fn assert_valid_or_says_why(imported: &Imported) {
    let is_valid = !validate(imported.text.as_bytes()).has_errors();
    assert!(is_valid || !imported.to_do.is_empty(), "{}", imported.text);
    assert!(config::read_foreign("cluster.yaml", imported.text.as_bytes()).is_ok(), "{}", imported.text);
    assert!(!imported.notes.iter().chain(&imported.to_do).any(|line| line.contains(char::is_control)));
}

fn lock_entries() -> impl Strategy<Value = Vec<Entry>> {
    let settings = ([text(), text(), text(), text()], option::of(text()), option::of(text())).prop_map(
        |([region, family, arch, variant], version, kubernetes_version)| Settings {
            ssm_parameter: version.clone(),
            region,
            family,
            arch,
            variant,
            version,
            kubernetes_version,
        },
    );
    btree_map(text(), (settings, text(), "ami-[0-9a-f]{8}"), 0..3).prop_map(|entries| {
        entries
            .into_iter()
            .map(|(pool, (settings, name, id))| Entry {
                promoted_from: settings.version.clone(),
                pool,
                settings,
                name,
                id,
            })
            .collect()
    })
}

fn entries_in(bytes: &[u8]) -> Result<Vec<Entry>, Vec<Diagnostic>> {
    Lock::read("cluster.lock.yaml", bytes).map(|lock| lock.entries().map(|(entry, _)| entry.clone()).collect())
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_damaged_config_reads_back_or_says_why_not(bytes in file(CONFIGS)) {
        assert_reads_back_or_says_why(&bytes);
    }

    #[test]
    fn a_config_from_the_schema_reads_back_or_says_why_not((_, changed) in config_and_change()) {
        assert_reads_back_or_says_why(&written(&changed));
    }

    #[test]
    fn a_file_over_a_base_reads_back_or_says_in_which_file_why_not(base in file(CONFIGS), child in child()) {
        let mut loaded = over(&base, &child);
        for problem in &loaded.diagnostics {
            let is_in_base = problem.location.as_ref().is_some_and(|at| at.file == "base.yaml");
            let text = if is_in_base { base.clone() } else { [b"\n", &child[..]].concat() };
            assert_helpful(std::slice::from_ref(problem), &text);
        }
        loaded.check(desired::check);
        if !loaded.has_errors() {
            assert_prints_as_itself(&loaded.config.unwrap());
        }
    }

    #[test]
    fn a_config_means_the_same_as_a_base((_, changed) in config_and_change()) {
        let meaning = |loaded: config::Loaded| (loaded.has_errors(), loaded.config.map(|config| config.file));
        let bytes = written(&changed);
        prop_assert_eq!(meaning(over(&bytes, b"")), meaning(config::load("cluster.yaml", &bytes)));
    }

    #[test]
    fn a_lock_file_reads_back(entries in lock_entries()) {
        prop_assert_eq!(entries_in(Lock::text(&entries).as_bytes()), Ok(entries));
    }

    #[test]
    fn a_damaged_lock_file_reads_back_or_says_why_not(bytes in file(&[LOCK])) {
        match entries_in(&bytes) {
            Ok(entries) => prop_assert_eq!(entries_in(Lock::text(&entries).as_bytes()), Ok(entries)),
            Err(problems) => {
                prop_assert!(problems.iter().any(Diagnostic::is_error));
                assert_helpful(&problems, &bytes);
            }
        }
    }

    #[test]
    fn a_damaged_team_policy_gives_placed_errors(bytes in file(&[POLICY])) {
        let config = config::load("cluster.yaml", CONFIGS[0].as_bytes()).config.unwrap();
        let problems = config::check_policy(&config, "policy.yaml", &bytes);
        assert_helpful(&problems, &[&bytes, CONFIGS[0].as_bytes()].concat());
    }

    #[test]
    fn an_import_is_valid_or_lists_its_problems(bytes in file(FOREIGN)) {
        match import::from_file("old.yaml", &bytes) {
            Ok(imported) => assert_valid_or_says_why(&imported),
            Err(problems) => {
                prop_assert!(problems.iter().any(Diagnostic::is_error));
                assert_helpful(&problems, &bytes);
            }
        }
    }

    #[test]
    fn any_value_reads_back_as_it_was_written(value in generate::value()) {
        let document = json!([value]);
        prop_assert_eq!(config::read_foreign("any.json", &written(&document)), Ok(document));
    }
}
