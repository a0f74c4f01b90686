//! An SQL query, planned.
//!
//! Every query has one shape. Each [`Scan`] sorts the events of one window into groups by a key, and keeps aggregates for
//! each group. All scans have keys of the same kind, so a join is only a look at the other scans' figures for the same
//! key. Each group gives one row or none. Without `GROUP BY`, the key is the whole row, and the row has as many copies as
//! the group has events.
//!
//! A scan with no key, beside scans that have one, is a single row that every group is joined with. `crossings` has one
//! scan too, but keeps no groups.

use super::{Crossings, Joins, Type};
use crate::graph::{Emission, WindowClause, Windowing};
use crate::{Geography, QueryError, parse_geography};
use gridtide_cells::expression::{Direction, Expression};
use gridtide_model::{Decimal, StreamColumn, StreamColumns, same_name};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct SqlQuery {
    pub text: String,
    pub emission: Emission,
    /// In order of name.
    pub streams: Vec<String>,
    /// One for each scan.
    pub windows: Vec<WindowClause>,
    pub scans: Vec<Scan>,
    /// Each table once.
    pub tables: Vec<TableRead>,
    /// Set if the query is a call of `crossings`. It then has no figures, and its columns have no expressions.
    pub crossings: Option<Crossings>,
    /// How many values a group's key has.
    pub key_width: usize,
    /// The inputs of `condition`, `columns` and `order`.
    pub figures: Vec<Figure>,
    /// Whether a group has a row.
    pub condition: Expression,
    pub columns: Vec<ResultColumn>,
    pub order: Vec<SortKey>,
    pub limit: Option<usize>,
    /// Whether each event of a group gives a copy of its row.
    pub has_copies: bool,
    /// What is done after the scans, a line for each step, for people.
    pub steps: Vec<String>,
    /// What the query may get wrong in silence.
    pub warnings: Vec<String>,
}

impl SqlQuery {
    pub fn windowing(&self) -> Windowing<'_> {
        Windowing {
            streams: self.streams.len(),
            windows: &self.windows,
            every: None,
            memory: self.crossings.as_ref().map(Crossings::memory),
        }
    }

    /// Refuses a table that is not there. `remedy` says how to give it.
    pub fn check_tables(
        &self,
        exists: impl Fn(&str) -> bool,
        remedy: impl Fn(&str) -> String,
    ) -> Result<(), QueryError> {
        let Some(TableRead { name, place, .. }) = self.tables.iter().find(|table| !exists(&table.name)) else {
            return Ok(());
        };
        let problem = format!("there is no table {name}; {}", remedy(name));
        Err(QueryError::new(&self.text, place.clone(), problem))
    }
}

/// What a query reads of one table.
#[derive(Clone, Debug)]
pub struct TableRead {
    pub name: String,
    /// Where the text first names it.
    pub(super) place: Range<usize>,
    pub columns: Vec<String>,
}

impl TableRead {
    pub fn reads(&self, column: &str) -> bool {
        self.columns.iter().any(|read| same_name(read, column))
    }
}

/// What is read of the events of one window. The inputs of its expressions are `columns`, but for those in `joins`.
#[derive(Clone, Debug)]
pub struct Scan {
    pub columns: Vec<String>,
    /// Of the window's events, only the last for each value of this counts.
    pub latest_by: Option<Expression>,
    pub filter: Option<Expression>,
    /// The key of an event's group. With `joins` it is empty, since a worker finds the groups.
    pub key: Vec<Expression>,
    /// What a worker is told of an event: an argument for each aggregate, or the first inputs of `joins`.
    pub values: Vec<Expression>,
    pub route: Route,
    pub joins: Option<Joins>,
    pub aggregates: Vec<AggregateFunction>,
    pub described: Described,
}

/// Which worker an event goes to.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    ByKey,
    /// By those parts of the key that need no table.
    ByParts(Vec<Expression>),
    /// The scan is a single row, which every worker needs.
    ToAll,
}

/// A scan's parts as the query writes them, for people.
#[derive(Clone, Debug, Default)]
pub struct Described {
    pub window: String,
    pub joins: Vec<String>,
    pub filter: Option<String>,
    pub key: Vec<String>,
    pub aggregates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Aggregate {
    pub function: AggregateFunction,
    /// An event for which this is NULL is left out. A `FILTER` has been made part of it.
    pub argument: Expression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregateFunction {
    Count,
    CountDistinct,
    Sum,
    Average,
    Least,
    Greatest,
    /// With a fraction from 0 to 1.
    Quantile(Decimal),
}

/// Something that is known of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The value at this place in its key.
    Key(usize),
    /// How many events it has in this scan.
    Events(usize),
    /// Whether it has any event in this scan.
    HasEvents(usize),
    Aggregate {
        scan: usize,
        number: usize,
    },
    /// In a template: the member's constant with this number.
    Parameter(usize),
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub expression: Expression,
    /// Unknown where it follows from a column of a stream that was not known.
    pub kind: Type,
    /// The column whose values it has as they are, if there is one.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Stream {
        column: String,
    },
    Table {
        table: String,
        /// Tells apart two joins with the same table.
        alias: String,
        column: String,
    },
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub expression: Expression,
    pub direction: Direction,
}

/// What a query is checked against.
#[derive(Clone, Debug)]
pub struct KnownStream {
    pub columns: Vec<StreamColumn>,
    /// False until the stream has had events. Any other column may then yet come with the first.
    pub is_complete: bool,
    pub geography: Geography,
}

impl KnownStream {
    /// `grid` is the stream's setting.
    pub fn new(columns: &StreamColumns, grid: &str, has_events: bool) -> KnownStream {
        // Until it has events, a stream that has been given no columns may still become one of any kind.
        let columns = if has_events || columns.is_own {
            columns.visible()
        } else {
            Vec::new()
        };
        KnownStream {
            columns,
            is_complete: has_events,
            geography: parse_geography(grid).unwrap_or_default(),
        }
    }
}
