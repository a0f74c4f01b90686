//! Opens text that has a row on each line, in the format that its first lines show.

use super::blocks::{Block, Blocks, MAX_LINE_BYTES};
use super::choice::{Attempt, Unknown, choose};
use super::chunk::Chunk;
use super::error::InputError;
use super::file::Input;
use super::item_lines::with_item_lines;
use super::lines::{HEAD_LINES, Head, LineReader, Unparsed, lines};
use super::notation::Notation;
use super::own::reading::ColumnReader;
use super::own::records::{LineRecords, RowFormat};
use super::pool::{Piece, Source};
use super::quoted_breaks::{RowJoiner, RowShape};
use super::reader::{ReadOptions, Reader};
use super::survey::{Sample, Surveyed, has_local_times, notation_of};
use super::trips::line_format::LineFormat;
use super::trips::lines::Reading;
use super::wrapping::TextStream;
use super::{csv, json};
use crate::encoding::without_mark;
use std::sync::Arc;

/// Text is taken for JSON lines if one of this many lines at its start opens an object.
const LINES_BEFORE_JSON: usize = 3;
/// Every row takes room in every column of its stream, however short its line is. This bounds the memory of a chunk.
const OWN_CHUNK_LINES: usize = 8192;

enum Format {
    Trips(Arc<dyn LineFormat>),
    Own(OwnFormat),
}

struct OwnFormat {
    rows: Box<dyn RowFormat>,
    /// How many lines come before the rows.
    preamble: usize,
    /// None for JSON.
    shape: Option<RowShape>,
}

pub(super) fn open(input: &Input, stream: TextStream, options: &ReadOptions) -> Result<Reader, InputError> {
    let text = with_item_lines(stream.reader).map_err(|cause| input.io_error(cause))?;
    let mut blocks = Blocks::new(text);
    if let Some(size) = stream.size {
        blocks.size_next_read(size);
    }
    let Some(Detected { format, head }) = detect(input, &mut blocks, options)? else {
        return Ok(Reader::empty());
    };
    let (surveyed, preamble, shape): (&dyn Surveyed, usize, Option<RowShape>) = match &format {
        Format::Trips(trips) => (trips, trips.preamble(), trips.row_shape()),
        Format::Own(own) => (&own.rows, own.preamble, own.shape),
    };
    let head = Head::new(head, preamble, shape);
    let sample = Sample {
        head: &head.text,
        preamble,
        format: surveyed,
        shape,
    };
    let (notation, warning) = notation_of(input, sample, options.notation())?;
    let mut reader = Reader {
        has_rows: true,
        has_local_times: has_local_times(sample, &notation.dates),
        notices: Vec::from_iter(warning),
        ..Reader::empty()
    };
    let mut max_lines = usize::MAX;
    let parser = match format {
        Format::Trips(trips) => {
            let first_trips = || Ok(trips.parse_head(&head.text, notation.clone())?.events);
            let contents = trips.layout().contents().as_filled(first_trips);
            reader.contents = Some(contents.map_err(|problem: String| input.format_error(problem))?);
            reader.notices.extend(trips.layout().notice(options.channel));
            trip_parser(trips, &head.text, notation, options)
        }
        Format::Own(own) => {
            max_lines = OWN_CHUNK_LINES;
            own_parser(own.rows, options.reader_of_events(), notation)
        }
    };
    let lines = LineReader::new(head, blocks, stream.consumed).in_chunks_of(max_lines);
    reader.source = pieces(input.clone(), lines, parser);
    Ok(reader)
}

/// The parsing of one chunk. An error is about the whole input.
type Parse = Box<dyn FnOnce() -> Result<Chunk, String> + Send>;
type Parser = Box<dyn Fn(Unparsed) -> Parse + Send>;

fn trip_parser(format: Arc<dyn LineFormat>, head: &[u8], notation: Notation, options: &ReadOptions) -> Parser {
    let others = options.reader_beside_trips().zip(format.other_columns());
    if let Some((reader, rows)) = &others {
        reader.learn(&reader.survey(&mut LineRecords::new(rows.as_ref(), head.to_vec(), format.preamble())));
    }
    options.expect_zone_texts(format.layout());
    let reading = Reading {
        notation,
        wanted: options.wanted.clone(),
        ..Reading::default()
    };
    Box::new(move |Unparsed { chunk, start }| {
        let format = format.clone();
        let reading = reading.clone();
        let others = others.as_ref().map(|(reader, rows)| (reader.clone(), rows.renew()));
        Box::new(move || {
            let preamble = chunk.lines as usize;
            let mut chunk = format.parse(chunk, start, reading.clone())?;
            let reads_others = chunk.has_other_columns && reading.wanted.has_others();
            let (Some((reader, rows)), true) = (others, reads_others) else {
                return Ok(chunk);
            };
            let records = LineRecords::new(rows.as_ref(), std::mem::take(&mut chunk.text), preamble);
            reader.read(chunk, Box::new(records), reading.notation)
        })
    })
}

