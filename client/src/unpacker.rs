//! From packed results to the typed ones that a subscription gives without `packed`.

use crate::Error;
use gridtide_cells::{CellQuery, QueryResult};
use gridtide_language::graph::is_graph_query;
use gridtide_language::parse_query;
use gridtide_language::sql::is_sql;
use gridtide_proto::v1::{Baseline, SubscribeResponse};
use gridtide_proto::{TooLarge, cell_result, rows, solutions};
use gridtide_rdf::Table;
use std::collections::HashMap;

/// Spells out the responses of a subscription that asked for `packed` results.
///
/// Packed results cost the cluster and the network much less than typed ones, but only a query's baseline says what they
/// mean. So an unpacker must see every response of its subscription, in order. It keeps one baseline for each query.
///
/// ```no_run
/// # use gridtide_client::{Client, Error, Unpacker, v1};
/// # async fn example(client: Client) -> Result<(), Error> {
/// let request = v1::SubscribeRequest { query: "busiest".into(), packed: true, ..Default::default() };
/// let mut subscription = client.subscribe(request);
/// let mut unpacker = Unpacker::default();
/// while let Some(mut response) = subscription.next().await? {
///     unpacker.unpack(&mut response)?;
///     println!("{:?}", response.results);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
pub struct Unpacker {
    /// By the name of the query.
    layouts: HashMap<String, Layout>,
}

/// What the columns of a query's packed results are.
enum Layout {
    Cells(CellQuery),
    Solutions { variables: Vec<String> },
    Rows { columns: Vec<String> },
}

impl Unpacker {
    /// Replaces `packed_results` by `results`, and each result's `packed_solutions` by `solutions` or `rows`. A response with
    /// nothing packed stays as it is.
    ///
    /// # Errors
    /// If the response is damaged, its query's baseline has not been seen, or one result would take more than 128 MiB.
    /// The response then stays as it was.
    pub fn unpack(&mut self, response: &mut SubscribeResponse) -> Result<(), Error> {
        self.spell_out(response).map_err(|cause| Error::Unpacking {
            query: response.query.clone(),
            cause,
        })
    }

    fn spell_out(&mut self, response: &mut SubscribeResponse) -> Result<(), String> {
        if let Some(baseline) = &response.baseline {
            self.layouts.insert(response.query.clone(), Layout::of(baseline)?);
        }
        let has_tables = response
            .results
            .iter()
            .any(|result| !result.packed_solutions.is_empty());
        if response.packed_results.is_empty() && !has_tables {
            return Ok(());
        }
        match self.layouts.get(&response.query) {
            Some(Layout::Cells(query)) => unpack_rankings(query, response),
            Some(Layout::Solutions { variables }) => {
                let unpacked = unpack_tables(response, |table| solutions(variables, table))?;
                for (result, solutions) in response.results.iter_mut().zip(unpacked) {
                    result.solutions = solutions;
                }
                Ok(())
            }
            Some(Layout::Rows { columns }) => {
                let unpacked = unpack_tables(response, |table| rows(columns, table))?;
                for (result, rows) in response.results.iter_mut().zip(unpacked) {
                    result.rows = rows;
                }
                Ok(())
            }
            None => Err("the response with its baseline has not been unpacked".to_owned()),
        }
    }
}

impl Layout {
    fn of(baseline: &Baseline) -> Result<Layout, String> {
        if is_sql(&baseline.text) {
            return Ok(Layout::Rows {
                columns: baseline.variables.clone(),
            });
        }
        if is_graph_query(&baseline.text) {
            return Ok(Layout::Solutions {
                variables: baseline.variables.clone(),
            });
        }
        let query = parse_query(&baseline.text).map_err(|error| error.to_string())?;
        Ok(Layout::Cells(query))
    }
}

fn unpack_rankings(query: &CellQuery, response: &mut SubscribeResponse) -> Result<(), String> {
    let results = QueryResult::unpack(&response.packed_results).map_err(|error| error.to_string())?;
    response.results = results.iter().map(|result| cell_result(query, result)).collect();
    response.packed_results.clear();
    Ok(())
}

/// Takes each result's table out of it, and spells that out. After an error the response is as it was.
fn unpack_tables<T>(
    response: &mut SubscribeResponse,
    spell_out: impl Fn(&Table) -> Result<T, TooLarge>,
) -> Result<Vec<T>, String> {
    let mut unpacked = Vec::new();
    for result in &response.results {
        let table = Table::decode(&result.packed_solutions).map_err(|error| error.to_string())?;
        unpacked.push(spell_out(&table).map_err(|error| error.to_string())?);
    }
    for result in &mut response.results {
        result.packed_solutions.clear();
    }
    Ok(unpacked)
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_proto::v1;

    fn response(table: Vec<u8>, baseline: Option<Baseline>) -> SubscribeResponse {
        let result = v1::QueryResult {
            packed_solutions: table.into(),
            ..Default::default()
        };
        SubscribeResponse {
            query: "q".to_owned(),
            baseline,
            results: vec![result],
            ..Default::default()
        }
    }

    fn table_with_rows(count: i64) -> Vec<u8> {
        Table {
            width: 1,
            terms: vec!["<urn:a"],
            cells: vec![1],
            counts: vec![count],
        }
        .encode()
    }

    #[test]
    fn what_cannot_be_unpacked_is_refused_and_left_as_it_was() {
        let baseline = Baseline {
            text: "SELECT * {}".to_owned(),
            variables: vec!["x".to_owned()],
            ..Default::default()
        };
        let cases = [
            (response(table_with_rows(1), None), "baseline"),
            (response(vec![0xff; 3], Some(baseline.clone())), "table"),
            (response(table_with_rows(100_000_000), Some(baseline)), "LIMIT"),
        ];
        for (given, cause) in cases {
            let mut response = given.clone();
            let error = Unpacker::default().unpack(&mut response).unwrap_err().to_string();
            assert!(error.contains("query q") && error.contains(cause), "{error}");
            assert_eq!(response, given);
        }
    }
}
