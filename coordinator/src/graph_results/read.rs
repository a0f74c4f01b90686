//! Makes the next page for a reader of a graph query, from the live computation or from a replay.
//!
//! A page stays within one epoch. The last page of an epoch moves the reader's cursor to the start of the next.

use super::computation::{Coverage, GraphComputation, Replay};
use super::copy::Results;
use super::epoch::Epoch;
use super::execution_mode::Scope;
use super::log::{GraphLog, OVERHEAD_BYTES};
use super::page::{GraphPage, GraphRead};
use super::reader_view::{Lookup, ReaderView};
use super::{GraphResults, VersionKey};
use crate::Reply;
use crate::catalogue::next_epoch;
use crate::jobs::{Asker, Attempt, Context, Purpose, cannot_recompute, gap_notice, has_failed, too_old};
use crate::registry::Registry;
use gridtide_model::{BarrierId, GraphCursor, GraphResult, MemberResult, Millis, ResultKind};
use gridtide_node::{Now, Post};
use std::sync::Arc;
use tonic::Status;

/// A page has about this much of its reader's results, packed.
const PAGE_BYTES: usize = 64 << 10;
/// A member's page may pass over this much of its query group's results.
const SCANNED_BYTES: usize = 16 << 20;

/// Where a reader's next page begins.
struct PageStart<'a> {
    read: &'a GraphRead,
    view: &'a ReaderView<'a>,
    epoch: &'a Epoch<'a>,
    registry: &'a Registry,
    /// The reader's cursor, as the catalogue's entry numbers its epochs.
    after: GraphCursor,
}

/// What a reader's next page is made from.
struct Source<'a> {
    results: Results<'a>,
    /// Set if the results are a stopgap's.
    coverage: Option<Coverage>,
    /// The cursor to read after.
    from: GraphCursor,
}

/// What has been found out while a page was filled.
struct Filled {
    /// The reader has no more results in this epoch.
    is_at_end: bool,
    /// The page is worth sending at once.
    has_news: bool,
    /// A reader could come back with the page's cursor. One from before what retention keeps would be refused.
    is_resumable: bool,
}

impl GraphResults {
    /// Takes a request for a page. The reply comes when there is something to read.
    pub fn read(&mut self, read: GraphRead, reply: Reply<GraphPage>, context: &Context) {
        // A publisher asks for more only once the made stream has all that it was given.
        if read.is_publisher
            && let Some((query, after)) = read.query_id.zip(read.after)
        {
            self.published.insert(query, after);
        }
        self.readers.add(read, reply, context.now);
    }

    pub fn serve_readers(&mut self, context: &mut Context) {
        let mut readers = std::mem::take(&mut self.readers);
        readers.serve(context.now, |read, attempt| {
            let Some(mut page) = self.next_page(read, attempt, context)? else {
                return Ok(None);
            };
            if read.since.is_some() {
                page.members = Some(context.registry.clone());
            }
            Ok(Some(page))
        });
        self.readers = readers;
        self.serve_copies(context);
    }

