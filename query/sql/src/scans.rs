//! A query's windows and tables on one worker, and the groups that their events are in.

use crate::StreamEnvironment;
use crate::groups::Groups;
use crate::items::WaitingItems;
use crate::joiner::{JoinContext, Joiner};
use crate::tables::{LoadedTable, Statics, TableVersion};
use crate::window::ScanWindow;
use gridtide_instants::{Archive, Budget, Failure, Instant, Items, Kept, Schedule, Start, guarded};
use gridtide_language::sql::SqlQuery;
use gridtide_model::WindowSize;
use std::sync::Arc;

/// A large change is made in pieces of this many items or groups. Between them the budget is checked, and the worker's
/// other queries have their turn.
pub(crate) const PIECE: u64 = 16 * 1024;

pub(crate) struct Scans {
    query: Arc<SqlQuery>,
    /// One for each scan.
    windows: Vec<ScanWindow>,
    pub table_version: TableVersion,
    /// One for each of the query's tables.
    tables: Vec<LoadedTable>,
    /// Set while the windows' rows may not be those of the present tables and settings.
    must_follow_tables: bool,
    /// The memory of the tables and their indexes.
    table_bytes: usize,
    pub groups: Groups,
    /// Expressions over groups go by the settings of the query's first stream.
    pub environment: StreamEnvironment,
    /// The version of those settings that the environment has followed.
    followed: Option<u64>,
    max_bytes: usize,
    pub work: u64,
}

#[inline]
fn check_streams(schedule: &Schedule<WaitingItems>) -> Kept {
    schedule.sources.iter().try_for_each(|source| source.items.check())
}

impl Scans {
    pub fn new(query: &Arc<SqlQuery>, start: &Start, budget: Budget) -> Scans {
        Scans {
            query: query.clone(),
            windows: (0..query.scans.len())
                .map(|scan| ScanWindow::new(query, scan))
                .collect(),
            table_version: TableVersion::new(query, start),
            tables: query.tables.iter().map(|_| LoadedTable::default()).collect(),
            must_follow_tables: false,
            table_bytes: 0,
            groups: Groups::new(query),
            environment: StreamEnvironment::default(),
            followed: None,
            max_bytes: budget.bytes,
            work: 0,
        }
    }

    /// Takes some rows of a version of the tables.
    pub fn supply_part(&mut self, statics: &Statics) -> Kept {
        for (table, read) in self.tables.iter_mut().zip(&self.query.tables) {
            guarded(|| table.take(read, statics))?;
        }
        crate::check_memory(self.tables.iter().map(LoadedTable::bytes).sum(), self.max_bytes)
    }

    /// Completes a version of the tables, after any parts of it.
    pub fn finish_supply(&mut self, version: u64) -> Kept {
        self.table_version.supplied = Some(version);
        self.must_follow_tables = true;
        for (table, read) in self.tables.iter_mut().zip(&self.query.tables) {
            guarded(|| table.finish(read))?;
        }
        Ok(())
    }

    #[cold]
    fn follow_tables(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant) {
        self.must_follow_tables = false;
        self.table_bytes = self.tables.iter().map(LoadedTable::bytes).sum();
        let mut context = JoinContext {
            tables: &self.tables,
            environment: &mut self.environment.environment,
        };
        for ((window, clause), holds) in self.windows.iter_mut().zip(&self.query.windows).zip(&instant.holds) {
            let items = &schedule.sources[clause.source].items;
            window.follow_tables(holds.start, items, &mut self.groups, &mut context);
            self.table_bytes += window.joiner.as_ref().map_or(0, Joiner::bytes);
        }
    }

    /// Moves each window by at most `piece` items, and tells whether all are then at the instant.
    #[inline]
    fn move_windows(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant, piece: u64) -> bool {
        let mut is_there = true;
        let mut context = JoinContext {
            tables: &self.tables,
            environment: &mut self.environment.environment,
        };
        for ((window, clause), holds) in self.windows.iter_mut().zip(&self.query.windows).zip(&instant.holds) {
            let items = &schedule.sources[clause.source].items;
            self.work += window.move_towards(holds, piece, items, &mut self.groups, &mut context);
            is_there &= window.next >= holds.end;
        }
        is_there
    }

    /// Takes up the first stream's settings, and tells whether they are new.
    #[inline]
    pub fn follow_settings(&mut self, schedule: &Schedule<WaitingItems>) -> bool {
        let first = &schedule.sources[0];
        let may_have_changed = self.followed.replace(first.settings_version) != self.followed;
        let are_new = may_have_changed && self.environment.follow(&first.grid, &first.timezone);
        if are_new {
            self.groups.note_all_changed();
            self.must_follow_tables = true;
            for joiner in self.windows.iter_mut().flat_map(|window| &mut window.joiner) {
                joiner.forget_indexes();
            }
        }
        are_new
    }

    /// Brings the groups nearer to an instant, and tells whether they are there.
    #[inline]
    pub fn step_towards(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant) -> Result<bool, Failure> {
        check_streams(schedule)?;
        if self.must_follow_tables {
            self.follow_tables(schedule, instant);
        }
        let is_there = self.move_windows(schedule, instant, PIECE);
        match self
            .windows
            .iter()
            .find_map(|window| window.joiner.as_ref()?.failure.as_ref())
        {
            Some(failure) => Err(failure.clone()),
            None => Ok(is_there),
        }
    }

    /// A window of all events would otherwise have its whole history waiting until the first instant that is evaluated.
    pub fn fill_towards(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant) {
        if self.windows.iter().any(|window| window.is_unbounded) {
            self.move_windows(schedule, instant, u64::MAX);
        }
    }

    /// Frees the items that the windows have taken in, and checks the memory, with `bytes_besides`, against the budget.
    pub fn tidy(&mut self, schedule: &mut Schedule<WaitingItems>, bytes_besides: usize) -> Kept {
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
        crate::check_memory(self.size(schedule, bytes_besides).bytes, self.max_bytes)
    }

    pub fn size(&self, schedule: &Schedule<WaitingItems>, bytes_besides: usize) -> WindowSize {
        let waiting: usize = schedule.sources.iter().map(|source| source.bytes()).sum();
        let held: usize = self.windows.iter().map(ScanWindow::bytes).sum();
        WindowSize {
            held: self.windows.iter().map(ScanWindow::len).sum(),
            taken: self.windows.iter().map(|window| window.taken).sum(),
            bytes: waiting + held + self.table_bytes + self.groups.bytes() + bytes_besides,
        }
    }

    pub fn archive(&mut self, schedule: &mut Schedule<WaitingItems>, archive: &mut Archive) -> Kept {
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
