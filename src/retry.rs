//! The pauses between attempts at Kubernetes, Compute Engine, GitHub and the OIDC endpoint. AWS has its own.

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
