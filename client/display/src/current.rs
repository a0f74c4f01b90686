//! A query's current result, from a subscription that ends at once.

use crate::deliver;
use gridtide_cells::QueryResult;
use gridtide_formats::output::{Atlas, Sink};
use gridtide_model::{Cause, GraphCursor, GraphResult, Millis, Position, parse_cursor};
use gridtide_proto::v1::{Start, SubscribeRequest, SubscribeResponse};
use std::io;

/// Passes the responses to [`Current::request`] on to a sink that keeps only the last result.
#[derive(Default)]
pub struct Current {
    has_baseline: bool,
    has_result: bool,
    /// The cursor of the last response.
    cursor: String,
}

impl Current {
    /// Asks for the result after all that has been acknowledged so far.
    pub fn request(query: &str) -> SubscribeRequest {
        SubscribeRequest {
            query: query.to_owned(),
            start: Start::Now.into(),
            until_caught_up: true,
            packed: true,
            ..SubscribeRequest::default()
        }
    }

    pub fn take(&mut self, response: &SubscribeResponse, atlas: &Atlas, sink: &mut dyn Sink) -> io::Result<()> {
        self.has_baseline |= response.baseline.is_some();
        self.has_result |= !response.results.is_empty() || !response.packed_results.is_empty();
        self.cursor.clone_from(&response.cursor);
        deliver(response, 0, atlas, sink)
    }

    /// A subscription leaves out a current result that has no rows, so that is given here. False if the query has no
    /// current result at all, since it is paused.
    pub fn finish(self, sink: &mut dyn Sink) -> io::Result<bool> {
        if self.has_baseline && !self.has_result {
            self.give_no_rows(sink)?;
        }
        sink.finish()?;
        Ok(self.has_baseline)
    }

    fn give_no_rows(&self, sink: &mut dyn Sink) -> io::Result<()> {
        if let Some(cursor) = GraphCursor::parse(&self.cursor) {
            let empty = GraphResult {
                cursor,
                ..GraphResult::default()
            };
            return sink.graph_result(0, &empty);
        }
        let cause = Cause {
            position: parse_cursor(&self.cursor).unwrap_or(Position::START),
            pickup: Millis::NEVER,
            time: Millis::NEVER,
        };
        let empty = QueryResult {
            cause,
            read_at_micros: 0,
            rows: Vec::new(),
        };
        sink.result(0, &empty)
    }
}
