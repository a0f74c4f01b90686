//! What the catalogue does for graph queries alone: their entries, their epochs and the streams that they make.

use super::Edit;
use gridtide_cells::table::table_key;
use gridtide_language::sql::TableRead;
use gridtide_language::{QueryError, put_table_remedy};
use gridtide_model::BarrierId;
use gridtide_plans::Plan;
use gridtide_proto::internal::{Catalogue, Cut, GraphEntry, GraphNeeds, Names, Opening, QueryEntry, QueryVersionId};
use std::collections::{BTreeMap, BTreeSet};
use tonic::Status;

/// The entry for a graph query's text, without an id. It is an error if the query reads a static graph or a table that is missing.
pub(super) fn compile(state: &Catalogue, text: &str) -> Result<QueryEntry, QueryError> {
    let plan = Plan::parse(text)?;
    plan.check_graphs(
        |iri| state.graphs.contains_key(iri),
        |iri| format!("first run `gridtide graph put {iri} FILE`"),
    )?;
    if let Some(query) = plan.sql() {
        query.check_tables(|name| state.graphs.contains_key(&table_key(name)), put_table_remedy)?;
    }
    Ok(QueryEntry {
        text: text.to_owned(),
        canonical: text.trim().to_owned(),
        ..entry_of(&plan)
    })
}

/// The entry for a plan, without an id or a text.
pub(super) fn entry_of(plan: &Plan) -> QueryEntry {
    let windowing = plan.windowing();
    let columns_of = |table: &TableRead| {
        let names = table.columns.clone();
        (table_key(&table.name), Names { names })
    };
    let graph = GraphEntry {
        needs: GraphNeeds::for_streams(&windowing.timing(), &windowing.lookbacks()),
        statics: plan.statics(),
        table_columns: plan.tables().iter().map(columns_of).collect(),
        into: plan.into.clone().unwrap_or_default(),
        ..GraphEntry::default()
    };
    QueryEntry {
        streams: plan.streams.clone(),
        graph: Some(graph),
        ..QueryEntry::default()
    }
}

/// The stream that a query's results make.
pub(crate) fn made_stream(query: &QueryEntry) -> Option<&String> {
    let into = &query.graph.as_ref()?.into;
    (!into.is_empty()).then_some(into)
}

/// The epoch in which a query will run once it is next started. A query group may be founded paused, with no epoch
/// behind it.
pub(crate) fn next_epoch(graph: &GraphEntry) -> u32 {
    if graph.barrier() == BarrierId::START {
        0
    } else {
        graph.epoch + 1
    }
}

/// The failure that ended a query version, if one did.
pub(crate) fn cut_of(graph: &GraphEntry, epoch: u32) -> Option<&Cut> {
    graph
        .cuts
        .iter()
        .find(|cut| cut.last().is_some_and(|last| last.epoch == epoch))
}

/// Whether `version` is the query version that an entry runs now.
pub(super) fn is_running(entry: &QueryEntry, version: &QueryVersionId) -> bool {
    let is_latest = entry.graph.as_ref().is_some_and(|graph| graph.epoch == version.epoch);
    is_latest && !entry.paused
}

/// A query that makes a stream.
struct Maker<'a> {
    name: &'a str,
    reads: &'a [String],
}

/// Checks that with the `new` queries, each stream is made by one query at most, and none from itself.
pub(super) fn check_chains(state: &Catalogue, new: &BTreeMap<&str, &QueryEntry>) -> Result<(), Status> {
    if new.is_empty() {
        return Ok(());
    }
    let staying = state
        .queries
        .iter()
        .map(|(name, entry)| (name.as_str(), entry))
        .filter(|(name, _)| !new.contains_key(name));
    let arriving = new.iter().map(|(name, entry)| (*name, *entry));

    let mut makers = BTreeMap::new();
    for (name, entry) in staying.chain(arriving) {
        let Some(stream) = made_stream(entry) else {
            continue;
        };
        let reads = &entry.streams;
        if let Some(other) = makers.insert(stream, Maker { name, reads }) {
            return Err(Status::already_exists(format!(
                "query {name} would make the stream {stream}, which query {} makes",
                other.name
            )));
        }
    }

    for (name, entry) in new {
        if let Some(stream) = made_stream(entry)
            && is_upstream_of(stream, entry, &makers)
        {
            return Err(Status::invalid_argument(format!(
                "query {name} would make the stream {stream} from itself, through other queries"
            )));
        }
    }
    Ok(())
}

/// Whether a query reads `target`, or a stream that is made from it in any number of steps. `makers` is by made stream.
fn is_upstream_of(target: &String, entry: &QueryEntry, makers: &BTreeMap<&String, Maker>) -> bool {
    let mut to_visit: Vec<&String> = entry.streams.iter().collect();
    let mut visited = BTreeSet::new();
    while let Some(stream) = to_visit.pop() {
        if stream == target {
            return true;
        }
        let is_first_visit = visited.insert(stream);
        if is_first_visit && let Some(maker) = makers.get(stream) {
            to_visit.extend(maker.reads);
        }
    }
    false
}

impl Edit<'_> {
    /// The entry that a query version is of, unless that was removed. Its name may since have gone to another query.
    pub(super) fn entry_of_version(&self, version: &QueryVersionId) -> Option<&QueryEntry> {
        let entry = self.state.queries.get(&version.name)?;
        (entry.id == version.query).then_some(entry)
    }

    /// Follows a running query version with another, which reads a stream whose input had ended and has now gone on.
    pub(super) fn rejoin(&mut self, version: &QueryVersionId) {
        if let Some(entry) = self.entry_of_version(version)
            && is_running(entry, version)
        {
            self.store_entry(&version.name, entry.clone(), Opening::Rejoined);
        }
    }

    /// Empties all windows of the running graph queries that read a stream. Returns all the streams that they read.
    pub(super) fn empty_graph_queries(&mut self, stream: &String) -> BTreeSet<String> {
        let affected: Vec<(String, QueryEntry)> = self
            .state
            .queries
            .iter()
            .filter(|(_, entry)| entry.graph.is_some() && !entry.paused && entry.streams.contains(stream))
            .map(|(name, entry)| (name.clone(), entry.clone()))
            .collect();
        let mut streams = BTreeSet::new();
        for (name, entry) in affected {
            streams.extend(entry.streams.iter().cloned());
            self.store_entry(&name, entry, Opening::Empty);
        }
        streams
    }
}
