//! A table as it is stored and sent: in pieces of some thousand rows, and in those each column by itself, so that a worker is
//! sent only the columns that it reads.
//!
//! A packed column is a format version, its type, its place among the columns in two bytes, and then an LZ4 block after
//! its size. The block has each row's [`Value::encode`], or for the shapes, what `regions::packing` describes.

use super::{GEOMETRY, StaticTable, TableColumn, TableSchema};
use crate::expression::Value;
use crate::regions::{Coord, Shapes};
use bytes::Bytes;
use gridtide_model::{DecodeError, StreamColumn, ValueType};
use std::collections::BTreeMap;
use std::ops::Range;

const FORMAT_VERSION: u8 = 1;
/// A column's type is its index here, or [`SHAPES`].
const TYPES: [Option<ValueType>; 5] = [
    None,
    Some(ValueType::Number),
    Some(ValueType::Text),
    Some(ValueType::Boolean),
    Some(ValueType::Timestamp),
];
const SHAPES: u8 = 255;
/// A piece ends with the row that takes it to this size in memory.
const PIECE_BYTES: usize = 1 << 20;
/// The most that all blocks of a piece may hold, and all pieces of a table that is read whole.
const MAX_UNPACKED_BYTES: usize = 1 << 30;
/// LZ4 cannot make a block smaller than this many times.
const MAX_COMPRESSION: usize = 255;

/// By name.
pub type PackedColumns = BTreeMap<String, Bytes>;

/// Some rows of a table, with any of its columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TablePiece {
    pub rows: u64,
    pub columns: PackedColumns,
}

struct Packed<'a> {
    name: &'a str,
    kind: u8,
    place: u16,
    block: &'a [u8],
}

fn damaged() -> DecodeError {
    DecodeError::new("a table is damaged, too large, or from a newer gridtide")
}

fn pack_column(kind: u8, place: usize, contents: &[u8]) -> Bytes {
    let header = [[FORMAT_VERSION, kind], (place as u16).to_le_bytes()];
    [header.as_flattened(), &lz4_flex::compress_prepend_size(contents)]
        .concat()
        .into()
}

fn in_order(columns: &PackedColumns) -> Result<Vec<Packed<'_>>, DecodeError> {
    let mut all = Vec::new();
    for (name, bytes) in columns {
        let [FORMAT_VERSION, kind, low, high, block @ ..] = &bytes[..] else {
            return Err(damaged());
        };
        all.push(Packed {
            name,
            kind: *kind,
            place: u16::from_le_bytes([*low, *high]),
            block,
        });
    }
    all.sort_by_key(|column| column.place);
    Ok(all)
}

impl Packed<'_> {
    fn heading(&self) -> Result<StreamColumn, DecodeError> {
        Ok(StreamColumn {
            name: self.name.to_owned(),
            kind: *TYPES.get(usize::from(self.kind)).ok_or_else(damaged)?,
        })
    }

    /// Takes the size of the contents from `room`.
    fn contents(&self, room: &mut usize) -> Option<Vec<u8>> {
        let (size, block) = lz4_flex::block::uncompressed_size(self.block).ok()?;
        if size > MAX_COMPRESSION * block.len() {
            return None;
        }
        *room = room.checked_sub(size)?;
        lz4_flex::decompress(block, size).ok()
    }
}

impl TableSchema {
    /// The schema of a table of this many rows, without unpacking it.
    pub fn of_packed(rows: u64, columns: &PackedColumns) -> Result<TableSchema, DecodeError> {
        let (shapes, others): (Vec<_>, Vec<_>) =
            in_order(columns)?.into_iter().partition(|column| column.kind == SHAPES);
        Ok(TableSchema {
            rows: rows as usize,
            columns: others.iter().map(Packed::heading).collect::<Result<_, _>>()?,
            has_shapes: !shapes.is_empty(),
        })
    }

    /// The schema of the table that these pieces make up.
    pub fn of_pieces(pieces: impl IntoIterator<Item = TablePiece>) -> Result<TableSchema, DecodeError> {
        let mut schema = TableSchema::default();
        for piece in pieces {
            let of_piece = TableSchema::of_packed(piece.rows, &piece.columns)?;
            schema.append(of_piece).map_err(DecodeError)?;
        }
        Ok(schema)
    }

