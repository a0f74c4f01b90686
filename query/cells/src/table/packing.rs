//! A table as it is stored and sent: each column by itself, so that a worker is sent only those that it reads.
//!
//! A packed column is a format version, its type, its place among the columns in two bytes, and then an LZ4 block after
//! its size. The block has each row's [`Value::encode`], or for the shapes, what `regions::packing` describes.

use super::{GEOMETRY, StaticTable, TableColumn, TableSchema};
use crate::expression::Value;
use crate::regions::Shapes;
use bytes::Bytes;
use gridtide_model::{DecodeError, StreamColumn, ValueType};
use std::collections::BTreeMap;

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
/// The most that all blocks of a table may hold.
const MAX_UNPACKED_BYTES: usize = 1 << 30;
/// LZ4 cannot make a block smaller than this many times.
const MAX_COMPRESSION: usize = 255;

/// By name.
pub type PackedColumns = BTreeMap<String, Bytes>;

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
}

impl StaticTable {
    /// An error continues a sentence about the table.
    pub fn pack(&self) -> Result<PackedColumns, String> {
        let mut packed = PackedColumns::new();
        let mut unpacked_bytes = 0;
        for (place, TableColumn { heading, values }) in self.columns.iter().enumerate() {
            let mut contents = Vec::new();
            for value in values {
                value.encode(&mut contents);
            }
            unpacked_bytes += contents.len();
            let kind = TYPES.iter().position(|kind| *kind == heading.kind).unwrap_or(0);
            packed.insert(heading.name.clone(), pack_column(kind as u8, place, &contents));
        }
        if let Some(shapes) = &self.shapes {
            let contents = shapes.pack();
            unpacked_bytes += contents.len();
            packed.insert(GEOMETRY.to_owned(), pack_column(SHAPES, self.columns.len(), &contents));
        }
        if unpacked_bytes > MAX_UNPACKED_BYTES {
            return Err(format!(
                "it has more than the {MAX_UNPACKED_BYTES} bytes of values that a table may have"
            ));
        }
        Ok(packed)
    }

    /// A table that was packed in parts. Each is the number of rows up to its end, and its own rows.
    pub fn unpack_parts<'a>(parts: impl Iterator<Item = (u64, &'a PackedColumns)>) -> Result<StaticTable, DecodeError> {
        let mut table = StaticTable::default();
        for (end, columns) in parts {
            let rows = end.checked_sub(table.rows as u64).ok_or_else(damaged)?;
            let part = StaticTable::unpack(rows, columns)?;
            if table.rows == 0 {
                table = part;
            } else {
                table.append(part).map_err(DecodeError)?;
            }
        }
        Ok(table)
    }

    /// A table of this many rows, with any of its columns.
    pub fn unpack(rows: u64, columns: &PackedColumns) -> Result<StaticTable, DecodeError> {
        let mut table = StaticTable {
            rows: rows as usize,
            ..StaticTable::default()
        };
        let value_columns = columns.keys().filter(|name| *name != GEOMETRY).count();
        StaticTable::check_size(table.rows, value_columns, 0).map_err(DecodeError)?;
        let mut room = MAX_UNPACKED_BYTES;
        for column in in_order(columns)? {
            let contents = column.contents(&mut room).ok_or_else(damaged)?;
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
        assert_eq!(StaticTable::unpack(2, &columns), Ok(example()));
        assert_eq!(TableSchema::of_packed(2, &columns), Ok(example().schema()));
    }

    #[test]
    fn damage_is_an_error_or_another_table() {
        let packed = example().pack().unwrap();
        assert_eq!(StaticTable::unpack(2, &packed), Ok(example()));
        let mut errors = 0;
        for (name, bytes) in &packed {
            for (place, bit) in (0..bytes.len()).flat_map(|place| (0..8).map(move |bit| (place, bit))) {
                let mut changed = bytes.to_vec();
                changed[place] ^= 1 << bit;
                let columns = PackedColumns::from([(name.clone(), changed.into())]);
                errors += usize::from(StaticTable::unpack(2, &columns).is_err());
            }
        }
        assert!(errors > 200, "{errors}");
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
