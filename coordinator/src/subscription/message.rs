//! One message to a subscriber, with its results still packed.
//!
//! A message counts the *cost* of what is added to it, without spelling anything out. So it is never larger than a
//! stock client accepts, unless one result is.

use super::convert;
use gridtide_cells::{CellQuery, QueryResult};
use gridtide_model::{GraphResult, Millis, Position};
use gridtide_plans::{Form, Plan};
use gridtide_proto::v1::{Baseline, SubscribeAllResponse, SubscribeResponse};
use gridtide_proto::{SolutionsSize, cell_result};
use prost::Message as _;
use std::collections::BTreeMap;
use std::sync::Arc;
use tonic::Status;

/// What gRPC clients accept by default.
const CLIENT_LIMIT_BYTES: usize = 4 << 20;
/// A message is full at this cost. The rest of the clients' limit is for the cell query's result and baseline that fill
/// it, and for its cursors.
const FULL_BYTES: usize = 3 << 20;

// Costs are upper bounds of the bytes that something takes, both on the wire and in memory.
const PART_BYTES: usize = 512;
const RESULT_BYTES: usize = 256;
const ROW_BYTES: usize = 96;
const PACKED_RESULT_BYTES: usize = 48;
const PACKED_ROW_BYTES: usize = 24;
/// The map that holds a solution's bindings.
const SOLUTION_BYTES: usize = 1024;

/// A part's results, with the query or the plan by which they are spelled out.
pub enum Rows {
    None,
    Cells(Arc<CellQuery>, Vec<QueryResult>),
    Graph(Arc<Plan>, Vec<GraphResult>),
}

/// What a message has for one query.
pub struct Part {
    /// The response, but for its results.
    pub response: SubscribeResponse,
    pub rows: Rows,
}

impl Part {
    pub(super) fn has_no_results(&self) -> bool {
        matches!(self.rows, Rows::None)
    }

    /// The length of the part's baseline on the wire, or 0 if it has none.
    pub(super) fn baseline_bytes(&self) -> usize {
        self.response.baseline.as_ref().map_or(0, Baseline::encoded_len)
    }

    /// The position of the part's last result, for a cell query.
    pub(super) fn last_position(&self) -> Option<Position> {
        let Rows::Cells(_, results) = &self.rows else {
            return None;
        };
        results.last().map(|result| result.cause.position)
    }

    /// Whether the part only moves the cursor.
    pub fn is_bare(&self) -> bool {
        self.has_no_results() && self.response.baseline.is_none() && self.response.gap.is_empty()
    }

    fn spell_out(self, packed: bool) -> Result<SubscribeResponse, Status> {
        let mut response = self.response;
        match self.rows {
            Rows::None => {}
            Rows::Cells(_, results) if packed => {
                let results: Vec<&QueryResult> = results.iter().collect();
                response.packed_results = QueryResult::pack(&results).into();
            }
            Rows::Cells(query, results) => {
                response.results = results.iter().map(|result| cell_result(&query, result)).collect();
            }
            Rows::Graph(plan, results) => {
                for result in &results {
                    response.results.push(convert::graph_result(&plan, result, packed)?);
                }
            }
        }
        Ok(response)
    }
}

pub struct Message {
    pub parts: Vec<Part>,
    /// Under a prefix: the groups whose cursors have moved.
    pub cursors: BTreeMap<String, String>,
    /// For all observers of prefixes: the ids of those that lack results although the cursors have moved past them.
    pub left_behind: Vec<u64>,
    /// Whether the subscriber has asked for packed results.
    packed: bool,
    /// The cost of all that has been added.
    cost: usize,
    /// The cost at which the message is full.
    full_at: usize,
    has_graph_results: bool,
}

impl Message {
    /// `packed` is as in the subscriber's request.
    pub fn new(packed: bool) -> Message {
        Message {
            parts: Vec::new(),
            cursors: BTreeMap::new(),
            left_behind: Vec::new(),
            packed,
            cost: 0,
            full_at: FULL_BYTES,
            has_graph_results: false,
        }
    }

