//! A sink that keeps what it is given.

use gridtide_engine::QueryResult;
use gridtide_output::{Sink, Subject};
use std::collections::BTreeMap;
use std::io;

/// Each query's results, by its number.
#[derive(Default)]
pub struct Collector(pub BTreeMap<usize, Vec<QueryResult>>);

impl Sink for Collector {
    fn begin(&mut self, _: usize, _: Subject) -> io::Result<()> {
        Ok(())
    }

    fn prime(&mut self, _: usize, _: &QueryResult) {}

    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()> {
        self.0.entry(query).or_default().push(result.clone());
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
