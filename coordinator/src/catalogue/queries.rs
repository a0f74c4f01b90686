//! The commands that change queries.

use super::{Edit, Outcome, find_query, graph_queries, made_stream};
use gridtide_language::graph::is_graph_query;
use gridtide_language::{QueryError, canonical_text, check_name, parse_query_for, stream_of};
use gridtide_proto::internal::{Catalogue, GraphNeeds, Opening, QueryEntry, Standing};
use gridtide_proto::v1::{QueryDefinition, StreamSettings};
use std::collections::{BTreeMap, BTreeSet};
use tonic::Status;

pub(super) const MAX_QUERIES: usize = 1000;

/// A query's entry as it would be registered, without an id.
pub(crate) fn compile(state: &Catalogue, definition: &QueryDefinition) -> Result<QueryEntry, Status> {
    check_name(&definition.name).map_err(Status::invalid_argument)?;
    compile_text(state, definition)
}

pub(super) fn compile_text(state: &Catalogue, definition: &QueryDefinition) -> Result<QueryEntry, Status> {
    let invalid = |error: QueryError| Status::invalid_argument(format!("query {}, {error}", definition.name));
    if is_graph_query(&definition.text) {
        return graph_queries::compile(state, &definition.text).map_err(invalid);
    }
    let settings =
        state.streams.get(&stream_of(&definition.text).map_err(invalid)?).and_then(|stream| stream.settings.clone());
    let query =
        parse_query_for(&definition.text, &settings.unwrap_or_else(StreamSettings::defaults)).map_err(invalid)?;
    Ok(QueryEntry {
        id: 0,
        text: definition.text.clone(),
        canonical: canonical_text(&query),
        streams: vec![query.stream],
        paused: false,
        graph: None,
    })
}

