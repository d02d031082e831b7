//! A folder with a `cluster.yaml`, and the Compute Engine fake in `tests/gce`, whose docstring describes the protocol.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use super::configs::{patched, waits};
use super::workspace::{Outcome, Running, Workspace};

pub struct Project {
    fake: Mutex<(Child, BufReader<ChildStdout>)>,
    pub workspace: Workspace,
    pub kubeconfig: Option<PathBuf>,
}

impl Project {
    /// The project `shop` with these groups, and a file that rolls those whose names start with `web`.
    pub fn with(groups: Value) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gce/serve");
        let mut child = Command::new(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(script);
        let answers = BufReader::new(child.stdout.take().unwrap());
        let project = Self { fake: Mutex::new((child, answers)), workspace: Workspace::new(), kubeconfig: None };
        project.tell(json!({ "groups": groups }));
        project.sign_in("dummy-refresh-token");
        let rollout = patched(waits("0s", None), json!({"maxSurge": 1}));
        let entry = json!({"match": "mig:namePrefix=web,min=1,max=2", "project": "shop", "rollout": rollout});
        project.workspace.write("cluster.yaml", json!({"clusterName": "prod", "discover": [entry]}).to_string());
        project
    }

    /// With a credentials file whose token endpoint is the fake, nothing asks Google or a metadata server.
    pub fn sign_in(&self, refresh_token: &str) {
        let credentials = json!({
            "type": "authorized_user", "client_id": "test", "client_secret": "dummy-client-secret",
            "refresh_token": refresh_token, "token_uri": format!("{}/token", self.address()),
        });
        self.workspace.write("google.json", credentials.to_string());
    }

    /// Gives the fake's state, which must hold no breach of Google's document.
    #[track_caller]
    pub fn tell(&self, command: Value) -> Value {
        let (child, answers) = &mut *self.fake.lock().unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "{command}").unwrap();
        let state: Value = serde_json::from_str(&answers.lines().next().expect("the fake runs").unwrap()).unwrap();
        assert_eq!(state["breaches"], json!([]));
        state
    }

    fn address(&self) -> String {
        self.tell(json!({}))["address"].as_str().unwrap().to_owned()
    }

    /// The methods that changed a group, or were meant to, in order.
    pub fn writes(&self) -> Vec<String> {
        let state = self.tell(json!({}));
        let writes = state["calls"].as_array().unwrap().iter().filter(|call| call["body"] != json!({}));
        writes.map(|call| call["method"].as_str().unwrap().rsplit('.').next().unwrap().to_owned()).collect()
    }

    /// It has no AWS credentials.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.workspace.command(arguments);
        command.env("GOOGLE_APPLICATION_CREDENTIALS", self.workspace.folder().join("google.json"));
        command.env("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", format!("{}/compute/v1/", self.address()));
        command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let outcome = Running::start(&mut self.command(arguments)).finish();
        self.tell(json!({}));
        assert!(!outcome.to_string().contains("dummy-"), "a credential was printed by {outcome}");
        outcome
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // `wait` closes the fake's input, at which it exits.
        let _ = self.fake.get_mut().unwrap_or_else(PoisonError::into_inner).0.wait();
    }
}
