//! One SQL query on one worker: its scans and its board, moved from instant to instant.

use crate::board::Board;
use crate::emitter::Emitter;
use crate::items::WaitingItems;
use crate::ranking::Ranking;
use crate::row::Copies;
use crate::scans::{PIECE, Scans};
use crate::tables::Statics;
use gridtide_instants::{
    Archive, Budget, Evaluator, Failure, Instant, Kept, Pause, Schedule, Start, check_result_bytes,
};
use gridtide_language::sql::SqlQuery;
use gridtide_model::{GraphResult, ResultKind, WindowSize};
use std::sync::Arc;

pub struct SqlEvaluator {
    scans: Scans,
    ranking: Ranking,
    /// None for one share of several, which reports its changes for a [`Gatherer`](crate::Gatherer) to merge.
    emitter: Option<Emitter>,
    follows_events: bool,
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
            scans: Scans::new(query, start, budget),
            ranking: Ranking::new(query, board),
            emitter: is_whole.then(|| Emitter::new(query)),
            follows_events: crate::follows_events(query),
            context: (),
        }
    }

    /// Gives the evaluator some rows of a version of its tables.
    pub fn supply_part(&mut self, statics: &Statics) -> Kept {
        self.scans.supply_part(statics)
    }

    /// Completes a version of the tables, after any parts of it.
    pub fn finish_supply(&mut self, version: u64) -> Kept {
        self.scans.finish_supply(version)
    }

    /// The version of the tables that was last completed.
    pub fn statics(&self) -> Option<u64> {
        self.scans.table_version.supplied
    }

    fn emitted_bytes(&self) -> usize {
        self.emitter.as_ref().map_or(0, Emitter::bytes)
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
        self.scans.table_version.awaited_for(instant)
    }

    #[inline]
    fn step_towards(
        &mut self,
        schedule: &Schedule<WaitingItems>,
        instant: &Instant,
        _is_wanted: bool,
    ) -> Result<bool, Failure> {
        let scans = &mut self.scans;
        scans.follow_settings(schedule);
        let are_windows_there = scans.step_towards(schedule, instant)?;
        Ok(are_windows_there
            && self
                .ranking
                .renew(&mut scans.groups, &mut scans.environment.environment, PIECE))
    }

    #[inline]
    fn emit(&mut self, _: &Instant, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        match &mut self.emitter {
            Some(emitter) => emitter.emit(&mut self.ranking.board, is_wanted),
            None => self.report(is_wanted),
        }
    }

    fn fill_towards(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant) -> Kept {
        self.scans.fill_towards(schedule, instant);
        Ok(())
    }

    fn tidy(&mut self, schedule: &mut Schedule<WaitingItems>) -> Kept {
        self.scans.tidy(schedule, self.emitted_bytes())
    }

    fn work(&self) -> u64 {
        self.scans.work
    }

    fn size(&self, schedule: &Schedule<WaitingItems>) -> WindowSize {
        self.scans.size(schedule, self.emitted_bytes())
    }

    fn archive(&mut self, schedule: &mut Schedule<WaitingItems>, archive: &mut Archive) -> Kept {
        self.scans.archive(schedule, archive)
    }
}
