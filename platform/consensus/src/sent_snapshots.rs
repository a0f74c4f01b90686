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
    use crate::{ATTACHMENT_PREFIX, Attachment, LogFolder, Replica, ReplicaSettings, SnapshotWork, StateMachine};
    use bytes::Bytes;
    use gridtide_storage::{Disk, MemoryDisk, StorageError};
    use std::collections::VecDeque;
    use std::sync::Arc;

    const ELECTION_TICKS: usize = 10;
    const STATE: &[u8] = &[7; 10_000];
    const ATTACHED_BYTES: usize = 20_000;

    struct Blob {
        state: Bytes,
        attachments: Vec<Attachment>,
        disk: Arc<dyn Disk>,
    }

    impl StateMachine for Blob {
        fn apply(&mut self, _: u64, _: Bytes) -> Result<bool, String> {
            Ok(false)
        }

        fn snapshot(&mut self) -> SnapshotWork {
            SnapshotWork::done(self.state.to_vec())
        }

        fn restore(&mut self, _: u64, state: Bytes) -> Result<(), String> {
            self.state = state;
            Ok(())
        }

        fn attachments_of(&self, _: &Bytes) -> Result<Vec<Attachment>, String> {
            Ok(self.attachments.clone())
        }

        fn verify_attachment(&self, Attachment { name, .. }: &Attachment) -> Result<(), StorageError> {
            let number = name.strip_prefix(ATTACHMENT_PREFIX).unwrap().parse().unwrap();
            if self.disk.read(name)? == contents(number) {
                return Ok(());
            }
            Err(self.disk.damaged(name, "it differs"))
        }
    }

    fn contents(attachment: usize) -> Vec<u8> {
        (0..ATTACHED_BYTES)
            .map(|place| (place % 251 + attachment) as u8)
            .collect()
    }

    /// Has a blank replica join a leader. A snapshot takes `transit_ticks` and holds up the bulk lane behind it, unless
    /// it is among the first `lost`. Every third piece of an attachment is lost too. Returns how many snapshots were sent
    /// until the newcomer voted.
    fn snapshots_sent(transit_ticks: usize, lost: usize, attachments: usize) -> usize {
        join(transit_ticks, lost, (0..attachments).map(contents).collect()).unwrap()
    }

    /// As `snapshots_sent`, with the contents of the leader's attachments. Fails if the leader stops.
    fn join(transit_ticks: usize, lost: usize, files: Vec<Vec<u8>>) -> Result<usize, StorageError> {
        let settings = |id| ReplicaSettings {
            id,
            election_ticks: ELECTION_TICKS,
            segment_bytes: 500,
            seed: 1,
        };
        let [own_folder, new_folder] = [blank_folder(), blank_folder()];
        let attachment = |number: usize| {
            let name = format!("{ATTACHMENT_PREFIX}{number}");
            own_folder.disk().unwrap().write(&name, &files[number]).unwrap();
            let bytes = ATTACHED_BYTES as u64;
            Attachment { name, bytes }
        };
        let attachments: Vec<Attachment> = (0..files.len()).map(attachment).collect();
        let [mut state, mut copy] = [(STATE, &own_folder), (&[], &new_folder)].map(|(state, folder)| Blob {
            disk: folder.disk().unwrap(),
            state: Bytes::from_static(state),
            attachments: attachments.clone(),
        });
        let mut leader = Replica::found(own_folder, settings(1), &[1], &mut state).unwrap();
        let mut newcomer = Replica::open(new_folder.clone(), settings(2), &mut copy).unwrap();
        let mut pieces = 0;
        // Each message with the tick before which it cannot arrive.
        let mut bulk_lane: VecDeque<(usize, Bytes)> = VecDeque::new();
        let mut sent = 0;
        for tick in 0..100 * ELECTION_TICKS {
            leader.tick();
            newcomer.tick();
            leader.reconcile(&[1, 2]);
            while leader.advance(&mut state)? {}
            leader.sweep_attachments(&state, Vec::new())?;
            for message in leader.take_messages() {
                let is_snapshot = message.bytes.len() > STATE.len();
                sent += usize::from(is_snapshot);
                let is_piece = !is_snapshot && message.bytes.len() > 1000;
                pieces += usize::from(is_piece);
                if is_piece && pieces % 3 == 0 {
                    continue;
                }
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
            newcomer.sweep_attachments(&copy, Vec::new()).unwrap();
            for message in newcomer.take_messages() {
                leader.step(&message.bytes).unwrap();
            }
            if newcomer.voters() == [1, 2] {
                assert_eq!(copy.state, STATE);
                for (number, attachment) in attachments.iter().enumerate() {
                    assert!(new_folder.disk().unwrap().read(&attachment.name).unwrap() == contents(number));
                }
                return Ok(sent);
            }
        }
        panic!("the newcomer never caught up");
    }

    fn blank_folder() -> LogFolder {
        LogFolder::new(&(Arc::new(MemoryDisk::default()) as _), "log")
    }

    #[test]
    fn a_slow_snapshot_is_sent_once() {
        assert_eq!(snapshots_sent(30 * ELECTION_TICKS, 0, 0), 1);
    }

    #[test]
    fn a_lost_snapshot_is_sent_again() {
        assert_eq!(snapshots_sent(0, 3, 0), 4);
        assert_eq!(snapshots_sent(30 * ELECTION_TICKS, 1, 0), 2);
    }

    #[test]
    fn a_snapshot_is_sent_once_however_long_its_attachments_take() {
        assert_eq!(snapshots_sent(0, 0, 3), 1);
    }

    #[test]
    fn a_damaged_attachment_stops_its_holder_and_does_not_spread() {
        let error = join(0, 0, vec![contents(0), contents(7)]).unwrap_err().to_string();
        assert!(error.contains("attached.1 is damaged"), "{error}");
    }
}
