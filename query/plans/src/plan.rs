//! What the roles need to know of a plan.

use crate::{Failure, Form, Likeness, Nestable, StreamFacts};
use gridtide_cells::table::{table_key, table_name};
use gridtide_language::QueryError;
use gridtide_language::graph::{Emission, GraphQuery, Windowing};
use gridtide_language::sql::{SqlQuery, TableRead, is_sql, parse_sql};
use gridtide_rdf::TripGraphs;
use gridtide_rdf::statics::{StaticGraph, select};
use gridtide_sparql::{QueryGroupPlan, graph_warnings, window_warnings};
use gridtide_sql::SqlTemplate;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(crate) enum Kind {
    Graph(Arc<gridtide_sparql::Plan>),
    /// Graph queries over the same windows, which one runner evaluates together.
    Group(Arc<QueryGroupPlan>),
    Sql(Arc<SqlQuery>),
    /// SQL queries that differ only in their constants.
    SqlGroup(Arc<SqlTemplate>),
}

pub struct Plan {
    /// In order of name.
    pub streams: Vec<String>,
    /// The stream that the results make.
    pub into: Option<String>,
    pub form: Form,
    /// The names of the result's columns.
    pub variables: Vec<String>,
    emission: Emission,
    pub(crate) kind: Kind,
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan").field(&self.text()).finish()
    }
}

/// The failure of a query that needs an old version of the static graph or table with this key.
pub fn no_longer_kept(key: &str) -> Failure {
    let kind = if table_name(key).is_some() { "" } else { "static graph " };
    Failure(format!("the {kind}{key} is no longer kept as it was then"))
}

impl Plan {
    /// The plan of a standing query.
    pub fn parse(text: &str) -> Result<Arc<Plan>, QueryError> {
        if !is_sql(text) {
            let plan = gridtide_sparql::Plan::parse(text)?;
            return Ok(Plan::of_graph(&plan, Kind::Graph(plan.clone())));
        }
        let query = Arc::new(parse_sql(text)?);
        Ok(Plan::of_sql(&query, Kind::Sql(query.clone())))
    }

    fn of_sql(query: &SqlQuery, kind: Kind) -> Arc<Plan> {
        Arc::new(Plan {
            streams: query.streams.clone(),
            into: None,
            form: Form::Select,
            variables: query.columns.iter().map(|column| column.name.clone()).collect(),
            emission: query.emission,
            kind,
        })
    }

    /// The plan of a graph query that has been parsed.
    pub fn new(query: GraphQuery) -> Result<Arc<Plan>, QueryError> {
        let plan = gridtide_sparql::Plan::new(query)?;
        Ok(Plan::of_graph(&plan, Kind::Graph(plan.clone())))
    }

    /// The plan of a query group, from one query of each template. They must all have a [`Likeness`] and agree in its
    /// query group, or be of groups whose windows are [nestable](Plan::nestable) and of one kind. There must be one at least.
    pub fn of_group(examples: &[Arc<Plan>]) -> Arc<Plan> {
        if let Some(query) = examples[0].sql() {
            return Plan::of_sql(query, Kind::SqlGroup(Arc::new(SqlTemplate::new(query))));
        }
        let examples: Vec<_> = examples.iter().filter_map(|example| example.graph().cloned()).collect();
        let group = QueryGroupPlan::new(&examples);
        Plan::of_graph(&group.plan, Kind::Group(group.clone()))
    }

    /// Takes one query of each of a group's templates. None if the group must have its windows to itself.
    pub fn nestable(examples: &[Arc<Plan>]) -> Option<Nestable> {
        let graphs: Option<Vec<_>> = examples.iter().map(|example| example.graph().cloned()).collect();
        Nestable::of(&graphs?)
    }

    fn of_graph(plan: &gridtide_sparql::Plan, kind: Kind) -> Arc<Plan> {
        Arc::new(Plan {
            streams: plan.query.streams.clone(),
            into: plan.query.into.clone(),
            form: plan.form,
            variables: plan.variables.clone(),
            emission: plan.query.emission,
            kind,
        })
    }

