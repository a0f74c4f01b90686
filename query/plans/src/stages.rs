//! The stages before and after a query's runners.

use crate::plan::Kind;
use crate::{Budget, Failure, Place, Plan};
use gridtide_instants::guarded;
use gridtide_model::{EventBatch, GraphResult};
use gridtide_rdf::projected_batch::ProjectedBatch;
use std::ops::Range;

/// Cuts out of a stream what one query reads, and fans it out to that query's workers.
pub enum Selector {
    Graph(Box<gridtide_sparql::Selector>),
    Sql(Box<gridtide_sql::Selector>),
}

impl Selector {
    /// A selector for the query's stream with the index `source`. More than one share needs a plan that is partitioned.
    pub fn new(plan: &Plan, source: usize, shares: u32) -> Selector {
        let of_graph = |plan| Selector::Graph(Box::new(gridtide_sparql::Selector::new(plan, source, shares)));
        match &plan.kind {
            Kind::Graph(plan) => of_graph(plan),
            Kind::Group(group) => of_graph(&group.plan),
            Kind::Sql(query) => Selector::Sql(Box::new(gridtide_sql::Selector::new(query, source, shares))),
            Kind::SqlGroup(template) => {
                Selector::Sql(Box::new(gridtide_sql::Selector::new(&template.common, source, shares)))
            }
        }
    }

    /// A projected batch of `rows` of `events` for each worker.
    pub fn select(&mut self, events: &EventBatch, rows: Range<usize>, place: Place) -> Vec<ProjectedBatch> {
        match self {
            Selector::Graph(selector) => selector.select(events, rows, place),
            Selector::Sql(selector) => selector.select(events, rows, place),
        }
    }
}

/// The coordinator's part of a partitioned query.
pub enum Gatherer {
    Graph(Box<gridtide_sparql::Gatherer>),
    Sql(Box<gridtide_sql::Gatherer>),
    Crossings { shares: usize },
}

impl Gatherer {
    /// None unless the plan is partitioned, and there is more than one share.
    pub fn new(plan: &Plan, shares: u32, budget: Budget) -> Option<Gatherer> {
        if shares < 2 || !plan.is_partitioned() {
            return None;
        }
        match &plan.kind {
            Kind::Graph(plan) => Some(Gatherer::Graph(Box::new(gridtide_sparql::Gatherer::new(plan, budget)?))),
            Kind::Group(_) | Kind::SqlGroup(_) => None,
            Kind::Sql(query) if query.crossings.is_some() => Some(Gatherer::Crossings {
                shares: shares as usize,
            }),
            Kind::Sql(query) => Some(Gatherer::Sql(Box::new(gridtide_sql::Gatherer::new(
                query, shares, budget,
            )))),
        }
    }

    /// Whether a runner may leave out the instants at which its rows stay the same.
    pub fn allows_skipping(&self) -> bool {
        !matches!(self, Gatherer::Graph(_))
    }

    /// The result at one instant, if there is one, from what the runners reported for it.
    pub fn gather(&mut self, parts: &[GraphResult]) -> Result<Option<GraphResult>, Failure> {
        match self {
            Gatherer::Graph(gatherer) => gatherer.gather(parts).map(Some),
            Gatherer::Sql(gatherer) => guarded(|| gatherer.gather(parts)),
            Gatherer::Crossings { shares } => Ok(gridtide_sql::gather_crossings(parts, *shares)),
        }
    }
}
