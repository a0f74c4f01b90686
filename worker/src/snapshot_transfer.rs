//! Copies the parts of snapshots between workers, a piece at a time, and discards those that the coordinator names.
//!
//! A part's state comes first, and then each spilled file that it needs and that is not here yet. The same thread drives
//! the [`SnapshotWriter`].

use crate::snapshot_store::SnapshotStore;
use crate::snapshot_writer::SnapshotWriter;
use crate::spill_files::{FileUses, failure};
use crate::tasks::Resources;
use gridtide_model::PartId;
use gridtide_node::{Core, Fault, HEARTBEAT, Now, Post, Setup};
use gridtide_plans::Failure;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Envelope, SnapshotPiece};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);
const MAX_ATTEMPTS: u32 = 10;

/// How far the fetching of one snapshot has come.
struct Transfer {
    /// How many bytes of the state have arrived.
    received: u64,
    /// The spilled files that are still to come. The last is next, once the state is complete.
    missing: Vec<u64>,
    /// What has arrived of that next file.
    file: Vec<u8>,
    /// The files that are needed and are here.
    present: FileUses,
    /// How often the next piece was asked for, and when last.
    attempts: u32,
    asked_at: Duration,
}

impl Transfer {
    fn new(store: &SnapshotStore) -> Transfer {
        Transfer {
            received: 0,
            missing: Vec::new(),
            file: Vec::new(),
            present: FileUses::new(&store.spill_files),
            attempts: 0,
            asked_at: Duration::ZERO,
        }
    }

    /// Which file the next piece is of, or None for the state, and its offset.
    fn next_piece(&self, state_bytes: u64) -> (Option<u64>, u64) {
        match self.missing.last() {
            Some(file) if self.received >= state_bytes => (Some(*file), self.file.len() as u64),
            _ => (None, self.received),
        }
    }

    fn take_of_state(&mut self, piece: &SnapshotPiece, store: &SnapshotStore) -> Result<(), Failure> {
        store.write(piece.id(), piece.offset, &piece.bytes)?;
        self.received += piece.bytes.len() as u64;
        let needs = piece.needs.iter().copied();
        self.missing.extend(needs.filter(|file| !self.present.add(*file)));
        Ok(())
    }

    fn take_of_file(&mut self, piece: &SnapshotPiece, store: &SnapshotStore) -> Result<(), Failure> {
        self.file.extend_from_slice(&piece.bytes);
        if !piece.ends_file {
            return Ok(());
        }
        let written = store.spill_files.write(&std::mem::take(&mut self.file))?;
        self.present.add(written);
        store.spill_files.release(written);
        if self.missing.pop() != Some(written) {
            return Err(failure("a file that it has spilled to is damaged"));
        }
        Ok(())
    }
}

pub(crate) struct SnapshotTransfer {
    post: Post,
    snapshot_store: Arc<SnapshotStore>,
    snapshot_writer: Arc<SnapshotWriter>,
    piece_bytes: u64,
    transfers: BTreeMap<PartId, Transfer>,
}

impl SnapshotTransfer {
    pub fn new(setup: &Setup, resources: &Resources) -> SnapshotTransfer {
        SnapshotTransfer {
            post: Post::new(setup),
            snapshot_store: resources.snapshot_store.clone(),
            snapshot_writer: resources.snapshot_writer.clone(),
            piece_bytes: setup.tuning.segment_bytes.min(4 << 20),
            transfers: BTreeMap::new(),
        }
    }

    pub fn takes(envelope: &Envelope) -> bool {
        matches!(
            envelope.body,
            Some(Body::SnapshotOrders(_) | Body::SnapshotRequest(_) | Body::SnapshotPiece(_))
        )
    }

    /// The piece that another worker asks for, if this worker has the snapshot and can read it.
    fn piece(&self, request: &SnapshotPiece) -> Option<SnapshotPiece> {
        let store = &self.snapshot_store;
        let (id, offset) = (request.id(), request.offset);
        let snapshot = store.get(id)?;
        let size = request
            .file
            .map_or(Some(snapshot.bytes), |file| store.spill_files.size_of(file))?;
        let end = size.min(offset.saturating_add(self.piece_bytes));
        let read = match request.file {
            Some(file) => store.spill_files.read(file, offset.min(end)..end),
            None => store.read(id, offset.min(end)..end),
        };
        let is_first = request.file.is_none() && offset == 0;
        match read {
            Ok(bytes) => Some(SnapshotPiece {
                id: id.0,
                offset,
                bytes: bytes.into(),
                file: request.file,
                ends_file: request.file.is_some() && end == size,
                needs: if is_first { store.needs_of(id) } else { Vec::new() },
            }),
            Err(failure) => {
                tracing::warn!("a snapshot cannot be read, and is discarded: {failure}");
                self.snapshot_store.discard(id);
                None
            }
        }
    }

