//! Any format of RDF, read by Oxigraph's parsers into stored terms.

use crate::guard::{Guard, Reading};
use crate::term::stored;
use crate::{Term, rdf_json};
use foldhash::HashMap;
use gridtide_proto::v1::RdfFormat;
use oxrdf::{GraphName, Quad, TermRef};
use oxrdfio::{RdfParseError, RdfParser};

use std::io::Read;
use std::rc::Rc;

/// A blank node with no label is known again within at least this many others.
const REMEMBERED_BLANK_NODES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}{}: {problem}", column.map(|column| format!(", column {column}")).unwrap_or_default())]
pub struct SyntaxError {
    pub line: u64,
    pub column: Option<u64>,
    pub problem: String,
}

impl SyntaxError {
    pub(crate) fn at_line(line: u64, problem: impl Into<String>) -> SyntaxError {
        SyntaxError { line, column: None, problem: problem.into() }
    }

    /// From an error of Oxigraph's, whose text begins with its place.
    pub(crate) fn quoting(message: &str, line: u64, column: Option<u64>) -> SyntaxError {
        let problem = message
            .strip_prefix("Parser error ")
            .and_then(|rest| rest.split_once(": "))
            .map_or(message, |(_, problem)| problem);
        SyntaxError {
            line,
            column,
            problem: problem.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect(),
        }
    }
}

/// A triple or a quad, in stored terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statement {
    pub triple: [String; 3],
    /// Empty for the default graph.
    pub graph: String,
    /// Where it ends.
    pub line: u64,
}

impl Statement {
    pub(crate) fn new(quad: &Quad, line: u64, mut store: impl FnMut(TermRef) -> String) -> Statement {
        let triple =
            [quad.subject.as_ref().into(), quad.predicate.as_ref().into(), quad.object.as_ref()].map(&mut store);
        let graph = match &quad.graph_name {
            GraphName::NamedNode(name) => store(name.into()),
            GraphName::BlankNode(name) => store(name.into()),
            GraphName::DefaultGraph => String::new(),
        };
        Statement { triple, graph, line }
    }
}

/// Whether each named graph of a document is an event, and not the whole of it.
pub fn has_graphs(format: RdfFormat) -> bool {
    matches!(format, RdfFormat::NQuads | RdfFormat::Trig)
}

pub fn format_of_extension(extension: &str) -> Option<RdfFormat> {
    Some(match extension.to_ascii_lowercase().as_str() {
        "nq" | "nquads" => RdfFormat::NQuads,
        "trig" => RdfFormat::Trig,
        "nt" => RdfFormat::NTriples,
        "ttl" | "n3" => RdfFormat::Turtle,
        "rdf" | "owl" | "rdfs" => RdfFormat::RdfXml,
        "jsonld" => RdfFormat::JsonLd,
        "rj" => RdfFormat::RdfJson,
        _ => return None,
    })
}

/// The format of a document that begins with `head`, unless that does not look like RDF.
pub fn detect_format(head: &[u8]) -> Option<RdfFormat> {
    let head = String::from_utf8_lossy(head);
    let mut lines = head
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .peekable();
    let first = *lines.peek()?;
    let starts = |prefixes: &[&str]| {
        prefixes.iter().any(|prefix| first.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)))
    };
    if starts(&["<?xml", "<!", "<rdf:RDF"]) {
        return Some(RdfFormat::RdfXml);
    } else if starts(&["{", "["]) && !starts(&["[]", "[ <"]) || first == "[]" {
        let first_key = head.split('"').nth(1).unwrap_or_default();
        let is_key = |keyword: &str| head.split(keyword).skip(1).any(|rest| rest.trim_start().starts_with(':'));
        let is_json_ld = ["\"@context\"", "\"@id\"", "\"@graph\"", "\"@type\""].into_iter().any(is_key);
        return if is_json_ld {
            Some(RdfFormat::JsonLd)
        } else {
            (first_key.contains(':') || first == "{}").then_some(RdfFormat::RdfJson)
        };
    } else if !starts(&["<", "_:", "[", "@prefix", "@base", "prefix ", "base ", "graph <"]) {
        return None;
    }
    let is_quad = |line: &str| {
        oxttl::NQuadsParser::new().for_slice(line).flatten().any(|quad| !quad.graph_name.is_default_graph())
    };
    let has_named_graph = || {
        let quads = oxttl::TriGParser::new().lenient().for_slice(head.trim_start_matches('\u{feff}'));
        quads.take(1000).flatten().any(|quad| !quad.graph_name.is_default_graph())
    };
    Some(if lines.take(64).any(is_quad) {
        RdfFormat::NQuads
    } else if has_named_graph() {
        RdfFormat::Trig
    } else {
        RdfFormat::Turtle
    })
}

