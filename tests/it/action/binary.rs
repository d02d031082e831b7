//! Where `action/run` finds the binary. Scripts that say who they are stand in for poolwright and for cargo.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use super::source;
use crate::support::workspace::{Outcome, Running, Workspace};

struct Runner {
    workspace: Workspace,
    server: String,
}

impl Runner {
    /// With a server whose release `v1.2.3` is the folder `release`, and a cargo that builds a stand-in.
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
                write!(stream, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        runner.script("built", "echo built \"$@\"");
        let cargo = r#"echo "cargo $1 in $PWD with token '${INPUT_GITHUB_TOKEN:-}'"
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
        sum
    }

    fn run(&self, variables: &[(&str, &str)]) -> Outcome {
        let mut command = Command::new(source("action/run"));
        command.current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command
            .env("HOME", self.path(""))
            .env("RUNNER_TEMP", self.path(""))
            .env("GITHUB_ACTION_PATH", source("action"));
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
    runner.run(&[]).exits(3).prints("installed github");

    runner.script("my $(tool)", "echo given \"$@\"");
    runner.run(&[("INPUT_BINARY", "my $(tool)")]).exits(0).prints("given github");
    let missing = runner.run(&[("INPUT_BINARY", "none\n::warning::50%")]).exits(1).prints("none%0A::warning::50%25");
    assert_eq!(missing.stdout.lines().count(), 1);
}

#[test]
fn a_release_that_cannot_be_verified_is_neither_run_nor_built_around() {
    let runner = Runner::new();
    let sum = runner.publish();
    let refused = |why| {
        let outcome = runner.run(&[]).exits(1).prints(why);
        assert!(outcome.stdout.starts_with("::error::") && outcome.stdout.lines().count() == 1, "{outcome}");
    };
    let sums = runner.workspace.read("release/SHA256SUMS");
    for wrong in [sums.replace(&sum, &"0".repeat(64)), sums.replace("poolwright-", "other-"), String::new()] {
        runner.workspace.write("release/SHA256SUMS", wrong);
        refused("does not match its checksum");
    }
    fs::remove_file(runner.path("release/SHA256SUMS")).unwrap();
    refused("has no SHA256SUMS");
}

#[test]
fn a_ref_without_a_release_is_built_from_its_own_source_without_the_token() {
    let runner = Runner::new();
    runner.publish();
    let build = format!("cargo build in {} with token ''", source("action").display());
    for reference in ["main", ""] {
        runner.run(&[("POOLWRIGHT_ACTION_REF", reference)]).exits(0).prints(&build).prints("built github");
    }
    runner.script("bin/cargo", "exit 101");
    runner.run(&[("POOLWRIGHT_ACTION_REF", "main")]).exits(1).prints("::error::poolwright did not build");
}
