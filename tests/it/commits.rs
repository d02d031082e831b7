//! Which commit may be applied after which. Ancestry decides, whatever the clocks said.

use std::process::Command;

use crate::support::cluster::{APPLY, Cluster};
use crate::support::configs::{GROUP, file, pool};
use crate::support::workspace::{Outcome, Running};

struct Repo(Cluster);

impl Repo {
    fn applied() -> Self {
        let repo = Self(Cluster::new(&file([pool("web", 0, 1)])));
        repo.git("init -q -b main");
        repo.commit(1, 1000);
        repo.apply().exits(0);
        repo
    }

    fn git(&self, line: &str) -> String {
        self.git_at(line, 0)
    }

    fn git_at(&self, line: &str, second: u32) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(line.split(' '));
        git.current_dir(self.0.workspace.folder())
            .env("GIT_COMMITTER_DATE", format!("{} +0000", 1_700_000_000 + second));
        Running::start(&mut git).finish().exits(0).stdout.trim().to_owned()
    }

    fn commit(&self, max: u32, second: u32) -> String {
        self.0.configure(&file([pool("web", 0, max)]));
        self.git("add cluster.yaml");
        self.git_at("commit -q --allow-empty -m Change", second);
        self.git("rev-parse HEAD")
    }

    fn apply(&self) -> Outcome {
        self.0.apply(&[])
    }

    /// From a new clone that has `commit` and as much of its history as `flags` say.
    fn apply_clone(&self, commit: &str, flags: &str) -> Outcome {
        let (from, to) = (self.0.workspace.folder(), tempfile::tempdir().unwrap());
        self.git(&format!("branch -f cloned {commit}"));
        self.git(&format!("clone -q -b cloned {flags} file://{} {}", from.display(), to.path().display()));
        Running::start(self.0.command(&APPLY).current_dir(to.path())).finish()
    }

    fn max_size(&self) -> u64 {
        self.0.group(GROUP)["MaxSize"].as_u64().unwrap()
    }
}

#[test]
fn a_commit_that_was_reverted_before_it_ran_is_refused() {
    let repo = Repo::applied();
    let reverted = repo.commit(9, 2000);
    repo.commit(1, 3000);
    repo.apply().exits(0);
    repo.0.aws.take_calls();
    repo.apply().exits(0);

    repo.apply_clone(&reverted, "--depth 1").exits(1).says("is older than");
    repo.0.assert_no_writes();
}

#[test]
fn shallow_clones_are_ordered_whatever_their_times() {
    let repo = Repo::applied();
    let [second, third, _, fifth] =
        [(2, 1000), (3, 1000), (4, 500), (5, 100)].map(|(max, time)| repo.commit(max, time));
    for commit in [&second, &third, &fifth] {
        repo.apply_clone(commit, "--depth 1").exits(0);
        if commit != &second {
            repo.apply_clone(&second, "--depth 1").exits(1).says("is older than");
        }
    }
    assert_eq!(repo.max_size(), 5);
}

#[test]
fn after_a_force_push_a_new_commit_is_applied_and_the_one_pushed_away_is_not() {
    let repo = Repo::applied();
    let pushed_away = repo.commit(9, 90_000);
    repo.apply().exits(0);
    repo.git("reset -q --hard HEAD~1");
    repo.apply().exits(1).says("commit a revert");

    let revert = repo.commit(2, 2000);
    repo.apply_clone(&revert, "--single-branch").exits(0);
    repo.commit(3, 1500);
    repo.apply().exits(0);
    repo.apply_clone(&pushed_away, "--single-branch").exits(1);
    assert_eq!(repo.max_size(), 3);
}

#[test]
fn a_branch_that_lacks_what_was_applied_and_a_clone_that_is_far_behind_are_refused() {
    let repo = Repo::applied();
    let first = repo.git("rev-parse HEAD");
    (2..40).for_each(|max| drop(repo.commit(max, 1000)));
    repo.apply().exits(0);
    repo.git(&format!("checkout -q -b topic {first}"));
    repo.commit(2, 90_000);
    repo.apply().exits(1).says("is on a branch that lacks");
    repo.git("checkout -q main");
    (40..80).for_each(|max| drop(repo.commit(max, 1000)));
    repo.apply().exits(0);
    repo.apply_clone(&first, "--single-branch").exits(1).says("pull the newest commit");
    assert_eq!(repo.max_size(), 79);
}
