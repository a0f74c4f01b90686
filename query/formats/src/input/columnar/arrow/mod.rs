//! Arrow's file format, also known as Feather, and its stream format. `sizes` bounds the memory of their batches, and
//! `values` reads an array.

mod sizes;
mod values;

pub(super) use values::unit_of;

use super::guard::guarded;
use super::value::{CHUNK_BYTES, CHUNK_ROWS, Columns, Value};
use super::{ColumnFile, Heading, NextRows};
use crate::input::error::InputError;
use crate::input::file::Input;
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, Fields};
use std::fs::File;
use std::io::Seek;

/// A column that is no struct.
#[derive(Clone)]
pub(super) struct Leaf {
    /// With the names of the structs around it, and dots between them.
    pub name: String,
    pub data_type: DataType,
    /// The column's index among the batch's columns, and then within each struct.
    path: Vec<usize>,
}

pub(super) fn leaves_of(fields: &Fields) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let DataType::Struct(members) = field.data_type() else {
            leaves.push(Leaf {
                name: field.name().clone(),
                data_type: field.data_type().clone(),
                path: vec![index],
            });
            continue;
        };
        for mut leaf in leaves_of(members) {
            leaf.name = format!("{}.{}", field.name(), leaf.name);
            leaf.path.insert(0, index);
            leaves.push(leaf);
        }
    }
    leaves
}

impl Leaf {
    fn value(&self, batch: &RecordBatch, row: usize, max_text_bytes: usize) -> Value {
        let mut array = batch.column(self.path[0]);
        for member in &self.path[1..] {
            if array.is_null(row) {
                return Value::Null;
            }
            array = array.as_struct().column(*member);
        }
        values::value_of(array, row, max_text_bytes)
    }
}

/// `has_footer` tells the file format from the stream format.
pub(super) fn open(input: &Input, file: File, has_footer: bool) -> Result<ColumnFile, InputError> {
    let rows = guarded(input, || sizes::check(&file, has_footer))?;
    let schema = guarded(input, || batches_of(&file, has_footer))?.schema();
    let leaves = leaves_of(schema.fields());
    let heading = |leaf: &Leaf| Heading {
        name: leaf.name.clone(),
        is_flat: values::is_readable(&leaf.data_type),
    };
    let input = input.clone();
    Ok(ColumnFile {
        headings: leaves.iter().map(heading).collect(),
        rows,
        geo_metadata: schema.metadata().get("geo").cloned(),
        read: Box::new(move |wanted, max_text_bytes| {
            let mut cursor = Cursor {
                batches: guarded(&input, || batches_of(&file, has_footer))?,
                wanted: wanted.iter().map(|column| leaves[*column].clone()).collect(),
                max_text_bytes,
                batch: RecordBatch::new_empty(schema.clone()),
                next_row: 0,
            };
            let input = input.clone();
            Ok(Box::new(move || guarded(&input, || cursor.next())) as NextRows)
        }),
    })
}

/// All readers share the file's offset, so only the latest may be used.
fn batches_of(file: &File, has_footer: bool) -> Result<Box<dyn RecordBatchReader + Send>, ArrowError> {
    let mut file = file.try_clone()?;
    file.rewind()?;
    Ok(if has_footer {
        Box::new(FileReader::try_new_buffered(file, None)?)
    } else {
        Box::new(StreamReader::try_new_buffered(file, None)?)
    })
}

/// Goes through the batches of a file, a few thousand rows at a time.
struct Cursor {
    batches: Box<dyn RecordBatchReader + Send>,
    wanted: Vec<Leaf>,
    max_text_bytes: usize,
    batch: RecordBatch,
    next_row: usize,
}

impl Cursor {
    fn next(&mut self) -> Result<Option<Columns>, ArrowError> {
        let mut columns = Columns::default();
        columns.values.resize_with(self.wanted.len(), Vec::new);
        let mut bytes = 0;
        while columns.rows < CHUNK_ROWS && bytes < CHUNK_BYTES {
            if self.next_row == self.batch.num_rows() {
                let Some(batch) = self.batches.next() else { break };
                self.batch = batch?;
                self.next_row = 0;
                continue;
            }
            for (leaf, values) in self.wanted.iter().zip(&mut columns.values) {
                let value = leaf.value(&self.batch, self.next_row, self.max_text_bytes);
                bytes += value.heap_bytes();
                values.push(value);
            }
            self.next_row += 1;
            columns.rows += 1;
        }
        Ok((columns.rows > 0).then_some(columns))
    }
}
