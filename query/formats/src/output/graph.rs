//! The results of a graph query or of SQL, in each format.

use super::atlas::Atlas;
use super::csv_field::CsvText;
use super::json::{Heading, json_string};
use super::options::{Format, Selection};
use super::packed_text::{PackedText, Piece};
use super::places::Places;
use super::sql;
use super::table::{align, no_result_yet};
use super::text::{Text, write_if_full};
use gridtide_language::format_rfc3339;
use gridtide_language::sql::SqlQuery;
use gridtide_model::{GraphResult, Millis, Settings};
use gridtide_rdf::{Plain, Table, Term};
use std::collections::HashMap;
use std::io::{self, Write};

/// Room for a line of JSON with a few short rows.
const USUAL_LINE_BYTES: usize = 512;
const USUAL_LINE_PIECES: usize = 32;
/// A table for people shows this many rows of a standing query's result.
const SHOWN_ROWS: usize = 100;
/// A table for people shares this many characters among its cells, and cuts a term that is longer than its share.
const TABLE_CHARS: usize = 16 << 20;
/// However many cells there are, a share is within these bounds.
const SHORTEST_CUT: usize = 200;
const LONGEST_CUT: usize = 65_535;

/// What the results of a graph query or of SQL are of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GraphSubject {
    pub name: String,
    pub variables: Vec<String>,
    /// A row stands for true, and none for false.
    pub is_ask: bool,
    /// The query's rows are a subject, a predicate and an object.
    pub is_triples: bool,
    /// Set for SQL, whose rows are plain values.
    pub sql: Option<Places>,
}

pub(crate) struct GraphPrinter {
    pub subject: GraphSubject,
    format: Format,
    selection: Selection,
    /// The latest result, while a later one may yet be selected in its place.
    pending: Option<GraphResult>,
}

/// [`Millis::NEVER`] for the current result of a query that has had no event.
fn time_of(result: &GraphResult) -> Millis {
    if result.cursor.is_start() {
        Millis::NEVER
    } else {
        result.cursor.time
    }
}

pub(crate) fn decode(table: &[u8]) -> io::Result<Table<'_>> {
    Table::decode(table).map_err(io::Error::other)
}

impl GraphPrinter {
    pub fn new(subject: GraphSubject, format: Format, selection: Selection) -> io::Result<GraphPrinter> {
        let refusal = match (format, &subject.sql) {
            (Format::Debs, Some(_)) => Some("is SQL, and the format debs is for routes and areas"),
            (Format::Debs, None) => Some("is a graph query, and the format debs is for routes and areas"),
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(io::Error::other(format!("{} {refusal}", subject.name)));
        }
        Ok(GraphPrinter {
            subject,
            format,
            selection,
            pending: None,
        })
    }

    /// Returns what is to be printed now.
    pub fn select(&mut self, result: &GraphResult) -> Option<GraphResult> {
        let period_of = |result: &GraphResult, period: Millis| time_of(result).0.div_euclid(period.0);
        match self.selection {
            Selection::All => Some(result.clone()),
            Selection::Final => {
                self.pending = Some(result.clone());
                None
            }
            Selection::Every(period) => {
                let earlier = self.pending.replace(result.clone())?;
                let ends_its_period = period_of(&earlier, period) != period_of(result, period);
                ends_its_period.then_some(earlier)
            }
        }
    }

    pub fn take_pending(&mut self) -> Option<GraphResult> {
        self.pending.take()
    }

    pub fn write_csv_header(&self, out: &mut Vec<u8>, text: CsvText) {
        out.put("query,cursor,time,rank,");
        let mut subject = self.subject.clone();
        if subject.sql.is_some() {
            subject.variables = subject.variables.iter().map(|name| sql::free_name(name)).collect();
        }
        subject.write_csv_header(out, text);
    }

    /// Writes as it goes, since a result may be far larger spelled out than memory is.
    pub fn print(&self, out: &mut dyn Write, result: &GraphResult) -> io::Result<()> {
        let subject = &self.subject;
        let table = decode(&result.table)?;
        match self.format {
            Format::Table => writeln!(out, "{}\n", subject.lines(result, SHOWN_ROWS).join("\n")),
            Format::Csv(text) => {
                let cursor = result.cursor.to_string();
                let time = format_rfc3339(time_of(result));
                let mut start = Vec::new();
                text.write(&mut start, &subject.name)
                    .put(",")
                    .put(&cursor)
                    .put(",")
                    .put(&time)
                    .put(",");
                subject.write_csv_rows(out, text, &table, |out, rank| {
                    out.extend_from_slice(&start);
                    out.count(rank).put(",");
                })
            }
            Format::Geojson(features, detail) => {
                let heading = Heading {
                    query: &subject.name,
                    cursor: &result.cursor.to_string(),
                    time: time_of(result),
                };
                let of_terms = Places::of_variables(&subject.variables);
                let places = subject.sql.as_ref().unwrap_or(&of_terms);
                sql::write_geojson(out, features, detail, heading, &subject.variables, places, &table)
            }
            Format::Jsonl | Format::Debs => subject.json_line(result, &table).write_to(out),
        }
    }
}

