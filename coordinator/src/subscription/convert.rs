//! From results to the public messages.

use gridtide_cells::{CellQuery, QueryResult};
use gridtide_language::canonical_text;
use gridtide_model::GraphResult;
use gridtide_plans::{Form, Plan};
use gridtide_proto::{cell_result, solution, timestamp, timestamp_from_micros, v1};
use gridtide_rdf::Table;
use prost::Message;
use tonic::Status;

/// The tag before each solution on the wire.
const TAG_BYTES: usize = 1;

pub(super) fn decode(table: &[u8]) -> Result<Table<'_>, Status> {
    Table::decode(table).map_err(|error| Status::internal(error.to_string()))
}

pub(crate) fn solutions(variables: &[String], table: &[u8]) -> Result<Vec<v1::Solution>, Status> {
    gridtide_proto::solutions(variables, &decode(table)?)
        .map_err(|error| Status::failed_precondition(error.to_string()))
}

/// A result's length on the wire. Rows are spelled out one at a time, so this takes little memory.
pub(super) fn encoded_len(plan: &Plan, result: &GraphResult, packed: bool) -> Result<usize, Status> {
    if packed || plan.form == Form::Ask {
        return Ok(result.table.len());
    }
    let table = decode(&result.table)?;
    let mut bytes = 0;
    for (row, count) in table.counted() {
        let row_bytes = match plan.sql() {
            Some(_) => gridtide_proto::row(&table, &plan.variables, row).encoded_len(),
            None => solution(&table, &plan.variables, row).encoded_len(),
        };
        let field_bytes = TAG_BYTES + prost::length_delimiter_len(row_bytes) + row_bytes;
        bytes += field_bytes * count as usize;
    }
    Ok(bytes)
}

pub(super) fn graph_result(plan: &Plan, result: &GraphResult, packed: bool) -> Result<v1::QueryResult, Status> {
    let mut converted = v1::QueryResult {
        cursor: result.cursor.to_string(),
        time: Some(timestamp(result.cursor.time.0)),
        read_at: Some(timestamp_from_micros(result.read_at_micros)),
        ..v1::QueryResult::default()
    };
    if plan.form == Form::Ask {
        converted.boolean = Some(!result.table.is_empty());
    } else if packed {
        converted.packed_solutions = result.table.clone();
    } else if plan.sql().is_some() {
        let rows = gridtide_proto::rows(&plan.variables, &decode(&result.table)?);
        converted.rows = rows.map_err(|error| Status::failed_precondition(error.to_string()))?;
    } else {
        converted.solutions = solutions(&plan.variables, &result.table)?;
    }
    Ok(converted)
}

/// The baseline of a graph query. `plan` need only have the form and the columns of `text`.
pub(super) fn graph_baseline(plan: &Plan, text: String) -> v1::Baseline {
    v1::Baseline {
        text,
        variables: plan.variables.clone(),
        is_ask: plan.form == Form::Ask,
        is_triples: plan.form == Form::Triples,
        ..v1::Baseline::default()
    }
}

/// The baseline of a cell query. `before` is the top k from which the results go on.
pub(super) fn cell_baseline(
    query: &CellQuery,
    settings: v1::StreamSettings,
    before: Option<&QueryResult>,
) -> v1::Baseline {
    v1::Baseline {
        text: canonical_text(query),
        stream_settings: Some(settings),
        result: before.map(|before| cell_result(query, before)),
        ..v1::Baseline::default()
    }
}
