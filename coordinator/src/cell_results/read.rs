//! Makes the next page for a reader of a cell query, from the live computation or from a replay.

use super::computation::CellComputation;
use super::copy::Results;
use super::page::{Gap, Members, Page, PageBaseline, Read, Source};
use super::stretch::{Stream, Stretch, Stretches};
use super::view::{Shared, View};
use super::{CellResults, VersionKey};
use crate::Reply;
use crate::catalogue::Found;
use crate::cluster_status::StreamStatus;
use crate::jobs::Asker;
use crate::jobs::{Attempt, Computation, Context, cannot_recompute, has_failed, readable_query, removed, too_old};
use crate::known_versions::is_finished;
use crate::registry::Registry;
use gridtide_cells::QueryResult;
use gridtide_model::{BarrierId, Position, QueryId, Revision, StreamId, format_cursor};
use gridtide_node::{Now, Post};
use gridtide_proto::internal::CopyKey;
use gridtide_proto::internal::{Cause, Checkpoint};
use std::sync::Arc;
use tonic::Status;

/// A page has about this many rows.
const PAGE_ROWS: usize = 8192;

/// Which of its query's stretches a reader comes to next.
struct Opening<'a> {
    /// The reader's cursor, or for one that has none, the position after which results are kept.
    after: Position,
    /// The page has results after this position. It is past `after` if the query was paused there, or had failed.
    position: Position,
    /// None if the query has no more results for now.
    stretch: Option<&'a Stretch<'a>>,
    /// A failure between the two positions.
    gap: Option<&'a Gap>,
}

/// Where a page begins within a stretch.
struct PageStart<'a> {
    read: &'a Read,
    /// The name of the query group whose results the page has.
    group_name: &'a str,
    stream: Stream<'a>,
    stretch: &'a Stretch<'a>,
    /// The page has results after this position.
    position: Position,
}

impl CellResults {
    /// Takes a request for a page. The reply comes when there is something to read.
    pub fn read(&mut self, read: Read, reply: Reply<Page>, context: &Context) {
        self.readers.add(read, reply, context.now);
    }

    pub fn serve_readers(&mut self, context: &mut Context) {
        let mut readers = std::mem::take(&mut self.readers);
        readers.serve(context.now, |read, attempt| self.next_page(read, attempt, context));
        self.readers = readers;
        self.serve_copies(context);
    }

    /// None if the reader is to go on waiting.
    fn next_page(&mut self, read: &Read, attempt: &mut Attempt, context: &mut Context) -> Result<Option<Page>, Status> {
        let registry = context.registry;
        let known_id = read.last_page.map(|source| source.query);
        let found = readable_query(context.catalogue, registry, &read.query, read.since.is_some(), known_id)?;
        let entry = &context.catalogue.streams[&found.entry().streams[0]];
        let Some(status) = context.cluster_status.streams.get(&entry.id()) else {
            return Ok(None);
        };
        if found.entry().graph.is_some() {
            return Err(removed(&read.query));
        }
        let stream = Stream { entry, status };
        let (query_id, stretches) = match &found {
            Found::Member(registered, _) => (registered.id, Stretches::of_query(registered, registry, stream)),
            Found::Own(group) => {
                let since = read.since.unwrap_or(BarrierId::START);
                (
                    group.id(),
                    Stretches::of_query_group(group.id(), since, registry, stream),
                )
            }
        };
        let Some(opening) = Opening::find(read, &stretches, status)? else {
            return Ok(None);
        };
        if opening.stretch.is_none()
            && let Found::Member(registered, _) = &found
            && let Some(reason) = registered.failure()
        {
            return Err(has_failed(&read.query, reason));
        }

        // With no stretch the query is paused, and the page only moves the cursor to the stream's end.
        let mut page = Page {
            source: Source {
                query: query_id,
                ..Source::default()
            },
            gap: opening.gap.cloned(),
            through: opening.position,
            ..Page::default()
        };
        let mut limit = read.until;
        if read.since.is_some() {
            add_members(&mut page, query_id, entry.id(), registry);
        }
        let mut has_news = page.gap.is_some() || page.passed > read.passed;
        if let (Some(stretch), None) = (opening.stretch, opening.gap) {
            let group = registry.query_group(stretch.group_id);
            attempt.awaited = group.map(|group| group.name.clone()).unwrap_or_default();
            let start = PageStart {
                read,
                group_name: &attempt.awaited,
                stream,
                stretch,
                position: opening.position,
            };
            let is_owned = context.catalogue.owner_of(stretch.group_id) == Some(context.post.identity().id);
            if !is_owned
                && self.awaits_copy(
                    &start,
                    registry,
                    &mut Asker {
                        catalogue: context.catalogue,
                        index: context.index,
                        post: context.post,
                        now: context.now,
                    },
                )
            {
                return Ok(None);
            }
            let results = self.results_for(&start, is_owned, context.post, context.now)?;
            let Some(results) = results.filter(|found| found.log.covers(start.position)) else {
                return Ok(None);
            };
            start.fill(&mut page, results);
            limit = limit.into_iter().chain(stretch.end).chain([stretch.known_until]).min();
            has_news |= !page.results.is_empty();
        }
        if let Some(limit) = limit
            && page.through >= limit
        {
            page.results.retain(|result| result.cause.position <= limit);
            page.through = limit.max(opening.after);
            has_news = true;
        }
        let is_first = read.last_page != Some(page.source);
        let shows_progress = attempt.has_waited && page.through > opening.after;
        Ok((is_first || has_news || shows_progress).then_some(page))
    }

