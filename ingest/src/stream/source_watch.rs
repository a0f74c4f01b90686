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
    /// When the merge was first seen to hold events in this term. A source that has sent nothing is silent from then on, so
    /// sources that begin together all count, however long the stream has been there.
    holding_since: Option<Duration>,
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
            Some(traffic) => now.since(traffic.heard_at),
            None => now.since(holding_since),
        }
    }

    /// The record that would let the merge go on, if silence calls for one. An `idle_timeout` of zero means never.
    pub fn due_lull(&mut self, merge: &Merge, idle_timeout: Millis, now: Now) -> Option<Lull> {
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
