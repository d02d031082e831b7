//! Merges whose runs GitHub dropped, because a newer run queued behind a long one.

use std::fs;

use git2::Oid;
use serde_json::{Value, json};

use super::{Repo, Step, assert_has, assert_lacks, max_size, web};
use crate::support::configs::{GROUP, file, patched, pool};

const APPLY: [(&str, &str); 2] = [("INPUT_COMMAND", "apply"), ("INPUT_SKIP_ROLLOUT", "true")];
const GROW: (&str, &str) = ("INPUT_ONLY_GROW", "true");

fn sized(max: u32, team: &str) -> Value {
    web(json!({"autoScalingGroup": {"maxSize": max}, "instanceTags": {"team": team}}))
}

impl Repo {
    /// Pull request 1 was applied from a terminal, before there were workflows.
    fn adopted() -> Self {
        let repo = Self::applied(&max_size(5));
        repo.note(1, repo.base);
        repo
    }

    fn note(&self, pull: u64, commit: Oid) -> Oid {
        let mut hub = self.github.hub();
        hub.merges.insert(commit.to_string(), pull);
        hub.commits.push(commit.to_string());
        hub.files.insert(commit.to_string(), self.cluster.workspace.read("cluster.yaml"));
        commit
    }

    fn merge(&self, pull: u64, config: &Value) -> Oid {
        self.note(pull, self.commit(config))
    }

    fn merge_notes(&self, pull: u64) -> Oid {
        self.cluster.workspace.write("notes.txt", pull.to_string());
        self.note(pull, self.cluster.workspace.commit())
    }

    #[track_caller]
    fn apply_on(&self, event: &str, env: &[(&str, &str)], code: i32) -> Step {
        self.run(event, &json!({}), &[&APPLY, env].concat(), code)
    }

    /// The pull request and the text of each comment with this purpose.
    fn notes(&self, purpose: &str) -> Vec<(u64, String)> {
        let read =
            |it: &Value| (it["pull"].as_str().unwrap().parse().unwrap(), it["body"].as_str().unwrap().to_owned());
        let mut notes: Vec<(u64, String)> = self.github.hub().comments.iter().map(read).collect();
        notes.retain(|(_, text)| text.starts_with(&format!("<!-- poolwright {purpose} ")));
        notes.sort();
        notes
    }

    #[track_caller]
    fn assert_told(&self, pulls: &[u64], text: &str) {
        let notes = self.notes("apply");
        assert_eq!(Vec::from_iter(notes.iter().map(|(pull, _)| *pull)), pulls, "{notes:#?}");
        for (_, note) in &notes {
            assert_has(note, &[text]);
        }
    }
}

#[test]
fn each_merge_that_changed_the_file_hears_once_from_whichever_run_applies_it() {
    for (event, told) in [("push", &[2, 4, 5][..]), ("schedule", &[2, 4]), ("workflow_dispatch", &[2, 4])] {
        let repo = Repo::adopted();
        repo.merge(2, &max_size(6));
        repo.merge_notes(3);
        // Rebased, so that its last commit is not the one that changes the file.
        repo.merge(4, &max_size(7));
        repo.merge(4, &max_size(8));
        repo.merge_notes(4);
        repo.merge_notes(5);
        repo.apply_on(event, &[], 0);
        repo.assert_told(told, "`5` → `8`");
        assert_has(&repo.notes("apply")[0].1, &["This merge was overtaken"]);
        let asked = std::mem::take(&mut repo.github.hub().asked);
        assert_eq!(asked.len(), std::collections::BTreeSet::from_iter(&asked).len(), "{asked:?}");

        repo.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 7}));
        assert_eq!(repo.apply_on("schedule", &[], 0).outputs["outcome"], "applied");
        repo.assert_told(told, "`5` → `8`");
    }
}

#[test]
fn unfinished_comments_are_carried_on_by_the_run_of_a_later_merge() {
    let repo = Repo::adopted();
    repo.merge(2, &max_size(6));
    repo.merge(3, &max_size(7));
    repo.cluster.aws.fail("UpdateAutoScalingGroup", 1, "ValidationError", "not now");
    repo.apply_on("push", &[], 1);
    repo.assert_told(&[2, 3], "**Failed");
    repo.merge(4, &max_size(8));
    repo.apply_on("push", &[], 0);
    repo.assert_told(&[2, 3, 4], "**Applied");
    assert_lacks(&repo.notes("apply")[2].1, "overtaken");
}

#[test]
fn a_merge_behind_a_broken_one_hears_once_that_is_mended() {
    let repo = Repo::adopted();
    repo.merge(2, &max_size(6));
    repo.merge(3, &web(json!({"instanceTipe": "m7i.large"})));
    repo.apply_on("push", &[], 1);
    repo.merge(4, &max_size(6));
    repo.apply_on("push", &[], 0);
    repo.assert_told(&[2, 3, 4], "**Applied");
}

#[test]
fn growth_hides_no_merge_and_one_that_it_finished_hears_no_more() {
    let repo = Repo::adopted();
    for (pull, config) in [(2, sized(5, "a")), (3, sized(6, "b")), (4, sized(7, "c"))] {
        repo.merge(pull, &config);
        repo.apply_on("push", &[GROW], 0);
    }
    assert_eq!(repo.notes("grow").len(), 2);
    repo.apply_on("schedule", &[], 0);
    repo.assert_told(&[2, 3, 4], "**Applied");

    repo.merge(5, &sized(8, "c"));
    repo.apply_on("push", &[GROW], 0);
    assert_eq!(repo.apply_on("push", &[], 0).outputs["outcome"], "unchanged");
    repo.merge(6, &sized(8, "d"));
    repo.apply_on("push", &[], 0);
    repo.assert_told(&[2, 3, 4, 6], "**Applied");
}

#[test]
fn a_shallow_clone_asks_github_for_the_merges() {
    let repo = Repo::adopted();
    let gone = [repo.base, repo.merge(2, &max_size(6)), repo.merge_notes(3)];
    let head = repo.merge(4, &max_size(7));
    let git = repo.cluster.workspace.folder().join(".git");
    fs::write(git.join("shallow"), format!("{head}\n")).unwrap();
    for commit in gone.map(|it| it.to_string()) {
        fs::remove_file(git.join("objects").join(&commit[..2]).join(&commit[2..])).unwrap();
    }
    repo.apply_on("schedule", &[], 0);
    repo.assert_told(&[2, 4], "`5` → `7`");
}

#[test]
fn a_new_cluster_and_what_it_leaves_behind_are_told_to_their_own_merge_alone() {
    let repo = Repo::adopted();
    let other = patched(file([pool("api", 0, 1)]), json!({"owner": "other"}));
    repo.cluster.workspace.write("second.yaml", patched(file([pool("db", 0, 1)]), json!({"owner": "db"})).to_string());
    repo.note(2, repo.cluster.workspace.commit());
    let files = ("INPUT_FILE", "cluster.yaml,second.yaml");
    repo.apply_on("push", &[files, ("INPUT_COMMENT", "false")], 0);

    repo.merge(3, &other);
    let head = repo.merge_notes(4).to_string();
    repo.apply_on("schedule", &[files, ("GITHUB_SHA", &head)], 0);
    repo.assert_told(&[3], "**Applied");
    let left = repo.notes("left-by-apply");
    assert!(matches!(&left[..], [(3, text)] if text.contains("group prod-web")), "{left:#?}");
}
