//! The answer to one SPARQL query, in each format that clients of the SPARQL 1.1 Protocol ask for.

use super::csv_field::{CsvText, is_number, looks_like_formula};
use super::graph::{GraphSubject, decode};
use super::standard::triples;
use super::text::Text;
use gridtide_rdf::{Table, Term};
use oxrdf::{BlankNode, NamedOrBlankNode, Variable};
use oxrdfio::{JsonLdProfileSet, RdfFormat, RdfSerializer};
use sparesults::{QueryResultsFormat, QueryResultsSerializer};
use std::io;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AnswerFormat {
    /// SPARQL results JSON, or RDF/JSON for triples.
    Json,
    /// SPARQL results XML, or RDF/XML for triples.
    Xml,
    /// Only for `SELECT` and `ASK`.
    Csv(CsvText),
    /// Only for `SELECT` and `ASK`.
    Tsv(CsvText),
    /// Only for triples, as are those below.
    Turtle,
    NTriples,
    JsonLd,
}

impl GraphSubject {
    /// Writes the table of a query's answer. An error of the kind `InvalidInput` says that the format cannot hold it.
    pub fn answer_in(&self, format: AnswerFormat, table: &[u8]) -> io::Result<Vec<u8>> {
        let table = decode(table)?;
        if format == AnswerFormat::Xml {
            check_fits_xml(&table)?;
        }
        let mut out = Vec::new();
        match format {
            AnswerFormat::Json => self.standard_text(&table).write_to(&mut out)?,
            AnswerFormat::Xml if self.is_triples => {
                check_fits_rdf_xml(&table)?;
                write_rdf(&mut out, RdfFormat::RdfXml, &table)?;
            }
            AnswerFormat::Xml => self.write_xml(&mut out, &table)?,
            AnswerFormat::Csv(text) => self.write_csv(&mut out, text, &table),
            AnswerFormat::Tsv(text) => self.write_tsv(&mut out, text, &table),
            AnswerFormat::Turtle => write_rdf(&mut out, RdfFormat::Turtle, &table)?,
            AnswerFormat::NTriples => write_rdf(&mut out, RdfFormat::NTriples, &table)?,
            AnswerFormat::JsonLd => {
                let profile = JsonLdProfileSet::empty();
                write_rdf(&mut out, RdfFormat::JsonLd { profile }, &table)?;
            }
        }
        Ok(out)
    }

    fn write_xml(&self, out: &mut Vec<u8>, table: &Table) -> io::Result<()> {
        let serializer = QueryResultsSerializer::from_format(QueryResultsFormat::Xml);
        if self.is_ask {
            serializer.serialize_boolean_to_writer(out, is_true(table))?;
            return Ok(());
        }
        let variables: Vec<Variable> = self.variables.iter().map(Variable::new_unchecked).collect();
        let terms: Vec<oxrdf::Term> = table.terms.iter().map(|stored| Term::of(stored).into()).collect();
        let mut solutions = serializer.serialize_solutions_to_writer(out, variables.clone())?;
        for row in table.rows() {
            let cells = variables.iter().zip(row);
            solutions.serialize(cells.filter_map(|(variable, cell)| Some((variable, &terms[term_number(*cell)?]))))?;
        }
        solutions.finish()?;
        Ok(())
    }

    fn write_csv(&self, out: &mut Vec<u8>, text: CsvText, table: &Table) {
        if self.is_ask {
            out.put(&format!("{}\r\n", is_true(table)));
            return;
        }
        out.put(&self.variables.join(",")).put("\r\n");
        for row in table.rows() {
            write_fields(out, row, table, ",", |out, term| {
                text.write_term(out, term);
            });
            out.put("\r\n");
        }
    }

    fn write_tsv(&self, out: &mut Vec<u8>, text: CsvText, table: &Table) {
        if self.is_ask {
            out.put(&format!("{}\n", is_true(table)));
            return;
        }
        let header: Vec<String> = self.variables.iter().map(|variable| format!("?{variable}")).collect();
        out.put(&header.join("\t")).put("\n");
        for row in table.rows() {
            write_fields(out, row, table, "\t", |out, term| {
                out.put(&tsv_field(term, text));
            });
            out.put("\n");
        }
    }
}

/// The answer to an `ASK` has a row if it is true.
fn is_true(table: &Table) -> bool {
    !table.counts.is_empty()
}

/// The index of a cell's term among its table's terms. None if the variable is unbound.
fn term_number(cell: u32) -> Option<usize> {
    Some(cell.checked_sub(1)? as usize)
}

/// Writes a row without its line break. An unbound variable has an empty field.
fn write_fields(out: &mut Vec<u8>, row: &[u32], table: &Table, separator: &str, write: impl Fn(&mut Vec<u8>, Term)) {
    for (column, cell) in row.iter().enumerate() {
        if column > 0 {
            out.put(separator);
        }
        if let Some(term) = table.term(*cell) {
            write(out, term);
        }
    }
}

