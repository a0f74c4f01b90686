//! What the leader does unasked: it compares the catalogue with the cluster status, and says which commands would
//! bring the catalogue up to date.
//!
//! [`arrangements`] gives the commands for members, replicas and shards, and [`progress`] those for barriers and
//! checkpoints. Nothing here proposes or sends: the leader does. In the other direction, [`view`] is the part of the
//! catalogue that a node is told in answer to its heartbeat.

use crate::catalogue::CatalogueMachine;
use crate::cluster_status::{ClusterStatus, StreamStatus};
use crate::known_versions::is_finished;
use gridtide_model::{BarrierId, Position, VersionId};
use gridtide_node::{NodeId, Now};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{
    Catalogue, Checkpoint, Member, MovedCheckpoint, Placement, Progress, QueryVersion, Replicas, StreamEntry,
    StreamOrders, View,
};
use gridtide_proto::v1::Role;
use std::collections::BTreeMap;

pub(crate) const MAX_MEMBERS: usize = 1024;
/// How many copies of a log are kept, where there are that many nodes.
const REPLICAS: usize = 3;

pub(crate) fn members(catalogue: &Catalogue, role: Role) -> impl Iterator<Item = &Member> {
    catalogue.members.values().filter(move |member| member.role() == role)
}

/// The nodes of a role that can take on work.
pub(crate) fn available(catalogue: &Catalogue, cluster_status: &ClusterStatus, role: Role, now: Now) -> Vec<NodeId> {
    members(catalogue, role)
        .filter(|member| !member.draining && cluster_status.is_alive(member.id(), now))
        .map(Member::id)
        .collect()
}

/// The worker that owns each shard. Empty before the first placement.
pub(crate) fn owners(catalogue: &Catalogue) -> impl Iterator<Item = NodeId> {
    catalogue.placement.iter().flat_map(Placement::owners)
}

/// Commands for nodes that have come, gone or moved, and for streams and shards that need a home.
pub(crate) fn arrangements(catalogue: &Catalogue, cluster_status: &mut ClusterStatus, now: Now) -> Vec<Kind> {
    let mut commands = Vec::new();
    for heard in cluster_status.nodes.values() {
        if cluster_status.is_alive(heard.member.id(), now) && needs_admission(catalogue, &heard.member) {
            commands.push(Kind::Admit(heard.member.clone()));
        }
    }

    // Workers that were scaled away hold nothing, and would fill the list of members in time.
    for worker in members(catalogue, Role::Worker) {
        if cluster_status.is_forgotten(worker.id(), now) {
            commands.push(Kind::Forget(worker.id));
        }
    }

    for stream in catalogue.streams.values() {
        let nodes = numbers_of(&wanted_replicas(catalogue, stream, cluster_status, now));
        if nodes != stream.replicas && !nodes.is_empty() {
            commands.push(Kind::Replicate(Replicas {
                stream: stream.id,
                nodes,
            }));
        }
    }

    let workers = wanted_workers(catalogue, cluster_status, now);
    let present: Vec<NodeId> = owners(catalogue).collect();
    if let Some(planned) = cluster_status.balancer.plan(&present, &workers, now) {
        let owners = numbers_of(&planned);
        commands.push(Kind::Place(Placement { number: 0, owners }));
    }
    commands
}

/// Nodes as a command holds them.
fn numbers_of(nodes: &[NodeId]) -> Vec<u64> {
    nodes.iter().map(|node| node.0).collect()
}

/// Whether a node has moved or restarted since the catalogue recorded it, or is new and may join.
fn needs_admission(catalogue: &Catalogue, member: &Member) -> bool {
    match catalogue.member(member.id()) {
        Some(known) => known.address != member.address || known.boot != member.boot,
        None => !catalogue.removed.contains(&member.id) && catalogue.members.len() < MAX_MEMBERS,
    }
}

/// The workers that should own shards. Suspects are left out, unless there are no others.
fn wanted_workers(catalogue: &Catalogue, cluster_status: &ClusterStatus, now: Now) -> Vec<NodeId> {
    let mut workers = available(catalogue, cluster_status, Role::Worker, now);
    let suspects = cluster_status.suspects(now);
    if workers.iter().any(|worker| !suspects.contains(worker)) {
        workers.retain(|worker| !suspects.contains(worker));
    }
    workers
}

