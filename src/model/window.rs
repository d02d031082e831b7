//! The times of the week at which nodes may be disrupted.

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, Zoned};

/// From `start` on each of `days` until the clock next shows `end`, which may be on the day after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub days: Vec<Weekday>,
    pub start: Time,
    pub end: Time,
    pub zone: TimeZone,
}

impl Window {
    pub fn contains(&self, now: Timestamp) -> bool {
        self.around(now).any(|(start, end)| (start.timestamp()..end.timestamp()).contains(&now))
    }

    pub fn next_opening(&self, now: Timestamp) -> Option<Zoned> {
        self.around(now).find(|(start, end)| start.timestamp() > now && start < end).map(|(start, _)| start)
    }

    /// The window's opening and closing times from yesterday on. Two weeks are covered, since a clock change can skip
    /// one whole opening.
    fn around(&self, now: Timestamp) -> impl Iterator<Item = (Zoned, Zoned)> {
        let today = now.to_zoned(self.zone.clone()).date();
        (-1..=14).filter_map(move |offset: i64| {
            let day = today.checked_add(offset.days()).ok().filter(|day| self.days.contains(&day.weekday()))?;
            let last_day = if self.end > self.start { day } else { day.tomorrow().ok()? };
            let start = day.to_datetime(self.start).to_zoned(self.zone.clone()).ok()?;
            Some((start, last_day.to_datetime(self.end).to_zoned(self.zone.clone()).ok()?))
        })
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    fn saturday_night() -> Window {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        Window { days: vec![Weekday::Saturday], start: time(22, 0, 0, 0), end: time(4, 0, 0, 0), zone }
    }

    fn open(at: &str) -> bool {
        saturday_night().contains(at.parse().unwrap())
    }

    #[test]
    fn a_window_belongs_to_the_day_on_which_it_starts() {
        assert!(!open("2026-01-10T21:59:59+01:00"));
        assert!(open("2026-01-10T22:00:00+01:00"));
        assert!(open("2026-01-11T03:59:59+01:00"));
        assert!(!open("2026-01-11T04:00:00+01:00"));
        assert!(!open("2026-01-10T03:00:00+01:00"));
    }

    #[test]
    fn a_window_follows_the_wall_clock_across_a_clock_change() {
        assert!(open("2026-03-29T03:59:00+02:00"));
        assert!(!open("2026-03-29T04:00:00+02:00"));
        assert!(open("2026-10-25T03:59:00+01:00"));
        assert!(!open("2026-10-25T04:00:00+01:00"));
    }

    #[test]
    fn the_next_opening_may_be_a_week_away() {
        let next = saturday_night().next_opening("2026-01-10T23:00:00+01:00".parse().unwrap()).unwrap();
        assert_eq!(next.to_string(), "2026-01-17T22:00:00+01:00[Europe/Berlin]");
    }
}
