//! How a subscription gets results: it asks for what follows its cursor, one page at a time.
//!
//! Nothing is pushed, so a slow reader holds nothing up.

use super::computation::Computation;
use super::{Context, Purpose, Results, Waiting};
use crate::Reply;
use crate::catalogue::find_query;
use crate::roster::StreamStatus;
use gridtide_engine::{CellQuery, QueryResult};
use gridtide_node::{Now, Post};
use gridtide_proto::format_cursor;
use gridtide_proto::internal::{Catalogue, Checkpoint, QueryEntry, Span};
use gridtide_proto::v1::StreamSettings;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tonic::Status;

const PAGE_ROWS: usize = 8192;
pub(crate) const MAX_REPLAYS: usize = 256;
/// A page that only moves the cursor is held back for this long, in case results follow.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Where a reader stands.
#[derive(Clone, Debug, Default)]
pub struct Read {
    pub query: String,
    /// Tells it from other readers.
    pub reader: u64,
    /// None for the oldest result that is kept.
    pub after: Option<u64>,
    /// It wants nothing past here.
    pub until: Option<u64>,
    /// The query and the span of its last page.
    pub last_page: Option<(u64, u64)>,
}

#[derive(Debug, Default)]
pub struct Page {
    /// The ids of the query and of the span. There is no span, shown as 0, while the query is paused.
    pub source: (u64, u64),
    /// On the first page of a span: the query, its stream's settings, and the top k before `results`.
    pub baseline: Option<(Arc<CellQuery>, StreamSettings, Arc<QueryResult>)>,
    pub results: Vec<Arc<QueryResult>>,
    /// The reader now has every result up to here.
    pub through: u64,
}

impl Read {
    pub fn turn(&mut self, page: &Page) {
        (self.after, self.last_page) = (Some(page.through), Some(page.source));
    }
}

impl Results {
    /// Replies when there is something to read.
    pub fn read(&mut self, read: Read, reply: Reply<Page>, context: &Context) {
        self.stirred.insert(read.query.clone());
        self.waiting.entry(read.query.clone()).or_default().push(Waiting { read, since: context.now.steady, reply });
    }

    pub fn forget_reader(&mut self, reader: u64, post: &mut Post) {
        if let Some(mut replay) = self.computations.remove(&Purpose::Replay { reader }) {
            replay.stop(post);
        }
    }

    pub fn serve_readers(&mut self, context: &mut Context) {
        let (stirred, mut waiting) = (std::mem::take(&mut self.stirred), std::mem::take(&mut self.waiting));
        serve_waiting(stirred, &mut waiting, context.now, |read, has_waited| self.next_page(read, has_waited, context));
        self.waiting = waiting;
    }

    fn next_page(&mut self, read: &Read, has_waited: bool, context: &mut Context) -> Result<Option<Page>, Status> {
        let query = readable_query(context.catalogue, &read.query, read.last_page.map(|(id, _)| id))?;
        if query.graph.is_some() {
            return Err(Status::not_found(format!("query {} has been removed", read.query)));
        }
        let stream = &context.catalogue.streams[&query.streams[0]];
        let Some(status) = context.roster.streams.get(&stream.id) else { return Ok(None) };
        let spans = status.spans_of(query.id);
        let after = read.after.unwrap_or_else(|| spans.first().map_or(status.position(), |span| span.kept_after));
        let span = spans.iter().find(|span| span.end.is_none_or(|end| end > after));
        let start = span.map_or(status.position(), |span| span.start.map_or(0, |start| start.position)).max(after);
        // Spans that retention has dropped may have lain between the two.
        if after < start && after < status.report.retained_after {
            return Err(too_old(&read.query, format_cursor(after)));
        }

        let mut page = Page { source: (query.id, span.map_or(0, |span| span.id)), through: start, ..Page::default() };
        let is_first = read.last_page != Some(page.source);
        let mut is_urgent = is_first;
        if let Some(span) = span {
            let Some(computation) = self.computation_for(read, status, span, start, context.post, context.now)? else {
                return Ok(None);
            };
            let Some(at_start) = computation.log.at(start) else { return Ok(None) };
            page.baseline = is_first
                .then(|| (computation.query.clone(), stream.settings.clone().unwrap_or_default(), at_start.clone()));
            (page.results, page.through) = computation.log.after(start, PAGE_ROWS);
            is_urgent |= !page.results.is_empty() || Some(page.through) == span.end;
        }
        if let Some(until) = read.until.filter(|until| page.through >= *until) {
            page.results.retain(|result| result.cause.position.0 <= until);
            (page.through, is_urgent) = (until.max(after), true);
        }
        Ok((is_urgent || (has_waited && page.through > after)).then_some(page))
    }