    /// Stores a piece if it is the next of a wanted snapshot. The last piece adds the snapshot to the store.
    fn take_piece(&mut self, piece: &SnapshotPiece) -> Result<(), Failure> {
        let id = piece.id();
        let snapshot = self
            .snapshot_store
            .wanted()
            .get(&id)
            .and_then(|source| source.part.clone());
        let (Some(transfer), Some(snapshot)) = (self.transfers.get_mut(&id), snapshot) else {
            return Ok(());
        };
        if transfer.next_piece(snapshot.bytes) != (piece.file, piece.offset) {
            return Ok(());
        }
        transfer.attempts = 0;
        match piece.file {
            Some(_) => transfer.take_of_file(piece, &self.snapshot_store)?,
            None => transfer.take_of_state(piece, &self.snapshot_store)?,
        }
        if transfer.received >= snapshot.bytes && transfer.missing.is_empty() {
            let needs = transfer.present.ids.iter().copied().collect();
            self.snapshot_store.add(snapshot, needs)?;
            self.end(id);
        }
        Ok(())
    }

    fn end(&mut self, id: PartId) {
        self.transfers.remove(&id);
        self.snapshot_store.wanted().remove(&id);
    }

    fn give_up(&mut self, id: PartId) {
        self.snapshot_store.discard(id);
        self.end(id);
    }

    /// Asks for the next piece of each wanted snapshot, unless an answer may still be on its way.
    fn ask(&mut self, now: Now) {
        let wanted = self.snapshot_store.wanted().clone();
        for (id, source) in wanted {
            let transfer = self
                .transfers
                .entry(id)
                .or_insert_with(|| Transfer::new(&self.snapshot_store));
            if transfer.attempts > MAX_ATTEMPTS {
                self.give_up(id);
            } else if transfer.attempts == 0 || now.since(transfer.asked_at) >= ASK_AGAIN_AFTER {
                transfer.attempts += 1;
                transfer.asked_at = now.steady;
                let (file, offset) = transfer.next_piece(source.part.as_ref().map_or(0, |part| part.bytes));
                let request = SnapshotPiece {
                    id: id.0,
                    file,
                    offset,
                    ..SnapshotPiece::default()
                };
                let holder = source.holder();
                self.post
                    .send_to_address(source.address, Some(holder), Body::SnapshotRequest(request));
            }
        }
    }
}

impl Core for SnapshotTransfer {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        if !self.post.is_addressee(&envelope) {
            return Ok(());
        }
        self.post.speak_for(envelope.cluster);
        let sender = envelope.sender();
        match envelope.body {
            Some(Body::SnapshotOrders(orders)) => {
                for id in orders.discard() {
                    self.give_up(id);
                }
                for source in &orders.fetch {
                    self.snapshot_store.want(source);
                }
            }
            Some(Body::SnapshotRequest(request)) => {
                if let Some(piece) = self.piece(&request) {
                    self.post
                        .send_to_address(envelope.from_address, Some(sender), Body::SnapshotPiece(piece));
                }
            }
            Some(Body::SnapshotPiece(piece)) => {
                if let Err(failure) = self.take_piece(&piece) {
                    tracing::warn!("cannot keep a copy of a snapshot: {failure}");
                    self.give_up(piece.id());
                }
            }
            _ => {}
        }
        self.tick(now)
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        self.ask(now);
        Ok(())
    }

    /// A piece that arrives is followed up at once. Ticks only begin a transfer or a write, or ask again.
    fn tick_interval(&self) -> Duration {
        HEARTBEAT
    }

    fn advance(&mut self, _: Now) -> Result<bool, Fault> {
        Ok(self.snapshot_writer.advance())
    }

    fn post(&mut self) -> &mut Post {
        &mut self.post
    }
}
