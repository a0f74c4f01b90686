//! Queries that read several streams or each other's results, in the caller's thread.
//!
//! The sink gets results in order of time and then of query, however the streams' batches are interleaved. Graph
//! queries over the same windows are evaluated together.

use crate::sharing::{QueryGroup, query_groups};
use crate::{LocalQuery, StaticGraphs};
use gridtide_cells::{CellQuery, Merger, Operator, QueryResult, Router, SHARDS};
use gridtide_formats::output::Sink;
use gridtide_model::{Admission, Admitted, EventBatch, GraphResult, Millis, ResultKind, Settings};
use gridtide_plans::{Budget, Failure, Pause, Place, Plan, Selector, Start, add_derived_events};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

const FOREVER: Millis = Millis(i64::MAX);

#[derive(Clone)]
pub enum Query {
    Cell(CellQuery),
    Graph(Arc<Plan>),
}

impl Query {
    pub fn streams(&self) -> &[String] {
        match self {
            Query::Cell(query) => std::slice::from_ref(&query.stream),
            Query::Graph(plan) => &plan.streams,
        }
    }

    /// The columns that it reads of a stream, if that has trips. It may read their times and places besides.
    pub fn columns_of_trips(&self, stream: &str) -> Vec<String> {
        match (self, self.streams().iter().position(|own| own == stream)) {
            (_, None) => Vec::new(),
            (Query::Cell(query), _) => query.columns(),
            (Query::Graph(plan), Some(source)) => plan.columns_of_trips(source),
        }
    }

    /// The stream that its results make.
    pub fn made_stream(&self) -> Option<&String> {
        if let Query::Graph(plan) = self {
            plan.into.as_ref()
        } else {
            None
        }
    }
}

#[derive(Clone, Default)]
pub struct GraphOptions {
    pub statics: StaticGraphs,
    /// Partitioned queries are split this many ways.
    pub shares: u32,
    pub budget: Budget,
    /// Whether the sink gets a result at every instant.
    pub include_empty: bool,
}

impl GraphOptions {
    /// Whether results of this kind are printed.
    pub fn shows(&self, kind: ResultKind) -> bool {
        kind == ResultKind::Shown || (kind == ResultKind::Quiet && self.include_empty)
    }
}

struct CellStages {
    router: Router,
    operator: Operator,
    merger: Merger,
}

impl CellStages {
    fn feed(&mut self, events: &EventBatch, place: &Place, keep: impl FnMut(&QueryResult)) {
        let mut round = self.router.new_round();
        self.router.route(events, place.after, 0..events.len(), &mut round);
        let changes = self.operator.process(&round[0]);
        self.merger.merge(changes, place.read_at_micros, keep);
    }
}

struct GraphStages {
    /// One for each of the query's streams.
    selectors: Vec<Selector>,
    local: LocalQuery,
}

enum Stages {
    Cell(Box<CellStages>),
    Graph(Box<GraphStages>),
    Failed,
}

enum Outcome {
    Cell(QueryResult),
    Graph(GraphResult),
}

/// One query, or one query group.
struct Node {
    /// The number of the query, or the least number in the query group.
    number: usize,
    query: Query,
    group: Option<QueryGroup>,
    stages: Stages,
    /// No result that the node has yet to give is before this time.
    bound: Millis,
    /// The grid setting of the query's first stream. A stream that the query makes has the same.
    grid: String,
}

impl Node {
    fn new(number: usize, query: Query, stages: Stages) -> Node {
        Node {
            number,
            query,
            group: None,
            stages,
            bound: Millis::NEVER,
            grid: String::new(),
        }
    }

    fn of_graph(number: usize, plan: &Arc<Plan>, local: LocalQuery) -> Node {
        let selectors = (0..plan.streams.len()).map(|source| Selector::new(plan, source, local.shares()));
        let stages = GraphStages {
            selectors: selectors.collect(),
            local,
        };
        Node::new(number, Query::Graph(plan.clone()), Stages::Graph(Box::new(stages)))
    }

