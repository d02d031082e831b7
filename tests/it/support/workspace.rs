//! Runs the real binary in a folder of its own, with nothing of the caller's environment.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use git2::{IndexAddOption, Oid, Repository, ResetType, Signature, Time};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// Only so that a hang fails its test instead of the whole run.
const DEADLINE: Duration = Duration::from_secs(300);

pub struct Workspace {
    root: TempDir,
}

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self { root: TempDir::new().unwrap() };
        fs::create_dir(workspace.folder()).unwrap();
        workspace
    }

    /// Where commands run. Its parent is `HOME`.
    pub fn folder(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap()
    }

    /// Commits every file, a minute after the previous commit. The first call makes the folder a repository.
    pub fn commit(&self) -> Oid {
        let repository = Repository::init(self.folder()).unwrap();
        let mut index = repository.index().unwrap();
        index.add_all(["*"], IndexAddOption::DEFAULT, None).unwrap();
        index.update_all(["*"], None).unwrap();
        index.write().unwrap();
        let tree = repository.find_tree(index.write_tree().unwrap()).unwrap();
        let parent = repository.head().and_then(|head| head.peel_to_commit()).ok();
        let time = parent.as_ref().map_or(1_700_000_000, |parent| parent.time().seconds() + 60);
        let author = Signature::new("test", "test@example.com", &Time::new(time, 0)).unwrap();
        repository.commit(Some("HEAD"), &author, &author, "Change", &tree, &Vec::from_iter(&parent)).unwrap()
    }

    pub fn check_out(&self, commit: Oid) {
        let repository = Repository::open(self.folder()).unwrap();
        repository.reset(&repository.find_object(commit, None).unwrap(), ResetType::Hard, None).unwrap();
    }

    /// The binary, with no credentials and with a closed loopback port for AWS.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_poolwright"));
        command.args(arguments).current_dir(self.folder()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.root.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Running::start(&mut self.command(arguments)).finish()
    }
}

/// A process, which is killed when this is dropped.
pub struct Running {
    child: Child,
    arguments: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let into = |file: &NamedTempFile| File::create(file.path()).unwrap();
        let child = command.stdout(into(&stdout)).stderr(into(&stderr)).spawn().unwrap();
        Self { child, arguments: format!("{:?}", Vec::from_iter(command.get_args())), stdout, stderr }
    }

    /// Waits until `text` is on standard error.
    #[track_caller]
    pub fn until_it_says(mut self, text: &str) -> Self {
        let started = Instant::now();
        loop {
            let ended = self.child.try_wait().unwrap().is_some();
            let said = fs::read_to_string(self.stderr.path()).unwrap();
            if said.contains(text) {
                return self;
            }
            assert!(!ended && started.elapsed() < DEADLINE, "{} never said {text:?}:\n{said}", self.arguments);
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// All that is on standard error so far.
    pub fn said(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Sends a signal such as `INT`.
    pub fn signal(self, name: &str) -> Self {
        let sent = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.child.id().to_string()]).status();
        assert!(sent.unwrap().success());
        self
    }

    pub fn finish(self) -> Outcome {
        self.kill_when(|| false).expect("it was not killed")
    }

    /// The outcome, or `None` if `condition` held first and the process got SIGKILL.
    pub fn kill_when(mut self, condition: impl Fn() -> bool) -> Option<Outcome> {
        let started = Instant::now();
        let text = |path: &Path| fs::read_to_string(path).unwrap();
        while !condition() {
            if let Some(status) = self.child.try_wait().unwrap() {
                let (stdout, stderr) = (text(self.stdout.path()), text(self.stderr.path()));
                return Some(Outcome { arguments: self.arguments.clone(), code: status.code(), stdout, stderr });
            }
            assert!(started.elapsed() < DEADLINE, "{} hangs:\n{}", self.arguments, text(self.stderr.path()));
            thread::sleep(Duration::from_millis(10));
        }
        None
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only for a process that has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Outcome {
    arguments: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code} from {self}");
        self
    }

    /// On standard output.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout from {self}");
        self
    }

    /// On standard error.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr from {self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn names(self, name: &str) -> Self {
        assert!(self.stdout.contains(name) || self.stderr.contains(name), "expected {name:?} from {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in the output of {self}"))
    }

    /// Of a plan printed as JSON.
    #[track_caller]
    pub fn changes(&self) -> Vec<Value> {
        self.json()["changes"].as_array().unwrap_or_else(|| panic!("no list of changes from {self}")).clone()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arguments, code, stdout, stderr } = self;
        write!(f, "poolwright {arguments}, which exited with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
