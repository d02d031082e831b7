//! Credentials that expire in the middle of an apply.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::json;

use super::tally;
use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{file, pool};
use crate::support::proxy::{self, Fault};
use crate::support::workspace::{Outcome, Running};

const SECRET: &str = "never-to-be-printed";

/// Each service's way to say it.
fn expired(service: &str) -> Fault {
    let message = "The security token included in the request is expired";
    let error = |code, message| format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    Fault::Refuse(match service {
        "ec2" => {
            (400, format!("<Response><Errors>{}</Errors></Response>", error("RequestExpired", "Request has expired.")))
        }
        "eks" | "ssm" => (403, json!({"__type": "ExpiredTokenException", "message": message}).to_string()),
        _ => (403, format!("<ErrorResponse>{}</ErrorResponse>", error("ExpiredToken", message))),
    })
}

/// Leaves `key` where the profiles `process` and `file` find it.
fn issue(folder: &Path, key: &str) {
    let printed = json!({"Version": 1, "AccessKeyId": key, "SecretAccessKey": SECRET});
    fs::write(folder.join("keys.json"), printed.to_string()).unwrap();
    let stored = format!("[file]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n");
    fs::write(folder.join("credentials"), stored).unwrap();
}

fn apply_as(cluster: &Cluster, profile: &str, endpoint: &str) -> Outcome {
    issue(&cluster.workspace.folder(), "key-0");
    cluster.workspace.write("config", "[profile process]\ncredential_process = echo run >> runs && cat keys.json\n");
    let mut command = cluster.command(&APPLY);
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("AWS_PROFILE", profile);
    command.env("AWS_CONFIG_FILE", "config").env("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    let outcome = Running::start(command.env("AWS_ENDPOINT_URL", endpoint)).finish();
    assert!(!outcome.to_string().contains(SECRET), "{outcome}");
    outcome
}

#[test]
fn keys_that_a_process_or_a_file_renews_are_taken_up_at_each_service() {
    for profile in ["process", "file"] {
        let cluster = Cluster::new(&file([pool("web", 1, 1)]));
        let (folder, mut written_to) = (cluster.workspace.folder(), BTreeSet::new());
        let endpoint = proxy::serve(&cluster.aws, move |signed| {
            if signed.is_write() && written_to.insert(signed.service.clone()) {
                issue(&folder, &format!("key-{}", written_to.len()));
            }
            (signed.access_key != format!("key-{}", written_to.len())).then(|| expired(&signed.service))
        });
        apply_as(&cluster, profile, &endpoint).exits(0);
        let signers = BTreeSet::from_iter(cluster.aws.take_writes().into_iter().map(|write| write.access_key));
        assert_eq!(Vec::from_iter(signers), ["key-1", "key-2", "key-3", "key-4"]);
        cluster.assert_converged();
    }
}

#[test]
fn keys_that_are_renewed_into_another_account_write_nothing() {
    let cluster = Cluster::new(&file([pool("web", 1, 1)]));
    let (folder, mut has_expired) = (cluster.workspace.folder(), false);
    let endpoint = proxy::serve(&cluster.aws, move |signed| {
        if signed.access_key == "staging" && signed.service == "sts" {
            let result = "<GetCallerIdentityResult><Account>210987654321</Account></GetCallerIdentityResult>";
            return Some(Fault::Refuse((
                200,
                format!("<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"),
            )));
        }
        if signed.request.action() == "CreateLaunchTemplate" && !has_expired {
            issue(&folder, "staging");
            has_expired = true;
        }
        (has_expired && signed.access_key == "key-0").then(|| expired(&signed.service))
    });
    apply_as(&cluster, "file", &endpoint).exits(1).says("for account 210987654321, and this run began in 123456789012");
    assert!(cluster.aws.take_calls().iter().all(|call| call.access_key != "staging"));
}

#[test]
fn keys_that_nothing_renews_stop_the_run_by_name_and_the_next_run_finishes() {
    const POOLS: usize = 8;
    for (profile, source_fails, cause) in [
        ("file", false, "Request has expired"),
        ("process", false, "Request has expired"),
        ("process", true, "keys.json"),
    ] {
        let cluster = Cluster::new(&file((0..POOLS).map(|number| pool(&format!("web-{number}"), 1, 1))));
        let (keys, mut has_expired) = (cluster.workspace.folder().join("keys.json"), false);
        let endpoint = proxy::serve(&cluster.aws, move |signed| {
            if has_expired {
                return Some(expired(&signed.service));
            }
            // At the worst moment: a write has been made, and nobody knows.
            has_expired = signed.request.action() == "CreateLaunchTemplate";
            if has_expired && source_fails {
                fs::remove_file(&keys).unwrap();
            }
            has_expired.then_some(Fault::DropReply)
        });
        apply_as(&cluster, profile, &endpoint).exits(1).says(cause).says("sign in again");
        if profile == "process" {
            // It may ask for a second factor each time.
            let runs = cluster.workspace.read("runs").lines().count();
            assert!((2..=3).contains(&runs), "the process ran {runs} times");
        }

        cluster.apply(&[]).exits(0);
        cluster.assert_converged();
        assert_eq!(tally(&cluster), json!({"versions": POOLS, "launched": POOLS, "terminated": 0, "associations": 0}));
    }
}
