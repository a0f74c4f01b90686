//! Follows a group of cell queries, and gives each query that has the prefix the results of its own rectangle.
//!
//! `watchers` ranks the rectangles. This file puts their results into messages in order: the current results with which
//! the subscription opens, and then each event's results, with the current result of each revision at its position.

#[cfg(test)]
mod tests;
mod watchers;

use super::cursor::{GroupCursor, Mark};
use super::filling::Filling;
use super::group::{GroupFollower, Options};
use super::order::{Point, Progress};
use crate::cell_results::{Members, Page, Read, Shared};
use crate::registry::Name;
use crate::subscription::bounds::text_or_empty;
use crate::subscription::follower::Stop;
use crate::subscription::{AnyPage, AnyRead, Message, Need, convert};
use gridtide_cells::{Candidate, CellQuery, QueryResult};
use gridtide_model::{BarrierId, BindingId, Cause, Position};
use gridtide_proto::internal::Cut;
use gridtide_proto::v1::{Baseline, StreamSettings, SubscribeResponse};
use std::collections::VecDeque;
use std::sync::Arc;
use tonic::Status;
use watchers::{PartPlace, Watcher, Watchers, queries_missing};

/// What all queries of the group have in common. They differ only in k and in their rectangles.
struct GroupQuery {
    query: Arc<CellQuery>,
    settings: StreamSettings,
}

impl GroupQuery {
    /// The baseline of one query of the group, whose results go on from `rows`.
    fn baseline(&self, watcher: &Watcher, rows: Vec<Candidate>) -> Baseline {
        let query = CellQuery {
            k: watcher.k,
            within: watcher.within,
            ..CellQuery::clone(&self.query)
        };
        let before = QueryResult {
            rows,
            ..QueryResult::default()
        };
        convert::cell_baseline(&query, self.settings.clone(), Some(&before))
    }
}

/// The event after which the rankings are as they are.
#[derive(Default)]
struct LatestEvent {
    cause: Cause,
    read_at_micros: i64,
}

impl LatestEvent {
    fn of(result: &QueryResult) -> LatestEvent {
        LatestEvent {
            cause: result.cause,
            read_at_micros: result.read_at_micros,
        }
    }
}

pub(super) struct CellGroupFollower {
    /// The next request. It is already turned past the page in hand.
    read: Read,
    options: Options,
    cursor: GroupCursor<Position>,
    /// Set by the first page that has a baseline.
    group_query: Option<GroupQuery>,
    watchers: Watchers,
    latest: LatestEvent,
    /// How many messages the follower has begun to fill.
    messages: u64,
    /// The results of the page in hand that are still to be ranked.
    results: VecDeque<Arc<QueryResult>>,
    /// How those results are applied to the rankings.
    shared: Option<Shared>,
    /// Who is in the query group, as of the page in hand.
    members: Option<Members>,
    /// The notices that queries are still due of a failure that the page in hand goes past.
    gaps: VecDeque<(Name, String)>,
}

impl CellGroupFollower {
    pub fn new(read: Read, cursor: GroupCursor<Position>, options: Options) -> CellGroupFollower {
        CellGroupFollower {
            read: Read {
                after: cursor.after,
                ..read
            },
            options,
            cursor,
            group_query: None,
            watchers: Watchers::default(),
            latest: LatestEvent::default(),
            messages: 0,
            results: VecDeque::new(),
            shared: None,
            members: None,
            gaps: VecDeque::new(),
        }
    }

    /// Brings the rankings and the watchers up to the start of a page.
    fn take_page(&mut self, page: Page) {
        self.read.turn(&page);
        if let Some(baseline) = page.baseline {
            self.latest = LatestEvent::of(&baseline.before);
            self.group_query = Some(GroupQuery {
                query: baseline.query,
                settings: baseline.settings,
            });
            // With no watcher left, every query gets a baseline again.
            self.watchers = Watchers::default();
        }
        if let (Some(shared), Some(members)) = (&page.shared, &page.members) {
            let next_revision = self.cursor.next_revision.clone().unwrap_or_default();
            let grid = self.group_query.as_ref().and_then(|group| group.query.grid);
            self.watchers
                .update(shared, grid, members, &self.options, &next_revision);
        } else {
            // The query group is paused, so it has no current results.
            self.cursor.opening = None;
        }
        self.results = page.results.into();
        self.shared = page.shared;
        if let (Some(gap), Some(members)) = (&page.gap, &page.members) {
            let missing = queries_missing(gap, members, &self.options);
            self.gaps = missing.map(|name| (name.clone(), gap.notice(&name))).collect();
        }
        self.members = page.members;
    }

    /// Gives all that the page in hand has. After a stop, the next call goes on from the same place.
    fn give_page(&mut self, filling: &mut Filling) -> Result<(), Stop> {
        while let Some((name, notice)) = self.gaps.front() {
            filling.give_gap(name, notice.clone())?;
            self.gaps.pop_front();
        }
        self.give_opening(filling)?;
        self.give_due(filling)?;
        while let Some(result) = self.results.front().cloned() {
            self.cursor.move_to(result.cause.position.previous());
            self.give_revisions(filling)?;
            self.results.pop_front();
            self.rank(&result);
            self.give_due(filling)?;
        }
        let through = self.read.after.expect("a follower fills messages only from a page");
        self.cursor.move_to(through);
        self.give_revisions(filling)?;
        if let Some(members) = &self.members {
            let has_reached = |cut: &Cut| cut.position() <= through;
            filling.give_failures(
                &members.registry,
                members.query_group,
                &self.options,
                &mut self.cursor.next_failure,
                has_reached,
            )?;
        }
        Ok(())
    }

