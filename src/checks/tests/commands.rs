use std::sync::Arc;

use super::*;
use crate::ports::{AwsKeys, Tokens};

fn script(line: &str) -> Value {
    json!({"command": ["sh", "-c", line]})
}

#[tokio::test]
async fn only_exit_code_0_passes_and_the_last_words_say_why_not() {
    for (line, answer) in [
        ("echo fine", "Passed"),
        ("cat", "Passed"),
        ("exit 1", "Failed: exit code 1"),
        ("echo a; echo b >&2; echo; echo c; echo d >&2; exit 2", "Failed: exit code 2: b / c / d"),
        ("no-such-program", "Unknown: exit code 127"),
        ("kill -9 $$", "Unknown: ended by signal 9"),
        ("seq 300000; exit 1", "Failed: exit code 1: 299998 / 299999 / 300000"),
        (r"printf '\033[31mred\033]0;x\007\r\377'; exit 1", "Failed: exit code 1: red"),
        ("echo '::error::a ##[group]b'; exit 1", "Failed: exit code 1: : :error::a ## [group]b"),
    ] {
        assert_starts(&Bench::new().ask(script(line)).await, answer);
    }
}

#[tokio::test]
async fn arguments_are_passed_as_written_and_the_node_as_variables() {
    let withheld = ["INPUT_GITHUB_TOKEN", "GITHUB_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "POOLWRIGHT_GIT_TOKEN"];
    let bench = withheld.iter().fold(Bench::new().with("POOLWRIGHT_NODE", "stale"), |it, name| it.with(name, "ours"));
    bench.write("note", "printf '%s|' \"$@\" >arguments; env >variables", 0o644);
    assert_eq!(bench.ask(json!({"command": ["sh", "note", "$HOME; a", "*", ""]})).await, "Passed");
    assert_eq!(bench.read("arguments"), "$HOME; a|*||");
    let variables = bench.read("variables");
    let ours = std::collections::BTreeSet::from_iter(variables.lines().filter_map(|it| it.strip_prefix("POOLWRIGHT_")));
    let expected = format!(
        "CHECK=smoke CLUSTER=prod GROUP=prod-web INSTANCE=i-1 NODE={NODE} POOL=web REGION=us-west-2 WHEN=BeforeDrain \
         ZONE=us-west-2a"
    );
    assert_eq!(Vec::from_iter(ours).join(" "), expected);
    assert!(variables.contains(SECRET) && !variables.contains("=ours"), "{variables}");
}

#[tokio::test]
async fn no_variable_is_repeated_from_the_output() {
    let bench = Bench::new().with("PIN", "42").with("DB", "postgres://me:pw%21@db/x").with("DEBUG", "true");
    let bench = bench.with("PEM", "line-one-of-key\nline-two-of-key").with("INPUT_GITHUB_TOKEN", "ghs_1234");
    for (line, shown) in [
        ("echo $SMOKE $PIN $DEBUG $PATH", "$SMOKE $PIN true /usr/bin:/bin"),
        ("echo $DB 'pw!' ghs_1234", "$DB $DB $INPUT_GITHUB_TOKEN"),
        ("echo \"$PEM\" | tail -n 1", "$PEM"),
        (r"printf 'hunter2\033[0m-hunter2'", "$SMOKE"),
        ("printf %s $SMOKE; printf '%16377s' end", "end"),
    ] {
        assert_eq!(bench.ask(script(&format!("{line}; exit 1"))).await, format!("Failed: exit code 1: {shown}"));
    }
}

/// Whether the process whose id is in the file `child` ends. Nobody may be there to reap it.
async fn child_ends(bench: &Bench) -> bool {
    assert_ne!(bench.read("child"), "");
    for _ in 0..200 {
        let state = std::process::Command::new("/bin/sh")
            .args(["-c", r#"kill -0 "$0" && ! grep -q ') Z' "/proc/$0/stat""#, bench.read("child").trim()])
            .output();
        if !state.unwrap().status.success() {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    false
}

#[tokio::test]
async fn nothing_outlives_an_attempt() {
    let bench = Bench::new();
    assert_eq!(bench.ask(script("sleep 60 & echo $! >child")).await, "Passed");
    assert!(child_ends(&bench).await);

    let stubborn = "trap '' TERM; echo waiting; sleep 60 & echo $! >child; wait";
    let bench = Bench::new();
    let said = bench.ask(json!({"command": ["sh", "-c", stubborn], "timeout": "1s"})).await;
    assert_eq!(said, "Unknown: still running after 1 s: waiting");
    assert!(child_ends(&bench).await);

    let bench = Bench::new();
    let started = async {
        while bench.read("child").is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        said = bench.ask(script(stubborn)) => panic!("{said}"),
        () = started => assert!(child_ends(&bench).await),
    }
}

#[tokio::test]
async fn a_program_that_cannot_start_is_found_without_running_it() {
    let bench = Bench::new();
    for (text, mode, fault) in [
        ("#!/bin/sh\necho >ran", 0o644, "is not executable"),
        ("echo >ran", 0o755, "does not start with `#!`"),
        ("#!/bin/sh\r\necho >ran", 0o755, "Windows line endings"),
        ("#!/no/python\n", 0o755, "needs /no/python"),
        ("#!/usr/bin/env no-python\n", 0o755, "needs no-python"),
    ] {
        bench.write("check", text, mode);
        let said = bench.obstacle(json!({"command": ["./check"]})).await;
        assert!(said.contains(fault), "{said}");
        assert_starts(&bench.ask(json!({"command": ["./check"]})).await, "Unknown");
    }
    bench.write("check", "#!/usr/bin/env sh\necho >ran", 0o755);
    assert!(bench.obstacle(json!({"command": ["check"]})).await.contains("check is not on PATH"));
    assert!(bench.obstacle(json!({"command": ["bin/check"]})).await.contains("bin/check is not a file in /"));
    assert_eq!(bench.obstacle(json!({"command": ["./check"]})).await, "");
    assert_eq!(bench.obstacle(json!({"command": ["sh", "check"]})).await, "");
    assert_eq!(bench.read("ran"), "");
}

#[tokio::test]
async fn a_command_is_not_started_without_the_secrets_that_it_names() {
    let bench = Bench::new().with("EMPTY", "").with("GITHUB_TOKEN", "withheld");
    let needs = |name: &str| json!({"command": ["true"], "secretsFromEnv": ["SMOKE", name]});
    for (name, fault) in [("UNSET", "UNSET is unset"), ("EMPTY", "or empty"), ("GITHUB_TOKEN", "no command gets")] {
        assert!(bench.obstacle(needs(name)).await.contains(fault), "{name}");
        assert_starts(&bench.ask(needs(name)).await, "Unknown");
    }
    assert_eq!(bench.ask(needs("SMOKE")).await, "Passed");
}

struct Fixed;

#[async_trait]
impl Tokens for Fixed {
    async fn token(&self) -> ports::Result<(String, Duration)> {
        Ok(("k8s-aws-v1.signed".to_owned(), Duration::from_mins(14)))
    }
}

#[tokio::test]
async fn a_command_is_pointed_at_the_runs_cluster() {
    let copy = r#"echo "$KUBECONFIG" >list; cp "${KUBECONFIG%%:*}" first; grep -o 'k8s[^"]*' first; exit 1"#;
    let first = |bench: &Bench| serde_json::from_str::<Value>(&bench.read("first")).unwrap();
    let mut bench = Bench::new().with("KUBECONFIG", "/elsewhere");
    bench.kube = Some(KubeAccess::Context { files: vec!["/a".into(), "/b".into()], name: "staging".to_owned() });
    bench.ask(script(copy)).await;
    assert!(bench.read("list").ends_with(":/a:/b\n"));
    assert_eq!(first(&bench)["current-context"], "staging");

    let (server, certificate_authority) = ("https://eks.example.com".to_owned(), "Y2E=".to_owned());
    bench.kube = Some(KubeAccess::Token { server, certificate_authority, tokens: Arc::new(Fixed) });
    assert_eq!(bench.ask(script(copy)).await, "Failed: exit code 1: [redacted]");
    assert_eq!(first(&bench)["users"][0]["user"]["token"], "k8s-aws-v1.signed");
    assert!(!std::path::Path::new(bench.read("list").trim()).exists());
}

/// Whether the run has an identity other than the environment's.
struct Lends(bool);

#[async_trait]
impl AwsIdentity for Lends {
    async fn keys(&self) -> ports::Result<Option<AwsKeys>> {
        Ok(self.0.then(|| AwsKeys { id: "run".to_owned(), secret: "hunter2-of-the-run".to_owned(), token: None }))
    }
}

#[tokio::test]
async fn a_command_is_pointed_at_the_runs_account_and_region() {
    let note = "echo $AWS_ACCESS_KEY_ID $AWS_SESSION_TOKEN $AWS_PROFILE $AWS_REGION >seen; echo $AWS_SECRET_ACCESS_KEY; exit 1";
    for (lends, seen) in
        [(None, "own old dev eu-west-1\n"), (Some(false), "own old dev us-west-2\n"), (Some(true), "run us-west-2\n")]
    {
        let bench = Bench::new().with("AWS_ACCESS_KEY_ID", "own").with("AWS_SECRET_ACCESS_KEY", "hunter2-own");
        let mut bench =
            bench.with("AWS_SESSION_TOKEN", "old").with("AWS_PROFILE", "dev").with("AWS_REGION", "eu-west-1");
        bench.aws = lends.map(|it| Box::new(Lends(it)) as _);
        assert_eq!(bench.ask(script(note)).await, "Failed: exit code 1: $AWS_SECRET_ACCESS_KEY");
        assert_eq!(bench.read("seen"), seen);
    }
}

#[tokio::test]
async fn a_kubeconfig_that_cannot_be_written_is_found_before_the_run() {
    let mut bench = Bench::new();
    bench.kube = Some(KubeAccess::Context { files: vec!["/a:b".into()], name: "staging".to_owned() });
    assert!(bench.obstacle(script("true")).await.contains("could not write a kubeconfig"));
}
