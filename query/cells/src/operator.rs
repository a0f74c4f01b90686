//! One query on one worker's shards.

use crate::areas::Areas;
use crate::ranking::Ranking;
use crate::routes::Routes;
use crate::snapshot::{self, Chunk, Expiry, Total};
use crate::{Action, Candidate, CellQuery, Change, Measure, Shard, Update};
use gridtide_model::{Cause, DecodeError, Millis, Position, WindowSize};

/// The windows and figures behind a query's candidates. It tells the ranking of each candidate that changes.
pub(crate) trait Table {
    fn expire(&mut self, clock: Millis, ranking: &mut Ranking);
    fn apply(&mut self, action: Action, position: Position, clock: Millis, ranking: &mut Ranking);
    /// See [`crate::warm`].
    fn warm(&self, uses: usize);

    /// What a walk over [`Table::candidates`] costs.
    fn capacity(&self) -> usize;
    /// Every candidate, whether it is ranked or not.
    fn candidates(&self) -> impl Iterator<Item = Candidate>;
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

    /// Applies the next updates, which must include all or none of each event's.
    pub fn process(&mut self, updates: &[Update]) -> Vec<Change> {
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
            ranking.end_event(Cause::default(), table.capacity(), table.candidates());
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

fn process(table: &mut impl Table, ranking: &mut Ranking, updates: &[Update]) -> Vec<Change> {
    table.warm(updates.len());
    for (index, update) in updates.iter().enumerate() {
        let cause = update.cause();
        match update.action() {
            Action::Expire => table.expire(cause.time, ranking),
            action => table.apply(action, cause.position, cause.time, ranking),
        }
        if ranking.is_touched()
            && updates
                .get(index + 1)
                .is_none_or(|next| next.position() != cause.position)
        {
            ranking.end_event(cause, table.capacity(), table.candidates());
        }
    }
    ranking.take_changes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cell;
    use gridtide_model::Window;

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

    /// Each action is an event of its own, at the time that goes with it.
    fn updates(actions: impl IntoIterator<Item = (i64, Action)>) -> Vec<Update> {
        let update = |((time, action), position): ((i64, Action), u64)| {
            let cause = Cause {
                position: Position(position),
                pickup: Millis(0),
                time: Millis(time),
            };
            Update::new(cause, action)
        };
        actions.into_iter().zip(1..).map(update).collect()
    }

    #[test]
    fn an_event_that_expires_many_trips_reports_only_the_last_figures_of_each_route() {
        let window = Window::Last(Millis(10));
        let mut operator = Operator::of_all_changes(&query(Measure::Trips { window }));
        let trip = |number: u64| Action::Route {
            from: Cell(1),
            to: Cell(number % 3),
        };
        let old_trips = (0..5000).map(|number| (0, trip(number)));
        let all = updates(old_trips.chain([(5, trip(0)), (11, Action::Expire)]));
        let (last, earlier) = all.split_last().unwrap();
        operator.process(earlier);
        let changes = operator.process(&[*last]);
        let figures: Vec<_> = changes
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
        let arrive = Action::Arrive { cell: Cell(1) };
        let trips_of_second_taxi = (1..10_000).flat_map(|arrival| [arrive, Action::Leave { arrival }]);
        let actions = [arrive].into_iter().chain(trips_of_second_taxi);
        operator.process(&updates(actions.map(|action| (0, action))));
        assert!(operator.size().bytes < 1000);
    }
}
