//! What a reader of a graph query asks for, and what it gets.

use super::Coverage;
use crate::ReaderId;
use crate::registry::{Name, Registry};
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult, Millis, QueryId};
use std::sync::Arc;

/// Where a reader stands.
#[derive(Clone, Debug, Default)]
pub struct GraphRead {
    /// The name of the query, or with `since`, of a query group.
    pub query: String,
    /// Tells the reader, and its replay, from all others.
    pub reader: ReaderId,
    /// The reader has the results up to this cursor. None asks for the oldest that are kept.
    pub after: Option<GraphCursor>,
    /// The reader wants nothing past this cursor.
    pub until: Option<GraphCursor>,
    /// The query's id, from the reader's first page.
    pub query_id: Option<QueryId>,
    /// The epoch whose text the reader has been given.
    pub known_epoch: Option<u32>,
    /// The reader puts the results into the stream that the query makes. Checkpoints wait for such a reader, so it
    /// misses nothing.
    pub is_publisher: bool,
    /// The next page is to have the last evaluation before its results, unless the query is paused. For a query group,
    /// that page has nothing else.
    pub wants_current: bool,
    /// Of a query group's evaluation, the reader needs only this binding.
    pub current_binding: Option<BindingId>,
    /// If set, the reader wants a page as soon as the computation is past a later barrier than this, even with no result.
    /// A query's membership of its group ends at a barrier, so this is how its reader learns that it has all results.
    pub passed: Option<BarrierId>,
    /// The reader has no use for results from before this time, so its replay need not compute them.
    pub from_time: Option<Millis>,
    /// The reader has no use for an evaluation that shows nothing.
    pub skips_quiet: bool,
    /// If set, `query` may name a query group, which is read whole from this point on.
    pub since: Option<Since>,
    /// Of a whole query group, the reader needs only the queries whose names begin so.
    pub prefix: Name,
    /// The reader would rather have a stopgap's results than wait, whichever queries it lacks.
    pub takes_any_stopgap: bool,
}

/// The point in a query group's life before which nothing is read. The default is before all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Since {
    pub barrier: BarrierId,
    /// For a group of graph queries: the epoch at that barrier.
    pub epoch: u32,
}

/// The answer to a [`GraphRead`]: the next results, and what the reader needs in order to show them.
#[derive(Default)]
pub struct GraphPage {
    pub query_id: QueryId,
    /// The epoch in which the page begins.
    pub epoch: u32,
    /// The query's text, on the first page that has or could have results of an epoch.
    pub text: Option<String>,
    /// If it was asked for: the last evaluation before `results`, if there has been one.
    pub current: Option<Arc<GraphResult>>,
    /// `current` is None although there has been an evaluation: retention has taken the events to compute it from.
    pub lacks_current: bool,
    /// If the query was replaced or resumed just before this page: that barrier.
    pub revision: Option<BarrierId>,
    pub results: Vec<GraphResult>,
    /// In place of `results`, for a query group that is read whole.
    pub shared: Vec<Arc<GraphResult>>,
    /// For a query group that is read whole: who its members are.
    pub members: Option<Registry>,
    /// For a reader that takes any stopgap: what the stopgap that the page is from computes.
    pub coverage: Option<Coverage>,
    /// The latest barrier that the computation has passed. No result from before it is still to come in this epoch.
    pub passed: BarrierId,
    /// With this page, the reader has every result up to this cursor.
    pub through: GraphCursor,
    /// Why results are missing after `results`, if they are.
    pub gap: Option<String>,
}

impl GraphRead {
    /// Moves the reader past a page.
    pub fn turn(&mut self, page: &GraphPage) {
        self.after = Some(page.through);
        self.query_id = Some(page.query_id);
        if page.text.is_some() {
            self.known_epoch = Some(page.epoch);
        }
        self.wants_current = false;
        self.current_binding = None;
    }

    /// Makes the next page bring the query's text and its last evaluation.
    pub fn ask_for_current(&mut self) {
        self.wants_current = true;
        self.known_epoch = None;
    }

    /// Whether the reader wants nothing past `cursor`.
    pub(super) fn has_ended_at(&self, cursor: GraphCursor) -> bool {
        self.until.is_some_and(|until| until <= cursor)
    }

    /// The page for a query that has nothing after the cursor `after` until it is resumed. None if the reader knows
    /// that already.
    pub(super) fn paused_page(&self, id: QueryId, after: GraphCursor) -> Option<GraphPage> {
        let is_news =
            self.query_id.is_none() || self.wants_current || self.after < Some(after) || self.has_ended_at(after);
        is_news.then(|| GraphPage {
            query_id: id,
            epoch: after.epoch,
            through: after,
            ..GraphPage::default()
        })
    }
}
