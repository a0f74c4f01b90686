//! One subscription to all queries with a prefix. It reads each of their families once, and deals its results out here,
//! away from the core's thread.

use super::Api;
use super::deal_cells::CellDealer;
use super::deal_graphs::GraphDealer;
use super::subscribe::{ReaderId, cursor_in};
use crate::describe_queries::Group;
use crate::graph_results::GraphRead;
use crate::results::Read;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use gridtide_node::HEARTBEAT;
use gridtide_proto::internal::GraphCursor;
use gridtide_proto::v1::{Start, SubscribeAllRequest, SubscribeAllResponse};
use gridtide_proto::{format_cursor, parse_cursor};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

/// How soon it finds a family that is new.
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);

pub(super) type AllResponses = ReceiverStream<Result<SubscribeAllResponse, Status>>;
type Outlet = mpsc::Sender<Result<SubscribeAllResponse, Status>>;

/// One family, as one subscription reads it.
struct Task<'a> {
    request: &'a SubscribeAllRequest,
    outlet: &'a Outlet,
    group: Group,
    /// Empty for the oldest result, and for no end.
    after: String,
    until: String,
}

impl Api {
    pub(super) fn subscribe_to_prefix(&self, request: SubscribeAllRequest) -> Result<AllResponses, Status> {
        let place = self.take_places(1)?;
        let (api, (outlet, responses)) = (self.clone(), mpsc::channel(3));
        let last_word = outlet.clone().try_reserve_owned().expect("the channel is new");
        tokio::spawn(async move {
            tokio::select! {
                outcome = api.follow_prefix(&request, &outlet) => drop(outcome.map_err(|status| last_word.send(Err(status)))),
                () = outlet.closed() => {}
            }
            drop(place);
        });
        Ok(ReceiverStream::new(responses))
    }

    async fn groups(&self, prefix: &str) -> Result<Vec<Group>, Status> {
        let prefix = prefix.to_owned();
        self.look(move |overview| Ok(overview.groups(&prefix))).await
    }

    /// Each group's cursor once it has made all it can of what is acknowledged now.
    async fn ends(&self, groups: &[Group]) -> Result<BTreeMap<String, String>, Status> {
        let (mut barriers, mut ends) = (BTreeMap::new(), BTreeMap::new());
        for stream in groups.iter().flat_map(|group| &group.streams).collect::<BTreeSet<_>>() {
            self.settle_derived(stream).await?;
            barriers.insert(stream, self.settled_barrier(stream, true).await?);
        }
        for Group { name, streams, is_graph, .. } in groups {
            let end = match is_graph {
                true => self
                    .reach(name.clone(), streams.iter().map(|stream| barriers[stream].last_input).collect())
                    .await
                    .map(|end| end.to_string()),
                false => Ok(format_cursor(
                    barriers[&streams[0]].published.as_ref().map_or(0, |published| published.position),
                )),
            };
            match end {
                Err(status) if status.code() == Code::NotFound => {}
                end => drop(ends.insert(name.clone(), end?)),
            }
        }
        Ok(ends)
    }