/// A term as in Turtle. A spreadsheet takes the quotes off a literal, so a formula is guarded as it is in CSV.
fn tsv_field(term: Term, text: CsvText) -> String {
    let mut field = oxrdf::Term::from(term).to_string();
    let is_formula = term.is_literal() && !is_number(term) && looks_like_formula(term.value());
    if is_formula && text == CsvText::Guarded {
        field.insert(1, '\'');
    }
    field
}

/// XML 1.0 has no way to write most control characters, not even as references.
fn check_fits_xml(table: &Table) -> io::Result<()> {
    let is_forbidden = |character: &char| matches!(character, '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}');
    let mut characters = table.terms.iter().flat_map(|term| term.chars());
    let Some(character) = characters.find(is_forbidden) else {
        return Ok(());
    };
    let code = u32::from(character);
    let problem = format!("the answer has the character U+{code:04X}, which XML cannot hold; ask for another format");
    Err(io::Error::new(io::ErrorKind::InvalidInput, problem))
}

/// RDF/XML writes a predicate as an element, so its IRI must end in a name, which begins with a letter or `_`.
fn check_fits_rdf_xml(table: &Table) -> io::Result<()> {
    let is_in_name = |character: &char| character.is_alphanumeric() || "_-.".contains(*character);
    let can_begin_name = |character: char| character.is_alphabetic() || character == '_';
    let ends_in_name = |iri: &&str| iri.chars().rev().take_while(is_in_name).any(can_begin_name);
    let mut predicates = triples(table).map(|triple| Term::of(table.terms[triple.predicate]).value());
    let Some(iri) = predicates.find(|iri| !ends_in_name(iri)) else {
        return Ok(());
    };
    let problem = format!("the answer has the predicate <{iri}>, which RDF/XML cannot hold; ask for another format");
    Err(io::Error::new(io::ErrorKind::InvalidInput, problem))
}

fn write_rdf(out: &mut Vec<u8>, format: RdfFormat, table: &Table) -> io::Result<()> {
    let term = |number: usize| match Term::of(table.terms[number]) {
        // RDF/XML takes no label that begins with a digit, as ours may.
        Term::Blank(_) => BlankNode::new_unchecked(format!("b{number}")).into(),
        other => oxrdf::Term::from(other),
    };
    let mut serializer = RdfSerializer::from_format(format).for_writer(out);
    for triple in triples(table) {
        let subject = NamedOrBlankNode::try_from(term(triple.subject)).map_err(io::Error::other)?;
        let predicate = oxrdf::NamedNode::try_from(term(triple.predicate)).map_err(io::Error::other)?;
        serializer.serialize_triple(&oxrdf::Triple::new(subject, predicate, term(triple.object)))?;
    }
    serializer.finish()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `?s ?o`, where the second row stands twice and has no `?s`.
    fn written(format: AnswerFormat, object: &str) -> io::Result<String> {
        let table = Table {
            width: 2,
            terms: vec!["<urn:a", object, "#integer -5"],
            cells: vec![1, 2, 0, 3],
            counts: vec![1, 2],
        };
        let subject = GraphSubject {
            variables: vec!["s".to_owned(), "o".to_owned()],
            ..GraphSubject::default()
        };
        Ok(String::from_utf8(subject.answer_in(format, &table.encode())?).unwrap())
    }

    #[test]
    fn a_formula_stays_text_in_csv_and_tsv() {
        let csv = |text| written(AnswerFormat::Csv(text), "\"=1,2").unwrap();
        assert_eq!(csv(CsvText::Guarded), "s,o\r\nurn:a,\"'=1,2\"\r\n,-5\r\n,-5\r\n");
        assert_eq!(csv(CsvText::Raw), "s,o\r\nurn:a,\"=1,2\"\r\n,-5\r\n,-5\r\n");

        let number = "\t\"-5\"^^<http://www.w3.org/2001/XMLSchema#integer>\n";
        assert_eq!(
            written(AnswerFormat::Tsv(CsvText::Guarded), "\"=1\t2").unwrap(),
            format!("?s\t?o\n<urn:a>\t\"'=1\\t2\"\n{number}{number}")
        );
    }

    #[test]
    fn rdf_xml_refuses_a_predicate_that_ends_in_no_name() {
        let fits = |predicate: &str| {
            let table = Table {
                width: 3,
                terms: vec!["<urn:a", predicate],
                cells: vec![1, 2, 1],
                counts: vec![1],
            };
            check_fits_rdf_xml(&table).is_ok()
        };
        assert!(fits("<http://ex.org/p1") && fits("<urn:1é"));
        assert!(!fits("<http://ex.org/1") && !fits("<http://ex.org/p/"));
    }

    #[test]
    fn xml_refuses_a_character_that_it_cannot_hold() {
        assert!(written(AnswerFormat::Xml, "\"a<b\n").unwrap().contains("a&lt;b"));
        let error = written(AnswerFormat::Xml, "\"a\u{1}").unwrap_err();
        assert!(error.to_string().contains("U+0001"), "{error}");
    }
}
