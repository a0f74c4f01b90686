//! The command that registers a query tied to its subscription. A mere reader may give it, so it leaves nothing behind.

use super::queries::{MAX_QUERIES, compile_text};
use super::{Edit, Outcome, find_stream, made_stream};
use gridtide_proto::TIED_PREFIX;
use gridtide_proto::internal::{Catalogue, Opening, QueryEntry};
use gridtide_proto::v1::QueryDefinition;
use std::ops::Bound;
use tonic::Status;

/// Readers cannot take all the room.
const MAX_TIED_QUERIES: usize = MAX_QUERIES / 2;

pub(crate) fn tied_names(state: &Catalogue) -> impl Iterator<Item = &String> {
    let from_first = state.queries.range::<str, _>((Bound::Included(TIED_PREFIX), Bound::Unbounded));
    from_first.map(|(name, _)| name).take_while(|name| name.starts_with(TIED_PREFIX))
}

pub(crate) fn compile_tied(state: &Catalogue, definition: &QueryDefinition) -> Result<QueryEntry, Status> {
    let query = compile_text(state, definition)?;
    if made_stream(&query).is_some() {
        return Err(Status::invalid_argument("a query that is tied to its subscription cannot make a stream"));
    }
    query.streams.iter().try_for_each(|stream| find_stream(state, stream).map(drop))?;
    if tied_names(state).count() >= MAX_TIED_QUERIES {
        return Err(Status::failed_precondition(format!("a cluster has at most {MAX_TIED_QUERIES} tied queries")));
    }
    Ok(query)
}

impl Edit<'_> {
    pub(super) fn tie(&mut self, definition: &QueryDefinition) -> Outcome {
        let query = compile_tied(self.state, definition)?;
        let streams = query.streams.iter().cloned().collect();
        self.check_room(&streams)?;
        self.check_room_for_queries(1)?;
        self.state.last_query += 1;
        self.store_query(&definition.name, QueryEntry { id: self.state.last_query, ..query }, Opening::Filled);
        Ok(streams)
    }
}
