//! Lengths of time.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// Reads a duration such as `90s`, `1h30m` or `0`, as files and flags write it.
pub fn parse(text: &str) -> Option<Duration> {
    if text == "0" { Some(Duration::ZERO) } else { text.parse::<SignedDuration>().ok()?.try_into().ok() }
}

/// Zero if `start` is the later of the two, as when it comes from another machine's clock.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