    /// The live computation if it still has the results after `start`, and otherwise the reader's replay.
    fn computation_for(
        &mut self,
        read: &Read,
        status: &StreamStatus,
        span: &Span,
        start: u64,
        post: &mut Post,
        now: Now,
    ) -> Result<Option<&Computation>, Status> {
        let stream = status.report.stream;
        let (live, replay) = (Purpose::Live { stream, span: span.id }, Purpose::Replay { reader: read.reader });
        let covers = |purpose: Purpose| {
            self.computations.get(&purpose).is_some_and(|found| found.span == span.id && found.log.from <= start)
        };
        if covers(live) {
            self.forget_reader(read.reader, post);
            return Ok(self.computations.get(&live));
        }
        if !covers(replay) {
            self.forget_reader(read.reader, post);
            if start < span.kept_after {
                return Err(too_old(&read.query, format_cursor(start)));
            }
            if self.computations.range(Purpose::Replay { reader: 0 }..).count() >= MAX_REPLAYS {
                return Err(too_many_replays());
            }
            let cause = span.start.filter(|cause| cause.position == start).or(status.report.latest);
            let new = Computation::new(
                &read.query,
                stream,
                span,
                Checkpoint { through: start, cause, ..Checkpoint::default() },
                true,
                now,
            );
            self.computations.extend(new.map(|new| (replay, new)));
        }
        let Some(computation) = self.computations.get_mut(&replay) else { return Ok(None) };
        if computation.retries.failures > 0 && computation.log.through <= start && start < span.kept_after {
            return Err(too_old(&read.query, format_cursor(start)));
        }
        computation.last_needed = now.steady;
        computation.log.forget(|position, _| position <= start);
        computation.demand(post, now);
        Ok(Some(computation))
    }
}

/// Answers the readers of the `stirred` queries for which `next_page` has something.
pub(crate) fn serve_waiting<R, P>(
    stirred: BTreeSet<String>,
    all: &mut BTreeMap<String, Vec<Waiting<R, P>>>,
    now: Now,
    mut next_page: impl FnMut(&R, bool) -> Result<Option<P>, Status>,
) {
    for name in stirred {
        for waiting in all.remove(&name).into_iter().flatten().filter(|waiting| !waiting.reply.is_closed()) {
            match next_page(&waiting.read, now.since(waiting.since) >= PROGRESS_INTERVAL).transpose() {
                Some(page) => drop(waiting.reply.send(page)),
                None => all.entry(name.clone()).or_default().push(waiting),
            }
        }
    }
}

/// The query of this name, if it is still the one with the id that a reader has been reading.
pub(crate) fn readable_query<'a>(
    catalogue: &'a Catalogue,
    name: &str,
    id: Option<u64>,
) -> Result<&'a QueryEntry, Status> {
    if id.is_some_and(|id| catalogue.queries.get(name).is_none_or(|query| query.id != id)) {
        return Err(Status::not_found(format!("query {name} has been removed")));
    }
    find_query(catalogue, name)
}

pub(crate) fn too_many_replays() -> Status {
    Status::resource_exhausted(format!("{MAX_REPLAYS} subscribers are catching up already; try again"))
}

pub(crate) fn too_old(query: &str, cursor: impl std::fmt::Display) -> Status {
    Status::out_of_range(format!(
        "the results of query {query} after cursor {cursor} are no longer kept. Subscribe from the start or from now, \
         and raise the stream's retention to keep more"
    ))
}
