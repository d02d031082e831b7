//! Where `action/run` finds the binary, and `action/build`. Scripts that say who they are stand in for poolwright and for cargo.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use super::source;
use crate::support::workspace::{Outcome, Running, Workspace};

const PINNED: (&str, &str) = ("POOLWRIGHT_ACTION_REF", "4f2a9c14f2a9c14f2a9c14f2a9c14f2a9c14f2a9");

struct Runner {
    workspace: Workspace,
    server: String,
}

impl Runner {
    /// With a copy of the action at version 1.2.3, a server whose release of it is the folder `release`, and a cargo
    /// that builds a stand-in. A file `NAME.status` there has the status that `NAME` is answered with.
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let runner = Self { workspace: Workspace::new(), server: format!("http://{}", listener.local_addr().unwrap()) };
        let release = runner.path("release");
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let name = head[0].split(' ').nth(1).unwrap().strip_prefix("/org/tool/releases/download/v1.2.3/");
                let body = name.and_then(|name| fs::read(release.join(name)).ok());
                let (status, body) = body.map_or((404, Vec::new()), |body| (200, body));
                let fault = name.and_then(|name| fs::read_to_string(release.join(format!("{name}.status"))).ok());
                let status = fault.map_or(status, |status| status.parse().unwrap());
                write!(stream, "HTTP/1.0 {status} -\r\nRetry-After: 1\r\nContent-Length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        for name in ["action.yml", "action/lib.sh", "action/run", "action/build/run"] {
            let copy = runner.path("tool").join(name);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(source(name), copy).unwrap();
        }
        fs::create_dir(runner.path("tool/src")).unwrap();
        runner.workspace.write("tool/Cargo.toml", "[package]\nversion = \"1.2.3\"\nrust-version = \"1.95\"\n");
        for name in ["tool/Cargo.lock", "tool/src/main.rs"] {
            runner.workspace.write(name, "");
        }
        runner.script("built", "echo built \"$@\"");
        let cargo = r#"echo "cargo $1 in $PWD with token '${GITHUB_TOKEN:-}'"
            mkdir "$5/release" && cp "$HOME/built" "$5/release/poolwright""#;
        runner.script("bin/cargo", cargo);
        runner
    }

    fn path(&self, name: &str) -> PathBuf {
        self.workspace.folder().join(name)
    }

    fn script(&self, name: &str, body: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.workspace.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// An archive for each target that the release workflow builds. Gives their checksum.
    fn publish(&self) -> String {
        self.script("release/poolwright", "echo released \"$@\" \"$INPUT_GITHUB_TOKEN\"");
        let archive = Command::new("tar").args(["-cz", "poolwright"]).current_dir(self.path("release")).output();
        let archive = archive.unwrap().stdout;
        let sum = hex::encode(Sha256::digest(&archive));
        let workflow = fs::read_to_string(source(".github/workflows/release.yml")).unwrap();
        let mut sums = String::new();
        for target in workflow.lines().filter_map(|line| line.split_once(", target: ")?.1.strip_suffix('}')) {
            self.workspace.write(&format!("release/poolwright-{target}.tar.gz"), &archive);
            sums.push_str(&format!("{sum}  poolwright-{target}.tar.gz\n"));
        }
        self.workspace.write("release/SHA256SUMS", sums);
        let record = workflow.lines().find(|line| line.ends_with(">SOURCE")).unwrap();
        let mut shell = Command::new("bash");
        Running::start(shell.args(["-c", record]).current_dir(self.path("tool"))).finish().exits(0);
        fs::rename(self.path("tool/SOURCE"), self.path("release/SOURCE")).unwrap();
        sum
    }

    fn run(&self, variables: &[(&str, &str)]) -> Outcome {
        self.start(&["tool/action/run"], variables)
    }

    /// The job ends with one error, and nothing is run or built.
    #[track_caller]
    fn refuses(&self, variables: &[(&str, &str)], why: &str) {
        let outcome = self.run(variables).exits(1).prints(why);
        assert!(outcome.stdout.starts_with("::error::") && outcome.stdout.lines().count() == 1, "{outcome}");
    }

    /// A step of `action/build`, and what it hands to the runner.
    fn build(&self, step: &str) -> (Outcome, String) {
        self.workspace.write("handed", "");
        let handed = self.path("handed").display().to_string();
        let variables = [("GITHUB_OUTPUT", &*handed), ("GITHUB_PATH", &handed), ("GITHUB_TOKEN", "secret")];
        (self.start(&["tool/action/build/run", step], &variables), self.workspace.read("handed"))
    }

    fn start(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Outcome {
        let mut command = Command::new("bash");
        command.args(arguments);
        command.current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command.env("HOME", self.path("")).env("RUNNER_TEMP", self.path(""));
        command.env("GITHUB_SERVER_URL", &self.server).env("INPUT_GITHUB_TOKEN", "secret");
        command.env("POOLWRIGHT_ACTION_REPOSITORY", "org/tool").env("POOLWRIGHT_ACTION_REF", "v1.2.3");
        Running::start(command.envs(variables.iter().copied())).finish()
    }
}

#[test]
fn the_input_comes_before_path_and_path_before_the_release() {
    let runner = Runner::new();
    runner.publish();
    assert_eq!(runner.run(&[]).exits(0).stdout, "released github secret\n");

    runner.script("bin/poolwright", "echo installed \"$@\"; exit 3");
    runner.run(&[]).exits(3).prints("installed github").prints("::warning::");
    runner.script("bin/poolwright", "echo poolwright 1.2.3");
    assert_eq!(runner.run(&[]).exits(0).stdout, "poolwright 1.2.3\n");

    runner.script("my $(tool)", "echo given \"$@\"");
    runner.run(&[("INPUT_BINARY", "my $(tool)")]).exits(0).prints("given github");
    let missing = runner.run(&[("INPUT_BINARY", "none\n::warning::50%")]).exits(1).prints("none%0A::warning::50%25");
    assert_eq!(missing.stdout.lines().count(), 1);
}

#[test]
fn a_release_that_cannot_be_verified_is_neither_run_nor_built_around() {
    let runner = Runner::new();
    let sum = runner.publish();
    let sums = runner.workspace.read("release/SHA256SUMS");
    for wrong in [sums.replace(&sum, &"0".repeat(64)), sums.replace("poolwright-", "other-"), String::new()] {
        runner.workspace.write("release/SHA256SUMS", wrong);
        runner.refuses(&[], "does not match its checksum");
    }
    fs::remove_file(runner.path("release/SHA256SUMS")).unwrap();
    runner.refuses(&[], "has no SHA256SUMS");
}

#[test]
fn a_pinned_commit_gets_the_release_that_was_made_from_its_source_and_no_other() {
    let runner = Runner::new();
    runner.publish();
    runner.workspace.write("tool/README.md", "changes nothing that runs");
    for reference in [PINNED.1, "v1", "main"] {
        assert_eq!(runner.run(&[(PINNED.0, reference)]).exits(0).stdout, "released github secret\n");
    }
    for name in ["tool/src/main.rs", "tool/Cargo.lock", "tool/action.yml"] {
        let released = runner.workspace.read(name);
        runner.workspace.write(name, format!("{released}\n"));
        runner.refuses(&[PINNED], "is not that of release v1.2.3");
        runner.workspace.write(name, released);
    }
    runner.workspace.write("tool/Cargo.toml", "version = \"1.3.0\"\n");
    runner.refuses(&[PINNED], "not known to be release v1.3.0");
    runner.refuses(&[("POOLWRIGHT_ACTION_REPOSITORY", "")], "action/build");
}

#[test]
fn a_download_that_fails_ends_the_job_and_starts_no_build() {
    let runner = Runner::new();
    runner.publish();
    for name in ["SOURCE", "SHA256SUMS"] {
        runner.workspace.write(&format!("release/{name}.status"), "503");
        runner.refuses(&[PINNED], "503), so nothing was run; run the job again");
        fs::remove_file(runner.path(&format!("release/{name}.status"))).unwrap();
    }
    let sums = runner.workspace.read("release/SHA256SUMS");
    for (status, why) in [("503", "could not download"), ("404", "has no poolwright-")] {
        for archive in sums.lines().filter_map(|line| line.split(' ').next_back()) {
            runner.workspace.write(&format!("release/{archive}.status"), status);
        }
        runner.refuses(&[], why);
    }
}

#[test]
fn a_build_is_made_once_for_each_source_and_without_the_token() {
    let runner = Runner::new();
    let (_, located) = runner.build("locate");
    let (outcome, path) = runner.build("install");
    outcome.exits(0).prints("/tool with token ''");
    assert!(located.starts_with("key=poolwright-") && located.ends_with(&format!("\nfolder={path}")), "{located}");
    runner.run(&[PINNED, ("PATH", &format!("{}:/usr/bin:/bin", path.trim()))]).exits(0).prints("built github");

    runner.script("bin/cargo", "exit 101");
    let (outcome, again) = runner.build("install");
    assert_eq!((outcome.exits(0).stdout.as_str(), again), ("", path));

    runner.workspace.write("tool/src/main.rs", "changed");
    assert_ne!(runner.build("locate").1.lines().next(), located.lines().next());
    let (outcome, path) = runner.build("install");
    outcome.exits(1).prints("::error::poolwright did not build");
    assert_eq!(path, "");
}
