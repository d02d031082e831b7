//! What a reviewer reads in the comment besides the changes: image names, capacity, checks, and which warnings are new.

use std::fs;

use serde_json::{Value, json};

use super::mock::Entry;
use super::{Repo, assert_has, assert_lacks, pull, web};
use crate::support::configs::{file, patched, pool};

const NO_CREDENTIALS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")];
const ABSENT: &str = "1111111111111111111111111111111111111111";

#[test]
fn images_go_by_name_and_by_id_once_they_are_gone() {
    let mut repo = Repo::applied(&web(json!({})));
    repo.cluster.run(&["pin"]).exits(0);
    repo.base = repo.cluster.workspace.commit();
    crate::images::release(&repo.cluster);
    let pins = repo.cluster.run(&["pin", "-o", "json"]).exits(0).json();
    let word = |side: &str, key: &str| pins["pools"][0][side][key].as_str().unwrap().to_owned();
    let (old, new) = (word("before", "name"), word("after", "name"));
    let event = pull(repo.base, repo.cluster.workspace.commit(), "acme/infra");
    repo.run("pull_request", &event, &[], 0);
    let in_full = format!("{old} ({}) → {new} ({})", word("before", "id"), word("after", "id"));
    assert_has(&repo.github.only_comment(), &[&format!("image `{old}` → `{new}`"), &in_full]);
    repo.cluster.run(&["plan"]).exits(0).prints(&in_full);

    repo.cluster.aws.call("ec2", "DeregisterImage", json!({"ImageId": word("before", "id")}));
    repo.run("pull_request", &event, &[], 0);
    assert_has(&repo.github.only_comment(), &[&format!("image `{}` → `{new}`", word("before", "id"))]);
}

#[test]
fn capacity_is_a_range_that_is_the_same_with_and_without_credentials() {
    let mixed = |mixed: Value| json!({"instanceType": null, "autoScalingGroup": {"mixedInstances": mixed}});
    let repo =
        Repo::applied(&file([pool("web", 2, 5), patched(pool("old", 0, 2), json!({"instanceType": "t3.nano"}))]));
    let required = json!({"vCpuCount": {"min": 4, "max": 8}, "memoryMiB": {"min": 16384}});
    let pools = [
        patched(pool("web", 2, 6), mixed(json!({"instanceTypes": ["c6i.xlarge", "r6i.2xlarge"]}))),
        patched(pool("zonal", 1, 2), json!({"perZone": true, "cpuOptions": {"coreCount": 1, "threadsPerCore": 1}})),
        patched(pool("any", 1, 3), mixed(json!({"instanceRequirements": required}))),
    ];
    let head = repo.commit(&file(pools));
    for (from, env) in [("acme/infra", &[][..]), ("stranger/infra", &NO_CREDENTIALS)] {
        repo.run("pull_request", &pull(repo.base, head, from), env, 0);
        let rows = [
            "| web | 2–5 → 2–6 | 4–10 → 8–48 | 16–40 → 16–384 |",
            "| old | 0–2 → none | 0–4 → none | 0–1 → none |",
            "| zonal | none → 2–4 | none → 2–4 | none → 16–32 |",
            "| any | none → 1–3 | none → 4–24 | none → 16 or more |",
        ];
        assert_has(&repo.github.only_comment(), &rows);
    }
    repo.cluster.workspace.write("cluster.yaml", web(json!({"instanceType": "m99z.large"})).to_string());
    let offline = repo.cluster.workspace.run(&["plan", "--base", &repo.base.to_string()]).exits(0);
    offline.prints("4–10 → unknown").prints("16–40 → unknown");
}

#[test]
fn only_the_warnings_that_a_pull_request_causes_stay_in_view() {
    let group = json!({"maxInstanceLifetime": 86400, "suspendedProcesses": ["Terminate"]});
    let aging = |name| patched(pool(name, 1, 2), json!({"autoScalingGroup": group}));
    let repo = Repo::applied(&file([aging("web")]));
    let risky = json!({"capacityRebalance": true, "autoScalingGroup": {"suspendedProcesses": ["Terminate"]}});
    let head = repo.commit(&file([patched(pool("api", 0, 1), risky), aging("web")]));
    for (from, env) in [("acme/infra", &[][..]), ("stranger/infra", &NO_CREDENTIALS)] {
        let step = repo.run("pull_request", &pull(repo.base, head, from), env, 0);
        let comment = repo.github.only_comment();
        let (open, folded) = comment.split_once("<summary>1 warning from before this pull request").unwrap();
        assert_has(open, &["> - Note: pool api: capacityRebalance lets AWS"]);
        assert_lacks(open, "maxInstanceLifetime lets");
        assert_has(folded, &["maxInstanceLifetime lets"]);
        let annotations: String = step.log.stdout.lines().filter(|line| line.starts_with("::warning")).collect();
        assert_has(&annotations, &["pool api: with Terminate suspended"]);
        assert_lacks(&annotations, "pool web");
        step.log.prints("pool web: with Terminate suspended");
    }
    repo.run("pull_request", &repo.propose(&file([aging("api"), aging("web")])), &[], 0);
    assert_has(&repo.github.only_comment(), &["> - Note: pool api: autoScalingGroup.maxInstanceLifetime"]);
}

fn checked(patch: Value) -> Value {
    let checks = json!([
        {"name": "in-sync", "when": ["BeforeDrain"], "command": ["sh", "scripts/in-sync"]},
        {"name": "checkout", "when": ["Soak"], "cloudWatchAlarm": "@team <b>5xx"},
    ]);
    web(patched(json!({"rollout": {"checks": checks}}), patch))
}

