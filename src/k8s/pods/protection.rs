//! The annotations by which a pod asks not to be evicted.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::labels::Labels;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

const UNITS: [(&str, f64); 8] =
    [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("μs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];

/// The annotation as `key=value`, and when it stops holding.
///
/// As for Karpenter, a value that is neither `true` nor a positive duration is no annotation at all, and a duration
/// has no end until the pod has started.
pub fn of(annotations: &Labels, started: Option<Timestamp>) -> Option<(String, Option<Timestamp>)> {
    if annotations.get(SAFE_TO_EVICT).is_some_and(|value| value == "false") {
        return Some((format!("{SAFE_TO_EVICT}=false"), None));
    }
    let value = annotations.get(DO_NOT_DISRUPT)?;
    let lasts = if value == "true" { None } else { Some(go_duration(value)?) };
    let end = started.zip(lasts).and_then(|(started, lasts)| started.checked_add(lasts).ok());
    Some((format!("{DO_NOT_DISRUPT}={value}"), end))
}

/// Parses a positive Go duration, such as `1h30m` or `1.5h`.
fn go_duration(text: &str) -> Option<Duration> {
    let is_numeric = |it: char| it.is_ascii_digit() || it == '.';
    let (mut rest, mut seconds) = (text.strip_prefix('+').unwrap_or(text), 0.0);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|it| !is_numeric(it))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        seconds += number.parse::<f64>().ok()? * UNITS.iter().find(|(name, _)| *name == unit)?.1;
        rest = tail;
    }
    Duration::try_from_secs_f64(seconds).ok().filter(|it| i64::try_from(it.as_nanos()).is_ok_and(|nanos| nanos > 0))
}
