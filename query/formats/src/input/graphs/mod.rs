//! Files of RDF. In N-Quads, TriG and JSON-LD with timed graphs, each named graph is an event, and in RDF Patch each
//! transaction. Any other document is one.
//!
//! The parsers are in [`crate::rdf`]. N-Quads goes to its own line by line in `quads`, and any other format in
//! `document`. `gather` joins graphs to times that stand apart from them.

mod chunk_maker;
mod detect;
mod document;
pub(super) mod gather;
mod pieces;
mod quads;

use super::error::InputError;
use super::file::Input;
use super::pool::{Source, ready};
use super::reader::{Graphs, ReadOptions, Reader};
use super::trips::contents::Contents;
use super::wrapping::{Content, TextStream, unwrap};
use crate::rdf::{Assembler, has_graphs, read_scoped};
use chunk_maker::ChunkMaker;
pub(super) use detect::format_of;
use document::DocumentReader;
use gridtide_model::wall_micros;
use gridtide_rdf::RdfFormat;
use gridtide_rdf::statics::Piece;
use quads::QuadReader;

pub(super) fn open(
    input: &Input,
    stream: TextStream,
    format: RdfFormat,
    options: &ReadOptions,
) -> Result<Reader, InputError> {
    let assembler = Assembler::new(format, options.zone.clone(), options.stream.as_bytes(), wall_micros());
    let maker = ChunkMaker::new(assembler, stream.consumed);
    let input = input.clone();
    let mut is_untimed = !has_graphs(format);
    let source: Source = if format == RdfFormat::NQuads {
        let mut quads = QuadReader::new(stream.reader, maker);
        Box::new(move || {
            let chunk = quads.next().map_err(|cause| input.io_error(cause))?;
            Ok(chunk.map(ready))
        })
    } else {
        let mut document = DocumentReader::new(input, stream.reader, format, maker)?;
        let mut first = None;
        if matches!(format, RdfFormat::JsonLd | RdfFormat::Patch) {
            first = document.next()?;
            is_untimed = first.as_ref().is_none_or(|chunk| match format {
                RdfFormat::Patch => chunk.events.begins_untimed(),
                _ => chunk.events.is_empty() || chunk.events.content(0).name().is_empty(),
            });
        }
        Box::new(move || match first.take() {
            Some(chunk) => Ok(Some(ready(chunk))),
            None => Ok(document.next()?.map(ready)),
        })
    };
    let mut notices = Vec::new();
    if format == RdfFormat::Patch && is_untimed {
        notices.push("its first transaction has no header `time` before it".to_owned());
    }
    Ok(Reader {
        contents: Some(Contents::ALL),
        has_rows: true,
        has_local_times: false,
        notices,
        rdf: Some(if is_untimed { Graphs::Untimed } else { Graphs::Named }),
        source,
    })
}

/// The whole of an input as the pieces of the static graph `iri`. It is read to its end before the first is given.
pub fn read_static_graph(
    iri: &str,
    input: &Input,
) -> Result<impl Iterator<Item = Result<Piece, InputError>> + use<>, InputError> {
    let Content::Text(mut stream) = unwrap(input)? else {
        return Err(input.format_error("it is not Turtle, N-Triples, RDF/XML, JSON-LD, RDF/JSON, N-Quads or TriG"));
    };
    // What is not told from its start may be Turtle with nothing in it, and if not, the parser says where.
    let format = format_of(input, &mut stream)?.unwrap_or(RdfFormat::Turtle);
    let unreadable = |error: crate::rdf::SyntaxError| input.format_error(error.to_string());
    let mut sorter = pieces::PieceSorter::default();
    for statement in read_scoped(iri, stream.reader, format, None).map_err(unreadable)? {
        let triple = statement.map_err(unreadable)?.triple;
        sorter
            .push(triple.each_ref().map(String::as_bytes))
            .map_err(InputError::Sort)?;
    }
    Ok(sorter.finish().map(|piece| piece.map_err(InputError::Sort)))
}
