//! Queries that read several streams or each other's results, in the caller's thread.
//!
//! The sink gets results in order of time and then of query, however the streams' batches are interleaved.

use crate::{LocalQuery, StaticGraphs};
use gridtide_coordinator::Merger;
use gridtide_engine::{CellQuery, Millis, Number, QueryResult, SHARDS, TripBatch};
use gridtide_ingest::{Admission, Admitted, Router};
use gridtide_output::Sink;
use gridtide_proto::internal::graph_result::Kind;
use gridtide_proto::internal::{GraphPlan, GraphResult};
use gridtide_proto::v1::StreamSettings;
use gridtide_sparql::{Budget, Failure, Pause, Place, Plan, Selector, add_derived_events};
use gridtide_worker::Operator;
use std::collections::{BTreeMap, VecDeque};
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
            Query::Graph(plan) => &plan.query.streams,
        }
    }

    /// The stream that its results make.
    pub fn made_stream(&self) -> Option<&String> {
        if let Query::Graph(plan) = self { plan.query.into.as_ref() } else { None }
    }
}

#[derive(Clone, Default)]
pub struct GraphOptions {
    pub statics: StaticGraphs,
    /// Partitioned queries are split this many ways.
    pub shares: u32,
    pub budget: Budget,
    /// The sink gets a result at every instant.
    pub include_empty: bool,
}

impl GraphOptions {
    pub(crate) fn shows(&self, result: &GraphResult) -> bool {
        result.kind() == Kind::Shown || result.kind() == Kind::Quiet && self.include_empty
    }
}

enum Stages {
    Cell(Box<(Router, Operator, Merger)>),
    Graph(Box<(Vec<Selector>, LocalQuery)>),
    Failed(Failure),
}

enum Outcome {
    Cell(QueryResult),
    Graph(GraphResult),
}

struct Node {
    query: Query,
    stages: Stages,
    /// Results that wait for the other queries to reach their time, and a time that no later one is before.
    waiting: VecDeque<(Millis, Outcome)>,
    bound: Millis,
    /// That of its first stream, which a stream that it makes has too.
    grid: String,
}

pub struct Network {
    nodes: Vec<Node>,
    options: GraphOptions,
    /// The streams that queries make.
    derived: BTreeMap<String, Admission>,
}

impl Network {
    /// Each query's number in the sink, where it must have begun, is its index. No stream may be made from itself.
    pub fn new(queries: Vec<Query>, options: GraphOptions) -> Network {
        let made = |query: &Query| Some((query.made_stream()?.clone(), Admission::new(&StreamSettings::defaults())));
        let node = |query: &Query| {
            let stages = match query {
                Query::Cell(query) => Stages::Cell(Box::new((
                    Router::new(query, [0; SHARDS], 1),
                    Operator::new(query),
                    Merger::new(query.k),
                ))),
                Query::Graph(plan) => {
                    let local = LocalQuery::new(
                        plan,
                        &GraphPlan { shares: options.shares, ..GraphPlan::default() },
                        options.budget,
                    );
                    Stages::Graph(Box::new((
                        (0..plan.query.streams.len())
                            .map(|source| Selector::new(plan, source, local.shares()))
                            .collect(),
                        local,
                    )))
                }
            };
            Node { query: query.clone(), stages, waiting: VecDeque::new(), bound: Millis::NEVER, grid: String::new() }
        };
        Network {
            nodes: queries.iter().map(node).collect(),
            derived: queries.iter().filter_map(made).collect(),
            options,
        }
    }

