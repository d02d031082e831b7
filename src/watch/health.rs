//! Liveness and readiness. Each loop says when it will next report, and is unhealthy only if it misses that time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

const GRACE: Duration = Duration::from_mins(1);

pub struct Health(Mutex<State>);

struct State {
    look_due: Instant,
    run_due: Instant,
    has_read: bool,
}

impl Health {
    pub fn new() -> Self {
        let now = Instant::now();
        Self(Mutex::new(State { look_due: now, run_due: now, has_read: false }))
    }

    pub fn expect_look_within(&self, limit: Duration) {
        self.state().look_due = Instant::now() + limit;
    }

    pub fn expect_run_within(&self, limit: Duration) {
        self.state().run_due = Instant::now() + limit;
    }

    pub fn config_was_read(&self) {
        self.state().has_read = true;
    }

    /// Why a restart would help, if it would.
    pub fn stuck(&self, now: Instant) -> Option<&'static str> {
        let state = self.state();
        let dues = [(state.run_due, "the run is stuck"), (state.look_due, "reading the config is stuck")];
        dues.into_iter().find(|(due, _)| now > *due + GRACE).map(|(_, why)| why)
    }

    /// Why the process is not ready. An outage after the first read does not count, because an unready replica would
    /// use up the disruption budget that lets its own node be drained.
    pub fn unready(&self, now: Instant) -> Option<&'static str> {
        self.stuck(now).or_else(|| (!self.state().has_read).then_some("the config has not been read yet"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hours_of_work_are_healthy_and_silence_from_either_loop_is_not() {
        let (health, limit) = (Health::new(), Duration::from_mins(20));
        for _ in 0..100 {
            health.expect_look_within(limit);
            health.expect_run_within(limit);
            tokio::time::advance(limit).await;
            assert_eq!(health.stuck(Instant::now()), None);
        }
        let later = Instant::now() + GRACE * 2;
        assert_eq!(health.stuck(later), Some("the run is stuck"));
        health.expect_run_within(limit);
        assert_eq!(health.stuck(later), Some("reading the config is stuck"));
    }
}
