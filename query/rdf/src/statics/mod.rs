//! Static graphs as they are passed around: versions, each of which adds and removes triples, by predicate.
//!
//! A predicate's triples are a format version and a size-prefixed LZ4 block of what a [`GraphWriter`] makes.

mod piece;
mod source;

pub use piece::{Piece, PieceKey, PieceWriter, cut_into_pieces};
pub use source::{GraphSource, Selectable, Wanted};

use crate::graph::{GraphWriter, spelt_bytes, take_triple};
use bytes::Bytes;
use gridtide_model::DecodeError;
use std::collections::{BTreeMap, BTreeSet};

/// A static graph, with the old versions that results can still be recomputed from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StaticGraph {
    /// Oldest first. The first is whole, unless they are changes to what their reader has already.
    pub versions: Vec<GraphVersion>,
}

impl StaticGraph {
    /// The versions that make up the latest: the last whole one, and the changes since.
    pub fn since_whole(&self) -> &[GraphVersion] {
        let first = self.versions.iter().rposition(|version| version.is_whole);
        &self.versions[first.unwrap_or(0)..]
    }

    /// A table's versions since its last whole one, each as the table's number of rows and the packed rows that it added.
    pub fn table_parts(&self) -> impl Iterator<Item = (u64, &BTreeMap<String, Bytes>)> {
        self.since_whole()
            .iter()
            .map(|version| (version.triples, &version.added))
    }
}

/// One change to a static graph. A table is passed around in the same way: `added` has a piece of its rows by column,
/// and `triples` counts all its rows up to the end of that piece.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GraphVersion {
    /// The index of its command in the catalogue's log.
    pub index: u64,
    /// The version does not build on the one before.
    pub is_whole: bool,
    /// Packed triples by predicate, so that a worker can be sent only the predicates that it reads.
    pub added: BTreeMap<String, Bytes>,
    pub removed: BTreeMap<String, Bytes>,
    /// The size of the graph with this change.
    pub triples: u64,
}

const FORMAT_VERSION: u8 = 1;
/// The most that a graph may have, uncompressed, if it comes in one request and not in pieces.
pub const MAX_GRAPH_BYTES: usize = 512 << 20;
const MAX_GRAPH_TRIPLES: usize = 8_000_000;
/// LZ4 cannot make a block smaller than this many times.
const MAX_COMPRESSION: usize = 255;

/// Predicate, subject and object, in their stored form. In that order, a predicate's triples lie together.
pub type Triples = BTreeSet<[String; 3]>;

/// The triples of a version that a client packed itself. They are counted before any is kept.
pub fn read_packed(version: GraphVersion) -> Result<Triples, DecodeError> {
    let graph = StaticGraph {
        versions: vec![version],
    };
    let mut count = 0;
    let mut bytes = 0;
    let mut is_text = true;
    replay_within(&graph, MAX_GRAPH_BYTES + 12 * MAX_GRAPH_TRIPLES, |triple, _| {
        count += 1;
        bytes += spelt_bytes(&triple);
        is_text = is_text && triple.iter().all(|term| str::from_utf8(term).is_ok());
    })?;
    check_size(count, bytes).map_err(DecodeError)?;
    if !is_text {
        return Err(DecodeError("a static graph has a term that is not UTF-8".to_owned()));
    }
    unpack(&graph)
}

/// Checks that a graph with this many triples and bytes of terms may be stored.
pub fn check_size(triples: usize, bytes: usize) -> Result<(), String> {
    if triples > MAX_GRAPH_TRIPLES || bytes > MAX_GRAPH_BYTES {
        return Err(format!(
            "a static graph in one request has at most {MAX_GRAPH_TRIPLES} triples and {MAX_GRAPH_BYTES} bytes of terms; \
             `gridtide graph put` takes larger ones"
        ));
    }
    Ok(())
}

/// A packed table for each predicate. The triples must be in order.
pub fn pack<'a>(triples: impl IntoIterator<Item = &'a [String; 3]>) -> BTreeMap<String, Bytes> {
    let triples: Vec<&[String; 3]> = triples.into_iter().collect();
    let mut tables = BTreeMap::new();
    for table in triples.chunk_by(|a, b| a[0] == b[0]) {
        let [predicate, ..] = table[0];
        let mut writer = GraphWriter::default();
        for [predicate, subject, object] in table {
            writer.push([subject, predicate, object].map(|term| term.as_bytes()));
        }
        tables.insert(predicate.clone(), compress(&writer));
    }
    tables
}

/// A packed table that has no triples.
pub fn empty_table() -> Bytes {
    compress(&GraphWriter::default())
}

