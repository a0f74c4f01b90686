//! Holds back the messages that are ahead of this coordinator's copy of the catalogue.
//!
//! A command takes effect in a stream as soon as the leader has applied it. Results from after its barrier may then reach
//! another coordinator before the command does, which would give them to a query that the command has paused. So each message
//! says how much of the catalogue it may follow from, and waits here until that much has been applied.

use gridtide_node::NodeId;
use gridtide_proto::internal::Envelope;
use gridtide_proto::internal::envelope::Body;
use prost::Message;
use std::collections::{BTreeMap, VecDeque};

/// Further messages are lost, as any may be. A coordinator that is this far behind soon ends its session.
const MAX_HELD_BYTES: usize = 256 << 20;
/// What a message takes in memory besides its encoded length.
const OVERHEAD_BYTES: usize = size_of::<Envelope>();

/// The index of the catalogue that must have been applied before a message is taken.
pub(crate) fn needed_index(envelope: &Envelope) -> u64 {
    let of_report = match &envelope.body {
        Some(Body::Heartbeat(heartbeat)) => heartbeat.owner.as_ref().map_or(0, |report| report.as_of),
        _ => 0,
    };
    envelope.catalogue_index.max(of_report)
}

#[derive(Default)]
pub(crate) struct HeldMessages {
    /// Each sender's messages stay in order, so a later one waits behind an earlier one.
    by_sender: BTreeMap<NodeId, VecDeque<Envelope>>,
    bytes: usize,
}

impl HeldMessages {
    /// Keeps a message if it must wait, and otherwise gives it back.
    pub fn hold(&mut self, envelope: Envelope, applied: u64) -> Option<Envelope> {
        // Without these, the catalogue would never catch up.
        let is_of_catalogue = matches!(envelope.body, Some(Body::Raft(_) | Body::View(_) | Body::Refusal(_)));
        let must_wait = needed_index(&envelope) > applied || self.by_sender.contains_key(&envelope.sender());
        if is_of_catalogue || !must_wait {
            return Some(envelope);
        }
        if self.bytes < MAX_HELD_BYTES {
            self.bytes += OVERHEAD_BYTES + envelope.encoded_len();
            self.by_sender.entry(envelope.sender()).or_default().push_back(envelope);
        }
        None
    }

    /// Takes out the messages that need wait no longer.
    pub fn release(&mut self, applied: u64) -> Vec<Envelope> {
        let mut released = Vec::new();
        for held in self.by_sender.values_mut() {
            while let Some(envelope) = held.pop_front_if(|envelope| needed_index(envelope) <= applied) {
                self.bytes -= OVERHEAD_BYTES + envelope.encoded_len();
                released.push(envelope);
            }
        }
        self.by_sender.retain(|_, held| !held.is_empty());
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(from: u64, catalogue_index: u64) -> Envelope {
        Envelope {
            from,
            catalogue_index,
            ..Envelope::default()
        }
    }

    #[test]
    fn a_message_waits_for_the_catalogue_and_for_those_before_it_from_its_sender() {
        let mut held = HeldMessages::default();
        assert!(held.hold(message(1, 7), 5).is_none());
        assert!(held.hold(message(1, 0), 5).is_none());
        assert!(held.hold(message(1, 9), 5).is_none());
        assert!(held.hold(message(2, 5), 5).is_some());
        assert_eq!(held.release(6), []);
        assert_eq!(held.release(8), [message(1, 7), message(1, 0)]);
        assert_eq!(held.release(9), [message(1, 9)]);
        assert_eq!(held.bytes, 0);
    }
}
