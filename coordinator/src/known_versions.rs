//! The query versions of one stream, as its reports have told them.

use gridtide_model::{EntryIndex, QueryId, VersionId};
use gridtide_proto::internal::{QueryVersion, StreamEntry, StreamReport};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct KnownVersions {
    /// The entry of the stream's log as of which they hold.
    pub as_of: EntryIndex,
    /// Oldest first.
    by_query: BTreeMap<QueryId, Vec<QueryVersion>>,
    query_of: BTreeMap<VersionId, QueryId>,
    /// All that still have results to compute, and perhaps a few others. The leader's regular work goes through only these.
    unfinished: BTreeSet<(QueryId, VersionId)>,
}

/// Whether the catalogue knows that a query version has no results left to compute.
pub(crate) fn is_finished(stream: &StreamEntry, version: &QueryVersion) -> bool {
    let checkpoint = stream.checkpoint(version.id()).copied().unwrap_or_default();
    let through = checkpoint.through().max(version.kept_after());
    let is_cell_query_at_end =
        version.graph_needs().is_none() && version.end_position().is_some_and(|end| through >= end);
    checkpoint.finished || is_cell_query_at_end
}

impl KnownVersions {
    /// Takes the query versions out of a report, which must be whole or follow on these.
    pub fn take_from(&mut self, report: &mut StreamReport) {
        if report.versions_since.is_none() {
            *self = KnownVersions::default();
        }
        self.as_of = EntryIndex(report.index);
        for id in report.dropped_versions.drain(..) {
            self.remove(VersionId(id));
        }
        for version in report.query_versions.drain(..) {
            self.insert(version);
        }
    }

    fn insert(&mut self, version: QueryVersion) {
        let query = version.query_id();
        self.query_of.insert(version.id(), query);
        self.unfinished.insert((query, version.id()));
        let of_query = self.by_query.entry(query).or_default();
        match of_query.binary_search_by_key(&version.id(), QueryVersion::id) {
            Ok(place) => of_query[place] = version,
            Err(place) => of_query.insert(place, version),
        }
    }

    fn remove(&mut self, id: VersionId) {
        let Some(query) = self.query_of.remove(&id) else { return };
        self.unfinished.remove(&(query, id));
        let of_query = self.by_query.entry(query).or_default();
        of_query.retain(|version| version.id() != id);
        if of_query.is_empty() {
            self.by_query.remove(&query);
        }
    }

    pub fn of_query(&self, query: QueryId) -> &[QueryVersion] {
        self.by_query.get(&query).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, query: QueryId, id: VersionId) -> Option<&QueryVersion> {
        let of_query = self.of_query(query);
        of_query
            .get(of_query.partition_point(|version| version.id() < id))
            .filter(|version| version.id() == id)
    }

    pub fn newest(&self) -> Option<VersionId> {
        self.query_of.last_key_value().map(|(id, _)| *id)
    }

    pub fn contains(&self, id: VersionId) -> bool {
        self.query_of.contains_key(&id)
    }

    /// Every query version that is not [finished](is_finished), and perhaps a few that are.
    pub fn unfinished(&self) -> impl Iterator<Item = &QueryVersion> {
        self.unfinished.iter().filter_map(|(query, id)| self.get(*query, *id))
    }

    /// The same for one query, oldest first.
    pub fn unfinished_of(&self, query: QueryId) -> impl Iterator<Item = &QueryVersion> {
        let of_query = self.unfinished.range((query, VersionId::MIN)..=(query, VersionId::MAX));
        of_query.filter_map(|(query, id)| self.get(*query, *id))
    }

    /// Notes which query versions the catalogue now has as finished.
    pub fn note_finished(&mut self, stream: &StreamEntry) {
        let mut unfinished = std::mem::take(&mut self.unfinished);
        unfinished.retain(|(query, id)| {
            self.get(*query, *id)
                .is_some_and(|version| !is_finished(stream, version))
        });
        self.unfinished = unfinished;
    }
}