fn compress(writer: &GraphWriter) -> Bytes {
    let block = lz4_flex::compress_prepend_size(writer.encoded());
    [&[FORMAT_VERSION][..], &block].concat().into()
}

impl GraphVersion {
    /// A version that takes back what this one, which is not whole, has changed.
    pub fn undone(self) -> GraphVersion {
        GraphVersion {
            added: self.removed,
            removed: self.added,
            ..self
        }
    }

    /// The size of what it adds and removes.
    pub fn bytes(&self) -> usize {
        self.added
            .iter()
            .chain(&self.removed)
            .map(|(predicate, table)| predicate.len() + table.len())
            .sum()
    }

    /// With only the predicates that are wanted.
    pub fn narrowed(&self, is_wanted: impl Fn(&str) -> bool) -> GraphVersion {
        let wanted = |tables: &BTreeMap<String, Bytes>| {
            let wanted = tables.iter().filter(|(predicate, _)| is_wanted(predicate));
            wanted
                .map(|(predicate, table)| (predicate.clone(), table.clone()))
                .collect()
        };
        GraphVersion {
            added: wanted(&self.added),
            removed: wanted(&self.removed),
            ..*self
        }
    }
}

/// A version that replaces whatever there was.
pub fn whole(graph: &Triples) -> GraphVersion {
    GraphVersion {
        is_whole: true,
        added: pack(graph),
        triples: graph.len() as u64,
        ..GraphVersion::default()
    }
}

/// Passes on each triple of the latest of `graph`'s versions and those it builds on, oldest first, with whether it is
/// added or removed.
pub fn replay(graph: &StaticGraph, take: impl FnMut([&[u8]; 3], bool)) -> Result<(), DecodeError> {
    // An update's triples are counted less exactly, and a block's size includes the lengths of its terms.
    replay_within(graph, 2 * MAX_GRAPH_BYTES, take)
}

fn replay_within(
    graph: &StaticGraph,
    version_bytes: usize,
    mut take: impl FnMut([&[u8]; 3], bool),
) -> Result<(), DecodeError> {
    for version in graph.since_whole() {
        let mut room = version_bytes;
        for (tables, is_added) in [(&version.removed, false), (&version.added, true)] {
            for table in tables.values() {
                read_table(table, &mut room, |triple| take(triple, is_added))?;
            }
        }
    }
    Ok(())
}

/// Passes on the triples of one packed table, whose terms use up `room`.
fn read_table(table: &[u8], room: &mut usize, mut take: impl FnMut([&[u8]; 3])) -> Result<(), DecodeError> {
    let unfit = || DecodeError("a static graph is damaged, too large, or from a newer gridtide".to_owned());
    let encoded = decompress(table, *room).ok_or_else(unfit)?;
    let mut rest = encoded.as_slice();
    let mut triple: [&[u8]; 3] = [&[]; 3];
    while !rest.is_empty() {
        take_triple(&mut rest, &mut triple).ok_or_else(unfit)?;
        *room = room.checked_sub(spelt_bytes(&triple).max(3)).ok_or_else(unfit)?;
        take(triple);
    }
    Ok(())
}

/// None if the table is damaged, or claims more than `room` bytes.
fn decompress(table: &[u8], room: usize) -> Option<Vec<u8>> {
    let (size, block) = lz4_flex::block::uncompressed_size(table.strip_prefix(&[FORMAT_VERSION])?).ok()?;
    if size > room.min(MAX_COMPRESSION * block.len()) {
        return None;
    }
    lz4_flex::decompress(block, size).ok()
}

/// The latest version of `graph`.
pub fn unpack(graph: &StaticGraph) -> Result<Triples, DecodeError> {
    let mut all = Triples::new();
    replay(graph, |[subject, predicate, object], is_added| {
        let triple = [predicate, subject, object].map(|term| String::from_utf8_lossy(term).into_owned());
        if is_added {
            all.insert(triple);
        } else {
            all.remove(&triple);
        }
    })?;
    Ok(all)
}

/// What makes up `graph` as it was at `index`, with only the predicates that are wanted. None if that is not kept.
pub fn select(graph: &StaticGraph, index: u64, is_wanted: impl Fn(&str) -> bool) -> Option<StaticGraph> {
    let versions = &graph.versions[..graph.versions.partition_point(|version| version.index <= index)];
    let last_whole = versions.iter().rposition(|version| version.is_whole)?;
    Some(StaticGraph {
        versions: versions[last_whole..]
            .iter()
            .map(|version| version.narrowed(&is_wanted))
            .collect(),
    })
}
