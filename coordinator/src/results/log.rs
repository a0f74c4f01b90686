//! A stretch of one span's results, in memory.

use gridtide_engine::{Cause, Millis, Position, QueryResult};
use gridtide_proto::internal::{self, Checkpoint};
use std::collections::VecDeque;
use std::sync::Arc;

/// What a result costs besides its rows, in rows.
const OVERHEAD_ROWS: usize = 3;

/// Every result after `from`, up to and including `through`.
pub(super) struct ResultLog {
    pub from: u64,
    pub through: u64,
    /// The top k at `from`. None until a job has filled its windows.
    baseline: Option<Arc<QueryResult>>,
    /// What caused that.
    first_cause: Cause,
    results: VecDeque<Arc<QueryResult>>,
    pub rows: usize,
}

impl ResultLog {
    pub fn new(from: Checkpoint) -> ResultLog {
        let internal::Cause { position, pickup, dropoff } = from.cause.unwrap_or_default();
        let first_cause = Cause { position: Position(position), pickup: Millis(pickup), dropoff: Millis(dropoff) };
        ResultLog {
            from: from.through,
            through: from.through,
            baseline: None,
            first_cause,
            results: VecDeque::new(),
            rows: 0,
        }
    }

    pub fn is_filled(&self) -> bool {
        self.baseline.is_some()
    }

    /// Takes the top k at `from`, unless an earlier job has given it.
    pub fn fill(&mut self, at_start: QueryResult) {
        self.baseline.get_or_insert_with(|| Arc::new(QueryResult { cause: self.first_cause, ..at_start }));
    }

    /// Adds a result, unless another job has got there first.
    pub fn push(&mut self, result: &QueryResult) {
        if result.cause.position.0 > self.through {
            self.rows += result.rows.len() + OVERHEAD_ROWS;
            self.results.push_back(Arc::new(result.clone()));
        }
    }

    pub fn newest_after(&self, position: u64) -> Option<&Arc<QueryResult>> {
        self.results.back().filter(|newest| newest.cause.position.0 > position)
    }

    /// Forgets the oldest results for as long as `is_spent` says so of one and the rows held.
    pub fn forget(&mut self, is_spent: impl Fn(u64, usize) -> bool) {
        while let Some(oldest) = self.results.pop_front_if(|oldest| is_spent(oldest.cause.position.0, self.rows)) {
            (self.from, self.rows) = (oldest.cause.position.0, self.rows - oldest.rows.len() - OVERHEAD_ROWS);
            self.baseline = Some(oldest);
        }
    }

    /// The top k at `position`, if the log covers that.
    pub fn at(&self, position: u64) -> Option<&Arc<QueryResult>> {
        let latest = self.count_through(position).checked_sub(1).map(|index| &self.results[index]);
        latest.or(self.baseline.as_ref()).filter(|_| (self.from..=self.through).contains(&position))
    }

    /// About `max_rows` of the results after `position`, and the position through which that is all of them.
    pub fn after(&self, position: u64, max_rows: usize) -> (Vec<Arc<QueryResult>>, u64) {
        let (mut page, mut rows) = (Vec::new(), 0);
        for result in self.results.range(self.count_through(position)..) {
            page.push(result.clone());
            rows += result.rows.len() + OVERHEAD_ROWS;
            if rows >= max_rows {
                return (page, result.cause.position.0);
            }
        }
        (page, self.through)
    }

    fn count_through(&self, position: u64) -> usize {
        self.results.partition_point(|result| result.cause.position.0 <= position)
    }

    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let Cause { position, pickup, dropoff } = self.at(self.through)?.cause;
        Some(Checkpoint {
            through: self.through,
            cause: Some(internal::Cause { position: position.0, pickup: pickup.0, dropoff: dropoff.0 }),
            ..Checkpoint::default()
        })
    }
}