fn write_script(repo: &Repo, text: &str) {
    fs::create_dir_all(repo.cluster.workspace.folder().join("scripts")).unwrap();
    repo.cluster.workspace.write("scripts/in-sync", text);
}

#[test]
fn checks_are_listed_and_a_change_to_one_or_to_its_script_is_news() {
    let mut repo = Repo::applied(&web(json!({})));
    write_script(&repo, "touch ran");
    let head = repo.commit(&checked(json!({})));
    repo.run("pull_request", &pull(repo.base, head, "acme/infra"), &[], 0);
    let added = "**Adds** check `in-sync` at BeforeDrain: `command sh scripts/in-sync`, in web; this code will run";
    assert_has(&repo.github.only_comment(), &["No changes in the cloud. The file adds 2 checks.", added]);

    repo.base = head;
    repo.run("pull_request", &repo.propose(&checked(json!({"instanceType": "m7i.large"}))), &[], 0);
    let comment = repo.github.only_comment();
    assert_has(&comment, &["#### Checks that will run", "- `checkout` at Soak: `CloudWatch alarm @team <b>5xx is OK`"]);
    assert_lacks(&comment, "IMPORTANT");
    repo.cluster.configure(&checked(json!({"autoScalingGroup": {"minSize": 1, "maxSize": 1}})));
    let shrink =
        repo.cluster.run(&["plan"]).exits(0).prints("check in-sync at BeforeDrain: command sh scripts/in-sync");
    assert_lacks(&shrink.stdout, "checkout");

    repo.github.hub().comments.clear();
    write_script(&repo, "touch ran; true");
    repo.run("pull_request", &repo.propose(&checked(json!({}))), &[], 0);
    let edited = "its script scripts/in-sync changes";
    assert_has(&repo.github.only_comment(), &["**Changes** check `in-sync`", edited]);
    let base = ["plan", "--base", &head.to_string()];
    repo.cluster.workspace.run(&base).exits(0).prints(edited).prints("with the apply role");
    repo.cluster.configure(&web(json!({})));
    let removed = repo.cluster.workspace.run(&[&base[..], &["-o", "json"]].concat()).exits(0).json();
    assert_eq!(removed["checkChanges"][1]["action"], "delete");
    assert!(!repo.cluster.workspace.folder().join("ran").exists());
}

#[test]
fn a_strangers_script_is_compared_though_it_is_not_checked_out() {
    let config =
        web(json!({"rollout": {"checks": [{"name": "ok", "when": ["AfterDrain"], "command": ["./ok", "a"]}]}}));
    let mut repo = Repo::applied(&config);
    repo.cluster.workspace.write("ok", "true");
    repo.base = repo.cluster.workspace.commit();
    repo.github.hub().files.insert(ABSENT.to_owned(), format!("{config:#}"));
    repo.github.hub().merge_base = Some(repo.base.to_string());
    for (script, comments) in [("true", 0), ("false", 1)] {
        repo.github
            .hub()
            .others
            .insert(ABSENT.to_owned(), [("ok", Entry::File(script.to_owned())), ("a", Entry::Folder)].into());
        repo.run("pull_request_target", &pull(repo.base, ABSENT, "stranger/infra"), &[], 0);
        assert_eq!(repo.github.comments().len(), comments);
    }
    assert_has(&repo.github.only_comment(), &["its script ./ok changes"]);
}

#[test]
fn a_script_that_a_base_names_is_looked_for_beside_that_base() {
    let mut repo = Repo::applied(&web(json!({})));
    let workspace = &repo.cluster.workspace;
    fs::create_dir(workspace.folder().join("shared")).unwrap();
    let check = json!({"name": "ok", "when": ["AfterDrain"], "command": ["./ok"]});
    workspace.write("shared/base.yaml", json!({"worker": {"defaults": {"rollout": {"checks": [check]}}}}).to_string());
    workspace.write("shared/ok", "true");
    let config = patched(web(json!({})), json!({"extends": "shared/base.yaml"}));
    repo.base = repo.commit(&config);
    for (script, is_named) in [("ok", false), ("shared/ok", true)] {
        repo.cluster.workspace.write(script, "false");
        repo.run("pull_request", &repo.propose(&config), &[], 0);
        let offline = repo.cluster.workspace.run(&["plan", "--base", &repo.base.to_string()]).exits(0);
        for said in [repo.github.comments().concat(), offline.stdout] {
            assert_eq!(said.contains("its script ./ok changes"), is_named, "{script}: {said}");
        }
    }
}

#[test]
fn a_warning_about_cluster_autoscaler_is_folded_unless_the_pull_request_widens_it() {
    let scaled =
        |name, max| patched(pool(name, 0, max), json!({"autoscaling": {"clusterAutoscaler": {"enabled": true}}}));
    let addon = json!({"addons": {"clusterAutoscaler": {"enabled": true, "deploy": false}}});
    let repo = Repo::applied(&patched(file([scaled("web", 3)]), addon.clone()));
    for (pools, is_folded) in [(vec![scaled("web", 4)], true), (vec![scaled("web", 3), scaled("api", 3)], false)] {
        repo.run("pull_request", &repo.propose(&patched(file(pools), addon.clone())), &[], 0);
        let comment = repo.github.only_comment();
        let (open, folded) = comment.split_once("from before this pull request</summary>").unwrap_or((&comment, ""));
        let warns = [open, folded].map(|part| part.contains("cannot tell whether cluster-autoscaler finds"));
        assert_eq!(warns, [!is_folded, is_folded], "{comment}");
    }
}
