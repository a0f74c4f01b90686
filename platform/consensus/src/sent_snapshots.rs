//! Tells a snapshot that was lost from one that is still on its way.
//!
//! No timeout can: a snapshot may take minutes over a slow link. So while a follower has not answered, the leader sends
//! it a *probe* from time to time, which is an append of no entries directly after the snapshot's last one. A probe
//! travels in the same lane as the snapshot and cannot overtake it. A follower that rejects a probe therefore never got
//! the snapshot, and one that accepts it did. A follower that is down answers nothing, and is sent no more than probes.

use crate::raft_storage::RaftStorage;
use raft::eraftpb::{Message, MessageType};
use raft::{ProgressState, RawNode, SnapshotStatus};
use std::collections::BTreeMap;

struct Sent {
    /// The index and term of the snapshot's last entry.
    index: u64,
    term: u64,
    /// Since it was sent.
    ticks: usize,
}

pub(crate) struct SentSnapshots {
    ticks_per_probe: usize,
    /// By follower, the snapshots that have not been answered.
    unanswered: BTreeMap<u64, Sent>,
}

impl SentSnapshots {
    pub fn new(ticks_per_probe: usize) -> SentSnapshots {
        SentSnapshots {
            ticks_per_probe,
            unanswered: BTreeMap::new(),
        }
    }

    pub fn note_sent(&mut self, messages: &[Message]) {
        for message in messages
            .iter()
            .filter(|message| message.msg_type == MessageType::MsgSnapshot)
        {
            let metadata = message.get_snapshot().get_metadata();
            self.unanswered.insert(
                message.to,
                Sent {
                    index: metadata.index,
                    term: metadata.term,
                    ticks: 0,
                },
            );
        }
    }

    /// Returns the probes that are due.
    pub fn tick(&mut self, node: &RawNode<RaftStorage>) -> Vec<Message> {
        self.unanswered.retain(|follower, _| awaits_snapshot(node, *follower));
        let mut probes = Vec::new();
        for (follower, sent) in &mut self.unanswered {
            sent.ticks += 1;
            if sent.ticks.is_multiple_of(self.ticks_per_probe) {
                probes.push(Message {
                    msg_type: MessageType::MsgAppend,
                    from: node.raft.id,
                    to: *follower,
                    term: node.raft.term,
                    index: sent.index,
                    log_term: sent.term,
                    commit: sent.index,
                    ..Message::default()
                });
            }
        }
        probes
    }

    /// Tells `node` how a snapshot has fared, if `message` answers a probe.
    pub fn hear(&mut self, message: &Message, node: &mut RawNode<RaftStorage>) {
        if message.msg_type != MessageType::MsgAppendResponse || message.term != node.raft.term {
            return;
        }
        let Some(sent) = self.unanswered.get(&message.from) else {
            return;
        };
        // An answer that comes before the first probe has gone is to a probe for an earlier snapshot.
        if sent.ticks < self.ticks_per_probe || message.index < sent.index {
            return;
        }
        if message.reject && message.index > sent.index {
            return;
        }
        let status = if message.reject {
            SnapshotStatus::Failure
        } else {
            SnapshotStatus::Finish
        };
        node.report_snapshot(message.from, status);
        self.unanswered.remove(&message.from);
    }
}

fn awaits_snapshot(node: &RawNode<RaftStorage>, follower: u64) -> bool {
    let progress = node.raft.prs().get(follower);
    node.raft.state == raft::StateRole::Leader
        && progress.is_some_and(|progress| progress.state == ProgressState::Snapshot)
}

#[cfg(test)]
mod tests {
    use crate::{Replica, ReplicaSettings, StateMachine};
    use bytes::Bytes;
    use gridtide_storage::MemoryDisk;
    use std::collections::VecDeque;
    use std::sync::Arc;

    const ELECTION_TICKS: usize = 10;
    const STATE: &[u8] = &[7; 10_000];

    struct Blob(Bytes);

    impl StateMachine for Blob {
        fn apply(&mut self, _: u64, _: Bytes) -> Result<bool, String> {
            Ok(false)
        }

        fn snapshot(&self) -> Vec<u8> {
            self.0.to_vec()
        }

        fn restore(&mut self, _: u64, state: Bytes) -> Result<(), String> {
            self.0 = state;
            Ok(())
        }
    }

    /// Has a blank replica join a leader. A snapshot takes `transit_ticks` and holds up the bulk lane behind it, unless
    /// it is among the first `lost`. Returns how many were sent until the newcomer voted.
    fn snapshots_sent(transit_ticks: usize, lost: usize) -> usize {
        let settings = |id| ReplicaSettings {
            id,
            election_ticks: ELECTION_TICKS,
            segment_bytes: 1 << 20,
            seed: 1,
        };
        let mut state = Blob(Bytes::from_static(STATE));
        let mut copy = Blob(Bytes::new());
        let mut leader = Replica::found(blank_folder(), settings(1), &[1], &mut state).unwrap();
        let mut newcomer = Replica::open(blank_folder(), settings(2), &mut copy).unwrap();
        // Each message with the tick before which it cannot arrive.
        let mut bulk_lane: VecDeque<(usize, Bytes)> = VecDeque::new();
        let mut sent = 0;
        for tick in 0..100 * ELECTION_TICKS {
            leader.tick();
            newcomer.tick();
            leader.reconcile(&[1, 2]);
            while leader.advance(&mut state).unwrap() {}
            for message in leader.take_messages() {
                let is_snapshot = message.bytes.len() > STATE.len();
                sent += usize::from(is_snapshot);
                if !message.is_bulk {
                    newcomer.step(&message.bytes).unwrap();
                } else if !is_snapshot {
                    bulk_lane.push_back((tick, message.bytes));
                } else if sent > lost {
                    bulk_lane.push_back((tick + transit_ticks, message.bytes));
                }
            }
            while let Some((_, bytes)) = bulk_lane.pop_front_if(|(due, _)| *due <= tick) {
                newcomer.step(&bytes).unwrap();
            }
            while newcomer.advance(&mut copy).unwrap() {}
            for message in newcomer.take_messages() {
                leader.step(&message.bytes).unwrap();
            }
            if newcomer.voters() == [1, 2] {
                assert_eq!(copy.0, STATE);
                return sent;
            }
        }
        panic!("the newcomer never caught up");
    }

    fn blank_folder() -> crate::LogFolder {
        crate::LogFolder::new(&(Arc::new(MemoryDisk::default()) as _), "log")
    }

    #[test]
    fn a_slow_snapshot_is_sent_once() {
        assert_eq!(snapshots_sent(30 * ELECTION_TICKS, 0), 1);
    }

    #[test]
    fn a_lost_snapshot_is_sent_again() {
        assert_eq!(snapshots_sent(0, 3), 4);
        assert_eq!(snapshots_sent(30 * ELECTION_TICKS, 1), 2);
    }
}