impl Edit<'_> {
    /// Unless the query is paused, this begins a span.
    pub(super) fn store_query(&mut self, name: &str, mut query: QueryEntry, opening: Opening) {
        if let Some(graph) = &mut query.graph {
            if let Some(known) = self.state.queries.get(name).and_then(|known| known.graph.as_ref()) {
                (graph.epoch, graph.marker, graph.cuts) =
                    (known.epoch + u32::from(!query.paused), known.marker, known.cuts.clone());
                graph.earlier_statics = known.earlier_statics.clone();
                graph.earlier_statics.extend(known.statics.iter().map(|iri| (iri.clone(), known.epoch)));
                graph.earlier_statics.retain(|iri, _| self.state.graphs.contains_key(iri));
            }
            if !query.paused {
                (graph.marker, graph.failure) = (self.index, String::new());
            }
        }
        for (source, stream) in query.streams.iter().enumerate().filter(|_| !query.paused) {
            let graph = query.graph.as_ref().map(|graph| GraphNeeds {
                epoch: graph.epoch,
                opening: opening.into(),
                ..graph.needs[source].clone()
            });
            self.marker(stream).start.push(Standing {
                id: query.id,
                name: name.to_owned(),
                text: query.canonical.clone(),
                graph,
            });
        }
        let maker_of_new =
            made_stream(&query).filter(|_| !self.state.queries.contains_key(name)).map(|_| query.streams[0].clone());
        self.state.queries.insert(name.to_owned(), query);
        maker_of_new.into_iter().for_each(|stream| self.pass_grid_on(&stream));
    }

    /// The definitions by name, and their streams.
    fn compile_all<'a>(
        &self,
        definitions: &'a [QueryDefinition],
    ) -> Result<(BTreeMap<&'a str, QueryEntry>, BTreeSet<String>), Status> {
        let mut queries = BTreeMap::new();
        for definition in definitions {
            let query = compile(self.state, definition)?;
            if queries
                .insert(definition.name.as_str(), query.clone())
                .is_some_and(|twin| twin.canonical != query.canonical)
            {
                return Err(Status::invalid_argument(format!(
                    "the name {} is given to two different queries",
                    definition.name
                )));
            }
        }
        graph_queries::check_chains(self.state, &queries)?;
        let streams =
            queries.values().flat_map(|query| query.streams.iter().chain(made_stream(query))).cloned().collect();
        self.check_room(&streams).map(|()| (queries, streams))
    }

    pub(super) fn check_room_for_queries(&self, new: usize) -> Result<(), Status> {
        if self.state.queries.len() + new > MAX_QUERIES {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_QUERIES} queries; remove some first"
            )));
        }
        Ok(())
    }

    pub(super) fn register(&mut self, definitions: &[QueryDefinition]) -> Outcome {
        let (mut queries, streams) = self.compile_all(definitions)?;
        for (name, query) in &queries {
            if let Some(known) = self.state.queries.get(*name).filter(|known| known.canonical != query.canonical) {
                return Err(Status::already_exists(format!(
                    "query {name} is already {}; replace it or choose another name",
                    if known.graph.is_some() { "another graph query" } else { &known.canonical }
                )));
            }
        }
        queries.retain(|name, _| !self.state.queries.contains_key(*name));
        self.check_room_for_queries(queries.len())?;
        for (name, query) in queries {
            self.state.last_query += 1;
            self.store_query(name, QueryEntry { id: self.state.last_query, ..query }, Opening::Filled);
        }
        Ok(streams)
    }

    pub(super) fn replace(&mut self, definitions: &[QueryDefinition]) -> Outcome {
        let (queries, streams) = self.compile_all(definitions)?;
        for (name, query) in &queries {
            let known = find_query(self.state, name)?;
            let shape =
                |query: &'_ QueryEntry| (query.streams.clone(), query.graph.is_some(), made_stream(query).cloned());
            if shape(known) != shape(query) {
                let (kind, streams) = (if known.graph.is_some() { "graph" } else { "cell" }, known.streams.join(", "));
                let made = made_stream(known).map(|stream| format!(" and makes {stream}")).unwrap_or_default();
                return Err(Status::failed_precondition(format!(
                    "query {name} is a {kind} query that reads {streams}{made}, and its cursors go with that; remove it and add it again"
                )));
            }
        }
        for (name, query) in queries {
            let known = self.state.queries.get_mut(name).expect("it was just found");
            if known.canonical == query.canonical {
                known.text = query.text;
            } else {
                // A new text is the cure for a failure.
                let has_failed = known.graph.as_ref().is_some_and(|graph| !graph.failure.is_empty());
                let query = QueryEntry { id: known.id, paused: known.paused && !has_failed, ..query };
                self.store_query(name, query, Opening::Filled);
            }
        }
        Ok(streams)
    }

    fn streams_of(&self, queries: &[String]) -> Outcome {
        let found = queries.iter().map(|name| find_query(self.state, name)).collect::<Result<Vec<_>, _>>()?;
        Ok(found.into_iter().flat_map(|query| query.streams.clone()).collect())
    }

    pub(super) fn set_paused(&mut self, names: &[String], paused: bool) -> Outcome {
        let streams = self.streams_of(names)?;
        self.check_room(&streams)?;
        for name in names {
            let query = self.state.queries[name].clone();
            if query.paused != paused {
                if paused {
                    query.streams.iter().for_each(|stream| self.marker(stream).pause.push(query.id));
                }
                self.store_query(name, QueryEntry { paused, ..query }, Opening::Filled);
            }
        }
        Ok(streams)
    }

    /// Waits for no stream, so that the queries of one that is lost for good can be removed.
    pub(super) fn remove(&mut self, names: &[String]) -> Result<(), Status> {
        self.streams_of(names)?;
        for name in names {
            if let Some(query) = self.state.queries.remove(name) {
                query.streams.iter().for_each(|stream| self.marker(stream).remove.push(query.id));
            }
        }
        self.drop_observers(names);
        self.drop_unused_leavers();
        Ok(())
    }
}
