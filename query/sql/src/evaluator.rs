//! One SQL query on one worker: its windows, its groups and its board, moved from instant to instant.

use crate::StreamEnvironment;
use crate::board::Board;
use crate::emitter::Emitter;
use crate::groups::Groups;
use crate::items::WaitingItems;
use crate::joiner::LoadedTable;
use crate::ranking::Ranking;
use crate::row::Copies;
use crate::tables::{Statics, TableVersion};
use crate::window::ScanWindow;
use gridtide_instants::{
    Archive, Budget, Evaluator, Failure, Instant, Items, Kept, Pause, Schedule, Start, check_result_bytes, guarded,
};
use gridtide_language::sql::SqlQuery;
use gridtide_model::{GraphResult, ResultKind, WindowSize};
use std::sync::Arc;

/// A large change is made in pieces of this many items or groups. Between them the budget is checked, and the worker's
/// other queries have their turn.
const PIECE: u64 = 16 * 1024;

pub struct SqlEvaluator {
    query: Arc<SqlQuery>,
    /// One for each scan.
    windows: Vec<ScanWindow>,
    table_version: TableVersion,
    /// One for each of the query's tables, once they have been supplied.
    tables: Vec<Arc<LoadedTable>>,
    /// Set while the windows' rows are not those of the present tables and settings.
    must_join_again: bool,
    /// The memory of the tables and their indexes.
    table_bytes: usize,
    groups: Groups,
    ranking: Ranking,
    /// Expressions over groups go by the settings of the query's first stream.
    environment: StreamEnvironment,
    /// The version of those settings that the environment has followed.
    followed: Option<u64>,
    /// None for one share of several, which reports its changes for a [`Gatherer`](crate::Gatherer) to merge.
    emitter: Option<Emitter>,
    follows_events: bool,
    max_bytes: usize,
    work: u64,
    context: (),
}

impl SqlEvaluator {
    pub fn new(query: &Arc<SqlQuery>, start: &Start, budget: Budget) -> SqlEvaluator {
        let is_whole = start.shares <= 1;
        let board = if is_whole {
            Emitter::board_for(query)
        } else {
            Board::new(query.limit, false)
        };
        SqlEvaluator {
            query: query.clone(),
            windows: (0..query.scans.len())
                .map(|scan| ScanWindow::new(query, scan))
                .collect(),
            table_version: TableVersion::new(query, start),
            tables: Vec::new(),
            must_join_again: false,
            table_bytes: 0,
            groups: Groups::new(query),
            ranking: Ranking::new(query, board),
            environment: StreamEnvironment::default(),
            followed: None,
            emitter: is_whole.then(|| Emitter::new(query)),
            follows_events: crate::follows_events(query),
            max_bytes: budget.bytes,
            work: 0,
            context: (),
        }
    }

    /// Gives the evaluator a version of its tables. None says that this version is the same as the one it has.
    pub fn supply(&mut self, version: u64, statics: Option<&Statics>) -> Kept {
        self.table_version.supplied = Some(version);
        if let Some(statics) = statics {
            self.tables = guarded(|| LoadedTable::all(&self.query, statics))?;
            self.must_join_again = true;
        }
        Ok(())
    }

    #[cold]
    fn join_again(&mut self) {
        self.must_join_again = false;
        self.table_bytes = self.tables.iter().map(|table| table.bytes()).sum();
        let environment = &mut self.environment.environment;
        for window in &mut self.windows {
            if let Some(joiner) = &mut window.joiner {
                joiner.use_tables(&self.query, &self.tables, environment);
                self.table_bytes += joiner.bytes();
                window.join_again(&mut self.groups, environment);
            }
        }
    }

    /// Moves each window by at most `piece` items, and tells whether all are then at the instant.
    #[inline]
    fn move_windows(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant, piece: u64) -> bool {
        let mut is_there = true;
        for ((window, clause), holds) in self.windows.iter_mut().zip(&self.query.windows).zip(&instant.holds) {
            let items = &schedule.sources[clause.source].items;
            self.work += window.move_towards(holds, piece, items, &mut self.groups, &mut self.environment.environment);
            is_there &= window.next >= holds.end;
        }
        is_there
    }

