//! One query's results in one format.

use super::csv::{self, Columns};
use super::options::{Format, Selection};
use super::subject::Subject;
use super::{debs, json, table};
use gridtide_cells::{Candidate, QueryResult};
use gridtide_language::TimeWriter;

pub(crate) struct Printer {
    pub subject: Subject,
    format: Format,
    selection: Selection,
    times: TimeWriter,
    /// For `debs`: the ranking of the line before.
    previous: Vec<Candidate>,
    /// The latest result, while a later one may yet be selected in its place.
    pending: Option<QueryResult>,
}

impl Printer {
    pub fn new(subject: Subject, format: Format, selection: Selection) -> Printer {
        Printer {
            subject,
            format,
            selection,
            times: TimeWriter::default(),
            previous: Vec::new(),
            pending: None,
        }
    }

    /// Goes on from an empty ranking. A result of another query that is still held back is dropped.
    pub fn restart(&mut self, subject: Subject) {
        if subject.query != self.subject.query {
            self.pending = None;
        }
        self.subject = subject;
        self.previous.clear();
    }

    /// Takes note of a ranking that came before those it prints.
    pub fn prime(&mut self, result: &QueryResult) {
        self.previous.clone_from(&result.rows);
    }

    pub fn offer(&mut self, out: &mut Vec<u8>, columns: Columns, result: &QueryResult) {
        if self.format == Format::Debs {
            if debs::look_alike(self.subject.query.measure, &self.previous, &result.rows) {
                return;
            }
            self.prime(result);
        }
        match self.selection {
            Selection::All => self.print(out, columns, result),
            Selection::Final => self.pending = Some(result.clone()),
            Selection::Every(period) => {
                let period_of = |result: &QueryResult| result.cause.time.0.div_euclid(period.0);
                if let Some(pending) = &self.pending
                    && period_of(pending) != period_of(result)
                {
                    self.finish(out, columns);
                }
                self.pending = Some(result.clone());
            }
        }
    }

    /// Prints the result that was held back, if any.
    pub fn finish(&mut self, out: &mut Vec<u8>, columns: Columns) {
        if let Some(result) = self.pending.take() {
            self.print(out, columns, &result);
        }
    }

    fn print(&mut self, out: &mut Vec<u8>, columns: Columns, result: &QueryResult) {
        let subject = &self.subject;
        let times = &mut self.times;
        match self.format {
            Format::Table => out.extend((table::lines(subject, result).join("\n") + "\n\n").into_bytes()),
            Format::Jsonl => json::write_line(out, subject, times, result),
            Format::Csv(text) => csv::write(out, columns, text, subject, times, result),
            Format::Debs => debs::write(out, subject, times, result),
            Format::Geojson(features, detail) => json::write_geojson(out, features, detail, subject, result),
        }
    }
}
