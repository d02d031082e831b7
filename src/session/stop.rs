//! What ends a run early: a signal, or `--timeout`.

use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

use futures::future::maybe_done;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::error::{Error, Result};
use crate::model::{duration, words};

/// Reads a duration such as `90s`, `15m` or `1h30m` from the command line.
pub fn parse_duration(text: &str) -> std::result::Result<Duration, String> {
    duration::parse(text)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "write a duration such as 90s, 15m or 1h30m".to_owned())
}

/// When a command's `--timeout` runs out.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout))))
    }

    async fn passed(self) -> String {
        let Some((deadline, timeout)) = self.0 else { return std::future::pending().await };
        tokio::time::sleep_until(deadline).await;
        format!("the --timeout of {} ran out", words::span(timeout.as_secs()))
    }
}

/// Takes over SIGINT and SIGTERM, and gives a future that yields the reason to stop, each time it is awaited.
pub fn listen(deadline: Deadline) -> Result<impl Future<Output = String>> {
    let listen = |kind| signal(kind).map_err(|cause| Error::new(format!("could not listen for signals: {cause}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let mut first = Box::pin(maybe_done(async move {
        tokio::select! {
            _ = interrupt.recv() => "interrupted by SIGINT".to_owned(),
            _ = terminate.recv() => "interrupted by SIGTERM".to_owned(),
            reason = deadline.passed() => reason,
        }
    }));
    // The future stays ready: a run can finish just as it is stopped, and the next file's run then awaits it again.
    Ok(poll_fn(move |context| {
        ready!(first.as_mut().poll(context));
        Poll::Ready(first.as_mut().output_mut().cloned().unwrap_or_default())
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stop_holds_for_every_later_run() {
        let mut stop = std::pin::pin!(listen(Deadline::after(Some(Duration::from_secs(5)))).ok().unwrap());
        let reason = (&mut stop).await;
        assert!(reason.contains("--timeout"), "{reason}");
        assert_eq!(stop.await, reason);
    }
}
