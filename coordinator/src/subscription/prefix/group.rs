//! What a subscription to a prefix asks of each group's follower, and which follower a group gets.

use super::cell_group::CellGroupFollower;
use super::cursor::GroupCursor;
use super::graph_group::GraphGroupFollower;
use super::lone_query::LoneQuery;
use super::order::{Point, Progress};
use crate::cell_results::Read;
use crate::registry::{GroupMember, Name, Registry};
use crate::subscription::{AnyPage, AnyRead, Cursor, Message, Need, Plans};
use crate::{GraphRead, Group, ReaderId, Since};
use gridtide_model::{GraphCursor, Position, QueryId};
use tonic::Status;

/// A subscriber with more queries than this in a group reads that group from its beginning.
const MAX_SEARCHED_MEMBERS: usize = 20_000;

/// What is the same for all groups of one subscription.
#[derive(Clone)]
pub(super) struct Options {
    pub prefix: Name,
    /// Whether only the queries that have an observer of a prefix are wanted.
    pub only_observed: bool,
    /// Whether the subscriber gets the results of graph queries that have no rows.
    pub include_empty: bool,
    /// Whether the subscriber gets the current result of each revision.
    pub is_live: bool,
    pub plans: Plans,
}

impl Options {
    /// Whether the subscriber gets the results of the query with this name.
    pub fn wants(&self, name: &str, registry: &Registry) -> bool {
        let is_observed = || registry.connectors.prefix_observers_of(name).next().is_some();
        name.starts_with(&*self.prefix) && (!self.only_observed || is_observed())
    }

    /// The options of a live subscription.
    #[cfg(test)]
    pub fn of_prefix(prefix: &str) -> Options {
        Options {
            prefix: prefix.into(),
            only_observed: false,
            include_empty: false,
            is_live: true,
            plans: Plans::default(),
        }
    }
}

/// A [`Follower`](crate::subscription::Follower) for a group. A message has a part only for the queries that have
/// something to say, so the group has a cursor apart from theirs.
pub(super) trait GroupFollower: Send {
    /// The request for the page after the one in hand.
    fn request(&self) -> AnyRead;

    /// Takes the answer to the last request. After an error the follower is as it was, and can ask again.
    fn take(&mut self, answer: Result<AnyPage, Status>) -> Result<(), Status>;

    /// Adds to `message` as much of the page in hand as fits, and as the other query groups' `progress` allows.
    fn fill(&mut self, message: &mut Message, progress: &Progress) -> Result<Need, Status>;

    /// What the subscriber resumes after, once it has the last message that was filled.
    fn cursor(&self) -> String;

    /// How far the group's results have been given, for the query groups that wait for them.
    fn point(&self) -> Point;

    /// Whether the next message may be much work.
    fn takes_long(&self) -> bool {
        true
    }
}

/// Makes the follower that reads a group after `cursor` and up to `until`. Either may be empty.
pub(super) fn follower(
    group: &Group,
    reader: ReaderId,
    cursor: &str,
    until: &str,
    options: &Options,
    registry: &Registry,
) -> Result<Box<dyn GroupFollower>, Status> {
    let Some(id) = group.query_group else {
        return Ok(Box::new(LoneQuery::new(&group.name, reader, cursor, until, options)?));
    };
    if group.is_graph {
        let cursor = GroupCursor::parse(cursor)?;
        let since = first_wanted(&cursor, id, &options.prefix, registry);
        let read = GraphRead {
            query: group.name.clone(),
            reader,
            until: GraphCursor::given(until)?,
            since: Some(since),
            prefix: options.prefix.clone(),
            takes_any_stopgap: options.only_observed,
            ..GraphRead::default()
        };
        Ok(Box::new(GraphGroupFollower::new(id, read, cursor, options.clone())))
    } else {
        let cursor = GroupCursor::parse(cursor)?;
        let since = first_wanted(&cursor, id, &options.prefix, registry);
        let read = Read {
            query: group.name.clone(),
            reader,
            until: Position::given(until)?,
            since: Some(since.barrier),
            ..Read::default()
        };
        Ok(Box::new(CellGroupFollower::new(read, cursor, options.clone())))
    }
}

/// The point before which nothing of a query group is read. A subscriber with a cursor needs no other limit. One
/// without begins where the first query with the prefix came, if that is quickly found.
fn first_wanted<C>(cursor: &GroupCursor<C>, query_group: QueryId, prefix: &str, registry: &Registry) -> Since {
    if cursor.after.is_some() {
        return Since::default();
    }
    let start_of = |member: GroupMember| Since {
        barrier: member.first_barrier,
        epoch: member.first_epoch,
    };
    let mut members = registry.members(query_group, prefix);
    let first = members.by_ref().take(MAX_SEARCHED_MEMBERS).map(start_of).min();
    match members.next() {
        None => first.unwrap_or_default(),
        Some(_) => Since::default(),
    }
}
