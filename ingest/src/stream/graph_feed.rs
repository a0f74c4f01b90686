//! The feed of a graph query, which sends the projected batches of one stream.

use super::feed::{Feed, KEEP_ALIVE, Pumped};
use super::walk::{CommittedLog, Stop, Walk, weight};
use super::{Accepted, StreamMachine, refill};
use gridtide_model::{EntryIndex, EventBatch, FeedId, Position, Settings, Tally, VersionId};
use gridtide_node::{NodeId, Now, ROUNDS_IN_FLIGHT, Timer};
use gridtide_plans::{Place, Plan, Selector};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Demand, GraphRound, JobId, JobPlan, QueryVersion, RestartPoint};
use gridtide_rdf::projected_batch::ProjectedBatch;
use std::sync::Arc;

/// A round is full at this many bytes.
const ROUND_BYTES: usize = 256 << 10;
/// No step of filling a round reads more events or more bytes of graphs than these.
const STEP_EVENTS: usize = 1024;
const STEP_BYTES: usize = 1 << 20;
const MAX_STEPS_PER_ROUND: usize = 1024;
const MAX_READ_PER_ROUND: usize = 4 << 20;
/// A full round counts as this many trips, like that of a cell query on one worker.
const FULL_ROUND_TRIPS: usize = 8192;

/// Turns a stream's entries into one query version's projected batches.
pub struct Projector {
    selector: Selector,
    /// The position and the counts after the last entry.
    position: Position,
    tally: Tally,
    /// The settings of the last entry.
    settings: Option<Arc<Settings>>,
    is_past_history: bool,
    has_ended: bool,
}

impl Projector {
    /// A projector for the entries after `point`.
    pub fn new(plan: &Arc<Plan>, source: usize, shares: u32, point: &RestartPoint) -> Projector {
        Projector {
            selector: Selector::new(plan, source, shares),
            position: point.position(),
            tally: point.tally(),
            settings: None,
            is_past_history: false,
            has_ended: false,
        }
    }

    /// Cuts a projected batch for each worker out of `rows` of an entry, or none if the query version does not read it.
    pub fn cut(
        &mut self,
        query_version: &QueryVersion,
        entry: &Accepted,
        rows: std::ops::Range<usize>,
    ) -> Vec<ProjectedBatch> {
        let is_joint = query_version.graph_needs().is_some_and(|needs| needs.is_joint);
        let input_end = query_version.input_end.map(|end| end.index());
        if input_end.is_some_and(|end| entry.index > end) {
            return Vec::new();
        }
        let ends = entry.ends && (!is_joint || input_end == Some(entry.index));
        let is_history = entry.index <= query_version.start_entry();
        // The query was checked against the columns that its stream had by then, of which older entries may lack some.
        let precedes_query = is_history || entry.after.0 < query_version.backlog_end;
        let place = Place {
            after: entry.after,
            tally: entry.tally,
            columns: (!precedes_query).then_some(&entry.settings.columns),
            read_at_micros: entry.read_at_micros,
            is_history,
            ends,
            ..Place::under(&entry.settings)
        };
        let added = entry.events.tally(0..rows.end);
        self.position = entry.after.after(rows.end);
        self.tally = Tally {
            events: entry.tally.events + added.events,
            triples: entry.tally.triples + added.triples,
            ..entry.tally
        };
        self.settings = Some(entry.settings.clone());
        self.has_ended |= ends && rows.end == entry.events.len();
        self.selector.select(&entry.events, rows, place)
    }

    /// What is still to be said now that all entries up to `index` are cut: that the input ended before the first of
    /// them, or that the query version has begun. Each is a projected batch with no events, the same for every worker.
    /// `settings` are the stream's present ones.
    pub fn notices(
        &mut self,
        query_version: &QueryVersion,
        settings: &Settings,
        index: EntryIndex,
    ) -> Vec<Vec<ProjectedBatch>> {
        let place = Place {
            after: self.position,
            tally: self.tally,
            ..Place::under(self.settings.as_deref().unwrap_or(settings))
        };
        let mut notices = Vec::new();
        if !self.has_ended && query_version.input_end.is_some_and(|end| end.index() <= index) {
            self.has_ended = true;
            let ending = Place {
                is_history: true,
                ends: true,
                ..place
            };
            notices.push(self.selector.select(&EventBatch::default(), 0..0, ending));
        }
        if !self.is_past_history && index >= query_version.start_entry() {
            self.is_past_history = true;
            notices.push(self.selector.select(&EventBatch::default(), 0..0, place));
        }
        notices
    }
}