    /// Gives the current results with which the subscription begins.
    fn give_opening(&mut self, filling: &mut Filling) -> Result<(), Stop> {
        let Some(opening) = self.cursor.opening.clone() else {
            return Ok(());
        };
        let mut next = self.watchers.first_from(&opening.name, BarrierId::START);
        while let Some(index) = next {
            let watcher = &self.watchers[index];
            next = self.watchers.first_from(&watcher.name, watcher.key.barrier.next());
            let is_running = watcher.key.barrier <= opening.barrier && Some(watcher.end) > self.cursor.after;
            if is_running && !self.watchers.top(index).is_empty() {
                self.cursor.opening = Some(Mark::at(opening.barrier, &watcher.name));
                self.give_current(index, filling)?;
            }
        }
        self.cursor.opening = None;
        Ok(())
    }

    /// Gives the current results of the revisions that have begun by the cursor.
    fn give_revisions(&mut self, filling: &mut Filling) -> Result<(), Stop> {
        while let Some(&index) = self.watchers.revisions.front() {
            let watcher = &self.watchers[index];
            let has_begun = Some(watcher.start.position) <= self.cursor.after;
            if !has_begun {
                break;
            }
            let barrier = watcher.key.barrier;
            self.cursor.next_revision = Some(watcher.mark());
            self.give_current(index, filling)?;
            self.watchers.revisions.pop_front();
            self.cursor.next_revision = Some(Mark::past(barrier));
        }
        Ok(())
    }

    /// Moves the rankings past one event.
    fn rank(&mut self, result: &QueryResult) {
        let shared = self
            .shared
            .as_ref()
            .expect("a query group's page says what its results are");
        let first_due = self.cursor.first_due(result.cause.position);
        self.watchers.rank(shared, result, first_due);
        self.latest = LatestEvent::of(result);
    }

    /// Gives the result of the latest event to the watchers that are still due it.
    fn give_due(&mut self, filling: &mut Filling) -> Result<(), Stop> {
        let cause = self.latest.cause;
        while let Some(&index) = self.watchers.due.front() {
            if let Err(stop) = self.give(index, cause, filling) {
                let name = &self.watchers[index].name;
                self.cursor.split_at(cause.position, BindingId::MIN, name);
                return Err(stop);
            }
            self.watchers.due.pop_front();
        }
        Ok(())
    }

    /// Gives a watcher its top k as it stands, though no event has changed it. The query group's latest result may be
    /// from before the membership, and the query's result must not be.
    fn give_current(&mut self, index: usize, filling: &mut Filling) -> Result<(), Stop> {
        let start = self.watchers[index].start;
        let cause = std::cmp::max_by_key(self.latest.cause, start, |cause| cause.position);
        self.give(index, cause, filling)
    }

    /// Gives a watcher its top k as the result of `cause`.
    fn give(&mut self, index: usize, cause: Cause, filling: &mut Filling) -> Result<(), Stop> {
        filling.check_order(&self.watchers[index].departures)?;
        filling.check_room()?;
        let group_query = self
            .group_query
            .as_ref()
            .expect("the first page with results has a baseline");
        let watcher = &mut self.watchers[index];
        let part = part_for(watcher, group_query, filling.message, self.messages);
        let result = QueryResult {
            cause,
            read_at_micros: self.latest.read_at_micros,
            rows: self.watchers.top(index).to_vec(),
        };
        filling.message.add_cell_result(part, &group_query.query, result);
        Ok(())
    }
}

/// The index of a watcher's part in the message with this number. The part is begun if the message has none yet.
fn part_for(watcher: &mut Watcher, group_query: &GroupQuery, message: &mut Message, number: u64) -> usize {
    if let Some(place) = watcher.part
        && place.message == number
    {
        return place.index;
    }
    let rows_before = watcher.baseline.take();
    let index = message.begin_part(SubscribeResponse {
        query: watcher.name.to_string(),
        baseline: rows_before.map(|rows| group_query.baseline(watcher, rows)),
        ..SubscribeResponse::default()
    });
    watcher.part = Some(PartPlace { message: number, index });
    index
}

impl GroupFollower for CellGroupFollower {
    fn request(&self) -> AnyRead {
        AnyRead::Cells(self.read.clone())
    }

    fn take(&mut self, answer: Result<AnyPage, Status>) -> Result<(), Status> {
        self.take_page(answer?.into_cells());
        Ok(())
    }

    fn fill(&mut self, message: &mut Message, progress: &Progress) -> Result<Need, Status> {
        self.messages += 1;
        let outcome = self.give_page(&mut Filling { message, progress });
        for part in &mut message.parts {
            part.response.cursor = text_or_empty(part.last_position());
        }
        match outcome {
            Ok(()) => Ok(Need::after_page(self.cursor.after, self.read.until)),
            Err(stop) => stop.into_need(),
        }
    }

    fn cursor(&self) -> String {
        self.cursor.to_string()
    }

    fn point(&self) -> Point {
        let Some(after) = self.cursor.after else {
            return Point::Start;
        };
        // The cursor may be past a revision whose current result is still to be given.
        match self.watchers.revisions.front().map(|index| &self.watchers[*index]) {
            Some(due) if due.start.position <= after => Point::Position {
                position: due.start.position,
                barrier: due.key.barrier,
            },
            // A page that is still on its way may bring revisions from after the last barrier that has been seen.
            _ => Point::Position {
                position: after,
                barrier: self.read.passed,
            },
        }
    }
}
