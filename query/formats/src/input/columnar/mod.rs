//! Parquet and Arrow. A row's number counts as its line, and a struct's fields have dotted names.
//!
//! Each format gives a [`ColumnFile`], whose columns come as `value`s. `trips` reads those as trips, and `rows` as named
//! values.

mod arrow;
mod guard;
mod parquet;
mod rows;
mod trips;
mod value;

use super::choice::{Attempt, Unknown, choose};
use super::chunk::Chunk;
use super::error::InputError;
use super::file::Input;
use super::notation::Notation;
use super::own::reading::ColumnReader;
use super::own::records::Records;
use super::pool::Source;
use super::reader::{ReadOptions, Reader};
use super::survey::is_local_time;
use super::time::WrittenTime;
use super::trips::layout::Layout;
use super::wrapping::{Columnar, ColumnarFormat};
use gridtide_model::{StreamColumns, wall_micros};
use rows::ColumnRows;
use std::sync::Arc;
use trips::TripParser;
use value::{Columns, MAX_TEXT_BYTES, Value};

const MAX_SHAPE_BYTES: usize = 32 << 20;

/// Gives the next few thousand rows, until there are no more.
type NextRows = Box<dyn FnMut() -> Result<Option<Columns>, InputError> + Send>;
/// Starts to read the columns with these indices from the first row. A text of more than so many bytes is not read.
type ReadColumns = Box<dyn Fn(&[usize], usize) -> Result<NextRows, InputError>>;

/// A file whose schema has been read.
struct ColumnFile {
    headings: Vec<Heading>,
    rows: u64,
    /// What GeoParquet says of its shapes, as JSON.
    geo_metadata: Option<String>,
    read: ReadColumns,
}