/// An entry whose rows before `next_row` have been cut.
struct OpenEntry {
    entry: Accepted,
    next_row: usize,
}

/// What `GraphFeed::fill` has cut for a round.
struct Filled {
    /// The projected batches for each worker.
    shares: Vec<Vec<ProjectedBatch>>,
    /// The entry of the log up to which the shares are complete.
    index: EntryIndex,
}

/// The query versions that a nest's feed is for. It must outlast the first, whose queries may go before the others.
struct NestedVersions {
    /// As it was when the feed began.
    first: QueryVersion,
    all: Vec<VersionId>,
}

impl NestedVersions {
    /// One query version that begins as the first does, and ends with the last.
    fn span(&self, log: &CommittedLog) -> Result<QueryVersion, Stop> {
        let left = self.all.iter().flat_map(|id| log.query_version(*id));
        let last = match left.max_by_key(|version| version.end_entry().unwrap_or(EntryIndex::END)) {
            Some(last) => last,
            None => log.query_version(self.first.id())?,
        };
        Ok(QueryVersion {
            end_index: last.end_index,
            ..self.first.clone()
        })
    }
}

pub(super) struct GraphFeed {
    /// The next round, without its projected batches.
    header: GraphRound,
    workers: Vec<NodeId>,
    query_version: VersionId,
    nest: Option<NestedVersions>,
    projector: Projector,
    walk: Walk,
    current: Option<OpenEntry>,
    /// How many rounds the coordinator has merged.
    merged: u64,
    keep_alive: Timer,
}

/// The restart point after which a job's feed begins to read.
fn starting_point(
    plan: &JobPlan,
    query_version: &QueryVersion,
    points: &[RestartPoint],
) -> Result<RestartPoint, &'static str> {
    if let Some(position) = plan.snapshot_position() {
        return refill::resumption(points, query_version, position).ok_or("its snapshot is older than the log");
    }
    let wanted_after = match plan.first_time() {
        Some(time) => refill::position_before(points, query_version, time),
        None => plan.after(),
    };
    let after = wanted_after.max(plan.kept_after());
    if after < query_version.kept_after() {
        return Err("retention has overtaken it");
    }
    let refill = refill::refill(points, query_version, after).ok_or("its windows have left the log")?;
    Ok(refill.point)
}