    /// Gives the message less room, so that a simulation cuts small pages as often as large ones are cut.
    pub fn full_at(self, cost: usize) -> Message {
        Message { full_at: cost, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.cursors.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.cost >= self.full_at
    }

    /// Whether spelling the message out takes so much time and memory that it must wait for its turn.
    pub fn is_heavy(&self) -> bool {
        !self.packed && self.cost > CLIENT_LIMIT_BYTES
    }

    /// Adds a part with no results, and returns its index.
    pub(super) fn begin_part(&mut self, response: SubscribeResponse) -> usize {
        self.cost += PART_BYTES + response.encoded_len();
        self.parts.push(Part {
            response,
            rows: Rows::None,
        });
        self.parts.len() - 1
    }

    pub(super) fn add_cell_result(&mut self, part: usize, query: &Arc<CellQuery>, result: QueryResult) {
        self.cost += if self.packed {
            PACKED_RESULT_BYTES + result.rows.len() * PACKED_ROW_BYTES
        } else {
            RESULT_BYTES + result.rows.len() * ROW_BYTES
        };
        match &mut self.parts[part].rows {
            Rows::Cells(_, results) => results.push(result),
            rows => *rows = Rows::Cells(query.clone(), vec![result]),
        }
    }

    /// What a graph query's result would cost. None if it is too large to be spelled out at all.
    pub(super) fn cost_of(&self, plan: &Plan, table: &[u8]) -> Result<Option<usize>, Status> {
        if self.packed || plan.form == Form::Ask {
            return Ok(Some(RESULT_BYTES + table.len()));
        }
        let size = SolutionsSize::of(&plan.variables, &convert::decode(table)?);
        if !size.is_allowed() {
            return Ok(None);
        }
        Ok(Some(RESULT_BYTES + size.bytes + size.rows * SOLUTION_BYTES))
    }

    /// Whether a graph query's result fits. A result of any cost may be alone in a message.
    pub(super) fn has_room_for(&self, cost: usize) -> bool {
        let would_be_alone = !self.has_graph_results && self.parts.len() <= 1;
        would_be_alone || self.cost + cost <= self.full_at
    }

    /// Whether a result must follow its baseline in the next message, because a client would accept the result alone
    /// but not the two together.
    pub(super) fn must_follow(
        &self,
        baseline_bytes: usize,
        plan: &Plan,
        result: &GraphResult,
        cost: usize,
    ) -> Result<bool, Status> {
        if baseline_bytes == 0 || cost <= FULL_BYTES {
            return Ok(false);
        }
        let bytes = convert::encoded_len(plan, result, self.packed)?;
        let fits_alone = bytes <= CLIENT_LIMIT_BYTES;
        let fits_together = bytes + baseline_bytes + 4 * PART_BYTES <= CLIENT_LIMIT_BYTES;
        Ok(fits_alone && !fits_together)
    }

    /// `cost` is what [`Message::cost_of`] gave for the result.
    pub(super) fn add_graph_result(&mut self, part: usize, plan: &Arc<Plan>, result: GraphResult, cost: usize) {
        self.cost += cost;
        self.has_graph_results = true;
        match &mut self.parts[part].rows {
            Rows::Graph(_, results) => results.push(result),
            rows => *rows = Rows::Graph(plan.clone(), vec![result]),
        }
    }

    /// For a subscriber that wants results from a time on. The cursors still move past the others.
    pub fn drop_results_before(&mut self, time: Millis) {
        for part in &mut self.parts {
            match &mut part.rows {
                Rows::None => {}
                Rows::Cells(_, results) => results.retain(|result| result.cause.time >= time),
                Rows::Graph(_, results) => results.retain(|result| result.cursor.time >= time),
            }
            if matches!(&part.rows, Rows::Cells(_, results) if results.is_empty()) {
                part.rows = Rows::None;
            }
        }
    }

    /// The message as the API has it. A subscription to one query sends only its one response.
    pub fn spell_out(self) -> Result<SubscribeAllResponse, Status> {
        let mut responses = Vec::with_capacity(self.parts.len());
        for part in self.parts {
            responses.push(part.spell_out(self.packed)?);
        }
        Ok(SubscribeAllResponse {
            responses,
            cursors: self.cursors,
        })
    }
}
