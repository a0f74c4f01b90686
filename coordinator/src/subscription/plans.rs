//! The plans by which subscriptions spell out the results of graph queries.

use gridtide_plans::{Plan, Recogniser};
use std::sync::{Arc, Mutex, PoisonError};
use tonic::Status;

/// Finds the plans of registered texts, and parses each template only once. Clones share what has been parsed.
#[derive(Clone, Default)]
pub struct Plans(Arc<Mutex<Recogniser>>);

impl Plans {
    /// A plan with the form and the columns of `text`, though perhaps with other constants.
    pub(crate) fn like(&self, text: &str) -> Result<Arc<Plan>, Status> {
        let mut recogniser = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match recogniser.recognise(text) {
            Ok((example, _)) => Ok(example.plan.clone()),
            Err(error) => Err(Status::internal(error.to_string())),
        }
    }
}
