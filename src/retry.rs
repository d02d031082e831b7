//! What the HTTP clients share: the pauses between attempts, and why one failed. Calls to AWS have their own.

use std::time::Duration;

use backon::ExponentialBuilder;

/// Pauses that double from 200 ms to 10 s. Jitter makes each up to twice as long, so that calls which failed together
/// do not return together.
pub fn backoff(attempts: usize) -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(200))
        .with_max_delay(Duration::from_secs(10))
        .with_jitter()
        .with_max_times(attempts.saturating_sub(1))
}

/// The innermost cause, such as "connection refused". The outer ones repeat the URL, which may be a secret.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string()
}
