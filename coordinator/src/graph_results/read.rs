//! How a subscription gets a graph query's results: it asks for what follows its cursor, one page at a time.

use super::computation::Computation;
use super::epoch::Epoch;
use super::{GraphResults, Purpose};
use crate::Reply;
use crate::catalogue::cut_of;
use crate::results::{Context, MAX_REPLAYS, Waiting, readable_query, serve_waiting, too_many_replays, too_old};
use gridtide_node::{Now, Post};
use gridtide_proto::internal::{GraphCursor, GraphResult};
use gridtide_sparql::Plan;
use std::sync::Arc;
use tonic::Status;

/// Rows take many times their packed size as messages, and clients accept 4 MiB by default.
const PAGE_BYTES: usize = 64 << 10;

/// Where a reader stands.
#[derive(Clone, Debug, Default)]
pub struct GraphRead {
    pub query: String,
    /// Tells it from other readers.
    pub reader: u64,
    /// None for the oldest result that is kept.
    pub after: Option<GraphCursor>,
    /// It wants nothing past here.
    pub until: Option<GraphCursor>,
    /// The query's id and the epoch of its last page.
    pub last_page: Option<(u64, u32)>,
    /// It puts the results into the stream that the query makes. Checkpoints wait for it, so it misses nothing.
    pub is_publisher: bool,
}

#[derive(Debug, Default)]
pub struct GraphPage {
    pub source: (u64, u32),
    /// On the first page of a span: its plan, and the last evaluation before `results`.
    pub baseline: Option<(Arc<Plan>, Option<GraphResult>)>,
    pub results: Vec<GraphResult>,
    /// The reader now has every result up to here.
    pub through: GraphCursor,
    /// Why results are missing after `results`, if they are.
    pub gap: Option<String>,
}

impl GraphRead {
    pub fn turn(&mut self, page: &GraphPage) {
        (self.after, self.last_page) = (Some(page.through), Some(page.source));
    }
}

impl GraphResults {
    /// Replies when there is something to read.
    pub fn read(&mut self, read: GraphRead, reply: Reply<GraphPage>, context: &Context) {
        if let Some(((query, _), after)) = read.last_page.zip(read.after).filter(|_| read.is_publisher) {
            self.published.insert(query, after);
        }
        self.stirred.insert(read.query.clone());
        self.waiting.entry(read.query.clone()).or_default().push(Waiting { read, since: context.now.steady, reply });
    }

    pub fn forget_reader(&mut self, reader: u64, post: &mut Post) {
        self.computations.remove(&Purpose::Replay { reader }).into_iter().for_each(|mut replay| replay.stop(post));
    }

    pub fn serve_readers(&mut self, context: &mut Context) {
        let (stirred, mut waiting) = (std::mem::take(&mut self.stirred), std::mem::take(&mut self.waiting));
        serve_waiting(stirred, &mut waiting, context.now, |read, has_waited| self.next_page(read, has_waited, context));
        self.waiting = waiting;
    }

