//! An SQL query, planned.
//!
//! Every query has one shape. Each [`Scan`] sorts the events of one window into groups by a key, and keeps aggregates for
//! each group. All scans have keys of the same kind, so a join is only a look at the other scans' figures for the same
//! key. Each group gives one row or none. Without `GROUP BY`, the key is the whole row, and the row has as many copies as
//! the group has events.

use super::Type;
use crate::graph::{Emission, WindowClause, Windowing};
use crate::{Geography, parse_geography};
use gridtide_cells::expression::{Direction, Expression};
use gridtide_model::{Decimal, StreamColumn, StreamColumns};

#[derive(Clone, Debug)]
pub struct SqlQuery {
    pub text: String,
    pub emission: Emission,
    /// In order of name.
    pub streams: Vec<String>,
    /// One for each scan.
    pub windows: Vec<WindowClause>,
    pub scans: Vec<Scan>,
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
}

impl SqlQuery {
    pub fn windowing(&self) -> Windowing<'_> {
        Windowing {
            streams: self.streams.len(),
            windows: &self.windows,
            every: None,
        }
    }

    /// How many values a group's key has.
    pub fn key_width(&self) -> usize {
        self.scans[0].key.len()
    }
}

/// What is read of the events of one window. The inputs of its expressions are `columns`.
#[derive(Clone, Debug)]
pub struct Scan {
    pub columns: Vec<String>,
    /// Of the window's events, only the last for each value of this counts.
    pub latest_by: Option<Expression>,
    pub filter: Option<Expression>,
    pub key: Vec<Expression>,
    pub aggregates: Vec<Aggregate>,
    pub described: Described,
}

/// A scan's parts as the query writes them, for people.
#[derive(Clone, Debug, Default)]
pub struct Described {
    pub window: String,
    pub filter: Option<String>,
    pub key: Vec<String>,
    pub aggregates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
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
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub expression: Expression,
    /// Unknown where it follows from a column of a stream that was not known.
    pub kind: Type,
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
