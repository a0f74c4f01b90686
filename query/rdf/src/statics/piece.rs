//! A static graph in pieces of some hundred triples, in which any triple is found by reading one.
//!
//! Triples are in the order of their [`PieceKey`]s, and a piece has a stretch of that order with one predicate. Keys are
//! stored, so their hashes must stay as they are.

use super::{GraphVersion, Triples, compress, read_table};
use crate::graph::{GraphWriter, spelt_bytes};
use bytes::Bytes;
use gridtide_model::DecodeError;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// A piece ends once it has this many triples, or this many bytes of terms.
const PIECE_TRIPLES: u32 = 512;
const PIECE_BYTES: usize = 128 << 10;
/// The most that a piece may have. One triple may be far larger than a usual piece.
const MAX_PIECE_BYTES: usize = 64 << 20;

/// Where a triple is in its graph. The triples of one predicate and subject lie together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PieceKey {
    pub predicate: u128,
    /// Half of the subject's hash, and then half of the object's.
    pub pair: u64,
}

impl PieceKey {
    const OBJECT_BITS: u64 = u32::MAX as u64;

    #[inline]
    pub fn of([subject, predicate, object]: [&[u8]; 3]) -> PieceKey {
        PieceKey {
            predicate: PieceKey::of_predicate(predicate),
            pair: PieceKey::pairs_of(subject).start() | xxh3_64(object) & PieceKey::OBJECT_BITS,
        }
    }

    pub fn of_predicate(predicate: &[u8]) -> u128 {
        xxh3_128(predicate)
    }

    /// The pairs that the triples of a subject may have.
    pub fn pairs_of(subject: &[u8]) -> std::ops::RangeInclusive<u64> {
        let hash = xxh3_64(subject);
        hash & !PieceKey::OBJECT_BITS..=hash | PieceKey::OBJECT_BITS
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub predicate: String,
    /// The keys of its first triple and its last.
    pub first: PieceKey,
    pub last: PieceKey,
    pub triples: u32,
    /// Packed as a predicate's triples are in a [`GraphVersion`].
    pub table: Bytes,
}

impl Piece {
    /// Passes on the triples of a piece's table.
    pub fn read(table: &[u8], take: impl FnMut([&[u8]; 3])) -> Result<(), DecodeError> {
        read_table(table, &mut { MAX_PIECE_BYTES }, take)
    }

    /// The piece that a client has packed, if it is what a [`PieceWriter`] would make of its triples.
    pub fn checked(table: &[u8]) -> Result<Piece, DecodeError> {
        let mut writer = PieceWriter::default();
        let mut is_sound = true;
        let mut previous = (PieceKey::default(), Vec::new(), Vec::new());
        Piece::read(table, |triple @ [subject, _, object]| {
            let key = PieceKey::of(triple);
            is_sound &= triple
                .iter()
                .all(|term| str::from_utf8(term).is_ok_and(|term| !term.is_empty()));
            is_sound &= (key, subject, object) > (previous.0, &previous.1[..], &previous.2[..]);
            is_sound &= writer.push(key, triple).is_none();
            previous.0 = key;
            subject.clone_into(&mut previous.1);
            object.clone_into(&mut previous.2);
        })?;
        match writer.finish() {
            Some(piece) if is_sound => Ok(piece),
            _ => Err(DecodeError::new(
                "a piece of a static graph is empty, out of order, or not UTF-8",
            )),
        }
    }

    /// The change that adds its triples.
    pub fn into_version(self) -> GraphVersion {
        GraphVersion {
            added: [(self.predicate, self.table)].into(),
            ..GraphVersion::default()
        }
    }
}

/// Cuts triples into pieces. They must be distinct, and in order of key, subject and object.
#[derive(Default)]
pub struct PieceWriter {
    graph: GraphWriter,
    bytes: usize,
    predicate: String,
    first: PieceKey,
    last: PieceKey,
}

impl PieceWriter {
    /// Returns the piece that has ended before this triple.
    pub fn push(&mut self, key: PieceKey, triple: [&[u8]; 3]) -> Option<Piece> {
        let is_full = self.graph.triples() >= PIECE_TRIPLES || self.bytes >= PIECE_BYTES;
        let ends = key.predicate != self.last.predicate || is_full && key != self.last;
        let ended = if ends { self.finish() } else { None };
        if self.graph.triples() == 0 {
            self.predicate = String::from_utf8_lossy(triple[1]).into_owned();
            self.first = key;
        }
        self.graph.push(triple);
        self.bytes += spelt_bytes(&triple);
        self.last = key;
        ended
    }

    /// The last piece.
    pub fn finish(&mut self) -> Option<Piece> {
        let piece = (self.graph.triples() > 0).then(|| Piece {
            predicate: std::mem::take(&mut self.predicate),
            first: self.first,
            last: self.last,
            triples: self.graph.triples(),
            table: compress(&self.graph),
        });
        self.graph.clear();
        self.bytes = 0;
        piece
    }
}

/// A graph that is in memory, as pieces.
pub fn cut_into_pieces(graph: &Triples) -> Vec<Piece> {
    let triples = graph
        .iter()
        .map(|[predicate, subject, object]| [subject, predicate, object].map(|term| term.as_bytes()));
    let mut keyed = Vec::from_iter(triples.map(|triple| (PieceKey::of(triple), triple)));
    keyed.sort_unstable();
    let mut writer = PieceWriter::default();
    let mut pieces = Vec::from_iter(keyed.into_iter().filter_map(|(key, triple)| writer.push(key, triple)));
    pieces.extend(writer.finish());
    pieces
}
