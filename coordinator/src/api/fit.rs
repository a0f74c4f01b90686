//! Checks that a query fits the columns of its streams and tables, before it is registered.
//!
//! The catalogue cannot do this, since it does not know whether a stream has had events. Until a stream has, any column
//! may yet come with its first.

use super::Api;
use crate::Overview;
use gridtide_language::graph::with_deep_stack;
use gridtide_language::{Surroundings, fit_to_columns, names_columns, put_table_remedy};
use gridtide_model::Settings;
use gridtide_proto::v1::QueryDefinition;
use std::collections::HashMap;
use tonic::Status;

impl Api {
    /// Refuses the queries that name columns which their streams or tables lack, and spells out each `SELECT *`.
    pub(super) async fn fit_to_columns(
        &self,
        mut queries: Vec<QueryDefinition>,
    ) -> Result<Vec<QueryDefinition>, Status> {
        if !queries.iter().any(|query| names_columns(&query.text)) {
            return Ok(queries);
        }
        let streams = self.look(|overview: Overview| Ok(overview.streams())).await?;
        let tables = self.table_schemas().await?;
        let fit = move || {
            let by_name: HashMap<&str, _> = streams.iter().map(|stream| (stream.name.as_str(), stream)).collect();
            let known = |name: &str| {
                let stream = by_name.get(name)?;
                Some((Settings::from(stream.settings.as_ref()?), stream.has_events()))
            };
            let surroundings = Surroundings {
                streams: &known,
                tables: &|name| tables.get(name).cloned(),
                remedy: &put_table_remedy,
            };
            for QueryDefinition { name, text } in &mut queries {
                let fitted = fit_to_columns(text, surroundings);
                *text = fitted.map_err(|error| Status::invalid_argument(format!("query {name}, {error}")))?;
            }
            Ok(queries)
        };
        // One stack serves the whole call, since making one costs more than checking a query.
        self.turns.registering.run(move || with_deep_stack(fit)).await?
    }
}