/// The ingest nodes that should hold a stream's log. A replica that is long dead is kept only for want of a spare node.
fn wanted_replicas(
    catalogue: &Catalogue,
    stream: &StreamEntry,
    cluster_status: &ClusterStatus,
    now: Now,
) -> Vec<NodeId> {
    let spare = spare_ingest_nodes(catalogue, stream, cluster_status, now);
    let staying = stream
        .replicas()
        .filter(|node| catalogue.member(*node).is_some_and(|member| !member.draining));
    let (dead, working): (Vec<NodeId>, Vec<NodeId>) = staying.partition(|node| cluster_status.is_long_dead(*node, now));
    let mut wanted: Vec<NodeId> = working.into_iter().chain(spare).chain(dead).take(REPLICAS).collect();

    // Present replicas keep their order, so that the same nodes give the same list and need no command.
    let present_place = |node: &NodeId| stream.replicas().position(|known| known == *node);
    wanted.sort_by_key(|node| present_place(node).unwrap_or(usize::MAX));
    wanted
}

/// The ingest nodes that could be given a copy of a stream's log, best first.
fn spare_ingest_nodes(
    catalogue: &Catalogue,
    stream: &StreamEntry,
    cluster_status: &ClusterStatus,
    now: Now,
) -> Vec<NodeId> {
    let mut spare = available(catalogue, cluster_status, Role::Ingest, now);
    spare.retain(|node| !stream.has_replica(*node));

    // The nodes that hold the fewest streams come first. Among equals the order turns with the stream's id, because a
    // stream's first founder leads it.
    let turn = stream.id as usize % spare.len().max(1);
    spare.rotate_left(turn);
    let streams_held = |node: &NodeId| {
        catalogue
            .streams
            .values()
            .filter(|held| held.has_replica(*node))
            .count()
    };
    spare.sort_by_cached_key(streams_held);

    // A new stream counts the nodes that are down too, or a minority could begin it and acknowledge events alone.
    if stream.replicas.is_empty() && !spare.is_empty() {
        let down = members(catalogue, Role::Ingest)
            .filter(|member| !member.draining && !cluster_status.is_alive(member.id(), now));
        spare.extend(down.map(Member::id));
    }
    spare
}

/// The coordinators that should vote, as Raft takes them. One that is long dead gives up its vote only if enough others
/// are there.
pub(crate) fn wanted_voters(catalogue: &Catalogue, cluster_status: &ClusterStatus, now: Now) -> Vec<u64> {
    let candidates =
        || members(catalogue, Role::Coordinator).filter(|member| !member.draining && !member.is_non_voting);
    let alive = candidates().filter(|member| cluster_status.is_alive(member.id(), now));
    let can_spare = alive.count() >= REPLICAS;
    let is_replaced = |member: &Member| can_spare && cluster_status.is_long_dead(member.id(), now);
    candidates()
        .filter(|member| !is_replaced(member))
        .map(|member| member.id)
        .collect()
}

/// Commands that record which barriers have reached their streams, and the checkpoints that owners have reported.
pub(crate) fn progress(catalogue: &Catalogue, cluster_status: &ClusterStatus, moved: &[MovedCheckpoint]) -> Vec<Kind> {
    let mut by_stream: BTreeMap<u64, Vec<&MovedCheckpoint>> = BTreeMap::new();
    for checkpoint in moved {
        by_stream.entry(checkpoint.stream).or_default().push(checkpoint);
    }
    let mut commands = Vec::new();
    for stream in catalogue.streams.values() {
        let moved = by_stream.remove(&stream.id).unwrap_or_default();
        if let Some(status) = cluster_status.streams.get(&stream.id())
            && let Some(progress) = stream_progress(stream, status, moved)
        {
            commands.push(Kind::Progress(progress));
        }
    }
    commands
}

/// Whether the catalogue lacks this checkpoint of a query version.
pub(crate) fn has_moved(stream: &StreamEntry, query_version: VersionId, checkpoint: &Checkpoint) -> bool {
    let recorded = stream.checkpoint(query_version);
    recorded.is_none_or(|old| supersedes(checkpoint, old))
}

/// What the catalogue has yet to record of one stream, if anything.
fn stream_progress(stream: &StreamEntry, status: &StreamStatus, reported: Vec<&MovedCheckpoint>) -> Option<Progress> {
    let report = &status.report;
    // The catalogue may have moved on since an owner made its report.
    let moved = reported
        .into_iter()
        .filter_map(|moved| Some((moved.query_version, moved.checkpoint?)))
        .filter(|(id, checkpoint)| has_moved(stream, VersionId(*id), checkpoint));
    let forgotten = stream
        .checkpoints
        .keys()
        .copied()
        .filter(|id| has_dropped(status, VersionId(*id)));
    // The catalogue keeps a barrier only until it knows the barrier to be in the stream's log.
    let first_pending = stream.barriers.first().map(|barrier| barrier.index());
    let stamps = report
        .stamps
        .iter()
        .filter(|stamp| first_pending.is_some_and(|first| stamp.barrier() >= first));
    let progress = Progress {
        stream: stream.id,
        barrier: report.last_barrier,
        checkpoints: moved.collect(),
        forgotten: forgotten.collect(),
        stamps: stamps.copied().collect(),
        retained_after: report.retained_after,
    };
    let has_placed_barrier = first_pending.is_some_and(|first| first <= report.last_barrier());
    let is_news = has_placed_barrier || !progress.checkpoints.is_empty() || !progress.forgotten.is_empty();
    is_news.then_some(progress)
}

