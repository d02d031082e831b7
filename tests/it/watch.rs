//! `watch`, against real git remotes, moto and a real control plane.

mod http_remote;

use std::fmt::Display;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::configs::{GROUP, file, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{HELD, Site, web};
use crate::support::workspace::{Running, Workspace};

const WATCH: [&str; 7] = ["watch", "--interval", "1s", "--listen", "127.0.0.1:0", "--log-format", "json"];
const WEB: &str = r#"{cluster="prod",pool="web"}"#;
const TOKEN: &str = "dummy-git-token";

struct Replica {
    process: Running,
    address: String,
}

impl Replica {
    fn start(command: &mut Command, workspace: &Workspace) -> Self {
        // A killed replica leaves its clone behind.
        command.env("TMPDIR", workspace.folder().parent().unwrap());
        let process = Running::start(command).until_it_says("listening on ");
        let address = process.said().split("listening on ").nth(1).unwrap().split('"').next().unwrap().to_owned();
        Self { process, address }
    }

    fn following(url: &str, mut command: Command, workspace: &Workspace) -> Self {
        let head = workspace.read(".git/HEAD");
        let branch = head.trim().strip_prefix("ref: refs/heads/").unwrap();
        Self::start(command.args(["--repo", url, "--branch", branch]), workspace)
    }

    fn get(&self, path: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn passes(&self, probe: &str) -> bool {
        self.get(probe).starts_with("HTTP/1.1 200")
    }

    fn metric(&self, series: &str) -> Option<u64> {
        let prefix = format!("poolwright_{series} ");
        self.get("/metrics").lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < Duration::from_secs(150), "never saw {what}:\n{}", self.process.said());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    #[track_caller]
    fn reaches(&self, series: &str, least: u64) {
        self.until(series, || self.metric(series) >= Some(least));
    }

    #[track_caller]
    fn says(&self, text: &str) {
        self.until(text, || self.process.said().contains(text));
    }

    #[track_caller]
    fn applies(&self, commit: impl Display) {
        self.reaches(&format!("applied_info{{commit=\"{commit}\"}}"), 1);
    }

    /// It counts an error of this type, and stays healthy.
    #[track_caller]
    fn survives(&self, kind: &str) {
        self.reaches(&format!("errors_total{{type=\"{kind}\"}}"), 1);
        assert!(self.passes("/healthz"));
    }
}

fn file_url(workspace: &Workspace) -> String {
    format!("file://{}", workspace.folder().display())
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn commits_are_applied_edits_repaired_and_every_kind_of_trouble_is_survived() {
    let plane = ControlPlane::start();
    let site = Site { cluster: Cluster::new(&file([pool("web", 0, 2)])), plane };
    let (cluster, workspace) = (&site.cluster, &site.cluster.workspace);
    let commit = |max| {
        cluster.configure(&file([pool("web", 0, max)]));
        workspace.commit()
    };
    let max_size = || cluster.group(GROUP)["MaxSize"].clone();
    let first = workspace.commit();
    let replica = Replica::following(&file_url(workspace), site.command(&WATCH), workspace);
    replica.applies(first);
    assert!(replica.passes("/readyz") && replica.metric("last_success_timestamp_seconds") > Some(0));
    let second = commit(3);
    replica.applies(second);
    assert_eq!(max_size(), 3);

    cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 9}));
    replica.reaches(&format!("repairs_total{WEB}"), 1);
    assert_eq!(max_size(), 3);

    workspace.write("cluster.yaml", "clusterName: prod\nworker: [");
    workspace.commit();
    replica.survives("bad_config");
    cluster.aws.take_calls();

    workspace.check_out(first);
    replica.survives("older_commit");
    cluster.assert_no_writes();

    let (here, away) = (workspace.folder().join(".git"), workspace.folder().with_file_name("away"));
    fs::rename(&here, &away).unwrap();
    replica.survives("source");
    fs::rename(&away, &here).unwrap();

    cluster.aws.deny("DescribeAutoScalingGroups");
    workspace.check_out(second);
    let last = commit(4);
    replica.survives("denied");
    cluster.aws.heal();
    replica.applies(last);
    assert_eq!(max_size(), 4);
    assert_eq!(replica.metric(&format!("drift{WEB}")), Some(0));

    let ended = replica.process.signal("TERM").finish().exits(0);
    assert!(ended.stderr.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{ended}");
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn the_interval_removes_no_node_to_undo_an_edit_and_a_new_commit_does_and_the_log_holds_no_boot_text() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(1, 0, json!({}))]), json!({}), 1);
    let workspace = &site.cluster.workspace;
    site.cluster.edit_group(GROUP, "UpdateAutoScalingGroup", json!({"MaxSize": 2, "DesiredCapacity": 2}));
    workspace.commit();
    let replica = Replica::following(&file_url(workspace), site.command(&WATCH), workspace);
    replica.says("an unattended run removes no node");
    replica.reaches("runs_total", 2);
    assert_eq!((site.instances().len(), replica.metric(&format!("drift{WEB}"))), (2, Some(1)));

    replica.applies(workspace.commit());
    assert_eq!(site.instances().len(), 1);

    workspace.write(
        "cluster.yaml",
        workspace.read("cluster.yaml").replace("\"amiId\"", "\"preBootstrapCommands\": \"login hunter2\", \"amiId\""),
    );
    workspace.commit();
    replica.says("must be a list");
    assert!(!replica.process.said().contains("hunter2"));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_rollout_outlasts_a_broken_commit_yields_to_a_good_one_and_is_finished_by_the_next_leader() {
    let plane = ControlPlane::start();
    let site = Site::start(plane, &file([web(2, 0, json!({}))]), json!({}), 2);
    let (workspace, old) = (&site.cluster.workspace, site.instances());
    site.plane.apply_yaml(include_str!("../../examples/in-cluster/account.yaml"));
    site.plane.apply_yaml(include_str!("../../examples/in-cluster/deployment.yaml"));
    // Its namespace admits only pods that meet the restricted standard.
    site.plane
        .wait_for("/apis/apps/v1/namespaces/poolwright/deployments/poolwright", |it| it["status"]["replicas"] == 2);
    let rbac = site.run(&["permissions", "apply-rbac", "--service-account", "poolwright/poolwright"]).exits(0);
    site.plane.apply_yaml(&rbac.stdout);
    let account = site.plane.service_account("poolwright", "poolwright");
    let start = || {
        let mut command = site.command(&WATCH);
        command.env("KUBECONFIG", &account.kubeconfig);
        Replica::following(&file_url(workspace), command, workspace)
    };

    site.allow_disruptions(0);
    site.cluster.configure(&file([web(2, 1, json!({}))]));
    workspace.commit();
    let leader = start();
    leader.says(HELD);
    assert_eq!(leader.metric(&format!("outdated_nodes{WEB}")), Some(2));

    workspace.write("cluster.yaml", "worker: [");
    workspace.commit();
    leader.says("the run under way goes on");
    assert!(leader.passes("/healthz") && !leader.process.said().contains("stopping the run"));

    site.cluster.configure(&file([web(2, 1, json!({"maxSurge": 2}))]));
    let last = workspace.commit();
    let handover = format!("revision {last} takes over");
    let resumed = || leader.process.said().rsplit_once(&handover).is_some_and(|(_, since)| since.contains(HELD));
    leader.until("the new commit's rollout", resumed);

    let successor = start();
    successor.reaches("standing_by", 1);
    assert_eq!((leader.metric("leading"), successor.metric("leading")), (Some(1), Some(0)));
    drop(leader);
    site.allow_disruptions(1);
    successor.applies(last);
    assert_eq!(successor.metric(&format!("replaced_nodes_total{WEB}")), Some(2));
    assert_eq!(successor.metric(r#"errors_total{type="other"}"#), Some(0), "{}", successor.process.said());
    drop(successor);
    assert!(site.instances().len() == 2 && site.instances().is_disjoint(&old));
    site.assert_settled();
    let events = site.plane.list("/api/v1/namespaces/default/events?fieldSelector=source=poolwright");
    assert_eq!(events.iter().filter(|event| event["reason"] == "Terminated").count(), 2, "{events:#?}");
}

#[test]
fn a_token_from_a_file_the_environment_or_the_url_is_used_and_never_shown() {
    let cluster = Cluster::new(&file([pool("web", 0, 2)]));
    let workspace = &cluster.workspace;
    let commit = workspace.commit().to_string();
    let server = http_remote::serve(workspace.folder(), TOKEN);
    let start = |credentials: &str, token: &str, flags: &[&str]| {
        let mut command = cluster.command(&[&WATCH[..], &["--dry-run"], flags].concat());
        command.env("POOLWRIGHT_GIT_TOKEN", token).env("POOLWRIGHT_LOG", "poolwright=trace");
        Replica::following(&format!("http://{credentials}{server}/.git"), command, workspace)
    };

    workspace.write("token", format!("{TOKEN}-expired"));
    let from_file = start("", "", &["--token-file", "token"]);
    let wrong_in_url = start(&format!("me:{TOKEN}-expired@"), "", &[]);
    for refused in [&from_file, &wrong_in_url] {
        refused.survives("source");
        refused.says("the credentials were refused");
        assert!(!refused.passes("/readyz") && !refused.process.said().contains(TOKEN));
    }
    workspace.write("token", format!("{TOKEN}\n"));
    for replica in [from_file, start("", TOKEN, &[]), start(&format!("me:{TOKEN}@"), "", &[])] {
        replica.says(&commit);
        assert!(replica.passes("/readyz") && !replica.process.said().contains(TOKEN));
    }
}

#[test]
fn a_dry_run_follows_a_mounted_config_map_and_writes_nothing() {
    let cluster = Cluster::applied(&file([pool("web", 0, 2)]));
    let mount = cluster.workspace.folder().join("mount");
    let swap = |version: &str, max| {
        fs::create_dir_all(mount.join(version)).unwrap();
        fs::write(mount.join(version).join("cluster.yaml"), file([pool("web", 0, max)]).to_string()).unwrap();
        symlink(version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
    };
    swap("..1", 2);
    symlink("..data/cluster.yaml", mount.join("cluster.yaml")).unwrap();
    let mut command = cluster.command(&WATCH);
    let replica = Replica::start(command.args(["--dry-run", "-f", "mount/cluster.yaml"]), &cluster.workspace);
    replica.reaches("last_success_timestamp_seconds", 1);
    assert_eq!(replica.metric(&format!("drift{WEB}")), Some(0));

    swap("..2", 5);
    fs::remove_dir_all(mount.join("..1")).unwrap();
    replica.reaches(&format!("drift{WEB}"), 1);
    replica.says("maxSize");
    replica.reaches("runs_total", replica.metric("runs_total").unwrap() + 1);
    cluster.assert_no_writes();
}

#[test]
fn a_change_to_a_base_alone_is_a_new_revision_in_a_repository_and_in_a_folder() {
    let cluster = Cluster::applied(&file([pool("web", 0, 2)]));
    let workspace = &cluster.workspace;
    let commit_base = |max| {
        workspace.write("draft", file([pool("web", 0, max)]).to_string());
        fs::rename(workspace.folder().join("draft"), workspace.folder().join("base.yaml")).unwrap();
        workspace.commit();
    };
    workspace.write("cluster.yaml", "extends: base.yaml\n");
    symlink("cluster.yaml", workspace.folder().join("link.yaml")).unwrap();
    commit_base(2);
    let command = || cluster.command(&[&WATCH[..], &["--dry-run", "-f", "link.yaml"]].concat());
    let replicas =
        [Replica::following(&file_url(workspace), command(), workspace), Replica::start(&mut command(), workspace)];
    for replica in &replicas {
        replica.reaches("last_success_timestamp_seconds", 1);
        assert_eq!(replica.metric(&format!("drift{WEB}")), Some(0));
    }
    commit_base(5);
    for replica in &replicas {
        replica.reaches(&format!("drift{WEB}"), 1);
    }
}

#[test]
fn a_group_that_is_short_shows_in_the_metrics_with_its_reason() {
    let cluster = Cluster::applied(&file([pool("web", 1, 4)]));
    cluster.aws.cap_instances(1);
    cluster.edit_group(GROUP, "SetDesiredCapacity", json!({"DesiredCapacity": 3}));
    cluster.workspace.commit();

    let command = cluster.command(&[&WATCH[..], &["--dry-run"]].concat());
    let replica = Replica::following(&file_url(&cluster.workspace), command, &cluster.workspace);
    let series = |reason| format!(r#"missing_nodes{{cluster="prod",pool="web",reason="{reason}"}}"#);
    replica.reaches(&series("no_capacity"), 2);
    assert_eq!(replica.metric(&series("launch_failed")), Some(0));
}

#[test]
fn flags_that_can_never_work_end_it_at_once() {
    let run = |flags: &[&str]| Workspace::new().run(&[&WATCH[..], flags].concat()).exits(1);
    run(&["--repo", "file:///absent", "-f", "../cluster.yaml"]).says("is not a path inside the repository");
    run(&["--repo", "file:///absent", "--branch", "*"]).says("is not the name of a branch");
    run(&["--branch", "main"]).says("--repo");
}
