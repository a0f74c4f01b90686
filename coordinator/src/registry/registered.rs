//! One registered query, and its memberships of query groups.
//!
//! A query's results are those of its query groups that fall in its memberships. A group numbers its epochs for itself,
//! while a graph query counts its own from 0 through all its memberships. A membership translates between the two.

use bytes::Bytes;
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult, MemberResult, QueryId, TemplateId};
use gridtide_proto::internal::Cut;
use std::ops::Range;

/// A stretch over which a query runs with one text, in one query group.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    /// The id of the query group.
    pub query_group: QueryId,
    /// The ids, within that group, of the query's template and of the binding that has its constants.
    pub template: TemplateId,
    pub binding: BindingId,
    /// The query's text, compressed against its template's example. [`Registry::text`](super::Registry::text) unpacks it.
    pub text: Bytes,
    /// The barrier at which the membership begins.
    pub from: BarrierId,
    /// The barrier at which the membership ends, or [`BarrierId::END`] while it is open. It equals `from` for a text
    /// that was given while the query was paused.
    pub until: BarrierId,
    /// For a graph query: the query group's epochs that the membership has a part in. While the membership is
    /// open, the range ends at `NO_END_EPOCH`.
    pub epochs: Range<u32>,
    /// For a graph query: the query's own number for the first of those epochs.
    pub own_epoch: u32,
    /// The failure that cut the membership short, if one did. Its cursor is the query group's.
    pub cut: Option<Box<Cut>>,
}

impl Membership {
    /// The end of an open membership's `epochs`.
    pub const NO_END_EPOCH: u32 = u32::MAX;

    pub fn is_open(&self) -> bool {
        self.until == BarrierId::END
    }

    /// The `own_epoch` of the query's next membership, once this one has ended.
    pub fn next_epoch(&self) -> u32 {
        self.own_epoch.saturating_add(self.epochs.len() as u32)
    }

    /// Turns the query group's cursor into the query's. [`Membership::in_query_group`] goes back.
    pub fn own(&self, cursor: GraphCursor) -> GraphCursor {
        match cursor.epoch.checked_sub(self.epochs.start) {
            Some(epochs_passed) => GraphCursor {
                epoch: self.own_epoch + epochs_passed,
                ..cursor
            },
            None => GraphCursor::start_of(self.own_epoch),
        }
    }

    /// Turns the query's cursor into the query group's.
    pub fn in_query_group(&self, cursor: GraphCursor) -> GraphCursor {
        let epochs_passed = cursor.epoch.saturating_sub(self.own_epoch);
        GraphCursor {
            epoch: self.epochs.start.saturating_add(epochs_passed),
            ..cursor
        }
    }

    /// The query's result, from its binding's part of the query group's result.
    pub fn own_result(&self, result: &GraphResult, part: &MemberResult) -> GraphResult {
        GraphResult {
            cursor: self.own(result.cursor),
            kind: part.kind,
            table: part.table.clone(),
            read_at_micros: result.read_at_micros,
            ..GraphResult::default()
        }
    }

    /// The query group's last cursor before the failure that cut the membership short, if one did.
    pub fn last_cursor(&self) -> Option<GraphCursor> {
        self.cut.as_ref()?.last()
    }

    /// Whether one of the query group's results falls in the membership.
    pub fn has(&self, result: &GraphResult) -> bool {
        (self.from..self.until).contains(&result.barrier)
            && self.epochs.contains(&result.cursor.epoch)
            && self.last_cursor().is_none_or(|last| result.cursor <= last)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegisteredQuery {
    pub id: QueryId,
    /// Oldest first, and never empty. The last has the query's present text, and only the last can be open.
    pub memberships: Vec<Membership>,
}

impl RegisteredQuery {
    /// The membership with the query's present text. It is closed if the query is paused or has failed.
    pub fn current(&self) -> &Membership {
        self.memberships.last().expect("a query has a membership")
    }

    /// Why the query has stopped, if it has failed.
    pub fn failure(&self) -> Option<&str> {
        self.current().cut.as_ref().map(|cut| cut.reason.as_str())
    }

    /// The membership that has one of the query's own epochs.
    pub fn membership_at(&self, epoch: u32) -> Option<&Membership> {
        self.memberships
            .iter()
            .find(|membership| (membership.own_epoch..membership.next_epoch()).contains(&epoch))
    }

    pub(super) fn open_membership(&self) -> Option<&Membership> {
        self.memberships.last().filter(|membership| membership.is_open())
    }
}
