//! The files that go with a snapshot, when a state is too large to be in the snapshot itself.
//!
//! A state machine writes *attachments* into its log's folder, and names them in its snapshots. An attachment never changes,
//! and its name is not used for another on any node. A follower that is sent a snapshot holds it back, fetches the
//! attachments that it lacks a piece at a time, and only then gives the snapshot to Raft.
//!
//! The follower verifies each attachment, so that damage does not spread. It deletes a damaged one and *complains* to the
//! leader, which then verifies its own, and stops if that is damaged too.

use crate::StateMachine;
use crate::wire::{Outgoing, Piece};
use bytes::Bytes;
use gridtide_storage::{Disk, StorageError};
use raft::eraftpb::{Message, MessageType};

type Result<T> = std::result::Result<T, StorageError>;

/// What the name of an attachment begins with. The rest has only letters, digits and dots.
pub const ATTACHMENT_PREFIX: &str = "attached.";
/// A piece that has been asked for this often is given up, with its snapshot. The leader then sends another.
const MAX_ATTEMPTS: usize = 10;
/// A file is synced whenever it has grown by this much, so that no one sync takes long.
const SYNC_BYTES: u64 = 16 << 20;
/// A request for the piece at this offset is a complaint.
pub(crate) const COMPLAINT_OFFSET: u64 = u64::MAX;

#[derive(Clone, Debug)]
pub struct Attachment {
    pub name: String,
    pub bytes: u64,
}

/// The answer to a follower's request. It has no bytes if the attachment has been deleted.
pub(crate) fn answer(request: Piece, own_id: u64, max_bytes: u64, disk: &dyn Disk) -> Result<Outgoing> {
    let mut bytes = Bytes::new();
    if request.name.starts_with(ATTACHMENT_PREFIX) && disk.list()?.contains(&request.name) {
        let file = disk.open(&request.name)?;
        let end = file.size().min(request.offset.saturating_add(max_bytes));
        bytes = file.read(request.offset.min(end)..end)?.into();
    }
    let follower = request.from;
    let piece = Piece {
        from: own_id,
        bytes,
        ..request
    };
    Ok(Outgoing::piece(follower, &piece))
}

/// Deletes the attachments that are not wanted, and what a crash has left of such.
pub(crate) fn sweep(disk: &dyn Disk, wanted: &[String]) -> Result<()> {
    for name in disk.list()? {
        // The draft of a file has that file's name at the end of its own.
        if name.contains(ATTACHMENT_PREFIX) && !wanted.iter().any(|wanted| name.ends_with(wanted)) {
            disk.remove(&name)?;
        }
    }
    Ok(())
}

/// A snapshot from the leader that waits for its attachments.
pub(crate) struct Arrival {
    pub message: Message,
    pub attachments: Vec<Attachment>,
    /// The attachments that are still to be fetched. The last is under way.
    missing: Vec<Attachment>,
    /// The attachments that have come whole, and are yet to be verified.
    unverified: Vec<Attachment>,
    /// How much of the one that is under way has come.
    received: u64,
    /// How often the next piece has been asked for.
    attempts: usize,
    ticks_since_asked: usize,
}

impl Arrival {
    pub fn new(message: Message, attachments: Vec<Attachment>, disk: &dyn Disk) -> Result<Arrival> {
        let names = disk.list()?;
        let mut missing = Vec::new();
        for attachment in &attachments {
            // A file is synced as soon as it is whole, and those that a crash has cut short are deleted at the start.
            let is_here = names.contains(&attachment.name) && disk.open(&attachment.name)?.size() == attachment.bytes;
            if !is_here {
                missing.push(attachment.clone());
            }
        }
        Ok(Arrival {
            message,
            attachments,
            missing,
            unverified: Vec::new(),
            received: 0,
            attempts: 0,
            ticks_since_asked: 0,
        })
    }

    pub fn is_complete(&self) -> bool {
        self.missing.is_empty()
    }

    pub fn is_hopeless(&self) -> bool {
        self.attempts > MAX_ATTEMPTS
    }

    /// Whether `message` is the leader's probe for this snapshot. Rejecting it would say that the snapshot was lost.
    pub fn is_probed_by(&self, message: &Message) -> bool {
        is_probe_for(&self.message, message)
    }

    pub fn tick(&mut self) {
        self.ticks_since_asked += 1;
    }

    /// The request for the next piece, unless the answer to an earlier one may still come.
    pub fn request(&mut self, patience_ticks: usize) -> Option<Outgoing> {
        let attachment = self.missing.last()?;
        if self.attempts > 0 && self.ticks_since_asked < patience_ticks * self.attempts {
            return None;
        }
        self.attempts += 1;
        self.ticks_since_asked = 0;
        let request = Piece {
            from: self.message.to,
            name: attachment.name.clone(),
            offset: self.received,
            bytes: Bytes::new(),
        };
        Some(Outgoing::piece_request(self.message.from, &request))
    }

    /// Stores a piece, if it is the next.
    pub fn take(&mut self, piece: &Piece, disk: &dyn Disk) -> Result<()> {
        let Some(Attachment { name, bytes }) = self.missing.last() else {
            return Ok(());
        };
        if piece.from != self.message.from || piece.name != *name || piece.offset != self.received {
            return Ok(());
        }
        if piece.bytes.is_empty() {
            self.attempts = MAX_ATTEMPTS + 1;
            return Ok(());
        }
        if self.received == 0 {
            disk.write(name, &piece.bytes)?;
        } else {
            disk.append(name, &piece.bytes)?;
        }
        self.attempts = 0;
        self.received += piece.bytes.len() as u64;
        let is_whole = self.received >= *bytes;
        if is_whole || self.received / SYNC_BYTES > piece.offset / SYNC_BYTES {
            disk.sync(name)?;
        }
        if is_whole {
            self.unverified.extend(self.missing.pop());
            self.received = 0;
        }
        Ok(())
    }

    /// Verifies the attachments that have come, and deletes those that are damaged. Returns the complaints about them.
    pub fn verify(&mut self, machine: &impl StateMachine, disk: &dyn Disk) -> Result<Vec<Outgoing>> {
        let mut complaints = Vec::new();
        for attachment in std::mem::take(&mut self.unverified) {
            match machine.verify_attachment(&attachment) {
                Err(StorageError::Damaged { .. }) => disk.remove(&attachment.name)?,
                outcome => {
                    outcome?;
                    continue;
                }
            }
            let complaint = Piece {
                from: self.message.to,
                name: attachment.name,
                offset: COMPLAINT_OFFSET,
                bytes: Bytes::new(),
            };
            complaints.push(Outgoing::piece_request(self.message.from, &complaint));
        }
        Ok(complaints)
    }
}

/// Whether `message` is a probe for the snapshot in `sent`. See [`crate::sent_snapshots`].
pub(crate) fn is_probe_for(sent: &Message, message: &Message) -> bool {
    message.msg_type == MessageType::MsgAppend
        && message.entries.is_empty()
        && (message.from, message.term) == (sent.from, sent.term)
        && message.index == sent.get_snapshot().get_metadata().index
}
