//! Results as separate messages, for callbacks, brokers and server-sent events.

use super::csv::Columns;
use super::geojson::{Detail, Features};
use super::graph::{GraphPrinter, GraphSubject, decode};
use super::options::{Format, Selection};
use super::packed_text::PackedText;
use super::printer::Printer;
use super::sink::Sink;
use super::standard::{self, JSON, N_TRIPLES};
use super::subject::Subject;
use gridtide_cells::QueryResult;
use gridtide_model::{GraphResult, Millis, format_cursor};
use std::io;
use std::sync::{Arc, Mutex, Weak};

/// How results are written. For a cell query or for SQL, the styles of graph queries stand for JSON lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    JsonLine,
    /// SPARQL results JSON, or RDF/JSON for triples.
    Standard,
    NTriples,
    /// A collection of GeoJSON features. A graph query has none.
    Features(Detail),
}

impl Style {
    fn format(self) -> Format {
        match self {
            Style::Features(detail) => Format::Geojson(Features::Collected, detail),
            Style::JsonLine | Style::Standard | Style::NTriples => Format::Jsonl,
        }
    }
}

/// Features are spelled out whole, and each row may have a large shape.
const MAX_FEATURE_BYTES: usize = 64 << 20;

struct Bounded<'a>(&'a mut Vec<u8>);

impl io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_FEATURE_BYTES {
            let problem =
                format!("as GeoJSON, a result takes more than {MAX_FEATURE_BYTES} bytes; give the query a LIMIT");
            return Err(io::Error::other(problem));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Message {
    pub cursor: String,
    pub time: Millis,
    pub content_type: &'static str,
    pub body: Body,
}

/// What a message says. A graph query's result stays as it arrived until someone wants its text.
pub struct Body(Content);

enum Content {
    Written(Arc<PackedText>),
    Graph(GraphBody),
}

struct GraphBody {
    subject: Arc<GraphSubject>,
    style: Style,
    result: GraphResult,
    /// The text, shared by the observers that are sending this message at the same time.
    in_use: Mutex<Weak<PackedText>>,
}

impl GraphBody {
    fn text(&self) -> io::Result<Arc<PackedText>> {
        let mut in_use = self.in_use.lock().expect("no holder of the lock panics");
        if let Some(text) = in_use.upgrade() {
            return Ok(text);
        }
        let table = decode(&self.result.table)?;
        let text = Arc::new(match self.style {
            Style::JsonLine => self.subject.json_line(&self.result, &table),
            Style::Standard => self.subject.standard_text(&table),
            Style::NTriples => standard::n_triples(&table),
            Style::Features(_) => {
                let mut text = Vec::new();
                let printer = GraphPrinter::new((*self.subject).clone(), self.style.format(), Selection::All)?;
                printer.print(&mut Bounded(&mut text), &self.result)?;
                text.into()
            }
        });
        *in_use = Arc::downgrade(&text);
        Ok(text)
    }
}

impl Body {
    /// About how much memory it takes while it waits.
    pub fn held_bytes(&self) -> usize {
        match &self.0 {
            Content::Written(text) => text.spelled_len() as usize,
            Content::Graph(graph) => graph.result.table.len(),
        }
    }

    /// Making the text takes time and memory in proportion to [`Body::held_bytes`], however long the text is.
    pub fn text(&self) -> io::Result<Arc<PackedText>> {
        match &self.0 {
            Content::Written(text) => Ok(text.clone()),
            Content::Graph(graph) => graph.text(),
        }
    }
}

impl From<Vec<u8>> for Body {
    fn from(text: Vec<u8>) -> Body {
        Body(Content::Written(Arc::new(text.into())))
    }
}

/// A [`Sink`] for one query, which keeps a message for each result.
pub struct Messages {
    style: Style,
    cells: Option<Printer>,
    graphs: Option<Arc<GraphSubject>>,
    ready: Vec<Message>,
}

impl Messages {
    pub fn new(style: Style) -> Messages {
        Messages {
            style,
            cells: None,
            graphs: None,
            ready: Vec::new(),
        }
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
        self.cells = Some(Printer::new(subject, self.style.format(), Selection::All));
        Ok(())
    }

    fn prime(&mut self, _: usize, _: &QueryResult) {}

    fn draws_shapes(&self) -> bool {
        matches!(self.style, Style::Features(_))
    }

    fn result(&mut self, _: usize, result: &QueryResult) -> io::Result<()> {
        let printer = self.cells.as_mut().ok_or_else(unannounced)?;
        let mut body = Vec::new();
        printer.offer(&mut body, Columns::default(), result);
        self.ready.push(Message {
            cursor: format_cursor(result.cause.position),
            time: result.cause.time,
            content_type: JSON,
            body: body.into(),
        });
        Ok(())
    }

    fn begin_graph(&mut self, _: usize, subject: GraphSubject) -> io::Result<()> {
        GraphPrinter::new(subject.clone(), self.style.format(), Selection::All)?;
        self.graphs = Some(Arc::new(subject));
        Ok(())
    }

    fn graph_result(&mut self, _: usize, result: &GraphResult) -> io::Result<()> {
        let subject = self.graphs.clone().ok_or_else(unannounced)?;
        let style = match self.style {
            Style::Standard | Style::NTriples if subject.sql.is_some() => Style::JsonLine,
            style => style,
        };
        let content_type = match style {
            Style::JsonLine | Style::Features(_) => JSON,
            Style::Standard => subject.standard_type(),
            Style::NTriples => N_TRIPLES,
        };
        // The table is copied, since a slice would keep the whole buffer that it arrived in.
        let kept = GraphResult {
            table: result.table.to_vec().into(),
            ..result.clone()
        };
        let body = Body(Content::Graph(GraphBody {
            subject,
            style,
            result: kept,
            in_use: Mutex::default(),
        }));
        let cursor = result.cursor;
        self.ready.push(Message {
            cursor: cursor.to_string(),
            time: cursor.time,
            content_type,
            body,
        });
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
