//! The results of a graph query in memory, and the last evaluation before them.

use crate::jobs::{Logged, ResultLog};
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult, MemberResult, Millis, ResultKind};
use gridtide_proto::internal::GraphBaseline;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What a result, or a member's part of one, takes besides its table.
pub(super) const OVERHEAD_BYTES: usize = 128;

/// What came before the results that a log holds.
#[derive(Clone, Default)]
pub(crate) struct Baseline {
    filling: Filling,
    /// The last evaluation up to the log's start.
    evaluation: Option<Arc<GraphResult>>,
    /// Each member's latest part in the sparse evaluations up to there.
    parts: imbl::OrdMap<BindingId, MemberResult>,
    /// Results up to this time are passed over, because retention has taken their windows.
    kept_after: Option<Millis>,
    /// No result before the log's start is from after this barrier.
    passed: BarrierId,
}

/// Whether a job has filled its windows, and so has given the last evaluation before the log's start if there was one.
#[derive(Clone, Copy, Default, PartialEq)]
enum Filling {
    #[default]
    Awaited,
    Done,
    /// The query version ended or failed before any job had got that far.
    GivenUp,
}

/// Whether a result is of the query itself, and not only for the stream that it makes.
fn is_evaluation(result: &GraphResult) -> bool {
    !matches!(result.kind, ResultKind::Tick | ResultKind::End)
}

impl Logged for GraphResult {
    type Cursor = GraphCursor;
    type Past = Baseline;

    fn cursor(&self) -> GraphCursor {
        self.cursor
    }

    /// In bytes.
    fn weight(&self) -> usize {
        let members: usize = self.members.iter().map(|part| OVERHEAD_BYTES + part.table.len()).sum();
        OVERHEAD_BYTES + self.table.len() + members
    }

    fn read_at_micros(&self) -> i64 {
        self.read_at_micros
    }

    fn add_to_past(self: Arc<Self>, baseline: &mut Baseline) {
        if !is_evaluation(&self) {
            return;
        }
        if self.is_sparse {
            baseline
                .parts
                .extend(self.members.iter().map(|part| (part.binding(), part.clone())));
        } else {
            baseline.parts.clear();
        }
        baseline.evaluation = Some(self);
    }
}

pub(super) type GraphLog = ResultLog<GraphResult>;

impl GraphLog {
    /// A log that passes over the results up to the time `kept_after`.
    pub(super) fn starting_at(from: GraphCursor, kept_after: Option<Millis>) -> GraphLog {
        ResultLog::new(
            from,
            Baseline {
                kept_after,
                ..Baseline::default()
            },
        )
    }

    /// A log that goes on from a checkpoint, which had passed this barrier.
    pub(super) fn after_checkpoint(from: GraphCursor, passed: BarrierId) -> GraphLog {
        let mut log = GraphLog::starting_at(from, None);
        if !from.is_start() {
            log.past.passed = passed;
        }
        log
    }

    /// What a copy of this live log begins with.
    pub(super) fn baseline(&self) -> GraphBaseline {
        let past = &self.past;
        GraphBaseline {
            from: Some(self.from.into()),
            has_given_up: past.filling == Filling::GivenUp,
            evaluation: past.evaluation.as_deref().cloned().map(Into::into),
            parts: past.parts.values().cloned().map(Into::into).collect(),
            passed: past.passed.0,
            coverage: None,
        }
    }

    /// A copy of a live log, without its results yet.
    pub(super) fn from_baseline(baseline: GraphBaseline, is_filled: bool) -> GraphLog {
        let filling = if baseline.has_given_up {
            Filling::GivenUp
        } else if is_filled {
            Filling::Done
        } else {
            Filling::Awaited
        };
        let parts = baseline.parts.into_iter().map(MemberResult::from);
        let past = Baseline {
            filling,
            evaluation: baseline.evaluation.map(|evaluation| Arc::new(evaluation.into())),
            parts: parts.map(|part| (part.binding(), part)).collect(),
            kept_after: None,
            passed: BarrierId(baseline.passed),
        };
        ResultLog::new(baseline.from.unwrap_or_default().into(), past)
    }

