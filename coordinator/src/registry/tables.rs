//! The rows of tables, as records on disk.
//!
//! A table's base has a record for each piece of its rows, in order. Rows are only ever added, and each piece says at which
//! index. So adding rows costs only those, and an older version is the pieces up to its index.

use super::Registry;
use super::bases::{Cursor, base_at, key_in, version_in};
use super::keys::Table;
use super::records::Records;
use gridtide_cells::table::TablePiece;
use gridtide_proto::internal::{self, GraphBase};
use gridtide_rdf::statics::GraphVersion;
use prost::Message;

/// One base of a table. Later changes to the catalogue do not show in it, so any thread may read it for any time.
pub(crate) struct StoredTable {
    records: Records,
    base: u64,
}

impl Registry {
    /// Stores a piece after the `rows` that a table has, and counts it there. `index` is 0 for the rows that it is put with.
    pub(crate) fn add_rows(&mut self, base: &mut GraphBase, rows: &mut u64, index: u64, piece: TablePiece) {
        *rows += piece.rows;
        let record = internal::GraphVersion {
            index,
            added: piece.columns,
            triples: *rows,
            ..internal::GraphVersion::default()
        }
        .encode_to_vec();
        // The size so far orders the pieces, also those that have columns and no rows.
        let key = key_in(Table::RowPieces, base.id).number(index).number(base.bytes);
        base.bytes += (key.len() + record.len()) as u64;
        self.records.0.insert(&key, record);
    }

    /// A table's base that was the latest at `index`. None if that is not kept, and for a static graph.
    pub(crate) fn stored_table(&self, table: &internal::StaticGraph, index: u64) -> Option<StoredTable> {
        let (_, base) = base_at(table, index)?;
        base.is_table.then(|| StoredTable {
            records: self.records.clone(),
            base: base.id,
        })
    }
}

impl StoredTable {
    /// The pieces that were added after the index `after` and up to `until`. With no `after`, they begin with a whole version
    /// that is empty.
    pub fn versions(&self, after: Option<u64>, until: u64) -> impl Iterator<Item = GraphVersion> + use<> {
        let first = after.map_or(0, |after| after.saturating_add(1));
        let records = Cursor::new(&self.records, Table::RowPieces, self.base, &[], &first.to_be_bytes());
        let pieces = records.map(|(_, record)| version_in(record));
        let empty = after.is_none().then(|| GraphVersion {
            is_whole: true,
            ..GraphVersion::default()
        });
        empty
            .into_iter()
            .chain(pieces.take_while(move |piece| piece.index <= until))
    }
}
