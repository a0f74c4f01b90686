//! Spreads jobs over nodes, by the work that they have done lately and the memory that they hold. This serves for the jobs that
//! run on one worker each, and for the entries that coordinators own.

use gridtide_node::NodeId;
use std::collections::BTreeMap;
use std::time::Duration;

/// How often work is measured, and jobs may move.
pub(crate) const SPREADING_INTERVAL: Duration = Duration::from_secs(2);
/// How much the latest measurement counts in a job's smoothed work.
const SMOOTHING: f64 = 0.25;
/// Jobs move only while the busiest node has this much more than the mean.
const TOLERANCE: f64 = 1.1;
/// A move refills windows, so it waits until a node has had too much for this many rounds.
const PATIENT_ROUNDS: usize = 3;
/// Each moved job refills its windows, so not all go at once.
const MAX_MOVES: usize = 256;
/// Below these, a job counts as idle and as empty. So where nothing is measured, jobs are spread by their number.
const IDLE_WORK: f64 = 2000.0;
const EMPTY_BYTES: f64 = 50_000.0;

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Steps in a round of spreading, smoothed.
    pub work: f64,
    pub bytes: f64,
}

impl Cost {
    /// The cost of `jobs` together as that of one, so that it counts as much as they do.
    pub fn of_several(work: f64, bytes: f64, jobs: u64) -> Cost {
        let others = jobs as f64 - 1.0;
        Cost {
            work: work + others * IDLE_WORK,
            bytes: bytes + others * EMPTY_BYTES,
        }
    }
}

/// Work in the latest round of spreading, smoothed with what it was `before`.
pub(crate) fn smoothed(before: f64, latest: f64) -> f64 {
    if before == 0.0 {
        latest
    } else {
        (1.0 - SMOOTHING) * before + SMOOTHING * latest
    }
}

/// A job that runs on one node, and could run on another.
#[derive(Clone)]
pub(crate) struct Movable<K> {
    pub job: K,
    pub node: NodeId,
    pub cost: Cost,
}

/// Which node has had too much, and for how many rounds of spreading.
#[derive(Default)]
pub(crate) struct Overload {
    node: Option<NodeId>,
    rounds: usize,
}

impl Overload {
    /// Counts a round in which `busiest` has too much, and tells whether it is time to move jobs. That takes `more_rounds`
    /// longer than usual.
    pub fn has_lasted(&mut self, busiest: Option<NodeId>, more_rounds: usize) -> bool {
        if busiest != self.node {
            self.node = busiest;
            self.rounds = 0;
        }
        self.rounds += 1;
        if self.rounds < PATIENT_ROUNDS + more_rounds {
            return false;
        }
        self.rounds = 0;
        true
    }
}

/// Decides when jobs move between workers.
///
/// A worker that refills the windows of moved jobs has less time for its others, and so seems idler than it is. If jobs moved
/// again meanwhile, ever more would go to that worker. So no job moves until those that moved last have settled.
pub(crate) struct Mover<K> {
    overload: Overload,
    /// The jobs that have moved, and have not settled yet.
    unsettled: Vec<K>,
}

impl<K> Default for Mover<K> {
    fn default() -> Mover<K> {
        Mover {
            overload: Overload::default(),
            unsettled: Vec::new(),
        }
    }
}

impl<K: Copy> Mover<K> {
    /// Counts a round of spreading, and tells whether jobs are to move now. See [`Overload::has_lasted`] for `more_rounds`.
    pub fn is_due(&mut self, loads: &Loads, more_rounds: usize, has_settled: impl Fn(K) -> bool) -> bool {
        self.unsettled.retain(|job| !has_settled(*job));
        self.unsettled.is_empty() && self.overload.has_lasted(loads.overloaded(), more_rounds)
    }

    /// Which of the `movable` jobs go where.
    pub fn moves(&mut self, loads: Loads, movable: Vec<Movable<K>>) -> Vec<(K, NodeId)> {
        let moves = loads.moves(movable);
        self.unsettled.extend(moves.iter().map(|(job, _)| *job));
        moves
    }
}

/// Each node's part of all work and all memory, added up.
pub(crate) struct Loads {
    by_node: BTreeMap<NodeId, f64>,
    /// Among nodes with the same load, the choice begins this many places on.
    turn: usize,
    total: Cost,
}

impl Loads {
    pub fn new(nodes: &[NodeId], jobs: impl Iterator<Item = (NodeId, Cost)> + Clone) -> Loads {
        let mut total = Cost {
            work: IDLE_WORK,
            bytes: EMPTY_BYTES,
        };
        for (_, cost) in jobs.clone() {
            total.work = total.work + cost.work + IDLE_WORK;
            total.bytes = total.bytes + cost.bytes + EMPTY_BYTES;
        }
        let mut loads = Loads {
            by_node: nodes.iter().map(|node| (*node, 0.0)).collect(),
            turn: 0,
            total,
        };
        for (node, cost) in jobs {
            loads.add(node, loads.weight(cost));
        }
        loads
    }

