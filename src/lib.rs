//! poolwright keeps Kubernetes node pools equal to a `cluster.yaml` in git.
//!
//! The product is the binary. This library only holds its entry point, [`run`].

#![forbid(unsafe_code)]

mod action;
mod autoscaler;
mod aws;
mod checks;
mod cli;
mod config;
mod desired;
mod diagnostic;
mod diff;
mod export;
mod gce;
mod git;
mod github;
mod image;
mod import;
mod k8s;
mod model;
mod notify;
mod permissions;
mod plan;
mod ports;
mod render;
mod retry;
mod rollout;
mod run;
mod session;
mod sim;
#[cfg(test)]
mod testing;
mod watch;

/// Runs the command line of this process and gives its exit code.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