/// Whether `new` is further on than `old`, or as far and with another snapshot.
fn supersedes(new: &Checkpoint, old: &Checkpoint) -> bool {
    let extent = |checkpoint: &Checkpoint| {
        (
            checkpoint.finished,
            checkpoint.cursor(),
            checkpoint.through,
            checkpoint.barrier,
        )
    };
    extent(old) < extent(new) || (extent(old) == extent(new) && old.snapshot != new.snapshot)
}

/// Whether a stream once had this query version, and has it no longer.
fn has_dropped(status: &StreamStatus, id: VersionId) -> bool {
    id <= status.report.last_query_version() && !status.versions.contains(id)
}

/// What the leader of `term` tells a node, having applied its log up to `index`. An ingest node hears of all members
/// and streams. Any other node hears only of itself and the coordinators.
pub(crate) fn view(
    machine: &CatalogueMachine,
    cluster_status: &ClusterStatus,
    to: &Member,
    term: u64,
    index: BarrierId,
    now: Now,
) -> View {
    let catalogue = &machine.state;
    let is_ingest = to.role() == Role::Ingest;
    let is_needed = |member: &&Member| is_ingest || member.id == to.id || member.role() == Role::Coordinator;
    let streams = if is_ingest {
        let orders = |(name, stream): (&String, &StreamEntry)| stream_orders(name, stream, machine, cluster_status);
        catalogue.streams.iter().map(orders).collect()
    } else {
        Vec::new()
    };
    View {
        term,
        index: index.0,
        members: catalogue.members.values().filter(is_needed).cloned().collect(),
        streams,
        last_stream: catalogue.last_stream,
        sessions: cluster_status.owners(now).map(|(_, report)| report.session).collect(),
    }
}

/// What ingest nodes are told of one stream.
fn stream_orders(
    name: &str,
    stream: &StreamEntry,
    machine: &CatalogueMachine,
    cluster_status: &ClusterStatus,
) -> StreamOrders {
    let status = cluster_status.streams.get(&stream.id());
    let checkpoint_positions = stream.checkpoints.values().map(|checkpoint| checkpoint.through);
    StreamOrders {
        id: stream.id,
        name: name.to_owned(),
        founders: stream.founders.clone(),
        replicas: stream.replicas.clone(),
        barriers: stream.barriers.clone(),
        checkpointed: status.map(|status| checkpointed(stream, status, Counted::HoldingProducersUp).0),
        needed_after: status.map(|status| checkpointed(stream, status, Counted::All).0),
        newest_counted: status.map(|status| status.versions.newest().map_or(0, |id| id.0)),
        position: status.map(|status| status.position().0),
        placed_barrier: Some(machine.registry.stamped(stream.id()).0),
        furthest_checkpoint: checkpoint_positions.max().unwrap_or(0),
    }
}

/// Which of a stream's unfinished query versions [`checkpointed`] counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counted {
    All,
    /// Only the query versions that producers must wait for. See [`holds_producers_up`].
    HoldingProducersUp,
}

/// The position up to which the counted query versions of a stream all have committed checkpoints.
fn checkpointed(stream: &StreamEntry, status: &StreamStatus, counted: Counted) -> Position {
    let mut least = status.position();
    for query_version in status.versions.unfinished() {
        let checkpoint = stream.checkpoint(query_version.id()).copied().unwrap_or_default();
        let through = checkpoint.through().max(query_version.kept_after());
        if !is_finished(stream, query_version)
            && (counted == Counted::All || holds_producers_up(query_version, through))
        {
            least = least.min(through);
        }
    }
    least
}

/// Producers wait for a query version that lags, unless it is tied, may be waiting for another stream, or is a backtest
/// that has come only `through` a part of the past.
fn holds_producers_up(query_version: &QueryVersion, through: Position) -> bool {
    let needs = query_version.query.as_ref().and_then(|query| query.graph.as_ref());
    let is_joint = needs.is_some_and(|needs| needs.is_joint);
    !is_joint && !query_version.is_untrusted() && through.0 >= query_version.backlog_end
}
