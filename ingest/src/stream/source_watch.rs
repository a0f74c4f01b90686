//! What a stream's leader knows of the sources that the stream merges: which have batches under way, and which are silent.

use gridtide_model::{Merge, Millis, SILENCE};
use gridtide_node::Now;
use gridtide_proto::internal::Lull;
use std::collections::BTreeMap;
use std::time::Duration;

/// How many of a source's batches may be in the log and not yet applied. Only applying one shows whether the source is ahead.
const MAX_UNAPPLIED: usize = 2;

#[derive(Default)]
struct Traffic {
    /// The source's batches that wait to be appended.
    queued: usize,
    unapplied: usize,
    /// When the last of its batches was answered.
    heard_at: Duration,
}

#[derive(Default)]
pub(super) struct SourceWatch {
    /// By the name of the queue, for those that have had a batch in this term.
    traffic: BTreeMap<String, Traffic>,
    /// When the merge was first seen to hold events, since this term or its latest beginning. No silence counts from before, so
    /// sources that begin together are all waited for, however long the stream has been there.
    holding_since: Option<Duration>,
    /// [`Merge::beginnings`], as last seen.
    beginnings: u64,
}

impl SourceWatch {
    fn traffic_of(&mut self, source: &str) -> &mut Traffic {
        self.traffic.entry(source.to_owned()).or_default()
    }

    pub fn note_queued(&mut self, source: &str) {
        self.traffic_of(source).queued += 1;
    }

    /// A batch has left the queue, for the log or to be refused.
    pub fn note_dequeued(&mut self, source: &str, now: Now) {
        let traffic = self.traffic_of(source);
        traffic.queued -= 1;
        traffic.heard_at = now.steady;
    }

    pub fn note_appended(&mut self, source: &str) {
        self.traffic_of(source).unapplied += 1;
    }

    pub fn note_applied(&mut self, source: &str, now: Now) {
        let traffic = self.traffic_of(source);
        traffic.unapplied -= 1;
        traffic.heard_at = now.steady;
    }

    pub fn has_queued(&self, source: &str) -> bool {
        self.traffic.get(source).is_some_and(|traffic| traffic.queued > 0)
    }

    pub fn has_room_in_log(&self, source: &str) -> bool {
        let traffic = self.traffic.get(source);
        traffic.is_none_or(|traffic| traffic.unapplied < MAX_UNAPPLIED)
    }

    fn silence(&self, source: &str, holding_since: Duration, now: Now) -> Duration {
        match self.traffic.get(source) {
            Some(traffic) if traffic.queued + traffic.unapplied > 0 => Duration::ZERO,
            Some(traffic) => now.since(traffic.heard_at.max(holding_since)),
            None => now.since(holding_since),
        }
    }

    /// The record that would let the merge go on, if silence calls for one. An `idle_timeout` of zero means never.
    pub fn due_lull(&mut self, merge: &Merge, idle_timeout: Millis, now: Now) -> Option<Lull> {
        if self.beginnings != merge.beginnings() {
            self.beginnings = merge.beginnings();
            self.holding_since = None;
        }
        if merge.held() == 0 {
            return None;
        }
        let holding_since = *self.holding_since.get_or_insert(now.steady);
        let mut lull = Lull::default();
        for source in merge.awaited() {
            let silence = self.silence(source.name, holding_since, now);
            let has_timed_out = idle_timeout > Millis::ZERO && silence.as_millis() as i64 >= idle_timeout.0;
            if source.may_idle && has_timed_out {
                lull.idle.push(source.name.to_owned());
            } else if source.may_pause && silence >= SILENCE {
                lull.paused.push(source.name.to_owned());
            }
        }
        (lull != Lull::default() || merge.is_stalled()).then_some(lull)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_model::{Admission, Boundary, EventBatch, Settings, Trip};
    use std::sync::Arc;

    fn at(second: u64) -> Now {
        Now {
            steady: Duration::from_secs(second),
            uptime: Duration::from_secs(second),
            wall_micros: 0,
        }
    }

    #[test]
    fn silence_from_before_a_reset_makes_no_source_idle() {
        let settings = Settings {
            sources: vec!["north".to_owned(), "south".to_owned()],
            ..Settings::default()
        };
        let mut merge = Merge::new(&settings);
        let mut watch = SourceWatch::default();
        let send_north = |merge: &mut Merge| {
            let trips = EventBatch::of_trips([Trip::default()]);
            merge.hold(Arc::new(trips), "north", 0);
            merge.reach("north", Boundary::EndOfFile);
        };
        let timeout = Millis::seconds(10);
        send_north(&mut merge);
        watch.note_queued("south");
        watch.note_dequeued("south", at(0));
        assert_eq!(watch.due_lull(&merge, timeout, at(0)), None);

        merge.reset(&mut Admission::new(&settings), Millis::ZERO);
        send_north(&mut merge);
        assert_eq!(watch.due_lull(&merge, timeout, at(30)), None);
        assert_eq!(watch.due_lull(&merge, timeout, at(40)).unwrap().idle, ["south"]);
    }
}
