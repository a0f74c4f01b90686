//! The latest result of each query, for a live display.

use crate::{Sink, Subject, table};
use gridtide_engine::QueryResult;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

const GUTTER: usize = 4;

type Latest = BTreeMap<usize, (Subject, Option<QueryResult>)>;

/// A [`Sink`] that keeps only the latest. Clones share it, so one thread can draw while another fills it.
#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<Latest>>);

impl Board {
    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.0.lock().expect("no holder of the lock panics")
    }

    /// The tables, side by side as far as they fit in `width`.
    pub fn lines(&self, width: usize) -> Vec<String> {
        let (mut lines, mut row_top, mut row_width) = (Vec::<String>::new(), 0, 0);
        for (subject, result) in self.latest().values() {
            let table = result.as_ref().map_or_else(
                || vec![format!("{}: no result yet", subject.name)],
                |result| table::lines(subject, result),
            );
            let table_width = table.iter().map(|line| line.chars().count()).max().unwrap_or(0);
            if row_width > 0 && row_width + table_width > width {
                lines.push(String::new());
                (row_top, row_width) = (lines.len(), 0);
            }
            lines.resize(lines.len().max(row_top + table.len()), String::new());
            for (line, addition) in lines[row_top..].iter_mut().zip(table) {
                *line = format!("{line:row_width$}{addition}");
            }
            row_width += table_width + GUTTER;
        }
        lines
    }
}

impl Sink for Board {
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()> {
        self.latest().insert(query, (subject, None));
        Ok(())
    }

    fn prime(&mut self, query: usize, result: &QueryResult) {
        if let Some((_, latest)) = self.latest().get_mut(&query).filter(|_| !result.rows.is_empty()) {
            *latest = Some(result.clone());
        }
    }

    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()> {
        self.latest().entry(query).and_modify(|(_, latest)| *latest = Some(result.clone()));
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