/// The statements of a document. After an error, the formats of Turtle's family go on with the next statement.
pub fn read_document<'a>(
    document: impl Read + 'a,
    format: RdfFormat,
    base: Option<&str>,
) -> Result<impl Iterator<Item = Result<Statement, SyntaxError>> + 'a, SyntaxError> {
    let reading = Rc::new(Reading::default());
    let reader = Guard::new(document, format, reading.clone());
    let parser = RdfParser::from_format(match format {
        RdfFormat::NTriples => oxrdfio::RdfFormat::NTriples,
        RdfFormat::RdfXml => oxrdfio::RdfFormat::RdfXml,
        RdfFormat::JsonLd => oxrdfio::RdfFormat::JsonLd { profile: Default::default() },
        RdfFormat::NQuads => oxrdfio::RdfFormat::NQuads,
        RdfFormat::Trig => oxrdfio::RdfFormat::TriG,
        RdfFormat::Turtle | RdfFormat::RdfJson | RdfFormat::Unspecified => oxrdfio::RdfFormat::Turtle,
    });
    let base = base.unwrap_or(gridtide_language::STREAM_PREFIX);
    let parser = parser
        .with_base_iri(base)
        .map_err(|error| SyntaxError::at_line(1, format!("the base IRI is invalid: {error}")))?;
    let quads: Box<dyn Iterator<Item = Result<Quad, RdfParseError>>> = match format {
        RdfFormat::RdfJson => Box::new(rdf_json::read(reader)?.into_iter().map(Ok)),
        _ => Box::new(parser.for_reader(reader)),
    };
    let (mut labels, mut is_broken) = (Labels::default(), false);
    Ok(quads.map_while(move |quad| {
        let line = reading.line.get();
        reading.pending_bytes.set(0);
        let error = match quad {
            _ if is_broken => return None,
            Ok(quad) => return Some(Ok(Statement::new(&quad, line, |term| labels.store(term)))),
            Err(error) => error,
        };
        let place = if let RdfParseError::Syntax(error) = &error { error.location() } else { None };
        is_broken = place.is_none();
        let (line, column) =
            place.map_or((line.max(1), None), |place| (place.start.line + 1, Some(place.start.column + 1)));
        Some(Err(SyntaxError::quoting(&error.to_string(), line, column)))
    }))
}

/// The parsers give a blank node with no label a random one. These are numbered instead, so that results repeat.
#[derive(Default)]
struct Labels {
    recent: HashMap<u128, u64>,
    older: HashMap<u128, u64>,
    count: u64,
}

impl Labels {
    fn store(&mut self, term: TermRef) -> String {
        let random =
            if let TermRef::BlankNode(node) = term { node.unique_id().filter(|id| id >> 96 != 0) } else { None };
        let Some(id) = random else { return stored(term) };
        if self.recent.len() == REMEMBERED_BLANK_NODES {
            self.older = std::mem::take(&mut self.recent);
        }
        let number = *self.recent.entry(id).or_insert_with(|| {
            self.older.get(&id).copied().unwrap_or_else(|| {
                self.count += 1;
                self.count
            })
        });
        // No label that a user writes begins with a hyphen.
        Term::Blank(&format!("-{number}")).stored()
    }
}
