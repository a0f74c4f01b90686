//! What static graphs and tables have in common. Each time that one is put it gets a new *base*, whose id begins the keys of
//! all its records.

use super::Registry;
use super::keys::{Key, Table};
use super::records::Records;
use bytes::Bytes;
use gridtide_proto::internal::{self, GraphBase};
use gridtide_rdf::statics::{GraphVersion, StaticGraph};
use prost::Message;
use std::collections::VecDeque;

/// A scan reads more records than the one before, until it reads so many, or this many bytes.
pub(super) const BATCH: usize = 64;
const BATCH_BYTES: usize = 256 << 10;
/// One command removes at most this many records, so that it does not hold up the core's thread.
pub(super) const REMOVED_AT_ONCE: usize = 2000;
/// Fewer go at once if they are large, as the pieces of a table are.
const REMOVED_BYTES_AT_ONCE: usize = 32 << 20;
const TABLES: [Table; 5] = [
    Table::Predicates,
    Table::Pieces,
    Table::Overlay,
    Table::GraphJournal,
    Table::RowPieces,
];

/// Versions that are read from the records as they are asked for.
pub(crate) type Versions = Box<dyn Iterator<Item = GraphVersion> + Send>;

pub(super) fn key_in(table: Table, base: u64) -> Key {
    Key::of(table).number(base)
}

pub(super) fn version_in(record: Bytes) -> GraphVersion {
    internal::GraphVersion::decode(record)
        .expect("a record is as it was written")
        .into()
}

/// The version that was the latest at `index`, with its base. None if it can no longer be read as it was then.
pub(super) fn base_at(graph: &internal::StaticGraph, index: u64) -> Option<(&internal::GraphVersion, GraphBase)> {
    let version = graph.versions.iter().rfind(|version| version.index <= index)?;
    Some((version, version.base.filter(|base| base.kept_from <= index)?))
}

/// Some records of one table, each with what its key has after the base. They are read by batches.
pub(super) struct Cursor {
    records: Records,
    prefix: Vec<u8>,
    /// The key to go on from. None after the last.
    next: Option<Vec<u8>>,
    /// How many records the next scan reads. It starts low, since many readers want only the first.
    batch: usize,
    read: VecDeque<(Vec<u8>, Bytes)>,
}

impl Cursor {
    /// The records of a table whose keys have `start` after the base, from those with `first` after that.
    pub fn new(records: &Records, table: Table, base: u64, start: &[u8], first: &[u8]) -> Cursor {
        let prefix = key_in(table, base).then(start).to_vec();
        Cursor {
            records: records.clone(),
            next: Some([&prefix, first].concat()),
            prefix,
            batch: 1,
            read: VecDeque::new(),
        }
    }
}

impl Iterator for Cursor {
    type Item = (Vec<u8>, Bytes);

    fn next(&mut self) -> Option<Self::Item> {
        if self.read.is_empty() {
            let scan = self
                .records
                .0
                .scan(&self.prefix, &self.next.take()?, |key, value| (key.to_vec(), value));
            self.read.extend(scan.take(self.batch));
            self.next = self.read.get(self.batch - 1).map(|(last, _)| [last, &[0][..]].concat());
            let bytes: usize = self.read.iter().map(|(_, value)| value.len()).sum();
            if bytes < BATCH_BYTES {
                self.batch = BATCH.min(4 * self.batch);
            }
        }
        let (mut key, value) = self.read.pop_front()?;
        Some((key.split_off(1 + size_of::<u64>()), value))
    }
}

impl Registry {
    /// What takes a reader that `has` a static graph or a table as of one index to the `wanted` one, with only the predicates
    /// or columns that it reads. None if that version is not kept.
    pub(crate) fn versions_between(
        &self,
        graph: &internal::StaticGraph,
        has: Option<u64>,
        wanted: u64,
        is_read: impl Fn(&str) -> bool + Clone + Send + 'static,
    ) -> Option<Versions> {
        let (_, base) = base_at(graph, wanted)?;
        let has_this_base =
            |has: &u64| *has <= wanted && base_at(graph, *has).is_some_and(|(_, own)| own.id == base.id);
        let has = has.filter(has_this_base);
        if let Some(table) = self.stored_table(graph, wanted) {
            return Some(Box::new(
                table.versions(has, wanted).map(move |piece| piece.narrowed(&is_read)),
            ));
        }
        let graph = self.stored_graph(graph, wanted)?;
        Some(match has {
            Some(has) => Box::new(graph.changes(has, wanted, is_read)),
            None => Box::new(graph.as_at(wanted, is_read)),
        })
    }

    /// A static graph or a table in memory, with every version that is kept.
    pub fn graph_history(&self, graph: &internal::StaticGraph) -> StaticGraph {
        let mut versions = Vec::new();
        for version in &graph.versions {
            let one = internal::StaticGraph {
                versions: vec![version.clone()],
            };
            let index = version.base.map_or(0, |base| base.kept_from);
            let first = self.versions_between(&one, None, index, |_| true).into_iter().flatten();
            versions.extend(first.map(|version| GraphVersion { index, ..version }));
            let changes = self.versions_between(&one, Some(index), u64::MAX, |_| true);
            versions.extend(changes.into_iter().flatten());
        }
        StaticGraph { versions }
    }

    /// Removes some of a base's records, and tells whether those were the last.
    pub(crate) fn clear_base(&mut self, base: u64) -> bool {
        let records = TABLES.iter().flat_map(|table| {
            let prefix = key_in(*table, base);
            self.records
                .0
                .scan(&prefix, &prefix, |key, value| (key.to_vec(), value.len()))
        });
        let mut keys = Vec::new();
        let mut bytes = 0;
        let mut is_last = true;
        for (key, length) in records {
            if keys.len() == REMOVED_AT_ONCE || bytes > REMOVED_BYTES_AT_ONCE {
                is_last = false;
                break;
            }
            keys.push(key);
            bytes += length;
        }
        for key in &keys {
            self.records.0.remove(key);
        }
        is_last
    }
}
