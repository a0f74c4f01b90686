//! Finds queries and streams by the names that users know them by.
//!
//! Most queries are in the registry, as members of a query group that has an entry in the catalogue. A query that makes
//! a stream or serves a mirror has an entry of its own. [`Found`] is either.

use crate::registry::{Name, RegisteredQuery, Registry};
use gridtide_proto::TIED_PREFIX;
use gridtide_proto::internal::{Catalogue, QueryEntry, StreamEntry};
use tonic::Status;

/// A user's query.
pub(crate) enum Found<'a> {
    /// A query that has an entry of its own.
    Own(&'a QueryEntry),
    /// A query in the registry, with the entry of its present query group.
    Member(RegisteredQuery, &'a QueryEntry),
}

impl<'a> Found<'a> {
    /// The entry under which streams and jobs know the query.
    pub fn entry(&self) -> &'a QueryEntry {
        match self {
            Found::Own(entry) | Found::Member(_, entry) => entry,
        }
    }
}

/// The query with this name. A query group is no user's query, so its name finds nothing.
pub(super) fn lookup<'a>(state: &'a Catalogue, registry: &Registry, name: &str) -> Option<Found<'a>> {
    if let Some(registered) = registry.registered_query(name) {
        let group = registry.group_of(registered.current());
        return Some(Found::Member(registered, &state.queries[&group.name]));
    }
    let entry = state.queries.get(name)?;
    (!entry.is_query_group).then_some(Found::Own(entry))
}

pub(crate) fn find_query<'a>(state: &'a Catalogue, registry: &Registry, name: &str) -> Result<Found<'a>, Status> {
    lookup(state, registry, name)
        .ok_or_else(|| Status::not_found(format!("there is no query {name:?}; `gridtide query list` shows them")))
}

/// The names of the queries that are tied to their subscriptions, in order.
pub(crate) fn tied_names(registry: &Registry) -> impl Iterator<Item = Name> {
    registry.names(TIED_PREFIX, "")
}

pub(crate) fn find_stream<'a>(state: &'a Catalogue, name: &str) -> Result<&'a StreamEntry, Status> {
    state.streams.get(name).ok_or_else(|| {
        Status::not_found(format!(
            "there is no stream {name:?}; `gridtide stream list` shows them"
        ))
    })
}
