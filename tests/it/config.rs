//! `validate`, `init`, `schema` and `completions`, which need no cloud.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::workspace::{Outcome, Workspace};

const HEAD: &str = "clusterName: prod\nregion: us-west-2\nsubnets: [{name: a, id: subnet-0000000a}]\n";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The configs in a folder, with their text.
fn configs(folder: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(in_repository(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)));
    let found: Vec<_> = files.filter(|(_, text)| text.lines().any(|line| line.starts_with("clusterName:"))).collect();
    assert!(!found.is_empty(), "no config in {folder}");
    found
}

fn validate(config: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    let workspace = Workspace::new();
    workspace.write("cluster.yaml", config);
    workspace.run(&[&["validate"], flags].concat())
}

fn with_pools(pools: &str) -> String {
    format!("{HEAD}worker:\n  nodePools:\n{pools}")
}

/// Each diagnostic of this severity as its line, and its message with its hint.
fn reported(config: &str, severity: &str) -> Vec<(u64, String)> {
    let report = validate(config, &["-o", "json"]).json();
    let found = report["files"][0]["diagnostics"].as_array().unwrap().iter();
    let text = |problem: &Value| format!("{} {}", problem["message"].as_str().unwrap(), problem["hint"]);
    let found = found.filter(|problem| problem["severity"] == severity);
    found.map(|problem| (problem["line"].as_u64().unwrap(), text(problem))).collect()
}

fn error_lines(config: &str) -> Vec<u64> {
    reported(config, "error").into_iter().map(|(line, _)| line).collect()
}

#[test]
fn the_published_schema_is_current() {
    let printed = Workspace::new().run(&["schema"]).exits(0).json();
    let file = fs::read(in_repository("schema/cluster.schema.json")).unwrap();
    let is_current = printed == serde_json::from_slice::<Value>(&file).unwrap();
    assert!(is_current, "run `cargo run -- schema > schema/cluster.schema.json`");
}

#[test]
fn the_schema_and_the_reader_agree_on_every_example_and_fixture() {
    let schema = jsonschema::validator_for(&Workspace::new().run(&["schema"]).json()).unwrap();
    for (folder, is_valid) in
        [("examples", true), ("tests/fixtures/config/valid", true), ("tests/fixtures/config/invalid", false)]
    {
        for (path, text) in configs(folder) {
            let document: Value = serde_saphyr::from_str(&text).unwrap();
            let faults: Vec<_> = schema.iter_errors(&document).map(|fault| fault.to_string()).collect();
            assert_eq!(faults.is_empty(), is_valid, "{path:?}: {faults:?}");
            validate(&text, &[]).exits(i32::from(!is_valid));
        }
    }
}

#[test]
fn each_invalid_fixture_gives_exactly_the_errors_that_its_comments_name() {
    for (path, text) in configs("tests/fixtures/config/invalid") {
        let marked = (1..).zip(text.lines()).filter_map(|(line, text)| Some((line, text.split_once("# error: ")?.1)));
        let (expected, errors): (Vec<_>, _) = (marked.collect(), reported(&text, "error"));
        assert_eq!(errors.len(), expected.len(), "{path:?}: {errors:#?}");
        for (error, (line, words)) in errors.iter().zip(expected) {
            assert!(error.0 == line && error.1.contains(words), "{path:?}:{line}: {error:?}");
        }
    }
}

#[test]
fn problems_of_syntax_shape_and_meaning_come_in_one_run() {
    let pools = "  - name: a\n    efa: true\n    efa: false\n    keyName: !Ref Key\n    taitns: []\n    \
                 autoScalingGroup: {minSize: 5, maxSize: 2}\n";
    assert_eq!(error_lines(&with_pools(pools)), [8, 9, 10, 11]);
}

#[test]
fn a_problem_in_defaults_is_reported_once() {
    let defaults = "  defaults:\n    efa: maybe\n    autoScalingGroup: {minSize: 5, maxSize: 2}\n";
    assert_eq!(error_lines(&with_pools(&format!("  - name: a\n  - name: b\n{defaults}"))), [9, 10]);
}

#[test]
fn a_bad_value_does_not_echo_through_the_rules() {
    let config = with_pools("  - {name: a, subnets: [{name: a}]}\n");
    assert_eq!(error_lines(&config.replace("{name: a, id", "{nmae: a, id")), [3]);
    assert_eq!(error_lines(&config.replace("[{name: a, id: subnet-0000000a}]", "subnet-0000000a")), [3]);
    assert_eq!(error_lines(&config.replace("subnet-0000000a", "[subnet-0000000a]")), [3]);
}

#[test]
fn unreadable_files_get_an_error_that_names_the_cause() {
    let one = with_pools("  - name: a\n");
    let cases: [(Vec<u8>, &str); 13] = [
        (one.replacen(": ", ":\u{A0}", 1).into(), "no-break space"),
        (vec![], "the file is empty"),
        ("# a comment\n---\n".into(), "the file is empty"),
        (HEAD.into(), "`worker.nodePools` is missing"),
        ("- a\n".into(), "the file must be a map"),
        (format!("{one}---\n{one}").into(), "a second YAML document"),
        (one.replace("  ", "\t").into(), "indent with spaces"),
        (format!("{one}\0\0\0").into(), "a NUL byte"),
        ([one.as_bytes(), b"# caf\xE9\n"].concat(), "not valid UTF-8"),
        (format!("{one}<<<<<<< HEAD\na: b\n=======\n").into(), "a merge conflict"),
        (format!("```yaml\n{one}```\n").into(), "Markdown fence"),
        ("a: &a [*a]\n".into(), "alias"),
        (format!("{one}    count: 010\n").into(), "leading zero"),
    ];
    for (bytes, cause) in cases {
        validate(bytes, &[]).exits(1).says(cause).says("cluster.yaml");
    }
}

