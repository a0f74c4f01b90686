//! A stream's settings, with their defaults.

use crate::v1::StreamSettings;
use crate::{duration, duration_millis};

impl StreamSettings {
    /// Every setting at its default.
    pub fn defaults() -> StreamSettings {
        StreamSettings {
            timezone: Some("UTC".to_owned()),
            lateness: Some(duration(0)),
            max_jump: Some(duration(5 * 60_000)),
            idle_timeout: Some(duration(0)),
            stamp_on_arrival: Some(false),
            retain_for: Some(duration(7 * 86_400_000)),
            retain_bytes: Some(10_000_000_000),
            grid: Some("new-york".to_owned()),
            lacks_fares: Some(false),
            lacks_taxi_ids: Some(false),
        }
    }

    /// These settings, with those that are left out taken from `base`.
    pub fn or(self, base: StreamSettings) -> StreamSettings {
        StreamSettings {
            timezone: self.timezone.or(base.timezone),
            lateness: self.lateness.or(base.lateness),
            max_jump: self.max_jump.or(base.max_jump),
            idle_timeout: self.idle_timeout.or(base.idle_timeout),
            stamp_on_arrival: self.stamp_on_arrival.or(base.stamp_on_arrival),
            retain_for: self.retain_for.or(base.retain_for),
            retain_bytes: self.retain_bytes.or(base.retain_bytes),
            grid: self.grid.or(base.grid),
            lacks_fares: self.lacks_fares.or(base.lacks_fares),
            lacks_taxi_ids: self.lacks_taxi_ids.or(base.lacks_taxi_ids),
        }
    }

    pub fn lateness_millis(&self) -> i64 {
        self.lateness.map_or(0, duration_millis)
    }

    pub fn max_jump_millis(&self) -> i64 {
        self.max_jump.map_or(0, duration_millis)
    }

    pub fn idle_timeout_millis(&self) -> i64 {
        self.idle_timeout.map_or(0, duration_millis)
    }

    pub fn retain_for_millis(&self) -> i64 {
        self.retain_for.map_or(0, duration_millis)
    }
}