    /// Coordinators that place jobs at the same moment each take another `turn`, or all would choose the same node.
    pub fn in_turn(self, turn: usize) -> Loads {
        Loads { turn, ..self }
    }

    /// A job's part of all work and all memory, added up.
    fn weight(&self, cost: Cost) -> f64 {
        (cost.work + IDLE_WORK) / self.total.work + (cost.bytes + EMPTY_BYTES) / self.total.bytes
    }

    fn add(&mut self, node: NodeId, weight: f64) {
        if let Some(load) = self.by_node.get_mut(&node) {
            *load += weight;
        }
    }

    /// Every node with its load, the idlest first.
    fn by_load(&self) -> Vec<(NodeId, f64)> {
        let mut all: Vec<_> = self.by_node.iter().map(|(node, load)| (*node, *load)).collect();
        all.rotate_left(self.turn % self.by_node.len().max(1));
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        all
    }

    /// Chooses the idlest nodes for a job that is split this many ways, and counts it on them. In order of id.
    pub fn place(&mut self, cost: Cost, shares: usize) -> Vec<NodeId> {
        let mut chosen: Vec<NodeId> = self.by_load().into_iter().take(shares).map(|(node, _)| node).collect();
        for node in &chosen {
            self.add(*node, self.weight(cost));
        }
        chosen.sort_unstable();
        chosen
    }

    /// The busiest node, if it has too much.
    pub fn overloaded(&self) -> Option<NodeId> {
        let mean = self.by_node.values().sum::<f64>() / self.by_node.len() as f64;
        self.by_load()
            .pop()
            .filter(|(_, load)| *load > TOLERANCE * mean)
            .map(|(node, _)| node)
    }

    /// Which of the `movable` jobs should go where.
    pub fn moves<K>(mut self, mut movable: Vec<Movable<K>>) -> Vec<(K, NodeId)> {
        let mut moves = Vec::new();
        if self.overloaded().is_none() {
            return moves;
        }
        movable.sort_by(|a, b| self.weight(b.cost).total_cmp(&self.weight(a.cost)));
        while let [(idlest, least), .., (busiest, most)] = self.by_load()[..]
            && moves.len() < MAX_MOVES
        {
            // A job of nearly the whole difference would only make the two nodes change places.
            let helps = |job: &Movable<K>| job.node == busiest && self.weight(job.cost) <= 0.6 * (most - least);
            let Some(index) = movable.iter().position(helps) else {
                break;
            };
            let Movable { job, cost, .. } = movable.remove(index);
            self.add(busiest, -self.weight(cost));
            self.add(idlest, self.weight(cost));
            moves.push((job, idlest));
        }
        moves
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_go_by_their_cost_and_then_stay() {
        let nodes = [NodeId(1), NodeId(2)];
        let cost = |size: f64| Cost {
            work: size * 1e6,
            bytes: size * 1e7,
        };
        let mut jobs: Vec<_> = [6.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
            .into_iter()
            .enumerate()
            .map(|(job, size)| Movable {
                job,
                node: NodeId(1),
                cost: cost(size),
            })
            .collect();
        let moves = |jobs: &[Movable<usize>]| {
            Loads::new(&nodes, jobs.iter().map(|job| (job.node, job.cost))).moves(jobs.to_vec())
        };
        assert_eq!(moves(&jobs), [(0, NodeId(2))]);
        jobs[0].node = NodeId(2);
        assert_eq!(moves(&jobs), []);
        assert_eq!(moves(&jobs[..1]), []);
    }

    #[test]
    fn a_node_that_seems_idle_while_it_fills_windows_gets_no_more_jobs() {
        const FILLING_ROUNDS: usize = 20;
        let nodes = [NodeId(1), NodeId(2)];
        let mut placed: Vec<NodeId> = (0..100).map(|job| nodes[usize::from(job >= 70)]).collect();
        let mut filled_at = vec![0; placed.len()];
        let mut mover = Mover::default();
        let mut moved = 0;
        for round in 0..200 {
            let is_filling = |node: NodeId| (0..placed.len()).any(|job| placed[job] == node && filled_at[job] > round);
            let measure = |(job, &node): (usize, &NodeId)| {
                let work = if is_filling(node) { 1e5 } else { 1e6 };
                let cost = Cost { work, bytes: 1e7 };
                Movable { job, node, cost }
            };
            let jobs: Vec<Movable<usize>> = placed.iter().enumerate().map(measure).collect();
            let loads = Loads::new(&nodes, jobs.iter().map(|job| (job.node, job.cost)));
            if mover.is_due(&loads, 0, |job| filled_at[job] <= round) {
                for (job, node) in mover.moves(loads, jobs) {
                    placed[job] = node;
                    filled_at[job] = round + FILLING_ROUNDS;
                    moved += 1;
                }
            }
        }
        assert_eq!(moved, 20);
    }
}
