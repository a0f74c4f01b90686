//! Which query runs over which stretch of a stream, and how much of the log that takes.

use super::refill::refill;
use gridtide_language::parse_query;
use gridtide_model::{BarrierId, EntryIndex, Millis, Position, QueryId, Settings, Window};
use gridtide_proto::internal::{
    Barrier, Cause, GraphNeeds, InputEnd, Opening, QueryVersion, RestartPoint, Stamp, StandingQuery, Timeline,
};

/// Where a barrier stands in its stream.
#[derive(Clone, Copy)]
pub(super) struct Here {
    pub index: EntryIndex,
    pub latest: Cause,
    pub clock: Millis,
    /// The last end of input, if no event has come since.
    pub input_end: Option<InputEnd>,
}

/// Notes where a barrier stands, unless the last stamp is of the same place.
pub(super) fn stamp(timeline: &mut Timeline, barrier: &Barrier, here: Here, last_input: EntryIndex) {
    let stamp = Stamp {
        barrier: barrier.index,
        latest: Some(here.latest),
        clock: here.clock.0,
        last_input: last_input.0,
    };
    let is_same_place = |last: &Stamp| {
        let as_last = Stamp {
            barrier: last.barrier,
            ..stamp
        };
        as_last == *last
    };
    if timeline.stamps.last().is_some_and(is_same_place) {
        return;
    }
    timeline.stamps.retain(|known| known.barrier > barrier.stamped);
    timeline.stamps.push(stamp);
}

/// Ends and begins query versions as `barrier` says. Tells whether there must be a restart point here, so that a query
/// version can begin reading at it.
pub(super) fn apply_barrier(timeline: &mut Timeline, barrier: Barrier, here: Here) -> Result<bool, String> {
    timeline
        .query_versions
        .retain(|version| !barrier.remove.contains(&version.query_id().0));
    let barrier_id = barrier.index();
    let mut starting = barrier.start;
    for version in running_versions(timeline) {
        let id = version.query_id();
        let stops = barrier.pause.contains(&id.0) || starting.iter().any(|query| query.id() == id);
        if stops || barrier.reset {
            version.end = Some(here.latest.position);
            version.end_index = version.graph_needs().is_some().then_some(here.index.0);
        }
        if barrier.reset && !stops {
            starting.extend(
                version
                    .query
                    .clone()
                    .map(|query| StandingQuery { since: None, ..query }),
            );
        }
    }
    // With no event of this stream, a graph query may still have had instants.
    timeline
        .query_versions
        .retain(|version| version.end_position() != Some(version.start_position()) || version.graph_needs().is_some());
    if barrier.reset {
        timeline.reset = here.index.0;
    }
    let mut needs_point = barrier.reset;
    for query in starting {
        let version = new_query_version(timeline, query, barrier_id, here)?;
        needs_point |= version.floor() == here.index;
        timeline.last_query_version = version.id;
        timeline.query_versions.push(version);
    }
    Ok(needs_point)
}

fn new_query_version(
    timeline: &Timeline,
    query: StandingQuery,
    barrier: BarrierId,
    here: Here,
) -> Result<QueryVersion, String> {
    let mut version = QueryVersion {
        id: timeline.last_query_version + 1,
        start: Some(here.latest),
        floor: timeline.reset.max(timeline.points[0].index),
        kept_after: here.latest.position,
        ..QueryVersion::default()
    };
    if let Some(needs) = &query.graph {
        version.barrier = barrier.0;
        place_graph_version(&mut version, timeline, query.id(), needs, here);
    } else {
        let parsed = parse_query(&query.text).map_err(|error| error.to_string())?;
        if let Window::Last(length) = parsed.longest_window() {
            version.window = Some(length.0);
        }
    }
    if let Some(since) = query.since {
        move_start_back(&mut version, timeline, Millis(since), query.graph.is_some());
    }
    version.query = Some(query);
    Ok(version)
}