#[test]
fn only_an_explicit_empty_list_means_no_pools() {
    validate(with_pools("    []\n"), &[]).exits(0).prints("0 pools");
    validate(with_pools("  -\n"), &[]).exits(1).says("a pool must be a map");
}

#[test]
fn a_file_that_only_discovers_is_not_said_to_have_no_pools() {
    let discover = "discover: [{name: legacy}]\n";
    validate(format!("{HEAD}{discover}"), &[]).exits(0).prints("is valid: 1 discovery rule\n");
    validate(with_pools("  - name: a\n") + discover, &[]).exits(0).prints("is valid: 1 pool, 1 discovery rule\n");
}

#[test]
fn files_past_a_limit_are_refused() {
    let doubling: String = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let nesting: String = (1..70).map(|n| format!("x-{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let pools = |count| with_pools(&(0..count).map(|n| format!("  - name: p{n}\n")).collect::<String>());
    for (text, limit) in [
        (format!("x-0: &a0 x\n{doubling}"), "3000000 keys and values"),
        (format!("x-0: &a0 x\n{nesting}"), "64 levels"),
        ("[".repeat(100_000), "64 levels"),
        (pools(5001), "5000 pools"),
        (format!("{}  defaults: {{keyName: {}}}\n", pools(200), "k".repeat(1 << 20)), "128 MiB"),
        ("#".repeat((16 << 20) + 1), "16 MiB"),
    ] {
        validate(text, &[]).exits(1).says(limit);
    }
}

#[test]
fn two_thousand_rich_pools_can_share_an_anchor() {
    let labels: Value = (0..20).map(|n| (format!("example.com/label-{n}"), json!("value"))).collect();
    let statement = json!({"actions": ["s3:GetObject"], "resources": ["arn:aws:s3:::assets/*"]});
    let shared = json!({"nodeLabels": labels, "iam": {"policy": {"statements": [statement]}}});
    let pools: String = (0..2000).map(|n| format!("  - {{<<: *shared, name: p{n}}}\n")).collect();
    validate(format!("x-shared: &shared {shared}\n{}", with_pools(&pools)), &[]).exits(0).prints("2000 pools");
}

#[test]
fn a_kube_aws_file_gets_one_notice_and_a_warning_where_its_meaning_changes() {
    let text = fs::read_to_string(in_repository("tests/fixtures/config/valid/kube-aws-v0.16.yaml")).unwrap();
    let notices = reported(&text, "notice");
    assert_eq!(notices.iter().filter(|(_, text)| text.contains("skipped kube-aws keys")).count(), 1);
    validate(&text, &[]).exits(0).says("`sshAuthorizedKeys` is skipped").says("booted as AL2023").says("on spot");
}

#[test]
fn a_policy_sees_inherited_and_default_values() {
    let workspace = Workspace::new();
    let pool = "{properties: {instanceType: {enum: [m6i.large], description: Only reserved types}, \
                instanceTags: {required: [Team]}}}";
    workspace.write("p.yaml", format!("properties: {{worker: {{properties: {{nodePools: {{items: {pool}}}}}}}}}"));
    let run = || workspace.run(&["validate", "--policy", "p.yaml"]);
    workspace.write("cluster.yaml", with_pools("  - name: a\n"));
    run().exits(1).says("t3.medium").says("Only reserved types").says("\"Team\" is required").says("cluster.yaml:6");
    let defaults = "  defaults: {instanceType: m6i.large, instanceTags: {Team: web}}\n";
    workspace.write("cluster.yaml", with_pools("  - name: a\n") + defaults);
    run().exits(0);
    for unusable in [r#"{"$ref": "other.json"}"#, r#"{"$ref": "http://127.0.0.1:1/p.json"}"#, "type: 3", ""] {
        workspace.write("p.yaml", unusable);
        run().exits(1).says("the policy is");
    }
}

#[test]
fn validate_reports_on_every_file_and_knows_its_pools() {
    let config = with_pools("  - name: web\n  - name: batch\n");
    let report = validate(&config, &["-f", "absent.yaml", "-f", "cluster.yaml", "-o", "json"]).exits(1).json();
    assert_eq!([&report["files"][0]["valid"], &report["files"][1]["valid"]], [false, true]);
    validate(&config, &["--pool", "web"]).exits(0).prints("1 pool");
    validate(&config, &["--pool", "wbe"]).exits(1).says("no pool named wbe").says("did you mean web?");
    validate(config + "    a|b: 1\n", &["-o", "markdown"])
        .exits(1)
        .prints("| error | `cluster.yaml:8` |")
        .prints("a\\|b");
}

#[test]
fn init_writes_a_valid_file_and_overwrites_only_when_forced() {
    let workspace = Workspace::new();
    workspace.run(&["init", "--cluster-name", "a\nb: c"]).exits(1).says("clusterName");
    workspace.run(&["init", "--cluster-name", "null", "--region", "eu-west-1"]).exits(0);
    assert_eq!(workspace.run(&["validate"]).exits(0).stderr, "");
    workspace.run(&["init"]).exits(1).says("--force");
    assert!(workspace.read("cluster.yaml").contains("eu-west-1"));
    workspace.run(&["init", "--force"]).exits(0);
    assert!(workspace.read("cluster.yaml").contains("us-west-2"));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        Workspace::new().run(&["completions", shell]).exits(0).prints("cluster-name");
    }
}
