//! `watch`: apply a branch or a mounted folder for as long as the process lives.
//!
//! Three things run side by side: `origin` publishes the newest revision, `reconciler` applies it, and `server`
//! answers probes. Nothing that happens after the flags are checked ends any of them, except a signal.

mod health;
mod log;
mod metrics;
mod origin;
mod pace;
mod reconciler;
mod reporter;
mod revision;
mod server;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueHint;

use self::health::Health;
use self::metrics::Metrics;
use self::origin::Origin;
use self::reconciler::Reconciler;
use crate::cli::context::AccessArgs;
use crate::cli::error::{Exit, Result};
use crate::cli::stop::{self, Deadline};
use crate::plan::Options;

/// Keeps every sum of times far from overflow.
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The config, by its path in the repository, or on disk without --repo; repeat it for several
    #[arg(short, long = "file", value_name = "FILE", default_value = "cluster.yaml", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Only this pool; repeat it for several
    #[arg(long = "pool", value_name = "NAME")]
    pools: Vec<String>,
    /// The repository to fetch, over HTTPS, SSH or file:// [default: none; the files are read from disk]
    #[arg(long, value_name = "URL", env = "POOLWRIGHT_REPO", hide_env_values = true)]
    repo: Option<String>,
    /// The branch to follow
    #[arg(long, value_name = "NAME", default_value = "main", requires = "repo")]
    branch: String,
    /// A file with the token for HTTPS, read at each fetch [default: the variable POOLWRIGHT_GIT_TOKEN]
    #[arg(long, value_name = "FILE", requires = "repo", value_hint = ValueHint::FilePath)]
    token_file: Option<PathBuf>,
    /// The private key for SSH; the host's key has to be in ~/.ssh/known_hosts [default: the SSH agent]
    #[arg(long, value_name = "FILE", requires = "repo", value_hint = ValueHint::FilePath)]
    ssh_key: Option<PathBuf>,
    /// How long to wait between runs when nothing is committed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = interval)]
    interval: Duration,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464")]
    listen: SocketAddr,
    /// Report drift, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete the pools that the file no longer has, and remove the policies, attachments and hooks that others added
    #[arg(long)]
    allow_delete: bool,
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    log_format: log::Format,
    #[command(flatten)]
    access: AccessArgs,
}

/// What the probes and Prometheus are told.
struct Vitals {
    health: Health,
    metrics: Metrics,
}

impl Args {
    pub fn start_logging(&self) {
        log::start(self.log_format);
    }

    fn options(&self) -> Options {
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

pub async fn run(args: &Args) -> Result<Exit> {
    let origin = Origin::of(args)?;
    let signal = pin!(stop::listen(Deadline::after(None))?);
    let vitals = Arc::new(Vitals { health: Health::new(), metrics: Metrics::new() });
    server::start(args.listen, Arc::clone(&vitals)).await?;
    let (publish, newest) = tokio::sync::watch::channel(None);
    let reconciler = Reconciler::new(args, &vitals, newest);
    tokio::select! {
        never = origin.follow(&publish, &vitals) => match never {},
        reason = reconciler.run(signal) => tracing::info!("stopped: {reason}"),
    }
    Ok(Exit::Done)
}