/// Makes a new query version a backtest. A cell query's begins at the last restart point before `since`. One with instants
/// begins at its floor, and its jobs pass over what only the instants before `since` would read.
fn move_start_back(version: &mut QueryVersion, timeline: &Timeline, since: Millis, has_instants: bool) {
    let mut points = timeline.points.iter().filter(|point| point.index >= version.floor);
    let floor = points.next();
    let before_since = points.rfind(|point| !has_instants && point.clock() < since);
    let Some(point) = before_since.or(floor) else { return };
    version.backlog_end = version.start_position().0;
    version.start = Some(Cause {
        position: point.position,
        ..Cause::default()
    });
    version.kept_after = point.position;
    if has_instants {
        version.start_index = point.index;
        version.start_clock = point.clock;
    }
}

/// Sets where a new query version of the graph query `query` starts, and how far back it may read.
fn place_graph_version(
    version: &mut QueryVersion,
    timeline: &Timeline,
    query: QueryId,
    needs: &GraphNeeds,
    here: Here,
) {
    version.start_index = here.index.0;
    version.start_clock = here.clock.0;
    if needs.opening() == Opening::Empty {
        version.floor = here.index.0;
    } else if needs.is_joint {
        // The merge may be anywhere in this stream, as it waits for the others.
        if let Some(floor) = timeline.points.iter().find(|point| point.index == version.floor) {
            version.kept_after = floor.position;
        }
        version.input_end = here.input_end;
    }
    // A query that rejoins a stream goes on from where its previous query version stopped waiting for that stream.
    if needs.opening() == Opening::Rejoined
        && let Some(previous) = timeline.query_versions.iter().rfind(|known| known.query_id() == query)
        && let Some(end) = previous.input_end
    {
        version.start = end.latest;
        version.start_index = end.index;
        version.start_clock = end.clock;
        version.had_ended = true;
    }
}

/// Notes an end of input, and returns the latest instant that it fires.
pub(super) fn end_input(timeline: &mut Timeline, end: InputEnd) -> Millis {
    let clock = end.clock();
    let mut fired = Millis::NEVER;
    for version in running_versions(timeline) {
        match version.graph_needs() {
            Some(needs) if needs.is_joint => version.input_end = version.input_end.or(Some(end)),
            // A mere reader or a user must not be able to make a stream's later events late.
            Some(needs) if clock != Millis::NEVER && !version.is_untrusted() => {
                fired = needs.timing().final_instants(clock).fold(fired, Millis::max);
            }
            _ => {}
        }
    }
    fired
}

/// Notes that events have come after an end of input.
pub(super) fn reopen(timeline: &mut Timeline) {
    for version in running_versions(timeline) {
        version.reopened = version.input_end.is_some();
    }
}

/// The query versions that no barrier has ended.
fn running_versions(timeline: &mut Timeline) -> impl Iterator<Item = &mut QueryVersion> {
    timeline
        .query_versions
        .iter_mut()
        .filter(|version| version.end.is_none())
}

/// Whether a query version may have results after this position. A graph query's can come with no event of this stream.
fn goes_past(query_version: &QueryVersion, position: Position) -> bool {
    let is_graph = query_version.graph_needs().is_some();
    query_version
        .end_position()
        .is_none_or(|end| position < end || is_graph && position == end)
}

/// How many of the oldest restart points retention would drop now. All queries have processed `checkpointed`.
pub(super) fn expired_points(
    timeline: &Timeline,
    settings: &Settings,
    bytes: u64,
    wall: Millis,
    checkpointed: Position,
) -> usize {
    let is_expired = |stretch: &&[RestartPoint]| {
        bytes - stretch[0].bytes > settings.retain_bytes || wall - stretch[1].wall() > settings.retain_for
    };
    let expired = timeline.points.windows(2).take_while(is_expired).count();
    if expired == 0 {
        return 0;
    }
    let oldest_needed = timeline
        .query_versions
        .iter()
        .filter(|version| goes_past(version, checkpointed))
        .filter_map(|version| refill(&timeline.points, version, checkpointed.max(version.kept_after())))
        .map(|refill| refill.point.index())
        .min()
        .unwrap_or(EntryIndex::END);
    let unneeded = timeline.points.partition_point(|point| point.index() <= oldest_needed) - 1;
    expired.min(unneeded)
}

