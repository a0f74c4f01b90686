//! Which query runs over which stretch of a stream, and how much of the log that takes.

use gridtide_engine::Window;
use gridtide_language::parse_query;
use gridtide_proto::internal::{Cause, Marker, RestartPoint, Span, Standing, Timeline};
use gridtide_proto::v1::StreamSettings;

/// Ends and begins spans as `marker` says. It is entry `index`, and follows the event `latest`.
pub(super) fn apply_marker(timeline: &mut Timeline, marker: Marker, index: u64, latest: Cause) -> Result<(), String> {
    timeline.spans.retain(|span| !marker.remove.contains(&query_id(span)));
    let mut starting = marker.start;
    for span in timeline.spans.iter_mut().filter(|span| span.end.is_none()) {
        let id = query_id(span);
        let stops = marker.pause.contains(&id) || starting.iter().any(|query| query.id == id);
        if stops || marker.reset {
            span.end = Some(latest.position);
        }
        if marker.reset && !stops {
            starting.extend(span.query.clone());
        }
    }
    timeline.spans.retain(|span| span.end != Some(start(span)));
    if marker.reset {
        timeline.reset = index;
    }
    starting.into_iter().try_for_each(|query| begin_span(timeline, query, latest))
}

fn begin_span(timeline: &mut Timeline, query: Standing, latest: Cause) -> Result<(), String> {
    let window = match parse_query(&query.text).map_err(|error| error.to_string())?.longest_window() {
        Window::Last(length) => Some(length.0),
        Window::All => None,
    };
    timeline.last_span += 1;
    timeline.spans.push(Span {
        id: timeline.last_span,
        query: Some(query),
        start: Some(latest),
        end: None,
        floor: timeline.reset.max(timeline.points[0].index),
        window,
        kept_after: latest.position,
    });
    Ok(())
}

fn query_id(span: &Span) -> u64 {
    span.query.as_ref().map_or(0, |query| query.id)
}

fn start(span: &Span) -> u64 {
    span.start.map_or(0, |start| start.position)
}

/// Where to begin reading so that a span's windows are full at position `after`.
pub(super) struct Refill {
    pub point: RestartPoint,
    /// Events from before this time have left the windows by then.
    pub skip_before: i64,
}

/// None if the log no longer reaches back far enough.
pub(super) fn refill(points: &[RestartPoint], span: &Span, after: u64) -> Option<Refill> {
    let points = &points[points.partition_point(|point| point.index < span.floor)..];
    let points = &points[..points.partition_point(|point| point.position <= after)];
    let clock = points.last()?.clock;
    let skip_before = span.window.map_or(i64::MIN, |window| clock.saturating_sub(window));
    let outside_window = points[..points.partition_point(|point| point.clock < skip_before)].last();
    let point = *outside_window.or(points.first().filter(|first| first.index == span.floor))?;
    Some(Refill { point, skip_before })
}

/// How many of the oldest restart points retention would drop now. All queries have processed `checkpointed`.
pub(super) fn expired_points(
    timeline: &Timeline,
    settings: &StreamSettings,
    bytes: u64,
    wall: i64,
    checkpointed: u64,
) -> usize {
    let is_expired = |stretch: &&[RestartPoint]| {
        bytes - stretch[0].bytes > settings.retain_bytes() || wall - stretch[1].wall > settings.retain_for_millis()
    };
    let expired = timeline.points.windows(2).take_while(is_expired).count();
    if expired == 0 {
        return 0;
    }
    let unfinished = timeline.spans.iter().filter(|span| span.end.is_none_or(|end| end > checkpointed));
    let refills = unfinished.filter_map(|span| refill(&timeline.points, span, checkpointed.max(span.kept_after)));
    let needed = refills.map(|refill| refill.point.index).min().unwrap_or(u64::MAX);
    expired.min(timeline.points.partition_point(|point| point.index <= needed) - 1)
}

/// Forgets the oldest restart points, and the results that can then no longer be recomputed.
pub(super) fn drop_points(timeline: &mut Timeline, count: usize) {
    timeline.points.drain(..count);
    let points = &timeline.points;
    timeline.spans.retain_mut(|span| {
        let starts = points.iter().map(|point| point.position.max(span.kept_after));
        let kept_after = starts
            .take_while(|after| span.end.is_none_or(|end| *after < end))
            .find(|after| refill(points, span, *after).is_some());
        span.kept_after = kept_after.unwrap_or(span.kept_after);
        kept_after.is_some()
    });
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
        };
        let mut timeline = Timeline { points: (0..10).map(point).collect(), ..Timeline::default() };
        begin_span(&mut timeline, Standing { id: 1, name: "q".into(), text: query.into() }, Cause::default()).unwrap();
        timeline
    }

    #[test]
    fn retention_never_takes_what_a_window_needs() {
        let tiny = StreamSettings { retain_bytes: Some(1), ..StreamSettings::defaults() };
        let expired = |query: &str, checkpointed| expired_points(&timeline(query), &tiny, 9500, 0, checkpointed);
        // An event exactly 30 minutes before the point at 900 is in the window, and may precede the point at 600.
        assert_eq!(expired("routes", 950), 5);
        assert_eq!(expired("routes", 450), 0);
        assert_eq!(expired("routes(window=1s)", 950), 8);
        assert_eq!(expired("routes(window=all)", 950), 0);

        let mut trimmed = timeline("routes");
        drop_points(&mut trimmed, 5);
        assert_eq!(trimmed.spans[0].kept_after, 900);
        assert!(refill(&trimmed.points, &trimmed.spans[0], 899).is_none());
    }

    #[test]
    fn retention_goes_by_size_and_by_age() {
        let idle = Timeline { spans: Vec::new(), ..timeline("routes") };
        let settings = StreamSettings { retain_bytes: Some(3000), ..StreamSettings::defaults() };
        assert_eq!(expired_points(&idle, &settings, 9500, 0, 0), 7);
        assert_eq!(expired_points(&idle, &StreamSettings::defaults(), 9500, 7 * 86_400_000, 0), 0);
        assert_eq!(expired_points(&idle, &StreamSettings::defaults(), 9500, 7 * 86_400_000 + 1, 0), 9);
    }
}
