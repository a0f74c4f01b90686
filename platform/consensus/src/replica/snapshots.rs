//! A replica's part in sending snapshots with [attachments](crate::attachments), and in keeping and deleting those.

use super::{Replica, Result};
use crate::StateMachine;
use crate::attachments::{self, Arrival, Attachment, COMPLAINT_OFFSET, is_probe_for};
use crate::wire::Piece;
use raft::StateRole;
use raft::eraftpb::{Message, MessageType};

/// A piece of an attachment is as large as this many of the log's segments, up to a limit.
const SEGMENTS_PER_PIECE: u64 = 4;
const MAX_PIECE_BYTES: u64 = 1 << 20;
/// The log is no longer kept for a follower that has been silent for this many election timeouts.
const PATIENCE_TIMEOUTS: usize = 5;

impl Replica {
    /// Keeps a snapshot that Raft may install, and the probes for one that is kept. Any other message is given back.
    pub(super) fn hold_back_snapshot(&mut self, message: Message) -> Option<Message> {
        let is_probe = self
            .arrival
            .as_ref()
            .is_some_and(|arrival| arrival.is_probed_by(&message))
            || self
                .sent_snapshot
                .as_ref()
                .is_some_and(|sent| is_probe_for(sent, &message));
        if is_probe {
            return None;
        }
        if message.msg_type != MessageType::MsgSnapshot || !self.may_install(&message) {
            return Some(message);
        }
        self.sent_snapshot = Some(message);
        None
    }

    /// Raft ignores a snapshot from a former leader, and one that brings nothing new.
    fn may_install(&self, message: &Message) -> bool {
        let index = message.get_snapshot().get_metadata().index;
        message.term >= self.term() && index > self.node.raft.raft_log.committed
    }

    /// Asks for what the snapshot that is held back still lacks, or gives it to Raft if that is nothing.
    pub(super) fn fetch_attachments(&mut self, machine: &impl StateMachine) -> Result<()> {
        if let Some(arrival) = &mut self.arrival {
            let complaints = arrival.verify(machine, self.node.store().log.disk())?;
            self.arrival.take_if(|_| !complaints.is_empty());
            self.pieces_outbox.extend(complaints);
        }
        if let Some(message) = self.sent_snapshot.take() {
            let attachments = machine.attachments_of(&message.get_snapshot().data);
            let attachments = attachments.map_err(|problem| self.log().damaged(&problem))?;
            self.arrival = Some(Arrival::new(message, attachments, self.log().disk())?);
        }
        let Some(mut arrival) = self.arrival.take() else {
            return Ok(());
        };
        if arrival.is_complete() {
            // Only messages from strangers are refused.
            let _ = self.node.step(arrival.message);
        } else if !arrival.is_hopeless() && self.may_install(&arrival.message) {
            self.pieces_outbox
                .extend(arrival.request(self.settings.election_ticks / 2));
            self.arrival = Some(arrival);
        }
        Ok(())
    }

    /// Verifies the attachment that a follower has complained about, unless it has been deleted since.
    pub(super) fn look_into_complaint(&mut self, machine: &impl StateMachine) -> Result<()> {
        let Some(name) = self.complaint.take() else {
            return Ok(());
        };
        if !self.attached.values().flatten().any(|attached| *attached == name) {
            return Ok(());
        }
        let bytes = self.log().disk().open(&name)?.size();
        machine.verify_attachment(&Attachment { name, bytes })
    }

    pub(super) fn send_piece(&mut self, request: Piece) -> Result<()> {
        if request.offset == COMPLAINT_OFFSET {
            self.complaint = Some(request.name);
            return Ok(());
        }
        let max_bytes = self.settings.segment_bytes.saturating_mul(SEGMENTS_PER_PIECE);
        let max_bytes = max_bytes.min(MAX_PIECE_BYTES);
        let answer = attachments::answer(request, self.settings.id, max_bytes, self.log().disk())?;
        self.pieces_outbox.push(answer);
        Ok(())
    }

    pub(super) fn take_piece(&mut self, piece: &Piece) -> Result<()> {
        match &mut self.arrival {
            Some(arrival) => arrival.take(piece, self.node.store().log.disk()),
            None => Ok(()),
        }
    }

    pub(super) fn tick_transfers(&mut self) {
        if let Some(arrival) = &mut self.arrival {
            arrival.tick();
        }
        for ticks in self.silences.values_mut() {
            *ticks += 1;
        }
        let patience = PATIENCE_TIMEOUTS * self.settings.election_ticks;
        self.silences.retain(|_, ticks| *ticks < patience);
    }

    /// On the leader, the entry after which the followers that are in touch still need the log. A log that is compacted
    /// further while one of them fetches a large snapshot would never let it catch up.
    pub fn needed_by_followers(&self) -> Option<u64> {
        if self.node.raft.state != StateRole::Leader {
            return None;
        }
        let followers = self.node.raft.prs().iter();
        followers
            .filter(|(id, _)| self.silences.contains_key(id))
            .map(|(_, progress)| progress.matched.max(progress.pending_snapshot))
            .min()
    }

    /// Deletes the attachments that no snapshot names, and that are not among those which the state machine has `in_use`. This
    /// must be called before the first message is stepped.
    pub fn sweep_attachments(&mut self, machine: &impl StateMachine, in_use: Vec<String>) -> Result<()> {
        let log = &self.node.store().log;
        // A snapshot that is being written may name attachments that are in use no longer.
        let Some(snapshots) = log.settled_snapshots() else {
            return Ok(());
        };
        self.attached.retain(|index, _| snapshots.contains(index));
        for index in snapshots {
            if !self.attached.contains_key(index) {
                let attachments = machine.attachments_of(&log.snapshot(*index)?.data);
                let attachments = attachments.map_err(|problem| log.damaged(&problem))?;
                let names = attachments.into_iter().map(|attachment| attachment.name);
                self.attached.insert(*index, names.collect());
            }
        }

        let mut wanted = in_use;
        wanted.extend(self.attached.values().flatten().cloned());
        let arriving = self.arrival.iter().flat_map(|arrival| &arrival.attachments);
        wanted.extend(arriving.map(|attachment| attachment.name.clone()));
        wanted.sort_unstable();
        wanted.dedup();
        if self.swept_to.as_ref() != Some(&wanted) {
            attachments::sweep(log.disk(), &wanted)?;
            self.swept_to = Some(wanted);
        }
        Ok(())
    }
}
