//! Tells the syntax of a document from its name or from its start.

use super::reading::Reading;
use super::turtle;
use crate::encoding::MARK;
use gridtide_rdf::{Allowance, GENERATED_AT_TIME, RdfFormat, Term};
use std::rc::Rc;

/// The format of a document is told from this much of its start.
pub const HEAD_BYTES: usize = 64 << 10;
/// How many lines are searched for a quad. Times do not count, since they may all stand before their graphs.
const SEARCHED_LINES: usize = 64;
/// The end of a document's head may cut a statement, which then gives this many errors at most.
const ERRORS_OF_A_CUT: usize = 2;
/// How many statements are searched for a named graph in TriG, again without the times.
const SEARCHED_STATEMENTS: usize = 1000;
/// How a document in Turtle's family may begin.
const TURTLE_STARTS: [&str; 9] = ["<", "_:", "[", "{", "@prefix", "@base", "prefix ", "base ", "graph <"];
/// JSON that has one of these keys is JSON-LD.
const JSON_LD_KEYS: [&str; 4] = ["\"@context\"", "\"@id\"", "\"@graph\"", "\"@type\""];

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
        "rdfp" => RdfFormat::Patch,
        "rj" => RdfFormat::RdfJson,
        _ => return None,
    })
}

/// The format of a document that begins with `head`, unless that does not look like RDF. No more than [`HEAD_BYTES`] count.
pub fn detect_format(head: &[u8]) -> Option<RdfFormat> {
    let is_cut = head.len() >= HEAD_BYTES;
    let head = String::from_utf8_lossy(&head[..head.len().min(HEAD_BYTES)]);
    let head = head.trim_start_matches(MARK);
    let first = content_lines(head).next()?;
    if starts_with_any(first, &["<?xml", "<!", "<rdf:RDF"]) || opens_element_with_namespace(head) {
        return Some(RdfFormat::RdfXml);
    }
    if super::patch::is_first_row(first) {
        return Some(RdfFormat::Patch);
    }
    if opens_json(head) {
        return json_format(head, first);
    }
    if !starts_with_any(first, &TURTLE_STARTS) {
        return None;
    }
    let whole_lines = match head.rsplit_once('\n') {
        Some((whole, _)) if is_cut => whole,
        _ => head,
    };
    let mut other_lines = content_lines(whole_lines)
        .filter(|line| !is_time_line(line))
        .take(SEARCHED_LINES)
        .peekable();
    let has_only_time_lines = other_lines.peek().is_none();
    if other_lines.any(is_quad) {
        return Some(RdfFormat::NQuads);
    }
    Some(match search_trig(head) {
        Seen::NamedGraph => RdfFormat::Trig,
        // So many times and nothing else are the times of graphs that are still to come.
        Seen::OnlyTimes if is_cut && has_only_time_lines => RdfFormat::NQuads,
        Seen::OnlyTimes if is_cut => RdfFormat::Trig,
        _ if first.starts_with('{') => RdfFormat::Trig,
        Seen::OnlyTimes | Seen::Triples => RdfFormat::Turtle,
    })
}

/// Whether a line gives a time in the default graph, as N-Quads has it.
fn is_time_line(line: &str) -> bool {
    let after_subject = line
        .split_once(char::is_whitespace)
        .map_or("", |(_, rest)| rest.trim_start());
    after_subject.starts_with(GENERATED_AT_TIME) && !is_quad(line)
}

/// An IRI has no white space, so a name with some after it is an element's.
fn opens_element_with_namespace(head: &str) -> bool {
    let tag = head
        .trim_start()
        .strip_prefix('<')
        .and_then(|rest| rest.split('>').next());
    tag.is_some_and(|tag| {
        tag.split_whitespace()
            .skip(1)
            .any(|attribute| attribute.starts_with("xmlns"))
    })
}

/// The lines that are neither blank nor comments, trimmed.
fn content_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Case makes no difference.
fn starts_with_any(line: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| {
        line.get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    })
}

/// Turtle may begin with a bracket too, as a blank node, and TriG with a brace, as its default graph.
fn opens_json(head: &str) -> bool {
    let words = content_lines(head).flat_map(str::split_whitespace);
    let start = Vec::from_iter(words.take(3)).join(" ");
    let Some(rest) = start.strip_prefix(['{', '[']).map(str::trim_start) else {
        return false;
    };
    let is_empty_node = start.starts_with('[') && rest.starts_with(']') && rest != "]";
    let has_term = starts_with_any(rest, &["<", "_:", "a <"]);
    !is_empty_node && !has_term
}

/// None for JSON that is no RDF, such as trips in JSON lines.
fn json_format(head: &str, first_line: &str) -> Option<RdfFormat> {
    let is_key = |quoted: &str| {
        head.split(quoted)
            .skip(1)
            .any(|rest| rest.trim_start().starts_with(':'))
    };
    if JSON_LD_KEYS.into_iter().any(is_key) {
        return Some(RdfFormat::JsonLd);
    }
    // The keys of RDF/JSON are IRIs and blank nodes, and each of those has a colon.
    let first_key = head.split('"').nth(1).unwrap_or_default();
    (first_key.contains(':') || first_line == "{}").then_some(RdfFormat::RdfJson)
}

fn is_quad(line: &str) -> bool {
    let mut quads = oxttl::NQuadsParser::new().for_slice(line).flatten();
    quads.any(|quad| !quad.graph_name.is_default_graph())
}

/// What the start of a document has, read as TriG.
enum Seen {
    NamedGraph,
    OnlyTimes,
    Triples,
}

/// Errors are passed over, since `head` may end anywhere.
fn search_trig(head: &str) -> Seen {
    let parser = turtle::Parser::Trig(oxttl::TriGParser::new().lenient().low_level());
    let reading = Rc::new(Reading::new(Allowance::for_detection()));
    let mut times = 0;
    let mut others = 0;
    for quad in turtle::read(head.as_bytes(), parser, 0, reading) {
        match quad {
            Ok(quad) if !quad.graph_name.is_default_graph() => return Seen::NamedGraph,
            Ok(quad) if quad.predicate.as_str() == Term::of(GENERATED_AT_TIME).value() => times += 1,
            _ => others += 1,
        }
        if others == SEARCHED_STATEMENTS {
            break;
        }
    }
    if times > 0 && others <= ERRORS_OF_A_CUT {
        Seen::OnlyTimes
    } else {
        Seen::Triples
    }
}
