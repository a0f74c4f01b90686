//! RDF Patch, a row on each line. Each transaction is an event, timed by the last header `time` before it.
//!
//! Rows that stand in no transaction make one of their own. A quad's graph, the prefixes and all other headers are passed
//! over. Blank nodes keep their labels, so that a later patch can remove what an earlier one said of them.

use super::error::SyntaxError;
use super::nquads::LineParser;
use super::statement::{Statement, Unit};
use crate::encoding::without_mark;
use gridtide_rdf::term::stored;
use gridtide_rdf::{GraphWriter, removal};
use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use std::ops::RangeInclusive;

const MAX_LINE_BYTES: usize = 16 << 20;
/// How much of a transaction's text is kept, in case it is rejected.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// The rows of one event.
pub(crate) struct Transaction {
    pub graph: GraphWriter,
    /// The value of the header `time`, as a stored term.
    pub time: Option<String>,
    pub lines: RangeInclusive<u64>,
    /// The first reason to reject it.
    pub error: Option<SyntaxError>,
    /// The transaction's rows, after that header.
    pub text: Vec<u8>,
    /// The transaction began with `TX`, and so must end with `TC`.
    is_declared: bool,
}

impl Transaction {
    fn spoil(&mut self, error: SyntaxError) {
        self.error.get_or_insert(error);
    }

    fn add(&mut self, statement: &Statement, is_removal: bool) -> Result<(), SyntaxError> {
        let [subject, predicate, object] = statement.triple.each_ref().map(String::as_bytes);
        if is_removal {
            self.graph.push([&removal::marked(subject), predicate, object]);
        } else {
            self.graph.push([subject, predicate, object]);
        }
        let size = self.graph.check_size(0, 0);
        size.map_err(|problem| SyntaxError::at_line(statement.line, problem))
    }
}

/// Whether a line is a row that a patch may begin with.
pub(super) fn is_first_row(line: &str) -> bool {
    let (keyword, rest) = keyword_of(line.as_bytes());
    let has_terms = rest.ends_with(b".") && rest.iter().any(|byte| b"<\"".contains(byte));
    match keyword {
        b"TX" => matches!(rest, b"" | b"."),
        b"A" | b"D" => has_terms && (rest.starts_with(b"<") || rest.starts_with(b"_:")),
        b"H" | b"PA" | b"PD" => rest.ends_with(b".") && !rest.starts_with(b",") && rest.contains(&b' '),
        _ => false,
    }
}

/// The letters that a row begins with, and what follows them.
fn keyword_of(row: &[u8]) -> (&[u8], &[u8]) {
    let letters = row.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    (&row[..letters], row[letters..].trim_ascii_start())
}

pub(super) struct Transactions<R> {
    text: BufReader<R>,
    /// The number of the last line that was read.
    line: u64,
    parser: LineParser,
    time: Option<String>,
    /// The row that gave `time`.
    time_row: Vec<u8>,
    open: Option<Transaction>,
}

impl<R: Read> Transactions<R> {
    pub fn new(text: R) -> Transactions<R> {
        Transactions {
            text: BufReader::new(text),
            line: 0,
            parser: LineParser::default(),
            time: None,
            time_row: Vec::new(),
            open: None,
        }
    }

    fn read(&mut self) -> Result<Option<Transaction>, SyntaxError> {
        let mut line = Vec::new();
        loop {
            line.clear();
            self.line += 1;
            let read = self
                .text
                .by_ref()
                .take(MAX_LINE_BYTES as u64)
                .read_until(b'\n', &mut line);
            match read.map_err(|error| SyntaxError::at_line(self.line, error.to_string()))? {
                0 => return Ok(self.break_off()),
                MAX_LINE_BYTES => {
                    let problem = format!("a row has at most {MAX_LINE_BYTES} bytes");
                    return Err(SyntaxError::at_line(self.line, problem));
                }
                _ => {}
            }
            if let Some(ended) = self.take_row(without_mark(&line).trim_ascii()) {
                return Ok(Some(ended));
            }
        }
    }

