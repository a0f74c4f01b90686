//! The latest result of each query, for a live display.

use super::graph::GraphSubject;
use super::sink::Sink;
use super::subject::Subject;
use super::table;
use gridtide_cells::QueryResult;
use gridtide_model::GraphResult;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

/// The spaces between two tables that stand side by side.
const GUTTER: usize = 4;
const GRAPH_ROWS: usize = 20;
/// No screen has room for more.
const MAX_PANELS: usize = 32;

enum Panel {
    Cell(Subject, Option<QueryResult>),
    Graph(GraphSubject, Option<GraphResult>),
}

impl Panel {
    fn lines(&self) -> Vec<String> {
        match self {
            Panel::Cell(subject, Some(result)) => table::lines(subject, result),
            Panel::Graph(subject, Some(result)) => subject.lines(result, GRAPH_ROWS),
            Panel::Cell(Subject { name, .. }, None) | Panel::Graph(GraphSubject { name, .. }, None) => {
                vec![table::no_result_yet(name)]
            }
        }
    }
}

type Latest = BTreeMap<usize, Panel>;

/// A [`Sink`] that keeps only the latest. Clones share it, so one thread can draw while another fills it.
#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<Latest>>);

impl Board {
    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.0.lock().expect("no holder of the lock panics")
    }

    /// The tables, side by side as far as they fit in `width`.
    pub fn lines(&self, width: usize) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        // The first line of the row of tables that is being filled, and how far that row reaches.
        let mut row_top = 0;
        let mut row_width = 0;
        let latest = self.latest();
        for panel in latest.values().take(MAX_PANELS) {
            let table = panel.lines();
            let table_width = table.iter().map(|line| line.chars().count()).max().unwrap_or(0);
            if row_width > 0 && row_width + table_width > width {
                lines.push(String::new());
                row_top = lines.len();
                row_width = 0;
            }
            lines.resize(lines.len().max(row_top + table.len()), String::new());
            for (line, addition) in lines[row_top..].iter_mut().zip(table) {
                *line = format!("{line:row_width$}{addition}");
            }
            row_width += table_width + GUTTER;
        }
        if latest.len() > MAX_PANELS {
            lines.insert(
                0,
                format!("{MAX_PANELS} of {} queries; --format jsonl shows all", latest.len()),
            );
        }
        lines
    }
}

impl Sink for Board {
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()> {
        self.latest().insert(query, Panel::Cell(subject, None));
        Ok(())
    }

    fn prime(&mut self, query: usize, result: &QueryResult) {
        if let Some(Panel::Cell(_, latest)) = self.latest().get_mut(&query)
            && !result.rows.is_empty()
        {
            *latest = Some(result.clone());
        }
    }

    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()> {
        if let Some(Panel::Cell(_, latest)) = self.latest().get_mut(&query) {
            *latest = Some(result.clone());
        }
        Ok(())
    }

    fn begin_graph(&mut self, query: usize, subject: GraphSubject) -> io::Result<()> {
        self.latest().insert(query, Panel::Graph(subject, None));
        Ok(())
    }

    fn graph_result(&mut self, query: usize, result: &GraphResult) -> io::Result<()> {
        if let Some(Panel::Graph(_, latest)) = self.latest().get_mut(&query) {
            *latest = Some(result.clone());
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
