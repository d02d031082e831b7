//! A real gitea with one repository, which answers on GitHub's routes for comments and issues.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::workspace::Running;

pub const USER: &str = "ci";
pub const REPOSITORY: &str = "ci/infra";
/// A fixed port, so it must run in a network namespace of its own.
pub const URL: &str = "http://127.0.0.1:3000";
const NOBODY: u32 = 65534;

const SETTINGS: &str = "
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = 3000
ROOT_URL = http://127.0.0.1:3000/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
";

pub struct Gitea {
    _server: Running,
    _home: TempDir,
    pub token: String,
}

impl Gitea {
    pub fn start(program: &Path) -> Self {
        let home = TempDir::new().unwrap();
        let (copy, settings) = (home.path().join("gitea"), home.path().join("app.ini"));
        fs::write(&settings, SETTINGS).unwrap();
        // gitea must not run as root, and root's cache is closed to the user who runs it then.
        fs::copy(program, &copy).unwrap();
        let is_root = fs::metadata(&copy).unwrap().uid() == 0;
        for path in [home.path(), &settings].into_iter().filter(|_| is_root) {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let gitea = |arguments: &str| {
            let mut command = Command::new(&copy);
            command.arg("--work-path").arg(home.path()).arg("--config").arg(&settings).args(arguments.split(' '));
            command
                .env_clear()
                .env("HOME", home.path())
                .env("USER", "gitea")
                .env("PATH", "/usr/local/bin:/usr/bin:/bin");
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            Running::start(command.current_dir(home.path()).stdin(Stdio::null()))
        };
        gitea("migrate").finish().exits(0);
        let user = format!("admin user create --username {USER} --email {USER}@example.com --random-password");
        let made = gitea(&format!("{user} --must-change-password=false --access-token")).finish().exits(0);
        let line = made.stdout.lines().find(|line| line.contains("Access token")).expect("a token");
        let token = line.split(' ').next_back().unwrap().to_owned();
        let started = Self { _server: gitea("web"), _home: home, token };
        started.when_ready("POST", "user/repos", json!({"name": "infra", "default_branch": "main"}));
        started
    }

    /// A list under the repository, such as `issues/1/comments`.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.repository("GET", &format!("/{path}"), Value::Null)).unwrap()
    }

    #[track_caller]
    pub fn repository(&self, method: &str, path: &str, body: Value) -> Value {
        self.when_ready(method, &format!("repos/{REPOSITORY}{path}"), body)
    }

    /// Asks again while gitea starts, or takes in a push in the background.
    #[track_caller]
    fn when_ready(&self, method: &str, path: &str, body: Value) -> Value {
        let mut curl = Command::new("curl");
        curl.args(["-q", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--request", method]);
        curl.args(["--header", &format!("Authorization: token {}", self.token), &format!("{URL}/api/v1/{path}")]);
        if !body.is_null() {
            curl.args(["--header", "Content-Type: application/json", "--data", &body.to_string()]);
        }
        let started = Instant::now();
        loop {
            let reply = Running::start(&mut curl).finish();
            if reply.code == Some(0) {
                return serde_json::from_str(&reply.stdout).unwrap_or_default();
            }
            assert!(started.elapsed() < Duration::from_secs(90), "gitea goes on refusing {reply}");
            std::thread::sleep(Duration::from_millis(300));
        }
    }
}
