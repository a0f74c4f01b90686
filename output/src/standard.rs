//! One result in the W3C's formats. Each function returns the media type of what it wrote.

use crate::GraphSubject;
use crate::graph::{decode, json_string, json_term, write_bindings};
use crate::text::Text;
use gridtide_rdf::{Table, Term};
use std::collections::BTreeMap;
use std::io::{self, Write};

pub(crate) const JSON: &str = "application/json";

impl GraphSubject {
    /// SPARQL results JSON, or RDF/JSON for triples.
    pub fn write_standard(&self, out: &mut Vec<u8>, table: &[u8]) -> io::Result<&'static str> {
        let table = decode(table)?;
        if self.is_triples {
            write_rdf_json(out, &table);
            return Ok("application/rdf+json");
        } else if self.is_ask {
            write!(out, "{{\"head\":{{}},\"boolean\":{}}}", !table.counts.is_empty())?;
        } else {
            serde_json::to_writer(out.put("{\"head\":{\"vars\":"), &self.variables)?;
            write_bindings(out.put("},\"results\":{\"bindings\":"), &self.variables, &table).put("}}");
        }
        Ok("application/sparql-results+json")
    }
}

fn triples<'a>(table: &'a Table) -> impl Iterator<Item = [Term<'a>; 3]> {
    table
        .rows()
        .filter_map(|row| Some([table.term(*row.first()?)?, table.term(*row.get(1)?)?, table.term(*row.get(2)?)?]))
}

fn write_rdf_json(out: &mut Vec<u8>, table: &Table) {
    let spelt = |term: Term| if let Term::Blank(label) = term { format!("_:{label}") } else { term.value().to_owned() };
    let mut subjects: BTreeMap<String, BTreeMap<&str, Vec<Term>>> = BTreeMap::new();
    for [subject, predicate, object] in triples(table) {
        subjects.entry(spelt(subject)).or_default().entry(predicate.value()).or_default().push(object);
    }
    let comma = |index: usize| if index == 0 { "" } else { "," };
    out.put("{");
    for (index, (subject, predicates)) in subjects.iter().enumerate() {
        json_string(out.put(comma(index)), subject).put(":{");
        for (index, (predicate, objects)) in predicates.iter().enumerate() {
            json_string(out.put(comma(index)), predicate).put(":[");
            for (index, object) in objects.iter().enumerate() {
                out.put(comma(index)).extend(json_term(*object, &spelt(*object), "lang"));
            }
            out.put("]");
        }
        out.put("}");
    }
    out.put("}");
}

pub(crate) fn write_ntriples(out: &mut Vec<u8>, table: &[u8]) -> io::Result<&'static str> {
    triples(&decode(table)?)
        .try_for_each(|[subject, predicate, object]| writeln!(out, "{subject} {predicate} {object} ."))?;
    Ok("application/n-triples")
}
