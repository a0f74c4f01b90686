//! Small pages and registries for the tests of followers, and messages as short lines to compare.

use super::{AnyPage, AnyRead, Message, Part, Rows};
use crate::catalogue::CatalogueMachine;
use crate::catalogue::tests::definitions;
use crate::cell_results::{Page, PageBaseline};
use crate::registry::Registry;
use crate::{GraphPage, GraphRead, Group};
use gridtide_cells::{Candidate, Cell, QueryResult};
use gridtide_consensus::StateMachine;
use gridtide_language::parse_query;
use gridtide_model::{BarrierId, Cause, GraphCursor, GraphResult, Position};
use gridtide_proto::internal::Command;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::v1::{Start, StreamSettings, SubscribeRequest};
use prost::Message as _;
use std::sync::Arc;

pub const GRAPH_TEXT: &str = "SELECT * FROM STREAM <s> [RANGE 1s] { <e:1> <e:p> ?x }";
/// The template of [`GRAPH_TEXT`], with another constant.
pub const OTHER_GRAPH_TEXT: &str = "SELECT * FROM STREAM <s> [RANGE 1s] { <e:2> <e:p> ?x }";

/// A request for the query `q`.
pub fn request(start: Start, after: &str) -> SubscribeRequest {
    SubscribeRequest {
        query: "q".to_owned(),
        start: start.into(),
        after: after.to_owned(),
        ..SubscribeRequest::default()
    }
}

/// A message with room for all of a small page.
pub fn roomy() -> Message {
    Message::new(true)
}

/// A message that is full after one result.
pub fn cramped() -> Message {
    Message::new(true).full_at(1)
}

/// A ranking with a route for each of these numbers of trips.
pub fn ranking(position: u64, trips: &[u16]) -> Arc<QueryResult> {
    let route = |trips: &u16| {
        let cell = Cell::square(*trips, 1);
        Candidate::route(cell, cell, u64::from(*trips), Position(u64::from(*trips)))
    };
    Arc::new(QueryResult {
        cause: Cause {
            position: Position(position),
            ..Cause::default()
        },
        read_at_micros: 0,
        rows: trips.iter().map(route).collect(),
    })
}

/// The first page of a cell query's text, which goes on from `before`.
pub fn first_cell_page(text: &str, before: Arc<QueryResult>, through: u64) -> Page {
    Page {
        baseline: Some(Box::new(PageBaseline {
            query: Arc::new(parse_query(text).unwrap()),
            settings: StreamSettings::default(),
            before,
        })),
        through: Position(through),
        ..Page::default()
    }
}

pub fn graph_cursor(epoch: u32, events: u64) -> GraphCursor {
    GraphCursor {
        events,
        ..GraphCursor::start_of(epoch)
    }
}

/// A packed message never decodes a table, so any text can stand for one.
pub fn graph_result(cursor: GraphCursor, table: &'static str) -> GraphResult {
    GraphResult {
        cursor,
        table: table.into(),
        ..GraphResult::default()
    }
}

/// The first page of a graph query's text, with no results.
pub fn first_graph_page(text: &str, through: GraphCursor) -> GraphPage {
    GraphPage {
        epoch: through.epoch,
        text: Some(text.to_owned()),
        through,
        ..GraphPage::default()
    }
}

pub fn graph_read(read: AnyRead) -> GraphRead {
    match read {
        AnyRead::Graph(read) => read,
        AnyRead::Cells(read) => panic!("{read:?} is for a cell query"),
    }
}

impl From<Page> for AnyPage {
    fn from(page: Page) -> AnyPage {
        AnyPage::Cells(page)
    }
}

impl From<GraphPage> for AnyPage {
    fn from(page: GraphPage) -> AnyPage {
        AnyPage::Graph(page)
    }
}

/// A line for each part, such as `q baseline 5=[3, 2] gap`. A result is its position or its count of events, and then
/// its trips or its table.
pub fn lines(message: &Message) -> Vec<String> {
    message.parts.iter().map(line).collect()
}

fn line(part: &Part) -> String {
    let mut line = part.response.query.clone();
    if part.response.baseline.is_some() {
        line += " baseline";
    }
    match &part.rows {
        Rows::None => {}
        Rows::Cells(_, results) => {
            for result in results {
                let trips: Vec<u64> = result.rows.iter().map(|row| row.amount).collect();
                line += &format!(" {}={trips:?}", result.cause.position.0);
            }
        }
        Rows::Graph(_, results) => {
            for result in results {
                line += &format!(" {}={}", result.cursor.events, String::from_utf8_lossy(&result.table));
            }
        }
    }
    if !part.response.gap.is_empty() {
        line += " gap";
    }
    line
}

/// Queries in a real catalogue, whose commands get the barriers 1, 2, 3…
#[derive(Default)]
pub struct Queries {
    machine: CatalogueMachine,
    last_barrier: u64,
}

impl Queries {
    /// Registers these names and texts, all at barrier 1.
    pub fn of(queries: &[(&str, &str)]) -> Queries {
        let mut registered = Queries::default();
        registered.apply(Kind::Register(definitions(queries)));
        registered
    }

    pub fn replace(&mut self, name: &str, text: &str) {
        self.apply(Kind::Replace(definitions(&[(name, text)])));
    }

    /// Pauses, resumes or removes a query, or does any other command. Returns its barrier.
    pub fn apply(&mut self, kind: Kind) -> BarrierId {
        self.last_barrier += 1;
        let command = Command { kind: Some(kind) }.encode_to_vec();
        self.machine.apply(self.last_barrier, command.into()).unwrap();
        let (_, outcome) = self.machine.outcomes.pop().unwrap();
        outcome.unwrap();
        BarrierId(self.last_barrier)
    }

    pub fn registry(&mut self) -> &mut Registry {
        &mut self.machine.registry
    }

    /// The query group that has a query's present text.
    pub fn group_of(&self, name: &str) -> Group {
        let registry = &self.machine.registry;
        let id = registry.registered_query(name).unwrap().current().query_group;
        let name = registry.query_group(id).unwrap().name.clone();
        Group {
            is_graph: self.machine.state.queries[&name].graph.is_some(),
            name,
            query_group: Some(id),
            streams: Vec::new(),
            barrier: BarrierId(self.last_barrier),
            has_revisions: false,
            has_failures: false,
        }
    }
}
