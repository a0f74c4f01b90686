//! Which workers hold snapshots of long windows, as their heartbeats say, and which should.
//!
//! Workers keep their snapshots when the other nodes are restored from a backup, and the streams may then go on with
//! other events. So a coordinator trusts only the snapshots that its own jobs took, and those that a checkpoint in its
//! catalogue names.

use crate::cluster_status::ClusterStatus;
use gridtide_model::{GraphCursor, PartId, QueryId, SnapshotId};
use gridtide_node::{NodeId, Now};
use gridtide_proto::internal::{Catalogue, Checkpoint, SnapshotOrders, SnapshotPart, SnapshotSource};
use std::collections::{BTreeMap, BTreeSet};

/// How many workers should hold each part of a query version's best snapshot.
const COPIES: usize = 2;

/// The query version that a snapshot is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject {
    /// The id of the catalogue's entry.
    pub query: QueryId,
    /// A graph query's epoch, or the id that a cell query's stream has given the query version.
    pub version: u64,
}

/// What a job's workers held at one cursor. A graph query's has one part. That of a cell query or of `crossings` has one
/// from each worker.
pub(crate) struct Snapshot {
    pub id: SnapshotId,
    pub cursor: GraphCursor,
    /// A hash of all that decides what the workers hold.
    script: u64,
    part_count: usize,
    /// The parts that a living worker holds.
    pub parts: Vec<Copies>,
}

/// One part of a snapshot, and the workers that hold it.
pub(crate) struct Copies {
    id: PartId,
    /// Where to fetch the part: at its first holder.
    pub source: SnapshotSource,
    pub holders: Vec<NodeId>,
}

/// One worker's copy of a part.
struct HeldPart {
    holder: NodeId,
    id: PartId,
    /// The id of the catalogue's entry.
    query: QueryId,
}

/// What a query version needs of its snapshots.
pub(crate) enum SnapshotNeed {
    /// The need is not known yet, so the snapshots are left as they are.
    Unknown,
    /// The query version is over, so all its snapshots can go.
    None,
    /// A snapshot of this script from which a new owner could continue at this checkpoint.
    From { script: u64, checkpoint: GraphCursor },
}

type Orders = BTreeMap<NodeId, SnapshotOrders>;

#[derive(Default)]
pub(crate) struct Snapshots {
    /// The trusted snapshots, oldest first.
    by_subject: BTreeMap<Subject, Vec<Snapshot>>,
    /// The ids of the snapshots that checkpoints name.
    recorded: BTreeSet<SnapshotId>,
    /// The parts that are not trusted.
    untrusted: Vec<HeldPart>,
}

impl Snapshots {
    pub fn new(session: u64, catalogue: &Catalogue, cluster_status: &ClusterStatus, now: Now) -> Snapshots {
        let checkpoints = catalogue
            .streams
            .values()
            .flat_map(|stream| stream.checkpoints.values());
        let recorded = checkpoints.filter_map(Checkpoint::snapshot);
        let mut all = Snapshots {
            recorded: recorded.collect(),
            ..Snapshots::default()
        };
        for (node, heard) in &cluster_status.nodes {
            if !cluster_status.is_alive(*node, now) {
                continue;
            }
            for part in &heard.snapshots {
                if part.leader_tag == session || all.recorded.contains(&part.snapshot()) {
                    all.add(part, *node, &heard.member.address);
                } else {
                    all.untrusted.push(HeldPart {
                        holder: *node,
                        id: part.id(),
                        query: part.query(),
                    });
                }
            }
        }
        all
    }

    fn add(&mut self, part: &SnapshotPart, holder: NodeId, address: &str) {
        let snapshot = self.snapshot_of(part);
        match snapshot.parts.iter_mut().find(|copies| copies.id == part.id()) {
            Some(copies) => copies.holders.push(holder),
            None => snapshot.parts.push(Copies {
                id: part.id(),
                source: SnapshotSource {
                    part: Some(part.clone()),
                    holder: holder.0,
                    address: address.to_owned(),
                },
                holders: vec![holder],
            }),
        }
    }

    /// The snapshot that a part belongs to, which is added if it is new.
    fn snapshot_of(&mut self, part: &SnapshotPart) -> &mut Snapshot {
        let subject = Subject {
            query: part.query(),
            version: part.version,
        };
        let known = self.by_subject.entry(subject).or_default();
        let place = known.partition_point(|other| (other.cursor, other.id) < (part.cursor(), part.snapshot()));
        if known.get(place).is_none_or(|other| other.id != part.snapshot()) {
            let snapshot = Snapshot {
                id: part.snapshot(),
                cursor: part.cursor(),
                script: part.script,
                part_count: part.parts as usize,
                parts: Vec::new(),
            };
            known.insert(place, snapshot);
        }
        &mut known[place]
    }

    /// The latest whole snapshot from which a job of `script` can give the results after this cursor.
    pub fn best(&self, subject: Subject, script: u64, after: GraphCursor) -> Option<&Snapshot> {
        self.by_subject.get(&subject)?.iter().rfind(|snapshot| {
            snapshot.script == script && snapshot.cursor <= after && snapshot.parts.len() == snapshot.part_count
        })
    }