    /// Returns the transaction that has ended with this row, or before it.
    fn take_row(&mut self, row: &[u8]) -> Option<Transaction> {
        let (keyword, rest) = keyword_of(row);
        match keyword {
            b"" if row.is_empty() || row.starts_with(b"#") => None,
            b"PA" | b"PD" => None,
            b"H" => self.take_header(row, rest),
            b"TX" => {
                let ended = self.break_off();
                self.note(row).is_declared = true;
                ended
            }
            b"TC" => {
                self.open.as_ref()?;
                self.note(row);
                self.open.take()
            }
            b"TA" => {
                self.open = None;
                None
            }
            _ => {
                self.take_change(row, keyword, rest);
                None
            }
        }
    }

    fn take_header(&mut self, row: &[u8], rest: &[u8]) -> Option<Transaction> {
        let name_len = rest
            .iter()
            .take_while(|byte| !byte.is_ascii_whitespace() && **byte != b'"')
            .count();
        let (name, value) = rest.split_at(name_len);
        if !name.eq_ignore_ascii_case(b"time") {
            return None;
        }
        let ended = self.open.take_if(|open| !open.is_declared);
        // A value that is no term stays as it is written, and its transactions are rejected as having no time.
        let term =
            in_turtle(&[b"<a:s> <a:p> ", value].concat(), self.line).map(|Statement { triple: [.., term], .. }| term);
        self.time = Some(term.unwrap_or_else(|| format!("\"{}", String::from_utf8_lossy(value))));
        self.time_row = [row, b"\n"].concat();
        if let Some(open) = &mut self.open {
            open.time.clone_from(&self.time);
        }
        ended
    }

    fn take_change(&mut self, row: &[u8], keyword: &[u8], terms: &[u8]) {
        let line = self.line;
        self.note(row);
        let Some(open) = self.open.as_mut().filter(|open| open.error.is_none()) else {
            return;
        };
        if !matches!(keyword, b"A" | b"D") {
            open.spoil(SyntaxError::at_line(
                line,
                "a row begins with H, TX, TC, TA, PA, PD, A or D",
            ));
            return;
        }
        let is_removal = keyword == b"D";
        let added = match self.parser.parse(&with_plain_labels(terms), line) {
            Ok(Some(statement)) => open.add(statement, is_removal),
            Ok(None) => Err(SyntaxError::at_line(line, "the row has no triple")),
            Err(error) => match in_turtle(terms, line) {
                Some(statement) => open.add(&statement, is_removal),
                None => Err(SyntaxError::at_line(
                    line,
                    format!(
                        "{}; terms are written in full, as in N-Quads, with no prefixes",
                        error.problem
                    ),
                )),
            },
        };
        if let Err(error) = added {
            open.spoil(error);
        }
    }

    /// Makes a row part of the open transaction, or of a new one.
    fn note(&mut self, row: &[u8]) -> &mut Transaction {
        let open = self.open.get_or_insert_with(|| Transaction {
            graph: GraphWriter::default(),
            time: self.time.clone(),
            lines: self.line..=self.line,
            error: None,
            text: self.time_row.clone(),
            is_declared: false,
        });
        open.lines = *open.lines.start()..=self.line;
        if open.text.len() < MAX_KEPT_BYTES {
            open.text.extend_from_slice(row);
            open.text.push(b'\n');
        }
        open
    }

    /// Ends the open transaction where there is no `TC`.
    fn break_off(&mut self) -> Option<Transaction> {
        let mut open = self.open.take()?;
        if open.is_declared {
            let line = *open.lines.start();
            open.spoil(SyntaxError::at_line(
                line,
                "the transaction is never committed by `TC .`",
            ));
        }
        Some(open)
    }
}

