//! Tells a stream how quiet one of its partitions is, by the boundary of the partition's batches.
//!
//! Only time for which the broker has confirmed that there is nothing more counts, so an outage never passes for silence.

use super::place::Place;
use gridtide_model::SILENCE;
use gridtide_proto::v1::Boundary;
use std::time::{Duration, Instant};

/// A broker's word that nothing followed `place` at a moment.
#[derive(Clone, Copy)]
pub(super) struct CaughtUp {
    pub place: Place,
    pub at: Instant,
    /// The stream's. Zero means never.
    pub idle_timeout: Duration,
}

pub(super) struct QuietWatch {
    /// What follows a batch that has events.
    busy: Boundary,
    last_events_at: Instant,
    /// What the stream was last told.
    told: Boundary,
    told_place: Option<Place>,
}

impl QuietWatch {
    pub fn new(busy: Boundary, now: Instant) -> QuietWatch {
        QuietWatch {
            busy,
            last_events_at: now,
            told: busy,
            told_place: None,
        }
    }

    /// The boundary for a batch of messages. Those that give no event do not end the silence.
    pub fn boundary_after(&mut self, events: usize, now: Instant) -> Boundary {
        if events > 0 {
            self.last_events_at = now;
            self.told = self.busy;
        }
        self.told
    }

    /// The boundary for an empty batch, if the stream has anything to learn from one.
    pub fn news_in(&mut self, caught_up: CaughtUp) -> Option<Boundary> {
        let silence = caught_up.at.saturating_duration_since(self.last_events_at);
        let boundary = if !caught_up.idle_timeout.is_zero() && silence >= caught_up.idle_timeout {
            Boundary::EndOfFile
        } else if silence >= SILENCE {
            Boundary::Unspecified
        } else {
            return None;
        };
        let is_news = (boundary, Some(caught_up.place)) != (self.told, self.told_place);
        self.told = boundary;
        self.told_place = Some(caught_up.place);
        is_news.then_some(boundary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_idle_once_its_broker_has_confirmed_the_whole_timeout_without_an_event() {
        let start = Instant::now();
        let at = |second: u64| start + Duration::from_secs(second);
        let caught_up = |second: u64| CaughtUp {
            place: Place {
                offset: 7,
                fingerprint: 0,
            },
            at: at(second),
            idle_timeout: Duration::from_secs(5),
        };
        let mut watch = QuietWatch::new(Boundary::MidFile, start);
        assert_eq!(watch.news_in(caught_up(0)), None);
        assert_eq!(watch.news_in(caught_up(1)), Some(Boundary::Unspecified));
        assert_eq!(watch.news_in(caught_up(4)), None);
        assert_eq!(watch.boundary_after(0, at(4)), Boundary::Unspecified);
        assert_eq!(watch.news_in(caught_up(5)), Some(Boundary::EndOfFile));
        assert_eq!(watch.boundary_after(0, at(6)), Boundary::EndOfFile);
        assert_eq!(watch.boundary_after(1, at(9)), Boundary::MidFile);
        assert_eq!(watch.news_in(caught_up(8)), None);
    }
}