    /// None for SQL.
    pub(crate) fn graph(&self) -> Option<&Arc<gridtide_sparql::Plan>> {
        match &self.kind {
            Kind::Graph(plan) => Some(plan),
            Kind::Group(group) => Some(&group.plan),
            Kind::Sql(_) | Kind::SqlGroup(_) => None,
        }
    }

    /// None for SQL.
    pub fn graph_query(&self) -> Option<&GraphQuery> {
        Some(&self.graph()?.query)
    }

    /// None for SPARQL.
    pub fn sql(&self) -> Option<&Arc<SqlQuery>> {
        match &self.kind {
            Kind::Sql(query) => Some(query),
            Kind::SqlGroup(template) => Some(&template.common),
            Kind::Graph(_) | Kind::Group(_) => None,
        }
    }

    pub fn text(&self) -> &str {
        match &self.kind {
            Kind::Graph(plan) => &plan.query.text,
            Kind::Group(group) => &group.plan.query.text,
            Kind::Sql(query) => &query.text,
            Kind::SqlGroup(template) => &template.common.text,
        }
    }

    /// The name after `REGISTER`.
    pub fn name(&self) -> Option<&str> {
        self.graph_query()?.name.as_deref()
    }

    pub fn windowing(&self) -> Windowing<'_> {
        match &self.kind {
            Kind::Graph(plan) => plan.query.windowing(),
            Kind::Group(group) => group.plan.query.windowing(),
            Kind::Sql(query) => query.windowing(),
            Kind::SqlGroup(template) => template.common.windowing(),
        }
    }

    /// The keys of what the query reads besides streams: the IRIs of static graphs, or the `table_key`s of tables.
    pub fn statics(&self) -> Vec<String> {
        let graphs = self.graph_query().into_iter().flat_map(|query| &query.statics);
        let tables = self.tables().iter().map(|table| table_key(&table.name));
        graphs.map(|clause| clause.iri.clone()).chain(tables).collect()
    }

    /// Empty for SPARQL.
    pub fn tables(&self) -> &[TableRead] {
        self.sql().map_or(&[], |query| &query.tables)
    }

    /// Refuses a static graph that is not there. `remedy` says how to give it.
    pub fn check_graphs(
        &self,
        exists: impl Fn(&str) -> bool,
        remedy: impl Fn(&str) -> String,
    ) -> Result<(), QueryError> {
        self.graph_query()
            .map_or(Ok(()), |query| query.check_statics(exists, remedy))
    }

    /// `stored` is a predicate in its stored form. False for SQL.
    pub fn reads_predicate(&self, stored: &str) -> bool {
        self.graph().is_some_and(|plan| plan.reads_predicate(stored))
    }

    /// The columns that the query reads of its stream with this index, if that has trips. It may read their places besides.
    pub fn columns_of_trips(&self, source: usize) -> Vec<String> {
        let Some(query) = self.sql() else {
            return TripGraphs::columns(|predicate| self.reads_predicate(predicate));
        };
        let scans = query
            .scans
            .iter()
            .zip(&query.windows)
            .filter(|(_, window)| window.source == source);
        scans.flat_map(|(scan, _)| scan.columns.clone()).collect()
    }

    /// Whether the query reads a predicate of a static graph, or a column of a table. `key` is one of [`Plan::statics`].
    pub fn reads_static_part(&self, key: &str, part: &str) -> bool {
        match self.tables().iter().find(|table| table_name(key) == Some(&table.name)) {
            Some(table) => table.reads(part),
            None => self.reads_predicate(part),
        }
    }

    /// What takes a runner that `has` one version of its static graphs or tables to the `wanted` one.
    pub fn select_statics(
        &self,
        has: Option<u64>,
        wanted: u64,
        stored: &BTreeMap<String, StaticGraph>,
    ) -> Result<BTreeMap<String, StaticGraph>, Failure> {
        let mut selected = BTreeMap::new();
        for key in self.statics() {
            let is_read = |part: &str| self.reads_static_part(&key, part);
            let read = stored.get(&key).and_then(|all| select(all, wanted, is_read));
            let mut read = read.ok_or_else(|| no_longer_kept(&key))?;
            if let Some(has) = has.filter(|has| *has <= wanted) {
                read.versions.retain(|version| version.index > has);
            }
            if !read.versions.is_empty() {
                selected.insert(key, read);
            }
        }
        Ok(selected)
    }

    /// Whether a partitioned job takes snapshots, from which a job on any other workers can go on.
    pub fn has_snapshots_in_shares(&self) -> bool {
        self.sql().is_some_and(|query| query.crossings.is_some())
    }

    /// Whether the runners of a query group leave out the instants at which none of their members has a result.
    pub fn skips_instants(&self) -> bool {
        matches!(&self.kind, Kind::SqlGroup(template) if template.follows_events())
    }

    /// Whether each result stands alone, as under RSTREAM.
    pub fn emits_whole(&self) -> bool {
        self.emission == Emission::Whole
    }

    /// Whether each result has the rows that are new, as under ISTREAM.
    pub fn emits_new_rows(&self) -> bool {
        self.emission == Emission::Added && self.sql().is_none_or(|query| query.crossings.is_none())
    }

    /// Whether the query's work may grow much faster than its input. In SQL, only a join with a table can.
    pub fn may_explode(&self) -> bool {
        match self.graph() {
            Some(plan) => plan.may_explode(),
            None => !self.tables().is_empty(),
        }
    }

    /// Whether the query can be split by its keys over several workers.
    pub fn is_partitioned(&self) -> bool {
        match &self.kind {
            Kind::Graph(plan) => plan.is_partitioned(),
            Kind::Group(_) | Kind::SqlGroup(_) => false,
            Kind::Sql(query) => gridtide_sql::can_be_partitioned(query),
        }
    }

    /// None if the query shares nothing with those of other texts.
    pub fn likeness(&self) -> Option<Likeness> {
        let Some(query) = self.sql() else {
            return self.graph()?.likeness();
        };
        if gridtide_sql::unshared_because(query).is_some() {
            return None;
        }
        let template = SqlTemplate::new(query);
        Some(Likeness::of_whole_group(template.key(), template.constants()))
    }

    /// Why the query must be computed on its own, if it must.
    pub fn unshared_because(&self) -> Option<&'static str> {
        match self.graph() {
            Some(plan) => plan.unshared_because(),
            None => gridtide_sql::unshared_because(self.sql()?),
        }
    }

    /// For a query group: how many steps its templates have between them, and how many are left once equal ones are shared.
    pub fn shared_steps(&self) -> Option<(usize, usize)> {
        match &self.kind {
            Kind::Group(group) => Some(group.steps()),
            Kind::Graph(_) | Kind::Sql(_) | Kind::SqlGroup(_) => None,
        }
    }

    /// What each role does for the query, for people.
    pub fn explain(&self) -> String {
        match &self.kind {
            Kind::Graph(plan) => plan.explain(),
            Kind::Group(group) => group.plan.explain(),
            Kind::Sql(query) => gridtide_sql::explain(query),
            Kind::SqlGroup(template) => gridtide_sql::explain(&template.common),
        }
    }

    /// What the query may get wrong in silence. `streams` has one for each of its streams.
    pub fn warnings(&self, streams: &[StreamFacts], graphs: &BTreeMap<String, StaticGraph>) -> Vec<String> {
        match &self.kind {
            Kind::Graph(plan) => graph_warnings(plan, streams, graphs),
            Kind::Group(group) => graph_warnings(&group.plan, streams, graphs),
            Kind::Sql(query) if query.crossings.is_some() => Vec::new(),
            Kind::Sql(query) => [window_warnings(&query.windows, streams), query.warnings.clone()].concat(),
            Kind::SqlGroup(template) => window_warnings(&template.common.windows, streams),
        }
    }
}