    pub(super) fn kept_after(&self) -> Option<Millis> {
        self.past.kept_after
    }

    /// Whether readers need not wait: a job has filled its windows, or no job will.
    pub(super) fn is_filled(&self) -> bool {
        self.past.filling != Filling::Awaited
    }

    /// Notes that a job has filled its windows.
    pub(super) fn fill(&mut self) {
        if !self.is_filled() {
            self.past.filling = Filling::Done;
        }
    }

    /// Notes that no job will add to the log, since its query version has ended or failed.
    pub(super) fn close(&mut self) {
        if !self.is_filled() {
            self.past.filling = Filling::GivenUp;
        }
    }

    /// Adds a result, unless another job has got there first. An evaluation that is passed over, or that comes before the
    /// log's start, becomes the baseline.
    pub(super) fn push(&mut self, result: GraphResult) {
        if result.cursor > self.through {
            self.through = result.cursor;
            if Some(result.cursor.time) <= self.past.kept_after {
                Arc::new(result).add_to_past(&mut self.past);
            } else {
                self.append(result);
            }
        } else if result.cursor <= self.from && is_evaluation(&result) && self.past.evaluation.is_none() {
            self.past.evaluation = Some(Arc::new(result));
        }
    }

    /// A barrier that no result before the log's start is from after. If no job filled its windows, that may be any. A job may
    /// also find no evaluation though there was one, when the events that it has read all lie between two windows.
    pub(super) fn forgotten_barrier(&self) -> BarrierId {
        match &self.past.evaluation {
            Some(evaluation) => evaluation.barrier,
            None if self.past.filling == Filling::GivenUp => BarrierId::END,
            None => self.past.passed,
        }
    }

    /// The last evaluation up to `cursor`.
    pub(super) fn at(&self, cursor: GraphCursor) -> Option<&Arc<GraphResult>> {
        let held = self.up_to(cursor).rfind(|result| is_evaluation(result));
        held.or(self.past.evaluation.as_ref())
    }

    /// The latest part of each of `wanted` in the sparse evaluations up to `cursor`. None if any has none there.
    pub(super) fn latest_parts(
        &self,
        cursor: GraphCursor,
        mut wanted: BTreeSet<BindingId>,
    ) -> Option<Vec<MemberResult>> {
        let mut parts = Vec::new();
        let mut results = self.up_to(cursor).rev();
        while !wanted.is_empty()
            && let Some(result) = results.next()
        {
            if !result.is_sparse {
                return None;
            }
            parts.extend(
                result
                    .members
                    .iter()
                    .filter(|part| wanted.remove(&part.binding()))
                    .cloned(),
            );
        }
        for binding in wanted {
            parts.push(self.past.parts.get(&binding)?.clone());
        }
        parts.sort_unstable_by_key(|part| part.member);
        Some(parts)
    }

    /// Forgets the parts of the bindings that are gone, once those are most.
    pub(super) fn forget_parts(&mut self, bindings: usize, exists: impl Fn(BindingId) -> bool) {
        if self.past.parts.len() > 2 * bindings {
            self.past.parts = std::mem::take(&mut self.past.parts)
                .into_iter()
                .filter(|(id, _)| exists(*id))
                .collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log_from_a_checkpoint() -> GraphLog {
        let from = GraphCursor {
            events: 100,
            ..GraphCursor::start_of(0)
        };
        GraphLog::after_checkpoint(from, BarrierId(9))
    }

    #[test]
    fn a_log_that_no_job_has_filled_may_lack_the_results_of_any_member() {
        let mut log = log_from_a_checkpoint();
        log.close();
        assert!(log.is_filled());
        assert_eq!(log.forgotten_barrier(), BarrierId::END);
    }

    #[test]
    fn a_log_that_a_job_has_filled_lacks_only_what_came_up_to_its_baseline_or_else_its_checkpoint() {
        let mut log = log_from_a_checkpoint();
        log.fill();
        log.close();
        assert_eq!(log.forgotten_barrier(), BarrierId(9));
        log.push(GraphResult {
            cursor: log.from,
            barrier: BarrierId(7),
            ..GraphResult::default()
        });
        assert_eq!(log.forgotten_barrier(), BarrierId(7));
    }
}