    /// The columns with no rows, from which [`TableSchema::of_packed`] reads the schema again.
    pub fn pack(&self) -> PackedColumns {
        let empty = |heading: &StreamColumn| TableColumn {
            heading: heading.clone(),
            values: Vec::new(),
        };
        let table = StaticTable {
            rows: 0,
            columns: self.columns.iter().map(empty).collect(),
            shapes: self.has_shapes.then(Shapes::default),
        };
        table.pack(0..0).columns
    }
}

impl TablePiece {
    /// The pieces of a table whose versions each have the number of rows up to their end. `first_row` is where they begin.
    pub fn of_versions<'a>(
        first_row: usize,
        versions: impl Iterator<Item = (u64, &'a PackedColumns)>,
    ) -> impl Iterator<Item = TablePiece> {
        let mut start = first_row as u64;
        versions.map(move |(end, columns)| TablePiece {
            rows: end.saturating_sub(std::mem::replace(&mut start, end)),
            columns: columns.clone(),
        })
    }

    /// What its columns take, packed.
    pub fn bytes(&self) -> usize {
        self.columns
            .iter()
            .map(|(name, column)| name.len() + column.len())
            .sum()
    }

    pub fn unpack(&self) -> Result<StaticTable, DecodeError> {
        self.unpack_within(&mut { MAX_UNPACKED_BYTES })
    }

    /// Takes the size of its contents from `room`.
    fn unpack_within(&self, room: &mut usize) -> Result<StaticTable, DecodeError> {
        let mut table = StaticTable {
            rows: self.rows as usize,
            ..StaticTable::default()
        };
        let value_columns = self.columns.keys().filter(|name| *name != GEOMETRY).count();
        StaticTable::check_size(table.rows, value_columns, 0).map_err(DecodeError)?;
        for column in in_order(&self.columns)? {
            let contents = column.contents(room).ok_or_else(damaged)?;
            let is_repeated = table.position(column.name).is_some();
            if is_repeated || (column.kind == SHAPES) != (column.name == GEOMETRY) {
                return Err(damaged());
            }
            if column.kind == SHAPES {
                table.shapes = Some(Shapes::unpack(&contents, table.rows).ok_or_else(damaged)?);
                continue;
            }
            let mut rest = &contents[..];
            let mut values = Vec::with_capacity(table.rows);
            for _ in 0..table.rows {
                values.push(Value::decode(&mut rest).ok_or_else(damaged)?);
            }
            let heading = column.heading()?;
            table.columns.push(TableColumn { heading, values });
        }
        Ok(table)
    }
}

impl StaticTable {
    /// These rows as one piece, with every column.
    pub fn pack(&self, rows: Range<usize>) -> TablePiece {
        let mut columns = PackedColumns::new();
        for (place, TableColumn { heading, values }) in self.columns.iter().enumerate() {
            let mut contents = Vec::new();
            for value in &values[rows.clone()] {
                value.encode(&mut contents);
            }
            let kind = TYPES.iter().position(|kind| *kind == heading.kind).unwrap_or(0);
            columns.insert(heading.name.clone(), pack_column(kind as u8, place, &contents));
        }
        if let Some(shapes) = &self.shapes {
            let contents = shapes.slice(rows.clone()).pack();
            columns.insert(GEOMETRY.to_owned(), pack_column(SHAPES, self.columns.len(), &contents));
        }
        TablePiece {
            rows: rows.len() as u64,
            columns,
        }
    }

