//! The plan on a pull request.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use git2::{ObjectType, Repository};
use serde_json::{Value, json};

use super::mock::{BOT, add};
use super::{Repo, SECRET, assert_has, assert_lacks, max_size, pull, web};
use crate::support::configs::{GROUP, file, patched, pool};

const NO_CREDENTIALS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")];
const ABSENT: &str = "1111111111111111111111111111111111111111";
const ALSO_ABSENT: &str = "2222222222222222222222222222222222222222";

#[test]
fn the_comment_leads_with_nodes_and_deletions_and_sets_earlier_drift_apart() {
    let repo = Repo::applied(&file([pool("web", 3, 5), pool("old", 1, 2), pool("batch", 0, 4)]));
    repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 9}));
    let changed = patched(pool("web", 2, 5), json!({"instanceType": "m7i.large"}));
    let event = repo.propose(&file([changed, pool("batch", 0, 8), pool("api", 0, 6)]));
    let step = repo.run("pull_request", &event, &[], 0);

    let comment = repo.github.only_comment();
    let (own, earlier) = comment.split_once("Drift from before").unwrap();
    assert_has(
        own,
        &["creates 1 pool and replaces no nodes. Once it is allowed to, it also replaces 3 nodes, deletes 1 pool and"],
    );
    assert_has(own, &["instanceType `m6i.large` → `m7i.large`", "minSize `3` → `2`", "**deleted**", "<details>"]);
    assert_lacks(own, "9 → 5");
    assert_has(earlier, &["maxSize `9` → `5`", "edited by hand"]);
    assert_lacks(earlier, "m7i");
    assert_has(&step.summary, &["Drift from before"]);
    assert_eq!(["changes", "nodes-replaced", "outcome"].map(|name| &*step.outputs[name]), ["true", "3", "planned"]);
    let saved: Value = serde_json::from_str(&fs::read_to_string(&step.outputs["plan-file"]).unwrap()).unwrap();
    assert_eq!(saved["summary"]["delete"].to_string(), step.outputs["delete"]);
    repo.cluster.assert_no_writes();
}

#[test]
fn one_comment_is_found_among_many_kept_current_and_never_anothers() {
    let repo = Repo::applied(&max_size(5));
    let step = repo.run("pull_request", &repo.propose(&max_size(5)), &[], 0);
    assert_eq!((repo.github.comments().len(), &*step.outputs["changes"]), (0, "false"));

    repo.run("pull_request", &repo.propose(&max_size(6)), &[], 0);
    let copy = repo.github.only_comment();
    repo.github.hub().comments.clear();
    for index in 0..100 {
        let author = [(70, BOT), (90, "other-app[bot]")].into_iter().find(|it| it.0 == index);
        add(&mut repo.github.hub().comments, author.map_or("somebody", |it| it.1), json!({ "body": copy }));
    }
    let ours_says = |text: &str| {
        let mut comments = repo.github.comments();
        assert_has(&comments.remove(70), &[text]);
        assert_eq!(comments, vec![copy.clone(); 99]);
    };
    repo.run("pull_request", &repo.propose(&max_size(7)), &[], 0);
    ours_says("`5` → `7`");

    let step = repo.run("pull_request", &repo.propose(&web(json!({"instanceTipe": "x"}))), &[], 1);
    let line = repo.cluster.workspace.read("cluster.yaml").lines().position(|it| it.contains("Tipe")).unwrap() + 1;
    step.log.prints(&format!("::error file=cluster.yaml,line={line},"));
    ours_says("could not be planned");

    repo.run("pull_request", &repo.propose(&max_size(5)), &[], 0);
    ours_says("No changes.");
}

#[test]
fn a_personal_token_keeps_its_own_comment_and_one_that_cannot_be_edited_is_succeeded() {
    let repo = Repo::applied(&max_size(5));
    repo.run("pull_request", &repo.propose(&max_size(6)), &[], 0);
    repo.github.hub().user = Some("deploy-account");
    for size in [7, 8] {
        repo.run("pull_request", &repo.propose(&max_size(size)), &[], 0);
    }
    repo.github.hub().edits_forbidden = true;
    repo.run("pull_request", &repo.propose(&max_size(9)), &[], 0);
    let comments = repo.github.comments();
    assert_eq!(comments.len(), 3);
    for (comment, size) in comments.iter().zip([6, 8, 9]) {
        assert_has(comment, &[&format!("`5` → `{size}`")]);
    }
}

