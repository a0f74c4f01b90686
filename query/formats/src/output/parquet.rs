//! Results as Parquet, with a row for each row of each result.
//!
//! A file states its columns' types before its first row, and only the values show them all. So results wait in a
//! temporary file as JSON lines, which every kind of query can be written as, and are converted at the end.

use super::graph::GraphSubject;
use super::options::{Format, Selection};
use super::sink::{Destination, Sink, Writer};
use super::sql::free_name;
use super::subject::Subject;
use gridtide_cells::QueryResult;
use gridtide_model::{GraphResult, Zone, format_rfc3339};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::sync::{Arc, Mutex};

/// A row group ends at this many values, which wait in memory until then.
const GROUP_VALUES: usize = 1 << 19;
const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

/// One query's results so far, and the file that they are for.
struct Spool {
    query: usize,
    lines: File,
    file: File,
}

/// A [`Sink`] that writes a file for each query when it is finished.
pub struct ParquetFiles {
    lines: Writer,
    spools: Arc<Mutex<Vec<Spool>>>,
    /// The columns that each query has by its text, so that a file has them even with no rows.
    names: HashMap<usize, Vec<String>>,
}

impl ParquetFiles {
    /// `create` makes the file of the query with a number.
    pub fn new(
        selection: Selection,
        mut create: impl FnMut(usize) -> io::Result<File> + Send + 'static,
    ) -> ParquetFiles {
        let spools = Arc::<Mutex<Vec<Spool>>>::default();
        let shared = spools.clone();
        let destination = Destination::PerQuery(Box::new(move |query| {
            let lines = tempfile::tempfile()?;
            let spool = Spool {
                query,
                lines: lines.try_clone()?,
                file: create(query)?,
            };
            shared.lock().expect("no holder of the lock panics").push(spool);
            Ok(Box::new(lines))
        }));
        ParquetFiles {
            lines: Writer::new(Format::Jsonl, selection, destination),
            spools,
            names: HashMap::new(),
        }
    }
}

impl Sink for ParquetFiles {
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()> {
        self.lines.begin(query, subject)
    }

    fn prime(&mut self, query: usize, result: &QueryResult) {
        self.lines.prime(query, result);
    }

    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()> {
        self.lines.result(query, result)
    }

    fn begin_graph(&mut self, query: usize, subject: GraphSubject) -> io::Result<()> {
        let names = subject.variables.iter().map(|name| free_name(name));
        self.names.entry(query).or_default().extend(names);
        self.lines.begin_graph(query, subject)
    }