impl<R: Read> Iterator for Transactions<R> {
    type Item = Result<Unit, SyntaxError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.read().transpose()?.map(Unit::Transaction))
    }
}

/// The terms of a row with `_:b` for `<_:b>`, which is how Jena writes a blank node here.
fn with_plain_labels(terms: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memmem::find(terms, b"<_:").is_none() {
        return terms.into();
    }
    let mut plain = Vec::with_capacity(terms.len());
    let mut rest = terms;
    // A literal may have such text too, and nothing of interest follows one.
    while let Some(start) = memchr::memchr2(b'<', b'"', rest).filter(|start| rest[*start] == b'<')
        && let Some(len) = memchr::memchr(b'>', &rest[start..])
    {
        let (before, term) = rest[..=start + len].split_at(start);
        plain.extend_from_slice(before);
        if term.starts_with(b"<_:") {
            plain.extend_from_slice(&term[1..len]);
            plain.push(b' ');
        } else {
            plain.extend_from_slice(term);
        }
        rest = &rest[start + len + 1..];
    }
    plain.extend_from_slice(rest);
    plain.into()
}

/// One triple whose object may be a bare number or truth value, as in Turtle.
fn in_turtle(terms: &[u8], line: u64) -> Option<Statement> {
    // Brackets would make blank nodes with random labels.
    if terms.iter().any(|byte| b"[(".contains(byte)) {
        return None;
    }
    let terms = with_plain_labels(terms);
    let mut triples = oxttl::TurtleParser::new().for_slice(&terms);
    let quad = triples.next()?.ok()?.in_graph(oxrdf::GraphName::DefaultGraph);
    triples
        .next()
        .is_none()
        .then(|| Statement::new(&quad, line, |term| stored(term)))
}

#[cfg(test)]
mod tests {
    use crate::rdf::read_events;
    use gridtide_model::Position;
    use gridtide_rdf::{RdfDocument, write_trip_quads};

    fn rewritten(text: &str) -> Result<String, String> {
        let document = RdfDocument {
            text,
            ..RdfDocument::default()
        };
        let events = read_events(document, &Default::default(), b"").map_err(|error| error.to_string())?;
        let mut out = String::new();
        write_trip_quads(&mut out, &events, 0..events.len(), Position(0));
        Ok(out.replace("http://www.w3.org/2001/XMLSchema#", ""))
    }

    #[test]
    fn each_transaction_is_an_event_at_the_last_time_before_it() {
        let patch = "\u{feff}# changes\r\nH id <uuid:1> .\r\nH time \"2025-01-03T00:00:00Z\" .\r\nH time-zone \"UTC\" .\nTX .\r\nPA \"a\" \"a:\" .\r\n\
                     D <_:b> <a:p> 1 .\r\nA <a:s> <a:p> \"<_:b>\" <a:g> .\r\nTC .\r\n\
                     TX .\nA <a:s> <a:p> <a:o> .\nTA .\nD <a:s> <a:p> <_:b>.";
        let time = "H time \"2025-01-03T00:00:00Z\"^^<dateTime> .\nTX .";
        let expected = format!(
            "{time}\nD _:b <a:p> \"1\"^^<integer> .\nA <a:s> <a:p> \"<_:b>\" .\nTC .\n{time}\nD <a:s> <a:p> _:b .\nTC .\n"
        );
        assert_eq!(rewritten(patch), Ok(expected));
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (patch, problem) in [
            (
                "TX .\nA <a:s> <a:p> <a:o> .\n",
                "line 1: the transaction is never committed",
            ),
            ("TX .\nR <a:s> <a:p> <a:o> .\nTC .", "line 2: a row begins with"),
            ("TX .\n\nD <a:s> <a:p> .\nTC .", "line 3: "),
            ("H time \"noon\" .\nTX .\nTC .", "line 2: its time is no xsd:dateTime"),
        ] {
            let said = rewritten(patch).unwrap_err();
            assert!(said.starts_with(problem), "{said}");
        }
    }
}
