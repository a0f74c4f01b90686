//! One query version of a query with instants, in one thread: its runners, and if it is partitioned, their gatherer.

use crate::scratch::Scratch;
use gridtide_model::{GraphCursor, GraphResult};
use gridtide_plans::{Budget, Failure, Gatherer, Inbox, MembershipUpdate, Pause, Plan, Runner, Start, take_instant};
use gridtide_rdf::projected_batch::ProjectedBatch;
use gridtide_rdf::statics::StaticGraph;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};

/// Static graphs by their IRIs, and tables by their keys.
pub type StaticGraphs = BTreeMap<String, StaticGraph>;

/// The runner of one share of the query's keys.
struct Share {
    runner: Runner,
    /// The runner's results that wait for those of the other shares.
    waiting: VecDeque<GraphResult>,
}

impl Share {
    fn new(runner: Runner) -> Share {
        Share {
            runner,
            waiting: VecDeque::new(),
        }
    }
}

impl Inbox for Share {
    fn results(&mut self) -> &mut VecDeque<GraphResult> {
        &mut self.waiting
    }

    fn through(&self) -> Option<GraphCursor> {
        self.runner.through()
    }
}

pub struct LocalQuery {
    plan: Arc<Plan>,
    shares: Vec<Share>,
    gatherer: Option<Gatherer>,
    /// Once set, every call of [`LocalQuery::run`] ends with this failure, after the results that were complete.
    failure: Option<Failure>,
}

impl LocalQuery {
    /// A plan that is not partitioned takes one share, whatever `start` says.
    pub fn new(plan: &Arc<Plan>, start: &Start, budget: Budget) -> LocalQuery {
        let gatherer = Gatherer::new(plan, start.shares, budget);
        let shares = if gatherer.is_some() { start.shares } else { 1 };
        let new_share = |share: u32| {
            let start = Start {
                share,
                shares,
                ..*start
            };
            Share::new(new_runner(plan, &start, budget))
        };
        LocalQuery {
            plan: plan.clone(),
            shares: (0..shares).map(new_share).collect(),
            gatherer,
            failure: None,
        }
    }

    /// Runs a query group. Each result has the results of all the members in it.
    pub fn shared(query_group: &Arc<Plan>, update: MembershipUpdate, budget: Budget) -> LocalQuery {
        let mut runner = new_runner(query_group, &Start::default(), budget);
        let failure = runner.take_membership_update(update).err();
        LocalQuery {
            plan: query_group.clone(),
            shares: vec![Share::new(runner)],
            gatherer: None,
            failure,
        }
    }

    pub fn shares(&self) -> u32 {
        self.shares.len() as u32
    }

    /// Takes a projected batch for each share.
    pub fn offer(&mut self, source: usize, projected_batches: Vec<ProjectedBatch>) {
        for (share, projected_batch) in self.shares.iter_mut().zip(projected_batches) {
            share.runner.offer(source, projected_batch);
        }
    }

    pub fn close(&mut self, source: usize) {
        for share in &mut self.shares {
            share.runner.close(source);
        }
    }

    /// All results up to here have been given, once [`LocalQuery::run`] has paused for input.
    pub fn through(&self) -> Option<GraphCursor> {
        self.shares.iter().map(Share::through).min().flatten()
    }

    /// How many terms the runners hold.
    pub fn terms(&self) -> usize {
        self.shares.iter().map(|share| share.runner.terms()).sum()
    }

    /// Does a bounded piece of work. Results from before a failure are good.
    pub fn run(&mut self, statics: &StaticGraphs, results: &mut Vec<GraphResult>) -> Result<Pause, Failure> {
        let mut pause = Pause::Busy;
        let mut reported = Vec::new();
        let mut is_idle = self.shares.iter().all(|share| share.waiting.is_empty());
        // A runner that is ahead waits, so the others are never far behind.
        for share in self.shares.iter_mut().filter(|share| share.waiting.is_empty()) {
            let outcome = run_with_statics(&mut share.runner, &self.plan, statics, &mut reported);
            share.waiting.extend(reported.drain(..));
            match outcome {
                Ok(own) => pause = own,
                Err(failure) => {
                    self.failure = Some(failure);
                    pause = Pause::Busy;
                }
            }
            is_idle &= pause != Pause::Busy;
        }
        self.gather(results)?;
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        Ok(if is_idle { pause } else { Pause::Busy })
    }

    /// Adds to `results` the result of each instant that every share has reported.
    fn gather(&mut self, results: &mut Vec<GraphResult>) -> Result<(), Failure> {
        let Some(gatherer) = &mut self.gatherer else {
            results.extend(self.shares[0].waiting.drain(..));
            return Ok(());
        };
        while let Some(parts) = take_instant(&mut self.shares, gatherer.allows_skipping()) {
            results.extend(gatherer.gather(&parts)?);
        }
        Ok(())
    }
}

fn new_runner(plan: &Plan, start: &Start, budget: Budget) -> Runner {
    // All share one file, since a process may have more queries than open files.
    static SCRATCH: LazyLock<Arc<Scratch>> = LazyLock::new(Arc::default);
    let mut runner = Runner::new(plan, start, budget);
    runner.spill_to(SCRATCH.clone());
    runner
}

/// Runs a runner for a while, and supplies the static graphs if it pauses for them.
fn run_with_statics(
    runner: &mut Runner,
    plan: &Plan,
    statics: &StaticGraphs,
    results: &mut Vec<GraphResult>,
) -> Result<Pause, Failure> {
    let pause = runner.run(results)?;
    let Pause::Statics(version) = pause else {
        return Ok(pause);
    };
    let graphs = plan.select_statics(runner.statics(), version, statics)?;
    runner.supply(version, Some(&graphs))?;
    Ok(Pause::Busy)
}
