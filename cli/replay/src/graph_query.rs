//! Recomputes a graph query's version from its streams' logs, each read from the first event that the query
//! version may see.

use crate::error::ReplayError;
use crate::stream::Stream;
use gridtide_coordinator::registry::{Binding, Membership};
use gridtide_formats::output::{Atlas, GraphSubject, Places, Sink, Zones};
use gridtide_ingest::stream::{LogReader, Projector};
use gridtide_local::{GraphOptions, LocalQuery, StaticGraphs};
use gridtide_model::{EntryIndex, GraphCursor, Settings};
use gridtide_plans::{Form, Pause, Plan, Start};
use gridtide_proto::internal::QueryVersion;
use gridtide_proto::quiet_until;
use std::io;
use std::sync::Arc;

/// The tables among `statics` that `sink` shows a query's results with. `plan` is None for a cell query.
pub fn atlas_for(
    plan: Option<&Plan>,
    settings: &Settings,
    statics: &StaticGraphs,
    sink: &dyn Sink,
) -> io::Result<Atlas> {
    let tables = match plan.map(Plan::sql) {
        None => Vec::from_iter(Zones::table_of(settings)),
        Some(Some(query)) if sink.draws_shapes() => Places::tables_of(&query.columns, settings),
        Some(_) => Vec::new(),
    };
    Atlas::of(statics, &tables).map_err(io::Error::other)
}

/// `settings` are those of the query's first stream.
pub fn subject_of(name: &str, plan: &Plan, settings: &Settings, atlas: &Atlas) -> GraphSubject {
    if let Some(query) = plan.sql() {
        return GraphSubject::of_sql(name, query, settings, atlas);
    }
    GraphSubject {
        name: name.to_owned(),
        variables: plan.variables.clone(),
        is_ask: plan.form == Form::Ask,
        is_triples: plan.form == Form::Triples,
        sql: None,
    }
}

/// A query version in one of its streams.
pub(crate) struct Part<'a> {
    pub stream: &'a Stream,
    pub query_version: QueryVersion,
}

/// Feeds a query from the log of one of its streams.
struct Feed<'a> {
    /// The index of the stream among the query's.
    source: usize,
    part: &'a Part<'a>,
    reader: LogReader,
    projector: Projector,
}

impl<'a> Feed<'a> {
    fn new(plan: &Arc<Plan>, source: usize, part: &'a Part<'a>, query: &LocalQuery) -> Result<Feed<'a>, ReplayError> {
        let floor = part.query_version.floor().max(part.stream.base());
        let reader = LogReader::new(&part.stream.log, floor)?;
        let point = reader.machine().restart_points().last().copied().unwrap_or_default();
        let projector = Projector::new(plan, source, query.shares(), &point);
        Ok(Feed {
            source,
            part,
            reader,
            projector,
        })
    }

    /// Gives `query` the next entry of the log, or tells it that the query version has no more.
    fn advance(&mut self, query: &mut LocalQuery) -> Result<(), ReplayError> {
        let Part { stream, query_version } = self.part;
        let last = query_version
            .end_entry()
            .unwrap_or(EntryIndex::END)
            .min(stream.last_entry());
        for notice in self
            .projector
            .notices(query_version, &stream.settings, self.reader.index())
        {
            query.offer(self.source, notice);
        }
        if self.reader.index() >= last {
            query.close(self.source);
        } else if let Some(entry) = self.reader.read(&stream.log, last)? {
            let batches = self.projector.cut(query_version, &entry, 0..entry.events.len());
            query.offer(self.source, batches);
        }
        Ok(())
    }
}

/// `parts` has the query version in each of the query's streams. With a membership and its binding, it is its query group's.
pub(crate) fn compute(
    name: &str,
    plan: &Arc<Plan>,
    parts: &[Part],
    member: Option<(&Membership, &Binding)>,
    number: usize,
    options: &GraphOptions,
    sink: &mut dyn Sink,
) -> Result<(), ReplayError> {
    let (membership, binding) = member.unzip();
    let mut start = start_of(plan, parts, membership, options);
    if let Some(barrier) = binding.and_then(Binding::opening) {
        start.opens_at = barrier.0;
        // A partitioned query cannot begin at a barrier.
        start.shares = 1;
    }
    let mut query = LocalQuery::new(plan, &start, options.budget);
    let mut feeds = Vec::new();
    for (source, part) in parts.iter().enumerate() {
        feeds.push(Feed::new(plan, source, part, &query)?);
    }
    let settings = &parts[0].stream.settings;
    let atlas = atlas_for(Some(plan), settings, &options.statics, sink)?;
    sink.begin_graph(number, subject_of(name, plan, settings, &atlas))?;
    let mut results = Vec::new();
    loop {
        let outcome = query.run(&options.statics, &mut results);
        for mut result in results.drain(..) {
            match membership {
                Some(membership) if result.barrier >= membership.until => return Ok(sink.flush()?),
                Some(membership) if !membership.has(&result) => continue,
                Some(membership) => result.cursor = membership.own(result.cursor),
                None => {}
            }
            if options.shows(result.kind) {
                sink.graph_result(number, &result)?;
            }
        }
        match outcome.map_err(|failure| ReplayError::Failed(name.to_owned(), failure))? {
            Pause::Input(source) => feeds[source].advance(&mut query)?,
            Pause::Finished => return Ok(sink.flush()?),
            Pause::Busy | Pause::Rest | Pause::Statics(_) | Pause::MembershipUpdate(_) => {}
        }
    }
}

fn start_of(plan: &Plan, parts: &[Part], membership: Option<&Membership>, options: &GraphOptions) -> Start {
    let first = &parts[0].query_version;
    let query_versions = || parts.iter().map(|part| &part.query_version);
    let kept_time = query_versions().filter_map(QueryVersion::kept_clock).max();
    let kept_after = kept_time.map(|time| time + plan.windowing().timing().longest_lead());
    Start {
        share: 0,
        shares: options.shares,
        after: GraphCursor::start_of(epoch_of(first).unwrap_or(0)),
        until: membership.and_then(Membership::last_cursor),
        quiet_until: quiet_until(query_versions()).max(kept_after),
        statics: first.barrier,
        opens_at: 0,
    }
}

/// None for a cell query's version.
pub(crate) fn epoch_of(query_version: &QueryVersion) -> Option<u32> {
    Some(query_version.graph_needs()?.epoch)
}
