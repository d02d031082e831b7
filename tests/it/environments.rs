//! `examples/environments`, taken through `docs/environments.md` and `docs/upgrades.md` with each command as it stands
//! there. The two clusters have an account each, and share one real control plane.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::promotion::{age_record, record};
use crate::support::kubernetes::ControlPlane;
use crate::support::moto::Moto;
use crate::support::workspace::{Outcome, Running, Workspace};

const ENVIRONMENTS: &str = include_str!("../../docs/environments.md");
const UPGRADES: &str = include_str!("../../docs/upgrades.md");
const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/environments");
const CLUSTERS: [&str; 2] = ["staging", "production"];
const POOLS: [&str; 2] = ["general", "kafka"];

/// The example, as a repository of its own.
pub fn copy() -> Workspace {
    let workspace = Workspace::new();
    Running::start(Command::new("cp").arg("-R").arg(format!("{EXAMPLE}/.")).arg(workspace.folder())).finish().exits(0);
    workspace.commit();
    workspace
}

/// The lines of each block of commands under a heading.
fn blocks<const N: usize>(page: &'static str, heading: &str) -> [Vec<&'static str>; N] {
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let lines = |block: &'static str| block.split("```").next().unwrap().trim().lines().collect();
    Vec::from_iter(section.split("```sh\n").skip(1).map(lines)).try_into().unwrap()
}

#[track_caller]
fn replace(workspace: &Workspace, file: &str, old: &str, new: &str) {
    let text = workspace.read(file);
    assert!(text.contains(old), "{file} lacks {old}");
    workspace.write(file, text.replace(old, new));
}

/// Stands in for a kafka_exporter, and takes every other request as a webhook would.
#[derive(Clone)]
struct Exporter {
    url: String,
    /// How many more times it reports a partition as under-replicated.
    behind_for: Arc<AtomicU32>,
}

impl Exporter {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let exporter = Self { url: format!("http://{}", listener.local_addr().unwrap()), behind_for: Arc::default() };
        let behind_for = exporter.behind_for.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let mut body = "# TYPE kafka_topic_partition_under_replicated_partition gauge\n".to_owned();
                if head.first().is_some_and(|line| line.starts_with("GET /metrics ")) {
                    let behind = behind_for.load(Ordering::SeqCst).min(1);
                    behind_for.fetch_sub(behind, Ordering::SeqCst);
                    let series = "kafka_topic_partition_under_replicated_partition{topic=\"orders\",partition=";
                    body = format!("{body}{series}\"0\"}} 0\n{series}\"1\"}} {behind}\n");
                }
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        exporter
    }
}

#[test]
fn the_kafka_check_passes_only_on_word_that_every_partition_is_in_sync() {
    let exporter = Exporter::start();
    let check = |url: &str| {
        let mut script = Command::new(Path::new(EXAMPLE).join("scripts/kafka-in-sync"));
        Running::start(script.arg(url).env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin")).finish()
    };
    exporter.behind_for.store(1, Ordering::SeqCst);
    check(&format!("{}/metrics", exporter.url)).exits(1).prints("1 of 2 partitions are under-replicated");
    check(&format!("{}/metrics", exporter.url)).exits(0);
    check(&format!("{}/other", exporter.url)).exits(1).prints("no partition");
    assert_ne!(check("http://127.0.0.1:1/metrics").code, Some(0));
}

#[test]
fn the_examples_workflows_are_what_the_documented_command_writes() {
    let (workspace, [init]) = (copy(), blocks(ENVIRONMENTS, "Set-up"));
    let folder = ".github/workflows";
    fs::remove_dir_all(workspace.folder().join(folder)).unwrap();
    workspace.run(&Vec::from_iter(init[0].split(' ').skip(1))).exits(0).prints("POOLWRIGHT_PRODUCTION_APPLY_ROLE");
    for entry in fs::read_dir(Path::new(EXAMPLE).join(folder)).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name != "poolwright-promote.yml" {
            assert_eq!(
                fs::read_to_string(entry.path()).unwrap(),
                workspace.read(&format!("{folder}/{name}")),
                "{name}"
            );
        }
    }
    assert_eq!(fs::read_dir(workspace.folder().join(folder)).unwrap().count(), 4);
    let apply = || workspace.read(&format!("{folder}/poolwright-apply.yml"));
    let without_base = apply();
    let with_base = ["-f", "base.yaml", "-f", "staging.yaml", "-f", "production.yaml"];
    workspace.run(&[&["init", "--github", "--force"][..], &with_base].concat()).exits(0);
    assert_eq!(apply(), without_base, "a base gets no job, and no cluster gets another's secrets");
    for line in &blocks::<4>(ENVIRONMENTS, "Promote an image")[3] {
        workspace.run(&Vec::from_iter(line.split(' ').skip(1))).exits(0).prints("2012-10-17");
    }
}

