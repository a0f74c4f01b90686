//! Copies the parts of snapshots between workers, a piece at a time, and discards those that the coordinator names.

use crate::snapshot_store::SnapshotStore;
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
#[derive(Default)]
struct Transfer {
    /// How many bytes have arrived, which is the offset of the next piece.
    received: u64,
    /// How often the next piece was asked for, and when last.
    attempts: u32,
    asked_at: Duration,
}

pub(crate) struct SnapshotTransfer {
    post: Post,
    snapshot_store: Arc<SnapshotStore>,
    piece_bytes: u64,
    transfers: BTreeMap<PartId, Transfer>,
}

impl SnapshotTransfer {
    pub fn new(setup: &Setup, snapshot_store: Arc<SnapshotStore>) -> SnapshotTransfer {
        SnapshotTransfer {
            post: Post::new(setup),
            snapshot_store,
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
    fn piece(&self, id: PartId, offset: u64) -> Option<SnapshotPiece> {
        let snapshot = self.snapshot_store.get(id)?;
        let end = snapshot.bytes.min(offset.saturating_add(self.piece_bytes));
        match self.snapshot_store.read(id, offset.min(end)..end) {
            Ok(bytes) => Some(SnapshotPiece {
                id: id.0,
                offset,
                bytes: bytes.into(),
            }),
            Err(failure) => {
                tracing::warn!("a snapshot cannot be read, and is discarded: {failure}");
                self.snapshot_store.discard(id);
                None
            }
        }
    }

    /// Stores a piece if it is the next of a wanted snapshot. The last piece adds the snapshot to the store.
    fn take_piece(&mut self, id: PartId, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        let snapshot = self
            .snapshot_store
            .wanted()
            .get(&id)
            .and_then(|source| source.part.clone());
        let (Some(transfer), Some(snapshot)) = (self.transfers.get_mut(&id), snapshot) else {
            return Ok(());
        };
        if transfer.received != offset {
            return Ok(());
        }
        self.snapshot_store.write(id, offset, bytes)?;
        *transfer = Transfer {
            received: offset + bytes.len() as u64,
            ..Transfer::default()
        };
        if transfer.received >= snapshot.bytes {
            self.snapshot_store.add(snapshot)?;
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
            let transfer = self.transfers.entry(id).or_default();
            if transfer.attempts > MAX_ATTEMPTS {
                self.give_up(id);
            } else if transfer.attempts == 0 || now.since(transfer.asked_at) >= ASK_AGAIN_AFTER {
                transfer.attempts += 1;
                transfer.asked_at = now.steady;
                let request = SnapshotPiece {
                    id: id.0,
                    offset: transfer.received,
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
                if let Some(piece) = self.piece(request.id(), request.offset) {
                    self.post
                        .send_to_address(envelope.from_address, Some(sender), Body::SnapshotPiece(piece));
                }
            }
            Some(Body::SnapshotPiece(piece)) => {
                if let Err(failure) = self.take_piece(piece.id(), piece.offset, &piece.bytes) {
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

    /// A piece that arrives is followed up at once. Ticks only begin a transfer, or ask again.
    fn tick_interval(&self) -> Duration {
        HEARTBEAT
    }

    fn advance(&mut self, _: Now) -> Result<bool, Fault> {
        Ok(false)
    }

    fn post(&mut self) -> &mut Post {
        &mut self.post
    }
}