    /// Keeps the copy that a reader of another coordinator's group would read. Tells whether the reader is to wait for it to
    /// begin, or to get the view that the owner is about to choose.
    fn awaits_copy(&mut self, start: &PageStart, registry: &Registry, asker: &mut Asker) -> bool {
        let key = start.copy_key();
        let version = start.stretch.query_version;
        if self.copies.get(key).is_none() && is_finished(start.stream.entry, version) {
            return false;
        }
        self.copies.want(key, start.group_name, asker);
        let Some((copy, _)) = self.copies.get(key) else {
            return true;
        };
        let is_outdated =
            || View::of_query_group(registry, start.stretch.group_id).is_some_and(|view| view != copy.view);
        !copy.view.serves(start.stretch.view) && version.end.is_none() && is_outdated()
    }

    /// The live computation's results or the copy of them, if they still have the reader's next.
    fn live_results(&self, start: &PageStart, is_owned: bool) -> Option<&Results> {
        let results = if is_owned {
            let live = VersionKey::live(start.stream.entry.id(), start.stretch.query_version.id());
            &self.computations.get(live)?.results
        } else {
            self.copies.get(start.copy_key())?.0
        };
        start.is_served_by(results).then_some(results)
    }

    /// The live results if they still have those that the page begins with, and otherwise those of the reader's replay.
    fn results_for(
        &mut self,
        start: &PageStart,
        is_owned: bool,
        post: &mut Post,
        now: Now,
    ) -> Result<Option<&Results>, Status> {
        let Read { query, reader, .. } = start.read;
        let version = start.stretch.query_version;
        if self.live_results(start, is_owned).is_some() {
            self.computations.forget_reader(*reader, post);
            return Ok(self.live_results(start, is_owned));
        }

        let is_retained = start.position >= version.kept_after();
        let too_old = || too_old(query, format_cursor(start.position));
        // A replay that its reader has left behind may need what retention has taken since, and would then never go on.
        let is_usable =
            |found: &CellComputation| start.is_served_by(&found.results) && found.results.log.through >= start.position;
        let new_replay = |room: Result<(), Status>| {
            if !is_retained {
                return Err(too_old());
            }
            room?;
            start.new_replay()
        };
        let replay = self
            .computations
            .replay_for(*reader, is_usable, new_replay, post, now)?;
        if replay.results.log.through <= start.position {
            // A reader that asks again may find workers with more room.
            if let Some(reason) = replay.failure.take() {
                return Err(cannot_recompute(query, format_cursor(start.position), &reason));
            }
            if !is_retained && replay.jobs().is_retrying() {
                return Err(too_old());
            }
        }
        replay.results.log.forget_through(start.position);
        replay.demand(post, now);
        Ok(Some(&replay.results))
    }
}

/// Tells the reader of a whole query group who is in it.
fn add_members(page: &mut Page, group_id: QueryId, stream: StreamId, registry: &Registry) {
    let changed_at = registry
        .query_group(group_id)
        .map_or(BarrierId::START, |group| group.changed_at);
    page.passed = changed_at.min(registry.stamped(stream));
    page.members = Some(Members {
        registry: registry.clone(),
        query_group: group_id,
        stream,
    });
}