struct Heading {
    name: String,
    /// Whether the column has one value a row, and so is in no list or map.
    is_flat: bool,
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

pub(super) fn open(input: &Input, file: Columnar, options: &ReadOptions) -> Result<Reader, InputError> {
    let bytes = file.file.metadata().map_err(|cause| input.io_error(cause))?.len();
    let file = ColumnFile::open(input, file)?;
    let bytes_per_row = bytes as f64 / file.rows.max(1) as f64;

    let mut reader = Reader::empty();
    let mut damage = None;
    let as_trips = || {
        Layout::from_names(&file.names(), options.naming())
            .map(|layout| Some(Arc::new(layout)))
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
    let mut first_rows = file.first_rows(&parser)?;
    reader.has_local_times = has_local_times(&first_rows.columns, options);
    if let Some(trips) = &parser.trips {
        let first_trips = || Ok(trips.clone().parse(Chunk::default(), &first_rows.columns)?.events);
        let contents = trips.layout.contents().as_filled(first_trips);
        reader.contents = Some(contents.map_err(|problem: String| input.format_error(problem))?);
        reader.notices.extend(trips.layout.notice(options.channel));
        if let Some((others, _)) = &parser.others {
            others.learn(&others.survey(&mut first_rows));
        }
    } else {
        reader.notices.extend(file.notice_of_lists());
    }
    let next_rows = (file.read)(&parser.wanted, MAX_TEXT_BYTES)?;
    reader.source = pieces(input.clone(), next_rows, parser, bytes_per_row);
    Ok(reader)
}

/// Whether the first value of some column is a time with no offset.
fn has_local_times(columns: &Columns, options: &ReadOptions) -> bool {
    let is_local = |value: &Value| match value {
        Value::Time(time) => matches!(time, WrittenTime::Local(_)),
        Value::Text(text) | Value::Digits(text) => is_local_time(true, text, &options.dates),
        _ => false,
    };
    let is_there = |value: &&Value| !matches!(value, Value::Null);
    columns
        .values
        .iter()
        .filter_map(|values| values.iter().find(is_there))
        .any(is_local)
}

pub(super) struct WholeFile {
    pub records: Box<dyn Records>,
    /// The column that GeoParquet's metadata calls the primary one.
    pub shape_column: Option<String>,
    /// What has been left out.
    pub notice: Option<String>,
}

/// Reads all of a file into memory, for a table.
pub(super) fn read_whole(input: &Input, file: Columnar, max_bytes: usize) -> Result<WholeFile, InputError> {
    let file = ColumnFile::open(input, file)?;
    let wanted: Vec<usize> = (0..file.headings.len())
        .filter(|column| file.is_flat(*column))
        .collect();
    let names: Vec<_> = wanted
        .iter()
        .map(|column| Some(file.headings[*column].name.clone()))
        .collect();
    let shape_column = file.primary_shape_column();
    if shape_column.is_some() && !names.contains(&shape_column) {
        let problem = "its shapes are in GeoArrow's encoding; write them as well-known binary, which is the default";
        return Err(input.format_error(problem.to_owned()));
    }
    let mut all = Columns::default();
    all.values.resize_with(wanted.len(), Vec::new);
    // A shape is one value, and may be far longer than any text.
    let mut next_rows = (file.read)(&wanted, MAX_SHAPE_BYTES)?;
    let mut bytes = 0;
    while let Some(more) = next_rows()? {
        all.rows += more.rows;
        bytes += more.rows;
        for (column, values) in all.values.iter_mut().zip(more.values) {
            bytes += size_of_val(&values[..]) + values.iter().map(Value::heap_bytes).sum::<usize>();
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
        records: Box::new(ColumnRows {
            names: names.into(),
            columns,
        }),
        shape_column,
        notice: file.notice_of_lists(),
    })
}

impl ColumnFile {
    fn open(input: &Input, Columnar { file, format }: Columnar) -> Result<ColumnFile, InputError> {
        match format {
            ColumnarFormat::Parquet => parquet::open(input, file),
            ColumnarFormat::Arrow { has_footer } => arrow::open(input, file, has_footer),
        }
    }

    fn names(&self) -> Vec<String> {
        self.headings.iter().map(|heading| heading.name.clone()).collect()
    }

    fn primary_shape_column(&self) -> Option<String> {
        let geo: serde_json::Value = serde_json::from_str(self.geo_metadata.as_ref()?).ok()?;
        geo["primary_column"].as_str().map(str::to_owned)
    }

    fn is_flat(&self, column: usize) -> bool {
        self.headings[column].is_flat
    }

    fn notice_of_lists(&self) -> Option<String> {
        let first = self.headings.iter().find(|heading| !heading.is_flat)?;
        Some(format!("lists and maps are left out, such as {:?}", first.name))
    }

    /// A parser for trips of this layout, or with none, for events of the file's own columns.
    fn parser(&self, layout: Option<&Arc<Layout>>, options: &ReadOptions) -> Parser {
        layout.inspect(|layout| options.expect_zone_texts(layout));
        let others = match layout {
            Some(layout) if layout.has_others() && layout.width() <= StreamColumns::MAX => {
                options.reader_beside_trips()
            }
            Some(_) => None,
            None => Some(options.reader_of_events()),
        };
        let has_field = |column: usize| layout.is_some_and(|layout| !layout.columns()[column].is_empty());
        let is_other = |column: usize| {
            others.is_some() && self.is_flat(column) && layout.is_none_or(|layout| layout.is_other(column))
        };
        // One column too many is enough for each row to be refused.
        let wanted: Vec<usize> = (0..self.headings.len())
            .filter(|column| has_field(*column) || is_other(*column))
            .take(StreamColumns::MAX + 1)
            .collect();
        let name_if_other = |column: &usize| is_other(*column).then(|| self.headings[*column].name.clone());
        let names = wanted.iter().map(name_if_other).collect();
        Parser {
            trips: layout.map(|layout| TripParser {
                layout: layout.clone(),
                wanted: wanted.clone(),
                notation: options.notation(),
            }),
            others: others.map(|reader| (reader, names)),
            wanted,
            notation: options.notation(),
        }
    }

    /// The first rows, with names for the columns that come along with trips or are events' own.
    fn first_rows(&self, parser: &Parser) -> Result<ColumnRows, InputError> {
        let mut next_rows = (self.read)(&parser.wanted, MAX_TEXT_BYTES)?;
        let names = parser.others.as_ref().map(|(_, names)| names.clone());
        Ok(ColumnRows {
            names: names.unwrap_or_default(),
            columns: Arc::new(next_rows()?.unwrap_or_default()),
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
        reader.read(chunk, Box::new(ColumnRows { names, columns }), self.notation)
    }
}

/// Progress counts `bytes_per_row` for each row, since the file is not read from its start to its end.
fn pieces(input: Input, mut next_rows: NextRows, parser: Parser, bytes_per_row: f64) -> Source {
    Box::new(move || {
        let Some(columns) = next_rows()? else {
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