    fn graph_result(&mut self, query: usize, result: &GraphResult) -> io::Result<()> {
        self.lines.graph_result(query, result)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.lines.finish()?;
        let spools = std::mem::take(&mut *self.spools.lock().expect("no holder of the lock panics"));
        for spool in spools {
            let names = self.names.remove(&spool.query).unwrap_or_default();
            spool.convert(names)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Boolean,
    Whole,
    Double,
    Timestamp,
    Text,
}

impl Kind {
    /// None for NULL.
    fn of(value: &Value) -> Option<Kind> {
        match value {
            Value::Null => None,
            Value::Bool(_) => Some(Kind::Boolean),
            Value::Number(number) if number.is_i64() => Some(Kind::Whole),
            Value::Number(_) => Some(Kind::Double),
            _ if millis(value).is_some() => Some(Kind::Timestamp),
            _ => Some(Kind::Text),
        }
    }

    /// The kind that holds the values of both.
    fn common(self, other: Kind) -> Kind {
        match (self, other) {
            _ if self == other => self,
            (Kind::Whole | Kind::Double, Kind::Whole | Kind::Double) => Kind::Double,
            _ => Kind::Text,
        }
    }
}

/// The instant of a text that is written exactly as results write their times.
fn millis(value: &Value) -> Option<i64> {
    let text = value.as_str().filter(|text| text.ends_with('Z'))?;
    let time = Zone::default().parse(text)?;
    (format_rfc3339(time) == text).then_some(time.0)
}

struct Column {
    name: String,
    /// None while the column has had only NULLs.
    kind: Option<Kind>,
}

impl Column {
    fn describe(&self) -> Result<Arc<Type>, ParquetError> {
        let (physical, logical) = match self.kind.unwrap_or(Kind::Text) {
            Kind::Boolean => (Physical::BOOLEAN, None),
            Kind::Whole => (Physical::INT64, None),
            Kind::Double => (Physical::DOUBLE, None),
            Kind::Timestamp => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
            Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let builder = Type::primitive_type_builder(&self.name, physical).with_logical_type(logical);
        Ok(Arc::new(builder.with_repetition(Repetition::OPTIONAL).build()?))
    }

    fn write(&self, rows: &[Row], writer: &mut SerializedColumnWriter) -> Result<(), ParquetError> {
        let values = rows
            .iter()
            .map(|row| row.get(&self.name).filter(|value| !value.is_null()));
        match self.kind.unwrap_or(Kind::Text) {
            Kind::Boolean => write_values::<BoolType>(writer, values.map(|value| value?.as_bool())),
            Kind::Whole => write_values::<Int64Type>(writer, values.map(|value| value?.as_i64())),
            Kind::Double => write_values::<DoubleType>(writer, values.map(|value| value?.as_f64())),
            Kind::Timestamp => write_values::<Int64Type>(writer, values.map(|value| millis(value?))),
            Kind::Text => write_values::<ByteArrayType>(writer, values.map(|value| value.map(text))),
        }
    }
}

fn text(value: &Value) -> ByteArray {
    match value {
        Value::String(text) => text.as_str().into(),
        other => other.to_string().as_str().into(),
    }
}

fn write_values<T: DataType>(
    writer: &mut SerializedColumnWriter,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let mut present = Vec::new();
    let mut levels = Vec::new();
    for value in values {
        levels.push(i16::from(value.is_some()));
        present.extend(value);
    }
    writer.typed::<T>().write_batch(&present, Some(&levels), None)?;
    Ok(())
}

type Row = Map<String, Value>;

/// One line of the spool.
#[derive(serde::Deserialize)]
struct Line {
    query: String,
    cursor: String,
    time: Value,
    #[serde(default)]
    rows: Vec<Row>,
    /// The answer to an ASK.
    boolean: Option<bool>,
}

/// A value of a row, where a graph query has an object that describes a term.
fn plain(value: Value) -> Value {
    let Some(text) = value["value"].as_str() else {
        return value;
    };
    let datatype = value["datatype"]
        .as_str()
        .and_then(|datatype| datatype.strip_prefix(XSD));
    let is_typed = matches!(datatype, Some("integer" | "decimal" | "double" | "float" | "boolean"));
    match text.parse::<Value>() {
        Ok(typed @ (Value::Number(_) | Value::Bool(_))) if is_typed => typed,
        _ if value["type"] == "bnode" => format!("_:{text}").into(),
        _ => text.into(),
    }
}

impl Spool {
    fn convert(self, names: Vec<String>) -> io::Result<()> {
        let columns = self.survey(names)?;
        let fields = columns.iter().map(Column::describe).collect::<Result<_, _>>()?;
        let schema = Type::group_type_builder("results").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = SerializedFileWriter::new(&self.file, Arc::new(schema), Arc::new(properties))?;
        let mut rows = Vec::new();
        self.for_each_row(|row| {
            rows.push(row);
            if rows.len() * columns.len() >= GROUP_VALUES {
                write_group(&mut writer, &columns, &std::mem::take(&mut rows))?;
            }
            Ok(())
        })?;
        if !rows.is_empty() {
            write_group(&mut writer, &columns, &rows)?;
        }
        writer.close()?;
        Ok(())
    }

    /// The columns with these names, and then the others of all rows in order of their first appearance.
    fn survey(&self, names: Vec<String>) -> io::Result<Vec<Column>> {
        let of_every_row = [
            ("query", Kind::Text),
            ("cursor", Kind::Text),
            ("time", Kind::Timestamp),
            ("rank", Kind::Whole),
        ];
        let mut columns = Vec::from(of_every_row.map(|(name, kind)| Column {
            name: name.to_owned(),
            kind: Some(kind),
        }));
        for name in names {
            if columns.iter().all(|column| column.name != name) {
                columns.push(Column { name, kind: None });
            }
        }
        self.for_each_row(|row| {
            for (name, value) in row {
                let kind = Kind::of(&value);
                match columns.iter_mut().find(|column| column.name == name) {
                    Some(column) => column.kind = column.kind.into_iter().chain(kind).reduce(Kind::common),
                    None => columns.push(Column { name, kind }),
                }
            }
            Ok(())
        })?;
        Ok(columns)
    }

    fn for_each_row(&self, mut take: impl FnMut(Row) -> io::Result<()>) -> io::Result<()> {
        (&self.lines).rewind()?;
        for line in BufReader::new(&self.lines).lines() {
            let mut line: Line = serde_json::from_str(&line?)?;
            if let Some(truth) = line.boolean {
                line.rows.push(Row::from_iter([("boolean".to_owned(), truth.into())]));
            }
            for (own, rank) in line.rows.into_iter().zip(1u64..) {
                let mut row = Row::new();
                row.insert("query".to_owned(), line.query.as_str().into());
                row.insert("cursor".to_owned(), line.cursor.as_str().into());
                row.insert("time".to_owned(), line.time.clone());
                row.insert("rank".to_owned(), rank.into());
                row.extend(own.into_iter().map(|(name, value)| (free_name(&name), plain(value))));
                take(row)?;
            }
        }
        Ok(())
    }
}

fn write_group(writer: &mut SerializedFileWriter<&File>, columns: &[Column], rows: &[Row]) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for column in columns {
        let mut values = group.next_column()?.expect("the schema was made of these columns");
        column.write(rows, &mut values)?;
        values.close()?;
    }
    group.close()?;
    Ok(())
}
