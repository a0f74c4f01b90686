//! One result in the W3C's formats.

use super::graph::{GraphSubject, add_bindings, json_term};
use super::json::json_string;
use super::packed_text::{PackedText, Piece};
use super::text::Text;
use gridtide_rdf::{Table, Term};

pub(crate) const JSON: &str = "application/json";
pub(crate) const N_TRIPLES: &str = "application/n-triples";

impl GraphSubject {
    /// The media type of SPARQL results JSON, or of RDF/JSON for triples.
    pub fn standard_type(&self) -> &'static str {
        if self.is_triples {
            "application/rdf+json"
        } else {
            "application/sparql-results+json"
        }
    }

    pub(crate) fn standard_text(&self, table: &Table) -> PackedText {
        if self.is_triples {
            return rdf_json(table);
        }
        let mut text = PackedText::default();
        if self.is_ask {
            text.add_str(&format!("{{\"head\":{{}},\"boolean\":{}}}", !table.counts.is_empty()));
            return text;
        }
        let variables = serde_json::Value::from(self.variables.as_slice());
        text.add_str(&format!(
            "{{\"head\":{{\"vars\":{variables}}},\"results\":{{\"bindings\":"
        ));
        add_bindings(&mut text, &self.variables, table);
        text.add_str("}}");
        text
    }
}

/// A row that is a whole triple, as indices into its table's terms.
pub(super) struct Triple {
    pub subject: usize,
    pub predicate: usize,
    pub object: usize,
    times: u64,
}

pub(super) fn triples<'a>(table: &'a Table) -> impl Iterator<Item = Triple> + 'a {
    table.counted().filter_map(|(row, count)| {
        let term = |column: usize| Some(row.get(column)?.checked_sub(1)? as usize);
        let times = u64::try_from(count).ok().filter(|times| *times > 0)?;
        Some(Triple {
            subject: term(0)?,
            predicate: term(1)?,
            object: term(2)?,
            times,
        })
    })
}

/// For each name, its place among the distinct names in their order.
fn ranks(names: &[String]) -> Vec<usize> {
    let mut distinct: Vec<&String> = names.iter().collect();
    distinct.sort_unstable();
    distinct.dedup();
    names
        .iter()
        .map(|name| distinct.partition_point(|other| *other < name))
        .collect()
}

/// `{"subject":{"predicate":[object,…],…},…}`, with subjects and predicates in order.
fn rdf_json(table: &Table) -> PackedText {
    let terms: Vec<Term> = table.terms.iter().map(|stored| Term::of(stored)).collect();
    let name_of = |term: &Term| match term {
        Term::Blank(label) => format!("_:{label}"),
        _ => term.value().to_owned(),
    };
    let names: Vec<String> = terms.iter().map(name_of).collect();
    // Names may be long, so they are compared once and rows are sorted by the outcome.
    let ranks = ranks(&names);
    let mut triples: Vec<Triple> = triples(table).collect();
    triples.sort_by_key(|triple| (ranks[triple.subject], ranks[triple.predicate]));

    let mut text = PackedText::default();
    let mut keys = Vec::new();
    let mut objects = Vec::new();
    for (term, name) in terms.iter().zip(&names) {
        keys.push(text.define(|out| {
            json_string(out, name).put(":");
        }));
        objects.push(text.define(|out| json_term(out, *term, name, "lang")));
    }
    let [comma, open_object, open_array, next_predicate, next_subject] =
        [",", "{", "[", "],", "]},"].map(|punctuation| text.define_str(punctuation));
    let mut previous: Option<&Triple> = None;
    for triple in &triples {
        let subject = keys[triple.subject];
        let predicate = keys[triple.predicate];
        let lead: &[Piece] = match previous {
            None => &[open_object, subject, open_object, predicate, open_array],
            Some(previous) if ranks[previous.subject] != ranks[triple.subject] => {
                &[next_subject, subject, open_object, predicate, open_array]
            }
            Some(previous) if ranks[previous.predicate] != ranks[triple.predicate] => {
                &[next_predicate, predicate, open_array]
            }
            Some(_) => &[comma],
        };
        for piece in lead {
            text.add(*piece);
        }
        text.add(objects[triple.object]);
        text.repeat(triple.times - 1, |text| {
            text.add(comma);
            text.add(objects[triple.object]);
        });
        previous = Some(triple);
    }
    text.add_str(if triples.is_empty() { "{}" } else { "]}}" });
    text
}

pub(crate) fn n_triples(table: &Table) -> PackedText {
    let mut text = PackedText::default();
    let terms: Vec<Piece> = table
        .terms
        .iter()
        .map(|term| text.define_str(&format!("{} ", Term::of(term))))
        .collect();
    let end = text.define_str(".\n");
    for triple in triples(table) {
        text.repeat(triple.times, |text| {
            for piece in [
                terms[triple.subject],
                terms[triple.predicate],
                terms[triple.object],
                end,
            ] {
                text.add(piece);
            }
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn subject(is_triples: bool) -> GraphSubject {
        let variables = ["s", "p", "o"].map(str::to_owned).to_vec();
        GraphSubject {
            name: "q".to_owned(),
            variables,
            is_triples,
            ..GraphSubject::default()
        }
    }

    #[test]
    fn repeated_rows_and_unbound_variables_come_out_in_each_format() {
        let terms = [Term::Iri("urn:b"), Term::Iri("urn:a"), Term::Blank("n")].map(Term::stored);
        let table = Table {
            width: 3,
            terms: terms.iter().map(String::as_str).collect(),
            cells: vec![1, 1, 3, 2, 1, 2, 1, 2, 2, 0, 1, 0, 1, 1, 1],
            counts: vec![2, 1, 1, 1, 1],
        };
        let spelled = |text: PackedText| String::from_utf8(text.to_vec()).unwrap();
        let [a, b] = ["urn:a", "urn:b"].map(|iri| json!({"type": "uri", "value": iri}));

        let blank = json!({"type": "bnode", "value": "_:n"});
        let graph = json!({"urn:a": {"urn:b": [a]}, "urn:b": {"urn:a": [a], "urn:b": [blank, blank, b]}});
        assert_eq!(spelled(subject(true).standard_text(&table)), graph.to_string());
        assert_eq!(spelled(subject(true).standard_text(&Table::default())), "{}");

        let first = json!({"s": b, "p": b, "o": {"type": "bnode", "value": "n"}});
        let rows = json!([
            first, first, {"s": a, "p": b, "o": a}, {"s": b, "p": a, "o": a}, {"p": b}, {"s": b, "p": b, "o": b}
        ]);
        let solutions: Value = spelled(subject(false).standard_text(&table)).parse().unwrap();
        assert_eq!(
            solutions,
            json!({"head": {"vars": ["s", "p", "o"]}, "results": {"bindings": rows}})
        );

        let lines = spelled(n_triples(&table));
        assert!(lines.starts_with("<urn:b> <urn:b> _:n .\n<urn:b> <urn:b> _:n .\n<urn:a> <urn:b> <urn:a> .\n"));
        assert_eq!(lines.lines().count(), 5);
    }
}
