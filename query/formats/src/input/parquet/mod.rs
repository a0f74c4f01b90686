//! Parquet. A row's number counts as its line, and a struct's fields have dotted names.

mod cursor;
mod header;
mod pages;
mod rows;
#[cfg(test)]
mod tests;
mod trips;
mod values;

use super::choice::{Attempt, Unknown, choose};
use super::chunk::Chunk;
use super::error::InputError;
use super::file::Input;
use super::notation::Notation;
use super::own::reading::ColumnReader;
use super::own::records::Records;
use super::pool::Source;
use super::reader::{ReadOptions, Reader};
use super::trips::columns::Layout;
use cursor::{Columns, Cursor};
use gridtide_model::{StreamColumns, wall_micros};
use pages::TooLarge;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rows::ParquetRows;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use trips::TripParser;

const MAX_SHAPE_BYTES: usize = 32 << 20;

/// A file whose footer has been read.
struct ParquetFile<'a> {
    input: &'a Input,
    file: Arc<File>,
    footer: Arc<ParquetMetaData>,
    /// Of all its columns.
    names: Vec<String>,
}

/// Which columns are read, and as what.
#[derive(Clone)]
struct Parser {
    /// The index in the file of each column that is read.
    wanted: Vec<usize>,
    trips: Option<TripParser>,
    /// What reads the columns that hold no field of a trip, and for each wanted column its name if it is one of those.
    others: Option<(ColumnReader, Arc<[Option<String>]>)>,
    notation: Notation,
}

pub(super) fn open(input: &Input, file: File, options: &ReadOptions) -> Result<Reader, InputError> {
    let bytes = file.metadata().map_err(|cause| input.io_error(cause))?.len();
    let file = ParquetFile::open(input, file)?;
    let bytes_per_row = bytes as f64 / file.footer.file_metadata().num_rows().max(1) as f64;

    let mut reader = Reader::empty();
    let mut damage = None;
    let as_trips = || {
        Layout::from_names(&file.names, &options.choices)
            .map(Some)
            .map_err(Unknown::Ever)
    };
    let as_own = || match file.first_rows(&file.parser(None, options)) {
        Ok(records) => Ok(Attempt {
            format: None,
            records: Box::new(records),
            is_structured: true,
        }),
        Err(error) => Err(damage.insert(error).to_string()),
    };
    let layout = match choose(options, as_trips, as_own) {
        Ok(layout) => layout,
        Err(Unknown::NoRows) => return Ok(reader),
        Err(unknown) => return Err(damage.unwrap_or_else(|| input.format_error(unknown.problem()))),
    };
    reader.has_rows = true;
    let parser = file.parser(layout.as_ref(), options);
    if let Some(layout) = &layout {
        reader.contents = Some(layout.contents());
        reader.notice = layout.notice();
        if let Some((others, _)) = &parser.others {
            others.learn(&others.survey(&mut file.first_rows(&parser)?));
        }
    } else {
        reader.notice = file.notice_of_lists();
    }
    reader.source = pieces(input.clone(), file.cursor(&parser), parser, bytes_per_row);
    Ok(reader)
}

pub(super) struct WholeFile {
    pub records: Box<dyn Records>,
    /// The column that GeoParquet's metadata calls the primary one.
    pub shape_column: Option<String>,
    /// What has been left out.
    pub notice: Option<String>,
}

/// Reads all of a file into memory, for a table.
pub(super) fn read_whole(input: &Input, file: File, max_bytes: usize) -> Result<WholeFile, InputError> {
    let file = ParquetFile::open(input, file)?;
    let wanted: Vec<usize> = (0..file.names.len()).filter(|column| file.is_flat(*column)).collect();
    let names: Vec<_> = wanted.iter().map(|column| Some(file.names[*column].clone())).collect();
    let shape_column = file.primary_shape_column();
    if shape_column.is_some() && !names.contains(&shape_column) {
        let problem = "its shapes are in GeoArrow's encoding; write them as well-known binary, which is the default";
        return Err(input.format_error(problem.to_owned()));
    }
    let mut all = Columns::default();
    all.values.resize_with(wanted.len(), Vec::new);
    let mut cursor = Cursor::new(file.file.clone(), file.footer.clone(), wanted);
    // A shape is one value, and may be far longer than any text.
    cursor.max_text_bytes = MAX_SHAPE_BYTES;
    let mut bytes = 0;
    while let Some(more) = guarded(input, || cursor.next())? {
        all.rows += more.rows;
        bytes += more.rows;
        for (column, values) in all.values.iter_mut().zip(more.values) {
            bytes += size_of_val(&values[..]) + values.iter().map(values::Value::heap_bytes).sum::<usize>();
            column.extend(values);
        }
        if bytes > max_bytes {
            return Err(input.format_error(format!(
                "unpacked, it has more than the {max_bytes} bytes that a table may have"
            )));
        }
    }
    let columns = Arc::new(all);
    Ok(WholeFile {
        records: Box::new(ParquetRows {
            names: names.into(),
            columns,
        }),
        shape_column,
        notice: file.notice_of_lists(),
    })
}