impl<'a> Opening<'a> {
    /// None until the stream has placed the barriers that say where the reader's next results are.
    fn find(read: &Read, stretches: &'a Stretches<'a>, status: &StreamStatus) -> Result<Option<Opening<'a>>, Status> {
        // A reader with no cursor begins before any failure that the log still reaches back to, so that it hears of that.
        let oldest_kept = stretches.known.first().map_or(status.position(), Stretch::kept_after);
        let gaps = stretches.gaps.iter().map(|gap| gap.after);
        let retained_gaps = gaps.filter(|after| *after >= status.report.retained_after());
        let after = read
            .after
            .unwrap_or_else(|| retained_gaps.fold(oldest_kept, Position::min));
        let stretch = stretches
            .known
            .iter()
            .find(|stretch| stretch.end.is_none_or(|end| end > after));
        let position = stretch
            .map_or(status.position(), |stretch| stretch.start.position)
            .max(after);
        let gap = stretches.gap_within(after, position);
        let awaits_barrier = stretch.map_or(!stretches.are_all, |stretch| stretch.known_until <= position);
        let awaits_end_of_gap = stretch.is_none() && stretches.gaps.iter().any(|gap| gap.end.is_none());
        if awaits_barrier || awaits_end_of_gap {
            return Ok(None);
        }
        if after < position && after < status.report.retained_after() {
            // Query versions that retention has dropped may have lain between the two positions.
            return Err(too_old(&read.query, format_cursor(after)));
        }
        Ok(Some(Opening {
            after,
            position,
            stretch,
            gap,
        }))
    }
}

impl PageStart<'_> {
    fn copy_key(&self) -> CopyKey {
        CopyKey {
            query: self.stretch.group_id.0,
            version: self.stretch.query_version.id,
            is_stopgap: false,
        }
    }

    fn is_served_by(&self, results: &Results) -> bool {
        results.query_version == self.stretch.query_version.id()
            && results.log.from <= self.position
            && results.view.serves(self.stretch.view)
    }

    fn new_replay(&self) -> Result<CellComputation, Status> {
        let stretch = self.stretch;
        let cause = if stretch.start.position == self.position {
            Some(stretch.start.into())
        } else {
            // The event at this position is not known here. The stream's latest stands in for its times.
            self.stream.status.report.latest.map(|latest| Cause {
                position: self.position.0,
                ..latest
            })
        };
        let from = Checkpoint {
            through: self.position.0,
            cause,
            ..Checkpoint::default()
        };
        match CellComputation::new(
            self.group_name,
            self.stream.entry.id(),
            stretch.query_version,
            stretch.view,
            from,
        ) {
            Ok(computation) => Ok(computation.into_replay()),
            Err(reason) => Err(has_failed(&self.read.query, &reason)),
        }
    }

    /// Fills a page from results whose log covers its start. The caller cuts it short where the stretch ends.
    fn fill(&self, page: &mut Page, results: &Results) {
        let PageStart {
            read,
            stretch,
            position,
            ..
        } = *self;
        page.source.query_version = Some(stretch.query_version.id());
        page.source.membership = Some(stretch.membership);
        let is_first = read.last_page != Some(page.source);
        let view = results.view;
        let is_shared = view != stretch.view || read.since.is_some();

        (page.results, page.through) = results.log.page_after(position, PAGE_ROWS);
        let skipped_to = self.skip_results_before_backtest(page);

        let mut standings = None;
        if is_first || is_shared && (read.last_view != Some(view) || skipped_to.is_some()) {
            let own_bounds = match (read.since, stretch.view) {
                (None, View::Top(_, within)) => within,
                _ => None,
            };
            let grid = results.query.grid.as_ref();
            let is_wanted = |cell| own_bounds.is_none_or(|bounds| bounds.contains(cell, grid));
            let at_start = results.log.at(skipped_to.unwrap_or(position), is_wanted);
            if is_first {
                page.baseline = Some(Box::new(self.baseline(&at_start, is_shared, results)));
            }
            standings = Some(at_start);
        }
        if is_shared {
            page.shared = Some(Shared { view, table: standings });
        }
        let follows_other_results = stretch.is_revision || read.last_page.is_some();
        if is_first && position == stretch.start.position && follows_other_results {
            page.revision = Some(Revision {
                position,
                number: stretch.membership.0 << 32 ^ stretch.query_version.id,
            });
        }
    }

    /// A backtest begins at a restart point, which may be well before the time that it was asked for. This takes the
    /// earlier results out of a page, and returns the position of the last, from which the page then goes on.
    fn skip_results_before_backtest(&self, page: &mut Page) -> Option<Position> {
        let since = self.stretch.query_version.since()?;
        let early = page.results.partition_point(|result| result.cause.time < since);
        let last_early = page.results.drain(..early).next_back()?;
        Some(last_early.cause.position)
    }

    fn baseline(&self, standings: &QueryResult, is_shared: bool, results: &Results) -> PageBaseline {
        // The group's last result may be from before the query joined it.
        let first_event = self.stretch.start;
        let cause = if standings.cause.position < first_event.position {
            first_event
        } else {
            standings.cause
        };
        let rows = if is_shared { Vec::new() } else { standings.rows.clone() };
        PageBaseline {
            query: Arc::new(self.stretch.view.apply(&results.query)),
            settings: self.stream.entry.settings.clone().unwrap_or_default(),
            before: Arc::new(QueryResult {
                cause,
                read_at_micros: standings.read_at_micros,
                rows,
            }),
        }
    }
}
