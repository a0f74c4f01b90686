//! The triples of static graphs, as records on disk.
//!
//! The pieces of a graph's base never change. Updates go into an *overlay*, with a
//! record for each triple in which the graph now differs from its pieces. So an update costs what it changes. A *journal*
//! keeps the updates for as long as results need older versions, which are the latest with those updates taken back.

mod reading;
#[cfg(test)]
mod tests;

pub use reading::StoredGraph;

use super::Registry;
use super::bases::{REMOVED_AT_ONCE, key_in};
use super::keys::{Key, Table};
use gridtide_model::DecodeError;
use gridtide_proto::internal::{self, GraphBase, StoredPiece};
use gridtide_rdf::GraphWriter;
use gridtide_rdf::statics::{self, GraphVersion, Piece, PieceKey, StaticGraph};
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

fn key_bytes(key: PieceKey) -> Vec<u8> {
    [&key.predicate.to_be_bytes()[..], &key.pair.to_be_bytes()].concat()
}

fn overlay_key(base: u64, triple: [&[u8]; 3]) -> Key {
    let [subject, _, object] = triple;
    let hash = xxh3_128(subject).rotate_left(1) ^ xxh3_128(object);
    key_in(Table::Overlay, base)
        .then(&key_bytes(PieceKey::of(triple)))
        .then(&hash.to_be_bytes())
}

pub fn stored_piece(piece: Piece) -> StoredPiece {
    StoredPiece {
        predicate: piece.predicate,
        first_key: key_bytes(piece.first).into(),
        last_key: key_bytes(piece.last).into(),
        triples: piece.triples,
        table: piece.table,
    }
}

impl Registry {
    fn note_predicate(&mut self, base: u64, predicate: &str) {
        let hash = PieceKey::of_predicate(predicate.as_bytes());
        self.records
            .0
            .insert(&key_in(Table::Predicates, base).then(&hash.to_be_bytes()), predicate);
    }

    pub(crate) fn add_pieces(&mut self, base: &mut GraphBase, pieces: &[StoredPiece]) {
        for piece in pieces {
            self.note_predicate(base.id, &piece.predicate);
            self.records
                .0
                .insert(&key_in(Table::Pieces, base.id).then(&piece.last_key), &piece.table);
            base.bytes += piece.table.len() as u64;
        }
    }

    /// Applies a change, which adds only triples that the graph lacks and removes only those that it has.
    pub(crate) fn change_triples(&mut self, base: &mut GraphBase, change: &GraphVersion) -> Result<(), DecodeError> {
        for predicate in change.added.keys() {
            self.note_predicate(base.id, predicate);
        }
        let versions = vec![change.clone()];
        let mut writer = GraphWriter::default();
        base.changed_at = change.index;
        statics::replay(&StaticGraph { versions }, |triple, is_added| {
            let key = overlay_key(base.id, triple);
            // The triple is then again as the pieces have it.
            if let Some(opposite) = self.records.0.get(&key) {
                self.records.0.remove(&key);
                base.bytes -= (key.len() + opposite.len()) as u64;
                return;
            }
            writer.clear();
            writer.push(triple);
            let record = [&[u8::from(is_added)], writer.encoded()].concat();
            base.bytes += (key.len() + record.len()) as u64;
            self.records.0.insert(&key, record);
        })
    }

    /// Keeps a change that has been applied, so that the graph can still be read as it was before.
    pub(crate) fn add_to_journal(&mut self, base: &mut GraphBase, change: GraphVersion) {
        let key = key_in(Table::GraphJournal, base.id).number(change.index);
        base.first_change.get_or_insert(change.index);
        let record = internal::GraphVersion::from(change).encode_to_vec();
        base.bytes += record.len() as u64;
        self.records.0.insert(&key, record);
    }

    /// Drops from the journal the changes up to `index`, or as many as one command may.
    pub(crate) fn trim_journal(&mut self, base: &mut GraphBase, index: u64) {
        let journal = key_in(Table::GraphJournal, base.id);
        let first = journal.clone().number(base.first_change.unwrap_or(u64::MAX));
        let entries = self.records.scan(&journal, &journal, &first, |mut key, change| {
            (key.barrier().0, change.len())
        });
        let entries = Vec::from_iter(entries.take(REMOVED_AT_ONCE + 1));
        let spent = entries.partition_point(|(own, _)| *own <= index).min(REMOVED_AT_ONCE);
        for (own, bytes) in &entries[..spent] {
            self.records.0.remove(&journal.clone().number(*own));
            base.bytes -= *bytes as u64;
            base.kept_from = *own;
        }
        base.first_change = entries.get(spent).map(|(own, _)| *own);
    }
}
