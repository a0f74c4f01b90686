//! One query or one query group on one worker. `gridtide_instants::Runner` says what each method does.

use crate::plan::Kind;
use crate::{Budget, Failure, MembershipUpdate, Pause, Plan, Start};
use gridtide_model::{GraphCursor, GraphResult, WindowSize};
use gridtide_rdf::projected_batch::ProjectedBatch;
use gridtide_rdf::statics::StaticGraph;
use gridtide_sparql::GraphEvaluator;
use gridtide_sql::SqlEvaluator;
use std::collections::BTreeMap;

pub enum Runner {
    Graph(Box<gridtide_instants::Runner<GraphEvaluator>>),
    Sql(Box<gridtide_instants::Runner<SqlEvaluator>>),
}

/// Evaluates `$body` with the runner of either language.
macro_rules! either {
    ($any:expr, $runner:ident => $body:expr) => {
        match $any {
            Runner::Graph($runner) => $body,
            Runner::Sql($runner) => $body,
        }
    };
}

impl Runner {
    /// A query group's runner has no members yet.
    pub fn new(plan: &Plan, start: &Start, budget: Budget) -> Runner {
        let windowing = plan.windowing();
        let of_graph = |evaluator| Runner::Graph(Box::new(gridtide_instants::Runner::new(evaluator, windowing, start)));
        match &plan.kind {
            Kind::Graph(plan) => of_graph(GraphEvaluator::new(plan, start, budget)),
            Kind::Group(group) => of_graph(GraphEvaluator::shared(group, start, budget)),
            Kind::Sql(query) => {
                let evaluator = SqlEvaluator::new(query, start, budget);
                Runner::Sql(Box::new(gridtide_instants::Runner::new(evaluator, windowing, start)))
            }
        }
    }

    pub fn offer(&mut self, source: usize, projected_batch: ProjectedBatch) {
        either!(self, runner => runner.offer(source, projected_batch))
    }

    pub fn close(&mut self, source: usize) {
        either!(self, runner => runner.close(source))
    }

    pub fn run(&mut self, results: &mut Vec<GraphResult>) -> Result<Pause, Failure> {
        either!(self, runner => runner.run(results))
    }

    /// While this is set, the runner pauses wherever a snapshot can be taken.
    pub fn seek_rest(&mut self, seeks_rest: bool) {
        either!(self, runner => runner.seeks_rest = seeks_rest)
    }

    pub fn through(&self) -> Option<GraphCursor> {
        either!(self, runner => runner.through())
    }

    pub fn progress(&self, source: usize) -> (u64, u64) {
        either!(self, runner => runner.progress(source))
    }

    pub fn is_settled(&self) -> bool {
        either!(self, runner => runner.is_settled())
    }

    pub fn work(&self) -> u64 {
        either!(self, runner => runner.work())
    }

    pub fn size(&self) -> WindowSize {
        either!(self, runner => runner.size())
    }

    pub fn save(
        &mut self,
        put: &mut dyn FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(GraphCursor, Vec<u64>), Failure> {
        either!(self, runner => runner.save(put))
    }

    pub fn load(&mut self, next: &mut dyn FnMut() -> Result<Vec<u8>, Failure>) -> Result<(), Failure> {
        either!(self, runner => runner.load(next))
    }

    /// A new member of the query group takes part from the next instant on, as if it had always been there.
    pub fn take_membership_update(&mut self, update: MembershipUpdate) -> Result<(), Failure> {
        self.graph_evaluator()?.take_membership_update(update)
    }

    /// Gives the runner a version of the static graphs. None says that this version is the same as the one it has.
    pub fn supply(&mut self, version: u64, graphs: Option<&BTreeMap<String, StaticGraph>>) -> Result<(), Failure> {
        self.graph_evaluator()?.supply(version, graphs)
    }

    /// How many RDF terms the runner holds.
    pub fn terms(&self) -> usize {
        match self {
            Runner::Graph(runner) => runner.evaluator.terms(),
            Runner::Sql(_) => 0,
        }
    }

    fn graph_evaluator(&mut self) -> Result<&mut GraphEvaluator, Failure> {
        match self {
            Runner::Graph(runner) => Ok(&mut runner.evaluator),
            Runner::Sql(_) => Err(Failure("an SQL query has no members and no static graphs".to_owned())),
        }
    }
}