    /// None if the reader is to go on waiting.
    fn next_page(
        &mut self,
        read: &GraphRead,
        attempt: &mut Attempt,
        context: &mut Context,
    ) -> Result<Option<GraphPage>, Status> {
        let view = match ReaderView::find(read, context.catalogue, context.registry, context.cluster_status)? {
            Lookup::Of(view) => view,
            Lookup::Paused { query_id, after } => return Ok(read.paused_page(query_id, after)),
            Lookup::Unknown => return Ok(None),
        };
        let after = view.in_entry(view.after);
        if let Some(cut) = &view.failure
            && cut.last() <= Some(after)
        {
            return Err(has_failed(&read.query, &cut.reason));
        }
        let is_paused = after.epoch >= next_epoch(view.graph());
        if is_paused {
            return Ok(read.paused_page(view.id, view.after));
        }
        if view.after.is_start() && read.has_ended_at(view.after) {
            // The query has had no instant. Its text tells a reader of the current result that it is not paused.
            let wants_text = read.wants_current && !view.is_whole_group();
            let text = wants_text.then(|| match &view.membership {
                Some(membership) => context.registry.text(membership),
                None => view.entry.text.clone(),
            });
            let page = read.paused_page(view.id, view.after);
            return Ok(page.map(|page| GraphPage { text, ..page }));
        }
        view.name.clone_into(&mut attempt.awaited);
        let epoch = Epoch::find(view.entry, after.epoch, context.catalogue, context.cluster_status);
        let epoch = epoch.ok_or_else(|| too_old(&read.query, view.after))?;
        let start = PageStart {
            read,
            view: &view,
            epoch: &epoch,
            registry: context.registry,
            after,
        };

        let mut page = GraphPage {
            query_id: view.id,
            epoch: view.after.epoch,
            through: view.after,
            ..GraphPage::default()
        };
        if start.last_before_cut().is_some_and(|last| last <= after) {
            let filled = Filled {
                is_at_end: true,
                has_news: true,
                is_resumable: true,
            };
            return Ok(start.conclude(page, filled, attempt));
        }
        let is_owned = context.catalogue.owner_of(view.entry.id()) == Some(context.post.identity().id);
        if !is_owned {
            let mut asker = Asker {
                catalogue: context.catalogue,
                index: context.index,
                post: context.post,
                now: context.now,
            };
            self.keep_copies(&start, &mut asker);
        }
        let Some(source) = self.source_for(&start, is_owned, context.post, context.now)? else {
            return Ok(None);
        };
        let Source {
            results,
            coverage,
            from,
        } = source;
        let log = results.log;
        let is_filling = !log.is_filled() && log.through <= from;
        let is_behind_reader = log.through < from && !results.is_finished;
        if is_filling || is_behind_reader {
            return Ok(None);
        }
        if read.takes_any_stopgap {
            page.coverage = coverage;
        }
        start.introduce(&mut page, log, from);
        if read.wants_current && view.is_whole_group() {
            return Ok(Some(page));
        }
        let filled = start.fill(&mut page, results, from);
        Ok(start.conclude(page, filled, attempt))
    }

    /// Keeps the copies that a reader of another coordinator's entry may read.
    fn keep_copies(&mut self, start: &PageStart, asker: &mut Asker) {
        let key = start.epoch.key();
        let live = self.copies.get(key.of_copy(false)).map(|(_, place)| place);
        if live.is_some() || !start.epoch.is_checkpointed() {
            self.copies.want(key.of_copy(false), start.view.name, asker);
        }
        if live.is_some_and(|live| live.has_stopgap) {
            self.copies.want(key.of_copy(true), start.view.name, asker);
        }
    }

    /// The results of a query version's live computation or its stopgap, here or in a copy, with a stopgap's coverage.
    fn shared_results(
        &self,
        key: VersionKey,
        is_stopgap: bool,
        is_owned: bool,
    ) -> Option<(Results<'_>, Option<Coverage>)> {
        if !is_owned {
            let (_, live) = self.copies.get(key.of_copy(false))?;
            if is_stopgap && !live.has_stopgap {
                return None;
            }
            return self.copied(key.of_copy(is_stopgap));
        }
        let purpose = if is_stopgap {
            Purpose::Stopgap(key)
        } else {
            Purpose::Live(key)
        };
        let computation = self.computations.get(purpose)?;
        Some((Results::of(computation), computation.coverage()))
    }

    /// The live results or those of their stopgap if they still have what the reader lacks, and otherwise those of the reader's
    /// replay. None while it is not known whether the live results will serve.
    fn source_for(
        &mut self,
        start: &PageStart,
        is_owned: bool,
        post: &mut Post,
        now: Now,
    ) -> Result<Option<Source<'_>>, Status> {
        let key = start.epoch.key();
        let reader = start.read.reader;
        let stopgap = self.shared_results(key, true, is_owned);
        let takes_stopgap =
            stopgap.is_some_and(|(results, coverage)| start.is_served_by_stopgap(results.log, coverage));
        let takes_live = match self.shared_results(key, false, is_owned) {
            _ if takes_stopgap => false,
            None if !start.epoch.is_checkpointed() => return Ok(None),
            Some((live, _)) if start.awaits_baseline_of(live.log) => return Ok(None),
            live => live.is_some_and(|(live, _)| start.is_served_by_live(live.log)),
        };
        if takes_stopgap || takes_live {
            self.computations.forget_reader(reader, post);
            let shared = self.shared_results(key, takes_stopgap, is_owned);
            return Ok(shared.map(|(results, coverage)| Source {
                results,
                coverage,
                from: start.after.max(results.log.from),
            }));
        }

