//! What a reader of a cell query asks for, and what it gets.

use super::view::{Shared, View};
use crate::ReaderId;
use crate::jobs::gap_notice;
use crate::registry::Registry;
use gridtide_cells::{CellQuery, QueryResult};
use gridtide_model::{BarrierId, Position, QueryId, Revision, StreamId, VersionId, format_cursor};
use gridtide_proto::v1::StreamSettings;
use std::sync::Arc;

/// Where a reader stands.
#[derive(Clone, Debug, Default)]
pub struct Read {
    /// The query's name.
    pub query: String,
    /// Tells the reader, and its replay, from all others.
    pub reader: ReaderId,
    /// The reader has the results up to this position. None asks for the oldest that are kept.
    pub after: Option<Position>,
    /// The reader wants nothing past this position.
    pub until: Option<Position>,
    /// Where the reader's last page came from.
    pub last_page: Option<Source>,
    /// What that page had of the query group's results. None if it had the query's own.
    pub last_view: Option<View>,
    /// The [`Page::passed`] of the reader's last page.
    pub passed: BarrierId,
    /// If set, `query` names a query group, which is read whole from this barrier on.
    pub since: Option<BarrierId>,
}

/// Where a page's results come from. When this changes, the reader needs a new baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The id of the query, or of the query group that is read whole.
    pub query: QueryId,
    /// None while the query is paused.
    pub query_version: Option<VersionId>,
    /// The barrier at which the query's membership begins. None while the query is paused.
    pub membership: Option<BarrierId>,
}

/// What the results from one source go on from.
pub struct PageBaseline {
    pub query: Arc<CellQuery>,
    pub settings: StreamSettings,
    /// The top k before the page's results. It has no rows where [`Page::shared`] has the candidates.
    pub before: Arc<QueryResult>,
}

/// Who is in a query group.
pub struct Members {
    pub registry: Registry,
    pub query_group: QueryId,
    /// The group's stream.
    pub stream: StreamId,
}

/// Events that have no results, because a query version failed before them.
#[derive(Clone)]
pub struct Gap {
    /// The gap has the events after the one position, up to the other. It has no end until the query is stopped.
    pub after: Position,
    pub end: Option<Position>,
    pub reason: String,
}

impl Gap {
    /// What a subscriber of this query is told.
    pub fn notice(&self, query: &str) -> String {
        gap_notice(query, format_cursor(self.after), &self.reason)
    }
}

#[derive(Default)]
pub struct Page {
    pub source: Source,
    /// Set on the first page from a source.
    pub baseline: Option<Box<PageBaseline>>,
    pub results: Vec<Arc<QueryResult>>,
    /// Set if the query was replaced or resumed or its stream reset just before this page.
    pub revision: Option<Revision>,
    /// Set if `results` are the query group's, from which the reader must make its own.
    pub shared: Option<Shared>,
    /// Set for a query group that is read whole.
    pub members: Option<Members>,
    /// For a query group that is read whole: the barrier of the group's last change that its stream has placed.
    pub passed: BarrierId,
    /// Set if the page only takes the reader past a failure.
    pub gap: Option<Gap>,
    /// With this page, the reader has every result up to this position.
    pub through: Position,
}

impl Read {
    /// Moves the reader past a page.
    pub fn turn(&mut self, page: &Page) {
        self.after = Some(page.through);
        self.last_page = Some(page.source);
        self.last_view = page.shared.as_ref().map(|shared| shared.view);
        self.passed = page.passed;
    }
}