    /// What each worker is to fetch and discard. The best snapshot of each query version is copied to others of
    /// `workers`, and only then are the older ones discarded. The snapshots of an entry that `is_in_charge_of` denies are
    /// another coordinator's business.
    pub fn orders(
        &self,
        workers: &[NodeId],
        is_in_charge_of: impl Fn(QueryId) -> bool,
        need_of: impl Fn(Subject) -> SnapshotNeed,
    ) -> Orders {
        let mut orders = Orders::new();
        for part in self.untrusted.iter().filter(|part| is_in_charge_of(part.query)) {
            orders.entry(part.holder).or_default().discard.push(part.id.0);
        }
        for (subject, all) in self
            .by_subject
            .iter()
            .filter(|(subject, _)| is_in_charge_of(subject.query))
        {
            match need_of(*subject) {
                SnapshotNeed::Unknown => {}
                SnapshotNeed::None => discard(all.iter(), &mut orders),
                SnapshotNeed::From { script, checkpoint } => {
                    let mut outdated_before = None;
                    if let Some(best) = self.best(*subject, script, checkpoint)
                        && !order_copies(best, *subject, workers, &mut orders)
                    {
                        outdated_before = Some(best.cursor);
                    }
                    let is_spent = |snapshot: &&Snapshot| {
                        // Until a checkpoint names a newer snapshot, a new owner would need the one that it names now.
                        let is_outdated =
                            Some(snapshot.cursor) < outdated_before && !self.recorded.contains(&snapshot.id);
                        snapshot.script != script || is_outdated
                    };
                    discard(all.iter().filter(is_spent), &mut orders);
                }
            }
        }
        orders
    }
}

/// Has each part that too few of `workers` hold fetched by one more. Tells whether there was such a part.
fn order_copies(snapshot: &Snapshot, subject: Subject, workers: &[NodeId], orders: &mut Orders) -> bool {
    let mut has_ordered = false;
    for (number, copies) in snapshot.parts.iter().enumerate() {
        let lacking: Vec<&NodeId> = workers
            .iter()
            .filter(|worker| !copies.holders.contains(worker))
            .collect();
        if lacking.is_empty() || workers.len() - lacking.len() >= COPIES {
            continue;
        }
        // The copies of different queries and parts go to different workers.
        let worker = lacking[(subject.query.0 as usize + number) % lacking.len()];
        orders.entry(*worker).or_default().fetch.push(copies.source.clone());
        has_ordered = true;
    }
    has_ordered
}

fn discard<'a>(spent: impl Iterator<Item = &'a Snapshot>, orders: &mut Orders) {
    for copies in spent.flat_map(|snapshot| &snapshot.parts) {
        for holder in &copies.holders {
            orders.entry(*holder).or_default().discard.push(copies.id.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_model::Position;

    const SUBJECT: Subject = Subject {
        query: QueryId(0),
        version: 0,
    };

    /// Adds part 1 or 2 of the snapshot at `position`.
    fn hold(all: &mut Snapshots, position: u64, number: u64, holder: u64) {
        let part = SnapshotPart {
            id: position + number,
            snapshot: position,
            parts: 2,
            cursor: Some(GraphCursor::at_position(Position(position)).into()),
            ..SnapshotPart::default()
        };
        all.add(&part, NodeId(holder), "");
    }

    fn best(all: &Snapshots, after: u64) -> Option<u64> {
        Some(all.best(SUBJECT, 0, GraphCursor::at_position(Position(after)))?.id.0)
    }

    /// The parts that two workers are to fetch, and those that they are to discard.
    fn orders(all: &Snapshots) -> (Vec<u64>, Vec<u64>) {
        let need = |_| SnapshotNeed::From {
            script: 0,
            checkpoint: GraphCursor::at_position(Position(99)),
        };
        let orders = all.orders(&[NodeId(1), NodeId(2)], |_| true, need);
        let fetched = orders.values().flat_map(|orders| &orders.fetch);
        let discarded = orders.values().flat_map(|orders| orders.discard.clone());
        (
            fetched.map(|source| source.part.as_ref().unwrap().id).collect(),
            discarded.collect(),
        )
    }

    #[test]
    fn a_snapshot_serves_once_it_is_whole_and_displaces_the_last_once_every_part_has_a_copy() {
        let mut all = Snapshots::default();
        hold(&mut all, 10, 1, 1);
        hold(&mut all, 10, 2, 2);
        hold(&mut all, 20, 1, 1);
        assert_eq!(best(&all, 99), Some(10));

        hold(&mut all, 20, 2, 2);
        assert_eq!(
            [best(&all, 9), best(&all, 19), best(&all, 20)],
            [None, Some(10), Some(20)]
        );
        hold(&mut all, 20, 1, 2);
        assert_eq!(orders(&all), (vec![22], vec![]));
        hold(&mut all, 20, 2, 1);
        assert_eq!(orders(&all), (vec![], vec![11, 12]));
    }
}