        let new_replay = |room: Result<(), Status>| {
            if start.is_too_old() {
                return Err(too_old(&start.read.query, start.view.after));
            }
            // Subscribers must not be able to keep a made stream from its results.
            if !start.read.is_publisher {
                room?;
            }
            Ok(start.new_replay())
        };
        let is_usable = |found: &GraphComputation| start.is_served_by_replay(found);
        let replay = self.computations.replay_for(reader, is_usable, new_replay, post, now)?;
        if let Err(refusal) = start.check_replay_can_go_on(replay) {
            // A reader that asks again may find workers with more room.
            self.computations.forget_reader(reader, post);
            return Err(refusal);
        }
        let replay = self.computations.get_mut(Purpose::Replay { reader });
        let replay = replay.expect("the replay was found or made");
        replay.log.forget_through(start.after);
        replay.demand(post, now);
        Ok(Some(Source {
            results: Results::of(replay),
            coverage: None,
            from: start.after,
        }))
    }
}

/// The choice between the live computation and a replay.
impl PageStart<'_> {
    /// The time after which retention keeps what this reader's results are computed from. None if it has taken nothing.
    fn kept_after(&self) -> Option<Millis> {
        // Retention waits for a publisher.
        if self.read.is_publisher {
            None
        } else {
            self.epoch.kept_after()
        }
    }

    /// A time that none of the reader's results is before, if one is known: the time that it has asked for, or that at
    /// which its query joined the group.
    fn first_time(&self) -> Option<Millis> {
        self.epoch
            .time_before(self.view.since, self.registry)
            .max(self.read.from_time)
    }

    /// Whether retention has taken results after the reader's cursor.
    fn is_too_old(&self) -> bool {
        let Some(kept_after) = self.kept_after() else {
            return false;
        };
        let first_wanted = self.after.time.max(self.first_time().unwrap_or(Millis::NEVER));
        self.read.after.is_some() && first_wanted <= kept_after
    }

    /// A live log that begins after the reader's cursor still serves a query that joined after all that the log lacks.
    /// Only its baseline shows whether that is so.
    fn awaits_baseline_of(&self, log: &GraphLog) -> bool {
        !log.is_filled() && log.from > self.after && self.view.since > self.epoch.barrier()
    }

    fn is_served_by_stopgap(&self, log: &GraphLog, coverage: Option<Coverage>) -> bool {
        let suffices = |coverage: Coverage| {
            self.read.takes_any_stopgap || coverage.covers(self.view, &self.read.prefix, self.registry)
        };
        self.is_served_by_live(log) && coverage.is_some_and(suffices)
    }

    fn is_served_by_live(&self, log: &GraphLog) -> bool {
        let has_results = log.from <= self.after || log.is_filled() && log.forgotten_barrier() < self.view.since;
        if !has_results || !self.read.wants_current {
            return has_results;
        }
        // A binding may have come after the last evaluation. A replay then evaluates it, if retention allows.
        let has_current = self
            .evaluation(log, self.after)
            .is_none_or(|evaluation| self.view.is_in(&evaluation, self.registry));
        has_current || self.is_too_old()
    }

    /// The last evaluation up to `cursor`. A sparse one is filled in for the reader's bindings, if that can be done.
    fn evaluation(&self, log: &GraphLog, cursor: GraphCursor) -> Option<Arc<GraphResult>> {
        let last = log.at(cursor)?;
        let wanted = last
            .is_sparse
            .then(|| self.view.bindings(&self.read.prefix, self.registry));
        let Some(members) = wanted.flatten().and_then(|wanted| log.latest_parts(cursor, wanted)) else {
            return Some(last.clone());
        };
        Some(Arc::new(GraphResult {
            members,
            // A blank of no template says that this is the evaluation of a whole group.
            blanks: vec![MemberResult::default()],
            table: last.table.clone(),
            ..**last
        }))
    }

    fn is_served_by_replay(&self, replay: &GraphComputation) -> bool {
        let is_of_reader = replay.key() == self.epoch.key() && replay.scope == self.view.scope;
        // A reader of the oldest results has lost none when retention overtakes its replay. It begins further on.
        let must_begin_again = self.read.after.is_none() && replay.is_overtaken(self.epoch);
        // A replay that has passed over its first instants may lack the evaluation.
        let may_lack_current = self.read.wants_current && replay.quiet_until().is_some();
        is_of_reader && replay.log.from <= self.after && !must_begin_again && !may_lack_current
    }

    fn new_replay(&self) -> GraphComputation {
        let first_time = self.first_time();
        let kept_after = self.kept_after().filter(|kept| Some(*kept) >= first_time);
        let before_first = first_time.map(|time| time - Millis(1));
        let replay = Replay {
            since: self.view.since,
            quiet_until: if self.read.wants_current { None } else { before_first },
            until: self.last_before_cut(),
            may_be_overtaken: !self.read.is_publisher,
        };
        let log = GraphLog::starting_at(self.after, kept_after);
        GraphComputation::replay(self.view.name, self.epoch, self.view.scope.clone(), log, replay)
    }

    /// Refuses a reader that has had all that its replay holds, if the replay can compute no more.
    fn check_replay_can_go_on(&self, replay: &GraphComputation) -> Result<(), Status> {
        if replay.log.through > self.after {
            return Ok(());
        }
        let query = &self.read.query;
        let cursor = self.view.after;
        if replay.is_overtaken(self.epoch) {
            return Err(too_old(query, cursor));
        }
        match &replay.failure {
            Some(failure) => Err(cannot_recompute(query, cursor, failure)),
            None => Ok(()),
        }
    }
}

