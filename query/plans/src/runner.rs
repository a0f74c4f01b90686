//! One query or one query group on one worker. `gridtide_instants::Runner` says what each method does.

use crate::plan::Kind;
use crate::{Budget, Failure, MembershipUpdate, Pause, Plan, Rests, Saved, SpillStore, Start};
use gridtide_model::{GraphCursor, GraphResult, WindowSize};
use gridtide_rdf::projected_batch::ProjectedBatch;
use gridtide_rdf::statics::StaticGraph;
use gridtide_sparql::GraphEvaluator;
use gridtide_sql::{CrossingsEvaluator, SqlEvaluator, SqlGroupEvaluator};
use std::collections::BTreeMap;
use std::sync::Arc;

pub enum Runner {
    Graph(Box<gridtide_instants::Runner<GraphEvaluator>>),
    Sql(Box<gridtide_instants::Runner<SqlEvaluator>>),
    SqlGroup(Box<gridtide_instants::Runner<SqlGroupEvaluator>>),
    Crossings(Box<gridtide_instants::Runner<CrossingsEvaluator>>),
}

/// Evaluates `$body` with the runner of any kind.
macro_rules! any {
    ($any:expr, $runner:ident => $body:expr) => {
        match $any {
            Runner::Graph($runner) => $body,
            Runner::Sql($runner) => $body,
            Runner::SqlGroup($runner) => $body,
            Runner::Crossings($runner) => $body,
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
            Kind::SqlGroup(template) => {
                let evaluator = SqlGroupEvaluator::new(template, start, budget);
                Runner::SqlGroup(Box::new(gridtide_instants::Runner::new(evaluator, windowing, start)))
            }
            Kind::Sql(query) => {
                if let Some(rules) = &query.crossings {
                    let evaluator = CrossingsEvaluator::new(query, rules, start, budget);
                    return Runner::Crossings(Box::new(gridtide_instants::Runner::new(evaluator, windowing, start)));
                }
                let evaluator = SqlEvaluator::new(query, start, budget);
                Runner::Sql(Box::new(gridtide_instants::Runner::new(evaluator, windowing, start)))
            }
        }
    }

    pub fn spill_to(&mut self, store: Arc<dyn SpillStore>) {
        any!(self, runner => runner.spill_to(store))
    }

    pub fn offer(&mut self, source: usize, projected_batch: ProjectedBatch) {
        any!(self, runner => runner.offer(source, projected_batch))
    }

    pub fn close(&mut self, source: usize) {
        any!(self, runner => runner.close(source))
    }

    pub fn run(&mut self, results: &mut Vec<GraphResult>) -> Result<Pause, Failure> {
        any!(self, runner => runner.run(results))
    }

    pub fn set_rests(&mut self, rests: Rests) {
        any!(self, runner => runner.rests = rests)
    }

    pub fn through(&self) -> Option<GraphCursor> {
        any!(self, runner => runner.through())
    }

    pub fn progress(&self, source: usize) -> (u64, u64) {
        any!(self, runner => runner.progress(source))
    }

    pub fn is_settled(&self) -> bool {
        any!(self, runner => runner.is_settled())
    }

    pub fn work(&self) -> u64 {
        any!(self, runner => runner.work())
    }

    pub fn size(&self) -> WindowSize {
        any!(self, runner => runner.size())
    }

    pub fn save(&mut self) -> Result<Saved, Failure> {
        any!(self, runner => runner.save())
    }

    pub fn load(&mut self, next: &mut dyn FnMut() -> Result<Vec<u8>, Failure>) -> Result<(), Failure> {
        any!(self, runner => runner.load(next))
    }

    /// A new member of the query group takes part from the next instant on, as if it had always been there.
    pub fn take_membership_update(&mut self, update: MembershipUpdate) -> Result<(), Failure> {
        match self {
            Runner::Graph(runner) => runner.evaluator.take_membership_update(update),
            Runner::SqlGroup(runner) => {
                runner.evaluator.take_membership_update(update);
                Ok(())
            }
            Runner::Sql(_) | Runner::Crossings(_) => Err(Failure("only a query group has members".to_owned())),
        }
    }

    /// Gives the runner a version of the static graphs or tables, or the last part of one. None says that there is nothing new.
    pub fn supply(&mut self, version: u64, graphs: Option<&BTreeMap<String, StaticGraph>>) -> Result<(), Failure> {
        if let Some(graphs) = graphs {
            self.supply_part(graphs)?;
        }
        any!(self, runner => runner.evaluator.finish_supply(version))
    }

    /// Gives the runner a first part of a version. Its versions are changes to what the runner has, unless one is whole.
    pub fn supply_part(&mut self, graphs: &BTreeMap<String, StaticGraph>) -> Result<(), Failure> {
        any!(self, runner => runner.evaluator.supply_part(graphs))
    }

    /// The version of the static graphs or tables that the runner has.
    pub fn statics(&self) -> Option<u64> {
        any!(self, runner => runner.evaluator.statics())
    }

    /// How many members of a query group are held only as packed records, because no triple concerns them.
    pub fn dormant_members(&self) -> usize {
        match self {
            Runner::Graph(runner) => runner.evaluator.dormant_members(),
            Runner::Sql(_) | Runner::SqlGroup(_) | Runner::Crossings(_) => 0,
        }
    }

    /// How many RDF terms the runner holds.
    pub fn terms(&self) -> usize {
        match self {
            Runner::Graph(runner) => runner.evaluator.terms(),
            Runner::Sql(_) | Runner::SqlGroup(_) | Runner::Crossings(_) => 0,
        }
    }
}
