//! What the probes and Prometheus are told.

use super::health::Health;
use super::metrics::Metrics;

/// What the probes and Prometheus are told.
pub struct Telemetry {
    pub health: Health,
    pub metrics: Metrics,
}
