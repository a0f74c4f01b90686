//! The plans by which subscriptions spell out the results of graph queries.

use gridtide_language::QueryError;
use gridtide_language::graph::silhouette;
use gridtide_language::sql::is_sql;
use gridtide_plans::{Plan, Recogniser};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use tonic::Status;

/// Past this many silhouettes, all are forgotten.
const MAX_SILHOUETTES: usize = 4096;
/// A longer text is not remembered.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Default)]
struct Known {
    sql: Recogniser,
    /// A subscriber needs no constants, so one plan serves for all windows and lists, with no stencil to learn for each.
    by_silhouette: HashMap<u64, Arc<Plan>>,
}

impl Known {
    fn like(&mut self, text: &str) -> Result<Arc<Plan>, QueryError> {
        if is_sql(text) {
            let (example, _) = self.sql.recognise(text)?;
            return Ok(example.plan.clone());
        }
        let key = silhouette(text);
        if let Some(plan) = self.by_silhouette.get(&key) {
            return Ok(plan.clone());
        }
        let plan = Plan::parse(text)?;
        if self.by_silhouette.len() >= MAX_SILHOUETTES {
            self.by_silhouette.clear();
        }
        if text.len() <= MAX_TEXT_BYTES {
            self.by_silhouette.insert(key, plan.clone());
        }
        Ok(plan)
    }
}

/// Finds the plans of registered texts, and parses few of them. Clones share what has been parsed.
#[derive(Clone, Default)]
pub struct Plans(Arc<Mutex<Known>>);

impl Plans {
    /// A plan with the form, the emission and the columns of `text`. One of SQL has its streams too.
    pub(crate) fn like(&self, text: &str) -> Result<Arc<Plan>, Status> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.like(text).map_err(|error| Status::internal(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_texts_with_the_same_columns_and_emission_get_the_same_plan() {
        let plans = Plans::default();
        let like = |head: &str, range: u32, pattern: &str| {
            let text = format!("SELECT {head} * FROM STREAM <s> [RANGE {range}s] {{ {pattern} }}");
            let (found, parsed) = (plans.like(&text).unwrap(), Plan::parse(&text).unwrap());
            assert_eq!(
                (&found.variables, found.emits_whole()),
                (&parsed.variables, parsed.emits_whole())
            );
            found
        };
        let first = like("", 1, "VALUES ?s { <a> } ?s <p> ?o");
        assert!(Arc::ptr_eq(&first, &like("", 2, "VALUES ?s { <b> 'c' } ?s <q> ?o")));
        like("ISTREAM", 1, "VALUES ?s { <a> } ?s <p> ?o");
        like("", 1, "?s a ?o");
        like("", 1, "?sa <p> ?o");
    }
}
