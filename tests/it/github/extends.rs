//! A file whose base changes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::mock::Entry;
use super::{Repo, assert_has, assert_lacks, max_size, pull, web};
use crate::support::configs::{GROUP, patched, pool};

const CHILD: &str = "extends: base.yaml\nclusterName: prod\n";
const GLOB: (&str, &str) = ("INPUT_FILE", "*.yaml");
const ABSENT: &str = "1111111111111111111111111111111111111111";

fn as_base(config: &Value) -> String {
    let mut base = config.clone();
    base.as_object_mut().unwrap().remove("clusterName");
    format!("{base:#}")
}

impl Repo {
    fn with_a_base() -> Self {
        let repo = Self::applied(&max_size(5));
        repo.cluster.workspace.write("cluster.yaml", CHILD);
        Self { base: repo.commit_base(&max_size(5)), ..repo }
    }

    fn commit_base(&self, config: &Value) -> git2::Oid {
        self.cluster.workspace.write("base.yaml", as_base(config));
        self.cluster.workspace.commit()
    }
}

#[test]
fn a_pull_request_that_changes_only_the_base_is_planned_annotated_and_told_of_its_apply() {
    let repo = Repo::with_a_base();
    let propose = |config: &Value, code| {
        repo.run("pull_request", &pull(repo.base, repo.commit_base(config), "acme/infra"), &[GLOB], code)
    };
    let step = propose(&web(json!({"instanceTipe": "x"})), 1);
    let line = repo.cluster.workspace.read("base.yaml").lines().position(|it| it.contains("Tipe")).unwrap() + 1;
    step.log.prints(&format!("::error file=base.yaml,line={line},"));
    propose(&max_size(6), 0);
    assert_has(&repo.github.only_comment(), &["`5` → `6`"]);
    assert_lacks(&repo.github.only_comment(), "Drift from before");
    propose(&patched(max_size(5), json!({"owner": "other"})), 1);
    assert_has(&repo.github.comments().concat(), &["group prod-web, with 2 nodes"]);

    repo.cluster.workspace.check_out(repo.base);
    let merged = repo.commit_base(&max_size(7));
    repo.cluster.workspace.write("notes.txt", "");
    let later = repo.cluster.workspace.commit();
    repo.github.hub().comments.clear();
    repo.github.hub().merges.extend([(merged.to_string(), 2), (later.to_string(), 3)]);
    repo.run("schedule", &json!({}), &[GLOB, ("INPUT_COMMAND", "apply"), ("INPUT_SKIP_ROLLOUT", "true")], 0);
    assert_eq!(repo.cluster.group(GROUP)["MaxSize"], 7);
    assert_has(&repo.github.only_comment(), &["`5` → `7`"]);
    assert_eq!(repo.github.hub().comments[0]["pull"], "2");
}

#[test]
fn the_base_of_a_stale_branch_is_merged_and_a_forks_comes_from_its_own_commit() {
    let repo = Repo::with_a_base();
    let newer = repo
        .commit_base(&patched(max_size(5), json!({"worker": {"nodePools": [pool("web", 2, 5), pool("api", 0, 1)]}})));
    repo.cluster.apply(&[]).exits(0);
    repo.cluster.workspace.check_out(repo.base);
    let head = repo.commit_base(&max_size(6));
    repo.run("pull_request", &pull(newer, head, "acme/infra"), &[], 0);
    assert_has(&repo.github.only_comment(), &["`5` → `6`", "0 to create, 1 to update, 0 to delete"]);

    repo.cluster.workspace.check_out(repo.base);
    repo.github.hub().merge_base = Some(repo.base.to_string());
    repo.github.hub().files.insert(ABSENT.to_owned(), CHILD.to_owned());
    let from_fork = |target: &'static str, code| {
        let tree = [("base.yaml", Entry::Link(target)), ("real.yaml", Entry::File(as_base(&max_size(8))))];
        repo.github.hub().others.insert(ABSENT.to_owned(), BTreeMap::from(tree));
        repo.run("pull_request_target", &pull(repo.base, ABSENT, "stranger/infra"), &[], code)
    };
    from_fork("real.yaml", 0);
    assert_has(&repo.github.only_comment(), &["offline plan", "`5` → `8`"]);
    from_fork("../real.yaml", 1).log.prints("leads outside the repository");
}
