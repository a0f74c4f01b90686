//! How far back in the log a span must begin to read, so that its windows are full where its results are wanted.

use gridtide_proto::internal::{GraphNeeds, RestartPoint, Span};

pub(super) struct Refill {
    pub point: RestartPoint,
    /// For a cell query: events from before this time have left the windows by then.
    pub skip_before: i64,
}

/// None for a cell query's span.
pub(super) fn needs(span: &Span) -> Option<&GraphNeeds> {
    span.query.as_ref()?.graph.as_ref()
}

/// The restart points between which a span may read.
fn within<'a>(points: &'a [RestartPoint], span: &Span) -> &'a [RestartPoint] {
    let points = &points[points.partition_point(|point| point.index < span.floor)..];
    &points[..points.partition_point(|point| span.end_index.is_none_or(|end| point.index < end))]
}

/// For the results after position `after`. None if the log no longer reaches back far enough.
pub(super) fn refill(points: &[RestartPoint], span: &Span, after: u64) -> Option<Refill> {
    let points = within(points, span);
    let points = &points[..points.partition_point(|point| point.position <= after)];
    let last_where = |is_early: &dyn Fn(&RestartPoint) -> bool| {
        points[..points.partition_point(is_early)].last().or(points.first().filter(|first| first.index == span.floor))
    };
    let latest = points.last()?;
    let Some(needs) = needs(span) else {
        let skip_before = span.window.map_or(i64::MIN, |window| latest.clock.saturating_sub(window));
        return Some(Refill { point: *last_where(&|point| point.clock < skip_before)?, skip_before });
    };
    // However long ago the last event was, the last instant that was evaluated depends on the windows around it.
    let tally = |point: &RestartPoint| point.tally.unwrap_or_default();
    let anchor = if tally(latest).events == 0 {
        latest
    } else {
        last_where(&|point| tally(point).events < tally(latest).events)?
    };
    let is_outside = |point: &RestartPoint| {
        point.clock < anchor.clock.saturating_sub(needs.millis)
            && tally(point).events <= tally(anchor).events.saturating_sub(needs.events)
            && tally(point).triples <= tally(anchor).triples.saturating_sub(needs.triples)
    };
    Some(Refill { point: *last_where(&is_outside)?, skip_before: i64::MIN })
}

/// For workers that have everything up to `position` from a snapshot.
pub(super) fn resumption(points: &[RestartPoint], span: &Span, position: u64) -> Option<RestartPoint> {
    within(points, span).iter().rfind(|point| point.position <= position).copied()
}

/// A position that a graph query had passed by its instant at `time`.
pub(super) fn position_before(points: &[RestartPoint], span: &Span, time: i64) -> u64 {
    // An end of input fires instants ahead of the clock.
    let time = time.saturating_sub(needs(span).map_or(0, GraphNeeds::longest_lead));
    let points = within(points, span);
    points[..points.partition_point(|point| point.clock < time)].last().map_or(0, |point| point.position)
}
