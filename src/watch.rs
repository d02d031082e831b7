//! `watch`: apply a branch or a mounted folder for as long as the process lives.
//!
//! Three things run side by side: `origin` publishes the newest revision, `reconciler` applies it, and `server`
//! answers probes. Nothing that happens after the flags are checked ends any of them, except a signal.

pub mod args;
mod health;
mod log;
mod metrics;
mod origin;
mod pace;
mod reconciler;
mod reporter;
mod revision;
mod server;
pub mod telemetry;

use std::pin::pin;
use std::sync::Arc;

pub use self::args::Args;
use self::health::Health;
use self::metrics::Metrics;
use self::origin::Origin;
use self::reconciler::Reconciler;
use self::telemetry::Telemetry;
use crate::session::error::{Exit, Result};
use crate::session::stop::{self, Deadline};

pub async fn run(args: &Args) -> Result<Exit> {
    let origin = Origin::of(args)?;
    let signal = pin!(stop::listen(Deadline::after(None))?);
    let telemetry = Arc::new(Telemetry { health: Health::new(), metrics: Metrics::new() });
    server::start(args.listen, Arc::clone(&telemetry)).await?;
    let (publish, newest) = tokio::sync::watch::channel(None);
    let reconciler = Reconciler::new(args, &telemetry, newest);
    tokio::select! {
        never = origin.follow(&publish, &telemetry) => match never {},
        reason = reconciler.run(signal) => tracing::info!("stopped: {reason}"),
    }
    Ok(Exit::Done)
}