/// Both stand-ins write down their words. `poolwright` adds `$PINNED` to a lock file, and `gh` lists `$OPEN`.
const STAND_INS: [(&str, &str); 2] = [
    ("poolwright", "printf %s \"$PINNED\" >>production.lock.yaml; exit \"$CODE\""),
    ("gh", "[ \"$2\" != list ] || echo \"$OPEN\""),
];

#[test]
fn the_promote_workflow_offers_a_release_only_while_pin_gives_one() {
    let workflow = fs::read_to_string(format!("{EXAMPLE}/.github/workflows/poolwright-promote.yml")).unwrap();
    let workflow: Value = serde_saphyr::from_str(&workflow).unwrap();
    let [.., pin, offer] = &workflow["jobs"]["pin"]["steps"].as_array().unwrap()[..] else { panic!("{workflow}") };
    for (code, pinned, open, last_call, passes) in [
        ("0", "# new", "", "gh pr create --head offer", true),
        ("0", "# new", "7", "gh pr edit 7", true),
        ("0", "", "", "gh pr list", true),
        ("3", "", "7", "gh pr close 7", true),
        ("1", "", "7", "gh pr close 7", false),
    ] {
        let workspace = copy();
        let home = workspace.folder().join("..");
        for (name, body) in STAND_INS {
            fs::write(home.join(name), format!("echo {name} \"$@\" >>../calls\n{body}\n")).unwrap();
            fs::set_permissions(home.join(name), PermissionsExt::from_mode(0o755)).unwrap();
        }
        let bash = |script: &str| {
            let mut bash = Command::new("bash");
            bash.args(["-eo", "pipefail", "-c", script]).current_dir(workspace.folder()).env_clear();
            bash.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", home.display())).env("RUNNER_TEMP", &home);
            bash.envs([("CLUSTER", "production"), ("BRANCH", "offer"), ("TITLE", "Move")]);
            bash.envs([("CODE", code), ("PINNED", pinned), ("OPEN", open), ("GITHUB_STEP_SUMMARY", "../summary")]);
            Running::start(&mut bash).finish()
        };
        bash("git init --bare ../origin && git remote add origin ../origin").exits(0);
        let pinning = bash(pin["run"].as_str().unwrap());
        assert_eq!(pinning.code == Some(0), passes, "{pinning}");
        assert_eq!(offer["if"], "${{ !cancelled() && steps.pin.outcome != 'skipped' }}");
        bash(offer["run"].as_str().unwrap()).exits(0);

        let calls = workspace.read("../calls");
        assert!(calls.starts_with("poolwright pin --file production.yaml --output markdown\n"), "{calls}");
        assert!(calls.lines().last().unwrap().starts_with(last_call), "{calls}");
        let pushed = bash("git -C ../origin show offer:production.lock.yaml");
        assert_eq!(pushed.stdout.ends_with("# new"), !pinned.is_empty(), "{pushed}");
    }
}

struct Team {
    workspace: Workspace,
    accounts: [Moto; 2],
    exporter: Exporter,
    plane: ControlPlane,
}

