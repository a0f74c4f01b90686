//! Trips in CSV. Each line is one row, so a stray quote spoils no row but its own.

mod fast;
mod plain;
mod scan;
pub(super) mod write;

use super::blocks::{Block, Blocks, MAX_LINE_BYTES};
use super::field::DEBS_FIELDS;
use super::pool::Source;
use super::{Chunk, Input, Place, Unreadable};
use gridtide_engine::TripBatch;
use gridtide_language::Zone;
use gridtide_node::shell::wall_micros;
use plain::PlainParser;
use scan::Scan;
use std::sync::Arc;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A little less than the usual row, to size the columns.
const SHORT_ROW_BYTES: usize = 176;

pub(super) fn source(input: Input, number: u32, mut blocks: Blocks, zone: Zone) -> Source {
    let mut is_first = true;
    Box::new(move || {
        let Some(block) = blocks.next().map_err(|cause| input.io_error(cause))? else { return Ok(None) };
        let mut chunk =
            Chunk { read_at_micros: wall_micros(), start: Place { input: number, line: 0 }, ..Chunk::default() };
        let mut start = 0;
        match block {
            Block::Lines(text) => {
                if std::mem::take(&mut is_first) {
                    (start, chunk.lines) = skip_header(&text).map_err(|problem| input.format_error(problem))?;
                }
                (chunk.bytes, chunk.text) = (text.len() as u64, text);
            }
            Block::TooLong(text) => {
                let reason = format!("the line is longer than {MAX_LINE_BYTES} bytes");
                (chunk.unreadable, chunk.lines) = (vec![Unreadable { place: chunk.start, reason, text }], 1);
            }
        }
        let zone = zone.clone();
        Ok(Some(Box::new(move || scan::with_best(Parse { chunk, start, zone }))))
    })
}

/// The offset and line at which rows begin.
fn skip_header(text: &[u8]) -> Result<(usize, u64), String> {
    let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let line = text[start..].split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    if line.iter().any(u8::is_ascii_digit) || line.trim_ascii().is_empty() {
        return Ok((start, 0));
    }
    let header = String::from_utf8_lossy(line).to_lowercase();
    let names: Vec<&str> = header.split(',').map(|name| name.trim().trim_matches('"')).collect();
    let misplaced = |(place, name): (usize, &&str)| {
        DEBS_FIELDS.iter().position(|field| field.name() == *name).is_some_and(|known| known != place)
    };
    if names.len() != DEBS_FIELDS.len() || names.iter().enumerate().any(misplaced) {
        return Err(format!("its columns must be {}", DEBS_FIELDS.map(|field| field.name()).join(",")));
    }
    Ok((start + line.len(), 1))
}

/// Fills in a chunk from its text, which has rows from `start` on.
struct Parse {
    chunk: Chunk,
    start: usize,
    zone: Zone,
}

impl scan::Task for Parse {
    type Output = Chunk;

    #[inline(always)]
    fn run(self, scan: impl Scan) -> Chunk {
        let Parse { mut chunk, mut start, zone } = self;
        let end = chunk.text.len();
        chunk.text.resize(end + fast::WINDOW, 0);
        let mut trips = TripBatch::with_capacity(end / SHORT_ROW_BYTES);
        chunk.places.reserve(end / SHORT_ROW_BYTES);
        let (mut fast, mut plain) = (fast::FastParser::new(zone.clone()), PlainParser::new(zone));
        while start < end {
            let (rest, place) = (&chunk.text[start..], Place { input: 0, line: chunk.lines });
            chunk.lines += 1;
            if let Some(len) = fast.parse(rest.first_chunk().expect("the text is padded"), scan, &mut trips) {
                chunk.places.push(place);
                start += len;
                continue;
            }
            let line = &rest[..memchr::memchr(b'\n', rest).expect("every line ends in a newline")];
            start += line.len() + 1;
            match plain.parse(line) {
                Ok(None) => {}
                Ok(Some(trip)) => {
                    trips.push(&trip);
                    chunk.places.push(place);
                }
                Err(reason) => chunk.unreadable.push(Unreadable { place, reason, text: line.to_vec() }),
            }
        }
        chunk.text.truncate(end);
        Chunk { trips: Arc::new(trips), ..chunk }
    }
}

#[cfg(test)]
mod tests;