/// Forgets the oldest restart points, and the results that can then no longer be recomputed.
pub(super) fn drop_points(timeline: &mut Timeline, count: usize) {
    timeline.points.drain(..count);
    for mut version in std::mem::take(&mut timeline.query_versions) {
        let Some(point) = first_recomputable_point(&timeline.points, &version) else {
            continue;
        };
        if point.position > version.kept_after {
            version.kept_after = point.position;
            version.kept_time = Some(point.clock);
        }
        timeline.query_versions.push(version);
    }
}

/// The first restart point after which a query version has results that can be recomputed from `points`.
fn first_recomputable_point(points: &[RestartPoint], version: &QueryVersion) -> Option<RestartPoint> {
    let after = |point: &RestartPoint| point.position().max(version.kept_after());
    points
        .iter()
        .take_while(|point| goes_past(version, after(point)))
        .find(|point| refill(points, version, after(point)).is_some())
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Restart points 10 minutes, 100 events and 1000 bytes apart, and `query` running from the start.
    fn timeline(query: &str) -> Timeline {
        let point = |n: u64| RestartPoint {
            index: n + 1,
            position: n * 100,
            clock: n as i64 * 600_000,
            wall: 0,
            bytes: n * 1000,
            tally: None,
        };
        let mut timeline = Timeline {
            points: (0..10).map(point).collect(),
            ..Timeline::default()
        };
        let start = vec![StandingQuery {
            id: 1,
            name: "q".into(),
            text: query.into(),
            ..StandingQuery::default()
        }];
        let here = Here {
            index: EntryIndex(2),
            latest: Cause::default(),
            clock: Millis::NEVER,
            input_end: None,
        };
        apply_barrier(
            &mut timeline,
            Barrier {
                start,
                ..Barrier::default()
            },
            here,
        )
        .unwrap();
        timeline
    }

    #[test]
    fn retention_never_takes_what_a_window_needs() {
        let tiny = Settings {
            retain_bytes: 1,
            ..Settings::default()
        };
        let expired = |query: &str, checkpointed| {
            expired_points(&timeline(query), &tiny, 9500, Millis::ZERO, Position(checkpointed))
        };
        // An event exactly 30 minutes before the point at 900 is in the window, and may precede the point at 600.
        assert_eq!(expired("routes", 950), 5);
        assert_eq!(expired("routes", 450), 0);
        assert_eq!(expired("routes(window=1s)", 950), 8);
        assert_eq!(expired("routes(window=all)", 950), 0);

        let mut trimmed = timeline("routes");
        drop_points(&mut trimmed, 5);
        assert_eq!(trimmed.query_versions[0].kept_after, 900);
        assert!(refill(&trimmed.points, &trimmed.query_versions[0], Position(899)).is_none());
    }

    #[test]
    fn retention_goes_by_size_and_by_age() {
        let idle = Timeline {
            query_versions: Vec::new(),
            ..timeline("routes")
        };
        let settings = Settings {
            retain_bytes: 3000,
            ..Settings::default()
        };
        assert_eq!(expired_points(&idle, &settings, 9500, Millis::ZERO, Position::START), 7);
        assert_eq!(
            expired_points(&idle, &Settings::default(), 9500, Millis::days(7), Position::START),
            0
        );
        assert_eq!(
            expired_points(
                &idle,
                &Settings::default(),
                9500,
                Millis::days(7) + Millis(1),
                Position::START
            ),
            9
        );
    }
}
