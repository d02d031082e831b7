mod commands;
mod queries;
mod requests;
#[path = "../../tests/it/support/prometheus.rs"]
mod servers;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::config::file;
use crate::model::check::{Alarm, When};
use crate::ports::{self, ErrorKind};

const SECRET: &str = "hunter2-hunter2";
const NODE: &str = "ip-10-0-0-1.ec2.internal";

/// An alarm is in the state that it is named after.
struct NamedStates;

#[async_trait]
impl Alarms for NamedStates {
    async fn alarm(&self, name: &str) -> ports::Result<Option<Alarm>> {
        let error = |kind| Err(ports::Error::new(kind, "cloudwatch:DescribeAlarms", name));
        match name {
            "missing" => Ok(None),
            "denied" => error(ErrorKind::Denied),
            "throttled" => error(ErrorKind::Throttled),
            "silent" => std::future::pending().await,
            _ => Ok(Some(Alarm { state: name.to_owned(), reason: "3 of 3\ndatapoints".to_owned() })),
        }
    }
}

struct Bench {
    folder: TempDir,
    environment: Environment,
    kube: Option<KubeAccess>,
    aws: Option<Box<dyn AwsIdentity>>,
    node: String,
}

fn check(mut keys: Value) -> Check {
    (keys["name"], keys["when"]) = (json!("smoke"), json!(["BeforeDrain"]));
    serde_json::from_value::<file::Check>(keys).unwrap().to_model().unwrap()
}

impl Bench {
    fn new() -> Self {
        #[allow(deprecated, reason = "it is the provider that the binary installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let folder = TempDir::new().unwrap();
        let bench = Self { folder, environment: Environment::new(), kube: None, aws: None, node: NODE.to_owned() };
        bench.with("PATH", "/usr/bin:/bin").with("SMOKE", SECRET)
    }

    fn with(mut self, name: &str, value: &str) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    fn write(&self, name: &str, text: &str, mode: u32) {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    fn asker(&self) -> Asker<'_> {
        Asker::new(Setting {
            cluster: "prod",
            region: "us-west-2",
            environment: self.environment.clone(),
            secret_names: vec!["PIN".to_owned()],
            folders: Box::new(|_, _| Ok(self.folder.path().to_owned())),
            kube: self.kube.as_ref(),
            aws: self.aws.as_deref(),
            alarms: &NamedStates,
        })
    }

    /// As one line: `Passed`, `Failed: …` or `Unknown: …`.
    async fn ask(&self, keys: Value) -> String {
        let subject = Subject {
            when: When::BeforeDrain,
            pool: "web@us-west-2a".into(),
            group: "prod-web".into(),
            node: self.node.as_str().into(),
            instance: "i-1".into(),
            zone: "us-west-2a".into(),
        };
        let said = match self.asker().attempt(&check(keys), &subject).await {
            Answer::Passed => "Passed".to_owned(),
            Answer::Failed(why) => format!("Failed: {why}"),
            Answer::Unknown(why) => format!("Unknown: {why}"),
        };
        assert!(!said.contains("hunter2") && !said.contains(char::is_control) && said.len() < 500, "{said}");
        said
    }

    /// Empty if there is none.
    async fn obstacle(&self, keys: Value) -> String {
        let said = self.asker().obstacle(&check(keys), &"web".into()).await.map(|it| it.message).unwrap_or_default();
        assert!(!said.contains("hunter2"), "{said}");
        said
    }
}

#[track_caller]
fn assert_starts(said: &str, start: &str) {
    assert!(said.starts_with(start), "expected {start:?}, and got {said:?}");
}

#[tokio::test(start_paused = true)]
async fn only_an_alarm_that_is_ok_passes() {
    for (name, answer, is_obstacle) in [
        ("OK", "Passed", false),
        ("ALARM", "Failed: alarm ALARM is in the state ALARM: 3 of 3 datapoints", false),
        ("INSUFFICIENT_DATA", "Unknown", false),
        ("throttled", "Unknown", false),
        ("silent", "Unknown: no answer within 30 s", false),
        ("missing", "Unknown: there is no alarm missing in us-west-2", true),
        ("denied", "Unknown: cloudwatch:DescribeAlarms failed", true),
    ] {
        let (bench, keys) = (Bench::new(), json!({"cloudWatchAlarm": name}));
        assert_starts(&bench.ask(keys.clone()).await, answer);
        assert_eq!(!bench.obstacle(keys).await.is_empty(), is_obstacle, "{name}");
    }
}

#[test]
fn a_description_is_one_line_without_the_secret_parts_of_a_url() {
    let described = |keys| check(keys).probe.describe();
    assert_eq!(described(json!({"command": ["a", "b c", "d\n\u{1b}e"]})), r#"command a "b c" "d\n\u{1b}e""#);
    assert_eq!(described(json!({"http": {"url": "https://u:p@a:1/b@c?k=v#f"}})), "POST https://a:1/b@c");
    let query = json!({"urlFromEnv": "URL", "query": "max(\n  up\n)", "above": 0, "below": 1.5});
    assert_eq!(described(json!({"prometheus": query})), "Prometheus at $URL: max( up ) is above 0 and below 1.5");
}