fn own_parser(rows: Box<dyn RowFormat>, reader: ColumnReader, notation: Notation) -> Parser {
    Box::new(move |Unparsed { mut chunk, .. }| {
        let rows = rows.renew();
        let reader = reader.clone();
        let notation = notation.clone();
        Box::new(move || {
            let records = LineRecords::new(rows.as_ref(), std::mem::take(&mut chunk.text), chunk.lines as usize);
            reader.read(chunk, Box::new(records), notation)
        })
    })
}

fn pieces(input: Input, mut lines: LineReader, parser: Parser) -> Source {
    Box::new(move || {
        let Some(unparsed) = lines.next().map_err(|cause| input.io_error(cause))? else {
            return Ok(None);
        };
        let piece: Piece = input.piece(parser(unparsed));
        Ok(Some(piece))
    })
}

struct Detected {
    format: Format,
    /// The text that was read to find the format.
    head: Vec<u8>,
}

/// Reads blocks until they show their format. None if the input has no rows.
fn detect(input: &Input, blocks: &mut Blocks, options: &ReadOptions) -> Result<Option<Detected>, InputError> {
    let mut head = Vec::new();
    let mut unknown = None;
    // A row of CSV or an item of JSON may take many lines, which leave blank ones behind.
    let count_rows = |head: &[u8]| lines(head).filter(|line| !line.is_empty()).count();
    while count_rows(&head) < HEAD_LINES && head.len() <= 2 * MAX_LINE_BYTES {
        match blocks.next().map_err(|cause| input.io_error(cause))? {
            Some(Block::Lines(text)) => head.extend(text),
            Some(Block::TooLong(_)) => {
                return Err(input.format_error(format!(
                    "it starts with a line of over {MAX_LINE_BYTES} bytes, so it is not one event a line"
                )));
            }
            None if matches!(unknown, None | Some(Unknown::NoRows)) => return Ok(None),
            None => break,
        }
        if without_mark(&head).trim_ascii().is_empty() {
            continue;
        }
        match format_of(&head, options) {
            Ok(format) => return Ok(Some(Detected { format, head })),
            Err(Unknown::Ever(problem)) => return Err(input.format_error(problem)),
            Err(so_far) => unknown = Some(so_far),
        }
    }
    Err(input.format_error(match unknown {
        Some(Unknown::Yet(problem) | Unknown::Ever(problem)) => problem,
        Some(Unknown::NoRows) | None => format!("its first {HEAD_LINES} lines are blank"),
    }))
}

fn format_of(head: &[u8], options: &ReadOptions) -> Result<Format, Unknown> {
    let opens_object = |line: &[u8]| without_mark(line).trim_ascii().starts_with(b"{");
    let is_json = lines(head).take(LINES_BEFORE_JSON).any(opens_object);
    let joined = if is_json {
        head.to_vec()
    } else {
        RowJoiner::new(None).join_all(head.to_vec())
    };
    let head = &joined[..];
    let as_trips = || {
        let trips = if is_json {
            json::detect(head, options.naming())?
        } else {
            csv::detect(head, options.naming(), &options.dates)?
        };
        Ok(Format::Trips(trips))
    };
    let as_own = || {
        let own = if is_json {
            OwnFormat {
                rows: Box::new(json::JsonRows::default()),
                preamble: 0,
                shape: None,
            }
        } else {
            let (rows, preamble) = csv::find_header(head, &options.columns_in_rows())?;
            OwnFormat {
                shape: Some(rows.shape()),
                rows: Box::new(rows),
                preamble,
            }
        };
        Ok(Attempt {
            records: Box::new(LineRecords::new(own.rows.as_ref(), head.to_vec(), own.preamble)),
            format: Format::Own(own),
            is_structured: is_json,
        })
    };
    choose(options, as_trips, as_own)
}
