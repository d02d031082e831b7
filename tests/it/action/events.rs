//! act runs the generated workflows, and so `action.yml`, against moto and a real gitea.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::workflows::{ACTION, WORKFLOWS};
use super::{source, tool};
use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, pool};
use crate::support::gitea::{self, Gitea};
use crate::support::workspace::{Outcome, Running};

/// Set for the copy of the test that runs inside the network namespace.
const ISOLATED: &str = "POOLWRIGHT_TEST_ISOLATED";

const SHOW_OUTPUTS: &str = "        id: pools
      - run: echo \"outputs ${{ steps.pools.outputs.changes }} ${{ steps.pools.outputs.update }}\" &&
          test -s '${{ steps.pools.outputs.plan-file }}'
";

struct Repository {
    act: PathBuf,
    cluster: Cluster,
    gitea: Gitea,
    /// act's own files, and the copy of the action that it takes for the published one.
    home: TempDir,
}

impl Repository {
    fn new(act: PathBuf, gitea: &Path) -> Self {
        let cluster = Cluster::applied(&file([pool("web", 0, 1)]));
        let this = Self { act, cluster, gitea: Gitea::start(gitea), home: TempDir::new().unwrap() };
        fs::create_dir_all(this.home.path().join("published/action")).unwrap();
        for name in ["Cargo.toml", "action.yml", "action/lib.sh", "action/run"] {
            fs::copy(source(name), this.home.path().join("published").join(name)).unwrap();
        }
        this.git("init --initial-branch main");
        this.git(&format!("remote add origin {}/{}.git", gitea::URL, gitea::REPOSITORY));
        this.cluster.run(&["init", "--github"]).exits(0);
        let workspace = &this.cluster.workspace;
        // There is no Kubernetes API here.
        for name in &WORKFLOWS[1..3] {
            workspace.write(name, workspace.read(name) + "          skip-rollout: true\n");
        }
        for name in WORKFLOWS {
            workspace.write(name, workspace.read(name) + SHOW_OUTPUTS);
        }
        this.push("main");
        this
    }

    fn command(&self, program: &Path) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_poolwright")).parent().unwrap();
        let mut command = Command::new(program);
        command.current_dir(self.cluster.workspace.folder()).stdin(Stdio::null()).env_clear();
        command
            .env("HOME", self.home.path())
            .env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", binaries.display()));
        command
    }

    #[track_caller]
    fn git(&self, arguments: &str) -> String {
        let mut git = self.command(Path::new("git"));
        git.args(["-c", &format!("user.name={}", gitea::USER), "-c", "user.email=ci@example.com", "-c"]);
        git.arg(format!("http.extraHeader=Authorization: token {}", self.gitea.token));
        Running::start(git.args(arguments.split(' '))).finish().exits(0).stdout.trim().to_owned()
    }

    fn push(&self, branch: &str) {
        self.git(&format!("checkout -B {branch}"));
        self.git("add --all");
        self.git("commit --message Change");
        self.git(&format!("push origin {branch}"));
    }

    #[track_caller]
    fn run(&self, workflow: &str, event: &str, mut payload: Value) -> Outcome {
        payload["repository"] = self.gitea.repository("GET", "", Value::Null);
        let (home, url) = (self.home.path().display(), gitea::URL);
        fs::write(self.home.path().join("event.json"), payload.to_string()).unwrap();
        let arguments = format!(
            "{event} --workflows {workflow} --eventpath {home}/event.json --platform ubuntu-latest=-self-hosted \
             --local-repository {ACTION}={home}/published --action-offline-mode --pull=false --no-cache-server \
             --cache-server-addr 127.0.0.1 --artifact-server-addr 127.0.0.1 --container-daemon-socket - \
             --secret GITHUB_TOKEN={} --env GITHUB_REPOSITORY={} --env GITHUB_API_URL={url}/api/v1",
            self.gitea.token,
            gitea::REPOSITORY,
        );
        let mut act = self.command(&self.act);
        act.env("ACT_DISABLE_VERSION_CHECK", "1").args(arguments.split(' '));
        for (name, value) in self.cluster.aws.env() {
            act.arg("--env").arg(format!("{name}={value}"));
        }
        Running::start(&mut act).finish().exits(0)
    }

    fn comments(&self) -> Vec<String> {
        self.gitea.list("issues/1/comments").iter().map(|it| it["body"].as_str().unwrap().to_owned()).collect()
    }

    fn issues(&self, state: &str) -> Vec<Value> {
        self.gitea.list(&format!("issues?type=issues&state={state}"))
    }
}

#[test]
#[cfg_attr(feature = "without-action", ignore = "needs tests/action")]
fn a_change_is_planned_on_its_pull_request_applied_on_merge_and_watched_on_a_schedule() {
    let (act, gitea) = (tool("act"), tool("gitea"));
    if std::env::var_os(ISOLATED).is_none() {
        let mut again = Command::new(source("tests/action/isolate"));
        again.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
        // The shared AWS fixture is out of the namespace's reach, so the copy starts its own.
        Running::start(again.env(ISOLATED, "1").env_remove("POOLWRIGHT_TEST_MOTO"))
            .finish()
            .exits(0)
            .prints("1 passed");
        return;
    }
    let repository = Repository::new(act, &gitea);
    let Repository { cluster, gitea, .. } = &repository;
    let [plan, apply, hourly, drift] = WORKFLOWS;
    let schedule = || json!({"schedule": "0 * * * *"});

    for max in [17, 42] {
        cluster.configure(&file([pool("web", 0, max)]));
        repository.push("grow");
        if max == 17 {
            gitea.repository("POST", "/pulls", json!({"base": "main", "head": "grow", "title": "Grow"}));
        }
        let mut pull = gitea.repository("GET", "/pulls/1", Value::Null);
        // gitea notes a push in the background.
        pull["head"]["sha"] = repository.git("rev-parse HEAD").into();
        let event = json!({"action": "synchronize", "number": 1, "pull_request": pull});
        repository.run(plan, "pull_request", event).prints("| outputs true 1");
        let comments = repository.comments();
        assert!(comments.len() == 1 && comments[0].contains(&format!("1 → {max}")), "{comments:#?}");
    }
    cluster.assert_no_writes();

    let planned = repository.comments();
    gitea.repository("POST", "/pulls/1/merge", json!({"Do": "merge"}));
    repository.git("checkout main");
    repository.git("pull --ff-only origin main");
    let event = json!({"ref": "refs/heads/main", "after": repository.git("rev-parse HEAD")});
    // The job `grow` has done it all by then.
    repository.run(apply, "push", event).prints("Applied: 1 of 1 change done.").prints("| outputs false 0");
    assert_eq!(cluster.group(GROUP)["MaxSize"], 42);
    assert_ne!(repository.comments(), planned, "the pull request hears of the outcome");

    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 7}));
    repository.run(drift, "schedule", schedule());
    let open = repository.issues("open");
    assert!(open.len() == 1 && open[0]["body"].as_str().unwrap().contains("maxSize"), "{open:#?}");

    repository.run(hourly, "schedule", schedule());
    assert_eq!(cluster.group(GROUP)["MaxSize"], 42);
    repository.run(drift, "schedule", schedule()).prints("| outputs false 0");
    assert_eq!((repository.issues("open").len(), repository.issues("closed").len()), (0, 1));
}