/// The filling of the page.
impl PageStart<'_> {
    /// Whether the reader has yet to be given the text of this epoch.
    fn is_first(&self) -> bool {
        self.read.known_epoch != Some(self.view.after.epoch)
    }

    /// If a failure cuts the epoch short for this reader: the last cursor before it.
    fn last_before_cut(&self) -> Option<GraphCursor> {
        self.view.cut(self.epoch.number)?.last()
    }

    /// Adds what comes before the results: the query's text, and the evaluation at `from` if that was asked for.
    fn introduce(&self, page: &mut GraphPage, log: &GraphLog, from: GraphCursor) {
        if self.is_first() {
            page.text = Some(match &self.view.membership {
                Some(membership) => self.registry.text(membership),
                None => self.epoch.text().to_owned(),
            });
            page.revision = self.view.revision(self.epoch);
        }
        if self.read.wants_current
            && let Some(evaluation) = self.evaluation(log, from)
        {
            page.lacks_current = !self.view.is_in(&evaluation, self.registry);
            page.current = self.view.part(&evaluation);
        }
    }

    /// Adds the reader's results after `from`, and moves the page's cursor past them.
    fn fill(&self, page: &mut GraphPage, results: Results, from: GraphCursor) -> Filled {
        let log = results.log;
        let last = self.last_before_cut();
        let limit = last.into_iter().chain(results.horizon).min();
        let through = self.add_results(page, log, from, limit);
        page.through = self.view.own(through).max(self.view.after);

        let mut is_at_end = last.is_some_and(|last| through >= last);
        let has_whole_log = through >= log.through;
        if has_whole_log {
            let has_left_group = self
                .view
                .membership
                .as_ref()
                .is_some_and(|membership| results.passed >= membership.until);
            is_at_end |= results.is_finished || has_left_group;
            page.passed = page.passed.max(results.passed);
        }
        let has_results = !page.results.is_empty() || !page.shared.is_empty();
        // A reader that has only passed over other members' results is to come back for more at once.
        let has_scanned = !has_whole_log && through > from;
        let has_passed_barrier = self.read.passed.is_some_and(|known| page.passed > known);
        Filled {
            is_at_end,
            has_news: self.is_first() || has_results || has_scanned || has_passed_barrier,
            is_resumable: log.kept_after().is_none_or(|kept| through.time > kept),
        }
    }

    /// Adds results after `from` and up to `limit`, and returns the cursor through which those are all of the reader's.
    fn add_results(
        &self,
        page: &mut GraphPage,
        log: &GraphLog,
        from: GraphCursor,
        limit: Option<GraphCursor>,
    ) -> GraphCursor {
        let max_bytes = if self.view.membership.is_some() {
            SCANNED_BYTES
        } else {
            PAGE_BYTES
        };
        let (mut results, through) = log.page_after(from, max_bytes);
        let through = limit.map_or(through, |limit| through.min(limit)).max(from);
        results.retain(|result| result.cursor <= through);
        page.passed = results.last().map_or(BarrierId::START, |result| result.barrier);
        if self.view.scope == Scope::QueryGroup {
            results.retain(|result| matches!(result.kind, ResultKind::Shown | ResultKind::Quiet));
            page.shared = results;
            return through;
        }

        let mut bytes = 0;
        for result in &results {
            let Some(own) = self.wanted_part(result) else { continue };
            bytes += own.table.len() + OVERHEAD_BYTES;
            page.results.push(Arc::unwrap_or_clone(own));
            if bytes >= PAGE_BYTES {
                page.passed = result.barrier;
                return result.cursor;
            }
        }
        through
    }

    /// The reader's own part of a result, unless it has none or no use for it.
    fn wanted_part(&self, result: &Arc<GraphResult>) -> Option<Arc<GraphResult>> {
        if self
            .view
            .membership
            .as_ref()
            .is_some_and(|membership| !membership.has(result))
        {
            return None;
        }
        let part = self.view.part(result)?;
        let is_no_result = part.kind == ResultKind::Baseline && result.kind != ResultKind::Baseline;
        let is_skipped = is_no_result || self.read.skips_quiet && part.kind == ResultKind::Quiet;
        (!is_skipped).then_some(part)
    }

    /// Ends the page where the epoch or the reader ends, and returns it unless it is not worth sending yet.
    fn conclude(&self, mut page: GraphPage, filled: Filled, attempt: &Attempt) -> Option<GraphPage> {
        // A query that has failed in this epoch stays at its cut, so that the reader's next request is told why.
        let fails_later = |last: GraphCursor| last.epoch > self.epoch.number;
        let goes_on = self
            .view
            .failure
            .as_ref()
            .is_none_or(|failure| failure.last().is_some_and(fails_later));
        if filled.is_at_end && goes_on {
            self.move_to_next_epoch(&mut page);
        }
        if let Some(until) = self.read.until
            && page.through >= until
        {
            page.results.retain(|result| result.cursor <= until);
            page.shared.retain(|result| result.cursor <= until);
            if page.through > until {
                page.passed = BarrierId::START;
            }
            page.through = until.max(self.view.after);
            return Some(page);
        }
        if filled.is_at_end {
            return Some(page);
        }
        let shows_progress = (attempt.has_waited || self.read.is_publisher) && page.through > self.view.after;
        (filled.is_resumable && (filled.has_news || shows_progress)).then_some(page)
    }

    fn move_to_next_epoch(&self, page: &mut GraphPage) {
        if let Some(cut) = self.view.cut(self.epoch.number)
            && cut.last().is_some_and(|last| last.epoch == self.epoch.number)
        {
            page.gap = Some(gap_notice(&self.read.query, page.through, &cut.reason));
        }
        page.through = GraphCursor::start_of(self.view.after.epoch + 1);
        page.passed = BarrierId::START;
    }
}