    /// Gives every query that reads `stream` its next events. `place` need only say what `admitted` does not.
    pub fn feed(&mut self, stream: &str, admitted: &Admitted, place: Place, sink: &mut dyn Sink) -> io::Result<()> {
        let (events, place) = (&admitted.trips, Place { after: admitted.after, tally: admitted.tally, ..place });
        for number in 0..self.nodes.len() {
            let Node { query, stages, waiting, bound, grid } = &mut self.nodes[number];
            let Some(source) = query.streams().iter().position(|own| own == stream) else { continue };
            match stages {
                Stages::Cell(stages) => {
                    let (router, operator, merger) = &mut **stages;
                    let mut round = router.new_round(events.len());
                    router.route(events, place.after, 0..events.len(), &mut round);
                    let keep =
                        |result: &QueryResult| waiting.push_back((result.cause.dropoff, Outcome::Cell(result.clone())));
                    merger.merge(operator.process(&round[0]), place.read_at_micros, keep);
                    *bound = if place.ends {
                        FOREVER
                    } else {
                        events.numbers(Number::DropoffTime).last().map_or(*bound, |time| Millis(*time))
                    };
                }
                Stages::Graph(stages) => {
                    if source == 0 {
                        place.grid.clone_into(grid);
                    }
                    stages.1.offer(source, stages.0[source].select(events, 0..events.len(), place));
                    while self.advance(number, sink)? {}
                }
                Stages::Failed(_) => {}
            }
        }
        self.release(sink).and_then(|()| sink.flush())
    }

    /// Runs a graph query for a while, and tells whether it has more to do.
    fn advance(&mut self, number: usize, sink: &mut dyn Sink) -> io::Result<bool> {
        let (node, mut results) = (&mut self.nodes[number], Vec::new());
        let (Stages::Graph(stages), Query::Graph(plan)) = (&mut node.stages, &node.query) else { return Ok(false) };
        let outcome = stages.1.run(&self.options.statics, &mut results);
        let time_of = |result: &GraphResult| Millis(result.cursor.unwrap_or_default().time);
        node.waiting.extend(
            results
                .iter()
                .filter(|result| self.options.shows(result))
                .map(|result| (time_of(result), Outcome::Graph(result.clone()))),
        );
        node.bound = match (&outcome, stages.1.through()) {
            (Err(_), _) => FOREVER,
            (Ok(Pause::Busy), _) | (_, None) => results.last().map_or(node.bound, time_of),
            (_, Some(through)) => plan.earliest_after(through),
        };
        let (is_busy, into) = (outcome == Ok(Pause::Busy), plan.query.into.clone());
        let grid = node.grid.clone();
        if let Some((stream, admission)) =
            into.and_then(|stream| self.derived.get_mut(&stream).map(|admission| (stream, admission)))
        {
            let mut events = TripBatch::default();
            results.iter().for_each(|result| add_derived_events(result, &mut events));
            admission.admit_derived(&events);
            let (ends, admitted) = (results.iter().any(|result| result.kind() == Kind::End), admission.take());
            let read_at_micros = results.first().map_or(0, |result| result.read_at_micros);
            self.feed(&stream, &admitted, Place { ends, read_at_micros, grid: &grid, ..Place::default() }, sink)?;
        }
        outcome.err().into_iter().for_each(|failure| self.nodes[number].stages = Stages::Failed(failure));
        self.release(sink).map(|()| is_busy)
    }

    fn release(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let next_time = |node: &Node| node.waiting.front().map_or(node.bound, |(time, _)| *time);
        while let Some(number) = (0..self.nodes.len()).min_by_key(|number| next_time(&self.nodes[*number])) {
            match self.nodes[number].waiting.pop_front() {
                Some((_, Outcome::Cell(result))) => sink.result(number, &result)?,
                Some((_, Outcome::Graph(result))) => sink.graph_result(number, &result)?,
                None => break,
            }
        }
        Ok(())
    }

    /// Gives the sink what still waits, and returns the queries that failed, each with its number.
    pub fn finish(mut self, sink: &mut dyn Sink) -> io::Result<Vec<(usize, Failure)>> {
        self.nodes.iter_mut().for_each(|node| node.bound = FOREVER);
        self.release(sink)?;
        let failure = |(number, node): (usize, Node)| {
            if let Stages::Failed(failure) = node.stages { Some((number, failure)) } else { None }
        };
        Ok(self.nodes.into_iter().enumerate().filter_map(failure).collect())
    }
}