    fn next_page(
        &mut self,
        read: &GraphRead,
        has_waited: bool,
        context: &mut Context,
    ) -> Result<Option<GraphPage>, Status> {
        let Context { catalogue, roster, post, now } = context;
        let query = readable_query(catalogue, &read.query, read.last_page.map(|(id, _)| id))?;
        let graph =
            query.graph.as_ref().ok_or_else(|| Status::not_found(format!("query {} has been removed", read.query)))?;
        if !Epoch::are_all_known(query, catalogue, roster) {
            return Ok(None);
        }
        let oldest = || Epoch::all(query, catalogue, roster).next().map_or(graph.epoch + 1, |epoch| epoch.number);
        let mut after = read.after.unwrap_or_else(|| GraphCursor::start_of(oldest()));
        if read.is_publisher {
            let open = Epoch::all(query, catalogue, roster).find(|epoch| !epoch.is_checkpointed());
            after = after.max(open.map_or(GraphCursor::start_of(graph.epoch + 1), |epoch| epoch.checkpoint()));
        }
        let failed_at = cut_of(graph, graph.epoch)
            .and_then(|cut| cut.last)
            .filter(|_| !graph.failure.is_empty() && !read.is_publisher);
        if failed_at.is_some_and(|cut| after >= cut) {
            return Err(Status::failed_precondition(format!("query {} has failed: {}", read.query, graph.failure)));
        }
        let mut page = GraphPage { source: (query.id, after.epoch), through: after, ..GraphPage::default() };
        let is_first = read.last_page != Some(page.source);
        if after.epoch > graph.epoch || read.until.is_some_and(|until| until <= after && after.is_start()) {
            // It is paused, and the next span has not begun.
            let is_news = read.last_page.is_none() || read.after < Some(after);
            return Ok((is_news || read.until.is_some_and(|until| until <= after)).then_some(page));
        }
        let epoch = Epoch::find(query, after.epoch, catalogue, roster).ok_or_else(|| too_old(&read.query, after))?;
        let Some(computation) = self.computation_for(read, &epoch, after, post, *now)? else { return Ok(None) };
        let log = &computation.log;
        if !log.is_filled && log.through <= after || log.through < after && !computation.is_finished {
            return Ok(None);
        }
        page.baseline = is_first.then(|| (computation.plan.clone(), log.at(after).cloned()));
        (page.results, page.through) = log.after(after, PAGE_BYTES);
        let is_at_end = computation.is_finished && page.through >= log.through;
        if is_at_end && failed_at.is_none_or(|cut| cut.epoch != after.epoch) {
            page.through = GraphCursor::start_of(after.epoch + 1);
            page.gap = cut_of(graph, after.epoch).map(|cut| {
                format!(
                    "query {} failed after cursor {}, so results are missing there: {}",
                    read.query, log.through, cut.reason
                )
            });
        }
        let mut is_urgent = is_first || is_at_end || !page.results.is_empty();
        if let Some(until) = read.until.filter(|until| page.through >= *until) {
            page.results.retain(|result| result.cursor <= Some(until));
            (page.through, is_urgent) = (until.max(after), true);
        } else if !is_at_end && computation.log.kept_after.is_some_and(|kept| page.through.time <= kept) {
            // A cursor from before what is kept could not be resumed from.
            return Ok(None);
        }

        Ok((is_urgent || (has_waited || read.is_publisher) && page.through > after).then_some(page))
    }

    /// The live computation if it still has the results after `after`, and otherwise the reader's replay.
    fn computation_for(
        &mut self,
        read: &GraphRead,
        epoch: &Epoch,
        after: GraphCursor,
        post: &mut Post,
        now: Now,
    ) -> Result<Option<&Computation>, Status> {
        let (live, replay) =
            (Purpose::Live { query: epoch.query.id, epoch: epoch.number }, Purpose::Replay { reader: read.reader });
        let covers = |purpose: Purpose| {
            self.computations
                .get(&purpose)
                .is_some_and(|found| found.span.epoch == epoch.number && found.log.from <= after)
        };
        if covers(live) {
            self.forget_reader(read.reader, post);
            return Ok(self.computations.get(&live));
        } else if !self.computations.contains_key(&live) && !epoch.is_checkpointed() {
            return Ok(None);
        }
        let kept_after = epoch.kept_after().filter(|_| !read.is_publisher);
        if !covers(replay) {
            self.forget_reader(read.reader, post);
            if read.after.is_some() && kept_after.is_some_and(|kept| after.time <= kept) {
                return Err(too_old(&read.query, after));
            } else if self.computations.range(Purpose::Replay { reader: 0 }..).count() >= MAX_REPLAYS {
                return Err(too_many_replays());
            }
            let Some(mut new) = Computation::new(&read.query, epoch, after, true, now) else { return Ok(None) };
            new.log.kept_after = kept_after;
            self.computations.insert(replay, new);
        }
        let Some(computation) = self.computations.get_mut(&replay) else { return Ok(None) };
        let position = computation.log.through;
        if kept_after > computation.log.kept_after
            && computation.job.is_none()
            && kept_after >= Some(position.time)
            && position <= after
        {
            return Err(too_old(&read.query, after));
        } else if let Some(failure) = computation.failure.as_ref().filter(|_| position <= after) {
            return Err(Status::failed_precondition(format!(
                "the results of query {} after cursor {after} cannot be recomputed: {failure}",
                read.query
            )));
        }
        computation.last_needed = now.steady;
        computation.log.forget(|cursor, _| cursor <= after);
        computation.demand(post, now);
        Ok(Some(computation))
    }
}