    /// The changes to a share's own best rows. Where every event is an instant, a share keeps silent about most.
    fn report(&mut self, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        let changes = self.ranking.board.settle();
        if changes.is_empty() && is_wanted && self.follows_events {
            return Ok(None);
        }
        let table = Copies::pack(&changes);
        check_result_bytes(table.len())?;
        Ok(Some(GraphResult {
            kind: if is_wanted {
                ResultKind::Shown
            } else {
                ResultKind::Baseline
            },
            table: table.into(),
            ..GraphResult::default()
        }))
    }
}

#[inline]
fn check_streams(schedule: &Schedule<WaitingItems>) -> Kept {
    schedule.sources.iter().try_for_each(|source| source.items.check())
}

impl Evaluator for SqlEvaluator {
    type Items = WaitingItems;

    fn new_items(&self) -> WaitingItems {
        WaitingItems::default()
    }

    #[inline]
    fn context(&mut self) -> &mut () {
        &mut self.context
    }

    #[inline]
    fn awaited_for(&mut self, instant: &Instant) -> Option<Pause> {
        self.table_version.awaited_for(instant)
    }

    #[inline]
    fn step_towards(
        &mut self,
        schedule: &Schedule<WaitingItems>,
        instant: &Instant,
        _is_wanted: bool,
    ) -> Result<bool, Failure> {
        check_streams(schedule)?;
        let first = &schedule.sources[0];
        let may_have_changed = self.followed.replace(first.settings_version) != self.followed;
        if may_have_changed && self.environment.follow(&first.grid, &first.timezone) {
            self.groups.note_all_changed();
            self.must_join_again = true;
        }
        if self.must_join_again {
            self.join_again();
        }
        let is_there = self.move_windows(schedule, instant, PIECE);
        if let Some(failure) = self
            .windows
            .iter()
            .find_map(|window| window.joiner.as_ref()?.failure.as_ref())
        {
            return Err(failure.clone());
        }
        if !is_there {
            return Ok(false);
        }
        Ok(self
            .ranking
            .renew(&mut self.groups, &mut self.environment.environment, PIECE))
    }

    #[inline]
    fn emit(&mut self, _: &Instant, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        match &mut self.emitter {
            Some(emitter) => emitter.emit(&mut self.ranking.board, is_wanted),
            None => self.report(is_wanted),
        }
    }

    /// A window of all events would otherwise have its whole history waiting until the first instant that is evaluated.
    fn fill_towards(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant) -> Kept {
        if self.windows.iter().any(|window| window.is_unbounded) {
            self.move_windows(schedule, instant, u64::MAX);
        }
        Ok(())
    }

    fn tidy(&mut self, schedule: &mut Schedule<WaitingItems>) -> Kept {
        check_streams(schedule)?;
        for (number, source) in schedule.sources.iter_mut().enumerate() {
            let readers = self
                .windows
                .iter()
                .zip(&self.query.windows)
                .filter(|(_, clause)| clause.source == number);
            source
                .items
                .drop_before(readers.map(|(window, _)| window.first_needed()).min().unwrap_or(0));
        }
        if self.size(schedule).bytes > self.max_bytes {
            return Err(Failure(format!(
                "it needs more than its budget of {} MB of memory on one worker; shorten its windows, have fewer groups, \
                 add workers, or raise --query-memory",
                self.max_bytes as f64 / 1e6
            )));
        }
        Ok(())
    }

    fn work(&self) -> u64 {
        self.work
    }

    fn size(&self, schedule: &Schedule<WaitingItems>) -> WindowSize {
        let waiting: usize = schedule.sources.iter().map(|source| source.bytes()).sum();
        let held: usize = self.windows.iter().map(ScanWindow::bytes).sum();
        WindowSize {
            held: self.windows.iter().map(ScanWindow::len).sum(),
            taken: self.windows.iter().map(|window| window.taken).sum(),
            bytes: waiting
                + held
                + self.table_bytes
                + self.groups.bytes()
                + self.emitter.as_ref().map_or(0, Emitter::bytes),
        }
    }

    fn archive(&mut self, schedule: &mut Schedule<WaitingItems>, archive: &mut Archive) -> Kept {
        check_streams(schedule)?;
        schedule.archive(archive)?;
        for source in &mut schedule.sources {
            archive.keep(&mut source.timezone)?;
        }
        for window in &mut self.windows {
            window.archive(archive)?;
        }
        self.groups.archive(archive)
    }
}
