//! `watch`'s flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;

use super::log;
use crate::plan::Options;
use crate::session::access::AccessArgs;
use crate::session::stop;

/// Keeps every sum of times far from overflow.
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The config, by its path in the repository, or on disk without --repo; repeat it for several
    #[arg(short, long = "file", value_name = "FILE", default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Only this pool; repeat it for several
    #[arg(long = "pool", value_name = "NAME")]
    pools: Vec<String>,
    /// The repository to fetch, over HTTPS, SSH or file:// [default: none; the files are read from disk]
    #[arg(long, value_name = "URL", env = "POOLWRIGHT_REPO", hide_env_values = true)]
    pub repo: Option<String>,
    /// The branch to follow
    #[arg(long, value_name = "NAME", default_value = "main", requires = "repo")]
    pub branch: String,
    /// A file with the token for HTTPS, read at each fetch [default: the variable POOLWRIGHT_GIT_TOKEN]
    #[arg(long, value_name = "FILE", requires = "repo", value_hint = ValueHint::FilePath)]
    pub token_file: Option<PathBuf>,
    /// The private key for SSH; the host's key has to be in ~/.ssh/known_hosts [default: the SSH agent]
    #[arg(long, value_name = "FILE", requires = "repo", value_hint = ValueHint::FilePath)]
    pub ssh_key: Option<PathBuf>,
    /// How long to wait between runs when nothing is committed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = interval)]
    pub interval: Duration,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464")]
    pub listen: SocketAddr,
    /// Report drift, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Delete the pools that the file no longer has, and remove the policies, attachments and hooks that others added
    #[arg(long)]
    allow_delete: bool,
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    log_format: log::Format,
    #[command(flatten)]
    pub access: AccessArgs,
}

impl Args {
    pub fn start_logging(&self) {
        log::start(self.log_format);
    }

    pub fn options(&self) -> Options {
        let only = self.pools.iter().map(|name| name.as_str().into()).collect();
        Options {
            only,
            allow_delete: self.allow_delete,
            thorough: self.dry_run,
            at_tip: self.repo.is_some(),
            ..Options::default()
        }
    }
}

fn interval(text: &str) -> std::result::Result<Duration, String> {
    let interval = stop::parse_duration(text)?;
    if interval > LONGEST_INTERVAL { Err("write at most 24h".to_owned()) } else { Ok(interval) }
}
