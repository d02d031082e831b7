use crate::config::load;
use crate::config::rules::tests::{each_has_one_problem, in_pool};
use crate::diagnostic::Diagnostic;

fn in_check(keys: &str) -> Vec<Diagnostic> {
    in_pool(&format!("rollout: {{checks: [{{name: a, when: [BeforeDrain], {keys}}}]}}"))
}

#[test]
fn a_check_that_could_never_pass_is_refused() {
    let table = r#"
        timeout: 1m => exactly one of command
        command: [a], cloudWatchAlarm: b => a check of its own
        command: [a], timeout: 0s => timeout is zero
        command: [a], interval: 0 => interval is zero
        command: [a], timeout: 10 => not valid for
        command: [a], secretsFromEnv: [$A] => with no `$`
        cloudWatchAlarm: a, secretsFromEnv: [A] => is for a command
        command: [] => names no program
        command: [""] => names no program
        command: kubectl get 'my pod' => list the program and each argument
        command: "a | b" => [sh, -c,
        command: [kubectl get pods] => list the program and each argument
        command: [./check --all] => one string
        command: [a, "b\0"] => NUL
        command: [a, "|", b] => no shell
        command: [kubectl, get, node/$POOLWRIGHT_NODE] => as it is written
        command: [a, "--zone={{ zone }}"] => as it is written
        http: {url: "http://a", headers: {X-Node: "{{node}}"}} => not filled in
        cloudWatchAlarm: "arn:aws:cloudwatch:us-west-2:123456789012:alarm:a" => an ARN
        http: {} => exactly one of url
        http: {url: "http://a", urlFromEnv: A} => exactly one of url
        http: {url: "a:9090"} => neither http://
        http: {url: "http://a:port"} => invalid port
        http: {url: "http://a/b c"} => a space
        http: {url: "http://${HOST}/"} => urlFromEnv
        http: {url: "http://{{node}}/"} => part of the host
        http: {url: "http://a", method: get} => did you mean `GET`
        http: {url: "http://a", header: {a: b}} => did you mean `headers`
        http: {url: "http://a", headers: {"a b": c}} => not a header's name
        http: {url: "http://a", headers: {a: "b\nc: d"}} => line break
        http: {url: "http://a", headers: {X-A: b}, headersFromEnv: {x-a: B}} => given twice
        http: {url: "http://a", bearerTokenFromEnv: A, headersFromEnv: {Authorization: B}} => bearerTokenFromEnv too
        prometheus: {url: "http://a", below: 1} => has no `query`
        prometheus: {url: "http://a", query: " ", below: 1} => query is empty
        prometheus: {url: "http://a", query: up} => no limit
        prometheus: {url: "http://a", query: up, below: 1%} => a number
        prometheus: {url: "http://a", query: up, below: .nan} => a number
        prometheus: {url: "http://a", query: up, below: 1, above: 1} => both above 1 and below 1
        prometheus: {url: "http://a", query: "up{a={{node}}}", above: 0} => inside quotes
        prometheus: {url: "http://a", query: "up{a='{{host}}'}", above: 0} => not a placeholder
        prometheus: {url: "http://a", query: 'up{a="$node"}', above: 0} => not filled in
    "#;
    each_has_one_problem(table, in_check);
    let table = "
        {name: a, when: [], command: [a]} => never be asked
        {name: a, command: [a]} => has no `when`
        {name: a, when: [soak], command: [a]} => did you mean `Soak`
        {name: a b, when: [NodeReady], command: [a]} => not valid for
        {name: a, when: [NodeReady], command: [a]}, {name: a, when: [AfterDrain], command: [b]} => two checks
    ";
    each_has_one_problem(table, |checks| in_pool(&format!("rollout: {{checks: [{checks}]}}")));
}

#[test]
fn what_only_looks_wrong_is_accepted() {
    for keys in [
        r#"command: [sh, -ec, 'curl -H "Authorization: Bearer $T" "https://u:$P@a/$POOLWRIGHT_NODE?token=$T" | grep ok']"#,
        "command: [./my checks/run, --token-file=/a, --secret, name, 3, true, '{{.status}}']",
        r#"http: {url: "https://a/{{node}}?mail=a@b", method: GET, headersFromEnv: {X-Api-Key: smoke_key_2}}"#,
        "prometheus: {urlFromEnv: URL, headers: {X-Scope-OrgID: a}, query: up, above: -1, below: 1e-3}",
    ] {
        assert_eq!(in_check(keys), [], "{keys}");
    }
}

#[test]
fn a_secret_in_the_file_is_refused_and_not_repeated() {
    for keys in [
        r#"http: {url: "https://me:hunter2@a/"}"#,
        r#"http: {url: "https://hunter2@a/"}"#,
        r#"http: {url: "https://a/?access_token=hunter2"}, timeout: 0"#,
        r#"http: {url: "https://a/", headers: {Authorization: Bearer hunter2}}"#,
        r#"http: {url: "https://a/", headersFromEnv: {Authorization: Bearer hunter2}}"#,
        r#"http: {url: "https://a/", bearerTokenFromEnv: ghp_hunter2hunter2hunter2}"#,
        r#"prometheus: {urlFromEnv: "https://a/hunter2", query: up, above: 0}"#,
        "command: [a, --password=hunter2]",
        r#"command: [psql, "postgres://me:hunter2@db"]"#,
    ] {
        let found = in_check(keys);
        assert!(found.len() == 1 && found[0].message.contains("like a secret"), "{keys}: {found:#?}");
        assert!(!format!("{found:?}").contains("hunter2"), "{found:#?}");
    }
}

#[test]
fn a_pools_own_list_replaces_that_of_the_defaults_and_what_it_drops_is_named() {
    let text = "
clusterName: prod
region: us-west-2
subnets: [{name: a, id: subnet-1}]
worker:
  defaults: {rollout: {checks: [&shared {name: shared, when: [BeforeDrain], command: [a]}]}}
  nodePools:
    - {name: inherits, rollout: {maxSurge: 1}}
    - {name: own, rollout: {checks: [{name: own, when: [NodeReady], command: [b]}]}}
    - {name: both, rollout: {checks: [*shared, {name: own, when: [NodeReady], command: [b]}]}}
    - {name: none, rollout: {checks: []}}
";
    let loaded = load("cluster.yaml", text.as_bytes());
    let said = Vec::from_iter(loaded.diagnostics.iter().map(|it| &*it.message));
    assert_eq!(said, ["pool own: these checks replace those of worker.defaults, which drops `shared`"]);
    assert!(!loaded.has_errors());
    let pools = loaded.config.unwrap().file.worker.node_pools;
    let names = pools.iter().map(|pool| Vec::from_iter(pool.rollout.checks.iter().map(|it| &*it.name)).join(" "));
    assert_eq!(Vec::from_iter(names), ["shared", "own", "shared own", ""]);
    assert_eq!(load("cluster.yaml", text.replace("[a]", "[]").as_bytes()).diagnostics.len(), 2);
}

#[test]
fn a_file_with_nothing_on_aws_has_no_alarms() {
    let text = "
clusterName: prod
discover: [{match: 'mig:namePrefix=web', project: acme-prod, rollout: {checks: [{name: a, when: [NodeReady], cloudWatchAlarm: b}]}}]
";
    let found = load("cluster.yaml", text.as_bytes()).diagnostics;
    assert!(found.iter().any(|it| it.message.contains("no account to read an alarm in")), "{found:#?}");
}
