//! How many calls one service gets at once and, once it has throttled, how many a second.
//!
//! AWS throttles by rate, from a bucket of tokens that the whole account shares. Fewer calls at once would still take
//! each token as it appears. So the rate is halved at a refusal and climbs back slowly, which lets the bucket refill
//! for cluster-autoscaler.
//!
//! The SDK's adaptive retry fails `a_long_run_leaves_tokens_in_the_bucket_for_cluster_autoscaler`: it climbs back to
//! the limit within seconds, and nearly a quarter of the autoscaler's calls are then refused.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

/// In calls a second. At this rate or above, only the concurrency limit applies.
const UNPACED: f64 = 100.0;

/// The lowest rate. Throttling at this rate is caused by other callers, and a run still has to finish.
const SLOWEST: f64 = 5.0;

/// What the rate gains in a second without a refusal.
const RECOVERY: f64 = 1.0;

pub struct RateLimiter {
    slots: Semaphore,
    /// Held while waiting for the next start, so that calls start in turn.
    last_start: tokio::sync::Mutex<Instant>,
    last_cut: Mutex<Option<Cut>>,
}

#[derive(Clone, Copy)]
struct Cut {
    to: f64,
    at: Instant,
}

/// The right to have one call in flight.
pub struct Slot<'a> {
    rate_limiter: &'a RateLimiter,
    started: Instant,
    _permit: Option<SemaphorePermit<'a>>,
}

impl RateLimiter {
    pub fn new(width: usize) -> Self {
        Self { slots: Semaphore::new(width), last_start: Instant::now().into(), last_cut: Mutex::default() }
    }

    pub async fn enter(&self) -> Slot<'_> {
        // Acquiring fails only on a closed semaphore, and this one is never closed.
        let permit = self.slots.acquire().await.ok();
        let mut last_start = self.last_start.lock().await;
        let rate = self.rate();
        if rate < UNPACED {
            sleep_until(*last_start + Duration::from_secs_f64(rate.recip())).await;
        }
        *last_start = Instant::now();
        Slot { rate_limiter: self, started: *last_start, _permit: permit }
    }

    fn rate(&self) -> f64 {
        self.last_cut().map_or(UNPACED, |cut| (cut.to + RECOVERY * cut.at.elapsed().as_secs_f64()).min(UNPACED))
    }

    fn last_cut(&self) -> MutexGuard<'_, Option<Cut>> {
        self.last_cut.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Halves the rate, unless this call started before the last cut and so was sent at the old rate.
    pub fn throttled(&self) {
        let to = (self.rate_limiter.rate() / 2.0).max(SLOWEST);
        let mut last_cut = self.rate_limiter.last_cut();
        if last_cut.is_none_or(|cut| cut.at < self.started) {
            *last_cut = Some(Cut { to, at: Instant::now() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_refusals_halves_the_rate_once_and_time_restores_it() {
        let rate_limiter = RateLimiter::new(4);
        let burst = [rate_limiter.enter().await, rate_limiter.enter().await, rate_limiter.enter().await];
        burst.into_iter().for_each(|slot| slot.throttled());
        assert_eq!(rate_limiter.rate(), 50.0);
        for expected in [25.0, 12.0, 6.0, 5.0, 5.0] {
            rate_limiter.enter().await.throttled();
            assert_eq!(rate_limiter.rate().floor(), expected);
        }
        tokio::time::advance(Duration::from_secs(95)).await;
        let recovered = Instant::now();
        for _ in 0..1000 {
            rate_limiter.enter().await;
        }
        assert_eq!(recovered.elapsed(), Duration::ZERO);
    }
}
