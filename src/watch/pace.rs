//! How long to wait before looking or running again.

use std::time::Duration;

/// A commit is noticed this soon, however long the interval.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_mins(5);

/// Half the life of a Lease, so that a rollout whose leader died is not left for long.
const STAND_BY: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_BETWEEN_RETRIES: Duration = Duration::from_mins(15);

/// How a run ended, as far as the next one cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Nothing is left that another run could do now.
    Settled,
    /// The same, and later files wait too.
    AwaitsApproval,
    Failed,
    /// Another run has the Lease, or has just changed the cloud.
    StoodBy,
    /// There is a newer revision to apply.
    Superseded,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    interval: Duration,
    /// Consecutive failures.
    failures: u32,
}

impl Pace {
    pub fn new(interval: Duration) -> Self {
        Self { interval, failures: 0 }
    }

    pub fn after_look(&mut self, worked: bool) -> Duration {
        let usual = self.interval.min(LOOK_EVERY);
        if worked { self.reset(usual) } else { self.back_off(usual, LONGEST_BETWEEN_LOOKS) }
    }

    pub fn after_run(&mut self, end: End) -> Duration {
        match end {
            End::Settled | End::AwaitsApproval => self.reset(self.interval),
            End::StoodBy => self.reset(self.interval.min(STAND_BY)),
            End::Superseded => self.reset(Duration::ZERO),
            End::Failed => self.back_off(self.interval.min(FIRST_RETRY), LONGEST_BETWEEN_RETRIES),
        }
    }

    fn reset(&mut self, pause: Duration) -> Duration {
        self.failures = 0;
        pause
    }

    fn back_off(&mut self, first: Duration, longest: Duration) -> Duration {
        let pause = first.saturating_mul(2u32.saturating_pow(self.failures)).min(longest);
        self.failures = self.failures.saturating_add(1);
        pause
    }
}

/// Shortens `pause` by up to a tenth, so that replicas and clusters do not all call at once. `chance` is from 0 to 1.
pub fn spread(pause: Duration, chance: f64) -> Duration {
    pause.mul_f64(1.0 - chance / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_double_the_wait_up_to_a_limit_and_one_success_forgets_them() {
        let mut pace = Pace::new(Duration::from_mins(5));
        let waits: Vec<_> = (0..100).map(|_| pace.after_run(End::Failed).as_secs()).collect();
        assert_eq!((&waits[..6], waits[99]), (&[30, 60, 120, 240, 480, 900][..], 900));
        let ends = [End::Settled, End::Failed, End::StoodBy, End::Superseded];
        assert_eq!(ends.map(|end| pace.after_run(end).as_secs()), [300, 30, 15, 0]);
        assert_eq!([false, false, true].map(|worked| pace.after_look(worked).as_secs()), [30, 60, 30]);
    }
}