impl Team {
    /// With both clusters applied, smaller and quicker than in the example, and a workload on each pool.
    fn start() -> Self {
        let (workspace, exporter, plane) = (copy(), Exporter::start(), ControlPlane::start());
        replace(&workspace, "base.yaml", "soak: 5m", "soak: 0s");
        replace(&workspace, "base.yaml", "minSize: 3", "minSize: 1");
        replace(&workspace, "staging.yaml", "worker:\n", "worker:\n  nodePoolRollingStrategy: Parallel\n");
        replace(&workspace, "production.yaml", "minSize: 2", "minSize: 1");
        let kubelets = plane.kubelets(json!({"custom_host_names": true}));
        let accounts = CLUSTERS.map(|name| {
            let file = format!("{name}.yaml");
            replace(&workspace, &file, &format!("https://kafka-exporter.{name}.example.com"), &exporter.url);
            replace(&workspace, &file, "timeout: 30m", "interval: 1s");
            let aws = Moto::for_config(&workspace.read(&file));
            aws.report_instances_to(&kubelets);
            aws
        });
        let home = workspace.folder().join("..");
        let profile = |(name, aws): (&&str, &Moto)| {
            format!(
                "[profile {name}]\naws_access_key_id={name}\naws_secret_access_key=dummy\nendpoint_url={}\n",
                aws.endpoint
            )
        };
        fs::write(home.join("aws"), CLUSTERS.iter().zip(&accounts).map(profile).collect::<String>()).unwrap();
        let admin = &plane.admin;
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": {"server": admin.server, "certificate-authority-data": admin.certificate_authority}}],
            "users": [{"name": "it", "user": {"token": admin.token}}],
            "contexts": CLUSTERS.map(|name| json!({"name": name, "context": {"cluster": "it", "user": "it"}})),
        });
        fs::write(home.join("kubeconfig"), kubeconfig.to_string()).unwrap();
        workspace.commit();

        let team = Self { workspace, accounts, exporter, plane };
        team.on_both("pin --check");
        team.on_both("apply --yes --skip-rollout");
        for name in CLUSTERS {
            POOLS.into_iter().for_each(|pool| team.deploy(name, pool));
        }
        team.plane.wait_for("/apis/apps/v1/namespaces/default/deployments", |list| {
            list["items"].as_array().unwrap().iter().all(|it| it["status"]["readyReplicas"] == 2)
        });
        team.plane.follow_workloads("default");
        team
    }

    fn deploy(&self, cluster: &str, pool: &str) {
        let labels = json!({"app": format!("{cluster}-{pool}")});
        let of_pool = json!({"key": "workload", "operator": if pool == "kafka" { "Exists" } else { "DoesNotExist" }});
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [of_pool]}]});
        let pod = json!({
            "containers": [{"name": "main", "image": "none"}],
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": {"environment": cluster},
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
            "tolerations": [{"key": "dedicated", "value": pool}],
        });
        self.plane.apply(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
            "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }));
    }

    fn run(&self, line: &str) -> Outcome {
        self.begin(line).finish()
    }

    /// The command has to succeed for both clusters, which run it at once.
    #[track_caller]
    fn on_both(&self, command: &str) {
        for run in CLUSTERS.map(|name| self.begin(&format!("poolwright {command} -f {name}.yaml --profile {name}"))) {
            run.finish().exits(0);
        }
    }

    fn begin(&self, line: &str) -> Running {
        let (words, home) = (shlex::split(line).unwrap(), self.workspace.folder().join(".."));
        let mut command = self.workspace.command(&Vec::from_iter(words[1..].iter().map(String::as_str)));
        if words[0] == "git" {
            command = Command::new("git");
            command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(&words[1..]);
            command.current_dir(self.workspace.folder()).env_clear();
        }
        // Each profile has its own account's address.
        command.env_remove("AWS_ENDPOINT_URL").env("AWS_CONFIG_FILE", home.join("aws"));
        command.env("KUBECONFIG", home.join("kubeconfig")).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        Running::start(command.env("SLACK_WEBHOOK_URL", &self.exporter.url))
    }

    /// Each line has to succeed. Gives the last one's outcome.
    #[track_caller]
    fn type_in(&self, lines: &[&str]) -> Outcome {
        Vec::from_iter(lines.iter().map(|line| self.run(line).exits(0))).pop().unwrap()
    }

    /// The names of the images that the account's instances run.
    fn running(&self, account: usize) -> BTreeSet<String> {
        let filters = json!({"Filters": [{"Name": "instance-state-name", "Values": ["running"]}]});
        let (aws, list) = (&self.accounts[account], |value: &Value| value.as_array().unwrap().clone());
        let instances = list(&aws.call("ec2", "DescribeInstances", filters)["Reservations"]);
        let ids =
            Vec::from_iter(instances.iter().flat_map(|it| list(&it["Instances"])).map(|it| it["ImageId"].clone()));
        let images = list(&aws.call("ec2", "DescribeImages", json!({"ImageIds": ids}))["Images"]);
        images.iter().map(|it| it["Name"].as_str().unwrap().split_once("standard-").unwrap().1.to_owned()).collect()
    }

    /// AWS publishes its next image in this account's region.
    fn release(&self, account: usize, version: &str) {
        let name =
            format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/x86_64/standard/recommended/image_id");
        self.accounts[account].call("ssm", "PutParameter", json!({"Name": name, "Value": "next", "Overwrite": true}));
    }

    fn upgrade(&self, account: usize) {
        self.accounts[account].seed(json!({"cluster": CLUSTERS[account], "kubernetes_version": "1.35"}));
        replace(&self.workspace, &format!("{}.yaml", CLUSTERS[account]), "\"1.34\"", "\"1.35\"");
    }

    /// Production is refused `release` until a day has passed, and then gets it in two steps.
    fn promote(&self, [promote, approve]: [&[&str]; 2], release: &str) {
        assert_eq!(self.running(0), [release.to_owned()].into());
        let lock = self.workspace.read("production.lock.yaml");
        self.run(promote[0]).exits(3).says("24 h left");
        assert_eq!(self.workspace.read("production.lock.yaml"), lock);
        POOLS.into_iter().for_each(|pool| age_record(&self.accounts[0], &format!("staging-{pool}"), 24));
        self.type_in(promote).names("--approve");
        assert_eq!(self.running(1).len(), 2, "the old node of pool general is kept until the approval");
        assert_eq!(record(&self.accounts[1], "production-general"), None);
        self.type_in(approve);
        assert!(record(&self.accounts[1], "production-general").is_some_and(|it| it.contains(" rolled=")));
        assert_eq!(self.running(1), [release.to_owned()].into());
    }
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn the_example_goes_through_an_image_promotion_and_a_kubernetes_upgrade() {
    let team = Team::start();

    let [to_staging, promote, approve, _] = blocks(ENVIRONMENTS, "Promote an image");
    [0, 1, 1].into_iter().for_each(|account| team.release(account, "1.34"));
    team.exporter.behind_for.store(1, Ordering::SeqCst);
    team.type_in(&to_staging).names("1 of 2 partitions are under-replicated");
    assert_eq!(team.exporter.behind_for.load(Ordering::SeqCst), 0);
    team.promote([&promote, &approve], "1.34-v20251102");

    let [to_staging, promote, approve] = blocks(UPGRADES, "Staging, then production");
    team.upgrade(0);
    team.type_in(&to_staging);
    team.run(promote[0]).exits(1).says("has Kubernetes 1.35, not 1.34");
    team.upgrade(1);
    [1, 1].into_iter().for_each(|account| team.release(account, "1.35"));
    team.run(promote[1]).exits(1).says("none has been for these image settings");
    team.promote([&promote, &approve], "1.35-v20251101");

    assert_eq!(team.plane.lost_undrained(), [""; 0]);
    let workloads = team.plane.workloads("default");
    assert!(workloads.evicted.len() == 4 && workloads.lowest.values().all(|serving| *serving > 0), "{workloads:?}");
    team.on_both("drift");
}
