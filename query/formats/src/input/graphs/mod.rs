//! Files of RDF. In N-Quads and TriG each named graph is an event, and in any other format the whole file is one.
//!
//! The parsers are in [`crate::rdf`]. N-Quads goes to its own line by line in `quads`, and any other format in
//! `document`.

mod chunk_maker;
mod detect;
mod document;
mod quads;

use super::error::InputError;
use super::file::Input;
use super::pool::{Source, ready};
use super::reader::{ReadOptions, Reader};
use super::trips::columns::Contents;
use super::wrapping::{Content, TextStream, unwrap};
use crate::rdf::{Assembler, has_graphs, read_graph};
use chunk_maker::ChunkMaker;
pub(super) use detect::format_of;
use document::DocumentReader;
use gridtide_model::wall_micros;
use gridtide_rdf::RdfFormat;
use gridtide_rdf::statics::{self, GraphVersion};
use quads::QuadReader;

pub(super) fn open(
    input: &Input,
    stream: TextStream,
    format: RdfFormat,
    options: &ReadOptions,
) -> Result<Reader, InputError> {
    // A file that is one event may be sent again as another, whose blank nodes are then not the same.
    let sent_at = if has_graphs(format) { 0 } else { wall_micros() };
    let origin = format!("{sent_at} {}", options.stream);
    let assembler = Assembler::new(format, options.zone.clone(), origin.as_bytes());
    let maker = ChunkMaker::new(assembler, stream.consumed);
    let input = input.clone();
    let source: Source = if format == RdfFormat::NQuads {
        let mut quads = QuadReader::new(stream.reader, maker);
        Box::new(move || {
            let chunk = quads.next().map_err(|cause| input.io_error(cause))?;
            Ok(chunk.map(ready))
        })
    } else {
        let mut document = DocumentReader::new(input, stream.reader, format, maker)?;
        Box::new(move || Ok(document.next()?.map(ready)))
    };
    Ok(Reader {
        contents: Some(Contents::ALL),
        has_rows: true,
        notice: None,
        rdf: Some(format),
        source,
    })
}

/// The whole of an input as a version of the static graph `iri`.
pub fn read_static_graph(iri: &str, input: &Input) -> Result<GraphVersion, InputError> {
    let Content::Text(mut stream) = unwrap(input)? else {
        return Err(input.format_error("it is not Turtle, N-Triples, RDF/XML, JSON-LD, RDF/JSON, N-Quads or TriG"));
    };
    // What is not told from its start may be Turtle with nothing in it, and if not, the parser says where.
    let format = format_of(input, &mut stream)?.unwrap_or(RdfFormat::Turtle);
    let triples =
        read_graph(iri, stream.reader, format, None).map_err(|error| input.format_error(error.to_string()))?;
    Ok(statics::whole(&triples))
}