impl ParquetFile<'_> {
    fn open(input: &Input, file: File) -> Result<ParquetFile<'_>, InputError> {
        let footer = guarded(input, || ParquetMetaDataReader::new().parse_and_finish(&file))?;
        let columns = footer.file_metadata().schema_descr().columns().iter();
        Ok(ParquetFile {
            input,
            names: columns.map(|column| column.path().string()).collect(),
            file: Arc::new(file),
            footer: Arc::new(footer),
        })
    }

    fn primary_shape_column(&self) -> Option<String> {
        let pairs = self.footer.file_metadata().key_value_metadata()?;
        let geo = pairs.iter().find(|pair| pair.key == "geo")?.value.as_ref()?;
        let geo: serde_json::Value = serde_json::from_str(geo).ok()?;
        geo["primary_column"].as_str().map(str::to_owned)
    }

    /// Whether a column has one value a row, and so is in no list or map.
    fn is_flat(&self, column: usize) -> bool {
        self.footer
            .file_metadata()
            .schema_descr()
            .column(column)
            .max_rep_level()
            == 0
    }

    fn notice_of_lists(&self) -> Option<String> {
        let first = (0..self.names.len()).find(|column| !self.is_flat(*column))?;
        Some(format!("lists and maps are left out, such as {:?}", self.names[first]))
    }

    /// A parser for trips of this layout, or with none, for events of the file's own columns.
    fn parser(&self, layout: Option<&Layout>, options: &ReadOptions) -> Parser {
        let field_in = |column: usize| layout.and_then(|layout| layout.0[column]);
        let others = match layout {
            Some(layout) if layout.0.contains(&None) && layout.0.len() <= StreamColumns::MAX => {
                options.reader_beside_trips()
            }
            Some(_) => None,
            None => Some(options.reader_of_events()),
        };
        let is_other = |column: usize| others.is_some() && field_in(column).is_none() && self.is_flat(column);
        let is_wanted = |column: &usize| field_in(*column).is_some() || is_other(*column);
        // One column too many is enough for each row to be refused.
        let wanted: Vec<usize> = (0..self.names.len())
            .filter(is_wanted)
            .take(StreamColumns::MAX + 1)
            .collect();
        let names = wanted
            .iter()
            .map(|column| is_other(*column).then(|| self.names[*column].clone()));
        let names = names.collect();
        let notation = Notation {
            zone: options.zone.clone(),
            date_order: options.date_order,
            decimal_comma: false,
        };
        Parser {
            trips: layout.map(|_| TripParser {
                fields: wanted.iter().map(|column| field_in(*column)).collect(),
                notation: notation.clone(),
            }),
            others: others.map(|reader| (reader, names)),
            wanted,
            notation,
        }
    }

    fn cursor(&self, parser: &Parser) -> Cursor {
        Cursor::new(self.file.clone(), self.footer.clone(), parser.wanted.clone())
    }

    /// The first rows of the columns that hold no field of a trip.
    fn first_rows(&self, parser: &Parser) -> Result<ParquetRows, InputError> {
        let columns = guarded(self.input, || self.cursor(parser).next())?;
        Ok(ParquetRows {
            names: parser
                .others
                .as_ref()
                .map(|(_, names)| names.clone())
                .unwrap_or_default(),
            columns: Arc::new(columns.unwrap_or_default()),
        })
    }
}

impl Parser {
    /// Fills in `chunk`. An error is about the whole input.
    fn parse(self, mut chunk: Chunk, columns: Columns) -> Result<Chunk, String> {
        if let Some(trips) = self.trips {
            chunk = trips.parse(chunk, &columns)?;
        }
        let Some((reader, names)) = self.others else {
            return Ok(chunk);
        };
        let columns = Arc::new(columns);
        reader.read(chunk, Box::new(ParquetRows { names, columns }), self.notation)
    }
}

/// Progress counts `bytes_per_row` for each row, since the file is not read from its start to its end.
fn pieces(input: Input, mut cursor: Cursor, parser: Parser, bytes_per_row: f64) -> Source {
    Box::new(move || {
        let Some(columns) = guarded(&input, || cursor.next())? else {
            return Ok(None);
        };
        let chunk = Chunk {
            read_at_micros: wall_micros(),
            bytes: (columns.rows as f64 * bytes_per_row) as u64,
            lines: columns.rows as u64,
            ..Chunk::default()
        };
        let parser = parser.clone();
        Ok(Some(input.piece(move || parser.parse(chunk, columns))))
    })
}

/// The `parquet` crate panics on some damaged files.
fn guarded<T>(input: &Input, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, InputError> {
    let outcome = catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(ParquetError::General("its pages are inconsistent".to_owned())));
    outcome.map_err(|error| match error {
        ParquetError::External(cause) if cause.is::<TooLarge>() => input.format_error(cause.to_string()),
        error => input.format_error(format!("it cannot be read, and may be damaged or cut short ({error})")),
    })
}