    fn alone(number: usize, query: &Query, options: &GraphOptions) -> Node {
        match query {
            Query::Cell(cell) => {
                let stages = CellStages {
                    router: Router::new(cell, [0; SHARDS], 1),
                    operator: Operator::new(cell),
                    merger: Merger::new(cell.k),
                };
                Node::new(number, query.clone(), Stages::Cell(Box::new(stages)))
            }
            Query::Graph(plan) => {
                let start = Start {
                    shares: options.shares,
                    ..Start::default()
                };
                Node::of_graph(number, plan, LocalQuery::new(plan, &start, options.budget))
            }
        }
    }

    fn of_query_group(mut group: QueryGroup, options: &GraphOptions) -> Node {
        let query_group = group.plan();
        let first = group.numbers().min().unwrap_or(0);
        let local = LocalQuery::shared(&query_group, group.take_membership_update(), options.budget);
        Node {
            group: Some(group),
            ..Node::of_graph(first, &query_group, local)
        }
    }

    /// The numbers of the node's queries, without the members of its query group that have failed.
    fn numbers(&self) -> Vec<usize> {
        match &self.group {
            Some(group) => group.numbers().collect(),
            None => vec![self.number],
        }
    }
}

/// Where a result comes in the sink's order, which compares these fields in turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    time: Millis,
    /// The number of the result's query.
    number: usize,
    arrival: u64,
}

/// Results that wait for the other queries to reach their time.
#[derive(Default)]
struct Waiting {
    results: BTreeMap<Turn, Outcome>,
    /// How many results have ever been pushed.
    arrived: u64,
}

impl Waiting {
    fn push(&mut self, time: Millis, number: usize, outcome: Outcome) {
        self.arrived += 1;
        let arrival = self.arrived;
        self.results.insert(Turn { time, number, arrival }, outcome);
    }
}

pub struct Network {
    nodes: Vec<Node>,
    options: GraphOptions,
    /// The streams that queries make.
    derived: BTreeMap<String, Admission>,
    waiting: Waiting,
    failures: BTreeMap<usize, Failure>,
}

impl Network {
    /// Each query's number in the sink, where it must have begun, is its index. No stream may be made from itself.
    pub fn new(queries: Vec<Query>, options: GraphOptions) -> Network {
        let made = |query: &Query| Some((query.made_stream()?.clone(), Admission::new(&Settings::default())));
        let numbered = || queries.iter().enumerate();
        let plans = numbered().filter_map(|(number, query)| match query {
            Query::Graph(plan) => Some((number, plan)),
            Query::Cell(_) => None,
        });
        let query_groups = query_groups(plans);
        let shared: BTreeSet<usize> = query_groups.iter().flat_map(QueryGroup::numbers).collect();
        let alone = numbered()
            .filter(|(number, _)| !shared.contains(number))
            .map(|(number, query)| Node::alone(number, query, &options));
        let grouped = query_groups
            .into_iter()
            .map(|group| Node::of_query_group(group, &options));
        Network {
            nodes: alone.chain(grouped).collect(),
            derived: queries.iter().filter_map(made).collect(),
            waiting: Waiting::default(),
            failures: BTreeMap::new(),
            options,
        }
    }

    /// Gives every query that reads `stream` its next events. `place` need only say what `admitted` does not.
    pub fn feed(&mut self, stream: &str, admitted: &Admitted, place: Place, sink: &mut dyn Sink) -> io::Result<()> {
        let events = &admitted.events;
        let place = Place {
            after: admitted.after,
            tally: admitted.tally,
            ..place
        };
        for index in 0..self.nodes.len() {
            let node = &mut self.nodes[index];
            let Some(source) = node.query.streams().iter().position(|own| own == stream) else {
                continue;
            };
            match &mut node.stages {
                Stages::Cell(stages) => {
                    stages.feed(events, &place, |result| {
                        let outcome = Outcome::Cell(result.clone());
                        self.waiting.push(result.cause.time, node.number, outcome);
                    });
                    if place.ends {
                        node.bound = FOREVER;
                    } else if let Some(time) = events.times().last() {
                        node.bound = Millis(*time);
                    }
                }
                Stages::Graph(stages) => {
                    if source == 0 {
                        place.grid.clone_into(&mut node.grid);
                    }
                    let projected_batches = stages.selectors[source].select(events, 0..events.len(), place);
                    stages.local.offer(source, projected_batches);
                    while self.advance(index, sink)? {}
                }
                Stages::Failed => {}
            }
        }
        self.release(sink)?;
        sink.flush()
    }