    async fn follow_prefix(&self, request: &SubscribeAllRequest, outlet: &Outlet) -> Result<(), Status> {
        let mut groups = self.groups(&request.prefix).await?;
        let is_from_now = request.start() != Start::Oldest;
        let ends = if is_from_now || request.until_caught_up { self.ends(&groups).await? } else { BTreeMap::new() };
        let mut cursors = if is_from_now { ends.clone() } else { BTreeMap::new() };
        cursors.extend(request.after.clone());
        self.send_all(outlet, SubscribeAllResponse { cursors: cursors.clone(), ..SubscribeAllResponse::default() })
            .await?;

        let (mut followed, mut tasks) = (BTreeSet::new(), FuturesUnordered::new());
        let mut searches = tokio::time::interval_at(tokio::time::Instant::now() + SEARCH_INTERVAL, SEARCH_INTERVAL);
        searches.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            for group in groups.drain(..).filter(|group| followed.insert(group.name.clone())) {
                let until = ends.get(&group.name).filter(|_| request.until_caught_up).cloned().unwrap_or_default();
                let after = cursors.remove(&group.name).unwrap_or_default();
                tasks.push(self.follow_group(Task { request, outlet, group, after, until }));
            }
            tokio::select! {
                Some(ended) = tasks.next() => drop(followed.remove(&ended?)),
                _ = searches.tick(), if !request.until_caught_up => groups = self.groups(&request.prefix).await?,
                else => return Ok(()),
            }
        }
    }

    /// Returns the group's name when it has ended.
    async fn follow_group(&self, mut task: Task<'_>) -> Result<String, Status> {
        let (name, prefix) = (task.group.name.clone(), task.request.prefix.clone());
        let since = match task.group.family.filter(|_| task.after.is_empty()) {
            None => (0, 0),
            Some(family) => {
                let registry = self.look(|overview| Ok(overview.registry.clone())).await?;
                let seats = registry
                    .members(family, &prefix)
                    .flat_map(|(_, listing)| &listing.seats)
                    .filter(|seat| seat.family == family);
                block_in_place(|| seats.map(|seat| (seat.from, seat.epochs.start)).min().unwrap_or_default())
            }
        };
        loop {
            let outcome = if task.group.is_graph {
                self.follow_graphs(&mut task, since).await
            } else {
                self.follow_cells(&mut task, since.0).await
            };
            match outcome {
                // Only so many families can be read from the log at one time.
                Err(status) if status.code() == Code::ResourceExhausted => tokio::time::sleep(HEARTBEAT).await,
                Err(status) if status.code() == Code::NotFound => {
                    let cursors = [(name.clone(), String::new())].into();
                    return self
                        .send_all(task.outlet, SubscribeAllResponse { cursors, ..SubscribeAllResponse::default() })
                        .await
                        .map(|()| name);
                }
                outcome => return outcome.map(|()| name),
            }
        }
    }

    async fn follow_graphs(&self, task: &mut Task<'_>, since: (u64, u32)) -> Result<(), Status> {
        let (reader, mut dealer) = (ReaderId(self, rand::random()), GraphDealer::new(task.request, &task.group.name));
        let (after, until) = (cursor_in(&task.after, GraphCursor::parse)?, cursor_in(&task.until, GraphCursor::parse)?);
        let skips_quiet = !task.request.include_empty;
        let mut read = GraphRead {
            query: task.group.name.clone(),
            reader: reader.1,
            after,
            until,
            since: Some(since),
            skips_quiet,
            ..GraphRead::default()
        };
        while until.is_none() || read.after < until {
            let next = read.clone();
            let page = match self.core.ask(move |core, reply, now| core.read_graph(next, reply, now)).await {
                // A query with an entry of its own has failed, which must not end the others' results.
                Err(status) if status.code() == Code::FailedPrecondition && task.group.family.is_none() => {
                    if until.is_some() {
                        return Ok(());
                    }
                    tokio::time::sleep(SEARCH_INTERVAL).await;
                    continue;
                }
                page => page?,
            };
            read.turn(&page);
            let (through, has_work) = (page.through.to_string(), dealer.takes_long(&page));
            let deal = || dealer.deal(page, &self.recogniser);
            let responses = if has_work { block_in_place(deal) } else { ({ deal })() }?;
            self.send_part(task, responses, through).await?;
        }
        Ok(())
    }

    async fn follow_cells(&self, task: &mut Task<'_>, since: u64) -> Result<(), Status> {
        let (reader, mut dealer) = (ReaderId(self, rand::random()), CellDealer::new(task.request));
        let (after, until) = (cursor_in(&task.after, parse_cursor)?, cursor_in(&task.until, parse_cursor)?);
        let mut read = Read {
            query: task.group.name.clone(),
            reader: reader.1,
            after,
            until,
            since: Some(since),
            ..Read::default()
        };
        while until.is_none() || read.after < until {
            let next = read.clone();
            let page = self.core.ask(move |core, reply, now| core.read(next, reply, now)).await?;
            read.turn(&page);
            block_in_place(|| dealer.begin(&page));
            let mut rest = &page.results[..];
            loop {
                let (responses, position) =
                    if rest.is_empty() { (Vec::new(), 0) } else { block_in_place(|| dealer.deal(&page, &mut rest)) };
                self.send_part(task, responses, format_cursor(if rest.is_empty() { page.through } else { position }))
                    .await?;
                if rest.is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn send_part(
        &self,
        task: &mut Task<'_>,
        responses: Vec<gridtide_proto::v1::SubscribeResponse>,
        cursor: String,
    ) -> Result<(), Status> {
        task.after.clone_from(&cursor);
        self.send_all(
            task.outlet,
            SubscribeAllResponse { responses, cursors: [(task.group.name.clone(), cursor)].into() },
        )
        .await
    }

    async fn send_all(&self, outlet: &Outlet, response: SubscribeAllResponse) -> Result<(), Status> {
        let sent = outlet.send_timeout(Ok(response), self.limits.subscriber_timeout).await;
        sent.map_err(|_| Status::unavailable("this subscriber reads too slowly; continue after its cursors"))
    }
}
