//! A whole file of GeoJSON, CSV or Parquet as a static table.
//!
//! Each format gives named values as it does for a stream, and `columns` finds their types in the same way. Unlike a
//! stream, a table is taken whole or not at all.

mod columns;
mod coordinates;
mod geojson;
mod shapes;
#[cfg(test)]
mod tests;

use super::advice::Channel;
use super::error::InputError;
use super::file::Input;
use super::notation::Notation;
use super::own::records::{LineRecords, RowFormat};
use super::quoted_breaks::RowJoiner;
use super::survey::{Sample, notation_of};
use super::wrapping::{Content, unwrap};
use super::{columnar, csv};
use crate::encoding::without_mark;
use columns::{Numbering, Rows};
use gridtide_cells::regions::check_degrees;
use gridtide_cells::table::StaticTable;
use gridtide_model::{StreamColumn, StreamColumns};
use gridtide_rdf::statics::{GraphVersion, StaticGraph};
use std::io::{Read, Write};

/// The most that a file may have once it is unpacked.
const MAX_FILE_BYTES: usize = 1 << 30;
/// What to do about a file that is too large.
const IN_SEVERAL_FILES: &str = "split it, and add each further file with `table put --append`";
/// JSON is looked for in this many lines of a file that does not begin with it.
const SEARCHED_LINES: usize = 10;

pub struct TableFile {
    pub table: StaticTable,
    /// What is taken, but may not be what was meant.
    pub warnings: Vec<String>,
    /// The known columns that no row of the file names. They are empty in the table.
    pub absent: Vec<String>,
}

impl TableFile {
    /// The table as queries are given it.
    pub fn versions(&self) -> StaticGraph {
        let mut versions: Vec<GraphVersion> = Vec::new();
        for piece in self.table.pieces() {
            versions.push(GraphVersion {
                is_whole: versions.is_empty(),
                added: piece.columns,
                triples: versions.last().map_or(0, |last| last.triples) + piece.rows,
                ..GraphVersion::default()
            });
        }
        StaticGraph { versions }
    }
}

/// The table has the `known` columns with their types, and any others that the file has.
pub fn read_table(input: &Input, known: &[StreamColumn]) -> Result<TableFile, InputError> {
    let rows = match unwrap(input)? {
        Content::Columnar(file) => {
            let whole = columnar::read_whole(input, file, MAX_FILE_BYTES)?;
            let mut rows = Rows::new(whole.records, Numbering::Rows, table_notation());
            rows.shape_column = whole.shape_column;
            rows.warnings.extend(whole.notice);
            rows
        }
        Content::Text(stream) => {
            let mut text = Vec::new();
            let read = stream.reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text);
            if read.map_err(|cause| input.io_error(cause))? > MAX_FILE_BYTES {
                return Err(input.format_error(format!(
                    "it has more than the {MAX_FILE_BYTES} bytes that are read at once; {IN_SEVERAL_FILES}"
                )));
            }
            rows_of_text(input, text)?
        }
    };
    finish(rows, known).map_err(|problem| input.format_error(problem))
}

/// Reads the bytes of such a file. An error continues a sentence about them.
pub fn read_table_bytes(bytes: &[u8], known: &[StreamColumn]) -> Result<TableFile, String> {
    // Parquet is read from a file, and so any format may as well be.
    let spool = || {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(bytes).map(|()| file)
    };
    let file = spool().map_err(|error: std::io::Error| format!("it cannot be put in a temporary file: {error}"))?;
    read_table(&Input::File(file.path().to_owned()), known).map_err(|error| match error {
        InputError::Format { problem, .. } => problem,
        InputError::Io { cause, .. } => cause.to_string(),
        other => other.to_string(),
    })
}

fn check_size(rows: usize, columns: usize, points: usize) -> Result<(), String> {
    StaticTable::check_size(rows, columns, points).map_err(|problem| format!("{problem}; {IN_SEVERAL_FILES}"))
}

fn table_notation() -> Notation {
    Notation {
        channel: Channel::WithoutOptions,
        ..Notation::default()
    }
}

fn rows_of_text(input: &Input, mut text: Vec<u8>) -> Result<Rows, InputError> {
    let refuse = |problem: String| input.format_error(problem);
    match without_mark(&text).trim_ascii_start() {
        [] => return Err(refuse("it is empty".to_owned())),
        [b'{' | b'[' | geojson::RECORD_SEPARATOR, ..] => return geojson::read(text).map_err(refuse),
        [b'<', ..] | [0, 0, 0x27, 0x0a, ..] | [b'S', b'Q', b'L', b'i', b't', b'e', b' ', ..] => {
            let problem = "it is not GeoJSON, CSV or Parquet. KML, a shapefile or a GeoPackage is converted by \
                           `ogr2ogr -t_srs EPSG:4326 table.geojson FILE`";
            return Err(refuse(problem.to_owned()));
        }
        _ => {}
    }
    // Read as CSV, GeoJSON under a comment would be a header with no rows.
    let mut first_lines = text.split(|byte| *byte == b'\n').take(SEARCHED_LINES);
    if let Some(index) = first_lines.position(|line| line.starts_with(b"{")) {
        return Err(refuse(format!(
            "line {}: JSON begins here; remove the lines before it",
            index + 1
        )));
    }
    if !text.contains(&b'\n') {
        let problem = "it is one line, so it has no rows. `curl -d` drops line breaks, and `--data-binary` keeps them";
        return Err(refuse(problem.to_owned()));
    }
    if !text.ends_with(b"\n") {
        text.push(b'\n');
    }
    let loosely_joined = RowJoiner::new(None).join_all(text.clone());
    let (format, preamble) = csv::find_header(&loosely_joined, &StreamColumns::default()).map_err(refuse)?;
    let shape = Some(format.shape());
    let text = RowJoiner::new(shape).join_all(text);
    let format: Box<dyn RowFormat> = Box::new(format);
    let sample = Sample {
        head: &text,
        preamble,
        format: &format,
        shape,
    };
    let (notation, warning) = notation_of(input, sample, table_notation())?;
    let records = LineRecords::new(format.as_ref(), text, preamble);
    let mut rows = Rows::new(Box::new(records), Numbering::Lines, notation);
    rows.warnings.extend(warning);
    Ok(rows)
}

fn finish(rows: Rows, known: &[StreamColumn]) -> Result<TableFile, String> {
    let system = rows.system.clone();
    let (mut file, label) = rows.into_table(known)?;
    if file.table.rows == 0 {
        file.warnings.push("it has no rows".to_owned());
    }
    let Some(shapes) = &file.table.shapes else {
        file.warnings.extend(coordinates::check(&file.table));
        return Ok(file);
    };
    if let Err(problem) = check_degrees(shapes) {
        let named = system.map_or(String::new(), |system| {
            format!(". The file says that it is in {system}")
        });
        return Err(format!("its point {problem}{named}"));
    }
    for warning in shapes.warnings() {
        let problem = warning.problem;
        file.warnings.push(match warning.rows {
            None => format!("it {problem}"),
            Some((first, 1)) => format!("{} {problem}", label(first)),
            Some((first, count)) => format!("{} {problem}. So do {} more", label(first), count - 1),
        });
    }
    coordinates::add_to(&mut file.table);
    Ok(file)
}