    /// Runs a graph query for a while, and tells whether it has more to do.
    fn advance(&mut self, index: usize, sink: &mut dyn Sink) -> io::Result<bool> {
        let node = &mut self.nodes[index];
        let (Stages::Graph(stages), Query::Graph(plan)) = (&mut node.stages, &node.query) else {
            return Ok(false);
        };
        let mut results = Vec::new();
        let outcome = stages.local.run(&self.options.statics, &mut results);
        node.bound = match (&outcome, stages.local.through()) {
            (Err(_), _) => FOREVER,
            (Ok(Pause::Busy), _) | (_, None) => results.last().map_or(node.bound, |result| result.cursor.time),
            (_, Some(through)) => plan.windowing().earliest_after(through),
        };
        for result in &results {
            self.queue_graph_result(index, result);
        }
        self.feed_made_stream(index, &results, sink)?;
        let is_busy = outcome == Ok(Pause::Busy);
        if let Err(failure) = outcome {
            self.fail(index, &failure);
        }
        self.release(sink)?;
        Ok(is_busy)
    }

    /// Queues what is shown of a node's result, for each of its queries. Records the members that have failed.
    fn queue_graph_result(&mut self, index: usize, result: &GraphResult) {
        let node = &mut self.nodes[index];
        let mut take = |number: usize, own: Result<GraphResult, Failure>| match own {
            Ok(own) => self.waiting.push(result.cursor.time, number, Outcome::Graph(own)),
            Err(failure) => {
                self.failures.insert(number, failure);
            }
        };
        match &mut node.group {
            Some(group) => group.fan_out(result, |kind| self.options.shows(kind), take),
            None if self.options.shows(result.kind) => take(node.number, Ok(result.clone())),
            None => {}
        }
    }

    /// If a node's query makes a stream, feeds `results` to the queries that read that stream.
    fn feed_made_stream(&mut self, index: usize, results: &[GraphResult], sink: &mut dyn Sink) -> io::Result<()> {
        let node = &self.nodes[index];
        let Some(stream) = node.query.made_stream().cloned() else {
            return Ok(());
        };
        let Some(admission) = self.derived.get_mut(&stream) else {
            return Ok(());
        };
        let mut events = EventBatch::default();
        for result in results {
            add_derived_events(result, &mut events).map_err(|failure| io::Error::other(failure.0))?;
        }
        admission.admit_derived(&events);
        let admitted = admission.take();
        let grid = node.grid.clone();
        let place = Place {
            ends: results.iter().any(|result| result.kind == ResultKind::End),
            read_at_micros: results.first().map_or(0, |result| result.read_at_micros),
            grid: &grid,
            ..Place::default()
        };
        self.feed(&stream, &admitted, place, sink)
    }

    /// Stops a node, and records the failure for each of its queries.
    fn fail(&mut self, index: usize, failure: &Failure) {
        let node = &mut self.nodes[index];
        for number in node.numbers() {
            self.failures.insert(number, failure.clone());
        }
        node.stages = Stages::Failed;
    }

    /// Gives the sink each waiting result that no node can still precede.
    fn release(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let next_turn = |node: &Node| Turn {
            time: node.bound,
            number: node.number,
            arrival: u64::MAX,
        };
        let Some(earliest_to_come) = self.nodes.iter().map(next_turn).min() else {
            return Ok(());
        };
        while let Some(first) = self.waiting.results.first_entry()
            && *first.key() <= earliest_to_come
        {
            let (turn, outcome) = first.remove_entry();
            match outcome {
                Outcome::Cell(result) => sink.result(turn.number, &result)?,
                Outcome::Graph(result) => sink.graph_result(turn.number, &result)?,
            }
        }
        Ok(())
    }

    /// Gives the sink what still waits, and returns the queries that failed, each with its number.
    pub fn finish(mut self, sink: &mut dyn Sink) -> io::Result<Vec<(usize, Failure)>> {
        for node in &mut self.nodes {
            node.bound = FOREVER;
            node.number = usize::MAX;
        }
        self.release(sink)?;
        Ok(self.failures.into_iter().collect())
    }
}
