//! The cursors, input and results of a graph query's job.

use crate::internal::{self, graph_result::Kind};
use gridtide_model::{BarrierId, GraphCursor, GraphResult, MemberResult, Millis, ResultKind};
use gridtide_rdf::projected_batch::ProjectedBatch;

impl From<internal::GraphCursor> for GraphCursor {
    fn from(cursor: internal::GraphCursor) -> GraphCursor {
        GraphCursor {
            epoch: cursor.epoch,
            events: cursor.events,
            serial: cursor.serial,
            time: Millis(cursor.time),
        }
    }
}

impl From<GraphCursor> for internal::GraphCursor {
    fn from(cursor: GraphCursor) -> internal::GraphCursor {
        internal::GraphCursor {
            epoch: cursor.epoch,
            events: cursor.events,
            serial: cursor.serial,
            time: cursor.time.0,
        }
    }
}

impl From<internal::ProjectedBatch> for ProjectedBatch {
    fn from(projected_batch: internal::ProjectedBatch) -> ProjectedBatch {
        ProjectedBatch {
            after: projected_batch.after,
            events: projected_batch.events,
            ends: projected_batch.ends,
            is_history: projected_batch.is_history,
            read_at_micros: projected_batch.read_at_micros,
            grid: projected_batch.grid,
            timezone: projected_batch.timezone,
            tally: projected_batch.tally.unwrap_or_default().into(),
        }
    }
}

impl From<ProjectedBatch> for internal::ProjectedBatch {
    fn from(projected_batch: ProjectedBatch) -> internal::ProjectedBatch {
        internal::ProjectedBatch {
            after: projected_batch.after,
            events: projected_batch.events,
            ends: projected_batch.ends,
            is_history: projected_batch.is_history,
            read_at_micros: projected_batch.read_at_micros,
            grid: projected_batch.grid,
            timezone: projected_batch.timezone,
            tally: Some(projected_batch.tally.into()),
        }
    }
}

impl From<ResultKind> for Kind {
    fn from(value: ResultKind) -> Kind {
        match value {
            ResultKind::Shown => Kind::Shown,
            ResultKind::Quiet => Kind::Quiet,
            ResultKind::Baseline => Kind::Baseline,
            ResultKind::Tick => Kind::Tick,
            ResultKind::End => Kind::End,
        }
    }
}

impl From<Kind> for ResultKind {
    fn from(value: Kind) -> ResultKind {
        match value {
            Kind::Shown => ResultKind::Shown,
            Kind::Quiet => ResultKind::Quiet,
            Kind::Baseline => ResultKind::Baseline,
            Kind::Tick => ResultKind::Tick,
            Kind::End => ResultKind::End,
        }
    }
}

impl From<internal::GraphResult> for GraphResult {
    fn from(result: internal::GraphResult) -> GraphResult {
        GraphResult {
            kind: result.kind().into(),
            cursor: result.cursor.unwrap_or_default().into(),
            table: result.table,
            read_at_micros: result.read_at_micros,
            blanks: result.blanks.into_iter().map(MemberResult::from).collect(),
            members: result.members.into_iter().map(MemberResult::from).collect(),
            barrier: BarrierId(result.barrier),
            members_as_of: BarrierId(result.members_as_of),
            is_sparse: result.is_sparse,
        }
    }
}

impl From<GraphResult> for internal::GraphResult {
    fn from(result: GraphResult) -> internal::GraphResult {
        internal::GraphResult {
            kind: Kind::from(result.kind).into(),
            cursor: Some(result.cursor.into()),
            table: result.table,
            read_at_micros: result.read_at_micros,
            blanks: result.blanks.into_iter().map(internal::MemberResult::from).collect(),
            members: result.members.into_iter().map(internal::MemberResult::from).collect(),
            barrier: result.barrier.0,
            members_as_of: result.members_as_of.0,
            is_sparse: result.is_sparse,
        }
    }
}

impl From<internal::MemberResult> for MemberResult {
    fn from(result: internal::MemberResult) -> MemberResult {
        MemberResult {
            member: result.member,
            kind: result.kind().into(),
            table: result.table,
            failure: result.failure,
        }
    }
}

impl From<MemberResult> for internal::MemberResult {
    fn from(result: MemberResult) -> internal::MemberResult {
        internal::MemberResult {
            member: result.member,
            kind: Kind::from(result.kind).into(),
            table: result.table,
            failure: result.failure,
        }
    }
}

impl internal::Cut {
    /// The last cursor before the failure.
    pub fn last(&self) -> Option<GraphCursor> {
        self.last.map(GraphCursor::from)
    }
}

impl internal::Checkpoint {
    /// Where a graph query continues. None for a cell query.
    pub fn cursor(&self) -> Option<GraphCursor> {
        self.cursor.map(GraphCursor::from)
    }
}

impl internal::GraphProgress {
    /// All results up to this cursor have been reported. None while the windows fill.
    pub fn through(&self) -> Option<GraphCursor> {
        self.through.map(GraphCursor::from)
    }
}

impl internal::SnapshotPart {
    /// The cursor after which a job can go on from this snapshot.
    pub fn cursor(&self) -> GraphCursor {
        self.cursor.unwrap_or_default().into()
    }
}
