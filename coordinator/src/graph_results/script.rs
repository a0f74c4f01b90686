//! What the jobs of one computation run.

use super::execution_mode::ExecutionMode;
use crate::registry::Registry;
use gridtide_model::{BarrierId, QueryId};
use gridtide_plans::Plan;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone)]
pub(super) struct Script {
    pub mode: ExecutionMode,
    /// The one query to run, or an example of each template of a query group.
    pub texts: Vec<String>,
    pub plan: Arc<Plan>,
    /// For one query that gives all its rows at its first instant: the barrier at which it begins.
    pub opens_at: Option<BarrierId>,
    /// Of all that decides what a worker holds. A snapshot serves only a script with the same hash.
    pub hash: u64,
}

impl Script {
    /// `own_text` is that of the query version. An error says why the texts cannot be planned.
    pub fn new(mode: ExecutionMode, group_id: QueryId, own_text: &str, registry: &Registry) -> Result<Script, String> {
        let texts = mode.texts(group_id, own_text, registry);
        let is_shared = mode.is_shared();
        let mut plans = Vec::new();
        let opens_at = match mode {
            ExecutionMode::Alone(id) => registry.binding(group_id, id).and_then(|binding| binding.opening()),
            _ => None,
        };
        let mut hash = opens_at.map_or(u64::from(is_shared), |barrier| barrier.0);
        if let ExecutionMode::Nested(groups) = &mode {
            // A member's number means something else in another group.
            for group in groups {
                hash = xxh3_64_with_seed(&group.key.query.0.to_le_bytes(), hash);
            }
        }
        for text in &texts {
            plans.push(Plan::parse(text).map_err(|error| error.to_string())?);
            hash = xxh3_64_with_seed(text.as_bytes(), hash);
        }
        let first = plans.first().ok_or("its text is gone")?;
        let plan = if is_shared {
            Plan::of_group(&plans)
        } else {
            first.clone()
        };
        Ok(Script {
            mode,
            texts,
            plan,
            opens_at,
            hash,
        })
    }

    /// Whether the windows take so long to fill that snapshots are worth more than partitioning, and only a whole job has any.
    pub fn is_better_whole(&self) -> bool {
        self.plan.windowing().is_long() && !self.plan.has_snapshots_in_shares()
    }

    /// Whether a job can be split by its keys over several workers. The coordinator's part of such a job evaluates every
    /// instant, and so could not begin at a barrier.
    pub fn is_partitionable(&self) -> bool {
        self.plan.is_partitioned() && self.opens_at.is_none()
    }
}
