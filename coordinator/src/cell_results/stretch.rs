//! The stretches of a stream over which a reader has results.
//!
//! A query has results where one of its memberships overlaps a query version of that membership's group. Memberships
//! are bounded by barriers, and the position of a barrier is known only once the stream has *placed* it in its log.

use super::cause_of;
use super::page::Gap;
use super::view::View;
use crate::cluster_status::StreamStatus;
use crate::registry::{RegisteredQuery, Registry};
use gridtide_model::{BarrierId, Cause, Position, QueryId};
use gridtide_proto::internal::{QueryVersion, StreamEntry};
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    pub group_id: QueryId,
    pub query_version: &'a QueryVersion,
    /// The barrier at which the membership begins.
    pub membership: BarrierId,
    /// What the reader needs of the group's results.
    pub view: View,
    /// The query has run before this stretch.
    pub is_revision: bool,
    /// The stretch has the results after this event, up to and including position `end`.
    pub start: Cause,
    pub end: Option<Position>,
    /// A barrier that may end the stretch is still to be placed, somewhere after this position.
    pub known_until: Position,
}

impl Stretch<'_> {
    /// The position after which the stretch's results can still be computed.
    pub fn kept_after(&self) -> Position {
        self.query_version.kept_after().max(self.start.position)
    }
}

/// A stream, as the catalogue has it and as its leader reports it.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    pub entry: &'a StreamEntry,
    pub status: &'a StreamStatus,
}

#[derive(Default)]
pub(super) struct Stretches<'a> {
    /// Oldest first.
    pub known: Vec<Stretch<'a>>,
    /// Oldest first.
    pub gaps: Vec<Gap>,
    /// False while a later stretch may be waiting for its barrier to be placed.
    pub are_all: bool,
}

impl<'a> Stretches<'a> {
    pub fn of_query(query: &RegisteredQuery, registry: &Registry, stream: Stream<'a>) -> Stretches<'a> {
        let mut all = Stretches::default();
        for membership in &query.memberships {
            let barriers = membership.from..membership.until;
            if barriers.is_empty() {
                continue;
            }
            // The stream's report of its query versions must be as new as the membership.
            let is_backtest = membership.from == BarrierId::START;
            let needed = if is_backtest {
                registry.binding_of(membership).changed_at
            } else {
                membership.from
            };
            if stream.status.report.last_barrier() < needed {
                return all;
            }
            let view = View::of_binding(&registry.binding_of(membership));
            let Some(own) = between(barriers, membership.query_group, view, registry, stream) else {
                return all;
            };
            let is_later = membership.from > query.memberships[0].from;
            for mut stretch in own.known {
                stretch.is_revision |= is_later;
                all.known.push(stretch);
            }
            all.gaps.extend(own.gaps);
            // A stream forgets a query version that had no event, so only the membership may be left to tell of a failure.
            if let Some(cut) = &membership.cut {
                let start = position_of(membership.from, registry, stream).unwrap_or(Position::START);
                all.gaps.push(Gap {
                    after: cut.position().max(start),
                    end: position_of(membership.until, registry, stream),
                    reason: cut.reason.clone(),
                });
            }
        }
        all.are_all = true;
        all
    }

    /// For a reader of all of a query group's queries, from the barrier `since` on.
    pub fn of_query_group(
        group_id: QueryId,
        since: BarrierId,
        registry: &Registry,
        stream: Stream<'a>,
    ) -> Stretches<'a> {
        let bindings = registry.bindings(group_id).map(|(_, binding)| binding);
        let view = View::of_bindings(bindings).unwrap_or(View::Changes);
        let Some(mut all) = between(since..BarrierId::END, group_id, view, registry, stream) else {
            return Stretches::default();
        };

        let changed_at = registry
            .query_group(group_id)
            .map_or(BarrierId::START, |group| group.changed_at);
        let last_placed = registry.stamped(stream.entry.id());
        all.are_all = last_placed.min(stream.status.report.last_barrier()) >= changed_at;
        if !all.are_all {
            let known_until = position_of(last_placed, registry, stream).unwrap_or(Position::START);
            for stretch in &mut all.known {
                stretch.known_until = known_until;
            }
        }
        all
    }

    /// The first gap that a reader passes if it goes from one position to the other with no result. The pause that follows
    /// a gap is due to the same failure, and so counts too.
    pub fn gap_within(&self, after: Position, position: Position) -> Option<&Gap> {
        let is_passed = |gap: &&Gap| after < position && gap.after < position && gap.end.is_none_or(|end| after <= end);
        self.gaps.iter().find(is_passed)
    }
}

/// None until the stream has placed the barrier.
fn position_of(barrier: BarrierId, registry: &Registry, stream: Stream) -> Option<Position> {
    let stamp = registry.stamp(stream.entry.id(), barrier)?;
    Some(stamp.position())
}

/// The parts of a group's query versions that lie between two barriers and still have results. The second barrier is
/// [`BarrierId::END`] if there is none. None until the first is placed.
fn between<'a>(
    barriers: Range<BarrierId>,
    group_id: QueryId,
    view: View,
    registry: &Registry,
    stream: Stream<'a>,
) -> Option<Stretches<'a>> {
    let stream_id = stream.entry.id();
    let opening = cause_of(registry.stamp(stream_id, barriers.start)?.latest);
    let closing = position_of(barriers.end, registry, stream);
    let awaits_closing = barriers.end != BarrierId::END && closing.is_none();
    let known_until = if awaits_closing {
        position_of(registry.stamped(stream_id), registry, stream)?
    } else {
        Position::END
    };

    let mut all = Stretches::default();
    for query_version in stream.status.query_versions_of(group_id) {
        let start = match query_version.start.map(Cause::from) {
            Some(start) if start.position >= opening.position => start,
            _ => opening,
        };
        let mut end = query_version.end_position().into_iter().chain(closing).min();
        if let Some(cut) = stream.entry.cut(query_version.id()) {
            let after = cut.position().max(start.position);
            if end.is_none_or(|end| after <= end) {
                let reason = cut.reason.clone();
                all.gaps.push(Gap { after, end, reason });
                end = Some(after);
            }
        }
        let stretch = Stretch {
            group_id,
            query_version,
            membership: barriers.start,
            view,
            is_revision: start.position > opening.position && query_version.since().is_none(),
            start,
            end,
            known_until,
        };
        if end.is_none_or(|end| end > stretch.kept_after()) {
            all.known.push(stretch);
        }
    }
    Some(all)
}
