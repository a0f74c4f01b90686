//! The results of a cell query in memory, and the ranking that they lead to.

use crate::jobs::{Logged, ResultLog};
use gridtide_cells::{Candidate, Cell, QueryResult};
use gridtide_model::{Cause, Position};
use gridtide_proto::internal::{self, Checkpoint};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What a result takes besides its rows, in rows.
const OVERHEAD_ROWS: usize = 3;

/// The event that a stream has stored. With none, the cause is at position 0.
pub(crate) fn cause_of(stored: Option<internal::Cause>) -> Cause {
    stored.unwrap_or_default().into()
}

/// The rows that some results have led to.
#[derive(Clone)]
pub(super) enum Standings {
    /// Each result is a whole top k, and this is the latest.
    Top(Vec<Candidate>),
    /// Each result has the candidates that changed. These are all that are ranked, by their cells.
    All(BTreeMap<[Cell; 2], Candidate>),
}

impl Standings {
    pub fn new(has_changes: bool) -> Standings {
        if has_changes {
            Standings::All(BTreeMap::new())
        } else {
            Standings::Top(Vec::new())
        }
    }

    /// Applies the next result.
    pub fn follow(&mut self, result: &QueryResult) {
        match self {
            Standings::Top(rows) => rows.clone_from(&result.rows),
            Standings::All(table) => apply(table, result.rows.iter()),
        }
    }
}

fn apply<'a>(table: &mut BTreeMap<[Cell; 2], Candidate>, changes: impl Iterator<Item = &'a Candidate>) {
    for row in changes {
        let key = [row.cell, row.destination];
        // A candidate that is no longer ranked comes with no latest trip.
        if row.latest == Position(0) {
            table.remove(&key);
        } else {
            table.insert(key, *row);
        }
    }
}

/// What came before the results that a log holds.
pub(crate) struct Baseline {
    /// None until a job has filled its windows.
    standings: Option<Standings>,
    /// The event that produced the standings. A resumed printer needs its times.
    cause: Cause,
}

impl Logged for QueryResult {
    /// The position of the event that caused the result.
    type Cursor = Position;
    type Past = Baseline;

    fn cursor(&self) -> Position {
        self.cause.position
    }

    /// In rows.
    fn weight(&self) -> usize {
        self.rows.len() + OVERHEAD_ROWS
    }

    fn read_at_micros(&self) -> i64 {
        self.read_at_micros
    }

    fn add_to_past(self: Arc<Self>, baseline: &mut Baseline) {
        if let Some(standings) = &mut baseline.standings {
            standings.follow(&self);
        }
        baseline.cause = self.cause;
    }
}

pub(super) type CellLog = ResultLog<QueryResult>;

impl CellLog {
    pub(super) fn starting_at(from: Checkpoint) -> CellLog {
        ResultLog::new(
            from.through(),
            Baseline {
                standings: None,
                cause: cause_of(from.cause),
            },
        )
    }

    /// Whether a job has filled its windows, so that the standings are known.
    pub(super) fn is_filled(&self) -> bool {
        self.past.standings.is_some()
    }

    /// Takes the standings at `from`, unless an earlier job has given them.
    pub(super) fn fill(&mut self, at_start: Standings) {
        self.past.standings.get_or_insert(at_start);
    }

    /// Adds a result, unless another job has got there first.
    pub(super) fn push(&mut self, result: QueryResult) {
        if result.cause.position > self.through {
            self.append(result);
        }
    }

    /// Whether the standings at `position` are known.
    pub(super) fn covers(&self, position: Position) -> bool {
        self.is_filled() && (self.from..=self.through).contains(&position)
    }

    /// The standings at `position`, which the log must cover, as a result of the latest event that changed them. Of a whole
    /// table, only the candidates whose cells are wanted are given.
    pub(super) fn at(&self, position: Position, is_wanted: impl Fn(Cell) -> bool) -> Arc<QueryResult> {
        let latest = self.up_to(position).next_back();
        let rows = match (&self.past.standings, latest) {
            (Some(Standings::All(table)), _) => {
                let wanted = table.iter().filter(|(_, row)| is_wanted(row.cell));
                let mut table = wanted.map(|(key, row)| (*key, *row)).collect();
                let changes = self.up_to(position).flat_map(|result| &result.rows);
                apply(&mut table, changes.filter(|row| is_wanted(row.cell)));
                table.into_values().collect()
            }
            (_, Some(latest)) => return latest.clone(),
            (Some(Standings::Top(rows)), None) => rows.clone(),
            (None, None) => Vec::new(),
        };
        let cause = latest.map_or(self.past.cause, |latest| latest.cause);
        Arc::new(QueryResult {
            cause,
            read_at_micros: 0,
            rows,
        })
    }

    /// Where another log would go on from this one.
    pub(super) fn end(&self) -> Checkpoint {
        let latest = self.up_to(self.through).next_back();
        let cause = latest.map_or(self.past.cause, |latest| latest.cause);
        Checkpoint {
            through: self.through.0,
            cause: Some(cause.into()),
            ..Checkpoint::default()
        }
    }
}
