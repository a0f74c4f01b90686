//! One query on one worker's shards.

use crate::areas::Areas;
use crate::ranking::Ranking;
use crate::routes::Routes;
use crate::snapshot::{self, Chunk, Expiry, Total};
use crate::{Candidate, CellQuery, Change, Floor, Measure, Shard, Updates};
use gridtide_model::{Cause, DecodeError, Millis, WindowSize};
use std::ops::Range;

/// So many rows are prepared at once. Their routes and areas are then still in the cache when they are applied.
const PREPARED_ROWS: usize = 256;

/// The windows and figures behind a query's candidates. It tells the ranking of each change that may matter to it.
pub(crate) trait Table {
    /// Finds the routes or areas of the next rows. In a loop of their own, the look-ups overlap.
    fn prepare(&mut self, updates: &Updates, rows: Range<usize>);
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking);
    /// `prepared` is the row's index among those that were last prepared.
    fn apply(&mut self, updates: &Updates, row: usize, prepared: usize, ranking: &mut Ranking);

    /// What a walk over all candidates costs.
    fn capacity(&self) -> usize;
    /// Every ranked candidate that `floor` admits, and perhaps others.
    fn candidates_from(&mut self, floor: Floor) -> Vec<Candidate>;
    /// Takes a constant time, on average over the updates since the last call.
    fn size(&mut self) -> WindowSize;

    /// The totals of one cell stand together.
    fn totals(&self) -> impl Iterator<Item = Total>;
    fn expiries(&self) -> impl Iterator<Item = Expiry>;
    fn restore_totals(&mut self, totals: &[Total], ranking: &mut Ranking);
    /// Expiries may come in any order, until [`Table::sort_window`].
    fn restore_expiry(&mut self, expiry: Expiry);
    fn sort_window(&mut self);
}

enum Tables {
    Routes(Routes),
    Areas(Areas),
}

/// Turns a query's updates for one worker into changes to that worker's shortlist, which has its top k.
pub struct Operator {
    tables: Tables,
    ranking: Ranking,
}

impl Operator {
    pub fn new(query: &CellQuery) -> Operator {
        let tables = match query.measure {
            Measure::Trips { window } => Tables::Routes(Routes::new(window, query.min_trips)),
            Measure::Profit { profit_window } => Tables::Areas(Areas::new(profit_window, None, query.min_trips)),
            Measure::Profitability {
                profit_window,
                empty_window,
            } => Tables::Areas(Areas::new(profit_window, Some(empty_window), query.min_trips)),
        };
        Operator {
            tables,
            ranking: Ranking::new(query.k),
        }
    }

    /// An operator that reports the new figures of every candidate that changes, in place of its best.
    pub fn of_all_changes(query: &CellQuery) -> Operator {
        Operator {
            ranking: Ranking::of_all_changes(),
            ..Operator::new(query)
        }
    }

    /// Applies the next updates.
    pub fn process(&mut self, updates: &Updates) -> Vec<Change> {
        match &mut self.tables {
            Tables::Routes(routes) => process(routes, &mut self.ranking, updates),
            Tables::Areas(areas) => process(areas, &mut self.ranking, updates),
        }
    }

    /// The candidates that the changes so far add up to, in no order. Empty for an operator of all changes.
    pub fn shortlist(&self) -> Vec<Candidate> {
        self.ranking.shortlist()
    }

    /// How many trips the windows hold, and the memory that they and the tables take.
    pub fn size(&mut self) -> WindowSize {
        match &mut self.tables {
            Tables::Routes(routes) => routes.size(),
            Tables::Areas(areas) => areas.size(),
        }
    }

    /// A snapshot of the operator's trips.
    pub fn save(&self) -> Vec<Vec<u8>> {
        match &self.tables {
            Tables::Routes(routes) => snapshot::pack(routes.totals(), routes.expiries()),
            Tables::Areas(areas) => snapshot::pack(areas.totals(), areas.expiries()),
        }
    }