    /// All rows. A table that has none is still one piece, which has its columns.
    pub fn pieces(&self) -> impl Iterator<Item = TablePiece> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let start = next?;
            let end = self.end_of_piece(start);
            next = (end < self.rows).then_some(end);
            Some(self.pack(start..end))
        })
    }

    fn end_of_piece(&self, start: usize) -> usize {
        let mut end = start;
        let mut bytes = 0;
        while end < self.rows && bytes < PIECE_BYTES {
            let values = self.columns.iter().map(|column| &column.values[end]);
            bytes += values
                .map(|value| size_of::<Value>() + value.heap_bytes())
                .sum::<usize>();
            bytes += self.shapes.as_ref().map_or(0, |shapes| shapes.points_of_row(end)) * size_of::<Coord>();
            end += 1;
        }
        end
    }

    /// A whole table, if it is no larger than what is read at once.
    pub fn of_pieces(pieces: impl IntoIterator<Item = TablePiece>) -> Result<StaticTable, DecodeError> {
        let mut table = StaticTable::default();
        let mut room = MAX_UNPACKED_BYTES;
        for piece in pieces {
            let part = piece.unpack_within(&mut room)?;
            let new_columns = part
                .columns
                .iter()
                .filter(|column| table.position(&column.heading.name).is_none());
            let points = [&table, &part].map(|table| table.shapes.as_ref().map_or(0, Shapes::point_count));
            let columns = table.columns.len() + new_columns.count();
            StaticTable::check_size(table.rows + part.rows, columns, points[0] + points[1]).map_err(DecodeError)?;
            table.append(part).map_err(DecodeError)?;
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::regions::parse_wkt;

    fn table(name: &str, values: Vec<Value>, kind: ValueType) -> StaticTable {
        let heading = StreamColumn {
            name: name.to_owned(),
            kind: Some(kind),
        };
        StaticTable {
            rows: values.len(),
            columns: vec![TableColumn { heading, values }],
            shapes: None,
        }
    }

    fn example() -> StaticTable {
        let mut fences = table("name", vec![Value::Text("é".into())], ValueType::Text);
        let shapes = fences.shapes.insert(Shapes::default());
        shapes.push(parse_wkt("POLYGON((0 0,1 0,1 1,0 0))").ok().as_ref());
        fences
            .append(table("id", vec![Value::whole(7)], ValueType::Number))
            .unwrap();
        fences
    }

    /// Catalogues hold these bytes, so they must always read as this table.
    #[test]
    fn version_1_reads_as_it_was_written() {
        let stored: [(&str, &[u8]); 3] = [
            ("name", b"\x01\x02\0\0\x08\0\0\0\x80\x07\x02\0\0\0\xc3\xa9\0"),
            ("id", b"\x01\x01\x01\0\x0a\0\0\0\xa0\0\x03\0\x86\x3b\xa1\x01\0\0\0"),
            (
                "geometry",
                b"\x01\xff\x02\0\x1b\0\0\0\xf0\x0c\x01\x02\x01\x03\0\0\x80\x80\x80\x80\x80\x80\x80\xf0\x7f\0\
                  \0\x80\x80\x80\x80\x80\x80\x80\xf0\x7f\0",
            ),
        ];
        let columns = stored.map(|(name, bytes)| (name.to_owned(), Bytes::from(bytes))).into();
        assert_eq!(TableSchema::of_packed(2, &columns), Ok(example().schema()));
        assert_eq!(TablePiece { rows: 2, columns }.unpack(), Ok(example()));
    }

    #[test]
    fn damage_is_an_error_or_another_table() {
        let packed = example().pack(0..2).columns;
        let mut errors = 0;
        for (name, bytes) in &packed {
            for (place, bit) in (0..bytes.len()).flat_map(|place| (0..8).map(move |bit| (place, bit))) {
                let mut changed = bytes.to_vec();
                changed[place] ^= 1 << bit;
                let columns = PackedColumns::from([(name.clone(), changed.into())]);
                errors += usize::from(TablePiece { rows: 2, columns }.unpack().is_err());
            }
        }
        assert!(errors > 200, "{errors}");
    }

    #[test]
    fn pieces_make_up_their_table() {
        let mut whole = example();
        let long_text = |row: usize| Value::Text(format!("{row:0900}").into());
        whole
            .append(table("note", (0..3000).map(long_text).collect(), ValueType::Text))
            .unwrap();
        whole.append(example()).unwrap();
        assert_eq!(whole.pieces().count(), 3);
        assert_eq!(TableSchema::of_pieces(whole.pieces()), Ok(whole.schema()));
        assert_eq!(TableSchema::of_packed(3004, &whole.schema().pack()), Ok(whole.schema()));
        assert_eq!(StaticTable::of_pieces(whole.pieces()), Ok(whole));
    }

    #[test]
    fn added_rows_must_have_the_types_of_the_table() {
        let refusal = example().append(table("NAME", vec![Value::whole(1)], ValueType::Number));
        assert_eq!(
            refusal.unwrap_err(),
            "its column name is text, and in the new rows number"
        );
    }
}
