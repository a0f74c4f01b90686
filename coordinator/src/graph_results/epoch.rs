//! One query version of a graph query, as its streams report it.

use super::VersionKey;
use crate::catalogue::cut_of;
use crate::cluster_status::{ClusterStatus, StreamStatus};
use crate::registry::Registry;
use gridtide_model::{BarrierId, GraphCursor, Millis, SnapshotId};
use gridtide_proto::internal::{Catalogue, Checkpoint, Opening, QueryEntry, QueryVersion, QueryVersionId, StreamEntry};
use std::collections::BTreeSet;

/// A query version in one of its query's streams.
pub(super) struct Part<'a> {
    pub stream: &'a StreamEntry,
    pub status: &'a StreamStatus,
    pub query_version: &'a QueryVersion,
}

impl Part<'_> {
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.stream.checkpoint(self.query_version.id())
    }
}

/// A query version in all of its query's streams.
pub(super) struct Epoch<'a> {
    pub query: &'a QueryEntry,
    pub number: u32,
    /// One for each stream.
    pub parts: Vec<Part<'a>>,
}

impl<'a> Epoch<'a> {
    /// The query version with this number. None unless every stream of the query has reported it.
    pub fn find(
        query: &'a QueryEntry,
        number: u32,
        catalogue: &'a Catalogue,
        cluster_status: &'a ClusterStatus,
    ) -> Option<Epoch<'a>> {
        let part = |name: &String| {
            let stream = catalogue.streams.get(name)?;
            let status = cluster_status.streams.get(&stream.id())?;
            let query_versions = status.query_versions_of(query.id());
            let index = query_versions
                .binary_search_by_key(&Some(number), |query_version| {
                    query_version.graph_needs().map(|needs| needs.epoch)
                })
                .ok()?;
            Some(Part {
                stream,
                status,
                query_version: &query_versions[index],
            })
        };
        Some(Epoch {
            query,
            number,
            parts: query.streams.iter().map(part).collect::<Option<_>>()?,
        })
    }

    /// Every query version of a graph query that is still kept, oldest first.
    pub fn all(
        query: &'a QueryEntry,
        catalogue: &'a Catalogue,
        cluster_status: &'a ClusterStatus,
    ) -> impl Iterator<Item = Epoch<'a>> {
        let first_stream = query.streams.first().and_then(|name| catalogue.streams.get(name));
        let status = match first_stream {
            Some(stream) if query.graph.is_some() => cluster_status.streams.get(&stream.id()),
            _ => None,
        };
        let query_versions = status.map_or(&[][..], |status| status.query_versions_of(query.id()));
        query_versions.iter().filter_map(move |query_version| {
            Epoch::find(query, query_version.graph_needs()?.epoch, catalogue, cluster_status)
        })
    }

    /// The query versions that are not known to have been computed to their ends, oldest first.
    pub fn unfinished(
        query: &'a QueryEntry,
        catalogue: &'a Catalogue,
        cluster_status: &'a ClusterStatus,
    ) -> impl Iterator<Item = Epoch<'a>> {
        let streams = query.streams.iter().filter_map(|name| catalogue.streams.get(name));
        let statuses = streams.filter_map(|stream| cluster_status.streams.get(&stream.id()));
        let parts = statuses.flat_map(|status| status.versions.unfinished_of(query.id()));
        let numbers: BTreeSet<u32> = parts.filter_map(|part| Some(part.graph_needs()?.epoch)).collect();
        let epochs = numbers
            .into_iter()
            .filter_map(|number| Epoch::find(query, number, catalogue, cluster_status));
        epochs.filter(|epoch| !epoch.is_checkpointed())
    }

    pub fn latest(
        query: &'a QueryEntry,
        catalogue: &'a Catalogue,
        cluster_status: &'a ClusterStatus,
    ) -> Option<Epoch<'a>> {
        Epoch::find(query, query.graph.as_ref()?.epoch, catalogue, cluster_status)
    }

    /// Whether every stream has reported the barrier of the query's latest query version, so that one it lacks is gone
    /// for good.
    pub fn are_all_known(query: &QueryEntry, catalogue: &Catalogue, cluster_status: &ClusterStatus) -> bool {
        let barrier = query.graph.as_ref().map_or(BarrierId::START, |graph| graph.barrier());
        query.streams.iter().all(|name| {
            cluster_status
                .streams
                .get(&catalogue.streams[name].id())
                .is_some_and(|status| status.report.last_barrier() >= barrier)
        })
    }

    /// Empty for a query group, whose texts are in the registry.
    pub fn text(&self) -> &'a str {
        self.parts[0]
            .query_version
            .query
            .as_ref()
            .map_or("", |query| &query.text)
    }

    pub fn key(&self) -> VersionKey {
        VersionKey {
            query: self.query.id(),
            epoch: self.number,
        }
    }

    /// As commands name the query version. `name` is that of its entry.
    pub fn id(&self, name: &str) -> QueryVersionId {
        QueryVersionId {
            name: name.to_owned(),
            query: self.query.id,
            epoch: self.number,
        }
    }

    /// The barrier that began the query version, in every stream.
    pub fn barrier(&self) -> BarrierId {
        self.parts[0].query_version.barrier()
    }

    fn checkpoints(&self) -> impl Iterator<Item = Option<&Checkpoint>> {
        self.parts.iter().map(Part::checkpoint)
    }

    /// Whether the catalogue knows that the query version has been computed to its end.
    pub fn is_checkpointed(&self) -> bool {
        self.checkpoints()
            .all(|checkpoint| checkpoint.is_some_and(|checkpoint| checkpoint.finished))
    }

    /// Where a live computation continues.
    pub fn checkpoint(&self) -> GraphCursor {
        self.checkpoints()
            .filter_map(|checkpoint| checkpoint?.cursor())
            .fold(GraphCursor::start_of(self.number), GraphCursor::max)
    }

    /// The snapshot that the checkpoint names.
    pub fn snapshot(&self) -> Option<SnapshotId> {
        self.checkpoints().flatten().next()?.snapshot()
    }

    /// A barrier that none of the query version's results is from before.
    pub fn first_barrier(&self) -> BarrierId {
        // A query version that reads on in a stream which had ended begins at that end, before its own barrier. So
        // does a backtest.
        let first = self.parts[0].query_version;
        let is_rejoined = first
            .graph_needs()
            .is_some_and(|needs| needs.opening() == Opening::Rejoined);
        if is_rejoined || first.since().is_some() {
            BarrierId::START
        } else {
            self.barrier()
        }
    }

    /// A barrier that no result after the checkpoint is from before.
    pub fn passed(&self) -> BarrierId {
        self.checkpoints()
            .map(|checkpoint| checkpoint.map_or(BarrierId::START, |checkpoint| checkpoint.barrier()))
            .min()
            .unwrap_or(BarrierId::START)
            .max(self.first_barrier())
    }

    /// Whether every stream has passed the barrier that ends the query version.
    pub fn has_ended(&self) -> bool {
        self.parts.iter().all(|part| part.query_version.end_index.is_some())
    }

    /// For a barrier within the query version: a time that no result after that barrier is before, if one is known.
    pub fn time_before(&self, barrier: BarrierId, registry: &Registry) -> Option<Millis> {
        if barrier <= self.barrier() {
            return None;
        }
        let clock = |part: &Part| {
            let stamp = registry.stamp(part.stream.id(), barrier)?;
            // With no event of this stream before it, the merge comes to the barrier at once, however early the others
            // are.
            let comes_at_once = stamp.latest?.position <= part.query_version.kept_after && self.parts.len() > 1;
            (!comes_at_once).then_some(stamp.clock())
        };
        self.parts
            .iter()
            .map(clock)
            .min()?
            .filter(|clock| *clock != Millis::NEVER)
    }

    /// The last cursor, if a failure cut the query version short.
    pub fn cut(&self) -> Option<GraphCursor> {
        cut_of(self.query.graph.as_ref()?, self.number)?.last()
    }

    /// Whether events have come in a stream that the query had stopped waiting for.
    pub fn is_reopened(&self) -> bool {
        self.parts.iter().any(|part| part.query_version.reopened)
    }

    /// No result is from before this time.
    pub fn start_time(&self) -> Millis {
        let clocks = self.parts.iter().map(|part| part.query_version.start_clock());
        clocks.min().unwrap_or(Millis::NEVER)
    }

    /// The time up to which instants give no results: the query version before has given them, or a backtest wants none.
    pub fn quiet_until(&self) -> Option<Millis> {
        gridtide_proto::quiet_until(self.parts.iter().map(|part| part.query_version))
    }

    /// If retention has taken some results: the time after which they can still be recomputed.
    pub fn kept_after(&self) -> Option<Millis> {
        let kept_times = self.parts.iter().filter_map(|part| part.query_version.kept_clock());
        let kept = kept_times.max().filter(|time| *time != Millis::NEVER)?;
        let lead = self.parts[0].query_version.graph_needs()?.timing().longest_lead();
        Some(kept + lead).filter(|time| *time >= self.start_time())
    }
}
