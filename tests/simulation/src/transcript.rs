//! What a subscriber has been sent for one query, in one form for both kinds of query.

use gridtide_cells::QueryResult;
use gridtide_display::deliver;
use gridtide_formats::output::{GraphSubject, Sink, Subject};
use gridtide_model::{GraphResult, format_cursor};
use gridtide_proto::v1::SubscribeResponse;
use std::io;

/// One result. Cursors compare as text.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub cursor: String,
    pub rows: Vec<u8>,
}

impl Shown {
    pub fn of_cells(result: &QueryResult) -> Shown {
        let rows = QueryResult::pack(&[&QueryResult {
            rows: result.rows.clone(),
            ..QueryResult::default()
        }]);
        Shown {
            cursor: format_cursor(result.cause.position),
            rows,
        }
    }

    pub fn of_graph(result: &GraphResult) -> Shown {
        Shown {
            cursor: result.cursor.to_string(),
            rows: result.table.to_vec(),
        }
    }
}

/// One response.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// The subscriber's cursor before and after it. The first is empty if it had none.
    pub after: String,
    pub through: String,
    /// The text that its results are of, as the subscriber was last told.
    pub text: String,
    pub has_baseline: bool,
    /// The response says that a failure has left results missing.
    pub has_gap: bool,
    /// The ranking in a cell query's baseline.
    pub before: Option<Shown>,
    pub results: Vec<Shown>,
}

impl Sink for Delivery {
    fn begin(&mut self, _: usize, _: Subject) -> io::Result<()> {
        Ok(())
    }

    fn prime(&mut self, _: usize, result: &QueryResult) {
        self.before = Some(Shown::of_cells(result));
    }

    fn result(&mut self, _: usize, result: &QueryResult) -> io::Result<()> {
        self.results.push(Shown::of_cells(result));
        Ok(())
    }

    fn begin_graph(&mut self, _: usize, _: GraphSubject) -> io::Result<()> {
        Ok(())
    }

    fn graph_result(&mut self, _: usize, result: &GraphResult) -> io::Result<()> {
        self.results.push(Shown::of_graph(result));
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct Transcript {
    pub deliveries: Vec<Delivery>,
}

impl Transcript {
    pub fn add(&mut self, after: &str, response: &SubscribeResponse) {
        let known_text = || self.deliveries.last().map(|last| last.text.clone()).unwrap_or_default();
        let text = response
            .baseline
            .as_ref()
            .map_or_else(known_text, |baseline| baseline.text.clone());
        let mut delivery = Delivery {
            after: after.to_owned(),
            through: response.cursor.clone(),
            text,
            has_baseline: response.baseline.is_some(),
            has_gap: !response.gap.is_empty(),
            ..Delivery::default()
        };
        deliver(response, 0, &Default::default(), &mut delivery).expect("a response can be read");
        self.deliveries.push(delivery);
    }

    /// The latest delivery, for the log.
    pub fn summary(&self) -> String {
        let Some(Delivery {
            after,
            through,
            has_baseline,
            results,
            ..
        }) = self.deliveries.last()
        else {
            return "nothing".to_owned();
        };
        let cursors: Vec<&str> = results.iter().map(|result| &*result.cursor).collect();
        format!("{after}..{through}, baseline {has_baseline}, results {cursors:?}")
    }

    /// Each with its query's text.
    pub fn results(&self) -> impl Iterator<Item = (&str, &Shown)> {
        self.deliveries
            .iter()
            .flat_map(|delivery| delivery.results.iter().map(|result| (&*delivery.text, result)))
    }

    pub fn has_gap(&self) -> bool {
        self.deliveries.iter().any(|delivery| delivery.has_gap)
    }

    pub fn last_result(&self) -> Option<&Shown> {
        self.deliveries
            .iter()
            .rev()
            .find_map(|delivery| delivery.results.last())
    }
}
