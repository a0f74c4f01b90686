//! Which workers hold snapshots of long windows, as their heartbeats say, and which should.

use crate::roster::Roster;
use gridtide_node::{NodeId, Now};
use gridtide_proto::internal::{GraphCursor, SnapshotOrders, SnapshotSource, SpanOf, WindowSnapshot};
use std::collections::BTreeMap;

const COPIES: usize = 2;

pub(super) struct Copies {
    /// From its first holder.
    pub source: SnapshotSource,
    pub snapshot: WindowSnapshot,
    pub holders: Vec<NodeId>,
}

/// What a span needs of its snapshots.
pub(super) enum Need {
    /// They are left as they are.
    Unknown,
    None,
    /// One of this script, from which a new leader could continue at this checkpoint.
    From {
        script: u64,
        checkpoint: GraphCursor,
    },
}

/// By query and epoch, oldest first.
#[derive(Default)]
pub(super) struct Snapshots(BTreeMap<(u64, u32), Vec<Copies>>);

impl Snapshots {
    pub fn new(roster: &Roster, now: Now) -> Snapshots {
        let mut all = Snapshots::default();
        for (node, heard) in roster.nodes.iter().filter(|(node, _)| roster.is_alive(node.0, now)) {
            for snapshot in &heard.snapshots {
                let of_span = all.0.entry((snapshot.query, snapshot.epoch)).or_default();
                let order = |snapshot: &WindowSnapshot| (snapshot.cursor, snapshot.id);
                match of_span.binary_search_by_key(&order(snapshot), |known| order(&known.snapshot)) {
                    Ok(place) => of_span[place].holders.push(*node),
                    Err(place) => {
                        let source = SnapshotSource {
                            snapshot: Some(snapshot.clone()),
                            holder: node.0,
                            address: heard.member.address.clone(),
                        };
                        of_span.insert(place, Copies { source, snapshot: snapshot.clone(), holders: vec![*node] });
                    }
                }
            }
        }
        all
    }

    /// The latest from which a job can give the results after this cursor.
    pub fn best(&self, span: &SpanOf, script: u64, after: GraphCursor) -> Option<&Copies> {
        best(self.0.get(&(span.query, span.epoch))?, script, after)
    }

    /// Has the best of each span copied to a second of `workers`, and then the older ones discarded.
    pub fn orders(&self, workers: &[NodeId], need_of: impl Fn(u64, u32) -> Need) -> BTreeMap<NodeId, SnapshotOrders> {
        let mut orders = BTreeMap::<NodeId, SnapshotOrders>::new();
        for ((query, epoch), all) in &self.0 {
            let spent: Vec<&Copies> = match need_of(*query, *epoch) {
                Need::Unknown => continue,
                Need::None => all.iter().collect(),
                Need::From { script, checkpoint } => {
                    let mut outdated_before = None;
                    if let Some(best) = best(all, script, checkpoint) {
                        let lacking: Vec<&NodeId> =
                            workers.iter().filter(|worker| !best.holders.contains(worker)).collect();
                        match lacking.is_empty() || workers.len() - lacking.len() >= COPIES {
                            true => outdated_before = best.snapshot.cursor,
                            false => orders
                                .entry(*lacking[*query as usize % lacking.len()])
                                .or_default()
                                .fetch
                                .push(best.source.clone()),
                        }
                    }
                    all.iter()
                        .filter(|own| own.snapshot.script != script || own.snapshot.cursor < outdated_before)
                        .collect()
                }
            };
            for Copies { snapshot, holders, .. } in spent {
                holders.iter().for_each(|holder| orders.entry(*holder).or_default().discard.push(snapshot.id));
            }
        }
        orders
    }
}

fn best(all: &[Copies], script: u64, after: GraphCursor) -> Option<&Copies> {
    all.iter().rfind(|own| own.snapshot.script == script && own.snapshot.cursor <= Some(after))
}