impl GraphSubject {
    /// `settings` are those of the query's first stream.
    pub fn of_sql(name: &str, query: &SqlQuery, settings: &Settings, atlas: &Atlas) -> GraphSubject {
        GraphSubject {
            name: name.to_owned(),
            variables: query.columns.iter().map(|column| column.name.clone()).collect(),
            sql: Some(Places::of(&query.columns, settings, atlas)),
            ..GraphSubject::default()
        }
    }

    /// The answer to a query that was asked once, which has no cursor and no time.
    pub fn write_answer(&self, out: &mut dyn Write, format: Format, table: &[u8]) -> io::Result<()> {
        let table = decode(table)?;
        match format {
            Format::Table => writeln!(out, "{}", self.table_lines(&table, usize::MAX).join("\n")),
            Format::Csv(text) => {
                let mut header = Vec::new();
                self.write_csv_header(&mut header, text);
                out.write_all(&header)?;
                self.write_csv_rows(out, text, &table, |_, _| {})
            }
            _ => {
                let mut text = PackedText::default();
                text.add_str("{");
                self.add_json_rows(&mut text, &table);
                text.write_to(out)
            }
        }
    }

    /// `table` is the result's own, decoded.
    pub(crate) fn json_line(&self, result: &GraphResult, table: &Table) -> PackedText {
        let heading = Heading {
            query: &self.name,
            cursor: &result.cursor.to_string(),
            time: time_of(result),
        };
        let mut text = PackedText::default();
        text.reserve(USUAL_LINE_BYTES, USUAL_LINE_PIECES);
        text.add_new(|out| {
            heading.write(out.put("{")).put(",");
        });
        self.add_json_rows(&mut text, table);
        text
    }

    /// A title, the variables, and a line for each of the first rows.
    pub(crate) fn lines(&self, result: &GraphResult, max_rows: usize) -> Vec<String> {
        if time_of(result) == Millis::NEVER {
            return vec![no_result_yet(&self.name)];
        }
        let title = format!("{} at {}", self.name, format_rfc3339(time_of(result)));
        let rows = match decode(&result.table) {
            Ok(table) => self.table_lines(&table, max_rows),
            Err(error) => vec![format!("the result cannot be read: {error}")],
        };
        [title].into_iter().chain(rows).collect()
    }

    fn table_lines(&self, table: &Table, max_rows: usize) -> Vec<String> {
        if self.is_ask {
            return vec![(!table.counts.is_empty()).to_string()];
        }
        let row_count = table.counts.iter().sum::<i64>().max(0) as usize;
        let cell_count = row_count.min(max_rows).saturating_mul(table.width).max(1);
        let max_chars = (TABLE_CHARS / cell_count).clamp(SHORTEST_CUT, LONGEST_CUT);
        let mut is_cut = false;
        // Each term is spelled once, however many cells have it.
        let mut shown_terms = HashMap::new();
        let mut show = |cell: &u32| {
            let shown = shown_terms.entry(*cell).or_insert_with(|| {
                let mut text = match self.sql {
                    Some(_) => sql::for_people(Plain::of(table.term(*cell))),
                    None => for_people(table.term(*cell)),
                };
                if let Some((end, _)) = text.char_indices().nth(max_chars) {
                    text.replace_range(end.., "…");
                    is_cut = true;
                }
                text
            });
            shown.clone()
        };
        let rows: Vec<Vec<String>> = table
            .rows()
            .take(max_rows)
            .map(|row| row.iter().map(&mut show).collect())
            .collect();
        let names: Vec<String> = self.variables.iter().map(|name| sql::without_controls(name)).collect();
        let has_figures = |column: usize| {
            let mut values = table
                .rows()
                .take(max_rows)
                .map(|row| Plain::of(table.term(row[column])));
            self.sql.is_some() && values.any(|value| matches!(value, Plain::Exact(_) | Plain::Double(_)))
        };
        let figures: Vec<bool> = (0..names.len()).map(has_figures).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let mut lines = align(&names, &rows, |column| figures[column]);
        if row_count > rows.len() {
            lines.push(format!(
                "and {} more rows, which --format csv shows",
                row_count - rows.len()
            ));
        }
        if is_cut {
            lines.push(format!(
                "terms are cut after {max_chars} characters; --format csv shows them whole"
            ));
        }
        lines
    }

