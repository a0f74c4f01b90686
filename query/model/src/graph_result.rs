//! What a graph query gives at one instant.

use crate::{BarrierId, BindingId, GraphCursor, TemplateId};
use bytes::Bytes;

/// Who a result is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResultKind {
    /// Every subscriber gets the result.
    #[default]
    Shown,
    /// The result has no rows, and subscribers get it only if they ask.
    Quiet,
    /// The state before the results that are wanted.
    Baseline,
    /// Moves the clock of the stream that the query makes.
    Tick,
    /// Ends the input of the stream that the query makes.
    End,
}

/// The result of one query, or of all members of a query group, at one instant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GraphResult {
    /// The instant's place among the query's results.
    pub cursor: GraphCursor,
    /// Who the result is for.
    pub kind: ResultKind,
    /// An encoded `gridtide_rdf::Table`. From one partition of a query, it holds the changes to that partition's rows.
    pub table: Bytes,
    /// When the event that caused the instant was read, in microseconds since 1970.
    pub read_at_micros: i64,
    /// From a query group: for each template, the result of every member that no row has reached.
    pub blanks: Vec<MemberResult>,
    /// From a query group: the members whose results differ from their template's blank, in order.
    pub members: Vec<MemberResult>,
    /// From a query group: the members that are not listed have the rows that they had, and no result. A member is listed
    /// at the first instant after it has joined, with a part of the kind [`ResultKind::Baseline`] if that is no result.
    pub is_sparse: bool,
    /// The last barrier before the instant.
    pub barrier: BarrierId,
    /// From a query group: the catalogue's index up to which the runner knew the members.
    pub members_as_of: BarrierId,
}

/// One member's part of a query group's result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberResult {
    /// The member's number, or in a blank, the template's.
    pub member: u32,
    /// Who the result is for.
    pub kind: ResultKind,
    /// An encoded `gridtide_rdf::Table`.
    pub table: Bytes,
    /// Empty unless the member has exceeded its budget. It then gives nothing more.
    pub failure: String,
}

impl MemberResult {
    /// The binding that one of a result's `members` is for.
    pub fn binding(&self) -> BindingId {
        BindingId(self.member)
    }

    /// The template that one of a result's `blanks` is for. A runner numbers its blanks in the order of its examples,
    /// so this holds only once the coordinator has put the templates' ids in their place.
    pub fn template(&self) -> TemplateId {
        TemplateId(self.member)
    }
}