    /// Takes the trips of some shards from the next chunk of a snapshot, before any update. The changes that this
    /// causes have position 0. [`Operator::finish_restoring`] must follow the last chunk.
    pub fn restore(&mut self, chunk: &[u8], is_own: impl Fn(Shard) -> bool) -> Result<Vec<Change>, DecodeError> {
        let chunk = Chunk::unpack(chunk)?;
        Ok(match &mut self.tables {
            Tables::Routes(routes) => restore(routes, &mut self.ranking, chunk, is_own),
            Tables::Areas(areas) => restore(areas, &mut self.ranking, chunk, is_own),
        })
    }

    /// Puts the trips that came from several snapshots in order of time.
    pub fn finish_restoring(&mut self) {
        match &mut self.tables {
            Tables::Routes(routes) => routes.sort_window(),
            Tables::Areas(areas) => areas.sort_window(),
        }
    }
}

fn restore(table: &mut impl Table, ranking: &mut Ranking, chunk: Chunk, is_own: impl Fn(Shard) -> bool) -> Vec<Change> {
    match chunk {
        Chunk::Totals(mut totals) => {
            totals.retain(|total| is_own(Shard::of(total.cell)));
            table.restore_totals(&totals, ranking);
            end_event(table, ranking, Cause::default());
        }
        Chunk::Window(mut expiries) => {
            expiries.retain(|expiry| is_own(Shard::of(expiry.cell)));
            for expiry in expiries {
                table.restore_expiry(expiry);
            }
        }
    }
    ranking.take_changes()
}

fn process(table: &mut impl Table, ranking: &mut Ranking, updates: &Updates) -> Vec<Change> {
    let mut clock = Millis::NEVER;
    for start in (0..updates.len()).step_by(PREPARED_ROWS) {
        let rows = start..updates.len().min(start + PREPARED_ROWS);
        table.prepare(updates, rows.clone());
        for (prepared, time) in updates.times[rows].iter().copied().map(Millis).enumerate() {
            if time != clock {
                clock = time;
                table.expire(clock, ranking);
            }
            table.apply(updates, start + prepared, prepared, ranking);
            if ranking.is_touched() {
                end_event(table, ranking, updates.cause(start + prepared));
            }
        }
    }
    ranking.take_changes()
}

#[inline(never)]
fn end_event(table: &mut impl Table, ranking: &mut Ranking, cause: Cause) {
    ranking.end_event(cause, table.capacity(), |floor| table.candidates_from(floor));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cell;
    use gridtide_model::{MISSING, Position, Window};

    fn query(measure: Measure) -> CellQuery {
        CellQuery {
            stream: String::new(),
            measure,
            k: 1,
            grid: None,
            within: None,
            filter: None,
            min_trips: 1,
        }
    }

    fn cause(position: u64, time: i64) -> Cause {
        Cause {
            position: Position(position),
            pickup: Millis(0),
            time: Millis(time),
        }
    }

    #[test]
    fn an_event_that_expires_many_trips_reports_only_the_last_figures_of_each_route() {
        let window = Window::Last(Millis(10));
        let mut operator = Operator::of_all_changes(&query(Measure::Trips { window }));
        let mut trips = Updates::default();
        for number in 0..5000 {
            trips.push_route(cause(number + 1, 0), Some([Cell(1), Cell(number % 3)]));
        }
        trips.push_route(cause(5001, 5), Some([Cell(1), Cell(0)]));
        operator.process(&trips);
        let mut tick = Updates::default();
        tick.push_route(cause(5002, 11), None);
        let figures: Vec<_> = operator
            .process(&tick)
            .iter()
            .map(|change| (change.candidate.amount, change.enters))
            .collect();
        assert_eq!(figures, [(1, true), (0, false), (0, false)]);
    }

    #[test]
    fn with_no_end_to_their_window_empty_taxis_take_room_and_their_past_trips_do_not() {
        let mut operator = Operator::new(&query(Measure::Profitability {
            profit_window: Window::All,
            empty_window: Window::All,
        }));
        let mut updates = Updates::default();
        for number in 0..10_000 {
            updates.push_route(cause(number + 1, 0), None);
            updates.arrivals.push(1);
            updates
                .departures
                .push(if number < 2 { MISSING } else { number as i64 - 1 });
        }
        operator.process(&updates);
        assert!(operator.size().bytes < 1000);
    }
}