    fn write_csv_header(&self, out: &mut Vec<u8>, text: CsvText) {
        if self.is_ask {
            out.put("boolean\n");
            return;
        }
        for (column, variable) in self.variables.iter().enumerate() {
            if column > 0 {
                out.put(",");
            }
            text.write(out, variable);
        }
        out.put("\n");
    }

    fn write_csv_rows(
        &self,
        file: &mut dyn Write,
        text: CsvText,
        table: &Table,
        begin: impl Fn(&mut Vec<u8>, u64),
    ) -> io::Result<()> {
        let out = &mut Vec::new();
        if self.is_ask {
            begin(out, 1);
            out.put(if table.counts.is_empty() { "false\n" } else { "true\n" });
            return file.write_all(out);
        }
        for (row, rank) in table.rows().zip(1..) {
            begin(out, rank);
            for (column, cell) in row.iter().enumerate() {
                if column > 0 {
                    out.put(",");
                }
                if let Some(term) = table.term(*cell) {
                    text.write_term(out, term);
                }
                write_if_full(out, file)?;
            }
            out.put("\n");
            write_if_full(out, file)?;
        }
        file.write_all(out)
    }

    /// The last member of a JSON object, and its end. A graph query's rows are SPARQL 1.1 JSON bindings.
    fn add_json_rows(&self, text: &mut PackedText, table: &Table) {
        if self.is_ask {
            text.add_str(if table.counts.is_empty() {
                "\"boolean\":false}\n"
            } else {
                "\"boolean\":true}\n"
            });
            return;
        }
        text.add_str("\"rows\":");
        match self.sql {
            Some(_) => sql::add_rows(text, &self.variables, table),
            None => add_bindings(text, &self.variables, table),
        }
        text.add_str("}\n");
    }
}

fn for_people(term: Option<Term>) -> String {
    match term {
        Some(Term::Xsd { value, .. }) if value.bytes().all(|byte| byte.is_ascii_graphic()) => value.to_owned(),
        Some(term) => term.to_string(),
        None => String::new(),
    }
}

/// Adds an array with an object for each row.
pub(crate) fn add_bindings(text: &mut PackedText, variables: &[String], table: &Table) {
    let terms = table.terms.iter().map(|stored| Term::of(stored));
    let terms: Vec<Piece> = terms
        .map(|term| text.define(|out| json_term(out, term, term.value(), "xml:lang")))
        .collect();
    let mut define_key = |lead: &str, variable: &str| {
        text.define(|out| {
            out.put(lead).put(variable).put("\":");
        })
    };
    let first_keys: Vec<Piece> = variables.iter().map(|variable| define_key("\"", variable)).collect();
    let later_keys: Vec<Piece> = variables.iter().map(|variable| define_key(",\"", variable)).collect();
    let next_row = text.define_str("},{");
    let add_members = |text: &mut PackedText, row: &[u32]| {
        let mut keys = &first_keys;
        for (column, cell) in row.iter().enumerate().take(variables.len()) {
            if *cell == 0 {
                continue;
            }
            text.add(keys[column]);
            text.add(terms[*cell as usize - 1]);
            keys = &later_keys;
        }
    };

    let mut has_rows = false;
    for (row, count) in table.counted().filter(|(_, count)| *count > 0) {
        let mut times = count as u64;
        if !has_rows {
            text.add_str("[{");
            add_members(text, row);
            has_rows = true;
            times -= 1;
        }
        text.repeat(times, |text| {
            text.add(next_row);
            add_members(text, row);
        });
    }
    text.add_str(if has_rows { "}]" } else { "[]" });
}

/// SPARQL's JSON and RDF/JSON differ in the value of a blank node and the key of a language.
pub(crate) fn json_term(out: &mut Vec<u8>, term: Term, value: &str, language_key: &str) {
    let kind = match term {
        Term::Iri(_) => "uri",
        Term::Blank(_) => "bnode",
        _ => "literal",
    };
    json_string(out.put("{\"type\":\"").put(kind).put("\",\"value\":"), value);
    if let Term::Tagged { language, .. } = term {
        json_string(out.put(",\"").put(language_key).put("\":"), language);
    } else if let Some(datatype) = term.datatype() {
        json_string(out.put(",\"datatype\":"), &datatype);
    }
    out.put("}");
}