impl GraphFeed {
    pub fn start(
        id: FeedId,
        job: JobId,
        plan: &JobPlan,
        query_version: &QueryVersion,
        machine: &StreamMachine,
    ) -> Result<GraphFeed, String> {
        let point = starting_point(plan, query_version, machine.restart_points())?;
        let queries = plan
            .queries
            .iter()
            .map(|text| Plan::parse(text))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| error.to_string())?;
        let first = queries.first().ok_or("it has no query")?;
        let query = if plan.is_shared {
            Plan::of_group(&queries)
        } else {
            first.clone()
        };
        // Each worker of a query group gets all that the group reads.
        let shares = if plan.is_shared { 1 } else { plan.workers.len() as u32 };
        if plan.source as usize >= query.streams.len() || plan.workers.is_empty() {
            return Err("its plan does not fit its query".to_owned());
        }
        Ok(GraphFeed {
            header: GraphRound {
                job: Some(job),
                source: plan.source,
                feed: id.0,
                ..GraphRound::default()
            },
            workers: plan.workers().collect(),
            query_version: plan.query_version(),
            nest: (!plan.nested_versions.is_empty()).then(|| NestedVersions {
                first: query_version.clone(),
                all: plan.nested_versions.iter().copied().map(VersionId).collect(),
            }),
            projector: Projector::new(&query, plan.source as usize, shares, &point),
            walk: Walk::after(point.index()),
            current: None,
            merged: 0,
            keep_alive: Timer::default(),
        })
    }

    /// Cuts the next entries, until the round is full or the feed has caught up.
    fn fill(&mut self, log: &CommittedLog, query_version: &QueryVersion) -> Result<Filled, Stop> {
        let end = query_version.end_entry().unwrap_or(EntryIndex::END);
        let mut cuts = Vec::new();
        let mut bytes_cut = 0;
        let mut bytes_read = 0;
        for _ in 0..MAX_STEPS_PER_ROUND {
            if bytes_cut >= ROUND_BYTES || bytes_read >= MAX_READ_PER_ROUND {
                break;
            }
            let OpenEntry { entry, next_row } = match self.current.take() {
                Some(current) => current,
                None if self.walk.index >= log.applied.min(end) => break,
                None => match self.walk.next_entry(log)? {
                    Some(entry) if entry.index <= end => OpenEntry { entry, next_row: 0 },
                    _ => continue,
                },
            };
            let events = &entry.events;
            let most_rows = next_row..events.len().min(next_row + STEP_EVENTS);
            let rows = next_row..events.fitting(most_rows, STEP_BYTES);
            bytes_read += 64 * rows.len() + events.extra_bytes(rows.clone());
            let cut = self.projector.cut(query_version, &entry, rows.clone());
            bytes_cut += cut.iter().map(|batch| batch.events.len() + 64).sum::<usize>();
            cuts.push(cut);
            if rows.end < events.len() {
                self.current = Some(OpenEntry {
                    entry,
                    next_row: rows.end,
                });
            }
        }
        // An entry that is still open is not complete.
        let last_complete = if self.current.is_some() {
            self.walk.index.previous()
        } else {
            self.walk.index
        };
        let index = last_complete.min(end);
        cuts.extend(self.projector.notices(query_version, log.machine.settings(), index));
        let shares = self.share_out(cuts);
        Ok(Filled { shares, index })
    }

    /// Gives each worker its projected batch of every cut. A cut with only one projected batch is for all workers.
    fn share_out(&self, cuts: Vec<Vec<ProjectedBatch>>) -> Vec<Vec<ProjectedBatch>> {
        let mut shares = vec![Vec::new(); self.workers.len()];
        for cut in cuts {
            for (share, batch) in shares.iter_mut().zip(cut.iter().cycle()) {
                share.push(batch.clone());
            }
        }
        shares
    }
}

impl Feed for GraphFeed {
    fn renew(&mut self, demand: &Demand) {
        self.merged = self.merged.max(demand.merged);
    }

    fn workers(&self) -> &[NodeId] {
        &self.workers
    }

    fn appetite(&self, log: &CommittedLog, _: Now) -> Option<usize> {
        let has_room = !self.header.finished && self.header.number < self.merged + ROUNDS_IN_FLIGHT as u64;
        let has_unread = self.header.index() < log.applied || self.header.number == 0;
        if !has_room || !has_unread {
            return None;
        }
        let open = self
            .current
            .as_ref()
            .map_or(0, |open| weight(&open.entry, open.next_row));
        Some(self.walk.backlog(open, FULL_ROUND_TRIPS, log))
    }

    fn pump(&mut self, log: &CommittedLog, reads: bool, now: Now) -> Result<Pumped, Stop> {
        let mut shares = vec![Vec::new(); self.workers.len()];
        if reads {
            let query_version = match &self.nest {
                Some(nest) => &nest.span(log)?,
                None => log.query_version(self.query_version)?,
            };
            let filled = self.fill(log, query_version)?;
            shares = filled.shares;
            self.header.index = filled.index.0;
            self.header.finished = query_version.end_entry().is_some_and(|end| filled.index >= end);
        }
        let has_batches = !shares[0].is_empty();
        let has_just_finished = reads && self.header.finished;
        let mut round = Vec::new();
        if has_batches || has_just_finished || self.keep_alive.is_due(now, KEEP_ALIVE) {
            for share in shares {
                round.push(Body::GraphRound(GraphRound {
                    projected_batches: share.into_iter().map(Into::into).collect(),
                    ..self.header
                }));
            }
            // An empty round does not use up its number.
            if has_batches {
                self.header.number += 1;
            }
        }
        Ok(Pumped {
            round,
            has_got_further: reads && (has_batches || self.header.index() < log.applied),
        })
    }
}