#[test]
fn both_rate_limits_are_waited_out_but_not_for_an_hour() {
    let repo = Repo::applied(&max_size(5));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let primary = |reset: u64| {
        let headers = vec![("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset.to_string())];
        (403, headers, json!({"message": "API rate limit exceeded"}))
    };
    let event = repo.propose(&max_size(6));
    repo.github.hub().interruptions.push_back(primary(now + 3600));
    repo.run("pull_request", &event, &[], 0).log.prints("the rate limit lasts another");
    assert!(repo.github.comments().is_empty());

    let secondary = (429, vec![("retry-after", "1".to_owned())], json!({}));
    repo.github.hub().interruptions.extend([(502, Vec::new(), json!({})), primary(now), secondary]);
    repo.run("pull_request", &event, &[], 0);
    assert_has(&repo.github.only_comment(), &["`5` → `6`"]);
}

#[test]
fn a_long_plan_is_shortened_and_the_summary_keeps_it_whole() {
    let repo = Repo::applied(&max_size(5));
    let commands: Vec<_> = (0..200).map(|line| format!("echo line {line} of a long script, with padding")).collect();
    let pools = (0..9).map(|it| patched(pool(&format!("p{it}"), 0, 1), json!({ "preBootstrapCommands": commands })));
    let event = repo.propose(&file(pools.chain([pool("web", 2, 5)])));
    let step = repo.run("pull_request", &event, &[("INPUT_SHOW_USER_DATA", "true")], 0);
    let totals = format!("{} to create", step.outputs["create"]);
    assert_has(&repo.github.only_comment(), &[&totals, "Shortened", "/acme/infra/actions/runs/42", "`p8`"]);
    assert!(step.summary.len() > 65_536);
    assert_eq!(step.summary.matches("echo line 199").count(), 9);
}

#[test]
fn user_data_is_hidden_and_other_text_stays_text() {
    let repo = Repo::applied(&max_size(5));
    let tag = "``` @acme/everyone ##[error]x </details>";
    let config = web(json!({"preBootstrapCommands": [format!("login {SECRET}")], "instanceTags": {"note": tag}}));
    let step = repo.run("pull_request", &repo.propose(&config), &[], 0);
    let comment = repo.github.only_comment();
    for text in [&comment, &step.summary, &step.log.to_string()] {
        assert_has(text, &["userData", "hidden", "@acme/everyone"]);
        assert_lacks(text, SECRET);
        assert_lacks(text, "##[");
    }
    assert_has(&comment, &["````diff"]);
}

#[test]
fn without_credentials_a_fork_gets_an_offline_plan_and_a_branch_is_told() {
    let repo = Repo::applied(&max_size(5));
    repo.github.hub().read_only = true;
    let head = repo.commit(&web(json!({"instanceType": "m7i.large"})));
    let step = repo.run("pull_request", &pull(repo.base, head, "stranger/infra"), &NO_CREDENTIALS, 0);
    assert_has(&step.summary, &["offline plan", "replaces 2 nodes", "m7i.large"]);
    assert_lacks(&step.log.stdout, "::warning");

    let step = repo.run("pull_request", &pull(repo.base, head, "acme/infra"), &NO_CREDENTIALS, 1);
    assert_has(&step.summary, &["found no credentials", "role-arn"]);
    assert_eq!(step.outputs["outcome"], "failed");
}

#[test]
fn pull_request_target_never_applies_and_keeps_a_forks_file_from_the_cloud() {
    let repo = Repo::applied(&max_size(5));
    repo.github.hub().files.insert(ABSENT.to_owned(), format!("{:#}", max_size(6)));
    repo.github.hub().merge_base = Some(repo.base.to_string());
    let event = pull(repo.base, ABSENT, "stranger/infra");
    let asked = [("INPUT_COMMAND", "apply"), ("INPUT_BRANCH", "main"), ("INPUT_SKIP_ROLLOUT", "true")];
    repo.run("pull_request_target", &event, &asked, 1).log.prints("apply never runs on a pull_request_target");
    repo.run("pull_request_target", &event, &[], 0);
    assert_has(&repo.github.only_comment(), &["offline plan", "`5` → `6`"]);
    assert!(repo.cluster.aws.take_calls().is_empty());
}

#[test]
fn a_shallow_merge_commit_gets_its_base_from_the_api() {
    let repo = Repo::applied(&max_size(5));
    repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MinSize": 1}));
    let head = repo.commit(&max_size(6));
    let git = Repository::open(repo.cluster.workspace.folder()).unwrap();
    let (tree, who) = (git.find_commit(head).unwrap().tree_id(), "test <test@example.com> 1700000900 +0000");
    let text = format!("tree {tree}\nparent {ABSENT}\nparent {ALSO_ABSENT}\nauthor {who}\ncommitter {who}\n\nMerge\n");
    let merge = git.odb().unwrap().write(ObjectType::Commit, text.as_bytes()).unwrap();
    fs::write(git.path().join("HEAD"), format!("{merge}\n")).unwrap();
    fs::write(git.path().join("shallow"), format!("{merge}\n")).unwrap();
    let event = pull("3".repeat(40), ALSO_ABSENT, "acme/infra");

    repo.run("pull_request", &event, &[], 0);
    assert_has(&repo.github.only_comment(), &["earlier drift is mixed in", "fetch-depth: 0", "`5` → `6`"]);

    repo.github.hub().files.insert(ABSENT.to_owned(), format!("{:#}", max_size(5)));
    repo.run("pull_request", &event, &[], 0);
    assert_has(repo.github.only_comment().split_once("Drift from before").unwrap().1, &["minSize `1` → `2`"]);
}

#[test]
fn a_stale_branch_is_merged_in_memory_and_reverts_nothing() {
    let repo = Repo::applied(&max_size(5));
    let newer =
        repo.commit(&patched(max_size(5), json!({"worker": {"nodePools": [pool("web", 2, 5), pool("api", 0, 1)]}})));
    repo.cluster.apply(&[]).exits(0);
    repo.cluster.workspace.check_out(repo.base);
    let head = repo.commit(&max_size(6));
    repo.run("pull_request", &pull(newer, head, "acme/infra"), &[], 0);
    assert_has(&repo.github.only_comment(), &["`5` → `6`", "0 to create, 1 to update, 0 to delete"]);

    repo.github.hub().files.insert(ABSENT.to_owned(), format!("{:#}", max_size(7)));
    let event = pull(ABSENT, head, "acme/infra");
    repo.run("pull_request", &event, &[], 1).log.prints("remove `ref` from actions/checkout");
    repo.github.hub().merge_base = Some(repo.base.to_string());
    repo.run("pull_request", &event, &[], 1).log.prints("conflicts with the base branch");
}

#[test]
fn each_file_of_a_glob_gets_a_comment_and_bad_inputs_are_named() {
    let repo = Repo::applied(&max_size(5));
    let second = patched(file([pool("api", 0, 1)]), json!({"owner": "data"}));
    repo.cluster.workspace.write("data.yaml", second.to_string());
    let event = repo.propose(&max_size(6));
    for _ in 0..2 {
        repo.run("pull_request", &event, &[("INPUT_FILE", "./cluster.yaml,\n*.yaml")], 0);
        assert_eq!(repo.github.comments().len(), 2);
    }
    for (name, value, said) in [
        ("INPUT_FILE", "clusters/*.yaml", "no file matches"),
        ("INPUT_ALLOW_DELETE", "yes", "`allow-delete` cannot be `yes`"),
        ("INPUT_POOL", "wbe", "no pool named wbe"),
    ] {
        repo.run("pull_request", &event, &[(name, value)], 1).log.prints(said);
    }
}

#[test]
fn a_change_to_the_lock_file_alone_says_what_it_replaces() {
    let mut repo = Repo::applied(&max_size(5));
    repo.cluster.run(&["pin"]).exits(0);
    repo.base = repo.cluster.workspace.commit();
    crate::images::release(&repo.cluster);
    repo.cluster.run(&["pin"]).exits(0);
    let head = repo.cluster.workspace.commit();
    for (from, env) in [("acme/infra", &[][..]), ("stranger/infra", &NO_CREDENTIALS)] {
        repo.run("pull_request", &pull(repo.base, head, from), env, 0);
        let comment = repo.github.only_comment();
        assert_has(&comment, &["**Merging replaces 2 nodes.**", "the lock file names it"]);
        assert_lacks(&comment, "Drift from before");
    }
}
