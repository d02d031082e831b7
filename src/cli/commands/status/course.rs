//! When `status --watch` reads again, and when it ends.

use std::time::{Duration, Instant};

use crate::model::status::Standing;

pub const GIVE_UP_AFTER: Duration = Duration::from_mins(5);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct Course {
    interval: Duration,
    /// Until the next read.
    pub pause: Duration,
    /// As the last good read found it.
    pub standing: Option<Standing>,
    failing_since: Option<Instant>,
}

impl Course {
    pub fn new(interval: Duration) -> Self {
        Self { interval, pause: interval, standing: None, failing_since: None }
    }

    /// Takes in a good read, and says whether the work has ended.
    pub fn has_ended(&mut self, standing: Standing) -> bool {
        (self.pause, self.failing_since) = (self.interval, None);
        // Between two writes of a run, the marks can look like its end, so that has to be seen twice.
        let is_sure = self.standing.replace(standing).is_none_or(|before| before == standing);
        is_sure && standing != Standing::Unfinished
    }

    /// Takes in a failed read, and says whether to give up.
    pub fn gives_up(&mut self, now: Instant) -> bool {
        self.pause = self.pause.saturating_mul(2).min(LONGEST_RETRY);
        now.duration_since(*self.failing_since.get_or_insert(now)) >= GIVE_UP_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::status::Standing::{Settled, Stopped, Unfinished};

    #[test]
    fn an_end_counts_on_the_first_read_or_when_it_is_seen_twice() {
        for end in [Settled, Stopped] {
            assert!(Course::new(Duration::from_secs(5)).has_ended(end));
            let mut course = Course::new(Duration::from_secs(5));
            let ended = [Unfinished, Unfinished, end, Unfinished, end, end].map(|it| course.has_ended(it));
            assert_eq!(ended, [false, false, false, false, false, true]);
        }
    }

    #[test]
    fn reads_have_to_fail_for_five_minutes_whatever_the_interval() {
        for interval in [1, 5, 3600].map(Duration::from_secs) {
            let (mut course, mut now) = (Course::new(interval), Instant::now());
            // A good read starts the count again.
            for _ in 0..2 {
                course.has_ended(Unfinished);
                assert_eq!(course.pause, interval);
                now += course.pause;
                let first = now;
                while !course.gives_up(now) {
                    now += course.pause;
                }
                assert_eq!(course.pause, LONGEST_RETRY);
                assert!((GIVE_UP_AFTER..GIVE_UP_AFTER + LONGEST_RETRY).contains(&(now - first)), "{interval:?}");
            }
        }
    }
}
