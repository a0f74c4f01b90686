//! Results as separate messages, for callbacks, brokers and server-sent events.

use crate::csv::Columns;
use crate::graph::GraphPrinter;
use crate::printer::Printer;
use crate::standard::{self, JSON};
use crate::{Format, GraphSubject, Selection, Sink, Subject};
use gridtide_engine::{Millis, QueryResult};
use gridtide_proto::format_cursor;
use gridtide_proto::internal::GraphResult;
use std::io;

/// How a graph query's results are written. A cell query's are always JSON lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    JsonLine,
    /// SPARQL results JSON, or RDF/JSON for triples.
    Standard,
    NTriples,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub cursor: String,
    pub time: Millis,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

/// A [`Sink`] for one query, which keeps a message for each result.
pub struct Messages {
    style: Style,
    cells: Option<Printer>,
    graphs: Option<GraphPrinter>,
    ready: Vec<Message>,
}

impl Messages {
    pub fn new(style: Style) -> Messages {
        Messages { style, cells: None, graphs: None, ready: Vec::new() }
    }

    pub fn take(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.ready)
    }
}

fn unannounced() -> io::Error {
    io::Error::other("a result came before its query's description")
}

impl Sink for Messages {
    fn begin(&mut self, _: usize, subject: Subject) -> io::Result<()> {
        self.cells = Some(Printer::new(subject, Format::Jsonl, Selection::All));
        Ok(())
    }

    fn prime(&mut self, _: usize, _: &QueryResult) {}

    fn result(&mut self, _: usize, result: &QueryResult) -> io::Result<()> {
        let (cursor, mut body) = (format_cursor(result.cause.position.0), Vec::new());
        self.cells.as_mut().ok_or_else(unannounced)?.offer(&mut body, Columns::default(), result);
        self.ready.push(Message { cursor, time: result.cause.dropoff, content_type: JSON, body });
        Ok(())
    }

    fn begin_graph(&mut self, _: usize, subject: GraphSubject) -> io::Result<()> {
        self.graphs = Some(GraphPrinter::new(subject, Format::Jsonl, Selection::All)?);
        Ok(())
    }

    fn graph_result(&mut self, _: usize, result: &GraphResult) -> io::Result<()> {
        let (printer, mut body) = (self.graphs.as_ref().ok_or_else(unannounced)?, Vec::new());
        let content_type = match self.style {
            Style::JsonLine => printer.print(&mut body, result).map(|()| JSON)?,
            Style::Standard => printer.subject.write_standard(&mut body, &result.table)?,
            Style::NTriples => standard::write_ntriples(&mut body, &result.table)?,
        };
        let cursor = result.cursor.unwrap_or_default();
        self.ready.push(Message { cursor: cursor.to_string(), time: Millis(cursor.time), content_type, body });
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
