//! Which results of a graph query a subscriber gets, and what it is told of those that it cannot get.
//!
//! The follower of one query and the follower of a query group both go by these rules, so a query's results are the
//! same alone and under a prefix.

use gridtide_model::{GraphCursor, ResultKind};
use gridtide_plans::{Form, Plan};
use gridtide_proto::MAX_SOLUTIONS_BYTES;
use tonic::{Code, Status};

/// The reason for [`missing_current`] when retention has taken the events.
pub(super) const NOT_RETAINED: &str = "its window is no longer in the stream's log";

/// Whether a subscriber gets a result of this kind.
pub(super) fn is_shown(kind: ResultKind, include_empty: bool) -> bool {
    match kind {
        ResultKind::Shown => true,
        ResultKind::Quiet => include_empty,
        ResultKind::Baseline | ResultKind::Tick | ResultKind::End => false,
    }
}

/// Whether a subscription that begins with this table as the current result gets it. For `ASK`, no rows is an answer.
pub(super) fn is_worth_opening_with(plan: &Plan, table: &[u8]) -> bool {
    plan.emits_whole() && (!table.is_empty() || plan.form == Form::Ask)
}

/// Whether a revision that has had no instant by `cursor` gets a result with no rows, which takes the old text's rows
/// off show. At the start of an epoch no result can stand, and for `ASK` no rows would be a false answer.
pub(super) fn clears_old_rows(plan: &Plan, cursor: GraphCursor) -> bool {
    !cursor.is_start() && plan.form != Form::Ask
}

/// Whether a subscription can go on without the current result that this error has kept from it.
pub(super) fn can_do_without_current(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::OutOfRange | Code::FailedPrecondition | Code::ResourceExhausted
    )
}

pub(super) fn missing_current(query: &str, reason: &str) -> String {
    format!("the current result of query {query} is left out: {reason}")
}

pub(super) fn too_large(query: &str, cursor: GraphCursor) -> String {
    format!(
        "the result of query {query} at cursor {cursor} takes more than {MAX_SOLUTIONS_BYTES} bytes as solutions; give \
         the query a LIMIT, or subscribe with `packed`"
    )
}
